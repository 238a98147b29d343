//! Reads `kubectl get machinedeployments`, with infrastructure templates if they are given too.

use nodelab_input::Error;
use nodelab_mock_cloud::MachineType;
use nodelab_objects::labels;
use nodelab_quantity::Quantity;
use serde_json::Value;

use super::{Draft, Saved, count, entries, items, text};

const CAPACITY: &str = "capacity.cluster-autoscaler.kubernetes.io";
/// Cluster API copies only labels in these domains to a Node.
const SYNCED_DOMAINS: [&str; 3] = [
    "node-role.kubernetes.io",
    "node-restriction.kubernetes.io",
    "node.cluster.x-k8s.io",
];

pub(super) fn drafts(saved: &[Saved<'_>]) -> Result<Vec<Draft>, Error> {
    let is_group = |saved: &&Saved<'_>| match saved.value["kind"].as_str() {
        Some("MachineDeployment" | "MachinePool") => true,
        Some("MachineSet") => items(&saved.value["metadata"]["ownerReferences"])
            .all(|owner| owner["kind"] != "MachineDeployment"),
        _ => false,
    };
    saved
        .iter()
        .filter(is_group)
        .map(|group| draft(group, saved))
        .collect()
}

fn draft(saved: &Saved<'_>, all: &[Saved<'_>]) -> Result<Draft, Error> {
    let (group, annotations) = (saved.value, &saved.value["metadata"]["annotations"]);
    let [min, max] = ["min", "max"].map(|end| {
        count(
            &annotations[format!("cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size")],
        )
    });
    let size = count(&group["spec"]["replicas"]).or(min).unwrap_or(1);
    let mut draft =
        Draft::with_bounds_if_known(&saved.required("/metadata/name", text)?, min, max, size);
    let machine = &group["spec"]["template"];
    draft.zones.extend(text(&machine["spec"]["failureDomain"]));

    let is_synced = |key: &str| {
        key.split('/')
            .next()
            .is_some_and(|domain| SYNCED_DOMAINS.iter().any(|synced| domain.ends_with(synced)))
    };
    let labels = entries(&machine["metadata"]["labels"]).filter(|(key, _)| is_synced(key));
    draft
        .spec
        .labels
        .extend(labels.map(|(key, value)| (key.into(), value.into())));
    let hint = |key: &str| &annotations[format!("{CAPACITY}/{key}")];
    draft.add_labels(hint("labels").as_str().unwrap_or_default());
    draft.add_taints(hint("taints").as_str().unwrap_or_default());

    let reference = &machine["spec"]["infrastructureRef"];
    let is_referred_to = |object: &&Value| {
        object["kind"] == reference["kind"]
            && object["metadata"]["name"] == reference["name"]
            && object["metadata"]["namespace"] == group["metadata"]["namespace"]
    };
    let template = all
        .iter()
        .map(|saved| saved.value)
        .find(is_referred_to)
        .unwrap_or(&Value::Null);
    let spec = &template["spec"]["template"]["spec"];
    draft.machine_name = ["instanceType", "vmSize", "flavor"]
        .iter()
        .find_map(|key| text(&spec[key]));
    let spot_keys = ["spotMarketOptions", "spotVMOptions"];
    draft.spec.spot = spot_keys.iter().any(|key| spec[key].is_object())
        || spec["preemptible"] == true
        || spec["provisioningModel"] == "Spot";
    if let Some(arch) = text(&template["status"]["nodeInfo"]["architecture"]) {
        (draft.spec.labels.entry(labels::ARCH.into())).or_insert(arch);
    }
    let amount = |annotation: &str, resource: &str| {
        let mut places = [hint(annotation), &template["status"]["capacity"][resource]].into_iter();
        places
            .find_map(|place| serde_json::from_value::<Quantity>(place.clone()).ok())
            .map(Quantity::units)
    };
    draft.shape = amount("cpu", "cpu")
        .zip(amount("memory", "memory"))
        .and_then(|(cpu, memory)| {
            let mut shape =
                MachineType::new("", cpu.try_into().ok()?, (memory >> 20).try_into().ok()?);
            shape.gpus = amount("gpu-count", "nvidia.com/gpu")
                .unwrap_or(0)
                .try_into()
                .ok()?;
            Some(shape)
        });
    Ok(draft)
}
