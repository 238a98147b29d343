//! The settings for judging nodes.

use std::time::Duration;

/// The time limits that apply to new nodes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NewNodes {
    /// How long an instance may take to register.
    pub provision_time: Duration,
    /// How long a Node may take to become ready.
    pub startup_time: Duration,
    /// How long a template learnt from a real node is kept after the node is gone.
    pub lesson_lifetime: Duration,
}

impl Default for NewNodes {
    fn default() -> Self {
        Self {
            provision_time: Duration::from_mins(15),
            startup_time: Duration::from_mins(15),
            lesson_lifetime: Duration::from_hours(87_600),
        }
    }
}

/// The taints that a real node has and its group's template should not.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Taints {
    /// The keys of taints that new nodes lose by themselves.
    pub startup: Vec<String>,
    /// The key prefixes of taints that new nodes lose by themselves.
    pub startup_prefixes: Vec<String>,
    /// The keys of taints that say nothing about new nodes.
    pub status: Vec<String>,
}

impl Taints {
    pub(crate) fn is_startup(&self, key: &str) -> bool {
        key == "node.cloudprovider.kubernetes.io/uninitialized"
            || key == "node.cluster.x-k8s.io/uninitialized"
            || key.starts_with("startup-taint.cluster-autoscaler.kubernetes.io/")
            || key.starts_with("ignore-taint.cluster-autoscaler.kubernetes.io/")
            || self.startup.iter().any(|taint| taint == key)
            || self
                .startup_prefixes
                .iter()
                .any(|prefix| key.starts_with(prefix))
    }

    pub(crate) fn is_status(&self, key: &str) -> bool {
        key.starts_with("status-taint.cluster-autoscaler.kubernetes.io/")
            || self.status.iter().any(|taint| taint == key)
    }
}

/// How many nodes may be unready before scaling stops.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Unready {
    /// The number of nodes that may be unready, whatever their share of all nodes.
    pub ok_count: u32,
    /// The percentage of unready nodes above which scaling stops.
    pub max_percentage: f64,
}

impl Default for Unready {
    fn default() -> Self {
        Self {
            ok_count: 3,
            max_percentage: 45.0,
        }
    }
}

impl Unready {
    /// Whether `unready` nodes out of `total` are too many to go on scaling.
    pub(crate) fn is_exceeded(&self, unready: usize, total: usize) -> bool {
        unready > self.ok_count as usize
            && unready as f64 * 100.0 > self.max_percentage * total as f64
    }
}
