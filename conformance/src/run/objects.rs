//! Applies, patches and deletes a scenario's objects, which it labels as nodelab's own.

use std::{collections::BTreeMap, time::Duration};

use json_patch::merge;
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Api, Client, ResourceExt,
    api::{
        ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams,
    },
};
pub(crate) use nodelab_judge::facts::names::{OWNED, WORKLOAD};
use serde_json::{Value, json};
use tokio::sync::Mutex;

use crate::scenario::kinds::pod_spec_path;

const RETRIES: u32 = 20;
const RETRY_AFTER: Duration = Duration::from_millis(250);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ObjectError {
    #[error("the cluster refused {0}: {1}")]
    Refused(String, String),
    #[error("the cluster already has {0}, and nodelab did not create it")]
    NotOurs(String),
    #[error("{0} is malformed: {1}")]
    Malformed(String, serde_json::Error),
}

impl ObjectError {
    pub(super) fn refused(title: &str) -> impl Fn(kube::Error) -> Self + Copy {
        move |error| match error {
            kube::Error::Api(status) => Self::Refused(title.to_owned(), unquoted(&status.message)),
            other => Self::Refused(title.to_owned(), other.to_string()),
        }
    }
}

/// A real server that refuses a change to a pod or a Job quotes its spec, `env` and all: as a diff
/// on further lines, or in braces.
fn unquoted(message: &str) -> String {
    let line = message.lines().next().unwrap_or_default();
    let quoted = line.split_once('{').and_then(|(before, rest)| {
        let (spec, after) = rest.rsplit_once('}')?;
        (spec.to_lowercase().contains("containers")).then(|| format!("{before}{{...}}{after}"))
    });
    quoted.unwrap_or_else(|| line.to_owned())
}

pub(crate) struct Objects {
    client: Client,
    /// Whether the cluster has nodes and pods of its own.
    shared: bool,
    /// What the server has said of each kind, by apiVersion and kind, and whether it is namespaced.
    kinds: Mutex<BTreeMap<(String, String), (ApiResource, bool)>>,
}

impl Objects {
    pub(crate) fn new(client: Client, shared: bool) -> Self {
        Self {
            client,
            shared,
            kinds: Mutex::default(),
        }
    }

    /// Returns a handle for the core's own objects, whose pods are not to be kept to the mock's Nodes.
    pub(super) fn of_core(&self) -> Self {
        Self::new(self.client.clone(), false)
    }

    pub(super) async fn get(&self, reference: &Value) -> Result<DynamicObject, ObjectError> {
        let (api, name, title) = self.locate(reference).await?;
        api.get(&name).await.map_err(ObjectError::refused(&title))
    }

    pub(crate) async fn apply(&self, object: &Value) -> Result<(), ObjectError> {
        let mut object = object.clone();
        self.mark(&mut object);
        let (api, name, title) = self.locate(&object).await?;
        let refused = ObjectError::refused(&title);
        if let Some(namespace) = object["metadata"]["namespace"].as_str() {
            self.ensure_namespace(namespace).await.map_err(refused)?;
        }
        match api.get_opt(&name).await.map_err(refused)? {
            Some(existing) if existing.labels().contains_key(OWNED) => api
                .patch(&name, &PatchParams::default(), &Patch::Merge(&object))
                .await
                .map(drop)
                .map_err(refused),
            Some(_) if object["kind"] == "Namespace" => Ok(()),
            Some(_) => Err(ObjectError::NotOurs(title.clone())),
            None => {
                let object = serde_json::from_value(object)
                    .map_err(|error| ObjectError::Malformed(title.clone(), error))?;
                create(&api, &object).await.map_err(refused)
            }
        }
    }

    pub(crate) async fn delete(&self, object: &Value) -> Result<(), ObjectError> {
        let (api, name, title) = self.locate_ours(object).await?;
        let refused = ObjectError::refused(&title);
        api.delete(&name, &DeleteParams::background())
            .await
            .map(drop)
            .map_err(refused)
    }

    /// `reference` needs only apiVersion, kind, name and namespace.
    pub(crate) async fn patch(&self, reference: &Value, merge: &Value) -> Result<(), ObjectError> {
        let (api, name, title) = self.locate_ours(reference).await?;
        let refused = ObjectError::refused(&title);
        let mut merge = merge.clone();
        let taints = merge.pointer_mut("/spec/taints");
        // A merge replaces the whole list, which would open the Node to the cluster's own pods.
        if let Some(taints) = taints
            && self.shared
            && reference["kind"] == "Node"
        {
            let given = taints.as_array().into_iter().flatten();
            let ours = json!({"key": OWNED, "value": "true", "effect": "NoSchedule"});
            let others = given.filter(|taint| taint["key"] != OWNED).cloned();
            *taints = others.chain([ours]).collect();
        }
        let params = PatchParams::default();
        let patch = Patch::Merge(&merge);
        // Each endpoint ignores what belongs to the other.
        if merge.get("status").is_some() {
            api.patch_status(&name, &params, &patch)
                .await
                .map_err(refused)?;
        }
        api.patch(&name, &params, &patch)
            .await
            .map(drop)
            .map_err(refused)
    }

    async fn locate_ours(
        &self,
        reference: &Value,
    ) -> Result<(Api<DynamicObject>, String, String), ObjectError> {
        let (api, name, title) = self.locate(reference).await?;
        match api.get(&name).await {
            Ok(object) if object.labels().contains_key(OWNED) => Ok((api, name, title)),
            Ok(_) => Err(ObjectError::NotOurs(title)),
            Err(error) => Err(ObjectError::refused(&title)(error)),
        }
    }

    fn mark(&self, object: &mut Value) {
        // Unlike indexing, a merge takes any shape, and a core's own objects are not checked.
        merge(object, &json!({"metadata": {"labels": {OWNED: "true"}}}));
        let Some(spec_path) = pod_spec_path(object) else {
            return;
        };
        let name = workload_label(object["metadata"]["name"].as_str().unwrap_or_default());
        let Some(pod) = object.pointer_mut(spec_path.trim_end_matches("/spec")) else {
            return;
        };
        merge(
            pod,
            &json!({"metadata": {"labels": {OWNED: "true", WORKLOAD: name}}}),
        );
        if self.shared {
            let mut tolerations = pod["spec"]["tolerations"]
                .as_array()
                .cloned()
                .unwrap_or_default();
            tolerations.push(json!({"key": OWNED, "operator": "Exists"}));
            merge(
                pod,
                &json!({"spec": {"tolerations": tolerations, "nodeSelector": {OWNED: "true"}}}),
            );
        }
    }

    /// A real server takes a moment to list a kind that has just been defined.
    async fn discover(
        &self,
        version: &str,
        kind: &str,
    ) -> kube::Result<Option<(ApiResource, bool)>> {
        let mut kinds = self.kinds.lock().await;
        let key = (version.to_owned(), kind.to_owned());
        let (group, own_version) = version.split_once('/').unwrap_or(("", version));
        for attempt in 0..RETRIES {
            if kinds.contains_key(&key) {
                break;
            } else if attempt > 0 {
                tokio::time::sleep(RETRY_AFTER).await;
            }
            let listed = match group {
                "" => self.client.list_core_api_resources(version).await,
                _ => self.client.list_api_group_resources(version).await,
            };
            let served = match listed {
                Err(kube::Error::Api(status)) if status.code == 404 => continue,
                listed => listed?.resources,
            };
            for it in served.iter().filter(|it| !it.name.contains('/')) {
                let gvk = GroupVersionKind::gvk(group, own_version, &it.kind);
                let resource = ApiResource::from_gvk_with_plural(&gvk, &it.name);
                kinds.insert((version.into(), it.kind.clone()), (resource, it.namespaced));
            }
        }
        Ok(kinds.get(&key).cloned())
    }

    async fn locate(
        &self,
        object: &Value,
    ) -> Result<(Api<DynamicObject>, String, String), ObjectError> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let version = text(&object["apiVersion"]);
        let kind = text(&object["kind"]);
        let name = text(&object["metadata"]["name"]);
        let title = format!("{kind} {name}");
        let served =
            (self.discover(&version, &kind).await).map_err(ObjectError::refused(&title))?;
        let (resource, is_namespaced) = served.ok_or_else(|| {
            ObjectError::Refused(title.clone(), format!("it has no {kind} in {version}"))
        })?;
        let api = if !is_namespaced {
            Api::all_with(self.client.clone(), &resource)
        } else {
            let namespace = object["metadata"]["namespace"]
                .as_str()
                .unwrap_or("default");
            Api::namespaced_with(self.client.clone(), namespace, &resource)
        };
        Ok((api, name, title))
    }

    async fn ensure_namespace(&self, name: &str) -> kube::Result<()> {
        let namespaces = nodelab_objects::Api::<Namespace>::all(self.client.clone());
        if namespaces.get_opt(name).await?.is_none() {
            let mut namespace = Namespace::default();
            namespace.metadata.name = Some(name.into());
            namespace.metadata.labels = Some(BTreeMap::from([(OWNED.into(), "true".into())]));
            namespaces
                .create(&PostParams::default(), &namespace)
                .await?;
        }
        Ok(())
    }
}

/// An object that names no namespace goes into `default`.
pub(super) fn namespace_of(object: &Value) -> String {
    object["metadata"]["namespace"]
        .as_str()
        .unwrap_or("default")
        .to_owned()
}

/// Enough of an object to find it by.
pub(super) fn reference(
    api_version: &str,
    kind: &str,
    namespace: Option<&str>,
    name: &str,
) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"namespace": namespace, "name": name}})
}

/// A workload's name, cut to what a label can hold.
pub(crate) fn workload_label(name: &str) -> String {
    let name: String = name.chars().take(63).collect();
    name.trim_end_matches(['-', '.']).to_owned()
}

/// A real server refuses pods for a moment after their namespace or priority class is made.
async fn create(api: &Api<DynamicObject>, object: &DynamicObject) -> kube::Result<()> {
    for _ in 0..RETRIES {
        match api.create(&PostParams::default(), object).await {
            Err(kube::Error::Api(status)) if status.code == 403 => {
                tokio::time::sleep(RETRY_AFTER).await
            }
            // Another replica of the core was quicker.
            Err(kube::Error::Api(status)) if status.code == 409 => return Ok(()),
            created => return created.map(drop),
        }
    }
    api.create(&PostParams::default(), object).await.map(drop)
}

#[test]
fn a_refusal_does_not_quote_the_spec() {
    let job =
        r#"spec.template: Invalid value: {"Containers":[{"Env":"p1anted"}]}: field is immutable"#;
    let expected = "spec.template: Invalid value: {...}: field is immutable";
    assert_eq!(unquoted(job), expected);
    assert_eq!(unquoted("spec: Forbidden\n- p1anted"), "spec: Forbidden");
    let labels = r#"Invalid value: {"app":"web"}: `selector` does not match"#;
    assert_eq!(unquoted(labels), labels);
}
