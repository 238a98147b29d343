//! `nodelab conform core` and `nodelab run`, and whether their verdicts can be trusted.

use nodelab_conformance::Cloud;
use serde_json::Value;

use crate::common::{Folder, nodelab};

#[test]
fn a_core_without_groups_skips_only_what_is_about_groups() {
    let folder = Folder::new();
    let profile = folder.write(
        "pools.yaml",
        "version: 1\nname: pools\nextends: nodelab\ngroups: false\n",
    );
    let only = "{group-maximum,node-selector}";
    let program = env!("CARGO_BIN_EXE_nodelab");
    let words = [
        "conform",
        "core",
        "--core",
        &profile,
        "--core-bin",
        program,
        "--via",
        "native",
        "--only",
        only,
        "--json",
    ];
    let report = nodelab(&words).exits(0).json();
    let verdicts = [0, 1].map(|index| &report["results"][index]["verdict"]);
    assert_eq!(verdicts, ["skip", "pass"], "{report}");
}

const SMALL_WORLD: &str =
    "version: 1\ngroups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]\n";

#[test]
fn a_failure_says_what_and_when_and_how_to_repeat_it() {
    let folder = Folder::new();
    let steps = "steps:\n  - expect: {groups: {lab: {target: 2..3}}, within: boot + 3 scan}\n";
    let file = folder.write("my test.yaml", format!("{SMALL_WORLD}{steps}"));
    let ended = nodelab(&["run", &file, "--seed", "7", "--report", &folder.path("out")]).exits(1);
    let said =
        "at 1m30s, expect: step 1: after boot + 3 scan (1m30s), lab target is 1, expected 2..3";
    assert!(ended.stdout.contains(said), "{}", ended.stdout);

    let (_, repeat) = ended.stdout.split_once("repeat with: ").unwrap();
    let words = shlex::split(repeat.lines().next().unwrap()).unwrap();
    let again = nodelab(&words[1..].iter().map(String::as_str).collect::<Vec<_>>()).exits(1);
    assert_eq!(again.stdout, ended.stdout);

    let report: Value = serde_json::from_str(&folder.read("out/report.json")).unwrap();
    let result = &report["results"][0];
    assert_eq!(report["version"], 1);
    assert_eq!(
        [&result["id"], &result["cloud"], &result["verdict"]],
        ["my test", "aws", "fail"]
    );
}

#[test]
fn a_fault_that_never_fires_is_an_error_unless_something_failed() {
    let folder = Folder::new();
    for (target, code, verdict) in [(1, 2, "error"), (2, 1, "fail")] {
        let rest = format!(
            "faults: [{{kind: stockout}}]\nsteps: [expect: {{groups: {{lab: {{target: {target}}}}}, within: 1 scan}}]\n"
        );
        let file = folder.write("idle.yaml", format!("{SMALL_WORLD}{rest}"));
        assert_eq!(
            nodelab(&["run", &file, "--json"]).exits(code).json()["results"][0]["verdict"],
            verdict
        );
    }
}

fn run_small(rest: &str, flags: &[&str]) -> crate::common::Ended {
    let folder = Folder::new();
    let file = folder.write("small.yaml", format!("{SMALL_WORLD}{rest}"));
    nodelab(&[&["run", &file], flags].concat())
}

#[test]
fn the_core_is_judged_by_the_flags_that_it_was_given() {
    let grows = "steps:\n  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}\n";
    let capped = format!("{grows}  - expect: {{pods: {{running: 2}}, within: 3 boot}}\n");
    run_small(&capped, &["--core-flag=--max-nodes-total=2"]).exits(0);

    // Six failures in a row take the backoff to 160 minutes.
    let backs_off = format!("faults: [{{kind: stockout}}]\n{grows}  - wait: 160m\n");
    let flags = [
        "--core-flag=--max-node-group-backoff-duration=3h",
        "--core-flag=--node-group-backoff-reset-timeout=12h",
    ];
    run_small(&backs_off, &flags).exits(0);
}

#[test]
fn a_core_of_pools_is_not_held_to_a_groups_unjoined_machine() {
    let rest = "core: {maxNodes: 1}
catalogue: {machines: [m5a.large]}
setup:
  - fault: {kind: slow-boot, group: lab, delay: 20m}
  - fault: {kind: preempt, group: lab}
  - wait: 5m
  - apply: {apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {name: a}, spec: {template: {spec: {requirements: []}}}}
steps:
  - deploy: {name: web, requests: {cpu: 1}}
  - expect: {pools: {a: {launched: 1}}, groups: {lab: {target: 1, ready: 0}}, within: 5 scan}
";
    run_small(rest, &[]).exits(0);
}

#[test]
fn what_tests_nothing_of_the_core_is_an_error() {
    for (rest, expected) in [
        (
            "setup: [expect: {groups: {lab: {target: 2}}, within: 0s}]\nsteps: [wait: scan]",
            "setup step 1",
        ),
        (
            "steps: [wait: scan, fault: {kind: lose-lease}, wait: 9 scan]",
            "no holder of the Lease kube-system/cluster-autoscaler",
        ),
    ] {
        let said = run_small(rest, &[]).exits(2).stdout;
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn a_lease_is_taken_once_the_core_has_it() {
    let rest = "core: {replicas: 2}\nfaults: [{kind: lose-lease}]\nsteps: [wait: 30 scan]";
    run_small(rest, &[]).exits(0);
}

#[test]
fn a_group_that_may_not_launch_is_no_way_to_converge() {
    let folder = Folder::new();
    let world = SMALL_WORLD.replace("max: 3", "max: 3, aws: {suspended: [Launch]}");
    let steps = "steps: [deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}, wait: 3 scan]";
    nodelab(&["run", &folder.write("s.yaml", format!("{world}{steps}"))]).exits(0);
}

#[test]
fn a_file_can_let_its_faults_miss() {
    let rest = "faultsMayMiss: true\nfaults: [{kind: stockout}]\nsteps: [wait: scan]";
    run_small(rest, &[]).exits(0);
}

#[test]
fn a_bad_flag_is_json_too() {
    let said = run_small("", &["--json", "--cloud=nope"]).exits(2).json();
    assert!(said["error"].as_str().unwrap().contains("nope"), "{said}");
}

#[test]
fn a_run_that_checks_nothing_exits_2() {
    let folder = Folder::new();
    nodelab(&["run", &folder.write("world.yaml", SMALL_WORLD)]).exits(2);
    nodelab(&["conform", "core", "--only", "no-such-*"]).exits(2);
    let elsewhere = folder.write(
        "gce.yaml",
        format!("{SMALL_WORLD}clouds: [gce]\nsteps: [wait: 1 scan]\n"),
    );
    assert!(
        nodelab(&["run", &elsewhere, "--cloud", "aws"])
            .exits(2)
            .stderr
            .contains("nothing was checked")
    );
}

#[test]
fn a_seed_gives_the_same_ledger_byte_for_byte_on_every_cloud() {
    let folder = Folder::new();
    // Side by side, so that the runs are one another's CPU load.
    std::thread::scope(|scope| {
        for (name, seed) in [("first", "5"), ("again", "5"), ("other", "6")] {
            let report = folder.path(name);
            let only = "{registration-timeout,spot-fallback,throttling}";
            scope.spawn(move || {
                nodelab(&[
                    "conform", "core", "--cloud", "all", "--only", only, "--seed", seed,
                    "--report", &report,
                ])
                .exits(0)
            });
        }
    });
    for cloud in Cloud::ALL {
        for scenario in ["registration-timeout", "spot-fallback", "throttling"] {
            let ledger = |run: &str| folder.read(&format!("{run}/{cloud}/{scenario}.ledger.jsonl"));
            assert!(ledger("first") == ledger("again"), "{scenario} on {cloud}");
        }
    }
    assert!(
        folder.read("first/aws/throttling.ledger.jsonl")
            != folder.read("other/aws/throttling.ledger.jsonl")
    );
}

#[test]
fn without_a_control_plane_the_local_cluster_says_how_to_get_one() {
    let folder = Folder::new();
    let mut run = crate::common::command();
    run.args([
        "conform",
        "core",
        "--cluster",
        "local",
        "--only",
        "slow-boot",
    ]);
    let ended = crate::common::finish(run.env_clear().current_dir(folder.root())).exits(2);
    assert!(
        format!("{}{}", ended.stdout, ended.stderr).contains("scripts/install-control-plane"),
        "{ended:?}"
    );
}
