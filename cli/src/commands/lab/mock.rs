//! `nodelab mock`.

use std::{io::Write, net::SocketAddr, path::PathBuf, time::Duration};

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use nodelab_cluster::Cluster;
use nodelab_conformance::{ClusterChoice, OWNED_LABEL, Timers};
use nodelab_listen::is_loopback;
use nodelab_mock_cloud::{Cloud, Heartbeats, MockCloud, Server, Token};
use nodelab_workloads::{Demand, Needs};
use serde_json::json;
use tempfile::NamedTempFile;

use super::{Exit, Output, conform::read_scenario, shutdown_signal, suite_args::ClusterArgs};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodelab mock world.yaml --cloud aws --listen 127.0.0.1:4566
  NODELAB_TOKEN=$(cat token) nodelab mock world.yaml --cloud gce --listen 0.0.0.0:4566")]
pub(crate) struct Args {
    /// A world, or a scenario whose steps are ignored
    file: PathBuf,
    /// aws, azure, gce or clusterapi
    #[arg(long, default_value = "aws")]
    cloud: Cloud,
    /// The address to serve on. Port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:4566", value_name = "ADDR")]
    listen: SocketAddr,
    /// Require this as the cloud's credential. It is needed off loopback
    #[arg(long, env = "NODELAB_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Serve the cloud alone: instances get no Nodes. It then holds very large fleets
    #[arg(long, conflicts_with_all = ["cluster", "kubeconfig", "context"])]
    no_cluster: bool,
    /// Seeds ids, victims and probabilities. Default: the file's, or 0
    #[arg(long)]
    seed: Option<u64>,
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    let mut timers = Timers::default();
    timers.boot = Duration::from_secs(1);
    let scenario = read_scenario(&args.file, output)?;
    let mut world = scenario.world(args.cloud, timers)?;
    if let Err(problem) = world.check_without_core() {
        bail!("{}: {problem}", args.file.display());
    }
    if let Some(seed) = args.seed {
        world = world.seed(seed);
    }
    let token: Option<Token> = args.token.as_deref().map(str::parse).transpose()?;
    if token.is_none() && !is_loopback(args.listen) {
        bail!(
            "{} is not a loopback address, so the mock needs a token; set NODELAB_TOKEN",
            args.listen
        );
    }
    let stop = shutdown_signal()?;
    if args.no_cluster {
        if args.cloud == Cloud::ClusterApi {
            bail!("Cluster API lives in a cluster, so it cannot do with --no-cluster");
        }
        serve(&args, token, &world.start()?, None, output, stop).await?;
        return Ok(Exit::Success);
    }
    let choice = args.cluster.choice()?;
    let cluster = choice.open().await?;
    let is_shared = matches!(choice, ClusterChoice::Kubeconfig { .. });
    if scenario.settings().node_pools && !is_shared {
        nodelab_conformance::define_node_pools(&cluster.client()).await?;
    }
    let mock = if is_shared {
        world
            .node_label(OWNED_LABEL, "true")
            .reserve_nodes(OWNED_LABEL)
    } else {
        world
    }
    .start()?;
    let served = async {
        let heartbeats = if cluster.is_embedded() {
            Heartbeats::Off
        } else {
            Heartbeats::On
        };
        let _agent = mock.join(cluster.client(), heartbeats).await?;
        // A cluster that others use too has metrics of its own.
        let needs = if is_shared {
            Needs::default()
        } else {
            Needs::METRICS
        };
        let mut options = nodelab_workloads::Options::default();
        options.shows_idle_pods = true;
        let _metrics = Demand::start(&cluster, needs, options).await?;
        serve(&args, token, &mock, Some(&cluster), output, stop).await
    }
    .await;
    if is_shared {
        nodelab_conformance::clean_up(&cluster.client()).await?;
    }
    served.map(|()| Exit::Success)
}

async fn serve(
    args: &Args,
    token: Option<Token>,
    mock: &MockCloud,
    cluster: Option<&Cluster>,
    output: &Output,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    let mock = (token.clone()).map_or_else(|| mock.clone(), |token| mock.with_token(token));
    let server = match cluster.and_then(Cluster::router) {
        Some(kubernetes) => mock.listen_beside(args.listen, kubernetes).await?,
        None => mock.listen(args.listen).await?,
    };
    let url = server.url();
    let own_kubeconfig = file_with(".kubeconfig", &kubeconfig_for(&server, token.as_ref()))?;
    let kubeconfig = match cluster {
        Some(cluster) if cluster.is_embedded() => Some(own_kubeconfig.path().to_owned()),
        Some(cluster) => Some(cluster.kubeconfig().await?),
        None => None,
    };
    let authority = file_with(".pem", server.authority_pem())?;

    let quoted =
        |path: &std::path::Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
    let mut lines = vec![format!(
        "# A mock of {} is listening on {url}. To use it:",
        args.cloud
    )];
    lines.extend(server.instructions());
    if let Some(kubeconfig) = &kubeconfig {
        lines.push(format!("export KUBECONFIG={}", quoted(kubeconfig)?));
    }
    lines.push(format!(
        "# nodelab groups list --cloud {} --mock {url}",
        args.cloud
    ));
    lines.push(format!("# nodelab fault add stockout --mock {url}"));
    lines.push(format!(
        "# The same port speaks TLS; trust {}",
        quoted(authority.path())?
    ));
    if let Ok(ClusterChoice::Kubeconfig { .. }) = args.cluster.choice() {
        lines.push(format!(
            "# Its Nodes run only pods that tolerate {{key: {OWNED_LABEL}, operator: Exists}}"
        ));
    }
    let json = json!({"cloud": args.cloud, "url": url, "kubeconfig": kubeconfig, "authority": authority.path()});
    output.announce(&json, lines.join("\n"));
    stop.await;
    Ok(())
}

fn kubeconfig_for(server: &Server, token: Option<&Token>) -> String {
    let (cluster, user) = match token {
        // kubectl sends a token over TLS only.
        Some(token) => {
            let authority = BASE64_STANDARD.encode(server.authority_pem());
            (
                json!({"server": server.https_url(), "certificate-authority-data": authority}),
                json!({"token": token.expose()}),
            )
        }
        None => (json!({"server": server.url()}), json!({})),
    };
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "nodelab",
        "clusters": [{"name": "nodelab", "cluster": cluster}],
        "users": [{"name": "nodelab", "user": user}],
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
