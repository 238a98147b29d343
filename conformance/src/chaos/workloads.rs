//! Draws workloads that suit a world, and changes to them.

use std::collections::BTreeMap;

use nodelab_mock_cloud::NodeAgent;
use serde_json::{Value, json};

use super::{Draw, load::Driven, pods::container, world::POOL};
use crate::{
    Feature,
    scenario::{
        File,
        steps::{Deploy, MAX_REPLICAS, Scale, Step},
    },
};

pub(super) struct Workloads {
    /// The workloads that can be scaled, each with its usual size.
    scalable: Vec<Scale>,
    /// The one among them that gets a load in place of a size.
    driven: Option<Driven>,
    /// The names of the workloads that the user has given a load, which keep it.
    loaded: Vec<String>,
}

/// How large a workload is to become.
#[derive(Clone, Copy)]
pub(super) enum Level {
    Low,
    High,
    Any,
}

/// A group or a pool, as pods see it.
pub(super) struct Home {
    pub(super) name: String,
    pub(super) labels: BTreeMap<String, String>,
    /// The keys of the taints.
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

    pub(super) fn tolerations(&self) -> Value {
        let tolerate = |key| json!({"key": key, "operator": "Exists"});
        self.taints.iter().map(tolerate).collect()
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
                if object["kind"] == kind {
                    object["metadata"]["name"].as_str().map(str::to_owned)
                } else {
                    None
                }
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
            loaded: (file.all_steps())
                .filter_map(|(.., step)| match step {
                    Step::Load(load) => Some(load.workload.clone()),
                    _ => None,
                })
                .collect(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.scalable.is_empty()
    }

    /// Returns a workload's namespace and name.
    pub(super) fn name_of(&self, which: usize) -> (&str, &str) {
        let scale = &self.scalable[which];
        let (_, name) = scale.subject().unwrap_or_default();
        (scale.namespace.as_deref().unwrap_or("default"), name)
    }

    pub(super) fn is_driven(&self) -> bool {
        self.driven.is_some() || !self.loaded.is_empty()
    }
}

impl Draw<'_> {
    /// Adds workloads to the file's setup.
    pub(super) fn workloads(&mut self, file: &mut File, with_load: bool) -> Workloads {
        let homes = Home::all_in(file);
        let mut driven = None;
        if self.may_use(Feature::DaemonSets, 0.3) {
            file.setup.push(self.daemon_set());
        }
        for name in &["web", "api", "batch"][..self.random.usize(1..=3)] {
            let is_driven = with_load && driven.is_none();
            let mut deploy = self.deploy(name, &homes, is_driven);
            if is_driven {
                let (workload, autoscaler) = self.drive(&mut deploy);
                driven = Some(workload);
                file.setup.push(autoscaler);
            } else {
                self.settle_in(file, &mut deploy, &homes);
            }
            if self.chance(0.3) {
                let spared = self.random.u32(0..=1);
                (file.setup).push(budget(deploy.namespace.as_deref(), name, spared));
            }
            file.setup.push(match !is_driven && self.chance(0.15) {
                true => stateful_set(&deploy),
                false => Step::Deploy(deploy),
            });
        }
        if self.may_use(Feature::ExpendablePods, 0.15) {
            let class = json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": "filler"}, "value": -100});
            let mut filler = self.deploy("filler", &homes, false);
            // A core may end a node under such a pod, so it has no grace to claim.
            filler.annotations.remove(NodeAgent::STOP_ANNOTATION);
            filler.spec.remove("containers");
            filler
                .spec
                .insert("priorityClassName".into(), "filler".into());
            file.setup
                .extend([Step::Apply(json!([class])), Step::Deploy(filler)]);
        }
        if let Some(driven) = &driven {
            file.steps.push(self.change_load(driven));
        }
        file.setup.extend(self.bare_pods());
        Workloads {
            driven,
            ..Workloads::of(file)
        }
    }

    /// May put a workload in `kube-system`, or tie it to a volume. It does neither in a shared cluster, whose
    /// system namespace and volumes are its own.
    fn settle_in(&mut self, file: &mut File, deploy: &mut Deploy, homes: &[Home]) {
        if self.suite.cluster.is_shared() {
            return;
        }
        if self.chance(0.08) {
            deploy.namespace = Some("kube-system".into());
            return;
        }
        let is_free = file.catalogue.is_none() && !deploy.spec.contains_key("nodeSelector");
        if self.may_use(Feature::Placement, 0.15)
            && is_free
            && let Some(home) = self.random.choice(homes)
            && let Some(pool) = home.labels.get(POOL)
        {
            file.setup.push(claim(&deploy.name, pool));
            let volume =
                json!({"name": "data", "persistentVolumeClaim": {"claimName": deploy.name}});
            deploy.spec.insert("volumes".into(), json!([volume]));
            deploy.spec.insert("tolerations".into(), home.tolerations());
        }
    }

    fn daemon_set(&mut self) -> Step {
        let container = container("agent", self.pick(&["200m", "600m"]));
        let labels = json!({"app": "agent"});
        let all = json!([{"operator": "Exists"}]);
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [container], "tolerations": all}});
        let spec = json!({"selector": {"matchLabels": labels}, "template": template});
        Step::Apply(
            json!([{"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "agent"}, "spec": spec}]),
        )
    }

    fn bare_pods(&mut self) -> Vec<Step> {
        let pod = |name: &str, cpu: &str| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {"containers": [container("pause", cpu)]}});
        let mut finished = pod("finished", "100m");
        let mut gated = pod("gated", "1500m");
        finished["metadata"]["annotations"] = json!({NodeAgent::PHASE_ANNOTATION: "Succeeded"});
        finished["spec"]["restartPolicy"] = "Never".into();
        gated["spec"]["schedulingGates"] = json!([{"name": "example.com/queue"}]);
        let pods = [
            (finished, 0.15),
            (pod("ownerless", "100m"), 0.25),
            (pod("too-large", "500"), 0.15),
            (gated, 0.1),
        ];
        pods.into_iter()
            .filter(|(_, probability)| self.chance(*probability))
            .map(|(pod, _)| Step::Apply(json!([pod])))
            .collect()
    }

    pub(super) fn any_of(&mut self, workloads: &Workloads) -> usize {
        self.random.usize(..workloads.scalable.len())
    }

    /// A driven workload gets any load, since loads have highs and lows of their own.
    pub(super) fn demand(&mut self, workloads: &Workloads, which: usize, level: Level) -> Step {
        let usual = &workloads.scalable[which];
        let is_chosen = |driven: &&Driven| usual.deployment.as_ref() == Some(&driven.name);
        if let Some(driven) = workloads.driven.as_ref().filter(is_chosen) {
            return self.change_load(driven);
        }
        if (workloads.loaded.iter()).any(|name| name == workloads.name_of(which).1) {
            return self.wait(&["1 scan"]);
        }
        let most = usual.replicas.saturating_mul(3).clamp(9, MAX_REPLICAS);
        let range = match level {
            Level::Low => 0..=usual.replicas.max(1).min(most / 3),
            Level::High => most / 2..=most,
            Level::Any if self.chance(0.35) => 0..=usual.replicas.clamp(2, most),
            Level::Any => 0..=most,
        };
        Step::Scale(Scale {
            replicas: self.random.u32(range),
            ..usual.clone()
        })
    }
}

/// A disruption budget that spares this many of a workload's pods.
pub(super) fn budget(namespace: Option<&str>, name: &str, spared: u32) -> Step {
    let spec = json!({"maxUnavailable": spared, "selector": {"matchLabels": {"app": name}}});
    let metadata = json!({"name": name, "namespace": namespace.unwrap_or("default")});
    Step::Apply(
        json!([{"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": spec}]),
    )
}

fn stateful_set(deploy: &Deploy) -> Step {
    let mut set = deploy.deployment();
    set["kind"] = "StatefulSet".into();
    set["spec"]["serviceName"] = deploy.name.as_str().into();
    set["spec"]["podManagementPolicy"] = "Parallel".into();
    Step::Apply(json!([set]))
}

/// A bound claim whose volume only one group's nodes can reach.
fn claim(name: &str, pool: &str) -> Step {
    let modes = json!(["ReadWriteMany"]);
    let size = json!({"storage": "1Gi"});
    let term = json!({"matchExpressions": [{"key": POOL, "operator": "In", "values": [pool]}]});
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {
            "capacity": size, "accessModes": modes,
            "nfs": {"server": "files.example.com", "path": "/data"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        },
    });
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
        "spec": {"accessModes": modes, "storageClassName": "", "volumeName": name, "resources": {"requests": size}},
    });
    Step::Apply(json!([volume, claim]))
}

/// A small workload that no taint or cordon keeps off, as operators often are.
pub(super) fn tolerant_workload() -> Step {
    let mut deploy = Deploy {
        name: "tolerant".into(),
        requests: [("cpu".into(), "100m".into())].into(),
        ..Deploy::default()
    };
    (deploy.spec).insert("tolerations".into(), json!([{"operator": "Exists"}]));
    Step::Deploy(deploy)
}
