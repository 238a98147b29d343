//! Running counts of pods, since an `expect` asks for them after every change.

use std::collections::BTreeMap;

use super::PodState;

#[derive(Default)]
pub(super) struct Tallies {
    /// The scenario's pods, without those of DaemonSets.
    all: Tally,
    by_workload: BTreeMap<String, Tally>,
}

#[derive(Default)]
pub(super) struct Tally {
    pub(super) pending: u32,
    /// The number of Ready pods, by node.
    pub(super) ready: BTreeMap<String, u32>,
}

impl Tallies {
    pub(super) fn of(&self, workload: Option<&str>) -> Option<&Tally> {
        workload.map_or(Some(&self.all), |name| self.by_workload.get(name))
    }

    pub(super) fn add(&mut self, pod: &PodState) {
        self.change(pod, 1);
    }

    pub(super) fn remove(&mut self, pod: &PodState) {
        self.change(pod, -1);
    }

    fn change(&mut self, pod: &PodState, by: i32) {
        let Some(workload) = &pod.workload else {
            return;
        };
        let own = self.by_workload.entry(workload.clone()).or_default();
        for tally in [own]
            .into_iter()
            .chain((!pod.is_daemon).then_some(&mut self.all))
        {
            if pod.is_pending {
                tally.pending = tally.pending.saturating_add_signed(by);
            }
            if pod.is_ready
                && let Some(node) = pod.node.as_deref()
            {
                let ready = tally.ready.entry(node.into()).or_default();
                *ready = ready.saturating_add_signed(by);
            }
        }
    }
}
