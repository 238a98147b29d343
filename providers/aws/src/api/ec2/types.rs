//! Instance types.

use nodelab_provider_api::{Error, ErrorKind, Result};

use super::{Ec2, Element, Query};
use crate::api::{Requirements, errors::incomplete};

#[derive(Clone, Debug)]
pub(crate) struct InstanceType {
    pub(crate) name: String,
    /// As Kubernetes spells it.
    pub(crate) arch: &'static str,
    pub(crate) cpus: u32,
    pub(crate) memory_mib: u32,
    pub(crate) nvidia_gpus: u32,
    /// On the default network card, the only one that pods get addresses from.
    pub(crate) interfaces: u16,
    pub(crate) addresses_per_interface: u16,
}

impl InstanceType {
    fn read(item: &Element) -> Option<Self> {
        let network = item.child("networkInfo")?;
        let default_card = network.text("defaultNetworkCardIndex").unwrap_or("0");
        let card = network
            .items("networkCards")
            .find(|card| card.text("networkCardIndex") == Some(default_card));
        let mut architectures = item
            .items("processorInfo/supportedArchitectures")
            .filter_map(|entry| entry.text(""));
        let gpus = item
            .items("gpuInfo/gpus")
            .filter(|gpu| gpu.text("manufacturer") == Some("NVIDIA"));
        Some(Self {
            name: item.text("instanceType")?.into(),
            arch: if architectures.any(|name| name.starts_with("arm64")) {
                "arm64"
            } else {
                "amd64"
            },
            cpus: item.parsed("vCpuInfo/defaultVCpus")?,
            memory_mib: item.parsed("memoryInfo/sizeInMiB")?,
            nvidia_gpus: gpus
                .filter_map(|gpu| gpu.parsed("count"))
                .fold(0, u32::saturating_add),
            interfaces: card.unwrap_or(network).parsed("maximumNetworkInterfaces")?,
            addresses_per_interface: network.parsed("ipv4AddressesPerInterface")?,
        })
    }
}

impl Ec2 {
    /// How many types one call can ask about.
    pub(crate) const TYPE_BATCH: usize = 100;

    pub(crate) async fn instance_types(&self, names: &[String]) -> Result<Vec<InstanceType>> {
        const ACTION: &str = "DescribeInstanceTypes";
        let items = self
            .read_all(
                ACTION,
                Query::default().list("InstanceType", names),
                "instanceTypeSet",
            )
            .await?;
        items
            .iter()
            .map(|item| {
                InstanceType::read(item).ok_or_else(|| incomplete(ACTION, "size of a type"))
            })
            .collect()
    }

    /// The types that have these attributes and can run this image, in order of name.
    pub(crate) async fn types_meeting(
        &self,
        requirements: &Requirements,
        image: &str,
    ) -> Result<Vec<String>> {
        let images = self
            .read_all(
                "DescribeImages",
                Query::default().list("ImageId", [image]),
                "imagesSet",
            )
            .await?;
        let found = images.first().ok_or_else(|| {
            Error::new(
                ErrorKind::Configuration,
                format!("the image {image} does not exist"),
            )
        })?;
        let architecture = found
            .text("architecture")
            .ok_or_else(|| incomplete("DescribeImages", "architecture"))?;
        let query = (requirements.0.clone())
            .list("ArchitectureType", [architecture])
            .list(
                "VirtualizationType",
                [found.text("virtualizationType").unwrap_or("hvm")],
            );
        let items = self
            .read_all(
                "GetInstanceTypesFromInstanceRequirements",
                query,
                "instanceTypeSet",
            )
            .await?;
        let mut names: Vec<_> = items
            .iter()
            .filter_map(|item| item.text("instanceType"))
            .map(str::to_owned)
            .collect();
        names.sort();
        Ok(names)
    }
}
