//! The settings for running as a service.

use std::time::Duration;

/// The settings for leader election.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Leader {
    /// Act only while holding the lease.
    pub elect: bool,
    /// How long other replicas wait for a leader that has stopped renewing the lease.
    pub lease_duration: Duration,
    /// How long a leader keeps leading without renewing the lease.
    pub renew_deadline: Duration,
    /// The pause between attempts to take or renew the lease.
    pub retry_period: Duration,
    /// The name of the lease.
    pub lease_name: String,
}

impl Default for Leader {
    fn default() -> Self {
        Self {
            elect: true,
            lease_duration: Duration::from_secs(15),
            renew_deadline: Duration::from_secs(10),
            retry_period: Duration::from_secs(2),
            lease_name: "cluster-autoscaler".to_owned(),
        }
    }
}

/// The settings for the status ConfigMap and the metrics.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reporting {
    /// Write the status ConfigMap, which also carries pending requests and learnt templates across a restart.
    pub write_status_map: bool,
    /// The name of the status ConfigMap.
    pub status_map_name: String,
    /// Report sizes, health and backoff for each group.
    pub per_group_metrics: bool,
}

impl Default for Reporting {
    fn default() -> Self {
        Self {
            write_status_map: true,
            status_map_name: "cluster-autoscaler-status".to_owned(),
            per_group_metrics: false,
        }
    }
}

/// The time limits after which the autoscaler reports itself unhealthy.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Liveness {
    /// The longest time without a loop that is still healthy.
    pub max_inactivity: Duration,
    /// The longest time without a successful loop that is still healthy.
    pub max_failing_time: Duration,
}

impl Default for Liveness {
    fn default() -> Self {
        Self {
            max_inactivity: Duration::from_mins(10),
            max_failing_time: Duration::from_mins(15),
        }
    }
}
