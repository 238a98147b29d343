//! Runs a Job's pods until enough have succeeded or too many have failed.

use std::collections::HashMap;
use std::sync::Arc;

use super::template;
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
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

    pub(super) fn sync(&self, store: &mut Store, object: &Object) -> Result<()> {
        let job = object.value();
        let Outcomes { succeeded, failed } = self.0.get(&object.uid).copied().unwrap_or_default();
        let active = store.tally(object).active;
        // Without a number of completions, the first success lets the others run out.
        let remaining = match job.at("spec.completions").as_i64() {
            Some(completions) => completions - succeeded,
            None if succeeded > 0 => active,
            None => i64::MAX,
        };
        let gave_up = failed > job.int("spec.backoffLimit");
        let stopped = gave_up || job.at("spec.suspend") == true;
        let wanted = if stopped {
            0
        } else {
            job.int("spec.parallelism").min(remaining).max(0)
        };
        let resized = template::resize(store, object, &job, wanted);
        let pods = store.tally(object);
        store.edit(Kind::JOB, &object.key, |job, now| {
            job.set_default("status.startTime", now);
            job.set_count("status.active", pods.active);
            job.set("status.ready", pods.ready);
            job.set_count("status.succeeded", succeeded);
            job.set_count("status.failed", failed);
            if gave_up {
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
        resized
    }
}
