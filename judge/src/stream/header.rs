//! The first line of a stream: which run it is, and what the core is held to.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::millis;

/// The longest backoff as a multiple of the first. Cluster Autoscaler's are 30 minutes and 5.
const LONGEST_BACKOFF: u32 = 6;

/// The first line of a stream, which identifies the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    /// The version of the format: [`VERSION`](Self::VERSION).
    #[serde(rename = "nodelabObservations")]
    pub version: u32,
    /// The core's name.
    #[serde(default)]
    pub core: String,
    /// The scenario's name.
    pub scenario: String,
    /// What the scenario checks.
    #[serde(default)]
    pub description: String,
    /// The cloud's name, which only labels the result.
    pub cloud: String,
    /// The run's seed.
    pub seed: u64,
    /// The timers, limits and allowances that the core is judged by.
    pub terms: CoreSetup,
}

impl Header {
    /// The version that this release writes.
    pub const VERSION: u32 = 1;
}

/// The timers, limits and allowances that the judge holds a core to. Some are settings that the core was
/// given, and the others are what it declared about itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct CoreSetup {
    /// Whether the run is on the wall clock, where watches lag.
    pub wall_clock: bool,
    /// How many times shorter than production's the run's timers are, if they are shorter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_scale: Option<f64>,
    /// The time between two loops of the core.
    #[serde(with = "millis")]
    pub scan: Duration,
    /// The time from the launch of an instance to its Ready Node.
    #[serde(with = "millis")]
    pub boot: Duration,
    /// How long the core waits for a node.
    #[serde(with = "millis")]
    pub provision: Duration,
    /// How long the core first avoids a group that failed.
    #[serde(with = "millis")]
    pub backoff: Duration,
    /// The longest of the core's waits before it removes a node.
    #[serde(with = "millis")]
    pub unneeded: Duration,
    /// The shortest of the core's waits before it removes a node.
    #[serde(with = "millis")]
    pub least_unneeded: Duration,
    /// The extra time that is added to deadlines. It widens no excuse.
    #[serde(with = "millis")]
    pub slack: Duration,
    /// The longest of the core's other waits, which is added to the time to settle.
    #[serde(with = "millis")]
    pub longest_wait: Duration,
    /// How many spare nodes the core may have in a group or pool.
    pub surge: u32,
    /// How many nodes the core may launch in a pool to replace more expensive ones.
    pub swap_surge: u32,
    /// The most nodes in the cluster.
    pub max_nodes: Option<u32>,
    /// The most CPUs in the cluster.
    pub max_cpus: Option<u32>,
    /// The most memory in the cluster, in GiB.
    pub max_memory_gib: Option<u32>,
    /// The most GPUs in the cluster.
    pub max_gpus: Option<u32>,
    /// Pods with a priority below this do not count as workload pods. Default: -10.
    pub expendable_below: Option<i32>,
    /// Whether the core is to decide and not act.
    pub dry_run: bool,
    /// Whether the core follows NodePools in place of groups.
    pub node_pools: bool,
    /// Whether the core has been told not to remove every empty node.
    pub may_keep_empty_nodes: bool,
    /// The flags that the user gave the core, with secrets masked, for the result to show.
    pub flags: Vec<String>,
}

impl CoreSetup {
    /// Converts a time of the run to the time that it would take in production, which is what results show.
    pub fn in_production(&self, time: Duration) -> Duration {
        let millis = time.as_millis() as f64 * self.time_scale.unwrap_or(1.0);
        Duration::from_millis(millis.round() as u64)
    }

    /// Formats a time of the run as the time that it would take in production.
    pub fn show(&self, time: Duration) -> String {
        nodelab_input::format_duration(self.in_production(time))
    }

    /// Returns how far the harness's watches may be behind the core's.
    pub fn lag(&self) -> Duration {
        Duration::from_millis(if self.wall_clock { 500 } else { 2 })
    }

    /// Returns how long the core gets to settle: enough to wait out a dead instance, its unready successor
    /// and the longest backoff.
    pub fn time_to_settle(&self) -> Duration {
        (self.provision + self.unneeded + self.boot) * 2
            + self.backoff * LONGEST_BACKOFF
            + self.slack
            + self.longest_wait
    }
}
