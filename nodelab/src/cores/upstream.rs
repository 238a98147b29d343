//! Which of Cluster Autoscaler's flags mean something in a run.

use std::borrow::Cow;

use nodelab_autoscaler::{Settings, SettingsError};

use super::{
    flags::{UserFlags, same_flag},
    profile::Profile,
};

/// A profile gives the labels that Cluster Autoscaler ignores with its own providers, so the user's
/// add to those. It refuses to have both of these flags.
pub(super) const IGNORE_LABEL: &str = "--balancing-ignore-label";
pub(super) const BALANCE_BY_LABEL: &str = "--balancing-label";

/// The flags that say where the cloud and the autoscaler are. In a run, nodelab decides that.
const OF_WIRING: [&str; 5] = [
    "--cloud-provider",
    "--node-group-auto-discovery",
    "--address",
    "--cloud-config",
    "--regional",
];
/// These steer logs, clients and caches. Cluster Autoscaler takes them, and the reference core has no use for them.
const OF_PLUMBING: [&str; 19] = [
    "--v",
    "--vmodule",
    "--logtostderr",
    "--alsologtostderr",
    "--stderrthreshold",
    "--logging-format",
    "--profiling",
    "--debugging-snapshot-enabled",
    "--record-duplicated-events",
    "--user-agent",
    "--cluster-name",
    "--kube-client-qps",
    "--kube-client-burst",
    "--kube-api-content-type",
    "--aws-use-static-instance-list",
    "--gce-concurrent-refreshes",
    "--leader-elect-resource-lock",
    "--leader-elect-resource-namespace",
    "--predicate-parallelism",
];

/// Whether a core can do without this flag and decide the same.
pub(super) fn is_idle(word: &str, is_reference: bool) -> bool {
    let is_among = |flags: &[&str]| flags.iter().any(|flag| same_flag(flag, word));
    is_among(&OF_WIRING) || (is_reference && is_among(&OF_PLUMBING))
}

/// Removes the user's flags that change no decision of this core, and returns the notes for the report.
pub(super) fn pass_over_idle(profile: &Profile, flags: &mut Cow<'_, UserFlags>) -> Vec<String> {
    let note = pass_over(flags, "they change no decision here", |word| {
        profile.takes_upstream_flags() && is_idle(word, profile.is_reference())
    });
    Vec::from_iter(note)
}

/// Removes the flags that a scenario has added and this core cannot use, and returns the notes for the report.
/// `own` holds the user's own flags, which stay even if the core lacks them.
pub(super) fn pass_over_unusable(
    profile: &Profile,
    own: &UserFlags,
    flags: &mut Cow<'_, UserFlags>,
) -> Vec<String> {
    let idle = pass_over(flags, "they change no decision here", |word| {
        is_idle(word, profile.is_reference())
            || profile.reserved_flags().any(|flag| same_flag(flag, word))
    });
    let lacking = pass_over(flags, "this core lacks them", |word| {
        profile.is_reference() && own.get(word).is_none() && is_lacking(word)
    });
    idle.into_iter().chain(lacking).collect()
}

/// Removes the words that `is_meant` selects. If there are any, returns a note that names them.
fn pass_over(
    flags: &mut Cow<'_, UserFlags>,
    why: &str,
    is_meant: impl Fn(&str) -> bool,
) -> Option<String> {
    if !flags.words().iter().any(|word| is_meant(word)) {
        return None;
    }
    let names = flags.to_mut().remove(is_meant).join(", ");
    Some(format!("passing over the flags {names}, since {why}"))
}

/// Whether the reference core has no flag of this name.
pub(super) fn is_lacking(word: &str) -> bool {
    match Settings::from_flags([word]) {
        Err(SettingsError::Unsupported(_)) => true,
        Err(SettingsError::Invalid(why)) => why.starts_with("unexpected argument"),
        _ => false,
    }
}

/// Splits the arguments of a real Cluster Autoscaler into two lists: the flags that affect its decisions, each with its
/// value, and the names of the other flags. A flag that may hold a secret, a path or a variable is never in the first
/// list.
pub fn deciding_flags(
    arguments: impl IntoIterator<Item = impl Into<String>>,
) -> (Vec<String>, Vec<String>) {
    let mut flags = UserFlags::default();
    for word in arguments.into_iter() {
        flags.push(word.into());
    }
    let is_of_its_place = |word: &str| {
        let name = word.split('=').next().unwrap_or_default();
        let parts = [
            "leader-elect",
            "namespace",
            "-file",
            "-url",
            "-cert",
            "config-map",
            "kubeconfig",
        ];
        same_flag("--nodes", word)
            || same_flag("--kubernetes", word)
            || (parts.iter().any(|part| name.contains(part)))
    };
    let is_unknown = |word: &str| {
        is_lacking(word)
            && !matches!(
                Settings::from_flags([word]),
                Err(SettingsError::Unsupported(_))
            )
    };
    let left_out = flags.remove(|word| {
        is_idle(word, true)
            || is_of_its_place(word)
            || is_unknown(word)
            || word.contains("$(")
            || nodelab_report::masked_flag(word) != word
    });
    (flags.words().to_vec(), left_out)
}
