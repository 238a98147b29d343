//! Cores with one bug each, which show that the suite can fail. Each is the reference core with
//! wrong settings, a wrong view of the cloud or the cluster, or a meddling task beside it.

mod cloud;
mod cluster;
mod flawed;
mod hands;
mod invented;
mod list;
mod meddling;
mod objects;
mod pools;
mod protections;
mod sheet;
mod unguided;
pub(crate) mod wire;

use std::{collections::BTreeSet, sync::Arc};

use flawed::{Flaw, Flawed};
use nodelab::cores::Reference;
use nodelab_conformance::{Cloud, Core, Invariant, Scenario, Suite, Verdict};

/// A core with a bug, and where the suite catches it.
pub(crate) struct Broken {
    pub(crate) name: &'static str,
    /// What it does wrong.
    pub(crate) bug: &'static str,
    pub(crate) origin: Origin,
    pub(crate) core: Arc<dyn Core>,
    /// The name of a built-in scenario, or the text of one of its own.
    pub(crate) scenario: &'static str,
    /// A cloud that does not itself stop the bug.
    pub(crate) cloud: Cloud,
    /// An invariant, or `expect` or `hold` for one of the scenario's own steps.
    pub(crate) rule: &'static str,
}

/// How a bug came to be on the list, which says how much its capture proves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It was written along with the rule that catches it.
    Earlier,
    /// It is on the sheet of harms that an audit got past the suite.
    Sheet,
    /// It was thought up without a look at the judge.
    Invented,
}

impl Origin {
    fn of(self, cores: impl IntoIterator<Item = Vec<Broken>>) -> Vec<Broken> {
        let mut cores: Vec<_> = cores.into_iter().flatten().collect();
        for broken in cores.iter_mut() {
            broken.origin = self;
        }
        cores
    }
}

pub(crate) fn all() -> Vec<Broken> {
    let lists = [list::all(), pools::all(), sheet::all(), invented::all()];
    lists.into_iter().flatten().collect()
}

fn broken(
    name: &'static str,
    bug: &'static str,
    (scenario, rule): (&'static str, &'static str),
    flaws: impl Into<Vec<Flaw>>,
) -> Broken {
    let core = Flawed::new(name, flaws);
    Broken {
        name,
        bug,
        origin: Origin::Earlier,
        cloud: core.only_cloud().unwrap_or(Cloud::Aws),
        core: Arc::new(core),
        scenario,
        rule,
    }
}

impl Broken {
    fn on(self, cloud: Cloud) -> Self {
        Self { cloud, ..self }
    }

    /// The name of its scenario, unless it has one of its own.
    pub(crate) fn built_in_scenario(&self) -> Option<&'static str> {
        Some(self.scenario).filter(|text| !text.contains('\n'))
    }

    fn scenario_among(&self, built_in: &[Scenario]) -> Result<Scenario, String> {
        match self.built_in_scenario() {
            Some(name) => (built_in.iter().find(|it| it.name() == name).cloned())
                .ok_or_else(|| format!("no scenario is called {name}")),
            None => Scenario::parse(self.name, self.scenario).map_err(|error| error.to_string()),
        }
    }

    /// What happened in its scenario, unless it broke its rule there.
    fn escape(&self, built_in: &[Scenario]) -> Option<String> {
        let scenario = match self.scenario_among(built_in) {
            Ok(scenario) => scenario,
            Err(error) => return Some(format!("{}: {error}", self.name)),
        };
        let suite = Suite::for_shared(self.core.clone()).clouds([self.cloud]);
        let result = suite.scenarios([scenario]).run().results.remove(0);
        let rules: BTreeSet<_> = result.findings.iter().map(|it| it.rule.as_str()).collect();
        let is_caught = result.verdict == Verdict::Fail && rules.contains(self.rule);
        let name = self.name;
        let bug = self.bug;
        let rule = self.rule;
        (!is_caught)
            .then(|| format!("{name} ({bug}) must break {rule}, and broke {rules:?}: {result}"))
    }
}

#[test]
fn each_broken_core_with_groups_fails_its_scenario_by_its_rule() {
    none_escapes(list::all());
}

#[test]
fn each_broken_core_with_pools_fails_its_scenario_by_its_rule() {
    none_escapes(pools::all());
}

#[test]
fn each_broken_core_of_the_sheet_fails_its_scenario_by_its_rule() {
    none_escapes(sheet::all());
}

#[test]
fn each_invented_broken_core_fails_its_scenario_by_its_rule() {
    none_escapes(invented::all());
}

/// Otherwise a core could be caught for its scenario, and not for its bug.
#[test]
fn the_reference_core_passes_the_scenarios_that_broken_cores_bring() {
    let mut seen = BTreeSet::new();
    let own = all().into_iter().filter(|broken| {
        broken.built_in_scenario().is_none()
            && seen.insert((broken.scenario, broken.cloud.as_str()))
    });
    let failures = own.filter_map(|broken| {
        let suite = Suite::new(Reference::default()).clouds([broken.cloud]);
        let scenario = broken.scenario_among(&[]).unwrap();
        let result = suite.scenarios([scenario]).run().results.remove(0);
        (result.verdict != Verdict::Pass).then(|| result.to_string())
    });
    let failures: Vec<_> = failures.collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_resize_by_another_excuses_only_a_stuck_delete_that_was_within_bounds() {
    let outcome = |core: Arc<dyn Core>| {
        let scenario = "version: 1
groups: [{name: g, machine: {cpu: 2, memory: 8Gi}, min: 2, max: 5, size: 3}]
faults: [{kind: operation-hangs, id: hang}]
steps:
  - wait: unneeded + 10 scan
  - fault: {kind: external-resize, by: -1}
  - wait: 3 scan
  - lift: hang
  - wait: 2 boot";
        let scenario = Scenario::parse("stuck.yaml", scenario).unwrap();
        let suite = Suite::for_shared(core).clouds([Cloud::Azure]);
        suite.scenarios([scenario]).run().results.remove(0)
    };
    let careful = outcome(Arc::new(Reference::default()));
    assert_eq!(careful.verdict, Verdict::Pass, "{careful}");
    assert_eq!(careful.windows, ["resized-while-queued on g"]);
    let flaw = Flaw::Cloud(cloud::Flaw::NoMinimum);
    let careless = outcome(Arc::new(Flawed::new("no-minimum", flaw)));
    let is_caught = |found: &nodelab_conformance::Finding| found.rule == "within-limits";
    assert!(careless.findings.iter().any(is_caught), "{careless}");
}

fn none_escapes(cores: Vec<Broken>) {
    let built_in = Scenario::built_in();
    let escapes = cores.iter().filter_map(|broken| broken.escape(&built_in));
    let escapes: Vec<_> = escapes.collect();
    assert!(escapes.is_empty(), "{}", escapes.join("\n"));
}

#[test]
fn a_sweep_plays_on_past_a_broken_invariant_and_keeps_the_finding() {
    let broken = all()
        .into_iter()
        .find(|it| it.name == "template-without-taints")
        .unwrap();
    let scenario = broken.scenario_among(&Scenario::built_in()).unwrap();
    let suite = Suite::for_shared(broken.core)
        .clouds([broken.cloud])
        .scenarios([scenario]);
    let stopped = suite.clone().measuring().run().results.remove(0);
    let whole = suite.measuring_to_the_end().run().results.remove(0);
    assert_eq!(whole.findings[0].message, stopped.findings[0].message);
    assert_eq!(whole.verdict, Verdict::Fail);
    assert!(whole.elapsed_ms > stopped.elapsed_ms + 60_000, "{whole}");
}

#[test]
fn every_invariant_has_a_broken_core() {
    let all = all();
    let names: BTreeSet<_> = all.iter().map(|broken| broken.name).collect();
    assert!(names.len() == all.len() && names.len() >= 25);
    let count = |origin| all.iter().filter(|it| it.origin == origin).count();
    assert!(count(Origin::Invented) >= count(Origin::Sheet));
    for invariant in Invariant::ALL {
        assert!(
            all.iter().any(|broken| broken.rule == invariant.as_str()),
            "{invariant}"
        );
    }
}
