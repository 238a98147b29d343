//! Observations of the core's requests to Kubernetes.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{is_default, millis};

/// One request, seen when it has taken effect or been refused.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Request {
    /// The replica of the core that sent the request.
    pub caller: String,
    /// What the request does.
    pub verb: Verb,
    /// The API group; empty for the core group.
    #[serde(skip_serializing_if = "is_default")]
    pub api_group: String,
    /// The resource, such as `pods` or `pods/eviction`; empty for discovery.
    pub resource: String,
    /// The namespace, if the request names one.
    #[serde(skip_serializing_if = "is_default")]
    pub namespace: String,
    /// The object's name, if the request is about one object. For discovery, this is the path.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The status of the reply.
    pub code: u16,
    /// Whether the request changed the cluster. A dry run does not, and a write whose reply is lost does.
    #[serde(skip_serializing_if = "is_default")]
    pub took_effect: bool,
    /// How long ago the request was sent.
    #[serde(with = "millis", skip_serializing_if = "is_default")]
    pub took: Duration,
    /// The wait that the reply asked for.
    #[serde(with = "millis", skip_serializing_if = "is_default")]
    pub retry_after: Duration,
    /// The uid of the pod that the request evicts or deletes.
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    /// The grace period that the request gives that pod in place of its own, in seconds.
    #[serde(skip_serializing_if = "is_default")]
    pub grace_seconds: Option<u32>,
    /// What the request changed in a Node, a pod or a NodePool.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edits: Vec<Edit>,
}

/// What a request does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    /// The request gets or lists objects.
    #[default]
    Read,
    /// The request opens a watch.
    Watch,
    /// The request creates an object, an eviction or a binding.
    Create,
    /// The request updates or patches an object.
    Change,
    /// The request deletes an object or a collection.
    Delete,
}

/// One difference that a request made to an object. It holds no value that could be a secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    /// What kind of thing differs.
    pub part: Part,
    /// The part's key, or for [`Part::Field`] its path.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key: String,
    /// The value of a taint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// How the part differs.
    pub change: Change,
}

/// A part of an object that a request can change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    /// A label.
    Label,
    /// An annotation.
    Annotation,
    /// A finalizer.
    Finalizer,
    /// `spec.unschedulable`.
    Cordon,
    /// A PreferNoSchedule taint.
    SoftTaint,
    /// A NoSchedule taint.
    Taint,
    /// A NoExecute taint.
    EvictingTaint,
    /// Any other field of the spec or the status.
    Field,
}

impl Part {
    /// Returns the words for the part with this key, such as "the label team".
    pub fn describe(self, key: &str) -> String {
        match self {
            Self::Label => format!("the label {key}"),
            Self::Annotation => format!("the annotation {key}"),
            Self::Finalizer => format!("the finalizer {key}"),
            Self::Cordon => "a cordon".into(),
            Self::SoftTaint | Self::Taint | Self::EvictingTaint => format!("the taint {key}"),
            Self::Field => key.into(),
        }
    }
}

/// How a part differs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// The part is new.
    Added,
    /// The part has another value.
    Altered,
    /// The part is gone.
    Removed,
}
