//! How much one file may hold. `docs/limits.md` states the same figures.

use serde_saphyr::{Budget, Error, Options, budget::BudgetBreach};

pub(crate) const MAX_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 2_000_000;
const MAX_DOCUMENTS: usize = 50_000;
const MAX_ALIASES: usize = 50_000;
const MAX_REPEATED: usize = 1_000_000;

pub(crate) fn options() -> Options {
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH;
    budget.max_nodes = MAX_NODES;
    budget.max_events = 2 * (MAX_NODES + MAX_DOCUMENTS);
    budget.max_documents = MAX_DOCUMENTS;
    budget.max_total_scalar_bytes = MAX_BYTES;
    budget.max_aliases = MAX_ALIASES;
    budget.max_anchors = MAX_ALIASES;
    budget.max_merge_keys = MAX_ALIASES;
    budget.max_recorded_anchor_events = MAX_REPEATED;
    // A hundred groups may well share one anchor.
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = MAX_REPEATED;
    // `no` and `on` stay words, and `0644` is a file mode, as in manifests.
    options.strict_booleans = true;
    options.legacy_octal_numbers = true;
    options
}

/// Describes the limit that was exceeded, or returns `None` if the error has another cause.
pub(crate) fn exceeded(error: &Error) -> Option<String> {
    let repeated = || format!("{MAX_REPEATED} values in anchors and what their aliases repeat");
    Some(match error {
        Error::AliasError { error, .. } => return exceeded(error),
        Error::AliasReplayLimitExceeded { .. } => repeated(),
        Error::Budget { breach, .. } => match breach {
            BudgetBreach::Depth { .. } => format!("{MAX_DEPTH} levels of nesting"),
            BudgetBreach::Documents { .. } => format!("{MAX_DOCUMENTS} documents"),
            BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. } => {
                format!("{MAX_NODES} keys and values")
            }
            BudgetBreach::Aliases { .. }
            | BudgetBreach::Anchors { .. }
            | BudgetBreach::MergeKeys { .. } => format!("{MAX_ALIASES} anchors or aliases"),
            BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. } => {
                format!("{} MiB of text, with aliases expanded", MAX_BYTES >> 20)
            }
            BudgetBreach::RecordedAnchorEvents { .. } => repeated(),
            _ => return None,
        },
        _ => return None,
    })
}
