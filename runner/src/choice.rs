//! Picks checks by name.

use std::fmt;

use globset::{Glob, GlobMatcher};

/// The error for a pattern that is not a valid glob, or that matches no check.
#[derive(Debug)]
pub struct BadPattern {
    pattern: String,
    syntax_error: Option<globset::Error>,
}

impl BadPattern {
    /// Returns the parser's error for an invalid glob, or `None` if the pattern is valid and matches nothing.
    pub fn syntax_error(&self) -> Option<String> {
        self.syntax_error.as_ref().map(ToString::to_string)
    }
}

impl fmt::Display for BadPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.syntax_error {
            Some(error) => write!(f, "{:?} is no glob: {}", self.pattern, error.kind()),
            None => write!(f, "{:?} matches no check", self.pattern),
        }
    }
}

impl std::error::Error for BadPattern {}

/// The checks that match any of some patterns. With no pattern, it is all of them.
#[derive(Clone, Debug, Default)]
pub struct Choice(Vec<GlobMatcher>);

impl Choice {
    /// Adds a glob, such as `spot-*` or `{a,b}`, which must match one of `names`.
    pub fn add<'a>(
        &mut self,
        pattern: &str,
        mut names: impl Iterator<Item = &'a str>,
    ) -> Result<(), BadPattern> {
        let refuse = |syntax_error| BadPattern {
            pattern: pattern.into(),
            syntax_error,
        };
        let glob = Glob::new(pattern).map_err(|error| refuse(Some(error)))?;
        let matcher = glob.compile_matcher();
        if !names.any(|name| matcher.is_match(name)) {
            return Err(refuse(None));
        }
        self.0.push(matcher);
        Ok(())
    }

    /// Whether the check with this name is chosen.
    pub fn includes(&self, name: &str) -> bool {
        self.0.is_empty() || self.0.iter().any(|glob| glob.is_match(name))
    }
}
