//! The settings of a core that change what it is held to.

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};

/// In a flag's name or its value, these suggest a secret.
const SECRET_WORDS: [&str; 6] = ["token", "secret", "passw", "credential", "auth", "bearer"];
/// These suggest a secret only in a flag's name, as labels and taints have them too.
const SECRET_NAMES: [&str; 7] = [
    "key",
    "pass",
    "pwd",
    "header",
    "cookie",
    "dsn",
    "connection",
];

/// The allowances and flags that a core was judged with, as a report shows them beside the verdict.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
#[non_exhaustive]
pub struct CoreDeclarations {
    /// The extra time that is added to every deadline.
    pub slack_ms: u64,
    /// How many nodes the core may launch beyond what pods need.
    pub surge: u32,
    /// How many more nodes the core may launch in each pool, to replace more expensive ones.
    pub swap_surge: u32,
    /// The user's flags, each as [`masked_flag`] gives it.
    pub flags: Vec<String>,
    /// Whether the core was not required to remove empty nodes.
    pub may_keep_empty_nodes: bool,
    /// How many times shorter than production's the run's timers were, if they were shorter.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub time_scale: Option<f64>,
}

impl fmt::Display for CoreDeclarations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slack = nodelab_input::format_duration(Duration::from_millis(self.slack_ms));
        let surge = self.surge;
        let swap_surge = self.swap_surge;
        write!(f, "slack {slack}, surge {surge}, swapSurge {swap_surge}")?;
        if self.may_keep_empty_nodes {
            f.write_str(", may keep empty nodes")?;
        }
        if let Some(scale) = self.time_scale {
            write!(
                f,
                ", times shown {scale:.0} times as long as they really took"
            )?;
        }
        if !self.flags.is_empty() {
            write!(f, ", flags {}", self.flags.join(" "))?;
        }
        Ok(())
    }
}

/// Returns a `--flag=value` with `***` in place of a value that may be a secret. It goes by the words in the
/// name and the value, and by whether the value looks like a URL with a user or a query.
pub fn masked_flag(word: &str) -> String {
    let (flag, value) = match word.split_once('=') {
        Some((flag, value)) => (&word[..=flag.len()], value),
        None if word.starts_with('-') => return word.to_owned(),
        None => ("", word),
    };
    let name = flag.to_lowercase();
    let whole = word.to_lowercase();
    let is_secret = SECRET_WORDS.iter().any(|it| whole.contains(it))
        || (name.split(['-', '_', '.', '='])).any(|part| {
            let mut names = SECRET_NAMES.iter();
            names.any(|it| part.trim_end_matches('s').ends_with(it) || part == *it)
        })
        || value.contains(['@', '?']);
    format!("{flag}{}", if is_secret { "***" } else { value })
}

#[cfg(test)]
mod tests {
    use super::masked_flag;

    #[test]
    fn only_values_that_may_be_secret_are_masked() {
        for (word, shown) in [
            ("--api-Token=a=b", "--api-Token=***"),
            ("--apikey=a", "--apikey=***"),
            ("--db_pass=a", "--db_pass=***"),
            ("--headers=a", "--headers=***"),
            ("--set=password=a", "--set=***"),
            ("--url=https://me:a@host", "--url=***"),
            ("--url=https://host/?sig=a", "--url=***"),
            ("me:a@host", "***"),
        ] {
            assert_eq!(masked_flag(word), shown);
        }
        for word in [
            "--cores-total=0:8",
            "--startup-taint=my-key",
            "--bypassed-scheduler-names=a",
            "--no-auth",
        ] {
            assert_eq!(masked_flag(word), word);
        }
    }
}
