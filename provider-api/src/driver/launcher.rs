//! A cloud's calls for machines without groups, as a `Catalogue`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use tokio::time::Instant;

use super::Calls;
use crate::{
    Applied, Catalogue, Deletion, Error, ErrorKind, InstanceId, InstanceState, Launch,
    LaunchFailure, LaunchRequest, Machine, Offering, Removed, Result,
};

const LONGEST_TOKEN: usize = 64;

/// One cloud's API, as [`Launcher`] needs it.
#[async_trait]
pub trait CatalogueDriver: Send + Sync + 'static {
    /// Returns everything that can be launched, in any order.
    async fn offerings(&self) -> Result<Vec<Offering>>;

    /// Lists the machines of this cluster's pools.
    async fn list(&self) -> Result<MachineListing>;

    /// Sends a request that has been checked, under its token, through
    /// [`Calls::idempotent_write`].
    async fn launch(&self, request: &LaunchRequest) -> Result<Launch>;

    /// Ends these machines, which all belong to this cluster's pools. Returns one outcome for each.
    async fn terminate(&self, machines: &[Machine]) -> Vec<Result<()>>;
}

/// The machines that the cloud showed.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MachineListing {
    /// The machines that exist.
    pub machines: Vec<Machine>,
    /// The ids of the machines that the cloud says have ended, if it remembers any.
    pub ended: Vec<InstanceId>,
}

/// Implements [`Catalogue`] on top of a [`CatalogueDriver`], and enforces the contract's rules.
pub struct Launcher<D> {
    driver: D,
    calls: Calls,
    offered: tokio::sync::Mutex<Option<Offered>>,
    /// Held while listing, so that a slow list cannot overwrite a newer one.
    listing: tokio::sync::Mutex<()>,
    known: Mutex<Known>,
}

struct Offered {
    offerings: Arc<[Offering]>,
    due_at: Instant,
}

/// The last listing, and what reads may not show yet.
#[derive(Default)]
struct Known {
    machines: BTreeMap<InstanceId, Machine>,
    /// When each recent machine was launched, or first listed.
    launched: BTreeMap<InstanceId, Instant>,
    terminated: BTreeMap<InstanceId, Instant>,
    ended: BTreeSet<InstanceId>,
}

impl Known {
    /// Merges a listing into what is known. `is_lagging` says whether the listing may lack a write made
    /// at that time.
    fn take_in(&mut self, listing: MachineListing, is_lagging: impl Fn(Instant) -> bool) {
        self.ended = listing.ended.into_iter().collect();
        self.launched
            .retain(|id, at| is_lagging(*at) && !self.ended.contains(id));
        let listed: Vec<_> = by_id(listing.machines).collect();
        // The next listing may be older than this one, and lack what this is the first to show.
        let new = listed
            .iter()
            .filter(|(id, _)| !self.machines.contains_key(id));
        self.launched
            .extend(new.map(|(id, _)| (id.clone(), Instant::now())));
        self.machines.retain(|id, _| self.launched.contains_key(id));
        self.machines.extend(listed);
        // A machine never comes back, so one that is still listed stays marked.
        self.terminated
            .retain(|id, at| is_lagging(*at) || self.machines.contains_key(id));
    }

    fn is_leaving(&self, id: &InstanceId) -> bool {
        let is_deleting = |machine: &Machine| machine.instance.state == InstanceState::Deleting;
        self.terminated.contains_key(id)
            || self.ended.contains(id)
            || self.machines.get(id).is_some_and(is_deleting)
    }

    fn shown(&self) -> Vec<Machine> {
        let show = |(id, machine): (&InstanceId, &Machine)| {
            let mut machine = machine.clone();
            if self.terminated.contains_key(id) {
                machine.instance.state = InstanceState::Deleting;
            }
            machine
        };
        self.machines.iter().map(show).collect()
    }
}

fn by_id(machines: Vec<Machine>) -> impl Iterator<Item = (InstanceId, Machine)> {
    (machines.into_iter()).filter_map(|machine| Some((machine.instance.id.clone()?, machine)))
}

impl<D: CatalogueDriver> Launcher<D> {
    /// Wraps a driver. `calls` must be the [`Calls`] that the driver sends its requests through.
    pub fn new(driver: D, calls: Calls) -> Self {
        Self {
            driver,
            calls,
            offered: tokio::sync::Mutex::default(),
            listing: tokio::sync::Mutex::default(),
            known: Mutex::default(),
        }
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn list(&self) -> Result<()> {
        let _alone = self.listing.lock().await;
        let began = Instant::now();
        let lag = self.calls.tuning().read_lag;
        let listing = self.driver.list().await?;
        self.known().take_in(listing, |written| {
            began.saturating_duration_since(written) <= lag
        });
        Ok(())
    }

    /// Runs a write ahead of background reads. One that runs out of time may have landed.
    async fn write<T>(&self, what: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let caller = Arc::new(());
        let limit = self.calls.tuning().call_timeout;
        let work = (self.calls).as_write(Instant::now() + limit, Arc::downgrade(&caller), work);
        let outcome = self.calls.in_time(what, async { Ok(work.await) }).await;
        outcome.map_err(|late| late.with_applied(Applied::Unknown))?
    }

    async fn send_launch(&self, request: &LaunchRequest) -> Result<Launch> {
        match self.driver.launch(request).await {
            Err(error) if has_stale_credentials(&error) => self.driver.launch(request).await,
            outcome => outcome,
        }
    }

    async fn send_terminate(&self, machines: &[Machine]) -> Vec<Result<()>> {
        let outcomes = self.driver.terminate(machines).await;
        let is_stale = |outcome: &Result<()>| outcome.as_ref().is_err_and(has_stale_credentials);
        if outcomes.iter().all(is_stale) {
            return self.driver.terminate(machines).await;
        }
        outcomes
    }
}

/// Whether the cloud rejected the credentials and changed nothing. The driver has dropped those
/// credentials by now, so a second attempt gets new ones.
fn has_stale_credentials(error: &Error) -> bool {
    error.kind() == ErrorKind::Unauthenticated && error.applied() == Applied::No
}

fn check(request: &LaunchRequest, offerings: &[Offering]) -> Result<()> {
    let refuse = |why: String| Err(Error::new(ErrorKind::Refused, why));
    let LaunchRequest {
        token,
        pool,
        choices,
        count,
    } = request;
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'-';
    if !(1..=LONGEST_TOKEN).contains(&token.len()) || !token.bytes().all(is_plain) {
        return refuse(format!(
            "the token {token:?} is not 1 to {LONGEST_TOKEN} letters, digits and hyphens"
        ));
    }
    if choices.is_empty() || *count == 0 || pool.is_empty() {
        return refuse("a launch needs a pool, an offering and a count of at least 1".into());
    }
    let first = &choices[0];
    for choice in choices {
        if choice.capacity_type != first.capacity_type {
            return refuse(format!("one launch cannot mix {first} with {choice}"));
        }
        if offerings.iter().all(|offering| offering.id != *choice) {
            return refuse(format!("{choice} is not in the catalogue"));
        }
    }
    Ok(())
}

#[async_trait]
impl<D: CatalogueDriver> Catalogue for Launcher<D> {
    async fn offerings(&self) -> Result<Arc<[Offering]>> {
        let read = async {
            let mut offered = self.offered.lock().await;
            if let Some(kept) = offered.as_ref().filter(|kept| Instant::now() < kept.due_at) {
                return Ok(kept.offerings.clone());
            }
            let tuning = self.calls.tuning();
            let earlier = offered.as_ref();
            let (offerings, good_for) = match (self.driver.offerings().await, earlier) {
                (Ok(mut found), _) => {
                    found.sort_by(|a, b| {
                        (a.hourly_price.total_cmp(&b.hourly_price)).then_with(|| a.id.cmp(&b.id))
                    });
                    let same = earlier.filter(|kept| *kept.offerings == *found);
                    let found = same.map_or_else(|| found.into(), |kept| kept.offerings.clone());
                    (found, tuning.offerings_ttl)
                }
                (Err(error), Some(kept)) => {
                    tracing::warn!(%error, "cannot read the offerings again; keeping the last");
                    (kept.offerings.clone(), tuning.max_backoff)
                }
                (Err(error), None) => return Err(error),
            };
            *offered = Some(Offered {
                offerings: Arc::clone(&offerings),
                due_at: Instant::now() + good_for,
            });
            Ok(offerings)
        };
        self.calls.in_time("reading the offerings", read).await
    }

    async fn machines(&self) -> Result<Vec<Machine>> {
        self.calls.in_time("listing machines", self.list()).await?;
        Ok(self.known().shown())
    }

    async fn launch(&self, request: &LaunchRequest) -> Result<Launch> {
        check(request, &self.offerings().await?)?;
        let mut launch = self.write("the launch", self.send_launch(request)).await?;
        if launch.machines.len() < request.count as usize && launch.failures.is_empty() {
            let why = "the cloud launched fewer machines than were asked for, and gave no reason";
            let error = Error::new(ErrorKind::Other, why);
            launch.failures.push(LaunchFailure::new(None, error));
        }
        let mut known = self.known();
        for (id, machine) in by_id(launch.machines.clone()) {
            // The reply to a repeat names machines that may have ended since.
            if !known.is_leaving(&id) {
                known.launched.insert(id.clone(), Instant::now());
                known.machines.entry(id).or_insert(machine);
            }
        }
        Ok(launch)
    }

    async fn terminate(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        let is_unknown =
            |known: &Known, id| !known.machines.contains_key(id) && !known.is_leaving(id);
        if ids.iter().any(|id| is_unknown(&self.known(), id)) {
            let listed = self.write("listing machines", self.list()).await;
            listed.map_err(|error| error.with_applied(Applied::No))?;
        }
        let (wanted, to_end): (Vec<_>, Vec<_>) = {
            let known = self.known();
            let staying = BTreeSet::from_iter(ids.iter().filter(|id| !known.is_leaving(id)));
            let find = |id| Some((id, known.machines.get(id)?.clone()));
            staying.into_iter().filter_map(find).unzip()
        };
        let mut outcomes = BTreeMap::new();
        if !to_end.is_empty() {
            let sent = async { Ok(self.send_terminate(&to_end).await) };
            let sent = self.write("the termination", sent).await;
            let sent = sent.unwrap_or_else(|error| vec![Err(error); to_end.len()]);
            outcomes.extend(wanted.into_iter().zip(sent));
        }
        let mut known = self.known();
        let mut outcome = |id: &InstanceId| match outcomes.get(id) {
            Some(Err(error)) => Err(error.clone()),
            Some(Ok(())) => Ok(match known.terminated.insert(id.clone(), Instant::now()) {
                None => Removed::Now,
                Some(_) => Removed::Already,
            }),
            None if known.is_leaving(id) => Ok(Removed::Already),
            None => Err(Error::new(
                ErrorKind::NotFound,
                format!("{id} is not a machine of this cluster's pools"),
            )),
        };
        let deletions = ids.iter().map(|id| Deletion::new(id.clone(), outcome(id)));
        Ok(deletions.collect())
    }
}

impl<D> fmt::Debug for Launcher<D> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Launcher").finish_non_exhaustive()
    }
}
