//! A child process, and the CPU and memory that it has used.

use std::{
    fmt,
    io::{BufRead, BufReader},
    net::TcpListener,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::NamedTempFile;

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

/// What a command used from its start to its end.
pub(crate) struct Usage {
    pub(crate) cpu: Duration,
    pub(crate) peak_mib: f64,
}

impl Usage {
    /// Runs a command that must succeed, and returns the JSON that it printed.
    pub(crate) fn of(command: &mut Command) -> Result<(Self, Value)> {
        let (usage, status, said) = Self::of_any_exit(command)?;
        ensure!(status.success(), "{command:?} failed: {said:.2000}");
        Ok((usage, serde_json::from_str(&said)?))
    }

    /// Runs a command, and returns how it ended and what it printed.
    pub(crate) fn of_any_exit(command: &mut Command) -> Result<(Self, ExitStatus, String)> {
        let output = NamedTempFile::new()?;
        let cpu_before = cpu_of_children()?;
        let mut child = command
            .stdout(output.reopen()?)
            .stderr(Stdio::null())
            .spawn()?;
        let mut peak_mib = 0.0;
        let status = loop {
            // The kernel forgets a process's peak when it ends, so the last look counts.
            peak_mib = mib_of(child.id(), "VmHWM:").unwrap_or(peak_mib);
            match child.try_wait()? {
                Some(status) => break status,
                None => std::thread::sleep(TICK),
            }
        };
        let cpu = cpu_of_children()? - cpu_before;
        Ok((
            Self { cpu, peak_mib },
            status,
            std::fs::read_to_string(output)?,
        ))
    }
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.2?} and {:.0} MiB", self.cpu, self.peak_mib)
    }
}

/// User and system time of all the threads of a running process.
pub(crate) fn cpu_of(pid: u32) -> Result<Duration> {
    cpu_in(&std::fs::read_to_string(format!("/proc/{pid}/stat"))?, 11)
}

/// Finds a running process by the path of its program.
pub(crate) fn pid_of(program: &Path) -> Result<u32> {
    let program = program.canonicalize()?;
    let entries = std::fs::read_dir("/proc")?.flatten();
    let mut running = entries.filter(|entry| {
        entry
            .path()
            .join("exe")
            .read_link()
            .is_ok_and(|path| path == program)
    });
    let found = running.next().context("it is not running")?;
    ensure!(running.next().is_none(), "it is running more than once");
    Ok(found.file_name().to_string_lossy().parse()?)
}

fn mib_of(pid: u32, key: &str) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix(key));
    let kib = line
        .context("the process has ended")?
        .trim_end_matches("kB");
    Ok(kib.trim().parse::<f64>()? / 1024.0)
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
        cpu_of(self.pid())
    }

    pub(crate) fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Without the pages of its own binary, which the kernel loads and drops as it likes.
    pub(crate) fn heap_mib(&self) -> Result<f64> {
        mib_of(self.pid(), "RssAnon:")
    }

    pub(crate) fn peak_mib(&self) -> Result<f64> {
        mib_of(self.pid(), "VmHWM:")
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
