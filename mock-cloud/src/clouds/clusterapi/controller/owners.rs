//! The controllers of MachineDeployments, MachineSets and MachinePools.

use kube::Result;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Context,
    machines::Member,
    rollout::{Set, Strategy},
};
use crate::clouds::clusterapi::{
    annotations::{DELETE_MARK, PAUSED, REVISION},
    api::{Kind, Object},
    objects::{self, boot_inputs, owner_name, same_template},
    status::{is_available, is_healthy},
};

fn revision(set: &Value) -> u64 {
    let text = set.annotation(REVISION).unwrap_or_default();
    text.parse().unwrap_or_default()
}

fn owned<'a>(members: &'a [Member], owner: &Value) -> Vec<&'a Value> {
    let machines = members.iter().map(|member| &member.machine);
    machines
        .filter(|machine| owner_name(machine.name()) == owner.name())
        .collect()
}

fn count(machines: &[&Value], wanted: impl Fn(&Value) -> bool) -> u32 {
    machines
        .iter()
        .map(|machine| u32::from(wanted(machine)))
        .sum()
}

fn is_current(owner: &Value, machine: &Value) -> bool {
    boot_inputs(&owner["spec"]["template"]["spec"]) == boot_inputs(&machine["spec"])
}

impl Context<'_> {
    /// Returns false once nothing of the group is left.
    pub(super) async fn reconcile(&mut self) -> Result<bool> {
        let api = self.api;
        let kind = self.group.kind;
        let name = self.name;
        let namespace = self.group.namespace.clone();
        let mut sets = Vec::new();
        if kind == Kind::Deployment {
            sets = api.list(Kind::Set, &namespace, (kind, name)).await?;
            sets.sort_by_key(revision);
            // Before any rollout can change the template that the first Machines were made from.
            if sets.is_empty()
                && !self.group.deleted
                && let Some(object) = api.get(kind, &namespace, name).await?
            {
                let first = api.set_object(&object, 1, object.replicas().unwrap_or_default());
                sets.push(api.create(Kind::Set, first).await?);
            }
        }
        let object = self.agree(None).await?;
        if self.group.quiet_until > Instant::now() {
            self.group.wake();
            return Ok(true);
        }
        let machines = api.list(Kind::Machine, &namespace, (kind, name)).await?;
        let mut object = match object {
            Some(object) if !self.group.deleted => object,
            object => return self.wind_up(object, sets, machines).await,
        };
        if kind != Kind::Deployment {
            sets.push(object.clone());
        }
        let mut members = self.tend(&sets, machines).await?;
        let live = members.iter().filter(|m| !m.machine.is_deleting()).count();
        let target = object.replicas().unwrap_or_default();
        self.group.causes.forget_met(live, target as usize);
        if kind == Kind::Deployment && object.annotation(PAUSED).is_none() {
            self.roll(&object, &mut sets, &members).await?;
        }
        for owner in sets.iter().filter(|set| set.annotation(PAUSED).is_none()) {
            match kind {
                Kind::Pool => self.scale_pool(owner, &mut members).await?,
                _ => self.scale_set(owner, &mut members).await?,
            }
        }
        let machines = members.into_iter().map(|member| member.machine).collect();
        let members = self.tend(&sets, machines).await?;
        self.report(&mut object, &mut sets, &members).await?;
        Ok(true)
    }

    /// The Machines of a deleted group go first, then their owners.
    async fn wind_up(
        &mut self,
        object: Option<Value>,
        mut sets: Vec<Value>,
        machines: Vec<Value>,
    ) -> Result<bool> {
        if !self.tend(&[], machines).await?.is_empty() {
            return Ok(true);
        }
        for set in &mut sets {
            self.api.release(Kind::Set, set).await?;
        }
        if let Some(mut object) = object {
            self.api.release(self.group.kind, &mut object).await?;
        }
        Ok(false)
    }

    async fn roll(
        &self,
        deployment: &Value,
        sets: &mut Vec<Value>,
        members: &[Member],
    ) -> Result<()> {
        let is_stopped = deployment["spec"]["paused"] == true;
        let next = sets.last().map_or(0, revision) + 1;
        let mut renumbered = None;
        match sets.iter().rposition(|set| same_template(set, deployment)) {
            _ if is_stopped => {}
            Some(index) if index + 1 == sets.len() => {}
            // Going back to an earlier template revives its set.
            Some(index) => {
                sets[index..].rotate_left(1);
                renumbered = Some(next);
            }
            None => {
                let set = self.api.set_object(deployment, next, 0);
                sets.push(self.api.create(Kind::Set, set).await?);
            }
        }
        let measure = |set: &Value| {
            let machines = owned(members, set);
            Set {
                replicas: set.replicas().unwrap_or_default(),
                machines: count(&machines, |_| true),
                deleting: count(&machines, Object::is_deleting),
                available: count(&machines, is_available),
            }
        };
        let mut plan: Vec<_> = sets.iter().map(measure).collect();
        let strategy = Strategy::of(deployment);
        if is_stopped {
            strategy.share(&mut plan);
        } else if let Some((new, old)) = plan.split_last_mut() {
            strategy.roll(old, new);
        }
        let newest = sets.len().saturating_sub(1);
        for (index, (set, planned)) in sets.iter_mut().zip(plan).enumerate() {
            let mut annotations = deployment.strings("/metadata/annotations");
            let number = match renumbered {
                Some(number) if index == newest => number,
                _ => revision(set),
            };
            annotations.insert(REVISION.into(), number.to_string());
            annotations.retain(|key, value| set.annotation(key) != Some(value));
            if set.replicas() != Some(planned.replicas) || !annotations.is_empty() {
                let change = json!({
                    "metadata": {"annotations": annotations},
                    "spec": {"replicas": planned.replicas},
                });
                self.api.patch(Kind::Set, set, change).await?;
            }
        }
        Ok(())
    }

    /// A MachineSet counts Machines that are being deleted, so one is replaced only once it is gone.
    async fn scale_set(&mut self, set: &Value, members: &mut [Member]) -> Result<()> {
        let have = count(&owned(members, set), |_| true);
        let wanted = set.replicas().unwrap_or_default();
        self.launch(set, wanted.saturating_sub(have));
        let order = objects::delete_order(set);
        let mut candidates: Vec<_> = (members.iter_mut())
            .filter(|member| owner_name(member.machine.name()) == set.name())
            .collect();
        candidates.sort_by_cached_key(|member| rank(member, order));
        self.scale_away(candidates, have.saturating_sub(wanted))
            .await
    }

    /// A pool replaces a Machine as soon as it begins to go, and rolls with a surge of one.
    async fn scale_pool(&mut self, pool: &Value, members: &mut [Member]) -> Result<()> {
        let mut live: Vec<_> = members
            .iter_mut()
            .filter(|m| !m.machine.is_deleting())
            .collect();
        let machines: Vec<_> = live.iter().map(|member| &member.machine).collect();
        let replicas = pool.replicas().unwrap_or_default();
        let have = count(&machines, |_| true);
        let available = count(&machines, is_available);
        let is_rolling = count(&machines, |machine| !is_current(pool, machine)) > 0;
        let wanted = replicas + u32::from(is_rolling && replicas > 0 && available <= replicas);
        self.launch(pool, wanted.saturating_sub(have));
        live.sort_by_cached_key(|member| {
            let (urgency, age, name) = rank(member, "Oldest");
            (urgency, is_current(pool, &member.machine), age, name)
        });
        self.scale_away(live, have.saturating_sub(wanted)).await
    }

    async fn scale_away(&mut self, candidates: Vec<&mut Member>, excess: u32) -> Result<()> {
        for Member { machine, .. } in candidates.into_iter().take(excess as usize) {
            if !machine.is_deleting() {
                let is_marked = machine.annotation(DELETE_MARK).is_some();
                self.group.causes.scaled_away(machine.name(), is_marked);
                self.api.delete(Kind::Machine, machine).await?;
            }
        }
        Ok(())
    }

    async fn report(
        &mut self,
        object: &mut Value,
        sets: &mut [Value],
        members: &[Member],
    ) -> Result<()> {
        let kind = self.group.kind;
        let machines: Vec<_> = members.iter().map(|member| &member.machine).collect();
        let mut current = count(&machines, |machine| is_current(object, machine)) as usize;
        if kind == Kind::Deployment {
            current = 0;
            for set in sets {
                let own = owned(members, set);
                let up_to_date = if same_template(set, object) {
                    own.len()
                } else {
                    0
                };
                current += up_to_date;
                let status = self.status(set).of_owner(Kind::Set, &own, up_to_date);
                self.api.set_status(Kind::Set, set, status).await?;
            }
        }
        if current == machines.len() || kind == Kind::Set {
            self.group.causes.rollout = None;
        }
        if kind == Kind::Pool {
            let ids = machines
                .iter()
                .map(|machine| machine.text("/spec/providerID"));
            let ids: Value = ids.filter(|id| !id.is_empty()).collect();
            if object["spec"]["providerIDList"] != ids {
                let change = json!({"spec": {"providerIDList": ids}});
                self.api.patch(kind, object, change).await?;
            }
        }
        let status = self.status(object).of_owner(kind, &machines, current);
        self.api.set_status(kind, object, status).await
    }
}

/// The Machine with the lowest rank goes first.
fn rank(member: &Member, order: &str) -> (u8, u64, String) {
    let machine = &member.machine;
    let urgency = match () {
        () if machine.is_deleting() => 0,
        () if machine.annotation(DELETE_MARK).is_some() => 1,
        () if !is_healthy(machine) => 2,
        () => 3,
    };
    let age = match order {
        _ if urgency < 3 => 0,
        "Oldest" => member.serial,
        "Newest" => u64::MAX - member.serial,
        _ => 0,
    };
    (urgency, age, machine.name().into())
}
