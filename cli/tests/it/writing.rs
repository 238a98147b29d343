//! The files and the output that commands write.

use std::{fs::File, process::Stdio};

use crate::common::{Folder, command, finish, isolated, nodelab};

const SCENARIO: &str = "version: 1
name: s
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}]
steps: [wait: 1 scan]";
const GROUPS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/guide/groups.json");

fn names_in(folder: &Folder, name: &str) -> Vec<String> {
    let entries = std::fs::read_dir(folder.path(name)).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

/// A command that can write no file beyond this many blocks of 512 bytes, as on a full disk.
fn with_little_room(blocks: u32) -> std::process::Command {
    let script = format!("trap '' XFSZ; ulimit -f {blocks} && exec \"$0\" \"$@\"");
    let mut shell = isolated("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_nodelab")]);
    shell
}

#[test]
fn a_file_that_is_not_ours_stays_and_is_found_before_the_run() {
    let junit = r#"<?xml version="1.0"?><testsuites name="jest tests" tests="1"/>"#;
    for (name, theirs) in [
        ("index.html", "<!doctype html><title>Our site</title>"),
        ("report.json", r#"{"version": 1, "results": []}"#),
        ("junit.xml", junit),
        ("aws/s.log", "notes"),
        ("aws/s.ledger.jsonl", "{}"),
        ("aws", "a file where a folder belongs"),
    ] {
        let folder = Folder::new();
        let file = folder.write("s.yaml", SCENARIO);
        let place = folder.write(&format!("out/{name}"), theirs);
        let ended = nodelab(&["run", &file, "--report", &folder.path("out")]).exits(2);
        assert!(ended.stderr.contains(&place), "{ended:?}");
        assert_eq!(ended.stdout, "");
        assert_eq!(folder.read(&format!("out/{name}")), theirs);
    }
}

#[test]
fn an_earlier_report_is_replaced_whole_or_not_at_all() {
    let folder = Folder::new();
    let out = format!("--report={}", folder.path("out"));
    let check = |seed| ["conform", "provider", "--only=bounds.*", &out, seed];
    let files = ["index.html", "junit.xml", "report.json"];
    let contents = || files.map(|name| folder.read(&format!("out/{name}")));
    nodelab(&check("--seed=1")).exits(0);
    // As version 0.1.0 wrote it.
    let unmarked = contents()[1].replace("<!-- Written by nodelab -->", "");
    folder.write("out/junit.xml", unmarked);

    let earlier = contents();
    finish(with_little_room(4).args(check("--seed=2"))).exits(2);
    assert_eq!(contents(), earlier);
    assert_eq!(names_in(&folder, "out"), files);

    nodelab(&check("--seed=2")).exits(0);
    assert!(folder.read("out/report.json").contains("\"seed\": 2"));
}

#[test]
fn a_run_replaces_its_own_evidence() {
    let folder = Folder::new();
    let file = folder.write("s.yaml", SCENARIO);
    let run = |seed| nodelab(&["run", &file, "--report", &folder.path("out"), seed]).exits(0);
    run("--seed=1");
    folder.write("out/aws/s.log", "what a core printed");
    let earlier = folder.read("out/aws/s.ledger.jsonl");
    run("--seed=2");
    assert_ne!(folder.read("out/aws/s.ledger.jsonl"), earlier);
    let evidence = ["s.ledger.jsonl", "s.observations.jsonl"];
    assert_eq!(names_in(&folder, "out/aws"), evidence);
}

#[test]
fn an_import_that_cannot_be_written_leaves_no_file() {
    let folder = Folder::new();
    let import = ["import", GROUPS, "--output", &folder.path("world.yaml")];
    finish(with_little_room(0).args(import)).exits(2);
    assert_eq!(names_in(&folder, ""), [""; 0]);
}

/// No file can be made in `/proc`, even by root.
#[cfg(target_os = "linux")]
#[test]
fn chaos_tries_its_folder_before_the_first_seed() {
    let in_cwd = finish(command().args(["chaos", "--seeds=1"]).current_dir("/proc"));
    for ended in [in_cwd, nodelab(&["chaos", "--seeds=1", "--report=/proc"])] {
        assert_eq!(ended.exits(2).stdout, "");
    }
}

#[test]
fn a_shrunk_file_holds_no_env_and_takes_no_other_files_place() {
    let world = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 5}]
timers: {backoff: 10s, unneeded: 30s, boot: 30s}
steps:
  - apply:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: web}
      spec:
        replicas: 3
        selector: {matchLabels: {app: web}}
        template:
          metadata: {labels: {app: web}}
          spec:
            containers:
              - {name: a, image: a, env: [{name: PASSWORD, value: p1anted}], resources: {requests: {cpu: 1}}}
";
    // It ends every instance before that can join.
    let hasty = "--core-flag=--max-node-provision-time=5s";
    let inputs = Folder::new();
    let folder = Folder::new();
    let world = inputs.write("world.yaml", world);
    let theirs: Vec<_> = (0..3)
        .map(|seed| format!("chaos-{seed}-aws.yaml"))
        .collect();
    for name in theirs.iter() {
        drop(folder.write(name, "notes"));
    }
    for _ in 0..2 {
        let chaos = ["chaos", &world, "--seeds=3", "--shrink=1", hasty];
        finish(command().args(chaos).current_dir(folder.root())).exits(1);
    }
    let mut kept = names_in(&folder, "");
    kept.retain(|name| folder.read(name) != "notes");
    assert!(kept.len() == 1 && !theirs.contains(&kept[0]), "{kept:?}");
    let shrunk = folder.read(&kept[0]);
    assert!(
        shrunk.contains("Deployment") && !shrunk.contains("p1anted"),
        "{shrunk}"
    );
    nodelab(&["run", &folder.path(&kept[0]), hasty]).exits(1);
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_is_lost_is_an_error() {
    let folder = Folder::new();
    let file = folder.write("s.yaml", SCENARIO);
    for args in [
        &["import", GROUPS][..],
        &["run", &file, "--json"],
        &["run", &file],
        &["schema", "scenario"],
        &["--help"],
        &["mock", &file, "--listen=127.0.0.1:0"],
    ] {
        let full = File::options().write(true).open("/dev/full").unwrap();
        let ended = finish(command().args(args).stdout(full)).exits(2);
        assert!(ended.stderr.contains("standard output"), "{ended:?}");
    }
}

#[test]
fn a_reader_that_has_had_enough_is_no_error() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let ended = finish(
        command()
            .args(["conform", "list"])
            .stdout(Stdio::from(writer)),
    );
    assert_eq!(ended.exits(0).stderr, "");
}
