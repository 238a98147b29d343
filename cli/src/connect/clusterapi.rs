//! The Cluster API provider.

use std::{path::PathBuf, sync::Arc};

use anyhow::Result;
use nodelab::{
    clusterapi::{Builder, Connection},
    connect::clusterapi as mock,
};
use nodelab_provider_api::{CloudProvider, driver::Tuning};

use super::CloudArgs;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Cluster API")]
pub(super) struct ClusterApiArgs {
    /// The management cluster. Default: $KUBECONFIG, ~/.kube/config, or the pod's service account
    #[arg(long, value_name = "FILE", conflicts_with = "mock")]
    clusterapi_kubeconfig: Option<PathBuf>,
    /// The cluster of the Nodes, if it is not the management cluster
    #[arg(long, value_name = "FILE")]
    clusterapi_workload_kubeconfig: Option<PathBuf>,
    /// The API group, if it is not cluster.x-k8s.io
    #[arg(long, value_name = "GROUP")]
    clusterapi_group: Option<String>,
    /// The API version, such as v1beta1. Default: the one that the server prefers
    #[arg(long, value_name = "VERSION")]
    clusterapi_version: Option<String>,
    /// The architecture of groups that do not state theirs. Default: amd64
    #[arg(long, value_name = "ARCH")]
    clusterapi_default_arch: Option<String>,
    /// A kind of pool infrastructure, besides Azure's and Docker's, that removes marked Machines first
    #[arg(long, value_name = "KIND")]
    clusterapi_pool_honours_marks: Vec<String>,
}

pub(super) async fn connect(args: &CloudArgs, tuning: Tuning) -> Result<Arc<dyn CloudProvider>> {
    let own = args.clusterapi.clone();
    let mut builder = match (&args.mock, own.clusterapi_kubeconfig) {
        (Some(url), _) => mock::builder(Connection::endpoint(url, args.mock_credential())),
        (None, Some(path)) => Builder::new().management(Connection::kubeconfig(path)),
        (None, None) => Builder::new(),
    };
    if args.mock.is_some() && args.discovery.is_empty() && args.nodes.is_empty() {
        builder = builder.discovery(mock::DISCOVERY);
    }
    if let Some(path) = own.clusterapi_workload_kubeconfig {
        builder = builder.workload(Connection::kubeconfig(path));
    }
    builder = args.discovery.iter().fold(builder, Builder::discovery);
    builder = args.nodes.iter().cloned().fold(builder, Builder::group);
    if let Some(group) = own.clusterapi_group {
        builder = builder.api_group(group);
    }
    if let Some(version) = own.clusterapi_version {
        builder = builder.api_version(version);
    }
    if let Some(arch) = own.clusterapi_default_arch {
        builder = builder.default_arch(arch);
    }
    builder = own
        .clusterapi_pool_honours_marks
        .into_iter()
        .fold(builder, Builder::pool_honours_marks);
    Ok(builder.tuning(tuning).build().await?)
}
