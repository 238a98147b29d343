//! The management cluster, as the controllers use it. Objects are plain JSON, since their shape
//! depends on the version.

use std::collections::BTreeMap;

use http::{Method, Request, header::CONTENT_TYPE};
use kube::{Client, Result, api::ApiResource};
use serde_json::{Value, json};

use super::{GroupKind, POOL_INFRASTRUCTURE, Version};

pub(super) const CORE: &str = "cluster.x-k8s.io";
pub(super) const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Deployment,
    Set,
    Pool,
    Machine,
    MachineTemplate,
    PoolInfrastructure,
}

impl Kind {
    pub(super) const ALL: [Self; 6] = [
        Self::Deployment,
        Self::Set,
        Self::Pool,
        Self::Machine,
        Self::MachineTemplate,
        Self::PoolInfrastructure,
    ];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Deployment => "MachineDeployment",
            Self::Set => "MachineSet",
            Self::Pool => "MachinePool",
            Self::Machine => "Machine",
            Self::MachineTemplate => "NodelabMachineTemplate",
            Self::PoolInfrastructure => POOL_INFRASTRUCTURE,
        }
    }

    pub(super) fn plural(self) -> String {
        self.name().to_ascii_lowercase() + "s"
    }

    pub(super) fn group(self) -> &'static str {
        match self {
            Self::MachineTemplate | Self::PoolInfrastructure => INFRASTRUCTURE,
            _ => CORE,
        }
    }

    pub(super) fn as_group(self) -> Option<GroupKind> {
        match self {
            Self::Deployment => Some(GroupKind::MachineDeployment),
            Self::Set => Some(GroupKind::MachineSet),
            Self::Pool => Some(GroupKind::MachinePool),
            _ => None,
        }
    }

    /// What a group of this kind names as its infrastructure.
    pub(super) fn infrastructure(self) -> Self {
        match self {
            Self::Pool => Self::PoolInfrastructure,
            _ => Self::MachineTemplate,
        }
    }

    /// The label by which Machines name an owner of this kind.
    pub(super) fn label(self) -> &'static str {
        match self {
            Self::Deployment => "cluster.x-k8s.io/deployment-name",
            Self::Pool => "cluster.x-k8s.io/pool-name",
            _ => "cluster.x-k8s.io/set-name",
        }
    }

    pub(super) fn finalizer(self) -> &'static str {
        match self {
            Self::Deployment => "cluster.x-k8s.io/machinedeployment",
            Self::Set => "cluster.x-k8s.io/machineset",
            Self::Pool => "machinepool.cluster.x-k8s.io",
            _ => "machine.cluster.x-k8s.io",
        }
    }
}

impl From<GroupKind> for Kind {
    fn from(kind: GroupKind) -> Self {
        match kind {
            GroupKind::MachineDeployment => Self::Deployment,
            GroupKind::MachineSet => Self::Set,
            GroupKind::MachinePool => Self::Pool,
        }
    }
}

/// Reads the fields that all objects have. What is missing reads as empty.
pub(super) trait Object {
    fn text(&self, pointer: &str) -> &str;
    fn strings(&self, pointer: &str) -> BTreeMap<String, String>;
    fn annotation(&self, key: &str) -> Option<&str>;
    fn replicas(&self) -> Option<u32>;

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn namespace(&self) -> &str {
        self.text("/metadata/namespace")
    }

    fn is_deleting(&self) -> bool {
        !self.text("/metadata/deletionTimestamp").is_empty()
    }
}

impl Object for Value {
    fn text(&self, pointer: &str) -> &str {
        let found = (pointer.split('/').skip(1)).try_fold(self, |value, key| value.get(key));
        found.and_then(Value::as_str).unwrap_or_default()
    }

    fn strings(&self, pointer: &str) -> BTreeMap<String, String> {
        let map = self.pointer(pointer).and_then(Value::as_object);
        (map.into_iter().flatten())
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
            .collect()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }

    fn replicas(&self) -> Option<u32> {
        self["spec"]["replicas"].as_u64()?.try_into().ok()
    }
}

#[derive(Clone)]
pub(super) struct Management {
    pub(super) client: Client,
    pub(super) version: Version,
    /// The labels of everything that the mock creates.
    pub(super) labels: BTreeMap<String, String>,
}

impl Management {
    pub(super) fn api_version(&self, kind: Kind) -> String {
        format!("{}/{}", kind.group(), self.version.as_str())
    }

    pub(super) fn resource(&self, kind: Kind) -> ApiResource {
        ApiResource {
            group: kind.group().into(),
            version: self.version.as_str().into(),
            api_version: self.api_version(kind),
            kind: kind.name().into(),
            plural: kind.plural(),
        }
    }

    fn collection(&self, kind: Kind, namespace: &str) -> String {
        let api = self.api_version(kind);
        let plural = kind.plural();
        format!("/apis/{api}/namespaces/{namespace}/{plural}")
    }

    fn path(&self, kind: Kind, object: &Value) -> String {
        let collection = self.collection(kind, object.namespace());
        format!("{collection}/{}", object.name())
    }

    pub(super) async fn send(&self, method: Method, path: &str, body: &Value) -> Result<Value> {
        let media_type = match method {
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let body = match body {
            Value::Null => Vec::new(),
            body => body.to_string().into_bytes(),
        };
        let request = Request::builder().method(method).uri(path);
        let request = request.header(CONTENT_TYPE, media_type).body(body);
        let request = request.map_err(kube::Error::HttpError)?;
        self.client.request(request).await
    }

    pub(super) async fn find(&self, path: &str) -> Result<Option<Value>> {
        unless_gone(self.send(Method::GET, path, &Value::Null).await)
    }

    pub(super) async fn get(
        &self,
        kind: Kind,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Value>> {
        let name: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
        let collection = self.collection(kind, namespace);
        self.find(&format!("{collection}/{name}")).await
    }

    /// The objects of a kind that belong to a group.
    pub(super) async fn list(
        &self,
        kind: Kind,
        namespace: &str,
        (owner, name): (Kind, &str),
    ) -> Result<Vec<Value>> {
        let collection = self.collection(kind, namespace);
        let label = owner.label();
        let path = format!("{collection}?labelSelector={label}%3D{name}");
        let mut list = self.send(Method::GET, &path, &Value::Null).await?;
        Ok(match list["items"].take() {
            Value::Array(items) => items,
            _ => Vec::new(),
        })
    }

    pub(super) async fn create(&self, kind: Kind, mut object: Value) -> Result<Value> {
        object["apiVersion"] = self.api_version(kind).into();
        object["kind"] = kind.name().into();
        for (key, value) in &self.labels {
            object["metadata"]["labels"][key] = value.as_str().into();
        }
        let path = self.collection(kind, object.namespace());
        self.send(Method::POST, &path, &object).await
    }

    /// Merges a change into an object, unless someone has changed it since it was read.
    pub(super) async fn patch(
        &self,
        kind: Kind,
        object: &mut Value,
        mut change: Value,
    ) -> Result<()> {
        change["metadata"]["resourceVersion"] = object["metadata"]["resourceVersion"].clone();
        *object = (self.send(Method::PATCH, &self.path(kind, object), &change)).await?;
        Ok(())
    }

    pub(super) async fn set_status(
        &self,
        kind: Kind,
        object: &mut Value,
        status: Value,
    ) -> Result<()> {
        if object["status"] != status {
            object["status"] = status;
            let path = self.path(kind, object) + "/status";
            *object = self.send(Method::PUT, &path, object).await?;
        }
        Ok(())
    }

    /// Begins to delete an object. Its finalizer keeps it until it is [released](Self::release).
    pub(super) async fn delete(&self, kind: Kind, object: &mut Value) -> Result<()> {
        if !object.is_deleting() {
            let path = self.path(kind, object);
            let left = unless_gone(self.send(Method::DELETE, &path, &json!({})).await)?;
            if let Some(left) = left.filter(Object::is_deleting) {
                *object = left;
            }
        }
        Ok(())
    }

    /// Deletes an object and takes its controller's finalizer off.
    pub(super) async fn release(&self, kind: Kind, object: &mut Value) -> Result<()> {
        self.delete(kind, object).await?;
        let mut others = finalizers(object);
        if let Some(own) = others.iter().position(|name| name == kind.finalizer()) {
            others.remove(own);
            let change = json!({"metadata": {"finalizers": others}});
            unless_gone(self.patch(kind, object, change).await)?;
        }
        Ok(())
    }
}

pub(super) fn finalizers(object: &Value) -> Vec<Value> {
    let all = object["metadata"]["finalizers"].as_array();
    all.cloned().unwrap_or_default()
}

pub(super) fn unless_gone<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        outcome => outcome.map(Some),
    }
}
