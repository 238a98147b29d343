//! Why a pod does not fit a node.

use std::fmt;

use crate::Taint;
use crate::resources::Amount;

/// The first reason found why a pod does not fit a node.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Misfit {
    /// The snapshot has no node of that name.
    NoSuchNode,
    /// The node is cordoned.
    Unschedulable,
    /// The pod is bound to another node.
    #[non_exhaustive]
    NodeName {
        /// The name of the node that the pod is bound to.
        wanted: String,
    },
    /// The pod does not tolerate a taint.
    Taint(Taint),
    /// The node lacks a label of the pod's `nodeSelector`.
    #[non_exhaustive]
    NodeSelector {
        /// The label's key.
        key: String,
        /// The value that the pod asks for.
        wanted: String,
        /// The value that the node has.
        found: Option<String>,
    },
    /// The node meets no term of the pod's required node affinity.
    #[non_exhaustive]
    NodeAffinity {
        /// The first unmet requirement of each term.
        unmet: String,
    },
    /// Another pod holds a host port.
    #[non_exhaustive]
    HostPort {
        /// The port's number.
        port: i32,
        /// The port's protocol.
        protocol: String,
    },
    /// Too little of a resource, or of `pods`, is free. CPU is in thousandths.
    #[non_exhaustive]
    Insufficient {
        /// The name of the resource that is short.
        resource: String,
        /// The amount that the pod requests.
        wanted: i64,
        /// The amount that the node's other pods leave free.
        free: i64,
        /// The amount that the node offers when it is empty.
        allocatable: i64,
    },
    /// A claim cannot be used on any node.
    #[non_exhaustive]
    Claim {
        /// The claim's name.
        claim: String,
        /// The reason why the claim cannot be used.
        problem: &'static str,
    },
    /// A claim's volume is, or would be, out of the node's reach.
    #[non_exhaustive]
    VolumeTopology {
        /// The claim's name.
        claim: String,
        /// What the volume requires of a node.
        unmet: String,
    },
    /// The node cannot attach any more volumes of a CSI driver.
    #[non_exhaustive]
    AttachLimit {
        /// The CSI driver.
        driver: String,
        /// The number of the driver's volumes that the node can attach.
        limit: usize,
    },
    /// The node lacks the label that a spread or affinity rule divides nodes by.
    #[non_exhaustive]
    TopologyLabel {
        /// The key of the missing label.
        key: String,
    },
    /// The pod would make its replicas too uneven.
    #[non_exhaustive]
    TopologySpread {
        /// The label that divides nodes into domains.
        topology_key: String,
        /// The node's domain.
        domain: String,
        /// The skew that would result.
        skew: i64,
        /// The largest skew that the pod allows.
        max_skew: i64,
    },
    /// The node's domain holds no pod that this one must be near.
    #[non_exhaustive]
    PodAffinity {
        /// The selector of the pods that the pod must be near.
        selector: String,
        /// The label that divides nodes into domains.
        topology_key: String,
    },
    /// The node's domain holds a pod that this one must avoid.
    #[non_exhaustive]
    PodAntiAffinity {
        /// The pod to avoid, as `namespace/name`.
        pod: String,
        /// The label that divides nodes into domains.
        topology_key: String,
    },
    /// The node's domain holds a pod whose anti-affinity forbids this one.
    #[non_exhaustive]
    Repelled {
        /// The pod that has the anti-affinity, as `namespace/name`.
        pod: String,
        /// The label that divides nodes into domains.
        topology_key: String,
    },
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchNode => f.write_str("no such node"),
            Self::Unschedulable => f.write_str("the node is cordoned"),
            Self::NodeName { wanted } => write!(f, "the pod is bound to node {wanted}"),
            Self::Taint(taint) => write!(f, "untolerated taint {taint}"),
            Self::NodeSelector {
                key,
                wanted,
                found: None,
            } => write!(f, "missing label {key}={wanted}"),
            Self::NodeSelector {
                key,
                wanted,
                found: Some(found),
            } => {
                write!(f, "label {key} is {found:?}, not {wanted:?}")
            }
            Self::NodeAffinity { unmet } => write!(f, "node affinity needs {unmet}"),
            Self::HostPort { port, protocol } => write!(f, "host port {port}/{protocol} is taken"),
            Self::Insufficient {
                resource,
                wanted,
                free,
                allocatable,
            } => write!(
                f,
                "insufficient {resource}: needs {}, {} of {} is free",
                Amount(resource, *wanted),
                Amount(resource, *free),
                Amount(resource, *allocatable),
            ),
            Self::Claim { claim, problem } => write!(f, "claim {claim} {problem}"),
            Self::VolumeTopology { claim, unmet } => {
                write!(f, "the volume of claim {claim} needs {unmet}")
            }
            Self::AttachLimit { driver, limit } => {
                write!(f, "the node attaches at most {limit} volumes of {driver}")
            }
            Self::TopologyLabel { key } => write!(f, "missing topology label {key}"),
            Self::TopologySpread {
                topology_key,
                domain,
                skew,
                max_skew,
            } => {
                write!(
                    f,
                    "{topology_key}={domain} would have a skew of {skew}, above {max_skew}"
                )
            }
            Self::PodAffinity {
                selector,
                topology_key,
            } => {
                write!(
                    f,
                    "pod affinity needs a pod matching {selector} in the same {topology_key}"
                )
            }
            Self::PodAntiAffinity { pod, topology_key } => {
                write!(
                    f,
                    "pod anti-affinity avoids {pod} in the same {topology_key}"
                )
            }
            Self::Repelled { pod, topology_key } => {
                write!(
                    f,
                    "the anti-affinity of {pod} forbids the same {topology_key}"
                )
            }
        }
    }
}

impl std::error::Error for Misfit {}

/// The error of a predicate: a [`Misfit`] for callers that want the reason, or `()` to save the cost of building it.
pub(crate) trait Reason: Sized {
    fn fail(misfit: impl FnOnce() -> Misfit) -> Result<(), Self>;
}

impl Reason for Misfit {
    fn fail(misfit: impl FnOnce() -> Misfit) -> Result<(), Self> {
        Err(misfit())
    }
}

impl Reason for () {
    fn fail(_: impl FnOnce() -> Misfit) -> Result<(), Self> {
        Err(())
    }
}
