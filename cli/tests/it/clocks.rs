//! Which clock a core in another process gets, and what a time means on each.

use std::os::unix::fs::PermissionsExt;

use serde_json::Value;

use crate::{
    background::is_running,
    common::{Ended, Folder, nodelab},
};

const SCENARIO: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 1}]
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: boot + 5 scan}
  - fault: {kind: restart-core}
  - wait: 12m
  - scale: {deployment: web, replicas: 3}
  - expect: {pods: {running: 3}, within: boot + 5 scan}
";

/// A folder with the Go program as `clockwork`.
fn with_go_program() -> Option<Folder> {
    let program = nodelab_testing::clockwork(env!("CARGO_TARGET_TMPDIR"))?;
    let folder = Folder::new();
    std::os::unix::fs::symlink(program, folder.path("clockwork")).unwrap();
    Some(folder)
}

/// Writes a script that first notes its process id in `pids`.
fn script(folder: &Folder, body: &str) {
    let text = format!("#!/bin/sh\nhere=$(dirname \"$0\")\necho $$ >> \"$here/pids\"\n{body}\n");
    let path = folder.write("core.sh", text);
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

fn run(folder: &Folder, command: &str, flags: &[&str]) -> Ended {
    play(SCENARIO, folder, command, flags)
}

fn play(scenario: &str, folder: &Folder, command: &str, flags: &[&str]) -> Ended {
    let profile = format!(
        "version: 1
name: clockwork
command: [{command}]
features: [restart]
wiring: [{{via: native, cloud: aws, args: ['${{mock.url}}', '${{scan}}']}}]"
    );
    let profile = folder.write("profile.yaml", profile);
    let out = folder.path("out");
    let scenario = folder.write("small.yaml", scenario);
    nodelab(
        &[
            &["run", &scenario, "--core", &profile, "--report", &out],
            flags,
        ]
        .concat(),
    )
}

fn result(folder: &Folder) -> Value {
    let report: Value = serde_json::from_str(&folder.read("out/report.json")).unwrap();
    report["results"][0].clone()
}

fn nothing_is_left(folder: &Folder) {
    assert!(!folder.read("pids").split_whitespace().any(is_running));
}

#[test]
fn a_go_core_gets_virtual_time_and_productions_timers() {
    let Some(folder) = with_go_program() else {
        return;
    };
    script(&folder, r#""$here/clockwork" core "$@""#);
    for command in ["./clockwork, core", "./core.sh"] {
        let ended = run(&folder, command, &[]).exits(0);
        assert!(!ended.stderr.contains("wall clock"), "{ended:?}");
        assert_eq!(result(&folder)["clock"], "virtual");
        // The second process starts half a scan after the first node's pod is Ready.
        let log = folder.read("out/aws/small.log");
        assert_eq!(log, "0ms scanning every 10s\n68000ms scanning every 10s\n");
    }
    nothing_is_left(&folder);
}

#[test]
fn a_time_means_the_same_on_the_wall_clock_and_is_reported_so() {
    let Some(folder) = with_go_program() else {
        return;
    };
    let ended = run(&folder, "./clockwork, core", &["--clock=wall"]).exits(0);
    assert!(!ended.stderr.contains("wall clock"), "{ended:?}");
    let result = result(&folder);
    assert_eq!(result["clock"], "wall");
    assert!(folder.read("out/aws/small.log").contains("every 250ms"));
    let is_production = |millis: &Value| (720_000..43_200_000).contains(&millis.as_u64().unwrap());
    let last_size = result["timeline"]["sizes"]["lab"]
        .as_array()
        .unwrap()
        .last();
    assert!(is_production(&result["elapsedMs"]), "{result}");
    assert!(is_production(&last_size.unwrap()["atMs"]), "{result}");
}

#[test]
fn a_core_that_turns_out_to_need_the_wall_clock_is_run_again_on_it() {
    let Some(folder) = with_go_program() else {
        return;
    };
    script(&folder, r#"sleep 1000 & exec "$here/clockwork" core "$@""#);
    let ended = run(&folder, "./core.sh", &[]).exits(0);
    let note = "on the wall clock, because sleep is not a Go program, and waits on the real clock";
    assert!(ended.stderr.contains(note), "{ended:?}");
    let result = result(&folder);
    assert_eq!(
        (&result["clock"], &result["notes"][0]),
        (&"wall".into(), &note.into())
    );
    nothing_is_left(&folder);
}

#[test]
fn a_core_that_spins_is_an_error_and_one_that_hangs_a_failure() {
    let Some(folder) = with_go_program() else {
        return;
    };
    for (mode, code, said) in [
        ("hang", 1, "never called the cloud"),
        ("spin", 2, "it spins"),
    ] {
        script(&folder, &format!(r#"exec "$here/clockwork" {mode}"#));
        let ended = run(&folder, "./core.sh", &[]).exits(code);
        assert!(ended.stdout.contains(said), "{ended:?}");
        nothing_is_left(&folder);
    }
}

#[test]
fn a_core_that_falls_silent_passes_no_hold() {
    let Some(folder) = with_go_program() else {
        return;
    };
    let (world, _) = SCENARIO.split_once("  - deploy").unwrap();
    let scenario = format!("{world}  - hold: {{groups: {{lab: {{target: 1}}}}, for: 5m}}");
    play(&scenario, &folder, "./clockwork, core", &[]).exits(0);
    script(&folder, r#"exec "$here/clockwork" core "$1" 1000h"#);
    let ended = play(&scenario, &folder, "./core.sh", &[]).exits(2);
    assert!(ended.stdout.contains("the core made no call"), "{ended:?}");
}

#[test]
fn virtual_time_is_refused_with_the_reason_where_it_cannot_be_had() {
    let folder = Folder::new();
    let scenario = folder.write("small.yaml", SCENARIO);
    let ended = nodelab(&["run", &scenario, "--clock=virtual", "--cluster=local"]).exits(2);
    let reason = "cannot be on virtual time, because the cluster is a real one";
    assert!(ended.stderr.contains(reason), "{ended:?}");

    script(&folder, "exit 3");
    let ended = run(&folder, "./core.sh", &[]).exits(2);
    let reason = "on the wall clock, because core.sh is not a Go program, and names none";
    assert!(ended.stderr.contains(reason), "{ended:?}");
}
