//! Guards against acting on an out-of-date view of the cluster.

use tokio::time::{Instant, timeout};

use super::Term;
use crate::{decide::Plan, observe::cluster::Store};

/// A longer pause between two steps, in scans, may hide a time when a node was needed.
const LONGEST_GAP: u32 = 3;
/// How many scans a reading of the cloud may wait for the cluster's lists.
const LONGEST_LISTING: u32 = 2;

/// The last step, and what had been seen by then.
pub(super) struct Sight {
    at: Instant,
    version: u64,
    outages: u64,
}

impl Term {
    /// Takes a step. A watch can lag without a sign, so a plan that launches or ends machines is
    /// made again from new lists. Returns false if those are still on their way.
    pub(super) async fn step_surely(&mut self, has_listed: bool) -> bool {
        let mirror = self.mirror.clone();
        let is_sure = has_listed || self.context.settings.dry_run || mirror.was_listed_lately();
        if self.step(&mirror.store(), is_sure) {
            return true;
        }
        mirror.list_again();
        let patience = (self.context.settings.scan_interval).saturating_mul(LONGEST_LISTING);
        let listed = (self.alongside(timeout(patience, mirror.until_current()))).await;
        listed.is_ok() && self.step(&mirror.store(), true)
    }

    /// Whether a lagging watch would do harm now. It could also hide the Node of a condemned
    /// instance, which must be closed.
    pub(super) fn needs_fresh_lists(&self, plan: &Plan) -> bool {
        let mut condemned = (self.memory.groups.values()).flat_map(|it| it.condemned.values());
        // A drain can take long, and reads its own Node afresh.
        plan.changes_machines() || condemned.any(|it| it.drained.is_none() || it.shown_by.is_some())
    }

    /// Starts every node's wait again after a gap in which the cluster changed, or may have.
    pub(super) fn discount_gap(&mut self, cluster: &Store, now: Instant) {
        let version = cluster.version;
        let outages = self.mirror.outages();
        let sight = Sight {
            at: now,
            version,
            outages,
        };
        let longest = (self.context.settings.scan_interval).saturating_mul(LONGEST_GAP);
        let is_in_doubt = self.sight.replace(sight).is_some_and(|last| {
            now - last.at > longest && (last.version, last.outages) != (version, outages)
        });
        if is_in_doubt {
            self.calm_at = None;
            for known in self.memory.nodes.values_mut() {
                known.unneeded_since = None;
                known.workload_changed_at = now;
            }
        }
    }
}
