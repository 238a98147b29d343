//! Waiting for a read that a write can be built on.

use tokio::time::{Instant, timeout_at};

use super::{Driver, group::Group, writes::State};
use crate::{Applied, ErrorKind, Result};

/// What a write is about to do, which decides how reliable the read before it must be.
#[derive(Clone, Copy)]
pub(super) enum Intent {
    Grow(u32),
    /// Lower the target by places that have no instance.
    Cancel,
    /// End instances by name.
    End,
}

impl<D: Driver> Group<D> {
    /// Reads the group until it shows our last write and agrees with itself and with earlier reads.
    pub(super) async fn settled_state(&self, intent: Intent) -> Result<State<D>> {
        if self.view().disowned {
            return Err(self.error(ErrorKind::NotFound, "discovery no longer finds it"));
        }
        let calls = &self.backend.calls;
        let mut doubt = "the cloud did not answer".to_owned();
        let began = Instant::now();
        let settle = async {
            let mut looks = 0;
            loop {
                calls.ready_to_write().await?;
                let state = self.read().await?;
                // A caller that has gone away may have lost its Lease, so its write must not be sent.
                if calls.is_abandoned() {
                    return Err(self.error(
                        ErrorKind::Refused,
                        "the caller went away before the write was sent",
                    ));
                }
                match self.doubt(intent, looks) {
                    Some(why) => doubt = why,
                    None => return Ok(state),
                }
                // A lagging read catches up, but a false read may never be corrected, so give up early.
                if self.is_impossible() && began.elapsed() >= calls.tuning().request_timeout {
                    return Err(self.error(ErrorKind::Timeout, &doubt));
                }
                calls.back_off(looks.min(3)).await;
                looks += 1;
            }
        };
        let settled = timeout_at(calls.write_deadline(), settle).await;
        settled.unwrap_or_else(|_| {
            let why = format!("no read showed it at rest in time; {doubt}");
            Err(self.error(ErrorKind::Timeout, &why))
        })
    }

    fn is_impossible(&self) -> bool {
        let view = self.view();
        let state = view.state();
        view.signs.impossible_size.is_some() || (state.target == 0 && state.surplus() > 1)
    }

    /// Returns why this write cannot be based on the latest read, or `None` if it can.
    fn doubt(&self, intent: Intent, looks: u32) -> Option<String> {
        let view = self.view();
        let lag = self.backend.calls.tuning().read_lag;
        let state = view.state();
        let signs = &view.signs;
        if let Some(size) = signs.impossible_size {
            let machines = state.filled();
            return Some(format!(
                "the cloud gives its size as {size} and lists {machines} machines"
            ));
        }
        if signs.was_just_emptied(lag) {
            return Some("all the machines that it listed a moment ago are missing".into());
        }
        if !view.is_settled() || signs.has_just_fallen {
            return Some("an earlier change may still be under way".into());
        }
        // A surge, as when zones are rebalanced, must not keep a group from growing.
        let spares_all = |count| looks > 1 && state.target > 0 && count >= state.surplus();
        // No group surges from a size of 0, so that size may be false however long it lasts.
        let is_true_surge =
            |count| signs.has_lasting_surge(lag) && (state.target > 0 || count >= state.surplus());
        match intent {
            Intent::Cancel if state.unfilled() > 0 && signs.has_lost_machines(lag) => {
                Some("machines that it listed a moment ago are missing".into())
            }
            _ if state.surplus() == 0 => None,
            Intent::Grow(count) if spares_all(count) || is_true_surge(count) => None,
            _ => Some(format!(
                "it has {} machines for a size of {}, so the cloud would choose which to end",
                state.filled(),
                state.target
            )),
        }
    }

    pub(super) async fn read(&self) -> Result<State<D>> {
        let order = self.backend.next_order();
        let state = self
            .backend
            .driver
            .read(&self.state())
            .await
            .map_err(|error| error.with_applied(Applied::No))?;
        let mut view = self.view();
        view.observe(state, order, self.backend.calls.tuning().read_lag);
        Ok(view.state().clone())
    }
}
