//! Makes a CronJob's Jobs when they are due, and clears old ones away.

use std::sync::Arc;

use jiff::Timestamp;
use nodelab_objects::Schedule;
use serde_json::{Value, json};

use super::{Agenda, Task, job::end_of, template};
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::rules::Deletion;
use crate::embedded::store::{Kind, Object, Store};

pub(super) fn sync(store: &mut Store, object: &Object, agenda: &mut Agenda) -> Result<()> {
    let cron = object.value();
    let now = store.clock.now();
    let mut active = forget_old_jobs(store, object, &cron)?;
    let schedule = Schedule::parse(
        cron.text("spec.schedule"),
        cron.at("spec.timeZone").as_str(),
    );
    let is_suspended = cron.at("spec.suspend") == true;
    let schedule = if is_suspended { None } else { schedule.ok() };
    if let Some(next) = schedule.as_ref().and_then(|it| it.next_after(now)) {
        agenda.add_at(
            store.clock.instant_of(next),
            Task::Workload(Kind::CRON_JOB, object.key.clone()),
        );
    }
    let policy = cron.text("spec.concurrencyPolicy");
    let due = if policy == "Forbid" && !active.is_empty() {
        None
    } else {
        schedule.and_then(|schedule| latest_missed(&cron, &schedule, now))
    };
    if let Some(due) = due {
        if policy == "Replace" {
            for job in active.drain(..) {
                remove(store, &job)?;
            }
        }
        active.push(store.create_own(Kind::JOB, job_of(&cron, due))?);
    }
    let reference = |job: &Arc<Object>| json!({"apiVersion": "batch/v1", "kind": "Job", "namespace": job.key.namespace, "name": job.key.name, "uid": job.uid});
    let written = store.edit(Kind::CRON_JOB, &object.key, |cron, _| {
        cron.set_list("status.active", active.iter().map(reference).collect());
        if let Some(due) = due {
            cron.set("status.lastScheduleTime", due.to_string());
        }
    });
    written.map(drop)
}

/// Keeps as many finished Jobs as the limits say, and returns those that still run.
fn forget_old_jobs(store: &mut Store, object: &Object, cron: &Value) -> Result<Vec<Arc<Object>>> {
    let mut jobs = store.controlled_by(object, Kind::JOB);
    jobs.sort_by_key(|job| std::cmp::Reverse(job.born));
    let mut room_for_complete = cron.int("spec.successfulJobsHistoryLimit");
    let mut room_for_failed = cron.int("spec.failedJobsHistoryLimit");
    let mut active = Vec::new();
    for job in jobs {
        let room = match end_of(&job.value()).map(|end| end["type"] == "Complete") {
            Some(true) => &mut room_for_complete,
            Some(false) => &mut room_for_failed,
            None => {
                active.push(job);
                continue;
            }
        };
        *room -= 1;
        if *room < 0 {
            remove(store, &job)?;
        }
    }
    Ok(active)
}

/// Returns the time of the latest overdue run, unless it is past its deadline. Earlier overdue runs
/// are skipped.
fn latest_missed(cron: &Value, schedule: &Schedule, now: Timestamp) -> Option<Timestamp> {
    let time = |path| cron.text(path).parse::<Timestamp>().ok();
    let since = time("status.lastScheduleTime").max(time("metadata.creationTimestamp"))?;
    let runs = std::iter::successors(schedule.next_after(since), |run| schedule.next_after(*run));
    let latest = runs.take_while(|run| *run <= now).last()?;
    let deadline = cron.at("spec.startingDeadlineSeconds").as_i64();
    deadline
        .is_none_or(|seconds| now.as_second() - latest.as_second() <= seconds)
        .then_some(latest)
}

fn job_of(cron: &Value, due: Timestamp) -> Value {
    let mut job = cron.at("spec.jobTemplate").clone();
    job.set(
        "metadata.name",
        format!("{}-{}", cron.text("metadata.name"), due.as_second() / 60),
    );
    job.set("metadata.namespace", cron.text("metadata.namespace"));
    job.set("metadata.ownerReferences", template::owner_references(cron));
    job
}

fn remove(store: &mut Store, job: &Object) -> Result<()> {
    store
        .delete(Kind::JOB, &job.key, &Deletion::default())
        .map(drop)
}
