//! The settings for adding nodes.

use std::time::Duration;

/// The settings for when groups grow, and which ones.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Growth {
    /// The expanders that choose among groups. Each narrows down the groups that the one before left.
    pub expanders: Vec<Expander>,
    /// How long a pod is pending before it causes growth.
    pub new_pod_delay: Duration,
    /// Grow groups that are below their minimum.
    pub enforce_min_size: bool,
    /// The most nodes to add in one loop; 0 for no limit.
    pub max_nodes_per_loop: u32,
}

impl Default for Growth {
    fn default() -> Self {
        Self {
            expanders: vec![Expander::LeastWaste],
            new_pod_delay: Duration::ZERO,
            enforce_min_size: false,
            max_nodes_per_loop: 1000,
        }
    }
}

/// A way to choose among groups that would all help.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Expander {
    /// Prefers the group that leaves the least CPU and memory unrequested.
    LeastWaste,
    /// Prefers the group that helps the most pods.
    MostPods,
    /// Prefers the group that needs the fewest nodes.
    LeastNodes,
    /// Prefers the group with the lowest price for the requests served.
    Price,
    /// Prefers the group with the highest rank in the priority ConfigMap.
    Priority,
    /// Picks a group at random.
    Random,
}

/// The settings for sharing growth among similar groups.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Balancing {
    /// Spread growth over groups whose nodes are alike.
    pub enabled: bool,
    /// The labels in which similar groups may differ.
    pub ignored_labels: Vec<String>,
    /// Take groups as similar when they agree in these labels alone.
    pub labels: Vec<String>,
    /// How far the memory of similar groups may differ.
    pub memory_ratio: f64,
    /// How far the allocatable resources of similar groups may differ.
    pub allocatable_ratio: f64,
    /// How far the free resources of similar groups may differ.
    pub free_ratio: f64,
}

impl Default for Balancing {
    fn default() -> Self {
        Self {
            enabled: false,
            ignored_labels: Vec::new(),
            labels: Vec::new(),
            memory_ratio: 0.015,
            allocatable_ratio: 0.05,
            free_ratio: 0.05,
        }
    }
}

/// The settings for how long a group that failed is left alone.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Backoff {
    /// How long a group is left alone after it fails to grow.
    pub initial: Duration,
    /// The longest backoff. The backoff doubles with each failure.
    pub max: Duration,
    /// The time after a group's last failure at which its backoff returns to `initial`.
    pub reset_after: Duration,
}

impl Default for Backoff {
    fn default() -> Self {
        Self {
            initial: Duration::from_mins(5),
            max: Duration::from_mins(30),
            reset_after: Duration::from_hours(3),
        }
    }
}
