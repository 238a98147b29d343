//! Label selectors as they are written in queries.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::embedded::Selector;

/// A label selector such as `app=web,tier notin (db),!canary`. The default selects everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelQuery(Selector);

/// Why something is not a label selector.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct QueryError(String);

impl LabelQuery {
    /// Reads the form used in objects, with `matchLabels` and `matchExpressions`.
    pub fn from_object(selector: &serde_json::Value) -> Result<Self, QueryError> {
        Selector::from_value(selector).map(Self).map_err(QueryError)
    }

    /// Returns whether this selector matches an object with these labels.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.0.matches(|key| labels.get(key).map(String::as_str))
    }
}

impl FromStr for LabelQuery {
    type Err = QueryError;

    fn from_str(text: &str) -> Result<Self, QueryError> {
        Selector::parse(text).map(Self).map_err(QueryError)
    }
}
