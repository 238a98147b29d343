//! A provider's catalogue as a script sees it: the provider's calls, and the cloud's true state to compare them with.

use std::{collections::BTreeSet, sync::Arc};

use nodelab_mock_cloud::Phase;
use nodelab_provider_api::{
    CapacityType, Catalogue, Deletion, Error, InstanceId, InstanceState, Launch, LaunchRequest,
    Machine, Offering, OfferingId,
};

use super::{
    TrueMachine,
    lab::{Lab, Reply, Step, Stop, ensure},
};

/// The other cluster has a pool of this name too.
pub(super) const POOL: &str = "default";

pub(super) struct CatalogueUnderTest<'a> {
    lab: &'a Lab<'a>,
    pub(super) offerings: Arc<[Offering]>,
}

pub(super) fn ids(machines: &[Machine]) -> BTreeSet<InstanceId> {
    machines
        .iter()
        .filter_map(|machine| machine.instance.id.clone())
        .collect()
}

impl<'a> CatalogueUnderTest<'a> {
    /// Skips the check unless both the cloud and the provider have a catalogue.
    pub(super) async fn open(lab: &'a Lab<'a>) -> Step<Self> {
        lab.start_with_catalogue().await?;
        let declared = lab.call("catalogue", async |provider| {
            Ok(provider.catalogue().is_some())
        });
        if !declared.await? {
            return Err(Stop::Skip("the provider has no catalogue".into()));
        }
        let mut catalogue = Self {
            lab,
            offerings: Arc::default(),
        };
        catalogue.offerings = catalogue
            .call("offerings", async |it| it.offerings().await)
            .await?;
        Ok(catalogue)
    }

    async fn call<T>(
        &self,
        name: &str,
        call: impl AsyncFnOnce(&dyn Catalogue) -> Result<T, Error>,
    ) -> Reply<T> {
        let with_catalogue = self.lab.call(name, async |provider| {
            let catalogue = provider
                .catalogue()
                .ok_or_else(|| Error::unsupported("a catalogue"))?;
            call(catalogue.as_ref()).await
        });
        with_catalogue.await
    }

    /// The cheapest offering on these terms, and the cheapest of another type in another zone.
    pub(super) fn two_choices(&self, terms: CapacityType) -> Step<[OfferingId; 2]> {
        let mut on_terms =
            (self.offerings.iter().map(|it| &it.id)).filter(|id| id.capacity_type == terms);
        let first = on_terms.next();
        let second = first.and_then(|first| {
            on_terms.find(|id| id.machine_type != first.machine_type && id.zone != first.zone)
        });
        let (first, second) = (first.zip(second)).ok_or_else(|| {
            Stop::Fail(format!(
                "two types in two zones are not offered {}",
                terms.as_str()
            ))
        })?;
        Ok([first.clone(), second.clone()])
    }

    /// A request for the cheapest offering on demand.
    pub(super) fn request(&self, token: &str, count: u32) -> Step<LaunchRequest> {
        let [cheapest, _] = self.two_choices(CapacityType::OnDemand)?;
        Ok(LaunchRequest::new(token, POOL, [cheapest]).with_count(count))
    }

    pub(super) async fn launch(&self, request: &LaunchRequest) -> Reply<Launch> {
        self.call("launch", async |it| it.launch(request).await)
            .await
    }

    /// Launches machines that must all be delivered.
    pub(super) async fn buy(&self, request: &LaunchRequest) -> Step<Vec<InstanceId>> {
        let launch = self.launch(request).await?;
        let bought = Vec::from_iter(ids(&launch.machines));
        ensure!(
            bought.len() == request.count as usize,
            "a launch of {} names {} machines, with the failures {:?}",
            request.count,
            bought.len(),
            launch.failures
        );
        Ok(bought)
    }

    pub(super) async fn machines(&self) -> Reply<Vec<Machine>> {
        self.call("machines", async |it| it.machines().await).await
    }

    /// Terminates machines. Ending a machine that is not this cluster's is a finding, even though the script names it.
    pub(super) async fn terminate(&self, ids: &[InstanceId]) -> Step<Vec<Deletion>> {
        let own = self.truth()?.into_iter().map(|machine| machine.instance.id);
        self.lab
            .named
            .borrow_mut()
            .extend(own.filter(|id| ids.contains(id)));
        let outcomes = self
            .call("terminate", async |it| it.terminate(ids).await)
            .await?;
        ensure!(
            outcomes.iter().map(|it| &it.id).eq(ids),
            "the outcomes are not those of the ids, in order: {outcomes:?}"
        );
        Ok(outcomes)
    }

    /// This cluster's machines that are not on their way out.
    pub(super) fn truth(&self) -> Step<Vec<TrueMachine>> {
        let mut machines = self.lab.testbed()?.machines();
        machines.retain(|it| it.pool.is_some() && it.instance.phase != Phase::Terminating);
        Ok(machines)
    }

    pub(super) fn expect_exactly(&self, wanted: impl IntoIterator<Item = InstanceId>) -> Step {
        let wanted = BTreeSet::from_iter(wanted);
        let real: BTreeSet<_> = self.truth()?.into_iter().map(|it| it.instance.id).collect();
        ensure!(
            real == wanted,
            "the cloud has {} machines where {} should be: {real:?}",
            real.len(),
            wanted.len()
        );
        Ok(())
    }

    /// Checks that the provider lists exactly this cluster's machines, and describes each correctly.
    pub(super) async fn expect_true_list(&self) -> Step {
        let mut listed = self.machines().await?;
        listed.retain(|it| it.instance.state != InstanceState::Deleting);
        self.expect_true(&listed, "the list")
    }

    /// Checks that `shown` is exactly this cluster's machines that are not terminating, each described correctly.
    pub(super) fn expect_true(&self, shown: &[Machine], place: &str) -> Step {
        let truth = self.truth()?;
        for Machine {
            instance,
            pool,
            offering,
            ..
        } in shown
        {
            let real = truth
                .iter()
                .find(|it| instance.id.as_ref() == Some(&it.instance.id));
            let real = real.ok_or_else(|| {
                Stop::Fail(format!(
                    "{place} has {:?}, which is no live machine of this cluster",
                    instance.id
                ))
            })?;
            let id = &real.instance.id;
            ensure!(
                (Some(pool), offering) == (real.pool.as_ref(), &real.offering),
                "{place} has {id} as {offering} of {pool}, and it is {} of {:?}",
                real.offering,
                real.pool
            );
            ensure!(
                instance.state != InstanceState::Running || real.instance.phase == Phase::Running,
                "{place} has {id} as running, and it is not"
            );
        }
        ensure!(
            shown.len() == truth.len(),
            "{place} has {} machines, and the cloud {}",
            shown.len(),
            truth.len()
        );
        Ok(())
    }
}
