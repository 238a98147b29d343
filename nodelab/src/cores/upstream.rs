//! Which of Cluster Autoscaler's flags mean something in a run.

use nodelab_autoscaler::{Settings, SettingsError};

use super::flags::same_flag;

/// A profile gives the labels that Cluster Autoscaler ignores with its own providers, so the user's
/// add to those. It refuses to have both of these flags.
pub(super) const IGNORE_LABEL: &str = "--balancing-ignore-label";
pub(super) const BALANCE_BY_LABEL: &str = "--balancing-label";

/// These say where the cloud and the autoscaler are, which in a run is nodelab's to say.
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
    let plumbing = OF_PLUMBING.iter().filter(|_| is_reference);
    OF_WIRING
        .iter()
        .chain(plumbing)
        .any(|flag| same_flag(flag, word))
}

/// Whether the reference core has no flag of this name.
pub(super) fn is_lacking(word: &str) -> bool {
    match Settings::from_flags([word]) {
        Err(SettingsError::Unsupported(_)) => true,
        Err(SettingsError::Invalid(why)) => why.starts_with("unexpected argument"),
        _ => false,
    }
}

/// The flags among the arguments of a real Cluster Autoscaler that bear on its decisions, each with
/// its value, and the names of the others. None that may hold a secret, a path or a variable is kept.
pub fn deciding_flags(
    arguments: impl IntoIterator<Item = impl Into<String>>,
) -> (Vec<String>, Vec<String>) {
    let mut flags = super::flags::UserFlags::default();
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
