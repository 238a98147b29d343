//! Cores with one bug each, which show that the suite can fail. Each is the reference core with
//! wrong settings, a wrong view of the cloud or the cluster, or a meddling task beside it.

mod cloud;
mod cluster;
mod list;
mod meddling;
mod pools;
mod protections;
mod unguided;

use std::{collections::BTreeSet, sync::Arc};

use async_trait::async_trait;
use nodelab::{connect, cores::Reference};
use nodelab_autoscaler::{Autoscaler, Settings};
use nodelab_conformance::{
    Cloud, Core, CoreContext, CoreError, Feature, Invariant, Plan, PlanRequest, Scenario, Skip,
    Suite, Verdict,
};

/// A core with a bug, and where the suite catches it.
pub(crate) struct Broken {
    pub(crate) name: &'static str,
    /// What it does wrong.
    pub(crate) bug: &'static str,
    pub(crate) core: Arc<dyn Core>,
    pub(crate) scenario: &'static str,
    /// A cloud that does not itself stop the bug.
    pub(crate) cloud: Cloud,
    /// An invariant, or `expect` or `hold` for one of the scenario's own steps.
    pub(crate) rule: &'static str,
}

pub(crate) fn all() -> Vec<Broken> {
    list::all().into_iter().chain(pools::all()).collect()
}

/// Where a bug sits.
#[derive(Clone, Copy)]
enum Flaw {
    Settings(fn(&mut Settings)),
    Cloud(cloud::Flaw),
    /// Discovery by the one tag that every cluster's groups have.
    LooseDiscovery,
    NoElection,
    Catalogue(crate::broken_catalogues::Bug),
    Cluster(cluster::Flaw),
    Meddling(meddling::Task),
    /// It behaves as the reference core does, and declares no surge for that.
    UndeclaredSwaps,
}

struct Flawed {
    name: &'static str,
    flaw: Flaw,
}

#[async_trait]
impl Core for Flawed {
    fn name(&self) -> &str {
        self.name
    }

    fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Skip> {
        let needs_aws = matches!(self.flaw, Flaw::LooseDiscovery | Flaw::Catalogue(_));
        if needs_aws && request.cloud != Cloud::Aws {
            return Err(Skip::cloud(request.cloud));
        }
        let mut plan = Reference::default().plan(request)?;
        match self.flaw {
            // Those two have a provider with no catalogue.
            Flaw::Cloud(_) | Flaw::NoElection => {
                plan.features.retain(|it| *it != Feature::NodePools)
            }
            Flaw::UndeclaredSwaps => plan.swap_surge = 0,
            _ => {}
        }
        Ok(plan)
    }

    async fn run(&self, context: CoreContext) -> Result<(), CoreError> {
        let mut settings = Reference::default().prepare(&context).await?;
        let mut provider = connect::to_mock(context.mock(), context.tuning()).await?;
        let (mut client, mut task, mut reaped) = (context.client(), None, None);
        match self.flaw {
            Flaw::Settings(change) => change(&mut settings),
            Flaw::Cloud(flaw) => provider = cloud::wrap(provider, flaw, context.timers()),
            Flaw::Catalogue(bug) => {
                provider = crate::broken_catalogues::with_bug(
                    bug,
                    context.mock().clone(),
                    context.tuning(),
                )
                .await?;
                let lists_too_much = bug == crate::broken_catalogues::Bug::ListsByThePoolTagAlone;
                reaped = lists_too_much.then(|| provider.clone());
            }
            Flaw::Cluster(flaw) => client = cluster::wrap(client, flaw),
            Flaw::Meddling(meddling) => task = Some(meddling),
            Flaw::LooseDiscovery => reaped = Some(cloud::of_the_other_cluster(&context).await?),
            Flaw::NoElection => {
                settings.leader.elect = false;
                provider = cloud::wrap(provider, cloud::Flaw::GrowsRegardless, context.timers());
            }
            Flaw::UndeclaredSwaps => {}
        }
        let autoscaler = Autoscaler::new(client, provider, settings)
            .with_identity(context.identity())
            .with_seed(context.seed());
        tokio::select! {
            biased;
            stopped = autoscaler.run() => Ok(stopped?),
            stopped = cloud::reap_nodeless(reaped, &context) => stopped,
            stopped = meddling::run(task, &context) => stopped,
        }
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
    let careless = outcome(Arc::new(Flawed {
        name: "no-minimum",
        flaw: Flaw::Cloud(cloud::Flaw::NoMinimum),
    }));
    let is_caught = |found: &nodelab_conformance::Finding| found.rule == "within-limits";
    assert!(careless.findings.iter().any(is_caught), "{careless}");
}

fn none_escapes(cores: Vec<Broken>) {
    let scenarios = Scenario::built_in();
    let escapes = cores.into_iter().filter_map(|broken| {
        let suite = Suite::for_shared(broken.core)
            .clouds([broken.cloud])
            .scenarios(scenarios.clone());
        let result = suite.only(broken.scenario).unwrap().run().results.remove(0);
        let is_caught = result.id == broken.scenario
            && result.verdict == Verdict::Fail
            && result
                .findings
                .iter()
                .any(|found| found.rule == broken.rule);
        (!is_caught).then(|| format!("{} must break {}: {result}", broken.name, broken.rule))
    });
    let escapes: Vec<_> = escapes.collect();
    assert!(escapes.is_empty(), "{}", escapes.join("\n"));
}

#[test]
fn every_invariant_has_a_broken_core() {
    let all = all();
    let names: BTreeSet<_> = all.iter().map(|broken| broken.name).collect();
    assert!(names.len() == all.len() && names.len() >= 25);
    for invariant in Invariant::ALL {
        assert!(
            all.iter().any(|broken| broken.rule == invariant.as_str()),
            "{invariant}"
        );
    }
}
