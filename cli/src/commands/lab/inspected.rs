//! The cloud and the cluster that a read-only command looks at.

use std::{path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};
use nodelab_provider_api::{CloudProvider, driver::Tuning};

use crate::{commands::autoscale, connect::CloudArgs};

#[derive(clap::Args)]
pub(super) struct Inspected {
    /// The cluster. Default: with --mock the mock's own, else $KUBECONFIG
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    #[command(flatten)]
    pub(super) cloud: CloudArgs,
}

impl Inspected {
    pub(super) async fn connect(&self) -> Result<(kube::Client, Arc<dyn CloudProvider>)> {
        let cluster = match cluster_of(self.kubeconfig.as_ref(), Some(&self.cloud)).await? {
            Some(cluster) => cluster,
            None => {
                let list = std::env::var_os("KUBECONFIG").unwrap_or_default();
                // kubectl too passes over the files that do not exist.
                let files: Vec<_> = std::env::split_paths(&list)
                    .filter(|file| file.exists())
                    .collect();
                ensure!(
                    !files.is_empty(),
                    "give --kubeconfig, or set KUBECONFIG to a file that exists"
                );
                autoscale::cluster(&files).await?
            }
        };
        Ok((cluster, self.cloud.connect(Tuning::default()).await?))
    }
}

/// The cluster of a kubeconfig, or else that of the mock which the cloud's flags name.
pub(super) async fn cluster_of(
    kubeconfig: Option<&PathBuf>,
    cloud: Option<&CloudArgs>,
) -> Result<Option<kube::Client>> {
    if let Some(file) = kubeconfig {
        return Ok(Some(autoscale::cluster(std::slice::from_ref(file)).await?));
    }
    let Some((cloud, url)) = cloud.and_then(|cloud| Some((cloud, cloud.mock_url()?))) else {
        return Ok(None);
    };
    let mut config = kube::Config::new(url.parse()?);
    config.auth_info.token = Some(cloud.mock_credential().into());
    Ok(Some(autoscale::client_for(config)?))
}
