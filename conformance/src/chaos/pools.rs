//! Draws a catalogue and NodePools in place of groups.

use nodelab_mock_cloud::{CatalogueSpec, GroupSpec, InstanceSpec};
use nodelab_objects::labels;
use serde_json::{Value, json};

use super::{Draw, workloads::Home, world::POOL};
use crate::{
    Feature, Scenario,
    scenario::{File, steps::Step},
};

/// Always on offer, so that most pods fit something.
const USUAL: [&str; 2] = ["c5a.large", "m5a.xlarge"];
const OTHERS: [&str; 5] = [
    "m5a.large",
    "r5a.large",
    "c5a.xlarge",
    "c5a.2xlarge",
    "t3.medium",
];
const WITH_GPU: &str = "g4dn.xlarge";

/// Where pods can go in a file's pools.
pub(super) fn homes(file: &File) -> impl Iterator<Item = Home> {
    file.node_pools().map(|pool| {
        let template = &pool["spec"]["template"];
        let taints = template["spec"]["taints"].as_array().into_iter().flatten();
        Home {
            name: pool["metadata"]["name"].as_str().unwrap_or_default().into(),
            labels: serde_json::from_value(template["metadata"]["labels"].clone())
                .unwrap_or_default(),
            taints: taints
                .filter_map(|taint| Some(taint["key"].as_str()?.to_owned()))
                .collect(),
        }
    })
}

impl Draw<'_> {
    pub(super) fn may_have_pools(&self) -> bool {
        let is_taken = |world| self.suite.ask(self.cloud, Some(&world)).is_ok();
        self.cloud.has_catalogue()
            && self.plan.supports(Feature::NodePools)
            && Scenario::parse("pools", "{version: 1, catalogue: {}}").is_ok_and(is_taken)
    }

    pub(super) fn world_of_pools(&mut self) -> File {
        let mut file = File {
            version: 1,
            ..File::default()
        };
        let mut machines = USUAL.to_vec();
        for machine in OTHERS {
            if self.chance(0.5) {
                machines.push(machine);
            }
        }
        for (index, name) in ["alpha", "beta", "gamma"][..self.random.usize(1..=3)]
            .iter()
            .enumerate()
        {
            let has_gpus =
                index > 0 && !machines.contains(&WITH_GPU) && self.may_use(Feature::Gpus, 0.2);
            if has_gpus {
                machines.push(WITH_GPU);
            }
            file.setup.push(Step::Apply(json!([self.node_pool(
                name,
                index == 0,
                has_gpus
            )])));
        }
        let zones: &[&[&str]] = &[&["a"], &["a", "b"], &["a", "b", "c"]];
        let mut catalogue = CatalogueSpec::default()
            .machines(machines)
            .zones(self.pick(zones).iter().copied());
        if self.chance(0.25) {
            catalogue = catalogue.instance(InstanceSpec::new("alpha", USUAL[0]).foreign());
        }
        file.catalogue = Some(catalogue);
        if self.chance(0.3) {
            file.groups.push(GroupSpec::new("system").bounds(1, 1));
        }
        let core = &mut file.core;
        core.max_nodes = self
            .may_use(Feature::Limits, 0.15)
            .then(|| self.random.u32(2..=6));
        core.max_cpus = self
            .may_use(Feature::Limits, 0.1)
            .then(|| self.random.u32(6..=24));
        core.replicas = self.may_use(Feature::LeaderElection, 0.12).then_some(2);
        file
    }

    fn node_pool(&mut self, name: &str, is_first: bool, has_gpus: bool) -> Value {
        let of = |key: &str, operator: &str, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
        let terms: &[&[&str]] = &[
            &["on-demand"],
            &["on-demand"],
            &["spot"],
            &["spot", "on-demand"],
        ];
        let terms = *self.pick(terms);
        let mut requirements = vec![of("karpenter.sh/capacity-type", "In", terms)];
        let narrowings = [
            of("karpenter.k8s.aws/instance-category", "In", &["c", "m"]),
            of("karpenter.k8s.aws/instance-family", "NotIn", &["c5a"]),
            of("karpenter.k8s.aws/instance-cpu", "Lt", &["5"]),
            of("karpenter.k8s.aws/instance-memory", "Gt", &["4096"]),
            of(labels::ZONE, "In", &["us-east-1a"]),
        ];
        let mut taints = Vec::new();
        if has_gpus {
            requirements.push(of(labels::INSTANCE_TYPE, "In", &[WITH_GPU]));
            taints
                .push(json!({"key": "nvidia.com/gpu", "value": "present", "effect": "NoSchedule"}));
        } else {
            for narrowing in narrowings {
                if self.chance(0.2) {
                    requirements.push(narrowing);
                }
            }
            if !is_first && self.chance(0.25) {
                taints.push(
                    json!({"key": "example.com/dedicated", "value": name, "effect": "NoSchedule"}),
                );
            }
        }
        let mut spec = json!({
            "template": {"metadata": {"labels": {POOL: name}}, "spec": {"requirements": requirements, "taints": taints}},
            "disruption": {"consolidationPolicy": self.pick(&["WhenEmpty", "WhenEmptyOrUnderutilized", "WhenEmptyOrUnderutilized"])},
        });
        if self.chance(0.5) {
            spec["disruption"]["consolidateAfter"] = json!(self.pick(&["0s", "30s", "2m"]));
        }
        if self.chance(0.5) {
            spec["disruption"]["budgets"] =
                json!([{"nodes": self.pick(&["0", "1", "2", "50%", "100%"])}]);
        }
        if self.chance(0.4) {
            spec["limits"] = self
                .pick(&[
                    json!({"cpu": "6"}),
                    json!({"cpu": "16"}),
                    json!({"memory": "32Gi"}),
                ])
                .clone();
        }
        if self.chance(0.3) {
            spec["weight"] = self.random.u32(1..=100).into();
        }
        json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": name}, "spec": spec})
    }
}
