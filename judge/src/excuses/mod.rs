//! Why a deed that looks like harm may be none of the core's fault. There is no other way out.
//!
//! `views` has the excuses for what a core could not have seen, and `allowances` those that are spent.
//! `losses` has the two for a lost pod.

mod allowances;
mod losses;
mod views;

use std::collections::{BTreeMap, BTreeSet};

use allowances::Allowances;
pub(crate) use views::View;

use crate::invariant::named;

named! {
    /// A reason why a deed breaks no invariant. Each use is counted in the result.
    Excuse {
        /// Someone else changed the group between a read and the write that followed it, or while
        /// the write was stuck, and the cloud's API has no way to make a write depend on that. It is judged against the group
        /// as its sender saw it. An instance that it ends is excused only if the write set a size
        /// that would have ended none, and never if it was named.
        WriteRace = "write-race",
        /// A core decides on what it saw in its last loops. Growth, the room for a drain and a
        /// pool's budgets may go by the cluster and the groups' rules as they were up to three
        /// scans ago. It never covers a lost pod.
        RecentChange = "recent-change",
        /// While a fault refuses or holds up calls to the cloud, or hides changes from its reads,
        /// those three scans do not run, for at most half a provisioning timeout. It covers the
        /// same deeds, and a node's short use that the core could not see.
        SlowCloud = "slow-cloud",
        /// The same for a fault on the Kubernetes API.
        StaleCluster = "stale-cluster",
        /// A replica cannot count a node that another asked for while the cloud's reads hide it.
        /// It covers those nodes, for as long as the reads do.
        HiddenLaunch = "hidden-launch",
        /// An instance that is stopped, unready or overdue, or that the core has just ended as
        /// such, pays for one new node in its group, once. So does one with pods that has drifted,
        /// has expired or is under notice from the cloud.
        Replacement = "replacement",
        /// A core may have as many spare nodes in a group as its declared `surge`. A spare counts
        /// from when it is asked for until it takes a pod or is ended.
        Surge = "surge",
        /// A core may launch a node that costs less than the nodes whose pods it could take, as
        /// many at once in a pool as its declared `swapSurge`. A swap counts until it takes a pod,
        /// the core ends another node, or it is nearly overdue. A pod whose deletion the core could
        /// not yet have seen counts as still there.
        Swap = "swap",
        /// An instance that is overdue, or whose group has failed to launch, has to be ended, and
        /// can register at any moment. Its removal and its pods are excused if its Node appeared
        /// less than a scan before the core acted.
        LateNode = "late-node",
        /// No taint keeps off a pod that tolerates it. Such a pod is excused if it was bound to a
        /// closed node less than a scan before the core's request.
        ToleratingPod = "tolerating-pod",
    }
}

#[derive(Default)]
pub(crate) struct Excuses {
    counts: BTreeMap<Excuse, u32>,
    /// The excuses used for the current deed. Each counts once, however many checkers need it.
    used: BTreeSet<Excuse>,
    allowances: Allowances,
}

impl Excuses {
    /// Counts the excuse if `applies` is true, and returns `applies`.
    pub(crate) fn grant(&mut self, excuse: Excuse, applies: bool) -> bool {
        if applies {
            self.used.insert(excuse);
        }
        applies
    }

    pub(crate) fn close_deed(&mut self) {
        for excuse in std::mem::take(&mut self.used) {
            *self.counts.entry(excuse).or_default() += 1;
        }
        self.allowances.close_deed();
    }

    pub(crate) fn counts(&self) -> BTreeMap<String, u32> {
        let named = |(excuse, count): (&Excuse, &u32)| (excuse.to_string(), *count);
        self.counts.iter().map(named).collect()
    }
}
