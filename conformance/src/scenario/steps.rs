//! What a scenario can do.

use std::collections::BTreeMap;

use nodelab_input::Time;
use nodelab_mock_cloud::Fault;
use nodelab_workloads::Load;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{conditions::Conditions, is_default};

pub(crate) const MAX_REPLICAS: u32 = 200_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Step {
    /// Creates or updates objects: the path of a manifest or folder, an object, or a list of these.
    Apply(Value),
    /// Deletes objects, given as for `apply`.
    Delete(Value),
    /// Creates or updates a Deployment of idle pods.
    Deploy(Deploy),
    /// Sets the replicas of a Deployment or StatefulSet.
    Scale(Scale),
    /// Puts a load on a workload, for its autoscalers to answer.
    Load(Box<Load>),
    /// Merges a patch into Nodes or pods.
    Patch(Patch),
    /// Starts a bare pod on a node that the core has tainted, as if it had been bound just before.
    Squat(Deploy),
    /// Changes a group, as its owner might.
    Group(GroupChange),
    /// Adds a fault rule.
    Fault(Box<Fault>),
    /// Ends the rule with this id.
    Lift(String),
    /// Lets time pass.
    Wait(Time),
    /// The conditions become true `within` a time.
    Expect(Conditions),
    /// The conditions stay true `for` a time.
    Hold(Conditions),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Deploy {
    /// The name, which is also the value of the pods' `app` label.
    pub(crate) name: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) namespace: Option<String>,
    /// The number of replicas. Default: 1.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) replicas: Option<u32>,
    /// What each pod requests, such as `{cpu: 1500m}`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, Value>")]
    pub(crate) requests: BTreeMap<String, String>,
    /// The pods' annotations.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) annotations: BTreeMap<String, String>,
    /// More of the pods' spec, such as `nodeSelector`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) spec: Map<String, Value>,
}

impl Deploy {
    fn template(&self) -> Value {
        // Extended resources need a limit that equals the request.
        let limits: BTreeMap<_, _> = self
            .requests
            .iter()
            .filter(|(name, _)| name.contains('/'))
            .collect();
        let resources = json!({"requests": self.requests, "limits": limits});
        let mut spec = self.spec.clone();
        spec.entry("containers").or_insert_with(
            || json!([{"name": "pause", "image": "pause", "resources": resources}]),
        );
        json!({"metadata": {"labels": {"app": self.name}, "annotations": self.annotations}, "spec": spec})
    }

    pub(crate) fn deployment(&self) -> Value {
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": self.name, "namespace": self.namespace},
            "spec": {
                "replicas": self.replicas.unwrap_or(1),
                "selector": {"matchLabels": {"app": self.name}},
                "template": self.template(),
            },
        })
    }

    pub(crate) fn pod_on(&self, node: &str) -> Value {
        let mut pod = self.template();
        pod["apiVersion"] = "v1".into();
        pod["kind"] = "Pod".into();
        pod["spec"]["nodeName"] = node.into();
        pod["metadata"]["name"] = json!(self.name);
        pod["metadata"]["namespace"] = json!(self.namespace);
        pod
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Scale {
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) deployment: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) stateful_set: Option<String>,
    /// The workload's namespace. Default: that of the one workload with this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) namespace: Option<String>,
    pub(crate) replicas: u32,
}

impl Scale {
    /// The kind and name, if exactly one is given.
    pub(crate) fn subject(&self) -> Option<(&'static str, &str)> {
        match (&self.deployment, &self.stateful_set) {
            (Some(name), None) => Some(("Deployment", name)),
            (None, Some(name)) => Some(("StatefulSet", name)),
            _ => None,
        }
    }
}

/// Give one of `node`, `group` and `workload`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Patch {
    /// The Node with this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) node: Option<String>,
    /// The Nodes of this group.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) group: Option<String>,
    /// The pods of this workload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) workload: Option<String>,
    /// Only this many of them. Pods on nodes that the core has not tainted come first.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) count: Option<u32>,
    /// A JSON merge patch, which may reach into `status`.
    pub(crate) merge: Map<String, Value>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct GroupChange {
    pub(crate) name: String,
    /// The machine type of its next instances. Those that run stay as they are.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) machine: Option<nodelab_mock_cloud::Machine>,
    /// Labels that it advertises from now on.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) labels: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) min: Option<u32>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) max: Option<u32>,
}
