//! Disks and network interfaces that are attached to nothing.

use nodelab_provider_api::{Leftover, LeftoverKind, Result};
use serde_json::Value;

use super::{Client, Pages};

const DISK_VERSION: &str = "2024-03-02";
const NETWORK_VERSION: &str = "2024-05-01";

impl Client {
    pub(crate) async fn leftovers(&self) -> Result<Vec<Leftover>> {
        let disks = self
            .all("disks/read", ["Microsoft.Compute", "disks"], DISK_VERSION)
            .await?;
        let interfaces = ["Microsoft.Network", "networkInterfaces"];
        let interfaces = self
            .all("networkInterfaces/read", interfaces, NETWORK_VERSION)
            .await?;
        let users = ["virtualMachine", "privateEndpoint", "privateLinkService"];
        let disks = disks
            .iter()
            .filter(|disk| disk["properties"]["diskState"] == "Unattached");
        let interfaces = interfaces
            .iter()
            .filter(|nic| users.iter().all(|user| nic["properties"][user].is_null()));
        let found = disks
            .map(|disk| (LeftoverKind::Disk, disk))
            .chain(interfaces.map(|nic| (LeftoverKind::Address, nic)));
        Ok(found
            .filter_map(|(kind, item)| Some(Leftover::new(kind, item["name"].as_str()?)))
            .collect())
    }

    async fn all(
        &self,
        operation: &'static str,
        [namespace, kind]: [&str; 2],
        version: &str,
    ) -> Result<Pages<Value>> {
        let url = self.in_subscription(
            &[
                "resourceGroups",
                &self.resource_group,
                "providers",
                namespace,
                kind,
            ],
            version,
        );
        self.list(operation, url, &Pages::default()).await
    }
}
