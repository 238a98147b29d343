//! The nodelab command.

#[cfg(feature = "lab")]
mod audit;
mod commands;
#[cfg(feature = "lab")]
mod confinement;
mod connect;
#[cfg(feature = "lab")]
mod import;

use std::process::ExitCode;

use commands::{Cli, Exit};
use tracing_subscriber::EnvFilter;

/// A run makes and drops JSON values all the time, and spends a quarter of it in the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The SDKs log whole requests and replies, secrets included, so only our own crates may
/// speak, at the level in `NODELAB_LOG`.
fn start_logging(default_level: &str) {
    let level = std::env::var("NODELAB_LOG")
        .ok()
        .and_then(|level| level.parse::<tracing::Level>().ok());
    let level = level.map_or(default_level.to_owned(), |level| level.to_string());
    let filter = EnvFilter::new(format!("off,nodelab={level}"));
    let ansi = std::io::IsTerminal::is_terminal(&std::io::stderr());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(ansi)
        // It would panic over a terminal that has hung up, in the middle of the clean-up.
        .log_internal_errors(false)
        .with_writer(std::io::stderr)
        .init();
}

fn main() -> ExitCode {
    #[cfg(feature = "lab")]
    if let Some(exit) = confinement::trial() {
        return exit;
    }
    let cli = Cli::read();
    start_logging(cli.log_level());
    // It fails only if a provider is already installed.
    drop(rustls::crypto::aws_lc_rs::default_provider().install_default());
    let output = cli.output();
    let exit = cli.run().unwrap_or_else(|error| {
        output.error(&error);
        Exit::BadInput
    });
    ExitCode::from(output.conclude(exit) as u8)
}
