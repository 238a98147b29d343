//! `nodelab serve`.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use nodelab_externalgrpc::Server;
use nodelab_input::{Time, Timers};
use nodelab_provider_api::driver::Tuning;
use serde_json::json;

use super::{Exit, Output, monitoring, shutdown_signal};
use crate::connect::CloudArgs;

#[derive(clap::Args)]
#[command(after_help = "Example:
  nodelab serve --cloud aws --node-group-auto-discovery asg:tag=k8s.io/cluster-autoscaler/prod \\
    --listen :8086 --cert tls.crt --key tls.key --client-ca ca.crt")]
pub(super) struct Args {
    /// The address of the gRPC service. Port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:8086", value_name = "ADDR", value_parser = monitoring::address)]
    listen: SocketAddr,
    /// The address of /metrics and /health-check
    #[arg(long, default_value = "127.0.0.1:8087", value_name = "ADDR", value_parser = monitoring::address)]
    address: SocketAddr,
    #[command(flatten)]
    monitoring: monitoring::Args,
    /// The server's certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["key", "client_ca"])]
    cert: Option<PathBuf>,
    /// The private key of --cert
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    /// The authority that clients' certificates must come from
    #[arg(long, value_name = "FILE", requires = "cert")]
    client_ca: Option<PathBuf>,
    /// Serve without TLS off loopback, as behind a service mesh. Whoever reaches the port can then delete machines
    #[arg(long, conflicts_with = "cert")]
    allow_plaintext: bool,
    /// Read the cloud no more often than this, however often the client asks
    #[arg(long, default_value = "0s", value_name = "TIME")]
    min_refresh_interval: Time,
    #[command(flatten)]
    cloud: CloudArgs,
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    let tls = read_tls([&args.cert, &args.key, &args.client_ca])?;
    if tls.is_none() && !args.allow_plaintext && !nodelab_listen::is_loopback(args.listen) {
        bail!(
            "{} is not a loopback address, and whoever reaches it could delete machines; \
             give --cert, --key and --client-ca, or --allow-plaintext",
            args.listen
        );
    }
    let token = args.monitoring.token(args.address)?;
    let interval: Duration = args.min_refresh_interval.resolve(&Timers::default());
    let provider = args.cloud.connect(Tuning::default()).await?;
    let mut server = Server::new(provider.clone()).min_refresh_interval(interval);
    if let Some([cert, key, client_ca]) = &tls {
        server = server.tls(cert, key, client_ca);
    } else if args.allow_plaintext {
        server = server.allow_plaintext_off_loopback();
    }
    let stop = shutdown_signal()?;
    let grpc = monitoring::listen(args.listen).await?;
    let http = monitoring::listen(args.address).await?;
    let listen = grpc.local_addr()?;
    let address = http.local_addr()?;
    // Restarting the server would not end an outage of the cloud.
    let _monitoring = monitoring::serve(http, token, || true)?;
    let mut outcome = Ok(Exit::Success);
    let announce_then_wait = async {
        let mode = tls.as_ref().map_or("in plaintext", |_| "with mutual TLS");
        output.announce(
            &json!({"listen": listen, "address": address, "tls": tls.is_some()}),
            format_args!(
                "Serving {} on {listen} {mode}; metrics at http://{address}/metrics",
                args.cloud.cloud()
            ),
        );
        outcome = super::autoscale::until_stopped_or_refused(stop, &*provider).await;
    };
    server.serve(grpc, announce_then_wait).await?;
    outcome
}

/// A certificate, its key and an authority, if all three are named.
pub(super) fn read_tls(files: [&Option<PathBuf>; 3]) -> Result<Option<[Vec<u8>; 3]>> {
    let [Some(cert), Some(key), Some(authority)] = files else {
        return Ok(None);
    };
    let read = |path: &Path| {
        std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))
    };
    Ok(Some([read(cert)?, read(key)?, read(authority)?]))
}
