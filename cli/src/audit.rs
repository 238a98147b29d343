//! Compares the cloud with the cluster. It changes neither.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{ResourceExt, api::ListParams};
use nodelab_objects::Api;
use nodelab_provider_api::{
    CloudProvider, ErrorKind, Instance, InstanceId, InstanceState, LeftoverKind, Machine, NodeGroup,
};
use nodelab_scheduling::NodeShape;
use serde::Serialize;

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const NODE_PROTECTIONS: &[(&str, &str)] = &[(
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "true",
)];
const POD_PROTECTIONS: &[(&str, &str)] = &[
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    (
        "cluster-autoscaler.kubernetes.io/safe-to-evict",
        "on-completion",
    ),
];
const POOL_LABEL: &str = "karpenter.sh/nodepool";
const UNREGISTERED_TAINT: &str = "karpenter.sh/unregistered";
/// Taints that come and go, so a template should not have them.
const PASSING_TAINTS: [&str; 6] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "startup-taint.cluster-autoscaler",
    "status-taint.cluster-autoscaler",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
];

#[derive(Default, Serialize)]
pub(crate) struct Audit {
    pub(crate) findings: Vec<Finding>,
    /// What could not be looked at, and why.
    pub(crate) unchecked: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Finding {
    pub(crate) kind: &'static str,
    pub(crate) subject: String,
    pub(crate) detail: String,
    pub(crate) hourly_cost: Option<f64>,
}

pub(crate) async fn audit(cluster: &kube::Client, provider: &dyn CloudProvider) -> Result<Audit> {
    // Nodes first: one that registers in between would otherwise seem to have no instance.
    let nodes = Api::<Node>::all(cluster.clone())
        .list(&ListParams::default())
        .await
        .context("cannot read the cluster")?
        .items;
    provider.refresh().await?;
    let found = provider.node_groups().await?;
    let mut audit = Audit::default();
    audit.unchecked.extend(
        found
            .broken
            .iter()
            .map(|broken| format!("{}: {}", broken.id, broken.error)),
    );
    let by_id: BTreeMap<_, _> = nodes
        .iter()
        .filter_map(|node| Some((InstanceId::of_node(node)?, node)))
        .collect();
    let unidentified: Vec<_> = nodes
        .iter()
        .filter(|node| InstanceId::of_node(node).is_none())
        .collect();
    let node_of = |instance: &Instance| {
        let by_name = || unidentified.iter().find(|node| instance.may_be(node));
        let by_id = instance.id.as_ref().and_then(|id| by_id.get(id));
        by_id.or_else(by_name).copied()
    };
    let mut managed = BTreeMap::new();
    for group in &found.groups {
        let price = group.hourly_price().await.ok();
        let mut members = Vec::new();
        for instance in group.instances().await? {
            let node = node_of(&instance);
            audit.instance(group.name(), &instance, node, price);
            members.extend(node);
        }
        managed.extend(members.iter().map(|node| (node.name_any(), *node)));
        audit.template(&**group, &members).await;
    }
    let machines = audit.machines(provider).await;
    for (machine, price) in machines.iter().flatten() {
        let pool = format!("NodePool {}", machine.pool);
        let node = node_of(&machine.instance);
        audit.instance(&pool, &machine.instance, node, *price);
        if let Some(node) = node.filter(|node| is_unregistered(node)) {
            let detail = format!("it takes no pods of {pool} until {UNREGISTERED_TAINT} is lifted");
            audit.add("not-registered", node.name_any(), detail, *price);
        }
        managed.extend(node.map(|node| (node.name_any(), node)));
    }
    let (unknown, strays): (Vec<_>, Vec<_>) = nodes
        .iter()
        .filter(|node| !managed.contains_key(&node.name_any()))
        .partition(|node| machines.is_none() && is_in_pool(node));
    if !unknown.is_empty() {
        let count = unknown.len();
        audit.unchecked.push(format!(
            "{count} Nodes of NodePools, whose instances were not listed"
        ));
    }
    for node in strays {
        audit.stray_node(node, found.broken.is_empty());
    }
    audit.protected_pods(cluster, &managed).await?;
    audit.leftovers(provider).await;
    audit.findings.sort_by_key(|finding| finding.kind);
    Ok(audit)
}

/// Returns the annotation of `object` that keeps `node` from being removed. Karpenter's annotation protects only the
/// nodes of pools.
fn protection(
    object: &impl ResourceExt,
    annotations: &[(&str, &str)],
    node: &Node,
) -> Option<String> {
    let is_time = |value: &str| nodelab_input::parse_go_duration(value).is_some();
    let protects = |(key, value): &(&String, &String)| {
        annotations.contains(&(key.as_str(), value.as_str()))
            || (is_in_pool(node) && *key == DO_NOT_DISRUPT && (*value == "true" || is_time(value)))
    };
    let found = object.annotations().iter().find(protects);
    found.map(|(key, value)| format!("{key}={value}"))
}

fn is_ready(node: &Node) -> bool {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn is_in_pool(node: &Node) -> bool {
    node.labels().contains_key(POOL_LABEL) || is_unregistered(node)
}

fn is_unregistered(node: &Node) -> bool {
    let mut taints = node
        .spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten());
    taints.any(|taint| taint.key == UNREGISTERED_TAINT)
}

impl Audit {
    /// The instances that are in no group, with their prices, if they can be listed.
    async fn machines(
        &mut self,
        provider: &dyn CloudProvider,
    ) -> Option<Vec<(Machine, Option<f64>)>> {
        let catalogue = provider.catalogue()?;
        let mut note = |what: &str, error| self.unchecked.push(format!("{what}: {error}"));
        let listed = catalogue.machines().await;
        let machines = listed
            .map_err(|error| note("instances without a group", error))
            .ok()?;
        if machines.is_empty() {
            return Some(Vec::new());
        }
        let offerings = catalogue.offerings().await;
        let offerings = offerings
            .map_err(|error| note("their prices", error))
            .unwrap_or_default();
        let priced = |machine: Machine| {
            let offering = offerings.iter().find(|one| one.id == machine.offering);
            (machine, offering.map(|one| one.hourly_price))
        };
        Some(machines.into_iter().map(priced).collect())
    }

    fn add(
        &mut self,
        kind: &'static str,
        subject: impl ToString,
        detail: String,
        hourly_cost: Option<f64>,
    ) {
        self.findings.push(Finding {
            kind,
            subject: subject.to_string(),
            detail,
            hourly_cost,
        });
    }

    fn instance(
        &mut self,
        group: &str,
        instance: &Instance,
        node: Option<&Node>,
        price: Option<f64>,
    ) {
        let id = instance.id.as_ref().map_or(group, InstanceId::as_str);
        match (&instance.state, node) {
            (InstanceState::Running, None) => self.add(
                "never-joined",
                id,
                format!("it runs in {group} and is billed, but has no Node"),
                price,
            ),
            (InstanceState::Failed(error), _) => self.add(
                "failed-launch",
                id,
                format!("{group} cannot launch it: {error}"),
                None,
            ),
            (InstanceState::Stopped, _) => self.add(
                "stopped",
                id,
                format!("it takes a place in {group} and is no capacity"),
                None,
            ),
            _ => {}
        }
        let Some(node) = node else { return };
        if InstanceId::of_node(node).is_none() {
            let detail = format!(
                "it is {id}; an autoscaler may take that for unregistered and end it under its pods"
            );
            self.add("no-provider-id", node.name_any(), detail, None);
        }
        if let Some(annotation) = protection(node, NODE_PROTECTIONS, node) {
            self.add(
                "protected-node",
                node.name_any(),
                format!("{annotation} keeps it from being removed"),
                price,
            );
        }
    }

    /// A Ready Node outside the groups is someone else's, such as the control plane's.
    fn stray_node(&mut self, node: &Node, all_groups_were_read: bool) {
        match InstanceId::of_node(node) {
            None => self.add(
                "no-provider-id",
                node.name_any(),
                "no instance of these groups has its name or address".into(),
                None,
            ),
            Some(id) if all_groups_were_read && !is_ready(node) => {
                self.add(
                    "no-instance",
                    node.name_any(),
                    format!("it is not Ready, and none of these groups has {id}"),
                    None,
                );
            }
            Some(_) => {}
        }
    }

    async fn template(&mut self, group: &dyn NodeGroup, members: &[&Node]) {
        let template = match group.template().await {
            Ok(template) => NodeShape::from_node(&template.node),
            Err(error) => {
                return self.add(
                    "no-template",
                    group.name(),
                    format!("it cannot grow from zero: {error}"),
                    None,
                );
            }
        };
        let nodes: Vec<_> = members
            .iter()
            .filter(|node| is_ready(node))
            .map(|node| NodeShape::from_node(node))
            .collect();
        for difference in differences(&template, &nodes) {
            self.add("template-differs", group.name(), difference, None);
        }
    }

    async fn protected_pods(
        &mut self,
        cluster: &kube::Client,
        managed: &BTreeMap<String, &Node>,
    ) -> Result<()> {
        let mut page = ListParams::default()
            .fields("status.phase=Running")
            .limit(500);
        loop {
            let pods = Api::<Pod>::all(cluster.clone()).list(&page).await?;
            for pod in &pods {
                let node = pod
                    .spec
                    .as_ref()
                    .and_then(|spec| spec.node_name.as_ref())
                    .and_then(|name| managed.get(name));
                let Some(node) = node else { continue };
                if let Some(annotation) = protection(pod, POD_PROTECTIONS, node) {
                    let name =
                        format!("{}/{}", pod.namespace().unwrap_or_default(), pod.name_any());
                    self.add(
                        "protected-pod",
                        name,
                        format!("{annotation} keeps {} from being removed", node.name_any()),
                        None,
                    );
                }
            }
            page.continue_token = pods.metadata.continue_.filter(|token| !token.is_empty());
            if page.continue_token.is_none() {
                return Ok(());
            }
        }
    }

    async fn leftovers(&mut self, provider: &dyn CloudProvider) {
        match provider.leftovers().await {
            Ok(leftovers) => {
                for leftover in leftovers {
                    let (kind, why) = match leftover.kind {
                        LeftoverKind::Disk => ("leftover-disk", "it is attached to nothing"),
                        LeftoverKind::Protection => (
                            "leftover-protection",
                            "nodelab protected its instances from scale-in for a resize; its next write to the group lifts that",
                        ),
                        _ => ("leftover-address", "it is attached to nothing"),
                    };
                    self.add(kind, leftover.id, why.into(), None);
                }
            }
            Err(error) if error.kind() == ErrorKind::Unsupported => self.unchecked.push(format!(
                "{} does not list disks and addresses",
                provider.name()
            )),
            Err(error) => self.unchecked.push(format!("disks and addresses: {error}")),
        }
    }
}

/// Lists the ways in which a group's template differs from its Nodes.
fn differences(template: &NodeShape, nodes: &[NodeShape]) -> Vec<String> {
    let Some(first) = nodes.first() else {
        return Vec::new();
    };
    let mut found = Vec::new();
    // Kubelets and cloud controllers add many labels that no template has and few pods ask for.
    let is_systems = |key: &str| {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        let systems = [
            "k8s.io",
            "k8s.aws",
            "amazonaws.com",
            "azure.com",
            "cloud.google.com",
            "gke.io",
            "node.kubernetes.io",
            "beta.kubernetes.io",
        ];
        domain == "kubernetes.io"
            || domain.starts_with("topology.")
            || systems.iter().any(|system| domain.ends_with(system))
    };
    for (key, value) in first
        .labels
        .iter()
        .filter(|(key, _)| !is_systems(key) && template.label(key).is_none())
    {
        if nodes.iter().all(|node| node.label(key) == Some(value)) {
            found.push(format!(
                "its Nodes have the label {key}={value}, and its template does not"
            ));
        }
    }
    for (key, value) in template.labels.iter().filter(|(key, _)| !is_systems(key)) {
        if nodes.iter().all(|node| node.label(key) != Some(value)) {
            found.push(format!(
                "its template has the label {key}={value}, and its Nodes do not"
            ));
        }
    }
    for taint in template
        .taints
        .iter()
        .chain(&first.taints)
        .filter(|t| !PASSING_TAINTS.iter().any(|p| t.key.starts_with(p)))
    {
        let is_promised = template.taints.contains(taint);
        if nodes
            .iter()
            .all(|node| node.taints.contains(taint) != is_promised)
        {
            found.push(format!(
                "only its {} the taint {}",
                if is_promised {
                    "template has"
                } else {
                    "Nodes have"
                },
                taint.key
            ));
        }
    }
    for (resource, promised) in template.allocatable.iter() {
        let real = nodes
            .iter()
            .map(|node| node.allocatable.get(resource))
            .min()
            .unwrap_or(promised);
        if real < promised {
            found.push(format!(
                "its template promises {:.1}% more {resource} than a Node has",
                100.0 * (promised - real) as f64 / real.max(1) as f64
            ));
        }
    }
    found
}
