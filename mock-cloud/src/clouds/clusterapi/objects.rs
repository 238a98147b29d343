//! The objects that the mock creates, in either version.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{
    Capacity, Version,
    annotations::{Annotations, PAUSED, REVISION},
    api::{INFRASTRUCTURE, Kind, Management, Object},
};
use crate::{
    MockCloud,
    plugin::GPU_RESOURCE,
    world::{Group, Instance},
};

pub(super) const CLUSTER_LABEL: &str = "cluster.x-k8s.io/cluster-name";
const HASH_LABEL: &str = "machine-template-hash";
const MACHINE_INFRASTRUCTURE: &str = "NodelabMachine";

/// The name of an owner's `number`th child. It looks generated, and no two children share one.
pub(super) fn child_name(owner: &str, number: u64) -> String {
    const LETTERS: &[u8; 27] = b"bcdfghjklmnpqrstvwxz2456789";
    const NAMES: u64 = 27_u64.pow(5);
    let salt = (owner.bytes()).fold(0, |salt, byte| (salt * 131 + u64::from(byte)) % NAMES);
    // The factor is no multiple of 3, so this permutes the numbers below NAMES.
    let code = (number % NAMES * 8_868_113 + salt) % NAMES;
    let letter = |place| char::from(LETTERS[(code / 27_u64.pow(place) % 27) as usize]);
    format!("{owner}-{}", (0..5).map(letter).collect::<String>())
}

/// The owner that [`child_name`] was given.
pub(super) fn owner_name(child: &str) -> &str {
    child.rsplit_once('-').map_or(child, |(owner, _)| owner)
}

/// The part of a Machine's spec that only a new Machine can change.
pub(super) fn boot_inputs(spec: &Value) -> [&Value; 2] {
    [&spec["version"], &spec["bootstrap"]]
}

/// Whether two groups or MachineSets make the same Machines.
pub(super) fn same_template(a: &Value, b: &Value) -> bool {
    let a = &a["spec"]["template"]["spec"];
    let b = &b["spec"]["template"]["spec"];
    boot_inputs(a) == boot_inputs(b)
        && a["infrastructureRef"] == b["infrastructureRef"]
        && a["failureDomain"] == b["failureDomain"]
}

/// A new secret is what makes a rollout.
pub(super) fn bootstrap(group: &Group) -> Value {
    json!({"dataSecretName": format!("{}-bootstrap-{}", group.name(), group.rollouts)})
}

pub(super) fn infrastructure_spec(kind: Kind, group: &Group) -> Value {
    let spec = json!({"instanceType": group.machine.name, "spot": group.spec.spot});
    match kind {
        Kind::PoolInfrastructure => spec,
        _ => json!({"template": {"spec": spec}}),
    }
}

pub(super) fn infrastructure_status(kind: Kind, group: &Group) -> Value {
    let machine = &group.machine;
    let mut status = json!({});
    if kind == Kind::PoolInfrastructure {
        status["infrastructureMachineKind"] = MACHINE_INFRASTRUCTURE.into();
    }
    status["nodeInfo"] = json!({"architecture": machine.arch, "operatingSystem": "linux"});
    if group.spec.clusterapi.capacity == Capacity::Template {
        status["capacity"] =
            json!({"cpu": machine.cpu.to_string(), "memory": machine.memory.to_string()});
        if machine.gpus > 0 {
            status["capacity"][GPU_RESOURCE] = machine.gpus.to_string().into();
        }
    }
    status
}

/// Where a group or MachineSet says which Machine goes first.
pub(super) fn delete_order(owner: &Value) -> &str {
    let places = [
        "/spec/deletion/order",
        "/spec/deletePolicy",
        "/spec/strategy/rollingUpdate/deletePolicy",
    ];
    let mut orders = places.into_iter().map(|place| owner.text(place));
    orders.find(|order| !order.is_empty()).unwrap_or("Random")
}

/// The labels of an owner's Machines.
pub(super) fn machine_labels(kind: Kind, owner: &Value) -> BTreeMap<String, String> {
    let mut labels = owner.strings("/spec/template/metadata/labels");
    labels.extend(owner.strings("/spec/selector/matchLabels"));
    labels.insert(CLUSTER_LABEL.into(), owner.text("/spec/clusterName").into());
    labels.insert(kind.label().into(), owner.name().into());
    labels
}

impl Management {
    pub(super) fn group_object(&self, group: &Group, annotations: &Annotations) -> Value {
        let options = &group.spec.clusterapi;
        let name = group.name();
        let kind = Kind::from(options.kind);
        let cluster = match group.spec.foreign {
            true => MockCloud::OTHER_CLUSTER,
            false => MockCloud::CLUSTER,
        };
        let labels = json!({CLUSTER_LABEL: cluster, kind.label(): name});
        let mut spec = json!({
            "clusterName": cluster,
            "replicas": group.target,
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "clusterName": cluster,
                    "bootstrap": bootstrap(group),
                    "infrastructureRef": self.infrastructure_ref(kind.infrastructure().name(), name),
                },
            },
        });
        if kind == Kind::Pool {
            spec["failureDomains"] = json!(group.zones);
        } else {
            spec["selector"]["matchLabels"] = labels;
            if let [zone] = &group.zones[..] {
                spec["template"]["spec"]["failureDomain"] = json!(zone);
            }
        }
        if kind == Kind::Deployment {
            let strategy = json!({
                "type": "RollingUpdate",
                "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0},
            });
            match self.version {
                Version::V1Beta1 => spec["strategy"] = strategy,
                Version::V1Beta2 => spec["rollout"]["strategy"] = strategy,
            }
        }
        self.set_delete_order(kind, &mut spec, json!(options.delete_order));
        json!({
            "metadata": {
                "name": name,
                "namespace": options.namespace(),
                "labels": {CLUSTER_LABEL: cluster},
                "annotations": annotations,
                "finalizers": [kind.finalizer()],
            },
            "spec": spec,
        })
    }

    pub(super) fn set_object(&self, deployment: &Value, revision: u64, replicas: u32) -> Value {
        let name = child_name(deployment.name(), revision);
        let mut labels = machine_labels(Kind::Deployment, deployment);
        let hash = &name[deployment.name().len() + 1..];
        labels.insert(HASH_LABEL.into(), hash.into());
        let mut annotations = deployment.strings("/metadata/annotations");
        // A paused MachineDeployment copies nothing, so its pause never reaches its sets.
        annotations.remove(PAUSED);
        annotations.insert(REVISION.into(), revision.to_string());
        let mut spec = json!({
            "clusterName": deployment["spec"]["clusterName"],
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": deployment["spec"]["template"]["spec"]},
        });
        self.set_delete_order(Kind::Set, &mut spec, delete_order(deployment).into());
        json!({
            "metadata": {
                "name": name,
                "namespace": deployment.namespace(),
                "labels": labels,
                "annotations": annotations,
                "finalizers": [Kind::Set.finalizer()],
                "ownerReferences": [self.owner_ref(Kind::Deployment, deployment)],
            },
            "spec": spec,
        })
    }

    pub(super) fn machine_object(&self, kind: Kind, owner: &Value, instance: &Instance) -> Value {
        let mut spec = owner["spec"]["template"]["spec"].clone();
        if !spec.is_object() {
            spec = json!({});
        }
        spec["failureDomain"] = json!(instance.zone);
        spec["infrastructureRef"] =
            self.infrastructure_ref(MACHINE_INFRASTRUCTURE, instance.name());
        if instance.started {
            spec["providerID"] = json!(instance.identity.provider_id);
        }
        json!({
            "metadata": {
                "name": instance.name(),
                "namespace": owner.namespace(),
                "labels": machine_labels(kind, owner),
                "annotations": owner.strings("/spec/template/metadata/annotations"),
                "finalizers": [Kind::Machine.finalizer()],
                "ownerReferences": [self.owner_ref(kind, owner)],
            },
            "spec": spec,
        })
    }

    fn set_delete_order(&self, kind: Kind, spec: &mut Value, order: Value) {
        match (kind, self.version) {
            (Kind::Pool, _) => {}
            (_, Version::V1Beta2) => spec["deletion"]["order"] = order,
            (Kind::Set, _) => spec["deletePolicy"] = order,
            _ => spec["strategy"]["rollingUpdate"]["deletePolicy"] = order,
        }
    }

    fn infrastructure_ref(&self, kind: &str, name: &str) -> Value {
        match self.version {
            Version::V1Beta1 => {
                let api_version = self.api_version(Kind::MachineTemplate);
                json!({"apiVersion": api_version, "kind": kind, "name": name})
            }
            Version::V1Beta2 => json!({"apiGroup": INFRASTRUCTURE, "kind": kind, "name": name}),
        }
    }

    fn owner_ref(&self, kind: Kind, owner: &Value) -> Value {
        json!({
            "apiVersion": self.api_version(kind),
            "kind": kind.name(),
            "name": owner.name(),
            "uid": owner["metadata"]["uid"],
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn children_never_share_a_name_and_name_their_owner() {
        let names: BTreeSet<_> = (0..20_000).map(|n| child_name("web-1", n)).collect();
        assert_eq!(names.len(), 20_000);
        assert!(names.iter().all(|name| owner_name(name) == "web-1"));
    }
}
