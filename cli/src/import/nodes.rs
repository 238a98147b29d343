//! Assigns each Node of a dump to its group, and adds to the group what only its Nodes show.

use std::collections::{BTreeMap, BTreeSet};

use nodelab_mock_cloud::{Cloud, MachineType, NodeSpec, Resources, Taint};
use nodelab_objects::labels;
use nodelab_quantity::Quantity;
use serde_json::Value;

use super::{Draft, count, entries, items, last_segment, live::is_spot};

/// The labels by which a Node names its group or pool.
const POOL_LABELS: [&str; 7] = [
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "karpenter.sh/nodepool",
];
/// The beginnings of the keys of taints that say what state a Node is in, and not what it is for.
const PASSING_TAINTS: [&str; 6] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/",
    "nodelab.dev/",
];
const PROTECTIONS: [&str; 2] = [
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
];

/// A Node of the dump.
#[derive(Clone, Copy)]
pub(super) struct Node<'a> {
    object: &'a Value,
    /// How many volumes it attaches, if the dump has its CSINode.
    volume_limit: Option<u32>,
}

pub(super) fn all_in(objects: &[Value]) -> Vec<Node<'_>> {
    let of_kind = |kind: &'static str| objects.iter().filter(move |it| it["kind"] == kind);
    let limit = |it: &Value| {
        items(&it["spec"]["drivers"])
            .filter_map(|driver| count(&driver["allocatable"]["count"]))
            .min()
    };
    let limits: BTreeMap<_, _> = of_kind("CSINode")
        .map(|it| (it["metadata"]["name"].as_str(), limit(it)))
        .collect();
    let node = |object| Node {
        object,
        volume_limit: limits
            .get(&Value::as_str(&object["metadata"]["name"]))
            .copied()
            .flatten(),
    };
    of_kind("Node").map(node).collect()
}

/// The cloud that the providerIDs of a dump's Nodes name.
pub(super) fn cloud_of(objects: &[Value]) -> Option<Cloud> {
    all_in(objects)
        .iter()
        .find_map(|node| node.provider_id().split_once("://")?.0.parse().ok())
}

impl<'a> Node<'a> {
    fn name(self) -> &'a str {
        self.object["metadata"]["name"].as_str().unwrap_or_default()
    }

    fn provider_id(self) -> &'a str {
        self.object["spec"]["providerID"]
            .as_str()
            .unwrap_or_default()
    }

    fn label(self, key: &str) -> Option<&'a str> {
        let older = labels::BETA_NAMES.iter().find(|(stable, _)| *stable == key);
        let all = &self.object["metadata"]["labels"];
        all[key].as_str().or_else(|| all[older?.1].as_str())
    }

    /// Azure gives a Node outside zones the number of its fault domain.
    fn zone(self) -> Option<&'a str> {
        self.label(labels::ZONE)
            .filter(|zone| zone.parse::<u32>().is_err() || !self.provider_id().starts_with("azure"))
    }

    fn pool(self) -> Option<(&'static str, &'a str)> {
        POOL_LABELS
            .into_iter()
            .find_map(|key| Some((key, self.label(key)?)))
    }

    /// Returns the Node's labels, except those that the mock's kubelet sets by itself.
    fn own_labels(self) -> BTreeMap<String, String> {
        let all = entries(&self.object["metadata"]["labels"]);
        let own =
            all.filter(|(key, _)| !is_set_by_the_kubelet(key) && !key.starts_with("nodelab.dev/"));
        own.map(|(key, value)| (key.into(), value.into())).collect()
    }

    fn taints(self) -> Vec<Taint> {
        let taints = items(&self.object["spec"]["taints"]).map(|taint| {
            let [key, value, effect] =
                ["key", "value", "effect"].map(|field| taint[field].as_str().unwrap_or_default());
            Taint::new(key, value, effect)
        });
        taints
            .filter(|taint| {
                !PASSING_TAINTS
                    .iter()
                    .any(|start| taint.key.starts_with(start))
            })
            .collect()
    }

    /// `which` is `capacity` or `allocatable`.
    fn resources(self, which: &str) -> Resources {
        let amounts = self.object["status"][which]
            .as_object()
            .into_iter()
            .flatten();
        let amounts = amounts.filter_map(|(name, amount)| {
            Some((
                name.clone(),
                serde_json::from_value::<Quantity>(amount.clone()).ok()?,
            ))
        });
        amounts
            .filter(|(name, amount)| {
                amount.millis() > 0 && !name.starts_with("attachable-volumes-")
            })
            .collect()
    }

    /// Returns the Node's machine type, with the size that the Node reports. Without a type label, the type is named
    /// after that size.
    pub(super) fn machine(self) -> MachineType {
        let capacity = self.resources("capacity");
        let amount = |name: &str, shift: u32| {
            capacity
                .get(name)
                .map_or(0, |it| u32::try_from(it.units() >> shift).unwrap_or(0))
        };
        let mut machine = MachineType::new("", amount("cpu", 0), amount("memory", 20));
        machine.gpus = amount("nvidia.com/gpu", 0);
        machine.arch = self.label(labels::ARCH).unwrap_or("amd64").into();
        machine.name = self
            .label(labels::INSTANCE_TYPE)
            .map_or_else(|| name_of_shape(&machine), str::to_owned);
        machine
    }

    /// Ranks the evidence that the Node belongs to this group. Higher is surer, and 0 means that there is none.
    fn likeness(self, draft: &Draft) -> usize {
        let spec = &draft.spec;
        let id = self.provider_id().to_lowercase();
        let name = spec.name.to_lowercase();
        let is_in_zone = draft.zones.is_empty()
            || self
                .zone()
                .is_none_or(|zone| draft.zones.iter().any(|own| own == zone));
        let stem = |text: &'a str| text.rsplit_once('-').map(|(stem, _)| stem);
        let owner = self.object["metadata"]["annotations"]["cluster.x-k8s.io/owner-name"].as_str();
        let is_member = draft
            .instances
            .iter()
            .any(|own| own.eq_ignore_ascii_case(&id) || own == last_segment(&id))
            || id.contains(&format!("/virtualmachinescalesets/{name}/"))
            || id.contains(&format!("/virtualmachines/{name}_"))
            || owner == Some(&spec.name);
        let base_name = spec.gce.base_instance_name.as_deref();
        let is_named_after_it =
            (is_in_zone && base_name.is_some() && stem(self.name()) == base_name)
                || owner.and_then(stem) == Some(&spec.name);
        let is_of_its_pool = self
            .pool()
            .is_some_and(|(key, value)| spec.labels.get(key).is_some_and(|own| own == value));
        let looks_alike = self.pool().is_none()
            && draft.instances.is_empty()
            && draft.machine_name.as_deref() == self.label(labels::INSTANCE_TYPE)
            && spec
                .labels
                .iter()
                .all(|(key, value)| self.label(key) == Some(value));
        let signs = [
            is_in_zone && looks_alike,
            is_in_zone && is_of_its_pool,
            is_named_after_it,
            is_member,
        ];
        signs
            .iter()
            .rposition(|sign| *sign)
            .map_or(0, |rank| rank + 1)
    }
}

pub(super) fn name_of_shape(shape: &MachineType) -> String {
    format!(
        "shape-{}-{}-{}-{}",
        shape.cpu,
        shape.memory_mib(),
        shape.gpus,
        shape.arch
    )
}

pub(super) fn is_set_by_the_kubelet(label: &str) -> bool {
    let Some((domain, name)) = label.split_once('/') else {
        return false;
    };
    match name {
        "hostname" | "os" | "arch" | "instance-type" => domain.ends_with("kubernetes.io"),
        "zone" | "zone-id" | "region" => {
            domain.starts_with("topology.") || domain.ends_with("kubernetes.io")
        }
        _ => false,
    }
}

/// Assigns the Nodes to the drafts. Nodes that match no draft get new groups of their own.
pub(super) fn share_out(nodes: &[Node<'_>], drafts: &mut Vec<Draft>) {
    if nodes.is_empty() {
        return;
    }
    let mut members = vec![Vec::new(); drafts.len()];
    let mut strays = BTreeMap::<_, Vec<_>>::new();
    for node in nodes {
        let likenesses = drafts
            .iter()
            .enumerate()
            .map(|(index, draft)| (node.likeness(draft), draft.spec.labels.len(), index));
        match likenesses.filter(|it| it.0 > 0).max() {
            Some((.., index)) => members[index].push(*node),
            None => {
                let pool = node.pool().map(|(_, name)| name.to_owned());
                let taints = Vec::from_iter(node.taints().into_iter().map(|taint| taint.key));
                let is_spot = is_spot(|key| node.label(key));
                strays
                    .entry((pool, node.machine().name, is_spot, taints))
                    .or_default()
                    .push(*node);
            }
        }
    }
    let has_groups = !drafts.is_empty();
    for ((pool, _, is_spot, _), nodes) in strays {
        let name = pool.as_deref().unwrap_or("ungrouped");
        let size = nodes.len() as u32;
        let mut draft = Draft::with_bounds_if_known(name, None, None, size);
        if has_groups {
            draft.set_bounds(size, size);
            draft.assume("its Nodes are in none of the groups that were given; took them for a group of fixed size");
        }
        draft.spec.spot = is_spot;
        drafts.push(draft);
        members.push(nodes);
    }
    for (draft, nodes) in drafts.iter_mut().zip(members) {
        take_size(draft, &nodes);
        take_machine(draft, &nodes);
        take_labels_and_taints(draft, &nodes);
    }
}

fn take_size(draft: &mut Draft, nodes: &[Node<'_>]) {
    let size = draft.spec.initial_size();
    let found = nodes.len() as u32;
    if size != found {
        draft.assume(format!(
            "its size is {size}, and the dump has {found} of its Nodes; took {}",
            found.max(draft.spec.min)
        ));
    }
    if found > draft.spec.max {
        draft.assume(format!(
            "it has more Nodes than its maximum of {}; raised that",
            draft.spec.max
        ));
        draft.spec.max = found;
    }
    draft.spec.size = Some(found.max(draft.spec.min));
    for node in nodes {
        let mut listed = NodeSpec::default();
        listed.name = node.name().into();
        listed.zone = node.zone().map(str::to_owned);
        draft.zones.extend(
            listed
                .zone
                .clone()
                .filter(|zone| !draft.zones.contains(zone)),
        );
        draft.region = draft
            .region
            .take()
            .or(node.label(labels::REGION).map(str::to_owned));
        listed.cordoned = node.object["spec"]["unschedulable"] == true;
        let annotations = entries(&node.object["metadata"]["annotations"])
            .filter(|(key, value)| PROTECTIONS.contains(key) && *value == "true");
        listed.annotations = annotations
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        let mut conditions = items(&node.object["status"]["conditions"]);
        if conditions.any(|it| it["type"] == "Ready" && it["status"] != "True") {
            draft.assume(format!(
                "its Node {} is not Ready; took it to be",
                listed.name
            ));
        }
        draft.spec.nodes.push(listed);
    }
    draft.spec.volume_limit = nodes.iter().filter_map(|node| node.volume_limit).min();
}

/// Sets the group's machine type and resources. New Nodes get the resources that are most common among the Nodes of
/// that type.
fn take_machine(draft: &mut Draft, nodes: &[Node<'_>]) {
    let machines: Vec<_> = nodes.iter().map(|node| node.machine()).collect();
    let commonest = |alike: &dyn Fn(usize) -> Option<String>| {
        let mut tally = BTreeMap::<_, (usize, usize)>::new();
        for (index, key) in (0..nodes.len()).filter_map(|index| Some((index, alike(index)?))) {
            tally.entry(key).or_insert((0, index)).0 += 1;
        }
        tally.into_values().max().map(|(_, index)| index)
    };
    if draft.machine_name.is_none() {
        draft.machine_name = commonest(&|index| Some(machines[index].name.clone()))
            .map(|index| machines[index].name.clone());
    }
    let is_usual = |index: usize| {
        (draft.machine_name.as_ref())
            .is_some_and(|name| name.eq_ignore_ascii_case(&machines[index].name))
    };
    let spec = &mut draft.spec;
    if let Some(index) = commonest(&|index| {
        is_usual(index).then(|| nodes[index].object["status"]["allocatable"].to_string())
    }) {
        spec.capacity = nodes[index].resources("capacity");
        spec.allocatable = nodes[index].resources("allocatable");
    }
    for (index, (node, listed)) in nodes.iter().zip(&mut spec.nodes).enumerate() {
        listed.capacity = node.resources("capacity");
        listed.allocatable = node.resources("allocatable");
        if is_usual(index) {
            listed
                .capacity
                .retain(|name, amount| spec.capacity.get(name) != Some(amount));
            listed
                .allocatable
                .retain(|name, amount| spec.allocatable.get(name) != Some(amount));
        } else {
            listed.machine = Some(machines[index].name.clone());
        }
    }
}

/// Takes labels and taints from the Nodes. A label that all Nodes have and the group does not advertise is hidden from
/// a core, as it is in the real cluster.
fn take_labels_and_taints(draft: &mut Draft, nodes: &[Node<'_>]) {
    let labels: Vec<_> = nodes.iter().map(|node| node.own_labels()).collect();
    let taints: Vec<_> = nodes.iter().map(|node| node.taints()).collect();
    let spec = &mut draft.spec;
    for (key, value) in labels.first().into_iter().flatten() {
        if labels.iter().all(|own| own.get(key) == Some(value)) && !spec.labels.contains_key(key) {
            spec.hidden_labels.insert(key.clone(), value.clone());
        }
    }
    if spec.taints.is_empty() {
        let shared = taints.first().into_iter().flatten();
        spec.taints = shared
            .filter(|taint| taints.iter().all(|own| own.contains(taint)))
            .cloned()
            .collect();
    }
    for ((listed, mut labels), mut taints) in spec.nodes.iter_mut().zip(labels).zip(taints) {
        labels.retain(|key, value| {
            spec.labels.get(key).or(spec.hidden_labels.get(key)) != Some(value)
        });
        taints.retain(|taint| !spec.taints.contains(taint));
        listed.labels = labels;
        listed.taints = taints;
    }
    let systems = BTreeSet::from_iter(nodes.iter().filter_map(|node| node.label(labels::OS)));
    if let Some(system) = systems.last() {
        draft.add_label(labels::OS, system);
    }
}
