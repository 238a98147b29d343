//! Reads the groups of a provider. It only reads.

use anyhow::Result;
use nodelab_mock_cloud::{Cloud, MachineType};
use nodelab_objects::labels;
use nodelab_provider_api::{CloudProvider, NodeInfo};
use nodelab_scheduling::NodeShape;

use super::{Draft, World};

const SPOT_LABELS: [(&str, &str); 7] = [
    ("node.kubernetes.io/lifecycle", "spot"),
    ("cluster.x-k8s.io/interruptible", ""),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("karpenter.sh/capacity-type", "spot"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
];

pub(crate) async fn from_provider(cloud: Cloud, provider: &dyn CloudProvider) -> Result<World> {
    let found = provider.node_groups().await?;
    let mut drafts = Vec::new();
    for group in &found.groups {
        let bounds = group.bounds();
        let mut draft = Draft::new(
            group.name(),
            (bounds.min, bounds.max),
            group.target_size().await?,
        );
        match group.template().await {
            Ok(template) => read_template(&mut draft, &template),
            Err(error) => draft.assume(format!(
                "it has no template ({error}); took it to have no labels or taints"
            )),
        }
        drafts.push(draft);
    }
    let mut world = World::of(cloud, drafts)?;
    world
        .assumptions
        .push("a template names one zone, so each group has only that one".into());
    world.assumptions.extend(
        found
            .broken
            .iter()
            .map(|broken| format!("{}: left out, since {}", broken.id, broken.error)),
    );
    Ok(world)
}

fn read_template(draft: &mut Draft, template: &NodeInfo) {
    let node = NodeShape::from_node(&template.node);
    draft.spec.labels = (*node.labels).clone();
    for taint in &node.taints {
        draft.add_taint(&taint.key, &taint.value, taint.effect.as_str());
    }
    draft.spec.spot = SPOT_LABELS
        .iter()
        .any(|(key, value)| node.label(key) == Some(value));
    draft
        .zones
        .extend(node.label(labels::ZONE).map(str::to_owned));
    draft.machine_name = node.label(labels::INSTANCE_TYPE).map(str::to_owned);
    let amounts = [
        node.capacity.cpu_millis() / 1000,
        node.capacity.memory() >> 20,
        node.capacity.get("nvidia.com/gpu"),
    ];
    let [cpu, memory_mib, gpus] = amounts.map(|amount| u32::try_from(amount).unwrap_or(0));
    let mut shape = MachineType::new("", cpu, memory_mib);
    shape.gpus = gpus;
    draft.shape = (cpu > 0).then_some(shape);
}
