//! VM sizes, with rough Linux prices in East US.

use std::sync::LazyLock;

use crate::MachineType;

/// A name with `#` for the vCPUs, the vCPUs of each size, GiB per vCPU, the most GiB that a size
/// has, and dollars per vCPU and hour.
type Family = (&'static str, &'static [u32], u32, u32, f64);

const TO_64: &[u32] = &[2, 4, 8, 16, 32, 48, 64];
const TO_96: &[u32] = &[2, 4, 8, 16, 32, 48, 64, 96];
const TO_192: &[u32] = &[2, 4, 8, 16, 32, 48, 64, 96, 128, 192];
const MEMORY_SIZES: &[u32] = &[2, 4, 8, 16, 20, 32, 48, 64, 96];
const BURSTABLE: &[u32] = &[2, 4, 8, 16, 32];

const AMD64: &[Family] = &[
    ("D#s_v5", TO_96, 4, 384, 0.048),
    ("F#s_v2", &[2, 4, 8, 16, 32, 48, 64, 72], 2, 144, 0.0423),
    ("E#s_v5", MEMORY_SIZES, 8, 672, 0.063),
    ("D#ds_v5", TO_96, 4, 384, 0.0565),
    ("D#ls_v5", TO_96, 2, 192, 0.0425),
    ("D#as_v5", TO_96, 4, 384, 0.043),
    ("D#ads_v5", TO_96, 4, 384, 0.0515),
    ("D#s_v6", TO_192, 4, 768, 0.0505),
    ("D#ds_v6", TO_192, 4, 768, 0.0623),
    ("D#as_v6", TO_96, 4, 384, 0.0454),
    ("D#s_v3", TO_64, 4, 256, 0.048),
    ("F#as_v6", TO_64, 4, 256, 0.0683),
    ("F#als_v6", TO_64, 2, 128, 0.0605),
    ("E#ds_v5", MEMORY_SIZES, 8, 672, 0.072),
    ("E#as_v5", MEMORY_SIZES, 8, 672, 0.0565),
    ("E#s_v6", MEMORY_SIZES, 8, 768, 0.0662),
    ("E#s_v6", &[128], 8, 1024, 0.0662),
    ("B#s_v2", BURSTABLE, 4, 128, 0.0416),
    ("B#ls_v2", BURSTABLE, 2, 64, 0.0368),
    ("B#as_v2", BURSTABLE, 4, 128, 0.0376),
    ("B#ms", &[2, 4, 8, 12, 16, 20], 4, 80, 0.0416),
    ("B#s", &[2], 2, 4, 0.0208),
    ("B#ms", &[1], 2, 2, 0.0207),
    ("B#s", &[1], 1, 1, 0.0104),
];

const ARM64: &[Family] = &[
    ("D#ps_v5", TO_64, 4, 208, 0.0385),
    ("D#pls_v5", TO_64, 2, 128, 0.034),
    ("E#ps_v5", &[2, 4, 8, 16, 20, 32], 8, 208, 0.0504),
    ("D#ps_v6", TO_96, 4, 384, 0.0351),
    ("E#ps_v6", TO_96, 8, 672, 0.0462),
    ("B#ps_v2", &[2, 4, 8, 16], 4, 64, 0.0336),
];

/// Name, vCPUs, GiB, GPUs, their model, and dollars per hour.
const GPU: &[(&str, u32, u32, u32, &str, f64)] = &[
    ("NC4as_T4_v3", 4, 28, 1, "T4", 0.526),
    ("NC8as_T4_v3", 8, 56, 1, "T4", 0.752),
    ("NC16as_T4_v3", 16, 110, 1, "T4", 1.204),
    ("NC64as_T4_v3", 64, 440, 4, "T4", 4.352),
    ("NC24ads_A100_v4", 24, 220, 1, "A100", 3.673),
    ("NC48ads_A100_v4", 48, 440, 2, "A100", 7.346),
    ("NC96ads_A100_v4", 96, 880, 4, "A100", 14.692),
    ("NC40ads_H100_v5", 40, 320, 1, "H100", 6.98),
    ("NC80adis_H100_v5", 80, 640, 2, "H100", 13.96),
    ("ND96asr_v4", 96, 900, 8, "A100", 27.197),
    ("ND96isr_H100_v5", 96, 1900, 8, "H100", 98.32),
    ("NV6ads_A10_v5", 6, 55, 1, "A10", 0.454),
    ("NV12ads_A10_v5", 12, 110, 1, "A10", 0.908),
    ("NV18ads_A10_v5", 18, 220, 1, "A10", 1.6),
    ("NV36ads_A10_v5", 36, 440, 1, "A10", 3.2),
    ("NV72ads_A10_v5", 72, 880, 2, "A10", 6.52),
];

pub(super) static TYPES: LazyLock<Vec<MachineType>> = LazyLock::new(|| {
    let size = |name: &str, cpu, gib: u32, price: f64| MachineType {
        price: Some((price * 1e4).round() / 1e4),
        ..MachineType::new(format!("Standard_{name}"), cpu, gib * 1024)
    };
    let mut types = Vec::new();
    for (arch, families) in [("amd64", AMD64), ("arm64", ARM64)] {
        for &(pattern, cpus, gib_per_cpu, most_gib, price) in families {
            types.extend(cpus.iter().map(|&cpu| {
                let name = pattern.replace('#', &cpu.to_string());
                let gib = (cpu * gib_per_cpu).min(most_gib);
                MachineType {
                    arch: arch.into(),
                    ..size(&name, cpu, gib, price * f64::from(cpu))
                }
            }));
        }
    }
    for &(name, cpu, gib, gpus, model, price) in GPU {
        types.push(MachineType {
            gpus,
            gpu_type: Some(model.into()),
            ..size(name, cpu, gib, price)
        });
    }
    types
});
