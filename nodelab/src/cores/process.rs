//! A program that cannot outlive its handle, nor this process.

use std::{
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use nodelab_conformance::stepped::{Held, SteppedClock};
use rustix::process::{Pid, Signal, kill_process_group};

use super::log::{Copying, Log};

/// The shell script that leads the process group. Its input closes however nodelab dies. It then removes the scratch
/// directory and kills the group, itself included.
const WARDEN: &str = r#"trap '' HUP INT TERM; read -r _; rm -rf -- "$1"; kill -s KILL 0"#;
const POLL: Duration = Duration::from_millis(50);

pub(super) struct Process {
    program: Program,
    /// Dropped in this order, so that the last lines of the whole group are copied.
    _warden: Warden,
    _output: Copying,
}

enum Program {
    OnWallClock(Child),
    Held(Held),
}

struct Warden(Child);

impl Process {
    /// Runs the command in a process group of its own, with its output added to `log`. With a
    /// clock, the command must be one that the clock has made.
    pub(super) fn start(
        mut command: Command,
        scratch: &Path,
        log: Log,
        clock: Option<&SteppedClock>,
    ) -> io::Result<Self> {
        let warden = Command::new("/bin/sh")
            .args(["-c", WARDEN, "nodelab-warden"])
            .arg(scratch)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Warden)?;
        let (pipe, output) = log.open()?;
        command.process_group(warden.0.id().cast_signed());
        command.stdout(pipe.try_clone()?).stderr(pipe);
        let program = match clock {
            Some(clock) => Program::Held(clock.spawn(&mut command)?),
            None => Program::OnWallClock(command.stdin(Stdio::null()).spawn()?),
        };
        Ok(Self {
            program,
            _warden: warden,
            _output: output,
        })
    }

    /// On the stepped clock, the error is a [`Trouble`](nodelab_conformance::stepped::Trouble).
    pub(super) async fn exit(&mut self) -> anyhow::Result<ExitStatus> {
        match &mut self.program {
            Program::Held(held) => Ok(held.end().await?),
            Program::OnWallClock(child) => loop {
                match child.try_wait()? {
                    Some(status) => return Ok(status),
                    None => tokio::time::sleep(POLL).await,
                }
            },
        }
    }
}

impl Drop for Warden {
    /// The group's id cannot be reused until its leader has been waited for.
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.0), Signal::KILL);
        drop(self.0.wait());
    }
}

impl Drop for Program {
    /// Kills the program separately, since it may have left the process group.
    fn drop(&mut self) {
        if let Self::OnWallClock(child) = self {
            drop(child.kill());
            drop(child.wait());
        }
    }
}
