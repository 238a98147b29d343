//! The example core in Python, on the everyday scenarios and the duties that are easiest to miss.

use crate::common::{command, finish, outside_program};

const PROFILE: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../examples/python-core/profile.yaml"
);

/// They wait on the wall clock, side by side.
const SCENARIOS: [&str; 11] = [
    "empty-node-outlasts-a-dip",
    "grow-and-shrink",
    "kube-api-outage",
    "lost-resize-reply",
    "node-affinity",
    "only-the-empty-node-goes",
    "operator-marks-survive-a-rollback",
    "pod-lands-on-node-chosen-as-empty",
    "small-pods-share-one-node",
    "stopping-pod-keeps-its-node",
    "throttling",
];

#[test]
fn the_example_core_keeps_its_duties() {
    let Some(python) = outside_program("NODELAB_PYTHON") else {
        return;
    };
    let mut command = command();
    command
        .args(["conform", "core", "--json", "--core", PROFILE])
        .arg(format!("--only={{{}}}", SCENARIOS.join(",")))
        .arg(format!("--jobs={}", SCENARIOS.len()))
        .arg("--core-bin")
        .arg(python);
    let report = finish(&mut command).exits(0).json();
    let results = report["results"].as_array().unwrap();
    for scenario in SCENARIOS {
        let result = results.iter().find(|result| result["id"] == scenario);
        let result = result.unwrap_or_else(|| panic!("{scenario} was not run"));
        assert_eq!(result["verdict"], "pass", "{result}");
    }
}
