//! Label selectors.

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::pod::Needs;

/// An object's labels.
pub type Labels = BTreeMap<String, String>;

/// A parsed label selector. A selector with an unknown operator matches nothing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Selector(Option<Vec<Requirement>>);

impl Selector {
    /// Parses a selector. An empty one matches everything.
    pub fn new(selector: &LabelSelector) -> Self {
        let pairs = selector.match_labels.iter().flatten();
        let expressions = selector.match_expressions.iter().flatten();
        let requirements = pairs
            .map(|(key, value)| Requirement::equals(key, value))
            .chain(expressions.map(|e| Requirement::new(&e.key, &e.operator, e.values.as_deref())));
        Self(Some(requirements.collect()))
    }

    /// Parses a selector that may be absent. An absent one matches nothing.
    pub fn optional(selector: Option<&LabelSelector>) -> Self {
        selector.map_or(Self(None), Self::new)
    }

    /// Returns whether the selector matches an object with these labels.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.0
            .as_ref()
            .is_some_and(|all| all.iter().all(|one| one.matches(labels)))
    }

    /// Returns a value that every selected object has under some label, if there is one. It serves
    /// as a key to find selectors by.
    pub fn required_value(&self) -> Option<&str> {
        self.required_values().next()
    }

    fn required_values(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .flatten()
            .filter_map(|requirement| match &requirement.test {
                Test::In(values) if values.len() == 1 => Some(values[0].as_str()),
                _ => None,
            })
    }

    pub(crate) fn selects_everything(&self) -> bool {
        self.0.as_ref().is_some_and(Vec::is_empty)
    }

    /// Compares each of `keys` with the pod's own value, as `matchLabelKeys` does.
    pub(crate) fn narrowed(
        mut self,
        keys: Option<&[String]>,
        operator: &str,
        own: &Labels,
    ) -> Self {
        if let Some(requirements) = &mut self.0 {
            for (key, value) in keys
                .into_iter()
                .flatten()
                .filter_map(|key| own.get_key_value(key))
            {
                let extra = Requirement::new(key, operator, Some(std::slice::from_ref(value)));
                // A real API server has merged it in already.
                if !requirements.contains(&extra) {
                    requirements.push(extra);
                }
            }
        }
        self
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.as_deref() {
            None => f.write_str("nothing"),
            Some([]) => f.write_str("anything"),
            Some(all) => {
                let all: Vec<_> = all.iter().map(Requirement::to_string).collect();
                f.write_str(&all.join(","))
            }
        }
    }
}

/// A few bits for each of some label values, as in a Bloom filter. Most pods are not what a rule is
/// about, and this says so without comparing any text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ValueBits(u64);

impl ValueBits {
    pub(crate) fn of<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut bits = 0;
        for value in values {
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(value);
            bits |= 1 << (hash % 64) | 1 << (hash / 64 % 64);
        }
        Self(bits)
    }

    /// Returns false only if one of the `required` values is missing.
    pub(crate) fn may_have(self, required: Self) -> bool {
        required.0 & !self.0 == 0
    }
}

/// A selector of pods.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct PodSelector {
    pub(crate) labels: Selector,
    required: ValueBits,
}

impl PodSelector {
    pub(crate) fn new(labels: Selector) -> Self {
        Self {
            required: ValueBits::of(labels.required_values()),
            labels,
        }
    }

    pub(crate) fn matches(&self, pod: &Needs) -> bool {
        pod.label_bits.may_have(self.required) && self.labels.matches(&pod.labels)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Requirement {
    pub(crate) key: String,
    test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    Above(i64),
    Below(i64),
    Invalid(String),
}

impl Requirement {
    pub(crate) fn new(key: &str, operator: &str, values: Option<&[String]>) -> Self {
        let values = values.unwrap_or_default();
        let number = match values {
            [only] => only.parse().ok(),
            _ => None,
        };
        let test = match (operator, number) {
            ("In", _) if !values.is_empty() => Test::In(values.to_vec()),
            ("NotIn", _) if !values.is_empty() => Test::NotIn(values.to_vec()),
            ("Exists", _) if values.is_empty() => Test::Exists,
            ("DoesNotExist", _) if values.is_empty() => Test::DoesNotExist,
            ("Gt", Some(bound)) => Test::Above(bound),
            ("Lt", Some(bound)) => Test::Below(bound),
            _ => Test::Invalid(format!("{operator} ({})", values.join(", "))),
        };
        Self {
            key: key.to_owned(),
            test,
        }
    }

    pub(crate) fn equals(key: &str, value: &str) -> Self {
        Self {
            key: key.to_owned(),
            test: Test::In(vec![value.to_owned()]),
        }
    }

    pub(crate) fn matches(&self, labels: &Labels) -> bool {
        self.accepts(labels.get(&self.key).map(String::as_str))
    }

    pub(crate) fn accepts(&self, value: Option<&str>) -> bool {
        let among =
            |values: &[String]| value.is_some_and(|value| values.iter().any(|v| v == value));
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match &self.test {
            Test::In(values) => among(values),
            Test::NotIn(values) => !among(values),
            Test::Exists => value.is_some(),
            Test::DoesNotExist => value.is_none(),
            Test::Above(bound) => number().is_some_and(|n| n > *bound),
            Test::Below(bound) => number().is_some_and(|n| n < *bound),
            Test::Invalid(_) => false,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
            Test::In(values) => write!(f, "{key} in ({})", values.join(", ")),
            Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(", ")),
            Test::Exists => write!(f, "{key}"),
            Test::DoesNotExist => write!(f, "!{key}"),
            Test::Above(bound) => write!(f, "{key}>{bound}"),
            Test::Below(bound) => write!(f, "{key}<{bound}"),
            Test::Invalid(written) => write!(f, "{key} {written}, which is not valid"),
        }
    }
}
