//! EC2 instance types, with approximate on-demand prices for Linux in `us-east-1`. The machines
//! behind Cluster API are of these types too.

use std::{collections::BTreeMap, sync::LazyLock};

use crate::MachineType;

/// How many network interfaces the default card takes, and how many IPv4 addresses each has.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "aws"), expect(dead_code, reason = "only EC2 shows it"))]
pub(super) struct Network(pub(super) u32, pub(super) u32);

const TO_16X: &[u32] = &[1, 2, 4, 8, 12, 16];
const TO_24X: &[u32] = &[1, 2, 4, 8, 12, 16, 24];
const TO_32X: &[u32] = &[1, 2, 4, 8, 12, 16, 24, 32];
const TO_48X: &[u32] = &[1, 2, 4, 8, 12, 16, 24, 32, 48];
const NO_32X: &[u32] = &[1, 2, 4, 8, 12, 16, 24, 48];

type Sizes = &'static [(&'static str, u32)];
const MEDIUM: (&str, u32) = ("medium", 1);
const METAL_24X: (&str, u32) = ("metal-24xl", 96);
const METAL_48X: (&str, u32) = ("metal-48xl", 192);

/// Families that scale evenly from `large`: the suffix, the multiples of `xlarge`, other sizes
/// with their vCPUs, and the price of `large` in the m, c and r series.
#[rustfmt::skip]
const EVEN: &[(&str, &[u32], Sizes, [f64; 3])] = &[
    ("5",  TO_24X, &[("metal", 96)],                [0.096,   0.085,   0.126]),
    ("5a", TO_24X, &[],                             [0.086,   0.077,   0.113]),
    ("6i", TO_32X, &[("metal", 128)],               [0.096,   0.085,   0.126]),
    ("6a", TO_48X, &[("metal", 192)],               [0.0864,  0.0765,  0.1134]),
    ("7i", NO_32X, &[METAL_24X, METAL_48X],         [0.1008,  0.08925, 0.1323]),
    ("7a", TO_48X, &[MEDIUM, METAL_48X],            [0.11592, 0.10264, 0.15215]),
    ("6g", TO_16X, &[MEDIUM, ("metal", 64)],        [0.077,   0.068,   0.1008]),
    ("7g", TO_16X, &[MEDIUM, ("metal", 64)],        [0.0816,  0.0725,  0.1071]),
    ("8g", NO_32X, &[MEDIUM, METAL_24X, METAL_48X], [0.08976, 0.07976, 0.11782]),
];
const C5: &[u32] = &[1, 2, 4, 9, 12, 18, 24];

/// Burstable families and the price of a GiB.
pub(super) const BURSTABLE: [(&str, f64); 3] = [("t3", 0.0104), ("t3a", 0.0094), ("t4g", 0.0084)];
/// Their sizes: vCPUs, MiB and network.
const BURSTABLE_SIZES: [(&str, u32, u32, Network); 7] = [
    ("nano", 2, 512, Network(2, 2)),
    ("micro", 2, 1024, Network(2, 2)),
    ("small", 2, 2048, Network(3, 4)),
    ("medium", 2, 4096, Network(3, 6)),
    ("large", 2, 8192, Network(3, 12)),
    ("xlarge", 4, 16_384, Network(4, 15)),
    ("2xlarge", 8, 32_768, Network(4, 15)),
];

/// Name, vCPUs, GiB, GPUs and their model, network, price.
#[rustfmt::skip]
const GPU: &[(&str, u32, u32, u32, &str, Network, f64)] = &[
    ("g4dn.xlarge",     4,   16, 1, "T4",   Network(3, 10),  0.526),
    ("g4dn.2xlarge",    8,   32, 1, "T4",   Network(3, 10),  0.752),
    ("g4dn.4xlarge",   16,   64, 1, "T4",   Network(3, 10),  1.204),
    ("g4dn.8xlarge",   32,  128, 1, "T4",   Network(4, 15),  2.176),
    ("g4dn.12xlarge",  48,  192, 4, "T4",   Network(8, 30),  3.912),
    ("g4dn.16xlarge",  64,  256, 1, "T4",   Network(4, 15),  4.352),
    ("g4dn.metal",     96,  384, 8, "T4",   Network(15, 50), 7.824),
    ("g5.xlarge",       4,   16, 1, "A10G", Network(4, 15),  1.006),
    ("g5.2xlarge",      8,   32, 1, "A10G", Network(4, 15),  1.212),
    ("g5.4xlarge",     16,   64, 1, "A10G", Network(8, 30),  1.624),
    ("g5.8xlarge",     32,  128, 1, "A10G", Network(8, 30),  2.448),
    ("g5.12xlarge",    48,  192, 4, "A10G", Network(15, 50), 5.672),
    ("g5.16xlarge",    64,  256, 1, "A10G", Network(8, 30),  4.096),
    ("g5.24xlarge",    96,  384, 4, "A10G", Network(15, 50), 8.144),
    ("g5.48xlarge",   192,  768, 8, "A10G", Network(7, 50),  16.288),
    ("g6.xlarge",       4,   16, 1, "L4",   Network(4, 15),  0.805),
    ("g6.2xlarge",      8,   32, 1, "L4",   Network(4, 15),  0.978),
    ("g6.4xlarge",     16,   64, 1, "L4",   Network(8, 30),  1.323),
    ("g6.8xlarge",     32,  128, 1, "L4",   Network(8, 30),  2.014),
    ("g6.12xlarge",    48,  192, 4, "L4",   Network(8, 30),  4.602),
    ("g6.16xlarge",    64,  256, 1, "L4",   Network(15, 50), 3.397),
    ("g6.24xlarge",    96,  384, 4, "L4",   Network(15, 50), 6.675),
    ("g6.48xlarge",   192,  768, 8, "L4",   Network(15, 50), 13.35),
    ("g6e.xlarge",      4,   32, 1, "L40S", Network(4, 15),  1.861),
    ("g6e.2xlarge",     8,   64, 1, "L40S", Network(4, 15),  2.242),
    ("g6e.4xlarge",    16,  128, 1, "L40S", Network(8, 30),  3.004),
    ("g6e.8xlarge",    32,  256, 1, "L40S", Network(8, 30),  4.529),
    ("g6e.12xlarge",   48,  384, 4, "L40S", Network(10, 30), 10.493),
    ("g6e.16xlarge",   64,  512, 1, "L40S", Network(15, 50), 7.577),
    ("g6e.24xlarge",   96,  768, 4, "L40S", Network(10, 50), 15.066),
    ("g6e.48xlarge",  192, 1536, 8, "L40S", Network(10, 50), 30.131),
    ("p4d.24xlarge",   96, 1152, 8, "A100", Network(15, 50), 21.958),
    ("p5.4xlarge",     16,  256, 1, "H100", Network(4, 30),  6.88),
    ("p5.48xlarge",   192, 2048, 8, "H100", Network(2, 50),  55.04),
];

#[derive(Default)]
pub(super) struct Catalogue {
    pub(super) types: Vec<MachineType>,
    pub(super) networks: BTreeMap<String, Network>,
}

pub(super) static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
    let mut catalogue = Catalogue::default();
    catalogue.add_even_families();
    catalogue.add_burstable_families();
    for &(name, cpu, gib, gpus, model, network, price) in GPU {
        let machine = MachineType {
            gpus,
            gpu_type: Some(model.into()),
            ..MachineType::new(name, cpu, gib << 10)
        };
        catalogue.add(machine, network, price);
    }
    catalogue
});

impl Catalogue {
    fn add(&mut self, mut machine: MachineType, network: Network, price: f64) {
        if machine.name.contains("g.") {
            machine.arch = "arm64".into();
        }
        machine.price = Some((price * 1e5).round() / 1e5);
        self.networks.insert(machine.name.clone(), network);
        self.types.push(machine);
    }

    fn add_even_families(&mut self) {
        for &(suffix, multiples, other_sizes, prices) in EVEN {
            for ((series, gib_per_cpu), price) in
                [("m", 4), ("c", 2), ("r", 8)].into_iter().zip(prices)
            {
                let multiples = if (series, suffix) == ("c", "5") {
                    C5
                } else {
                    multiples
                };
                let xlarges = multiples.iter().map(|&multiple| match multiple {
                    1 => ("xlarge".to_owned(), 4),
                    _ => (format!("{multiple}xlarge"), multiple * 4),
                });
                let others = other_sizes
                    .iter()
                    .map(|&(size, cpu)| (size.to_owned(), cpu));
                for (size, cpu) in [("large".to_owned(), 2)]
                    .into_iter()
                    .chain(xlarges)
                    .chain(others)
                {
                    let machine = MachineType::new(
                        format!("{series}{suffix}.{size}"),
                        cpu,
                        cpu * gib_per_cpu * 1024,
                    );
                    self.add(machine, usual_network(cpu), price * f64::from(cpu) / 2.0);
                }
            }
        }
    }

    fn add_burstable_families(&mut self) {
        for (family, price) in BURSTABLE {
            for (size, cpu, mib, network) in BURSTABLE_SIZES {
                let network = if (family, size) == ("t3a", "small") {
                    Network(2, 4)
                } else {
                    network
                };
                let machine = MachineType::new(format!("{family}.{size}"), cpu, mib);
                self.add(machine, network, price * f64::from(mib) / 1024.0);
            }
        }
    }
}

pub(super) fn usual_network(cpu: u32) -> Network {
    match cpu {
        ..=1 => Network(2, 4),
        2..=3 => Network(3, 10),
        4..=15 => Network(4, 15),
        16..=63 => Network(8, 30),
        _ => Network(15, 50),
    }
}
