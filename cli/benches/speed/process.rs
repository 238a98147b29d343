//! A child process, and the CPU and memory that it has used.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

/// Linux reports CPU time in hundredths of a second, whatever its own tick.
const TICK: Duration = Duration::from_millis(10);

/// The binary of this build, or the one in `NODELAB_BIN`.
pub(crate) fn nodelab() -> Command {
    let built = || env!("CARGO_BIN_EXE_nodelab").into();
    let mut command = Command::new(std::env::var_os("NODELAB_BIN").unwrap_or_else(built));
    command.arg("--json").env("NODELAB_LOG", "error");
    command
}

/// For a program that cannot say which port it was given.
pub(crate) fn free_port() -> Result<u16> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())
}

/// The CPU time of all the children that have ended, with that of theirs.
pub(crate) fn cpu_of_children() -> Result<Duration> {
    cpu_in(&std::fs::read_to_string("/proc/self/stat")?, 13)
}

/// Adds a user time and the system time after it.
fn cpu_in(stat: &str, place: usize) -> Result<Duration> {
    let after_name = stat.rsplit(") ").next().unwrap_or_default();
    let ticks = after_name.split(' ').skip(place).take(2);
    Ok(TICK * ticks.map(str::parse::<u32>).sum::<Result<u32, _>>()?)
}

/// It is stopped when this is dropped.
pub(crate) struct Process(Child);

impl Process {
    /// Starts a program with no environment, so that it finds no account and no cluster.
    pub(crate) fn silent(command: &mut Command) -> Result<Self> {
        let command = command.env_clear().stdout(Stdio::null());
        Ok(Self(command.stderr(Stdio::null()).spawn()?))
    }

    /// Starts one of nodelab's servers, and returns the line in which it says where it listens.
    pub(crate) fn server(command: &mut Command) -> Result<(Self, Value)> {
        let mut process = Self(command.stdout(Stdio::piped()).spawn()?);
        let stdout = process.0.stdout.as_mut();
        let mut line = String::new();
        BufReader::new(stdout.context("it has no output")?).read_line(&mut line)?;
        let said = serde_json::from_str(&line).with_context(|| format!("it said {line:?}"))?;
        Ok((process, said))
    }

    /// User and system time of all its threads.
    pub(crate) fn cpu(&self) -> Result<Duration> {
        cpu_in(&self.read("stat")?, 11)
    }

    /// Without the pages of its own binary, which the kernel loads and drops as it likes.
    pub(crate) fn heap_mib(&self) -> Result<f64> {
        self.mib("RssAnon:")
    }

    pub(crate) fn peak_mib(&self) -> Result<f64> {
        self.mib("VmHWM:")
    }

    fn mib(&self, key: &str) -> Result<f64> {
        let status = self.read("status")?;
        let line = status.lines().find_map(|line| line.strip_prefix(key));
        let kib = line
            .context("the process has ended")?
            .trim_end_matches("kB");
        Ok(kib.trim().parse::<f64>()? / 1024.0)
    }

    fn read(&self, file: &str) -> Result<String> {
        Ok(std::fs::read_to_string(format!(
            "/proc/{}/{file}",
            self.0.id()
        ))?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Not a kill, so that a mock can stop its control plane.
        if kill_process(Pid::from_child(&self.0), Signal::TERM).is_ok() {
            drop(self.0.wait());
        }
    }
}
