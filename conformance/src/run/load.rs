//! Runs a scenario's loads and workload autoscalers, if it has any.

use std::sync::Arc;

use nodelab_cluster::Cluster;
use nodelab_input::Timers;
use nodelab_workloads::{Demand, Load, Needs, Options, Pace, manifest};
use serde_json::Value;

use super::{ClusterChoice, OWNED, Run, Trouble, WORKLOAD, objects::workload_label};
use crate::observer::Shared;

pub(super) struct Workloads {
    demand: Option<Arc<Demand>>,
    pace: Pace,
}

impl Run {
    /// A scenario's own `timers` are left out: they are the core's.
    fn pace(&self) -> Pace {
        Pace::of(&self.plan.timers)
    }

    pub(super) async fn open_cluster(&self) -> Result<Cluster, nodelab_cluster::Error> {
        if self.cluster == ClusterChoice::Local
            && self.scenario.file.needs().any_of(Needs::HORIZONTAL)
        {
            self.pace().local_cluster("").await
        } else {
            self.cluster.open().await
        }
    }

    pub(super) async fn start_workloads(
        &self,
        cluster: &Cluster,
        observer: &Shared,
    ) -> Result<Workloads, Trouble> {
        let needs = self.scenario.file.needs();
        if !needs.any_of(Needs::ALL) {
            return Ok(Workloads {
                demand: None,
                pace: self.pace(),
            });
        }
        let mut options = Options::default();
        options.pace = self.pace();
        options.owned_label = self.cluster.is_shared().then(|| OWNED.to_owned());
        let demand = Arc::new(Demand::start(cluster, needs, options).await?);
        observer.lock().follow_demand(demand.clone());
        Ok(Workloads {
            demand: Some(demand),
            pace: self.pace(),
        })
    }
}

impl Workloads {
    /// The object with any timers of its own shrunk to the run's.
    pub(super) fn paced(&self, object: &Value, timers: &Timers) -> Value {
        let mut object = object.clone();
        manifest::shrink(&mut object, self.pace);
        super::node_pools::adapt(&mut object, timers, self.pace);
        object
    }

    pub(super) fn set_load(&self, load: &Load, timers: &Timers) -> Result<(), Trouble> {
        let pods = format!("{WORKLOAD}={}", workload_label(&load.workload)).parse()?;
        let demand = self.demand.as_ref().ok_or("metrics are not being served")?;
        Ok(demand.set_load(load, pods, timers)?)
    }

    /// A cluster cannot settle under a load that goes on changing.
    pub(super) fn hold_loads(&self) {
        if let Some(demand) = &self.demand {
            demand.hold_loads();
        }
    }
}
