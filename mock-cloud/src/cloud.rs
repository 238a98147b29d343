//! Which cloud a mock is: one of the four that come with it, or a plug-in.

use std::{cmp::Ordering, fmt, hash::Hash, str::FromStr};

use nodelab_input::Problem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

use crate::plugin::Behaviour;

/// A cloud that the mock can be. Files can name the first four in any build, but a mock of one
/// needs the Cargo feature of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "A cloud that the mock can be.")]
#[non_exhaustive]
pub enum Cloud {
    /// EC2 Auto Scaling groups.
    Aws,
    /// Virtual Machine Scale Sets.
    Azure,
    /// Compute Engine managed instance groups.
    Gce,
    /// Cluster API.
    ClusterApi,
    /// A cloud from outside this crate; see [`Cloud::plug_in`].
    #[serde(skip)]
    PlugIn(PlugIn),
}

/// A cloud from outside this crate. Two are the same if their names are.
#[derive(Clone, Copy)]
pub struct PlugIn(&'static dyn Behaviour);

impl Cloud {
    /// The clouds that this build has a mock of, apart from plug-ins.
    pub const ALL: &[Self] = &[
        #[cfg(feature = "aws")]
        Self::Aws,
        #[cfg(feature = "azure")]
        Self::Azure,
        #[cfg(feature = "gce")]
        Self::Gce,
        #[cfg(feature = "clusterapi")]
        Self::ClusterApi,
    ];

    /// Creates a cloud with this behaviour.
    pub const fn plug_in(behaviour: &'static dyn Behaviour) -> Self {
        Self::PlugIn(PlugIn(behaviour))
    }

    /// Whether the cloud comes from outside this crate. Files cannot name such a cloud.
    pub fn is_plug_in(self) -> bool {
        matches!(self, Self::PlugIn(_))
    }

    /// Returns the cloud's name in files, flags and reports.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Aws => "aws",
            Self::Azure => "azure",
            Self::Gce => "gce",
            Self::ClusterApi => "clusterapi",
            Self::PlugIn(cloud) => cloud.0.name(),
        }
    }

    /// Whether the mock of this cloud launches machines outside groups.
    pub fn has_catalogue(self) -> bool {
        self.behaviour()
            .is_ok_and(|behaviour| behaviour.groupless().is_some())
    }

    /// Returns the cloud's behaviour. Fails if this build has left the cloud out.
    pub fn behaviour(self) -> Result<&'static dyn Behaviour, Problem> {
        let behaviour: Option<&'static dyn Behaviour> = match self {
            #[cfg(feature = "aws")]
            Self::Aws => Some(&crate::clouds::aws::Aws),
            #[cfg(feature = "azure")]
            Self::Azure => Some(&crate::clouds::azure::Azure),
            #[cfg(feature = "gce")]
            Self::Gce => Some(&crate::clouds::gce::Gce),
            #[cfg(feature = "clusterapi")]
            Self::ClusterApi => Some(&crate::clouds::clusterapi::ClusterApi),
            Self::PlugIn(cloud) => Some(cloud.0),
            #[allow(unreachable_patterns, reason = "a build may have all four")]
            _ => None,
        };
        behaviour.ok_or_else(|| {
            Problem::new(format!(
                "this build has no mock of {self}; turn on the Cargo feature `{self}`"
            ))
        })
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl Serialize for Cloud {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl FromStr for Cloud {
    type Err = Problem;

    fn from_str(name: &str) -> Result<Self, Problem> {
        [Self::Aws, Self::Azure, Self::Gce, Self::ClusterApi]
            .into_iter()
            .find(|cloud| cloud.as_str() == name)
            .ok_or_else(|| Problem::new(format!("{name:?} is not aws, azure, gce or clusterapi")))
    }
}

impl fmt::Debug for PlugIn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

impl PartialEq for PlugIn {
    fn eq(&self, other: &Self) -> bool {
        self.0.name() == other.0.name()
    }
}

impl Eq for PlugIn {}

impl PartialOrd for PlugIn {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for PlugIn {
    fn cmp(&self, other: &Self) -> Ordering {
        self.0.name().cmp(other.0.name())
    }
}

impl Hash for PlugIn {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.name().hash(state);
    }
}
