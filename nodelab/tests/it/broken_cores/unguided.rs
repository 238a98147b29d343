//! Chaos against the broken cores, with no scenario to guide it.

use std::{env, num::NonZeroUsize};

use nodelab_conformance::{
    CancellationToken, Cloud, Invariant, Outcome, Scenario, Suite, Verdict, chaos::Campaign,
};

use super::{Broken, all};

const MOST_SEEDS: u64 = 400;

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

/// The first run that catches it. Seeds take turns, so that the answer is always the same.
fn hunt(broken: &Broken, built_in: &[Scenario]) -> Option<Outcome> {
    let caught = CancellationToken::new();
    let suite = Suite::for_shared(broken.core.clone())
        .clouds(clouds_of(broken, built_in))
        .jobs(NonZeroUsize::MIN)
        .interrupt_on(caught.clone());
    let found = suite.chaos(&Campaign::new(MOST_SEEDS).shrink_at_most(0), |run| {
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
    let (cores, built_in) = (quarry(), Scenario::built_in());
    let waiting = std::sync::Mutex::new(cores.iter());
    let next = || waiting.lock().unwrap().next();
    let is_caught = |broken: &&Broken| {
        let Some(run) = hunt(broken, &built_in) else {
            println!("{}: missed", broken.name);
            return false;
        };
        let rule = invariant_broken(&run).unwrap();
        println!(
            "{}: seed {} on {}, {rule}",
            broken.name, run.seed, run.cloud
        );
        true
    };
    let caught: usize = std::thread::scope(|scope| {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let hunter = |_| scope.spawn(|| std::iter::from_fn(next).filter(is_caught).count());
        let hunters: Vec<_> = (0..threads).map(hunter).collect();
        hunters.into_iter().map(|it| it.join().unwrap()).sum()
    });
    println!("{caught} of {}", cores.len());
    assert!(caught * 10 >= cores.len() * 9);
}

#[test]
fn a_shrunk_file_fails_again_by_the_same_invariant() {
    let mut cores = all().into_iter();
    let broken = cores.find(|it| it.name == "surges-every-scan").unwrap();
    let first = hunt(&broken, &Scenario::built_in()).unwrap();
    let suite = Suite::for_shared(broken.core).clouds([first.cloud.parse().unwrap()]);
    let found = (suite.clone().seed(first.seed)).chaos(&Campaign::new(1), |_| {});
    assert!(found.failures[0].is_shrunk);

    let folder = tempfile::tempdir().unwrap();
    let file = found.failures[0].write(folder.path()).unwrap();
    let again = suite.scenarios([Scenario::read(file).unwrap()]).run();
    let again = &again.results[0];
    assert_eq!(invariant_broken(again), invariant_broken(&first), "{again}");
}
