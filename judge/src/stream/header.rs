//! The first line of a stream: which run it is, and what the core is held to.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::millis;

/// The longest backoff, in first backoffs, as Cluster Autoscaler's 30 minutes are to its 5.
const LONGEST_BACKOFF: u32 = 6;

/// Which run a stream is of.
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
    /// The seed.
    pub seed: u64,
    /// What the core is held to.
    pub terms: Terms,
}

impl Header {
    /// The version that this release writes.
    pub const VERSION: u32 = 1;
}

/// What a core has been told, and what it has declared.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Terms {
    /// Whether the run is on the wall clock, where watches lag.
    pub wall_clock: bool,
    /// How many times shorter than production's its timers are, if they are shorter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_scale: Option<f64>,
    /// Between two loops of the core.
    #[serde(with = "millis")]
    pub scan: Duration,
    /// From the launch of an instance to its Ready Node.
    #[serde(with = "millis")]
    pub boot: Duration,
    /// How long the core waits for a node.
    #[serde(with = "millis")]
    pub provision: Duration,
    /// How long it first avoids a group that failed.
    #[serde(with = "millis")]
    pub backoff: Duration,
    /// The longest of its waits before it removes a node.
    #[serde(with = "millis")]
    pub unneeded: Duration,
    /// The shortest of them.
    #[serde(with = "millis")]
    pub least_unneeded: Duration,
    /// Added to deadlines. It widens no excuse.
    #[serde(with = "millis")]
    pub slack: Duration,
    /// The longest of its other waits, which is added to the time to settle.
    #[serde(with = "millis")]
    pub longest_wait: Duration,
    /// How many spare nodes it may have in a group or pool.
    pub surge: u32,
    /// How many nodes it may launch in a pool to take the place of dearer ones.
    pub swap_surge: u32,
    /// The most nodes in the cluster.
    pub max_nodes: Option<u32>,
    /// The most CPUs.
    pub max_cpus: Option<u32>,
    /// The most memory, in GiB.
    pub max_memory_gib: Option<u32>,
    /// The most GPUs.
    pub max_gpus: Option<u32>,
    /// Pods with a priority below this are no workload. Default: -10.
    pub expendable_below: Option<i32>,
    /// Whether it is to decide and not act.
    pub dry_run: bool,
    /// Whether it follows NodePools in place of groups.
    pub node_pools: bool,
    /// Whether it has been told not to remove every empty node.
    pub may_keep_empty_nodes: bool,
    /// The flags that the user gave it, masked, for the result to show.
    pub flags: Vec<String>,
}

impl Terms {
    /// How long a time of the run would be in production, which is what a result gives.
    pub fn in_production(&self, time: Duration) -> Duration {
        let millis = time.as_millis() as f64 * self.time_scale.unwrap_or(1.0);
        Duration::from_millis(millis.round() as u64)
    }

    /// The same, in words.
    pub fn show(&self, time: Duration) -> String {
        nodelab_input::format_duration(self.in_production(time))
    }

    /// How far the harness's watches may be behind the core's.
    pub fn lag(&self) -> Duration {
        Duration::from_millis(if self.wall_clock { 500 } else { 2 })
    }

    /// Time to wait out a dead instance, its unready successor and the longest backoff.
    pub fn time_to_settle(&self) -> Duration {
        (self.provision + self.unneeded + self.boot) * 2
            + self.backoff * LONGEST_BACKOFF
            + self.slack
            + self.longest_wait
    }
}
