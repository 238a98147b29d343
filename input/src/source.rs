//! A text file, however it was saved.

use std::{fs::File, io::Read, path::Path};

use serde::de::DeserializeOwned;
use serde_saphyr::{Budget, MessageFormatter, Options, Spanned, UserMessageFormatter};

use crate::{
    Error, Problem,
    locate::{Outline, place},
};

const MAX_BYTES: u64 = 64 << 20;
const MAX_DEPTH: usize = 64;
const MAX_NODES: usize = 2_000_000;
const MAX_DOCUMENTS: usize = 50_000;

/// The text of a file and the name to blame in errors.
#[derive(Clone)]
pub struct Source {
    name: String,
    text: String,
}

impl Source {
    /// Text that is already in memory.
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
            .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|error| Error::in_file(&name, format!("cannot be read: {error}")))?;
        if bytes.len() as u64 > MAX_BYTES {
            return Err(Error::in_file(
                &name,
                format!("is larger than the limit of {} MiB", MAX_BYTES >> 20),
            ));
        }
        let text = decode(&name, bytes)?;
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
        serde_saphyr::from_multiple_with_options(&self.text, options()).map_err(|error| {
            // The snippet is left out: a neighbouring line may hold a secret.
            let error = error.without_snippet();
            Error {
                file: self.name.clone(),
                place: error.location().map(|at| (at.line(), at.column())),
                cause: UserMessageFormatter.format_message(error).into_owned(),
            }
        })
    }

    /// Places a problem in the first document.
    pub fn error(&self, problem: &Problem) -> Error {
        self.error_in(0, problem)
    }

    /// Places a problem in one of the documents that [`parse_all`](Self::parse_all) gave.
    pub fn error_in(&self, document: usize, problem: &Problem) -> Error {
        let outlines = self.parse_all::<Spanned<Outline>>().unwrap_or_default();
        let outline = outlines
            .iter()
            .filter(|outline| !outline.value.is_null())
            .nth(document);
        Error {
            file: self.name.clone(),
            place: outline.map(|outline| place(outline, &problem.path)),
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

fn options() -> Options {
    let mut budget = Budget::default();
    budget.max_depth = MAX_DEPTH;
    budget.max_nodes = MAX_NODES;
    budget.max_events = 2 * MAX_NODES;
    budget.max_documents = MAX_DOCUMENTS;
    let mut options = Options::default();
    options.budget = Some(budget);
    // `no` and `on` stay words, and `0644` is a file mode, as in manifests.
    options.strict_booleans = true;
    options.legacy_octal_numbers = true;
    options
}

fn decode(name: &str, bytes: Vec<u8>) -> Result<String, Error> {
    let text = match bytes[..] {
        [0xFF, 0xFE, ..] | [1..=0xFF, 0, ..] => utf16(name, &bytes, u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0xFF, ..] => utf16(name, &bytes, u16::from_be_bytes)?,
        _ => String::from_utf8(bytes).map_err(|error| {
            let good = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = good.split(|byte| *byte == b'\n').count() as u64;
            Error::at_line(name, line, "this line is not UTF-8; save the file as UTF-8")
        })?,
    };
    Ok(text
        .trim_start_matches('\u{FEFF}')
        .trim_end_matches('\u{1A}')
        .replace("\r\n", "\n")
        .replace('\r', "\n"))
}

fn utf16(name: &str, bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, odd) = bytes.as_chunks();
    let text: Option<String> = char::decode_utf16(pairs.iter().copied().map(unit))
        .map(Result::ok)
        .collect();
    text.filter(|text| odd.is_empty() && !text.contains('\0'))
        .ok_or_else(|| Error::in_file(name, "is neither UTF-8 nor UTF-16; save it as UTF-8"))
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
        let mut bomb = "l0: &l0 [x, x]\n".to_owned();
        for level in 1..40 {
            bomb += &format!("l{level}: &l{level} [*l{0}, *l{0}]\n", level - 1);
        }
        assert!(read(bomb.as_bytes()).is_err());
        assert!(read("[".repeat(10_000).as_bytes()).is_err());
    }
}
