//! What `/proc` tells of one thread.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    time::{Duration, Instant},
};

use nix::{libc, unistd::Pid};

/// Go's monitor thread looks at a blocked thread at least every 10 ms, and hands its work on.
const HANDOVER: Duration = Duration::from_millis(50);

pub(super) struct Thread {
    pub(super) id: Pid,
    syscall: File,
    schedstat: File,
    /// The thread's count of runs, and when that count was first seen.
    seen: Option<(u64, Instant)>,
}

/// What a thread is doing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    /// The thread runs, is about to, or waits for a page from the disk.
    Running,
    /// The thread waits for sockets, for at most this long.
    Poll(Option<Duration>),
    /// The thread waits for another thread, or sleeps.
    Parked,
    /// The thread waits for a child or a signal.
    Waiting,
    /// The thread reads from this descriptor.
    Read(u64),
    Other,
}

impl Thread {
    pub(super) fn open(process: Pid, id: Pid) -> io::Result<Self> {
        let open = |name| {
            let path = format!("/proc/{process}/task/{id}/{name}");
            File::open(&path)
                .map_err(|error| io::Error::new(error.kind(), format!("{path}: {error}")))
        };
        Ok(Self {
            id,
            syscall: open("syscall")?,
            schedstat: open("schedstat")?,
            seen: None,
        })
    }

    pub(super) fn call(&self) -> io::Result<Call> {
        let mut buffer = [0; 256];
        let mut words = words(&self.syscall, &mut buffer)?;
        let number = words.next().and_then(|word| word.parse().ok());
        let mut argument =
            |index| u64::from_str_radix(words.nth(index)?.strip_prefix("0x")?, 16).ok();
        Ok(match number {
            None | Some(-1) => Call::Running,
            Some(libc::SYS_epoll_pwait | libc::SYS_epoll_wait) => {
                let millis = argument(3).and_then(|it| u64::try_from(it as i32).ok());
                Call::Poll(millis.map(Duration::from_millis))
            }
            Some(libc::SYS_futex | libc::SYS_nanosleep) => Call::Parked,
            Some(
                libc::SYS_wait4 | libc::SYS_waitid | libc::SYS_rt_sigsuspend | libc::SYS_pause,
            ) => Call::Waiting,
            Some(libc::SYS_read | libc::SYS_splice) => argument(0).map_or(Call::Other, Call::Read),
            Some(_) => Call::Other,
        })
    }

    /// How often the thread has been given a processor.
    pub(super) fn runs(&self) -> io::Result<u64> {
        let mut buffer = [0; 256];
        let runs = words(&self.schedstat, &mut buffer)?.nth(2);
        runs.and_then(|it| it.parse().ok())
            .ok_or_else(|| io::ErrorKind::InvalidData.into())
    }

    /// Whether the thread has been blocked for so long that Go cannot have work waiting behind it.
    /// Waiting for the disk is work, however long that takes.
    pub(super) fn is_long_blocked(&mut self) -> io::Result<bool> {
        let runs = self.runs()?;
        self.seen.take_if(|(earlier, _)| *earlier != runs);
        let (_, since) = self.seen.get_or_insert_with(|| (runs, Instant::now()));
        if since.elapsed() < HANDOVER {
            return Ok(false);
        }
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.id))?;
        Ok(stat
            .rsplit(") ")
            .next()
            .is_some_and(|state| state.starts_with('S')))
    }
}

fn words<'a>(file: &File, buffer: &'a mut [u8]) -> io::Result<impl Iterator<Item = &'a str>> {
    let length = file.read_at(buffer, 0)?;
    let text = str::from_utf8(&buffer[..length]).map_err(io::Error::other)?;
    Ok(text.split_ascii_whitespace())
}
