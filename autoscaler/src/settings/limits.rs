//! The limits on the whole cluster.

use std::str::FromStr;

use super::{SettingsError, invalid};

/// The limits on the size of the whole cluster.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Limits {
    /// The most nodes in the cluster; 0 for no limit.
    pub max_nodes: u32,
    /// The fewest and most cores in the cluster.
    pub cores: Limit,
    /// The least and most memory in the cluster, in GiB.
    pub memory_gib: Limit,
    /// The fewest and most GPUs of each type in the cluster.
    pub gpus: Vec<GpuLimit>,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            max_nodes: 0,
            cores: Limit {
                min: 0,
                max: 320_000,
            },
            memory_gib: Limit {
                min: 0,
                max: 6_400_000,
            },
            gpus: Vec::new(),
        }
    }
}

/// A cluster-wide range, written `MIN:MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    /// The minimum. No node is removed if that would take the cluster below it.
    pub min: u32,
    /// The maximum. No node is added if that would take the cluster above it.
    pub max: u32,
}

impl FromStr for Limit {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        let parsed = text
            .split_once(':')
            .and_then(|(min, max)| Some((min.parse().ok()?, max.parse().ok()?)));
        match parsed {
            Some((min, max)) if min <= max => Ok(Self { min, max }),
            Some(_) => Err(invalid("the minimum is above the maximum")),
            None => Err(invalid("expected two whole numbers, such as 0:100")),
        }
    }
}

/// A range for one type of GPU, written `TYPE:MIN:MAX`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuLimit {
    /// The value of the provider's GPU label.
    pub kind: String,
    /// The number of GPUs of this type that the cluster may have.
    pub limit: Limit,
}

impl GpuLimit {
    /// Creates a limit for the nodes whose GPU label has the value `kind`.
    pub fn new(kind: impl Into<String>, limit: Limit) -> Self {
        Self {
            kind: kind.into(),
            limit,
        }
    }
}

impl FromStr for GpuLimit {
    type Err = SettingsError;

    fn from_str(text: &str) -> Result<Self, SettingsError> {
        let (kind, limit) = text
            .split_once(':')
            .ok_or_else(|| invalid("expected TYPE:MIN:MAX"))?;
        Ok(Self::new(kind, limit.parse()?))
    }
}
