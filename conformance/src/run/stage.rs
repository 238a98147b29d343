//! The cluster as a scenario's steps change it: its objects, its loads, and what keeps them going.

use std::{fmt, sync::Arc};

use futures::future::BoxFuture;
use nodelab_cluster::Cluster;
use nodelab_mock_cloud::MockCloud;
use nodelab_workloads::{Demand, Load, Needs, Options, Pace, manifest};
use serde_json::{Value, json};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{
    OWNED, Objects, Trouble, WORKLOAD, node_pools,
    objects::{reference, workload_label},
    operator::Operator,
    placement::Placement,
};
use crate::{
    Scenario,
    scenario::{
        dumps::{STARTS_ON, operator_of},
        kinds::{pod_spec_path, tidied},
        steps::Step,
    },
};

/// The places of an imported cluster's pods are given up after this many looks that fill none. A
/// StatefulSet makes each pod only once the one before is Ready.
const IDLE_LOOKS: u32 = 300;
const LOOKS_A_SCAN: u32 = 10;

/// A cluster with a scenario's workloads in it. Dropping it stops their autoscalers and operators.
pub struct Stage {
    mock: MockCloud,
    pub(super) objects: Arc<Objects>,
    pub(super) demand: Option<Arc<Demand>>,
    pace: Pace,
    placement: Option<Placement>,
    operator: Operator,
    _operating: Option<AbortOnDropHandle<()>>,
}

impl Stage {
    /// Puts into the cluster the objects and loads of a scenario's `setup`, for a mock that runs
    /// without a suite. Pods have metrics unless others use the cluster too.
    pub fn set_up<'a>(
        cluster: &'a Cluster,
        mock: &'a MockCloud,
        scenario: &'a Scenario,
    ) -> BoxFuture<'a, Result<Self, Trouble>> {
        Box::pin(async move {
            let mut options = Options::default();
            options.shows_idle_pods = true;
            let needs = match mock.reservation() {
                Some(_) => Needs::default(),
                None => Needs::METRICS | scenario.file.needs(),
            };
            let stage = Self::open(cluster, mock, scenario, (needs, options)).await?;
            for step in &scenario.file.setup {
                stage.act(step).await?;
            }
            Ok(stage)
        })
    }

    pub(super) async fn open(
        cluster: &Cluster,
        mock: &MockCloud,
        scenario: &Scenario,
        (needs, mut options): (Needs, Options),
    ) -> Result<Self, Trouble> {
        let file = &scenario.file;
        let is_shared = mock.reservation().is_some();
        let pace = options.pace;
        options.owned_label = is_shared.then(|| OWNED.to_owned());
        let demand = match needs.any_of(Needs::ALL) {
            true => Some(Arc::new(Demand::start(cluster, needs, options).await?)),
            false => None,
        };
        let placement = match file.lists_nodes() && !is_shared {
            true => Some(Placement::start(cluster, file).await?),
            false => None,
        };
        let objects = Arc::new(Objects::new(cluster.client(), is_shared));
        let operator = Operator::default();
        let operate = || tokio::spawn(operator.clone().run(cluster.client(), objects.clone()));
        let has_operators = file.applied().any(|it| operator_of(it).is_some());
        Ok(Self {
            _operating: has_operators.then(|| AbortOnDropHandle::new(operate())),
            mock: mock.clone(),
            objects,
            demand,
            pace,
            placement,
            operator,
        })
    }

    /// Carries out a step that makes, changes or removes objects or loads. Any other does nothing.
    pub(super) async fn act(&self, step: &Step) -> Result<(), Trouble> {
        match step {
            Step::Apply(objects) => {
                self.apply_all(objects.as_array().map_or(&[], Vec::as_slice))
                    .await?
            }
            Step::Delete(objects) => {
                for object in objects.as_array().into_iter().flatten() {
                    if object["kind"] == "Pod" {
                        self.operator.release(object);
                    }
                    self.objects.delete(object).await?;
                }
            }
            Step::Deploy(deploy) => self.objects.apply(&tidied(deploy.deployment())).await?,
            Step::Scale(scale) => {
                let (kind, name) = scale.subject().unwrap_or_default();
                let workload = reference("apps/v1", kind, scale.namespace.as_deref(), name);
                (self
                    .objects
                    .patch(&workload, &json!({"spec": {"replicas": scale.replicas}})))
                .await?;
            }
            Step::Load(load) => self.set_load(load)?,
            _ => {}
        }
        Ok(())
    }

    /// The pods that have places come first, so that no other can take their room.
    async fn apply_all(&self, objects: &[Value]) -> Result<(), Trouble> {
        let has_places = |it: &Value| it["metadata"]["annotations"][STARTS_ON].is_string();
        let mut later = Vec::from_iter(objects);
        if let Some(placement) = &self.placement
            && objects.iter().any(has_places)
        {
            later.clear();
            for object in objects {
                let makes_pods = (pod_spec_path(object).is_some() && object["kind"] != "DaemonSet")
                    || manifest::needs(object) != Needs::default();
                let placed = if makes_pods {
                    placement.reserve(object)
                } else {
                    usize::MAX
                };
                let mut first = object.clone();
                if placed == 0 || object["spec"]["replicas"].as_u64() > Some(placed as u64) {
                    later.push(object);
                    first["spec"]["replicas"] = placed.into();
                }
                if placed > 0 {
                    self.apply(first).await?;
                }
            }
            self.fill(placement).await;
        }
        for object in later {
            self.apply(object.clone()).await?;
        }
        Ok(())
    }

    async fn fill(&self, placement: &Placement) {
        let mut unfilled = placement.unfilled();
        let mut idle_looks = 0;
        while unfilled > 0 && idle_looks < IDLE_LOOKS {
            sleep(self.mock.timers().scan / LOOKS_A_SCAN).await;
            let before = std::mem::replace(&mut unfilled, placement.unfilled());
            idle_looks = if unfilled < before { 0 } else { idle_looks + 1 };
        }
        placement.close();
    }

    /// Any timers of the object's own shrink to the run's.
    async fn apply(&self, mut object: Value) -> Result<(), Trouble> {
        if let Some(Value::Object(annotations)) = object.pointer_mut("/metadata/annotations") {
            annotations.remove(STARTS_ON);
        }
        node_pools::furnish(&self.mock, &object);
        manifest::shrink(&mut object, self.pace);
        node_pools::adapt(&mut object, &self.mock.timers(), self.pace);
        if operator_of(&object).is_some() {
            self.operator.adopt(&object);
        }
        Ok(self.objects.apply(&object).await?)
    }

    fn set_load(&self, load: &Load) -> Result<(), Trouble> {
        let pods = format!("{WORKLOAD}={}", workload_label(&load.workload)).parse()?;
        let demand = self.demand.as_ref().ok_or("metrics are not being served")?;
        Ok(demand.set_load(load, pods, &self.mock.timers())?)
    }

    /// A cluster cannot settle under a load that goes on changing.
    pub(super) fn hold_loads(&self) {
        if let Some(demand) = &self.demand {
            demand.hold_loads();
        }
    }
}

impl fmt::Debug for Stage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stage").finish_non_exhaustive()
    }
}
