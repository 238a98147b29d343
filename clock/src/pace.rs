//! Decides when time may pass.
//!
//! Tokio moves its paused clock only when it parks with nothing to run. So `before_park` holds the
//! clock by waking a task, and `after_park` tells the programs of a jump before any task can.

use std::{
    process::ExitStatus,
    time::{self, Duration},
};

use tokio::{
    sync::{oneshot, watch},
    time::Instant,
};

use crate::{Trouble, family::Family};

const PATIENCE: Duration = Duration::from_secs(20);
/// A program that waits for replies but never comes to rest may use this many times the patience,
/// as happens in a large cluster.
const PATIENCE_FACTOR_WITH_REPLIES: u32 = 15;
/// How often the runtime looks at its sockets after the programs have come to rest. A new
/// connection takes one look to be accepted and another to be read.
const LAST_POLLS: u8 = 3;
const SHORTEST_NAP: Duration = Duration::from_micros(10);
const LONGEST_NAP: Duration = Duration::from_millis(2);
/// While a program works without a rest, the clock advances in steps of at least this length.
const SMALLEST_ADVANCE: Duration = Duration::from_millis(10);
/// The longest jump, so that a program that ends while no timer is set is still noticed.
const LONGEST_JUMP: Duration = Duration::from_secs(60);

/// The state in which a look finds a process. The state of several processes is the greatest of
/// theirs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum State {
    /// The process is at rest, and has not run since the last look.
    Still,
    /// The process is at rest, but may have sent something since the last look.
    Resting,
    Working,
}

pub(crate) struct Pace {
    pub(crate) patience: Duration,
    /// The start, as time since 1970 and on tokio's clock.
    origin: (Duration, Instant),
    programs: Vec<Program>,
    /// The time that the programs' clocks were last set to.
    told: Duration,
    /// Sending on it wakes the task that keeps a timer at this time.
    alarm: Option<watch::Sender<Instant>>,
    polls_left: u8,
    working_since: Option<time::Instant>,
    /// When the last nap began, and the programs' CPU time then.
    last_nap: Option<(time::Instant, Duration)>,
    /// Until this time, time passes whether or not the programs rest.
    free_until: Option<Instant>,
}

struct Program {
    id: u32,
    family: Family,
    ending: Option<oneshot::Sender<Result<ExitStatus, Trouble>>>,
    /// The program's CPU time when it last waited, if only for a reply.
    cpu_at_wait: Duration,
    /// The program's CPU time when all programs were last idle.
    cpu_at_rest: Duration,
    /// How far the clock has advanced for the program's work since all programs were last idle.
    given: Duration,
    non_go_busy_since: Option<time::Instant>,
}

impl Pace {
    pub(crate) fn new(since_1970: Duration) -> Self {
        Self {
            patience: PATIENCE,
            origin: (since_1970, Instant::now()),
            programs: Vec::new(),
            told: since_1970,
            alarm: None,
            polls_left: 0,
            working_since: None,
            last_nap: None,
            free_until: None,
        }
    }

    /// Records the start on tokio's clock. Call it inside the runtime, once that is built.
    pub(crate) fn start(&mut self) {
        self.origin.1 = Instant::now();
    }

    fn now(&self) -> Duration {
        self.origin.0 + self.origin.1.elapsed()
    }

    /// Adds a program. For the first program, returns the alarm that a task must keep a timer for.
    pub(crate) fn hold(
        &mut self,
        id: u32,
        family: Family,
        ending: oneshot::Sender<Result<ExitStatus, Trouble>>,
    ) -> Option<watch::Receiver<Instant>> {
        self.programs.push(Program {
            id,
            family,
            ending: Some(ending),
            cpu_at_wait: Duration::ZERO,
            cpu_at_rest: Duration::ZERO,
            given: Duration::ZERO,
            non_go_busy_since: None,
        });
        let is_first = self.alarm.is_none();
        is_first.then(|| {
            self.alarm
                .insert(watch::Sender::new(Instant::now()))
                .subscribe()
        })
    }

    pub(crate) fn release(&mut self, id: u32) {
        self.programs.retain(|program| program.id != id);
    }

    pub(crate) fn before_park(&mut self) {
        if self.programs.is_empty() || self.free_until > Some(Instant::now()) {
            return;
        }
        if self.polls_left > 0 {
            self.polls_left -= 1;
            return self.hold_clock(self.next_timer());
        }
        let state = self.look();
        let now = self.now();
        if state == State::Still {
            let woken = self.programs.iter_mut().map(|it| it.family.catch_up(now));
            if woken.filter(|is_woken| *is_woken).count() > 0 {
                return self.hold_clock(self.next_timer());
            }
            for program in &mut self.programs {
                program.cpu_at_rest = program.family.cpu_time();
                program.given = Duration::ZERO;
            }
            let next = self.next_timer();
            if self.alarm.as_ref().is_some_and(|it| *it.borrow() != next) {
                self.hold_clock(next);
            }
            return;
        }
        if let Some(advance) = self
            .programs
            .iter_mut()
            .filter_map(|it| it.due_advance(self.patience))
            .max()
        {
            let until = *self.free_until.insert(Instant::now() + advance);
            return self.hold_clock(until);
        }
        if state == State::Resting {
            self.polls_left = LAST_POLLS - 1;
            self.working_since = None;
        } else {
            self.nap();
        }
        self.hold_clock(self.next_timer());
    }

    /// Sleeps briefly in real time. Naps grow longer while the programs compute. A program that
    /// worked for only part of the last nap has waited for a reply, and its next request should not
    /// wait as long.
    fn nap(&mut self) {
        let cpu_time: Duration = self.programs.iter().map(|it| it.family.cpu_time()).sum();
        let now = time::Instant::now();
        if let Some((earlier, cpu_earlier)) = self.last_nap.replace((now, cpu_time)) {
            let worked = cpu_time.saturating_sub(cpu_earlier);
            if !worked.is_zero() && worked < (now - earlier) * 3 / 4 {
                self.working_since = None;
            }
        }
        let since = *self.working_since.get_or_insert(now);
        std::thread::sleep(((now - since) / 4).clamp(SHORTEST_NAP, LONGEST_NAP));
    }

    pub(crate) fn after_park(&mut self) {
        if self.programs.is_empty() {
            return;
        }
        let now = self.now();
        if std::mem::replace(&mut self.told, now) != now {
            for program in self.programs.iter_mut() {
                program.family.set_time(now);
            }
        }
    }

    /// Keeps the clock still by waking the alarm's task. The runtime then has a task to run, so it
    /// looks at its sockets and leaves the clock alone.
    fn hold_clock(&self, alarm_at: Instant) {
        if let Some(alarm) = &self.alarm {
            alarm.send_replace(alarm_at);
        }
    }

    fn next_timer(&self) -> Instant {
        let timers = self.programs.iter().filter_map(|it| it.family.next_timer());
        let wait = timers.min().map(|due| due.saturating_sub(self.now()));
        Instant::now() + wait.unwrap_or(LONGEST_JUMP).min(LONGEST_JUMP)
    }

    /// Returns the state of all programs, and ends each program that cannot be held.
    fn look(&mut self) -> State {
        let now = self.now();
        let mut state = State::Still;
        self.programs.retain_mut(|program| {
            let found = program.look(now, self.patience);
            state = state.max(*found.as_ref().unwrap_or(&State::Working));
            let ending = found.as_ref().err().cloned().map(Err);
            if let Some(ending) = ending.or(program.family.exit().map(Ok))
                && let Some(tell) = program.ending.take()
            {
                let _ = tell.send(ending);
            }
            found.is_ok()
        });
        state
    }
}

impl Program {
    fn look(&mut self, now: Duration, patience: Duration) -> Result<State, Trouble> {
        let state = (self.family.look(now)).map_err(|error| Trouble::Kernel(error.to_string()))?;
        if state != State::Working {
            self.cpu_at_wait = self.family.cpu_time();
        }
        let non_go = self.family.busy_non_go_process();
        if non_go.is_none() {
            self.non_go_busy_since = None;
        }
        if let Some(name) = non_go {
            let since = self
                .non_go_busy_since
                .get_or_insert_with(time::Instant::now);
            if since.elapsed() > patience / 2 {
                return Err(Trouble::NotGo(name));
            }
        }
        let unbroken = self.family.cpu_time().saturating_sub(self.cpu_at_wait);
        let limits = [
            (unbroken, patience),
            (self.work(), patience * PATIENCE_FACTOR_WITH_REPLIES),
        ];
        match limits.into_iter().find(|(work, limit)| work > limit) {
            Some((_, limit)) => Err(Trouble::Spins(limit)),
            None => Ok(state),
        }
    }

    /// The CPU time used since all programs were last idle. Unlike real time, it does not depend on
    /// how busy the machine is.
    fn work(&self) -> Duration {
        self.family.cpu_time().saturating_sub(self.cpu_at_rest)
    }

    /// Returns how far the clock must now advance, because the program may be busy-waiting for a
    /// time.
    fn due_advance(&mut self, patience: Duration) -> Option<Duration> {
        let owed = self.work().checked_sub(patience / 10 + self.given)?;
        let advance = Duration::from_millis(owed.as_millis() as u64);
        if advance < SMALLEST_ADVANCE {
            return None;
        }
        self.given += advance;
        Some(advance)
    }
}
