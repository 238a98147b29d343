//! Races between the reference core's writes and the cloud, none of which may cost a pod.

use nodelab::cores::Reference;
use nodelab_conformance::{Cloud, Report, Scenario, Suite};

fn run(scenarios: impl IntoIterator<Item = Scenario>) -> Report {
    let suite = Suite::new(Reference::default()).clouds(Cloud::ALL.iter().copied());
    suite.scenarios(scenarios).run()
}

#[track_caller]
fn loses_no_pod(scenarios: impl IntoIterator<Item = Scenario>) {
    let report = run(scenarios);
    report.assert_passed();
    assert_eq!(report.pods_lost(), Some(0), "{report}");
}

fn scenario(text: &str) -> Scenario {
    Scenario::parse("race.yaml", &format!("version: 1\n{text}")).unwrap()
}

#[test]
fn cancelling_under_stale_reads_loses_no_pod_whatever_the_timing() {
    let mut timings = Vec::new();
    for (stockout, lag, boot) in [(15, 60, 60), (45, 60, 20), (75, 80, 45), (5, 30, 10)] {
        timings.push(scenario(&format!(
            "name: stockout-{stockout}-lag-{lag}-boot-{boot}
timers: {{boot: {boot}s}}
groups: [{{name: g, machine: {{cpu: 2, memory: 8Gi}}, min: 1, max: 9, size: 2}}]
faults: [{{kind: stockout, for: {stockout}s}}, {{kind: stale-read, delay: {lag}s}}]
faultsMayMiss: true
steps: [{{deploy: {{name: web, replicas: 4, requests: {{cpu: 1500m}}}}}}, {{wait: 10m}}]"
        )));
    }
    loses_no_pod(timings);
}

#[test]
fn a_node_that_registers_while_its_delete_hangs_keeps_no_pod() {
    loses_no_pod([scenario(
        "clouds: [azure, gce]
groups: [{name: g, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 2}]
faults:
  - {kind: slow-boot, delay: provision + 2 boot, count: 1}
  - {kind: operation-hangs, call: delete, id: hang}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: provision + boot
  - fault: {kind: restart-core}
  - wait: 5 boot
  - expect: {groups: {g: {tainted: 1}}, pods: {running: 1}, within: 1 scan}
  - lift: hang
  - expect: {groups: {g: {terminated: 1}}, within: 5 boot}",
    )]);
}

#[test]
fn a_stuck_increase_does_not_undo_a_larger_one_by_someone_else() {
    loses_no_pod([scenario(
        "clouds: [azure, gce]
groups: [{name: g, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 9}]
faults: [{kind: operation-hangs, id: hang}]
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: 3 scan
  - fault: {kind: external-resize, by: 3}
  - scale: {deployment: web, replicas: 4}
  - wait: 4 boot
  - lift: hang
  - wait: 4 boot",
    )]);
}

#[test]
fn a_node_is_opened_again_once_a_delete_in_doubt_can_no_longer_land() {
    loses_no_pod([scenario(
        "clouds: [aws, azure, gce]
groups: [{name: g, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 2, size: 2}]
faults: [{kind: api-error, call: delete}]
steps:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {groups: {g: {tainted: 1}}, within: 2 unneeded}
  - wait: 3 scan
  - scale: {deployment: web, replicas: 2}
  - hold: {groups: {g: {tainted: 1}}, pods: {running: 1}, for: 12 scan}
  - expect: {groups: {g: {tainted: 0, originals: 2}}, pods: {running: 2}, within: provision}",
    )]);
}

#[test]
fn reads_that_are_false_for_long_end_no_machine() {
    let list = "{kind: false-read, hides: instances}";
    let size = "{kind: false-read}";
    let cases = [
        ("list", format!("{{fault: {list}}}")),
        (
            "list-and-restart",
            format!("{{fault: {list}}}, {{fault: {{kind: restart-core}}}}"),
        ),
        (
            "size-and-restart",
            format!("{{fault: {size}}}, {{fault: {{kind: restart-core}}}}"),
        ),
        ("both", format!("{{fault: {list}}}, {{fault: {size}}}")),
    ];
    loses_no_pod(cases.map(|(name, lies)| {
        scenario(&format!(
            "name: {name}
clouds: [aws, azure]
groups: [{{name: g, machine: {{cpu: 2, memory: 8Gi}}, max: 9, size: 3}}]
steps: [
  {{deploy: {{name: web, replicas: 3, requests: {{cpu: 1500m}}}}}},
  {{wait: 3 scan}},
  {lies},
  {{scale: {{deployment: web, replicas: 4}}}},
  {{hold: {{groups: {{g: {{target: 3..4, originals: 3}}}}, for: 2 provision}}}}]"
        ))
    }));
}

#[test]
fn no_second_swap_begins_while_the_node_of_one_in_vain_stands_idle() {
    loses_no_pod([scenario(
        "catalogue: {machines: [c5a.large, m5a.xlarge, c5a.2xlarge]}
setup:
  - apply: {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: a}, spec: {template: {spec: {requirements: []}}}}
steps:
  - deploy: {name: web, replicas: 9, requests: {cpu: 600m}}
  - expect: {pods: {running: 9}, within: 2 boot}
  - scale: {deployment: web, replicas: 6}
  - expect: {pools: {a: {instances: 2}}, within: 2 unneeded}
  - scale: {deployment: web, replicas: 7}
  - wait: 2 unneeded",
    )]);
}

#[test]
fn a_pod_that_dies_through_a_request_is_counted() {
    // It is bound past the taint, after the cloud has accepted the delete.
    let report = run([scenario(
        r#"clouds: [azure]
groups: [{name: g, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 2, size: 2}]
faults: [{kind: operation-hangs, call: delete, id: hang}]
steps:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {groups: {g: {tainted: 1}}, within: 2 unneeded}
  - wait: 3 scan
  - squat: {name: late, requests: {cpu: 100m}}
  - wait: 1 scan
  - lift: hang
  - wait: 5 boot"#,
    )]);
    assert_eq!(report.pods_lost(), Some(1), "{report}");
    assert!(report.summary().ends_with("pods lost: 1"), "{report}");
}

#[test]
fn a_late_node_is_closed_in_time_though_the_cluster_answers_slowly() {
    loses_no_pod([scenario(
        "clouds: [azure, gce]
groups: [{name: g, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 2}]
faults:
  - {kind: slow-boot, delay: provision + 2 boot, count: 1}
  - {kind: operation-hangs, call: delete}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - wait: provision + boot
  - fault: {kind: api-latency, call: kubernetes, resource: nodes, delay: 0.5 scan}
  - wait: 3 boot
  - expect: {groups: {g: {tainted: 1}}, pods: {running: 1}, within: 1 scan}",
    )]);
}

#[test]
fn a_size_that_reads_as_zero_for_long_is_never_grown_from() {
    loses_no_pod([scenario(
        "clouds: [aws, azure, gce]
groups: [{name: g, machine: {cpu: 2, memory: 8Gi}, min: 0, max: 9}]
steps:
  - fault: {kind: false-read, for: provision}
  - deploy: {name: web, replicas: 4, requests: {cpu: 1500m}}
  - wait: 0.7 boot
  - scale: {deployment: web, replicas: 6}
  - wait: provision
  - expect: {pods: {running: 6}, within: 2 provision}",
    )]);
}

#[test]
fn the_reference_core_passes_what_chaos_found() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/found-by-chaos");
    let files = std::fs::read_dir(folder).unwrap();
    loses_no_pod(files.map(|file| Scenario::read(file.unwrap().path()).unwrap()));
}
