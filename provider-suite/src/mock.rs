//! The mock cloud and an embedded cluster as a back end.

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use futures::{FutureExt, future::LocalBoxFuture};
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use nodelab_cluster::Cluster;
use nodelab_mock_cloud::{
    Builder, CatalogueSpec, Cloud, Fault, GroupSpec, Heartbeats, InstanceSpec, InstanceStatus,
    MockCloud, NodeAgent, State, Timers,
};
use nodelab_objects::Api;
use nodelab_provider_api::{CapacityType, CloudProvider, OfferingId, driver::Tuning};
use tokio::time::Instant;

use super::{
    Backend, BoxError, Record, Testbed, TrueGroup, TrueInstance, TrueMachine, ledger::history,
};

/// Fixed, so that a seed repeats a run. 2026-01-01.
const EPOCH: Timestamp = Timestamp::constant(1_767_225_600, 0);

/// Of EC2's types: small and large, with a GPU, and one that the launch template's image cannot boot.
const ON_OFFER: [&str; 6] = [
    "t3.medium",
    "c5a.large",
    "r5a.large",
    "m5.4xlarge",
    "g4dn.xlarge",
    "m6g.large",
];

type Connected = Result<Arc<dyn CloudProvider>, BoxError>;
type Connect = dyn Fn(MockCloud, Tuning) -> LocalBoxFuture<'static, Connected> + Send + Sync;

/// The back end for a provider that speaks to a [`MockCloud`].
#[derive(Clone)]
pub struct MockBackend {
    cloud: Cloud,
    connect: Arc<Connect>,
    adjust: Arc<dyn Fn(&mut GroupSpec) + Send + Sync>,
    secrets: Vec<String>,
}

impl MockBackend {
    /// Makes a back end on the mock of this cloud. `connect` must make a provider that discovers the groups of
    /// [`MockCloud::CLUSTER`]. The mock has joined a cluster by the time `connect` is called.
    pub fn new<F, E>(
        cloud: Cloud,
        connect: impl Fn(MockCloud, Tuning) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Arc<dyn CloudProvider>, E>> + 'static,
        E: Into<BoxError> + 'static,
    {
        let connect = move |mock, tuning| {
            connect(mock, tuning)
                .map(|made| made.map_err(Into::into))
                .boxed_local()
        };
        Self {
            cloud,
            connect: Arc::new(connect),
            adjust: Arc::new(|_| ()),
            secrets: Vec::new(),
        }
    }

    /// Changes every group before it is created, to run the suite on another kind of group.
    #[must_use]
    pub fn adjust_groups(
        mut self,
        adjust: impl Fn(&mut GroupSpec) + Send + Sync + 'static,
    ) -> Self {
        self.adjust = Arc::new(adjust);
        self
    }

    /// Names a credential that `connect` gives the provider, which no error or log may show.
    #[must_use]
    pub fn secret(mut self, secret: impl Into<String>) -> Self {
        self.secrets.push(secret.into());
        self
    }
}

impl fmt::Debug for MockBackend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MockBackend")
            .field("cloud", &self.cloud)
            .finish_non_exhaustive()
    }
}

#[async_trait(?Send)]
impl Backend for MockBackend {
    fn name(&self) -> &str {
        self.cloud.as_str()
    }

    fn cloud(&self) -> Option<Cloud> {
        (!self.cloud.is_plug_in()).then_some(self.cloud)
    }

    async fn start(&self, groups: &[GroupSpec], seed: u64) -> Result<Box<dyn Testbed>, BoxError> {
        self.run(MockCloud::builder(self.cloud), groups, seed).await
    }

    async fn start_with_catalogue(
        &self,
        groups: &[GroupSpec],
        seed: u64,
    ) -> Result<Option<Box<dyn Testbed>>, BoxError> {
        if !self.cloud.has_catalogue() {
            return Ok(None);
        }
        let on_offer: Vec<_> = match self.cloud.is_plug_in() {
            true => (self.cloud.behaviour()?.machine_types().into_iter())
                .take(ON_OFFER.len())
                .map(|machine| machine.name)
                .collect(),
            false => ON_OFFER.map(str::to_owned).into(),
        };
        let theirs = on_offer.first().ok_or("the cloud has no machine types")?;
        let catalogue = CatalogueSpec::default()
            .machines(&on_offer)
            .zones(["a", "b"])
            .instance(InstanceSpec::new("default", theirs).foreign());
        let builder = MockCloud::builder(self.cloud).catalogue(catalogue);
        self.run(builder, groups, seed).await.map(Some)
    }
}

impl MockBackend {
    async fn run(
        &self,
        builder: Builder,
        groups: &[GroupSpec],
        seed: u64,
    ) -> Result<Box<dyn Testbed>, BoxError> {
        let builder = builder.seed(seed).epoch(EPOCH).timers(Timers::default());
        let mut groups = groups.to_vec();
        for group in &mut groups {
            (self.adjust)(group);
        }
        let began = Instant::now();
        let mock = groups
            .into_iter()
            .fold(builder, |builder, group| builder.group(group))
            .start()?;
        let cluster = Cluster::embedded_at(EPOCH);
        let agent = mock.join(cluster.client(), Heartbeats::Off).await?;
        Ok(Box::new(Running {
            backend: self.clone(),
            mock,
            began,
            _agent: agent,
            cluster,
        }))
    }
}

struct Running {
    backend: MockBackend,
    mock: MockCloud,
    began: Instant,
    _agent: NodeAgent,
    cluster: Cluster,
}

#[async_trait(?Send)]
impl Testbed for Running {
    async fn connect(&self, tuning: Tuning) -> Connected {
        (self.backend.connect)(self.mock.as_caller("provider"), tuning).await
    }

    fn groups(&self) -> Vec<TrueGroup> {
        true_groups(&self.mock.state())
    }

    fn machines(&self) -> Vec<TrueMachine> {
        let state = self.mock.state();
        let machines = state.pools.iter().flat_map(|pool| {
            let name = (!pool.foreign).then_some(pool.name.as_str());
            (pool.instances.iter()).map(move |i| {
                TrueMachine::new(
                    true_instance(i),
                    name,
                    offering_id(&i.machine, &i.zone, i.spot),
                )
            })
        });
        machines.collect()
    }

    fn offerings(&self) -> Vec<(OfferingId, f64)> {
        let bootable = (self.mock.models().into_iter()).filter(|it| !it.needs_another_image);
        let offerings = bootable.map(|model| model.offering);
        offerings
            .filter_map(|it| Some((offering_id(&it.machine, &it.zone, it.spot), it.price?)))
            .collect()
    }

    async fn nodes(&self) -> Result<Vec<Node>, BoxError> {
        let nodes = Api::<Node>::all(self.cluster.client());
        Ok(nodes.list(&ListParams::default()).await?.items)
    }

    fn history(&self) -> Vec<Record> {
        history(&self.mock.ledger(), self.began)
    }

    fn inject(&self, fault: &Fault) -> Result<bool, BoxError> {
        let exists = fault.kind.exists_on(self.mock.cloud());
        if exists {
            self.mock.add_fault(fault.clone())?;
        }
        Ok(exists)
    }

    fn lift(&self, id: &str) -> Result<(), BoxError> {
        Ok(self.mock.lift_fault(id)?)
    }

    fn strikes(&self, id: &str) -> u64 {
        let rules = self.mock.faults().into_iter().filter(|rule| rule.id == id);
        rules.map(|rule| u64::from(rule.fired)).sum()
    }

    fn secrets(&self) -> Vec<String> {
        self.backend.secrets.clone()
    }
}

fn offering_id(machine: &str, zone: &str, spot: bool) -> OfferingId {
    let terms = if spot {
        CapacityType::Spot
    } else {
        CapacityType::OnDemand
    };
    OfferingId::new(machine, zone, terms)
}

fn true_instance(instance: &InstanceStatus) -> TrueInstance {
    TrueInstance::new(&instance.provider_id, &instance.node_name, instance.state)
}

fn true_groups(state: &State) -> Vec<TrueGroup> {
    let groups = state.groups.iter().filter(|group| !group.deleted);
    groups
        .map(|group| {
            let instances = group.instances.iter().map(true_instance);
            TrueGroup::new(&group.name, &group.id, group.target, instances.collect())
        })
        .collect()
}
