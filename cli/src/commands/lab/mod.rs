//! The commands that test and diagnose. A production image leaves them out.

mod audit;
mod axis;
mod chaos;
mod clean;
mod compare;
mod conform;
mod conform_provider;
mod explain;
mod fault;
mod host;
mod import;
mod inspected;
mod judge;
mod mock;
mod reporting;
mod schema;
mod suite_args;
mod sweep;

use anyhow::Result;
use tokio_util::sync::CancellationToken;

use super::{
    Exit, Output, block_on, maybe_cloud, output, shutdown_signal, signals::exit_at_second_signal,
};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Run a conformance suite
    #[command(
        after_help = "Examples:\n  nodelab conform core --cloud all\n  nodelab conform provider --cloud azure"
    )]
    #[command(subcommand)]
    Conform(conform::Command),
    /// Run one scenario
    Run(conform::RunArgs),
    /// Try random faults on random worlds or your own, and shrink what fails
    Chaos(chaos::Args),
    /// Run one scenario over a grid of values, and seeds, and tabulate waits, cost and harm
    Sweep(sweep::Args),
    /// Judge the kept observations of runs again
    Judge(judge::Args),
    /// Show what changed between two reports
    Compare(compare::Args),
    /// Make a world file from a real cluster
    Import(import::Args),
    /// Say why a pod does or does not cause growth, or what keeps a node
    Explain(explain::Args),
    /// Compare the cloud with the cluster: what is billed, stray, misdescribed or left over
    Audit(audit::Args),
    /// Serve a mock cloud, and a cluster that its instances join, on one port
    Mock(mock::Args),
    /// Add, lift and list the faults of a running mock
    Fault(fault::Args),
    /// Remove what a killed run left in an existing cluster
    Clean(clean::Args),
    /// Print the JSON Schema of scenario or profile files, for an editor
    #[command(after_help = "Example:\n  nodelab schema scenario > scenario.schema.json")]
    Schema {
        /// The kind of file
        format: schema::Format,
    },
}

impl Command {
    pub(super) fn is_server(&self) -> bool {
        matches!(self, Self::Mock(_))
    }

    pub(super) fn run(self, output: &Output) -> Result<Exit> {
        match self {
            Self::Conform(command) => conform::run(command, output),
            Self::Run(args) => conform::run_file(args, output),
            Self::Chaos(args) => chaos::run(args, output),
            Self::Sweep(args) => sweep::run(&args, output),
            Self::Judge(args) => judge::run(&args, output),
            Self::Compare(args) => compare::run(&args, output),
            Self::Import(args) => block_on(import::run(args, output)),
            Self::Explain(args) => block_on(explain::run(args, output)),
            Self::Audit(args) => block_on(audit::run(args, output)),
            Self::Mock(args) => mock::run(&args, output),
            Self::Fault(args) => block_on(fault::run(args, output)),
            Self::Clean(args) => block_on(clean::run(args, output)),
            Self::Schema { format } => Ok(schema::run(format, output)),
        }
    }
}

/// A token that a signal cancels, so that runs can clean up. A second signal ends the process.
fn interrupt_token(output: &Output) -> Result<CancellationToken> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let first = runtime.block_on(async { shutdown_signal() })?;
    let token = CancellationToken::new();
    let output = *output;
    let cancel = token.clone();
    std::thread::spawn(move || {
        runtime.block_on(async {
            first.await;
            cancel.cancel();
            exit_at_second_signal(output).await;
        });
    });
    Ok(token)
}
