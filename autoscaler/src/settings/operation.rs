//! The settings for running as a service.

use std::time::Duration;

/// The election among replicas.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Leader {
    /// Act only while holding the lease.
    pub elect: bool,
    /// How long others wait for a leader that has gone silent.
    pub lease_duration: Duration,
    /// How long a leader goes on without a renewal.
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

/// The status ConfigMap and the metrics.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Reporting {
    /// Write the status ConfigMap, which also carries requests and lessons across a restart.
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

/// When the autoscaler calls itself unhealthy.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Liveness {
    /// How long without a loop is unhealthy.
    pub max_inactivity: Duration,
    /// How long without a successful loop is unhealthy.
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
