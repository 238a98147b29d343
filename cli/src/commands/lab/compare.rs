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
    /// The later report.json, or its folder
    after: PathBuf,
}

pub(super) fn run(args: &Args, output: &Output) -> Result<Exit> {
    let before = Report::read(&args.before)?;
    let after = Report::read(&args.after)?;
    let differences = before.compare(&after);
    if differences.iter().filter(|it| it.before.is_none()).count() == after.rows().len() {
        bail!("the two reports have no scenario and cloud in common");
    }
    let regressions = differences
        .iter()
        .filter(|difference| difference.is_regression)
        .count();
    let verdict =
        |verdict: Option<Verdict>| verdict.map_or("not run".into(), |verdict| verdict.to_string());
    let lines = |difference: &Difference| {
        let before = verdict(difference.before);
        let after = verdict(difference.after);
        let mut details: Vec<_> = difference
            .changes
            .iter()
            .map(|it| it.text.clone())
            .collect();
        if details.join("; ") != difference.detail || details.is_empty() {
            details.insert(0, difference.detail.clone());
        }
        let mut head = [
            difference.id.clone(),
            difference.cloud.clone(),
            before,
            after,
        ];
        let line = move |detail| {
            let [id, cloud, before, after] = std::mem::take(&mut head);
            [id, cloud, before, after, detail]
        };
        details.into_iter().map(line)
    };
    let rows = table(
        ["SCENARIO", "CLOUD", "BEFORE", "AFTER", ""],
        differences.iter().flat_map(lines),
    );
    let mut text = match differences.len() {
        0 => "no differences".into(),
        count => format!("{rows}\n\ndifferences: {count}, regressions: {regressions}"),
    };
    if (differences.iter().flat_map(|it| &it.changes)).any(|change| change.is_noise.is_none()) {
        text += "\nwith one run a side, a change cannot be told from chance; `run` and `sweep` take --seeds";
    }
    for noise in before.noise(&after) {
        text += &format!(
            "\nwithin the noise between seeds: {} on {}: {}",
            noise.id, noise.cloud, noise.detail
        );
    }
    output.result(&differences, text);
    Ok(if regressions == 0 {
        Exit::Success
    } else {
        Exit::Failure
    })
}
