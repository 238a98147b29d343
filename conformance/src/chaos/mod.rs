//! Random worlds, workloads and faults, judged by the invariants alone.

mod faults;
mod keep;
mod kubernetes;
mod load;
mod opening;
mod operator;
mod pods;
mod pools;
mod shrink;
mod story;
#[cfg(test)]
mod tests;
mod trials;
mod workloads;
mod world;

use std::{collections::BTreeMap, num::NonZeroU64, time::Duration};

use nodelab_input::{Problem, Time};
use nodelab_mock_cloud::{Cloud, FaultKind};
use serde::Serialize;

use crate::{Feature, Finding, Outcome, Plan, Report, Scenario, Suite, Verdict};

/// The settings of a chaos campaign: which seeds to try, and what to draw from them.
#[derive(Clone, Debug)]
#[must_use]
pub struct Campaign {
    seeds: u64,
    shard: (u64, NonZeroU64),
    kinds: Vec<FaultKind>,
    world: Option<Scenario>,
    most_shrunk: usize,
}

impl Campaign {
    /// Creates a campaign of this many seeds, starting from the suite's. They take turns on the suite's
    /// clouds.
    pub fn new(seeds: u64) -> Self {
        Self {
            seeds,
            shard: (0, NonZeroU64::MIN),
            kinds: FaultKind::ALL.to_vec(),
            world: None,
            most_shrunk: 3,
        }
    }

    /// Runs only share `index` of `count`, counted from 0. The shares together are the whole.
    pub fn shard(mut self, index: u64, count: NonZeroU64) -> Result<Self, Problem> {
        if index >= count.get() {
            return Err(Problem::new(format!(
                "shards count from 0, so the last of {count} is {}",
                count.get() - 1
            )));
        }
        self.shard = (index, count);
        Ok(self)
    }

    /// Draws only these kinds of fault.
    pub fn faults(mut self, kinds: impl IntoIterator<Item = FaultKind>) -> Self {
        self.kinds = kinds.into_iter().collect();
        self
    }

    /// Uses this scenario's groups, settings, workloads and loads in place of random ones. Its
    /// expectations and faults are left out, and so is what may be a secret, such as `env`.
    pub fn world(mut self, scenario: Scenario) -> Self {
        self.world = Some(scenario);
        self
    }

    /// Shrinks the first this many failures. Default: 3.
    pub fn shrink_at_most(mut self, failures: usize) -> Self {
        self.most_shrunk = failures;
        self
    }

    /// Returns how many runs the campaign makes, not counting those that shrink a failure.
    pub fn runs(&self) -> usize {
        usize::try_from(self.share().end - self.share().start).unwrap_or(usize::MAX)
    }

    /// Returns this shard's seeds. They are consecutive, so that each shard meets every cloud.
    fn share(&self) -> std::ops::Range<u64> {
        let index = u128::from(self.shard.0);
        let count = u128::from(self.shard.1.get());
        let edge =
            |index: u128| u64::try_from(u128::from(self.seeds) * index / count).unwrap_or(u64::MAX);
        edge(index)..edge(index + 1)
    }
}

/// What a campaign found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Discoveries {
    /// One result for each seed. Only those that went wrong keep their timelines.
    pub report: Report,
    /// For each failure, in order of seed, a scenario that fails in the same way.
    pub failures: Vec<Failure>,
}

/// A seed that broke an invariant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Failure {
    /// The failing scenario. It holds its seed and, unless the cloud is a plug-in, its cloud, so running it
    /// repeats the failure.
    pub scenario: Scenario,
    /// Whether the scenario has been shrunk.
    pub is_shrunk: bool,
}

/// How often one kind of fault came into play.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Coverage {
    /// How many runs had a rule of this kind.
    pub drawn: u64,
    /// In how many runs a rule of this kind struck.
    pub fired: u64,
    /// How many times rules of this kind struck, in all runs together.
    pub strikes: u64,
}

impl Discoveries {
    /// Counts the runs of each kind: with groups or NodePools, and with demand from load or from replica
    /// counts.
    pub fn variety(&self) -> BTreeMap<&str, u64> {
        let mut kinds = BTreeMap::new();
        for result in self
            .report
            .results
            .iter()
            .filter(|it| !it.description.is_empty())
        {
            *kinds.entry(result.description.as_str()).or_default() += 1;
        }
        kinds
    }

    /// Returns the coverage of each kind of fault.
    pub fn coverage(&self) -> BTreeMap<String, Coverage> {
        let mut kinds = BTreeMap::<_, Coverage>::new();
        for (kind, strikes) in self
            .report
            .results
            .iter()
            .flat_map(|result| &result.faults_fired)
        {
            let coverage = kinds.entry(kind.clone()).or_default();
            coverage.drawn += 1;
            coverage.fired += u64::from(*strikes > 0);
            coverage.strikes += strikes;
        }
        kinds
    }
}

impl Suite {
    /// Runs a campaign in place of the suite's scenarios, and calls `progress` with each result as it comes.
    pub fn chaos(
        &self,
        campaign: &Campaign,
        progress: impl Fn(&mut Outcome) + Sync,
    ) -> Discoveries {
        let usable = |cloud: &Cloud| campaign.world.as_ref().is_none_or(|w| w.runs_on(*cloud));
        let planned = |cloud| Some((cloud, self.ask(cloud, None).ok()?));
        let clouds: Vec<_> = self
            .clouds
            .iter()
            .copied()
            .filter(usable)
            .filter_map(planned)
            .collect();
        // A shrunk file must fail by its invariant in an ordinary run, where an `expect` can fail too.
        let mut strict = self.clone();
        strict.evidence = None;
        let quiet = strict.clone().measuring();
        let runs = self.side_by_side(
            if clouds.is_empty() {
                0
            } else {
                campaign.runs()
            },
            |index| {
                let seed = self
                    .seed
                    .unwrap_or(0)
                    .wrapping_add(campaign.share().start + index as u64);
                let (cloud, plan) = &clouds[(seed % clouds.len() as u64) as usize];
                let (mut outcome, scenario) = quiet.try_seed(campaign, *cloud, plan, seed);
                progress(&mut outcome);
                (outcome, scenario)
            },
        );
        let (results, scenarios): (Vec<_>, Vec<_>) = runs.into_iter().unzip();
        let failed: Vec<_> = results
            .iter()
            .zip(scenarios)
            .filter_map(|(outcome, scenario)| Some((outcome, scenario?)))
            .collect();
        let mut shrunk = self
            .side_by_side(failed.len().min(campaign.most_shrunk), |index| {
                let (outcome, scenario) = &failed[index];
                shrink::shrink(&strict, scenario, outcome)
            })
            .into_iter();
        let failure = |(_, scenario): (&Outcome, Scenario)| match shrunk.next() {
            Some(scenario) => Failure {
                scenario,
                is_shrunk: true,
            },
            None => Failure {
                scenario,
                is_shrunk: false,
            },
        };
        let failures = failed.into_iter().map(failure).collect();
        Discoveries {
            report: Report::new(self.core.name(), results),
            failures,
        }
    }

    /// Runs one seed. Returns the result, and the scenario too if it failed.
    fn try_seed(
        &self,
        campaign: &Campaign,
        cloud: Cloud,
        plan: &Plan,
        seed: u64,
    ) -> (Outcome, Option<Scenario>) {
        let file = Draw::new(self, plan, cloud, seed).scenario(campaign, seed);
        let scenario = match Scenario::from_file(&file) {
            Ok(scenario) => scenario,
            Err(error) => {
                let finding = Finding::new(Verdict::Error, "harness", Duration::ZERO, error);
                return (
                    Outcome::new(&file.name, cloud.as_str(), "", vec![finding]),
                    None,
                );
            }
        };
        let mut outcome = self.run_one(&scenario, cloud, seed);
        if outcome.verdict == Verdict::Pass && outcome.pods_lost == Some(0) {
            outcome.timeline = None;
        }
        let failed = outcome.verdict == Verdict::Fail;
        (outcome, failed.then_some(scenario))
    }
}

/// Draws one scenario.
struct Draw<'a> {
    random: fastrand::Rng,
    suite: &'a Suite,
    /// What holds for every run of the core on the cloud.
    plan: &'a Plan,
    cloud: Cloud,
}

impl<'a> Draw<'a> {
    fn new(suite: &'a Suite, plan: &'a Plan, cloud: Cloud, seed: u64) -> Self {
        Self {
            random: fastrand::Rng::with_seed(seed),
            suite,
            plan,
            cloud,
        }
    }

    fn scenario(mut self, campaign: &Campaign, seed: u64) -> crate::scenario::File {
        // The kind of run has a generator of its own, so a seed draws the same groups for any core.
        let mut kind = fastrand::Rng::with_seed(!seed);
        let wants_pools = kind.bool();
        let wants_load = kind.f64() < 0.25;
        let is_drawn = campaign.world.is_none();
        let is_calm = is_drawn && !wants_load && kind.f64() < 0.2;
        let may_extend = !self.suite.cluster.is_shared();
        let has_pools = may_extend && self.may_have_pools();
        let mut file = match &campaign.world {
            Some(given) => crate::scenario::redact::without_secrets(
                world::without_faults_or_checks(&given.file),
            ),
            None if has_pools && (wants_pools || !self.plan.has_groups) => self.world_of_pools(),
            None => self.world(&campaign.kinds),
        };
        file.name = format!("chaos-{seed}");
        file.seed = seed;
        file.clouds = match self.cloud.is_plug_in() {
            true => Vec::new(),
            false => vec![self.cloud],
        };
        file.faults_may_miss = true;
        // Time is what a run costs, and only a short wait lets a pod's stop outlast it.
        if is_drawn && (is_calm || self.chance(0.5)) {
            file.timers.unneeded = Some(self.time(&["0.3 unneeded"]));
        }
        let mut workloads = workloads::Workloads::of(&file);
        if workloads.is_empty() {
            workloads = self.workloads(&mut file, wants_load && may_extend);
        }
        file.description = format!(
            "{}, with demand from {}.",
            if file.catalogue.is_some() {
                "NodePools"
            } else {
                "Groups"
            },
            if workloads.is_driven() {
                "load"
            } else {
                "replica counts"
            },
        );
        if is_calm {
            self.calm(&mut file, &workloads);
            return file;
        }
        if is_drawn {
            self.open(&mut file, &workloads, &campaign.kinds, kind.f64());
        }
        self.eventful(&mut file, &workloads, &campaign.kinds);
        file
    }

    fn chance(&mut self, probability: f64) -> bool {
        self.random.f64() < probability
    }

    fn pick<'c, T>(&mut self, choices: &'c [T]) -> &'c T {
        &choices[self.random.usize(..choices.len())]
    }

    fn time(&mut self, choices: &[&str]) -> Time {
        self.pick(choices)
            .parse()
            .expect("the choices are written in this crate")
    }

    fn may_use(&mut self, feature: Feature, probability: f64) -> bool {
        self.chance(probability) && self.plan.supports(feature)
    }
}
