//! Random nodes, volumes and pods.
//!
//! Worlds share a cluster but no topology key, so they cannot affect each other. A pod is aimed at
//! one node by a resource that only that node has, which unlike a selector leaves the spread and
//! affinity rules as they are.

use fastrand::Rng;
use serde_json::{Value, json};

pub(super) const NAMESPACES: [(&str, &str); 2] = [("red", "front"), ("blue", "back")];
pub(super) const OVERHEAD_CLASS: &str = "heavy";
pub(super) const NODES: usize = 4;
const ZONES: [&str; 3] = ["a", "b", "c"];
const ZONE: &str = "topology.kubernetes.io/zone";

pub(super) fn overhead() -> Value {
    json!({"cpu": "700m", "memory": "512Mi"})
}

pub(super) struct World {
    pub(super) name: String,
    pub(super) random: Rng,
    /// The claims, all in the first namespace, that no pod has taken yet.
    pub(super) claims: Vec<String>,
    /// Spread is checked late, so some worlds have small pods and little else to refuse them for.
    is_about_spread: bool,
}

#[derive(Default)]
pub(super) struct Storage {
    pub(super) classes: Vec<Value>,
    pub(super) volumes: Vec<Value>,
    pub(super) claims: Vec<Value>,
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            name: format!("w{seed}"),
            random: Rng::with_seed(seed),
            claims: Vec::new(),
            is_about_spread: seed.is_multiple_of(4),
        }
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())]
    }

    fn some(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> Value) -> Vec<Value> {
        (0..self.random.usize(1..=most))
            .map(|_| make(self))
            .collect()
    }

    pub(super) fn node_name(&self, index: usize) -> String {
        format!("{}-{index}", self.name)
    }

    pub(super) fn node(&mut self, index: usize) -> Value {
        let name = self.node_name(index);
        let mut labels =
            json!({"kubernetes.io/hostname": name, format!("host-{}", self.name): name});
        if self.chance(88) {
            let zone = self.pick(&ZONES);
            labels[ZONE] = zone.into();
            labels[format!("zone-{}", self.name)] = zone.into();
        }
        for (key, values) in [("disk", ["ssd", "hdd"]), ("generation", ["4", "6"])] {
            if self.chance(80) {
                labels[key] = self.pick(&values).into();
            }
        }
        let mut taints = Vec::new();
        if self.chance(25) {
            let effect = self.pick(&["NoSchedule", "NoExecute", "PreferNoSchedule"]);
            taints.push(json!({"key": "team", "value": self.pick(&["", "x"]), "effect": effect}));
        }
        let is_cordoned = self.chance(8);
        if is_cordoned {
            taints.push(json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}));
        }
        let resources = json!({
            "cpu": self.pick(&["2", "3500m", "8"]),
            "memory": self.pick(&["4Gi", "6G", "16Gi"]),
            "ephemeral-storage": "3Gi",
            "pods": self.pick(&["2", "20", "20", "20"]),
            "example.com/gpu": self.pick(&["0", "2"]),
            format!("example.com/{name}"): "1000",
        });
        json!({
            "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints, "unschedulable": is_cordoned},
            "status": {"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]},
        })
    }

    pub(super) fn attach_limits(&mut self, index: usize) -> Value {
        let name = self.node_name(index);
        let driver = json!({"name": "disks.example.com", "nodeID": name, "allocatable": {"count": self.pick(&[0, 1, 1, 9])}});
        json!({"metadata": {"name": name}, "spec": {"drivers": [driver]}})
    }

    /// One claim of each kind, with what it needs.
    pub(super) fn storage(&mut self) -> Storage {
        let mut storage = Storage::default();
        for kind in [
            "affinity",
            "labelled",
            "provisioned",
            "local",
            "unbound",
            "missing",
        ] {
            let name = format!("{}-{kind}", self.name);
            let zones = [self.pick(&ZONES), self.pick(&ZONES)];
            let mut claim = json!({"metadata": {"name": name}, "spec": {
                "accessModes": ["ReadWriteOnce"], "storageClassName": name, "resources": {"requests": {"storage": "2Gi"}},
            }});
            let size = if kind == "local" {
                self.pick(&["1Gi", "2Gi", "3Gi"])
            } else {
                "2Gi"
            };
            let mut volume = json!({"metadata": {"name": name}, "spec": {
                "accessModes": ["ReadWriteOnce"], "storageClassName": name, "capacity": {"storage": size},
                "csi": {"driver": "disks.example.com", "volumeHandle": name},
            }});
            if kind == "labelled" {
                volume["metadata"]["labels"] = json!({ZONE: zones.join("__")});
            } else {
                let term =
                    json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": zones}]});
                volume["spec"]["nodeAffinity"] = json!({"required": {"nodeSelectorTerms": [term]}});
            }
            let mut class = json!({
                "metadata": {"name": name}, "provisioner": "kubernetes.io/no-provisioner",
                "volumeBindingMode": "WaitForFirstConsumer",
            });
            match kind {
                "affinity" | "labelled" => {
                    claim["spec"]["volumeName"] = name.clone().into();
                    storage.volumes.push(volume);
                }
                "provisioned" => {
                    class["provisioner"] = "disks.example.com".into();
                    class["allowedTopologies"] =
                        json!([{"matchLabelExpressions": [{"key": ZONE, "values": [zones[0]]}]}]);
                    storage.classes.push(class);
                }
                "local" => {
                    volume["spec"]["csi"]["driver"] = "local.example.com".into();
                    storage.volumes.push(volume);
                    storage.classes.push(class);
                }
                _ => {}
            }
            storage.claims.extend((kind != "missing").then_some(claim));
            self.claims.push(name);
        }
        storage
    }

    /// A pod that asks for nothing but its place on `node`, and tolerates `tolerations`.
    pub(super) fn bare_pod(name: &str, node: &str, tolerations: Vec<Value>) -> Value {
        // The nodes have no kubelet, so the control plane taints them as it pleases.
        let silence = [
            "node.kubernetes.io/not-ready",
            "node.kubernetes.io/unreachable",
        ];
        let silence = silence.map(|key| json!({"key": key, "operator": "Exists"}));
        let aim = json!({"name": "aim", "image": "pause", "resources": {"limits": {format!("example.com/{node}"): "1"}}});
        json!({
            "metadata": {"name": name, "namespace": NAMESPACES[0].0},
            "spec": {"containers": [aim], "tolerations": tolerations.into_iter().chain(silence).collect::<Vec<_>>()},
        })
    }

    pub(super) fn pod(&mut self, name: &str, node: &str) -> Value {
        let tolerations = if self.chance(55) {
            self.some(2, Self::toleration)
        } else {
            Vec::new()
        };
        let mut pod = Self::bare_pod(name, node, tolerations);
        pod["metadata"]["labels"] =
            json!({"app": self.pick(&["web", "web", "db"]), "track": self.pick(&["1", "1", "2"])});
        let spec = &mut pod["spec"];
        if !self.is_about_spread {
            self.add_containers(spec);
        }
        if self.chance(12) {
            spec["nodeSelector"] = json!({"disk": self.pick(&["ssd", "hdd"])});
        }
        let required = "requiredDuringSchedulingIgnoredDuringExecution";
        if self.chance(22) {
            let terms = self.some(2, |world| world.node_term(node));
            spec["affinity"]["nodeAffinity"][required]["nodeSelectorTerms"] = terms.into();
        }
        for kind in ["podAffinity", "podAntiAffinity"] {
            if !self.is_about_spread && self.chance(20) {
                spec["affinity"][kind][required] = self.some(2, Self::pod_term).into();
            }
        }
        let percent = if self.is_about_spread { 70 } else { 20 };
        let keys = ["zone", "host"].map(|key| self.chance(percent).then(|| self.spread(key)));
        spec["topologySpreadConstraints"] = keys.into_iter().flatten().collect();
        if !self.is_about_spread && self.chance(18) {
            let claim = &self.claims[self.random.usize(..self.claims.len())];
            spec["volumes"] =
                json!([{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]);
        } else if self.chance(25) {
            pod["metadata"]["namespace"] = NAMESPACES[1].0.into();
        }
        pod
    }

    fn add_containers(&mut self, spec: &mut Value) {
        let mut init = Vec::new();
        for index in 0..self.pick(&[0, 0, 0, 1, 2, 3]) {
            let mut container = self.container(&format!("init-{index}"), 81 + index % 2);
            if self.chance(50) && index < 2 {
                container["restartPolicy"] = "Always".into();
            }
            init.push(container);
        }
        let port = if init.len() > 1 {
            80
        } else {
            self.pick(&[80, 82])
        };
        let mut main = self.container("main", port);
        if init.is_empty() && self.chance(8) {
            spec["hostNetwork"] = true.into();
            main["ports"] = json!([{"containerPort": port}]);
        }
        if init.is_empty() && self.chance(15) {
            let kind = self.pick(&["requests", "limits"]);
            spec["resources"] = json!({kind: {"cpu": self.pick(&["1500m", "2", "3"])}});
        }
        if self.chance(12) {
            spec["runtimeClassName"] = OVERHEAD_CLASS.into();
            spec["overhead"] = overhead();
        }
        spec["initContainers"] = init.into();
        spec["containers"].as_array_mut().unwrap().push(main);
    }

    fn container(&mut self, name: &str, port: u32) -> Value {
        let mut container = json!({"name": name, "image": "pause"});
        for (resource, percent, amounts) in [
            ("cpu", 60, ["100m", "0.5", "1300m"]),
            ("memory", 50, ["256Mi", "1G", "2Gi"]),
            ("ephemeral-storage", 12, ["1Gi", "2Gi", "3Gi"]),
            ("example.com/gpu", 7, ["1", "1", "2"]),
        ] {
            if self.chance(percent) {
                let kind = if resource.contains('/') || self.chance(25) {
                    "limits"
                } else {
                    "requests"
                };
                container["resources"][kind][resource] = self.pick(&amounts).into();
            }
        }
        if self.chance(25) {
            let protocol = self.pick(&["TCP", "TCP", "UDP"]);
            let address = self.pick(&["", "0.0.0.0", "10.0.0.1", "10.0.0.2"]);
            container["ports"] = json!([{"containerPort": port, "hostPort": port, "protocol": protocol, "hostIP": address}]);
        }
        container
    }

    fn toleration(&mut self) -> Value {
        let effect = self.pick(&["", "", "NoSchedule", "NoExecute"]);
        match self.random.u32(..5) {
            0 => json!({"operator": "Exists", "effect": effect}),
            1 => {
                json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": effect})
            }
            2 => json!({"key": "team", "operator": "Exists", "effect": effect}),
            _ => json!({"key": "team", "value": self.pick(&["", "x"]), "effect": effect}),
        }
    }

    fn expression(&mut self, key: &str, values: &[&str]) -> Value {
        match self.pick(&[
            "In",
            "In",
            "NotIn",
            "NotIn",
            "Exists",
            "Exists",
            "DoesNotExist",
        ]) {
            operator @ ("In" | "NotIn") => {
                json!({"key": key, "operator": operator, "values": [self.pick(values)]})
            }
            operator => json!({"key": key, "operator": operator}),
        }
    }

    fn node_term(&mut self, node: &str) -> Value {
        let mut term = json!({});
        if self.chance(85) {
            let expression = |world: &mut Self| match world.random.u32(..3) {
                0 => {
                    json!({"key": "generation", "operator": world.pick(&["Gt", "Lt"]), "values": [world.pick(&["4", "5", "6"])]})
                }
                1 => world.expression("disk", &["ssd", "hdd"]),
                _ => world.expression(ZONE, &ZONES),
            };
            term["matchExpressions"] = self.some(2, expression).into();
        }
        if self.chance(25) {
            let other = self.node_name(0);
            let operator = self.pick(&["In", "NotIn"]);
            term["matchFields"] = json!([{"key": "metadata.name", "operator": operator, "values": [self.pick(&[node, &other])]}]);
        }
        term
    }

    fn selector(&mut self) -> Value {
        match self.random.u32(..12) {
            0 => Value::Null,
            1 => json!({}),
            2..5 => json!({"matchExpressions": [self.expression("app", &["web", "db"])]}),
            _ => json!({"matchLabels": {"app": self.pick(&["web", "web", "db"])}}),
        }
    }

    fn pod_term(&mut self) -> Value {
        let key = format!("{}-{}", self.pick(&["zone", "host"]), self.name.clone());
        let mut term = json!({"topologyKey": key, "labelSelector": self.selector()});
        if !term["labelSelector"].is_null() && self.chance(25) {
            term[self.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["track"]);
        }
        if self.chance(20) {
            term["namespaces"] = json!([self.pick(&NAMESPACES).0]);
        }
        match self.random.u32(..8) {
            0 => term["namespaceSelector"] = json!({}),
            1 => {
                term["namespaceSelector"] =
                    json!({"matchLabels": {"tier": self.pick(&NAMESPACES).1}})
            }
            _ => {}
        }
        term
    }

    fn spread(&mut self, key: &str) -> Value {
        let mut spread = json!({
            "topologyKey": format!("{key}-{}", self.name),
            "maxSkew": self.pick(&[1, 1, 1, 2]),
            "whenUnsatisfiable": if self.chance(90) { "DoNotSchedule" } else { "ScheduleAnyway" },
            "labelSelector": self.selector(),
            "nodeAffinityPolicy": self.pick(&[None, Some("Honor"), Some("Ignore")]),
            "nodeTaintsPolicy": self.pick(&[None, Some("Honor"), Some("Ignore")]),
        });
        if spread["whenUnsatisfiable"] == "DoNotSchedule" && self.chance(30) {
            spread["minDomains"] = self.pick(&[2, 3, 5]).into();
        }
        if !spread["labelSelector"].is_null() && self.chance(25) {
            spread["matchLabelKeys"] = json!(["track"]);
        }
        spread
    }
}
