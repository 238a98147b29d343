//! The reference core on real kinds of workloads and pools, beyond those of the suite.

use crate::common::{Folder, nodelab};

#[test]
fn the_reference_core_passes_the_scenarios_that_are_its_own() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/scenarios");
    for file in std::fs::read_dir(folder).unwrap() {
        nodelab(&["run", file.unwrap().path().to_str().unwrap()]).exits(0);
    }
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let folder = Folder::new();
    let pool = |spec: &str| {
        format!(
            "apply: {{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: default}}, spec: {spec}}}"
        )
    };
    let class = "apply: {apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: fast}, spec: {role: nodes}}";
    for (step, named) in [
        (
            &*pool("{template: {spec: {terminationGracePeriod: 1h}}}"),
            "spec.template.spec.terminationGracePeriod of NodePool default",
        ),
        (
            &pool("{disruption: {consolidationPolicy: Balanced}}"),
            "spec.disruption.consolidationPolicy",
        ),
        (class, "EC2NodeClass fast"),
        (
            "deploy: {name: web, spec: {resourceClaims: [{name: gpu, resourceClaimName: one}]}}",
            "does not model resourceClaims",
        ),
    ] {
        folder.write("run.yaml", format!("version: 1\ncatalogue: {{machines: [c5a.large]}}\nsteps:\n  - {step}\n  - wait: 1m\n"));
        let ended = nodelab(&["run", &folder.path("run.yaml")]).exits(2);
        let said = format!("{}{}", ended.stdout, ended.stderr);
        assert!(said.contains(named), "{said}");
    }
}

#[test]
fn a_run_that_drains_a_node_repeats_every_observation() {
    let scenario = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/scenarios/pod-arrives-during-a-swap.yaml"
    );
    let observations = || {
        let folder = Folder::new();
        nodelab(&["run", scenario, "--report", &folder.path("out")]).exits(0);
        let file = folder.path("out/aws/pod-arrives-during-a-swap.observations.jsonl");
        std::fs::read_to_string(file).unwrap()
    };
    let first = observations();
    // The taint's value is a time, which must be the run's and not the machine's.
    assert!(first.contains(r#""key":"ToBeDeletedByClusterAutoscaler","value":"176722"#));
    assert_eq!(observations(), first);
}
