//! Instance types.

use nodelab_provider_api::Result;

use super::{Ec2, Element, Image, Query};
use crate::api::{Requirements, errors::incomplete};

#[derive(Clone, Debug, Default)]
pub(crate) struct InstanceType {
    pub(crate) name: String,
    /// The architecture, as Kubernetes spells it.
    pub(crate) arch: &'static str,
    pub(crate) cpus: u32,
    pub(crate) memory_mib: u32,
    pub(crate) threads_per_core: u32,
    pub(crate) accelerators: Option<Accelerators>,
    /// The values of Karpenter's `instance-NAME` labels for the type, other than its name and size.
    pub(crate) attributes: Vec<(&'static str, String)>,
    /// The most network interfaces on the default network card, the only card that pods get addresses from.
    pub(crate) interfaces: u16,
    pub(crate) addresses_per_interface: u16,
}

/// GPUs or Neuron devices.
#[derive(Clone, Debug)]
pub(crate) struct Accelerators {
    /// The manufacturer. Both this and `model` are in lower case.
    pub(crate) maker: String,
    pub(crate) model: String,
    pub(crate) count: u32,
    pub(crate) memory_mib: Option<u32>,
    /// The number of cores in each device, if they are Neuron devices.
    pub(crate) cores: Option<u32>,
}

fn as_label(text: &str) -> String {
    text.to_lowercase().replace(' ', "-")
}

impl Accelerators {
    fn read(item: &Element) -> Option<Self> {
        let device = item
            .items("gpuInfo/gpus")
            .chain(item.items("neuronInfo/neuronDevices"))
            .next()?;
        Some(Self {
            maker: as_label(device.text("manufacturer").unwrap_or("aws")),
            model: as_label(device.text("name").unwrap_or_default()),
            // A fraction of a card counts as no GPU, and as one logical GPU.
            count: device
                .parsed::<u32>("count")
                .max(device.parsed("logicalGpuCount"))?,
            memory_mib: device.parsed("memoryInfo/sizeInMiB"),
            cores: device.parsed("coreInfo/count"),
        })
    }
}

fn attributes(item: &Element) -> Vec<(&'static str, String)> {
    let text = |path| item.text(path).map(as_label);
    let thousands = |giga: f64| format!("{:.0}", giga * 1000.0);
    let cards = item.items("networkInfo/networkCards");
    let gbps: f64 = cards
        .filter_map(|card| card.parsed::<f64>("baselineBandwidthInGbps"))
        .sum();
    let has_nvme = item.text("instanceStorageInfo/nvmeSupport") != Some("unsupported");
    let is_optimized = item.text("ebsInfo/ebsOptimizedSupport") == Some("default");
    let all = [
        ("cpu-manufacturer", text("processorInfo/manufacturer")),
        (
            "cpu-sustained-clock-speed-mhz",
            item.parsed("processorInfo/sustainedClockSpeedInGhz")
                .map(thousands),
        ),
        ("hypervisor", Some(text("hypervisor").unwrap_or_default())),
        (
            "encryption-in-transit-supported",
            text("networkInfo/encryptionInTransitSupported"),
        ),
        ("network-bandwidth", (gbps > 0.0).then(|| thousands(gbps))),
        (
            "ebs-bandwidth",
            if is_optimized {
                text("ebsInfo/ebsOptimizedInfo/maximumBandwidthInMbps")
            } else {
                None
            },
        ),
        (
            "local-nvme",
            if has_nvme {
                text("instanceStorageInfo/totalSizeInGB")
            } else {
                None
            },
        ),
    ];
    all.into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
        .collect()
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
        Some(Self {
            name: item.text("instanceType")?.into(),
            arch: if architectures.any(|name| name.starts_with("arm64")) {
                "arm64"
            } else {
                "amd64"
            },
            cpus: item.parsed("vCpuInfo/defaultVCpus")?,
            memory_mib: item.parsed("memoryInfo/sizeInMiB")?,
            threads_per_core: item
                .parsed("vCpuInfo/defaultThreadsPerCore")
                .unwrap_or(1)
                .max(1),
            accelerators: Accelerators::read(item),
            attributes: attributes(item),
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

    /// Returns every type of the image's architecture, except those whose description is incomplete.
    pub(crate) async fn types_running(&self, image: &Image) -> Result<Vec<InstanceType>> {
        let query = Query::default()
            .filter(
                "processor-info.supported-architecture",
                [&image.architecture],
            )
            .with("MaxResults", Self::TYPE_BATCH);
        let items = self
            .read_all("DescribeInstanceTypes", query, "instanceTypeSet")
            .await?;
        Ok(items.iter().filter_map(InstanceType::read).collect())
    }

    /// The types that have these attributes and can run this image, in order of name.
    pub(crate) async fn types_meeting(
        &self,
        requirements: &Requirements,
        image: &Image,
    ) -> Result<Vec<String>> {
        let query = (requirements.0.clone())
            .list("ArchitectureType", [&image.architecture])
            .list("VirtualizationType", [&image.virtualization]);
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
