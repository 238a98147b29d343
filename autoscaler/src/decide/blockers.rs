//! The reasons why a node cannot be removed.

use std::fmt;

use nodelab_objects::taints;
use nodelab_scheduling::{Effect, Resources, Taint};

use super::{Situation, pools::disruption};
use crate::{
    names,
    observe::{
        census::{Basis, Claim, Group, Member, Status},
        cluster::{Consent, NodeRecord, Owner, PodRecord},
    },
    settings::BlockingPods,
};

/// Something that keeps a node from being removed. Pods are named `namespace/name`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Blocker {
    /// The node is in no group.
    NotManaged,
    /// The named flag turns off the removal of such nodes.
    Disabled(&'static str),
    /// Too many of the cluster's nodes are unready.
    ClusterUnhealthy,
    /// The node's providerID is missing or wrong, so its instance is not known for certain.
    Unidentified,
    /// The node has the `scale-down-disabled` annotation.
    Annotated,
    /// The node is still starting, is in a warm pool, or is already being removed.
    Passing(&'static str),
    /// The node's group has no more ready nodes than its minimum, which is given.
    AtMinimum(u32),
    /// The cluster would fall below the minimum that this flag sets.
    Limit(&'static str),
    /// The node's pods request too large a share of its resources.
    #[non_exhaustive]
    Utilized {
        /// The resource by which utilization is measured: GPUs if the node has any, or else the fuller of CPU
        /// and memory.
        resource: &'static str,
        /// The share of the resource that is requested.
        share: f64,
        /// The largest share at which the node may be removed.
        threshold: f64,
    },
    /// This pod is annotated as not safe to evict.
    NotSafeToEvict(String),
    /// No controller would bring this pod back.
    Ownerless(String),
    /// This pod's controller is not one of Kubernetes's own.
    CustomController(String),
    /// This pod is in kube-system and has no disruption budget.
    SystemPod(String),
    /// A pod keeps data on the node.
    #[non_exhaustive]
    LocalStorage {
        /// The pod that keeps the data.
        pod: String,
        /// The name of the pod's local volume.
        volume: String,
    },
    /// A disruption budget would refuse an eviction.
    #[non_exhaustive]
    Budget {
        /// The pod that cannot be evicted.
        pod: String,
        /// The budget's name.
        budget: String,
    },
    /// This pod fits on no other node.
    NoRoom(String),
    /// This pod, or else the node itself, has the `do-not-disrupt` annotation.
    DoNotDisrupt(Option<String>),
    /// The node's NodePool forbids the removal, for the given reason.
    Pool(&'static str),
    /// This pod tolerates the taints that close a node for draining, so its replacement could land on the same node.
    WouldReturn(String),
    /// Earlier drains of the node have failed, and the next one must wait.
    DrainsFailed,
    /// Draining pods like this one has led to new nodes, and the next drain must wait.
    DrainsInVain(String),
}

impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotManaged => f.write_str("it is in no node group"),
            Self::Disabled(flag) => write!(f, "{flag} is false"),
            Self::ClusterUnhealthy => f.write_str("too many of the cluster's nodes are unready"),
            Self::Unidentified => f.write_str("its providerID does not identify its instance"),
            Self::Annotated => write!(f, "it is annotated {}=true", names::SCALE_DOWN_DISABLED),
            Self::Passing(state) => write!(f, "it is {state}"),
            Self::AtMinimum(min) => write!(f, "its group is at its minimum size of {min}"),
            Self::Limit(flag) => write!(f, "the cluster would fall below {flag}"),
            Self::Utilized {
                resource,
                share,
                threshold,
            } => {
                write!(
                    f,
                    "{:.0}% of its {resource} is requested, above {:.0}%",
                    share * 100.0,
                    threshold * 100.0
                )
            }
            Self::NotSafeToEvict(pod) => write!(f, "pod {pod} is annotated as not safe to evict"),
            Self::Ownerless(pod) => write!(f, "pod {pod} has no controller"),
            Self::CustomController(pod) => write!(f, "pod {pod} has a custom controller"),
            Self::SystemPod(pod) => write!(f, "system pod {pod} has no disruption budget"),
            Self::LocalStorage { pod, volume } => {
                write!(f, "pod {pod} keeps data in local volume {volume}")
            }
            Self::Budget { pod, budget } => write!(
                f,
                "disruption budget {budget} does not allow evicting pod {pod}"
            ),
            Self::NoRoom(pod) => write!(f, "pod {pod} fits on no other node"),
            Self::DoNotDisrupt(None) => write!(f, "it is annotated {}", names::DO_NOT_DISRUPT),
            Self::DoNotDisrupt(Some(pod)) => {
                write!(f, "pod {pod} is annotated {}", names::DO_NOT_DISRUPT)
            }
            Self::Pool(rule) => write!(f, "its NodePool {rule}"),
            Self::WouldReturn(pod) => {
                write!(f, "pod {pod} tolerates the taint that would close it")
            }
            Self::DrainsFailed => f.write_str("its drains have failed, and the next must wait"),
            Self::DrainsInVain(pod) => {
                write!(f, "draining pods like {pod} has only led to new nodes")
            }
        }
    }
}

/// Returns the blockers of a node that do not depend on other nodes, cheapest check first.
pub(super) fn of_node<'a>(
    situation: Situation<'a>,
    group: &'a Group,
    member: &'a Member,
    node: &'a NodeRecord,
) -> impl Iterator<Item = Blocker> {
    let Situation {
        cluster, settings, ..
    } = situation;
    let state = match member.status {
        Status::Ready => None,
        Status::Unready | Status::NeverReady | Status::Stopped => {
            (!settings.shrinking.unready_enabled)
                .then_some(Blocker::Disabled("--scale-down-unready-enabled"))
        }
        Status::Leaving => Some(Blocker::Passing("being removed")),
        Status::Standby => Some(Blocker::Passing("on standby")),
        _ => Some(Blocker::Passing("still starting")),
    };
    let is_certain = (member.matched.as_ref()).is_some_and(|matched| match matched.basis {
        Basis::Id => true,
        Basis::Name => group.claim == Claim::Ours,
        Basis::Guess => false,
    });
    let marks = [
        (!is_certain).then_some(Blocker::Unidentified),
        node.is_protected.then_some(Blocker::Annotated),
        disruption::blocker(situation, group, member, node),
    ];
    let load = std::iter::once_with(move || {
        let (resource, share, threshold) = utilization(situation, group, node);
        let is_working = !matches!(member.status, Status::Stopped | Status::Unready);
        // DaemonSet and static pods are no reason to keep a node, however much they ask for.
        let is_occupied = cluster.workload_on(node.name(), settings).next().is_some();
        (is_working && is_occupied && share > threshold).then_some(Blocker::Utilized {
            resource,
            share,
            threshold,
        })
    });
    let pods = cluster
        .workload_on(node.name(), settings)
        .map(move |pod| of_pod(situation, pod));
    let futility = std::iter::once_with(move || futility(situation, member, node));
    [state]
        .into_iter()
        .chain(marks)
        .chain(load)
        .chain(pods)
        .chain(futility)
        .flatten()
}

/// Why a drain would disturb pods and gain nothing.
fn futility(situation: Situation<'_>, member: &Member, node: &NodeRecord) -> Option<Blocker> {
    let settings = situation.settings;
    let now = situation.census.now;
    let workload = || situation.cluster.workload_on(node.name(), settings);
    workload().next()?;
    if (situation.of_node(node)).is_some_and(|known| known.failed_drains.holds(now)) {
        return Some(Blocker::DrainsFailed);
    }
    // The pods of a broken node gain from any chance to move.
    if member.status != Status::Ready {
        return None;
    }
    let taint = |key: &str, value: &str| Taint {
        key: key.to_owned(),
        value: value.to_owned(),
        effect: Effect::NoSchedule,
    };
    let closing = taint(names::DELETION_TAINT, "0");
    let cordon = taint(taints::UNSCHEDULABLE, "");
    let is_cordoned = settings.draining.cordon || node.shape.unschedulable;
    workload().find_map(|pod| {
        let would_return = pod.owner != Owner::Nobody
            && pod.shape.tolerates(&closing)
            && (!is_cordoned || pod.shape.tolerates(&cordon));
        if would_return {
            return Some(Blocker::WouldReturn(pod.key.to_string()));
        }
        let is_held = situation.memory.moves.holds(pod, now);
        is_held.then(|| Blocker::DrainsInVain(pod.key.to_string()))
    })
}

/// The resource that decides, its requested share, and the group's threshold for it.
pub(super) fn utilization(
    situation: Situation<'_>,
    group: &Group,
    node: &NodeRecord,
) -> (&'static str, f64, f64) {
    let Situation {
        cluster, settings, ..
    } = situation;
    let mut requested = Resources::default();
    let mut allocatable = node.shape.allocatable.clone();
    for pod in cluster.pods_on(node.name()) {
        let is_overhead = match pod.owner {
            Owner::DaemonSet => group.policy.ignores_daemons,
            Owner::Kubelet => settings.shrinking.ignore_mirror_pods_utilization,
            _ => false,
        };
        if is_overhead {
            allocatable = allocatable.minus(pod.shape.requests());
        } else if !pod.is_expendable(settings) && !pod.shape.is_terminating() {
            requested += pod.shape.requests();
        }
    }
    let share = |used: i64, all: i64| used as f64 / all.max(1) as f64;
    if names::gpus(&allocatable) > 0 {
        let gpus = share(names::gpus(&requested), names::gpus(&allocatable));
        return ("GPUs", gpus, group.policy.gpu_utilization_threshold);
    }
    let cpu = share(requested.cpu_millis(), allocatable.cpu_millis());
    let memory = share(requested.memory(), allocatable.memory());
    let (resource, share) = if cpu >= memory {
        ("cpu", cpu)
    } else {
        ("memory", memory)
    };
    (resource, share, group.policy.utilization_threshold)
}

/// What forbids evicting a pod, apart from the budgets that the API server enforces itself.
pub(crate) fn against_eviction(
    pod: &PodRecord,
    keep_nodes_with: &BlockingPods,
    has_budget: impl Fn() -> bool,
) -> Option<Blocker> {
    let name = || pod.key.to_string();
    let is_unguarded_system_pod =
        || keep_nodes_with.system_pods && pod.shape.namespace() == "kube-system" && !has_budget();
    match (pod.consent, pod.owner, &pod.local_volume) {
        (Consent::Given, ..) => {}
        (Consent::Withheld, ..) => return Some(Blocker::NotSafeToEvict(name())),
        (_, Owner::Nobody, _) => return Some(Blocker::Ownerless(name())),
        (_, Owner::Custom, _) if keep_nodes_with.custom_controller_pods => {
            return Some(Blocker::CustomController(name()));
        }
        _ if is_unguarded_system_pod() => return Some(Blocker::SystemPod(name())),
        (_, _, Some(volume)) if keep_nodes_with.local_storage => {
            return Some(Blocker::LocalStorage {
                pod: name(),
                volume: volume.to_string(),
            });
        }
        _ => {}
    }
    None
}

fn of_pod(situation: Situation<'_>, pod: &PodRecord) -> Option<Blocker> {
    let budgets = || situation.cluster.budgets_over(&pod.shape);
    let blocker = against_eviction(pod, &situation.settings.keep_nodes_with, || {
        budgets().next().is_some()
    });
    if blocker.is_some() {
        return blocker;
    }
    // The Eviction API refuses any pod that two budgets cover.
    let (_, refusing) = budgets().enumerate().find(|(index, budget)| {
        *index > 0 || !(budget.allows_disruption || (pod.is_unready && budget.lets_unready_pods_go))
    })?;
    Some(Blocker::Budget {
        pod: pod.key.to_string(),
        budget: refusing.name.clone(),
    })
}
