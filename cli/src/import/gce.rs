//! Reads `gcloud compute instance-groups managed list`, with `instance-templates list` if it is given too.

use nodelab_input::Error;
use serde_json::Value;

use super::{Draft, Saved, count, items, last_segment, text};

pub(super) fn drafts(saved: &[Saved<'_>]) -> Result<Vec<Draft>, Error> {
    let groups = saved
        .iter()
        .filter(|saved| saved.value["kind"] == "compute#instanceGroupManager");
    groups.map(|group| draft(group, saved)).collect()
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
    if let Some(accelerator) = items(&properties["guestAccelerators"]).next() {
        let model = last_segment(accelerator["acceleratorType"].as_str().unwrap_or_default());
        let attached =
            serde_json::json!({"type": model, "count": count(&accelerator["acceleratorCount"])});
        draft.spec.gce.accelerator = serde_json::from_value(attached).ok();
    }
    read_kube_env(
        &mut draft,
        metadata("kube-env")
            .and_then(Value::as_str)
            .unwrap_or_default(),
    );
    Ok(draft)
}

/// It also holds keys and certificates, so nothing is taken or quoted but labels and taints.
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
}
