//! What a result takes from the core's log.

use std::{
    io::{Read, Seek, SeekFrom},
    path::Path,
};

const LOG_LINES_SHOWN: usize = 20;
const LONGEST_LINE_SHOWN: usize = 600;
/// A core tells its version within this many bytes.
const LONGEST_PREAMBLE: u64 = 1 << 16;

/// The first word that follows this text in the log and has a digit in it.
pub(super) fn version_in(log: &Path, after: &str) -> Option<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(log)
        .ok()?
        .take(LONGEST_PREAMBLE)
        .read_to_end(&mut bytes)
        .ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let is_break = |c: char| !c.is_ascii_alphanumeric() && !".+-_".contains(c);
    let mut words = text
        .split(after)
        .skip(1)
        .filter_map(|rest| rest.split(is_break).next());
    words
        .find(|word| word.contains(|c: char| c.is_ascii_digit()))
        .map(str::to_owned)
}

pub(super) fn tail(log: &Path) -> Option<String> {
    let mut file = std::fs::File::open(log).ok()?;
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(
        file.metadata().ok()?.len().saturating_sub(16_384),
    ))
    .ok()?;
    file.read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let lines = text
        .lines()
        .map(|it| &it[..it.floor_char_boundary(LONGEST_LINE_SHOWN)]);
    let lines: Vec<_> = lines.collect();
    Some(lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n"))
        .filter(|tail| !tail.is_empty())
}
