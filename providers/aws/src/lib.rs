//! EC2 Auto Scaling groups, including those of EKS managed node groups, as a
//! [`CloudProvider`]. Given a [`Fleet`], it also launches instances without a group.
//!
//! ```no_run
//! use nodelab_aws::AwsProvider;
//! use nodelab_provider_api::CloudProvider;
//!
//! # async fn grow() -> nodelab_provider_api::Result<()> {
//! let provider = AwsProvider::builder()
//!     .region("eu-west-1")
//!     .discovery("asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/prod")
//!     .build()
//!     .await?;
//! provider.node_group("workers").await?.increase(2).await?;
//! # Ok(())
//! # }
//! ```

mod api;
mod builder;
mod discovery;
mod driver;
mod fleet;
mod template;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
pub use aws_credential_types;
pub use aws_credential_types::{Credentials, provider::ProvideCredentials};
pub use builder::Builder;
pub use fleet::Fleet;
pub use http_body_util;
use nodelab_provider_api::{
    Catalogue, CloudProvider, Discovery, InstanceId, NodeGroup, Result, driver::Provider,
};

/// The Auto Scaling groups of one cluster in one region.
#[derive(Debug)]
pub struct AwsProvider {
    groups: Provider<driver::AwsDriver>,
    catalogue: Option<Arc<dyn Catalogue>>,
}

impl AwsProvider {
    /// Returns a builder for a provider.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

#[async_trait]
impl CloudProvider for AwsProvider {
    fn name(&self) -> &str {
        self.groups.name()
    }

    async fn leftovers(&self) -> Result<Vec<nodelab_provider_api::Leftover>> {
        self.groups.leftovers().await
    }

    async fn refresh(&self) -> Result<()> {
        self.groups.refresh().await
    }

    async fn node_groups(&self) -> Result<Discovery> {
        self.groups.node_groups().await
    }

    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        self.groups.node_group_for_instance(id).await
    }

    fn catalogue(&self) -> Option<Arc<dyn Catalogue>> {
        self.catalogue.clone()
    }

    fn gpu_label(&self) -> Option<&str> {
        self.groups.gpu_label()
    }
}

fn provider_id(zone: &str, instance: &str) -> String {
    format!("aws:///{zone}/{instance}")
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
