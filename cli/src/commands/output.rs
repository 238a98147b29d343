//! Results go to standard output, as text or JSON; everything else goes to standard error.

use std::{
    fmt::Display,
    io::{self, IsTerminal, Write},
    sync::{LazyLock, OnceLock},
};

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use super::Exit;

/// The first failure to write to standard output.
static LOST: OnceLock<io::Error> = OnceLock::new();
/// Cancelled when a server could not say where it listens, so that it stops.
pub(super) static UNANNOUNCED: LazyLock<CancellationToken> = LazyLock::new(CancellationToken::new);

#[derive(Clone, Copy)]
pub(crate) struct Output {
    json: bool,
}

impl Output {
    pub(super) fn new(json: bool) -> Self {
        Self { json }
    }

    #[cfg(feature = "lab")]
    pub(super) fn is_json(self) -> bool {
        self.json
    }

    /// Prints the result of a command in whichever form was asked for.
    pub(super) fn result(self, json: &impl Serialize, text: impl Display) {
        match serde_json::to_string_pretty(json) {
            Ok(json) if self.json => print(json),
            _ => print(text),
        }
    }

    /// Says that a server is up. The JSON is on one line, for a script to read while it runs on.
    pub(super) fn announce(self, json: &serde_json::Value, text: impl Display) {
        if self.json {
            print(json)
        } else {
            print(text)
        }
        if LOST.get().is_some() {
            UNANNOUNCED.cancel();
        }
    }

    /// Prints a line that the JSON result leaves out or repeats.
    #[cfg(feature = "lab")]
    pub(super) fn line(self, text: impl Display) {
        if !self.json {
            print(text);
        }
    }

    pub(super) fn note(self, text: impl Display) {
        drop(writeln!(io::stderr(), "{text}"));
    }

    /// The user's answer to a warning, or `None` if there is no terminal to ask at.
    pub(super) fn confirm(self, warning: impl Display) -> io::Result<Option<bool>> {
        if !io::stdin().is_terminal() {
            return Ok(None);
        }
        self.note(format_args!("warning: {warning}\nGo on? [y/N]"));
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        let answer = answer.trim().to_lowercase();
        Ok(Some(answer == "y" || answer == "yes"))
    }

    /// Returns `exit`, or [`Exit::BadInput`] if a write to standard output has failed.
    pub(crate) fn conclude(self, exit: Exit) -> Exit {
        let Some(error) = LOST.get() else {
            return exit;
        };
        self.note(format_args!(
            "error: cannot write to standard output: {error}"
        ));
        Exit::BadInput
    }

    pub(crate) fn error(self, error: &anyhow::Error) {
        // Some errors already end with their source.
        let mut message = String::new();
        for cause in error.chain().map(ToString::to_string) {
            if !message.contains(&cause) {
                message += if message.is_empty() { "" } else { ": " };
                message += &cause;
            }
        }
        // kube prints the whole of a server's answer as Rust would debug it.
        for cause in error.chain() {
            let boxed = || cause.downcast_ref::<Box<kube::Error>>().map(AsRef::as_ref);
            if let Some(kube::Error::Api(status)) = cause.downcast_ref().or_else(boxed) {
                let answer = format!("the cluster answered {} {}", status.code, status.message);
                message = message.replace(&cause.to_string(), answer.trim_end());
            }
        }
        self.note(format_args!("error: {message}"));
        self.error_as_json(&message);
    }

    pub(super) fn error_as_json(self, message: &str) {
        if self.json {
            print(serde_json::json!({ "error": message }));
        }
    }
}

/// A failure does not stop the command, which may still have a report to write or a cluster to tidy.
fn print(text: impl Display) {
    note_outcome(writeln!(io::stdout(), "{text}"));
}

/// Takes the outcome of a write to standard output. A closed pipe, as after `| head`, means that the
/// reader has all it wants, and is no failure.
pub(super) fn note_outcome(written: io::Result<()>) {
    if let Err(error) = written.and_then(|()| io::stdout().flush())
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        LOST.get_or_init(|| error);
    }
}

/// Lines up rows in columns, the first row being the heading.
pub(super) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let rows: Vec<_> = [heading.map(str::to_owned)]
        .into_iter()
        .chain(rows)
        .collect();
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row
            .iter()
            .zip(widths)
            .map(|(cell, width)| format!("{cell:width$}"))
            .collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
