//! Whether a group's machines are meant for this cluster.
//!
//! That a machine has no Node here proves nothing: with a wrong selection, copied tags or a wrong
//! kubeconfig, it is a busy Node of another cluster. So a group must earn the right to be repaired.

use std::collections::{BTreeMap, BTreeSet};

use nodelab_provider_api::{Instance, InstanceState};

use super::{Match, matching::Basis};
use crate::observe::{
    cloud::{Cloud, GroupId, Reading},
    memory::{CATALOGUE, Memory, Standing},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Claim {
    /// The group's machines are meant to join this cluster, so one that has not joined has failed.
    Ours,
    /// There is no evidence either way. The group may grow, and its machines are not repaired.
    Open,
    /// The group may have machines that serve another cluster. Nothing is written to it.
    Foreign,
}

/// What one group shows at this moment, or all the groups of the catalogue together.
#[derive(Default)]
struct Evidence<'a> {
    cluster: Option<&'a String>,
    has_node_by_id: bool,
    has_node: bool,
    has_nodeless_machine: bool,
    has_joined_elsewhere: bool,
    /// A target with nothing behind it may be a list that lacks its machines.
    has_blank_target: bool,
    has_members: bool,
}

impl<'a> Evidence<'a> {
    fn add(&mut self, reading: &'a Reading, matches: &[Option<Match>]) {
        self.cluster = reading.cluster.as_ref();
        for (instance, matched) in reading.instances.iter().zip(matches) {
            let has_started = matches!(
                instance.state,
                InstanceState::Running | InstanceState::Stopped
            );
            self.has_node |= matched.is_some();
            self.has_node_by_id |= matched.as_ref().is_some_and(|it| it.basis == Basis::Id);
            self.has_nodeless_machine |= matched.is_none() && has_started;
            self.has_joined_elsewhere |= matched.is_none() && has_started && instance.has_joined;
        }
        let is_blank = |one: &Instance| one.id.is_none() && one.state == InstanceState::Requested;
        self.has_blank_target |= reading.target > 0 && reading.instances.iter().all(is_blank);
        self.has_members |= reading.target > 0;
    }

    /// Two networks can share names and addresses, so those prove nothing unless all agree.
    fn is_proof(&self) -> bool {
        self.has_node_by_id || (self.has_node && !self.has_nodeless_machine)
    }

    fn revise(&self, standing: Standing, is_ordering: bool) -> Standing {
        match standing {
            _ if self.is_proof() => Standing::Proven,
            Standing::Unknown if !self.has_nodeless_machine && !self.has_blank_target => {
                Standing::Watched
            }
            Standing::Ordered if !self.has_members && !is_ordering => Standing::Watched,
            standing => standing,
        }
    }

    fn looks_foreign(&self, standing: Standing) -> bool {
        match standing {
            Standing::Proven => false,
            Standing::Unknown => self.has_nodeless_machine,
            Standing::Watched | Standing::Ordered => self.has_joined_elsewhere,
        }
    }
}

/// Brings the standings up to date, and gives the claim of each group or of the [`CATALOGUE`].
pub(super) fn weigh(
    cloud: &Cloud,
    matches: &[Vec<Option<Match>>],
    memory: &mut Memory,
) -> BTreeMap<GroupId, Claim> {
    let mut evidence = BTreeMap::<GroupId, Evidence<'_>>::new();
    evidence.extend((cloud.menu.is_some()).then(|| (CATALOGUE.into(), Evidence::default())));
    for ((id, group), matches) in cloud.groups.iter().zip(matches) {
        let scope = (group.origin.as_ref()).map_or_else(|| id.clone(), |_| CATALOGUE.into());
        if let Some(reading) = &group.reading {
            evidence.entry(scope).or_default().add(reading, matches);
        }
    }
    let exists = |scope: &GroupId| evidence.contains_key(scope) || cloud.groups.contains_key(scope);
    memory.standings.retain(|scope, _| exists(scope));
    for (scope, evidence) in &evidence {
        let is_ordering = memory.is_ordering(scope);
        let standing = memory.standings.entry(scope.clone()).or_default();
        *standing = evidence.revise(*standing, is_ordering);
    }

    let all = || (evidence.iter()).map(|(scope, it)| (scope, it, memory.standings[scope]));
    let proven: BTreeSet<_> = all()
        .filter(|(.., standing)| *standing == Standing::Proven)
        .map(|(_, evidence, _)| evidence.cluster)
        .collect();
    let is_wrong_cluster =
        proven.is_empty() && all().any(|(_, evidence, standing)| evidence.looks_foreign(standing));
    let claim = |evidence: &Evidence<'_>, standing| match standing {
        _ if is_wrong_cluster || evidence.looks_foreign(standing) => Claim::Foreign,
        Standing::Proven | Standing::Ordered => Claim::Ours,
        Standing::Watched if evidence.cluster.is_some() && proven.contains(&evidence.cluster) => {
            Claim::Ours
        }
        Standing::Watched => Claim::Open,
        // It has only ever shown a target with nothing behind it, so its list may hide machines.
        Standing::Unknown => Claim::Foreign,
    };
    all()
        .map(|(scope, evidence, standing)| (scope.clone(), claim(evidence, standing)))
        .collect()
}
