//! What AWS makes of a group's `aws:` section, and what it refuses.

use std::{collections::BTreeSet, time::Duration};

use nodelab_input::Problem;

use super::{ImageFamily, LaunchFrom, Options, Process, resources::Source};
use crate::{GroupSpec, MachineType, world::Kept};

const MOST_OVERRIDES: usize = 40;
const MOST_STANDBY: u32 = 1000;

/// What was set through the API and has no place in a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Edits {
    /// What the group launches from, and the type that this gave when it was set.
    pub(super) source: Option<(Source, String)>,
    /// Tags that the mock would otherwise put on the group.
    pub(super) removed_tags: BTreeSet<String>,
    /// The names of the launch hook and the terminate hook.
    pub(super) hook_names: [Option<String>; 2],
    /// The EKS cluster of a managed group.
    pub(super) cluster: Option<String>,
    /// What the group launched from before the instance refresh that is under way.
    pub(super) before_refresh: Option<Source>,
    /// The tags that the group's instances do not get.
    pub(super) unpropagated_tags: BTreeSet<String>,
    /// The id and zone of each subnet that the group was given.
    pub(super) subnets: Vec<(String, String)>,
    /// The `MinSize` and `MaxGroupPreparedCapacity` of the group's warm pool.
    pub(super) warm_pool: Option<(u32, Option<u32>)>,
    /// Whether each hook's default result is to abandon the action.
    pub(super) hook_abandons: [bool; 2],
    /// The group's cooldown, health check, termination policies and the like, under Auto Scaling's names.
    pub(super) settings: Kept,
    /// The settings of a managed group that only EKS knows, under EKS's names.
    pub(super) nodegroup: Kept,
}

impl Edits {
    /// A setting that is a number of seconds.
    pub(super) fn seconds(&self, name: &str) -> Option<Duration> {
        let seconds = self.settings.get(name).as_str()?.parse().ok()?;
        Some(Duration::from_secs(seconds))
    }
}

impl Process {
    pub(super) const NAMES: [(Self, &str); 9] = [
        (Self::Launch, "Launch"),
        (Self::Terminate, "Terminate"),
        (Self::HealthCheck, "HealthCheck"),
        (Self::ReplaceUnhealthy, "ReplaceUnhealthy"),
        (Self::AzRebalance, "AZRebalance"),
        (Self::AlarmNotification, "AlarmNotification"),
        (Self::ScheduledActions, "ScheduledActions"),
        (Self::AddToLoadBalancer, "AddToLoadBalancer"),
        (Self::InstanceRefresh, "InstanceRefresh"),
    ];
}

impl Options {
    /// EKS gives every managed group a mixed instances policy.
    pub(super) fn is_mixed(&self) -> bool {
        self.managed || self.attribute_based || !self.instance_types.is_empty()
    }

    pub(super) fn disk(&self) -> u32 {
        self.disk_gib.unwrap_or(self.image.pod_volume().1)
    }

    pub(super) fn check(&self, spec: &GroupSpec, machines: &[MachineType]) -> Result<(), Problem> {
        for (index, name) in self.instance_types.iter().enumerate() {
            if machines.iter().all(|machine| machine.name != *name) {
                let cause = format!("this cloud has no machine type {name:?}");
                return Err(Problem::at(index, cause).within("instanceTypes"));
            }
        }
        let is_nodegroup_name = spec.name.len() <= 63
            && (spec.name.chars()).all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        let types = (spec.machine.pick(machines).into_iter()).chain(
            machines
                .iter()
                .filter(|it| self.instance_types.contains(&it.name)),
        );
        let fewest_cpus = types.clone().map(|it| it.cpu).min().unwrap_or(0);
        let refusals = [
            (
                "cpuOptions",
                self.cpu_options.is_some_and(|it| {
                    !(1..=2).contains(&it.threads_per_core)
                        || !(1..=fewest_cpus / it.threads_per_core).contains(&it.cores)
                }),
                "threadsPerCore is 1 or 2, and the cores must fit the machine type",
            ),
            (
                "image",
                self.image == ImageFamily::Windows && types.clone().any(|it| it.arch == "arm64"),
                "Windows does not run on arm64",
            ),
            (
                "instanceTypes",
                self.instance_types.len() >= MOST_OVERRIDES,
                "a group has at most 40 types",
            ),
            (
                "launchFrom",
                self.launch_from == LaunchFrom::Configuration && self.is_mixed(),
                "a mixed, attribute-based or managed group needs a launch template",
            ),
            (
                "attributeBased",
                self.attribute_based && (self.managed || !self.instance_types.is_empty()),
                "an attribute-based group cannot be managed or list types",
            ),
            (
                "managed",
                self.managed && !is_nodegroup_name,
                "the name of a managed group is at most 63 letters, digits, hyphens and underscores",
            ),
            (
                "standby",
                self.standby > MOST_STANDBY,
                "at most 1000 instances can start on standby",
            ),
            (
                "diskGib",
                !(2..=65_536).contains(&self.disk()),
                "a volume has 2 to 65536 GiB",
            ),
        ];
        match refusals.into_iter().find(|(_, refused, _)| *refused) {
            Some((key, _, cause)) => Err(Problem::at(key, cause)),
            None => Ok(()),
        }
    }
}
