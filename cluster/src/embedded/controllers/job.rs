//! Runs a Job's pods until enough have succeeded, too many have failed or its time is up.

use std::collections::HashMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::{Agenda, Task, template};
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::rules::Deletion;
use crate::embedded::store::{Change, Kind, Object, Phase, Store};

/// Counted as pods finish, since finished pods can be deleted.
#[derive(Clone, Copy, Default)]
struct Outcomes {
    succeeded: i64,
    failed: i64,
}

#[derive(Default)]
pub(super) struct Jobs(HashMap<Arc<str>, Outcomes>);

impl Jobs {
    pub(super) fn observe(&mut self, store: &Store, change: &Change) {
        let object = &change.object;
        if change.kind == Kind::JOB && change.deleted {
            self.0.remove(&object.uid);
        }
        if object.phase.is_finished()
            && change
                .before
                .as_ref()
                .is_some_and(|before| before.is_active())
            && let Some(job) = object
                .controller()
                .filter(|owner| &*owner.kind == "Job" && store.has_uid(&owner.uid))
        {
            let outcomes = self.0.entry(job.uid.clone()).or_default();
            outcomes.succeeded += i64::from(object.phase == Phase::Succeeded);
            outcomes.failed += i64::from(object.phase == Phase::Failed);
        }
    }

    pub(super) fn sync(
        &self,
        store: &mut Store,
        object: &Object,
        agenda: &mut Agenda,
    ) -> Result<()> {
        let job = object.value();
        let clock = store.clock;
        let mut has_passed = |since: &str, limit: &str| {
            let Some(time) = time_after(since, job.at(limit)) else {
                return false;
            };
            if time > clock.now() {
                agenda.add_at(
                    clock.instant_of(time),
                    Task::Workload(Kind::JOB, object.key.clone()),
                );
            }
            time <= clock.now()
        };
        let end = end_of(&job);
        if end.is_some_and(|end| {
            has_passed(
                end.text("lastTransitionTime"),
                "spec.ttlSecondsAfterFinished",
            )
        }) {
            return store
                .delete(Kind::JOB, &object.key, &Deletion::default())
                .map(drop);
        }
        let is_suspended = job.at("spec.suspend") == true;
        let started = job
            .at("status.startTime")
            .as_str()
            .map_or_else(|| clock.stamp(), str::to_owned);
        let is_late =
            end.is_none() && !is_suspended && has_passed(&started, "spec.activeDeadlineSeconds");
        let Outcomes { succeeded, failed } = self.0.get(&object.uid).copied().unwrap_or_default();
        let active = store.tally(object).active;
        // Without a number of completions, the first success lets the others run out.
        let remaining = match job.at("spec.completions").as_i64() {
            Some(completions) => completions - succeeded,
            None if succeeded > 0 => active,
            None => i64::MAX,
        };
        let gave_up = failed > job.int("spec.backoffLimit");
        let stopped = gave_up || is_late || is_suspended || end.is_some();
        let wanted = if stopped {
            0
        } else {
            job.int("spec.parallelism").min(remaining).max(0)
        };
        let resized = template::resize(store, object, &job, wanted);
        let pods = store.tally(object);
        let has_ended = end.is_some();
        let written = store.edit(Kind::JOB, &object.key, |job, now| {
            // The deadline starts anew when a suspended Job resumes.
            job.set("status.startTime", (!is_suspended).then_some(started));
            job.set_count("status.active", pods.active);
            job.set("status.ready", pods.ready);
            job.set_count("status.succeeded", succeeded);
            job.set_count("status.failed", failed);
            if has_ended {
                return;
            }
            if is_late {
                job.set_condition(
                    "Failed",
                    true,
                    "DeadlineExceeded",
                    "Job was active longer than specified deadline",
                    now,
                );
            } else if gave_up {
                job.set_condition(
                    "Failed",
                    true,
                    "BackoffLimitExceeded",
                    "Job has reached the specified backoff limit",
                    now,
                );
            } else if remaining <= 0 {
                job.set_default("status.completionTime", now);
                job.set_condition(
                    "Complete",
                    true,
                    "CompletionsReached",
                    "Reached expected number of succeeded pods",
                    now,
                );
            }
        })?;
        if !has_ended && end_of(&written.value()).is_some() {
            agenda.add(Task::Workload(Kind::JOB, object.key.clone()));
        }
        resized
    }
}

/// The condition that says that a Job is over.
pub(super) fn end_of(job: &Value) -> Option<&Value> {
    ["Complete", "Failed"]
        .map(|kind| job.condition(kind))
        .into_iter()
        .find(|it| it["status"] == "True")
}

fn time_after(start: &str, seconds: &Value) -> Option<Timestamp> {
    let start: Timestamp = start.parse().ok()?;
    start
        .checked_add(SignedDuration::from_secs(seconds.as_i64()?))
        .ok()
}
