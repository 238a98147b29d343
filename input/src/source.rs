//! Reads a text file in UTF-8 or UTF-16, with any line endings.

use std::{fs::File, io::Read, path::Path};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use serde::de::DeserializeOwned;
use serde_saphyr::{MessageFormatter, NonFiniteFloatPolicy, Options, UserMessageFormatter};

use crate::{
    Error, Problem,
    limits::{self, MAX_BYTES},
    locate::Outline,
    quote::quote_bare_text,
};

/// The text of a file, and the file name that errors show.
#[derive(Clone)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// Creates a source from text that is already in memory.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            text: text.into(),
        }
    }

    /// Reads UTF-8 or UTF-16, with or without a byte order mark, up to 64 MiB.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let name = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::in_file(&name, format!("cannot be read: {error}")))?;
        if bytes.len() > MAX_BYTES {
            return Err(Error::in_file(
                &name,
                format!("is larger than the limit of {} MiB", MAX_BYTES >> 20),
            ));
        }
        let text = decode(&name, &bytes)?;
        Ok(Self { name, text })
    }

    /// The name of the file.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The decoded text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Parses one YAML or JSON document.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let mut documents = self.parse_all()?.into_iter();
        match (documents.next(), documents.next()) {
            (Some(only), None) => Ok(only),
            (None, _) => Err(Error::in_file(&self.name, "is empty")),
            (Some(_), Some(_)) => Err(self.error_in(
                1,
                &Problem::new("a second document starts here; only one is allowed"),
            )),
        }
    }

    /// Parses every document that is not empty.
    pub fn parse_all<T: DeserializeOwned>(&self) -> Result<Vec<T>, Error> {
        self.parse_with(limits::options())
    }

    fn parse_with<T: DeserializeOwned>(&self, options: Options) -> Result<Vec<T>, Error> {
        serde_saphyr::from_multiple_with_options(&self.text, options).map_err(|error| {
            // The snippet is left out: a neighbouring line may hold a secret.
            let error = error.without_snippet();
            let cause = match limits::exceeded(error) {
                Some(limit) => format!("this is over the limit of {limit}"),
                None => in_plain_words(&UserMessageFormatter.format_message(error)),
            };
            Error {
                file: self.name.clone(),
                place: error.location().map(|at| (at.line(), at.column())),
                cause: cause + &self.no_break_hint().unwrap_or_default(),
            }
        })
    }

    /// Returns a hint if a line has a misplaced no-break space. Text copied from a web page has
    /// such spaces, and the parser then reports some other cause.
    fn no_break_hint(&self) -> Option<String> {
        let is_misplaced = |line: &str| {
            line.split_once('\u{A0}')
                .is_some_and(|(before, _)| before.trim().is_empty() || before.ends_with([':', '-']))
        };
        let line = self.text.lines().position(is_misplaced)? + 1;
        Some(format!(
            "; line {line} has a no-break space, which YAML does not take for a space"
        ))
    }

    /// Returns the same file with quotes around the numbers and booleans that stand for names,
    /// labels, tags and the like. Without them, a label `1.10` that is read as any value becomes
    /// `1.1`.
    pub fn with_text_quoted(self) -> Result<Self, Error> {
        let mut options = limits::options();
        // A commit such as 12e4567 reads as infinity.
        options.non_finite_float_policy = NonFiniteFloatPolicy::PassThrough;
        let text = quote_bare_text(&self.text, &self.parse_with(options)?);
        Ok(Self { text, ..self })
    }

    /// Turns a problem in the first document into an error with a line and column.
    pub fn error(&self, problem: &Problem) -> Error {
        self.error_in(0, problem)
    }

    /// Turns a problem into an error with a line and column. `document` is an index into the
    /// documents that [`parse_all`](Self::parse_all) returns.
    pub fn error_in(&self, document: usize, problem: &Problem) -> Error {
        let outlines = self.parse_all::<Outline>().unwrap_or_default();
        let outline = outlines
            .iter()
            .filter(|outline| !outline.is_null())
            .nth(document);
        Error {
            file: self.name.clone(),
            place: outline.map(|outline| outline.place(&problem.path)),
            cause: problem.cause.clone(),
        }
    }
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Source")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

/// Rewords the parser's messages for the commonest mistakes, which use the terms of its grammar.
fn in_plain_words(message: &str) -> String {
    let words = [
        (
            "expected end of mapping after enum variant value",
            "this entry has a second key; a `-` is missing, or the key is not indented enough",
        ),
        ("expected sequence start", "expected a list, such as [a, b]"),
        (
            "expected mapping start",
            "expected keys with values, such as {a: 1}",
        ),
        (
            "invalid u32",
            "expected a whole number from 0 to 4294967295",
        ),
    ];
    (words.iter()).fold(message.into(), |text: String, (jargon, plain)| {
        text.replace(jargon, plain)
    })
}

fn decode(name: &str, bytes: &[u8]) -> Result<String, Error> {
    // A byte order mark overrides this guess. Version 1 of the formats allows UTF-16 without one.
    let unmarked = match bytes {
        [1..=0xFF, 0, ..] => UTF_16LE,
        [0, 1..=0xFF, ..] => UTF_16BE,
        _ => UTF_8,
    };
    let (text, encoding, is_malformed) = unmarked.decode(bytes);
    if encoding != UTF_8 && (is_malformed || text.contains('\0')) {
        let cause = "is neither UTF-8 nor UTF-16; save it as UTF-8";
        return Err(Error::in_file(name, cause));
    }
    if is_malformed {
        let good = &bytes[..Encoding::utf8_valid_up_to(bytes)];
        let line = good.split(|byte| *byte == b'\n').count() as u64;
        let cause = "this line is not UTF-8; save the file as UTF-8";
        return Err(Error::at_line(name, line, cause));
    }
    Ok(text
        .trim_start_matches('\u{FEFF}')
        .trim_end_matches('\u{1A}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(bytes: &[u8]) -> Result<Value, Error> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Source::read(file.path())?.parse()
    }

    #[test]
    fn reads_what_windows_saves() {
        let text = "\u{FEFF}name: é\r\nsize: 2\r\n";
        let little: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<_> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes(), &little, &little[2..], &big, &big[2..]] {
            assert_eq!(read(bytes).unwrap(), json!({"name": "é", "size": 2}));
        }
    }

    #[test]
    fn common_slips_are_named_in_plain_words() {
        let source = Source::new("f", "5.0");
        let said = |error: Option<Error>| error.unwrap().to_string();
        assert!(said(source.parse::<u32>().err()).contains("a whole number"));
        assert!(said(source.parse::<Vec<u32>>().err()).contains("a list"));
        let two_keys = Source::new("f", "Ok: 1\nErr: 2").parse::<Result<u32, u32>>();
        assert!(said(two_keys.err()).contains("a second key"));
    }

    #[test]
    fn names_the_line_that_is_not_utf8() {
        let message = read(b"a: 1\nb: \xE9\n").unwrap_err().to_string();
        assert!(
            message.contains(":2:1: this line is not UTF-8"),
            "{message}"
        );
    }

    #[test]
    fn a_problem_is_placed_by_its_path() {
        let source = Source::new(
            "f",
            "---\n---\na: 1\n---\ngroups:\n  - {min: 1}\n  - name: x\n    min: 5\n",
        );
        let problem = Problem::at("min", "too large").within(1).within("groups");
        assert_eq!(
            source.error_in(1, &problem).to_string(),
            "f:8:10: too large"
        );
        let absent = Problem::at("max", "is missing").within(1).within("groups");
        assert_eq!(source.error_in(1, &absent).to_string(), "f:7:5: is missing");
    }

    #[test]
    fn anchors_work_but_do_not_explode() {
        assert_eq!(
            read(b"a: &x {k: no}\nb: {<<: *x}\n").unwrap(),
            json!({"a": {"k": "no"}, "b": {"k": "no"}})
        );
        let shared = format!("[&a [1]{}]", ", *a".repeat(500));
        assert_eq!(read(shared.as_bytes()).unwrap()[500], json!([1]));
    }

    #[test]
    fn what_is_over_a_limit_is_told_which() {
        for (text, limit) in [
            (
                format!("[&a {}{}]", "x".repeat(100_000), ", *a".repeat(700)),
                "64 MiB of text",
            ),
            (format!("{}x", "- ".repeat(65)), "64 levels"),
        ] {
            let error = Source::new("f", text)
                .parse::<serde::de::IgnoredAny>()
                .unwrap_err();
            assert!(error.cause().contains(limit), "{error}");
        }
        assert!(read("[".repeat(10_000).as_bytes()).is_err());
    }

    #[test]
    fn a_no_break_space_is_named() {
        let message = read("a: 1\nb:\u{A0}2\nc: 3\n".as_bytes())
            .unwrap_err()
            .to_string();
        assert!(message.contains("line 2 has a no-break space"), "{message}");
    }

    #[test]
    fn text_keeps_its_spelling_without_quotes() {
        let text = "é: &common {v: 1.10}
replicas: &n 3
labels: {<<: *common, rack: 007, on: True, n: *n, quoted: '1'}
env: [{name: 2024, value: 1e3}]
policies: [{value: 4}]
values: [1.0, x]";
        let source = Source::new("f", text);
        let read: Value = source.with_text_quoted().unwrap().parse().unwrap();
        let expected = json!({
            "é": {"v": "1.10"},
            "replicas": 3,
            "labels": {"v": "1.10", "rack": "007", "on": "True", "n": 3, "quoted": "1"},
            "env": [{"name": "2024", "value": "1e3"}],
            "policies": [{"value": 4}],
            "values": ["1.0", "x"],
        });
        assert_eq!(read, expected);
    }
}
