//! Machine types, with approximate on-demand prices in us-central1.

use std::sync::LazyLock;

use crate::MachineType;

/// A family: its name, the hourly price of a vCPU and of a GiB, and its series, each with GiB per
/// vCPU and sizes.
type Family = (&'static str, f64, f64, &'static [Series]);
type Series = (&'static str, f64, &'static [u32]);

const E2: &[u32] = &[2, 4, 8, 16, 32];
const N1: &[u32] = &[1, 2, 4, 8, 16, 32, 64, 96];
const N2: &[u32] = &[2, 4, 8, 16, 32, 48, 64, 80, 96, 128];
const N2D: &[u32] = &[2, 4, 8, 16, 32, 48, 64, 80, 96, 128, 224];
const N4: &[u32] = &[2, 4, 8, 16, 32, 48, 64, 80];
const C2D: &[u32] = &[2, 4, 8, 16, 32, 56, 112];
const C3: &[u32] = &[4, 8, 22, 44, 88, 176];
const C3D: &[u32] = &[4, 8, 16, 30, 60, 90, 180, 360];
const C4: &[u32] = &[4, 8, 16, 24, 32, 48, 96, 144, 192, 288];
const C4A: &[u32] = &[1, 2, 4, 8, 16, 32, 48, 64, 72];

#[rustfmt::skip]
const FAMILIES: &[Family] = &[
    ("e2", 0.021811, 0.002923, &[("standard", 4.0, E2), ("highmem", 8.0, &[2, 4, 8, 16]), ("highcpu", 1.0, E2)]),
    ("n2", 0.031611, 0.004237, &[("standard", 4.0, N2), ("highmem", 8.0, N2.split_at(9).0), ("highcpu", 1.0, N2.split_at(9).0)]),
    ("n2d", 0.027502, 0.003686, &[("standard", 4.0, N2D), ("highmem", 8.0, N2D.split_at(9).0), ("highcpu", 1.0, N2D)]),
    ("n4", 0.031190, 0.003540, &[("standard", 4.0, N4), ("highmem", 8.0, N4), ("highcpu", 2.0, N4)]),
    ("n1", 0.031611, 0.004237, &[("standard", 3.75, N1), ("highmem", 6.5, N1.split_at(1).1), ("highcpu", 0.9, N1.split_at(1).1)]),
    ("t2d", 0.027502, 0.003686, &[("standard", 4.0, &[1, 2, 4, 8, 16, 32, 48, 60])]),
    ("c2", 0.033980, 0.004550, &[("standard", 4.0, &[4, 8, 16, 30, 60])]),
    ("c2d", 0.029563, 0.003959, &[("standard", 4.0, C2D), ("highmem", 8.0, C2D), ("highcpu", 2.0, C2D)]),
    ("c3", 0.034650, 0.003938, &[("standard", 4.0, C3), ("highmem", 8.0, C3), ("highcpu", 2.0, C3)]),
    ("c3d", 0.029563, 0.003959, &[("standard", 4.0, C3D), ("highmem", 8.0, C3D), ("highcpu", 2.0, C3D.split_at(3).0), ("highcpu", 59.0 / 30.0, C3D.split_at(3).1)]),
    ("c4", 0.034650, 0.003938, &[("standard", 3.5, &[2]), ("standard", 3.75, C4), ("highmem", 7.5, &[2]), ("highmem", 7.75, C4), ("highcpu", 2.0, &[2]), ("highcpu", 2.0, C4)]),
    ("t2a", 0.024900, 0.003400, &[("standard", 4.0, &[1, 2, 4, 8, 16, 32, 48])]),
    ("c4a", 0.030860, 0.003510, &[("standard", 4.0, C4A), ("highmem", 8.0, C4A), ("highcpu", 2.0, C4A)]),
    ("m1", 0.034800, 0.005100, &[("ultramem", 24.025, &[40, 80, 160]), ("megamem", 1433.6 / 96.0, &[96])]),
    ("m3", 0.034800, 0.005100, &[("ultramem", 30.5, &[32, 64, 128]), ("megamem", 15.25, &[64, 128])]),
];
const ARM_FAMILIES: [&str; 2] = ["t2a", "c4a"];

/// Name, vCPUs, GiB, GPUs, their model and the price. The shared-core types come last, so that a
/// shape gets whole cores where it can.
#[rustfmt::skip]
const SINGLES: &[(&str, u32, u32, u32, &str, f64)] = &[
    ("n2-highmem-128", 128, 864, 0, "", 7.707),
    ("g2-standard-4", 4, 16, 1, "nvidia-l4", 0.707),
    ("g2-standard-8", 8, 32, 1, "nvidia-l4", 0.854),
    ("g2-standard-12", 12, 48, 1, "nvidia-l4", 1.000),
    ("g2-standard-16", 16, 64, 1, "nvidia-l4", 1.147),
    ("g2-standard-24", 24, 96, 2, "nvidia-l4", 2.001),
    ("g2-standard-32", 32, 128, 1, "nvidia-l4", 1.734),
    ("g2-standard-48", 48, 192, 4, "nvidia-l4", 4.002),
    ("g2-standard-96", 96, 384, 8, "nvidia-l4", 8.003),
    ("a2-highgpu-1g", 12, 85, 1, "nvidia-tesla-a100", 3.673),
    ("a2-highgpu-2g", 24, 170, 2, "nvidia-tesla-a100", 7.347),
    ("a2-highgpu-4g", 48, 340, 4, "nvidia-tesla-a100", 14.694),
    ("a2-highgpu-8g", 96, 680, 8, "nvidia-tesla-a100", 29.387),
    ("a2-megagpu-16g", 96, 1360, 16, "nvidia-tesla-a100", 55.740),
    ("a2-ultragpu-1g", 12, 170, 1, "nvidia-a100-80gb", 5.069),
    ("a2-ultragpu-2g", 24, 340, 2, "nvidia-a100-80gb", 10.138),
    ("a2-ultragpu-4g", 48, 680, 4, "nvidia-a100-80gb", 20.275),
    ("a2-ultragpu-8g", 96, 1360, 8, "nvidia-a100-80gb", 40.550),
    ("a3-highgpu-1g", 26, 234, 1, "nvidia-h100-80gb", 11.061),
    ("a3-highgpu-2g", 52, 468, 2, "nvidia-h100-80gb", 22.122),
    ("a3-highgpu-4g", 104, 936, 4, "nvidia-h100-80gb", 44.245),
    ("a3-highgpu-8g", 208, 1872, 8, "nvidia-h100-80gb", 88.490),
    ("a3-megagpu-8g", 208, 1872, 8, "nvidia-h100-mega-80gb", 93.401),
    ("a3-ultragpu-8g", 224, 2952, 8, "nvidia-h200-141gb", 84.807),
    ("e2-micro", 2, 1, 0, "", 0.0084),
    ("e2-small", 2, 2, 0, "", 0.0168),
    ("e2-medium", 2, 4, 0, "", 0.0335),
];

pub(super) static TYPES: LazyLock<Vec<MachineType>> = LazyLock::new(|| {
    let mut types = Vec::new();
    for family in FAMILIES {
        for (series, gib_per_cpu, sizes) in family.3 {
            types.extend(sizes.iter().map(|&cpu| {
                let mib = (f64::from(cpu) * gib_per_cpu * 1024.0).round() as u32;
                priced(family, format!("{}-{series}-{cpu}", family.0), cpu, mib)
            }));
        }
    }
    for &(name, cpu, gib, gpus, model, price) in SINGLES {
        types.push(MachineType {
            gpus,
            gpu_type: (gpus > 0).then(|| model.into()),
            price: Some(price),
            ..MachineType::new(name, cpu, gib * 1024)
        });
    }
    types
});

fn priced(
    &(family, per_cpu, per_gib, _): &Family,
    name: String,
    cpu: u32,
    mib: u32,
) -> MachineType {
    let price = f64::from(cpu) * per_cpu + f64::from(mib) / 1024.0 * per_gib;
    let mut machine = MachineType::new(name, cpu, mib);
    machine.price = Some((price * 1e4).round() / 1e4);
    if ARM_FAMILIES.contains(&family) {
        machine.arch = "arm64".into();
    }
    machine
}

/// The type that a name such as `n2-custom-6-12288` describes.
pub(super) fn custom(name: &str) -> Option<MachineType> {
    let (family, size) = name.split_once("custom-")?;
    let family = match family {
        "" => "n1",
        "e2-" | "n2-" | "n2d-" | "n4-" => family.trim_end_matches('-'),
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
    let family = FAMILIES.iter().find(|known| known.0 == family)?;
    Some(priced(family, name.into(), cpu, mib)).filter(|machine| machine.check().is_ok())
}

pub(super) fn is_shared_core(name: &str) -> bool {
    name.starts_with("e2-")
        && name
            .split('-')
            .any(|part| ["micro", "small", "medium"].contains(&part))
}
