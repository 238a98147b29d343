//! Picks checks by name, for the suite and for a live run.

use globset::{Glob, GlobMatcher};

/// A check that a run would make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckInfo {
    /// Its name, which patterns match and reports give.
    pub id: &'static str,
    /// What it checks.
    pub description: &'static str,
}

/// A pattern that is no glob, or that matches no check.
#[derive(Debug, thiserror::Error)]
#[error("{pattern:?} {why}")]
pub struct BadPattern {
    pattern: String,
    why: String,
}

/// The checks that match any of some patterns. With no pattern, it is all of them.
#[derive(Default)]
pub(super) struct Choice(Vec<GlobMatcher>);

impl Choice {
    /// Adds a pattern, which must match one of `ids`.
    pub(super) fn add<'a>(
        &mut self,
        pattern: &str,
        mut ids: impl Iterator<Item = &'a str>,
    ) -> Result<(), BadPattern> {
        let refuse = |why| BadPattern {
            pattern: pattern.into(),
            why,
        };
        let glob =
            Glob::new(pattern).map_err(|error| refuse(format!("is no glob: {}", error.kind())))?;
        let matcher = glob.compile_matcher();
        if !ids.any(|id| matcher.is_match(id)) {
            return Err(refuse("matches no check".into()));
        }
        self.0.push(matcher);
        Ok(())
    }

    pub(super) fn includes(&self, id: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|glob| glob.is_match(id))
    }
}
