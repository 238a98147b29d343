//! The pods that a manifest would make, and the storage that comes with them.

use std::path::Path;

use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    storage::v1::StorageClass,
};
use nodelab_input::Error;
use nodelab_objects::Decode;
use serde_json::{Value, json};

use super::{
    kinds::pod_spec_path,
    manifests::{Folder, LoadError, Loaded},
};

/// What a manifest holds that decides where its pods can run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ManifestPods {
    /// The first pod of each workload.
    pub pods: Vec<Pod>,
    /// The manifest's claims, and those that its pods' templates would make.
    pub claims: Vec<PersistentVolumeClaim>,
    /// The manifest's volumes.
    pub volumes: Vec<PersistentVolume>,
    /// The manifest's storage classes.
    pub classes: Vec<StorageClass>,
}

/// Reads a manifest or a folder of them as an `apply` step does.
pub fn pods_in(path: &Path) -> Result<ManifestPods, Error> {
    let bad_file = |cause: &dyn std::fmt::Display| Error::in_file(path.display(), cause);
    let mut loaded = Loaded::default();
    let added = loaded.add(&path.to_string_lossy().into(), Folder::Disk(Path::new("")));
    added.map_err(|bad| match bad {
        LoadError::Step(problem) => bad_file(&problem),
        LoadError::File(error) => error,
    })?;
    let objects = loaded.finish();
    let made: Vec<_> = objects
        .iter()
        .filter_map(pod_and_claims)
        .flatten()
        .collect();
    // A claim that is written out comes first, and so outranks the one that a template would make.
    let all = || objects.iter().filter(|it| it["kind"] != "Pod").chain(&made);
    let found = ManifestPods {
        pods: decoded(all(), "Pod").map_err(|cause| bad_file(&cause))?,
        claims: decoded(all(), "PersistentVolumeClaim").map_err(|cause| bad_file(&cause))?,
        volumes: decoded(all(), "PersistentVolume").map_err(|cause| bad_file(&cause))?,
        classes: decoded(all(), "StorageClass").map_err(|cause| bad_file(&cause))?,
    };
    match found.pods.is_empty() {
        true => Err(bad_file(&"there is no pod or workload in it")),
        false => Ok(found),
    }
}

fn decoded<'a, K: Decode>(
    objects: impl Iterator<Item = &'a Value>,
    kind: &str,
) -> Result<Vec<K>, String> {
    let decode = |object: &Value| {
        let mut object = object.clone();
        if object["metadata"]["namespace"].is_null()
            && ["Pod", "PersistentVolumeClaim"].contains(&kind)
        {
            object["metadata"]["namespace"] = "default".into();
        }
        K::from_value(&object).map_err(|error| error.inner().to_string())
    };
    objects
        .filter(|it| it["kind"] == kind)
        .map(decode)
        .collect()
}

fn pod_and_claims(workload: &Value) -> Option<Vec<Value>> {
    let template = workload.pointer(pod_spec_path(workload)?.trim_end_matches("/spec"))?;
    let name = workload["metadata"]["name"].as_str()?;
    let namespace = &workload["metadata"]["namespace"];
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let claim = |name: &str, template: &Value| json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": namespace}, "spec": template["spec"]});
    let mut volumes = list(&template["spec"]["volumes"]);
    let mut made = Vec::new();
    for volume in volumes.iter().filter(|it| it["ephemeral"].is_object()) {
        made.push(claim(
            &format!("{name}-{}", volume["name"].as_str()?),
            &volume["ephemeral"]["volumeClaimTemplate"],
        ));
    }
    for own in list(&workload["spec"]["volumeClaimTemplates"]) {
        let volume = own["metadata"]["name"].as_str()?;
        let claim_name = format!("{volume}-{name}-0");
        volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim_name}}));
        made.push(claim(&claim_name, &own));
    }
    let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    pod["metadata"]["name"] = name.into();
    pod["metadata"]["namespace"] = namespace.clone();
    pod["spec"]["volumes"] = volumes.into();
    made.push(pod);
    Some(made)
}
