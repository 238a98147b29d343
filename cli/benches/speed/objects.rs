//! The workloads, groups and pools that the benchmarks are made of.

use serde_json::{Value, json};

/// Ten pods of this size fill an m5.2xlarge.
pub(crate) const POD_CPU: &str = "750m";
pub(crate) const REPLICAS: u32 = 50;

fn selector(app: &str) -> Value {
    json!({"matchLabels": {"app": app}})
}

/// The rules of a pod's spec.
#[derive(Clone, Copy)]
pub(crate) struct PodRules {
    pub(crate) spread_over_zones: bool,
    pub(crate) one_a_node: bool,
    pub(crate) own_group: bool,
}

impl PodRules {
    pub(crate) const NONE: Self = Self {
        spread_over_zones: false,
        one_a_node: false,
        own_group: false,
    };
    pub(crate) const SPREAD_AND_APART: Self = Self {
        spread_over_zones: true,
        one_a_node: true,
        own_group: false,
    };
}

pub(crate) fn deployment(app: &str, replicas: u32, cpu: &str, rules: PodRules) -> Value {
    let container = json!({"name": "app", "image": "pause", "resources": {"requests": {"cpu": cpu, "memory": "1Gi"}}});
    let mut spec = json!({"containers": [container]});
    if rules.spread_over_zones {
        spec["topologySpreadConstraints"] = json!([{
            "maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone",
            "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector(app),
        }]);
    }
    if rules.one_a_node {
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector(app)});
        spec["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    }
    if rules.own_group {
        spec["nodeSelector"] = json!({"team": app});
    }
    let template = json!({"metadata": {"labels": {"app": app}}, "spec": spec});
    let spec = json!({"replicas": replicas, "selector": selector(app), "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": app}, "spec": spec})
}

pub(crate) fn budget(app: &str) -> Value {
    let spec = json!({"maxUnavailable": "20%", "selector": selector(app)});
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
}

pub(crate) fn autoscaler(app: &str) -> Value {
    let target = json!({"type": "Utilization", "averageUtilization": 70});
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": app},
        "minReplicas": 1, "maxReplicas": 100,
        "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
    });
    json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": app}, "spec": spec})
}

pub(crate) fn catalogue() -> Value {
    let sizes = |family| ["large", "xlarge", "2xlarge"].map(|size| format!("{family}.{size}"));
    json!({"machines": (["m5", "c5", "r5"].map(sizes).concat())})
}

pub(crate) fn node_pool() -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let spec = json!({"disruption": {"consolidateAfter": "1m"}, "template": {"spec": {"nodeClassRef": class, "requirements": []}}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"}, "spec": spec})
}

pub(crate) fn apps(prefix: &str, count: u32) -> impl Iterator<Item = String> {
    (0..count).map(move |index| format!("{prefix}-{index}"))
}
