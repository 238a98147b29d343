//! Counts up what a run comes to: cost, waits, unserved load and disruption.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use nodelab_judge::facts::Facts;
use nodelab_report::{Figures, Percentiles, Stuck, millis};

use super::{PodState, Story};

/// A run names this many stuck workloads, those that never ran first.
const MOST_STUCK: usize = 50;

/// What has happened to pods since the steps began.
#[derive(Default)]
pub(super) struct Harm {
    began_at: Duration,
    /// How long each pod waited, and its workload.
    waits: Vec<(Duration, Option<String>)>,
    pub(super) evictions: u32,
    pub(super) pods_lost: u32,
    /// The namespace and name of each workload of which a pod has run.
    has_run: BTreeSet<(String, String)>,
}

impl Harm {
    /// Takes in a change of a pod. `now` is `None` if it is on its way out.
    pub(super) fn follow(
        &mut self,
        at: Duration,
        before: Option<&PodState>,
        now: Option<&PodState>,
    ) {
        if let Some(since) = before.and_then(PodState::waiting_since)
            && now.is_none_or(|it| !it.is_pending)
        {
            let workload = before.and_then(|it| it.workload.clone());
            self.waits
                .push((at.saturating_sub(since.max(self.began_at)), workload));
        }
        if let Some(pod) = now.filter(|it| !it.is_pending && before.is_none_or(|it| it.is_pending))
        {
            (self.has_run).extend(
                pod.workload
                    .clone()
                    .map(|name| (pod.namespace.clone(), name)),
            );
        }
    }
}

impl Story {
    /// The figures count from here on, so that the setup has no part in them.
    pub(in crate::observer) fn begin_figures(&mut self, at: Duration) {
        let has_run = std::mem::take(&mut self.harm.has_run);
        self.harm = Harm {
            began_at: at,
            has_run,
            ..Harm::default()
        };
        self.recorder.forget_setup();
    }

    /// The figures as if the run ended at `now`, without the stuck workloads.
    pub(in crate::observer) fn figures(&self, facts: &Facts, now: Duration) -> Figures {
        let began_at = self.harm.began_at;
        let scale = facts.terms.time_scale.unwrap_or(1.0);
        let mut figures = Figures::default();
        figures.length_ms = millis(facts.terms.in_production(now.saturating_sub(began_at)));
        for (group, cost, hourly) in self.recorder.costs(began_at, now) {
            figures.cost_by_group.insert(group.into(), cost * scale);
            figures
                .final_hourly_cost_by_group
                .insert(group.into(), hourly);
        }
        let total = figures
            .cost_by_group
            .values()
            .fold(0.0, |sum, cost| sum + cost);
        figures.cost = self.recorder.knows_all_prices().then_some(total);

        let unended = self.pods.values().filter_map(|pod| {
            Some((
                now.saturating_sub(pod.waiting_since()?.max(began_at)),
                &pod.workload,
            ))
        });
        let ended = self
            .harm
            .waits
            .iter()
            .map(|(wait, workload)| (*wait, workload));
        let waits = ended.chain(unended);
        figures.longest_waiting = waits
            .clone()
            .max()
            .and_then(|(_, workload)| workload.clone());
        for (wait, _) in waits {
            let seconds = facts.terms.in_production(wait).as_secs_f64().round() as u64;
            *figures.waits.entry(seconds).or_default() += 1;
        }
        figures.wait_seconds = Percentiles::of_counts(&figures.waits);
        figures.unserved_percent = self.demand.unserved_percent();
        figures.evictions = self.harm.evictions;
        figures.pods_lost = self.harm.pods_lost;
        figures
    }

    pub(in crate::observer) fn stuck(&self, facts: &Facts) -> Vec<Stuck> {
        let mut by_workload = BTreeMap::<_, Vec<_>>::new();
        for (uid, told) in self
            .pods
            .iter()
            .filter(|(_, it)| it.is_pending && it.node.is_none())
        {
            let (Some(name), Some(pod)) = (&told.workload, facts.pods.get(uid)) else {
                continue;
            };
            let key = (told.namespace.clone(), name.clone());
            let has_run = self.harm.has_run.contains(&key);
            // An expendable pod is there to be pushed out, and a DaemonSet's belongs to one node.
            if pod.is_workload || !has_run {
                by_workload
                    .entry((has_run, key))
                    .or_default()
                    .push((pod, told));
            }
        }
        let chosen: Vec<_> = by_workload.iter().take(MOST_STUCK).collect();
        let shapes: Vec<_> = chosen.iter().map(|(_, pods)| &pods[0].0.shape).collect();
        let described = chosen.into_iter().zip(facts.obstacles(&shapes));
        let described = described.map(|(((has_run, (namespace, name)), pods), groups)| {
            let mut stuck = Stuck::default();
            let (pod, told) = pods[0];
            stuck.workload = format!("{namespace}/{name}");
            stuck.never_ran = !has_run;
            stuck.pending = pods.len() as u32;
            stuck.pod = pod.shape.name().into();
            stuck.reason =
                (told.refusal.clone()).unwrap_or("nothing, as it has not looked at it".into());
            stuck.groups = groups;
            stuck
        });
        described.collect()
    }
}
