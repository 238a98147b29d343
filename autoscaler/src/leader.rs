//! Leader election on a Lease. Expiry is judged by how long the Lease has stayed unchanged, so
//! replicas need not agree on the time.

use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use k8s_openapi::{
    api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::{Client, api::PostParams};
use nodelab_objects::Api;
use tokio::time::{Instant, sleep, timeout};

use crate::{health::Health, settings::Leader};

const RELEASE_TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) struct Election {
    leases: Api<Lease>,
    name: String,
    identity: String,
    duration: Duration,
    renew_deadline: Duration,
    retry_period: Duration,
    /// When the last renewal began. `None` while we do not lead.
    renewed_at: Mutex<Option<Instant>>,
}

/// The Lease as we last wrote it, and when we began that write.
pub(crate) struct Held(Lease, Instant);

/// Someone else's Lease, and when we first saw it in that state.
type Sighting = Option<(Lease, Instant)>;

impl Election {
    pub(crate) fn new(
        client: &Client,
        namespace: &str,
        settings: &Leader,
        identity: String,
    ) -> Self {
        Self {
            leases: Api::namespaced(client.clone(), namespace),
            name: settings.lease_name.clone(),
            identity,
            duration: settings.lease_duration,
            renew_deadline: settings.renew_deadline,
            retry_period: settings.retry_period,
            renewed_at: Mutex::default(),
        }
    }

    pub(crate) async fn acquire(&self, health: &Health) -> Held {
        let mut sighting = None;
        loop {
            let began = Instant::now();
            match timeout(self.renew_deadline, self.try_acquire(&mut sighting)).await {
                Ok(Ok(Some(lease))) => {
                    tracing::info!(identity = self.identity, "leading");
                    return Held(lease, began);
                }
                Ok(Ok(None)) => health.stand_by(),
                Ok(Err(error)) => {
                    tracing::warn!(%error, "cannot take the lease");
                    health.record(false);
                }
                Err(_) => {
                    tracing::warn!("the request for the lease timed out");
                    health.record(false);
                }
            }
            sleep(self.retry_period).await;
        }
    }

    async fn try_acquire(&self, sighting: &mut Sighting) -> kube::Result<Option<Lease>> {
        let Some(lease) = self.leases.get_opt(&self.name).await? else {
            let mut lease = Lease::default();
            lease.metadata.name = Some(self.name.clone());
            // A holder whose Lease was deleted has yet to notice.
            if sighting
                .as_ref()
                .is_some_and(|(_, since)| since.elapsed() < self.duration)
            {
                return Ok(None);
            }
            return self
                .leases
                .create(&PostParams::default(), &self.claimed(lease))
                .await
                .map(Some);
        };
        if holder(&lease).is_some_and(|holder| holder != self.identity) {
            if sighting.is_none() {
                tracing::info!(holder = holder(&lease), "waiting for the lease");
            }
            sighting.take_if(|(seen, _)| *seen != lease);
            let (_, since) = sighting.get_or_insert_with(|| (lease.clone(), Instant::now()));
            let promised = lease
                .spec
                .as_ref()
                .and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
            if since.elapsed() < promised.map_or(self.duration, Duration::from_secs) {
                return Ok(None);
            }
        }
        self.write(lease).await.map(Some)
    }

    /// Renews the lease, and returns when it is lost.
    pub(crate) async fn keep(&self, mut held: Held) {
        loop {
            *self.renewed_at() = Some(held.1);
            let left = self.renew_deadline.saturating_sub(held.1.elapsed());
            match timeout(left, self.renew(held.0)).await {
                Ok(Some(renewed)) => held = renewed,
                Ok(None) | Err(_) => break,
            }
        }
        *self.renewed_at() = None;
    }

    /// Whether the last renewal still covers a write. A Lease that names us may be about to lapse.
    pub(crate) fn is_renewed(&self) -> bool {
        (self.renewed_at()).is_some_and(|at| at.elapsed() < self.renew_deadline)
    }

    fn renewed_at(&self) -> MutexGuard<'_, Option<Instant>> {
        (self.renewed_at.lock()).unwrap_or_else(PoisonError::into_inner)
    }

    /// Tries until it succeeds, or finds that the lease is someone else's.
    async fn renew(&self, mut lease: Lease) -> Option<Held> {
        loop {
            sleep(self.retry_period).await;
            let began = Instant::now();
            match self.write(lease.clone()).await {
                Ok(renewed) => return Some(Held(renewed, began)),
                Err(error) => tracing::warn!(%error, "cannot renew the lease"),
            }
            if let Ok(current) = self.leases.get_opt(&self.name).await {
                lease = current.filter(|current| holder(current) == Some(&self.identity))?;
            }
        }
    }

    /// Whether the lease is ours at this moment. Renewals would notice a takeover only later.
    pub(crate) async fn confirm(&self) -> bool {
        if !self.is_renewed() {
            return false;
        }
        let current = timeout(self.renew_deadline, self.leases.get(&self.name)).await;
        matches!(current, Ok(Ok(lease)) if holder(&lease) == Some(&self.identity))
    }

    /// Gives the lease up if it is ours, so that the next replica need not wait for it to lapse.
    pub(crate) async fn release(&self) {
        let release = async {
            let lease = self.leases.get_opt(&self.name).await?;
            if let Some(mut lease) = lease.filter(|it| holder(it) == Some(&self.identity)) {
                lease.spec.get_or_insert_default().holder_identity = None;
                (self
                    .leases
                    .replace(&self.name, &PostParams::default(), &lease))
                .await?;
            }
            kube::Result::Ok(())
        };
        if !matches!(
            timeout(RELEASE_TIMEOUT, release).await,
            Ok(Ok::<_, kube::Error>(()))
        ) {
            tracing::warn!("cannot release the lease; it will lapse");
        }
    }

    async fn write(&self, lease: Lease) -> kube::Result<Lease> {
        self.leases
            .replace(&self.name, &PostParams::default(), &self.claimed(lease))
            .await
    }

    fn claimed(&self, mut lease: Lease) -> Lease {
        let is_renewal = holder(&lease) == Some(&self.identity);
        let spec = lease.spec.get_or_insert_default();
        // Others know that we are alive only because this changes, whatever our clock does.
        let tick = Duration::from_micros(1);
        let after_last = spec
            .renew_time
            .as_ref()
            .and_then(|last| last.0.checked_add(tick).ok());
        let earliest = match after_last {
            Some(time) if is_renewal => time,
            _ => Timestamp::MIN,
        };
        let now = MicroTime(Timestamp::now().max(earliest));
        if !is_renewal {
            spec.holder_identity = Some(self.identity.clone());
            spec.acquire_time = Some(now.clone());
            spec.lease_transitions =
                Some(spec.lease_transitions.map_or(0, |n| n.saturating_add(1)));
        }
        spec.lease_duration_seconds = Some(self.duration.as_secs_f64().ceil() as i32);
        spec.renew_time = Some(now);
        lease
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease
        .spec
        .as_ref()?
        .holder_identity
        .as_deref()
        .filter(|holder| !holder.is_empty())
}
