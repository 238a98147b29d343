//! What EC2 knows about an instance and Auto Scaling does not.

use std::{collections::BTreeMap, net::IpAddr};

use nodelab_provider_api::Result;

use super::{Ec2, Element, Query};
use crate::api::errors::incomplete;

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

/// An instance with the details and tags that identify it outside any group.
pub(crate) struct Tagged {
    pub(crate) machine: Machine,
    pub(crate) instance_type: String,
    pub(crate) zone: String,
    pub(crate) is_spot: bool,
    pub(crate) state: String,
    pub(crate) tags: BTreeMap<String, String>,
}

impl Tagged {
    fn read(instance: &Element) -> Option<Self> {
        let tag = |tag: &Element| Some((tag.text("key")?.into(), tag.text("value")?.into()));
        Some(Self {
            machine: Machine::read(instance)?,
            instance_type: instance.text("instanceType")?.into(),
            zone: instance.text("placement/availabilityZone")?.into(),
            is_spot: instance.text("instanceLifecycle") == Some("spot"),
            state: instance.text("instanceState/name")?.into(),
            tags: instance.items("tagSet").filter_map(tag).collect(),
        })
    }
}

impl Ec2 {
    /// How many instances one call can ask about.
    pub(crate) const MACHINE_BATCH: usize = 200;

    /// Describes these instances. It asks through a filter, so that an id which EC2 does not know yet
    /// is no error.
    pub(crate) async fn machines(&self, ids: &[String]) -> Result<Vec<Machine>> {
        let query = Query::default().filter("instance-id", ids);
        let found = self.describe_instances(query, Machine::read).await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Returns the instances, in any state, that have the tag `key=value` and also a tag `other_key`.
    pub(crate) async fn instances_tagged(
        &self,
        (key, value): (&str, &str),
        other_key: &str,
    ) -> Result<Vec<Tagged>> {
        let query = Query::default()
            .filter(&format!("tag:{key}"), [value])
            .filter("tag-key", [other_key]);
        let read = |instance: &Element| {
            Tagged::read(instance).ok_or_else(|| incomplete("DescribeInstances", "instance"))
        };
        let found = self.describe_instances(query, read).await?;
        found.into_iter().collect()
    }

    async fn describe_instances<T>(
        &self,
        query: Query,
        read: impl Fn(&Element) -> T,
    ) -> Result<Vec<T>> {
        let query = query.with("MaxResults", 1000);
        let reservations = self
            .read_all("DescribeInstances", query, "reservationSet")
            .await?;
        let instances = reservations
            .iter()
            .flat_map(|reservation| reservation.items("instancesSet"));
        Ok(instances.map(read).collect())
    }
}
