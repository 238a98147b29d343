//! Time for the controllers: how far their timers shrink, and what the clock says.

use std::time::Duration;

use jiff::Timestamp;
use nodelab_cluster::Cluster;
use nodelab_input::{Timers, format_duration};
use tokio::time::Instant;

/// The factor by which the controllers' timers are shorter than in production. By default they are
/// not shortened.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pace(f64);

impl Default for Pace {
    fn default() -> Self {
        Self(1.0)
    }
}

impl Pace {
    /// Returns the pace for a run's timers. The controllers' timers shrink by the same factor as
    /// `scan` has from 10 s, and never grow. So a HorizontalPodAutoscaler syncs at least every `1.5
    /// scan`, and by default shrinks its workload within `30 scan`.
    pub fn of(timers: &Timers) -> Self {
        Self(
            timers
                .scan
                .div_duration_f64(Timers::default().scan)
                .clamp(1e-4, 1.0),
        )
    }

    /// Starts a local cluster whose HorizontalPodAutoscaler controller keeps this pace.
    /// `controller_flags` are further flags for the controller manager.
    pub async fn local_cluster(
        self,
        controller_flags: &str,
    ) -> Result<Cluster, nodelab_cluster::Error> {
        const GATE: &str = "--feature-gates=HPAConfigurableTolerance=true";
        let timers = [
            ("sync-period", self.sync_period()),
            ("downscale-stabilization", self.stabilization()),
            ("cpu-initialization-period", self.cpu_initialization()),
            ("initial-readiness-delay", self.readiness_delay()),
        ];
        let flags = timers.map(|(name, time)| {
            format!(
                "--horizontal-pod-autoscaler-{name}={}",
                format_duration(time)
            )
        });
        Cluster::local_with(
            GATE,
            &format!("{GATE} {} {controller_flags}", flags.join(" ")),
        )
        .await
    }

    /// Returns how long `in_production` seconds of production time take at this pace.
    pub fn seconds(self, in_production: u32) -> Duration {
        Duration::from_millis((f64::from(in_production) * self.0 * 1000.0).round() as u64)
    }

    pub(crate) fn sync_period(self) -> Duration {
        self.seconds(15)
    }

    pub(crate) fn stabilization(self) -> Duration {
        self.seconds(300)
    }

    pub(crate) fn cpu_initialization(self) -> Duration {
        self.seconds(300)
    }

    pub(crate) fn readiness_delay(self) -> Duration {
        self.seconds(30)
    }
}

/// Tokio's time since the start, and the cluster's timestamp for it.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    start: Instant,
    epoch: Timestamp,
}

impl Clock {
    pub(crate) fn starting_at(epoch: Timestamp) -> Self {
        Self {
            start: Instant::now(),
            epoch,
        }
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.epoch
            .checked_add(self.elapsed())
            .unwrap_or(Timestamp::MAX)
    }

    /// The time as Kubernetes writes it, in whole seconds.
    pub(crate) fn stamp(&self) -> String {
        format!("{:.0}", self.now())
    }
}

/// Returns the time from `earlier` to `later`, or zero if that is negative.
pub(crate) fn since(earlier: Timestamp, later: Timestamp) -> Duration {
    later.duration_since(earlier).try_into().unwrap_or_default()
}
