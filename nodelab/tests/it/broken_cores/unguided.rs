//! Chaos against the broken cores, with no scenario to guide it.

use nodelab_conformance::{Cloud, Invariant, Scenario, Suite, Verdict, chaos::Campaign};

use super::{Broken, list::all};

const SEEDS_AT_A_TIME: u64 = 8;

/// The first seed that catches it and the rule that breaks, once its shrunk file has failed again.
fn hunt(broken: &Broken, most_seeds: u64) -> Option<(u64, String)> {
    let suite = Suite::for_shared(broken.core.clone()).clouds(Cloud::ALL.iter().copied());
    let campaign = Campaign::new(SEEDS_AT_A_TIME).shrink_at_most(1);
    let found = (0..most_seeds)
        .step_by(SEEDS_AT_A_TIME as usize)
        .map(|first| suite.clone().seed(first).chaos(&campaign, |_| {}))
        .find(|found| !found.failures.is_empty())?;
    let mut results = found.report.results.iter();
    let failed = results.find(|run| run.verdict == Verdict::Fail)?;
    let rule = &failed.findings[0].rule;
    // A core that cannot even run has not been caught for its bug.
    assert!(
        Invariant::ALL.iter().any(|it| it.as_str() == rule),
        "{}: {failed}",
        broken.name
    );

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("shrunk.yaml");
    std::fs::write(&file, found.failures[0].scenario.to_yaml()).unwrap();
    let again = suite
        .clouds([failed.cloud.parse().unwrap()])
        .scenarios([Scenario::read(file).unwrap()])
        .run();
    let again = &again.results[0];
    assert!(
        again.verdict == Verdict::Fail && again.findings.iter().any(|found| found.rule == *rule),
        "{}: {again}",
        broken.name
    );
    Some((failed.seed, rule.clone()))
}

#[test]
#[ignore = "takes minutes in a release build; see docs/chaos.md"]
fn chaos_catches_four_broken_cores_in_five() {
    let (all, mut caught) = (all(), 0);
    for broken in &all {
        let found = hunt(broken, 200);
        println!("{}: {found:?}", broken.name);
        caught += usize::from(found.is_some());
    }
    println!("{caught} of {}", all.len());
    assert!(caught * 5 >= all.len() * 4);
}
