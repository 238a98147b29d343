//! The Azure provider.

use std::{env, sync::Arc};

use anyhow::{Context, Result};
use nodelab::{
    azure::{AzureProvider, Credentials},
    connect::azure::{DISCOVERY, RESOURCE_GROUP, SUBSCRIPTION},
};
use nodelab_provider_api::{CloudProvider, driver::Tuning};

use super::CloudArgs;

#[derive(Clone, Debug, clap::Args)]
pub(super) struct AzureArgs {
    /// The subscription. Default: $ARM_SUBSCRIPTION_ID or $AZURE_SUBSCRIPTION_ID
    #[arg(long, value_name = "ID", help_heading = "Azure")]
    azure_subscription: Option<String>,
    /// The resource group of the scale sets, on AKS the one named MC_*. Default: $ARM_RESOURCE_GROUP
    #[arg(long, value_name = "NAME", help_heading = "Azure")]
    azure_resource_group: Option<String>,
    /// The Resource Manager of a sovereign cloud
    #[arg(
        long,
        value_name = "URL",
        conflicts_with = "mock",
        help_heading = "Azure"
    )]
    azure_endpoint: Option<String>,
    /// Act as whoever is logged in to `az`, in place of workload or managed identity
    #[arg(long, conflicts_with = "mock", help_heading = "Azure")]
    azure_cli: bool,
}

pub(super) async fn connect(args: &CloudArgs, tuning: Tuning) -> Result<Arc<dyn CloudProvider>> {
    let flags = &args.azure;
    let subscription = &flags.azure_subscription;
    let group = &flags.azure_resource_group;
    let mut builder = if let Some(url) = &args.mock {
        let subscription = subscription.as_deref().unwrap_or(SUBSCRIPTION);
        AzureProvider::builder(subscription, group.as_deref().unwrap_or(RESOURCE_GROUP))
            .endpoint(url)
            .credentials(Credentials::token(args.mock_credential()))
    } else {
        let variable = |name| env::var(name).ok().filter(|value| !value.is_empty());
        let subscription = (subscription.clone())
            .or_else(|| variable("ARM_SUBSCRIPTION_ID"))
            .or_else(|| variable("AZURE_SUBSCRIPTION_ID"))
            .context("give --azure-subscription, or --mock for a mock cloud")?;
        let group = (group.clone())
            .or_else(|| variable("ARM_RESOURCE_GROUP"))
            .context("give --azure-resource-group")?;
        AzureProvider::builder(subscription, group)
    };
    if let Some(url) = &flags.azure_endpoint {
        builder = builder.endpoint(url);
    }
    if flags.azure_cli {
        builder = builder.credentials(Credentials::azure_cli());
    }
    if args.mock.is_some() && args.discovery.is_empty() && args.nodes.is_empty() {
        builder = builder.discovery(DISCOVERY);
    }
    for spec in &args.discovery {
        builder = builder.discovery(spec);
    }
    for group in &args.nodes {
        builder = builder.group(group.clone());
    }
    Ok(Arc::new(builder.tuning(tuning).build()?))
}
