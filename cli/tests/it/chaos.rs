//! `nodelab chaos`.

use serde_json::Value;

use crate::common::{Folder, nodelab};

fn runs(report: &Value) -> Vec<String> {
    let results = report["results"].as_array().unwrap().iter();
    results
        .map(|result| {
            format!(
                "{} {} {}",
                result["id"], result["cloud"], result["faultsFired"]
            )
        })
        .collect()
}

#[test]
fn fixed_seeds_find_no_violation_on_any_cloud() {
    let folder = Folder::new();
    let ended = nodelab(&[
        "chaos",
        "--seeds",
        "32",
        "--cloud",
        "all",
        "--shrink",
        "0",
        "--json",
        "--report",
        &folder.path("out"),
    ]);
    let report = ended.exits(0).json();
    let fired = report["results"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|result| result["faultsFired"].as_object().unwrap());
    let kinds: std::collections::BTreeSet<_> = fired
        .filter(|(_, strikes)| **strikes != 0)
        .map(|(kind, _)| kind)
        .collect();
    assert!(kinds.len() >= 15, "{kinds:?}");
    let results = report["results"].as_array().unwrap();
    for drawn in ["NodePools", "Groups", "from load", "from replica counts"] {
        let has_it = |result: &Value| result["description"].as_str().unwrap().contains(drawn);
        assert!(results.iter().any(has_it), "{drawn}");
    }
}

#[test]
fn shards_make_up_the_whole_and_faults_can_be_narrowed() {
    let campaign = [
        "chaos",
        "--seeds",
        "3",
        "--seed",
        "40",
        "--cloud",
        "azure,gce",
        "--faults",
        "stockout",
        "--json",
    ];
    let share = |shard: &str| {
        runs(
            &nodelab(&[&campaign[..], &["--shard", shard]].concat())
                .exits(0)
                .json(),
        )
    };
    let whole = share("0/1");
    assert_eq!([share("0/2"), share("1/2")].concat(), whole);
    assert!(
        whole
            .iter()
            .all(|run| run.contains("{\"stockout\":") || run.ends_with("{}")),
        "{whole:?}"
    );
    nodelab(&["chaos", "--shard", "2/2"]).exits(2);
    nodelab(&["chaos", "--faults", "meteor"]).exits(2);
}

#[test]
fn a_failure_is_shrunk_to_a_file_that_fails_again() {
    let folder = Folder::new();
    // It ends every instance before that can join.
    let hasty = "--core-flag=--max-node-provision-time=5s";
    let world = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 5}, {name: spare, machine: {cpu: 2, memory: 8Gi}, max: 5}]
timers: {backoff: 10s, unneeded: 30s, boot: 30s}
steps: [deploy: {name: web, replicas: 3, requests: {cpu: 1}}]
";
    let world = folder.write("world.yaml", world);
    let ended = nodelab(&[
        "chaos",
        &world,
        "--seeds",
        "3",
        "--shrink",
        "1",
        hasty,
        "--report",
        &folder.path("out"),
    ])
    .exits(1);
    let (_, command) = ended.stderr.split_once("see it fail with: ").unwrap();
    let file = &shlex::split(command.lines().next().unwrap()).unwrap()[2];
    let shrunk: Value = serde_saphyr::from_str(&std::fs::read_to_string(file).unwrap()).unwrap();
    assert_eq!(
        ["groups", "steps"].map(|key| shrunk[key].as_array().unwrap().len()),
        [1, 1],
        "{shrunk}"
    );
    assert!(
        nodelab(&["run", file, hasty])
            .exits(1)
            .stdout
            .contains("converges")
    );
    nodelab(&["run", file]).exits(0);
}

#[test]
fn faults_that_cannot_happen_are_no_pass() {
    let said = |faults, code| nodelab(&["chaos", "--seeds=2", faults]).exits(code).stderr;
    assert!(said("--faults=rollout", 2).contains("none of --faults can happen"));
    assert!(said("--faults=rollout,stop", 0).contains("no seed drew rollout"));
}

/// In this seed Nodes join at the instant of a scan, so the order in which tasks wake shows in the waits.
#[test]
fn a_seed_repeats_its_result() {
    let outcome = || {
        let ended = nodelab(&["chaos", "--seeds=1", "--seed=72", "--json"]);
        ended.exits(0).json()["results"][0]["outcome"].clone()
    };
    let first = outcome();
    assert!(first.is_object(), "{first}");
    for _ in 0..4 {
        assert_eq!(outcome(), first);
    }
}
