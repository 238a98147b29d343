//! `nodelab sweep`.

use std::{collections::BTreeSet, path::PathBuf, str::FromStr, time::Duration};

use anyhow::{Context, Result, bail};
use nodelab_conformance::{Cloud, Outcome, Report, Scenario, Suite, Verdict};
use nodelab_input::format_duration;
use serde_json::json;

use super::{
    Exit, Output,
    conform::read_scenario,
    output::table,
    reporting::{self, Progress},
    suite_args::SuiteArgs,
};

const MOST_POINTS: usize = 10_000;
/// Each timer, and the flag of Cluster Autoscaler that stands for it.
const TIMERS: [(&str, &str); 5] = [
    ("scan", "--scan-interval"),
    ("boot", "boot"),
    ("provision", "--max-node-provision-time"),
    ("backoff", "--initial-node-group-backoff-duration"),
    ("unneeded", "--scale-down-unneeded-time"),
];

#[derive(clap::Args)]
#[command(
    after_help = "Expectations only pace the run; the invariants still apply. Times are production-equivalent, and
every cost is for the length of the longest run.

Examples:
  nodelab sweep launch.yaml --vary boot=2m,8m,20m --vary=--max-node-provision-time=5m,15m,30m
  nodelab sweep launch.yaml --vary faults.0.count=1,3 --vary=--expander=least-waste,most-pods"
)]
pub(crate) struct Args {
    /// The scenario
    file: PathBuf,
    /// What to vary, and its values: a timer, a flag of the core, or a path in the file such as groups.0.max
    #[arg(
        long,
        required = true,
        value_name = "WHAT=A,B,...",
        allow_hyphen_values = true
    )]
    vary: Vec<Axis>,
    #[command(flatten)]
    suite: SuiteArgs,
}

#[derive(Clone)]
struct Axis {
    name: String,
    values: Vec<String>,
}

impl FromStr for Axis {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, values) = text
            .split_once('=')
            .ok_or("write WHAT=A,B, such as boot=2m,8m")?;
        Ok(Self {
            name: name.into(),
            values: values
                .split(',')
                .map(|value| value.trim().to_owned())
                .collect(),
        })
    }
}

impl Axis {
    /// Where it is in the scenario, unless it is a flag of the core.
    fn path(&self) -> Option<String> {
        match TIMERS
            .iter()
            .find(|(timer, flag)| [*timer, *flag].contains(&self.name.as_str()))
        {
            Some((timer, _)) => Some(format!("timers.{timer}")),
            None => Some(self.name.clone()).filter(|name| !name.starts_with('-')),
        }
    }
}

/// One value from each axis.
type Point<'a> = Vec<(&'a Axis, &'a str)>;

fn grid<'a>(axes: impl Iterator<Item = &'a Axis>) -> Vec<Point<'a>> {
    axes.fold(vec![Vec::new()], |points, axis| {
        let extend =
            |point: &Point<'a>, value: &'a String| [&point[..], &[(axis, value.as_str())]].concat();
        points
            .iter()
            .flat_map(|point| axis.values.iter().map(|value| extend(point, value)))
            .collect()
    })
}

fn label(point: &[(&Axis, &str)]) -> Vec<String> {
    point
        .iter()
        .map(|(axis, value)| format!("{}={value}", axis.name))
        .collect()
}

pub(super) fn run(args: &Args, output: &Output) -> Result<Exit> {
    let scenario = read_scenario(&args.file, output)?;
    if !scenario.has_steps() {
        bail!(
            "{}: it has no steps; add one that applies a workload",
            args.file.display()
        );
    }
    if args
        .vary
        .iter()
        .try_fold(1usize, |points, axis| points.checked_mul(axis.values.len()))
        .is_none_or(|n| n > MOST_POINTS)
    {
        bail!("the grid has more than {MOST_POINTS} points");
    }
    let mut varied = BTreeSet::new();
    for axis in &args.vary {
        if !varied.insert(axis.path().unwrap_or_else(|| axis.name.clone())) {
            bail!(
                "{} is varied twice; give all its values in one --vary",
                axis.name
            );
        }
    }
    let suites = plan(args, &scenario, output)?;
    let total = suites.iter().map(Suite::check).sum::<Result<usize, _>>()?;
    reporting::prepare_folder(args.suite.report.as_ref())?;

    let progress = Progress::new(total, output);
    let mut reports = suites
        .iter()
        .map(|suite| suite.run_with_progress(|outcome| progress.count(outcome)));
    let mut report = reports.next().context("there is nothing to run")?;
    report.results.extend(reports.flat_map(|more| more.results));
    drop(progress);
    reporting::write(&report, args.suite.report.as_ref())?;
    show(&report, output);
    let is_whole = report.results.len() == total
        && report.count(Verdict::Error) == 0
        && report.verdict() != Verdict::Skip;
    Ok(if is_whole {
        Exit::Success
    } else {
        Exit::BadInput
    })
}

/// One suite for each set of flags, holding a scenario for each set of the other values.
fn plan(args: &Args, scenario: &Scenario, output: &Output) -> Result<Vec<Suite>> {
    let base = args.suite.suite(output)?.measuring();
    let first_cloud = Cloud::ALL
        .iter()
        .copied()
        .find(|cloud| scenario.runs_on(*cloud));
    let base = if args.suite.cloud.is_none() {
        base.clouds(first_cloud)
    } else {
        base
    };
    let mut suites = Vec::new();
    for flags in grid(args.vary.iter().filter(|axis| axis.path().is_none())) {
        let cluster = args.suite.cluster.choice()?;
        let (core, _) = args.suite.core.with_flags(label(&flags)).core(&cluster)?;
        let mut scenarios = Vec::new();
        for point in grid(args.vary.iter().filter(|axis| axis.path().is_some())) {
            let name = [label(&flags), label(&point)].concat().join(" ");
            let mut changes: Vec<_> = point
                .iter()
                .filter_map(|(axis, value)| Some((axis.path()?, (*value).to_owned())))
                .collect();
            changes.push(("name".into(), json!(name).to_string()));
            scenarios.push(
                scenario
                    .with_values(&changes)
                    .with_context(|| format!("with {name}"))?,
            );
        }
        suites.push(base.clone().core(core).scenarios(scenarios));
    }
    Ok(suites)
}

fn show(report: &Report, output: &Output) {
    let hours = |result: &Outcome| result.elapsed_ms as f64 / 3.6e6;
    let longest = report.results.iter().map(hours).fold(0.0, f64::max);
    let (mut json, mut rows) = (Vec::new(), Vec::new());
    for result in &report.results {
        let timeline = result.timeline.clone().unwrap_or_default();
        let waited = timeline
            .production_time_to_capacity()
            .filter(|_| timeline.pods_pending == 0);
        let cost = timeline
            .cost
            .map(|cost| cost + timeline.final_hourly_cost * (longest - hours(result)));
        let trouble = result
            .findings
            .first()
            .map(|finding| format!("{}: {}", finding.rule, finding.message));
        let time = match waited {
            Some(time) => format_duration(Duration::from_secs(time.as_secs())),
            None if timeline.pods_pending > 0 => "never".into(),
            None => "-".into(),
        };
        json.push(json!({
            "id": result.id,
            "cloud": result.cloud,
            "verdict": result.verdict,
            "timeToCapacitySeconds": waited.map(|time| time.as_secs()),
            "podsPending": timeline.pods_pending,
            "podsLost": result.pods_lost,
            "instancesWasted": timeline.instances_wasted,
            "cost": cost,
            "finding": trouble,
        }));
        let cost = cost.map_or("-".into(), |cost| format!("${cost:.2}"));
        let rule = result
            .findings
            .first()
            .map(|finding| format!("{}: {}", result.verdict, finding.rule));
        rows.push([
            result.id.clone(),
            result.cloud.clone(),
            time,
            timeline.instances_wasted.to_string(),
            cost,
            result.pods_lost.unwrap_or(0).to_string(),
            rule.unwrap_or_default(),
        ]);
    }
    output.result(
        &json,
        table(
            [
                "VALUES",
                "CLOUD",
                "TIME TO CAPACITY",
                "WASTED",
                "COST",
                "PODS LOST",
                "",
            ],
            rows,
        ),
    );
}
