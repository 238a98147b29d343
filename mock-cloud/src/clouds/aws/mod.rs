//! EC2 Auto Scaling, and the parts of EC2 and EKS that go with it.

mod catalogue;
mod front;
mod images;
mod network;
mod node;
mod options;
mod origin;
mod pools;
mod requirements;
mod resources;
mod settings;
mod tags;

use std::{collections::BTreeMap, net::Ipv4Addr, sync::LazyLock, time::Duration};

use nodelab_input::{Problem, Time, Timers};
pub(crate) use options::Edits;
use resources::{Resources, Source, entries};

use super::ec2;
pub use crate::options::aws::{CpuOptions, ImageFamily, LaunchFrom, Options, Process};
use crate::{
    FaultKind, GroupSpec, MachineType, MockCloud, Phase,
    plugin::{
        Behaviour, FailedLaunch, Front, Groupless, Identity, Kubelet, Launch, Policies, Recovery,
        ScaleIn, Visitor,
    },
    world::{Doing, Ending, Fleet, Group, Instance, Settings, World},
};

const ACCOUNT: &str = "123456789012";
const GPU_LABEL: &str = "k8s.amazonaws.com/accelerator";

pub(crate) struct Aws;

impl Behaviour for Aws {
    fn name(&self) -> &'static str {
        "aws"
    }

    fn can_have(&self, fault: FaultKind) -> bool {
        !matches!(fault, FaultKind::FailedUpdate | FaultKind::Rollout)
    }

    fn policies(&self) -> Policies {
        Policies {
            meets_target: true,
            has_operations: false,
            sends_retry_after: false,
            has_warm_pools: true,
            rebalances: true,
            failed_launch: FailedLaunch::Nothing,
            refuses_up_front: &[],
            scale_in: ScaleIn::Oldest,
            preempted: Recovery::Replace,
            stopped: Recovery::Replace,
        }
    }

    fn zones(&self) -> [&'static str; 3] {
        ec2::USUAL_ZONES
    }

    fn region_of<'a>(&self, zone: &'a str) -> Option<&'a str> {
        ec2::region_of(zone)
    }

    fn zones_in(&self, region: &str) -> Vec<String> {
        ec2::zones_in(region)
    }

    fn machine_types(&self) -> Vec<MachineType> {
        ec2::TYPES.in_region(ec2::USUAL_REGION)
    }

    fn check_group(&self, spec: &GroupSpec, machines: &[MachineType]) -> Result<(), Problem> {
        if spec.name.contains(':') {
            return Err(Problem::at(
                "name",
                "the name of an Auto Scaling group cannot hold a colon",
            ));
        }
        tags::check(spec)?;
        spec.aws
            .check(spec, machines)
            .map_err(|problem| problem.within("aws"))
    }

    fn identify(&self, launch: &Launch<'_>) -> Identity {
        identity(launch.zone, launch.address, launch.random)
    }

    fn kubelet(&self, group: &Group, machine: &MachineType, zone: &str) -> Kubelet {
        node::kubelet(group, machine, zone)
    }

    /// The types take turns, unless a policy that a caller gave ranks them. A type that failed to
    /// launch loses its turn.
    fn machine_for(&self, group: &Group) -> Option<String> {
        let others = &group.spec.aws.instance_types;
        let latest = group.activities.iter().rev();
        let failures =
            latest.take_while(|activity| matches!(activity.what, Doing::FailedLaunch(_)));
        let is_ranked = matches!(resources::given_source(group), Some(Source::Mixed(_, mix)) if mix.strategy() != "capacity-optimized");
        let launches = if is_ranked {
            0
        } else {
            group.next_ordinal as usize
        };
        let turn = (launches + failures.count()) % (others.len() + 1);
        others.get(turn.checked_sub(1)?).cloned()
    }

    fn launches_spot(&self, fleet: &Fleet, group: &Group) -> bool {
        if group.spec.spot {
            return true;
        }
        let Some(Source::Mixed(_, mix)) = resources::given_source(group) else {
            return false;
        };
        let members = || {
            fleet
                .members(group)
                .filter(|it| it.phase.counts_toward_target())
        };
        members().filter(|it| !it.spot).count() as u32
            >= mix.on_demand_among(members().count() as u32 + 1)
    }

    fn may_turn_over(&self, group: &Group) -> bool {
        runs(group, &[Process::InstanceRefresh, Process::Terminate])
    }

    fn replaces_on_notice(&self, group: &Group) -> bool {
        group.spec.aws.edits.settings.get("CapacityRebalance") == "true" && self.may_launch(group)
    }

    fn abandons_held_launches(&self, group: &Group) -> bool {
        group.spec.aws.launch_hook.is_some() && group.spec.aws.edits.hook_abandons[0]
    }

    /// Each termination policy decides only between instances that the earlier ones find equal.
    fn scale_in_rank(&self, world: &World, group: &Group, instance: &Instance) -> i64 {
        const HOUR: i64 = 3600;
        let is_current = i64::from(!origin::is_outdated(&world.fleet, group, instance));
        let to_next_hour = HOUR - (world.now() - instance.created_at).as_secs() as i64 % HOUR;
        let mut rank = 0;
        for policy in entries(group.spec.aws.edits.settings.get("TerminationPolicies")) {
            match policy.as_str().unwrap_or_default() {
                "OldestLaunchConfiguration" | "OldestLaunchTemplate" => rank = is_current,
                "Default" => return is_current * 2 * HOUR + to_next_hour,
                "ClosestToNextInstanceHour" => return rank * 2 * HOUR + to_next_hour,
                "NewestInstance" => return (rank << 40) - instance.serial as i64,
                _ => break,
            }
        }
        rank
    }

    fn may_launch(&self, group: &Group) -> bool {
        runs(group, &[Process::Launch])
    }

    fn may_scale_in(&self, group: &Group) -> bool {
        runs(group, &[Process::Terminate])
    }

    fn may_rebalance(&self, group: &Group) -> bool {
        runs(
            group,
            &[Process::AzRebalance, Process::Launch, Process::Terminate],
        )
    }

    fn may_repair(&self, group: &Group) -> bool {
        runs(
            group,
            &[
                Process::HealthCheck,
                Process::ReplaceUnhealthy,
                Process::Terminate,
            ],
        )
    }

    fn protects_new_instances(&self, group: &Group) -> bool {
        group.spec.aws.protected
    }

    fn tags(&self, _fleet: &Fleet, group: &Group) -> BTreeMap<String, String> {
        tags::of(group)
    }

    fn add_settings(&self, fleet: &Fleet, group: &Group, settings: &mut Settings) {
        settings::add(fleet, group, settings);
    }

    fn group_changed(&self, world: &mut World, name: &str) {
        let Some(group) = world.fleet.group(name).cloned() else {
            return;
        };
        if let Some(before) = group.spec.aws.edits.before_refresh.clone()
            && group.turnover().is_none()
        {
            return conclude_refresh(world, &group, before);
        }
        let now = world.now();
        let resources = world.fleet.aws_mut();
        resources.provide_for(&group, &world.machine_types, now);
        resources.note_origin(&group);
        let standby = if group.revision == 1 {
            group.spec.aws.standby
        } else {
            0
        };
        for zone in group.zones.iter().cycle().take(standby as usize) {
            world.place_instance(name, zone, Phase::Standby);
        }
    }

    fn holds(&self, group: &Group, timers: &Timers) -> (Duration, Duration) {
        let hold = |hook: Option<Time>| hook.map(|time| time.resolve(timers)).unwrap_or_default();
        (
            hold(group.spec.aws.launch_hook),
            hold(group.spec.aws.terminate_hook),
        )
    }

    fn groupless(&self) -> Option<&'static dyn Groupless> {
        Some(&Self)
    }

    fn front(&self) -> Option<&'static dyn Front> {
        Some(&Self)
    }
}

impl Front for Aws {
    fn router(&self, mock: MockCloud) -> axum::Router {
        front::router(mock)
    }

    fn turn_away(&self, visitor: &Visitor<'_>) -> Option<axum::response::Response> {
        front::turn_away(visitor)
    }

    fn instructions(&self, mock: &MockCloud, url: &str, secret: &str) -> Vec<String> {
        let region = mock.region();
        vec![
            format!(
                "export AWS_ENDPOINT_URL={url} AWS_REGION={region} AWS_DEFAULT_REGION={region}"
            ),
            format!("export AWS_ACCESS_KEY_ID=nodelab AWS_SECRET_ACCESS_KEY=\"{secret}\""),
            "aws autoscaling describe-auto-scaling-groups".into(),
        ]
    }
}

/// A group keeps the configuration of an instance refresh only if that succeeded.
fn conclude_refresh(world: &mut World, group: &Group, before: Source) {
    let mut spec = group.spec.clone();
    spec.aws.edits.before_refresh = None;
    let ending = group.turnovers.back().and_then(|it| it.ended);
    if !matches!(ending, Some((Ending::Done, _)))
        && let Err(why) = origin::apply_source(&mut spec, before, world)
    {
        tracing::warn!(
            group = group.name(),
            why,
            "a group cannot go back to its configuration"
        );
    }
    if let Err(problem) = world.update_group(group.name(), |own| *own = spec) {
        tracing::warn!(group = group.name(), %problem, "an instance refresh cannot be concluded");
    }
}

/// The subnet that a group launches in, in a zone.
fn group_subnet(group: &Group, zone: &str) -> String {
    let mut given = group.spec.aws.edits.subnets.iter();
    given
        .find(|(_, own)| own == zone)
        .map_or_else(|| subnet(zone), |(id, _)| id.clone())
}

fn identity(zone: &str, address: Ipv4Addr, random: u128) -> Identity {
    let name = format!("i-{:017x}", random >> 64);

    Identity {
        provider_id: format!("aws:///{zone}/{name}"),
        node_name: ec2::host_name(zone, address),
        name,
    }
}

fn runs(group: &Group, processes: &[Process]) -> bool {
    !processes
        .iter()
        .any(|process| group.spec.aws.suspended.contains(process))
}

/// Bits that follow from a name alone, for ids that must not draw on the seed.
fn digest(name: &str) -> u128 {
    let fold = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
    fastrand::Rng::with_seed(name.bytes().fold(0xcbf2_9ce4_8422_2325, fold)).u128(..)
}

/// An id such as `lt-0123456789abcdef0`.
fn resource_id(prefix: &str, name: &str) -> String {
    format!("{prefix}-{:017x}", digest(name) >> 64)
}

fn uuid(name: &str) -> uuid::Uuid {
    uuid::Builder::from_random_bytes(digest(name).to_be_bytes()).into_uuid()
}

/// The subnet that each zone has from the start.
fn subnet(zone: &str) -> String {
    resource_id("subnet", zone)
}

impl Fleet {
    fn aws(&self) -> &Resources {
        static NONE: LazyLock<Resources> = LazyLock::new(Resources::default);
        self.own.get().unwrap_or(&NONE)
    }

    fn aws_mut(&mut self) -> &mut Resources {
        self.own.get_or_insert_default()
    }
}
