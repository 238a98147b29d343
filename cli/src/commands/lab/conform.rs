//! `nodelab conform` and `nodelab run`.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use nodelab_conformance::{Cloud, Report, Scenario, Suite, Verdict};
use serde_json::json;

use super::{
    Exit, Output, conform_provider,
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
    /// The scenario
    file: PathBuf,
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
            let suite = options.suite.suite(output)?;
            let suite = only
                .iter()
                .try_fold(suite, |suite, pattern| suite.only(pattern))?;
            options.run(
                suite,
                |id| ["conform", "core", "--only", id].map(str::to_owned).into(),
                output,
            )
        }
        Command::Provider(args) => conform_provider::run(*args, output),
        Command::List => Ok(list(output)),
    }
}

pub(super) fn run_file(RunArgs { file, options }: RunArgs, output: &Output) -> Result<Exit> {
    let scenario = read_scenario(&file, output)?;
    if !scenario.has_steps() {
        bail!(
            "{}: it has no steps, so there is nothing to check; `nodelab mock` serves such a world",
            file.display()
        );
    }
    let mut suite = options.suite.suite(output)?;
    if options.suite.cloud.is_none() {
        suite = suite.clouds(
            Cloud::ALL
                .iter()
                .copied()
                .find(|cloud| scenario.runs_on(*cloud)),
        );
    }
    let (suite, file) = (suite.scenarios([scenario]), file.to_string_lossy());
    options.run(suite, |_| vec!["run".into(), file.to_string()], output)
}

pub(super) fn read_scenario(file: &std::path::Path, output: &Output) -> Result<Scenario> {
    let scenario = Scenario::read(file)?;
    scenario
        .notes()
        .iter()
        .for_each(|note| output.note(format_args!("note: {note}")));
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
        repeat: impl Fn(&str) -> Vec<String> + Sync,
        output: &Output,
    ) -> Result<Exit> {
        let suite = self.narrow(suite, output)?;
        let total = suite.check()?;
        reporting::prepare_folder(self.suite.report.as_ref())?;
        let progress = Progress::new(total, output);
        let report = suite.run_with_progress(|outcome| {
            outcome.repeat = Some(self.suite.command(
                &repeat(&outcome.id),
                &outcome.cloud,
                outcome.seed,
            ));
            progress.show(outcome);
        });
        drop(progress);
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
    let (mut json, mut text) = (Vec::new(), Vec::new());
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
