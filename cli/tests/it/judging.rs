//! `nodelab judge`, and the streams of observations that it reads.

use serde_json::{Value, json};

use crate::common::{Folder, command, finish, nodelab};

/// Runs of Cluster Autoscaler 1.36.1, and in `karpenter` of Karpenter 1.14.1, in version 1 of the format.
const KEPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/streams");

const SMALL: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: boot + 5 scan}
";

fn kept(scenario: &str) -> String {
    format!("{KEPT}/{scenario}.observations.jsonl")
}

fn results(report: &Value) -> &[Value] {
    report["results"].as_array().unwrap()
}

fn rules(result: &Value) -> Vec<&str> {
    let findings = result["findings"].as_array().into_iter().flatten();
    findings.map(|it| it["rule"].as_str().unwrap()).collect()
}

/// Makes the runs, and checks that their streams are judged as they were. Returns their results.
#[track_caller]
fn judged_twice(args: &[&str], code: i32) -> Vec<Value> {
    let folder = Folder::new();
    let mut run = command();
    run.args(args)
        .args(["--json", "--report", &folder.path("out")]);
    let report = finish(&mut run).exits(code).json();
    let mut ran = results(&report).to_vec();
    ran.retain(|result| result["verdict"] != "skip");
    let streams = ran.iter().map(|result| {
        let [cloud, id] = ["cloud", "id"].map(|key| result[key].as_str().unwrap());
        folder.path(&format!("out/{cloud}/{id}.observations.jsonl"))
    });
    let again = finish(command().args(["judge", "--json"]).args(streams));
    let again = again.exits(code).json();
    assert_eq!(results(&again).len(), ran.len());
    for (ran, again) in ran.iter().zip(results(&again)) {
        let keys = "id cloud seed verdict findings excuses podsLost windows notes terms elapsedMs";
        for key in keys.split(' ') {
            let id = &ran["id"];
            let cloud = &ran["cloud"];
            assert_eq!(again[key], ran[key], "{key} of {id} on {cloud}");
        }
    }
    ran
}

#[test]
fn a_pass_is_judged_the_same_again() {
    let only = "--only={daemon-set-overhead,pool-daemon-set-overhead,pool-disruption-budgets,\
        preemption-just-before-a-delete,volume-topology}";
    let ran = judged_twice(&["conform", "core", "--cloud=all", "--seed=0", only], 0);
    assert_eq!(ran.len(), 11);
    assert!(ran.iter().any(|it| it["excuses"]["write-race"] == 1));
}

#[test]
fn a_failed_step_is_judged_the_same_again() {
    let folder = Folder::new();
    let file = folder.write("s.yaml", SMALL.replace("running: 2", "running: 3"));
    let ran = judged_twice(&["run", &file, "--cloud=gce,clusterapi", "--seed=7"], 1);
    assert_eq!(Vec::from_iter(ran.iter().map(rules)), [["expect"]; 2]);
}

#[test]
fn a_broken_invariant_is_judged_the_same_again() {
    for (scenario, flag, rule, pods_lost) in [
        (
            "pod-lands-on-node-chosen-as-empty",
            "--core-flag=--node-delete-delay-after-taint=0s",
            "drain-first",
            1,
        ),
        (
            "drain-underused-node",
            "--core-flag=--max-graceful-termination-sec=1",
            "grace-is-given",
            0,
        ),
    ] {
        let args = [
            "conform",
            "core",
            "--cloud=aws,azure",
            flag,
            "--only",
            scenario,
        ];
        let ran = judged_twice(&args, 1);
        assert_eq!(Vec::from_iter(ran.iter().map(rules)), [[rule]; 2]);
        assert!(ran.iter().all(|it| it["podsLost"] == pods_lost), "{ran:?}");
    }
}

#[test]
fn a_bad_file_is_refused_with_its_name_and_line() {
    let folder = Folder::new();
    let scenario = folder.write("s.yaml", SMALL);
    nodelab(&["run", &scenario, "--report", &folder.path("out")]).exits(0);
    let stream = folder.read("out/aws/s.observations.jsonl");
    let five_lines: String = stream.split_inclusive('\n').take(5).collect();
    let newer = stream.replacen("Observations\":1,", "Observations\":2,", 1);
    folder.write("five-lines", &five_lines);
    folder.write("half-a-line", &stream[..five_lines.len() + 10]);
    folder.write("newer", newer);
    folder.write("empty", "");
    for (name, place, cause) in [
        ("missing", ": ", "No such file"),
        ("out", ":", "directory"),
        ("empty", ":1:", "no observations"),
        ("out/aws/s.ledger.jsonl", ":1:", "no observations"),
        ("five-lines", ":5:", "stop before the end of the run"),
        ("half-a-line", ":6:", "EOF"),
        ("newer", ":1:", "version 2"),
    ] {
        // A good file before it must not be given a verdict that looks like the whole answer.
        let file = folder.path(name);
        let ended = nodelab(&["judge", &kept("grow-and-shrink"), &file]).exits(2);
        assert!(ended.stderr.contains(&(file + place)), "{ended:?}");
        assert!(ended.stderr.contains(cause), "{ended:?}");
        assert_eq!(ended.stdout, "");
    }
}

#[test]
fn a_stream_holds_no_secret() {
    let planted = "version: 1
catalogue: {machines: [m5a.large]}
setup:
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default, annotations: {example.com/of-pool: p1anted}}
      spec: {template: {metadata: {annotations: {example.com/of-template: p1anted}}}}
steps:
  - deploy:
      name: web
      annotations: {example.com/of-pod: p1anted}
      spec:
        containers:
          - name: vault
            image: app
            command: [login, p1anted]
            args: [p1anted]
            env: [{name: TOKEN, value: p1anted}]
            resources: {requests: {cpu: 1}}
  - expect: {pods: {running: 1}, within: boot + 10 scan}
  - patch:
      node: ip-10-0-0-4.ec2.internal
      merge: {metadata: {annotations: {example.com/of-node: p1anted}}}
";
    let folder = Folder::new();
    let scenario = folder.write("s.yaml", planted);
    nodelab(&["run", &scenario, "--report", &folder.path("out")]).exits(0);
    let stream = folder.read("out/aws/s.observations.jsonl");
    for carrier in ["\"nodePool\"", "vault", "of-pod", "of-node", "of-template"] {
        assert!(stream.contains(carrier), "{carrier} was not observed");
    }
    assert_eq!(stream.lines().find(|it| it.contains("p1anted")), None);
}

#[test]
fn only_a_stream_is_overwritten_by_a_stream() {
    let folder = Folder::new();
    let name = "out/aws/s.observations.jsonl";
    let scenario = folder.write("s.yaml", SMALL);
    let out = folder.path("out");
    let theirs = "{\"bird\":\"heron\"}\n";
    folder.write(name, theirs);
    let said = nodelab(&["run", &scenario, "--report", &out])
        .exits(2)
        .stderr;
    assert!(said.contains("s.observations.jsonl"), "{said}");
    assert_eq!(folder.read(name), theirs);

    let stream = folder.write(name, std::fs::read(kept("missing-provider-id")).unwrap());
    nodelab(&["run", &scenario, "--report", &out]).exits(0);
    let report = nodelab(&["judge", "--json", &stream]).exits(0).json();
    assert_eq!(results(&report)[0]["id"], "s");
}

#[test]
fn kept_runs_of_cluster_autoscaler_keep_their_verdicts() {
    let expected: [(&str, &[&str], u32); 6] = [
        ("grow-and-shrink", &[], 0),
        ("drain-underused-node", &[], 0),
        ("registration-timeout", &[], 0),
        (
            "missing-provider-id",
            &["no-early-removal", "drain-first"],
            1,
        ),
        ("tolerate-all-pod-is-not-chased", &["drain-first"], 1),
        ("crash-between-launch-and-record", &["no-runaway"], 0),
    ];
    keep_their_verdicts(KEPT, &expected);
}

#[test]
fn kept_runs_of_karpenter_keep_their_verdicts() {
    let expected: [(&str, &[&str], u32); 6] = [
        ("spot-interruption-is-heeded", &[], 0),
        ("drift-stays-within-its-budget", &[], 0),
        ("node-class-change-drifts-its-nodes", &[], 0),
        ("ownerless-pod-blocks-scale-down", &["budgets-hold"], 0),
        ("tolerate-all-pod-is-not-chased", &["drain-first"], 1),
        (
            "listing-goes-back-in-time",
            &["within-limits", "no-runaway"],
            0,
        ),
    ];
    keep_their_verdicts(&format!("{KEPT}/karpenter"), &expected);
}

/// Each scenario comes with the rules that it breaks and the pods that it loses.
#[track_caller]
fn keep_their_verdicts(folder: &str, expected: &[(&str, &[&str], u32)]) {
    let entries = std::fs::read_dir(folder).unwrap();
    let files = entries.filter(|it| it.as_ref().unwrap().path().is_file());
    assert_eq!(files.count(), expected.len());
    for (scenario, broken, pods_lost) in expected {
        let (verdict, code) = match broken {
            [] => ("pass", 0),
            _ => ("fail", 1),
        };
        let report = nodelab(&[
            "judge",
            "--json",
            &format!("{folder}/{scenario}.observations.jsonl"),
        ]);
        let report = report.exits(code).json();
        let it = &results(&report)[0];
        assert_eq!(
            json!([it["id"], it["verdict"], rules(it), it["podsLost"]]),
            json!([scenario, verdict, broken, pods_lost])
        );
    }
}
