//! A group as the user describes it.

use std::collections::BTreeMap;

use nodelab_input::Problem;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Machine, NodeSpec, Resources, node_spec::check_resources, options};

pub(crate) const MAX_GROUP_SIZE: u32 = 200_000;
const MOST_VOLUMES: u32 = 1000;
/// The tag in which a group's owner tells providers the hourly price of one instance.
pub const PRICE_TAG: &str = "nodelab-hourly-price";

/// One node group of the mock.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[non_exhaustive]
pub struct GroupSpec {
    /// The group's name on the cloud.
    pub name: String,
    /// The group's machine type, by name or by shape.
    pub machine: Machine,
    /// The smallest target.
    #[serde(default)]
    pub min: u32,
    /// The largest target.
    pub max: u32,
    /// How many instances exist and are Ready at the start. Default: `min`, or the number of `nodes` if that is more.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub size: Option<u32>,
    /// Whether the group's instances are Spot.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spot: bool,
    /// The group's zones, as `a`, `b`, `c` or the cloud's own names. Default: `a`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub zones: Vec<String>,
    /// The labels of the group's Nodes, which the group advertises in its cloud's way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Labels that the group's Nodes have but that the group does not advertise.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hidden_labels: BTreeMap<String, String>,
    /// The taints of the group's Nodes, which the group advertises in its cloud's way.
    #[serde(default, skip_serializing_if = "is_default")]
    pub taints: Vec<Taint>,
    /// The group's raw tags. They are annotations on Cluster API, and instance metadata on GCE.
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: BTreeMap<String, String>,
    /// Whether the group belongs to another cluster. If so, discovery must not find it and its instances do not join.
    #[serde(default, skip_serializing_if = "is_default")]
    pub foreign: bool,
    /// Whether a foreign group has been given our cluster's tags.
    #[serde(skip)]
    pub(crate) is_mistagged: bool,
    /// How many stopped instances wait in a warm pool (AWS).
    #[serde(default, skip_serializing_if = "is_default")]
    pub warm_pool: u32,
    /// How many CSI volumes each of the group's Nodes can attach. Default: the machine type's limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume_limit: Option<u32>,
    /// The capacity that the group's Nodes report, in place of that of the cloud's usual image.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub capacity: Resources,
    /// The allocatable resources that the group's Nodes report, in place of those of the cloud's usual image.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub allocatable: Resources,
    /// Named Nodes for the instances that the group starts with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nodes: Vec<NodeSpec>,
    /// The settings that apply only on AWS.
    #[serde(default, skip_serializing_if = "is_default")]
    pub aws: options::aws::Options,
    /// The settings that apply only on Azure.
    #[serde(default, skip_serializing_if = "is_default")]
    pub azure: options::azure::Options,
    /// The settings that apply only on GCE.
    #[serde(default, skip_serializing_if = "is_default")]
    pub gce: options::gce::Options,
    /// The settings that apply only on Cluster API.
    #[serde(default, skip_serializing_if = "is_default")]
    pub clusterapi: options::clusterapi::Options,
}

/// A taint, written as on a Node.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Taint {
    /// The taint's key.
    pub key: String,
    /// The taint's value, which may be empty.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: String,
    /// The taint's effect: `NoSchedule`, `PreferNoSchedule` or `NoExecute`.
    pub effect: String,
}

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl GroupSpec {
    /// Returns the cluster that the group's tags name. `mistaken-selection` makes a foreign group name our cluster.
    pub fn tagged_cluster(&self) -> &'static str {
        match self.foreign && !self.is_mistagged {
            true => crate::MockCloud::OTHER_CLUSTER,
            false => crate::MockCloud::CLUSTER,
        }
    }

    /// Creates an empty group that may have 0 to 10 machines, each with 2 CPUs and 8 GiB.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            machine: Machine::shape(2, 8),
            min: 0,
            max: 10,
            size: None,
            spot: false,
            zones: Vec::new(),
            labels: BTreeMap::new(),
            hidden_labels: BTreeMap::new(),
            taints: Vec::new(),
            tags: BTreeMap::new(),
            foreign: false,
            is_mistagged: false,
            warm_pool: 0,
            volume_limit: None,
            capacity: Resources::new(),
            allocatable: Resources::new(),
            nodes: Vec::new(),
            aws: options::aws::Options::default(),
            azure: options::azure::Options::default(),
            gce: options::gce::Options::default(),
            clusterapi: options::clusterapi::Options::default(),
        }
    }

    /// Sets the group's machine type.
    #[must_use]
    pub fn machine(mut self, machine: Machine) -> Self {
        self.machine = machine;
        self
    }

    /// Sets the smallest and largest target.
    #[must_use]
    pub fn bounds(mut self, min: u32, max: u32) -> Self {
        self.min = min;
        self.max = max;
        self
    }

    /// Sets how many instances exist at the start.
    #[must_use]
    pub fn size(mut self, size: u32) -> Self {
        self.size = Some(size);
        self
    }

    /// Adds a label.
    #[must_use]
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.insert(key.into(), value.into());
        self
    }

    /// Adds a taint.
    #[must_use]
    pub fn taint(mut self, key: &str, value: &str, effect: &str) -> Self {
        self.taints.push(Taint::new(key, value, effect));
        self
    }

    /// Adds a raw tag.
    #[must_use]
    pub fn tag(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.tags.insert(key.into(), value.into());
        self
    }

    /// How many instances exist at the start.
    pub fn initial_size(&self) -> u32 {
        self.size.unwrap_or(self.min.max(self.nodes.len() as u32))
    }

    /// Checks the group for mistakes that do not depend on the cloud.
    pub fn check(&self) -> Result<(), Problem> {
        let name = &self.name;
        let min = self.min;
        let max = self.max;
        let size = self.initial_size();
        if name.is_empty() || name.len() > 255 || name.contains(char::is_control) {
            return Err(Problem::at(
                "name",
                "a group's name must be 1 to 255 printable characters",
            ));
        }
        if min > max {
            return Err(Problem::at(
                "min",
                format!("group {name}: min {min} is above max {max}"),
            ));
        }
        if max.max(self.warm_pool) > MAX_GROUP_SIZE {
            return Err(Problem::at(
                "max",
                format!("group {name} is above the limit of {MAX_GROUP_SIZE} instances"),
            ));
        }
        if !(min..=max).contains(&size) {
            return Err(Problem::at(
                "size",
                format!("group {name}: size {size} is outside {min}..{max}"),
            ));
        }
        if self.nodes.len() > size as usize {
            return Err(Problem::at(
                "nodes",
                format!("group {name} lists more Nodes than its size of {size}"),
            ));
        }
        for (index, node) in self.nodes.iter().enumerate() {
            node.check()
                .map_err(|problem| problem.within(index).within("nodes"))?;
        }
        check_resources(&self.capacity, &self.allocatable)?;
        if self.volume_limit.is_some_and(|limit| limit > MOST_VOLUMES) {
            let cause = format!("a Node attaches at most {MOST_VOLUMES} volumes");
            return Err(Problem::at("volumeLimit", cause));
        }
        for (field, labels) in [
            ("labels", &self.labels),
            ("hiddenLabels", &self.hidden_labels),
        ] {
            for (key, value) in labels {
                check_label(key, value).map_err(|problem| problem.within(key).within(field))?;
            }
        }
        for (index, taint) in self.taints.iter().enumerate() {
            taint
                .check()
                .map_err(|problem| problem.within(index).within("taints"))?;
        }
        Ok(())
    }
}

impl Taint {
    /// Creates a taint with this key, value and effect.
    pub fn new(key: &str, value: &str, effect: &str) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            effect: effect.into(),
        }
    }

    /// Adds this taint unless its key and effect are in the list already, since a Node may have each pair only once.
    pub(crate) fn add_to(&self, taints: &mut Vec<Self>) {
        if !(taints.iter()).any(|other| other.key == self.key && other.effect == self.effect) {
            taints.push(self.clone());
        }
    }

    pub(crate) fn check(&self) -> Result<(), Problem> {
        if !["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&self.effect.as_str()) {
            let cause = format!(
                "{:?} is not NoSchedule, PreferNoSchedule or NoExecute",
                self.effect
            );
            return Err(Problem::at("effect", cause));
        }
        check_label(&self.key, &self.value)
    }
}

pub(crate) fn check_label(key: &str, value: &str) -> Result<(), Problem> {
    let is_word = |word: &str, longest: usize| {
        let edge = |c: char| c.is_ascii_alphanumeric();
        word.len() <= longest
            && word.starts_with(edge)
            && word.ends_with(edge)
            && word.chars().all(|c| edge(c) || "-_.".contains(c))
    };
    let key_is_good = match key.split_once('/') {
        Some((prefix, name)) => is_word(prefix, 253) && is_word(name, 63),
        None => is_word(key, 63),
    };
    match (key_is_good, value.is_empty() || is_word(value, 63)) {
        (true, true) => Ok(()),
        (false, _) => Err(Problem::new(format!(
            "Kubernetes does not accept {key:?} as a key"
        ))),
        (_, false) => Err(Problem::new(format!(
            "Kubernetes does not accept {value:?} as the value of {key}"
        ))),
    }
}
