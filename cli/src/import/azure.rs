//! Reads `az vmss list`.

use nodelab_input::Error;

use super::{Draft, Saved, count, entries, items, text};

const PREFIX: &str = "k8s.io_cluster-autoscaler_node-template_";

pub(super) fn drafts(saved: &[Saved<'_>]) -> Result<Vec<Draft>, Error> {
    let is_scale_set = |saved: &&Saved<'_>| {
        saved.value["type"].as_str().is_some_and(|type_| {
            type_.eq_ignore_ascii_case("Microsoft.Compute/virtualMachineScaleSets")
        })
    };
    saved.iter().filter(is_scale_set).map(draft).collect()
}

fn draft(saved: &Saved<'_>) -> Result<Draft, Error> {
    let (set, tags) = (saved.value, &saved.value["tags"]);
    let name = saved.required("/name", text)?;
    let modes = [
        &set["orchestrationMode"],
        &set["properties"]["orchestrationMode"],
    ];
    if set["sku"].is_null() && modes.iter().any(|mode| *mode == "Flexible") {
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
    // The command flattens `properties`; the API does not.
    let profiles = [
        &set["virtualMachineProfile"],
        &set["properties"]["virtualMachineProfile"],
    ];
    draft.spec.spot = profiles.iter().any(|profile| profile["priority"] == "Spot");
    let unescape = |key: &str| key.replace('_', "/").replace("~2", "_");
    for (key, value) in entries(tags) {
        match key
            .strip_prefix(PREFIX)
            .and_then(|hint| hint.split_once('_'))
        {
            Some(("label", label)) => drop(draft.spec.labels.insert(unescape(label), value.into())),
            Some(("taint", taint)) => draft.add_taints(&format!("{}={value}", unescape(taint))),
            Some(("resources" | "autoscaling-options", _)) => {
                drop(draft.spec.tags.insert(key.into(), value.into()))
            }
            _ => {}
        }
    }
    if let Some(pool) = text(&tags["aks-managed-poolName"]) {
        draft.spec.labels.extend(
            ["agentpool", "kubernetes.azure.com/agentpool"].map(|key| (key.into(), pool.clone())),
        );
        draft.assume(
            "AKS keeps a pool's own labels and taints outside the scale set; add any by hand",
        );
    }
    Ok(draft)
}
