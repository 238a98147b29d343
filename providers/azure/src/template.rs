//! The Node that a new VM would become.

use nodelab_objects::labels;
use nodelab_provider_api::{NodeInfo, Result};
use nodelab_quantity::Quantity;

use crate::{
    arm::{
        Pool,
        model::{ScaleSet, Sku},
    },
    builder::misconfigured,
    tags,
};

pub(crate) const GPU_LABEL: &str = "kubernetes.azure.com/accelerator";
const PRIORITY: &str = "kubernetes.azure.com/scalesetpriority";
const OVERLAY_TAG: &str = "aks-managed-azure-cni-overlay";
pub(crate) const AKS_POOL_TAG: &str = "aks-managed-poolName";
const DEFAULT_PODS: i64 = 110;
const MIB: i64 = 1 << 20;

/// What a VM size has.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Size {
    cpu: i64,
    memory: i64,
    accelerators: i64,
    is_arm: bool,
}

impl Size {
    pub(crate) fn of(sku: &Sku) -> Option<Self> {
        let number = |name| {
            let number = sku.capability(name)?.parse::<f64>().ok();
            number.filter(|number| *number > 0.0 && *number < 1e6)
        };
        Some(Self {
            // A constrained size lists its parent's count as `vCPUs`.
            cpu: number("vCPUsAvailable").or_else(|| number("vCPUs"))? as i64,
            memory: (number("MemoryGB")? * 1024.0) as i64 * MIB,
            accelerators: number("GPUs").map_or(0, |gpus| gpus.ceil() as i64),
            is_arm: (sku.capability("CpuArchitectureType"))
                .is_some_and(|arch| arch.eq_ignore_ascii_case("arm64")),
        })
    }
}

pub(crate) fn build(
    set: &ScaleSet,
    size: Option<Size>,
    pool: Option<&Pool>,
    resource_group: &str,
) -> Result<NodeInfo> {
    let size = size.ok_or_else(|| {
        let ScaleSet {
            name,
            size,
            location,
            ..
        } = set;
        misconfigured(format!(
            "scale set {name}: Azure lists no VM size {size:?} in {location:?}"
        ))
    })?;
    let mut numbers: Vec<_> = set.zones.iter().map(Some).collect();
    numbers.sort();
    numbers.resize(numbers.len().max(1), None);
    let kind = |number: Option<&String>| {
        let mut node = NodeInfo::for_group(&set.name.to_ascii_lowercase().replace('_', "-"));
        add_labels(&mut node, set, size, number);
        add_resources(&mut node, set, size, pool);
        if set.is_spot && set.tag(AKS_POOL_TAG).is_some() {
            node.set_taint(PRIORITY, "spot", "NoSchedule");
        }
        for (key, value, effect) in tags::taints(set) {
            node.set_taint(&key, value, effect);
        }
        if let Some(pool) = pool {
            add_pool(&mut node, pool, resource_group)
                .map_err(|why| misconfigured(format!("scale set {}: {why}", set.name)))?;
        }
        Ok(node)
    };
    let kinds = numbers.into_iter().map(kind).collect::<Result<_>>()?;
    Ok(NodeInfo::any_of(kinds).unwrap_or_default())
}

fn add_pool(node: &mut NodeInfo, pool: &Pool, resource_group: &str) -> Result<(), String> {
    // A label has at most 63 characters, and ends in a letter or a digit.
    let cluster = &resource_group[..resource_group.floor_char_boundary(63)];
    for (name, value) in [
        (
            "cluster",
            Some(cluster.trim_end_matches(['-', '_', '.']).to_owned()),
        ),
        ("role", Some("agent".into())),
        (
            "mode",
            pool.mode.as_ref().map(|mode| mode.to_ascii_lowercase()),
        ),
        ("os-sku", pool.os_sku.clone()),
        ("node-image-version", pool.node_image_version.clone()),
    ] {
        if let Some(value) = value {
            node.set_label(format!("kubernetes.azure.com/{name}"), value);
        }
    }
    for (key, value) in pool.node_labels.iter().flatten() {
        node.set_label(key, value);
    }
    for taint in pool.node_taints.iter().flatten() {
        let (pair, effect) = (taint.rsplit_once(':'))
            .ok_or_else(|| format!("its pool's taint {taint:?} has no effect"))?;
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        node.set_taint(key, value, effect);
    }
    Ok(())
}

fn add_labels(node: &mut NodeInfo, set: &ScaleSet, size: Size, zone_number: Option<&String>) {
    let arch = if size.is_arm { "arm64" } else { "amd64" };
    let os = if set.is_windows { "windows" } else { "linux" };
    // Outside zones a Node reports its fault domain, which begins at 0.
    let zone = zone_number.map(|number| format!("{}-{number}", set.location));
    for (key, value) in [
        (labels::ARCH, arch),
        (labels::OS, os),
        (labels::INSTANCE_TYPE, &set.size),
        (labels::REGION, &set.location),
        (labels::ZONE, zone.as_deref().unwrap_or("0")),
    ] {
        node.set_label(key, value);
    }
    node.add_beta_labels();
    node.set_label("topology.disk.csi.azure.com/zone", zone.unwrap_or_default());
    if set.is_spot {
        node.set_label(PRIORITY, "spot");
    }
    let mut aks_label = |name, value: &str| {
        node.set_label(name, value);
        node.set_label(format!("kubernetes.azure.com/{name}"), value);
    };
    if size.accelerators > 0 && accelerator(&set.size) == NVIDIA {
        aks_label("accelerator", "nvidia");
    }
    if let Some(pool) = set.tag(AKS_POOL_TAG).or_else(|| set.tag("poolName")) {
        aks_label("agentpool", pool);
        aks_label(
            "storageprofile",
            if set.has_ephemeral_disk {
                "ephemeral"
            } else {
                "managed"
            },
        );
        if let Some(tier) = &set.disk_tier {
            aks_label("storagetier", tier);
        }
    }
    for (key, value) in tags::labels(set) {
        node.set_label(key, value);
    }
}

const NVIDIA: &str = "nvidia.com/gpu";

/// The resource behind the `GPUs` capability, which does not name a maker.
fn accelerator(size: &str) -> &'static str {
    let size = size.to_ascii_lowercase();
    let is_amd = ["_mi300x", "_v620", "_v710"]
        .iter()
        .any(|model| size.contains(model))
        || (size.starts_with("standard_nv") && size.ends_with("as_v4"));
    if size.starts_with("standard_np") {
        "xilinx.com/fpga-xilinx_u250_gen3x16_xdma_shell_2_1-0"
    } else if is_amd {
        "amd.com/gpu"
    } else {
        NVIDIA
    }
}

/// Returns the memory that AKS keeps from pods: for Kubernetes, as the margin for eviction, and for Windows.
fn reserved_memory(set: &ScaleSet, size: Size, pods: i64, pool: Option<&Pool>) -> i64 {
    let version = pool.and_then(|it| it.current_orchestrator_version.as_deref());
    let minor = version.and_then(|it| it.split('.').nth(1)?.parse::<u32>().ok());
    let for_windows = if set.is_windows { 2048 * MIB } else { 0 };
    if minor.is_none_or(|minor| minor >= 29) {
        return (size.memory / 4).min((50 + 20 * pods) * MIB) + 100 * MIB + for_windows;
    }
    // Each band is a range in GiB, and the percentage of it that is reserved.
    let bands = [
        (0, 4, 25),
        (4, 8, 20),
        (8, 16, 10),
        (16, 128, 6),
        (128, 1 << 20, 2),
    ];
    let of_band = |(from, to, percent): (i64, i64, i64)| {
        (size.memory.clamp(from << 30, to << 30) - (from << 30)) * percent / 100
    };
    bands.into_iter().map(of_band).sum::<i64>() + 750 * MIB + for_windows
}

/// Sets the Node's resources, less what AKS reserves. A self-managed kubelet seldom reserves more.
fn add_resources(node: &mut NodeInfo, set: &ScaleSet, size: Size, pool: Option<&Pool>) {
    let mut set_units = |name, capacity, allocatable| {
        node.set_resource(
            name,
            Quantity::from_units(capacity),
            Quantity::from_units(allocatable),
        );
    };
    let pods = match tags::resources(set).find(|(name, _)| name == "pods") {
        Some((_, pods)) => pods.units().clamp(0, 10_000),
        None if let Some(pods) = pool.and_then(|it| it.max_pods) => pods.into(),
        None if set
            .tag(OVERLAY_TAG)
            .is_some_and(|it| it.eq_ignore_ascii_case("true")) =>
        {
            250
        }
        // Azure CNI without an overlay gives the interface an address for the node and each pod.
        None if set.addresses > 2 => set.addresses as i64 - 1,
        None => DEFAULT_PODS,
    };
    set_units("pods", pods, pods);
    // No API tells what the kernel keeps, so this errs on the low side.
    let memory = (size.memory - size.memory / 45) / MIB * MIB - 112 * MIB;
    set_units(
        "memory",
        memory,
        memory - reserved_memory(set, size, pods, pool),
    );
    if let Some(gib) = set.disk_gib {
        let formatted = i64::from(gib) * 983 * MIB;
        set_units("ephemeral-storage", formatted, formatted - formatted / 10);
    }
    if size.accelerators > 0 {
        set_units(accelerator(&set.size), size.accelerators, size.accelerators);
    }
    let reserved = match size.cpu {
        ..=1 => 60,
        2..=4 => 60 + 20 * size.cpu,
        _ => 100 + 10 * size.cpu,
    };
    let usable = Quantity::from_millis(size.cpu * 1000 - reserved);
    node.set_resource("cpu", Quantity::from_units(size.cpu), usable);
    for (name, amount) in tags::resources(set) {
        node.set_resource(&name, amount, amount);
    }
}
