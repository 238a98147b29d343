//! The error type of the public entry points.

use crate::settings::SettingsError;

/// Why the autoscaler could not start, or a snapshot could not be taken.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings contradict each other.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The cloud could not be read.
    #[error("cannot read the cloud: {0}")]
    Cloud(#[from] nodelab_provider_api::Error),
    /// The cluster could not be read.
    #[error("cannot read the cluster: {0}")]
    Cluster(#[from] kube::Error),
}
