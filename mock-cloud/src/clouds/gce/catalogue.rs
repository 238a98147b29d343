//! Machine types: the listed ones, and those that are built to order.

use std::sync::LazyLock;

use crate::{MachineType, clouds::table::Table};

pub(super) static TYPES: LazyLock<Table> = LazyLock::new(|| {
    Table::read(
        include_str!("../../../tables/gce.csv"),
        include_str!("../../../tables/gce-regions.csv"),
    )
});

/// The type that a name such as `n2-custom-6-12288` describes. Its price is on the line through
/// those of its family's `standard-2` and `highmem-2`.
pub(super) fn custom(name: &str, listed: &[MachineType]) -> Option<MachineType> {
    let (family, size) = name.split_once("custom-")?;
    let family = match family {
        "" => "n1",
        "e2-" | "n2-" | "n2d-" | "n4-" | "n4a-" | "n4d-" => family.trim_end_matches('-'),
        _ => return None,
    };
    let (cpu, mib) = size.strip_suffix("-ext").unwrap_or(size).split_once('-')?;
    let cpu = if is_shared_core(name) {
        2
    } else {
        cpu.parse().ok()?
    };
    let mib = mib
        .parse::<u32>()
        .ok()
        .filter(|mib| mib.is_multiple_of(256))?;
    let [standard, highmem] = ["standard", "highmem"].map(|series| {
        let name = format!("{family}-{series}-2");
        listed.iter().find(|known| known.name == name)
    });
    let standard = standard?;
    let highmem = highmem?;
    let price = |spot| {
        let low = standard.hourly_price(spot)?;
        let high = highmem.hourly_price(spot)?;
        let per_mib = (high - low) / (highmem.memory_mib() - standard.memory_mib()) as f64;
        let per_cpu = (low - per_mib * standard.memory_mib() as f64) / 2.0;
        Some(((per_cpu * f64::from(cpu) + per_mib * f64::from(mib)) * 1e4).round() / 1e4)
    };
    let machine = MachineType {
        arch: standard.arch.clone(),
        price: price(false),
        spot_price: price(true),
        ..MachineType::new(name, cpu, mib)
    };
    machine.check().is_ok().then_some(machine)
}

pub(super) fn is_shared_core(name: &str) -> bool {
    ["e2-", "f1-", "g1-"]
        .iter()
        .any(|family| name.starts_with(family))
        && name
            .split('-')
            .any(|part| ["micro", "small", "medium"].contains(&part))
}
