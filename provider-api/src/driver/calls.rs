//! Deadlines, backoff, rate limits, tracing and metrics for single requests.

use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::Tuning;
use crate::{Applied, Condition, Error, ErrorKind, Result};

const ATTEMPTS: u32 = 3;
/// A refresh waits out this many throttles in a row, each for up to `BRIEF_WAIT` backoffs. If it gave
/// up at once, a refresh that needs more requests than the rate limit allows in a burst would never
/// finish.
const BRIEF_STRIKES: u32 = 3;
const BRIEF_WAIT: u32 = 8;
/// Keeps an absurd Retry-After from silencing the provider for good.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

tokio::task_local! {
    /// The deadline of the write under way, and its caller. The reads that it needs go before a refresh.
    static FOR_A_WRITE: (Instant, std::sync::Weak<()>);
}

/// Paces the requests of one provider. Clones share their state.
///
/// Turn the SDK's own retries off: they would repeat writes and ignore Retry-After.
#[derive(Clone, Debug)]
pub struct Calls(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    cloud: &'static str,
    tuning: Tuning,
    writes_under_way: AtomicUsize,
    pace: Mutex<Pace>,
}

#[derive(Debug)]
struct Pace {
    reads: Gate,
    writes: Gate,
    /// The time at which the rate limit will have refilled after the background reads admitted so far.
    reads_paid_at: Option<Instant>,
    random: fastrand::Rng,
}

/// Holds requests back after the cloud throttles one, for longer each time.
#[derive(Debug, Default)]
struct Gate {
    strikes: u32,
    closed: Option<(Instant, Error)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Read,
    Write,
}

impl Pace {
    fn gate(&mut self, class: Class) -> &mut Gate {
        match class {
            Class::Read => &mut self.reads,
            Class::Write => &mut self.writes,
        }
    }

    fn backoff(&mut self, tuning: &Tuning, failures: u32) -> Duration {
        let ceiling = tuning
            .backoff
            .saturating_mul(1 << failures.min(16))
            .min(tuning.max_backoff);
        ceiling.mul_f64(0.5 + self.random.f64() / 2.0)
    }
}

impl Calls {
    /// Creates the pacing state of one provider. `cloud` labels the traces and metrics.
    pub fn new(cloud: &'static str, tuning: Tuning) -> Self {
        let pace = Pace {
            reads: Gate::default(),
            writes: Gate::default(),
            reads_paid_at: None,
            random: fastrand::Rng::with_seed(tuning.seed),
        };
        Self(Arc::new(Shared {
            cloud,
            tuning,
            writes_under_way: AtomicUsize::new(0),
            pace: Mutex::new(pace),
        }))
    }

    /// Returns the deadlines, backoff and rate limits in use.
    pub fn tuning(&self) -> &Tuning {
        &self.0.tuning
    }

    /// Returns random bits for a request id, drawn from the seed.
    pub fn random_id(&self) -> u128 {
        self.pace().random.u128(..)
    }

    /// Sends a request that changes nothing, and retries it after a temporary failure.
    pub async fn read<T, F>(&self, operation: &'static str, request: impl FnMut() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let retry = |error: &Error| {
            matches!(
                error.kind(),
                ErrorKind::Unavailable | ErrorKind::Unauthenticated | ErrorKind::Throttled
            )
        };
        self.send(Class::Read, operation, request, retry)
            .await
            .map_err(|error| error.with_applied(Applied::No))
    }

    /// Sends a request that changes something, once. A timeout or a fault of the cloud's own
    /// comes back as [`Applied::Unknown`]. After a throttle [`Provider`](super::Provider) reads
    /// the group again before it repeats the write, since the wait has made the last read old.
    pub async fn write<T, F>(
        &self,
        operation: &'static str,
        request: impl FnMut() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        self.send(Class::Write, operation, request, |_| false)
            .await
            .map_err(mark_unknown)
    }

    /// Sends a write that is safe to repeat, by a request id or by its nature, again if it is
    /// throttled or its reply is lost.
    pub async fn idempotent_write<T, F>(
        &self,
        operation: &'static str,
        mut request: impl FnMut() -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut may_have_landed = false;
        let retry = |error: &Error| {
            may_have_landed |= is_lost(error);
            is_lost(error) || error.kind() == ErrorKind::Throttled
        };
        self.wait_for_gate(Class::Write).await?;
        let outcome = self
            .send(Class::Write, operation, &mut request, retry)
            .await;
        outcome.map_err(|error| {
            if may_have_landed {
                error.with_applied(Applied::Unknown)
            } else {
                error
            }
        })
    }

    /// Gives one call of the contract its deadline.
    pub(super) async fn in_time<T>(
        &self,
        what: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = self.tuning().call_timeout;
        let late = |_| {
            Err(Error::new(
                ErrorKind::Timeout,
                format!("{what} did not finish in {limit:?}"),
            ))
        };
        timeout(limit, work).await.unwrap_or_else(late)
    }

    /// Runs `work` as a write: its reads wait out a throttle, and refreshes give way to it.
    pub(super) async fn as_write<T>(
        &self,
        deadline: Instant,
        caller: std::sync::Weak<()>,
        work: impl Future<Output = T>,
    ) -> T {
        struct Leave<'a>(&'a AtomicUsize);
        impl Drop for Leave<'_> {
            fn drop(&mut self) {
                self.0.fetch_sub(1, Ordering::Relaxed);
            }
        }
        self.0.writes_under_way.fetch_add(1, Ordering::Relaxed);
        let _leave = Leave(&self.0.writes_under_way);
        FOR_A_WRITE.scope((deadline, caller), work).await
    }

    /// Whether the caller of the write under way has dropped its future.
    pub(super) fn is_abandoned(&self) -> bool {
        FOR_A_WRITE
            .try_with(|(_, caller)| caller.strong_count() == 0)
            .unwrap_or(false)
    }

    /// When the write under way must have been sent.
    pub(super) fn write_deadline(&self) -> Instant {
        FOR_A_WRITE
            .try_with(|(deadline, _)| *deadline)
            .unwrap_or_else(|_| Instant::now() + self.tuning().call_timeout)
    }

    /// Waits until the cloud will take a write again.
    pub(super) async fn ready_to_write(&self) -> Result<()> {
        self.wait_for_gate(Class::Write).await
    }

    /// Asks the caller's condition, unless it held a moment ago and nothing has waited since.
    pub(super) async fn check_condition(&self) -> Result<()> {
        let Tuning {
            backoff,
            call_timeout,
            ..
        } = *self.tuning();
        let Some(condition) = Condition::current().filter(|it| !it.held_within(backoff / 4)) else {
            return Ok(());
        };
        let late = |_| {
            Err(Condition::unmet(
                "the caller's condition gave no answer".into(),
            ))
        };
        (timeout(call_timeout, condition.check()).await).unwrap_or_else(late)
    }

    pub(super) async fn back_off(&self, failures: u32) {
        let wait = self.pace().backoff(self.tuning(), failures);
        sleep(wait).await;
    }

    async fn send<T, F>(
        &self,
        class: Class,
        operation: &'static str,
        mut request: impl FnMut() -> F,
        mut retry: impl FnMut(&Error) -> bool,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut attempt = 0;
        loop {
            self.admit(class).await?;
            if class == Class::Write {
                self.check_condition().await?;
            }
            let started = Instant::now();
            let limit = self.tuning().request_timeout;
            let outcome = timeout(limit, request()).await.unwrap_or_else(|_| {
                Err(Error::new(
                    ErrorKind::Timeout,
                    format!("{operation} got no reply in {limit:?}"),
                ))
            });
            self.observe(class, operation, started, outcome.as_ref().err());
            // For a background read the gate decides when to stop.
            let is_paced = class == Class::Read
                && !is_for_a_write()
                && !self.tuning().backoff.is_zero()
                && outcome
                    .as_ref()
                    .is_err_and(|error| error.kind() == ErrorKind::Throttled);
            if is_paced {
                continue;
            }
            attempt += 1;
            match outcome {
                Err(error) if retry(&error) && attempt < ATTEMPTS => {
                    if error.kind() != ErrorKind::Throttled {
                        self.back_off(attempt - 1).await;
                    }
                }
                outcome => return outcome,
            }
        }
    }

    async fn admit(&self, class: Class) -> Result<()> {
        if class == Class::Write || is_for_a_write() {
            return self.wait_for_gate(class).await;
        }
        if let Some(turn) = self.take_background_turn() {
            sleep_until(turn).await;
        }
        self.wait_in_background().await
    }

    /// Waits out a brief throttle, and otherwise fails at once rather than stall the caller's loop.
    async fn wait_in_background(&self) -> Result<()> {
        while let Some(opens) = self.background_gate()? {
            sleep_until(opens).await;
        }
        Ok(())
    }

    fn background_gate(&self) -> Result<Option<Instant>> {
        let pace = self.pace();
        let now = Instant::now();
        let backoff = self.tuning().backoff;
        let refuse = |(opens, error): &(Instant, Error)| {
            let wait = opens.saturating_duration_since(now).max(backoff);
            Err(error.clone().with_retry_after(wait))
        };
        let giving_way = self.0.writes_under_way.load(Ordering::Relaxed) > 0;
        match (&pace.reads.closed, &pace.writes.closed) {
            (Some(closed), _) | (_, Some(closed)) if giving_way => refuse(closed),
            (Some(closed @ (opens, _)), _) if *opens > now => {
                let is_brief = pace.reads.strikes <= BRIEF_STRIKES
                    && *opens - now <= backoff.saturating_mul(BRIEF_WAIT);
                if is_brief {
                    Ok(Some(*opens))
                } else {
                    refuse(closed)
                }
            }
            _ => Ok(None),
        }
    }

    fn take_background_turn(&self) -> Option<Instant> {
        let now = Instant::now();
        let tuning = self.tuning();
        let mut pace = self.pace();
        let paid_at = pace.reads_paid_at.map_or(now, |at| at.max(now)) + tuning.read_interval;
        pace.reads_paid_at = Some(paid_at);
        let wait =
            (paid_at - now).saturating_sub(tuning.read_interval.saturating_mul(tuning.read_burst));
        (!wait.is_zero()).then(|| now + wait)
    }

    async fn wait_for_gate(&self, class: Class) -> Result<()> {
        loop {
            let closed = self.pace().gate(class).closed.clone();
            let Some((opens, error)) = closed.filter(|(opens, _)| *opens > Instant::now()) else {
                return Ok(());
            };
            let wait = opens - Instant::now();
            if wait > self.tuning().request_timeout {
                return Err(error.with_retry_after(wait));
            }
            sleep_until(opens).await;
        }
    }

    fn observe(
        &self,
        class: Class,
        operation: &'static str,
        started: Instant,
        error: Option<&Error>,
    ) {
        let cloud = self.0.cloud;
        let took = started.elapsed();
        let outcome = error.map_or("ok", |error| error.kind().as_str());
        tracing::debug!(cloud, operation, outcome, ?took, "cloud request");
        metrics::counter!("nodelab_cloud_requests_total", "cloud" => cloud, "operation" => operation, "outcome" => outcome)
            .increment(1);
        metrics::histogram!("nodelab_cloud_request_seconds", "cloud" => cloud, "operation" => operation).record(took);

        let mut pace = self.pace();
        let now = Instant::now();
        match error {
            Some(error) if error.kind() == ErrorKind::Throttled => {
                // Requests that were in flight together count as one strike.
                let gate = pace.gate(class);
                let is_closed = gate.closed.as_ref().is_some_and(|(opens, _)| *opens > now);
                let strikes = gate.strikes.saturating_sub(u32::from(is_closed));
                let asked = error
                    .retry_after()
                    .unwrap_or_default()
                    .min(LONGEST_RETRY_AFTER);
                let opens = now + asked + pace.backoff(self.tuning(), strikes);
                let gate = pace.gate(class);
                let opens = gate
                    .closed
                    .as_ref()
                    .map_or(opens, |(earlier, _)| opens.max(*earlier));
                *gate = Gate {
                    strikes: strikes + 1,
                    closed: Some((opens, error.clone())),
                };
            }
            // A request that was already in flight when the gate closed does not open it.
            _ if pace
                .gate(class)
                .closed
                .as_ref()
                .is_some_and(|(opens, _)| *opens > now) => {}
            // A write needs several reads in a row. If each that got through ended the backoff, the
            // next would use up its attempts before a small budget had refilled.
            _ if class == Class::Read && is_for_a_write() => {
                pace.reads.strikes = pace.reads.strikes.saturating_sub(1);
                pace.reads.closed = None;
            }
            _ => *pace.gate(class) = Gate::default(),
        }
    }

    fn pace(&self) -> MutexGuard<'_, Pace> {
        self.0.pace.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_for_a_write() -> bool {
    FOR_A_WRITE.try_get().is_ok()
}

fn is_lost(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Timeout)
        || error.applied() == Applied::Unknown
}

fn mark_unknown(error: Error) -> Error {
    if is_lost(&error) {
        error.with_applied(Applied::Unknown)
    } else {
        error
    }
}
