//! Moves nodelab into a network that has only loopback, where the kernel allows it.

use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use nodelab::cores::loopback;

/// With this variable, nodelab only tries the move and exits.
const TRIAL: &str = "NODELAB_TRY_CONFINEMENT";

/// If this process was started only to try the move, tries it and returns the exit code.
pub(crate) fn trial() -> Option<ExitCode> {
    std::env::var_os(TRIAL)?;
    let outcome = loopback::confine().inspect_err(|error| eprint!("{error}"));
    Some(outcome.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

/// Moves into a network that has only loopback. A child process tries it first, since a move that fails half way leaves
/// no network at all.
pub(crate) fn enter() -> Result<()> {
    if loopback::is_all_there_is() {
        return Ok(());
    }
    let tried = Command::new(std::env::current_exe()?)
        .env(TRIAL, "1")
        .output()?;
    ensure!(
        tried.status.success(),
        "{}",
        String::from_utf8_lossy(&tried.stderr)
    );
    Ok(loopback::confine()?)
}
