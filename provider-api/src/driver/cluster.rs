//! Which cluster a group belongs to, and the refusal of a selection that spans several.

use std::collections::BTreeMap;

use super::GroupState;
use crate::{Error, ErrorKind, Result};

/// The code of the error with which a refresh refuses the groups of more than one cluster.
pub const SEVERAL_CLUSTERS: &str = "SeveralClusters";

/// A sign of which cluster a group belongs to, such as a tag.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClusterMark {
    kind: &'static str,
    cluster: String,
    term: String,
}

impl ClusterMark {
    /// Creates a mark. Only marks of one `kind` are compared. `term` is what a user adds to the
    /// selection to get the groups of this `cluster` alone.
    pub fn new(kind: &'static str, cluster: impl Into<String>, term: impl Into<String>) -> Self {
        Self {
            kind,
            cluster: cluster.into(),
            term: term.into(),
        }
    }

    pub(super) fn cluster(&self) -> &str {
        &self.cluster
    }
}

/// Returns the mark in `own` that shows the two groups to be in different clusters, if there is one.
/// Only the first kind of mark that both groups have is compared.
fn distinguishing_mark<'a>(
    own: &'a [ClusterMark],
    other: &[ClusterMark],
) -> Option<&'a ClusterMark> {
    let has_like = |mark: &&ClusterMark| other.iter().any(|theirs| theirs.kind == mark.kind);
    let decisive = own.iter().find(has_like)?;
    let is_shared = |mark: &ClusterMark| {
        let is_same =
            |theirs: &ClusterMark| (theirs.kind, &theirs.cluster) == (decisive.kind, &mark.cluster);
        mark.kind == decisive.kind && other.iter().any(is_same)
    };
    (!own.iter().any(is_shared)).then_some(decisive)
}

pub(super) fn check_single<D>(groups: &[GroupState<D>]) -> Result<()> {
    let samples: BTreeMap<_, _> = (groups.iter().rev())
        .map(|group| (&group.cluster_marks[..], &group.name))
        .collect();
    let parted: BTreeMap<_, _> = (samples.iter())
        .filter_map(|(own, group)| {
            let mark = samples
                .keys()
                .find_map(|other| distinguishing_mark(own, other))?;
            Some((&mark.cluster, (&mark.term, group)))
        })
        .collect();
    if parted.is_empty() {
        return Ok(());
    }
    let choices: Vec<_> = (parted.iter())
        .map(|(cluster, (term, group))| format!("{term} for {cluster}, which has group {group}"))
        .collect();
    let why = format!(
        "the selection has groups of more than one cluster; narrow it with {}",
        choices.join("; or ")
    );
    Err(Error::new(ErrorKind::Configuration, why).with_code(SEVERAL_CLUSTERS))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Bounds;

    fn check(groups: &[&[(&'static str, &str)]]) -> Result<()> {
        let group = |(index, marks): (usize, &&[(&'static str, &str)])| {
            let mut group = GroupState::new(format!("g{index}"), Bounds { min: 0, max: 1 }, 0, ());
            group.cluster_marks = (marks.iter())
                .map(|(kind, name)| ClusterMark::new(kind, *name, format!("{kind}={name}")))
                .collect();
            group
        };
        check_single(&Vec::from_iter(groups.iter().enumerate().map(group)))
    }

    #[test]
    fn the_strongest_mark_that_both_have_decides() {
        let error = check(&[
            &[("uid", "1"), ("name", "prod")],
            &[("uid", "2"), ("name", "prod")],
        ]);
        let advice = "uid=1 for 1, which has group g0; or uid=2 for 2, which has group g1";
        assert!(error.unwrap_err().message().ends_with(advice));
        assert!(check(&[&[("uid", "1"), ("name", "prod")], &[("name", "test")]]).is_err());
        let shards = [[("uid", "1"), ("name", "a")], [("uid", "1"), ("name", "b")]];
        assert_eq!(check(&[&shards[0], &shards[1]]), Ok(()));
    }

    #[test]
    fn unmarked_groups_and_shared_ones_part_nothing() {
        let shared = [("name", "old"), ("name", "prod")];
        assert_eq!(check(&[&[], &[("name", "prod")], &shared]), Ok(()));
    }
}
