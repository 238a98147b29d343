//! Why a group does not grow.

use std::fmt;

use nodelab_scheduling::Misfit;

/// Why a group or a NodePool does not grow for a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// The pod would not fit a new node of the group.
    Misfit(Misfit),
    /// The group cannot be read, for the given reason.
    Unreadable(String),
    /// The group's running machines are not Nodes of this cluster, so the group seems to serve another cluster.
    Foreign,
    /// The group has no template for a new node, for the given reason.
    NoTemplate(String),
    /// The group failed to grow a short while ago, for this reason.
    BackedOff(String),
    /// Too many of the group's nodes are unready.
    Unhealthy,
    /// Too many of the cluster's nodes are unready.
    ClusterUnhealthy,
    /// The group is at its maximum size, which is given.
    AtMaximum(u32),
    /// Another node would exceed the limit that this flag sets.
    Limit(&'static str),
    /// Another node would exceed the NodePool's limit on this resource.
    PoolLimit(String),
    /// No offering meets the NodePool's requirements, for these reasons.
    NoOffering(Vec<String>),
    /// The NodePool cannot be used, for this reason.
    Unusable(String),
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Misfit(misfit) => misfit.fmt(f),
            Self::Unreadable(why) => write!(f, "the group cannot be read: {why}"),
            Self::Foreign => f.write_str(
                "none of the running machines is a Node here, so they may serve another cluster; \
                 check the selection and the kubeconfig, or delete them by hand if they are dead",
            ),
            Self::NoTemplate(why) => write!(f, "the group has no template: {why}"),
            Self::BackedOff(why) => write!(f, "backed off after a failure: {why}"),
            Self::Unhealthy => f.write_str("too many of the group's nodes are unready"),
            Self::ClusterUnhealthy => f.write_str("too many of the cluster's nodes are unready"),
            Self::AtMaximum(max) => write!(f, "at its maximum size of {max}"),
            Self::Limit(flag) => write!(f, "another node would exceed {flag}"),
            Self::PoolLimit(resource) => {
                write!(f, "another node would exceed its limit on {resource}")
            }
            Self::NoOffering(reasons) => f.write_str(&reasons.join("; ")),
            Self::Unusable(why) => write!(f, "the NodePool cannot be used: {why}"),
        }
    }
}
