//! Reads `gcloud compute instance-groups managed list`, with `instance-templates list` if it is given
//! too, and GKE's `gcloud container node-pools list`.

use nodelab_input::Error;
use serde_json::Value;

use super::{Draft, Saved, count, entries, items, last_segment, text};

const MOST_PODS_LABEL: &str = "cloud.google.com/gke-max-pods-per-node";

fn is_node_pool(value: &Value) -> bool {
    value["config"].is_object() && value["instanceGroupUrls"].is_array()
}

pub(super) fn reads(value: &Value) -> bool {
    is_node_pool(value)
        || value["kind"] == "compute#instanceGroupManager"
        || value["kind"] == "compute#instanceTemplate"
}

pub(super) fn drafts(saved: &[Saved<'_>]) -> Result<Vec<Draft>, Error> {
    let groups = (saved.iter()).filter(|it| it.value["kind"] == "compute#instanceGroupManager");
    let mut drafts = groups
        .map(|group| draft(group, saved))
        .collect::<Result<Vec<_>, _>>()?;
    for pool in saved
        .iter()
        .map(|it| it.value)
        .filter(|it| is_node_pool(it))
    {
        for url in items(&pool["instanceGroupUrls"]).filter_map(Value::as_str) {
            let name = last_segment(url);
            let zone = url.rsplit('/').nth(2).unwrap_or_default();
            let is_it = |draft: &Draft| draft.spec.name == name && draft.zones == [zone];
            let index = drafts.iter().position(is_it).unwrap_or(drafts.len());
            if index == drafts.len() {
                let mut draft = Draft::with_bounds_if_known(
                    name,
                    None,
                    None,
                    count(&pool["initialNodeCount"]).unwrap_or(0),
                );
                draft.zones.push(zone.into());
                draft.spec.gce.base_instance_name = name.strip_suffix("-grp").map(str::to_owned);
                draft.assume("its instance group is not among the files; took its size from its Nodes, or else its pool's first");
                drafts.push(draft);
            }
            read_node_pool(&mut drafts[index], pool);
        }
    }
    Ok(drafts)
}

/// A pool has one group in each of its zones.
fn read_node_pool(draft: &mut Draft, pool: &Value) {
    let config = &pool["config"];
    let scaling = &pool["autoscaling"];
    let zones = items(&pool["instanceGroupUrls"]).count() as u32;
    let size = draft.spec.initial_size();
    match (
        count(&scaling["maxNodeCount"]),
        count(&scaling["totalMaxNodeCount"]),
    ) {
        _ if scaling["enabled"] != true && draft.has_bounds => {}
        _ if scaling["enabled"] != true => draft.set_bounds(size, size),
        (Some(max), _) => draft.set_bounds(count(&scaling["minNodeCount"]).unwrap_or(0), max),
        (None, Some(total)) => {
            let least = count(&scaling["totalMinNodeCount"]).unwrap_or(0);
            draft.set_bounds((least / zones).min(size), total.div_ceil(zones).max(size));
            draft.assume("its pool's bounds are for all zones together; shared them out evenly");
        }
        (None, None) => {}
    }
    draft
        .assumptions
        .retain(|it| !it.starts_with("its template"));
    draft.machine_name = draft.machine_name.take().or(text(&config["machineType"]));
    draft.spec.spot |= config["spot"] == true || config["preemptible"] == true;
    draft.add_label(
        "cloud.google.com/gke-nodepool",
        pool["name"].as_str().unwrap_or_default(),
    );
    for (key, value) in entries(&config["labels"]) {
        draft.add_label(key, value);
    }
    draft.add_listed_taints(&config["taints"]);
    if config["imageType"]
        .as_str()
        .is_some_and(|it| it.starts_with("WINDOWS"))
    {
        draft.add_label(nodelab_objects::labels::OS, "windows");
    }
    attach(draft, &config["accelerators"]);
    let options = &mut draft.spec.gce;
    options.disk_size_gb = count(&config["diskSizeGb"]).or(options.disk_size_gb);
    options.max_pods = count(&pool["maxPodsConstraint"]["maxPodsPerNode"]).or(options.max_pods);
}

fn attach(draft: &mut Draft, accelerators: &Value) {
    if let Some(accelerator) = items(accelerators).next() {
        let model = last_segment(accelerator["acceleratorType"].as_str().unwrap_or_default());
        let attached =
            serde_json::json!({"type": model, "count": count(&accelerator["acceleratorCount"])});
        draft.spec.gce.accelerator = serde_json::from_value(attached).ok();
    }
}

fn draft(saved: &Saved<'_>, all: &[Saved<'_>]) -> Result<Draft, Error> {
    let group = saved.value;
    let wanted = last_segment(group["instanceTemplate"].as_str().unwrap_or_default());
    let template = all
        .iter()
        .map(|saved| saved.value)
        .find(|t| t["kind"] == "compute#instanceTemplate" && t["name"] == wanted);
    let properties = template.map_or(&Value::Null, |template| &template["properties"]);
    let metadata = |key: &str| {
        items(&properties["metadata"]["items"])
            .find(|item| item["key"] == key)
            .map(|item| &item["value"])
    };
    let policy = &group["autoscaler"]["autoscalingPolicy"];
    let [min, max] = [
        ("autoscaler-min-size", "minNumReplicas"),
        ("autoscaler-max-size", "maxNumReplicas"),
    ]
    .map(|(own, googles)| {
        metadata(own)
            .and_then(count)
            .or_else(|| count(&policy[googles]))
    });

    let mut draft = Draft::with_bounds_if_known(
        &saved.required("/name", text)?,
        min,
        max,
        saved.required("/targetSize", count)?,
    );
    let places = items(&group["distributionPolicy"]["zones"]).chain([group]);
    draft.zones = places
        .filter_map(|place| Some(last_segment(place["zone"].as_str()?).to_owned()))
        .collect();
    draft.machine_name = properties["machineType"]
        .as_str()
        .map(|url| last_segment(url).to_owned());
    let scheduling = &properties["scheduling"];
    draft.spec.spot =
        scheduling["preemptible"] == true || scheduling["provisioningModel"] == "SPOT";
    if template.is_none() {
        draft.assume(format!(
            "its template {wanted} is not among the files; took it to have no labels or taints"
        ));
    }
    attach(&mut draft, &properties["guestAccelerators"]);
    draft.add_labels(
        metadata("kube-labels")
            .and_then(Value::as_str)
            .unwrap_or_default(),
    );
    read_kube_env(
        &mut draft,
        metadata("kube-env")
            .and_then(Value::as_str)
            .unwrap_or_default(),
    );
    let boot_disk = items(&properties["disks"]).find(|disk| disk["boot"] == true);
    let most_pods = draft
        .spec
        .labels
        .get(MOST_PODS_LABEL)
        .and_then(|it| it.parse().ok());
    let options = &mut draft.spec.gce;
    options.disk_size_gb =
        boot_disk.and_then(|disk| count(&disk["initializeParams"]["diskSizeGb"]));
    options.max_pods = most_pods.or(options.max_pods);
    options.base_instance_name = text(&group["baseInstanceName"]);
    options.regional = group["region"].is_string();
    Ok(draft)
}

/// Reads labels, taints and the limit on pods from `kube-env`. Nothing else is taken or quoted, because `kube-env` also
/// holds keys and certificates.
fn read_kube_env(draft: &mut Draft, kube_env: &str) {
    let Ok(variables) = serde_saphyr::from_str::<Value>(kube_env) else {
        return draft.assume("its kube-env is not YAML; took it to have no labels or taints");
    };
    let hints = variables["AUTOSCALER_ENV_VARS"]
        .as_str()
        .unwrap_or_default();
    let list = |hint: &str, variable: &str| {
        let hinted = hints
            .split(';')
            .find_map(|pair| pair.trim().strip_prefix(hint)?.strip_prefix('='));
        hinted.or(variables[variable].as_str()).unwrap_or_default()
    };
    draft.add_labels(list("node_labels", "NODE_LABELS"));
    draft.add_taints(list("node_taints", "NODE_TAINTS"));
    if list("os", "NODE_OS") == "windows" {
        draft.add_label(nodelab_objects::labels::OS, "windows");
    }
    let mut arguments = variables["KUBELET_ARGS"]
        .as_str()
        .unwrap_or_default()
        .split(' ');
    draft.spec.gce.max_pods = arguments.find_map(|it| it.strip_prefix("--max-pods=")?.parse().ok());
}
