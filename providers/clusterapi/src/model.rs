//! The fields that the provider reads, of every kind and both versions. All may be missing.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Deployment,
    Set,
    Pool,
}

impl Kind {
    pub(crate) const ALL: [Self; 3] = [Self::Deployment, Self::Set, Self::Pool];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Deployment => "MachineDeployment",
            Self::Set => "MachineSet",
            Self::Pool => "MachinePool",
        }
    }

    pub(crate) fn id(self, object: &Object) -> String {
        let Metadata {
            namespace, name, ..
        } = &object.metadata;
        format!("{}/{namespace}/{name}", self.name())
    }
}

/// Reads null as the default value, because Go writes an empty list or map as null.
fn or_default<'de, T, D>(deserializer: D) -> Result<T, D::Error>
where
    T: Default + Deserialize<'de>,
    D: Deserializer<'de>,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

macro_rules! lenient {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Debug, Default, Deserialize)]
        #[serde(rename_all = "camelCase", default)]
        pub(crate) struct $name {
            $(
                $(#[$attribute])*
                #[serde(deserialize_with = "or_default")]
                pub(crate) $field: $type,
            )*
        }
    )*};
}

lenient! {
    Object {
        metadata: Metadata,
        spec: Spec,
        status: Status,
    }
    Metadata {
        name: String,
        namespace: String,
        uid: String,
        resource_version: String,
        generation: i64,
        creation_timestamp: Option<String>,
        deletion_timestamp: Option<String>,
        labels: Labels,
        annotations: Labels,
        owner_references: Vec<Reference>,
        #[serde(rename = "continue")]
        next_page: String,
    }
    Spec {
        cluster_name: String,
        replicas: Option<i64>,
        paused: bool,
        selector: Selector,
        template: Template,
        infrastructure_ref: Reference,
        failure_domains: Vec<String>,
        #[serde(rename = "providerID")]
        provider_id: String,
        #[serde(rename = "providerIDList")]
        provider_ids: Vec<String>,
    }
    Selector {
        match_labels: Labels,
    }
    Template {
        metadata: Metadata,
        spec: TemplateSpec,
    }
    TemplateSpec {
        infrastructure_ref: Reference,
        failure_domain: String,
        taints: Vec<Taint>,
    }
    Taint {
        key: String,
        value: String,
        effect: String,
        propagation: String,
    }
    Reference {
        api_version: String,
        api_group: String,
        kind: String,
        name: String,
        namespace: String,
    }
    Status {
        observed_generation: Option<i64>,
        phase: String,
        node_ref: Reference,
        addresses: Vec<Address>,
        failure_reason: String,
        failure_message: String,
        conditions: Vec<Condition>,
        /// Where v1beta1 previews the conditions of v1beta2.
        v1beta2: Aside,
        deprecated: Deprecated,
    }
    Deprecated {
        v1beta1: Aside,
    }
    Aside {
        conditions: Vec<Condition>,
        failure_reason: String,
        failure_message: String,
    }
    Address {
        #[serde(rename = "type")]
        type_: String,
        address: String,
    }
    Condition {
        #[serde(rename = "type")]
        type_: String,
        status: String,
        reason: String,
        message: String,
    }
}

/// One page of a list. A reply without `items` is no list, and must not pass for an empty one.
#[derive(Deserialize)]
pub(crate) struct Page<T> {
    #[serde(default)]
    pub(crate) metadata: Metadata,
    #[serde(deserialize_with = "or_default", bound = "T: Deserialize<'de>")]
    pub(crate) items: Vec<T>,
}

impl Object {
    pub(crate) fn is_deleting(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    /// Returns the name of the object's owner of this kind.
    pub(crate) fn owner(&self, kind: Kind) -> Option<&str> {
        let mut owners = self.metadata.owner_references.iter();
        Some(&owners.find(|owner| owner.kind == kind.name())?.name)
    }

    /// Returns the object's conditions of a type, wherever its API version keeps them.
    pub(crate) fn conditions<'a>(&'a self, type_: &'a str) -> impl Iterator<Item = &'a Condition> {
        let status = &self.status;
        (status.conditions.iter())
            .chain(&status.v1beta2.conditions)
            .chain(&status.deprecated.v1beta1.conditions)
            .filter(move |condition| condition.type_ == type_)
    }

    pub(crate) fn holds(&self, type_: &str) -> bool {
        self.conditions(type_)
            .any(|condition| condition.status == "True")
    }
}

impl Metadata {
    /// The object's place in the order of all writes to custom resources, if its resourceVersion is a number.
    pub(crate) fn revision(&self) -> Option<u64> {
        self.resource_version.parse().ok()
    }
}

/// The text at a place in an infrastructure provider's object, whose shape is its own.
pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> Option<&'a str> {
    object
        .pointer(pointer)?
        .as_str()
        .filter(|text| !text.is_empty())
}
