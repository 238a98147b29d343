//! A program that cannot outlive its handle, nor this process.

use std::{
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};

use super::log::{Copying, Log};

/// Leads the process group. Its input ends however nodelab dies, and then it removes the scratch
/// directory and kills the group, itself included.
const WARDEN: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1"; kill -s KILL 0"#;
const POLL: Duration = Duration::from_millis(50);

pub(super) struct Process {
    child: Child,
    warden: Child,
    /// Dropped once the processes are gone.
    _output: Copying,
}

impl Process {
    /// Runs the command in a process group of its own, with its output added to `log`.
    pub(super) fn start(mut command: Command, scratch: &Path, log: Log) -> io::Result<Self> {
        let mut warden = Command::new("/bin/sh")
            .args(["-c", WARDEN, "nodelab-warden"])
            .arg(scratch)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        command.process_group(warden.id().cast_signed());
        match spawn(command, log) {
            Ok((child, output)) => Ok(Self {
                child,
                warden,
                _output: output,
            }),
            Err(error) => {
                end_group(&mut warden);
                Err(error)
            }
        }
    }

    pub(super) async fn exit(&mut self) -> io::Result<ExitStatus> {
        loop {
            match self.child.try_wait()? {
                Some(status) => return Ok(status),
                None => tokio::time::sleep(POLL).await,
            }
        }
    }
}

fn spawn(mut command: Command, log: Log) -> io::Result<(Child, Copying)> {
    let (pipe, output) = log.open()?;
    let spawned = command
        .stdin(Stdio::null())
        .stdout(pipe.try_clone()?)
        .stderr(pipe)
        .spawn();
    // It holds the pipe open, and the copying ends only when all have closed it.
    drop(command);
    Ok((spawned?, output))
}

/// The group's id cannot be reused until its leader has been waited for.
fn end_group(leader: &mut Child) {
    let _ = kill_process_group(Pid::from_child(leader), Signal::KILL);
    drop(leader.wait());
}

impl Drop for Process {
    fn drop(&mut self) {
        end_group(&mut self.warden);
        // It may have left the group.
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
