//! Machine types, and the shapes that pick one.

use std::fmt;

use nodelab_input::Problem;
use nodelab_quantity::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de};

use crate::Offering;

/// One type of machine, from a cloud's catalogue or defined by the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct MachineType {
    /// The type's name, such as `m5.large`.
    pub name: String,
    /// The number of virtual CPUs.
    pub cpu: u32,
    /// The type's nominal memory. A Node reports somewhat less.
    #[schemars(with = "Amount")]
    pub memory: Quantity,
    /// The number of NVIDIA GPUs.
    #[serde(default)]
    pub gpus: u32,
    /// The model of the GPUs, in the cloud's spelling.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu_type: Option<String>,
    /// The CPU architecture: `amd64` or `arm64`.
    #[serde(default = "amd64")]
    pub arch: String,
    /// The hourly price on demand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<f64>,
    /// The hourly price on Spot. Default: three tenths of `price`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spot_price: Option<f64>,
    /// Whether a shape picks it only when no other type will do.
    #[serde(skip)]
    pub(crate) is_unusual: bool,
    /// The allocatable memory of this type's Nodes. Default: what the cloud's usual image leaves.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Amount>")]
    pub allocatable_memory: Option<Quantity>,
}

/// A typical share of the price on demand, for types with no published Spot price.
const SPOT_SHARE: f64 = 0.3;

fn amd64() -> String {
    "amd64".into()
}

/// How a quantity may be written, for the JSON Schema.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "only its schema is used")]
enum Amount {
    Number(f64),
    Text(String),
}

impl MachineType {
    /// Creates an amd64 type with no GPU and no price.
    pub fn new(name: impl Into<String>, cpu: u32, memory_mib: u32) -> Self {
        let memory = Quantity::from_units(i64::from(memory_mib) << 20);
        Self {
            name: name.into(),
            cpu,
            memory,
            gpus: 0,
            gpu_type: None,
            arch: amd64(),
            price: None,
            spot_price: None,
            is_unusual: false,
            allocatable_memory: None,
        }
    }

    /// Returns four EC2 types at their prices in Tokyo. The two c5a types have EKS Auto Mode's allocatable memory.
    pub fn tokyo() -> [Self; 4] {
        [
            ("c5a.large", 2, 4, 0.096, Some(3105)),
            ("m5a.large", 2, 8, 0.112, None),
            ("r5a.large", 2, 16, 0.137, None),
            ("c5a.xlarge", 4, 8, 0.192, Some(6769)),
        ]
        .map(|(name, cpu, gib, price, allocatable_mib)| Self {
            price: Some(price),
            allocatable_memory: allocatable_mib.map(|mib: i64| Quantity::from_units(mib << 20)),
            ..Self::new(name, cpu, gib << 10)
        })
    }

    pub(crate) fn hourly_price(&self, spot: bool) -> Option<f64> {
        match spot {
            true => (self.spot_price).or(self.price.map(|price| price * SPOT_SHARE)),
            false => self.price,
        }
    }

    pub(crate) fn offering(&self, zone: &str, spot: bool) -> Offering {
        Offering {
            machine: self.name.clone(),
            zone: zone.into(),
            spot,
            price: self.hourly_price(spot),
            cpu: self.cpu,
            memory_mib: self.memory_mib(),
        }
    }

    /// Returns the type's nominal memory in MiB.
    pub fn memory_mib(&self) -> i64 {
        self.memory.units() >> 20
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        if !(1..=4096).contains(&self.cpu) {
            return Err(Problem::at("cpu", "cpu must be between 1 and 4096"));
        }
        if !(256..=1 << 26).contains(&self.memory_mib()) {
            return Err(Problem::at(
                "memory",
                "memory must be between 256Mi and 64Ti",
            ));
        }
        if !["amd64", "arm64"].contains(&self.arch.as_str()) {
            return Err(Problem::at("arch", "arch must be amd64 or arm64"));
        }
        for (key, price) in [("price", self.price), ("spotPrice", self.spot_price)] {
            if price.is_some_and(|price| !price.is_finite() || price < 0.0) {
                return Err(Problem::at(key, "a price cannot be negative"));
            }
        }
        if self
            .allocatable_memory
            .is_some_and(|offered| offered.units() < 1 << 20 || offered > self.memory)
        {
            return Err(Problem::at(
                "allocatableMemory",
                "allocatableMemory must be between 1Mi and the type's memory",
            ));
        }
        Ok(())
    }
}

/// The machines of a group: a shape, for which the mock picks a real type, or a type's name.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(transparent)]
pub struct Machine(Choice);

#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(untagged)]
enum Choice {
    Named(String),
    Shape(Shape),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Shape {
    #[schemars(with = "Amount")]
    cpu: Quantity,
    #[schemars(with = "Amount")]
    memory: Quantity,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    gpus: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    arch: Option<String>,
}

impl Machine {
    /// Selects the smallest type with at least this many CPUs and GiB of memory.
    pub fn shape(cpu: u32, memory_gib: u32) -> Self {
        let memory = Quantity::from_units(i64::from(memory_gib) << 30);
        Self(Choice::Shape(Shape {
            cpu: Quantity::from_units(cpu.into()),
            memory,
            gpus: None,
            arch: None,
        }))
    }

    /// Selects a type by the cloud's own name for it.
    pub fn named(name: impl Into<String>) -> Self {
        Self(Choice::Named(name.into()))
    }

    /// Returns the type's name, or `None` if the machine is given as a shape.
    pub fn name(&self) -> Option<&str> {
        match &self.0 {
            Choice::Named(name) => Some(name),
            Choice::Shape(_) => None,
        }
    }

    /// Returns the type in `types` that this name or shape selects.
    pub fn pick<'a>(&self, types: &'a [MachineType]) -> Result<&'a MachineType, Problem> {
        match &self.0 {
            Choice::Named(name) => (types
                .iter()
                .find(|known| known.name.eq_ignore_ascii_case(name)))
            .ok_or_else(|| {
                Problem::new(format!(
                    "this cloud has no machine type {name:?}; define it under `machines`"
                ))
            }),
            Choice::Shape(shape) if shape.cpu.millis() <= 0 || shape.memory.units() < 1 << 20 => {
                Err(Problem::new(
                    "a shape needs cpu above 0 and memory with a unit, such as 8Gi",
                ))
            }
            Choice::Shape(shape) => {
                let gpus = shape.gpus.unwrap_or(0);
                let suits = |known: &&MachineType| {
                    i64::from(known.cpu) >= shape.cpu.units()
                        && known.memory >= shape.memory
                        && known.gpus >= gpus
                        && (gpus > 0 || known.gpus == 0)
                        && known.arch == shape.arch.as_deref().unwrap_or("amd64")
                };
                let smallest = types
                    .iter()
                    .filter(suits)
                    .min_by_key(|known| (known.is_unusual, known.gpus, known.cpu, known.memory));
                smallest.ok_or_else(|| {
                    Problem::new(
                        "this cloud has no machine type of this shape; define one under `machines`",
                    )
                })
            }
        }
    }
}

impl<'de> Deserialize<'de> for Machine {
    // By hand, because an untagged enum would lose the place and cause of an error.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrShape;
        impl<'de> de::Visitor<'de> for NameOrShape {
            type Value = Machine;
            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a machine type's name, or a shape such as {cpu: 2, memory: 8Gi}")
            }
            fn visit_str<E>(self, name: &str) -> Result<Machine, E> {
                Ok(Machine::named(name))
            }
            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<Machine, A::Error> {
                Shape::deserialize(de::value::MapAccessDeserializer::new(map))
                    .map(|shape| Machine(Choice::Shape(shape)))
            }
        }
        deserializer.deserialize_any(NameOrShape)
    }
}
