//! Draws a HorizontalPodAutoscaler for a workload, and the loads that drive it.

use serde_json::json;

use super::Draw;
use crate::scenario::steps::{Deploy, Step};

/// A Deployment whose replicas follow its load.
pub(super) struct Driven {
    pub(super) name: String,
    /// What one unit of load uses: all that a pod requests.
    cpu: String,
    /// The load at which it reaches its most replicas.
    full_load: f64,
}

impl Draw<'_> {
    /// Gives a Deployment a HorizontalPodAutoscaler. Returns the workload and the step that applies the
    /// autoscaler.
    pub(super) fn drive(&mut self, deploy: &mut Deploy) -> (Driven, Step) {
        let least = self.random.u32(1..=2);
        let most = self.random.u32(4..=10);
        // An autoscaler leaves a workload at zero alone.
        deploy.replicas = deploy.replicas.max(Some(1));
        let percent = *self.pick(&[50, 80]);
        let target = json!({"type": "Utilization", "averageUtilization": percent});
        let mut spec = json!({
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": deploy.name},
            "minReplicas": least,
            "maxReplicas": most,
            "metrics": [{"type": "Resource", "resource": {"name": "cpu", "target": target}}],
        });
        if self.chance(0.4) {
            spec["behavior"] = json!({
                "scaleDown": {"stabilizationWindowSeconds": self.pick(&[0, 60, 600])},
                "scaleUp": {"policies": [{"type": "Pods", "value": self.random.u32(1..=4), "periodSeconds": 60}]},
            });
        }
        let autoscaler = json!({"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": {"name": deploy.name}, "spec": spec});
        let driven = Driven {
            name: deploy.name.clone(),
            cpu: deploy.requests.get("cpu").cloned().unwrap_or_default(),
            full_load: f64::from(most * percent) / 100.0,
        };
        (driven, Step::Apply(json!([autoscaler])))
    }

    pub(super) fn change_load(&mut self, driven: &Driven) -> Step {
        let mut level =
            |shares: &[f64]| (driven.full_load * self.pick(shares) * 10.0).round() / 10.0;
        let low = level(&[0.0, 0.1, 0.3]);
        let high = level(&[0.5, 0.8, 1.5]);
        let length = self.time(&["2 boot", "unneeded", "2 unneeded"]);
        let mut load = match self.random.u32(0..6) {
            0 => json!({"level": low}),
            1 | 2 => json!({"level": high}),
            3 => json!({"ramp": {"from": low, "to": high, "over": length}}),
            4 => json!({"steps": [{"at": "0s", "level": high}, {"at": length, "level": low}]}),
            _ => json!({"wave": {"low": low, "high": high, "period": length}}),
        };
        load["workload"] = json!(driven.name);
        load["usage"] = json!({"cpu": driven.cpu});
        Step::Load(serde_json::from_value(load).expect("that is a load"))
    }
}
