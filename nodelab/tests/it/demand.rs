//! Load and workload autoscalers in whole scenarios.

use nodelab::cores::Reference;
use nodelab_conformance::{ClusterChoice, Scenario, Suite, Verdict};
use nodelab_testing::outside_program;

#[test]
fn the_timeline_follows_a_spike_until_it_is_served() {
    let suite = Suite::new(Reference::default())
        .only("hpa-spike-waits-for-nodes")
        .unwrap();
    let report = suite.run();
    let again = suite.run();
    report.assert_passed();
    assert_eq!(report.results[0].timeline, again.results[0].timeline);
    let api = &report.results[0].timeline.as_ref().unwrap().loads["api"];

    let mut replicas: Vec<_> = api.samples.iter().map(|sample| sample.replicas).collect();
    replicas.dedup();
    assert_eq!(replicas, [20, 40, 60, 20]);

    // The load comes at 51 s and the autoscaler looks every 15 s. A node takes a minute.
    let spike = api.spike.unwrap();
    assert_eq!(
        (spike.at_ms / 1000, spike.reaction_ms.div_ceil(1000)),
        (51, 9)
    );
    assert!(
        (60_000..65_000).contains(&(spike.stages.launch_ms + spike.stages.boot_ms)),
        "{spike:?}"
    );

    // Twenty pods serve 2000 of the 3000, so 1000 go unserved for each second.
    assert!(
        (api.unserved / spike.total_ms() as f64 - 1.0).abs() < 0.02,
        "{} in {spike:?}",
        api.unserved
    );
}

#[test]
fn resizing_a_protected_pod_is_not_held_against_the_core() {
    let text = r#"
version: 1
groups: [{name: lab, machine: {cpu: 4, memory: 16Gi}, min: 1, max: 1, size: 1}]
steps:
  - deploy:
      {name: db, replicas: 2, requests: {cpu: 100m}, annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: "false"}}
  - load: {workload: db, wave: {low: 2, high: 2.02, period: 1h}}
  - apply:
      apiVersion: autoscaling.k8s.io/v1
      kind: VerticalPodAutoscaler
      metadata: {name: db}
      spec: {targetRef: {apiVersion: apps/v1, kind: Deployment, name: db}}
  - expect: {pods: {running: 2, resized: 2, evicted: 0}, within: 5m}
"#;
    let scenario = Scenario::parse("protected", text).unwrap();
    Suite::new(Reference::default())
        .scenarios([scenario])
        .run()
        .assert_passed();
}

#[test]
fn the_real_autoscaler_answers_a_spike() {
    if outside_program("NODELAB_CONTROL_PLANE").is_some() {
        let suite = Suite::new(Reference::default()).cluster(ClusterChoice::Local);
        let report = suite.only("hpa-spike-during-stockout").unwrap().run();
        report.assert_passed();
        assert_eq!(report.count(Verdict::Pass), 1);
    }
}
