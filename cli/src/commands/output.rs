//! Results go to standard output, as text or JSON; everything else goes to standard error.

use std::{fmt::Display, io::Write};

use serde::Serialize;

#[derive(Clone, Copy)]
pub(crate) struct Output {
    json: bool,
}

impl Output {
    pub(super) fn new(json: bool) -> Self {
        Self { json }
    }

    pub(super) fn is_json(self) -> bool {
        self.json
    }

    /// Prints the result of a command in whichever form was asked for.
    pub(super) fn result(self, json: &impl Serialize, text: impl Display) {
        match serde_json::to_string_pretty(json)
            .ok()
            .filter(|_| self.json)
        {
            Some(json) => print(json),
            None => print(text),
        }
    }

    /// Says that a server is up. The JSON is on one line, for a script to read while it runs on.
    pub(super) fn announce(self, json: &serde_json::Value, text: impl Display) {
        if self.json { print(json) } else { print(text) }
    }

    /// Prints a line that the JSON result leaves out or repeats.
    pub(super) fn line(self, text: impl Display) {
        if !self.json {
            print(text);
        }
    }

    pub(super) fn note(self, text: impl Display) {
        drop(writeln!(std::io::stderr(), "{text}"));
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

/// A closed pipe, as after `| head`, is no reason to panic.
fn print(text: impl Display) {
    drop(writeln!(std::io::stdout(), "{text}"));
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
