//! Whether Karpenter is running. Karpenter and this autoscaler would each remove what the other launched.

use std::time::Duration;

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use kube::{Client, ResourceExt, api::ListParams};
use nodelab_objects::Api;
use tokio::time::Instant;

use crate::{names, observe::cluster::in_time, settings::Settings};

/// Karpenter's lease duration, used for a Lease that states none.
const USUAL_DURATION: Duration = Duration::from_secs(15);

/// Karpenter's Leases as last seen. They lapse by staying unchanged, so no clocks need agree.
#[derive(Default)]
pub(crate) struct Rival {
    seen: Vec<(String, LeaseSpec)>,
    live_until: Option<Instant>,
}

impl Rival {
    /// Says why we must not act, if Karpenter lives or we cannot tell.
    pub(crate) async fn check(
        &mut self,
        client: &Client,
        settings: &Settings,
    ) -> Result<(), String> {
        let name = names::KARPENTER_LEASE;
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        let leases = in_time(Api::<Lease>::all(client.clone()).list(&named.match_any())).await;
        let leases = leases.map_err(|error| {
            format!("cannot list the Lease {name}, which shows whether Karpenter runs: {error}")
        })?;
        let held: Vec<_> = (leases.into_iter())
            .filter_map(|lease| Some((lease.namespace()?, lease.spec?)))
            .filter(|(_, spec)| {
                spec.holder_identity
                    .as_ref()
                    .is_some_and(|it| !it.is_empty())
            })
            .collect();
        let now = Instant::now();
        if held != self.seen && !held.is_empty() {
            let stated = held
                .iter()
                .filter_map(|(_, it)| it.lease_duration_seconds?.try_into().ok());
            let mut lasts = stated.max().map_or(USUAL_DURATION, Duration::from_secs);
            // A Karpenter that we have seen running may only be restarting.
            if !self.seen.is_empty() {
                lasts = lasts.max(settings.benefit_of_doubt());
            }
            self.live_until = Some(now + lasts);
        }
        if !held.is_empty() {
            self.seen = held;
        }
        match self.seen.first() {
            Some((namespace, _)) if self.live_until > Some(now) => Err(format!(
                "Karpenter holds the Lease {namespace}/{name}; nothing is done until it has stopped"
            )),
            _ => Ok(()),
        }
    }
}
