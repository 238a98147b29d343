//! What is kept of the priority expander's ConfigMap.

use std::collections::BTreeMap;

use regex::Regex;

use crate::names;

/// Patterns by rank, highest first.
#[derive(Debug, Default)]
pub(crate) struct Priorities(Vec<(i64, Regex)>);

impl Priorities {
    /// A map with any error in it ranks nothing.
    pub(crate) fn parse(yaml: &str) -> Self {
        let parse = || -> Result<_, Box<dyn std::error::Error>> {
            let ranks: BTreeMap<i64, Vec<String>> = serde_saphyr::from_str(yaml)?;
            let mut patterns = Vec::new();
            for (rank, texts) in ranks.into_iter().rev() {
                for text in texts {
                    patterns.push((rank, Regex::new(&text)?));
                }
            }
            Ok(Self(patterns))
        };
        parse().unwrap_or_else(|error| {
            tracing::warn!(%error, "ignoring the ConfigMap {}", names::PRIORITY_CONFIG_MAP);
            Self::default()
        })
    }

    /// The highest rank whose pattern matches a group's id or name.
    pub(crate) fn rank(&self, id: &str, name: &str) -> Option<i64> {
        let mut patterns = self.0.iter();
        patterns
            .find(|(_, pattern)| pattern.is_match(id) || pattern.is_match(name))
            .map(|(rank, _)| *rank)
    }
}
