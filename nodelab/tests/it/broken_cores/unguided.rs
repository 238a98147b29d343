//! Chaos against the broken cores, with no scenario to guide it.

use std::{env, num::NonZeroUsize};

use nodelab_conformance::{
    CancellationToken, Cloud, Invariant, Outcome, Scenario, Suite, Verdict, chaos::Campaign,
};

use nodelab_runner::{cpus, side_by_side};

use super::{Broken, all};

const MOST_SEEDS: u64 = 400;
/// All cores get this many before any gets more, so that an early stop already tells much.
const SEEDS_A_ROUND: u64 = 20;

/// Where its bug can act. AWS is also the default, so it says something only of NodePools. A core
/// that speaks one cloud's protocol declines the others by itself.
fn clouds_of(broken: &Broken, built_in: &[Scenario]) -> Vec<Cloud> {
    let scenario = broken.scenario_among(built_in).unwrap();
    match broken.cloud != Cloud::Aws || scenario.settings().node_pools {
        true => vec![broken.cloud],
        false => Cloud::ALL.to_vec(),
    }
}

/// A core that crashes or cannot start has not been caught for its bug.
fn invariant_broken(run: &Outcome) -> Option<&str> {
    let mut failures = run.findings.iter().filter(|it| it.verdict == Verdict::Fail);
    let is_invariant = |rule: &str| Invariant::ALL.iter().any(|it| it.as_str() == rule);
    let found = failures.find(|found| is_invariant(&found.rule))?;
    Some(&found.rule)
}

/// The first run of a round that catches it. Seeds take turns, so that the answer is always the same.
fn hunt(broken: &Broken, first_seed: u64, built_in: &[Scenario]) -> Option<Outcome> {
    let caught = CancellationToken::new();
    let suite = Suite::for_shared(broken.core.clone())
        .clouds(clouds_of(broken, built_in))
        .seed(first_seed)
        .jobs(NonZeroUsize::MIN)
        .interrupt_on(caught.clone());
    let found = suite.chaos(&Campaign::new(SEEDS_A_ROUND).shrink_at_most(0), |run| {
        if invariant_broken(run).is_some() {
            caught.cancel();
        }
    });
    (found.report.results.into_iter()).find(|run| invariant_broken(run).is_some())
}

/// Those that `NODELAB_HUNT=name,name` names, or all.
fn quarry() -> Vec<Broken> {
    let mut cores = all();
    if let Ok(names) = env::var("NODELAB_HUNT") {
        let names: Vec<_> = names.split(',').map(str::trim).collect();
        let is_unknown = |name: &&&str| cores.iter().all(|it| it.name != **name);
        assert_eq!(names.iter().find(is_unknown), None, "no such broken core");
        cores.retain(|it| names.contains(&it.name));
    }
    cores
}

#[test]
#[ignore = "takes minutes in a release build; see docs/chaos.md"]
fn chaos_catches_nine_broken_cores_in_ten() {
    let mut free = quarry();
    let built_in = Scenario::built_in();
    let all = free.len();
    for first_seed in (0..MOST_SEEDS).step_by(SEEDS_A_ROUND as usize) {
        let escapes = |index: usize| {
            let Some(run) = hunt(&free[index], first_seed, &built_in) else {
                return true;
            };
            let name = free[index].name;
            let rule = invariant_broken(&run).unwrap();
            println!("{name}: seed {} on {}, {rule}", run.seed, run.cloud);
            false
        };
        let mut escaped = side_by_side(free.len(), cpus(), || false, escapes).into_iter();
        free.retain(|_| escaped.next().unwrap());
        let seeds = first_seed + SEEDS_A_ROUND;
        let names = free.iter().map(|it| it.name);
        let names = Vec::from_iter(names).join(",");
        println!(
            "{} of {all} in {seeds} seeds; free: {names}",
            all - free.len()
        );
    }
    assert!(free.len() * 10 <= all);
}

#[test]
fn a_shrunk_file_fails_again_by_the_same_invariant() {
    let mut cores = all().into_iter();
    let broken = cores.find(|it| it.name == "surges-every-scan").unwrap();
    let first = hunt(&broken, 0, &Scenario::built_in()).unwrap();
    let suite = Suite::for_shared(broken.core).clouds([first.cloud.parse().unwrap()]);
    let found = (suite.clone().seed(first.seed)).chaos(&Campaign::new(1), |_| {});
    assert!(found.failures[0].is_shrunk);

    let folder = tempfile::tempdir().unwrap();
    let file = found.failures[0].write(folder.path()).unwrap();
    let again = suite.scenarios([Scenario::read(file).unwrap()]).run();
    let again = &again.results[0];
    assert_eq!(invariant_broken(again), invariant_broken(&first), "{again}");
}
