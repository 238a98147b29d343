//! `nodelab sweep`.

use std::{collections::BTreeSet, num::NonZeroU64, path::PathBuf};

use anyhow::{Context, Result, bail};
use nodelab_conformance::{Scenario, Suite, Verdict, WALL_CLOCK_NOTE};
use serde_json::json;

use super::{
    Exit, Output,
    axis::{Axis, Place},
    conform::{read_runnable, seed_count},
    reporting::{self, Progress},
    suite_args::{CoreArgs, SuiteArgs},
};

const MOST_POINTS: usize = 10_000;

#[derive(clap::Args)]
#[command(
    after_help = "Expectations only pace the run; the invariants still apply. Times are production-equivalent, and
every cost is for the length of the longest run. Put a value that has commas in brackets.

Examples:
  nodelab sweep launch.yaml --vary boot=2m,8m,20m --vary=--max-node-provision-time=5m,15m,30m --seeds 20
  nodelab sweep launch.yaml --vary faults.0.count=1,3 --vary='--expander=most-pods,[priority,least-waste]'
  nodelab sweep day.yaml --vary core=reference,karpenter --core-bin karpenter=./karpenter"
)]
pub(crate) struct Args {
    /// The scenario
    file: PathBuf,
    /// What to vary, and its values: a timer, a flag of the core, `core`, or a path in the file such as groups.0.max
    #[arg(
        long,
        required_unless_present = "seeds",
        value_name = "WHAT=A,B,...",
        allow_hyphen_values = true
    )]
    vary: Vec<Axis>,
    /// Run each row with this many seeds, starting from --seed. Default: 1
    #[arg(long, value_name = "N", value_parser = seed_count)]
    seeds: Option<NonZeroU64>,
    #[command(flatten)]
    suite: SuiteArgs,
}

/// One value from each axis.
type Point<'a> = Vec<(&'a Axis, &'a str)>;

fn grid<'a>(axes: impl Iterator<Item = &'a Axis>) -> Vec<Point<'a>> {
    axes.fold(vec![Vec::new()], |points, axis| {
        let extend =
            |point: &Point<'a>, value: &'a String| [&point[..], &[(axis, value.as_str())]].concat();
        (points.iter())
            .flat_map(|point| axis.values.iter().map(|value| extend(point, value)))
            .collect()
    })
}

fn label(point: &[(&Axis, &str)]) -> Vec<String> {
    (point.iter())
        .map(|(axis, value)| format!("{}={value}", axis.name))
        .collect()
}

pub(super) fn run(args: &Args, output: &Output) -> Result<Exit> {
    let scenario = read_runnable(&args.file, output)?;
    check_axes(&args.vary, &scenario)?;
    if args.seeds.is_none() && scenario.has_chance() {
        output.note(
            "note: chance has a part in this scenario, and one seed shows little; add --seeds 20",
        );
    }
    let suites = plan(args, &scenario, output)?;
    let total = suites.iter().map(Suite::check).sum::<Result<usize, _>>()?;
    reporting::prepare_folder(args.suite.report.as_ref())?;
    let progress = Progress::new(total, output);
    let mut report = Suite::run_together(&suites, |outcome| progress.count(outcome));
    drop(progress);
    report.varied = args.vary.iter().map(|axis| axis.name.clone()).collect();
    reporting::write(&report, args.suite.report.as_ref())?;

    let mut said = BTreeSet::from_iter(scenario.notes());
    for first in report.results.iter().filter(|it| it.timeline.is_some()) {
        for note in first
            .notes
            .iter()
            .filter(|note| !note.starts_with(WALL_CLOCK_NOTE) && said.insert(note))
        {
            output.note(format_args!("note: {}: {note}", first.id));
        }
    }
    let rows = report.rows();
    output.result(&rows, reporting::rows_text(&rows));
    let is_whole = report.results.len() == total
        && report.count(Verdict::Error) == 0
        && report.verdict() != Verdict::Skip;
    Ok(if is_whole {
        Exit::Success
    } else {
        Exit::BadInput
    })
}

fn check_axes(axes: &[Axis], scenario: &Scenario) -> Result<()> {
    let points =
        (axes.iter()).try_fold(1usize, |points, axis| points.checked_mul(axis.values.len()));
    if points.is_none_or(|points| points > MOST_POINTS) {
        bail!("the grid has more than {MOST_POINTS} points");
    }
    let mut varied = BTreeSet::new();
    for axis in axes {
        if !varied.insert(axis.subject()) {
            bail!(
                "{} is varied twice; give all its values in one --vary",
                axis.name
            );
        }
        let usual = Default::default();
        if axis.is_part_of_unneeded() && scenario.timers(usual).unneeded != usual.unneeded {
            bail!(
                "the scenario's `timers.unneeded` would scale {}; remove that, or vary `unneeded`",
                axis.name
            );
        }
    }
    Ok(())
}

/// One suite for each core and set of flags, holding a scenario for each set of the other values.
fn plan(args: &Args, scenario: &Scenario, output: &Output) -> Result<Vec<Suite>> {
    let cluster = args.suite.cluster.choice()?;
    let mut cores = vec![args.suite.core.clone()];
    if let Some(axis) = args.vary.iter().find(|axis| axis.place() == Place::Core) {
        args.suite.core.check_programs(&axis.values)?;
        cores = (axis
            .values
            .iter()
            .map(|core| args.suite.core.for_core(core)))
        .collect();
        for core in cores[1..].iter() {
            core.confine(&cluster, output);
        }
    }
    let mut first = args.suite.clone();
    first.core = cores[0].clone();
    let base = (first.suite_for(scenario, output)?.measuring_to_the_end())
        .seeds(args.seeds.unwrap_or(NonZeroU64::MIN))
        .baseline(first.core.core(&cluster)?.0, scenario.clone());

    let is_in_file = |axis: &&Axis| matches!(axis.place(), Place::File(_));
    let mut suites = Vec::new();
    for choice in grid(args.vary.iter().filter(|axis| !is_in_file(axis))) {
        let (core, _) = core_at(&choice, &args.suite.core).core(&cluster)?;
        let scenarios = grid(args.vary.iter().filter(is_in_file))
            .into_iter()
            .map(|point| {
                let name = [label(&choice), label(&point)].concat().join(" ");
                let change = |(axis, value): &(&Axis, &str)| (axis.subject(), (*value).to_owned());
                let renaming = (!name.is_empty()).then(|| ("name".into(), json!(name).to_string()));
                let changes: Vec<_> = point.iter().map(change).chain(renaming).collect();
                scenario
                    .with_values(&changes)
                    .with_context(|| format!("with {name}"))
            });
        let scenarios = scenarios.collect::<Result<Vec<_>>>()?;
        suites.push(base.clone().core(core).scenarios(scenarios));
    }
    Ok(suites)
}

fn core_at(choice: &Point<'_>, given: &CoreArgs) -> CoreArgs {
    let (core, flags): (Point<'_>, Point<'_>) = choice
        .iter()
        .partition(|(axis, _)| axis.place() == Place::Core);
    let core = core
        .first()
        .map_or(given.clone(), |(_, name)| given.for_core(name));
    core.with_flags(label(&flags))
}
