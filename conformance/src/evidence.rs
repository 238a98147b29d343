//! The ledger, the observations and the core's log that one run leaves in a folder.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    path::{Path, PathBuf},
};

use nodelab_judge::stream::is_stream;
use nodelab_mock_cloud::{Cloud, ledger::Entry};
use nodelab_report::files::{self, Staged};

/// The longest file stem, in bytes. A file's whole name may have 255.
const LONGEST_STEM: usize = 200;

/// The paths of one run's files. A log holds whatever the core printed, so it is known as ours only by the
/// ledger beside it.
pub(crate) struct Evidence {
    folder: PathBuf,
    ledger: PathBuf,
    pub(crate) log: PathBuf,
    pub(crate) observations: PathBuf,
}

impl Evidence {
    pub(crate) fn of(root: &Path, cloud: Cloud, scenario: &str) -> Self {
        let folder = root.join(cloud.as_str());
        let stem = file_stem(scenario);
        Self {
            ledger: folder.join(format!("{stem}.ledger.jsonl")),
            log: folder.join(format!("{stem}.log")),
            observations: folder.join(format!("{stem}.observations.jsonl")),
            folder,
        }
    }

    /// Fails if the folder is unusable or someone else's file is in the way. It changes nothing.
    pub(crate) fn check(&self) -> io::Result<()> {
        if self.folder.exists() {
            files::prepare_folder(&self.folder)?;
        }
        files::check_place(&self.ledger, |head| {
            head.starts_with(r#"{"seq":"#) && head.contains(r#","atMs":"#)
        })?;
        files::check_place(&self.observations, is_stream)?;
        files::check_place(&self.log, |_| self.ledger.exists())
    }

    /// Removes what an earlier run wrote as it went. An empty ledger vouches for the new log if
    /// this run is killed.
    pub(crate) fn begin(&self) -> io::Result<()> {
        files::prepare_folder(&self.folder)?;
        self.check()?;
        for earlier in [&self.log, &self.observations] {
            if earlier.exists() {
                std::fs::remove_file(earlier)?;
            }
        }
        let mut ledger = std::fs::File::options();
        ledger
            .create(true)
            .append(true)
            .open(&self.ledger)
            .map(drop)
    }

    pub(crate) fn keep(&self, ledger: &[Entry]) -> io::Result<()> {
        if ledger.is_empty() && !self.log.exists() {
            return std::fs::remove_file(&self.ledger);
        }
        let mut lines = Vec::new();
        for entry in ledger {
            serde_json::to_writer(&mut lines, entry)?;
            lines.push(b'\n');
        }
        Staged::new(&self.ledger, &lines)?.publish()
    }
}

/// A name that has to be changed or cut gets a hash, so that two never share a file.
fn file_stem(name: &str) -> String {
    let safe = name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
    let stem = &safe[..safe.floor_char_boundary(LONGEST_STEM)];
    if stem == name {
        return safe;
    }
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(name);
    format!("{stem}-{hash:016x}")
}
