//! What one loop hands to the next. All times are first sightings on tokio's clock.

mod backoff;
mod churn;
mod journal;
mod learning;
mod pools;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::{Arc, atomic::AtomicBool},
    time::Duration,
};

use nodelab_provider_api::{Instance, InstanceId};
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

pub(crate) use backoff::{Backoff, Failure, Pause};
pub(crate) use churn::{Moves, Restraint};
pub(crate) use journal::Journal;
pub(crate) use learning::Learning;
pub(crate) use pools::{Launching, PoolsMemory, Swap};

use crate::{
    observe::{cloud::GroupId, cluster::Key},
    settings::Settings,
};

/// Whether `moment` was less than `span` ago.
pub(crate) fn is_within(moment: Option<Instant>, span: Duration, now: Instant) -> bool {
    moment.is_some_and(|moment| now - moment < span)
}

/// Stands for all the machines of the pools, where a group's id is expected.
pub(crate) const CATALOGUE: &str = "catalogue";

#[derive(Debug, Default)]
pub(crate) struct Memory {
    pub(crate) standings: BTreeMap<GroupId, Standing>,
    pub(crate) groups: BTreeMap<GroupId, GroupMemory>,
    pub(crate) nodes: HashMap<Key, NodeMemory>,
    pub(crate) removals: BTreeMap<Key, Removing>,
    /// The group whose new node each pending pod was meant for, so that the next loop packs the
    /// same way and finds nothing left over.
    pub(crate) intended: HashMap<Key, GroupId>,
    /// False until the first census; what it finds was there before us.
    pub(crate) has_counted: bool,
    /// What the last leader left, until each group is first read.
    pub(crate) inherited: Journal,
    pub(crate) pools: PoolsMemory,
    pub(crate) moves: Moves,
}

impl Memory {
    /// Starts from what the last leader left.
    pub(crate) fn inheriting(mut journal: Journal) -> Self {
        Self {
            standings: journal.take_standings(),
            inherited: journal,
            ..Self::default()
        }
    }

    /// Whether machines that we asked for, or the last leader did, may be yet to show.
    pub(crate) fn is_ordering(&self, scope: &str) -> bool {
        let request = self.groups.get(scope).and_then(|group| group.request);
        request.is_some() || self.inherited.has_request(scope) || !self.pools.launches.is_empty()
    }

    /// Whether some drain is only waiting for its time.
    pub(crate) fn restrains_drains(&self, now: Instant) -> bool {
        self.moves.holds_any(now) || self.nodes.values().any(|it| it.failed_drains.holds(now))
    }

    pub(crate) fn note_order(&mut self, scope: &str) {
        let standing = self.standings.entry(scope.into()).or_default();
        *standing = Standing::Ordered.max(*standing);
    }
}

/// What has been seen of whose a group is, from the weakest evidence to the strongest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Standing {
    #[default]
    Unknown,
    /// It once had no running machine, so all that it has now were launched as we watched.
    Watched,
    /// We have grown it since.
    Ordered,
    /// One of its machines has been a Node of this cluster.
    Proven,
}

/// An instance that we are ending. If it registers after all, or anew, that Node is closed.
#[derive(Debug)]
pub(crate) struct Condemned {
    /// Set as the request leaves. Until then a Node that registers stops the request instead.
    pub(crate) is_sent: Arc<AtomicBool>,
    /// When reads must show the request, if the cloud is at rest. `None` until the call has ended.
    pub(crate) shown_by: Option<Instant>,
    /// The uid of the Node that it had, which its removal closes and opens. A cloud that makes the
    /// instance again under its name brings another, which the request would end as well.
    pub(crate) drained: Option<String>,
}

impl Condemned {
    /// The name that an instance keeps even if its id changes as it starts.
    pub(crate) fn key(instance: &Instance) -> Option<InstanceId> {
        (instance.cloud_name.as_deref().map(InstanceId::from)).or_else(|| instance.id.clone())
    }
}

/// The machine behind a ready Node.
#[derive(Debug)]
pub(crate) struct Host {
    pub(crate) group: GroupId,
    pub(crate) instance: InstanceId,
    pub(crate) incarnation: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct GroupMemory {
    /// Running instances whose Node was deleted while it was ready, with their incarnations.
    pub(crate) orphans: BTreeMap<InstanceId, Option<u64>>,
    /// The instances that have had a Node.
    pub(crate) joined: BTreeSet<InstanceId>,
    /// When it was last seen with a target of 0.
    pub(crate) empty_at: Option<Instant>,
    /// By [`Condemned::key`].
    pub(crate) condemned: BTreeMap<InstanceId, Condemned>,
    /// The time from which finding the cloud at rest would settle whether an unconfirmed write happened.
    pub(crate) ask_at_rest_from: Option<Instant>,
    pub(crate) backoff: Backoff,
    pub(crate) growth_pause: Pause,
    pub(crate) repair_pause: Pause,
    pub(crate) request: Option<Request>,
    pub(crate) repair: Option<Progress>,
    pub(crate) learning: Learning,
    /// Since when each named instance has had no Node.
    pub(crate) nodeless: BTreeMap<InstanceId, Instant>,
    /// Since when each place without an instance has been waiting, oldest first.
    pub(crate) unnamed: VecDeque<Instant>,
    /// How many members had failed at the last census; only a rise is news.
    pub(crate) failed_members: usize,
    pub(crate) knows_of_undone_increase: bool,
    /// Whether pods went without a node because the group or the cluster was full.
    pub(crate) is_starved: bool,
    pub(crate) grown_at: Option<Instant>,
    pub(crate) shrunk_at: Option<Instant>,
    pub(crate) shrink_failed_at: Option<Instant>,
    pub(crate) relaunched_at: Option<Instant>,
}

/// An increase, from the decision until its nodes arrive.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Request {
    pub(crate) target: u32,
    pub(crate) outcome: Outcome,
    pub(crate) since: Instant,
}

impl Request {
    /// For one whose outcome is unknown, when reads must show it if the cloud is at rest.
    pub(crate) fn shown_by(&self, settings: &Settings) -> Option<Instant> {
        (self.outcome == Outcome::Unknown).then(|| self.since + settings.benefit_of_doubt())
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Outcome {
    Awaited,
    Accepted,
    /// The reply was lost, or an earlier leader sent it.
    Unknown,
    /// A read has shown it.
    Confirmed,
}

/// A write that the census may not show yet.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Progress {
    Running,
    Ended,
}

#[derive(Debug)]
pub(crate) struct Removing {
    pub(crate) group: GroupId,
    pub(crate) drains: bool,
    pub(crate) lowers_target: bool,
    pub(crate) progress: Progress,
}

#[derive(Debug)]
pub(crate) struct NodeMemory {
    pub(crate) uid: String,
    pub(crate) first_seen: Instant,
    /// Whether we watched it start, so that it shows what its group makes today.
    pub(crate) is_new: bool,
    /// Whether it was there before us, so that someone may have changed it by hand.
    pub(crate) is_preexisting: bool,
    pub(crate) has_started: bool,
    pub(crate) has_taught: bool,
    /// Whether an earlier leader had begun to remove it.
    pub(crate) is_half_removed: bool,
    /// When reads must show a request to end its instance, if the cloud is at rest.
    pub(crate) end_shown_by: Option<Instant>,
    pub(crate) host: Option<Host>,
    /// Whether a change to its taints is under way.
    pub(crate) is_being_edited: bool,
    pub(crate) unneeded_since: Option<Instant>,
    pub(crate) failed_drains: Restraint,
    /// When, and at which version of the store, its pods last fitted nowhere else.
    pub(crate) cramped: Option<(Instant, u64)>,
    /// For a ready node of a pool, a fingerprint of its workload.
    pub(crate) workload: Option<u64>,
    pub(crate) workload_changed_at: Instant,
}

impl NodeMemory {
    /// A node that is about to start.
    pub(crate) fn newborn(uid: &str, now: Instant) -> Self {
        Self {
            uid: uid.to_owned(),
            first_seen: now,
            is_new: true,
            is_preexisting: false,
            has_started: false,
            has_taught: false,
            is_half_removed: false,
            end_shown_by: None,
            host: None,
            is_being_edited: false,
            unneeded_since: None,
            failed_drains: Restraint::default(),
            cramped: None,
            workload: None,
            workload_changed_at: now,
        }
    }
}
