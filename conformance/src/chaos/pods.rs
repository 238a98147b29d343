//! Draws what a workload's pods are like.

use nodelab_mock_cloud::NodeAgent;
use nodelab_objects::labels;
use serde_json::{Value, json};

use super::{Draw, workloads::Home};
use crate::{Clock, Feature, scenario::steps::Deploy};

pub(super) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
/// Requests for CPU that leave room for several pods on any node.
const SMALL: [&str; 5] = ["50m", "100m", "200m", "400m", "600m"];

impl Draw<'_> {
    /// A workload that a HorizontalPodAutoscaler is to drive has pods that it can measure.
    pub(super) fn deploy(&mut self, name: &str, homes: &[Home], is_driven: bool) -> Deploy {
        let mut deploy = Deploy {
            name: name.into(),
            replicas: Some(self.random.u32(0..=3)),
            ..Deploy::default()
        };
        if is_driven || self.chance(0.92) {
            self.request(&mut deploy);
        }
        if !is_driven && self.chance(0.07) {
            annotate(&mut deploy, NodeAgent::READY_ANNOTATION, "false");
        }
        self.place(&mut deploy, homes);
        self.protect(&mut deploy);
        self.fill_containers(&mut deploy);
        deploy
    }

    fn request(&mut self, deploy: &mut Deploy) {
        let (cpus, memories): (&[&str], &[&str]) = match self.random.u32(0..20) {
            0..3 => (&SMALL[..2], &["32Mi", "128Mi"]),
            3..6 => (&SMALL[1..3], &["3Gi", "5Gi", "6Gi", "12Gi"]),
            _ => (
                &["200m", "400m", "600m", "1100m", "1500m", "1500m", "3"],
                &["128Mi", "512Mi", "1Gi", "2Gi", "5Gi"],
            ),
        };
        let cpu = *self.pick(cpus);
        let memory = *self.pick(memories);
        deploy.requests = [("cpu".into(), cpu.into()), ("memory".into(), memory.into())].into();
    }

    fn place(&mut self, deploy: &mut Deploy, homes: &[Home]) {
        let spec = &mut deploy.spec;
        if !homes.is_empty() && self.chance(0.45) {
            let home = self.pick(homes);
            spec.insert("nodeSelector".into(), json!(home.labels));
            spec.insert("tolerations".into(), home.tolerations());
            if home.has_gpus() && self.plan.supports(Feature::Gpus) {
                deploy.requests.insert("nvidia.com/gpu".into(), "1".into());
            }
        }
        if self.may_use(Feature::Placement, 0.15) {
            let term = json!({"topologyKey": labels::HOSTNAME, "labelSelector": {"matchLabels": {"app": deploy.name}}});
            spec.insert("affinity".into(), json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}));
        }
    }

    fn protect(&mut self, deploy: &mut Deploy) {
        if self.may_use(Feature::UpstreamBlockers, 0.15) {
            annotate(deploy, SAFE_TO_EVICT, "false");
        }
        if self.may_use(Feature::UpstreamBlockers, 0.05) {
            let scratch = json!([{"name": "scratch", "emptyDir": {}}]);
            deploy.spec.insert("volumes".into(), scratch);
        }
    }

    /// Writes the container out only if it has more than requests, which keeps files short.
    fn fill_containers(&mut self, deploy: &mut Deploy) {
        let plain = deploy.deployment()["spec"]["template"]["spec"]["containers"][0].take();
        let mut main = plain.clone();
        let cpu = deploy.requests.get("cpu").map(String::as_str);
        if self.chance(0.3) && cpu.is_some_and(|cpu| SMALL.contains(&cpu)) {
            main["resources"]["limits"]["cpu"] = "1500m".into();
        }
        if self.may_use(Feature::Placement, 0.1) {
            main["ports"] = json!([{"containerPort": 80, "hostPort": 8080}]);
        }
        if self.chance(0.25) {
            self.slow_to_stop(deploy, &mut main);
        }
        if main != plain {
            deploy.spec.insert("containers".into(), json!([main]));
        }
        if self.chance(0.1) {
            let init = container("migrate", self.pick(&["1500m", "3"]));
            deploy.spec.insert("initContainers".into(), json!([init]));
        }
    }

    /// Its grace stays well under the ten minutes at which cores commonly cap it.
    fn slow_to_stop(&mut self, deploy: &mut Deploy, container: &mut Value) {
        let scans = *self.pick(&[5, 12, 28, 28]);
        let seconds = scans * 10;
        // A hook counts in real seconds, which would outlast a run on the wall clock.
        if self.chance(0.5) && self.plan.clock == Clock::Virtual {
            container["lifecycle"] = json!({"preStop": {"sleep": {"seconds": seconds}}});
        } else {
            annotate(deploy, NodeAgent::STOP_ANNOTATION, &format!("{scans} scan"));
        }
        (deploy.spec).insert("terminationGracePeriodSeconds".into(), json!(seconds + 20));
    }
}

pub(super) fn container(name: &str, cpu: impl serde::Serialize) -> Value {
    json!({"name": name, "image": "pause", "resources": {"requests": {"cpu": cpu}}})
}

fn annotate(deploy: &mut Deploy, key: &str, value: &str) {
    deploy.annotations.insert(key.into(), value.into());
}
