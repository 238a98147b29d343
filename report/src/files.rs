//! Writes into the user's folders: whole or not at all, and only over nodelab's own files.

use std::{
    fs::{File, Permissions},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

/// Each of our formats shows what it is within this many bytes.
const HEAD_BYTES: u64 = 1024;

/// A file that is written in full beside its destination, and is removed again unless it is published.
pub struct Staged {
    file: NamedTempFile,
    place: PathBuf,
}

impl Staged {
    pub fn new(place: &Path, content: &[u8]) -> io::Result<Self> {
        let write = || {
            let mut file = draft_in(place.parent().unwrap_or(Path::new("")))?;
            file.as_file_mut().write_all(content)?;
            // Some file systems report a full disk only now.
            file.as_file().sync_data()?;
            Ok(file)
        };
        Ok(Self {
            file: write().map_err(about(place))?,
            place: place.to_owned(),
        })
    }

    pub fn publish(self) -> io::Result<()> {
        let published = self.file.persist(&self.place).map(drop);
        published.map_err(|failed| about(&self.place)(failed.error))
    }
}

fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new()
        .prefix(".nodelab-")
        // As for any new file, the umask narrows this.
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(folder)
}

/// Makes the folder if need be, and fails unless a file can be made in it.
pub fn prepare_folder(folder: &Path) -> io::Result<()> {
    let prepared = std::fs::create_dir_all(folder).and_then(|()| draft_in(folder));
    prepared.map(drop).map_err(about(folder))
}

/// Fails if `place` holds anything but an empty file or one whose beginning `is_ours` accepts.
pub fn check_place(place: &Path, is_ours: impl Fn(&str) -> bool) -> io::Result<()> {
    let is_free = || match place.symlink_metadata() {
        Ok(found) if found.is_file() => {
            let mut head = Vec::new();
            File::open(place)?.take(HEAD_BYTES).read_to_end(&mut head)?;
            Ok(head.is_empty() || is_ours(&String::from_utf8_lossy(&head)))
        }
        Ok(_) => Ok(false),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(true),
        Err(error) => Err(error),
    };
    if is_free().map_err(about(place))? {
        return Ok(());
    }
    let why =
        "nodelab did not write this, and will not replace it; move it or choose another folder";
    Err(about(place)(io::Error::new(ErrorKind::AlreadyExists, why)))
}

fn about(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
