//! Scale-in protection that we put on a group's instances for the length of one resize.
//!
//! This temporary protection is called a loan. AWS does not say who protected an instance, so the loan
//! is first written into the group's tags. From those, the next process can tell it from the owner's
//! protection and lift it.

use std::collections::{BTreeMap, BTreeSet};

use nodelab_provider_api::{Applied, Error, ErrorKind, Result};
use tokio::time::Instant;

use crate::api::{Api, Asg, AutoScaling};

/// Holds the size that is about to be set, and a number that tells one loan from the next. The
/// tags that add `-1`, `-2` and so on hold the ends of the instances' ids.
pub(crate) const LOAN_TAG: &str = "nodelab-protection";
const ID_END: usize = 6;
/// A tag's value has at most 256 characters.
const IDS_A_TAG: usize = 256 / ID_END;
const MOST_TAGS: usize = 50;

#[derive(Default)]
pub(super) struct Loan {
    /// The loan's tags that the group has, or may have if a reply was lost.
    tags: BTreeMap<String, String>,
    protected: BTreeSet<String>,
    /// The instances and loans that we are done with, while a lagging read may still show them.
    released: BTreeMap<String, Instant>,
    /// The size before a resize of ours that no read has shown yet, and when that was sent.
    pub(super) unseen_resize: Option<(u32, Instant)>,
    /// Another process's loan, and when we first saw it.
    foreign_loan: Option<(String, Instant)>,
    /// When lifting the protection last failed.
    failed_at: Option<Instant>,
}

fn id_end(id: &str) -> String {
    let end = id.get(id.len().saturating_sub(ID_END)..).unwrap_or(id);
    format!("{end:_>ID_END$}")
}

fn loan_tags(asg: &Asg) -> impl Iterator<Item = (&String, &String)> {
    asg.tags.iter().filter(|(key, _)| key.starts_with(LOAN_TAG))
}

impl Loan {
    pub(super) fn observe(&mut self, api: &Api, asg: &Asg) {
        let lag = api.session.calls.tuning().read_lag;
        self.unseen_resize
            .take_if(|(before, at)| asg.desired != *before || at.elapsed() >= lag);
        self.released.retain(|_, at| at.elapsed() < lag);
        let theirs = (asg.tags.get(LOAN_TAG))
            .filter(|note| self.tags.is_empty() && !self.released.contains_key(*note));
        if theirs != self.foreign_loan.as_ref().map(|(note, _)| note) {
            self.foreign_loan = theirs.map(|note| (note.clone(), Instant::now()));
        }
    }

    pub(super) fn is_open(&self) -> bool {
        !self.tags.is_empty()
    }

    /// Whether this description is at least as new as the loan.
    pub(super) fn shows_in(&self, asg: &Asg) -> bool {
        asg.tags.get(LOAN_TAG) == self.tags.get(LOAN_TAG)
    }

    /// Whether another process's loan has stood for longer than any resize takes.
    pub(super) fn is_abandoned(&self, api: &Api) -> bool {
        let tuning = api.session.calls.tuning();
        let longest = tuning.read_lag + tuning.request_timeout;
        (self.foreign_loan.as_ref()).is_some_and(|(_, since)| since.elapsed() >= longest)
    }

    /// Makes another process's loan ours to lift.
    pub(super) fn adopt(&mut self, asg: &Asg) {
        if self.foreign_loan.take().is_none() {
            return;
        }
        self.tags = (loan_tags(asg).map(|(key, value)| (key.clone(), value.clone()))).collect();
        let lists = self.tags.iter().filter(|(key, _)| *key != LOAN_TAG);
        let ends: BTreeSet<_> = lists
            .flat_map(|(_, list)| list.as_bytes().chunks(ID_END))
            .collect();
        let ids = asg.members.iter().map(|member| &member.id);
        (self.protected).extend(
            ids.filter(|id| ends.contains(id_end(id).as_bytes()))
                .cloned(),
        );
    }

    /// Returns the instances that scale-in could end without our protection.
    pub(super) fn exposed(&self, asg: &Asg) -> Vec<String> {
        let is_ours = |id| self.protected.contains(id) || self.released.contains_key(id);
        (asg.members.iter())
            .filter(|member| member.is_protectable && member.state.counts_toward_target())
            .filter(|member| !member.is_protected || is_ours(&member.id))
            .map(|member| member.id.clone())
            .collect()
    }

    pub(super) fn covers(&self, asg: &Asg) -> bool {
        (self.exposed(asg).iter()).all(|id| self.protected.contains(id))
    }

    /// Protects every exposed instance before the size is set to `desired`.
    pub(super) async fn lend(&mut self, api: &Api, asg: &Asg, desired: u32) -> Result<()> {
        let exposed = self.exposed(asg);
        let all: BTreeSet<_> = self.protected.iter().chain(&exposed).collect();
        let ends: Vec<_> = all.into_iter().map(|id| id_end(id)).collect();
        let note = format!("{desired} {:08x}", api.session.calls.random_id() as u32);
        let lists = ends.chunks(IDS_A_TAG).zip(1..);
        let tags: BTreeMap<_, _> = lists
            .map(|(list, number)| (format!("{LOAN_TAG}-{number}"), list.concat()))
            .chain([(LOAN_TAG.to_owned(), note)])
            .collect();
        if asg.tags.len() - loan_tags(asg).count() + tags.len() > MOST_TAGS {
            let why = format!(
                "group {}: it has no room for the {} tags that would record its protection",
                asg.name,
                tags.len()
            );
            return Err(Error::new(ErrorKind::Configuration, why));
        }
        // Record each step unless it certainly failed, as its reply may be lost.
        let may_have_landed = |outcome: &Result<()>| {
            !(outcome.as_ref()).is_err_and(|error| error.applied() == Applied::No)
        };
        let outcome = api.autoscaling.set_tags(&asg.name, &tags).await;
        if may_have_landed(&outcome) {
            self.tags.extend(tags);
        }
        outcome?;
        for batch in exposed.chunks(AutoScaling::PROTECTION_BATCH) {
            let earlier = self.protected.clone();
            self.protected.extend(batch.iter().cloned());
            let outcome = api.autoscaling.set_protection(&asg.name, batch, true).await;
            if !may_have_landed(&outcome) {
                self.protected = earlier;
            }
            outcome?;
        }
        Ok(())
    }

    /// Lifts the protection, unless AWS would then choose an instance to end for our resize.
    /// What cannot be lifted now is left for a later refresh.
    pub(super) async fn release(&mut self, api: &Api, asg: &Asg) {
        // Tags alone do no harm, so they are not worth hammering a failing API for.
        let lag = api.session.calls.tuning().read_lag;
        let can_wait =
            self.protected.is_empty() && self.failed_at.is_some_and(|at| at.elapsed() < lag);
        if self.is_open()
            && self.unseen_resize.is_none()
            && !can_wait
            && let Err(error) = self.try_release(api, asg).await
        {
            self.failed_at = Some(Instant::now());
            tracing::warn!(group = asg.name, %error, "scale-in protection stays on until a later refresh");
        }
    }

    async fn try_release(&mut self, api: &Api, asg: &Asg) -> Result<()> {
        let size = (self.tags.get(LOAN_TAG)).and_then(|note| note.split(' ').next()?.parse().ok());
        if size == Some(asg.desired) && !self.protected.is_empty() {
            if asg.filled() > asg.desired && asg.is_all_protected() {
                self.unseen_resize = Some((asg.desired, Instant::now()));
                return api.autoscaling.set_desired(&asg.name, asg.filled()).await;
            }
            let arriving = api.autoscaling.unlisted_launches(asg).await?;
            if asg.filled() + arriving > asg.desired {
                return Ok(());
            }
        }
        let ours: Vec<_> = (asg.members.iter())
            .filter(|member| member.is_protectable && self.protected.contains(&member.id))
            .map(|member| member.id.clone())
            .collect();
        for batch in ours.chunks(AutoScaling::PROTECTION_BATCH) {
            (api.autoscaling.set_protection(&asg.name, batch, false)).await?;
            for id in batch {
                self.protected.remove(id);
                self.released.insert(id.clone(), Instant::now());
            }
        }
        self.protected.clear();
        (api.autoscaling.delete_tags(&asg.name, self.tags.keys())).await?;
        let note = std::mem::take(&mut self.tags).remove(LOAN_TAG);
        (self.released).extend(note.map(|note| (note, Instant::now())));
        Ok(())
    }
}
