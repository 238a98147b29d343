//! What the suites share: progress, the report and the exit code.

use std::{
    path::{Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use nodelab_conformance::{Cloud, Outcome, Report, Verdict};
use tokio_util::sync::CancellationToken;

use super::{Exit, Output, shutdown_signal};

/// The value of `--cloud`: one cloud, several with commas, or `all`.
#[derive(Clone, Debug)]
pub(super) struct Clouds(pub(super) Vec<Cloud>);

impl FromStr for Clouds {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "all" {
            return Ok(Self(Cloud::ALL.to_vec()));
        }
        let clouds: Result<std::collections::BTreeSet<Cloud>, _> =
            text.split(',').map(str::parse).collect();
        clouds
            .map(|clouds| Self(clouds.into_iter().collect()))
            .map_err(|problem| format!("{problem}, nor all"))
    }
}

/// Prints each result as it comes, above a bar if there is a terminal.
pub(super) struct Progress {
    bar: ProgressBar,
    output: Output,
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
        }
    }

    /// Counts a result without printing it. With no terminal, it marks every tenth of the way.
    pub(super) fn count(&self) {
        self.bar.inc(1);
        let (done, total) = (self.bar.position(), self.bar.length().unwrap_or(0));
        if self.bar.is_hidden() && done.is_multiple_of(total.div_ceil(10).max(10)) {
            self.output.note(format_args!("{done} of {total} done"));
        }
    }

    pub(super) fn show(&self, outcome: &Outcome) {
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

/// Makes the folder before the run, so that a bad path wastes no time.
pub(super) fn prepare_folder(folder: Option<&PathBuf>) -> Result<()> {
    folder.map_or(Ok(()), |folder| {
        std::fs::create_dir_all(folder).with_context(|| cannot_write(folder))
    })
}

fn cannot_write(folder: &Path) -> String {
    format!("cannot write the report to {}", folder.display())
}

/// Writes and prints the report, and gives the exit code. With `allow_known`, a failure that the
/// profile lists does not count, and a listed one that passes does.
pub(super) fn conclude(
    report: &Report,
    folder: Option<&PathBuf>,
    allow_known: bool,
    output: &Output,
) -> Result<Exit> {
    if let Some(folder) = folder {
        report.write(folder).with_context(|| cannot_write(folder))?;
    }
    output.result(report, format_args!("\n{}", report.summary()));
    let counted =
        report
            .results
            .iter()
            .map(|result| match (result.verdict, &result.known_deviation) {
                (Verdict::Fail, Some(_)) if allow_known => Verdict::Pass,
                (Verdict::Pass, Some(_)) if allow_known => Verdict::Fail,
                (verdict, _) => verdict,
            });
    Ok(match counted.max().unwrap_or(Verdict::Skip) {
        Verdict::Pass => Exit::Success,
        Verdict::Fail => Exit::Failure,
        Verdict::Error => Exit::BadInput,
        Verdict::Skip => {
            output.note("error: nothing was checked");
            Exit::BadInput
        }
    })
}

/// A token that Ctrl-C cancels, so that runs can clean up. A second Ctrl-C ends the process.
pub(super) fn interrupt_token(output: &Output) -> Result<CancellationToken> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let first = runtime.block_on(async { shutdown_signal() })?;
    let (token, output) = (CancellationToken::new(), *output);
    let cancel = token.clone();
    std::thread::spawn(move || {
        runtime.block_on(async {
            first.await;
            output.note("interrupted; cleaning up");
            cancel.cancel();
            // `timeout` signals a process and then its group, which is one request.
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            if let Ok(second) = shutdown_signal() {
                second.await;
                std::process::exit(Exit::BadInput as i32);
            }
        });
    });
    Ok(token)
}
