//! A stored object: its JSON, encoded once, beside the few facts that are read often.
//!
//! A parsed pod takes about eight times the memory of its text, so only the text is kept.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use nodelab_objects::Fetch;
use serde_json::Value;

use super::{Kind, Resource, Selector};
use crate::embedded::json::Json;

/// Where an object lives. The namespace is empty for cluster-wide kinds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Key {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl Key {
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub(crate) fn global(name: &str) -> Self {
        Self::new("", name)
    }

    pub(crate) fn of(value: &Value) -> Self {
        Self::new(
            value.text("metadata.namespace"),
            value.text("metadata.name"),
        )
    }

    /// Another object in the same namespace.
    pub(crate) fn sibling(&self, name: &str) -> Self {
        Self {
            namespace: self.namespace.clone(),
            name: name.into(),
        }
    }
}

pub(crate) type Labels = [(Box<str>, Box<str>)];

#[derive(PartialEq)]
pub(crate) struct Owner {
    pub uid: Arc<str>,
    pub kind: Box<str>,
    pub name: Box<str>,
    pub controls: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Phase {
    #[default]
    Pending,
    Unknown,
    Running,
    Succeeded,
    Failed,
}

impl Phase {
    const ALL: [Self; 5] = [
        Self::Pending,
        Self::Unknown,
        Self::Running,
        Self::Succeeded,
        Self::Failed,
    ];

    pub(crate) fn name(self) -> &'static str {
        ["Pending", "Unknown", "Running", "Succeeded", "Failed"][self as usize]
    }

    pub(crate) fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

pub(crate) struct Object {
    pub json: Bytes,
    pub key: Key,
    pub uid: Arc<str>,
    pub revision: u64,
    /// The revision that created it, which orders objects by age.
    pub born: u64,
    pub generation: i64,
    pub labels: Box<Labels>,
    pub owners: Box<[Owner]>,
    pub deleting: bool,
    /// For pods and nodes: the Ready condition is true.
    pub ready: bool,
    /// For pods only.
    pub node: Option<Arc<str>>,
    /// For pods only.
    pub phase: Phase,
    /// For pods only.
    pub deletion_cost: i32,
    /// For disruption budgets only: the pods that it covers. One without a selector covers none.
    pub covers: Option<Box<Selector>>,
    /// The JSON of its scale subresource, once someone has asked. An HPA asks on every round.
    pub scale: OnceLock<Bytes>,
}

impl Object {
    pub(super) fn new(kind: Kind, mut value: Value, revision: u64, old: Option<&Object>) -> Self {
        value.set("metadata.resourceVersion", revision.to_string());
        let meta = &value["metadata"];
        let label =
            |(k, v): (&String, &Value)| (k.as_str().into(), v.as_str().unwrap_or_default().into());
        let owner = |owner: &Value| Owner {
            uid: owner.text("uid").into(),
            kind: owner.text("kind").into(),
            name: owner.text("name").into(),
            controls: owner["controller"] == true,
        };
        let pod = if kind == Kind::POD {
            &value
        } else {
            &Value::Null
        };
        let covers = match value["spec"].get("selector") {
            Some(selector) if kind == Kind::BUDGET => {
                Selector::from_value(selector).ok().map(Box::new)
            }
            _ => None,
        };
        let cost = meta["annotations"]["controller.kubernetes.io/pod-deletion-cost"].as_str();
        let node = pod.text("spec.nodeName");
        let phase = pod.text("status.phase");
        Self {
            json: encode(&value),
            key: old.map_or_else(|| Key::of(&value), |old| old.key.clone()),
            uid: old.map_or_else(|| meta.text("uid").into(), |old| old.uid.clone()),
            revision,
            born: old.map_or(revision, |old| old.born),
            generation: meta.int("generation"),
            labels: meta.entries("labels").map(label).collect(),
            owners: meta.items("ownerReferences").iter().map(owner).collect(),
            deleting: meta.has("deletionTimestamp"),
            covers,
            scale: OnceLock::new(),
            ready: value.condition("Ready")["status"] == "True",
            deletion_cost: cost.and_then(|cost| cost.parse().ok()).unwrap_or(0),
            node: (!node.is_empty()).then(|| node.into()),
            phase: Phase::ALL
                .into_iter()
                .find(|p| p.name() == phase)
                .unwrap_or_default(),
        }
    }

    pub(crate) fn value(&self) -> Value {
        let parsed = self.text().and_then(|text| serde_json::from_str(text).ok());
        parsed.unwrap_or_default()
    }

    pub(crate) fn decode<K: Fetch>(&self) -> Option<K> {
        K::from_json(self.text()?).ok()
    }

    /// Checking the text once is faster than letting the parser check each string.
    fn text(&self) -> Option<&str> {
        str::from_utf8(&self.json).ok()
    }

    /// The JSON as one served version shows it. Versions differ in name only.
    pub(crate) fn json_as(&self, resource: &Resource) -> Bytes {
        if resource.api_version == resource.stored_as {
            return self.json.clone();
        }
        let mut value = self.value();
        value.set("apiVersion", resource.api_version.as_str());
        encode(&value)
    }

    pub(crate) fn label(&self, key: &str) -> Option<&str> {
        self.labels
            .iter()
            .find(|(k, _)| &**k == key)
            .map(|(_, v)| &**v)
    }

    pub(crate) fn controller(&self) -> Option<&Owner> {
        self.owners.iter().find(|owner| owner.controls)
    }

    /// A pod that is neither finished nor on its way out.
    pub(crate) fn is_active(&self) -> bool {
        !self.deleting && !self.phase.is_finished()
    }
}

pub(crate) fn encode(value: &Value) -> Bytes {
    serde_json::to_vec(value)
        .unwrap_or_default()
        .into_boxed_slice()
        .into()
}
