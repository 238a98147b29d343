//! The provider's flags, for commands that can do without them.

use crate::connect::CloudArgs;

/// The provider's flags, or `None` if `--cloud` is not given. Each command says what may replace that flag.
pub(super) struct MaybeCloud(pub(super) Option<CloudArgs>);

impl clap::FromArgMatches for MaybeCloud {
    fn from_arg_matches(matches: &clap::ArgMatches) -> Result<Self, clap::Error> {
        matches
            .contains_id("cloud")
            .then(|| CloudArgs::from_arg_matches(matches))
            .transpose()
            .map(Self)
    }

    fn update_from_arg_matches(&mut self, matches: &clap::ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|updated| *self = updated)
    }
}

impl clap::Args for MaybeCloud {
    fn augment_args(command: clap::Command) -> clap::Command {
        CloudArgs::augment_args(command)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        CloudArgs::augment_args_for_update(command)
    }
}
