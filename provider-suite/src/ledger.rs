//! Reads what a provider did out of the mock's ledger.

use std::{collections::BTreeSet, time::Duration};

use nodelab_mock_cloud::{
    Phase,
    ledger::{self, Cause, Entry},
};
use tokio::time::Instant;

use crate::{Event, Record};

/// The requests in a ledger and their effects.
pub(super) fn history(entries: &[Entry], began: Instant) -> Vec<Record> {
    let in_a_window: BTreeSet<_> = entries
        .iter()
        .filter_map(|entry| match entry.event {
            ledger::Event::Window { request, .. } => Some(request),
            _ => None,
        })
        .collect();
    let is_to_blame =
        |cause: &Cause| matches!(cause, Cause::Request { seq, .. } if !in_a_window.contains(seq));
    let translate = |entry: &Entry| {
        let event = match entry.event.clone() {
            ledger::Event::Request {
                operation,
                class,
                retry_after_ms,
                ..
            } => Event::Request {
                operation,
                class,
                retry_after: retry_after_ms.map(Duration::from_millis),
            },
            ledger::Event::Target {
                group,
                from,
                to,
                cause,
                ..
            } if is_to_blame(&cause) => Event::Resized { group, from, to },
            ledger::Event::Instance {
                group,
                provider_id,
                from: Some(Phase::Running | Phase::Stopped | Phase::Standby | Phase::Warm),
                to: Phase::Terminating,
                cause,
                ..
            } if is_to_blame(&cause) => Event::Ended {
                group,
                id: provider_id.into(),
            },
            ledger::Event::Window { group, name, .. } => Event::Window { group, name },
            _ => return None,
        };
        Some(Record {
            at: began + entry.at(),
            event,
        })
    };
    entries.iter().filter_map(translate).collect()
}
