//! Outcomes, sweeps and comparisons give the right answer.

use serde_json::{Value, json};

use crate::common::{Ended, Folder, RunningMock, nodelab};

const GROWTH: &str = "groups: [{name: web, machine: m5.large, min: 1, max: 5}]
steps:
  - deploy: {name: api, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: 3 provision}
";
const SLOW_TENTH: &str = "timers: {boot: 2m}
groups: [{name: web, machine: m6i.xlarge, min: 1, max: 40}]
faults: [{kind: slow-boot, delay: 12m, probability: 0.1}]
steps:
  - deploy: {name: api, replicas: 11, requests: {cpu: 3}}
  - expect: {pods: {running: 11}, within: 2h}
";

/// Runs a command on a scenario, which is given without its version.
fn on(command: &str, scenario: &str, args: &[&str]) -> Ended {
    let folder = Folder::new();
    nodelab(
        &[
            &[
                command,
                &folder.write("s.yaml", format!("version: 1\n{scenario}")),
            ],
            args,
        ]
        .concat(),
    )
}

fn result(scenario: &str, args: &[&str]) -> Value {
    on("run", scenario, &[args, &["--json"]].concat())
        .exits(0)
        .json()["results"][0]
        .take()
}

fn rows(scenario: &str, args: &[&str]) -> Vec<Value> {
    serde_json::from_value(
        on("sweep", scenario, &[args, &["--json"]].concat())
            .exits(0)
            .json(),
    )
    .unwrap()
}

/// Compares two runs of a scenario, each with arguments of its own.
fn compare(runs: [(&str, &[&str]); 2]) -> String {
    let folder = Folder::new();
    let [before, after] = [0, 1].map(|side| {
        let report = folder.path(&side.to_string());
        let (scenario, args) = runs[side];
        on("run", scenario, &[args, &["--report", &report]].concat()).exits(0);
        report
    });
    nodelab(&["compare", &before, &after]).exits(0).stdout
}

#[test]
fn compare_sees_cost() {
    let scenario = "groups: [{name: web, machine: m6i.2xlarge, min: 1, max: 40}]
steps:
  - deploy: {name: api, replicas: 20, requests: {cpu: 7}}
  - wait: 10m
  - scale: {deployment: api, replicas: 1}
  - wait: 1h";
    let said = compare([
        (scenario, &[]),
        (scenario, &["--core-flag=--scale-down-enabled=false"]),
    ]);
    assert!(
        said.contains("cost went from $2.") && said.contains(" to $8."),
        "{said}"
    );
}

#[test]
fn compare_tells_a_change_from_the_noise_between_seeds() {
    let drawn = |boot: &str| format!("timers: {{boot: {boot}}}\n{GROWTH}");
    let quick = drawn("1m..5m");
    let slow = drawn("8m..12m");
    let first: &[&str] = &["--seeds=5"];
    let said = compare([(&quick, first), (&quick, &["--seeds=5", "--seed=10"])]);
    assert!(
        said.starts_with("no differences\nwithin the noise between seeds: "),
        "{said}"
    );
    let said = compare([(&quick, first), (&slow, &["--seeds=5", "--seed=10"])]);
    assert!(
        said.contains("the longest wait went from") && said.contains("differences: 1"),
        "{said}"
    );
}

#[test]
fn the_price_expander_takes_the_cheapest_group_with_every_seed() {
    let scenario = "groups:
  - {name: dear, machine: r7i.xlarge, max: 20}
  - {name: cheap, machine: c6a.xlarge, max: 20}
  - {name: spot, machine: m5.xlarge, max: 20, spot: true}
steps:
  - deploy: {name: api, replicas: 10, requests: {cpu: 3, memory: 2Gi}}
  - wait: 5m";
    let report = on(
        "run",
        scenario,
        &["--core-flag=--expander=price", "--seeds=4", "--json"],
    )
    .exits(0)
    .json();
    for result in report["results"].as_array().unwrap() {
        assert_eq!(
            Vec::from_iter(result["outcome"]["costByGroup"].as_object().unwrap().keys()),
            ["spot"]
        );
    }
}

#[test]
fn a_fixed_time_is_productions_at_any_time_scale() {
    let scenario = format!("faults: [{{kind: slow-boot, delay: 12m, count: 1}}]\n{GROWTH}");
    let waited = result(&scenario, &["--clock=wall", "--time-scale=60"])["outcome"]["waitSeconds"]
        ["max"]
        .take();
    // Were it twelve minutes on the wall clock, the step would have failed long before.
    assert!(waited.as_u64() >= Some(720), "{waited}");
}

#[test]
fn a_fault_stays_where_it_is_when_its_timer_is_swept() {
    let scenario =
        format!("faults: [{{kind: slow-boot, delay: 0.8 provision, count: 1}}]\n{GROWTH}");
    for axis in [
        "--vary=--max-node-provision-time=15m,30m",
        "--vary=provision=15m,30m",
    ] {
        let minutes = rows(&scenario, &[axis])
            .into_iter()
            .map(|row| row["waitSeconds"]["max"].as_u64().unwrap() / 60);
        assert_eq!(Vec::from_iter(minutes), [12, 12]);
    }
}

#[test]
fn seeds_show_that_a_timeout_just_below_the_slow_boots_is_the_worst() {
    let axis = "--vary=--max-node-provision-time=5m,10m,15m";
    let rows = rows(SLOW_TENTH, &[axis, "--seeds=8"]);
    let [short, middle, long] =
        [0, 1, 2].map(|row| rows[row]["waitSeconds"]["p95"].as_u64().unwrap());
    assert!(middle > short && middle > long, "{rows:?}");
    assert_eq!(
        (&rows[0]["runs"], &rows[0]["waitSeconds"]["p50"]),
        (&json!(8), &rows[2]["waitSeconds"]["p50"])
    );
    assert!(
        on("sweep", SLOW_TENTH, &[axis])
            .exits(0)
            .stderr
            .contains("add --seeds")
    );
}

#[test]
fn a_distribution_is_drawn_for_each_boot_and_refused_where_it_would_not_be() {
    let many = GROWTH.replace("max: 5", "max: 40").replace(": 2", ": 30");
    let outcome =
        result(&format!("timers: {{boot: median 2m p95 6m}}\n{many}"), &[])["outcome"].take();
    assert!(
        outcome["waits"].as_object().unwrap().len() > 20,
        "{outcome}"
    );
    for (part, cause) in [
        ("timers: {scan: 5s..20s}", "only the timer `boot`"),
        ("timers: {boot: 5m..1m}", "the shorter time first"),
        (
            "faults: [{kind: api-latency, delay: 1s..5s}]",
            "one time, for a fault on an API",
        ),
    ] {
        let said = on("run", &format!("{part}\n{GROWTH}"), &[]).exits(2).stderr;
        assert!(said.contains("s.yaml:2:") && said.contains(cause), "{said}");
    }
}

#[test]
fn a_replacement_after_a_preemption_is_in_the_timeline() {
    let scenario = "groups: [{name: web, machine: m6i.large, min: 6, max: 12, zones: [a, b, c], aws: {suspended: [AZRebalance]}}]
steps:
  - deploy: {name: api, replicas: 6, requests: {cpu: 1500m}}
  - wait: 1m
  - fault: {kind: stockout, zone: b, for: 1h}
  - fault: {kind: preempt, zone: b, count: 2}
  - wait: 5m";
    let result = result(scenario, &[]);
    let moments = result["timeline"]["moments"].as_array().unwrap().iter();
    let created: u64 = moments
        .filter(|it| it["what"] == "is creating")
        .filter_map(|it| it["count"].as_u64())
        .sum();
    assert_eq!((created, &result["outcome"]["podsLost"]), (2, &json!(2)));
}

#[test]
fn an_operators_pod_comes_back_until_a_step_deletes_it() {
    let scenario = "groups: [{name: web, machine: m6i.2xlarge, size: 1, max: 10}]
setup:
  - apply: &pod
      apiVersion: v1
      kind: Pod
      metadata: {name: kafka-0, ownerReferences: [{apiVersion: core.strimzi.io/v1beta2, kind: StrimziPodSet, name: kafka, uid: a1, controller: true}]}
      spec: {nodeName: elsewhere, containers: [{name: a, image: a, resources: {requests: {cpu: 5}}}]}
steps:
  - expect: {pods: {running: 1}, within: 1m}
  - fault: {kind: preempt}
  - expect: {pods: {running: 0}, within: 1m}
  - expect: {pods: {running: 1}, within: 20m}
  - delete: *pod
  - wait: 1m
  - hold: {pods: {running: 0, pending: 0}, for: 2m}";
    on("run", scenario, &[]).exits(0);
}

#[test]
fn a_workload_that_never_ran_is_named_with_the_reasons() {
    let scenario = "groups:
  - {name: small, machine: m5.large, min: 1, max: 5}
  - {name: full, machine: m5.4xlarge, max: 0}
steps:
  - deploy: {name: big, replicas: 3, requests: {cpu: 8}}
  - wait: 5m";
    let said = on("run", scenario, &[]).exits(0).stdout;
    for part in [
        "default/big never ran",
        "1 Insufficient cpu",
        "small: insufficient cpu: needs 8",
        "full: it is at its maximum of 0",
    ] {
        assert!(said.contains(part), "{part}: {said}");
    }
    let failing = scenario.replace("wait: 5m", "expect: {pods: {pending: 0}, within: 5m}");
    let said = on("run", &failing, &[]).exits(1).stdout;
    assert!(
        said.contains("pods pending is 3") && said.contains("Of big-"),
        "{said}"
    );
}

#[test]
fn the_terminal_gives_the_outcome_and_a_condition_can_assert_on_each_figure() {
    let scenario = |limits: &str| {
        format!(
            "groups: [{{name: web, machine: m5.large, min: 2, max: 5}}]
setup:
  - deploy: {{name: api, replicas: 2, requests: {{cpu: 1500m}}}}
  - wait: 1h
steps:
  - load: {{workload: api, level: 4}}
  - fault: {{kind: preempt}}
  - wait: 1h
  - expect: {{outcome: {{{limits}}}, within: 0s}}"
        )
    };
    let met = "cost: 0.18..0.2, costByGroup: {web: ..0.2}, longestWait: ..2m, p95Wait: ..2m, unservedPercent: 25..26, evictions: 0, podsLost: 1";
    let said = on("run", &scenario(met), &[]).exits(0).stdout;
    for line in [
        "cost: $0.19 in 1h",
        "(web $0.19)",
        "longest wait: 59s (in api;",
        "load unserved: up to 25.",
        "evictions: 0",
        "pods lost with their node: 1",
    ] {
        assert!(said.contains(line), "{line}: {said}");
    }
    let missed = "cost: ..0.1, costByGroup: {web: 1..}, longestWait: ..30s, p95Wait: ..30s, unservedPercent: ..1, evictions: 1.., podsLost: 0";
    let said = on("run", &scenario(missed), &[]).exits(1).stdout;
    assert_eq!(said.matches(", expected ").count(), 7, "{said}");
}

#[test]
fn a_hold_on_cost_breaks_while_nothing_changes() {
    let scenario = format!("{GROWTH}  - hold: {{outcome: {{cost: ..0.1}}, for: 1h}}");
    assert!(
        on("run", &scenario, &[])
            .exits(1)
            .stdout
            .contains("cost is 0.1")
    );
}

#[test]
fn a_sweep_marks_a_fault_that_never_fired() {
    let scenario = format!("faults: [{{kind: stockout, id: dry, zone: a, for: 2m}}]\n{GROWTH}");
    let said = on("sweep", &scenario, &["--vary=faults.dry.zone=a,b"])
        .exits(0)
        .stdout;
    assert!(
        said.contains("warning: faults.dry.zone=b: the fault dry never fired in 1 of 1 runs")
            && said.matches("warning").count() == 1,
        "{said}"
    );
}

#[test]
fn a_row_that_broke_an_invariant_stands_out_and_is_never_the_answer() {
    let run = |id: &str, cost: f64, findings: Value| {
        let verdict = if findings == json!([]) {
            "pass"
        } else {
            "fail"
        };
        json!({"id": id, "cloud": "aws", "verdict": verdict, "findings": findings, "outcome": {"cost": cost}})
    };
    let broken =
        json!([{"verdict": "fail", "rule": "drain-first", "message": "a pod was lost", "atMs": 1}]);
    let results = [
        run("a", 1.0, broken),
        run("b", 2.0, json!([])),
        run("c", 3.0, json!([])),
    ];
    let rows = serde_json::from_value::<nodelab::report::Report>(
        json!({"version": 1, "results": results}),
    )
    .unwrap()
    .rows();
    assert_eq!(rows[0].cells()[2], "FAIL");
    assert!(
        rows[0].warnings()[0]
            .ends_with("broke an invariant in 1 of 1 runs: drain-first: a pod was lost")
    );
    assert!(nodelab::report::answers(&rows)[0].starts_with("Cheapest: b at $2.00"));
}

#[test]
fn a_chain_of_expanders_is_one_row_or_a_question() {
    let said = on("sweep", GROWTH, &["--vary=--expander=priority,least-waste"])
        .exits(2)
        .stderr;
    assert!(
        said.contains("[priority,least-waste] for the chain"),
        "{said}"
    );
    let rows = rows(GROWTH, &["--vary=--expander=[priority,least-waste],random"]);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| &row["id"])),
        ["--expander=priority,least-waste", "--expander=random"]
    );
}

#[test]
fn one_table_has_a_core_on_groups_and_one_on_a_node_pool() {
    let pool = "nodePools:
  apiVersion: karpenter.sh/v1
  kind: NodePool
  metadata: {name: any}
  spec: {template: {spec: {requirements: [{key: node.kubernetes.io/instance-type, operator: In, values: [c6a.large]}, {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]}}}";
    let scenario =
        format!("{pool}\nfaults: [{{kind: slow-boot, delay: 5m}}]\n{GROWTH}  - wait: 1h");
    let rows = rows(
        &scenario,
        &[
            "--vary=core=reference",
            "--vary=--strategy=groups,node-pools",
        ],
    );
    assert_eq!(rows[1]["id"], "core=reference --strategy=node-pools");
    assert!(
        rows[1]["cost"].as_f64() < rows[0]["cost"].as_f64(),
        "{rows:?}"
    );
    assert!(
        rows.iter()
            .all(|row| row["waitSeconds"]["p50"].as_u64().unwrap() / 60 == 5),
        "{rows:?}"
    );

    let both = ["--vary=core=reference,nodelab", "--json"];
    let cores = on("sweep", GROWTH, &both).exits(0).json();
    assert_eq!(
        [&cores[0]["verdict"], &cores[1]["id"]],
        ["pass", "core=nodelab"]
    );
    assert!(
        on("sweep", GROWTH, &[both[0], "--core-bin=x"])
            .exits(2)
            .stderr
            .contains("CORE=PATH")
    );
}

#[test]
fn an_autoscalers_own_arguments_can_be_pasted_and_the_report_records_them() {
    let pasted = [
        "--v=4",
        "--stderrthreshold=info",
        "--cloud-provider=aws",
        "--node-group-auto-discovery=asg:tag=prod",
        "--expander=most-pods",
    ];
    let pasted = pasted.map(|flag| format!("--core-flag={flag}"));
    let result = result(GROWTH, &pasted.each_ref().map(String::as_str));
    assert_eq!(
        result["terms"],
        json!({"slackMs": 0, "surge": 0, "swapSurge": 1, "flags": ["--expander=most-pods"], "mayKeepEmptyNodes": false})
    );
    assert_eq!(
        result["core"],
        concat!("reference, version ", env!("CARGO_PKG_VERSION"))
    );
    assert!(
        result["notes"][0]
            .as_str()
            .unwrap()
            .contains("--v, --stderrthreshold, --cloud-provider")
    );
    let said = on(
        "run",
        GROWTH,
        &[
            "--core-flag=--force-ds",
            "--core-flag=--v=1",
            "--core-flag=--min-replica-count=2",
        ],
    )
    .exits(2)
    .stderr;
    assert!(said.contains("--force-ds, --min-replica-count"), "{said}");
}

#[test]
fn explain_follows_the_claims_of_a_manifest() {
    let mock = RunningMock::start(
        "aws",
        "version: 1\ngroups: [{name: east, machine: m5.large, max: 3, zones: [a]}, {name: west, machine: m5.large, max: 3, zones: [b]}]",
    );
    let folder = Folder::new();
    let pods = |volumes: &str| {
        format!(
            "selector: {{matchLabels: {{a: b}}}}, template: {{metadata: {{labels: {{a: b}}}}, spec: {{volumes: [{volumes}], containers: [{{name: a, image: a}}]}}}}"
        )
    };
    let claim = "spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    folder.write("app/storage.yaml", format!("apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {{name: only-b, annotations: {{storageclass.kubernetes.io/is-default-class: 'true'}}}}
provisioner: ebs.csi.aws.com
allowedTopologies: [{{matchLabelExpressions: [{{key: topology.kubernetes.io/zone, values: [us-east-1b]}}]}}]
---
{{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {{name: files}}, {claim}}}"));
    folder.write("app/workloads.yaml", format!(
        "{{apiVersion: apps/v1, kind: StatefulSet, metadata: {{name: db}}, spec: {{{}, volumeClaimTemplates: [{{metadata: {{name: data}}, {claim}}}]}}}}
---
{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: web}}, spec: {{{}}}}}",
        pods(""), pods("{name: v, persistentVolumeClaim: {claimName: files}}")));
    let reports = mock
        .nodelab(&["explain", &folder.path("app"), "--json"])
        .exits(0)
        .json();
    for pod in [0, 1] {
        assert_eq!(
            [0, 1].map(|group| &reports[pod]["groups"][group]["helps"]),
            [false, true],
            "{reports}"
        );
    }
}
