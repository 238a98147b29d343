//! Instances that belong to no group. Nothing keeps their number up; a pool is only their tag.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use nodelab_input::Problem;

use super::{Fleet, Instance, LaunchFailure, NodeFacts, Serial, World, rules::Subject};
use crate::{
    CatalogueSpec, InstanceSpec, MachineType, Model, PoolStatus,
    ledger::{Cause, Event},
    plugin::Groupless,
    spec::check_label,
};

/// How long a cloud goes on listing such an instance after it has ended.
const ENDED_LISTED_FOR: Duration = Duration::from_secs(3600);
const ENDED_KEPT: usize = 10_000;

/// What an instance without a group was launched with.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Order {
    /// The instance's pool, which is empty if the instance has no pool tag.
    pub pool: String,
    /// Whether the instance belongs to another cluster.
    pub foreign: bool,
    /// The instance's tags.
    pub tags: BTreeMap<String, String>,
    /// The size of the instance's disk, if one was asked for.
    pub disk_gib: Option<u32>,
    /// The id of the instance's image, if one was asked for.
    pub image: Option<String>,
    /// The id of the instance's subnet, if one was asked for.
    pub subnet: Option<String>,
    /// The ids of the instance's security groups, or of the cloud's equivalent.
    pub firewalls: Vec<String>,
    /// Any other settings that the launch asked for.
    pub details: super::Kept,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Pool {
    name: String,
    foreign: bool,
    pub(super) launched: u32,
    pub(super) terminated: u32,
}

/// A [`CatalogueSpec`] in the cloud's own names.
#[derive(Debug)]
pub(crate) struct OfferedMachines {
    /// The names of the types on offer. An empty list offers all.
    machines: Vec<String>,
    pub(crate) zones: Vec<String>,
}

impl Order {
    /// Returns the pool's id, which takes the place of a group's name in the ledger and in rules.
    pub fn pool_id(&self) -> String {
        let id = PoolStatus::id_of(&self.pool);
        if self.foreign {
            format!("foreign-{id}")
        } else {
            id
        }
    }
}

impl World {
    fn groupless(&self) -> Result<&'static dyn Groupless, Problem> {
        self.behaviour.groupless().ok_or_else(|| {
            Problem::new(format!(
                "{} launches machines only in groups",
                self.behaviour.name()
            ))
        })
    }

    pub(crate) fn open_catalogue(&mut self, spec: &CatalogueSpec) -> Result<(), Problem> {
        let behaviour = self.groupless()?;
        for (index, name) in spec.machines.iter().enumerate() {
            self.machine_type(name)
                .map_err(|problem| problem.within(index).within("machines"))?;
        }
        let mut zones = self.zones(&spec.zones)?;
        if zones.is_empty() {
            zones.extend(self.zones.iter().take(3).cloned());
        }
        let first_zone = zones[0].clone();
        let machines = spec.machines.clone();
        self.catalogue = Some(OfferedMachines { machines, zones });
        behaviour.furnish(self);
        for (index, instance) in spec.instances.iter().enumerate() {
            self.place_alone(instance, &first_zone)
                .map_err(|problem| problem.within(index).within("instances"))?;
        }
        Ok(())
    }

    fn place_alone(&mut self, spec: &InstanceSpec, usual_zone: &str) -> Result<(), Problem> {
        check_label("pool", &spec.pool).map_err(|problem| problem.within("pool"))?;
        let machine = self
            .machine_type(&spec.machine)
            .map_err(|problem| problem.within("machine"))?;
        let zone = self
            .zone(spec.zone.as_deref().unwrap_or(usual_zone))
            .map_err(|problem| problem.within("zone"))?;
        let order = Arc::new(self.groupless()?.order(&spec.pool, spec.foreign));
        let machine = Arc::new(machine.clone());
        let serial = self.add_alone(&order, machine, &zone, spec.spot, &Cause::Setup);
        if let Some(serial) = serial {
            self.place(serial, crate::Phase::Running);
        }
        Ok(())
    }

    /// Makes what a node class selects, such as its subnets, unless that exists.
    pub fn furnish_for(&mut self, node_class: &serde_json::Value) {
        if let Ok(behaviour) = self.groupless() {
            behaviour.furnish_for(self, node_class);
        }
    }

    /// Treats the running instances without a group as having existed from the start, and resets the pools' counters.
    pub fn regard_as_original(&mut self) {
        let first = (self.fleet.instances.values_mut())
            .filter(|it| it.order.is_some() && it.phase == crate::Phase::Running);
        for instance in first {
            Arc::make_mut(instance).original = true;
        }
        for pool in self.fleet.pools.values_mut() {
            pool.launched = 0;
            pool.terminated = 0;
        }
    }

    /// Whether this machine type is on offer in this zone. Without a catalogue, every type is, in every zone.
    pub fn offers(&self, machine: &MachineType, zone: &str) -> bool {
        self.catalogue.as_ref().is_none_or(|catalogue| {
            (catalogue.machines.is_empty() || catalogue.machines.contains(&machine.name))
                && catalogue.zones.iter().any(|offered| offered == zone)
        })
    }

    /// Creates an instance without a group at once, or returns why the cloud cannot.
    pub fn launch_alone(
        &mut self,
        order: &Arc<Order>,
        machine: &Arc<MachineType>,
        zone: &str,
        spot: bool,
        cause: &Cause,
    ) -> Result<Serial, LaunchFailure> {
        let group = order.pool_id();
        let subject = Subject::launch(&group, zone, machine, spot);
        if let Some(failure) = self.any_failure(&subject, 1, machine.cpu) {
            let fault = failure.fault();
            self.record(Event::LaunchFailed { group, fault });
            return Err(failure);
        }
        let serial = self
            .add_alone(order, machine.clone(), zone, spot, cause)
            .ok_or(LaunchFailure::Internal)?;
        self.begin_creating(serial, None, None, cause);
        Ok(serial)
    }

    fn add_alone(
        &mut self,
        order: &Arc<Order>,
        machine: Arc<MachineType>,
        zone: &str,
        spot: bool,
        cause: &Cause,
    ) -> Option<Serial> {
        let address = self.next_address();
        let random = self.random.u128(..);
        let identity = self.behaviour.groupless()?.identify(zone, address, random);
        let group = self.open_pool(order);
        let instance = self.new_instance(group, identity, machine, zone, cause);
        instance.order = Some(order.clone());
        instance.spot = spot;
        Some(instance.serial)
    }

    /// Returns the id of the pool that such an instance is counted in.
    pub(super) fn open_pool(&mut self, order: &Order) -> String {
        let id = order.pool_id();
        self.fleet.pools.entry(id.clone()).or_insert(Pool {
            name: order.pool.clone(),
            foreign: order.foreign,
            ..Pool::default()
        });
        id
    }

    pub(super) fn keep_listed(&mut self, serial: Serial) {
        let Some(instance) = self
            .fleet
            .instances
            .get(&serial)
            .filter(|i| i.order.is_some())
        else {
            return;
        };
        let instance = Arc::clone(instance);
        let now = self.now;
        let ended = &mut self.fleet.ended;
        ended.retain(|earlier| earlier.changed_at + ENDED_LISTED_FOR > now);
        if ended.len() == ENDED_KEPT {
            ended.pop_front();
        }
        ended.push_back(instance);
    }

    /// The Node of an instance without a group to which nothing happened.
    pub(super) fn node_alone(
        &self,
        order: &Order,
        machine: &MachineType,
        zone: &str,
        name: &str,
    ) -> Option<NodeFacts> {
        let mut kubelet = self.behaviour.groupless()?.kubelet(order, machine, zone);
        kubelet.labels.extend(self.common_labels.clone());
        Some(NodeFacts::of(machine, name, kubelet, &[]))
    }

    /// All that the cluster can launch, with the Node and the descriptive labels of each.
    pub(crate) fn models(&self) -> Vec<Model> {
        let (Some(catalogue), Ok(behaviour)) = (&self.catalogue, self.groupless()) else {
            return Vec::new();
        };
        let mut models = Vec::new();
        let usual = behaviour.order("", false);
        for machine in &self.machine_types {
            for zone in catalogue.zones.iter().filter(|z| self.offers(machine, z)) {
                models.extend([false, true].into_iter().filter_map(|spot| {
                    let node = self.node_alone(&usual, machine, zone, "model")?;
                    Some(Model {
                        offering: machine.offering(zone, spot),
                        node: crate::agent::node(&node, self.fleet.epoch),
                        labels: behaviour.describe(machine, spot),
                        needs_another_image: !behaviour.boots(machine),
                    })
                }));
            }
        }
        models
    }
}

impl Fleet {
    /// The instances without a group that have ended and are still listed.
    pub fn ended(&self, now: Duration) -> impl Iterator<Item = &Instance> {
        let listed = self.ended.iter().map(Arc::as_ref);
        listed.filter(move |instance| instance.changed_at + ENDED_LISTED_FOR > now)
    }

    pub(super) fn pool_statuses(&self) -> Vec<PoolStatus> {
        let status = |(id, pool): (&String, &Pool)| PoolStatus {
            name: pool.name.clone(),
            id: id.clone(),
            foreign: pool.foreign,
            launched: pool.launched,
            terminated: pool.terminated,
            instances: (self.instances().filter(|i| i.group == *id))
                .map(Instance::status)
                .collect(),
        };
        self.pools.iter().map(status).collect()
    }
}
