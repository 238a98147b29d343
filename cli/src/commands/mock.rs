//! `nodelab mock`.

use std::{io::Write, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use axum::Router;
use nodelab_cluster::Cluster;
use nodelab_conformance::{ClusterChoice, Timers};
use nodelab_mock_cloud::{Cloud, Heartbeats, MockCloud};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{Exit, Output, conform::read_scenario, shutdown_signal, suite_args::ClusterArgs};

/// The paths of the Kubernetes API, which no cloud's API uses.
const KUBERNETES_PATHS: [&str; 7] = [
    "/api", "/apis", "/version", "/openapi", "/healthz", "/readyz", "/livez",
];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nodelab mock world.yaml --cloud aws --listen 127.0.0.1:4566")]
pub(super) struct Args {
    /// A world, or a scenario whose steps are ignored
    file: PathBuf,
    /// aws, azure, gce or clusterapi
    #[arg(long, default_value = "aws")]
    cloud: Cloud,
    /// The address to serve on. Port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:4566", value_name = "ADDR")]
    listen: SocketAddr,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Seeds ids, victims and probabilities
    #[arg(long, default_value_t = 0)]
    seed: u64,
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    let mut timers = Timers::default();
    timers.boot = Duration::from_secs(1);
    let world = read_scenario(&args.file, output)?
        .world(args.cloud, timers)?
        .seed(args.seed);
    if !args.listen.ip().is_loopback() {
        bail!("{} is not a loopback address", args.listen);
    }
    let stop = shutdown_signal()?;
    let choice = args.cluster.choice()?;
    let cluster = choice.open().await?;
    let is_shared = matches!(choice, ClusterChoice::Kubeconfig { .. });
    let mock = if is_shared {
        world.node_label(nodelab_conformance::OWNED_LABEL, "true")
    } else {
        world
    }
    .start()?;
    let served = serve(&args, &mock, &cluster, output, stop).await;
    if is_shared {
        nodelab_conformance::clean_up(&cluster.client()).await?;
    }
    served.map(|()| Exit::Success)
}

async fn serve(
    args: &Args,
    mock: &MockCloud,
    cluster: &Cluster,
    output: &Output,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let _agent = mock
        .join(
            cluster.client(),
            if cluster.is_embedded() {
                Heartbeats::Off
            } else {
                Heartbeats::On
            },
        )
        .await?;
    // Cluster API's front is itself a gate to the Kubernetes API.
    let kubernetes = cluster.router().filter(|_| args.cloud != Cloud::ClusterApi);
    let server = mock
        .listen_with(args.listen, |cloud| share_port(cloud, kubernetes))
        .await?;
    let url = server.url();
    let own_kubeconfig = file_with(".kubeconfig", &kubeconfig_for(&url))?;
    let is_on_our_port = cluster.is_embedded() || args.cloud == Cloud::ClusterApi;
    let kubeconfig = if is_on_our_port {
        own_kubeconfig.path().to_owned()
    } else {
        cluster.kubeconfig().await?
    };
    let authority = file_with(".pem", server.authority_pem())?;

    let quoted =
        |path: &std::path::Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
    let mut lines = vec![format!(
        "# A mock of {} is listening on {url}. To use it:",
        args.cloud
    )];
    lines.extend(server.instructions());
    lines.push(format!("export KUBECONFIG={}", quoted(&kubeconfig)?));
    lines.push(format!(
        "# nodelab groups list --cloud {} --mock {url}",
        args.cloud
    ));
    lines.push(format!("# nodelab fault add stockout --mock {url}"));
    lines.push(format!(
        "# The same port speaks TLS; trust {}",
        quoted(authority.path())?
    ));
    let json = json!({"cloud": args.cloud, "url": url, "kubeconfig": kubeconfig, "authority": authority.path()});
    // On one line, so that a script can read it while the mock runs on.
    Output::new(false).line(if output.is_json() {
        json.to_string()
    } else {
        lines.join("\n")
    });
    stop.await;
    Ok(())
}

fn share_port(cloud: Router, kubernetes: Option<Router>) -> Router {
    let Some(kubernetes) = kubernetes else {
        return cloud;
    };
    let routes = KUBERNETES_PATHS.iter().flat_map(|path| {
        [
            (*path).to_owned(),
            format!("{path}/"),
            format!("{path}/{{*rest}}"),
        ]
    });
    let kubernetes = || axum::routing::any_service(kubernetes.clone());
    routes
        .fold(Router::new(), |router, path| {
            router.route(&path, kubernetes())
        })
        .fallback_service(cloud)
}

fn kubeconfig_for(url: &str) -> String {
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "nodelab",
        "clusters": [{"name": "nodelab", "cluster": {"server": url}}],
        "users": [{"name": "nodelab", "user": {}}],
        "contexts": [{"name": "nodelab", "context": {"cluster": "nodelab", "user": "nodelab"}}],
    });
    config.to_string()
}

fn file_with(suffix: &str, text: &str) -> Result<NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix("nodelab-")
        .suffix(suffix)
        .tempfile()?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}
