//! What a core could have seen when it acted. A deed is tried against the present first, and then
//! against ever older views, each of which is an excuse.

use std::time::Duration;

use super::{Excuse, Excuses};
use crate::facts::Facts;

const SCANS_BEHIND: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct View {
    /// Changes from this time on may have gone unseen.
    pub(crate) since: Duration,
    /// Whether changes that raced with the write may have gone unseen too.
    pub(crate) is_raced: bool,
    /// The time from which the requests of other replicas may have gone unseen.
    pub(crate) others_hidden_from: Option<Duration>,
}

impl View {
    /// The widest view that any excuse gives.
    pub(crate) fn oldest(facts: &Facts, at: Duration) -> Self {
        let all = Self::all(facts, at);
        all[all.len() - 1].1
    }

    fn all(facts: &Facts, at: Duration) -> Vec<(Option<Excuse>, Self)> {
        let terms = &facts.terms;
        let lag = facts.terms.lag();
        let behind = terms.scan * SCANS_BEHIND + lag;
        let oldest = at.saturating_sub(behind + terms.provision / 2);
        let cloud = facts.slow_cloud.union(&facts.stale_cloud);
        let mut view = Self {
            since: at.saturating_sub(lag),
            is_raced: false,
            others_hidden_from: None,
        };
        let mut all = vec![(None, view)];
        view.is_raced = true;
        all.push((Some(Excuse::WriteRace), view));
        view.since = at.saturating_sub(behind);
        all.push((Some(Excuse::RecentChange), view));
        view.since = cloud.go_back(at, behind).max(oldest);
        all.push((Some(Excuse::SlowCloud), view));
        view.since = (cloud.union(&facts.stale_cluster).go_back(at, behind)).max(oldest);
        all.push((Some(Excuse::StaleCluster), view));
        view.others_hidden_from = facts.stale_cloud.first_reaching(view.since);
        all.push((Some(Excuse::HiddenLaunch), view));
        all.dedup_by_key(|(_, view)| *view);
        all
    }
}

impl Excuses {
    /// Returns the harm of a deed that was asked for `at` this time, as the oldest view shows it. Returns
    /// `None` if the deed is harmless in some view, and counts that view's excuse.
    pub(crate) fn in_every_view<T>(
        &mut self,
        facts: &Facts,
        at: Duration,
        mut harm: impl FnMut(&View) -> Option<T>,
    ) -> Option<T> {
        let mut found = None;
        for (excuse, view) in View::all(facts, at) {
            found = harm(&view);
            if found.is_none() {
                self.used.extend(excuse);
                break;
            }
        }
        found
    }

    /// Whether a fault kept the core from looking at some time between these two.
    pub(crate) fn was_blind(&mut self, facts: &Facts, from: Duration, until: Duration) -> bool {
        let overlaps = |start: Option<Duration>| start.is_some_and(|start| start <= until);
        let slow_cloud = overlaps(facts.slow_cloud.first_reaching(from));
        let stale_cluster = overlaps(facts.stale_cluster.first_reaching(from));
        self.grant(Excuse::SlowCloud, slow_cloud) || self.grant(Excuse::StaleCluster, stale_cluster)
    }
}
