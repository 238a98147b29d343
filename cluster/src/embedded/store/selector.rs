//! Label and field selectors.

use std::fmt;

use serde_json::Value;

use super::{Kind, Object};
use crate::embedded::json::Json;
use crate::embedded::names::{is_label_key, is_label_value};

#[derive(Clone, Debug, PartialEq)]
enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

/// A label selector. The default selects everything.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Selector(Vec<(String, Test)>);

impl Selector {
    /// Parses the form used in queries: `a=b,c notin (d,e),!f`.
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_set = false;
        let terms = text.split(|c| {
            in_set = (in_set || c == '(') && c != ')';
            c == ',' && !in_set
        });
        let terms = terms.map(|term| {
            parse_term(term.trim()).ok_or_else(|| format!("unable to parse requirement: {term:?}"))
        });
        Self::checked(terms.collect::<Result<_, _>>()?)
    }

    /// Reads the form used in objects: `matchLabels` and `matchExpressions`.
    pub(crate) fn from_value(selector: &Value) -> Result<Self, String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let labels = selector.entries("matchLabels");
        let mut terms: Vec<_> = labels
            .map(|(k, v)| (k.clone(), Test::In(vec![text(v)])))
            .collect();
        for expression in selector.items("matchExpressions") {
            let values: Vec<_> = expression.items("values").iter().map(text).collect();
            let test = match (expression.text("operator"), values.len()) {
                ("In", 1..) => Test::In(values),
                ("NotIn", 1..) => Test::NotIn(values),
                ("Exists", 0) => Test::Exists,
                ("DoesNotExist", 0) => Test::Absent,
                (operator, n) => {
                    return Err(format!(
                        "{operator:?} with {n} values is not a valid requirement"
                    ));
                }
            };
            terms.push((expression.text("key").to_owned(), test));
        }
        Self::checked(terms)
    }

    fn checked(terms: Vec<(String, Test)>) -> Result<Self, String> {
        for (key, test) in &terms {
            if !is_label_key(key) {
                return Err(format!("invalid label key {key:?}"));
            }
            if let Test::In(values) | Test::NotIn(values) = test
                && let Some(value) = values.iter().find(|value| !is_label_value(value))
            {
                return Err(format!("invalid label value {value:?}"));
            }
        }
        Ok(Self(terms))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn selects(&self, object: &Object) -> bool {
        self.matches(|key| object.label(key))
    }

    pub(crate) fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(key, test)| {
            let value = label(key);
            let among = |values: &[String]| values.iter().any(|v| Some(v.as_str()) == value);
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match test {
                Test::In(values) => among(values),
                Test::NotIn(values) => !among(values),
                Test::Exists => value.is_some(),
                Test::Absent => value.is_none(),
                Test::Above(bound) => number().is_some_and(|n| n > *bound),
                Test::Below(bound) => number().is_some_and(|n| n < *bound),
            }
        })
    }
}

fn parse_term(term: &str) -> Option<(String, Test)> {
    if let Some(key) = term.strip_prefix('!') {
        return Some((key.trim().to_owned(), Test::Absent));
    }
    let end = term.find(|c: char| c.is_whitespace() || "=!<>".contains(c));
    let (key, rest) = term.split_at(end.unwrap_or(term.len()));
    let rest = rest.trim_start();
    let after = |operator| rest.strip_prefix(operator).map(str::trim);
    let set = |text: &str| {
        let values = text.strip_prefix('(')?.strip_suffix(')')?.split(',');
        Some(values.map(|value| value.trim().to_owned()).collect())
    };
    let test = if rest.is_empty() {
        Test::Exists
    } else if let Some(value) = after("==").or_else(|| after("=")) {
        Test::In(vec![value.to_owned()])
    } else if let Some(value) = after("!=") {
        Test::NotIn(vec![value.to_owned()])
    } else if let Some(bound) = after(">") {
        Test::Above(bound.parse().ok()?)
    } else if let Some(bound) = after("<") {
        Test::Below(bound.parse().ok()?)
    } else if let Some(values) = after("in") {
        Test::In(set(values)?)
    } else {
        Test::NotIn(set(after("notin")?)?)
    };
    Some((key.to_owned(), test))
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, (key, test)) in self.0.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "," })?;
            match test {
                Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
                Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
                Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
                Test::Exists => write!(f, "{key}"),
                Test::Absent => write!(f, "!{key}"),
                Test::Above(bound) => write!(f, "{key}>{bound}"),
                Test::Below(bound) => write!(f, "{key}<{bound}"),
            }?;
        }
        Ok(())
    }
}

struct FieldTest {
    path: String,
    equal: bool,
    value: String,
}

/// Everything that a list or a watch selects by.
#[derive(Default)]
pub(crate) struct Filter {
    pub namespace: Option<String>,
    labels: Selector,
    fields: Vec<FieldTest>,
}

impl Filter {
    pub(crate) fn parse(
        kind: Kind,
        namespace: Option<&str>,
        labels: &str,
        fields: &str,
    ) -> Result<Self, String> {
        let fields = fields.split(',').filter(|term| !term.is_empty());
        Ok(Self {
            namespace: namespace.map(str::to_owned),
            labels: Selector::parse(labels)?,
            fields: fields
                .map(|term| parse_field(kind, term))
                .collect::<Result<_, _>>()?,
        })
    }

    /// Narrows the filter to one object.
    pub(crate) fn named(mut self, name: &str) -> Self {
        self.fields.push(FieldTest {
            path: "metadata.name".into(),
            equal: true,
            value: name.into(),
        });
        self
    }

    /// The one node whose pods are selected, if there is one.
    pub(super) fn node(&self) -> Option<&str> {
        let mut tests = self.fields.iter();
        let test = tests.find(|t| t.path == "spec.nodeName" && t.equal && !t.value.is_empty());
        test.map(|test| test.value.as_str())
    }

    pub(crate) fn selects(&self, kind: Kind, object: &Object) -> bool {
        self.namespace
            .as_deref()
            .is_none_or(|namespace| namespace == &*object.key.namespace)
            && self.labels.selects(object)
            && self
                .fields
                .iter()
                .all(|test| test.field_equals(kind, object) == test.equal)
    }
}

impl FieldTest {
    fn field_equals(&self, kind: Kind, object: &Object) -> bool {
        let wanted = self.value.as_str();
        match self.path.as_str() {
            "metadata.name" => wanted == &*object.key.name,
            "metadata.namespace" => wanted == &*object.key.namespace,
            "spec.nodeName" if kind == Kind::POD => {
                wanted == object.node.as_deref().unwrap_or_default()
            }
            "status.phase" if kind == Kind::POD => wanted == object.phase.name(),
            "spec.unschedulable" | "spec.hostNetwork" => {
                wanted == (object.value().at(&self.path) == true).to_string()
            }
            path => wanted == object.value().text(path),
        }
    }
}

fn parse_field(kind: Kind, term: &str) -> Result<FieldTest, String> {
    let (path, value) = term
        .split_once('=')
        .ok_or_else(|| format!("invalid selector: can't understand {term:?}"))?;
    let (path, equal, value) = match path.strip_suffix('!') {
        Some(path) => (path, false, value),
        None => (path, true, value.strip_prefix('=').unwrap_or(value)),
    };
    let supported = match (kind, path) {
        (_, "metadata.name" | "metadata.namespace")
        | (
            Kind::POD,
            "spec.nodeName" | "spec.restartPolicy" | "spec.schedulerName" | "spec.hostNetwork",
        )
        | (Kind::POD, "spec.serviceAccountName" | "status.podIP" | "status.nominatedNodeName")
        | (Kind::POD | Kind::NAMESPACE, "status.phase")
        | (Kind::NODE, "spec.unschedulable")
        | (Kind::EVENT | Kind::NEW_EVENT, "reason" | "type")
        | (Kind::SECRET, "type") => true,
        (Kind::EVENT, path) => path.starts_with("involvedObject."),
        (Kind::NEW_EVENT, path) => path.starts_with("regarding."),
        _ => false,
    };
    if !supported {
        return Err(format!("field label not supported: {path}"));
    }
    Ok(FieldTest {
        path: path.into(),
        equal,
        value: value.into(),
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    /// A requirement as query text, and as `matchExpressions` writes it.
    fn requirement() -> impl Strategy<Value = (String, Value)> {
        ("(x[.]io/)?[ab]|in", vec("[pq]?|in", 1..3), 0..7, " ?").prop_map(
            |(key, values, form, gap)| {
                let first = &values[0];
                let all = values.join(&format!(",{gap}"));
                let (text, operator, values) = match form {
                    0 => (format!("{key}{gap}={gap}{first}"), "In", &values[..1]),
                    1 => (format!("{key}=={first}"), "In", &values[..1]),
                    2 => (format!("{key}{gap}!={first}"), "NotIn", &values[..1]),
                    3 => (format!("{key} in{gap}({all})"), "In", &values[..]),
                    4 => (format!("{key} notin{gap}({all})"), "NotIn", &values[..]),
                    5 => (format!("{gap}{key}"), "Exists", &[][..]),
                    _ => (format!("!{gap}{key}"), "DoesNotExist", &[][..]),
                };
                (
                    text,
                    json!({"key": key, "operator": operator, "values": values}),
                )
            },
        )
    }

    fn holds(expression: &Value, labels: &BTreeMap<String, String>) -> bool {
        let value = labels.get(expression.text("key"));
        let listed = value.is_some_and(|value| expression.items("values").contains(&json!(value)));
        match expression.text("operator") {
            "In" => listed,
            "NotIn" => !listed,
            operator => value.is_some() == (operator == "Exists"),
        }
    }

    proptest! {
        #[test]
        fn text_and_object_forms_mean_the_same(terms in vec(requirement(), 0..4), labels in btree_map("(x[.]io/)?[ab]", "[pq]?", 0..4)) {
            let (texts, expressions): (Vec<_>, Vec<_>) = terms.into_iter().unzip();
            let parsed = Selector::parse(&texts.join(",")).unwrap();
            let wanted = expressions.iter().all(|expression| holds(expression, &labels));
            prop_assert_eq!(parsed.matches(|key| labels.get(key).map(String::as_str)), wanted);
            prop_assert_eq!(Selector::from_value(&json!({"matchExpressions": expressions})), Ok(parsed));
        }

        #[test]
        fn any_text_is_refused_or_survives_printing(text in "([ab1 ,()=!<>/é]| in | notin ){0,10}") {
            if let Ok(selector) = Selector::parse(&text) {
                prop_assert_eq!(Selector::parse(&selector.to_string()), Ok(selector));
            }
            prop_assert_eq!(Filter::parse(Kind::POD, None, "", &text).is_ok(), text.chars().all(|c| c == ','));
        }
    }
}
