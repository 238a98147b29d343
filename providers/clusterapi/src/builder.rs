//! Sets up the provider.

use std::sync::Arc;

use futures::future::BoxFuture;
use nodelab_provider_api::{
    CloudProvider, Error, ErrorKind, Result,
    driver::{Calls, Provider, StaticGroup, Tuning},
};

use crate::{
    Connection,
    api::Api,
    driver::{ClusterApi, NAME, Settings},
    selection::{Selection, is_object_name},
};

/// A builder for a Cluster API provider.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    management: Connection,
    workload: Option<Connection>,
    specs: Vec<String>,
    groups: Vec<StaticGroup>,
    api_group: String,
    api_version: Option<String>,
    default_arch: String,
    pool_infrastructure: Vec<String>,
    tuning: Tuning,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            management: Connection::default(),
            workload: None,
            specs: Vec::new(),
            groups: Vec::new(),
            api_group: "cluster.x-k8s.io".into(),
            api_version: None,
            default_arch: "amd64".into(),
            pool_infrastructure: ["AzureMachinePool", "DevMachinePool", "DockerMachinePool"]
                .map(String::from)
                .into(),
            tuning: Tuning::default(),
        }
    }
}

impl Builder {
    /// Creates a builder that selects every annotated group, in the cluster that the default
    /// [`Connection`] finds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the cluster that holds Cluster API's objects.
    pub fn management(mut self, connection: Connection) -> Self {
        self.management = connection;
        self
    }

    /// Sets the cluster that holds the Nodes, which fill the gaps in templates. Default: the
    /// management cluster.
    pub fn workload(mut self, connection: Connection) -> Self {
        self.workload = Some(connection);
        self
    }

    /// Finds the groups that match `clusterapi:namespace=NS,clusterName=NAME,LABEL=VALUE`. Every
    /// term is optional, and each call adds an alternative.
    pub fn discovery(mut self, spec: impl Into<String>) -> Self {
        self.specs.push(spec.into());
        self
    }

    /// Adds a group called `Kind/namespace/name`, with bounds in place of its annotations.
    pub fn group(mut self, group: StaticGroup) -> Self {
        self.groups.push(group);
        self
    }

    /// Sets the API group, which is also the prefix of the annotations. Default: `cluster.x-k8s.io`.
    pub fn api_group(mut self, group: impl Into<String>) -> Self {
        self.api_group = group.into();
        self
    }

    /// Pins the API version. Default: the one that the server prefers.
    pub fn api_version(mut self, version: impl Into<String>) -> Self {
        self.api_version = Some(version.into());
        self
    }

    /// Sets the architecture of groups that do not state theirs. Default: `amd64`.
    pub fn default_arch(mut self, arch: impl Into<String>) -> Self {
        self.default_arch = arch.into();
        self
    }

    /// Declares that MachinePools on this kind of infrastructure remove marked Machines first, as
    /// Azure's and Docker's do. On any other, deleting an instance is refused.
    pub fn pool_honours_marks(mut self, infrastructure_kind: impl Into<String>) -> Self {
        self.pool_infrastructure.push(infrastructure_kind.into());
        self
    }

    /// Sets deadlines, backoff and rate limits.
    pub fn tuning(mut self, tuning: Tuning) -> Self {
        self.tuning = tuning;
        self
    }

    /// Makes the provider, without calling the cluster.
    pub fn build(self) -> BoxFuture<'static, Result<Arc<dyn CloudProvider>>> {
        Box::pin(async move {
            let selection = Selection::new(&self.specs, &self.groups)?;
            let names = [self.api_version.as_ref(), Some(&self.api_group)];
            if let Some(name) = names
                .into_iter()
                .flatten()
                .find(|name| !is_object_name(name))
            {
                let why = format!("{name:?} is not an API group or version");
                return Err(Error::new(ErrorKind::Configuration, why));
            }
            let management = self.management.open().await?;
            let workload = match self.workload {
                Some(connection) => connection.open().await?,
                None => management.clone(),
            };
            let calls = Calls::new(NAME, self.tuning);
            let settings = Settings {
                selection,
                api_group: self.api_group,
                api_version: self.api_version,
                default_arch: self.default_arch,
                pool_infrastructure: self.pool_infrastructure,
            };
            let api = |client| Api::new(client, calls.clone());
            let driver = ClusterApi::new(api(management), api(workload), settings);
            let provider: Arc<dyn CloudProvider> = Arc::new(Provider::new(driver, calls));
            Ok(provider)
        })
    }
}
