//! A traced program, with every process that it starts.

mod process;
mod thread;
mod vdso;

use std::{
    io::{self, Read, Write},
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    sys::ptrace::{self, Options},
    unistd::Pid,
};

use self::{process::Process, thread::Thread, vdso::Counter};
use crate::{Trouble, pace::State};

/// Threads, children and new programs are all reported, and all are killed if this thread ends.
const TRACING: Options = Options::PTRACE_O_TRACECLONE
    .union(Options::PTRACE_O_TRACEFORK)
    .union(Options::PTRACE_O_TRACEVFORK)
    .union(Options::PTRACE_O_TRACEEXEC)
    .union(Options::PTRACE_O_EXITKILL);

pub(crate) struct Family {
    first: Pid,
    processes: Vec<Process>,
    exit: Option<ExitStatus>,
}

/// Checks that the kernel allows all that stepping needs, by trying it once on a shell.
pub(crate) fn try_on_a_shell() -> Result<(), Trouble> {
    let attempt = |shell: &mut Child| {
        if let Some(output) = &mut shell.stdout {
            output.read_exact(&mut [0])?;
        }
        let pid = trace(shell)?;
        let thread = Thread::open(pid, pid)?;
        thread.call()?;
        if thread.runs()? == 0 {
            return Err(io::Error::other("it keeps no scheduling statistics"));
        }
        Counter::install(pid, Duration::ZERO).map(drop)
    };
    let mut command = Command::new("/bin/sh");
    command.args(["-c", "echo; read -r _"]);
    let shell = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
    let tried = shell.and_then(|mut shell| {
        let tried = attempt(&mut shell);
        shell.kill().and_then(|()| shell.wait()).and(tried)
    });
    tried.map_err(|error| Trouble::Kernel(error.to_string()))
}

fn trace(child: &Child) -> io::Result<Pid> {
    let pid = Pid::from_raw(child.id().cast_signed());
    ptrace::seize(pid, TRACING).map_err(|error| io::Error::other(format!("ptrace: {error}")))?;
    Ok(pid)
}

impl Family {
    /// Starts to trace a child. The child waits for a line of input, which is sent once it is
    /// traced. Closing its input would not do: the end could come late, since a child that another
    /// thread is starting holds the pipe open.
    pub(crate) fn adopt(mut child: Child) -> io::Result<Self> {
        let traced = trace(&child).and_then(Process::open).and_then(|process| {
            (child.stdin.iter_mut()).try_for_each(|input| input.write_all(b"\n"))?;
            Ok(process)
        });
        match traced {
            Ok(process) => Ok(Self {
                first: process.pid,
                processes: vec![process],
                exit: None,
            }),
            Err(error) => child.kill().and_then(|()| child.wait()).and(Err(error)),
        }
    }

    /// Lets stopped threads go on, and finds out whether all are at rest.
    pub(crate) fn look(&mut self, now: Duration) -> io::Result<State> {
        let mut state = State::Still;
        let mut index = 0;
        while let Some(process) = self.processes.get_mut(index) {
            let mut born = Vec::new();
            let looked = process.look(now, &mut born);
            if let Some(exit) = process.exit {
                if self.exit.is_none() && process.pid == self.first {
                    self.exit = Some(exit);
                }
                self.processes.remove(index);
            } else {
                index += 1;
            }
            self.processes.append(&mut born);
            state = state.max(looked?);
        }
        Ok(state)
    }

    /// Moves the clock of each Go program.
    pub(crate) fn set_time(&mut self, now: Duration) {
        for process in self.processes.iter_mut() {
            process.set_time(now);
        }
    }

    /// Fires the timers that `set_time` has held back. Returns whether there were any.
    pub(crate) fn catch_up(&mut self, now: Duration) -> bool {
        let woken = self.processes.iter_mut().map(|it| it.catch_up(now));
        woken.filter(|is_woken| *is_woken).count() > 0
    }

    pub(crate) fn next_timer(&self) -> Option<Duration> {
        self.processes.iter().filter_map(Process::next_timer).min()
    }

    /// The CPU time of the Go programs, as of the last look.
    pub(crate) fn cpu_time(&self) -> Duration {
        let programs = self.processes.iter().filter(|it| it.is_go());
        programs.map(|it| it.cpu_time).sum()
    }

    /// The name of a process that is not Go, and was not at rest at the last look.
    pub(crate) fn busy_non_go_process(&self) -> Option<String> {
        let mut others = self.processes.iter().rev().filter(|it| !it.is_go());
        Some(others.find(|it| !it.is_at_rest())?.name.clone())
    }

    /// How the first process ended.
    pub(crate) fn exit(&self) -> Option<ExitStatus> {
        self.exit
    }
}

impl Drop for Family {
    fn drop(&mut self) {
        // A look learns of the children that were born since the last one.
        drop(self.look(Duration::ZERO));
        for process in &self.processes {
            process.kill();
        }
        for process in &self.processes {
            process.reap();
        }
    }
}
