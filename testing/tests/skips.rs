//! Runs a test that needs a program in a process of its own, to see what the runner shows.

#![cfg(test)]

use std::{env, process::Command};

use nodelab_testing::outside_program;

#[test]
fn a_missing_program_shows_and_in_ci_fails_unless_it_is_upstreams() {
    if let Ok(variable) = env::var("NEEDS") {
        return assert_eq!(outside_program(&variable), None);
    }
    for (variable, is_ci, passes) in [
        ("NODELAB_PYTHON", false, true),
        ("NODELAB_PYTHON", true, false),
        ("NODELAB_CLUSTER_AUTOSCALER", true, true),
    ] {
        let mut test = Command::new(env::current_exe().unwrap());
        test.env_clear().env("NEEDS", variable);
        test.envs(is_ci.then_some(("NODELAB_REQUIRE_PROGRAMS", "1")));
        let output = test.output().unwrap();
        let shown = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.success(), passes, "{variable}: {shown}");
        assert_eq!(shown.contains(&format!("needs {variable}")), passes);
    }
}
