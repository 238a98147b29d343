//! Ending a term as leader cleanly.

use std::time::Duration;

use futures::{StreamExt, future::join_all};
use tokio::time::timeout;

use super::Term;
use crate::{
    act,
    decide::Edit,
    names,
    observe::memory::{Journal, Outcome, Progress},
};

/// How long each of the two stages may take. With the Lease's release they fit in a pod's 30 s.
const GRACE: Duration = Duration::from_secs(10);

impl Term {
    /// Lets drains open their nodes and writes end, takes off the soft taints, and leaves the journal.
    pub(super) async fn wind_down(mut self) {
        let finish = async {
            while self.is_acting()
                && let Some(done) = self.jobs.next().await
            {
                self.absorb(done);
            }
        };
        if timeout(GRACE, finish).await.is_err() {
            tracing::warn!("stopping with a write under way; the next leader follows it up");
        }
        self.jobs.clear();
        let context = self.context.clone();
        let mut marked: Vec<_> = self.mirror.store().nodes.values().cloned().collect();
        marked.retain(|node| {
            let known = self.memory.nodes.get(node.name());
            !context.settings.dry_run
                && node.has_taint(names::CANDIDATE_TAINT)
                && known.is_some_and(|known| known.unneeded_since.is_some())
        });
        let unmark = |node| act::node::edit(&context, node, &Edit::Unmark);
        let journal = Journal::of(&self.memory, &self.cloud);
        // Before the first census, what the last leader left is still the truth.
        let map = if self.memory.has_counted {
            self.status_map
        } else {
            None
        };
        let tidy = async {
            if let Some(map) = map {
                map.write_journal(&journal).await;
            }
            join_all(marked.iter().map(|node| unmark(node))).await
        };
        let _ = timeout(GRACE, tidy).await;
    }

    fn is_acting(&self) -> bool {
        let memory = &self.memory;
        (memory.removals.values()).any(|removal| removal.progress == Progress::Running)
            || memory.nodes.values().any(|known| known.is_being_edited)
            || (memory.pools.launches.values()).any(|launch| launch.outcome == Outcome::Awaited)
            || memory.groups.values().any(|group| {
                group.repair == Some(Progress::Running)
                    || group
                        .request
                        .is_some_and(|it| it.outcome == Outcome::Awaited)
            })
    }
}
