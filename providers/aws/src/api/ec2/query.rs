//! The parameters of a request.

use std::fmt::Display;

#[derive(Clone, Debug, Default)]
pub(in crate::api) struct Query {
    pairs: Vec<(String, String)>,
    filters: usize,
}

impl Query {
    pub(in crate::api) fn with(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.pairs.push((name.into(), value.to_string()));
        self
    }

    pub(in crate::api) fn optional(
        self,
        name: impl Into<String>,
        value: Option<impl Display>,
    ) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    pub(in crate::api) fn list(self, name: &str, values: impl IntoIterator<Item: Display>) -> Self {
        (1..).zip(values).fold(self, |query, (number, value)| {
            query.with(format!("{name}.{number}"), value)
        })
    }

    /// Adds a filter that matches any of these values. A request takes at most 200 values in all.
    pub(super) fn filter(mut self, name: &str, values: impl IntoIterator<Item: Display>) -> Self {
        self.filters += 1;
        let filter = format!("Filter.{}", self.filters);
        self.with(format!("{filter}.Name"), name)
            .list(&format!("{filter}.Value"), values)
    }

    pub(super) fn encode(&self, action: &str) -> String {
        form_urlencoded::Serializer::new(String::new())
            .append_pair("Action", action)
            .append_pair("Version", "2016-11-15")
            .extend_pairs(&self.pairs)
            .finish()
    }
}
