//! What a report says beside its verdicts.

use serde_json::{Value, json};

use crate::common::{Folder, nodelab};

#[test]
fn a_run_shows_its_parts_its_skips_and_the_terms_of_its_core() {
    let folder = Folder::new();
    let ended = nodelab(&[
        "conform",
        "core",
        "--only={limit-on-nodes,node-selector,retry-after}",
        "--core-flag=--scale-down-enabled=0",
        "--report",
        &folder.path("out"),
    ]);
    let said = ended.exits(0).stdout;
    for expected in [
        "base       1 pass    0 fail    0 error    1 skip\nlimits     1 pass",
        "skips: cannot happen on the cloud (1)",
        "slack 0s, surge 0, swapSurge 1, may keep empty nodes, flags --scale-down-enabled=0",
    ] {
        assert!(said.contains(expected), "{said}");
    }
    let report: Value = serde_json::from_str(&folder.read("out/report.json")).unwrap();
    let ran = &report["results"][0];
    let skipped = &report["results"][2];
    assert_eq!(ran["clock"], "virtual");
    assert_eq!(ran["features"], json!(["limits"]));
    assert_eq!(ran["terms"]["flags"], json!(["--scale-down-enabled=0"]));
    assert_eq!(skipped["skipCause"], "cloud");
    assert_eq!(skipped["excuses"], json!({}));
}

#[test]
fn chaos_gives_the_totals_of_its_excuses() {
    let chaos = ["chaos", "--seeds=2", "--shrink=0"];
    assert!(nodelab(&chaos).stdout.contains("\nexcuses used: "));
    let printed = nodelab(&[&chaos[..], &["--json"]].concat()).json();
    let report: nodelab_conformance::Report = serde_json::from_value(printed.clone()).unwrap();
    assert_eq!(report.results.len(), 2);
    assert_eq!(printed["excuses"], json!(report.excuses()));
}
