//! What EC2 knows about an instance and Auto Scaling does not.

use std::net::IpAddr;

use nodelab_provider_api::Result;

use super::{Ec2, Element, Query};

#[derive(Clone, Debug)]
pub(crate) struct Machine {
    pub(crate) id: String,
    /// The name that its kubelet registers under.
    pub(crate) dns_name: Option<String>,
    pub(crate) addresses: Vec<IpAddr>,
    pub(crate) is_off: bool,
}

impl Machine {
    fn read(instance: &Element) -> Option<Self> {
        Some(Self {
            id: instance.text("instanceId")?.into(),
            dns_name: instance.text("privateDnsName").map(str::to_owned),
            addresses: ["privateIpAddress", "ipv6Address"]
                .iter()
                .filter_map(|field| instance.parsed(field))
                .collect(),
            is_off: matches!(
                instance.text("instanceState/name"),
                Some("stopping" | "stopped" | "shutting-down" | "terminated")
            ),
        })
    }
}

impl Ec2 {
    /// How many instances one call can ask about.
    pub(crate) const MACHINE_BATCH: usize = 200;

    /// Asks through a filter, so that an id which EC2 does not know yet is no error.
    pub(crate) async fn machines(&self, ids: &[String]) -> Result<Vec<Machine>> {
        let query = Query::default()
            .filter("instance-id", ids)
            .with("MaxResults", 1000);
        let reservations = self
            .read_all("DescribeInstances", query, "reservationSet")
            .await?;
        let instances = reservations
            .iter()
            .flat_map(|reservation| reservation.items("instancesSet"));
        Ok(instances.filter_map(Machine::read).collect())
    }
}
