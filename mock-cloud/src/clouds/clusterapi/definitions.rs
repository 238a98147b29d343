//! The CustomResourceDefinitions: Cluster API's names and subresources, with an open schema.

use std::time::Duration;

use http::Method;
use nodelab_input::Problem;
use serde_json::{Value, json};

use super::{
    Version,
    api::{Kind, Management, Object},
};
use crate::Error;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
/// Marks the definitions that a mock installed, and so may change.
const OURS: &str = "nodelab.dev/mock";
const PAUSE: Duration = Duration::from_millis(100);
const LOOKS: u32 = 600;

/// Returns once every kind is served in the mock's version.
pub(super) async fn install(api: &Management) -> Result<(), Error> {
    let mut waiting = Kind::ALL.to_vec();
    for _ in 0..LOOKS {
        let mut unserved = Vec::new();
        for kind in waiting {
            if !ensure(api, kind).await? {
                unserved.push(kind);
            }
        }
        if unserved.is_empty() {
            return Ok(());
        }
        waiting = unserved;
        tokio::time::sleep(PAUSE).await;
    }
    let plural = waiting[0].plural();
    let version = api.version.as_str();
    let cause = format!("the management cluster does not serve {plural} in {version}");
    Err(Problem::new(cause).into())
}

async fn ensure(api: &Management, kind: Kind) -> kube::Result<bool> {
    let wanted = definition(api, kind);
    let path = format!("{DEFINITIONS}/{}", wanted.name());
    let served = |crd: &Value| crd["spec"]["versions"][0]["served"] == true;
    let is_ours = match api.find(&path).await? {
        None => {
            api.send(Method::POST, DEFINITIONS, &wanted).await?;
            true
        }
        Some(found) if found.is_deleting() => return Ok(false),
        Some(found) if found.annotation(OURS).is_none() => false,
        Some(found) => {
            if served(&found) != served(&wanted) {
                api.send(Method::PATCH, &path, &wanted).await?;
            }
            true
        }
    };
    // Clients go by discovery, which follows the definitions after a moment.
    for version in [Version::V1Beta1, Version::V1Beta2] {
        let path = format!("/apis/{}/{}", kind.group(), version.as_str());
        let list = api.find(&path).await?.unwrap_or_default();
        let mut resources = list["resources"].as_array().into_iter().flatten();
        let is_listed = resources.any(|resource| resource["name"] == kind.plural());
        if is_listed != (version == api.version) && (is_ours || !is_listed) {
            return Ok(false);
        }
    }
    Ok(true)
}

fn definition(api: &Management, kind: Kind) -> Value {
    let short_names: &[&str] = match kind {
        Kind::Deployment => &["md"],
        Kind::Set => &["ms"],
        Kind::Pool => &["mp"],
        Kind::Machine => &["ma"],
        _ => &[],
    };
    let mut labels = api.labels.clone();
    for contract in ["v1beta1", "v1beta2"] {
        let version = api.version.as_str();
        labels.insert(format!("cluster.x-k8s.io/{contract}"), version.into());
    }
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("{}.{}", kind.plural(), kind.group()),
            "labels": labels,
            "annotations": {OURS: "true"},
        },
        "spec": {
            "group": kind.group(),
            "scope": "Namespaced",
            "names": {
                "kind": kind.name(),
                "plural": kind.plural(),
                "shortNames": short_names,
                "categories": ["cluster-api"],
            },
            "versions": [version(api, kind, Version::V1Beta1), version(api, kind, Version::V1Beta2)],
        },
    })
}

/// Without a conversion webhook only one version can be served in its true shape.
fn version(api: &Management, kind: Kind, version: Version) -> Value {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let column = |name, type_, path| json!({"name": name, "type": type_, "jsonPath": path});
    let mut spec = open.clone();
    let mut subresources = json!({"status": {}});
    let mut columns = Vec::new();
    if kind.as_group().is_some() {
        spec["properties"]["replicas"] =
            json!({"type": "integer", "format": "int32", "minimum": 0});
        subresources["scale"] =
            json!({"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"});
        if kind != Kind::Pool {
            subresources["scale"]["labelSelectorPath"] = ".status.selector".into();
        }
        columns.push(column("Desired", "integer", ".spec.replicas"));
        columns.push(column("Current", "integer", ".status.replicas"));
        columns.push(column("Ready", "integer", ".status.readyReplicas"));
    } else if kind == Kind::Machine {
        columns.push(column("Node Name", "string", ".status.nodeRef.name"));
        columns.push(column("Phase", "string", ".status.phase"));
    }
    columns.push(column("Age", "date", ".metadata.creationTimestamp"));
    json!({
        "name": version.as_str(),
        "served": version == api.version,
        "storage": version == Version::V1Beta2,
        "schema": {"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": open}}},
        "subresources": subresources,
        "additionalPrinterColumns": columns,
    })
}
