//! The notices that the cloud sends about its instances. Each is kept until a client has handled it.

use std::time::Duration;

use super::{Serial, Task, World};
use crate::{
    Phase,
    ledger::{Cause, Event},
};

const NOTICES_KEPT: usize = 10_000;

/// One message about one instance.
#[derive(Clone, Debug)]
#[cfg_attr(
    not(feature = "aws"),
    expect(dead_code, reason = "only AWS has a queue")
)]
pub(crate) struct Notice {
    /// Unique in the world.
    pub(crate) number: u64,
    pub(crate) at: Duration,
    pub(crate) instance: String,
    pub(crate) zone: String,
    pub(crate) news: News,
    /// A client that has received it has until then to delete it.
    pub(crate) hidden_until: Duration,
}

/// What a notice says.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum News {
    /// The instance is taken back at that time.
    Interruption(Duration),
    /// The instance is at a higher risk of being taken back.
    Advice,
    /// It is powered off at that time.
    Maintenance(Duration),
    /// It has entered this phase.
    Entered(Phase),
}

impl News {
    fn deadline(self) -> Option<Duration> {
        match self {
            Self::Interruption(at) | Self::Maintenance(at) => Some(at),
            Self::Advice | Self::Entered(_) => None,
        }
    }
}

impl World {
    /// Gives notice of what is to happen to an instance, and schedules it.
    pub(super) fn warn(&mut self, serial: Serial, news: News, cause: &Cause) {
        let Some(instance) = self.fleet.instance_mut(serial) else {
            return;
        };
        instance.warning = Some(news);
        let event = Event::Notice {
            group: instance.group.clone(),
            node_name: instance.identity.node_name.clone(),
            due_ms: (news.deadline()).map(|at| at.as_millis().try_into().unwrap_or(u64::MAX)),
        };
        self.record(event);
        self.post(serial, news);
        if !matches!(news, News::Maintenance(_)) {
            self.replace_ahead(serial, cause);
        }
        if let Some(at) = news.deadline() {
            self.schedule(at - self.now, Task::CarryOutNotice(serial, cause.clone()));
        }
    }

    pub(super) fn post(&mut self, serial: Serial, news: News) {
        let Some(instance) = self.fleet.instance(serial) else {
            return;
        };
        let notice = Notice {
            number: self.ledger.next_seq(),
            at: self.now,
            instance: instance.name().into(),
            zone: instance.zone.clone(),
            news,
            hidden_until: Duration::ZERO,
        };
        if self.notices.len() == NOTICES_KEPT {
            self.notices.pop_front();
        }
        self.notices.push_back(notice);
    }

    pub(super) fn carry_out_notice(&mut self, serial: Serial, cause: &Cause) {
        let running = (self.fleet.instance(serial)).filter(|it| it.phase == Phase::Running);
        match running.and_then(|it| it.warning) {
            Some(News::Interruption(_)) => self.preempt(serial, cause),
            Some(News::Maintenance(_)) => self.stop(serial, cause),
            _ => {}
        }
    }
}
