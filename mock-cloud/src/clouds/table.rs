//! Reads the tables of machine types, which `tables/README.md` describes.

use std::collections::BTreeMap;

use serde::{Deserialize, de::DeserializeOwned};

use crate::MachineType;

/// A cloud's machine types, and how their prices differ by region.
pub(super) struct Table {
    /// Each type with its family.
    types: Vec<(MachineType, String)>,
    /// The price factors by family and purchase option, then by region.
    price_factors: BTreeMap<(String, String), BTreeMap<String, f64>>,
}

#[derive(Deserialize)]
struct Row {
    name: String,
    family: String,
    usual: Option<char>,
    arch: Option<String>,
    cpu: u32,
    mib: u32,
    gpus: Option<u32>,
    gpu: Option<String>,
    price: Option<f64>,
    spot: Option<f64>,
}

/// The tables are part of the source, and a test counts the rows that were read.
pub(super) fn rows<T: DeserializeOwned>(text: &str) -> impl Iterator<Item = T> {
    let reader = csv::Reader::from_reader(text.as_bytes());
    reader.into_deserialize().flatten()
}

impl Table {
    pub(super) fn read(types: &str, regions: &str) -> Self {
        let types = rows(types).map(|row: Row| {
            let mut machine = MachineType::new(row.name, row.cpu, row.mib);
            machine.arch = row.arch.unwrap_or(machine.arch);
            machine.gpus = row.gpus.unwrap_or(0);
            machine.gpu_type = row.gpu;
            machine.price = row.price;
            machine.spot_price = row.spot;
            machine.is_unusual = row.usual.is_none();
            (machine, row.family)
        });
        let price_factors = rows(regions).filter_map(|mut row: BTreeMap<String, String>| {
            let key = (row.remove("family")?, row.remove("terms")?);
            let factors = row.into_iter().filter_map(|(region, thousandths)| {
                Some((region, thousandths.parse::<f64>().ok()? / 1000.0))
            });
            Some((key, factors.collect()))
        });
        Self {
            types: types.collect(),
            price_factors: price_factors.collect(),
        }
    }

    #[cfg(feature = "azure")]
    pub(super) fn families(&self) -> BTreeMap<&str, &str> {
        let pairs = self
            .types
            .iter()
            .map(|(machine, family)| (machine.name.as_str(), family.as_str()));
        pairs.collect()
    }

    /// Every type, at its prices in a region.
    pub(super) fn in_region(&self, region: &str) -> Vec<MachineType> {
        let factors: BTreeMap<_, _> = (self.price_factors.iter())
            .filter_map(|((family, terms), all)| Some(((&**family, &**terms), all.get(region)?)))
            .collect();
        let priced = |(machine, family): &(MachineType, String)| {
            let scale = |price: Option<f64>, terms| match factors.get(&(family.as_str(), terms)) {
                Some(factor) => price.map(|price| (price * *factor * 1e5).round() / 1e5),
                None => price,
            };
            MachineType {
                price: scale(machine.price, "on-demand"),
                spot_price: scale(machine.spot_price, "spot"),
                ..machine.clone()
            }
        };
        self.types.iter().map(priced).collect()
    }
}
