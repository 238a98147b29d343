//! Lowering the desired capacity without losing a machine.
//!
//! `SetDesiredCapacity` has no precondition. If a launch succeeds just before it, the group has
//! too many instances and AWS ends one of its own choosing, most likely an old and busy one. So
//! the instances in service are protected from scale-in until a read shows the new size with no
//! excess; if it shows one, the size is put back.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use nodelab_provider_api::{Applied, Error, ErrorKind, Result};
use tokio::time::{Instant, sleep};

use crate::{
    api::{Api, Asg, AutoScaling, Member},
    lock,
};

/// Each group's loan is locked for the whole of a decrease, and outlives one that is cut short.
#[derive(Default)]
pub(super) struct Shrinker(Mutex<BTreeMap<String, Arc<tokio::sync::Mutex<Loan>>>>);

/// The protection that we have put on a group's instances and must take off again.
#[derive(Default)]
struct Loan {
    protected: BTreeSet<String>,
    /// A lagging read may still show these as protected, as if by their owner.
    released: BTreeMap<String, Instant>,
    lowered_to: Option<u32>,
    /// The size before a resize of ours that no read has shown yet, and when that was sent.
    unseen_resize: Option<(u32, Instant)>,
}

impl Shrinker {
    pub(super) fn retain(&self, exists: impl Fn(&str) -> bool) {
        lock(&self.0).retain(|name, _| exists(name));
    }

    /// The loan of a group that has one and is not in the middle of a decrease.
    fn idle_loan(&self, api: &Api, asg: &Asg) -> Option<tokio::sync::OwnedMutexGuard<Loan>> {
        let mut loan = lock(&self.0)
            .get(&asg.name)?
            .clone()
            .try_lock_owned()
            .ok()?;
        loan.observe(api, asg);
        Some(loan)
    }

    /// Whether this description is older than a resize of ours.
    pub(super) fn awaits_resize(&self, api: &Api, asg: &Asg) -> bool {
        self.idle_loan(api, asg)
            .is_some_and(|loan| loan.unseen_resize.is_some())
    }

    /// Takes off the protection that an earlier decrease could not.
    pub(super) async fn finish(&self, api: &Api, asg: &Asg) {
        if let Some(mut loan) = self.idle_loan(api, asg) {
            loan.release(api, asg).await;
        }
    }

    pub(super) async fn lower(&self, api: &Api, asg: &Asg, desired: u32) -> Result<()> {
        let loan = lock(&self.0).entry(asg.name.clone()).or_default().clone();
        let mut decrease = Decrease {
            api,
            loan: &mut *loan.lock().await,
            latest: asg.clone(),
        };
        let outcome = decrease.run(desired).await;
        decrease.loan.release(api, &decrease.latest).await;
        outcome
    }
}

impl Loan {
    fn observe(&mut self, api: &Api, asg: &Asg) {
        let lag = api.session.calls.tuning().read_lag;
        self.unseen_resize
            .take_if(|(before, at)| asg.desired != *before || at.elapsed() >= lag);
        self.released.retain(|_, at| at.elapsed() < lag);
        for member in asg.members.iter().filter(|member| !member.is_protected) {
            self.released.remove(&member.id);
        }
    }

    /// The instances that scale-in could take, were it not for us.
    fn exposed(&self, asg: &Asg) -> Vec<String> {
        let is_ours = |id| self.protected.contains(id) || self.released.contains_key(id);
        let candidates = asg
            .members
            .iter()
            .filter(|member| member.is_protectable && member.state.counts_toward_target());
        candidates
            .filter(|member| !member.is_protected || is_ours(&member.id))
            .map(|member| member.id.clone())
            .collect()
    }

    async fn release(&mut self, api: &Api, asg: &Asg) {
        let has_excess = self.lowered_to == Some(asg.desired) && asg.filled() > asg.desired;
        if self.protected.is_empty() || self.unseen_resize.is_some() || has_excess {
            return;
        }
        let ours: Vec<&Member> = asg
            .members
            .iter()
            .filter(|member| self.protected.contains(&member.id))
            .collect();
        self.protected = ours.iter().map(|member| member.id.clone()).collect();
        let ids: Vec<_> = ours
            .iter()
            .filter(|member| member.is_protectable)
            .map(|member| member.id.clone())
            .collect();
        for batch in ids.chunks(AutoScaling::PROTECTION_BATCH) {
            if let Err(error) = api
                .autoscaling
                .set_protection(&asg.name, batch, false)
                .await
            {
                return tracing::warn!(group = asg.name, %error, "scale-in protection stays on until a later refresh");
            }
            for id in batch {
                self.protected.remove(id);
                self.released.insert(id.clone(), Instant::now());
            }
        }
    }
}

struct Decrease<'a> {
    api: &'a Api,
    loan: &'a mut Loan,
    latest: Asg,
}

impl Decrease<'_> {
    async fn run(&mut self, desired: u32) -> Result<()> {
        let before = self.latest.desired;
        self.protect(desired)
            .await
            .map_err(|error| error.with_applied(Applied::No))?;
        self.loan.lowered_to = Some(desired);
        let lowered = self.resize(desired).await;
        if self.latest.desired != desired || self.latest.filled() <= desired {
            return lowered;
        }
        // The caller starts again, and cancels only what is still missing.
        match self.resize(before).await {
            Err(error) if self.latest.desired == desired => {
                tracing::warn!(group = self.latest.name, %error, "AWS will end an instance that launched during a decrease");
                Ok(())
            }
            _ => Err(self.changed()),
        }
    }

    async fn protect(&mut self, desired: u32) -> Result<()> {
        let (before, exposed) = (self.latest.desired, self.loan.exposed(&self.latest));
        if exposed.is_empty() {
            return Ok(());
        }
        for batch in exposed.chunks(AutoScaling::PROTECTION_BATCH) {
            // Noted first, in case the reply never comes.
            let earlier = self.loan.protected.clone();
            self.loan.protected.extend(batch.iter().cloned());
            let outcome = self
                .api
                .autoscaling
                .set_protection(&self.latest.name, batch, true)
                .await;
            if outcome
                .as_ref()
                .is_err_and(|error| error.applied() == Applied::No)
            {
                self.loan.protected = earlier;
            }
            outcome?;
        }
        self.look().await?;
        let is_covered = self
            .loan
            .exposed(&self.latest)
            .iter()
            .all(|id| self.loan.protected.contains(id));
        if self.latest.desired == before && self.latest.filled() <= desired && is_covered {
            Ok(())
        } else {
            Err(self.changed())
        }
    }

    /// Sets the size, and reads the group until that shows or can no longer be expected to.
    async fn resize(&mut self, desired: u32) -> Result<()> {
        let (tuning, sent_at) = (self.api.session.calls.tuning(), Instant::now());
        self.loan.unseen_resize = Some((self.latest.desired, sent_at));
        let outcome = self
            .api
            .autoscaling
            .set_desired(&self.latest.name, desired)
            .await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.applied() == Applied::No)
        {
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
        Error::new(
            ErrorKind::Conflict,
            format!(
                "group {} changed while its target was being lowered",
                self.latest.name
            ),
        )
    }
}
