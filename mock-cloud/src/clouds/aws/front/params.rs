//! The form-encoded parameters of the query APIs.

use std::{
    collections::BTreeMap,
    str::FromStr,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use serde_json::Value;

use super::{Outcome, Service, errors::brief};
use crate::world::{Kept, Refusal};

/// The parameters of a request as a tree: `Tags.member.1.Key` is four levels deep.
#[derive(Default)]
pub(super) struct Form {
    value: Option<String>,
    /// The whole dotted name, for errors.
    path: String,
    children: BTreeMap<String, Form>,
    /// Whether the action has taken this into account, with all that is below it.
    is_heeded: AtomicBool,
}

/// The parameters that every action takes.
const COMMON: [&str; 4] = ["Action", "Version", "DryRun", "ClientToken"];
const DEEPEST: usize = 16;
/// The limit on the dotted parts of all names together. A part takes two bytes of the request, and can cost a kilobyte.
const MOST_PARTS: usize = 50_000;

impl Form {
    pub(super) fn parse(query: &[u8], body: &[u8]) -> Outcome<Self> {
        let mut form = Self::default();
        let mut parts = 0;
        for (key, value) in form_urlencoded::parse(query).chain(form_urlencoded::parse(body)) {
            let mut node = &mut form;
            let mut length = 0;
            for step in key.splitn(DEEPEST, '.') {
                length += step.len() + 1;
                parts += 1;
                node = node
                    .children
                    .entry(step.to_owned())
                    .or_insert_with(|| Self {
                        path: brief(&key[..length - 1]).to_owned(),
                        ..Self::default()
                    });
            }
            node.value = Some(value.into_owned());
            if parts > MOST_PARTS {
                return Err(Service::AutoScaling.invalid("The request has too many parameters"));
            }
        }
        Ok(form)
    }

    pub(super) fn value(&self, name: &str) -> Option<&str> {
        self.children.get(name)?.value.as_deref()
    }

    fn heed(&self) -> &Self {
        self.is_heeded.store(true, Relaxed);
        self
    }

    fn forget(&self) {
        self.is_heeded.store(false, Relaxed);
        for child in self.children.values() {
            child.forget();
        }
    }

    /// An empty value is how a client writes an empty list, and sets nothing.
    fn unheeded(&self) -> Option<&str> {
        if self.is_heeded.load(Relaxed) || COMMON.contains(&self.path.as_str()) {
            return None;
        }
        let own = self
            .value
            .as_ref()
            .filter(|value| !value.is_empty())
            .map(|_| self.path.as_str());
        own.or_else(|| self.children.values().find_map(Self::unheeded))
    }

    /// Lists become arrays, and every value stays text.
    fn to_value(&self) -> Value {
        let list = self.children.get("member").unwrap_or(self);
        let numbered: Option<BTreeMap<u32, _>> = (list.children.iter())
            .map(|(index, entry)| Some((index.parse().ok()?, entry)))
            .collect();
        match (&self.value, numbered) {
            (Some(text), _) => text.as_str().into(),
            (None, Some(entries)) => entries.into_values().map(Self::to_value).collect(),
            (None, None) => Value::Object(
                (self.children.iter())
                    .map(|(name, it)| (name.clone(), it.to_value()))
                    .collect(),
            ),
        }
    }

    pub(super) fn params(&self, service: Service) -> Params<'_> {
        Params {
            form: self,
            service,
        }
    }
}

/// The parameters of a request, or of one structure within it.
#[derive(Clone, Copy)]
pub(super) struct Params<'a> {
    form: &'a Form,
    pub(super) service: Service,
}

impl<'a> Params<'a> {
    /// The structure under a name, which may have dots.
    pub(super) fn at(self, name: &str) -> Option<Self> {
        let form = name
            .split('.')
            .try_fold(self.form, |form, step| form.children.get(step))?;
        Some(Self { form, ..self })
    }

    pub(super) fn text(self, name: &str) -> Option<&'a str> {
        self.at(name)?.form.heed().value.as_deref()
    }

    /// Marks every parameter as unread, for the start of an action.
    pub(super) fn afresh(self) -> Self {
        self.form.forget();
        self
    }

    /// Accepts parameters that can make no difference in the mock.
    pub(super) fn accept(self, names: &[&str]) {
        for given in names.iter().filter_map(|name| self.at(name)) {
            given.form.heed();
        }
    }

    /// Accepts parameters only if they have the value that matches the mock's behaviour.
    pub(super) fn accept_as(self, values: &[(&str, &str)]) {
        for (name, served) in values {
            let given = self.at(name).and_then(|it| it.form.value.as_deref());
            if given.is_some_and(|given| given.eq_ignore_ascii_case(served)) {
                self.accept(&[name]);
            }
        }
    }

    /// Copies those of these settings that are given, to be shown again.
    pub(super) fn keep(self, names: &[&str], kept: &mut Kept) {
        for name in names {
            if let Some(given) = self.at(name) {
                kept.set(name, given.form.heed().to_value());
            }
        }
    }

    /// Refuses a request with a parameter that the action has not looked at, and so would drop. A
    /// write calls it before it changes anything.
    pub(super) fn refuse_unheeded(self) -> Outcome {
        // Some callers name their group in every call, and AWS ignores that where it means nothing.
        self.accept(&["AutoScalingGroupName"]);
        match self.form.unheeded() {
            Some(path) => Err(self.service.invalid(format!(
                "The parameter {path} is not served by the nodelab mock, or not with this value"
            ))),
            None => Ok(()),
        }
    }

    pub(super) fn required(self, name: &str) -> Outcome<&'a str> {
        self.text(name)
            .filter(|text| !text.is_empty())
            .ok_or_else(|| self.missing(name))
    }

    /// Parses a parameter that is a number or a boolean.
    pub(super) fn parsed<T: FromStr>(self, name: &str) -> Outcome<Option<T>> {
        let parse = |text: &str| {
            let invalid = |_| {
                self.service.invalid(format!(
                    "Value '{}' at '{}' is not valid",
                    brief(text),
                    self.path(name)
                ))
            };
            text.to_ascii_lowercase().parse().map_err(invalid)
        };
        self.text(name).map(parse).transpose()
    }

    pub(super) fn needed<T: FromStr>(self, name: &str) -> Outcome<T> {
        self.parsed(name)?.ok_or_else(|| self.missing(name))
    }

    /// The entries of a list: `Name.member.N` in Auto Scaling, `Name.N` in EC2.
    pub(super) fn list(self, name: &str) -> Vec<Self> {
        let entries = self.at(name).and_then(|list| {
            if self.service == Service::Ec2 {
                Some(list)
            } else {
                list.at("member")
            }
        });
        let mut entries: Vec<_> = (entries.iter().flat_map(|list| &list.form.children))
            .filter_map(|(index, form)| Some((index.parse::<u32>().ok()?, Self { form, ..self })))
            .collect();
        entries.sort_by_key(|(index, _)| *index);
        entries.into_iter().map(|(_, entry)| entry).collect()
    }

    pub(super) fn texts(self, name: &str) -> Vec<&'a str> {
        self.list(name)
            .iter()
            .filter_map(|entry| entry.form.heed().value.as_deref())
            .collect()
    }

    /// A list of texts with a documented limit.
    pub(super) fn at_most(self, most: usize, name: &str) -> Outcome<Vec<&'a str>> {
        let texts = self.texts(name);
        if texts.len() > most {
            return Err(self.service.invalid(format!(
                "The number of values at '{}' must be at most {most}",
                self.path(name)
            )));
        }
        Ok(texts)
    }

    /// Returns a hash that is equal for equal parameters, in whatever order they were sent.
    pub(super) fn digest(self) -> u128 {
        crate::clouds::aws::digest(&self.form.to_value().to_string())
    }

    pub(super) fn missing(self, name: &str) -> Refusal {
        let message = format!("The request must contain the parameter {}", self.path(name));
        match self.service {
            Service::Ec2 => Refusal::native(400, "MissingParameter", message),
            service => service.invalid(message),
        }
    }

    fn path(self, name: &str) -> String {
        match self.form.path.as_str() {
            "" => name.to_owned(),
            path => format!("{path}.{name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn too_many_parameters_are_refused() {
        let body = |count| (0..count).map(|n| format!("A.{n}=&")).collect::<String>();
        assert!(Form::parse(b"", body(MOST_PARTS / 2).as_bytes()).is_ok());
        assert!(Form::parse(b"", body(MOST_PARTS / 2 + 1).as_bytes()).is_err());
    }

    proptest! {
        #[test]
        fn a_list_keeps_its_order_and_its_text(values in prop::collection::vec(".*", 0..25)) {
            let mut body = form_urlencoded::Serializer::new(String::new());
            for (index, value) in values.iter().enumerate().rev() {
                body.append_pair(&format!("A.Names.member.{}", index + 1), value);
            }
            let form = Form::parse(b"", body.finish().as_bytes()).unwrap();
            prop_assert_eq!(form.params(Service::AutoScaling).texts("A.Names"), values);
        }

        #[test]
        fn any_body_leaves_the_query_readable(body in prop::collection::vec(any::<u8>(), 0..200)) {
            let form = Form::parse(b"Action=Go", &body).unwrap();
            prop_assert_eq!(form.value("Action"), Some("Go"));
        }
    }
}
