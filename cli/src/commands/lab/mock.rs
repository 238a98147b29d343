//! `nodelab mock`.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use nodelab_conformance::{ClusterChoice, OWNED_LABEL, Scenario, Showing, Stage, Suite, Timers};
use nodelab_mock_cloud::{Cloud, Heartbeats, Token};

use super::{
    Exit, Output, block_on,
    conform::read_scenario,
    host::Server,
    interrupt_token, reporting, shutdown_signal,
    suite_args::{ClusterArgs, CoreArgs, first_cloud_of},
};

#[derive(clap::Args)]
#[command(
    mut_arg("core", |core| core.help("Start this autoscaler against the mock, play the file's steps, and serve the report's page live")),
    after_help = "Examples:
  nodelab mock world.yaml --core reference --time-scale 20
  nodelab mock world.yaml --cloud aws --listen 127.0.0.1:4566
  NODELAB_TOKEN=$(cat token) nodelab mock world.yaml --cloud gce --listen 0.0.0.0:4566")]
pub(crate) struct Args {
    /// A world or a scenario. Its setup is applied, and its steps are played only with --core
    file: PathBuf,
    /// aws, azure, gce or clusterapi. Default: the first that the file allows
    #[arg(long)]
    cloud: Option<Cloud>,
    /// The address to serve on. Port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:4566", value_name = "ADDR")]
    listen: SocketAddr,
    /// Require this as the cloud's credential. It is needed off loopback
    #[arg(long, env = "NODELAB_TOKEN", hide_env_values = true)]
    token: Option<String>,
    #[command(flatten)]
    core: CoreArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Serve the cloud alone: instances get no Nodes. It then holds very large fleets
    #[arg(long, conflicts_with_all = ["cluster", "kubeconfig", "context", "core"])]
    no_cluster: bool,
    /// Seeds ids, victims and probabilities. Default: the file's, or 0
    #[arg(long)]
    seed: Option<u64>,
    /// With --core, write the report to this folder at the end
    #[arg(long, value_name = "DIR", requires = "core")]
    report: Option<PathBuf>,
}

pub(super) fn run(args: &Args, output: &Output) -> Result<Exit> {
    let scenario = read_scenario(&args.file, output)?;
    let cloud = (args.cloud.or_else(|| first_cloud_of(&scenario))).unwrap_or(Cloud::Aws);
    let token: Option<Token> = args.token.as_deref().map(str::parse).transpose()?;
    // The port is bound first, as a core may take this process off the network.
    let server = Server::bind(args.listen, token, output)?;
    match args.core.is_chosen()? {
        true => with_core(args, (scenario, cloud), server, output),
        false => block_on(alone(args, (scenario, cloud), server)),
    }
}

/// Serves the mock with a core, as one run of a suite that goes on until it is interrupted.
fn with_core(
    args: &Args,
    (scenario, cloud): (Scenario, Cloud),
    server: Server,
    output: &Output,
) -> Result<Exit> {
    let cluster = args.cluster.choice()?;
    let (core, _) = args.core.core(&cluster)?;
    args.core.confine(&cluster, output);
    let mut suite = (Suite::for_shared(core).measuring().cluster(cluster))
        .clouds([cloud])
        .scenarios([scenario])
        .show(Showing::Live, Arc::new(server))
        .interrupt_on(interrupt_token(output)?);
    if let Some(seed) = args.seed {
        suite = suite.seed(seed);
    }
    if let Some(folder) = &args.report {
        suite = suite.keep_evidence_in(folder);
    }
    suite.check()?;
    reporting::prepare_folder(args.report.as_ref())?;
    let report = suite.run();
    for result in report.results.iter() {
        output.note(result);
    }
    reporting::write(&report, args.report.as_ref())?;
    Ok(reporting::exit(&report, false, output))
}

async fn alone(args: &Args, (scenario, cloud): (Scenario, Cloud), server: Server) -> Result<Exit> {
    let mut timers = Timers::default();
    timers.boot = Duration::from_secs(1);
    let mut world = scenario.world(cloud, timers)?;
    if let Err(problem) = world.check_without_core() {
        bail!("{}: {problem}", args.file.display());
    }
    if let Some(seed) = args.seed {
        world = world.seed(seed);
    }
    let stop = shutdown_signal()?;
    if args.no_cluster {
        if cloud == Cloud::ClusterApi {
            bail!("Cluster API lives in a cluster, so it cannot do with --no-cluster");
        }
        server.serve(&world.start()?, None, None, stop).await?;
        return Ok(Exit::Success);
    }

    let choice = args.cluster.choice()?;
    let cluster = choice.open().await?;
    let is_shared = matches!(choice, ClusterChoice::Kubeconfig { .. });
    if is_shared {
        world = world
            .node_label(OWNED_LABEL, "true")
            .reserve_nodes(OWNED_LABEL);
    } else if scenario.settings().node_pools {
        nodelab_conformance::define_node_pools(&cluster.client()).await?;
    }
    let mock = world.start()?;
    let served = async {
        let heartbeats = if cluster.is_embedded() { Heartbeats::Off } else { Heartbeats::On };
        let _agent = mock.join(cluster.client(), heartbeats).await?;
        let mut stop = std::pin::pin!(stop);
        let _stage = tokio::select! {
            stage = Stage::set_up(&cluster, &mock, &scenario) => stage.map_err(anyhow::Error::from_boxed)?,
            () = &mut stop => return Ok(()),
        };
        server.serve(&mock, Some(&cluster), None, stop).await
    }
    .await;
    if is_shared {
        nodelab_conformance::clean_up(&cluster.client()).await?;
    }
    served.map(|()| Exit::Success)
}
