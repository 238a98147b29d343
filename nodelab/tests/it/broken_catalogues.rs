//! For every law of the catalogue, ours with one realistic bug, and the check that catches it.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU32, Ordering},
};

use async_trait::async_trait;
use axum::{body::Body, http::Request};
use nodelab::connect::to_mock;
use nodelab_conformance::provider::MockBackend;
use nodelab_mock_cloud::{Cloud, MockCloud};
use nodelab_provider_api::{
    CapacityType, Catalogue, CloudProvider, Deletion, Discovery, Error, ErrorKind, Instance,
    InstanceId, InstanceState, Launch, LaunchRequest, Machine, NodeGroup, Offering, OfferingId,
    Removed, Result, driver::Tuning,
};
use tower::ServiceExt;

use crate::broken_providers::fails_only_with_the_bug;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Bug {
    None,
    SpotHasTheOnDemandPrice,
    NothingIsReserved,
    EveryAttemptGetsANewToken,
    AnyFailureFailsTheLaunch,
    EveryFailureIsAStockout,
    TerminatesWhateverItIsGiven,
    TerminatesTheWholeLaunch,
    ListsByThePoolTagAlone,
    ForgetsItsWrites,
    OutageIsAnEmptyList,
    // The rest are for broken cores.
    LaunchesTwice,
    DropsTerminations,
    PricesAreUpsideDown,
}

#[derive(Clone)]
struct Broken {
    bug: Bug,
    provider: Arc<dyn CloudProvider>,
    sound: Arc<dyn Catalogue>,
    mock: MockCloud,
    offerings: Arc<Mutex<Option<Arc<[Offering]>>>>,
    attempts: Arc<AtomicU32>,
    struck_off: Arc<Mutex<Vec<InstanceId>>>,
}

pub(crate) async fn with_bug(
    bug: Bug,
    mock: MockCloud,
    tuning: Tuning,
) -> anyhow::Result<Arc<dyn CloudProvider>> {
    let provider = to_mock(&mock, tuning).await?;
    Ok(Arc::new(Broken {
        bug,
        sound: provider.catalogue().expect("a catalogue"),
        provider,
        mock,
        offerings: Arc::default(),
        attempts: Arc::default(),
        struck_off: Arc::default(),
    }))
}

#[async_trait]
impl CloudProvider for Broken {
    fn name(&self) -> &str {
        "broken"
    }

    async fn refresh(&self) -> Result<()> {
        self.provider.refresh().await
    }

    async fn node_groups(&self) -> Result<Discovery> {
        self.provider.node_groups().await
    }

    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        self.provider.node_group_for_instance(id).await
    }

    fn catalogue(&self) -> Option<Arc<dyn Catalogue>> {
        Some(Arc::new(self.clone()))
    }
}

impl Broken {
    fn misread(&self, mut offering: Offering) -> Offering {
        match (self.bug, &mut offering.template.node.status) {
            (Bug::NothingIsReserved, Some(status)) => status.allocatable = status.capacity.clone(),
            (Bug::SpotHasTheOnDemandPrice, _)
                if offering.id.capacity_type == CapacityType::Spot =>
            {
                offering.hourly_price /= 0.3;
            }
            (Bug::PricesAreUpsideDown, _) => offering.hourly_price = offering.hourly_price.recip(),
            _ => {}
        }
        offering
    }

    fn under_a_new_token(&self, request: &LaunchRequest) -> LaunchRequest {
        let mut request = request.clone();
        request.token = format!("attempt-{}", self.attempts.fetch_add(1, Ordering::Relaxed));
        request
    }

    fn other_clusters_machines(&self) -> Vec<Machine> {
        let pools = self
            .mock
            .state()
            .pools
            .into_iter()
            .filter(|pool| pool.foreign);
        let machines = pools.flat_map(|pool| {
            pool.instances.into_iter().map(move |it| {
                let instance = Instance::new(it.provider_id.as_str(), InstanceState::Running);
                Machine::new(
                    instance,
                    &pool.name,
                    OfferingId::new(it.machine, it.zone, CapacityType::OnDemand),
                )
            })
        });
        machines.collect()
    }

    /// Calls EC2 behind the sound catalogue's back.
    async fn terminate_unchecked(&self, id: &InstanceId) -> Deletion {
        let (_, name) = id.as_str().rsplit_once('/').expect("a providerID");
        let form = format!("Version=2016-11-15&Action=TerminateInstances&InstanceId.1={name}");
        let request = Request::post("/")
            .body(Body::from(form))
            .expect("a request");
        let Ok(reply) = self.mock.router().oneshot(request).await;
        assert!(reply.status().is_success());
        Deletion::new(id.clone(), Ok(Removed::Now))
    }
}

#[async_trait]
impl Catalogue for Broken {
    async fn offerings(&self) -> Result<Arc<[Offering]>> {
        let sound = self.sound.offerings().await?;
        let mut kept = self.offerings.lock().expect("no panic");
        let misread = kept.get_or_insert_with(|| {
            let mut all: Vec<_> = sound.iter().map(|it| self.misread(it.clone())).collect();
            all.sort_by(|a, b| a.hourly_price.total_cmp(&b.hourly_price));
            all.into()
        });
        Ok(misread.clone())
    }

    async fn machines(&self) -> Result<Vec<Machine>> {
        let mut machines = match self.bug {
            Bug::OutageIsAnEmptyList => self.sound.machines().await.unwrap_or_default(),
            Bug::ForgetsItsWrites => {
                let fresh = to_mock(&self.mock, Tuning::default())
                    .await
                    .expect("a provider");
                fresh.catalogue().expect("a catalogue").machines().await?
            }
            _ => self.sound.machines().await?,
        };
        if self.bug == Bug::ListsByThePoolTagAlone {
            machines.extend(self.other_clusters_machines());
        }
        let struck_off = self.struck_off.lock().expect("no panic");
        machines.retain(|it| {
            it.instance
                .id
                .as_ref()
                .is_none_or(|id| !struck_off.contains(id))
        });
        Ok(machines)
    }

    async fn launch(&self, request: &LaunchRequest) -> Result<Launch> {
        let mut launch = match self.bug {
            Bug::EveryAttemptGetsANewToken => {
                self.sound.launch(&self.under_a_new_token(request)).await?
            }
            _ => self.sound.launch(request).await?,
        };
        match (self.bug, launch.failures.first_mut()) {
            (Bug::AnyFailureFailsTheLaunch, Some(failure)) => return Err(failure.error.clone()),
            (Bug::EveryFailureIsAStockout, Some(failure)) => {
                failure.error = Error::new(ErrorKind::Stockout, failure.error.message());
            }
            (Bug::LaunchesTwice, _) => {
                drop(self.sound.launch(&self.under_a_new_token(request)).await?)
            }
            _ => {}
        }
        Ok(launch)
    }

    async fn terminate(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        match self.bug {
            Bug::TerminatesWhateverItIsGiven | Bug::ListsByThePoolTagAlone => Ok(
                futures::future::join_all(ids.iter().map(|id| self.terminate_unchecked(id))).await,
            ),
            Bug::TerminatesTheWholeLaunch => {
                let outcomes = self.sound.terminate(ids).await?;
                let rest = self
                    .sound
                    .machines()
                    .await?
                    .into_iter()
                    .filter_map(|it| it.instance.id);
                self.sound.terminate(&rest.collect::<Vec<_>>()).await?;
                Ok(outcomes)
            }
            Bug::DropsTerminations => {
                self.struck_off
                    .lock()
                    .expect("no panic")
                    .extend_from_slice(ids);
                Ok(ids
                    .iter()
                    .map(|id| Deletion::new(id.clone(), Ok(Removed::Now)))
                    .collect())
            }
            _ => self.sound.terminate(ids).await,
        }
    }
}

macro_rules! caught {
    ($($test:ident: $bug:ident by $check:literal, $reason:literal;)*) => {$(
        #[test]
        fn $test() {
            let backend = |bug| MockBackend::new(Cloud::Aws, move |mock, tuning| with_bug(bug, mock, tuning));
            fails_only_with_the_bug([Bug::None, Bug::$bug].map(backend), $check, $reason);
        }
    )*};
}

caught! {
    prices: SpotHasTheOnDemandPrice by "catalogue-offerings.prices", "and costs";
    allocatable: NothingIsReserved by "catalogue-offerings.allocatable", "allocatable memory";
    repeat: EveryAttemptGetsANewToken by "catalogue-once-only.repeat", "names other machines";
    lost_reply: EveryAttemptGetsANewToken by "catalogue-once-only.lost-reply", "4 machines where 2 should be";
    dropped: EveryAttemptGetsANewToken by "catalogue-once-only.dropped", "4 machines where 2 should be";
    partial: AnyFailureFailsTheLaunch by "catalogue-shortfall.partial", "launch failed";
    typed: EveryFailureIsAStockout by "catalogue-shortfall.addresses", "is Stockout, not Addresses";
    named_only: TerminatesTheWholeLaunch by "catalogue-terminate.named-only", "no call named it";
    strangers: TerminatesWhateverItIsGiven by "catalogue-terminate.strangers", "no call named it";
    own_only: ListsByThePoolTagAlone by "catalogue-list.own-only", "no live machine of this cluster";
    read_your_writes: ForgetsItsWrites by "catalogue-list.read-your-writes", "has 2 machines, and the cloud 4";
    outage: OutageIsAnEmptyList by "catalogue-list.outage", "a list of 0 machines";
}
