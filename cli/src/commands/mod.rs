//! The command line.

mod autoscale;
mod groups;
#[cfg(feature = "lab")]
mod lab;
mod maybe_cloud;
mod monitoring;
mod output;
mod serve;
mod signals;
#[cfg(test)]
mod tests;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};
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

#[cfg(feature = "lab")]
const EXAMPLES: &str = "Examples:
  nodelab conform core --cloud all           the core suite against the reference autoscaler
  nodelab run my-scenario.yaml --report out  one scenario, with a report
  nodelab mock world.yaml --cloud aws        a mock cloud and its cluster on one port

";
#[cfg(not(feature = "lab"))]
const EXAMPLES: &str = "This build has no mock and no suites.\n\n";
const EXIT_CODES: &str = "Exit codes: 0 all is well, 1 a failed verdict or a refused operation, 2 bad input or a harness error.";

/// Find out what a Kubernetes node autoscaler does when the cloud misbehaves
#[derive(Parser)]
#[command(name = "nodelab", version, after_help = format!("{EXAMPLES}{EXIT_CODES}"))]
pub(crate) struct Cli {
    /// Print the result as JSON
    #[arg(long, global = true, display_order = 1000)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[cfg(feature = "lab")]
    #[command(flatten)]
    Lab(Box<lab::Command>),
    /// Work a provider by hand
    Groups(Box<groups::Args>),
    /// Offer a provider to Cluster Autoscaler over externalgrpc
    Serve(Box<serve::Args>),
    /// Run the reference autoscaler
    Autoscale(Box<autoscale::Args>),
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
        match &self.command {
            #[cfg(feature = "lab")]
            Command::Lab(command) if command.is_server() => "info",
            Command::Serve(_) | Command::Autoscale(_) => "info",
            _ => "off",
        }
    }

    pub(crate) fn run(self) -> Result<Exit> {
        let output = &self.output();
        match self.command {
            #[cfg(feature = "lab")]
            Command::Lab(command) => command.run(output),
            Command::Groups(args) => block_on(groups::run(*args, output)),
            Command::Serve(args) => block_on(serve::run(*args, output)),
            Command::Autoscale(args) => block_on(autoscale::run(*args, output)),
            Command::Completions { shell } => Ok(completions(shell, output)),
        }
    }
}

fn completions(shell: clap_complete::Shell, output: &Output) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "nodelab", &mut script);
    let script = String::from_utf8_lossy(&script);
    output.result(&serde_json::json!({ "script": script }), script.trim_end());
    Exit::Success
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Runtime::new()?.block_on(work)
}
