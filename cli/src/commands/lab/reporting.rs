//! What the suites share: progress, the report and the exit code.

use std::{
    collections::BTreeSet,
    path::PathBuf,
    str::FromStr,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use nodelab::report::{Stuck, answers};
use nodelab_conformance::{Cloud, Outcome, Report, Row, Scenario, Verdict, WALL_CLOCK_NOTE};

use super::{Exit, Output, output::table};

const CANNOT_WRITE: &str = "cannot write the report";

/// The value of `--cloud`: one cloud, several with commas, or `all`.
#[derive(Clone, Debug)]
pub(super) struct Clouds(pub(super) Vec<Cloud>);

impl FromStr for Clouds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "all" {
            return Ok(Self(Cloud::ALL.to_vec()));
        }
        let clouds: Result<BTreeSet<Cloud>, _> = text.split(',').map(str::parse).collect();
        clouds
            .map(|clouds| Self(clouds.into_iter().collect()))
            .map_err(|problem| format!("{problem}, nor all"))
    }
}

/// Prints each result as it comes, above a bar if there is a terminal.
pub(super) struct Progress {
    bar: ProgressBar,
    output: Output,
    /// The reasons for using the wall clock that have been printed already.
    said: Mutex<BTreeSet<String>>,
    /// The scenario's own notes, which were printed as it was read, if a user gave it.
    own_notes: Option<Vec<String>>,
}

impl Progress {
    pub(super) fn new(total: usize, output: &Output) -> Self {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {msg}");
        let bar = ProgressBar::new(total as u64)
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.enable_steady_tick(std::time::Duration::from_millis(250));
        Self {
            bar,
            output: *output,
            said: Mutex::default(),
            own_notes: None,
        }
    }

    /// Sets the user's scenario, if there is one. Even a result that passes is then shown with its outcome.
    pub(super) fn of_scenario(mut self, scenario: Option<&Scenario>) -> Self {
        self.own_notes = scenario.map(|it| it.notes().to_vec());
        self
    }

    /// Prints why a run is on the wall clock. Every such result has the reason, and each reason is printed once.
    fn tell_of_clock(&self, outcome: &Outcome) {
        let mut said = self.said.lock().unwrap_or_else(PoisonError::into_inner);
        for note in outcome
            .notes
            .iter()
            .filter(|it| it.starts_with(WALL_CLOCK_NOTE))
        {
            if said.insert(note.clone()) {
                (self.bar).suspend(|| self.output.note(format_args!("note: {note}")));
            }
        }
    }

    /// Counts a result without printing it. With no terminal, it marks every tenth of the way.
    pub(super) fn count(&self, outcome: &Outcome) {
        self.tell_of_clock(outcome);
        self.bar.inc(1);
        let done = self.bar.position();
        let total = self.bar.length().unwrap_or(0);
        if self.bar.is_hidden() && done.is_multiple_of(total.div_ceil(10).max(10)) {
            self.output.note(format_args!("{done} of {total} done"));
        }
    }

    pub(super) fn show(&self, outcome: &Outcome) {
        self.tell_of_clock(outcome);
        let mut outcome = outcome.clone();
        outcome.notes.retain(|it| !it.starts_with(WALL_CLOCK_NOTE));
        match &self.own_notes {
            Some(printed) => outcome.notes.retain(|note| !printed.contains(note)),
            None if outcome.verdict == Verdict::Pass => {
                outcome.figures = None;
                outcome.notes.retain(|note| !note.starts_with(Stuck::NOTE));
            }
            None => {}
        }
        self.bar.suspend(|| {
            if self.output.is_json() {
                self.output.note(outcome)
            } else {
                self.output.line(outcome)
            }
        });
        self.bar.inc(1);
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}

/// Tries the folder before the run, so that a bad one wastes no time.
pub(super) fn prepare_folder(folder: Option<&PathBuf>) -> Result<()> {
    match folder {
        Some(folder) => Report::prepare_folder(folder).context(CANNOT_WRITE),
        None => Ok(()),
    }
}

pub(super) fn write(report: &Report, folder: Option<&PathBuf>) -> Result<()> {
    match folder {
        Some(folder) => report.write(folder).context(CANNOT_WRITE),
        None => Ok(()),
    }
}

/// Writes and prints the report, and gives the exit code.
pub(super) fn conclude(
    report: &Report,
    folder: Option<&PathBuf>,
    allow_known: bool,
    output: &Output,
) -> Result<Exit> {
    write(report, folder)?;
    output.result(report, totals(report));
    Ok(exit(report, allow_known, output))
}

/// Formats the rows as a table, followed by their conclusions and warnings.
pub(super) fn rows_text(rows: &[Row]) -> String {
    let headings = Row::HEADINGS.map(str::to_uppercase);
    let table = table(
        headings.each_ref().map(String::as_str),
        rows.iter().map(Row::cells),
    );
    let warnings = rows
        .iter()
        .flat_map(Row::warnings)
        .map(|it| format!("warning: {it}"));
    let remarks = Vec::from_iter(answers(rows).into_iter().chain(warnings)).join("\n");
    format!("{table}\n\n{remarks}").trim_end().to_owned()
}

pub(super) fn totals(report: &Report) -> String {
    format!("\n{}{}", report.breakdown(), report.summary())
}

/// Returns the exit code for a report. With `allow_known`, a known deviation that fails counts as a pass, and one that
/// passes counts as a failure.
pub(super) fn exit(report: &Report, allow_known: bool, output: &Output) -> Exit {
    let counted =
        report
            .results
            .iter()
            .map(|result| match (result.verdict, &result.known_deviation) {
                (Verdict::Fail, Some(_)) if allow_known => Verdict::Pass,
                (Verdict::Pass, Some(_)) if allow_known => Verdict::Fail,
                (verdict, _) => verdict,
            });
    match counted.max().unwrap_or(Verdict::Skip) {
        Verdict::Pass => Exit::Success,
        Verdict::Fail => Exit::Failure,
        Verdict::Error => Exit::BadInput,
        Verdict::Skip => {
            output.note("error: nothing was checked");
            Exit::BadInput
        }
    }
}
