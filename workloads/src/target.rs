//! The workload that an autoscaler points at.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde::Deserialize;
use serde_json::json;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Target {
    pub(crate) api_version: Option<String>,
    pub(crate) kind: String,
    pub(crate) name: String,
}

impl Target {
    pub(crate) fn api(&self, client: &Client, namespace: &str) -> Api<DynamicObject> {
        let api_version = self.api_version.as_deref().unwrap_or("apps/v1");
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, &self.kind));
        Api::namespaced_with(client.clone(), namespace, &resource)
    }

    pub(crate) async fn scale(
        &self,
        client: &Client,
        namespace: &str,
        replicas: i32,
    ) -> kube::Result<()> {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        self.api(client, namespace)
            .patch_scale(&self.name, &PatchParams::default(), &patch)
            .await
            .map(drop)
    }
}
