//! Cores in other processes.

use std::{net::TcpListener, path::Path};

use rustix::process::Signal;
use serde_json::Value;

use crate::{
    background::{Background, is_running},
    common::{Ended, Folder, command, eventually, finish, nodelab, outside_program},
};

const NODELAB: &str = env!("CARGO_BIN_EXE_nodelab");

/// The steps follow.
const WORLD: &str = "version: 1
name: small
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 1}]
steps:
";
const GROWS: &str = "
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: boot + 5 scan}
";
const RESTARTS: &str = "
  - fault: {kind: restart-core}
  - wait: 2 scan
  - scale: {deployment: web, replicas: 3}
  - expect: {pods: {running: 3}, within: boot + 30m}
";

/// A core that is a shell script. It notes its own pid and a child's in `pids`.
fn script(folder: &Folder, body: &str, more: &str) -> String {
    let start = "sleep 600 & echo $$ $! >> \"$1/pids\"";
    folder.write("core.sh", format!("{start}\n{body}\n"));
    let profile = format!(
        "version: 1
name: script
command: [sh, '${{profileDir}}/core.sh', '${{profileDir}}']
wiring: [{{via: native, args: ['${{mock.url}}']}}]
{more}"
    );
    folder.write("profile.yaml", profile)
}

/// A line for a script that reads the mock once.
fn calls_the_cloud() -> String {
    format!("'{NODELAB}' groups list --cloud=aws --mock=$2")
}

fn run(folder: &Folder, steps: &str, flags: &[&str]) -> Ended {
    let scenario = folder.write("small.yaml", format!("{WORLD}{steps}"));
    finish(
        command()
            .args(["run", &scenario])
            .args(flags)
            .env("AWS_PROFILE", "production"),
    )
}

fn nothing_is_left(folder: &Folder) {
    let pids = folder.read("pids");
    assert!(!pids.trim().is_empty());
    eventually("every process is gone", || {
        (!pids.split_whitespace().any(is_running)).then_some(())
    });
}

fn verdicts(ended: &Ended) -> Vec<String> {
    let report = ended.json();
    let verdict = |result: &Value| format!("{} {}", result["id"], result["verdict"]);
    let results = report["results"].as_array().into_iter().flatten();
    results.map(|r| verdict(r).replace('"', "")).collect()
}

#[test]
fn our_core_as_a_process_passes_over_grpc() {
    let only = "--only={grow-and-shrink,spot-fallback}";
    let ended = nodelab(&["conform", "core", "--core=nodelab", only, "--json"]).exits(0);
    assert_eq!(
        verdicts(&ended),
        ["grow-and-shrink pass", "spot-fallback pass"]
    );
}

#[test]
fn our_core_as_a_process_survives_a_restart_on_a_real_control_plane() {
    if outside_program("NODELAB_CONTROL_PLANE").is_some() {
        let flags = ["--core=nodelab", "--cluster=local"];
        run(&Folder::new(), &format!("{GROWS}{RESTARTS}"), &flags).exits(0);
    }
}

#[test]
fn production_flags_are_shrunk_and_come_back_in_the_report() {
    let flags = [
        "--core=nodelab",
        "--via=native",
        "--time-scale=120",
        "--core-flag=--scan-interval=30s",
    ];
    let ended = run(&Folder::new(), GROWS, &[&flags[..], &["--json"]].concat()).exits(0);
    let result = &ended.json()["results"][0];
    assert_eq!(result["terms"]["timeScale"], 120.0);
    let boot = result["timeline"]["timeToCapacity"]["bootMs"].as_u64();
    assert!(boot > Some(30_000), "{boot:?}");
    let words = shlex::split(result["repeat"].as_str().unwrap()).unwrap();
    assert!(words.ends_with(&flags.map(String::from)), "{words:?}");
}

#[test]
fn a_core_that_never_starts_is_an_error_and_inherits_nothing() {
    let folder = Folder::new();
    let body = "env > \"$1/env\"; echo 'unknown flag' >&2; exit 3";
    let ended = run(&folder, GROWS, &["--core", &script(&folder, body, "")]).exits(2);
    for expected in ["could not start", "exit status: 3", "ms unknown flag"] {
        assert!(ended.stdout.contains(expected), "{}", ended.stdout);
    }
    nothing_is_left(&folder);
    let env = folder.read("env");
    let value = |name| env.lines().find_map(|line| line.strip_prefix(name));
    assert_eq!(value("AWS_PROFILE="), None);
    assert_eq!(value("AWS_EC2_METADATA_DISABLED="), Some("true"));
    for name in ["HTTPS_PROXY=", "GCE_METADATA_HOST=", "IDENTITY_ENDPOINT="] {
        assert!(value(name).unwrap().contains("127.0.0.1:"), "{name}");
    }
    assert!(!Path::new(value("HOME=").unwrap()).exists());
}

#[test]
fn variables_and_secret_flags_reach_the_core_and_no_report() {
    let folder = Folder::new();
    let body = "echo $GIVEN $AWS_PROFILE $3 > \"$1/got\"; printf 'using %s' $GIVEN; exit 3";
    let flags = [
        "--core",
        &script(&folder, body, "env: {GIVEN: usual}"),
        "--core-env=GIVEN=p1anted=value",
        "--core-env=AWS_PROFILE",
        "--core-flag=--token",
        "--core-flag=p1anted-token",
        "--report",
        &folder.path("out"),
    ];
    let ended = run(&folder, GROWS, &flags).exits(2);
    let got = "p1anted=value production --token=p1anted-token\n";
    assert_eq!(folder.read("got"), got);
    for expected in [
        "ms using ***",
        "flags --token=***",
        "--core-env=GIVEN --core-env=AWS_PROFILE",
    ] {
        assert!(ended.stdout.contains(expected), "{}", ended.stdout);
    }
    let files = ["report.json", "junit.xml", "index.html", "aws/small.log"];
    let written = files.map(|name| folder.read(&format!("out/{name}")));
    for text in written.iter().chain([&ended.stdout, &ended.stderr]) {
        assert!(!text.contains("p1anted"), "{text}");
    }
}

#[test]
fn a_fault_on_kubernetes_is_skipped_for_a_core_with_its_own_credentials() {
    let steps = "  - fault: {kind: api-error, call: kubernetes, for: scan}";
    let address = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr());
    let address = address.unwrap();
    for (args, verdict) in [("[]", "skip"), ("['${kubeconfig}']", "error")] {
        let folder = Folder::new();
        let profile = format!(
            "version: 1\nname: x\nargs: {args}\nwiring: [{{via: native}}]
attach: {{listen: '{address}', start: [sh, -c, 'exit 1'], stop: [sh, -c, 'exit 0']}}"
        );
        let flags = ["--core", &folder.write("profile.yaml", profile), "--json"];
        let ended = run(&folder, steps, &flags).exits(2);
        assert_eq!(verdicts(&ended), [format!("small {verdict}")]);
    }
}

#[test]
fn a_core_that_crashes_fails_with_its_log() {
    let folder = Folder::new();
    let body = format!("{}; echo 'nil map'; kill -9 $$", calls_the_cloud());
    let ended = run(&folder, GROWS, &["--core", &script(&folder, &body, "")]).exits(1);
    for expected in ["the core crashed", "SIGKILL", "ms nil map"] {
        assert!(ended.stdout.contains(expected), "{}", ended.stdout);
    }
    nothing_is_left(&folder);
}

#[test]
fn a_core_that_hangs_fails_with_its_log() {
    let folder = Folder::new();
    let body = "trap '' TERM; echo 'waiting for caches'; wait";
    let profile = script(&folder, body, "slack: 500ms");
    let ended = run(&folder, GROWS, &["--core", &profile]).exits(1);
    for expected in ["never called the cloud", "ms waiting for caches"] {
        assert!(ended.stdout.contains(expected), "{}", ended.stdout);
    }
    nothing_is_left(&folder);
}

#[test]
fn a_core_that_never_calls_the_cloud_cannot_pass() {
    let steps = "  - hold: {groups: {lab: {target: 1}}, for: 2 scan}";
    let world = WORLD.replace("steps:", "faults: [{kind: foreign-node}]\nsteps:");
    for (body, expected) in [
        ("wait", "never called the cloud"),
        ("exit 1", "could not start"),
    ] {
        let folder = Folder::new();
        let scenario = folder.write("small.yaml", format!("{world}{steps}"));
        let profile = script(&folder, body, "slack: 1s");
        let ended = nodelab(&["run", &scenario, "--core", &profile]).exits(2);
        assert!(ended.stdout.contains(expected), "{}", ended.stdout);
    }
}

#[test]
fn a_crash_after_a_fault_shows_in_a_pass() {
    let folder = Folder::new();
    let once = "[ -e \"$1/crashed\" ] && wait; touch \"$1/crashed\"; sleep 1; exit 1";
    let profile = script(&folder, &format!("{}; {once}", calls_the_cloud()), "");
    let steps = "  - fault: {kind: foreign-node}\n  - wait: 8m";
    let ended = run(&folder, steps, &["--core", &profile, "--json"]).exits(0);
    assert_eq!(ended.json()["results"][0]["crashes"], 1);
    assert!(ended.stderr.contains("crashes after a fault: 1"));
}

#[test]
fn slack_does_not_excuse_ending_a_node_under_a_pod() {
    let folder = Folder::new();
    let body = format!(
        "groups() {{ '{NODELAB}' groups \"$@\" --cloud=aws --mock=$url --json; }}; url=$2
        groups increase lab 1; sleep 8
        groups delete lab $(groups show lab | grep -o 'aws:///[^\"]*/i-[^\"]*'); wait"
    );
    let profile = script(&folder, &body, "slack: 10m");
    let world = WORLD.replace("min: 1, max: 3, size: 1", "min: 0, max: 3, size: 0");
    let steps = "  - deploy: {name: web, replicas: 1, requests: {cpu: 1}}\n  - wait: 1h";
    let scenario = folder.write("small.yaml", format!("{world}{steps}"));
    let ended = nodelab(&["run", &scenario, "--core", &profile]).exits(1);
    assert!(ended.stdout.contains("drain-first"), "{}", ended.stdout);
}

#[test]
fn no_process_outlives_nodelab() {
    for (signal, code) in [(Signal::INT, Some(2)), (Signal::KILL, None)] {
        let folder = Folder::new();
        let profile = script(&folder, "wait", "slack: 10m");
        let scenario = folder.write("small.yaml", format!("{WORLD}{GROWS}"));
        let mut run = command();
        run.args(["run", &scenario, "--core", &profile]);
        let run = Background::start(run.env("TMPDIR", folder.root()));
        let pids = eventually("the core runs", || {
            let pids = std::fs::read_to_string(folder.path("pids")).ok();
            pids.filter(|pids| pids.ends_with('\n'))
        });
        assert!(pids.split_whitespace().all(is_running));
        assert_eq!(run.end_with(signal), code);
        nothing_is_left(&folder);
    }
}

#[test]
fn allow_known_fails_only_on_new_failures_and_stale_deviations() {
    let fails = "  - expect: {groups: {lab: {target: 2}}, within: 0s}";
    let passes = "  - expect: {groups: {lab: {target: 1}}, within: 0s}";
    for (steps, only, allow, code, expected) in [
        (
            fails,
            "cloud: aws",
            true,
            0,
            "known deviation: idle (seen in 0.1)",
        ),
        (fails, "cloud: aws", false, 1, "known deviation"),
        (fails, "cloud: gce", true, 1, "1 failed"),
        (fails, "via: externalgrpc", true, 1, "1 failed"),
        (fails, "rule: expect", true, 0, "known deviation"),
        (fails, "rule: drain-first", true, 1, "1 failed"),
        (fails, "rule: drain", true, 2, "the rules are within-limits"),
        (fails, "intermittent: true", true, 0, "known deviation"),
        (passes, "intermittent: true", true, 0, "1 passed"),
        (passes, "via: native", true, 1, "stale known deviation"),
    ] {
        let folder = Folder::new();
        let known = format!(
            "slack: 2s\nknownDeviations: [{{scenario: small, {only}, version: '0.1', reason: idle}}]"
        );
        let profile = script(&folder, &format!("{}; wait", calls_the_cloud()), &known);
        let flags = ["--core", &profile, "--allow-known"];
        let ended = run(&folder, steps, &flags[..2 + usize::from(allow)]).exits(code);
        let said = ended.stdout + &ended.stderr;
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn a_known_deviation_excuses_neither_a_crash_nor_silence() {
    let known = "slack: 2s\nknownDeviations: [{scenario: small, version: '0.1', reason: idle}]";
    for body in [format!("{}; exit 1", calls_the_cloud()), "wait".into()] {
        let folder = Folder::new();
        let flags = ["--core", &script(&folder, &body, known), "--allow-known"];
        let ended = run(&folder, GROWS, &flags).exits(1);
        let said = ended.stdout.replace("version unknown", "");
        assert!(!said.contains("known"), "{said}");
    }
}

#[test]
fn two_signals_at_once_still_leave_a_report() {
    let folder = Folder::new();
    let profile = script(&folder, "wait", "slack: 10m");
    let scenario = folder.write("small.yaml", format!("{WORLD}{GROWS}"));
    let mut run = crate::common::isolated(Path::new("timeout"));
    run.args(["3", NODELAB, "run", &scenario, "--core", &profile, "--json"]);
    assert_eq!(verdicts(&finish(&mut run)), ["small error"]);
}

#[test]
fn a_sweep_on_the_wall_clock_takes_productions_times() {
    let folder = Folder::new();
    let scenario = folder.write("small.yaml", format!("{WORLD}{GROWS}"));
    let out = folder.path("out");
    let flags = [
        "--core=nodelab",
        "--time-scale=60",
        "--vary=boot=2m",
        "--vary=steps.0.deploy.requests.cpu=1400m",
    ];
    nodelab(&[&["sweep", &scenario, "--report", &out], &flags[..]].concat()).exits(0);
    let report: Value = serde_json::from_str(&folder.read("out/report.json")).unwrap();
    let elapsed = report["results"][0]["elapsedMs"].as_u64().unwrap();
    assert!((120_000..7_200_000).contains(&elapsed), "{elapsed}");
}

#[test]
fn an_attached_core_is_started_and_stopped_by_its_commands() {
    let folder = Folder::new();
    let address = TcpListener::bind("127.0.0.1:0").and_then(|free| free.local_addr());
    let start = format!("cd \"$1\"; shift; '{NODELAB}' autoscale \"$@\" & echo $! >> pids");
    folder.write(
        "start.sh",
        format!("{start}; echo start $AWS_PROFILE >> story"),
    );
    let profile = format!(
        "version: 1
name: attached
extends: nodelab
attach:
  listen: {}
  start: [sh, '${{profileDir}}/start.sh', '${{profileDir}}']
  stop: [sh, -c, 'echo stop >> \"$0/story\"', '${{profileDir}}']",
        address.unwrap()
    );
    let profile = folder.write("profile.yaml", profile);
    run(
        &folder,
        &format!("{GROWS}{RESTARTS}"),
        &["--core", &profile],
    )
    .exits(0);
    assert_eq!(folder.read("story"), "start production\nstop\n".repeat(2));
    nothing_is_left(&folder);
}

#[test]
fn bad_input_is_refused_before_anything_runs() {
    let folder = Folder::new();
    let typo = folder.write("typo.yaml", "version: 1\nname: x\nargs: ['${grcp}']");
    let running = "version: 1\nname: x\nattach: {listen: '127.0.0.1:1'}\nwiring: [{via: native}]";
    let running = folder.write("running.yaml", running);
    for (flags, expected) in [
        (&["--core=karpentr"][..], "karpentr: is not reference"),
        (&["--core", &typo], "typo.yaml:3:8: ${grcp} is not"),
        (
            &["--core=cluster-autoscaler", "--core-bin", &typo],
            "typo.yaml is not an executable file",
        ),
        (
            &["--core=cluster-autoscaler", "--core-bin=./absent"],
            ": ./absent is not an executable file",
        ),
        (
            &["--core=nodelab", "--core-flag=--cloud=aws"],
            "--cloud is set by nodelab",
        ),
        (&["--core=nodelab", "--time-scale=0"], "from 1 to 10000"),
        (&["--via=native"], "other than reference"),
        (&["--core-env=A=b"], "other than reference"),
        (&["--core=nodelab", "--core-env=UNSET"], "no such variable"),
        (&["--core=nodelab", "--core-env==b"], "is empty"),
        (
            &["--core=nodelab", "--core-env=KUBECONFIG=prod"],
            "KUBECONFIG is set by nodelab",
        ),
        (
            &["--core=nodelab", "--core-flag=--memory-total=0:32Gi"],
            "--memory-total needs",
        ),
        (&["--core", &running], "needs --cluster kubeconfig"),
        (&["--core", &running, "--via=externalgrpc"], "no wiring"),
    ] {
        let report = ["--report", &folder.path("out")];
        let ended = run(&folder, GROWS, &[flags, &report].concat()).exits(2);
        assert!(ended.stderr.contains(expected), "{}", ended.stderr);
        assert!(ended.stdout.is_empty() && !folder.root().join("out").exists());
    }
}

fn upstream(flags: &[&str]) -> Option<Ended> {
    let program = outside_program("NODELAB_CLUSTER_AUTOSCALER")?;
    let mut command = command();
    command.args(["conform", "core", "--json", "--core=cluster-autoscaler"]);
    Some(finish(command.arg("--core-bin").arg(program).args(flags)))
}

#[test]
fn upstream_is_seen_to_end_a_node_under_a_pod() {
    let only = "--only={grow-and-shrink,missing-provider-id}";
    if let Some(ended) = upstream(&[only, "--allow-known"]) {
        let ended = ended.exits(0);
        assert_eq!(
            verdicts(&ended),
            ["grow-and-shrink pass", "missing-provider-id fail"]
        );
        assert_eq!(
            ended.json()["results"][1]["findings"][0]["rule"],
            "drain-first"
        );
    }
}

#[test]
fn upstreams_own_providers_work_against_the_mock() {
    if let Some(ended) = upstream(&["--via=native", "--cloud=all", "--only=grow-and-shrink"]) {
        assert_eq!(verdicts(&ended.exits(0)), ["grow-and-shrink pass"; 4]);
    }
}

#[test]
fn a_core_that_listens_everywhere_has_only_loopback_or_the_report_says_otherwise() {
    let folder = Folder::new();
    let body = format!(
        "readlink /proc/self/ns/net > $1/network\n{}\nwait",
        calls_the_cloud()
    );
    let profile = script(&folder, &body, "listensEverywhere: true");
    let ended = run(&folder, "  - wait: 1s", &["--core", &profile, "--json"]).exits(0);
    let is_noted = ended
        .stdout
        .contains("could not be kept in a network with only loopback");
    let ours = std::fs::read_link("/proc/self/ns/net").unwrap();
    let has_moved = Path::new(folder.read("network").trim()) != ours;
    let is_needed = !nodelab::cores::loopback::is_all_there_is();
    assert_eq!(is_noted, is_needed && !has_moved, "{ended:?}");
    let trial = std::process::Command::new("unshare")
        .args(["-rn", "ip", "link", "set", "lo", "up"])
        .output();
    if is_needed && trial.is_ok_and(|it| it.status.success()) {
        assert!(has_moved, "{ended:?}");
    }
}

#[test]
fn a_profile_takes_definitions_and_objects_from_files() {
    let folder = Folder::new();
    let definition = "{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: cores.example.com},
      spec: {group: example.com, scope: Cluster, names: {kind: Core, plural: cores}, versions: [{name: v1, served: true, storage: true,
        schema: {openAPIV3Schema: {properties: {status: {default: {conditions: [{type: Ready, status: 'True'}]}}}}}}]}}";
    folder.write("kinds.yaml", definition);
    folder.write(
        "core.yaml",
        "{apiVersion: example.com/v1, kind: Core, metadata: {name: main}}",
    );
    let with = |definitions: &str| {
        let more = format!(
            "definitions: [{definitions}]\nobjects: [core.yaml]
ready: [{{apiVersion: example.com/v1, kind: Core, name: main, condition: Ready}}]"
        );
        let profile = script(&folder, &format!("{}\nwait", calls_the_cloud()), &more);
        run(&folder, "  - wait: 1s", &["--core", &profile])
    };
    // The first has no default, so only the second makes the object Ready.
    with(&format!(
        "{}, kinds.yaml",
        definition.replace("default:", "example:")
    ))
    .exits(0);
    for (definitions, said) in [
        (
            "core.yaml",
            "core.yaml:1:1: this is no CustomResourceDefinition",
        ),
        ("missing", "profile.yaml:5:15: there is no manifest at"),
    ] {
        let ended = with(definitions).exits(2);
        assert!(ended.stderr.contains(said), "{ended:?}");
    }
}

#[test]
fn a_node_class_may_be_a_dump_and_its_user_data_stays_out_of_the_log() {
    let folder = Folder::new();
    let dump = r#"{apiVersion: v1, kind: List, items: [{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass,
      metadata: {name: default, uid: "1", resourceVersion: "7"}, spec: {userData: "TOKEN=\"p1anted-secret\""}}]}"#;
    folder.write("class.yaml", dump);
    let body = format!(
        "echo 'bad line TOKEN=\\\"p1anted-secret\\\"'\n{}\nwait",
        calls_the_cloud()
    );
    let profile = script(
        &folder,
        &body,
        "features: [node-pools]\nobjects: [class.yaml]",
    );
    let scenario = folder.write(
        "s.yaml",
        "{version: 1, catalogue: {machines: [m5a.large]}, steps: [wait: 1s]}",
    );
    nodelab(&[
        "run",
        &scenario,
        "--core",
        &profile,
        "--report",
        &folder.path("out"),
    ])
    .exits(0);
    let log = folder.read("out/aws/s.log");
    assert!(
        log.contains("bad line") && !log.contains("p1anted"),
        "{log}"
    );
}
