//! `nodelab autoscale`.

use std::{net::SocketAddr, path::PathBuf, pin::pin, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow};
use clap::{ArgAction, Args as _, Command};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use nodelab_autoscaler::{Autoscaler, Settings, SettingsError, flags::Flags};
use nodelab_externalgrpc::Client;
use nodelab_input::Timers;
use nodelab_provider_api::{
    CloudProvider,
    driver::{SEVERAL_CLUSTERS, Tuning},
};
use serde_json::json;

use super::{Exit, Output, maybe_cloud::MaybeCloud, monitoring, serve::read_tls, shutdown_signal};

#[derive(clap::Args)]
#[command(
    args_override_self = true,
    mut_arg("cloud", |cloud| cloud.required(false).required_unless_present("grpc")),
    mut_arg("expander", |chain| chain.action(ArgAction::Set)),
    after_help = "Examples:
  nodelab autoscale --cloud aws --node-group-auto-discovery asg:tag=k8s.io/cluster-autoscaler/prod
  nodelab autoscale --cloud aws --strategy node-pools --aws-cluster prod --aws-launch-template prod-nodes
  nodelab autoscale --grpc 127.0.0.1:8086 --kubeconfig ./kubeconfig --dry-run"
)]
pub(super) struct Args {
    /// The cluster to scale. Default: the one that this pod runs in
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The address of /metrics and /health-check
    #[arg(long, default_value = "127.0.0.1:8085", value_name = "ADDR", value_parser = monitoring::address)]
    address: SocketAddr,
    #[command(flatten)]
    monitoring: monitoring::Args,
    /// In place of --cloud: any provider that speaks externalgrpc
    #[arg(long, value_name = "HOST:PORT", conflicts_with_all = ["cloud", "mock", "discovery", "nodes"])]
    grpc: Option<String>,
    /// The client's certificate chain for --grpc, in PEM
    #[arg(long, value_name = "FILE", requires_all = ["grpc", "grpc_key", "grpc_ca"])]
    grpc_cert: Option<PathBuf>,
    /// The private key of --grpc-cert
    #[arg(long, value_name = "FILE", requires = "grpc_cert")]
    grpc_key: Option<PathBuf>,
    /// The authority of the server's certificate
    #[arg(long, value_name = "FILE", requires = "grpc_cert")]
    grpc_ca: Option<PathBuf>,
    /// How long to wait for a reply over --grpc
    #[arg(long, default_value = "3m", value_name = "TIME")]
    grpc_timeout: nodelab_input::Time,
    #[command(flatten)]
    native: MaybeCloud,
    #[command(flatten)]
    flags: Flags,
}

/// Names the words of a command line that are flags of Cluster Autoscaler and not of this command.
pub(super) fn lacking_flags(words: impl Iterator<Item = String>) -> Option<SettingsError> {
    let command = Args::augment_args(Command::new("autoscale"));
    let is_ours = |word: &str| {
        let name = word.trim_start_matches('-').split('=').next();
        command.get_arguments().any(|flag| {
            let mut aliases = flag.get_all_aliases().into_iter().flatten();
            flag.get_long() == name || aliases.any(|alias| Some(alias) == name)
        })
    };
    Settings::from_flags(words.filter(|word| !is_ours(word)))
        .err()
        .filter(|error| matches!(error, SettingsError::Unsupported(_)))
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    let settings = Settings::from(args.flags.clone());
    settings.validate()?;
    let token = args.monitoring.token(args.address)?;
    let mut stop = pin!(shutdown_signal()?);
    let connect = async {
        let client = cluster(args.kubeconfig.as_slice()).await?;
        let listener = monitoring::listen(args.address).await?;
        anyhow::Ok((client, listener, args.provider(&settings).await?))
    };
    let (client, listener, provider) = tokio::select! {
        biased;
        () = &mut stop => return Ok(Exit::Success),
        connected = connect => connected?,
    };
    let address = listener.local_addr()?;
    let autoscaler = Autoscaler::new(client, provider.clone(), settings);
    let health = autoscaler.health();
    let _monitoring = monitoring::serve(listener, token, move || health.is_healthy())?;
    output.announce(
        &json!({"address": address}),
        format_args!("Autoscaling; metrics at http://{address}/metrics"),
    );
    let mut outcome = Ok(Exit::Success);
    let stop = async { outcome = until_stopped_or_refused(stop, &*provider).await };
    autoscaler.run_until(stop).await?;
    outcome
}

/// Waits for `stop`. Fails early if the first discovery selects groups of several clusters, which, unlike an outage,
/// waiting cannot fix.
pub(super) async fn until_stopped_or_refused(
    stop: impl Future<Output = ()>,
    provider: &dyn CloudProvider,
) -> Result<Exit> {
    let refusal = async {
        let error = provider.node_groups().await.err();
        error.filter(|error| error.code() == Some(SEVERAL_CLUSTERS))
    };
    tokio::select! {
        biased;
        () = stop => Ok(Exit::Success),
        Some(error) = refusal => Err(error.into()),
    }
}

impl Args {
    async fn provider(&self, settings: &Settings) -> Result<Arc<dyn CloudProvider>> {
        if let Some(cloud) = &self.native.0 {
            let scan = settings.scan_interval.max(Duration::from_millis(1));
            let speedup = Timers::default().scan.div_duration_f64(scan) as u32;
            // A mock keeps pace with a short scan interval; a real cloud does not.
            let tuning = Tuning::default().faster(if cloud.mock_url().is_some() {
                speedup
            } else {
                1
            });
            return cloud.connect(tuning).await;
        }
        let mut client = Client::builder(self.grpc.clone().unwrap_or_default())
            .timeout(self.grpc_timeout.resolve(&Timers::default()));
        if let Some([cert, key, ca]) = read_tls([&self.grpc_cert, &self.grpc_key, &self.grpc_ca])? {
            client = client.tls(cert, key, ca);
        }
        Ok(Arc::new(client.connect().await?))
    }
}

/// Connects with these kubeconfigs, or as the pod if there are none. It never uses the user's default kubeconfig, which
/// may be for any cluster.
pub(super) async fn cluster(kubeconfigs: &[PathBuf]) -> Result<kube::Client> {
    let config = if kubeconfigs.is_empty() {
        kube::Config::incluster().context("this is not a pod; give --kubeconfig")?
    } else {
        let mut merged = Kubeconfig::default();
        for path in kubeconfigs {
            let file = Kubeconfig::read_from(path).and_then(|file| merged.merge(file));
            merged = file.map_err(|error| match error {
                KubeconfigError::ReadConfig(..) => anyhow!("{error}"),
                // A parser's message can quote the file, and with it a credential.
                _ => anyhow!("{} is not a valid kubeconfig", path.display()),
            })?;
        }
        let paths: Vec<_> = kubeconfigs.iter().map(|it| it.to_string_lossy()).collect();
        kube::Config::from_custom_kubeconfig(merged, &KubeConfigOptions::default())
            .await
            .map_err(|error| anyhow!("{}: {error}", paths.join(", ")))?
    };
    // It does not retry, so the autoscaler sees the 429 of a refused eviction.
    client_for(config)
}

pub(super) fn client_for(config: kube::Config) -> Result<kube::Client> {
    nodelab_objects::client_for(config).map_err(|error| anyhow!("kubeconfig: {error}"))
}
