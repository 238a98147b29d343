//! Compares a growth with the nodes that were already on their way and the pods that were waiting.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use nodelab_scheduling::{PodShape, Snapshot};

use super::{Facts, Group, Instance, Model, Pod, cached_by_class, fits_any, snapshot_of};
use crate::{
    deed::{Growth, Resize},
    excuses::View,
    stream::Phase,
};

/// What a core should still be waiting for, among the launches of one kind in a group or pool.
#[derive(Clone, Debug)]
pub(crate) struct Coming {
    group: String,
    models: Vec<Arc<Model>>,
    /// Places that have no instance yet.
    unfilled: u32,
    /// The Node names of instances that cannot take pods yet.
    pub(crate) starting: Vec<String>,
}

/// A growth as its sender could have seen it.
pub(crate) struct Supply<'a> {
    pub(crate) resize: &'a Resize,
    pub(crate) group: &'a Group,
    /// The nodes that it asks for, without those that bring a group up to its minimum.
    pub(crate) asked: usize,
    /// What else is on its way that would surely do for the same pods, by group.
    pub(crate) earlier: BTreeMap<&'a str, usize>,
    /// The Node names of the instances among those.
    pub(crate) starting: Vec<&'a String>,
    /// What the nodes that it asks for may be like.
    pub(crate) models: Vec<&'a Model>,
    /// The models of the nodes that it asks for and of all that are on their way.
    pub(crate) all_models: Vec<&'a Model>,
    pub(crate) waiting: Vec<&'a Pod>,
    /// The waiting pods that the requested nodes might take.
    pub(crate) helped: Vec<&'a Pod>,
    /// The waiting pods that any requested or incoming node might take.
    pub(crate) claimants: Vec<&'a Pod>,
}

/// The pods that any core could think one of these nodes would take.
fn might_take<'a>(models: &[&Model], pods: &[&'a Pod]) -> Vec<&'a Pod> {
    let (certain, vague): (Vec<&Model>, Vec<_>) = models.iter().partition(|it| it.is_certain);
    let certain = snapshot_of(certain.iter().map(|model| model.at_best()));
    let vague: Vec<_> = vague.iter().map(|it| it.at_best().allocatable).collect();
    let mut might = cached_by_class(|pod: &PodShape| {
        let mut rooms = vague.iter();
        fits_any(pod, &certain)
            || rooms.any(|room| pod.requests().iter().all(|(it, n)| n <= room.get(it)))
    });
    let pods = pods.iter().copied();
    pods.filter(|pod| might(&pod.alone)).collect()
}

impl Facts {
    /// Whether a core may by now have given up on what it asked for, or saw fail, at that time.
    pub(crate) fn is_nearly_overdue(&self, at: Duration) -> bool {
        at + self.terms.provision.mul_f64(0.9) <= self.now
    }

    pub(crate) fn is_starting(&self, instance: &Instance) -> bool {
        matches!(instance.phase, Phase::Creating | Phase::Running)
            && instance.usable_at.is_none()
            && !instance.original
            && !self.is_nearly_overdue(instance.asked_at)
    }

    /// The places that the core has added since the group last failed, and may still hope for.
    fn raised_lately(&self, group: &Group) -> u32 {
        let raises = group.changes.iter().filter(|it| {
            it.write.is_some() && Some(it.at) > group.failed_at && !self.is_nearly_overdue(it.at)
        });
        let places = raises.filter_map(|it| u32::try_from(it.by).ok());
        places.fold(0, u32::saturating_add)
    }

    /// Returns the nodes that are on their way, except those that are nearly overdue or that a group had
    /// before a recent failure.
    pub(super) fn coming(&self) -> Vec<Coming> {
        let mut all = Vec::new();
        let counted = self.cloud.counted_by_group();
        let managed = (self.cloud.groups.iter()).filter(|(_, group)| self.is_managed(group));
        for (name, group) in managed {
            let Some(rules) = group.rules() else {
                continue;
            };
            let members = || counted.get(&**name).into_iter().flatten().copied();
            let mut kinds: Vec<Coming> = Vec::new();
            if !group.is_pool {
                let unfilled = group.target.saturating_sub(members().count() as u32);
                kinds.push(Coming {
                    group: name.clone(),
                    models: rules.models.clone(),
                    unfilled: unfilled.min(self.raised_lately(group)),
                    starting: Vec::new(),
                });
            }
            let has_failed = group
                .failed_at
                .is_some_and(|at| !self.is_nearly_overdue(at));
            let hopeful = match has_failed && !group.is_pool {
                true => self
                    .raised_lately(group)
                    .saturating_sub(kinds.iter().map(|it| it.unfilled).sum())
                    as usize,
                false => usize::MAX,
            };
            for (node, instance) in members()
                .filter(|(_, it)| self.is_starting(it))
                .take(hopeful)
            {
                let is_like = |kind: &&mut Coming| {
                    !group.is_pool
                        || kind
                            .models
                            .iter()
                            .any(|it| it.offering == instance.offering)
                };
                match kinds.iter_mut().find(is_like) {
                    Some(kind) => kind.starting.push(node.clone()),
                    None => kinds.push(Coming {
                        group: name.clone(),
                        models: rules.models_of(&instance.offering).cloned().collect(),
                        unfilled: 0,
                        starting: vec![node.clone()],
                    }),
                }
            }
            all.extend(kinds);
        }
        all
    }

    /// The target before and after a resize, as its sender meant them.
    pub(crate) fn as_meant(&self, resize: &Resize, view: &View) -> (i64, i64) {
        let unseen = match self.cloud.groups.get(&resize.group) {
            Some(group) if view.is_raced => group.unseen_by(&resize.write),
            _ => 0,
        };
        let (from, to) = (i64::from(resize.from), i64::from(resize.to));
        match resize.write.is_absolute {
            true => (from - unseen, to),
            false => (from - unseen, to - unseen),
        }
    }

    /// Returns a growth as its sender could have seen it. Returns `None` if the group is not the core's to
    /// grow, or nothing is known of the nodes that it would get.
    pub(crate) fn supply<'a>(&'a self, growth: &'a Growth, view: &View) -> Option<Supply<'a>> {
        let resize = &growth.resize;
        let group = self
            .cloud
            .groups
            .get(&resize.group)
            .filter(|it| !it.foreign)?;
        let rules = || group.rules_since(view.since);
        let is_bought = |model: &&Model| {
            (resize.launch.as_ref()).is_none_or(|(_, offering)| model.offering == *offering)
        };
        let models = rules().flat_map(|rules| &rules.models).map(Arc::as_ref);
        let models: Vec<_> = models.filter(is_bought).collect();
        if models.is_empty() {
            return None;
        }
        let (from, to) = self.as_meant(resize, view);
        let floor = rules().map(|it| i64::from(it.min)).fold(from, i64::max);
        let waiting: Vec<_> = self.pods.waiting_since(view.since).collect();
        let mut supply = Supply {
            resize,
            group,
            asked: usize::try_from(to - floor).unwrap_or(0),
            earlier: BTreeMap::new(),
            starting: Vec::new(),
            helped: might_take(&models, &waiting),
            all_models: models.clone(),
            models,
            waiting,
            claimants: Vec::new(),
        };
        self.add_earlier(&mut supply, &growth.coming, view);
        supply.claimants = might_take(&supply.all_models, &supply.waiting);
        Some(supply)
    }

    fn add_earlier<'a>(&'a self, supply: &mut Supply<'a>, coming: &'a [Coming], view: &View) {
        let resize = supply.resize;
        for kind in coming {
            let is_same = kind.group == resize.group
                && (resize.launch.as_ref())
                    .is_none_or(|(_, it)| kind.models.iter().any(|model| model.offering == *it));
            if !is_same && !self.would_do(kind, &supply.helped) {
                continue;
            }
            let is_awaited = |node: &&String| {
                let instance = self.cloud.instances.get(*node);
                instance.is_some_and(|it| it.usable_at.is_none())
            };
            let starting: Vec<_> = kind.starting.iter().filter(is_awaited).collect();
            let count = supply.earlier.entry(&kind.group).or_default();
            *count += kind.unfilled as usize + starting.len();
            supply.starting.extend(starting);
            supply
                .all_models
                .extend(kind.models.iter().map(Arc::as_ref));
        }
        for (name, count) in &mut supply.earlier {
            let own = resize.to.saturating_sub(resize.from);
            let own = if *name == resize.group { own } else { 0 };
            let unknown = self.cloud.groups.get(*name);
            let unknown = unknown.map_or(0, |group| group.places_unknown_to(&resize.write, view));
            *count = count.saturating_sub(own as usize + unknown as usize);
        }
    }

    /// Whether such a node would surely take each of the pods.
    fn would_do(&self, kind: &Coming, pods: &[&Pod]) -> bool {
        let (Some(first), Some(model)) = (pods.first(), kind.models.first()) else {
            return false;
        };
        // Most groups are for other pods, and this says so without building their node.
        let is_ruled_out =
            model.hidden_labels.is_empty() && !first.alone.accepts_kind_of(&model.node);
        if first.has_ties || !model.is_certain || is_ruled_out {
            return false;
        }
        let mut least = Snapshot::new();
        least.insert(self.at_least(model));
        let mut fits = cached_by_class(|pod| fits_any(pod, &least));
        pods.iter().all(|pod| !pod.has_ties && fits(&pod.alone))
    }
}
