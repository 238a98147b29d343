//! Load traces, each with the replica steps that an autoscaler takes on it.
//!
//! A unit of load is 50m of CPU, 10Mi and 10 `rps`. Pods request 100m, so at the usual target of
//! 50% the level is the number of pods that it calls for.

use serde_json::{Value, json};

pub(crate) struct Trace {
    pub(crate) name: &'static str,
    pub(crate) replicas: i64,
    /// Merged over a spec with a CPU target of 50% and no window for shrinking.
    pub(crate) spec: Value,
    pub(crate) phases: Vec<Phase>,
}

/// A steady load on as many pods as there were replicas when it began.
#[derive(Default)]
pub(crate) struct Phase {
    pub(crate) level: f64,
    pub(crate) missing: i64,
    pub(crate) unready: i64,
    pub(crate) pending: i64,
    pub(crate) has_sidecar: bool,
    pub(crate) steps: Vec<i64>,
    /// Whether `ScalingActive` ends up false.
    pub(crate) is_stuck: bool,
}

fn at(level: f64, steps: &[i64]) -> Phase {
    Phase {
        level,
        steps: steps.to_vec(),
        ..Phase::default()
    }
}

pub(crate) fn cpu() -> Value {
    json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}})
}

fn rps_of_pods(target: u32) -> Value {
    json!({"type": "Pods", "pods": {"metric": {"name": "rps"}, "target": {"type": "AverageValue", "averageValue": target.to_string()}}})
}

fn external(trace: &str, target: Value) -> Value {
    json!({"type": "External", "external": {"metric": {"name": "rps", "selector": {"matchLabels": {"trace": trace}}}, "target": target}})
}

fn object(trace: &str, target: Value) -> Value {
    let service = json!({"apiVersion": "v1", "kind": "Service", "name": trace});
    let metric = json!({"name": "rps", "selector": {"matchLabels": {"trace": trace}}});
    json!({"type": "Object", "object": {"describedObject": service, "metric": metric, "target": target}})
}

fn up(rules: Value) -> Value {
    json!({"behavior": {"scaleUp": rules, "scaleDown": {"stabilizationWindowSeconds": 0}}})
}

fn down(select: &str, policies: &[(&str, u32)]) -> Value {
    let mut rules = rates(select, policies);
    rules["stabilizationWindowSeconds"] = 0.into();
    json!({"behavior": {"scaleDown": rules}})
}

fn rates(select: &str, policies: &[(&str, u32)]) -> Value {
    let policies: Vec<_> = policies
        .iter()
        .map(|(kind, value)| json!({"type": kind, "value": value, "periodSeconds": 15}))
        .collect();
    json!({"selectPolicy": select, "policies": policies})
}

#[rustfmt::skip]
pub(crate) fn all() -> Vec<Trace> {
    // Times are shrunk forty-fold, which makes these the longest that the API takes.
    let longest_window = 144_000;
let longest_period = 72_000;
    let usual = || json!({});
let plain = || json!({"behavior": null});
    let metrics = |metrics: &[Value]| json!({"metrics": metrics});
    let value = || json!({"type": "Value", "value": "100"});
let average = || json!({"type": "AverageValue", "averageValue": "10"});
    let memory = json!({"type": "Resource", "resource": {"name": "memory", "target": {"type": "AverageValue", "averageValue": "10Mi"}}});
    let container = json!({"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "app", "target": cpu()["resource"]["target"]}});
    let slow = json!({"policies": [{"type": "Pods", "value": 3, "periodSeconds": longest_period}]});
    let both = [("Percent", 40), ("Pods", 3)];
    let traces = [
        ("plain-growth", 1, plain(), vec![at(12.0, &[4, 8, 12])]),
        ("plain-up-and-down", 2, plain(), vec![at(4.0, &[4]), at(2.0, &[2])]),
        ("default-behavior", 1, json!({"behavior": {}}), vec![at(12.0, &[5, 10, 12])]),
        ("default-metric", 2, json!({"metrics": null}), vec![at(6.4, &[4])]),
        ("rounding", 6, usual(), vec![at(2.0, &[3]), at(2.0, &[2])]),
        ("tolerance-above", 10, usual(), vec![at(11.0, &[]), at(11.2, &[12])]),
        ("tolerance-below", 10, usual(), vec![at(9.0, &[]), at(8.8, &[9])]),
        ("own-tolerance", 10, up(json!({"tolerance": "0.02"})), vec![at(10.6, &[11])]),
        ("max", 3, json!({"maxReplicas": 5}), vec![at(20.0, &[5])]),
        ("min", 6, json!({"minReplicas": 3}), vec![at(1.0, &[3])]),
        ("above-max", 8, json!({"maxReplicas": 5}), vec![at(8.0, &[5])]),
        ("switched-off", 0, usual(), vec![Phase { is_stuck: true, ..at(8.0, &[]) }]),
        ("up-by-pods", 2, up(rates("Max", &[("Pods", 2)])), vec![at(8.0, &[4, 6, 8])]),
        ("up-by-percent", 2, up(rates("Max", &[("Percent", 50)])), vec![at(10.0, &[3, 5, 8, 10])]),
        ("up-by-min", 1, up(rates("Min", &[("Pods", 3), ("Percent", 100)])), vec![at(12.0, &[2, 4, 7, 10, 12])]),
        ("up-disabled", 4, up(json!({"selectPolicy": "Disabled"})), vec![at(8.0, &[]), at(2.0, &[2])]),
        ("up-window", 4, up(json!({"stabilizationWindowSeconds": longest_window})), vec![at(8.0, &[]), at(2.0, &[2])]),
        ("up-period", 2, up(slow), vec![at(10.0, &[5]), at(1.0, &[1]), at(10.0, &[5])]),
        ("down-by-pods", 8, down("Max", &[("Pods", 2)]), vec![at(1.6, &[6, 4, 2])]),
        ("down-by-max", 10, down("Max", &both), vec![at(1.0, &[6, 3, 1])]),
        ("down-by-min", 10, down("Min", &both), vec![at(1.0, &[7, 4, 2, 1])]),
        ("down-disabled", 6, down("Disabled", &both), vec![at(2.0, &[]), at(9.0, &[9])]),
        ("down-window", 4, json!({"behavior": {"scaleDown": {"stabilizationWindowSeconds": longest_window}}}), vec![at(8.0, &[8]), at(2.0, &[])]),
        ("missing-up", 6, usual(), vec![Phase { missing: 2, ..at(12.0, &[8]) }]),
        ("missing-down", 8, usual(), vec![Phase { missing: 1, ..at(1.6, &[4]) }]),
        ("missing-reverses", 6, usual(), vec![Phase { missing: 3, ..at(8.4, &[]) }, Phase { missing: 3, ..at(3.6, &[]) }]),
        ("missing-custom", 8, metrics(&[rps_of_pods(10)]), vec![Phase { missing: 2, ..at(2.0, &[4]) }]),
        ("unready", 6, usual(), vec![Phase { unready: 3, ..at(4.5, &[]) }, Phase { unready: 2, ..at(9.0, &[9]) }]),
        ("unready-memory", 4, metrics(&[memory]), vec![Phase { unready: 2, ..at(3.0, &[3]) }]),
        ("pending", 6, usual(), vec![Phase { pending: 4, ..at(3.0, &[]) }, Phase { pending: 4, ..at(1.0, &[1]) }]),
        ("largest-wins", 2, metrics(&[cpu(), rps_of_pods(5)]), vec![at(3.0, &[6]), at(1.5, &[3])]),
        ("one-unreadable", 4, metrics(&[cpu(), external("none", value())]), vec![at(6.0, &[6]), Phase { is_stuck: true, ..at(2.0, &[]) }]),
        ("external-value", 4, metrics(&[external("external-value", value())]), vec![Phase { unready: 1, ..at(20.0, &[6]) }]),
        ("external-average", 2, metrics(&[external("external-average", average())]), vec![at(5.0, &[5]), at(5.4, &[])]),
        ("object-value", 4, metrics(&[object("object-value", value())]), vec![at(5.0, &[2])]),
        ("object-average", 3, metrics(&[object("object-average", average())]), vec![at(7.0, &[7])]),
        ("sidecar", 2, usual(), vec![Phase { has_sidecar: true, ..at(8.0, &[4]) }]),
        ("one-container", 2, metrics(&[container]), vec![Phase { has_sidecar: true, ..at(5.0, &[5]) }]),
    ];
    traces.into_iter().map(|(name, replicas, spec, phases)| Trace { name, replicas, spec, phases }).collect()
}
