//! `nodelab clean`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use nodelab_cluster::Cluster;
use nodelab_conformance::{OWNED_LABEL, clean_up};
use serde_json::json;

use super::{Exit, Output};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  nodelab clean --context kind-nodelab")]
pub(crate) struct Args {
    /// The kubeconfig. Default: as for kubectl
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, which must be named unless the cluster is on loopback
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    let cluster = Cluster::connect(args.kubeconfig.as_deref(), args.context.as_deref()).await?;
    let removed = clean_up(&cluster.client())
        .await
        .context("the clean-up did not finish")?;
    output.result(
        &json!({"removed": removed}),
        format_args!("Objects labelled {OWNED_LABEL} that were removed: {removed}"),
    );
    Ok(Exit::Success)
}
