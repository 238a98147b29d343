//! Reads `kubectl get machinedeployments`, with infrastructure and bootstrap templates if they are given too.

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

pub(super) fn reads(value: &Value) -> bool {
    let version = value["apiVersion"].as_str().unwrap_or_default();
    let kind = value["kind"].as_str().unwrap_or_default();
    version.contains("cluster.x-k8s.io/")
        || kind.contains("Machine")
        || kind.starts_with("KubeadmConfig")
}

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
    let group = saved.value;
    let annotations = &saved.value["metadata"]["annotations"];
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

    draft.add_listed_taints(&machine["spec"]["taints"]);
    draft
        .zones
        .extend(items(&group["spec"]["failureDomains"]).filter_map(text));
    draft.spec.clusterapi.kind = serde_json::from_value(group["kind"].clone()).unwrap_or_default();

    let referred_to = |reference: &Value| {
        let mut objects = all.iter().map(|saved| saved.value);
        let found = objects.find(|object| {
            object["kind"] == reference["kind"]
                && object["metadata"]["name"] == reference["name"]
                && object["metadata"]["namespace"] == group["metadata"]["namespace"]
        });
        found.unwrap_or(&Value::Null)
    };
    let bootstrap = &machine["spec"]["bootstrap"]["configRef"];
    match referred_to(bootstrap) {
        Value::Null if bootstrap.is_object() => draft.assume("its bootstrap template is not among the files; took it to add no labels or taints, unless its Nodes show some"),
        config => read_bootstrap(&mut draft, config),
    }
    let template = referred_to(&machine["spec"]["infrastructureRef"]);
    read_infrastructure(&mut draft, &template["spec"]);
    for (annotation, resource) in [("maxPods", "pods"), ("ephemeral-disk", "ephemeral-storage")] {
        if let Ok(amount) = serde_json::from_value::<Quantity>(hint(annotation).clone()) {
            draft.spec.capacity.insert(resource.into(), amount);
            draft.spec.allocatable.insert(resource.into(), amount);
        }
    }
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

/// A template has the machine under `template.spec`. Each kind of pool has a place of its own for it.
fn read_infrastructure(draft: &mut Draft, spec: &Value) {
    let mixed = &spec["mixedInstancesPolicy"];
    let places = [
        &spec["template"]["spec"],
        &spec["template"],
        &spec["awsLaunchTemplate"],
        spec,
        &mixed["overrides"][0],
    ];
    for place in places {
        let mut keys = ["instanceType", "vmSize", "flavor", "machineType", "sku"].into_iter();
        draft.machine_name =
            (draft.machine_name.take()).or_else(|| keys.find_map(|key| text(&place[key])));
        draft.spec.spot |= place["spotMarketOptions"].is_object()
            || place["spotVMOptions"].is_object()
            || place["preemptible"] == true
            || place["provisioningModel"] == "Spot"
            || place["capacityType"] == "spot"
            || place["scaleSetPriority"] == "Spot";
    }
    if items(&mixed["overrides"]).count() > 1 {
        draft.assume("it mixes instance types, which the mock of Cluster API cannot; new machines have the first");
    }
    // Managed pools carry these themselves.
    for key in ["labels", "nodeLabels", "kubernetesLabels"] {
        for (key, value) in entries(&spec[key]) {
            draft.add_label(key, value);
        }
    }
    draft.add_listed_taints(&spec["taints"]);
    draft.add_listed_taints(&spec["kubernetesTaints"]);
}

/// Reads labels and taints from a bootstrap config. The config's files and commands are never read.
fn read_bootstrap(draft: &mut Draft, config: &Value) {
    for spec in [&config["spec"]["template"]["spec"], &config["spec"]] {
        let registration = &spec["joinConfiguration"]["nodeRegistration"];
        draft.add_listed_taints(&registration["taints"]);
        // They are a map in v1beta1 and a list in v1beta2.
        let arguments = &registration["kubeletExtraArgs"];
        let listed =
            items(arguments).filter_map(|it| it["name"].as_str().zip(it["value"].as_str()));
        for (name, value) in entries(arguments).chain(listed) {
            match name {
                "node-labels" => draft.add_labels(value),
                "register-with-taints" => draft.add_taints(value),
                _ => {}
            }
        }
    }
}
