//! How an instance becomes a Node, and what can go wrong on the way.

use std::{collections::BTreeMap, time::Duration};

use nodelab_objects::labels;
use nodelab_quantity::Quantity;

use super::{Group, Instance, Serial, Task, World, rules::Subject};
use crate::{
    MachineType, Phase, Taint,
    fault::Effect,
    plugin::{GPU_RESOURCE, Kubelet},
};

const DEFAULT_STARTUP_TAINT: &str = "startup-taint.cluster-autoscaler.kubernetes.io/nodelab";

/// When each step of a boot happens. `None` is never.
#[derive(Clone, Debug, Default)]
pub(super) struct Boot {
    registers: Option<Duration>,
    provider_id: Option<Duration>,
    ready: Option<Duration>,
    network: Duration,
    gpus: Duration,
    startup_taint: Option<(String, Duration)>,
    mangled: bool,
    missing_memory_percent: f64,
}

impl Boot {
    pub(super) fn already_finished() -> Self {
        let done = Some(Duration::ZERO);
        Self {
            registers: done,
            provider_id: done,
            ready: done,
            ..Self::default()
        }
    }
}

/// What an instance's Node should say now.
#[derive(Clone, Debug)]
pub(crate) struct NodeFacts {
    pub(crate) name: String,
    pub(crate) provider_id: Option<String>,
    pub(crate) address: std::net::Ipv4Addr,
    pub(crate) kubelet: Kubelet,
    pub(crate) taints: Vec<Taint>,
    pub(crate) annotations: BTreeMap<String, String>,
    /// Whether it registers cordoned.
    pub(crate) is_cordoned: bool,
    pub(crate) startup_taint: Option<String>,
    /// Whether the kubelet is running.
    pub(crate) alive: bool,
    pub(crate) ready: bool,
    pub(crate) network_ready: bool,
    pub(crate) original: bool,
    /// Whether the cloud has cordoned it and evicts its pods.
    pub(crate) is_draining: bool,
    pub(crate) incarnation: u32,
}

impl World {
    pub(super) fn plan_boot(&mut self, instance: &Instance) -> Boot {
        let subject = Subject::instance(instance);
        let boot = self.timers.units().boot;
        let usually_takes = match self.timers.boot_spread {
            Some(spread) => spread.draw(self.timers.boot, || self.random_times.f64()),
            None => self.timers.boot,
        };
        // For each kind: did it strike, and for how long, with `None` for ever.
        let mut trouble = |kind, default: Option<Duration>| {
            let rule = self.strike(kind, &subject)?;
            Some((self.draw_delay(&rule).or(default), rule))
        };
        let takes = trouble(Effect::SlowBoot, Some(boot * 3))
            .and_then(|(delay, _)| delay)
            .unwrap_or(usually_takes);
        if trouble(Effect::NeverRegisters, None).is_some() {
            return Boot {
                registers: instance.boot.registers,
                ..Boot::default()
            };
        }
        let registers = instance.changed_at + takes;
        let mut over_at = |kind, default| match trouble(kind, default) {
            Some((delay, _)) => delay.map(|delay| registers + delay),
            None => Some(registers),
        };
        let mut plan = Boot {
            registers: instance.boot.registers.or(Some(registers)),
            provider_id: over_at(Effect::MissingProviderId, None),
            ready: over_at(Effect::NotReady, None),
            network: over_at(Effect::LateNetwork, Some(boot * 2)).unwrap_or_default(),
            ..Boot::default()
        };
        if instance.machine.gpus > 0 {
            plan.gpus = over_at(Effect::LateGpu, Some(boot * 4)).unwrap_or_default();
        }
        plan.startup_taint = trouble(Effect::StartupTaint, Some(boot * 3)).map(|(delay, rule)| {
            (
                rule.taint.unwrap_or_else(|| DEFAULT_STARTUP_TAINT.into()),
                registers + delay.unwrap_or_default(),
            )
        });
        plan.mangled = trouble(Effect::MangledProviderId, None).is_some();
        plan.missing_memory_percent = trouble(Effect::TemplateDrift, None)
            .map_or(0.0, |(_, rule)| rule.percent.unwrap_or(5.0));

        let untainted = plan.startup_taint.as_ref().map(|(_, until)| *until);
        let later = [
            plan.provider_id,
            plan.ready,
            Some(plan.network),
            Some(plan.gpus),
            untainted,
        ];
        for at in later
            .into_iter()
            .flatten()
            .filter(|at| *at > registers)
            .chain([registers])
        {
            self.schedule(
                at.saturating_sub(self.now),
                Task::NodeChanges(instance.serial),
            );
        }
        plan
    }

    /// `None` if the instance has no Node.
    pub(crate) fn node_facts(&self, serial: Serial) -> Option<NodeFacts> {
        let instance = self.fleet.instance(serial)?;
        let boot = &instance.boot;
        let reached = |at: Option<Duration>| at.is_some_and(|at| at <= self.now);
        let alive = matches!(instance.phase, Phase::Running | Phase::Standby)
            || (instance.phase == Phase::Terminating && !instance.ends_cold);
        // A machine that stopped before it could register never does.
        if !boot.registers.is_some_and(|at| {
            at <= if instance.phase == Phase::Running {
                self.now
            } else {
                instance.changed_at
            }
        }) {
            return None;
        }
        let machine = &instance.machine;
        let zone = &instance.zone;
        let name = &instance.identity.node_name;
        let mut facts = match (&instance.order, self.fleet.groups.get(&instance.group)) {
            (Some(order), _) if !order.foreign => self.node_alone(order, machine, zone, name)?,
            (None, Some(group)) if !group.spec.foreign => {
                self.healthy_node(group, machine, zone, name)
            }
            _ => return None,
        };
        if let Some(given) = &instance.given {
            facts.adopt(given);
        }
        facts.is_draining = instance.is_draining;
        let id = &instance.identity.provider_id;
        facts.provider_id =
            reached(boot.provider_id).then(|| if boot.mangled { mangle(id) } else { id.clone() });
        facts.startup_taint = boot
            .startup_taint
            .clone()
            .filter(|(_, until)| *until > self.now)
            .map(|(key, _)| key);
        facts.alive = alive;
        facts.ready = reached(boot.ready);
        facts.network_ready = boot.network <= self.now;
        facts.address = instance.address;
        facts.original = instance.original;
        facts.incarnation = instance.incarnation;
        for resources in [&mut facts.kubelet.capacity, &mut facts.kubelet.allocatable] {
            if boot.gpus > self.now {
                resources.remove(GPU_RESOURCE);
            }
            if let Some(memory) = resources.get_mut("memory")
                && boot.missing_memory_percent > 0.0
            {
                let kib =
                    (memory.units() >> 10) as f64 * (1.0 - boot.missing_memory_percent / 100.0);
                *memory = Quantity::from_units((kib as i64) << 10);
            }
        }
        Some(facts)
    }

    /// The Node of an instance to which nothing happened.
    pub(crate) fn healthy_node(
        &self,
        group: &Group,
        machine: &MachineType,
        zone: &str,
        name: &str,
    ) -> NodeFacts {
        let mut kubelet = self.behaviour.kubelet(group, machine, zone);
        kubelet.labels.extend(group.spec.labels.clone());
        kubelet.labels.extend(group.spec.hidden_labels.clone());
        if let Some((_, limit)) = &mut kubelet.volumes {
            *limit = group.spec.volume_limit.unwrap_or(*limit);
        }
        let mut facts = NodeFacts::of(machine, name, kubelet, &group.spec.taints);
        let size = |it: &MachineType| (it.cpu, it.memory, it.gpus);
        // A type of another size that is mixed into the group has figures of its own.
        if size(machine) == size(&group.machine) {
            facts.kubelet.capacity.extend(group.spec.capacity.clone());
            facts
                .kubelet
                .allocatable
                .extend(group.spec.allocatable.clone());
        }
        facts
    }
}

impl NodeFacts {
    pub(super) fn of(
        machine: &MachineType,
        name: &str,
        mut kubelet: Kubelet,
        taints: &[Taint],
    ) -> Self {
        kubelet.labels.insert(labels::HOSTNAME.into(), name.into());
        if let Some(offered) = machine.allocatable_memory {
            let seen = kubelet.capacity.get("memory").copied().unwrap_or_default();
            kubelet.set("memory", seen.max(offered), offered);
        }
        Self {
            taints: [taints, &kubelet.taints].concat(),
            ..Self::ready(name, kubelet)
        }
    }

    pub(crate) fn ready(name: &str, kubelet: Kubelet) -> Self {
        Self {
            name: name.into(),
            provider_id: None,
            address: std::net::Ipv4Addr::UNSPECIFIED,
            kubelet,
            taints: Vec::new(),
            annotations: BTreeMap::new(),
            is_cordoned: false,
            startup_taint: None,
            alive: true,
            ready: true,
            network_ready: true,
            original: false,
            is_draining: false,
            incarnation: 0,
        }
    }
}

/// Upper-cases what lies between the scheme and the instance's own name.
fn mangle(provider_id: &str) -> String {
    match provider_id
        .split_once("://")
        .and_then(|(scheme, path)| Some((scheme, path.rsplit_once('/')?)))
    {
        Some((scheme, (scope, name))) if scope.contains(|c: char| c.is_ascii_lowercase()) => {
            format!("{scheme}://{}/{name}", scope.to_ascii_uppercase())
        }
        _ => provider_id.to_ascii_uppercase(),
    }
}
