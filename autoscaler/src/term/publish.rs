//! Saying what the loop found.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Done, Term};
use crate::{
    act::events::Subject,
    decide::{Obstacle, Plan},
    observe::{
        census::{Census, Claim, Status},
        cluster::{Key, Stage, Store},
        memory::{Failure, Journal, is_within},
    },
    report::{Summary, Transitions, set_gauges},
};

/// An unchanged status is written this often, to show that its writer lives.
const HEARTBEAT: Duration = Duration::from_secs(60);

#[derive(Default)]
pub(super) struct Published {
    summary: Option<Summary>,
    /// `None` when the summary has changed since it was written.
    written_at: Option<Instant>,
    transitions: Transitions,
    /// What the ConfigMap is known to hold.
    pub(super) journal: Option<Journal>,
    is_writing: bool,
    /// What a dry run last said that it would do.
    pub(super) dry_run_lines: Vec<String>,
    /// The warnings that still stand, each with its reason.
    warnings: Vec<(&'static str, String)>,
    /// What each NodePool was last told.
    pub(super) pool_notes: Vec<(Key, String)>,
}

impl Published {
    pub(super) fn ended(&mut self, succeeded: bool) {
        self.is_writing = false;
        if !succeeded {
            self.written_at = None;
            self.journal = None;
        }
    }
}

/// Why machines that have no Node are not removed.
fn left_alone(census: &Census) -> Vec<(&'static str, String)> {
    let mut warnings = Vec::new();
    for group in &census.groups {
        let id = &group.id;
        if group.claim == Claim::Foreign {
            let message = format!("Group {id} is left alone: {}", Obstacle::Foreign);
            warnings.push(("GroupLeftAlone", message));
            continue;
        }
        for member in &group.members {
            if let (Status::Spared(why), Some(instance)) = (&member.status, &member.id) {
                let message = format!("Instance {instance} of {id} has no Node, and stays: {why}");
                warnings.push(("InstanceLeftAlone", message));
            }
        }
    }
    warnings
}

impl Term {
    /// Reports the failures that this census is the first to see.
    pub(super) fn announce_failures(&self, census: &Census) {
        let settings = &self.context.settings;
        for (id, failure) in &census.news {
            let reason = if failure.kind == Failure::TIMEOUT {
                "ScaleUpTimedOut"
            } else {
                "ScaleUpFailed"
            };
            self.events.warning(
                Subject::status(settings),
                reason,
                format!("Group {id} is backed off: {}", failure.message),
            );
            metrics::counter!("cluster_autoscaler_failed_scale_ups_total", "reason" => failure.kind).increment(1);
        }
    }

    pub(super) fn announce(&mut self, plan: &Plan, census: &Census, cluster: &Store) {
        if let Some(menu) = &census.menu {
            self.announce_pools(menu);
        }
        self.warn_of(left_alone(census));
        self.announce_failures(census);
        let settings = &self.context.settings;
        let mut explained = HashMap::new();
        for (pods, reasons) in &plan.unhelped {
            let reasons: Arc<str> = reasons.as_str().into();
            for pod in pods.iter().filter_map(|key| cluster.pod(key)) {
                if self.explained.get(&pod.key) != Some(&reasons) {
                    let message = format!("pod didn't trigger scale-up: {reasons}");
                    self.events
                        .normal(Subject::pod(pod), "NotTriggerScaleUp", message);
                }
                explained.insert(pod.key.clone(), reasons.clone());
            }
        }
        self.explained = explained;

        let summary = Summary::new(census, plan, settings);
        let unschedulable = cluster
            .waiting
            .values()
            .filter(|pod| pod.stage == Stage::Unschedulable)
            .count();
        set_gauges(&summary, unschedulable, &settings.reporting);
        let earlier = self.published.summary.as_ref();
        if !summary.is_healthy() && earlier.is_none_or(Summary::is_healthy) {
            self.events.warning(
                Subject::status(settings),
                "ClusterUnhealthy",
                "Too many nodes are unready to scale".to_owned(),
            );
        }
        if earlier != Some(&summary) {
            self.published.summary = Some(summary);
            self.published.written_at = None;
        }
    }

    /// Gives each of the standing warnings once, for as long as it stands.
    pub(super) fn warn_of(&mut self, standing: Vec<(&'static str, String)>) {
        for warning @ (reason, message) in &standing {
            if !self.published.warnings.contains(warning) {
                let subject = Subject::status(&self.context.settings);
                self.events.warning(subject, reason, message.clone());
            }
        }
        self.published.warnings = standing;
    }

    /// Writes the status and the journal, if either has changed or the heartbeat is due.
    pub(super) fn publish(&mut self, now: Instant) {
        let published = &mut self.published;
        if published.is_writing {
            return;
        }
        let Some(map) = &self.status_map else {
            return;
        };
        let summary = if is_within(published.written_at, HEARTBEAT, now) {
            None
        } else {
            published.summary.as_ref()
        };
        let status = summary.map(|summary| summary.render(&mut published.transitions));
        let journal = Some(Journal::of(&self.memory, &self.cloud))
            .filter(|journal| published.journal.as_ref() != Some(journal));
        if status.is_none() && journal.is_none() {
            return;
        }
        published.is_writing = true;
        published.written_at = if status.is_some() {
            Some(now)
        } else {
            published.written_at
        };
        published.journal = journal.clone().or(published.journal.take());
        let map = map.clone();
        self.jobs.push(Box::pin(async move {
            let mut succeeded = true;
            if let Some(journal) = journal {
                succeeded &= map.write_journal(&journal).await;
            }
            if let Some(status) = status {
                succeeded &= map.write_status(status).await;
            }
            Done::Published { succeeded }
        }));
    }
}
