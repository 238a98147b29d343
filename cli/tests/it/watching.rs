//! `nodelab mock --core`, and a failed run that is kept up.

use rustix::process::Signal;

use crate::{
    background::Background,
    common::{Folder, command, eventually, finish, nodelab, outside_program},
    pages::dom_of,
};

const WORLD: &str = "version: 1
groups: [{name: web, machine: m5.large, min: 1, max: 3}]
setup:
  - deploy: {name: api, replicas: 2, requests: {cpu: 1500m}}
";

fn target(url: &str) -> Option<u64> {
    nodelab(&["groups", "list", "--cloud=aws", "--mock", url, "--json"])
        .exits(0)
        .json()[0]["target"]
        .as_u64()
}

#[test]
fn a_core_runs_against_the_mock_and_its_page_is_live() {
    let folder = Folder::new();
    let world = folder.write("world.yaml", WORLD);
    let out = folder.path("out");
    assert!(
        nodelab(&["mock", &world, "--listen=127.0.0.1:0", "--core-flag=--v=1"])
            .exits(2)
            .stderr
            .contains("need --core")
    );
    let mut mock = Background::start(command().args([
        "mock",
        &world,
        "--core=nodelab",
        "--listen=127.0.0.1:0",
        "--json",
        "--report",
        &out,
    ]));
    let said = mock.announcement();
    let url = said["url"].as_str().unwrap();
    let page = said["page"].as_str().unwrap();
    eventually("the core has grown the group", || {
        (target(url) == Some(2)).then_some(())
    });
    nodelab(&["fault", "add", "stockout", "id=by-hand", "--mock", url]).exits(0);
    if let Some(browser) = outside_program("NODELAB_CHROMIUM") {
        let dom = dom_of(&browser, page);
        for part in [
            "pass so far",
            "<b id=\"live\">live</b>",
            ">stockout (by-hand)</text>",
            "target goes from 1 to 2</title>",
        ] {
            assert!(dom.contains(part), "{part}: {dom}");
        }
    }
    assert_eq!(mock.end_with(Signal::INT), Some(0));
    assert!(folder.read("out/report.json").contains("by-hand"));
}

#[test]
fn a_failed_run_is_kept_up_for_kubectl() {
    let folder = Folder::new();
    let file = folder.write("s.yaml", format!("{WORLD}steps:\n  - expect: {{total: {{launched: 1}}, within: 3 provision}}\n  - hold: {{total: {{launched: 0}}, for: 1s}}"));
    let mut run = Background::start(command().args(["run", &file, "--keep", "--json"]));
    let said = run.announcement();
    assert_eq!(target(said["url"].as_str().unwrap()), Some(2));
    if let Some(bin) = outside_program("NODELAB_CONTROL_PLANE") {
        let mut kubectl = crate::common::isolated(bin.join("kubectl"));
        kubectl.args([
            "--kubeconfig",
            said["kubeconfig"].as_str().unwrap(),
            "get",
            "pods",
        ]);
        assert_eq!(
            finish(&mut kubectl).exits(0).stdout.matches("api-").count(),
            2
        );
    }
    assert_eq!(run.end_with(Signal::INT), Some(1));
    nodelab(&["run", &file, "--keep", "--clock=virtual"]).exits(2);
}
