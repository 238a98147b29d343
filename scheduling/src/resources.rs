//! Amounts of CPU, memory and every other resource, as exact integers.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity as Written;
use nodelab_quantity::Quantity;

const STANDARD: [&str; 4] = ["cpu", "memory", "ephemeral-storage", "pods"];

/// Amounts by resource name: CPU in thousandths, the rest in whole units. Arithmetic saturates.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    standard: [i64; 4],
    /// Sorted by name and free of zeros, so that equal amounts compare equal.
    extended: Vec<(Arc<str>, i64)>,
}

impl Resources {
    /// Reads a Kubernetes resource list. A quantity that does not parse counts as zero.
    pub fn from_list(list: &BTreeMap<String, Written>) -> Self {
        let mut resources = Self::default();
        for (name, written) in list {
            resources.set(name, amount(name, written).unwrap_or(0));
        }
        resources
    }

    /// Returns the amount of CPU, in thousandths of a core.
    pub fn cpu_millis(&self) -> i64 {
        self.standard[0]
    }

    /// Returns the amount of memory, in bytes.
    pub fn memory(&self) -> i64 {
        self.standard[1]
    }

    /// Returns the amount of the resource `pods`.
    pub fn pods(&self) -> i64 {
        self.standard[3]
    }

    /// Returns the amount of one resource, or zero if there is none.
    pub fn get(&self, name: &str) -> i64 {
        match STANDARD.iter().position(|standard| *standard == name) {
            Some(index) => self.standard[index],
            None => self.find(name).map_or(0, |index| self.extended[index].1),
        }
    }

    /// Sets the amount of one resource.
    pub fn set(&mut self, name: &str, amount: i64) {
        if let Some(index) = STANDARD.iter().position(|standard| *standard == name) {
            self.standard[index] = amount;
            return;
        }
        match (self.find(name), amount) {
            (Ok(index), 0) => {
                self.extended.remove(index);
            }
            (Ok(index), _) => self.extended[index].1 = amount,
            (Err(_), 0) => {}
            (Err(index), _) => self.extended.insert(index, (name.into(), amount)),
        }
    }

    /// Returns the name and amount of every resource whose amount is not zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let standard = STANDARD.into_iter().zip(self.standard);
        let extended = self.extended.iter().map(|(name, n)| (&**name, *n));
        standard.filter(|(_, n)| *n != 0).chain(extended)
    }

    /// Returns these amounts less `used`. An overcommitted resource has a negative amount.
    #[must_use]
    pub fn minus(&self, used: &Self) -> Self {
        let mut left = self.clone();
        left.combine(used, i64::saturating_sub);
        left
    }

    /// Raises each amount to at least that of `other`.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// The first of these requests that `allocatable` cannot meet beside `requested`.
    pub(crate) fn shortage(&self, allocatable: &Self, requested: &Self) -> Option<&str> {
        let short =
            |wanted: i64, all: i64, used: i64| wanted > 0 && wanted > all.saturating_sub(used);
        (0..STANDARD.len())
            .find(|&i| {
                short(
                    self.standard[i],
                    allocatable.standard[i],
                    requested.standard[i],
                )
            })
            .map(|index| STANDARD[index])
            .or_else(|| {
                let mut extended = self.extended.iter();
                extended
                    .find(|(name, wanted)| {
                        short(*wanted, allocatable.get(name), requested.get(name))
                    })
                    .map(|(name, _)| &**name)
            })
    }

    fn find(&self, name: &str) -> Result<usize, usize> {
        self.extended.binary_search_by(|(key, _)| (**key).cmp(name))
    }

    fn combine(&mut self, other: &Self, operation: impl Fn(i64, i64) -> i64) {
        for (mine, theirs) in self.standard.iter_mut().zip(other.standard) {
            *mine = operation(*mine, theirs);
        }
        for (name, theirs) in &other.extended {
            self.set(name, operation(self.get(name), *theirs));
        }
    }
}

impl AddAssign<&Resources> for Resources {
    fn add_assign(&mut self, other: &Resources) {
        self.combine(other, i64::saturating_add);
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (name, amount)) in self.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(f, "{separator}{name} {}", Amount(name, amount))?;
        }
        Ok(())
    }
}

/// A written quantity in the unit that its resource is counted in.
pub(crate) fn amount(name: &str, written: &Written) -> Option<i64> {
    let quantity: Quantity = written.0.parse().ok()?;
    Some(if name == "cpu" {
        quantity.millis()
    } else {
        quantity.units()
    })
}

/// An amount of a named resource, shown as a person would write it.
pub(crate) struct Amount<'a>(pub(crate) &'a str, pub(crate) i64);

impl fmt::Display for Amount<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(name, amount) = *self;
        if name == "cpu" {
            return match amount % 1000 {
                0 => write!(f, "{}", amount / 1000),
                _ => write!(f, "{amount}m"),
            };
        }
        let bytes =
            matches!(name, "memory" | "ephemeral-storage") || name.starts_with("hugepages-");
        let unit = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")]
            .into_iter()
            .find(|(shift, _)| bytes && amount != 0 && amount % (1i64 << shift) == 0);
        match unit {
            Some((shift, suffix)) => write!(f, "{}{suffix}", amount >> shift),
            None => write!(f, "{amount}"),
        }
    }
}
