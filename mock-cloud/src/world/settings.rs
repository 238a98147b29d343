//! How groups are set up, and what a request changed of that.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
};

use super::{Serial, World};
use crate::ledger::{Cause, Event};

const EXISTS: &str = "exists";
/// Room for the longest key of an annotation, and a word before it.
const LONGEST_TEXT: usize = 330;

/// A group's settings by name, as the ledger shows them. The default stands for a group that does not exist.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings(BTreeMap<String, String>);

impl Settings {
    /// Returns the settings of a group that exists and has nothing else set.
    pub fn existing() -> Self {
        let mut settings = Self::default();
        settings.flag(EXISTS, true);
        settings
    }

    /// Sets a value that is no secret. One that is long is kept as a short hash.
    pub fn set(&mut self, name: impl Display, value: impl Display) {
        let bounded = |text: String| match text.len() {
            ..=LONGEST_TEXT => text.replace(char::is_control, " "),
            _ => short_hash(&text),
        };
        (self.0).insert(bounded(name.to_string()), bounded(value.to_string()));
    }

    /// Sets a value that may be a secret. All but a switch or a small number is kept as a short hash.
    pub fn set_concealed(&mut self, name: impl Display, value: &str) {
        let is_small_number = value.len() <= 3 && value.bytes().all(|byte| byte.is_ascii_digit());
        if is_small_number || ["true", "false"].contains(&value) {
            self.set(name, value);
        } else {
            self.set(name, short_hash(value));
        }
    }

    /// Sets a switch, which is `true` or not set.
    pub fn flag(&mut self, name: impl Display, is_on: bool) {
        if is_on {
            self.set(name, true);
        }
    }
}

/// FNV-1a, which is the same in every build, so that a seed repeats its ledger.
fn short_hash(text: &str) -> String {
    let mix = |hash: u32, byte: u8| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    format!("#{:08x}", text.bytes().fold(0x811c_9dc5, mix))
}

impl World {
    /// Carries out a request, and then records what it changed of any group's settings.
    pub(crate) fn recording_settings<T>(
        &mut self,
        cause: &Cause,
        request: impl FnOnce(&mut Self) -> T,
    ) -> T {
        self.settings_before = Some(BTreeMap::new());
        let outcome = request(self);
        for (name, before) in self.settings_before.take().unwrap_or_default() {
            self.record_settings(&name, &before, &self.settings_of(&name), cause);
        }
        outcome
    }

    /// Notes a group's settings, so that the ledger shows what the current request changes. Call this before
    /// changing a setting that the cloud keeps outside the group's spec. Creating, updating and deleting a
    /// group call it already.
    pub fn watch_settings(&mut self, name: &str) {
        if (self.settings_before.as_ref()).is_some_and(|before| !before.contains_key(name)) {
            let settings = self.settings_of(name);
            (self.settings_before.get_or_insert_default()).insert(name.to_owned(), settings);
        }
    }

    /// Records in the ledger each difference between `before` and `after`. Use it on a cloud whose writes do
    /// not go through [`MockCloud::write`](crate::MockCloud::write).
    pub fn record_settings(
        &mut self,
        group: &str,
        before: &Settings,
        after: &Settings,
        cause: &Cause,
    ) {
        let before = &before.0;
        let after = &after.0;
        let came_or_went = before.get(EXISTS) != after.get(EXISTS);
        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        for name in names {
            let from = before.get(name);
            let to = after.get(name);
            if from != to && (!came_or_went || name == EXISTS) {
                self.record(Event::Setting {
                    group: group.to_owned(),
                    name: name.clone(),
                    from: from.cloned(),
                    to: to.cloned(),
                    cause: cause.clone(),
                });
            }
        }
    }

    /// Protects an instance from scale-in, or stops doing so. The ledger shows a change as the
    /// setting `protected NODE` of its group, since it decides how that group can shrink.
    pub fn set_protection(&mut self, serial: Serial, protected: bool, cause: &Cause) {
        let Some(instance) = self.fleet.instance_mut(serial) else {
            return;
        };
        let name = format!("protected {}", instance.identity.node_name);
        let mut before = Settings::default();
        let mut after = Settings::default();
        before.flag(&name, instance.protected);
        after.flag(&name, protected);
        instance.protected = protected;
        let group = instance.group.clone();
        self.record_settings(&group, &before, &after, cause);
    }

    fn settings_of(&self, name: &str) -> Settings {
        let Some(group) = self.fleet.group(name) else {
            return Settings::default();
        };
        let spec = &group.spec;
        let mut settings = Settings::existing();
        let zones: BTreeSet<_> = group.zones.iter().map(String::as_str).collect();
        settings.set("min", spec.min);
        settings.set("max", spec.max);
        settings.set("machine", &group.machine.name);
        settings.set("zones", Vec::from_iter(zones).join(","));
        settings.set("warm-pool", spec.warm_pool);
        settings.flag("spot", spec.spot);
        let protects = self.behaviour.protects_new_instances(group);
        settings.flag("protects-new-instances", protects);
        for (key, value) in self.behaviour.tags(&self.fleet, group) {
            settings.set_concealed(format_args!("tag {key}"), &value);
        }
        (self.behaviour).add_settings(&self.fleet, group, &mut settings);
        settings
    }
}
