//! Runs the binary in the background, and looks for processes that it leaves.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use crate::common::{command, eventually, isolated};

/// The binary with SIGHUP in force, although the tests themselves may run under `nohup`.
pub(crate) fn with_hangups() -> Command {
    if !cfg!(target_os = "linux") {
        return command();
    }
    let mut env = isolated("env");
    env.args(["--default-signal=HUP", env!("CARGO_BIN_EXE_nodelab")]);
    env
}

/// A command that is killed when this is dropped.
pub(crate) struct Background(Child);

impl Background {
    pub(crate) fn start(command: &mut Command) -> Self {
        if command.get_envs().all(|(name, _)| name != "NODELAB_LOG") {
            command.env("NODELAB_LOG", "error");
        }
        Self(command.stdout(Stdio::piped()).spawn().expect("it starts"))
    }

    /// The line that a server prints under `--json` once it is up.
    pub(crate) fn announcement(&mut self) -> Value {
        let stdout = self.0.stdout.as_mut().expect("it is piped");
        let mut line = String::new();
        BufReader::new(stdout).read_line(&mut line).expect("a line");
        serde_json::from_str(&line).unwrap_or_else(|_| panic!("it said {line:?}"))
    }

    pub(crate) fn id(&self) -> u32 {
        self.0.id()
    }

    /// Returns the exit code, which it lacks if the signal killed it.
    pub(crate) fn end_with(mut self, signal: Signal) -> Option<i32> {
        kill_process(Pid::from_child(&self.0), signal).expect("it is running");
        eventually("it ends", || self.0.try_wait().expect("a status")).code()
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

/// Whether a process exists and is no zombie.
pub(crate) fn is_running(pid: &str) -> bool {
    if cfg!(target_os = "linux") {
        return std::fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|line| !line.is_empty());
    }
    let pid = pid.parse().ok().and_then(Pid::from_raw).expect("a pid");
    rustix::process::test_kill_process(pid).is_ok()
}
