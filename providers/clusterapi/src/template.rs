//! The Node that a group would add, from its annotations, its infrastructure template and, for
//! what those leave out, one of its Nodes.

use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::api::core::v1::Node;
use nodelab_objects::labels;
use nodelab_provider_api::{ErrorKind, NodeInfo, Result};
use nodelab_quantity::Quantity;
use serde_json::Value;

use crate::{
    api::escape,
    driver::ClusterApi,
    group::{Detail, problem},
    model::{Labels, text},
};

const HINT: &str = "capacity.cluster-autoscaler.kubernetes.io/";
/// The labels that all Nodes of one template share.
const SHARED: [&str; 4] = [
    labels::ARCH,
    labels::OS,
    labels::INSTANCE_TYPE,
    labels::REGION,
];
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];
const MIB: i64 = 1 << 20;

/// Returns a value that changes when anything that the template is made from does.
pub(crate) fn revision(group: &Detail) -> String {
    let object = &group.object;
    let mut hasher = DefaultHasher::new();
    let hints = object
        .metadata
        .annotations
        .iter()
        .filter(|(key, _)| key.starts_with(HINT));
    for hint in hints {
        hint.hash(&mut hasher);
    }
    (
        format!("{:?}", object.spec.template),
        &object.spec.failure_domains,
        group.sample.is_some(),
    )
        .hash(&mut hasher);
    format!("{:x}", hasher.finish())
}

/// Treats what does not exist, or may not be read, as having nothing to add.
fn optional<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error)
            if matches!(
                error.kind(),
                ErrorKind::NotFound | ErrorKind::PermissionDenied
            ) =>
        {
            tracing::debug!(%error, "building a template without this");
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

impl ClusterApi {
    pub(crate) async fn read_template(&self, group: &Detail) -> Result<NodeInfo> {
        let reference = &group.object.spec.template.spec.infrastructure_ref;
        let mut infrastructure = Ok(Value::Null);
        if let Some(resource) = self.management.referent(reference).await? {
            let namespace = match reference.namespace.as_str() {
                "" => &group.object.metadata.namespace,
                other => other,
            };
            let path = resource.path(namespace, &reference.name);
            infrastructure = self.management.get("get-template", &path).await;
        }
        let denied = (infrastructure.as_ref().err())
            .filter(|error| error.kind() == ErrorKind::PermissionDenied);
        let denied = denied.cloned();
        let infrastructure = optional(infrastructure)?.unwrap_or_default();
        let mut sample = None;
        if let Some((name, provider_id)) = &group.sample {
            let path = format!("/api/v1/nodes/{}", escape(name));
            let node: Option<Node> = optional(self.workload.get("get-node", &path).await)?;
            // If the management cluster stands in for the workload cluster, it may have another Node of
            // this name.
            let is_it = |node: &Node| {
                node.spec
                    .as_ref()
                    .and_then(|spec| spec.provider_id.as_ref())
                    == Some(provider_id)
            };
            sample = node.filter(is_it);
        }
        build(
            group,
            &infrastructure,
            sample.as_ref(),
            &self.settings.default_arch,
        )
        .map_err(|why| {
            denied.unwrap_or_else(|| {
                problem(ErrorKind::Configuration, group.kind, &group.object, &why)
            })
        })
    }
}

fn build(
    group: &Detail,
    infrastructure: &Value,
    sample: Option<&Node>,
    arch: &str,
) -> Result<NodeInfo, String> {
    let object = &group.object;
    let template = &group.object.spec.template;
    let hints = Hints(&object.metadata.annotations);
    let mut info = NodeInfo::for_group(&object.metadata.name);

    info.set_label(
        labels::OS,
        text(infrastructure, "/status/nodeInfo/operatingSystem").unwrap_or("linux"),
    );
    info.set_label(
        labels::ARCH,
        text(infrastructure, "/status/nodeInfo/architecture").unwrap_or(arch),
    );
    let has_one_zone =
        !template.spec.failure_domain.is_empty() || object.spec.failure_domains.len() == 1;
    let observed = sample
        .iter()
        .flat_map(|node| node.metadata.labels.iter().flatten());
    let observed = observed.filter(|(key, _)| {
        SHARED.contains(&key.as_str()) || (*key == labels::ZONE && has_one_zone)
    });
    let propagated = template
        .metadata
        .labels
        .iter()
        .filter(|(key, _)| reaches_nodes(key));
    for (key, value) in observed.chain(propagated) {
        info.set_label(key, value);
    }
    let zones = match template.spec.failure_domain.as_str() {
        "" => object.spec.failure_domains.clone(),
        zone => vec![zone.to_owned()],
    };
    if let [zone] = &zones[..]
        && sample.is_none()
    {
        info.set_label(labels::ZONE, zone);
    }
    for (key, value) in hints.list("labels", parse_label)? {
        info.set_label(key, value);
    }
    // Cluster API sets such a taint once, and whatever prepares the Node takes it off.
    for taint in (template.spec.taints.iter()).filter(|it| it.propagation != "OnInitialization") {
        info.set_taint(&taint.key, &taint.value, &taint.effect);
    }
    for (key, value, effect) in hints.list("taints", parse_taint)? {
        info.set_taint(key, value, effect);
    }

    let pods = Quantity::from_units(110);
    info.set_resource("pods", pods, pods);
    match infrastructure["status"]["capacity"]
        .as_object()
        .filter(|sizes| !sizes.is_empty())
    {
        Some(sizes) => {
            // Most templates give only CPU and memory, and a Node tells the rest.
            copy_resources(sample, &mut info);
            for (resource, amount) in sizes {
                let amount = amount
                    .as_str()
                    .map_or_else(|| amount.to_string(), str::to_owned);
                let bad =
                    |_| format!("its infrastructure template gives {amount:?} for {resource}");
                let (capacity, allocatable) = from_nominal(resource, amount.parse().map_err(bad)?);
                info.set_resource(resource, capacity, allocatable);
            }
        }
        None if hints.get("cpu").is_some() && hints.get("memory").is_some() => {}
        None => copy_resources(sample, &mut info),
    }
    // With a DRA driver the GPUs are devices in a ResourceSlice, and no resource of the Node.
    let gpus = if hints.get("dra-driver").is_none() {
        hints.get("gpu-type")
    } else {
        None
    };
    let sizes = [
        ("cpu", "cpu"),
        ("memory", "memory"),
        ("ephemeral-disk", "ephemeral-storage"),
        ("maxPods", "pods"),
    ];
    for (hint, resource) in sizes
        .into_iter()
        .chain(gpus.map(|resource| ("gpu-count", resource)))
    {
        if let Some(amount) = hints.quantity(hint)? {
            info.set_resource(resource, amount, amount);
        }
    }
    let known = info
        .node
        .status
        .iter()
        .flat_map(|status| &status.capacity)
        .next();
    match ["cpu", "memory"]
        .into_iter()
        .find(|name| known.is_none_or(|known| !known.contains_key(*name)))
    {
        Some(name) => Err(format!(
            "neither annotation {HINT}{name} nor its infrastructure template gives its {name}"
        )),
        None if zones.len() < 2 => Ok(info),
        None => {
            let in_zone = |zone| {
                let mut kind = info.clone();
                kind.set_label(labels::ZONE, zone);
                kind
            };
            Ok(NodeInfo::any_of(zones.into_iter().map(in_zone).collect()).unwrap_or_default())
        }
    }
}

/// Returns the capacity and allocatable amount for an advertised amount. Infrastructure templates give
/// a type's advertised memory. The kernel keeps up to 4.7% and 230 MiB of it, less on a small machine,
/// and a kubeadm kubelet holds back another 100 MiB for eviction.
fn from_nominal(resource: &str, nominal: Quantity) -> (Quantity, Quantity) {
    if resource != "memory" {
        return (nominal, nominal);
    }
    let mib = nominal.units() / MIB;
    let capacity = mib - mib * 47 / 1000 - (mib / 16).clamp(70, 230);
    (
        Quantity::from_units(capacity * MIB),
        Quantity::from_units((capacity - 100) * MIB),
    )
}

fn copy_resources(sample: Option<&Node>, info: &mut NodeInfo) {
    if let Some(status) = sample.and_then(|node| node.status.as_ref()) {
        let own = info.node.status.get_or_insert_default();
        for (own, seen) in [
            (&mut own.capacity, &status.capacity),
            (&mut own.allocatable, &status.allocatable),
        ] {
            own.get_or_insert_default()
                .extend(seen.clone().unwrap_or_default());
        }
    }
}

/// Whether Cluster API copies this label from a Machine to its Node.
fn reaches_nodes(key: &str) -> bool {
    let domain = key.split_once('/').map_or(key, |(domain, _)| domain);
    domain == "node-role.kubernetes.io"
        || [".node-restriction.kubernetes.io", ".node.cluster.x-k8s.io"]
            .iter()
            .any(|suffix| domain.ends_with(suffix) || domain == &suffix[1..])
}

struct Hints<'a>(&'a Labels);

impl<'a> Hints<'a> {
    fn get(&self, name: &str) -> Option<&'a str> {
        let value = self.0.get(&format!("{HINT}{name}"))?.trim();
        (!value.is_empty()).then_some(value)
    }

    fn quantity(&self, name: &str) -> Result<Option<Quantity>, String> {
        let parse = |text: &str| {
            let amount = text
                .parse()
                .ok()
                .filter(|amount| *amount >= Quantity::default());
            amount.ok_or_else(|| {
                format!("annotation {HINT}{name} is {text:?}, which is not a quantity")
            })
        };
        self.get(name).map(parse).transpose()
    }

    /// Parses an annotation that holds a list. A bad entry is an error: a template that lacks a taint
    /// attracts pods that will not run.
    fn list<T>(&self, name: &str, parse: fn(&'a str) -> Option<T>) -> Result<Vec<T>, String> {
        let entries = self.get(name).unwrap_or_default().split(',').map(str::trim);
        let bad = |entry| format!("annotation {HINT}{name} has the malformed entry {entry:?}");
        (entries.filter(|entry| !entry.is_empty()))
            .map(|entry| parse(entry).ok_or_else(|| bad(entry)))
            .collect()
    }
}

fn parse_label(entry: &str) -> Option<(&str, &str)> {
    entry.split_once('=').filter(|(key, _)| !key.is_empty())
}

fn parse_taint(entry: &str) -> Option<(&str, &str, &str)> {
    let (pair, effect) = entry.rsplit_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    (!key.is_empty() && EFFECTS.contains(&effect)).then_some((key, value, effect))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_list_of_taints_gives_back_its_parts(
            taints in proptest::collection::vec(("[a-z./]{1,9}", "[a-z0-9-]{0,5}", proptest::sample::select(&EFFECTS[..])), 0..4),
        ) {
            let text: Vec<_> = taints.iter().map(|(key, value, effect)| match value.as_str() {
                "" => format!("{key}:{effect}"),
                _ => format!("{key}={value}:{effect}"),
            }).collect();
            let annotations = Labels::from([(format!("{HINT}taints"), text.join(", "))]);
            let expected: Vec<_> = taints.iter().map(|(key, value, effect)| (&**key, &**value, *effect)).collect();
            prop_assert_eq!(Hints(&annotations).list("taints", parse_taint), Ok(expected));
        }

        #[test]
        fn no_entry_of_a_list_is_dropped_in_silence(text in "[a-zé=,: ]{0,16}") {
            let annotations = Labels::from([(format!("{HINT}labels"), text.clone())]);
            match Hints(&annotations).list("labels", parse_label) {
                Ok(labels) => prop_assert_eq!(labels.len(), text.split(',').filter(|e| !e.trim().is_empty()).count()),
                Err(why) => prop_assert!(why.contains("malformed entry")),
            }
        }
    }

    #[test]
    fn only_labels_in_cluster_apis_own_domains_reach_nodes() {
        for key in [
            "node-role.kubernetes.io/worker",
            "node.cluster.x-k8s.io/a",
            "x.node-restriction.kubernetes.io/a",
        ] {
            assert!(reaches_nodes(key), "{key}");
        }
        for key in [
            "team",
            "mynode.cluster.x-k8s.io/a",
            "cluster.x-k8s.io/set-name",
        ] {
            assert!(!reaches_nodes(key), "{key}");
        }
    }
}
