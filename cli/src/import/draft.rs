//! A group that has been read, and is not yet part of a world file.

use nodelab_mock_cloud::{GroupSpec, MachineType};
use serde_json::Value;

use super::saved::items;

/// A group as the real cloud describes it.
pub(super) struct Draft {
    /// The group's spec, with labels, taints and tags. Its machine and zones are filled in later.
    pub(super) spec: GroupSpec,
    pub(super) machine_name: Option<String>,
    /// What is known of the machine's size, in case the mock's catalogue lacks the type.
    pub(super) shape: Option<MachineType>,
    pub(super) zones: Vec<String>,
    /// The region, which is needed for a group that has no zones.
    pub(super) region: Option<String>,
    /// The ids of its instances, which are the ends of their providerIDs.
    pub(super) instances: Vec<String>,
    pub(super) has_bounds: bool,
    pub(super) assumptions: Vec<String>,
    /// The reason, if an autoscaler could not resize this group.
    pub(super) unfit: Option<&'static str>,
}

impl Draft {
    pub(super) fn new(name: &str, (min, max): (u32, u32), size: u32) -> Self {
        let spec = GroupSpec::new(name).bounds(min, max).size(size);
        Self {
            spec,
            machine_name: None,
            shape: None,
            zones: Vec::new(),
            region: None,
            instances: Vec::new(),
            has_bounds: true,
            assumptions: Vec::new(),
            unfit: None,
        }
    }

    /// Makes a draft for a cloud whose groups have no bounds of their own. A missing bound is guessed.
    pub(super) fn with_bounds_if_known(
        name: &str,
        min: Option<u32>,
        max: Option<u32>,
        size: u32,
    ) -> Self {
        let bounds = (
            min.unwrap_or(0),
            max.unwrap_or(size.saturating_mul(2).max(10)),
        );
        let mut draft = Self::new(name, bounds, size);
        draft.has_bounds = min.is_some() && max.is_some();
        draft
    }

    pub(super) fn set_bounds(&mut self, min: u32, max: u32) {
        self.spec.min = min;
        self.spec.max = max;
        self.has_bounds = true;
    }

    pub(super) fn add_label(&mut self, key: &str, value: &str) {
        self.spec.labels.insert(key.into(), value.into());
    }

    pub(super) fn assume(&mut self, what: impl Into<String>) {
        self.assumptions.push(what.into());
    }

    /// Reads `k=v,k=v`.
    pub(super) fn add_labels(&mut self, list: &str) {
        let pairs = list
            .split(',')
            .filter_map(|pair| pair.trim().split_once('='));
        self.spec
            .labels
            .extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    /// Reads `k=v:Effect,k:Effect`.
    pub(super) fn add_taints(&mut self, list: &str) {
        for taint in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let Some((pair, effect)) = taint.rsplit_once(':') else {
                self.assume(format!(
                    "the taint {taint} is not KEY=VALUE:EFFECT; took it for none"
                ));
                continue;
            };
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            self.add_taint(key, value, effect);
        }
    }

    /// Reads a list of objects that have a `key`, a `value` and an `effect`.
    pub(super) fn add_listed_taints(&mut self, list: &Value) {
        for taint in items(list) {
            let field = |key: &str| taint[key].as_str().unwrap_or_default();
            self.add_taint(field("key"), field("value"), effect_of(field("effect")));
        }
    }

    pub(super) fn add_taint(&mut self, key: &str, value: &str, effect: &str) {
        self.spec
            .taints
            .retain(|taint| taint.key != key || taint.effect != effect);
        self.spec = self.spec.clone().taint(key, value, effect);
    }
}

/// Kubernetes's name for the effect of a taint, which EKS and GKE write as `NO_SCHEDULE`.
fn effect_of(written: &str) -> &'static str {
    match written.replace(['_', '-'], "").to_lowercase().as_str() {
        "noexecute" => "NoExecute",
        "prefernoschedule" => "PreferNoSchedule",
        _ => "NoSchedule",
    }
}
