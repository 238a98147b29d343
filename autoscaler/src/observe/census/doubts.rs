//! Requests to end an instance that no read shows yet, and that may still land.

use tokio::time::Instant;

use super::{Member, Status};
use crate::{
    observe::{
        cloud::{CloudGroup, GroupId},
        memory::{Memory, Progress, Removing},
    },
    settings::Settings,
};

/// Counts each Node that may be ending as being removed, until the cloud is found at rest after
/// every such request must have shown. Notes when the cloud should next be asked.
pub(super) fn keep_closed(
    (id, cloud): (&GroupId, &CloudGroup),
    members: &[Member],
    all: &mut Memory,
    settings: &Settings,
    now: Instant,
) {
    let Some(memory) = all.groups.get_mut(id) else {
        return;
    };
    let is_over = |shown_by: Instant| cloud.at_rest_at >= Some(shown_by);
    (memory.condemned).retain(|_, it| !it.shown_by.is_some_and(is_over));
    let mut open: Vec<_> = (memory.condemned.values().filter_map(|it| it.shown_by)).collect();
    for member in members.iter().filter(|it| it.status != Status::Leaving) {
        let Some(node) = member.node().filter(|node| node.is_ending) else {
            continue;
        };
        let Some(known) = all.nodes.get_mut(node.name()) else {
            continue;
        };
        let removal = all.removals.get(node.name());
        if removal.is_some_and(|removal| removal.progress == Progress::Running) {
            continue;
        }
        let shown_by = *(known.end_shown_by).get_or_insert(now + settings.benefit_of_doubt());
        if !is_over(shown_by) {
            open.push(shown_by);
            all.removals.entry(node.name().clone()).or_insert(Removing {
                group: id.clone(),
                drains: false,
                lowers_target: true,
                progress: Progress::Ended,
            });
        }
    }
    let increase = memory.request.and_then(|it| it.shown_by(settings));
    memory.ask_at_rest_from = open.into_iter().chain(increase).min();
}
