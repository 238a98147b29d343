//! The kinds that the server knows: a table of built-in ones, and custom ones from their definitions.

use std::fmt;

use serde_json::{Value, json};

use crate::embedded::json::Json;

/// Names one collection of objects, whatever version they are read in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Kind(pub(super) usize);

/// These are positions in [`BUILT_IN`].
impl Kind {
    pub(crate) const POD: Self = Self(0);
    pub(crate) const NODE: Self = Self(1);
    pub(crate) const NAMESPACE: Self = Self(2);
    pub(crate) const DEPLOYMENT: Self = Self(3);
    pub(crate) const REPLICA_SET: Self = Self(4);
    pub(crate) const DAEMON_SET: Self = Self(5);
    pub(crate) const STATEFUL_SET: Self = Self(6);
    pub(crate) const JOB: Self = Self(7);
    pub(crate) const BUDGET: Self = Self(8);
    pub(crate) const PRIORITY_CLASS: Self = Self(9);
    pub(crate) const DEFINITION: Self = Self(10);
    pub(crate) const LEASE: Self = Self(11);
    pub(crate) const CLAIM: Self = Self(12);
    pub(crate) const VOLUME: Self = Self(13);
    pub(crate) const STORAGE_CLASS: Self = Self(14);
    pub(crate) const SERVICE_ACCOUNT: Self = Self(15);
    pub(crate) const EVENT: Self = Self(16);
    pub(crate) const NEW_EVENT: Self = Self(17);
    pub(crate) const CONFIG_MAP: Self = Self(18);
    pub(crate) const SECRET: Self = Self(19);
    pub(crate) const RUNTIME_CLASS: Self = Self(20);
    pub(crate) const CRON_JOB: Self = Self(21);
    pub(crate) const CSI_NODE: Self = Self(22);
}

const NAMESPACED: u8 = 1;
const STATUS: u8 = 2;
const GENERATION: u8 = 4;
const SCALE: u8 = 8;
/// Listed by `kubectl get all`.
const ALL: u8 = 16;
const WORKLOAD: u8 = NAMESPACED | STATUS | GENERATION | ALL;

/// Group, versions (the first is stored), kind, short name, traits.
#[rustfmt::skip]
const BUILT_IN: &[(&str, &str, &str, &str, u8)] = &[
    ("", "v1", "Pod", "po", WORKLOAD),
    ("", "v1", "Node", "no", STATUS),
    ("", "v1", "Namespace", "ns", STATUS),
    ("apps", "v1", "Deployment", "deploy", WORKLOAD | SCALE),
    ("apps", "v1", "ReplicaSet", "rs", WORKLOAD | SCALE),
    ("apps", "v1", "DaemonSet", "ds", WORKLOAD),
    ("apps", "v1", "StatefulSet", "sts", WORKLOAD | SCALE),
    ("batch", "v1", "Job", "", WORKLOAD),
    ("policy", "v1", "PodDisruptionBudget", "pdb", NAMESPACED | STATUS | GENERATION),
    ("scheduling.k8s.io", "v1", "PriorityClass", "pc", GENERATION),
    ("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "crd", STATUS | GENERATION),
    ("coordination.k8s.io", "v1", "Lease", "", NAMESPACED),
    ("", "v1", "PersistentVolumeClaim", "pvc", NAMESPACED | STATUS),
    ("", "v1", "PersistentVolume", "pv", STATUS),
    ("storage.k8s.io", "v1", "StorageClass", "sc", 0),
    ("", "v1", "ServiceAccount", "sa", NAMESPACED),
    ("", "v1", "Event", "ev", NAMESPACED),
    ("events.k8s.io", "v1", "Event", "", NAMESPACED),
    ("", "v1", "ConfigMap", "cm", NAMESPACED),
    ("", "v1", "Secret", "", NAMESPACED),
    ("node.k8s.io", "v1", "RuntimeClass", "", 0),
    ("batch", "v1", "CronJob", "cj", WORKLOAD),
    ("storage.k8s.io", "v1", "CSINode", "", 0),
    ("", "v1", "Endpoints", "ep", NAMESPACED),
    ("", "v1", "LimitRange", "limits", NAMESPACED),
    ("", "v1", "PodTemplate", "", NAMESPACED),
    ("", "v1", "ReplicationController", "rc", WORKLOAD | SCALE),
    ("", "v1", "ResourceQuota", "quota", NAMESPACED | STATUS),
    ("", "v1", "Service", "svc", NAMESPACED | STATUS | ALL),
    ("admissionregistration.k8s.io", "v1", "MutatingWebhookConfiguration", "", GENERATION),
    ("admissionregistration.k8s.io", "v1", "ValidatingWebhookConfiguration", "", GENERATION),
    ("apps", "v1", "ControllerRevision", "", NAMESPACED),
    ("autoscaling", "v2", "HorizontalPodAutoscaler", "hpa", NAMESPACED | STATUS | ALL),
    ("discovery.k8s.io", "v1", "EndpointSlice", "", NAMESPACED | GENERATION),
    ("networking.k8s.io", "v1", "Ingress", "ing", NAMESPACED | STATUS | GENERATION),
    ("networking.k8s.io", "v1", "NetworkPolicy", "netpol", NAMESPACED | GENERATION),
    ("rbac.authorization.k8s.io", "v1", "ClusterRole", "", 0),
    ("rbac.authorization.k8s.io", "v1", "ClusterRoleBinding", "", 0),
    ("rbac.authorization.k8s.io", "v1", "Role", "", NAMESPACED),
    ("rbac.authorization.k8s.io", "v1", "RoleBinding", "", NAMESPACED),
    ("resource.k8s.io", "v1 v1beta2 v1beta1", "DeviceClass", "", GENERATION),
    ("resource.k8s.io", "v1 v1beta2 v1alpha3", "DeviceTaintRule", "", STATUS | GENERATION),
    ("resource.k8s.io", "v1 v1beta2 v1beta1", "ResourceClaim", "", NAMESPACED | STATUS),
    ("resource.k8s.io", "v1 v1beta2 v1beta1", "ResourceClaimTemplate", "", NAMESPACED),
    ("resource.k8s.io", "v1 v1beta2 v1beta1", "ResourceSlice", "", GENERATION),
    ("storage.k8s.io", "v1", "CSIDriver", "", GENERATION),
    ("storage.k8s.io", "v1", "CSIStorageCapacity", "", NAMESPACED),
    ("storage.k8s.io", "v1", "VolumeAttachment", "", STATUS),
    ("storage.k8s.io", "v1", "VolumeAttributesClass", "vac", 0),
];

/// Where the scale subresource finds its figures.
pub(crate) struct ScalePaths {
    pub wanted: String,
    pub actual: String,
    pub selector: String,
}

/// One kind in one served version.
pub(crate) struct Resource {
    pub id: Kind,
    pub group: String,
    pub version: String,
    pub api_version: String,
    /// The `apiVersion` that stored objects carry.
    pub stored_as: String,
    pub kind: String,
    pub plural: String,
    pub short_names: Vec<Value>,
    pub categories: Vec<Value>,
    pub namespaced: bool,
    pub has_status: bool,
    pub has_generation: bool,
    pub scale: Option<ScalePaths>,
    pub custom: bool,
    /// The schema of a custom kind, for its defaults.
    pub schema: Value,
}

impl Resource {
    /// The `details` of a `Status` about one object.
    pub(crate) fn details(&self, name: &str) -> Value {
        let mut details = json!({"name": name, "kind": self.plural});
        details.set(
            "group",
            (!self.group.is_empty()).then_some(self.group.as_str()),
        );
        details
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dot = if self.group.is_empty() { "" } else { "." };
        write!(f, "{}{dot}{}", self.plural, self.group)
    }
}

fn api_version(group: &str, version: &str) -> String {
    if group.is_empty() {
        version.into()
    } else {
        format!("{group}/{version}")
    }
}

fn plural(kind: &str) -> String {
    let word = kind.to_lowercase();
    match word.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if word.ends_with("ss") => word + "es",
        None if word.ends_with('s') => word,
        None => word + "s",
    }
}

/// Every built-in kind in order, each as its served versions.
pub(super) fn built_in() -> impl Iterator<Item = Vec<Resource>> {
    BUILT_IN
        .iter()
        .enumerate()
        .map(|(id, &(group, versions, kind, short, traits))| {
            let stored = versions.split(' ').next().unwrap_or_default();
            let has = |flag| traits & flag != 0;
            let resource = |version: &str| Resource {
                id: Kind(id),
                group: group.into(),
                version: version.into(),
                api_version: api_version(group, version),
                stored_as: api_version(group, stored),
                kind: kind.into(),
                plural: plural(kind),
                short_names: short.split_whitespace().map(Value::from).collect(),
                categories: has(ALL).then(|| "all".into()).into_iter().collect(),
                namespaced: has(NAMESPACED),
                has_status: has(STATUS),
                has_generation: has(GENERATION),
                scale: has(SCALE).then(|| ScalePaths {
                    wanted: "spec.replicas".into(),
                    actual: "status.replicas".into(),
                    selector: "spec.selector".into(),
                }),
                custom: false,
                schema: Value::Null,
            };
            versions.split(' ').map(resource).collect()
        })
}

/// One version of a CustomResourceDefinition's `spec`.
pub(super) fn custom(id: Kind, spec: &Value, version: &Value, stored_as: &str) -> Resource {
    let scale = version.at("subresources.scale");
    let path = |field| scale.text(field).trim_start_matches('.').to_owned();
    Resource {
        id,
        group: spec.text("group").into(),
        version: version.text("name").into(),
        api_version: api_version(spec.text("group"), version.text("name")),
        stored_as: stored_as.into(),
        kind: spec.text("names.kind").into(),
        plural: spec.text("names.plural").into(),
        short_names: spec.items("names.shortNames").to_vec(),
        categories: spec.items("names.categories").to_vec(),
        namespaced: spec["scope"] == "Namespaced",
        has_status: version.has("subresources.status"),
        has_generation: true,
        scale: scale.is_object().then(|| ScalePaths {
            wanted: path("specReplicasPath"),
            actual: path("statusReplicasPath"),
            selector: path("labelSelectorPath"),
        }),
        custom: true,
        schema: version.at("schema.openAPIV3Schema").clone(),
    }
}

/// Each version of each built-in kind.
#[cfg(test)]
pub(crate) fn built_in_kinds() -> impl Iterator<Item = (String, &'static str)> {
    BUILT_IN.iter().flat_map(|(group, versions, kind, ..)| {
        let versions = versions.split(' ').map(move |it| format!("{group}/{it}"));
        versions.map(|it| (it.trim_start_matches('/').to_owned(), *kind))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_name_their_rows() {
        let plurals: Vec<String> = built_in().map(|versions| versions[0].to_string()).collect();
        for (kind, name) in [
            (Kind::POD, "pods"),
            (Kind::NODE, "nodes"),
            (Kind::NAMESPACE, "namespaces"),
            (Kind::DEPLOYMENT, "deployments.apps"),
            (Kind::REPLICA_SET, "replicasets.apps"),
            (Kind::DAEMON_SET, "daemonsets.apps"),
            (Kind::STATEFUL_SET, "statefulsets.apps"),
            (Kind::JOB, "jobs.batch"),
            (Kind::BUDGET, "poddisruptionbudgets.policy"),
            (Kind::PRIORITY_CLASS, "priorityclasses.scheduling.k8s.io"),
            (
                Kind::DEFINITION,
                "customresourcedefinitions.apiextensions.k8s.io",
            ),
            (Kind::LEASE, "leases.coordination.k8s.io"),
            (Kind::CLAIM, "persistentvolumeclaims"),
            (Kind::VOLUME, "persistentvolumes"),
            (Kind::STORAGE_CLASS, "storageclasses.storage.k8s.io"),
            (Kind::SERVICE_ACCOUNT, "serviceaccounts"),
            (Kind::EVENT, "events"),
            (Kind::NEW_EVENT, "events.events.k8s.io"),
            (Kind::CONFIG_MAP, "configmaps"),
            (Kind::SECRET, "secrets"),
            (Kind::RUNTIME_CLASS, "runtimeclasses.node.k8s.io"),
            (Kind::CRON_JOB, "cronjobs.batch"),
            (Kind::CSI_NODE, "csinodes.storage.k8s.io"),
        ] {
            assert_eq!(plurals[kind.0], name);
        }
    }
}
