//! What only AKS knows about the Nodes of its pools.

use std::collections::BTreeMap;

use azure_core::http::{Method, Request};
use nodelab_provider_api::{ErrorKind, Result};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::Client;

const RESOURCE_GROUP_VERSION: &str = "2021-04-01";
const AKS_VERSION: &str = "2025-01-01";

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Pool {
    pub(crate) node_labels: Option<BTreeMap<String, String>>,
    /// Each as `KEY=VALUE:EFFECT`.
    pub(crate) node_taints: Option<Vec<String>>,
    pub(crate) max_pods: Option<u16>,
    pub(crate) mode: Option<String>,
    #[serde(rename = "osSKU")]
    pub(crate) os_sku: Option<String>,
    pub(crate) node_image_version: Option<String>,
    pub(crate) current_orchestrator_version: Option<String>,
}

#[derive(Deserialize)]
struct Resource {
    properties: Pool,
}

impl Client {
    /// Reads an agent pool. Returns `None` if no AKS cluster manages the resource group, or the cluster
    /// has no such pool.
    pub(crate) async fn pool(&self, name: &str) -> Result<Option<Pool>> {
        let url = self.in_subscription(
            &["resourceGroups", &self.resource_group],
            RESOURCE_GROUP_VERSION,
        );
        let group: Option<Value> = self.get("subscriptions/resourceGroups/read", url).await?;
        let manager = group
            .as_ref()
            .and_then(|it| it["managedBy"].as_str())
            .unwrap_or_default();
        let [
            "",
            _,
            _,
            _,
            cluster_group,
            _,
            provider,
            "managedClusters",
            cluster,
        ] = manager.split('/').collect::<Vec<_>>()[..]
        else {
            return Ok(None);
        };
        let path = [
            "resourceGroups",
            cluster_group,
            "providers",
            provider,
            "managedClusters",
            cluster,
            "agentPools",
            name,
        ];
        let pool: Option<Resource> = self
            .get(
                "managedClusters/agentPools/read",
                self.in_subscription(&path, AKS_VERSION),
            )
            .await?;
        Ok(pool.map(|it| it.properties))
    }

    async fn get<T: serde::de::DeserializeOwned>(
        &self,
        operation: &'static str,
        url: Url,
    ) -> Result<Option<T>> {
        let request = Request::new(url, Method::Get);
        match self
            .calls
            .read(operation, || async { self.send(&request).await?.json() })
            .await
        {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            outcome => outcome.map(Some),
        }
    }
}
