//! What the tests of several of nodelab's crates share.

mod recordings;

use std::{
    env,
    io::Write,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
    thread,
};

pub use recordings::{Recordings, fields_lacking};

/// The variable that is set in CI, where a test that cannot run must not look like one that passed.
const REQUIRE: &str = "NODELAB_REQUIRE_PROGRAMS";

/// CI neither builds nor downloads these, so they may be missing there too.
const UPSTREAM: [&str; 2] = ["NODELAB_CLUSTER_AUTOSCALER", "NODELAB_RECORDINGS"];

/// Returns the path in an environment variable. If the variable is unset or empty, reports the test
/// as skipped and returns `None`, and the test should then return.
///
/// # Panics
///
/// If the program is missing where programs are required.
pub fn outside_program(variable: &str) -> Option<PathBuf> {
    let path = env::var_os(variable).filter(|path| !path.is_empty());
    if path.is_none() {
        let is_required = env::var_os(REQUIRE).is_some() && !UPSTREAM.contains(&variable);
        assert!(!is_required, "{variable} is not set, and {REQUIRE} is");
        let test = thread::current().name().unwrap_or("a test").to_owned();
        // Straight to the stream, since the test runner hides what a passing test prints.
        let line = format!("skipped: {test} needs {variable}\n");
        drop(std::io::stderr().write_all(line.as_bytes()));
    }
    path.map(PathBuf::from)
}

/// Builds the Go program in `testing/clockwork` into `folder` with the compiler in `NODELAB_GO`,
/// and returns its path. Returns `None` if that variable is not set.
///
/// # Panics
///
/// If the program does not build.
pub fn clockwork(folder: &str) -> Option<PathBuf> {
    static BUILT: OnceLock<PathBuf> = OnceLock::new();
    let go = outside_program("NODELAB_GO")?;
    let build = || {
        let program = Path::new(folder).join("clockwork");
        let status = Command::new(go)
            .args(["build", "-buildvcs=false", "-o"])
            .arg(&program)
            .env("CGO_ENABLED", "0")
            .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/clockwork"))
            .status();
        assert!(
            status.is_ok_and(|it| it.success()),
            "clockwork does not build"
        );
        program
    };
    Some(BUILT.get_or_init(build).clone())
}

/// A pattern for values at the edges of what numbers, times and text can be.
pub const EXTREMES: &str = "0|1|2|-1|0[.]0001|1e308|NaN|inf|2147483647|4294967295|9223372036854775807|18446744073709551615|8Ei|365d|0s|true|é|";
