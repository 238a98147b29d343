//! For every law, one of our providers with one realistic bug, and the check that catches it.

use nodelab_conformance::{
    Cloud, Verdict,
    provider::{MockBackend, Suite},
};

use crate::provider_bugs::{Bug, with_bug};

/// The check passes without the bug, and with it fails for its own law and the given reason.
pub(crate) fn fails_only_with_the_bug(
    [sound, broken]: [MockBackend; 2],
    check: &str,
    reason: &str,
) {
    let suite = Suite::new().only(check).expect("a check");
    suite.run(&sound).assert_passed();
    let report = suite.run(&broken);
    let mut findings = report.results.iter().flat_map(|outcome| &outcome.findings);
    let is_caught = findings.any(|f| {
        f.verdict == Verdict::Fail && check.starts_with(&f.rule) && f.message.contains(reason)
    });
    assert!(
        is_caught,
        "the bug was not caught for {reason:?}:\n{report}"
    );
}

macro_rules! caught {
    ($($test:ident: $bug:ident on $cloud:ident by $check:literal, $reason:literal;)*) => {$(
        #[test]
        fn $test() {
            let backend = |bug| MockBackend::new(Cloud::$cloud, move |mock, tuning| with_bug(bug, mock, tuning));
            fails_only_with_the_bug([Bug::None, Bug::$bug].map(backend), $check, $reason);
        }
    )*};
}

caught! {
    discovery: OutageIsAnEmptyList on Aws by "discovery.outage", "a list of 0 groups";
    identity: IdsCompareWithCase on Aws by "identity.any-case", "resolves to None";
    read_your_writes: TargetIsCachedUntilRefresh on Aws by "read-your-writes.at-once", "a target of 3, not 5";
    bounds: MinimumIsCheckedOncePerBatch on Azure by "bounds.batch-delete", "outside 2..10";
    growth_never_shrinks: IncreaseBuildsOnCachedSize on Aws by "growth-never-shrinks.raised-by-another", "no call named it";
    once_only: IncreaseIsRetriedAfterAnyError on Aws by "once-only.lost-increase", "from 1 to 3 left web at 5";
    exact_delete: DeleteLowersTheSize on Aws by "exact-delete.named-only", "no call named it";
    safe_decrease: DecreaseIsUnchecked on Aws by "safe-decrease.all-delivered", "no call named it";
    typed_failure: FailedLaunchesLookPending on Aws by "typed-failure.stockout", "shows no failure";
    true_state: StoppedLooksRunning on Azure by "true-state.stopped", "listed as running, and is not";
    true_template: NothingIsReserved on Aws by "true-template.general", "allocatable memory";
    polite: NoBackoff on Aws by "polite.backoff", "the limit is 60";
    bounded: NoDeadlines on Aws by "bounded.silent-cloud", "did not return";
    discreet_errors: ErrorsQuoteTheRequest on Aws by "discreet.errors-and-logs", "an error holds a credential";
    discreet_logs: LogsUserData on Aws by "discreet.errors-and-logs", "the log holds user-data";
}
