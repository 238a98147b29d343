//! Reads `az vmss list`, with `az aks nodepool list` if it is given too.

use nodelab_input::Error;
use nodelab_mock_cloud::options::azure::{EvictionPolicy, Orchestration};
use serde_json::Value;

use super::{Draft, Saved, count, entries, items, text};

const PREFIX: &str = "k8s.io_cluster-autoscaler_node-template_";

const SCALE_SET: &str = "Microsoft.Compute/virtualMachineScaleSets";
const AGENT_POOL: &str = "Microsoft.ContainerService/managedClusters/agentPools";
const SPOT_MARK: &str = "kubernetes.azure.com/scalesetpriority";

fn is_a(value: &Value, type_: &str) -> bool {
    (value["type"].as_str()).is_some_and(|own| own.eq_ignore_ascii_case(type_))
}

/// The command flattens `properties`; the API does not.
fn property<'a>(resource: &'a Value, key: &str) -> &'a Value {
    resource.get(key).unwrap_or(&resource["properties"][key])
}

pub(super) fn reads(value: &Value) -> bool {
    is_a(value, SCALE_SET) || is_a(value, AGENT_POOL)
}

pub(super) fn drafts(saved: &[Saved<'_>]) -> Result<Vec<Draft>, Error> {
    let sets = saved.iter().filter(|it| is_a(it.value, SCALE_SET));
    sets.map(|set| draft(set, saved)).collect()
}

fn draft(saved: &Saved<'_>, all: &[Saved<'_>]) -> Result<Draft, Error> {
    let set = saved.value;
    let tags = &saved.value["tags"];
    let name = saved.required("/name", text)?;
    let is_flexible = property(set, "orchestrationMode") == "Flexible";
    if set["sku"].is_null() && is_flexible {
        let mut draft = Draft::new(&name, (0, 0), 0);
        draft.unfit = Some("it has no SKU, so its machines are added one by one");
        return Ok(draft);
    }
    let size = saved.required("/sku/capacity", count)?;
    let mut draft =
        Draft::with_bounds_if_known(&name, count(&tags["min"]), count(&tags["max"]), size);
    draft.machine_name = text(&set["sku"]["name"]);
    let location = set["location"].as_str().unwrap_or_default().to_lowercase();
    draft.zones = items(&set["zones"])
        .filter_map(|zone| Some(format!("{location}-{}", count(zone)?)))
        .collect();
    draft.region = Some(location);
    if is_flexible {
        draft.spec.azure.orchestration = Orchestration::Flexible;
    }
    read_profile(&mut draft, property(set, "virtualMachineProfile"));
    let unescape = |key: &str| key.replace('_', "/").replace("~2", "_");
    for (key, value) in entries(tags) {
        match key
            .strip_prefix(PREFIX)
            .and_then(|hint| hint.split_once('_'))
        {
            Some(("label", label)) => draft.add_label(&unescape(label), value),
            Some(("taint", taint)) => draft.add_taints(&format!("{}={value}", unescape(taint))),
            Some(("resources" | "autoscaling-options", _)) => {
                draft.spec.tags.insert(key.into(), value.into());
            }
            _ => {}
        }
    }
    if let Some(pool) = text(&tags["aks-managed-poolName"]) {
        draft.spec.labels.extend(
            ["agentpool", "kubernetes.azure.com/agentpool"].map(|key| (key.into(), pool.clone())),
        );
        if draft.spec.spot {
            draft.add_label(SPOT_MARK, "spot");
            draft.add_taint(SPOT_MARK, "spot", "NoSchedule");
        }
        let mut pools = all.iter().map(|it| it.value);
        match pools.find(|it| is_a(it, AGENT_POOL) && it["name"] == pool) {
            Some(pool) => read_pool(&mut draft, pool),
            None => draft.assume("its AKS pool is not among the files; took it to have no further labels or taints, unless its Nodes show some"),
        }
    }
    Ok(draft)
}

fn read_profile(draft: &mut Draft, profile: &Value) {
    // `Low` is the older name of Spot.
    draft.spec.spot = profile["priority"] == "Spot" || profile["priority"] == "Low";
    let options = &mut draft.spec.azure;
    let disk = &profile["storageProfile"]["osDisk"];
    if profile["evictionPolicy"] == "Deallocate" {
        options.eviction_policy = EvictionPolicy::Deallocate;
    }
    options.os_disk_gb = count(&disk["diskSizeGB"]).or(count(&disk["diskSizeGb"]));
    options.windows =
        disk["osType"] == "Windows" || profile["osProfile"]["windowsConfiguration"].is_object();
    // Where pods have addresses of the subnet, there is one for each and one for the Node.
    let interface = &profile["networkProfile"]["networkInterfaceConfigurations"][0];
    let addresses = items(property(interface, "ipConfigurations")).count() as u32;
    options.max_pods = (addresses > 10).then(|| addresses - 1);
}

fn read_pool(draft: &mut Draft, pool: &Value) {
    let size = draft.spec.initial_size();
    match [property(pool, "minCount"), property(pool, "maxCount")].map(count) {
        [Some(min), Some(max)] => draft.set_bounds(min, max),
        _ if draft.has_bounds => {}
        _ => draft.set_bounds(size, size),
    }
    for (key, value) in entries(property(pool, "nodeLabels")) {
        draft.add_label(key, value);
    }
    for taint in items(property(pool, "nodeTaints")).filter_map(Value::as_str) {
        draft.add_taints(taint);
    }
    draft.spec.azure.max_pods = count(property(pool, "maxPods")).or(draft.spec.azure.max_pods);
}
