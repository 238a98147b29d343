//! Copies a process's output into the scenario's log, with the run's time before each line.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, PipeWriter, Read, Write},
    path::PathBuf,
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use nodelab_conformance::CoreContext;

/// A longer line is broken, so that output with no newline cannot fill the memory.
const LONGEST_LINE: u64 = 1 << 20;
/// Only a daemon that has left the process group keeps the pipe open this long.
const LAST_LINES_PATIENCE: Duration = Duration::from_secs(1);
/// Shorter values, such as `1` or `debug`, are in too many lines to be hidden.
const SHORTEST_SECRET: usize = 8;

/// Where and how a process's lines are written.
pub(super) struct Log {
    file: PathBuf,
    /// One moment, on this machine's clock and on the run's.
    origin: (Instant, Duration),
    secrets: Vec<String>,
}

/// When dropped, it waits for the last lines of the processes that have ended.
pub(super) struct Copying(Receiver<()>);

impl Log {
    pub(super) fn of<'a>(context: &CoreContext, secrets: impl Iterator<Item = &'a str>) -> Self {
        Self::new(context.log().to_owned(), context.mock().elapsed(), secrets)
    }

    fn new<'a>(file: PathBuf, elapsed: Duration, secrets: impl Iterator<Item = &'a str>) -> Self {
        let lines = secrets.flat_map(str::lines);
        let long = lines.filter(|line| line.len() >= SHORTEST_SECRET);
        let mut secrets: Vec<_> = long.map(str::to_owned).collect();
        // One may be part of another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self {
            file,
            origin: (Instant::now(), elapsed),
            secrets,
        }
    }

    /// A thread of its own reads the pipe, so a busy run never holds the writer up.
    pub(super) fn open(self) -> io::Result<(PipeWriter, Copying)> {
        let file = File::options().create(true).append(true).open(&self.file)?;
        let (reader, writer) = io::pipe()?;
        let (alive, ended) = mpsc::channel();
        std::thread::Builder::new()
            .name("core-log".into())
            .spawn(move || {
                self.copy(BufReader::new(reader), file);
                drop(alive);
            })?;
        Ok((writer, Copying(ended)))
    }

    fn copy(&self, mut from: impl BufRead, mut to: impl Write) {
        let mut bytes = Vec::new();
        while let Ok(1..) = (from.by_ref().take(LONGEST_LINE)).read_until(b'\n', &mut bytes) {
            let at = (self.origin.1 + self.origin.0.elapsed()).as_millis();
            let line = String::from_utf8_lossy(bytes.strip_suffix(b"\n").unwrap_or(&bytes));
            let hide = |line: String, secret: &String| line.replace(secret, "***");
            let line = self.secrets.iter().fold(line.into_owned(), hide);
            // One write, as replicas share the file. A full disk must not stop the reading.
            drop(to.write_all(format!("{at}ms {line}\n").as_bytes()));
            bytes.clear();
        }
    }
}

impl Drop for Copying {
    fn drop(&mut self) {
        let _ = self.0.recv_timeout(LAST_LINES_PATIENCE);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_gets_the_runs_time_and_none_is_lost() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let secrets = ["p1anted-value", "line"].into_iter();
        let log = Log::new(file.path().into(), Duration::from_secs(90), secrets);
        let (mut writer, copying) = log.open().unwrap();
        // More than a pipe holds.
        writer.write_all(&b"a line\n".repeat(12_000)).unwrap();
        writer.write_all(b"\xff p1anted-value, unended").unwrap();
        drop(writer);
        copying.0.recv().unwrap_err();
        let text = std::fs::read_to_string(file.path()).unwrap();
        let lines = text.lines().map(|line| line.split_once("ms ").unwrap());
        let (times, lines): (Vec<_>, Vec<_>) = lines.unzip();
        let is_on_the_runs_clock = |at: &&str| (90_000..690_000).contains(&at.parse().unwrap());
        assert!(times.iter().all(is_on_the_runs_clock));
        assert_eq!(lines[11_999..], ["a line", "\u{FFFD} ***, unended"]);
    }
}
