//! One requirement of a pool on a node's labels.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use nodelab_scheduling::{Labels, Selector};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Requirement {
    pub(crate) key: String,
    /// Values that would meet it, for a label that is the pool's own to choose.
    pub(crate) examples: Vec<String>,
    /// Whether no other value would.
    pub(crate) is_closed: bool,
    selector: Selector,
}

impl Requirement {
    pub(crate) fn new(key: &str, operator: &str, values: &[String]) -> Result<Self, String> {
        let bound = |shift: i64| {
            let number = match values {
                [only] => only.parse::<i64>().ok(),
                _ => None,
            };
            let number = number.ok_or_else(|| format!("{operator} needs one whole number"))?;
            Ok::<_, String>(vec![number.saturating_add(shift).to_string()])
        };
        let (operator, values, examples) = match (operator, values.is_empty()) {
            ("In", false) => ("In", values.to_vec(), values.to_vec()),
            ("NotIn", false) => ("NotIn", values.to_vec(), Vec::new()),
            ("In", true) => return Err("In needs a value".into()),
            ("NotIn", true) => return Err("NotIn needs a value".into()),
            ("Exists", _) => ("Exists", Vec::new(), vec!["true".into()]),
            ("DoesNotExist", _) => ("DoesNotExist", Vec::new(), Vec::new()),
            ("Gt", _) => ("Gt", bound(0)?, bound(1)?),
            ("Lt", _) => ("Lt", bound(0)?, bound(-1)?),
            ("Gte", _) => ("Gt", bound(-1)?, bound(0)?),
            ("Lte", _) => ("Lt", bound(1)?, bound(0)?),
            _ => return Err(format!("{operator:?} is not an operator")),
        };
        let selector = Selector::new(&LabelSelector {
            match_expressions: Some(vec![LabelSelectorRequirement {
                key: key.to_owned(),
                operator: operator.to_owned(),
                values: Some(values),
            }]),
            match_labels: None,
        });
        Ok(Self {
            key: key.to_owned(),
            examples,
            is_closed: operator == "In",
            selector,
        })
    }

    pub(crate) fn is_met_by(&self, labels: &Labels) -> bool {
        self.selector.matches(labels)
    }

    /// Whether a node with this value for the label, or with none, meets it.
    pub(crate) fn accepts(&self, value: Option<&String>) -> bool {
        let label = value.map(|value| (self.key.clone(), value.clone()));
        self.is_met_by(&label.into_iter().collect())
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.selector.fmt(f)
    }
}
