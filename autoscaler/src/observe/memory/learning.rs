//! Correcting a group's template from its real nodes.
//!
//! A real node outranks the template until the template changes. The cause of a difference can
//! go away unseen, though, so now and then one node is launched on the template's word.

use std::{collections::BTreeSet, sync::Arc};

use nodelab_objects::labels;
use nodelab_provider_api::InstanceId;
use tokio::time::Instant;

use super::is_within;
use crate::{
    observe::{
        cluster::{NodeRecord, Store},
        fingerprint,
        template::Blueprint,
    },
    settings::Settings,
};

#[derive(Debug, Default)]
pub(crate) struct Learning {
    /// The fingerprint of the advertised template that the lesson corrects.
    pub(super) basis: Option<u64>,
    pub(super) lesson: Option<Lesson>,
    /// Instances from before the template changed.
    pub(super) outdated: BTreeSet<InstanceId>,
}

#[derive(Debug)]
pub(super) struct Lesson {
    pub(super) blueprint: Blueprint,
    teacher: Option<Arc<NodeRecord>>,
    seen_at: Instant,
    tested_at: Instant,
    /// How often the template has had a second chance; each makes the next wait longer.
    trials: u32,
}

impl Lesson {
    /// Creates a lesson that predates this leader, and so gets no early trial.
    pub(super) fn found(blueprint: Blueprint, now: Instant) -> Self {
        Self {
            blueprint,
            teacher: None,
            seen_at: now,
            tested_at: now,
            trials: 1,
        }
    }
}

impl Learning {
    /// Starts afresh if the advertised template has changed.
    pub(crate) fn check_basis(
        &mut self,
        advertised: &Blueprint,
        instances: impl Iterator<Item = InstanceId>,
    ) {
        let fingerprint = fingerprint::of_template(&advertised.shape);
        if self
            .basis
            .replace(fingerprint)
            .is_some_and(|basis| basis != fingerprint)
        {
            self.lesson = None;
            self.outdated = instances.collect();
        }
    }

    pub(crate) fn can_learn_from(&self, id: &InstanceId) -> bool {
        !self.outdated.contains(id)
    }

    pub(crate) fn has_lesson(&self) -> bool {
        self.lesson.is_some()
    }

    /// Learns from a node that has just started.
    pub(crate) fn learn(
        &mut self,
        node: &Arc<NodeRecord>,
        blueprint: Blueprint,
        advertised: Option<&Blueprint>,
        now: Instant,
    ) {
        let is_wrong = |learnt: &Blueprint| {
            advertised.is_some_and(|advertised| learnt.falls_short_of(advertised))
        };
        // A node in one zone does not show that the cloud will launch in the others.
        let variety = advertised.and_then(|advertised| advertised.variety.as_ref());
        let has_zones = variety.is_some_and(|variety| !variety.zones.is_empty());
        let confirmed = self
            .lesson
            .take()
            .filter(|earlier| has_zones || (is_wrong(&earlier.blueprint) && is_wrong(&blueprint)));
        let (tested_at, trials) =
            confirmed.map_or((now, 0), |earlier| (earlier.tested_at, earlier.trials));
        self.lesson = Some(Lesson {
            blueprint,
            teacher: Some(node.clone()),
            seen_at: now,
            tested_at,
            trials,
        });
    }

    /// Learns from nodes of unknown age. People change nodes by hand and templates change too, so the node
    /// most like the template is used.
    pub(crate) fn learn_from_existing<'a>(
        &mut self,
        nodes: impl Iterator<Item = &'a Arc<NodeRecord>>,
        advertised: Option<&Blueprint>,
        (cluster, settings): (&Store, &Settings),
        now: Instant,
    ) {
        let labels = || {
            advertised
                .iter()
                .flat_map(|advertised| advertised.shape.labels.iter())
        };
        let machine =
            advertised.and_then(|advertised| advertised.shape.label(labels::INSTANCE_TYPE));
        let teacher = nodes
            .filter(|node| {
                node.shape
                    .label(labels::INSTANCE_TYPE)
                    .zip(machine)
                    .is_none_or(|(a, b)| a == b)
            })
            .max_by_key(|node| {
                let shared = labels()
                    .filter(|(key, value)| node.shape.label(key) == Some(value))
                    .count();
                (
                    shared,
                    std::cmp::Reverse(node.shape.taints.len()),
                    node.created,
                )
            });
        self.lesson = teacher.map(|node| {
            let blueprint = Blueprint::observed(node, cluster, &settings.taints);
            // A taint on an old node may be for that node alone, as before an interruption.
            let is_in_doubt = advertised.is_some_and(|advertised| {
                let mut taints = blueprint.shape.taints.iter();
                taints.any(|taint| !advertised.shape.taints.contains(taint))
            });
            Lesson {
                teacher: Some(node.clone()),
                trials: u32::from(!is_in_doubt),
                ..Lesson::found(blueprint, now)
            }
        });
    }

    /// Updates the lesson as its node gains labels and resources or loses taints, which happens late in a
    /// start. A taint that the node gains is ignored, as someone chose it for that node alone.
    pub(crate) fn review(&mut self, cluster: &Store, settings: &Settings, now: Instant) {
        let Some(lesson) = &mut self.lesson else {
            return;
        };
        let current = lesson.teacher.as_ref().and_then(|teacher| {
            cluster
                .nodes
                .get(teacher.name())
                .filter(|current| current.uid == teacher.uid)
        });
        let Some(current) = current else {
            self.lesson
                .take_if(|lesson| now - lesson.seen_at > settings.new_nodes.lesson_lifetime);
            return;
        };
        lesson.seen_at = now;
        let later = Blueprint::observed(current, cluster, &settings.taints);
        let shape = &mut lesson.blueprint.shape;
        shape
            .taints
            .retain(|taint| later.shape.taints.contains(taint));
        shape.allocatable.raise_to(&later.shape.allocatable);
        for (key, value) in later.shape.labels.iter() {
            if !shape.labels.contains_key(key) {
                Arc::make_mut(&mut shape.labels).insert(key.clone(), value.clone());
            }
        }
        if !later.static_pods.is_empty() {
            lesson.blueprint.static_pods = later.static_pods;
        }
    }

    /// The best guess at the group's next node.
    pub(crate) fn expected(&self, advertised: Option<&Blueprint>) -> Option<Blueprint> {
        let Some(lesson) = &self.lesson else {
            return advertised.cloned();
        };
        let mut expected = lesson.blueprint.clone();
        if expected.static_pods.is_empty()
            && let Some(advertised) = advertised
        {
            expected.static_pods.clone_from(&advertised.static_pods);
        }
        if let Some(advertised) = advertised
            && let Some(variety) = &advertised.variety
        {
            variety.narrow(&mut expected.shape, &advertised.shape);
            expected.variety = Some(variety.clone());
        }
        Some(expected)
    }

    pub(crate) fn is_trial_due(&self, settings: &Settings, now: Instant) -> bool {
        self.lesson.as_ref().is_some_and(|lesson| {
            let cycle = settings
                .new_nodes
                .provision_time
                .saturating_add(settings.shrinking.unneeded_time);
            let long = cycle.max(settings.backoff.max);
            let wait = match lesson.trials {
                0 => settings.backoff.initial,
                trials => long
                    .saturating_mul(1 << (trials - 1).min(16))
                    .min(settings.backoff.reset_after.max(long)),
            };
            !is_within(Some(lesson.tested_at), wait, now)
        })
    }

    pub(crate) fn begin_trial(&mut self, now: Instant) {
        if let Some(lesson) = &mut self.lesson {
            (lesson.tested_at, lesson.trials) = (now, lesson.trials + 1);
        }
    }
}
