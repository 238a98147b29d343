//! What a group says about itself.

use std::{fmt, time::Duration};

/// The smallest and largest target of a group, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// The smallest target.
    pub min: u32,
    /// The largest target.
    pub max: u32,
}

impl fmt::Display for Bounds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}..{}", self.min, self.max)
    }
}

/// Which optional methods of a group work. Start from the default, which is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Capabilities {
    /// Whether the group supports [`NodeGroup::increase_atomically`](crate::NodeGroup::increase_atomically).
    pub atomic_increase: bool,
    /// Whether the group supports [`NodeGroup::force_delete`](crate::NodeGroup::force_delete).
    pub force_delete: bool,
    /// Whether the group supports [`NodeGroup::hourly_price`](crate::NodeGroup::hourly_price).
    pub pricing: bool,
}

/// Per-group overrides of an autoscaler's settings. `None` leaves the autoscaler's own value.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct GroupOptions {
    /// The share of requested CPU or memory at or below which a node may be removed.
    pub scale_down_utilization_threshold: Option<f64>,
    /// The share of requested GPUs at or below which a node may be removed.
    pub scale_down_gpu_utilization_threshold: Option<f64>,
    /// How long a ready node must be unneeded before it is removed.
    pub scale_down_unneeded_time: Option<Duration>,
    /// How long an unready node must be unneeded before it is removed.
    pub scale_down_unready_time: Option<Duration>,
    /// How long an instance may take to register.
    pub max_node_provision_time: Option<Duration>,
    /// How long a Node may take to become ready.
    pub max_node_startup_time: Option<Duration>,
    /// Whether DaemonSet pods are left out of utilization.
    pub ignore_daemonsets_utilization: Option<bool>,
}

impl GroupOptions {
    /// Reads Cluster Autoscaler's option tags, with the cloud's prefix already removed:
    /// `("scaledownunneededtime", "5m")`. Unknown names and bad values are logged and left out.
    pub fn from_tags<'a>(tags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut options = Self::default();
        for (name, value) in tags {
            if options
                .set(&name.to_ascii_lowercase(), value.trim())
                .is_none()
            {
                tracing::debug!(name, value, "ignoring an autoscaling option");
            }
        }
        options
    }

    fn set(&mut self, name: &str, value: &str) -> Option<()> {
        let share = || {
            value
                .parse()
                .ok()
                .filter(|share| (0.0..=1.0).contains(share))
        };
        let time = || {
            let span: k8s_openapi::jiff::SignedDuration = value.parse().ok()?;
            Duration::try_from(span).ok()
        };
        match name {
            "scaledownutilizationthreshold" => {
                self.scale_down_utilization_threshold = Some(share()?)
            }
            "scaledowngpuutilizationthreshold" => {
                self.scale_down_gpu_utilization_threshold = Some(share()?)
            }
            "scaledownunneededtime" => self.scale_down_unneeded_time = Some(time()?),
            "scaledownunreadytime" => self.scale_down_unready_time = Some(time()?),
            "maxnodeprovisiontime" => self.max_node_provision_time = Some(time()?),
            "maxnodestartuptime" => self.max_node_startup_time = Some(time()?),
            "ignoredaemonsetsutilization" => {
                self.ignore_daemonsets_utilization = Some(value.parse().ok()?)
            }
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn option_tags_keep_good_values_and_drop_bad_ones() {
        let options = GroupOptions::from_tags([
            ("scaledownunneededtime", "1h30m0s"),
            ("scaledownutilizationthreshold", "0.7"),
            ("scaledowngpuutilizationthreshold", "NaN"),
            ("maxnodeprovisiontime", "-5m"),
        ]);
        let expected = GroupOptions {
            scale_down_unneeded_time: Some(Duration::from_secs(5400)),
            scale_down_utilization_threshold: Some(0.7),
            ..GroupOptions::default()
        };
        assert_eq!(options, expected);
    }
}
