//! The aws provider.

use std::sync::Arc;

use anyhow::{Result, bail};
use nodelab_mock_cloud::MockCloud;
use nodelab_provider_api::{CloudProvider, driver::Tuning};

use super::CloudArgs;

#[derive(Clone, Debug, clap::Args)]
pub(super) struct AwsArgs {}

pub(super) async fn in_process(
    _mock: &MockCloud,
    _tuning: Tuning,
) -> Result<Arc<dyn CloudProvider>> {
    bail!("there is no aws provider yet")
}

pub(super) async fn connect(_args: &CloudArgs, _tuning: Tuning) -> Result<Arc<dyn CloudProvider>> {
    bail!("there is no aws provider yet")
}
