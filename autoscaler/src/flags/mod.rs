//! Cluster Autoscaler's command-line flags, and how they become [`Settings`].
//!
//! [`Settings::from_flags`] reads a list of them. A program with flags of its own flattens
//! [`Flags`] into its parser, and converts them with `Settings::from`.

mod definitions;
mod upstream;
mod values;

use clap::{Args, FromArgMatches};

pub use definitions::Flags;

use crate::settings::{Settings, SettingsError};

impl Settings {
    /// Parses flags such as `--scan-interval=5s`, without a program name. If a flag is given twice, the last
    /// value counts, unless the flag is repeatable.
    pub fn from_flags(
        flags: impl IntoIterator<Item = impl Into<String>>,
    ) -> Result<Self, SettingsError> {
        let flags: Vec<String> = flags.into_iter().map(Into::into).collect();
        let names = flags
            .iter()
            .filter(|flag| flag.starts_with('-'))
            .filter_map(|flag| flag.split('=').next());
        let lacking = names.filter(|name| upstream::is_lacking(name.trim_start_matches('-')));
        let lacking: Vec<_> = lacking.map(str::to_owned).collect();
        if !lacking.is_empty() {
            return Err(SettingsError::Unsupported(lacking));
        }
        let command = clap::Command::new("autoscaler")
            .no_binary_name(true)
            .disable_help_flag(true);
        let settings = Flags::augment_args(command.args_override_self(true))
            .mut_arg("expander", |chain| chain.action(clap::ArgAction::Set))
            .try_get_matches_from(flags)
            .and_then(|matches| Flags::from_arg_matches(&matches))
            .map(Self::from)
            .map_err(|error| {
                let text = error.to_string();
                let lines = text
                    .trim_start_matches("error: ")
                    .lines()
                    .take_while(|line| !line.is_empty());
                SettingsError::Invalid(lines.map(str::trim).collect::<Vec<_>>().join(" "))
            })?;
        settings.validate()?;
        Ok(settings)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::settings::Expander;

    #[test]
    fn the_flags_have_the_defaults_of_the_settings() {
        assert_eq!(Settings::from_flags([""; 0]), Ok(Settings::default()));
    }

    #[test]
    fn flags_are_read_as_go_writes_them() {
        let settings = Settings::from_flags([
            "--scan-interval=1h",
            "--scan-interval=1m0.25s",
            "--scale-down-delay-after-add=0",
            "--scale-down-enabled=false",
            "--balance-similar-node-groups",
            "--expander=random",
            "--expander=priority,least-waste",
            "--expendable-pods-priority-cutoff",
            "-5",
            "--ignore-taint=a",
            "--startup-taint=b",
        ])
        .unwrap();
        assert_eq!(settings.scan_interval, Duration::from_millis(60_250));
        assert_eq!(settings.shrinking.delay_after_add, Duration::ZERO);
        assert!(!settings.shrinking.enabled && settings.balancing.enabled);
        assert_eq!(
            settings.growth.expanders,
            [Expander::Priority, Expander::LeastWaste]
        );
        assert_eq!(settings.expendable_pods_priority_cutoff, -5);
        assert_eq!(settings.taints.startup, ["a", "b"]);
    }

    #[test]
    fn a_refusal_names_the_flag_and_the_cause() {
        for (flag, expected) in [
            (
                "--min-replica-count=2",
                "this autoscaler lacks Cluster Autoscaler's --min-replica-count",
            ),
            ("--no-such-flag", "unexpected argument '--no-such-flag'"),
            (
                "--scan-interval=10",
                "'--scan-interval <TIME>': expected a time",
            ),
            ("--scan-interval=-1s", "expected a time"),
            (
                "--scan-interval=99999999999999999999999h",
                "expected a time",
            ),
            ("--scan-interval=0s", "must be above zero"),
            ("--cores-total=9:3", "the minimum is above the maximum"),
            ("--scale-down-utilization-threshold=NaN", "from 0 to 1"),
            ("--expander=grpc", "possible values: least-waste"),
            ("--expander=random,price", "must come last"),
            (
                "--leader-elect-lease-duration=5s",
                "must be above --leader-elect-renew-deadline",
            ),
        ] {
            let error = Settings::from_flags([flag]).unwrap_err().to_string();
            assert!(error.contains(expected), "{flag}: {error}");
        }
    }
}
