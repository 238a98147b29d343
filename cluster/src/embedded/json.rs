//! Reading and writing JSON objects by dotted path, without panics on odd shapes.

use serde_json::{Map, Value, json};

/// Deeper documents are refused, so that whatever is stored can be parsed again.
pub(crate) const MAX_DEPTH: usize = 100;

pub(crate) trait Json {
    /// The value at `path`, or null.
    fn at(&self, path: &str) -> &Value;

    /// The place at `path`. Anything on the way that is not an object becomes one.
    fn slot(&mut self, path: &str) -> &mut Value;

    /// The value at `path`, if there is one.
    fn existing(&mut self, path: &str) -> Option<&mut Value>;

    /// Sets `path`; null removes it.
    fn set(&mut self, path: &str, value: impl Into<Value>);

    fn text(&self, path: &str) -> &str {
        self.at(path).as_str().unwrap_or_default()
    }

    fn int(&self, path: &str) -> i64 {
        self.at(path).as_i64().unwrap_or_default()
    }

    fn has(&self, path: &str) -> bool {
        !self.at(path).is_null()
    }

    fn items(&self, path: &str) -> &[Value] {
        self.at(path).as_array().map_or(&[], Vec::as_slice)
    }

    fn items_mut(&mut self, path: &str) -> &mut [Value] {
        let list = self.existing(path).and_then(Value::as_array_mut);
        list.map_or(&mut [], Vec::as_mut_slice)
    }

    fn entries(&self, path: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.at(path).as_object().into_iter().flatten()
    }

    fn set_default(&mut self, path: &str, value: impl Into<Value>) {
        if !self.has(path) || self.at(path) == "" {
            self.set(path, value);
        }
    }

    /// Sets a list, leaving it out when empty as Kubernetes does.
    fn set_list(&mut self, path: &str, list: Vec<Value>) {
        self.set(path, (!list.is_empty()).then_some(list));
    }

    /// Sets a counter, leaving it out when zero as Kubernetes does.
    fn set_count(&mut self, path: &str, count: i64) {
        self.set(path, (count != 0).then_some(count));
    }

    fn push(&mut self, path: &str, item: Value) {
        match self.slot(path) {
            Value::Array(list) => list.push(item),
            other => *other = Value::Array(vec![item]),
        }
    }

    /// Sets one key, which may hold dots, of the map at `path`.
    fn set_key(&mut self, path: &str, key: &str, value: impl Into<Value>) {
        *child(self.slot(path), key) = value.into();
    }

    /// The status condition of this type, or null.
    fn condition(&self, kind: &str) -> &Value {
        let mut conditions = self.items("status.conditions").iter();
        conditions
            .find(|c| c["type"] == kind)
            .unwrap_or(&Value::Null)
    }

    /// Sets a status condition, keeping its transition time unless it flips.
    fn set_condition(&mut self, kind: &str, holds: bool, reason: &str, message: &str, now: &str) {
        let status = if holds { "True" } else { "False" };
        let old = self.condition(kind);
        let since = match old["lastTransitionTime"].as_str() {
            Some(since) if old["status"] == status => since,
            _ => now,
        };
        let mut new = json!({"type": kind, "status": status, "lastTransitionTime": since});
        new.set("reason", (!reason.is_empty()).then_some(reason));
        new.set("message", (!message.is_empty()).then_some(message));
        let mut conditions = self.items_mut("status.conditions").iter_mut();
        match conditions.find(|c| c["type"] == kind) {
            Some(old) => *old = new,
            None => self.push("status.conditions", new),
        }
    }
}

impl Json for Value {
    fn at(&self, path: &str) -> &Value {
        path.split('.').fold(self, |value, key| &value[key])
    }

    fn slot(&mut self, path: &str) -> &mut Value {
        path.split('.').fold(self, child)
    }

    fn existing(&mut self, path: &str) -> Option<&mut Value> {
        path.split('.')
            .try_fold(self, |value, key| value.get_mut(key))
    }

    fn set(&mut self, path: &str, value: impl Into<Value>) {
        let value = value.into();
        if !value.is_null() {
            *self.slot(path) = value;
            return;
        }
        let (parent, key) = match path.rsplit_once('.') {
            Some((parent, key)) => (self.existing(parent), key),
            None => (Some(self), path),
        };
        if let Some(Value::Object(map)) = parent {
            map.remove(key);
        }
    }
}

fn child<'a>(parent: &'a mut Value, key: &str) -> &'a mut Value {
    if !parent.is_object() {
        *parent = Value::Object(Map::new());
    }
    &mut parent[key]
}

pub(crate) fn depth(value: &Value) -> usize {
    let below = match value {
        Value::Array(list) => list.iter().map(depth).max(),
        Value::Object(map) => map.values().map(depth).max(),
        _ => return 0,
    };
    1 + below.unwrap_or(0)
}

/// Resolves a count or a percentage, such as `25%`, of `total`.
pub(crate) fn share(value: &Value, total: i64, round_up: bool) -> Option<i64> {
    let Some(text) = value.as_str() else {
        return value.as_i64();
    };
    let percent: u32 = text.strip_suffix('%')?.parse().ok()?;
    let hundredths = total.saturating_mul(percent.into());
    Some(hundredths.saturating_add(if round_up { 99 } else { 0 }) / 100)
}
