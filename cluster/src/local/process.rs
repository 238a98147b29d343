//! Child processes that do not outlive this one.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::Error;

/// A shell script that waits for its input to end, which happens however its parent dies, and then
/// kills the process group whose id it was sent and removes the directory.
const WARDEN: &str = r#"trap '' HUP INT TERM; read -r group; read -r _; [ -z "$group" ] || kill -s KILL -- "-$group"; sleep 1; rm -rf -- "$1""#;

const LOG_TAIL_BYTES: u64 = 4096;

/// The processes of one control plane, in one process group, and their directory.
pub(super) struct Processes {
    warden: Child,
    children: Vec<(&'static str, Child)>,
    dir: tempfile::TempDir,
}

impl Processes {
    pub(super) fn new() -> io::Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("nodelab-control-plane-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()?;
        let warden = Command::new("/bin/sh")
            .args(["-c", WARDEN, "nodelab-warden"])
            .arg(dir.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self {
            warden,
            children: Vec::new(),
            dir,
        })
    }

    pub(super) fn dir(&self) -> &Path {
        self.dir.path()
    }

    fn log_path(&self, name: &str) -> PathBuf {
        self.dir().join(format!("{name}.log"))
    }

    /// Starts a program in the directory, with an empty environment.
    pub(super) fn spawn(
        &mut self,
        name: &'static str,
        program: &Path,
        args: &[String],
    ) -> io::Result<()> {
        let log = File::create(self.log_path(name))?;
        let group = self
            .children
            .first()
            .map_or(0, |(_, leader)| leader.id().cast_signed());
        let child = Command::new(program)
            .args(args)
            .env_clear()
            .current_dir(self.dir())
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .process_group(group)
            .spawn()?;
        let id = child.id();
        self.children.push((name, child));
        match &mut self.warden.stdin {
            Some(warden) if group == 0 => writeln!(warden, "{id}"),
            _ => Ok(()),
        }
    }

    /// Fails if any process has exited.
    pub(super) fn check(&mut self) -> Result<(), Error> {
        let exited = self
            .children
            .iter_mut()
            .find_map(|(name, child)| Some((*name, child.try_wait().ok()??)));
        match exited {
            Some((name, status)) => Err(self.blame(name, format!("ended ({status})"))),
            None => Ok(()),
        }
    }

    pub(super) fn blame(&self, program: &'static str, problem: String) -> Error {
        let log =
            tail(&self.log_path(program)).unwrap_or_else(|error| format!("(unreadable: {error})"));
        Error::ControlPlane {
            program,
            problem,
            log,
        }
    }
}

fn tail(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let start = file.metadata()?.len().saturating_sub(LOG_TAIL_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    let text = String::from_utf8_lossy(&bytes);
    let whole_lines = match text.split_once('\n') {
        Some((_, rest)) if start > 0 => rest,
        _ => &*text,
    };
    Ok(whole_lines.trim_end().to_owned())
}

impl Drop for Processes {
    // SIGKILL, because an API server with open watches ignores SIGTERM for a long time. The warden
    // goes too, before it could aim at a group id that is free for reuse.
    fn drop(&mut self) {
        let children = self.children.iter_mut().rev().map(|(_, child)| child);
        for child in children.chain([&mut self.warden]) {
            if child.kill().is_ok() {
                let _ = child.wait();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn the_warden_cleans_up_when_its_parent_is_gone() {
        let mut processes = Processes::new().unwrap();
        for name in ["leader", "member"] {
            processes
                .spawn(name, Path::new("/bin/sleep"), &["100".into()])
                .unwrap();
        }
        processes.check().unwrap();
        // All that the warden sees of its parent's death.
        drop(processes.warden.stdin.take());
        for (_, child) in &mut processes.children {
            assert_eq!(child.wait().unwrap().signal(), Some(9));
        }
        processes.warden.wait().unwrap();
        assert!(!processes.dir().exists());
        assert!(processes.check().is_err());
    }
}
