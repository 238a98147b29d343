//! Objects of other projects that act as one of Kubernetes's own: Argo's Rollout as a Deployment,
//! and KEDA's ScaledObject as a HorizontalPodAutoscaler.

use nodelab_input::Problem;
use serde_json::{Value, json};

use super::dumps::text;

/// On a translated object: the kind and name of the original, which its dependents give as their owner.
pub(super) const STANDS_FOR: &str = "nodelab.dev/stands-for";
/// The keys under which KEDA's scalers take the value that one replica is to have.
const THRESHOLD_KEYS: [&str; 12] = [
    "threshold",
    "targetValue",
    "value",
    "queueLength",
    "lagThreshold",
    "listLength",
    "messageCount",
    "targetMetricValue",
    "targetQueryValue",
    "queryValue",
    "targetQueueSize",
    "subscriptionSize",
];
const USUAL_THRESHOLD: &str = "5";
const USUAL_MOST_REPLICAS: u64 = 100;

fn is_of(object: &Value, group: &str, kind: &str) -> bool {
    let version = object["apiVersion"].as_str().unwrap_or_default();
    object["kind"] == kind && version.split('/').next() == Some(group)
}

/// A Rollout that takes its pods from a Deployment, and so waits for the whole list.
pub(super) fn borrows_template(object: &Value) -> bool {
    is_of(object, "argoproj.io", "Rollout") && object["spec"]["workloadRef"].is_object()
}

/// Replaces an object with the one that it stands for. Any other stays as it is.
pub(super) fn translate(object: &mut Value, notes: &mut Vec<String>) -> Result<(), Problem> {
    if is_of(object, "argoproj.io", "Rollout") && !borrows_template(object) {
        *object = deployment_of(object, &object["spec"], notes);
    } else if is_of(object, "keda.sh", "ScaledObject") {
        *object = autoscaler_of(object, notes)?;
    }
    for path in ["/spec/scaleTargetRef", "/spec/targetRef"] {
        if let Some(target) = object
            .pointer_mut(path)
            .filter(|it| it["kind"] == "Rollout")
        {
            target["apiVersion"] = "apps/v1".into();
            target["kind"] = "Deployment".into();
        }
    }
    Ok(())
}

/// Translates the Rollouts that take their pods from a Deployment.
pub(super) fn lend_templates(objects: &mut Vec<Value>, notes: &mut Vec<String>) {
    let rollouts: Vec<_> = objects.extract_if(.., |it| borrows_template(it)).collect();
    for rollout in rollouts {
        let is_called = |name: &Value, it: &Value| {
            it["kind"] == "Deployment"
                && it["metadata"]["name"] == *name
                && it["metadata"]["namespace"] == rollout["metadata"]["namespace"]
        };
        let own_name = &rollout["metadata"]["name"];
        let lender = &rollout["spec"]["workloadRef"]["name"];
        let Some(found) = objects.iter().find(|it| is_called(lender, it)) else {
            notes.push(format!("passing over the Rollout {own_name}, whose Deployment {lender} is not among the objects"));
            continue;
        };
        let deployment = deployment_of(&rollout, &found["spec"], notes);
        objects.retain(|it| !is_called(own_name, it));
        objects.push(deployment);
    }
}

fn metadata_of(original: &Value, name: &str) -> Value {
    let metadata = &original["metadata"];
    let stands_for = format!("{}/{}", text(&original["kind"]), text(&metadata["name"]));
    let mut made = json!({"name": name, "annotations": {STANDS_FOR: stands_for}});
    for key in ["namespace", "labels"]
        .into_iter()
        .filter(|key| !metadata[key].is_null())
    {
        made[key] = metadata[key].clone();
    }
    made
}

/// `pods` is the spec that has the template.
fn deployment_of(rollout: &Value, pods: &Value, notes: &mut Vec<String>) -> Value {
    let name = rollout["metadata"]["name"].as_str().unwrap_or_default();
    notes.push(format!(
        "the Rollout {name} acts as a Deployment, without its canary or blue-green steps"
    ));
    let replicas = Some(&rollout["spec"]["replicas"]).filter(|it| !it.is_null());
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": metadata_of(rollout, name),
        "spec": {"replicas": replicas.unwrap_or(&json!(1)), "selector": pods["selector"], "template": pods["template"]},
    })
}

fn autoscaler_of(scaled: &Value, notes: &mut Vec<String>) -> Result<Value, Problem> {
    let spec = &scaled["spec"];
    let name = scaled["metadata"]["name"].as_str().unwrap_or_default();
    let mut note = |what: &str| notes.push(format!("the ScaledObject {name} {what}"));
    let given = &spec["scaleTargetRef"];
    if !given["name"].is_string() {
        return Err(Problem::at(
            "spec",
            "a ScaledObject needs scaleTargetRef.name",
        ));
    }
    let target = json!({
        "apiVersion": given["apiVersion"].as_str().unwrap_or("apps/v1"),
        "kind": given["kind"].as_str().unwrap_or("Deployment"),
        "name": given["name"],
    });
    let triggers = spec["triggers"].as_array().into_iter().flatten();
    let mut metrics: Vec<_> = triggers
        .filter_map(|it| metric_of(it, &target, &mut note))
        .collect();

    let paused = scaled["metadata"]["annotations"]["autoscaling.keda.sh/paused-replicas"].as_str();
    let paused = paused.and_then(|count| count.parse().ok());
    let least = paused.or(spec["minReplicaCount"].as_u64()).unwrap_or(0);
    let most = paused
        .or(spec["maxReplicaCount"].as_u64())
        .unwrap_or(USUAL_MOST_REPLICAS);
    note(match least {
        0 => "acts as a HorizontalPodAutoscaler, which scales neither to zero nor from it",
        _ => "acts as a HorizontalPodAutoscaler",
    });
    if metrics.is_empty() {
        // With no metric at all, Kubernetes would scale on CPU.
        metrics.push(json!({"type": "External", "external": {"metric": {"name": "none"}, "target": {"type": "Value", "value": "1"}}}));
    }
    let config = &spec["advanced"]["horizontalPodAutoscalerConfig"];
    let own_name = config["name"]
        .as_str()
        .map_or(format!("keda-hpa-{name}"), str::to_owned);
    let mut autoscaler = json!({
        "apiVersion": "autoscaling/v2",
        "kind": "HorizontalPodAutoscaler",
        "metadata": metadata_of(scaled, &own_name),
        "spec": {"scaleTargetRef": target, "minReplicas": least.max(1), "maxReplicas": most.max(1), "metrics": metrics},
    });
    if config["behavior"].is_object() {
        autoscaler["spec"]["behavior"] = config["behavior"].clone();
    }
    Ok(autoscaler)
}

/// Of a trigger only its type and its threshold are read, as the rest may hold a password.
fn metric_of(trigger: &Value, target: &Value, note: &mut impl FnMut(&str)) -> Option<Value> {
    let scaler = trigger["type"].as_str()?;
    let settings = &trigger["metadata"];
    let number = |key: &str| {
        let number = settings[key]
            .as_f64()
            .or_else(|| settings[key].as_str()?.parse().ok());
        number.filter(|it| it.is_finite() && *it > 0.0)
    };
    let metric_type = trigger["metricType"].as_str().or(settings["type"].as_str());
    if ["cpu", "memory"].contains(&scaler) {
        let goal = match metric_type {
            Some("AverageValue") => {
                json!({"type": "AverageValue", "averageValue": settings["value"]})
            }
            _ => {
                json!({"type": "Utilization", "averageUtilization": number("value").map(|it| it as u32)})
            }
        };
        return Some(match settings["containerName"].as_str() {
            Some(container) => {
                json!({"type": "ContainerResource", "containerResource": {"name": scaler, "container": container, "target": goal}})
            }
            None => json!({"type": "Resource", "resource": {"name": scaler, "target": goal}}),
        });
    }
    if scaler == "cron" {
        note("has a cron trigger, which is left out; a `scale` step can stand in for it");
        return None;
    }
    let threshold = THRESHOLD_KEYS
        .into_iter()
        .find_map(number)
        .map(|it| it.to_string());
    note(&match &threshold {
        Some(threshold) => {
            format!("reads its workload's load in place of {scaler}, with a target of {threshold}")
        }
        None => format!(
            "reads its workload's load in place of {scaler}, with an assumed target of {USUAL_THRESHOLD}"
        ),
    });
    let threshold = threshold.unwrap_or(USUAL_THRESHOLD.into());
    let goal = match metric_type {
        Some("Value") => json!({"type": "Value", "value": threshold}),
        _ => json!({"type": "AverageValue", "averageValue": threshold}),
    };
    let workload = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": target["name"]});
    Some(
        json!({"type": "Object", "object": {"describedObject": workload, "metric": {"name": "load"}, "target": goal}}),
    )
}
