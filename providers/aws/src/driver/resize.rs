//! Setting the desired capacity without losing a machine.
//!
//! `SetDesiredCapacity` is absolute. If instances have launched that our read did not show, the
//! group is left with too many and AWS ends one of its own choosing, most likely an old and busy
//! one. Two things prevent that. A request that honours the cooldown is refused if the group has
//! launched anything of late, which makes it a precondition. Where that cannot be had, the
//! instances in service are protected from scale-in until a read shows the new size with no excess.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use nodelab_provider_api::{Applied, Condition, Error, ErrorKind, Result};
use tokio::{
    sync::OwnedMutexGuard,
    time::{Instant, sleep},
};

use super::loan::Loan;
use crate::{
    api::{Api, Asg},
    lock,
};

/// Reads count as fresh if one of this many, a backoff apart, shows a tag that was just written.
const FRESH_LOOKS: u32 = 4;

/// The loan of each group. A loan is locked for the whole of a resize, and outlives a resize that is
/// cut short.
#[derive(Default)]
pub(super) struct Resizer(Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Loan>>>>);

impl Resizer {
    pub(super) fn retain(&self, exists: impl Fn(&str) -> bool) {
        lock(&self.0).retain(|name, _| exists(name));
    }

    fn loan(&self, asg: &Asg) -> Arc<tokio::sync::Mutex<Loan>> {
        lock(&self.0).entry(asg.name.clone()).or_default().clone()
    }

    /// The loan of a group that is not in the middle of a resize.
    fn idle_loan(&self, api: &Api, asg: &Asg) -> Option<OwnedMutexGuard<Loan>> {
        let mut loan = self.loan(asg).try_lock_owned().ok()?;
        loan.observe(api, asg);
        Some(loan)
    }

    /// Whether this description is older than a resize of ours.
    pub(super) fn awaits_resize(&self, api: &Api, asg: &Asg) -> bool {
        self.idle_loan(api, asg)
            .is_some_and(|loan| loan.unseen_resize.is_some())
    }

    /// For a refresh: lifts the protection that an earlier resize left, here or in a process that
    /// is gone.
    pub(super) async fn tidy(&self, api: &Api, asg: &Asg) {
        if let Some(mut loan) = self.idle_loan(api, asg) {
            if loan.is_abandoned(api) {
                loan.adopt(asg);
            }
            loan.release(api, asg).await;
        }
    }

    /// For a write, which makes the group ours: lifts at once what another process left. Returns
    /// whether there was any.
    pub(super) async fn take_over(&self, api: &Api, asg: &Asg) -> bool {
        let Some(mut loan) = self.idle_loan(api, asg).filter(|loan| !loan.is_open()) else {
            return false;
        };
        loan.adopt(asg);
        let was_left = loan.is_open();
        Condition::waived(loan.release(api, asg)).await;
        was_left
    }

    pub(super) async fn set(&self, api: &Api, asg: &Asg, desired: u32) -> Result<()> {
        let mut resize = Resize {
            api,
            loan: self.loan(asg).lock_owned().await,
            latest: asg.clone(),
            before: asg.desired,
        };
        let outcome = match desired > asg.desired {
            true => resize.raise(desired).await,
            false => resize.lower(desired).await,
        };
        Condition::waived(resize.loan.release(api, &resize.latest)).await;
        outcome
    }
}

struct Resize<'a> {
    api: &'a Api,
    loan: OwnedMutexGuard<Loan>,
    latest: Asg,
    before: u32,
}

/// Marks an error as not applied. Protection only prepares a resize, so whatever became of it, the size
/// was not set.
fn not_applied(error: Error) -> Error {
    error.with_applied(Applied::No)
}

impl Resize<'_> {
    /// Raises the desired capacity. The risk is that a lagging read hides someone else's larger increase.
    async fn raise(&mut self, desired: u32) -> Result<()> {
        let autoscaling = &self.api.autoscaling;
        let name = self.latest.name.clone();
        // Protection would hold up a rebalance or a refresh that is replacing instances.
        let is_surging = self.latest.filled() > self.before;
        if desired >= self.latest.bounds.max
            || is_surging
            || self.loan.exposed(&self.latest).is_empty()
        {
            return autoscaling.set_desired(&name, desired).await;
        }
        if self.has_cooldown() && autoscaling.set_desired_if_quiet(&name, desired).await? {
            return Ok(());
        }
        if let Err(error) = self.loan.lend(self.api, &self.latest, desired).await {
            match error.kind() {
                // These errors may persist, and pods are waiting, so grow anyway.
                ErrorKind::PermissionDenied | ErrorKind::Configuration | ErrorKind::Throttled => {
                    tracing::warn!(group = name, %error, "growing without scale-in protection");
                }
                _ if error.kind().is_transient() || Condition::was_unmet(&error) => {
                    return Err(not_applied(error));
                }
                _ => return Err(self.changed()),
            }
        }
        self.look().await.map_err(not_applied)?;
        if self.latest.desired != self.before {
            return Err(self.changed());
        }
        self.send(desired, false).await.map(drop)
    }

    /// Lowers the desired capacity. The risk is that a launch being cancelled succeeds after all.
    async fn lower(&mut self, desired: u32) -> Result<()> {
        let is_fresh = self.prepare_to_lower(desired).await.map_err(not_applied)?;
        if self.has_cooldown() {
            if self.send(desired, true).await? {
                return Ok(());
            }
            self.look().await.map_err(not_applied)?;
            self.check_unfilled(desired).await.map_err(not_applied)?;
        }
        if !is_fresh {
            let why = format!(
                "group {}: reads lag, and may hide instances that have just launched",
                self.latest.name
            );
            return Err(Error::new(ErrorKind::Timeout, why));
        }
        let lowered = self.send(desired, false).await.map(drop);
        if self.latest.desired != desired || self.latest.filled() <= desired {
            return lowered;
        }
        // The caller starts again, and cancels only what is still missing.
        match Condition::waived(self.send(self.before, false)).await {
            Err(error) if self.latest.desired == desired => {
                tracing::warn!(group = self.latest.name, %error, "AWS will end an instance that launched during a decrease");
                Ok(())
            }
            _ => Err(self.changed()),
        }
    }

    /// Protects the instances and checks that the places to cancel are still empty. Returns whether
    /// reads are fresh.
    async fn prepare_to_lower(&mut self, desired: u32) -> Result<bool> {
        self.loan.lend(self.api, &self.latest, desired).await?;
        for looks in 0..FRESH_LOOKS {
            if looks > 0 {
                sleep(self.api.session.calls.tuning().backoff).await;
            }
            self.look().await?;
            if self.loan.shows_in(&self.latest) {
                break;
            }
        }
        self.check_unfilled(desired).await?;
        Ok(self.loan.shows_in(&self.latest))
    }

    async fn check_unfilled(&self, desired: u32) -> Result<()> {
        let asg = &self.latest;
        let arriving = self.api.autoscaling.unlisted_launches(asg).await?;
        let has_room = asg.filled() + arriving <= desired;
        match asg.desired == self.before && has_room && self.loan.covers(asg) {
            true => Ok(()),
            false => Err(self.changed()),
        }
    }

    /// Whether the cooldown is long enough to rely on. A shorter one could end before a lagging read
    /// shows the launch that began it.
    fn has_cooldown(&self) -> bool {
        self.latest.cooldown >= self.api.session.calls.tuning().read_lag
    }

    /// Sets the size, and reads the group until that shows or can no longer be expected to.
    /// Returns false if the group had to be quiet and was not.
    async fn send(&mut self, desired: u32, if_quiet: bool) -> Result<bool> {
        let autoscaling = &self.api.autoscaling;
        let name = &self.latest.name;
        let tuning = self.api.session.calls.tuning();
        self.loan.unseen_resize = Some((self.latest.desired, Instant::now()));
        let outcome = match if_quiet {
            true => autoscaling.set_desired_if_quiet(name, desired).await,
            false => autoscaling.set_desired(name, desired).await.map(|()| true),
        };
        let is_refused = |error: &Error| error.applied() == Applied::No;
        if outcome.as_ref().map_or_else(is_refused, |was_set| !was_set) {
            self.loan.unseen_resize = None;
            return outcome;
        }
        let mut wait = tuning.backoff;
        while self.look().await.is_ok() && self.loan.unseen_resize.is_some() {
            sleep(wait).await;
            wait = (wait * 2).min(tuning.backoff * 8);
        }
        outcome
    }

    async fn look(&mut self) -> Result<()> {
        self.latest = self.api.autoscaling.group(&self.latest.name).await?;
        self.loan.observe(self.api, &self.latest);
        Ok(())
    }

    fn changed(&self) -> Error {
        let why = format!(
            "group {} changed or was launching while its size was being set",
            self.latest.name
        );
        Error::new(ErrorKind::Conflict, why)
    }
}
