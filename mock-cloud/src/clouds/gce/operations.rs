//! Writes, their request ids and the operations that they return.

use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    names,
    wire::{self, Reply, Request},
};
use crate::{
    ledger::Cause,
    world::{Fleet, Progress, Refusal, World},
};

const KEPT: usize = 2000;

/// What a write did.
#[derive(Debug)]
pub(super) enum Effect {
    Done,
    /// The write started this operation in the world.
    Started(u64),
    /// The write is accepted and fails at once, with this status, code and message.
    Fails(u16, &'static str, String),
}

#[derive(Debug)]
pub(super) struct Record {
    scope: String,
    operation_type: String,
    target_link: String,
    request_id: Option<String>,
    at: Duration,
    effect: Effect,
}

/// Whether an operation of the world has taken effect; `None` while that is open.
pub(super) fn took_effect(fleet: &Fleet, id: u64) -> Option<bool> {
    match fleet
        .operations
        .get(&id)
        .map(|operation| operation.progress)
    {
        Some(Progress::Queued | Progress::Doomed) => None,
        Some(Progress::Failed | Progress::Superseded) => Some(false),
        _ => Some(true),
    }
}

impl Request<'_> {
    /// Serves a write to a resource. A request id that was seen before gets the first answer.
    pub(super) async fn write(
        &self,
        target_link: String,
        change: impl FnOnce(&mut World, &Cause) -> Result<Effect, Refusal>,
    ) -> Reply {
        let write = |world: &mut World, cause: &Cause| {
            let request_id = self.parameter("requestId");
            if let Some(id) = request_id {
                if !Uuid::try_parse(id).is_ok_and(|id| !id.is_nil()) {
                    return Err(wire::invalid("requestId", id, "Must be a non-zero UUID"));
                }
                let mut earlier = world.fleet.gce().operations.iter();
                if let Some((number, record)) = earlier.rfind(|(_, record)| {
                    record.request_id.as_deref() == request_id && record.target_link == target_link
                }) {
                    return Ok(self.render(*number, record, Some(&world.fleet)));
                }
            }
            let method = self.call.operation.rsplit(':').next().unwrap_or_default();
            let record = Record {
                scope: self.scope.to_string(),
                operation_type: match method {
                    "insert" | "delete" | "patch" => method.to_owned(),
                    _ => format!("compute.instanceGroupManagers.{method}"),
                },
                target_link,
                request_id: request_id.map(str::to_owned),
                at: world.now(),
                effect: change(world, cause)?,
            };
            let records = &mut world.fleet.gce_mut().operations;
            let number = records.last_key_value().map_or(1, |(last, _)| last + 1);
            let reply = self.render(number, &record, None);
            records.insert(number, Arc::new(record));
            if records.len() > KEPT {
                records.pop_first();
            }
            Ok(reply)
        };
        self.mock.write(self.call.clone(), write).await
    }

    /// Renders an operation. Without a fleet it shows as running, as in the reply to the write itself. `DONE`
    /// means that the work is scheduled: a VM that fails shows on its group.
    fn render(&self, number: u64, record: &Record, fleet: Option<&Fleet>) -> Value {
        let name = format!("operation-{number}");
        let time = |at| self.mock.timestamp(at).to_string();
        let mut operation = json!({
            "kind": "compute#operation",
            "id": names::numeric_id(&name, 0).to_string(),
            "name": name,
            "operationType": record.operation_type,
            "targetLink": record.target_link,
            "targetId": names::numeric_id(&record.target_link, 0).to_string(),
            "status": "RUNNING",
            "progress": 0,
            "user": format!("autoscaler@{}.iam.gserviceaccount.com", super::PROJECT),
            "insertTime": time(record.at),
            "startTime": time(record.at),
            "selfLink": self.scope.link("operations", &name),
        });
        self.scope.stamp(&mut operation);
        if let Some(id) = &record.request_id {
            operation["clientOperationId"] = id.as_str().into();
        }
        let Some(fleet) = fleet else {
            return operation;
        };
        let mut ended = record.at;
        let failure = match &record.effect {
            Effect::Done => None,
            Effect::Fails(status, code, message) => Some((*status, *code, message.as_str())),
            Effect::Started(id) => match took_effect(fleet, *id) {
                None => return operation,
                Some(true) => None,
                Some(false) => {
                    ended = fleet
                        .operations
                        .get(id)
                        .and_then(|op| op.ended_at)
                        .unwrap_or(ended);
                    Some((503, "INTERNAL_ERROR", "Internal error. Please try again."))
                }
            },
        };
        operation["status"] = "DONE".into();
        operation["progress"] = 100.into();
        operation["endTime"] = time(ended).into();
        if let Some((status, code, message)) = failure {
            let phrase = http::StatusCode::from_u16(status)
                .ok()
                .and_then(|s| s.canonical_reason());
            operation["error"] = json!({ "errors": [{ "code": code, "message": message }] });
            operation["httpErrorStatusCode"] = status.into();
            operation["httpErrorMessage"] = phrase.unwrap_or_default().to_uppercase().into();
        }
        operation
    }
}

fn look_up(request: &Request<'_>, fleet: &Fleet, name: &str) -> Reply {
    let number = name
        .strip_prefix("operation-")
        .and_then(|number| number.parse().ok());
    let found = number.and_then(|number| fleet.gce().operations.get_key_value(&number));
    let (number, record) = found
        .filter(|(_, record)| record.scope == request.scope.to_string())
        .ok_or_else(|| wire::not_found(&request.scope.path("operations", name)))?;
    Ok(request.render(*number, record, Some(fleet)))
}

/// An operation is never stale: its name comes from the write itself.
pub(super) async fn get(request: &Request<'_>, name: &str) -> Reply {
    let read = |world: &mut World, _: &Cause| look_up(request, &world.fleet, name);
    request.mock.write(request.call.clone(), read).await
}

/// Lists operations. The filter may be one term on `status`.
pub(super) async fn list(request: &Request<'_>) -> Reply {
    let view = |fleet: &Fleet, _: &World| {
        let scope = request.scope.to_string();
        let passes = request.filter("status")?;
        let is_open = |record: &Record| matches!(record.effect, Effect::Started(id) if took_effect(fleet, id).is_none());
        let listed = (fleet.gce().operations.iter())
            .filter(|(_, record)| record.scope == scope)
            .filter(|(_, record)| passes(if is_open(record) { "RUNNING" } else { "DONE" }))
            .map(|(number, record)| (format!("operation-{number}"), (*number, record)));
        request.list_filtered("operationList", listed, |(number, record)| {
            request.render(number, record, Some(fleet))
        })
    };
    request.read(view).await
}

/// Answers when the operation is done, or after two minutes of production time.
pub(super) async fn wait(request: &Request<'_>, name: &str) -> Reply {
    let mut operation = get(request, name).await?;
    let beat = request.mock.with_world(|world| world.beat());
    let deadline = Instant::now() + beat * 60;
    while operation["status"] != "DONE" && Instant::now() < deadline {
        sleep(beat).await;
        operation = request
            .mock
            .with_world(|world| look_up(request, &world.fleet, name))?;
    }
    Ok(operation)
}
