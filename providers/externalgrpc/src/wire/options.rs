//! Per-group options, which on the wire are complete and come in an old and a new form.

use std::time::Duration;

use nodelab_provider_api::GroupOptions;

use super::{decode_duration, encode_duration, pb};

/// A value for every option that the protocol carries.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Settings {
    utilization: f64,
    gpu_utilization: f64,
    unneeded: Duration,
    unready: Duration,
    provision: Duration,
    zero_or_max: bool,
    ignore_daemonsets: bool,
}

impl Settings {
    /// Cluster Autoscaler's own defaults, for a caller that sends none.
    pub(crate) const STOCK: Self = Self {
        utilization: 0.5,
        gpu_utilization: 0.5,
        unneeded: Duration::from_secs(600),
        unready: Duration::from_secs(1200),
        provision: Duration::from_secs(900),
        zero_or_max: false,
        ignore_daemonsets: false,
    };

    /// Defaults that nobody would choose, so that whatever comes back changed is an override.
    pub(crate) const PROBE: Self = Self {
        utilization: 0.500_001,
        gpu_utilization: 0.500_001,
        unneeded: Duration::from_secs(607),
        unready: Duration::from_secs(1207),
        provision: Duration::from_secs(907),
        ..Self::STOCK
    };

    /// Prefers a new field to its old form, and takes a missing time from `fallback`.
    pub(crate) fn decode(wire: pb::NodeGroupAutoscalingOptions, fallback: Self) -> Self {
        let time = |new: Option<prost_types::Duration>, old: Option<pb::OldDuration>| {
            let old = || Some(Duration::from_nanos(old?.nanoseconds.try_into().ok()?));
            new.and_then(decode_duration).or_else(old)
        };
        Self {
            utilization: wire.scale_down_utilization_threshold,
            gpu_utilization: wire.scale_down_gpu_utilization_threshold,
            unneeded: time(
                wire.scale_down_unneeded_duration,
                wire.scale_down_unneeded_time,
            )
            .unwrap_or(fallback.unneeded),
            unready: time(
                wire.scale_down_unready_duration,
                wire.scale_down_unready_time,
            )
            .unwrap_or(fallback.unready),
            provision: time(
                wire.max_node_provision_duration,
                wire.max_node_provision_time,
            )
            .unwrap_or(fallback.provision),
            zero_or_max: wire.zero_or_max_node_scaling,
            ignore_daemonsets: wire.ignore_daemon_sets_utilization,
        }
    }

    pub(crate) fn encode(self) -> pb::NodeGroupAutoscalingOptions {
        let old = |time: Duration| pb::OldDuration {
            nanoseconds: time.as_nanos().try_into().unwrap_or(i64::MAX),
        };
        pb::NodeGroupAutoscalingOptions {
            scale_down_utilization_threshold: self.utilization,
            scale_down_gpu_utilization_threshold: self.gpu_utilization,
            scale_down_unneeded_time: Some(old(self.unneeded)),
            scale_down_unready_time: Some(old(self.unready)),
            max_node_provision_time: Some(old(self.provision)),
            zero_or_max_node_scaling: self.zero_or_max,
            ignore_daemon_sets_utilization: self.ignore_daemonsets,
            scale_down_unneeded_duration: Some(encode_duration(self.unneeded)),
            scale_down_unready_duration: Some(encode_duration(self.unready)),
            max_node_provision_duration: Some(encode_duration(self.provision)),
        }
    }

    pub(crate) fn overridden_by(self, group: &GroupOptions) -> Self {
        Self {
            utilization: group
                .scale_down_utilization_threshold
                .unwrap_or(self.utilization),
            gpu_utilization: group
                .scale_down_gpu_utilization_threshold
                .unwrap_or(self.gpu_utilization),
            unneeded: group.scale_down_unneeded_time.unwrap_or(self.unneeded),
            unready: group.scale_down_unready_time.unwrap_or(self.unready),
            provision: group.max_node_provision_time.unwrap_or(self.provision),
            zero_or_max: self.zero_or_max,
            ignore_daemonsets: group
                .ignore_daemonsets_utilization
                .unwrap_or(self.ignore_daemonsets),
        }
    }

    pub(crate) fn changes_from(self, sent: Self) -> GroupOptions {
        fn changed<T: PartialEq>(now: T, sent: T) -> Option<T> {
            (now != sent).then_some(now)
        }
        let share = |now, sent| changed(now, sent).filter(|share| (0.0..=1.0).contains(share));
        let mut options = GroupOptions::default();
        options.scale_down_utilization_threshold = share(self.utilization, sent.utilization);
        options.scale_down_gpu_utilization_threshold =
            share(self.gpu_utilization, sent.gpu_utilization);
        options.scale_down_unneeded_time = changed(self.unneeded, sent.unneeded);
        options.scale_down_unready_time = changed(self.unready, sent.unready);
        options.max_node_provision_time = changed(self.provision, sent.provision);
        options.ignore_daemonsets_utilization =
            changed(self.ignore_daemonsets, sent.ignore_daemonsets);
        options
    }
}
