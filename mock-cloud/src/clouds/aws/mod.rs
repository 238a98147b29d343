//! EC2 Auto Scaling, and the parts of EC2 and EKS that go with it. The mock is in `us-east-1`.

mod catalogue;
mod front;
mod network;
mod node;
mod options;
mod pools;
mod requirements;
mod resources;
mod settings;
mod tags;

use std::{collections::BTreeMap, net::Ipv4Addr, sync::LazyLock, time::Duration};

use nodelab_input::{Problem, Time, Timers};
pub(crate) use options::Edits;
use resources::Resources;

pub use crate::options::aws::{LaunchFrom, Options, Process};
use crate::{
    FaultKind, GroupSpec, MachineType, MockCloud, Phase,
    plugin::{
        Behaviour, FailedLaunch, Front, Groupless, Identity, Kubelet, Launch, Policies, Recovery,
        ScaleIn, Visitor,
    },
    world::{Doing, Fleet, Group, Settings, World},
};

const REGION: &str = "us-east-1";
const ACCOUNT: &str = "123456789012";
const GPU_LABEL: &str = "k8s.amazonaws.com/accelerator";
const ZONES: [&str; 6] = [
    "us-east-1a",
    "us-east-1b",
    "us-east-1c",
    "us-east-1d",
    "us-east-1e",
    "us-east-1f",
];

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
            failed_launch: FailedLaunch::Nothing,
            refuses_up_front: &[],
            scale_in: ScaleIn::Oldest,
            preempted: Recovery::Replace,
            stopped: Recovery::Replace,
        }
    }

    fn zones(&self) -> [&'static str; 3] {
        [ZONES[0], ZONES[1], ZONES[2]]
    }

    fn is_zone(&self, name: &str) -> bool {
        ZONES.contains(&name)
    }

    fn machine_types(&self) -> Vec<MachineType> {
        super::ec2_types::CATALOGUE.types.clone()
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

    /// The types take turns, and a type that failed to launch loses its turn.
    fn machine_for(&self, group: &Group) -> Option<String> {
        let others = &group.spec.aws.instance_types;
        let latest = group.activities.iter().rev();
        let failures =
            latest.take_while(|activity| matches!(activity.what, Doing::FailedLaunch(_)));
        let turn = (group.next_ordinal as usize + failures.count()) % (others.len() + 1);
        others.get(turn.checked_sub(1)?).cloned()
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
        let now = world.now();
        world.fleet.aws_mut().provide_for(&group, now);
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

    fn instructions(&self, url: &str, secret: &str) -> Vec<String> {
        vec![
            format!(
                "export AWS_ENDPOINT_URL={url} AWS_REGION={REGION} AWS_DEFAULT_REGION={REGION}"
            ),
            format!("export AWS_ACCESS_KEY_ID=nodelab AWS_SECRET_ACCESS_KEY=\"{secret}\""),
            "aws autoscaling describe-auto-scaling-groups".into(),
        ]
    }
}

fn identity(zone: &str, address: Ipv4Addr, random: u128) -> Identity {
    let name = format!("i-{:017x}", random >> 64);
    let [a, b, c, d] = address.octets();
    Identity {
        provider_id: format!("aws:///{zone}/{name}"),
        node_name: format!("ip-{a}-{b}-{c}-{d}.ec2.internal"),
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

/// Each zone has one subnet.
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
