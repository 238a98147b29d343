//! The core suite against the reference core.

use nodelab::cores::Reference;
use nodelab_conformance::{Cloud, ClusterChoice, Feature, Scenario, Suite, Verdict};
use nodelab_testing::outside_program;
use serde_json::Value;

/// One scenario for each of the things that go wrong most often.
const ESSENTIALS: &str = "{grow-and-shrink,registration-timeout,spot-fallback,quota-exhaustion,throttling,slow-boot,\
    missing-provider-id,budget-blocks-scale-down,ownerless-pod-blocks-scale-down}";

/// What Karpenter has and the reference core does not.
const LACKING: [Feature; 3] = [Feature::Interruptions, Feature::Drift, Feature::NodeClasses];

fn passes_everything_that_can_happen_on(cloud: Cloud) {
    let report = Suite::new(Reference::default()).clouds([cloud]).run();
    report.assert_passed();
    let possible = Scenario::built_in()
        .iter()
        .filter(|scenario| scenario.runs_on(cloud))
        .filter(|scenario| scenario.features().iter().all(|it| !LACKING.contains(it)))
        .count();
    assert_eq!(report.count(Verdict::Pass), possible);
}

#[test]
fn the_reference_core_passes_on_aws() {
    passes_everything_that_can_happen_on(Cloud::Aws);
}

#[test]
fn the_reference_core_passes_on_azure() {
    passes_everything_that_can_happen_on(Cloud::Azure);
}

#[test]
fn the_reference_core_passes_on_gce() {
    passes_everything_that_can_happen_on(Cloud::Gce);
}

#[test]
fn the_reference_core_passes_on_cluster_api() {
    passes_everything_that_can_happen_on(Cloud::ClusterApi);
}

#[test]
fn the_essentials_pass_on_a_real_control_plane() {
    if outside_program("NODELAB_CONTROL_PLANE").is_some() {
        let report = Suite::new(Reference::default())
            .cluster(ClusterChoice::Local)
            .only(ESSENTIALS)
            .unwrap()
            .run();
        report.assert_passed();
        assert_eq!(report.count(Verdict::Pass), 9);
    }
}

#[test]
fn node_pools_work_on_a_real_control_plane() {
    if outside_program("NODELAB_CONTROL_PLANE").is_some() {
        let suite = Suite::new(Reference::default()).cluster(ClusterChoice::Local);
        let report = suite.only("cheapest-machine-that-fits").unwrap().run();
        assert_eq!(report.count(Verdict::Pass), 1, "{report}");
    }
}

#[test]
fn each_condition_on_a_pool_can_fail() {
    let text = "version: 1
catalogue: {machines: [m5a.large], instances: [{pool: a, machine: m5a.large}]}
steps:
  - expect:
      pools: {a: {instances: 2, ready: 2, launched: 1, terminated: 1, peak: 2, tainted: 1, spot: 1, machines: {m5a.large: 0}, cost: ..0.08}}
      within: 0s
";
    let scenario = Scenario::parse("falsified", text).unwrap();
    let report = Suite::new(Reference::default()).scenarios([scenario]).run();
    let said = "a instances is 1, expected 2; a ready is 1, expected 2; a launched is 0, expected 1; \
        a terminated is 0, expected 1; a peak is 1, expected 2; a tainted is 0, expected 1; \
        a spot is 0, expected 1; a m5a.large is 1, expected 0; a cost is 0.086, expected 0..0.08";
    assert!(report.to_string().contains(said), "{report}");

    let misspelt =
        Scenario::parse("misspelt", &text.replace("m5a.large: 0", "m5a.lrage: 0")).unwrap();
    let error = misspelt
        .world(Cloud::Aws, Default::default())
        .unwrap_err()
        .to_string();
    assert!(
        error.starts_with("misspelt:5:") && error.contains("no machine type"),
        "{error}"
    );
}

#[test]
fn every_expectation_of_the_essentials_fails_when_it_is_made_false() {
    let mut falsified = Vec::new();
    for scenario in Scenario::built_in()
        .iter()
        .filter(|scenario| ESSENTIALS.contains(scenario.name()))
    {
        let file: Value = serde_saphyr::from_str(&scenario.to_yaml()).unwrap();
        for (index, step) in file["steps"].as_array().unwrap().iter().enumerate() {
            let Some(kind) = ["expect", "hold"]
                .into_iter()
                .find(|kind| step[kind].is_object())
            else {
                continue;
            };
            let mut file = file.clone();
            file["name"] = format!("{kind} step {}: {}", index + 1, scenario.name()).into();
            file["steps"][index][kind]["total"]["launched"] = 9.into();
            falsified.push(Scenario::parse("falsified", &file.to_string()).unwrap());
        }
    }
    assert!(falsified.len() > 18);
    for result in Suite::new(Reference::default())
        .scenarios(falsified)
        .run()
        .results
    {
        let [finding] = &result.findings[..] else {
            panic!("{result}")
        };
        let (place, _) = finding.message.split_once(':').unwrap();
        assert_eq!(result.verdict, Verdict::Fail, "{result}");
        assert!(
            result.id.starts_with(&format!("{} {place}:", finding.rule)),
            "{result}"
        );
        assert!(finding.message.ends_with("expected 9"), "{result}");
    }
}

#[test]
fn the_victim_of_anothers_resize_is_not_laid_on_a_delete_just_after() {
    let text = "version: 1
groups: [{name: lab, machine: {cpu: 8, memory: 32Gi}, min: 2, max: 5}]
setup: [deploy: {name: web, replicas: 2, requests: {cpu: 5}}]
steps:
  - fault: {kind: external-resize, by: 2}
  - fault: {kind: external-resize, afterCall: read, beforeCall: delete, by: -1}
  - wait: unneeded + 4 boot
";
    let suite = Suite::new(Reference::default()).clouds(Cloud::ALL.iter().copied());
    let scenario = Scenario::parse("resized", text).unwrap();
    suite.scenarios([scenario]).run().assert_passed();
}
