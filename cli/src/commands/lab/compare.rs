//! `nodelab compare`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use nodelab_conformance::{Difference, Report, Verdict};

use super::{Exit, Output, output::table};

#[derive(clap::Args)]
#[command(
    after_help = "It exits 1 for a new fail or error, and for a pass that is now skipped or missing.

Example:\n  nodelab compare out-1.35 out-1.36"
)]
pub(crate) struct Args {
    /// The earlier report.json, or its folder
    before: PathBuf,
    /// The later one
    after: PathBuf,
}

pub(super) fn run(args: &Args, output: &Output) -> Result<Exit> {
    let (before, after) = (Report::read(&args.before)?, Report::read(&args.after)?);
    let differences = before.compare(&after);
    if differences
        .iter()
        .filter(|difference| difference.before.is_none())
        .count()
        == after.results.len()
    {
        bail!("the two reports have no scenario and cloud in common");
    }
    let regressions = differences
        .iter()
        .filter(|difference| difference.is_regression)
        .count();
    let verdict =
        |verdict: Option<Verdict>| verdict.map_or("not run".into(), |verdict| verdict.to_string());
    let row = |d: &Difference| {
        [
            d.id.clone(),
            d.cloud.clone(),
            verdict(d.before),
            verdict(d.after),
            d.detail.clone(),
        ]
    };
    let rows = table(
        ["SCENARIO", "CLOUD", "BEFORE", "AFTER", ""],
        differences.iter().map(row),
    );
    let text = match differences.len() {
        0 => "no differences".into(),
        count => format!("{rows}\n\ndifferences: {count}, regressions: {regressions}"),
    };
    output.result(&differences, text);
    Ok(if regressions == 0 {
        Exit::Success
    } else {
        Exit::Failure
    })
}
