//! Takes the place of `family` on a machine that cannot step a clock.

use std::{
    io,
    process::{Child, ExitStatus},
    time::Duration,
};

use crate::{Trouble, pace::State};

pub(crate) enum Family {}

pub(crate) fn try_on_a_shell() -> Result<(), Trouble> {
    Err(Trouble::Platform)
}

impl Family {
    pub(crate) fn adopt(mut child: Child) -> io::Result<Self> {
        child.kill()?;
        child.wait()?;
        Err(io::Error::other(Trouble::Platform))
    }

    pub(crate) fn look(&mut self, _now: Duration) -> io::Result<State> {
        match *self {}
    }

    pub(crate) fn set_time(&mut self, _now: Duration) {
        match *self {}
    }

    pub(crate) fn catch_up(&mut self, _now: Duration) -> bool {
        match *self {}
    }

    pub(crate) fn next_timer(&self) -> Option<Duration> {
        match *self {}
    }

    pub(crate) fn cpu_time(&self) -> Duration {
        match *self {}
    }

    pub(crate) fn busy_non_go_process(&self) -> Option<String> {
        match *self {}
    }

    pub(crate) fn exit(&self) -> Option<ExitStatus> {
        match *self {}
    }
}
