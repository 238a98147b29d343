//! `nodelab conform` and `nodelab run`.

use std::{
    num::NonZeroU64,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail};
use nodelab_conformance::{Cloud, Report, Scenario, Showing, Suite, Verdict};
use serde_json::json;

use super::{
    Exit, Output, conform_provider,
    host::Server,
    reporting::{self, Progress},
    suite_args::SuiteArgs,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run the core suite against an autoscaler
    #[command(after_help = "Examples:
  nodelab conform core --cloud all --report out
  nodelab conform core --core cluster-autoscaler --core-bin ./cluster-autoscaler --only 'spot-*'")]
    Core(Box<SuiteChoice>),
    /// Run the provider suite against our providers, or anyone's over gRPC
    Provider(Box<conform_provider::Args>),
    /// Say what each scenario of the core suite checks
    #[command(after_help = "Example:\n  nodelab conform list --json")]
    List,
}

#[derive(clap::Args)]
pub(crate) struct SuiteChoice {
    /// Only the scenarios whose names match, such as 'spot-*' or '{a,b}'
    #[arg(long, value_name = "GLOB")]
    only: Option<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  nodelab run registration-timeout.yaml --cloud gce --report out"
)]
pub(crate) struct RunArgs {
    /// The scenario. A world that has only a setup is watched for five minutes
    file: PathBuf,
    /// Run it with this many seeds, starting from --seed
    #[arg(long, default_value = "1", value_name = "N", value_parser = seed_count, conflicts_with = "only_failed")]
    seeds: NonZeroU64,
    /// Run on the wall clock, and after a failure keep the cluster and the mock up until Ctrl-C
    #[arg(long, conflicts_with = "seeds")]
    keep: bool,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    suite: SuiteArgs,
    /// Exit 1 only for failures that the core's profile does not list, and for listed ones that pass
    #[arg(long)]
    allow_known: bool,
    /// Run only what failed in this report.json or its folder, on the same clouds and seeds
    #[arg(long, value_name = "REPORT", conflicts_with_all = ["cloud", "seed"])]
    only_failed: Option<PathBuf>,
}

pub(super) fn run(command: Command, output: &Output) -> Result<Exit> {
    match command {
        Command::Core(args) => {
            let SuiteChoice { only, options } = *args;
            let mut suite = options.suite.suite(output)?;
            if let Some(pattern) = &only {
                suite = suite.only(pattern)?;
            }
            options.run(
                suite,
                None,
                |id| ["conform", "core", "--only", id].map(str::to_owned).into(),
                output,
            )
        }
        Command::Provider(args) => conform_provider::run(*args, output),
        Command::List => Ok(list(output)),
    }
}

pub(super) fn run_file(args: RunArgs, output: &Output) -> Result<Exit> {
    let RunArgs {
        file,
        seeds,
        keep,
        options,
    } = args;
    let scenario = read_runnable(&file, output)?;
    // The port is bound first, as a core may take this process off the network.
    let server = keep
        .then(|| Server::bind(([127, 0, 0, 1], 0).into(), None, output))
        .transpose()?;
    let mut suite = (options.suite.suite_for(&scenario, output)?)
        .scenarios([scenario.clone()])
        .seeds(seeds);
    if let Some(server) = server {
        if options.suite.wants_virtual_time() || suite.check()? != 1 {
            bail!(
                "--keep needs a single run on the wall clock; give one cloud, and not --clock virtual"
            );
        }
        suite = suite.show(Showing::AfterFailure, Arc::new(server));
    }
    let file = file.to_string_lossy();
    options.run(
        suite,
        Some(&scenario),
        |_| vec!["run".into(), file.to_string()],
        output,
    )
}

pub(super) fn seed_count(text: &str) -> Result<NonZeroU64, &'static str> {
    let count = text
        .parse::<NonZeroU64>()
        .ok()
        .filter(|count| count.get() <= 10_000);
    count.ok_or("give a number from 1 to 10000")
}

pub(super) fn read_runnable(file: &Path, output: &Output) -> Result<Scenario> {
    read_scenario(file, output)?.runnable().with_context(|| {
        format!(
            "{}: it has no steps, so there is nothing to check; `nodelab mock` serves such a world",
            file.display()
        )
    })
}

pub(super) fn read_scenario(file: &Path, output: &Output) -> Result<Scenario> {
    let scenario = Scenario::read(file)?;
    for note in scenario.notes().iter() {
        output.note(format_args!("note: {note}"));
    }
    Ok(scenario)
}

impl Options {
    fn narrow(&self, suite: Suite, output: &Output) -> Result<Suite> {
        let Some(path) = &self.only_failed else {
            return Ok(suite);
        };
        let earlier = Report::read(path)?;
        let suite = (suite.only_failed(&earlier)).with_context(|| path.display().to_string())?;
        let failed = earlier.count(Verdict::Fail) + earlier.count(Verdict::Error);
        if let others @ 1.. = failed.saturating_sub(suite.check()?) {
            output.note(format_args!(
                "note: failures of other scenarios, which are not run: {others}"
            ));
        }
        Ok(suite)
    }

    fn run(
        &self,
        suite: Suite,
        scenario: Option<&Scenario>,
        repeat: impl Fn(&str) -> Vec<String> + Sync,
        output: &Output,
    ) -> Result<Exit> {
        let suite = self.narrow(suite, output)?;
        let total = suite.check()?;
        reporting::prepare_folder(self.suite.report.as_ref())?;
        let progress = Progress::new(total, output).of_scenario(scenario);
        let report = suite.run_with_progress(|outcome| {
            outcome.repeat = Some(self.suite.command(
                &repeat(&outcome.id),
                &outcome.cloud,
                outcome.seed,
            ));
            progress.show(outcome);
        });
        drop(progress);
        let rows = report.rows();
        if rows.len() < report.results.len() {
            output.line(format_args!("\n{}", reporting::rows_text(&rows)));
        }
        let exit = reporting::conclude(
            &report,
            self.suite.report.as_ref(),
            self.allow_known,
            output,
        )?;
        let was_cut_short = report.results.len() < total;
        Ok(if was_cut_short && exit == Exit::Success {
            Exit::BadInput
        } else {
            exit
        })
    }
}

fn list(output: &Output) -> Exit {
    let mut json = Vec::new();
    let mut text = Vec::new();
    for scenario in Scenario::built_in() {
        let features: Vec<_> = scenario
            .features()
            .iter()
            .map(|feature| feature.as_str())
            .collect();
        let clouds: Vec<_> = Cloud::ALL
            .iter()
            .filter(|cloud| scenario.runs_on(**cloud))
            .map(|cloud| cloud.as_str())
            .collect();
        let needs = if features.is_empty() {
            "base".into()
        } else {
            features.join(", ")
        };
        let only = if clouds.len() < Cloud::ALL.len() {
            format!("; {} only", clouds.join(", "))
        } else {
            String::new()
        };
        text.push(format!(
            "{} ({needs}{only})\n    {}",
            scenario.name(),
            scenario.description()
        ));
        json.push(json!({
            "id": scenario.name(),
            "description": scenario.description(),
            "features": features,
            "clouds": clouds,
            "source": scenario.source(),
        }));
    }
    output.result(&json, text.join("\n"));
    Exit::Success
}
