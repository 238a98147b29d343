//! What holds for every scenario that chaos draws.

use std::collections::BTreeSet;

use async_trait::async_trait;
use serde_json::json;

use super::*;
use crate::{Clock, Core, CoreContext, CoreError, PlanRequest, scenario::steps::Step};

struct Idle;

#[async_trait]
impl Core for Idle {
    fn name(&self) -> &str {
        "idle"
    }

    async fn run(&self, _context: CoreContext) -> Result<(), CoreError> {
        std::future::pending().await
    }
}

/// The scenarios of the first seeds, read back from YAML, for a core with every feature but
/// for this change.
fn drawn(campaign: &Campaign, change: fn(&mut Plan)) -> Vec<Scenario> {
    let suite = Suite::new(Idle);
    let draw = |seed: u64| {
        let cloud = Cloud::ALL[seed as usize % Cloud::ALL.len()];
        let mut plan = Plan::new(&PlanRequest::new(cloud, Clock::Virtual));
        plan.features = Feature::ALL.iter().copied().collect();
        change(&mut plan);
        let file = Draw::new(&suite, &plan, cloud, seed).scenario(campaign, seed);
        let scenario = Scenario::from_file(&file).unwrap_or_else(|it| panic!("{seed}: {it}"));
        assert!(scenario.runs_on(cloud), "{seed}");
        assert_eq!(scenario.notes(), [""; 0], "{seed}");
        scenario
    };
    (0..campaign.seeds).map(draw).collect()
}

fn text_of(scenarios: &[Scenario]) -> String {
    scenarios.iter().map(Scenario::to_yaml).collect()
}

#[test]
fn a_few_hundred_seeds_draw_every_kind_of_thing() {
    let text = text_of(&drawn(&Campaign::new(300), |_| {}));
    let things = "broken-watch pods/eviction preStop stops-in PreferNoSchedule unschedulable \
        scale-down-disabled StatefulSet kube-system hostPort schedulingGates Succeeded \
        persistentVolumeClaim podAntiAffinity initContainers squat KubeletNotReady tolerant";
    for thing in things.split_whitespace() {
        assert!(text.contains(thing), "{thing}");
    }
}

#[test]
fn a_core_meets_only_what_it_declares() {
    let scenarios = drawn(&Campaign::new(150), |plan| {
        plan.features.clear();
        plan.has_own_credentials = true;
        plan.removes_empty_nodes = false;
    });
    for scenario in &scenarios {
        assert_eq!(scenario.features(), BTreeSet::new());
        assert!(!scenario.file.all_faults().any(|it| it.strikes_kubernetes()));
    }
    let text = text_of(&scenarios);
    let things = "hostPort podAntiAffinity persistentVolumeClaim emptyDir DaemonSet \
        cluster-autoscaler.kubernetes.io expect";
    for thing in things.split_whitespace() {
        assert!(!text.contains(thing), "{thing}");
    }
}

#[test]
fn only_the_chosen_kinds_of_fault_are_drawn() {
    for kind in [FaultKind::Stockout, FaultKind::BrokenWatch] {
        let scenarios = drawn(&Campaign::new(60).faults([kind]), |_| {});
        let faults = scenarios.iter().flat_map(|it| it.file.all_faults());
        let kinds: BTreeSet<_> = faults.map(|fault| fault.kind).collect();
        assert_eq!(kinds, [kind].into());
    }
}

#[test]
fn a_pod_that_tolerates_everything_meets_no_fault_and_no_change() {
    let all = json!([{"operator": "Exists"}]);
    let is_tolerant =
        |step: &Step| matches!(step, Step::Deploy(it) if it.spec.get("tolerations") == Some(&all));
    let mut scenarios = drawn(&Campaign::new(200), |_| {});
    scenarios.retain(|it| it.file.all_steps().any(|(.., step)| is_tolerant(step)));
    assert!(!scenarios.is_empty());
    for Scenario { file, .. } in scenarios {
        assert_eq!(file.all_faults().count(), 0, "{}", file.name);
        assert!(matches!(file.steps[..], [Step::Wait(_)]), "{}", file.name);
    }
}
