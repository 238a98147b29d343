//! The command line.

mod audit;
mod autoscale;
mod chaos;
mod clean;
mod compare;
mod conform;
mod conform_provider;
mod describe;
mod explain;
mod fault;
mod groups;
mod import;
mod inspected;
mod maybe_cloud;
mod mock;
mod monitoring;
mod output;
mod reporting;
mod serve;
mod signals;
mod suite_args;
mod sweep;
#[cfg(test)]
mod tests;

use anyhow::Result;
use clap::{Parser, Subcommand, error::ErrorKind};
pub(crate) use output::Output;
use signals::shutdown_signal;

/// The exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    /// A failed verdict or a refused operation.
    Failure = 1,
    /// Bad input or a harness error.
    BadInput = 2,
}

/// Find out what a Kubernetes node autoscaler does when the cloud misbehaves
#[derive(Parser)]
#[command(
    name = "nodelab",
    version,
    after_help = "Examples:
  nodelab conform core --cloud all           the core suite against the reference autoscaler
  nodelab run my-scenario.yaml --report out  one scenario, with a report
  nodelab mock world.yaml --cloud aws        a mock cloud and its cluster on one port

Exit codes: 0 all is well, 1 a failed verdict or a refused operation, 2 bad input or a harness error."
)]
pub(crate) struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 1000)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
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
    /// Run one scenario over a grid of values, and tabulate time, waste and cost
    Sweep(sweep::Args),
    /// Show what changed between two reports
    Compare(compare::Args),
    /// Make a world file from real groups
    Import(import::Args),
    /// Say why a pod does or does not cause growth, or what keeps a node
    Explain(explain::Args),
    /// Hold the cloud against the cluster: what is billed, stray, misdescribed or left over
    Audit(audit::Args),
    /// Serve a mock cloud, and a cluster that its instances join, on one port
    Mock(mock::Args),
    /// Add, lift and list the faults of a running mock
    Fault(fault::Args),
    /// Work a provider by hand
    Groups(groups::Args),
    /// Offer a provider to Cluster Autoscaler over externalgrpc
    Serve(Box<serve::Args>),
    /// Run the reference autoscaler
    Autoscale(Box<autoscale::Args>),
    /// Remove what a killed run left in an existing cluster
    Clean(clean::Args),
    /// Print the JSON Schema of scenario or profile files, for an editor
    #[command(after_help = "Example:\n  nodelab schema scenario > scenario.schema.json")]
    Schema {
        /// The kind of file
        format: describe::Format,
    },
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(nodelab completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Cli {
    /// Reads the command line, or exits saying what is wrong with it.
    pub(crate) fn read() -> Self {
        Self::try_parse().unwrap_or_else(|error| {
            let words = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
            let wants_json = std::env::args_os().any(|word| word == "--json");
            let flags = words.skip(1).skip_while(|word| word != "autoscale");
            let error = match autoscale::lacking_flags(flags) {
                Some(lacking) if error.kind() == ErrorKind::UnknownArgument => {
                    clap::Error::raw(error.kind(), format!("{lacking}\n"))
                }
                _ => error,
            };
            if error.use_stderr() {
                let message = error.to_string();
                Output::new(wants_json).error_as_json(message.trim_start_matches("error: ").trim());
                error.exit()
            }
            // The help or the version.
            output::note_outcome(error.print());
            std::process::exit(Output::new(false).conclude(Exit::Success) as i32)
        })
    }

    pub(crate) fn output(&self) -> Output {
        Output::new(self.json)
    }

    /// Servers log what they do. Elsewhere a log would only bury the result.
    pub(crate) fn log_level(&self) -> &'static str {
        if matches!(
            self.command,
            Command::Mock(_) | Command::Serve(_) | Command::Autoscale(_)
        ) {
            "info"
        } else {
            "off"
        }
    }

    pub(crate) fn run(self) -> Result<Exit> {
        let output = &self.output();
        match self.command {
            Command::Conform(command) => conform::run(command, output),
            Command::Run(args) => conform::run_file(args, output),
            Command::Chaos(args) => chaos::run(args, output),
            Command::Sweep(args) => sweep::run(&args, output),
            Command::Compare(args) => compare::run(&args, output),
            Command::Import(args) => block_on(import::run(args, output)),
            Command::Explain(args) => block_on(explain::run(args, output)),
            Command::Audit(args) => block_on(audit::run(args, output)),
            Command::Schema { format } => Ok(describe::schema(format, output)),
            Command::Completions { shell } => Ok(describe::completions(shell, output)),
            Command::Mock(args) => block_on(mock::run(args, output)),
            Command::Fault(args) => block_on(fault::run(args, output)),
            Command::Serve(args) => block_on(serve::run(*args, output)),
            Command::Autoscale(args) => block_on(autoscale::run(*args, output)),
            Command::Clean(args) => block_on(clean::run(args, output)),
            Command::Groups(args) => block_on(groups::run(args, output)),
        }
    }
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()?.block_on(work)
}
