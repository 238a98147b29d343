//! One traced process: its threads, whether it rests, and its next timer.

use std::{
    fs, io,
    os::unix::{fs::FileTypeExt, process::ExitStatusExt},
    path::{Path, PathBuf},
    process::ExitStatus,
    time::Duration,
};

use nix::{
    errno::Errno,
    libc,
    sys::{
        ptrace,
        signal::{Signal, kill},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    time::ClockId,
    unistd::Pid,
};

use super::{
    thread::{Call, Thread},
    vdso::Counter,
};
use crate::{is_go_program, pace::State};

/// Go rounds its wait down to whole milliseconds.
const ROUNDING: Duration = Duration::from_millis(1);

pub(super) struct Process {
    pub(super) pid: Pid,
    pub(super) name: String,
    pub(super) exit: Option<ExitStatus>,
    /// The process's CPU time as of the last look.
    pub(super) cpu_time: Duration,
    cpu_clock: ClockId,
    threads: Vec<Thread>,
    /// The process's replacement clock. Only a Go program has one.
    counter: Option<Counter>,
    poller: Option<Poller>,
    rest: Option<Rest>,
}

/// The thread of a Go program that waits for its sockets and its earliest timer.
#[derive(Clone, Copy)]
struct Poller {
    id: Pid,
    /// How often the thread has run. While this count is unchanged, the thread is in the same wait.
    runs: u64,
    due: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
enum Rest {
    /// Only the poller can be woken from outside.
    BehindPoller,
    Open,
}

impl Process {
    pub(super) fn open(pid: Pid) -> io::Result<Self> {
        let name = fs::read_to_string(format!("/proc/{pid}/comm"))?;
        Ok(Self {
            pid,
            name: name.trim().to_owned(),
            exit: None,
            cpu_time: Duration::ZERO,
            cpu_clock: ClockId::pid_cpu_clock_id(pid)?,
            threads: vec![Thread::open(pid, pid)?],
            counter: None,
            poller: None,
            rest: None,
        })
    }

    pub(super) fn is_go(&self) -> bool {
        self.counter.is_some()
    }

    pub(super) fn is_at_rest(&self) -> bool {
        self.rest.is_some()
    }

    pub(super) fn next_timer(&self) -> Option<Duration> {
        self.poller?.due
    }

    fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.pid.to_string()).join(name)
    }

    fn read_cpu_time(&self) -> Duration {
        self.cpu_clock.now().map_or(self.cpu_time, Duration::from)
    }

    fn thread(&self, id: Pid) -> Option<&Thread> {
        self.threads.iter().find(|thread| thread.id == id)
    }

    /// Finds out whether the process is at rest. The threads are read one after another, so one
    /// could wake another that was read before it. That would use CPU time, so the process counts
    /// as at rest only if its CPU time does not change meanwhile.
    pub(super) fn look(&mut self, now: Duration, born: &mut Vec<Self>) -> io::Result<State> {
        let cpu_time = self.read_cpu_time();
        let mut rest = self.rest.take();
        if self.cpu_time != cpu_time {
            rest = None;
        }
        self.cpu_time = cpu_time;
        let is_polling = |poller: Poller| {
            (self.thread(poller.id)).is_some_and(|it| matches!(it.call(), Ok(Call::Poll(_))))
        };
        if rest == Some(Rest::BehindPoller) && self.poller.is_some_and(is_polling) {
            self.rest = rest;
        } else if !self.handle_events(now, born)? {
            // A thread that cannot be read is ending, and the next look hears of that.
            self.rest = self.find_rest().ok().flatten();
        }
        if self.rest.is_some() && self.read_cpu_time() != cpu_time {
            self.rest = None;
        }
        Ok(match (rest, self.rest) {
            (_, None) => State::Working,
            (None, _) => State::Resting,
            _ => State::Still,
        })
    }

    fn find_rest(&mut self) -> io::Result<Option<Rest>> {
        let mut rest = Rest::BehindPoller;
        let mut poller = None;
        for index in 0..self.threads.len() {
            let thread = &self.threads[index];
            let is_at_rest = match (thread.call()?, self.is_go()) {
                (Call::Running, _) => false,
                (Call::Parked, true) => continue,
                (Call::Poll(wait), true) => {
                    let id = thread.id;
                    let runs = thread.runs()?;
                    let known = self.poller.filter(|it| (it.id, it.runs) == (id, runs));
                    let now = self.counter.as_ref().map(|counter| counter.now);
                    let due = now.zip(wait).map(|(now, wait)| now + wait + ROUNDING);
                    poller = known.or(Some(Poller { id, runs, due }));
                    continue;
                }
                (_, true) => self.threads[index].is_long_blocked()?,
                // A script may wait for its children and their output. Any other wait of a program
                // that is not Go may be for a time, which only the real clock would bring.
                (Call::Waiting, false) => true,
                (Call::Read(descriptor), false) => {
                    let file = fs::metadata(self.path(format!("fd/{descriptor}")))?;
                    file.file_type().is_fifo()
                }
                (_, false) => false,
            };
            if !is_at_rest {
                return Ok(None);
            }
            rest = Rest::Open;
        }
        self.poller = poller;
        Ok(Some(rest))
    }

    /// Resumes each thread that has stopped to report an event. Returns whether any had.
    fn handle_events(&mut self, now: Duration, born: &mut Vec<Self>) -> io::Result<bool> {
        let mut has_news = false;
        // The first thread's end is reported only after that of all others.
        for id in self
            .threads
            .iter()
            .rev()
            .map(|it| it.id)
            .collect::<Vec<_>>()
        {
            let mut signal = None;
            match waitpid(id, Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL)) {
                Ok(WaitStatus::StillAlive) => continue,
                Ok(WaitStatus::Exited(_, code)) => self.on_thread_exit(id, code << 8),
                Ok(WaitStatus::Signaled(_, signal, _)) => self.on_thread_exit(id, signal as i32),
                Err(Errno::ECHILD) => self.on_thread_exit(id, libc::SIGKILL),
                Ok(WaitStatus::Stopped(_, sent)) => signal = Some(sent),
                Ok(WaitStatus::PtraceEvent(_, _, libc::PTRACE_EVENT_EXEC)) => self.on_exec(now)?,
                Ok(WaitStatus::PtraceEvent(_, _, libc::PTRACE_EVENT_STOP)) => {}
                Ok(WaitStatus::PtraceEvent(..)) => self.on_new_task(id, born)?,
                Ok(_) | Err(_) => {}
            }
            has_news = true;
            // It fails only for a thread that has ended.
            let _ = ptrace::cont(id, signal);
        }
        Ok(has_news)
    }

    fn on_thread_exit(&mut self, id: Pid, status: i32) {
        self.threads.retain(|thread| thread.id != id);
        if id == self.pid {
            self.exit = Some(ExitStatus::from_raw(status));
            return;
        }
        // A process that is killed while it starts a thread never reports that thread, and cannot
        // end until the thread's end has been heard.
        for id in self.thread_ids() {
            if self.thread(id).is_none() {
                self.threads.extend(Thread::open(self.pid, id));
            }
        }
    }

    fn thread_ids(&self) -> Vec<Pid> {
        let entries = fs::read_dir(self.path("task"))
            .into_iter()
            .flatten()
            .flatten();
        let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        ids.map(Pid::from_raw).collect()
    }

    fn on_new_task(&mut self, parent: Pid, born: &mut Vec<Self>) -> io::Result<()> {
        if let Ok(id) = ptrace::getevent(parent).map(|id| Pid::from_raw(id as i32)) {
            match self.path(format!("task/{id}")).exists() {
                true if self.thread(id).is_some() => {}
                true => self.threads.push(Thread::open(self.pid, id)?),
                false => born.push(Self::open(id)?),
            }
        }
        Ok(())
    }

    /// Starts afresh after an `exec`: the process has become another program, which has not yet
    /// run.
    fn on_exec(&mut self, now: Duration) -> io::Result<()> {
        *self = Self::open(self.pid)?;
        if is_go_program(&self.path("exe")) {
            self.counter = Some(Counter::install(self.pid, now)?);
        }
        Ok(())
    }

    /// A timer that is due at this very time is held back, by stopping just short of it. Otherwise
    /// it would race with whatever the runtime does at the same time.
    pub(super) fn set_time(&mut self, now: Duration) {
        let is_tie = self.next_timer() == Some(now);
        let time = if is_tie { now - ROUNDING } else { now };
        let has_moved = self.counter.as_mut().is_some_and(|it| it.move_to(time));
        if !has_moved || is_tie {
            return;
        }
        let Some(poller) = self.poller else {
            return;
        };
        // A poller that has run since the last look may have set its wait by the old time.
        let runs = || self.thread(poller.id).and_then(|it| it.runs().ok());
        if poller.due.is_some_and(|due| due < now) || runs() != Some(poller.runs) {
            self.wake();
        }
    }

    pub(super) fn catch_up(&mut self, now: Duration) -> bool {
        let has_moved = self.counter.as_mut().is_some_and(|it| it.move_to(now));
        if has_moved {
            self.wake();
        }
        has_moved
    }

    /// Ends the poller's wait. Go then reads the clock, and fires what is due.
    fn wake(&mut self) {
        self.rest = None;
        if let Some(poller) = self.poller.take() {
            let _ = ptrace::interrupt(poller.id);
        }
    }

    pub(super) fn kill(&self) {
        let _ = kill(self.pid, Signal::SIGKILL);
    }

    /// Waits for the end of every thread of a process that has been killed.
    pub(super) fn reap(&self) {
        let others = self.thread_ids().into_iter().filter(|id| *id != self.pid);
        for id in others.chain([self.pid]) {
            while let Ok(WaitStatus::Stopped(..) | WaitStatus::PtraceEvent(..))
            | Err(Errno::EINTR) = waitpid(id, Some(WaitPidFlag::__WALL))
            {}
        }
    }
}
