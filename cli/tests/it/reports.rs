//! `junit.xml`, `nodelab compare` and `nodelab sweep`.

use nodelab_conformance::Report;
use serde_json::Value;

use crate::{
    common::{Folder, nodelab},
    pages::MARKUP,
};

fn scenario(name: &str, replicas: u32, rest: &str) -> String {
    format!(
        "version: 1
name: {name:?}
description: {name:?}
groups: [{{name: lab, machine: {{cpu: 2, memory: 8Gi}}, min: 1, max: 1000}}]
steps:
  - deploy: {{name: web, replicas: {replicas}, requests: {{cpu: 1500m}}}}
{rest}"
    )
}

fn expecting(running: u32) -> String {
    format!("  - expect: {{pods: {{running: {running}}}, within: 3 boot}}\n")
}

#[test]
fn markup_in_names_stays_text_in_junit() {
    let folder = Folder::new();
    let steps = format!(
        "  - fault: {{kind: slow-boot, delay: 2 boot, id: {MARKUP:?}}}\n{}",
        expecting(9)
    );
    nodelab(&[
        "run",
        &folder.write("s.yaml", scenario(MARKUP, 2, &steps)),
        "--report",
        &folder.path("out"),
    ])
    .exits(1);

    let junit = folder.read("out/junit.xml");
    let mut reader = quick_xml::Reader::from_str(&junit);
    let mut elements = Vec::new();
    loop {
        match reader.read_event().unwrap() {
            quick_xml::events::Event::Start(start) | quick_xml::events::Event::Empty(start) => {
                elements.push(start.name().into_inner().to_owned())
            }
            quick_xml::events::Event::Eof => break,
            _ => {}
        }
    }
    let expected = "testsuites testsuite testcase failure system-out";
    assert_eq!(elements.join(" "), expected);
    assert!(
        junit.contains("failures=\"1\"") && junit.contains("<failure message=\"expect: "),
        "{junit}"
    );
}

#[test]
fn compare_exits_1_for_a_regression_and_notes_a_slower_run() {
    let folder = Folder::new();
    let slow = format!(
        "  - fault: {{kind: slow-boot, delay: 2 boot}}\n{}",
        expecting(2)
    );
    for (name, steps, code) in [
        ("good", expecting(2), 0),
        ("slow", slow, 0),
        ("bad", expecting(3), 1),
    ] {
        nodelab(&[
            "run",
            &folder.write("s.yaml", scenario("grow", 2, &steps)),
            "--report",
            &folder.path(name),
        ])
        .exits(code);
    }
    let compare = |before: &str, after: &str| {
        nodelab(&["compare", &folder.path(before), &folder.path(after)])
    };
    assert_eq!(
        compare("good", "good/report.json").exits(0).stdout,
        "no differences\n"
    );
    assert!(
        compare("good", "slow")
            .exits(0)
            .stdout
            .contains("time to capacity went from 1m")
    );
    assert!(
        compare("good", "bad")
            .exits(1)
            .stdout
            .contains("pods running is 2, expected 3")
    );
    compare("bad", "good").exits(0);
    assert!(
        compare("good", "s.yaml")
            .exits(2)
            .stderr
            .contains("s.yaml:1:")
    );

    let written: Value = serde_json::from_str(&folder.read("bad/report.json")).unwrap();
    let read = serde_json::to_value(Report::read(&folder.root().join("bad")).unwrap()).unwrap();
    assert_eq!(
        read["results"][0]["timeline"]["moments"],
        written["results"][0]["timeline"]["moments"]
    );
}

#[test]
fn a_lost_pass_and_any_new_trouble_are_regressions() {
    let report = |verdict: &str| {
        let one = serde_json::json!({"id": "one", "cloud": "aws", "verdict": verdict});
        let results = Vec::from_iter((verdict != "missing").then_some(one));
        serde_json::from_value::<Report>(serde_json::json!({"version": 1, "results": results}))
            .unwrap()
    };
    for (before, after, is_regression) in [
        ("pass", "missing", true),
        ("pass", "skip", true),
        ("fail", "error", true),
        ("error", "fail", true),
        ("missing", "fail", true),
        ("fail", "pass", false),
        ("skip", "missing", false),
    ] {
        let found = report(before).compare(&report(after));
        assert_eq!(found[0].is_regression, is_regression, "{before} to {after}");
    }
}

#[test]
fn a_sweep_refuses_one_thing_on_two_axes() {
    let folder = Folder::new();
    let file = folder.write("s.yaml", scenario("grow", 2, &expecting(2)));
    let ended = nodelab(&[
        "sweep",
        &file,
        "--vary=scan=5s",
        "--vary=--scan-interval=9s",
    ]);
    assert!(ended.exits(2).stderr.contains("is varied twice"));
}

#[test]
fn runs_whose_names_look_alike_keep_a_ledger_each() {
    let folder = Folder::new();
    let file = folder.write("s.yaml", scenario("grow", 2, &expecting(2)));
    let long = "é".repeat(150);
    let axis = format!("--vary=description=a.b,a/b,{long}a,{long}b");
    nodelab(&["sweep", &file, &axis, "--report", &folder.path("out")]).exits(0);
    let files = folder.root().join("out/aws").read_dir().unwrap();
    let names = files.map(|file| file.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.collect();
    for kind in [".ledger.jsonl", ".observations.jsonl"] {
        assert_eq!(names.iter().filter(|name| name.ends_with(kind)).count(), 4);
    }
}

#[test]
fn a_sweep_shows_which_timeout_suits_a_boot_time() {
    let folder = Folder::new();
    let steps = format!("  - fault: {{kind: slow-boot, count: 1}}\n{}", expecting(2));
    let file = folder.write("s.yaml", scenario("grow", 2, &steps));
    let sweep = |axes: &[&str]| nodelab(&[&["sweep", &file, "--json"], axes].concat());
    let rows = sweep(&[
        "--vary",
        "steps.1.fault.delay=2m,8m",
        "--vary",
        "--max-node-provision-time=5m,15m",
    ])
    .exits(0)
    .json();
    let column = |key: &str| {
        rows.as_array()
            .unwrap()
            .iter()
            .map(|row| row[key].as_f64().unwrap())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        rows[2]["id"],
        "steps.1.fault.delay=8m --max-node-provision-time=5m"
    );
    assert_eq!(column("instancesWasted"), [0.0, 0.0, 1.0, 0.0]);
    let minutes: Vec<_> = column("timeToCapacitySeconds")
        .iter()
        .map(|seconds| (seconds / 60.0).floor())
        .collect();
    assert_eq!(minutes, [2.0, 2.0, 11.0, 8.0]);
    assert!(column("cost").iter().all(|cost| *cost > 0.0));

    assert!(
        sweep(&["--vary", "groups.0.maks=2"])
            .exits(2)
            .stderr
            .contains("unknown field `maks`")
    );
    sweep(&["--vary", "--no-such-flag=1"]).exits(2);
}
