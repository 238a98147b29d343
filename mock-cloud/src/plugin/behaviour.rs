//! What a cloud does by itself, whatever its API looks like.

use std::{collections::BTreeMap, net::Ipv4Addr, time::Duration};

use async_trait::async_trait;
use nodelab_input::{Problem, Timers};
use tokio::task::JoinSet;

use super::{BatchPlace, Front, Identity, Kubelet, Launch, Policies, Recovery};
use crate::{
    Error, FaultKind, GroupSpec, MachineType, MockCloud,
    world::{Fleet, Group, Instance, Order, Settings, World},
};

/// Everything that the world needs to know about one cloud. Only the first three methods have no
/// default. None may read a clock or draw random numbers, or a seed would not repeat a run.
#[async_trait]
pub trait Behaviour: Sync {
    /// Returns the cloud's name in reports and errors.
    fn name(&self) -> &'static str;

    /// Returns the cloud's machine types. If several have a wanted shape, the first is picked.
    fn machine_types(&self) -> Vec<MachineType>;

    /// Names a new instance.
    fn identify(&self, launch: &Launch<'_>) -> Identity;

    /// Returns how the cloud meets a target, and what it does when that goes wrong.
    fn policies(&self) -> Policies {
        Policies::default()
    }

    /// Whether this kind of fault can happen on the cloud. Default: every kind except `failed-update`,
    /// `rollout` and the kinds that give notice, which only some clouds' fronts and controllers implement.
    fn can_have(&self, fault: FaultKind) -> bool {
        !matches!(fault, FaultKind::FailedUpdate | FaultKind::Rollout) && !fault.gives_notice()
    }

    /// The zones that scenarios call `a`, `b` and `c`, unless they choose a region.
    fn zones(&self) -> [&'static str; 3] {
        ["zone-a", "zone-b", "zone-c"]
    }

    /// Whether a group may be in this zone, although it is none of the region's. Default: never.
    fn is_zone(&self, _name: &str) -> bool {
        false
    }

    /// Returns a zone's region, or `None` if the name is not a zone's. Default: the cloud has no regions.
    fn region_of<'a>(&self, _zone: &'a str) -> Option<&'a str> {
        None
    }

    /// Returns a region's zones, beginning with `a`, `b` and `c`. The list is empty if the name is not a region's.
    fn zones_in(&self, _region: &str) -> Vec<String> {
        Vec::new()
    }

    /// Returns the machine types at a region's prices. Default: the same in every region.
    fn machine_types_in(&self, _region: &str) -> Vec<MachineType> {
        self.machine_types()
    }

    /// Returns the machine type of a group that asks for a custom one, which no catalogue can list.
    fn custom_machine(&self, _spec: &GroupSpec, _machines: &[MachineType]) -> Option<MachineType> {
        None
    }

    /// Checks what only this cloud refuses, such as a name that is too long.
    fn check_group(&self, _spec: &GroupSpec, _machines: &[MachineType]) -> Result<(), Problem> {
        Ok(())
    }

    /// The id that providers know the group by.
    fn group_id(&self, group: &Group) -> String {
        group.name().to_owned()
    }

    /// Returns what the kubelet reports on an instance of this group, type and zone, apart from its host name
    /// and the group's own labels and taints. Default: the whole machine, with nothing reserved.
    fn kubelet(&self, _group: &Group, machine: &MachineType, zone: &str) -> Kubelet {
        Kubelet::unreserved(machine, "region", zone)
    }

    /// The name of the type to launch next, for groups that mix types.
    fn machine_for(&self, _group: &Group) -> Option<String> {
        None
    }

    /// Whether the next instance is Spot, for groups that mix Spot and on-demand instances.
    fn launches_spot(&self, _fleet: &Fleet, group: &Group) -> bool {
        group.spec.spot
    }

    /// Whether the cloud may launch instances in this group now.
    fn may_launch(&self, _group: &Group) -> bool {
        true
    }

    /// Whether the cloud may end this group's instances now to meet a lower target.
    fn may_scale_in(&self, _group: &Group) -> bool {
        true
    }

    /// Whether the cloud may even out this group's zones now.
    fn may_rebalance(&self, _group: &Group) -> bool {
        true
    }

    /// Whether a turnover, which replaces this group's instances, may go on now. It pauses while this is false.
    fn may_turn_over(&self, _group: &Group) -> bool {
        true
    }

    /// Whether the group launches a successor for a Spot instance that has been given notice.
    fn replaces_on_notice(&self, _group: &Group) -> bool {
        false
    }

    /// Whether an instance is ended if a lifecycle hook holds its launch until the hook times out.
    fn abandons_held_launches(&self, _group: &Group) -> bool {
        false
    }

    /// Returns an instance's rank in the group's own order of scale-in, if the group has one. The lowest rank
    /// is ended first, and the cloud's policy decides between equal ranks.
    fn scale_in_rank(&self, _world: &World, _group: &Group, _instance: &Instance) -> i64 {
        0
    }

    /// Whether the cloud may repair this group's stopped instances now.
    fn may_repair(&self, _group: &Group) -> bool {
        true
    }

    /// Whether new instances are protected from scale-in.
    fn protects_new_instances(&self, _group: &Group) -> bool {
        false
    }

    /// Every tag of a group, as the cloud's API shows them. Default: those in its spec.
    fn tags(&self, _fleet: &Fleet, group: &Group) -> BTreeMap<String, String> {
        group.spec.tags.clone()
    }

    /// Adds the settings that only this cloud has, so that the ledger tells when a request changes
    /// one. The world knows bounds, machine, zones and tags.
    fn add_settings(&self, _fleet: &Fleet, _group: &Group, _settings: &mut Settings) {}

    /// Lets the cloud update whatever depends on a group. It is called when the group has been created or
    /// changed, and when a turnover of it has ended.
    fn group_changed(&self, _world: &mut World, _name: &str) {}

    /// Returns the place of a named instance's launch in a batch that succeeds or fails as a whole.
    fn batch_place(&self, _fleet: &Fleet, _group: &str, _name: &str) -> BatchPlace {
        BatchPlace::Leads(1)
    }

    /// What becomes of a preempted instance, where the group overrides the cloud's policy.
    fn preempted(&self, _group: &Group) -> Option<Recovery> {
        None
    }

    /// How long hooks hold an instance before it starts and before it ends.
    fn holds(&self, _group: &Group, _timers: &Timers) -> (Duration, Duration) {
        (Duration::ZERO, Duration::ZERO)
    }

    /// Returns how the cloud launches machines outside groups, or `None` if it does not.
    fn groupless(&self) -> Option<&'static dyn Groupless> {
        None
    }

    /// Returns the cloud's wire protocol. Without one, a listening mock serves only the control API.
    fn front(&self) -> Option<&'static dyn Front> {
        None
    }

    /// Starts the parts of the cloud that run against a cluster. The first Nodes exist when this is called.
    async fn join(
        &self,
        _mock: &MockCloud,
        _cluster: &kube::Client,
        _tasks: &mut JoinSet<()>,
    ) -> Result<(), Error> {
        Ok(())
    }
}

/// What the world needs to know about a cloud's instances that belong to no group.
pub trait Groupless: Sync {
    /// Creates what the cluster's owner would have set up for instances without a group, such as a launch template.
    fn furnish(&self, world: &mut World);

    /// Creates what the `spec` of a node class selects, unless that exists. Default: nothing.
    fn furnish_for(&self, _world: &mut World, _node_class: &serde_json::Value) {}

    /// Returns the usual launch settings for an instance of this pool.
    fn order(&self, pool: &str, foreign: bool) -> Order;

    /// Whether an image that [`furnish`](Self::furnish) sets up can boot this machine type.
    fn boots(&self, machine: &MachineType) -> bool;

    /// Names a new instance. `random` is drawn from the seed.
    fn identify(&self, zone: &str, address: Ipv4Addr, random: u128) -> Identity;

    /// What the kubelet reports, apart from its host name.
    fn kubelet(&self, order: &Order, machine: &MachineType, zone: &str) -> Kubelet;

    /// The labels by which Karpenter describes the machine.
    fn describe(&self, machine: &MachineType, spot: bool) -> BTreeMap<String, String>;
}
