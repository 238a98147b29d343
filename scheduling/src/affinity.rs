//! Required pod affinity and anti-affinity.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::{PodAffinityTerm, PodSpec};
use nodelab_objects::labels;

use crate::misfit::Reason;
use crate::pod::Needs;
use crate::selector::PodSelector;
use crate::{Labels, Misfit, NodeShape, PodShape, Selector};

/// Each namespace's labels.
pub(crate) type Namespaces = BTreeMap<String, Labels>;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodTerm {
    selector: PodSelector,
    namespaces: Vec<String>,
    namespace_selector: Option<Selector>,
    pub(crate) topology_key: String,
}

impl PodTerm {
    /// A pod's affinity terms and its anti-affinity terms.
    pub(crate) fn required_by(
        spec: &PodSpec,
        namespace: &str,
        labels: &Labels,
    ) -> (Vec<Self>, Vec<Self>) {
        let parse = |terms: Option<&Vec<PodAffinityTerm>>| {
            terms
                .into_iter()
                .flatten()
                .map(|term| Self::new(term, namespace, labels))
                .collect()
        };
        let all = spec.affinity.as_ref();
        let near = all.and_then(|all| all.pod_affinity.as_ref());
        let apart = all.and_then(|all| all.pod_anti_affinity.as_ref());
        (
            parse(near.and_then(|a| {
                a.required_during_scheduling_ignored_during_execution
                    .as_ref()
            })),
            parse(apart.and_then(|a| {
                a.required_during_scheduling_ignored_during_execution
                    .as_ref()
            })),
        )
    }

    pub(crate) fn new(term: &PodAffinityTerm, namespace: &str, labels: &Labels) -> Self {
        let mut namespaces = term.namespaces.clone().unwrap_or_default();
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.push(namespace.to_owned());
        }
        Self {
            selector: PodSelector::new(
                Selector::optional(term.label_selector.as_ref())
                    .narrowed(term.match_label_keys.as_deref(), "In", labels)
                    .narrowed(term.mismatch_label_keys.as_deref(), "NotIn", labels),
            ),
            namespaces,
            namespace_selector: term.namespace_selector.as_ref().map(Selector::new),
            topology_key: term.topology_key.clone(),
        }
    }

    pub(crate) fn matches(&self, pod: &Needs, namespaces: &Namespaces) -> bool {
        let selected = |selector: &Selector| match namespaces.get(&pod.namespace) {
            Some(labels) => selector.matches(labels),
            None => selector.matches(&implied_labels(&pod.namespace)),
        };
        self.selector.matches(pod)
            && (self.namespaces.contains(&pod.namespace)
                || self.namespace_selector.as_ref().is_some_and(selected))
    }
}

/// The one label that every namespace has.
pub(crate) fn implied_labels(namespace: &str) -> Labels {
    Labels::from([(labels::NAMESPACE_NAME.to_owned(), namespace.to_owned())])
}

/// The values of one topology key, each with a pod that put it there.
///
/// A prepared pod is copied for every group that might take it, and each copy gains only a few
/// values. So copies share the values that they began with.
#[derive(Clone, Debug, Default)]
struct Values {
    shared: Arc<BTreeMap<String, PodShape>>,
    own: BTreeMap<String, PodShape>,
}

impl Values {
    fn get(&self, value: &str) -> Option<&PodShape> {
        self.shared.get(value).or_else(|| self.own.get(value))
    }

    fn add(&mut self, value: &str, pod: &PodShape) {
        if self.get(value).is_none() {
            let values = Arc::get_mut(&mut self.shared).unwrap_or(&mut self.own);
            values.insert(value.to_owned(), pod.clone());
        }
    }
}

/// Topology domains by key.
#[derive(Clone, Debug, Default)]
struct Domains(BTreeMap<String, Values>);

impl Domains {
    fn mark(&mut self, key: &str, node: &NodeShape, pod: &PodShape) {
        let Some(value) = node.label(key) else {
            return;
        };
        match self.0.get_mut(key) {
            Some(values) => values.add(value, pod),
            None => self.0.entry(key.to_owned()).or_default().add(value, pod),
        }
    }

    fn contains(&self, key: &str, value: &str) -> bool {
        self.0
            .get(key)
            .is_some_and(|values| values.get(value).is_some())
    }

    fn around(&self, node: &NodeShape) -> Option<(&str, &PodShape)> {
        self.0
            .iter()
            .find_map(|(key, values)| Some((key.as_str(), values.get(node.label(key)?)?)))
    }
}

/// Where one pod must go and must not go, given the pods observed so far.
#[derive(Clone, Debug)]
pub(crate) struct AffinityState {
    namespaces: Arc<Namespaces>,
    attracting: Domains,
    avoided: Domains,
    repelling: Domains,
}

impl AffinityState {
    pub(crate) fn new(namespaces: Arc<Namespaces>) -> Self {
        Self {
            namespaces,
            attracting: Domains::default(),
            avoided: Domains::default(),
            repelling: Domains::default(),
        }
    }

    /// Whether a rule of either pod is about the other.
    pub(crate) fn is_touched_by(&self, pod: &Needs, other: &Needs) -> bool {
        are_tied(pod, other, &self.namespaces)
    }

    pub(crate) fn observe(&mut self, pod: &Needs, other: &PodShape, node: &NodeShape) {
        let theirs = other.needs();
        // One and the same pod has to satisfy every affinity term.
        if pod
            .affinity
            .iter()
            .all(|term| term.matches(theirs, &self.namespaces))
        {
            for term in &pod.affinity {
                self.attracting.mark(&term.topology_key, node, other);
            }
        }
        for term in &pod.anti_affinity {
            if term.matches(theirs, &self.namespaces) {
                self.avoided.mark(&term.topology_key, node, other);
            }
        }
        for term in &theirs.anti_affinity {
            if term.matches(pod, &self.namespaces) {
                self.repelling.mark(&term.topology_key, node, other);
            }
        }
    }

    pub(crate) fn check<R: Reason>(&self, pod: &Needs, node: &NodeShape) -> Result<(), R> {
        // The first of a set of pods that attract each other may go to any domain.
        let is_first = || {
            self.attracting.0.is_empty()
                && pod
                    .affinity
                    .iter()
                    .all(|term| term.matches(pod, &self.namespaces))
        };
        for term in &pod.affinity {
            let key = &term.topology_key;
            match node.label(key) {
                None => return R::fail(|| Misfit::TopologyLabel { key: key.clone() }),
                Some(value) if self.attracting.contains(key, value) || is_first() => {}
                Some(_) => {
                    return R::fail(|| Misfit::PodAffinity {
                        selector: term.selector.labels.to_string(),
                        topology_key: key.clone(),
                    });
                }
            }
        }
        let id = |other: &PodShape| format!("{}/{}", other.namespace(), other.name());
        if let Some((key, other)) = self.avoided.around(node) {
            return R::fail(|| Misfit::PodAntiAffinity {
                pod: id(other),
                topology_key: key.to_owned(),
            });
        }
        if let Some((key, other)) = self.repelling.around(node) {
            return R::fail(|| Misfit::Repelled {
                pod: id(other),
                topology_key: key.to_owned(),
            });
        }
        Ok(())
    }
}

/// Returns whether an affinity rule of `pod` is about `other`, or the anti-affinity of `other` is about `pod`.
pub(crate) fn are_tied(pod: &Needs, other: &Needs, namespaces: &Namespaces) -> bool {
    let mut own = pod.affinity.iter().chain(&pod.anti_affinity);
    own.any(|term| term.matches(other, namespaces))
        || other
            .anti_affinity
            .iter()
            .any(|term| term.matches(pod, namespaces))
}
