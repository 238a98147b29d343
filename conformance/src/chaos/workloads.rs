//! Draws workloads that suit a world, and changes to them.

use std::collections::BTreeMap;

use nodelab_objects::labels;
use serde_json::{Value, json};

use super::{Draw, load::Driven};
use crate::{
    Feature,
    scenario::{
        File,
        steps::{Deploy, Scale, Step},
    },
};

pub(super) struct Workloads {
    /// Those that can be scaled, each with its usual size.
    scalable: Vec<Scale>,
    /// The one among them that gets a load in place of a size.
    driven: Option<Driven>,
}

/// A group or a pool, as pods see it.
pub(super) struct Home {
    pub(super) name: String,
    pub(super) labels: BTreeMap<String, String>,
    /// Their keys.
    pub(super) taints: Vec<String>,
}

impl Home {
    /// The pools of a world with a catalogue, and otherwise the cluster's groups.
    pub(super) fn all_in(file: &File) -> Vec<Self> {
        if file.catalogue.is_some() {
            return super::pools::homes(file).collect();
        }
        let groups = file.groups.iter().filter(|group| !group.foreign);
        groups
            .map(|group| Self {
                name: group.name.clone(),
                labels: group.labels.clone(),
                taints: group.taints.iter().map(|taint| taint.key.clone()).collect(),
            })
            .collect()
    }

    pub(super) fn has_gpus(&self) -> bool {
        self.taints.iter().any(|key| key == "nvidia.com/gpu")
    }
}

impl Workloads {
    pub(super) fn of(file: &File) -> Self {
        let objects = file.all_steps().flat_map(|(_, _, step)| match step {
            Step::Apply(objects) => objects.as_array().cloned().unwrap_or_default(),
            Step::Deploy(deploy) => vec![deploy.deployment()],
            _ => Vec::new(),
        });
        let scale = |object: Value| {
            let name = |kind: &str| {
                object["metadata"]["name"]
                    .as_str()
                    .filter(|_| object["kind"] == kind)
                    .map(str::to_owned)
            };
            let scale = Scale {
                deployment: name("Deployment"),
                stateful_set: name("StatefulSet"),
                namespace: Some(
                    object["metadata"]["namespace"]
                        .as_str()
                        .unwrap_or("default")
                        .to_owned(),
                ),
                replicas: object["spec"]["replicas"]
                    .as_u64()
                    .and_then(|n| n.try_into().ok())
                    .unwrap_or(1),
            };
            scale.subject().is_some().then_some(scale)
        };
        Self {
            scalable: objects.filter_map(scale).collect(),
            driven: None,
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.scalable.is_empty()
    }

    pub(super) fn is_driven(&self) -> bool {
        self.driven.is_some()
    }
}

impl Draw<'_> {
    /// Adds workloads to the file's setup.
    pub(super) fn workloads(&mut self, file: &mut File, with_load: bool) -> Workloads {
        let (homes, mut driven) = (Home::all_in(file), None);
        if self.may_use(Feature::DaemonSets, 0.3) {
            let mut agent = self.deploy("agent", &[]).deployment();
            agent["kind"] = "DaemonSet".into();
            agent["spec"]
                .as_object_mut()
                .map(|spec| spec.remove("replicas"));
            let container = container("agent", self.pick(&["200m", "600m"]));
            agent["spec"]["template"]["spec"] =
                json!({"containers": [container], "tolerations": [{"operator": "Exists"}]});
            file.setup.push(Step::Apply(json!([agent])));
        }
        for name in &["web", "api", "batch"][..self.random.usize(1..=3)] {
            let mut deploy = self.deploy(name, &homes);
            if with_load && driven.is_none() {
                let (workload, autoscaler) = self.drive(&mut deploy);
                driven = Some(workload);
                file.setup.push(autoscaler);
            }
            file.setup.push(Step::Deploy(deploy));
            if self.chance(0.3) {
                let spec = json!({"maxUnavailable": self.random.u32(0..=1), "selector": {"matchLabels": {"app": name}}});
                let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": name}, "spec": spec});
                file.setup.push(Step::Apply(json!([budget])));
            }
        }
        if self.may_use(Feature::ExpendablePods, 0.15) {
            let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "filler"}, "value": -100});
            let mut filler = self.deploy("filler", &homes);
            filler
                .spec
                .insert("priorityClassName".into(), "filler".into());
            file.setup
                .extend([Step::Apply(json!([class])), Step::Deploy(filler)]);
        }
        if let Some(driven) = &driven {
            file.steps.push(self.change_load(driven));
        }
        let workloads = Workloads {
            driven,
            ..Workloads::of(file)
        };
        for (name, cpu, probability) in [("ownerless", "100m", 0.25), ("too-large", "500", 0.15)] {
            if self.chance(probability) {
                let container = container("pause", cpu);
                let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container]}});
                file.setup.push(Step::Apply(json!([pod])));
            }
        }
        workloads
    }

    fn deploy(&mut self, name: &str, homes: &[Home]) -> Deploy {
        let mut deploy = Deploy {
            name: name.into(),
            replicas: Some(self.random.u32(0..=3)),
            ..Deploy::default()
        };
        let cpu = *self.pick(&["200m", "400m", "600m", "1100m", "1500m", "1500m", "3"]);
        let memory = *self.pick(&["128Mi", "512Mi", "1Gi", "2Gi", "5Gi"]);
        deploy.requests = [("cpu".into(), cpu.into()), ("memory".into(), memory.into())].into();
        if !homes.is_empty() && self.chance(0.45) {
            let home = self.pick(homes);
            let tolerations: Vec<_> = home
                .taints
                .iter()
                .map(|key| json!({"key": key, "operator": "Exists"}))
                .collect();
            deploy
                .spec
                .insert("nodeSelector".into(), json!(home.labels));
            deploy.spec.insert("tolerations".into(), tolerations.into());
            if home.has_gpus() && self.plan.supports(Feature::Gpus) {
                deploy.requests.insert("nvidia.com/gpu".into(), "1".into());
            }
        }
        if self.may_use(Feature::Placement, 0.15) {
            let term = json!({"topologyKey": labels::HOSTNAME, "labelSelector": {"matchLabels": {"app": name}}});
            deploy.spec.insert("affinity".into(), json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}));
        }
        if self.chance(0.1) {
            let init = container("migrate", self.pick(&["1500m", "3"]));
            deploy.spec.insert("initContainers".into(), json!([init]));
        }
        if self.may_use(Feature::UpstreamBlockers, 0.15) {
            deploy.annotations.insert(
                "cluster-autoscaler.kubernetes.io/safe-to-evict".into(),
                "false".into(),
            );
        }
        deploy
    }

    pub(super) fn change_demand(&mut self, workloads: &Workloads) -> Step {
        let usual = self.pick(&workloads.scalable);
        let is_chosen = |driven: &&Driven| usual.deployment.as_ref() == Some(&driven.name);
        if let Some(driven) = workloads.driven.as_ref().filter(is_chosen) {
            return self.change_load(driven);
        }
        let most = if self.chance(0.35) {
            usual.replicas.max(2)
        } else {
            usual.replicas.saturating_mul(3).max(9)
        };
        Step::Scale(Scale {
            replicas: self
                .random
                .u32(0..=most.min(crate::scenario::steps::MAX_REPLICAS)),
            ..usual.clone()
        })
    }
}

fn container(name: &str, cpu: impl serde::Serialize) -> Value {
    json!({"name": name, "image": "pause", "resources": {"requests": {"cpu": cpu}}})
}
