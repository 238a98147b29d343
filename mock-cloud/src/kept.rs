//! Settings that a caller gave and that the mock gives back.

use std::{fmt, sync::Arc};

use serde_json::{Map, Value};

/// Settings by name, as a request had them. They may hold user-data, so `Debug` shows none.
#[derive(Clone, Default, PartialEq)]
pub struct Kept(Arc<Map<String, Value>>);

impl Kept {
    /// Returns the setting with this name, or null.
    pub fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    /// Sets a setting, replacing any of the same name.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        Arc::make_mut(&mut self.0).insert(name.into(), value.into());
    }

    /// Returns all settings, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.0.iter().map(|(name, value)| (name.as_str(), value))
    }
}

impl fmt::Debug for Kept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kept").finish_non_exhaustive()
    }
}
