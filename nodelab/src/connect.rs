//! Points the real providers at a mock, in this process or in another.
//!
//! The names of the mock's account are written out here, so that a program without the mock can
//! still talk to one.

#[cfg(feature = "mock")]
use std::sync::Arc;

#[cfg(feature = "mock")]
use nodelab_mock_cloud::MockCloud;
#[cfg(feature = "mock")]
use nodelab_provider_api::{CloudProvider, Error, ErrorKind, driver::Tuning};

/// The credential to give a mock that requires no token. Such a mock accepts any credential.
pub const ANY_CREDENTIAL: &str = "nodelab";

/// Makes the real provider for a mock's cloud, set to discover the groups of the mock's cluster. On virtual time the
/// provider behaves the same in every run. A Cluster API mock must have joined a cluster first.
#[cfg(feature = "mock")]
pub async fn to_mock(mock: &MockCloud, tuning: Tuning) -> Result<Arc<dyn CloudProvider>, Error> {
    match mock.cloud() {
        #[cfg(feature = "aws")]
        nodelab_mock_cloud::Cloud::Aws => {
            let builder = aws::builder(ANY_CREDENTIAL)
                .region(mock.region())
                .discovery(aws::DISCOVERY);
            let builder = builder.transport(mock.router()).tuning(tuning);
            Ok(Arc::new(builder.build().await?))
        }
        #[cfg(feature = "azure")]
        nodelab_mock_cloud::Cloud::Azure => {
            use nodelab_azure::{AzureProvider, Credentials};
            let builder = AzureProvider::builder(azure::SUBSCRIPTION, azure::RESOURCE_GROUP)
                .discovery(azure::DISCOVERY)
                .credentials(Credentials::token(ANY_CREDENTIAL))
                .transport(mock.router());
            Ok(Arc::new(builder.tuning(tuning).build()?))
        }
        #[cfg(feature = "gce")]
        nodelab_mock_cloud::Cloud::Gce => {
            let builder = nodelab_gce::Builder::new()
                .project(gce::PROJECT)
                .discovery(gce::DISCOVERY.parse()?)
                .transport(mock.router());
            builder.tuning(tuning).build().await
        }
        #[cfg(feature = "clusterapi")]
        nodelab_mock_cloud::Cloud::ClusterApi => {
            let client = kube::Client::new(mock.router(), "default");
            let builder = clusterapi::builder(nodelab_clusterapi::Connection::client(client));
            let builder = builder.discovery(clusterapi::DISCOVERY);
            builder.tuning(tuning).build().await
        }
        other => {
            let _ = tuning;
            let cause = format!("this build has no provider for {other}");
            Err(Error::new(ErrorKind::Unsupported, cause))
        }
    }
}

/// The mock's AWS account.
#[cfg(feature = "aws")]
pub mod aws {
    use nodelab_aws::{AwsProvider, Builder, Credentials, Fleet};

    /// The discovery spec that finds the groups of the mock's cluster.
    pub const DISCOVERY: &str =
        "asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/nodelab";

    /// Returns a provider builder with the mock's default region and launch templates, and this secret key.
    pub fn builder(secret: &str) -> Builder {
        AwsProvider::builder()
            .region("us-east-1")
            .credentials(Credentials::new("nodelab", secret, None, None, "mock"))
            .catalogue(Fleet::new("nodelab", "nodelab").template("nodelab-arm64"))
    }
}

/// The mock's Azure subscription.
#[cfg(feature = "azure")]
pub mod azure {
    /// The subscription's id.
    pub const SUBSCRIPTION: &str = "00000000-0000-0000-0000-000000000000";
    /// The resource group of the scale sets.
    pub const RESOURCE_GROUP: &str = "MC_Nodelab_eastus";
    /// The discovery spec that finds the groups of the mock's cluster.
    pub const DISCOVERY: &str =
        "label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=nodelab";
}

/// The mock's Compute Engine project.
#[cfg(feature = "gce")]
pub mod gce {
    /// The project's id.
    pub const PROJECT: &str = "nodelab";
    /// The discovery spec that finds the groups of the mock's cluster.
    pub const DISCOVERY: &str = "mig:cluster=nodelab";
}

/// The mock's management cluster.
#[cfg(feature = "clusterapi")]
pub mod clusterapi {
    use nodelab_clusterapi::{Builder, Connection};

    /// The discovery spec that finds the groups of the mock's cluster.
    pub const DISCOVERY: &str = "clusterapi:clusterName=nodelab";

    /// Returns a provider builder that knows how the mock's MachinePools remove Machines.
    pub fn builder(management: Connection) -> Builder {
        Builder::new()
            .management(management)
            .pool_honours_marks("NodelabMachinePool")
    }
}
