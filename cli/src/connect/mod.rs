//! Makes the provider of a cloud, for a real account or a mock.

#[cfg(feature = "aws")]
mod aws;
#[cfg(feature = "azure")]
mod azure;
#[cfg(feature = "clusterapi")]
mod clusterapi;
#[cfg(feature = "gce")]
mod gce;

use std::sync::Arc;

use anyhow::{Result, bail};
use nodelab_provider_api::{
    CloudProvider,
    driver::{StaticGroup, Tuning},
};

/// The flags that say which cloud to talk to and which groups are ours.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct CloudArgs {
    /// The cloud: aws, azure, gce or clusterapi
    #[arg(long, alias = "cloud-provider", value_parser = cloud_name)]
    cloud: &'static str,
    /// Talk to the `nodelab mock` at this URL, with no real credentials
    #[arg(long, value_name = "URL")]
    mock: Option<String>,
    /// The token of a mock that requires one
    #[arg(
        long,
        env = "NODELAB_TOKEN",
        hide_env_values = true,
        value_name = "TOKEN"
    )]
    mock_token: Option<Secret>,
    /// Find groups as Cluster Autoscaler does, such as asg:tag=k8s.io/cluster-autoscaler/prod. Default with --mock: the mock's cluster
    #[arg(long = "node-group-auto-discovery", value_name = "SPEC")]
    discovery: Vec<String>,
    /// Name a group outright
    #[arg(long, value_name = "MIN:MAX:NAME")]
    nodes: Vec<StaticGroup>,
    #[cfg(feature = "aws")]
    #[command(flatten)]
    aws: aws::AwsArgs,
    #[cfg(feature = "azure")]
    #[command(flatten)]
    azure: azure::AzureArgs,
    #[cfg(feature = "gce")]
    #[command(flatten)]
    gce: gce::GceArgs,
    #[cfg(feature = "clusterapi")]
    #[command(flatten)]
    clusterapi: clusterapi::ClusterApiArgs,
}

fn cloud_name(name: &str) -> Result<&'static str, String> {
    let known = ["aws", "azure", "gce", "clusterapi"]
        .into_iter()
        .find(|known| *known == name);
    known.ok_or_else(|| format!("{name:?} is not aws, azure, gce or clusterapi"))
}

impl CloudArgs {
    /// The cloud that the flags name.
    pub(crate) fn cloud(&self) -> &'static str {
        self.cloud
    }

    /// The mock to talk to, if it is not a real cloud.
    pub(crate) fn mock_url(&self) -> Option<&str> {
        self.mock.as_deref()
    }

    /// Makes the provider. Without `--mock` it uses the cloud's standard credential chain.
    pub(crate) async fn connect(&self, tuning: Tuning) -> Result<Arc<dyn CloudProvider>> {
        match self.cloud {
            #[cfg(feature = "aws")]
            "aws" => aws::connect(self, tuning).await,
            #[cfg(feature = "azure")]
            "azure" => azure::connect(self, tuning).await,
            #[cfg(feature = "gce")]
            "gce" => gce::connect(self, tuning).await,
            #[cfg(feature = "clusterapi")]
            "clusterapi" => clusterapi::connect(self, tuning).await,
            other => {
                bail!("this build has no provider for {other}; turn on the Cargo feature `{other}`")
            }
        }
    }

    /// What to present to a mock as the secret key, bearer token or the like.
    pub(crate) fn mock_credential(&self) -> &str {
        self.mock_token
            .as_ref()
            .map_or(nodelab::connect::ANY_CREDENTIAL, |token| token.0.trim())
    }
}

#[derive(Clone)]
struct Secret(String);

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl std::fmt::Debug for Secret {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("[hidden]")
    }
}
