//! `--only-failed`.

use serde_json::{Value, json};

use crate::common::{Ended, Folder, nodelab};

fn earlier(folder: &Folder, results: &[(&str, &str, u64, &str)]) -> String {
    let result = |&(id, cloud, seed, verdict): &(&str, &str, u64, &str)| json!({"id": id, "cloud": cloud, "seed": seed, "verdict": verdict});
    let results: Vec<_> = results.iter().map(result).collect();
    let report = json!({"version": 1, "results": results});
    let file = folder.write("report.json", report.to_string());
    format!("--only-failed={file}")
}

fn runs(ended: &Ended) -> Value {
    let report = ended.json();
    let results = report["results"].as_array().into_iter().flatten();
    let run = |it: &Value| json!([it["id"], it["cloud"], it["seed"]]);
    results.map(run).collect()
}

#[test]
fn each_failure_runs_again_on_its_cloud_with_its_seed() {
    let folder = Folder::new();
    let only_failed = earlier(
        &folder,
        &[
            ("node-selector", "aws", 1, "pass"),
            ("node-selector", "gce", 7, "fail"),
            ("group-maximum", "azure", 3, "error"),
            ("group-minimum", "aws", 3, "skip"),
            ("small", "gce", 5, "fail"),
        ],
    );
    let ended = nodelab(&["conform", "core", &only_failed, "--json"]).exits(0);
    let expected = json!([["node-selector", "gce", 7], ["group-maximum", "azure", 3]]);
    assert_eq!(runs(&ended), expected);
    assert!(ended.stderr.contains("not run: 1"), "{}", ended.stderr);

    let small = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
steps: [{wait: 2 scan}]";
    let small = folder.write("small.yaml", small);
    let ended = nodelab(&["run", &small, &only_failed, "--json"]).exits(0);
    assert_eq!(runs(&ended), json!([["small", "gce", 5]]));
}

#[test]
fn a_providers_failed_check_runs_again() {
    let folder = Folder::new();
    let checks = ["conform", "provider", "--list", "--json"];
    let checks = nodelab(&checks).exits(0).json();
    let id = checks[0]["id"].as_str().unwrap();
    let only_failed = earlier(&folder, &[(id, "aws", 4, "fail"), (id, "gce", 4, "pass")]);
    let ended = nodelab(&["conform", "provider", &only_failed, "--json"]);
    assert_eq!(runs(&ended), json!([[id, "aws", 4]]));
}

#[test]
fn a_report_with_nothing_to_repeat_is_refused() {
    let folder = Folder::new();
    for (suite, cloud, verdict, expected) in [
        ("core", "aws", "pass", "none of these scenarios failed"),
        ("core", "moon", "fail", "there is no cloud"),
        ("provider", "aws", "pass", "no check failed"),
        ("provider", "aws", "fail", "matches no check"),
    ] {
        let only_failed = earlier(&folder, &[("node-selector", cloud, 0, verdict)]);
        let said = nodelab(&["conform", suite, &only_failed]).exits(2).stderr;
        assert!(
            said.contains("report.json: ") && said.contains(expected),
            "{said}"
        );
    }
}
