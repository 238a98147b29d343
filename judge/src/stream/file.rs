//! Reads and writes a stream of observations as lines of JSON.

use std::io::{self, BufRead, Read, Write};

use nodelab_input::Error;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Header, Observation};

const VERSION_KEY: &str = "nodelabObservations";
/// The longest line, in bytes. Kubernetes itself stores no object of even half this size.
const LONGEST_LINE: usize = 4_194_304;

/// Writes a [`Header`] or an [`Observation`].
pub fn write_line(mut to: impl Write, line: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut to, line)?;
    to.write_all(b"\n")
}

/// Whether a file that begins with `head` is a stream of observations.
pub fn is_stream(head: &str) -> bool {
    (head.trim_start_matches('\u{feff}')).starts_with(&format!("{{\"{VERSION_KEY}\":"))
}

pub(crate) struct Reader<'a, R> {
    name: &'a str,
    source: R,
    line: u64,
    text: String,
}

impl<'a, R: BufRead> Reader<'a, R> {
    pub(crate) fn new(name: &'a str, source: R) -> Self {
        Self {
            name,
            source,
            line: 0,
            text: String::new(),
        }
    }

    pub(crate) fn header(&mut self) -> Result<Header, Error> {
        let first = self.advance()?.then(|| self.parse::<Value>().ok());
        let version = first
            .flatten()
            .and_then(|first| first[VERSION_KEY].as_u64());
        let header: Header = match version {
            Some(version) if version == u64::from(Header::VERSION) => self.parse()?,
            Some(other) => {
                let known = Header::VERSION;
                return Err(self.error(format!(
                    "these observations have version {other}, and this nodelab reads version {known}"
                )));
            }
            None => {
                return Err(self.error(
                    "these are no observations; a run with --report keeps them as SCENARIO.observations.jsonl",
                ));
            }
        };
        match header.terms.scan.is_zero() {
            true => Err(self.error("the terms need a scan that is longer than 0")),
            false => Ok(header),
        }
    }

    pub(crate) fn observation(&mut self) -> Result<Option<Observation>, Error> {
        self.advance()?.then(|| self.parse()).transpose()
    }

    pub(crate) fn error(&self, cause: impl std::fmt::Display) -> Error {
        Error::at_line(self.name, self.line.max(1), cause)
    }

    /// Goes to the next line that is not blank, if there is one.
    fn advance(&mut self) -> Result<bool, Error> {
        self.text.clear();
        while self.text.trim().is_empty() {
            self.text.clear();
            let mut line = self.source.by_ref().take(LONGEST_LINE as u64);
            let length = line.read_line(&mut self.text);
            if matches!(length, Ok(0)) {
                return Ok(false);
            }
            self.line += 1;
            if length.map_err(|error| self.error(error))? == LONGEST_LINE {
                return Err(self.error("a line must be shorter than 4 MiB"));
            }
        }
        Ok(true)
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let text = self.text.trim_start_matches('\u{feff}').trim_end();
        serde_json::from_str(text).map_err(|error| {
            let cause = error.to_string();
            let column = error.column();
            let cause = cause.trim_end_matches(&format!(" at line 1 column {column}"));
            Error::at(self.name, self.line, column as u64, cause)
        })
    }
}
