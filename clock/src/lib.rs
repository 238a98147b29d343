//! Holds an unmodified Go program on tokio's paused clock. Time stands still while the runtime or
//! the program works, or a message between them is under way. When all are idle, it jumps to the
//! next timer of either.
//!
//! ```no_run
//! use std::time::{Duration, SystemTime};
//!
//! use nodelab_clock::SteppedClock;
//!
//! SteppedClock::check()?;
//! let (clock, runtime) = SteppedClock::with_runtime(SystemTime::now())?;
//! runtime.block_on(async {
//!     let program = clock.spawn(&mut SteppedClock::command("./my-go-program"))?;
//!     // An hour passes for both, as fast as the program can do an hour's work.
//!     tokio::time::sleep(Duration::from_secs(3600)).await;
//!     drop(program);
//!     std::io::Result::Ok(())
//! })?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! It needs Linux on x86-64, and the right to trace a child. Only Go will do, because its runtime
//! reads the time in one place and gives the kernel no absolute deadline.

#[cfg_attr(
    not(all(target_os = "linux", target_arch = "x86_64")),
    path = "unsupported.rs"
)]
mod family;
mod pace;

use std::{
    ffi::OsStr,
    fs::File,
    io,
    path::Path,
    process::{Command, ExitStatus, Stdio},
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::{Duration, SystemTime},
};

use elf::{ElfStream, abi::EM_X86_64, endian::AnyEndian};
use tokio::{
    runtime::{Builder, Runtime},
    sync::{oneshot, watch},
};

use crate::{family::Family, pace::Pace};

/// A shell script that waits until it is traced, so that the program is caught before its first
/// instruction.
const GATE: &str = r#"read -r _; exec "$@" </dev/null"#;

/// The clock of one runtime. Use it, and drop what it starts, only on the thread that runs that
/// runtime: the kernel lets no other thread steer a traced process.
#[derive(Clone)]
pub struct SteppedClock(Arc<Mutex<Pace>>);

/// A program on a [`SteppedClock`]. Dropping it kills the program and all that it has started.
#[derive(Debug)]
pub struct Held {
    clock: SteppedClock,
    id: u32,
    ending: oneshot::Receiver<Result<ExitStatus, Trouble>>,
}

/// Why a program cannot be held on the clock.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Trouble {
    /// This machine cannot step a clock.
    #[error("the stepped clock needs Linux on x86-64")]
    Platform,
    /// The kernel refuses something that stepping needs.
    #[error("the kernel does not let nodelab step a program's clock: {0}")]
    Kernel(String),
    /// A process that is not Go keeps working, or waits on the real clock.
    #[error("{0} is not a Go program, and waits on the real clock")]
    NotGo(String),
    /// The program has used this much CPU time without once waiting for a timer.
    #[error("it spins: it used {0:?} of CPU time without once coming to rest")]
    Spins(Duration),
}

impl SteppedClock {
    /// Checks that this machine can step a clock. The first call tries stepping on a shell.
    pub fn check() -> Result<(), Trouble> {
        static TRIED: OnceLock<Result<(), Trouble>> = OnceLock::new();
        TRIED.get_or_init(family::try_on_a_shell).clone()
    }

    /// Builds a single-threaded runtime with paused time, and its clock, which starts at `epoch`.
    /// While the clock holds no program, the runtime is like any other paused one.
    pub fn with_runtime(epoch: SystemTime) -> io::Result<(Self, Runtime)> {
        let since_1970 = epoch.duration_since(SystemTime::UNIX_EPOCH);
        let pace = Pace::new(since_1970.map_err(io::Error::other)?);
        let clock = Self(Arc::new(Mutex::new(pace)));
        let before = clock.clone();
        let after = clock.clone();
        let runtime = Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .on_thread_park(move || before.pace().before_park())
            .on_thread_unpark(move || after.pace().after_park())
            .build()?;
        let _context = runtime.enter();
        clock.pace().start();
        Ok((clock, runtime))
    }

    /// Sets how much CPU time a program may use without waiting for anything. The default is 20 s.
    /// Once a program has used a tenth of that, the clock advances by the further CPU time it uses.
    /// A process that is not Go may hold the clock up for half of `patience`, in real time.
    pub fn set_patience(&self, patience: Duration) {
        self.pace().patience = patience;
    }

    /// Builds a command for [`spawn`](Self::spawn). The command goes through `/bin/sh`, which may
    /// leave out a variable whose name has more than letters, digits and underscores.
    pub fn command(program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", GATE, "nodelab"]).arg(program);
        command
    }

    /// Starts a [`command`](Self::command), with no input. Every Go program that it becomes or
    /// starts is on this clock.
    pub fn spawn(&self, command: &mut Command) -> io::Result<Held> {
        let child = command.stdin(Stdio::piped()).spawn()?;
        let id = child.id();
        let (tell, ending) = oneshot::channel();
        let alarm = self.pace().hold(id, Family::adopt(child)?, tell);
        if let Some(alarm) = alarm {
            tokio::spawn(keep_alarm(alarm));
        }
        Ok(Held {
            clock: self.clone(),
            id,
            ending,
        })
    }

    fn pace(&self) -> MutexGuard<'_, Pace> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Keeps a timer set for the last time sent on `alarm`, so that tokio's clock stops there.
async fn keep_alarm(mut alarm: watch::Receiver<tokio::time::Instant>) {
    while alarm.changed().await.is_ok() {
        let at = *alarm.borrow_and_update();
        if tokio::time::timeout_at(at, alarm.changed()).await.is_ok() {
            alarm.mark_changed();
        }
    }
}

impl std::fmt::Debug for SteppedClock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("SteppedClock").finish_non_exhaustive()
    }
}

impl Held {
    /// Waits until the program exits, or is killed because it cannot be held. The result is
    /// returned only once: a later call waits forever.
    pub async fn end(&mut self) -> Result<ExitStatus, Trouble> {
        if !self.ending.is_terminated()
            && let Ok(ending) = (&mut self.ending).await
        {
            return ending;
        }
        std::future::pending().await
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.clock.pace().release(self.id);
    }
}

/// Whether a file is a Go program for x86-64, by the build information that Go's linker adds.
pub fn is_go_program(path: &Path) -> bool {
    let is_go = || {
        let file = File::open(path).ok()?;
        let mut program = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
        let has_info = program
            .section_header_by_name(".go.buildinfo")
            .ok()?
            .is_some();
        Some(has_info && program.ehdr.e_machine == EM_X86_64)
    };
    path.is_file() && is_go() == Some(true)
}
