//! Copies a process's output into the scenario's log, with the run's time before each line.

use std::{
    fs::File,
    io::{self, PipeReader, PipeWriter, Read, Write},
    path::PathBuf,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use nodelab_conformance::CoreContext;
use tokio::{net::unix::pipe::Receiver, task::JoinSet, time::Instant};

/// A longer line is broken, so that output with no newline cannot fill the memory.
const LONGEST_LINE: usize = 1 << 20;
/// What a pipe holds, and so all that can be left when its writers have ended.
const PIPE_BYTES: u64 = 1 << 16;
/// Shorter values, such as `1` or `debug`, are in too many lines to be hidden.
const SHORTEST_SECRET: usize = 8;

/// Where and how a process's lines are written.
pub(super) struct Log {
    file: PathBuf,
    /// One moment, on tokio's clock and as time into the run.
    origin: (Instant, Duration),
    secrets: Vec<String>,
}

/// When dropped, it copies the last lines of the processes that have ended.
pub(super) struct Copying {
    copier: Arc<Copier>,
    _task: JoinSet<()>,
}

struct Copier {
    log: Log,
    from: Receiver,
    /// The same pipe. The last lines are read whether or not tokio has heard of them.
    raw: PipeReader,
    to: File,
    /// The beginning of a line.
    unended: Mutex<Vec<u8>>,
}

impl Log {
    pub(super) fn of<'a>(context: &CoreContext, secrets: impl Iterator<Item = &'a str>) -> Self {
        Self::new(context.log().to_owned(), context.mock().elapsed(), secrets)
    }

    fn new<'a>(file: PathBuf, elapsed: Duration, secrets: impl Iterator<Item = &'a str>) -> Self {
        let lines = secrets.flat_map(str::lines);
        let long = lines.filter(|line| line.len() >= SHORTEST_SECRET);
        let mut secrets: Vec<_> = long.map(str::to_owned).collect();
        // Longest first, since one secret may contain another.
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        Self {
            file,
            origin: (Instant::now(), elapsed),
            secrets,
        }
    }

    /// A task reads the pipe, so virtual time cannot pass before a line has been given its time.
    pub(super) fn open(self) -> io::Result<(PipeWriter, Copying)> {
        let (reader, writer) = io::pipe()?;
        let copier = Arc::new(Copier {
            to: File::options().create(true).append(true).open(&self.file)?,
            from: Receiver::from_owned_fd(reader.try_clone()?.into())?,
            raw: reader,
            log: self,
            unended: Mutex::default(),
        });
        let mut task = JoinSet::new();
        task.spawn(copier.clone().follow());
        Ok((
            writer,
            Copying {
                copier,
                _task: task,
            },
        ))
    }

    fn stamped(&self, line: &[u8]) -> String {
        let at = (self.origin.1 + self.origin.0.elapsed()).as_millis();
        let line = String::from_utf8_lossy(line.strip_suffix(b"\n").unwrap_or(line));
        let hide = |line: String, secret: &String| line.replace(secret, "***");
        format!(
            "{at}ms {}\n",
            self.secrets.iter().fold(line.into_owned(), hide)
        )
    }
}

impl Copier {
    async fn follow(self: Arc<Self>) {
        while self.from.readable().await.is_ok() {
            if let Ok(0) = self.from.try_io(|| self.copy(false)) {
                return;
            }
            // A process that writes without a pause must not starve the run.
            tokio::task::yield_now().await;
        }
    }

    /// Copies the whole lines that are in the pipe. Fails if that leaves it empty, but open.
    fn copy(&self, is_last: bool) -> io::Result<usize> {
        let mut bytes = self.unended.lock().unwrap_or_else(PoisonError::into_inner);
        let read = (&self.raw).take(PIPE_BYTES).read_to_end(&mut bytes);
        let end = match is_last || bytes.len() >= LONGEST_LINE {
            true => bytes.len(),
            false => bytes
                .iter()
                .rposition(|it| *it == b'\n')
                .map_or(0, |last| last + 1),
        };
        let lines = bytes[..end].split_inclusive(|it| *it == b'\n');
        let text: String = lines.map(|line| self.log.stamped(line)).collect();
        // One write, as replicas share the file. A full disk must not stop the reading.
        drop((&self.to).write_all(text.as_bytes()));
        bytes.drain(..end);
        read
    }
}

impl Drop for Copying {
    fn drop(&mut self) {
        drop(self.copier.copy(true));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_line_gets_the_runs_time_and_none_is_lost() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let secrets = ["p1anted-value", "line"].into_iter();
        let log = Log::new(file.path().into(), Duration::from_secs(90), secrets);
        let (mut writer, copying) = log.open().unwrap();
        let writing = tokio::task::spawn_blocking(move || {
            // More than a pipe holds.
            writer.write_all(&b"a line\n".repeat(12_000)).unwrap();
            writer.write_all(b"\xff p1anted-value, unended").unwrap();
        });
        writing.await.unwrap();
        drop(copying);
        let text = std::fs::read_to_string(file.path()).unwrap();
        let lines = text.lines().map(|line| line.split_once("ms ").unwrap());
        let (times, lines): (Vec<_>, Vec<_>) = lines.unzip();
        let is_on_the_runs_clock = |at: &&str| (90_000..690_000).contains(&at.parse().unwrap());
        assert!(times.iter().all(is_on_the_runs_clock));
        assert_eq!(lines[11_999..], ["a line", "\u{FFFD} ***, unended"]);
    }
}
