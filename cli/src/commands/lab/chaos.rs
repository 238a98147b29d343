//! `nodelab chaos`.

use std::{
    collections::{BTreeMap, BTreeSet},
    num::NonZeroU64,
    path::PathBuf,
};

use anyhow::{Context, Result, bail};
use nodelab_conformance::{
    Cloud, Report, Verdict,
    chaos::{Campaign, Discoveries, Failure},
};
use nodelab_mock_cloud::FaultKind;

use super::{
    Exit, Output,
    conform::read_scenario,
    output::table,
    reporting::{self, Progress},
    suite_args::SuiteArgs,
};

/// More files than this would only bury the ones that were shrunk.
const MOST_FILES: usize = 50;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodelab chaos --seeds 1000 --cloud all
  nodelab chaos my-world.yaml --seeds 200 --faults stockout,never-registers --report out")]
pub(crate) struct Args {
    /// A world or scenario whose groups and workloads to use. Default: random ones
    file: Option<PathBuf>,
    /// How many seeds to try, starting from --seed. They take turns on the clouds
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u64).range(1..=10_000_000))]
    seeds: u64,
    /// Only these kinds of fault
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = fault_kind)]
    faults: Vec<FaultKind>,
    /// Run share I of N, counting from 0
    #[arg(long, value_name = "I/N", value_parser = shard)]
    shard: Option<(u64, NonZeroU64)>,
    /// How many failures to shrink. Their files go to the report's folder, or this one
    #[arg(long, default_value_t = 3, value_name = "N")]
    shrink: usize,
    #[command(flatten)]
    suite: SuiteArgs,
}

/// What `--json` prints.
#[derive(serde::Serialize)]
struct Printed<'a> {
    #[serde(flatten)]
    report: &'a Report,
    excuses: BTreeMap<String, u32>,
}

fn fault_kind(name: &str) -> Result<FaultKind, String> {
    let names = || {
        FaultKind::ALL
            .iter()
            .map(|kind| kind.as_str())
            .collect::<Vec<_>>()
            .join(", ")
    };
    FaultKind::ALL
        .iter()
        .copied()
        .find(|kind| kind.as_str() == name)
        .ok_or_else(|| format!("the kinds are {}", names()))
}

fn shard(text: &str) -> Result<(u64, NonZeroU64), &'static str> {
    let parts = text
        .split_once('/')
        .and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    parts.ok_or("write I/N, such as 0/4")
}

pub(super) fn run(args: Args, output: &Output) -> Result<Exit> {
    let world = (args.file.as_ref().map(|file| read_scenario(file, output))).transpose()?;
    let suite = match &world {
        Some(world) => args.suite.suite_for(world, output)?,
        None => args.suite.suite(output)?,
    };
    let mut campaign = Campaign::new(args.seeds).shrink_at_most(args.shrink);
    let mut words = vec!["chaos".to_owned()];
    if let Some((file, world)) = args.file.as_ref().zip(world) {
        suite.clone().scenarios([world.clone()]).check()?;
        campaign = campaign.world(world);
        words.push(file.to_string_lossy().into_owned());
    }
    if !args.faults.is_empty() {
        campaign = campaign.faults(args.faults.iter().copied());
        words.push(format!(
            "--faults={}",
            args.faults
                .iter()
                .map(|kind| kind.as_str())
                .collect::<Vec<_>>()
                .join(",")
        ));
    }
    if let Some((index, count)) = args.shard {
        campaign = campaign.shard(index, count)?;
    }
    words.push("--seeds=1".into());
    reporting::prepare_folder(args.suite.report.as_ref())?;
    if args.suite.report.is_none() && args.shrink > 0 {
        Failure::prepare_folder(".".as_ref())
            .context("cannot keep failures in this folder; give --report DIR or --shrink 0")?;
    }

    let progress = Progress::new(campaign.runs(), output);
    let found = suite.chaos(&campaign, |outcome| {
        if outcome.verdict == Verdict::Pass {
            return progress.count(outcome);
        }
        outcome.repeat = Some(args.suite.command(&words, &outcome.cloud, outcome.seed));
        progress.show(outcome);
    });
    drop(progress);
    output.line(format_args!("\n{}", coverage(&found)));
    keep_failures(&args, &found, output)?;
    note_undrawn(&args.faults, &found, output)?;
    let report = &found.report;
    let excuses = found.report.excuses();
    reporting::write(report, args.suite.report.as_ref())?;
    output.result(&Printed { report, excuses }, reporting::totals(report));
    let exit = reporting::exit(report, false, output);
    let was_cut_short = found.report.results.len() < campaign.runs();
    Ok(if was_cut_short && exit == Exit::Success {
        Exit::BadInput
    } else {
        exit
    })
}

/// Notes each named kind of fault that no seed drew. A passing campaign is an error if none of the named kinds can
/// happen on its clouds.
fn note_undrawn(named: &[FaultKind], found: &Discoveries, output: &Output) -> Result<()> {
    let clouds = (found.report.results.iter()).filter_map(|result| result.cloud.parse().ok());
    let clouds: BTreeSet<Cloud> = clouds.collect();
    let can_happen = |kind: &FaultKind| clouds.iter().any(|cloud| kind.exists_on(*cloud));
    if found.report.verdict() == Verdict::Pass && !named.is_empty() && !named.iter().any(can_happen)
    {
        bail!("none of --faults can happen on this cloud, so they were not tested");
    }
    let drawn = found.coverage();
    for kind in named
        .iter()
        .filter(|kind| !drawn.contains_key(kind.as_str()))
    {
        output.note(format_args!("note: no seed drew {kind}"));
    }
    Ok(())
}

fn coverage(found: &Discoveries) -> String {
    let rows = found.coverage().into_iter().map(|(kind, n)| {
        [
            kind,
            n.drawn.to_string(),
            n.fired.to_string(),
            n.strikes.to_string(),
        ]
    });
    let windows: usize = found
        .report
        .results
        .iter()
        .map(|result| result.windows.len())
        .sum();
    let kinds = found.variety().into_iter();
    format!(
        "{}\n\n{}\n\nopen windows hit: {windows}",
        table(
            ["WORLD", "RUNS"],
            kinds.map(|(kind, runs)| [kind.to_owned(), runs.to_string()])
        ),
        table(["FAULT", "RUNS DRAWN", "RUNS FIRED", "STRIKES"], rows)
    )
}

fn keep_failures(args: &Args, found: &Discoveries, output: &Output) -> Result<()> {
    let failed = found
        .report
        .results
        .iter()
        .filter(|result| result.verdict == Verdict::Fail);
    let kept = found
        .failures
        .iter()
        .zip(failed)
        .filter(|(failure, _)| failure.is_shrunk || args.suite.report.is_some());
    for (failure, result) in kept.take(MOST_FILES.max(args.shrink)) {
        let folder = args.suite.report.clone().unwrap_or_default();
        let file = failure.write(&folder).context("cannot keep a failure")?;
        if failure.is_shrunk {
            let command = args.suite.command(
                &["run".into(), file.to_string_lossy().into()],
                &result.cloud,
                result.seed,
            );
            output.note(format_args!(
                "{} was shrunk; see it fail with: {command}",
                result.id
            ));
        }
    }
    Ok(())
}
