//! Kubernetes objects in a stream, which keeps only the fields that the judge reads. Any other
//! could hold a secret.

use std::{ops::Deref, sync::Arc, sync::LazyLock};

use nodelab_objects::{Decode, annotations};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use serde_json::{Value, json};

use crate::facts::names::{DO_NOT_DISRUPT, SAFE_TO_EVICT, SCALE_DOWN_DISABLED};

/// The annotations whose values are kept. Of any other, only the key is kept.
const ANNOTATIONS_READ: [&str; 5] = [
    SAFE_TO_EVICT,
    SCALE_DOWN_DISABLED,
    DO_NOT_DISRUPT,
    annotations::MIRROR_POD,
    annotations::SELECTED_NODE,
];

/// The fields to keep, of all kinds together. An outline applies to each item of a list.
static OUTLINE: LazyLock<Value> = LazyLock::new(|| {
    let whole = |names: &str| -> Value { names.split(' ').map(|name| (name, true)).collect() };
    let metadata = whole(
        "name namespace uid labels annotations finalizers ownerReferences deletionTimestamp \
         deletionGracePeriodSeconds",
    );
    let mut spec = whole(
        "nodeName nodeSelector affinity tolerations topologySpreadConstraints priority \
         hostNetwork overhead resources taints unschedulable selector volumeName \
         storageClassName accessModes volumeMode capacity nodeAffinity claimRef",
    );
    spec["containers"] = whole("name resources ports restartPolicy");
    spec["initContainers"] = spec["containers"].clone();
    spec["volumes"] = json!({"name": true, "persistentVolumeClaim": true, "ephemeral": {}});
    spec["csi"] = whole("driver volumeHandle");
    spec["drivers"] = whole("name nodeID allocatable");
    spec["template"] = json!({"metadata": {"labels": true}, "spec": spec});
    let mut status = whole("phase capacity allocatable desiredHealthy");
    status["conditions"] = whole("type status reason");
    status["containerStatuses"] = whole("name resources allocatedResources");
    status["initContainerStatuses"] = status["containerStatuses"].clone();
    let mut outline = whole("provisioner volumeBindingMode allowedTopologies");
    outline["metadata"] = metadata;
    outline["spec"] = spec;
    outline["status"] = status;
    outline
});

/// A Kubernetes object that is cheap to clone. Only the fields that the judge reads are serialized.
#[derive(Debug)]
pub struct Object<K>(Arc<K>);

impl<K> Clone for Object<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K> From<K> for Object<K> {
    fn from(object: K) -> Self {
        Self(Arc::new(object))
    }
}

impl<K> Deref for Object<K> {
    type Target = K;

    fn deref(&self) -> &K {
        &self.0
    }
}

fn trim(value: &mut Value, outline: &Value) {
    match (value, outline) {
        (Value::Array(items), _) => {
            for item in items {
                trim(item, outline);
            }
        }
        (Value::Object(fields), Value::Object(kept)) => fields.retain(|name, field| {
            let outline = kept.get(name).inspect(|outline| trim(field, outline));
            outline.is_some()
        }),
        _ => {}
    }
}

impl<K: Decode> Serialize for Object<K> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut value = self.0.to_value().map_err(ser::Error::custom)?;
        trim(&mut value, &OUTLINE);
        let annotations = value.pointer_mut("/metadata/annotations");
        for (key, text) in annotations
            .and_then(Value::as_object_mut)
            .into_iter()
            .flatten()
        {
            if !ANNOTATIONS_READ.contains(&key.as_str()) {
                *text = "".into();
            }
        }
        value.serialize(serializer)
    }
}

impl<'de, K: Decode> Deserialize<'de> for Object<K> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = K::from_value(&Value::deserialize(deserializer)?);
        object.map(Self::from).map_err(de::Error::custom)
    }
}
