//! A Pod, reduced to what scheduling looks at.

use std::collections::HashSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, PodSpec, PodStatus, PodTemplateSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nodelab_objects::labels;

use crate::affinity::PodTerm;
use crate::placement::{HostPort, NodeChoice, Toleration};
use crate::scoring::Preferences;
use crate::selector::ValueBits;
use crate::spread::Spread;
use crate::{Effect, Labels, NodeShape, Resources, Taint, requests};

/// What scheduling needs to know about a pod. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PodShape {
    name: Arc<str>,
    node_name: Option<Arc<str>>,
    terminating: bool,
    class: PodClass,
}

/// The scheduling properties that the replicas of one template share. Unbound pods of equal class fit the
/// same nodes, so the class serves as a key to group them by.
#[derive(Clone, Debug)]
pub struct PodClass {
    hash: u64,
    pub(crate) hash_seen_by_others: u64,
    needs: Arc<Needs>,
}

impl PodClass {
    pub(crate) fn needs(&self) -> &Needs {
        &self.needs
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Needs {
    pub(crate) namespace: String,
    pub(crate) labels: Labels,
    pub(crate) label_bits: ValueBits,
    pub(crate) requests: Resources,
    pub(crate) priority: i32,
    pub(crate) host_network: bool,
    pub(crate) choice: NodeChoice,
    pub(crate) tolerations: Vec<Toleration>,
    pub(crate) ports: Vec<HostPort>,
    pub(crate) affinity: Vec<PodTerm>,
    pub(crate) anti_affinity: Vec<PodTerm>,
    pub(crate) spread: Vec<Spread>,
    pub(crate) claims: Vec<String>,
    pub(crate) preferences: Preferences,
}

impl PodShape {
    /// Parses a Pod, with the defaults that an API server would give it. A request that is not a
    /// quantity fits no node.
    pub fn from_pod(pod: &Pod) -> Self {
        Self::parse(&pod.metadata, pod.spec.as_ref(), pod.status.as_ref())
    }

    /// Returns the pod that a controller would make from `template`.
    pub fn from_template(namespace: &str, name: &str, template: &PodTemplateSpec) -> Self {
        let metadata = ObjectMeta {
            namespace: Some(namespace.to_owned()),
            name: Some(name.to_owned()),
            labels: template
                .metadata
                .as_ref()
                .and_then(|metadata| metadata.labels.clone()),
            ..ObjectMeta::default()
        };
        Self::parse(&metadata, template.spec.as_ref(), None)
    }

    fn parse(metadata: &ObjectMeta, spec: Option<&PodSpec>, status: Option<&PodStatus>) -> Self {
        let Some(spec) = spec else {
            return Self::parse(metadata, Some(&PodSpec::default()), status);
        };
        let name = metadata.name.as_deref().unwrap_or_default();
        let namespace = metadata.namespace.as_deref().unwrap_or("default");
        let labels = metadata.labels.clone().unwrap_or_default();
        let (affinity, anti_affinity) = PodTerm::required_by(spec, namespace, &labels);
        let needs = Needs {
            namespace: namespace.to_owned(),
            requests: requests::of_pod(spec, status),
            priority: spec.priority.unwrap_or(0),
            host_network: spec.host_network.unwrap_or(false),
            choice: NodeChoice::new(spec),
            tolerations: spec
                .tolerations
                .iter()
                .flatten()
                .filter_map(Toleration::parse)
                .collect(),
            ports: HostPort::all_of(spec),
            affinity,
            anti_affinity,
            spread: Spread::of(spec, &labels, "DoNotSchedule"),
            preferences: Preferences::of(spec, namespace, &labels),
            claims: claims(name, spec),
            label_bits: ValueBits::of(labels.values().map(String::as_str)),
            labels,
        };
        let hasher = BuildHasherDefault::<DefaultHasher>::new();
        Self {
            name: name.into(),
            node_name: spec
                .node_name
                .as_deref()
                .filter(|name| !name.is_empty())
                .map(Arc::from),
            terminating: metadata.deletion_timestamp.is_some(),
            class: PodClass {
                hash: hasher.hash_one(&needs),
                hash_seen_by_others: hasher.hash_one(needs.seen_by_others()),
                needs: Arc::new(needs),
            },
        }
    }

    /// The pod's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The pod's namespace.
    pub fn namespace(&self) -> &str {
        &self.needs().namespace
    }

    /// The pod's labels.
    pub fn labels(&self) -> &Labels {
        &self.needs().labels
    }

    /// Returns the name of the node that the pod is bound to. A bound pod fits no other node; see [`Self::unbound`].
    pub fn node_name(&self) -> Option<&str> {
        self.node_name.as_deref()
    }

    /// Returns whether the pod is being deleted.
    pub fn is_terminating(&self) -> bool {
        self.terminating
    }

    /// Returns the pod's resource requests, which include 1 of the resource `pods`.
    pub fn requests(&self) -> &Resources {
        &self.needs().requests
    }

    /// Returns the pod's priority, or zero if it has none.
    pub fn priority(&self) -> i32 {
        self.needs().priority
    }

    /// Returns the class that the pod shares with its replicas.
    pub fn class(&self) -> &PodClass {
        &self.class
    }

    /// Returns whether the pod has required affinity or spread rules that depend on where other pods are. If
    /// it has none, a node that refuses the pod goes on refusing it however many pods and nodes are added.
    pub fn depends_on_other_pods(&self) -> bool {
        !self.needs().affinity.is_empty() || !self.needs().spread.is_empty()
    }

    /// Returns whether the pod has required anti-affinity. Removing such a pod can let pods onto nodes other
    /// than its own.
    pub fn has_anti_affinity(&self) -> bool {
        !self.needs().anti_affinity.is_empty()
    }

    /// Returns whether the pod has a topology spread constraint that must be met.
    pub fn must_spread(&self) -> bool {
        !self.needs().spread.is_empty()
    }

    /// Returns whether the pod affects the scores of other pods, through pod affinity or preferred anti-affinity.
    pub fn weighs_on_other_pods(&self) -> bool {
        !self.needs().affinity.is_empty() || !self.needs().preferences.pods.is_empty()
    }

    /// Returns the names of the pod's PersistentVolumeClaims.
    pub fn claims(&self) -> &[String] {
        &self.needs().claims
    }

    /// Returns whether the pod tolerates `taint`.
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.needs()
            .tolerates(&taint.key, &taint.value, taint.effect)
    }

    /// Returns a copy of the pod that is neither bound to a node nor terminating.
    #[must_use]
    pub fn unbound(&self) -> Self {
        Self {
            node_name: None,
            terminating: false,
            ..self.clone()
        }
    }

    /// Returns a copy of the pod with another name.
    #[must_use]
    pub fn named(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            ..self.clone()
        }
    }

    /// Returns whether the pod's anti-affinity keeps other pods off more nodes than its own.
    pub fn repels_beyond_its_node(&self) -> bool {
        let mut terms = self.needs().anti_affinity.iter();
        terms.any(|term| term.topology_key != labels::HOSTNAME)
    }

    /// Returns the labels that the pod's `nodeSelector` requires of a node.
    pub fn node_selector(&self) -> &[(String, String)] {
        &self.needs().choice.selector
    }

    /// Returns whether the node's labels and taints allow the pod, whatever else runs there.
    pub fn accepts_kind_of(&self, node: &NodeShape) -> bool {
        let needs = self.needs();
        needs.choice.check::<()>(node).is_ok() && needs.untolerated(node).next().is_none()
    }

    pub(crate) fn needs(&self) -> &Needs {
        self.class.needs()
    }
}

impl Needs {
    /// Returns all that the required rules of another pod can depend on.
    pub(crate) fn seen_by_others(&self) -> (&str, &Labels, &[PodTerm]) {
        (&self.namespace, &self.labels, &self.anti_affinity)
    }

    pub(crate) fn tolerates(&self, key: &str, value: &str, effect: Effect) -> bool {
        self.tolerations
            .iter()
            .any(|toleration| toleration.tolerates(key, value, effect))
    }

    /// The taints that keep the pod off a node.
    pub(crate) fn untolerated<'a>(
        &'a self,
        node: &'a NodeShape,
    ) -> impl Iterator<Item = &'a Taint> {
        node.taints.iter().filter(|taint| {
            taint.effect != Effect::PreferNoSchedule
                && !self.tolerates(&taint.key, &taint.value, taint.effect)
        })
    }
}

fn claims(pod: &str, spec: &PodSpec) -> Vec<String> {
    let volumes = spec.volumes.iter().flatten();
    volumes
        .filter_map(
            |volume| match (&volume.persistent_volume_claim, &volume.ephemeral) {
                (Some(claim), _) => Some(claim.claim_name.clone()),
                (None, Some(_)) => Some(format!("{pod}-{}", volume.name)),
                (None, None) => None,
            },
        )
        .collect()
}

impl PartialEq for PodClass {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.needs, &other.needs)
            || (self.hash == other.hash && self.needs == other.needs)
    }
}

impl Eq for PodClass {}

impl Hash for PodClass {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.hash);
    }
}

/// A cache that lets replicas share one copy of their class, which is most of a pod's memory.
#[derive(Debug, Default)]
pub struct PodClasses {
    known: HashSet<PodClass>,
    sweep_at: usize,
}

impl PodClasses {
    /// Returns the pod, sharing its class with any equal one seen before.
    pub fn share(&mut self, mut pod: PodShape) -> PodShape {
        if let Some(known) = self.known.get(&pod.class) {
            pod.class = known.clone();
            return pod;
        }
        if self.known.len() >= self.sweep_at {
            self.known
                .retain(|class| Arc::strong_count(&class.needs) > 1);
            self.sweep_at = 2 * self.known.len() + 64;
        }
        self.known.insert(pod.class.clone());
        pod
    }
}
