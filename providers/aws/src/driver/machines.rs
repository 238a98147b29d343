//! Node names, addresses and power states, which only EC2 knows.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

use nodelab_provider_api::{ErrorKind, Instance, InstanceState};
use tokio::time::Instant;

use crate::{
    api::{Api, Ec2, Machine, Member},
    lock, provider_id,
};

#[derive(Default)]
pub(super) struct Machines(Mutex<Cache>);

#[derive(Default)]
struct Cache {
    known: BTreeMap<String, Machine>,
    denied_at: Option<Instant>,
}

impl Machines {
    /// Asks about new instances, once, and about unhealthy ones, which may have been stopped.
    pub(super) async fn learn(&self, api: &Api, members: &[&Member]) {
        let wanted: Vec<_> = {
            let mut cache = lock(&self.0);
            let listed = BTreeSet::from_iter(members.iter().map(|member| &member.id));
            cache.known.retain(|id, _| listed.contains(id));
            let is_wanted = |member: &&&Member| match cache.known.get(&member.id) {
                _ if member.state == InstanceState::Deleting => false,
                Some(machine) => {
                    !member.is_healthy
                        || (machine.addresses.is_empty() && member.state != InstanceState::Standby)
                }
                None => true,
            };
            members
                .iter()
                .filter(is_wanted)
                .map(|member| member.id.clone())
                .collect()
        };
        self.ask(api, &wanted).await;
    }

    /// Asks EC2 about these instances. A failure does not fail the refresh: the instances lack their
    /// names until a later one.
    async fn ask(&self, api: &Api, ids: &[String]) {
        let pause = api.session.calls.tuning().max_backoff;
        if lock(&self.0)
            .denied_at
            .is_some_and(|at| at.elapsed() < pause)
        {
            return;
        }
        for batch in ids.chunks(Ec2::MACHINE_BATCH) {
            let machines = api.ec2.machines(batch).await;
            let mut cache = lock(&self.0);
            match machines {
                Ok(machines) => cache.known.extend(
                    machines
                        .into_iter()
                        .map(|machine| (machine.id.clone(), machine)),
                ),
                Err(error) => {
                    cache.denied_at =
                        (error.kind() == ErrorKind::PermissionDenied).then(Instant::now);
                    return tracing::warn!(%error, "cannot read the names and states of instances");
                }
            }
        }
    }

    pub(super) fn instances<'a>(&self, members: impl Iterator<Item = &'a Member>) -> Vec<Instance> {
        let cache = lock(&self.0);
        let instance = |member: &Member| {
            let id = provider_id(&member.zone, &member.id);
            let mut instance = Instance::new(id, member.state.clone()).with_cloud_name(&member.id);
            if let Some(machine) = cache.known.get(&member.id) {
                instance.node_name = machine.dns_name.clone();
                instance.addresses = machine.addresses.clone();
                if machine.is_off && !member.is_healthy && member.state == InstanceState::Running {
                    instance.state = InstanceState::Stopped;
                }
            }
            instance
        };
        members.map(instance).collect()
    }
}
