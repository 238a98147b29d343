//! How well a node suits a pod that fits it, by the default plug-ins and weights of kube-scheduler 1.34.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{NodeSelector, PodSpec, WeightedPodAffinityTerm};
use nodelab_objects::labels;

use crate::affinity::{Namespaces, PodTerm};
use crate::placement::NodeTerms;
use crate::pod::Needs;
use crate::spread::Spread;
use crate::{Effect, Labels, NodeShape, NodeState, PodShape, Snapshot};

const BEST: i64 = 100;
/// The request that is assumed for a pod that requests no CPU or no memory.
const ASSUMED: [(&str, i64); 2] = [("cpu", 100), ("memory", 200 << 20)];

/// A pod's soft rules, each with its weight.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Preferences {
    nodes: Vec<(i64, NodeTerms)>,
    /// Anti-affinity has a negative weight.
    pub(crate) pods: Vec<(i64, PodTerm)>,
    spread: Vec<Spread>,
}

impl Preferences {
    pub(crate) fn of(spec: &PodSpec, namespace: &str, labels: &Labels) -> Self {
        let mut preferences = Self {
            spread: Spread::of(spec, labels, "ScheduleAnyway"),
            ..Self::default()
        };
        let Some(all) = &spec.affinity else {
            return preferences;
        };
        let for_nodes = all
            .node_affinity
            .iter()
            .flat_map(|it| &it.preferred_during_scheduling_ignored_during_execution);
        for term in for_nodes.flatten() {
            let selector = NodeSelector {
                node_selector_terms: vec![term.preference.clone()],
            };
            preferences
                .nodes
                .push((term.weight.into(), NodeTerms::new(&selector)));
        }
        let near = all
            .pod_affinity
            .iter()
            .flat_map(|it| &it.preferred_during_scheduling_ignored_during_execution);
        let apart = all
            .pod_anti_affinity
            .iter()
            .flat_map(|it| &it.preferred_during_scheduling_ignored_during_execution);
        let weighted = |sign: i64, term: &WeightedPodAffinityTerm| {
            (
                sign * i64::from(term.weight),
                PodTerm::new(&term.pod_affinity_term, namespace, labels),
            )
        };
        preferences
            .pods
            .extend(near.flatten().map(|term| weighted(1, term)));
        preferences
            .pods
            .extend(apart.flatten().map(|term| weighted(-1, term)));
        preferences
    }
}

/// The state needed to score nodes for one pod. It also serves for every unbound pod of the same class.
#[derive(Clone, Debug)]
pub struct Scoring {
    pod: PodShape,
    namespaces: Arc<Namespaces>,
    /// The sum of the weights that draw the pod to a domain, by key and value.
    attraction: BTreeMap<String, HashMap<String, i64>>,
    /// For each soft spread constraint, the pods that it counts in each domain.
    pods_by_domain: Vec<HashMap<String, i64>>,
    /// By node: the CPU and memory that its pods without such a request count for.
    assumed: HashMap<Arc<str>, [i64; 2]>,
}

impl Scoring {
    /// Returns whether a scheduling preference affects `pod`: one of its own, or a rule of a pod in `placed`.
    /// If none does, only taints and free resources affect the scores.
    pub fn has_soft_rules<'a>(
        pod: &PodShape,
        mut placed: impl Iterator<Item = &'a PodShape>,
        cluster: &Snapshot,
    ) -> bool {
        pod.needs().preferences != Preferences::default()
            || placed.any(|other| {
                weighing_terms(other.needs())
                    .any(|(_, term)| term.matches(pod.needs(), &cluster.namespaces))
            })
    }

    /// Prepares to score nodes for `pod`. This reads every pod of the cluster once.
    pub fn new(pod: &PodShape, cluster: &Snapshot) -> Self {
        let mut scoring = Self {
            pod: pod.clone(),
            namespaces: cluster.namespaces.clone(),
            attraction: BTreeMap::new(),
            pods_by_domain: vec![HashMap::new(); pod.needs().preferences.spread.len()],
            assumed: HashMap::new(),
        };
        for node in cluster.nodes() {
            for other in node.pods().iter() {
                scoring.observe_pod(other, node.shape());
            }
        }
        scoring
    }

    /// Records a pod that was put on `node` after this `Scoring` was made.
    pub fn observe_pod(&mut self, other: &PodShape, node: &NodeShape) {
        let own = self.pod.needs();
        let theirs = other.needs();
        let ours = own
            .preferences
            .pods
            .iter()
            .filter(|(_, term)| term.matches(theirs, &self.namespaces));
        let about_us =
            weighing_terms(theirs).filter(|(_, term)| term.matches(own, &self.namespaces));
        for (weight, term) in ours.map(|(weight, term)| (*weight, term)).chain(about_us) {
            if let Some(domain) = node.label(&term.topology_key) {
                let domains = self
                    .attraction
                    .entry(term.topology_key.clone())
                    .or_default();
                *domains.entry(domain.to_owned()).or_default() += weight;
            }
        }
        let all = &own.preferences.spread;
        for (spread, pods_by_domain) in all.iter().zip(&mut self.pods_by_domain) {
            if spread.counts(own, other)
                && let Some(domain) = spread.domain(own, all, node)
            {
                *pods_by_domain.entry(domain.to_owned()).or_default() += 1;
            }
        }
        let assumed = assumed_of(other);
        if assumed != [0, 0] {
            let sums = self.assumed.entry(node.name.clone()).or_default();
            *sums = [sums[0] + assumed[0], sums[1] + assumed[1]];
        }
    }

    /// Returns a score for each of `nodes`, which the pod must fit. The highest is best. Scores are relative,
    /// so pass all such nodes at once.
    pub fn scores(&self, nodes: &[&NodeState]) -> Vec<i64> {
        let each = |score: fn(&Self, &NodeShape) -> i64| {
            Vec::from_iter(nodes.iter().map(|node| score(self, node.shape())))
        };
        let taints = share_of_most(each(Self::untolerated_soft_taints));
        let node_affinity = share_of_most(each(Self::node_affinity));
        let pod_affinity = stretched(each(Self::attraction_of));
        let spread = self.spread_scores(nodes);
        let total = |(i, node): (usize, &&NodeState)| {
            3 * (BEST - taints[i])
                + 2 * (node_affinity[i] + pod_affinity[i] + spread[i])
                + self.emptiness(node)
                + self.balance(node)
        };
        nodes.iter().enumerate().map(total).collect()
    }

    fn untolerated_soft_taints(&self, node: &NodeShape) -> i64 {
        let soft = node
            .taints
            .iter()
            .filter(|taint| taint.effect == Effect::PreferNoSchedule);
        soft.map(|taint| i64::from(!self.pod.tolerates(taint)))
            .sum()
    }

    fn node_affinity(&self, node: &NodeShape) -> i64 {
        let terms = self.pod.needs().preferences.nodes.iter();
        terms
            .filter(|(_, terms)| terms.matches(node))
            .map(|(weight, _)| weight)
            .sum()
    }

    fn attraction_of(&self, node: &NodeShape) -> i64 {
        self.attraction
            .iter()
            .filter_map(|(key, domains)| domains.get(node.label(key)?))
            .sum()
    }

    /// A node that lacks one of the keys scores nothing.
    fn spread_scores(&self, nodes: &[&NodeState]) -> Vec<i64> {
        let all = &self.pod.needs().preferences.spread;
        let has_keys = |node: &NodeState| {
            all.iter()
                .all(|spread| node.shape().label(&spread.topology_key).is_some())
        };
        // A pod weighs more where there are many domains to choose among.
        let pod_weight = |spread: &Spread| {
            let counted = nodes.iter().filter(|node| has_keys(node));
            let domains = match spread.topology_key.as_str() {
                labels::HOSTNAME => counted.count(),
                key => HashSet::<_>::from_iter(counted.map(|node| node.shape().label(key))).len(),
            };
            (domains as f64 + 2.0).ln()
        };
        let weights: Vec<_> = all.iter().map(pod_weight).collect();
        let crowding = |node: &&NodeState| {
            let mut sum = 0.0;
            for ((spread, pods_by_domain), weight) in
                all.iter().zip(&self.pods_by_domain).zip(&weights)
            {
                let pods = pods_by_domain
                    .get(node.shape().label(&spread.topology_key)?)
                    .copied()
                    .unwrap_or(0);
                sum += pods as f64 * weight + (spread.max_skew - 1) as f64;
            }
            Some(sum.round() as i64)
        };
        let crowdings: Vec<_> = nodes.iter().map(crowding).collect();
        let least = crowdings.iter().flatten().min().copied().unwrap_or(0);
        let most = crowdings.iter().flatten().max().copied().unwrap_or(0);
        let score = |crowding: &Option<i64>| match crowding {
            None => 0,
            Some(_) if most <= 0 => BEST,
            Some(crowding) => BEST * (most + least - crowding) / most,
        };
        crowdings.iter().map(score).collect()
    }

    /// What the node would have requested of a resource, and all that it has.
    fn use_of(&self, node: &NodeState, resource: &str) -> (i64, i64) {
        let requested = node
            .requested()
            .get(resource)
            .saturating_add(self.pod.requests().get(resource));
        (requested, node.shape().allocatable.get(resource).max(1))
    }

    fn emptiness(&self, node: &NodeState) -> i64 {
        let own = assumed_of(&self.pod);
        let others = self.assumed.get(node.name()).copied().unwrap_or_default();
        let free_share = |index: usize| {
            let (requested, all) = self.use_of(node, ASSUMED[index].0);
            let free = all
                .saturating_sub(requested)
                .saturating_sub(own[index] + others[index]);
            free.max(0).saturating_mul(BEST) / all
        };
        (free_share(0) + free_share(1)) / 2
    }

    fn balance(&self, node: &NodeState) -> i64 {
        if !assumed_of(&self.pod).contains(&0) {
            return 0;
        }
        let [cpu, memory] = ASSUMED.map(|(resource, _)| {
            let (requested, all) = self.use_of(node, resource);
            (requested as f64 / all as f64).min(1.0)
        });
        ((1.0 - (cpu - memory).abs() / 2.0) * BEST as f64) as i64
    }
}

/// The terms by which a placed pod draws or repels others. Required affinity draws with weight 1.
fn weighing_terms(pod: &Needs) -> impl Iterator<Item = (i64, &PodTerm)> {
    let preferred = pod
        .preferences
        .pods
        .iter()
        .map(|(weight, term)| (*weight, term));
    preferred.chain(pod.affinity.iter().map(|term| (1, term)))
}

fn assumed_of(pod: &PodShape) -> [i64; 2] {
    ASSUMED.map(|(resource, amount)| {
        if pod.requests().get(resource) == 0 {
            amount
        } else {
            0
        }
    })
}

/// Scales scores so that the highest is 100.
fn share_of_most(scores: Vec<i64>) -> Vec<i64> {
    let most = scores.iter().copied().max().unwrap_or(0).max(1);
    scores
        .into_iter()
        .map(|score| BEST * score / most)
        .collect()
}

/// Scales scores so that the lowest is 0 and the highest 100.
fn stretched(scores: Vec<i64>) -> Vec<i64> {
    let least = scores.iter().copied().min().unwrap_or(0);
    let range = (scores.iter().copied().max().unwrap_or(0) - least).max(1);
    // The scheduler divides first here, which can round to one less.
    let stretch = |score: i64| (BEST as f64 * ((score - least) as f64 / range as f64)) as i64;
    scores.into_iter().map(stretch).collect()
}
