//! The Machine controller and the infrastructure below it: one Machine for each instance.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use kube::{
    Result,
    api::{Patch, PatchParams},
};
use nodelab_objects::Api;
use serde_json::{Value, json};

use super::{Context, causes};
use crate::{
    CallClass, Phase,
    clouds::clusterapi::{
        annotations::PAUSED,
        api::{Kind, Object, unless_gone},
        objects::{CLUSTER_LABEL, child_name, owner_name},
        status::Status,
    },
    world::{Instance, Serial},
};

const HOOKS: [&str; 2] = [
    "pre-drain.delete.hook.machine.cluster.x-k8s.io",
    "pre-terminate.delete.hook.machine.cluster.x-k8s.io",
];

/// A Machine and the instance behind it.
pub(super) struct Member {
    pub(super) machine: Value,
    pub(super) serial: Serial,
}

impl Context<'_> {
    pub(super) fn status<'a>(&self, object: &'a Value) -> Status<'a> {
        Status {
            version: self.api.version,
            now: self.mock.timestamp(self.mock.elapsed()),
            object,
        }
    }

    /// Launches instances for an owner, each in the emptiest zone. [`Self::tend`] gives them Machines.
    pub(super) fn launch(&mut self, owner: &Value, count: u32) {
        self.mock.with_world(|world| {
            if count == 0 {
                return None;
            }
            let group = world.fleet.group(self.name)?;
            let filled = |zone: &String| {
                let members = world.fleet.members(group);
                members
                    .filter(|i| i.zone == *zone && i.phase.counts_toward_target())
                    .count()
            };
            let mut zones: Vec<_> = group.zones.iter().map(|z| (filled(z), z.clone())).collect();
            let first = group.next_ordinal;
            for ordinal in first..first + u64::from(count) {
                let (filled, zone) = zones.iter_mut().min()?;
                *filled += 1;
                let name = child_name(owner.name(), ordinal);
                world.launch(
                    self.name,
                    zone,
                    Some(&name),
                    &self.group.causes.next_launch(),
                );
            }
            Some(())
        });
    }

    /// Brings Machines and instances in step, and returns the Machines that remain.
    pub(super) async fn tend(
        &mut self,
        owners: &[Value],
        machines: Vec<Value>,
    ) -> Result<Vec<Member>> {
        let mut machines: BTreeMap<_, _> = (machines.into_iter())
            .map(|machine| (machine.name().to_owned(), machine))
            .collect();
        let instances: Vec<_> = self.mock.with_world(|world| {
            let all = world.fleet.instances();
            all.filter(|instance| instance.group == self.name)
                .cloned()
                .collect()
        });
        let owner_kind = match self.group.kind {
            Kind::Pool => Kind::Pool,
            _ => Kind::Set,
        };
        let mut members = Vec::new();
        for mut instance in instances {
            let serial = instance.serial;
            let owner = owners
                .iter()
                .find(|owner| owner.name() == owner_name(instance.name()));
            let owner = if self.group.born.contains(&serial) {
                None
            } else {
                owner
            };
            let mut machine = match (machines.remove(instance.name()), owner) {
                (Some(machine), _) => machine,
                (None, Some(owner)) => {
                    let machine = self.api.machine_object(owner_kind, owner, &instance);
                    self.api.create(Kind::Machine, machine).await?
                }
                // Someone removed the Machine, finalizer and all.
                (None, None) => {
                    self.end(&mut instance);
                    continue;
                }
            };
            self.group.born.insert(serial);
            if machine.annotation(PAUSED).is_none() {
                self.tend_one(&mut machine, &mut instance, owner_kind)
                    .await?;
            }
            members.push(Member { machine, serial });
        }
        for (name, mut machine) in machines {
            self.group.causes.take_deletion(&name);
            self.api.release(Kind::Machine, &mut machine).await?;
        }
        self.mock.with_world(|world| {
            (self.group.born).retain(|serial| world.fleet.instance(*serial).is_some());
        });
        Ok(members)
    }

    async fn tend_one(
        &mut self,
        machine: &mut Value,
        instance: &mut Instance,
        owner: Kind,
    ) -> Result<()> {
        let is_hook = |key: &String| HOOKS.iter().any(|hook| key.starts_with(hook));
        if instance.phase == Phase::Terminating {
            // What a MachineHealthCheck does about an instance that the cloud took away.
            self.api.delete(Kind::Machine, machine).await?;
        } else if machine.is_deleting()
            && !machine.strings("/metadata/annotations").keys().any(is_hook)
        {
            self.end(instance);
        }
        let provider_id = &instance.identity.provider_id;
        if instance.started && machine["spec"]["providerID"].is_null() {
            let change = json!({"spec": {"providerID": provider_id}});
            self.api.patch(Kind::Machine, machine, change).await?;
        }
        let node = self.nodes.get(provider_id);
        if let Some(node) = node
            && machine["status"]["nodeRef"].is_null()
        {
            let change = Patch::Merge(json!({"metadata": {"annotations": {
                "cluster.x-k8s.io/machine": machine.name(),
                CLUSTER_LABEL: machine["metadata"]["labels"][CLUSTER_LABEL],
                "cluster.x-k8s.io/cluster-namespace": machine.namespace(),
                "cluster.x-k8s.io/owner-kind": owner.name(),
                "cluster.x-k8s.io/owner-name": owner_name(machine.name()),
            }}}));
            let nodes = Api::<Node>::all(self.workload.clone());
            unless_gone(
                nodes
                    .patch(&node.name, &PatchParams::default(), &change)
                    .await,
            )?;
        }
        let node = node.map(|node| (node.name.as_str(), node.ready));
        let status = self.status(machine).of_machine(instance, node);
        self.api.set_status(Kind::Machine, machine, status).await
    }

    fn end(&mut self, instance: &mut Instance) {
        if instance.phase == Phase::Terminating {
            return;
        }
        let cause = self.group.causes.take_deletion(instance.name());
        self.mock.with_world(|world| {
            let cause = cause.unwrap_or_else(|| {
                causes::direct(
                    world,
                    self.name,
                    CallClass::Delete,
                    "machines:delete".into(),
                )
            });
            world.end_instance(instance.serial, &cause);
        });
        instance.phase = Phase::Terminating;
    }
}
