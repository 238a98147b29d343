//! Resizing, and removing chosen Machines.
//!
//! Cluster API has no call that removes a Machine and lowers replicas at once. So the Machine is
//! marked, which on all but Azure's pools can be undone, and then replicas are lowered on
//! condition that the group has not changed since it was read.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use http::Method;
use nodelab_provider_api::{
    Applied, Condition, Error, ErrorKind, Instance, Result, driver::Driver,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{
    api::unless_gone,
    driver::ClusterApi,
    group::{Detail, State, problem},
    machine::{is_booting, is_delivered, is_unhealthy},
    model::{Kind, Object},
};

/// The value of our marks. Cluster API looks only at the key.
const MARK: &str = "nodelab";
/// This kind of pool ends a marked Machine whatever its replicas say.
const EAGER_POOL: &str = "AzureMachinePool";
/// The most attempts to lower the replicas of an `EAGER_POOL` while only its status changes.
const SCALE_ATTEMPTS: u32 = 4;

/// What is to become of a Machine that we marked, if it outlives the write.
#[derive(Clone, Copy, PartialEq)]
enum Fate {
    Unmark,
    /// Delete the Machine. Replicas were lowered for it, but another Machine that was already going may
    /// absorb the decrease.
    Delete,
    /// Another process made the mark, and may still have been using it when we saw it at this time.
    Orphaned(Instant),
}

/// The fate of each marked Machine of a group, by name. A write holds the lock, so that a refresh
/// cannot sweep its marks away.
type GroupMarks = Arc<tokio::sync::Mutex<BTreeMap<String, Fate>>>;

/// The marks that this provider has made and not yet seen go, by group.
#[derive(Default)]
pub(crate) struct Marks(Mutex<BTreeMap<String, GroupMarks>>);

impl Marks {
    fn of(&self, group: &State) -> GroupMarks {
        let mut groups = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        groups.entry(group.id.clone()).or_default().clone()
    }
}

/// Reports an error as not applied. A mark is only a preparation: whatever became of it, the caller's
/// change was not made.
fn not_applied(error: Error) -> Error {
    error.with_applied(Applied::No)
}

impl Detail {
    pub(crate) fn machine_of(&self, instance: &Instance) -> Result<&Object> {
        let is_it =
            |machine: &&Object| Some(&machine.metadata.name) == instance.cloud_name.as_ref();
        let why = "its infrastructure has no Machines, so no one instance can be removed";
        let refusal = || problem(ErrorKind::Refused, self.kind, &self.object, why);
        self.machines.iter().find(is_it).ok_or_else(refusal)
    }

    fn machines_other_than<'a>(
        &'a self,
        chosen: &'a [&Object],
    ) -> impl Iterator<Item = &'a Object> {
        let is_other = |it: &&Object| {
            chosen
                .iter()
                .all(|one| one.metadata.name != it.metadata.name)
        };
        self.live_machines().filter(is_other)
    }

    fn check_safe_to_shrink(&self) -> Result<()> {
        let Some(why) = self.unsafe_to_shrink else {
            return Ok(());
        };
        let why = format!("{why}, so fewer replicas could end the wrong Machine");
        Err(problem(ErrorKind::Conflict, self.kind, &self.object, &why))
    }

    /// Fails if Cluster API could remove one of `rivals` instead of the Machine that the caller meant.
    fn check_no_rival<'a>(&self, mut rivals: impl Iterator<Item = &'a Object>) -> Result<()> {
        let Some(rival) = rivals.find(|it| is_unhealthy(it)) else {
            return Ok(());
        };
        let why = format!(
            "Machine {} has no healthy Node, so fewer replicas could end it instead",
            rival.metadata.name
        );
        Err(problem(ErrorKind::Conflict, self.kind, &self.object, &why))
    }
}

impl ClusterApi {
    pub(crate) async fn grow(&self, group: &State, count: u32) -> Result<()> {
        self.scale(group, group.target + count).await
    }

    pub(crate) async fn shrink_unfilled(&self, group: &State, count: u32) -> Result<()> {
        let detail = &group.detail;
        if detail.kind == Kind::Pool {
            let why =
                "a pool lists its instances minutes late, so its empty places may have machines";
            return Err(problem(
                ErrorKind::Refused,
                detail.kind,
                &detail.object,
                why,
            ));
        }
        detail.check_safe_to_shrink()?;
        // A Machine that is created just now ties with every other that is unhealthy or marked.
        let joined = detail.live_machines();
        detail.check_no_rival(joined.filter(|it| !it.status.node_ref.name.is_empty()))?;
        let mut marks = self.marks.of(group).lock_owned().await;
        self.clear_rival_marks(detail, &[], &mut marks).await?;
        self.scale(group, group.target - count).await
    }

    pub(crate) async fn shrink_by(
        &self,
        group: &State,
        instances: &[Instance],
    ) -> Result<Vec<Result<()>>> {
        let detail = &group.detail;
        let chosen = instances.iter().map(|instance| detail.machine_of(instance));
        let chosen = chosen.collect::<Result<Vec<_>>>()?;
        let below = &detail.object.spec.template.spec.infrastructure_ref.kind;
        if detail.kind == Kind::Pool && !self.settings.pool_infrastructure.contains(below) {
            let why = format!("{below} is not known to remove marked Machines first");
            return Err(problem(
                ErrorKind::Refused,
                detail.kind,
                &detail.object,
                &why,
            ));
        }
        detail.check_safe_to_shrink()?;
        if detail.kind != Kind::Pool && !self.ranks_marks_first(detail).await? {
            // A Machine whose launch has failed is no rival: nothing is lost if it goes first.
            let rivals = || (detail.machines_other_than(&chosen)).filter(|it| is_delivered(it));
            if rivals().any(is_booting) {
                self.await_boots(group).await?;
            }
            detail.check_no_rival(rivals())?;
        }
        let mut marks = self.marks.of(group).lock_owned().await;
        self.clear_rival_marks(detail, &chosen, &mut marks).await?;
        if below == EAGER_POOL {
            return Ok(self.shrink_eager_pool(group, &chosen, instances).await);
        }

        let mut outcomes = Vec::new();
        for (machine, instance) in chosen.iter().zip(instances) {
            marks.insert(machine.metadata.name.clone(), Fate::Unmark);
            let outcome = self.mark(machine, instance).await;
            // If the mark may be there despite the error, this Machine could be removed instead of one
            // that was marked successfully.
            let was_marked = self.settings.mark_on(machine).is_some();
            if outcome
                .as_ref()
                .is_err_and(|error| was_marked || error.applied() != Applied::No)
                && let Err(error) = Condition::waived(self.unmark(machine)).await
            {
                self.unmark_all(&chosen[..outcomes.len()]).await;
                return Err(not_applied(error));
            }
            outcomes.push(outcome.map_err(not_applied));
        }
        let marked = chosen
            .iter()
            .zip(&outcomes)
            .filter(|(_, outcome)| outcome.is_ok());
        let marked: Vec<_> = marked.map(|(machine, _)| *machine).collect();
        if marked.is_empty() {
            return Ok(outcomes);
        }
        let count = u32::try_from(marked.len()).unwrap_or(u32::MAX);
        if let Err(error) = self.scale(group, group.target.saturating_sub(count)).await {
            // If replicas may have fallen, the marks must stay until a refresh knows.
            if error.applied() == Applied::No {
                self.unmark_all(&marked).await;
            }
            return Ok(outcomes
                .into_iter()
                .map(|outcome| outcome.and(Err(error.clone())))
                .collect());
        }
        // Places that have no Machine, or one that is already going, absorb a decrease first.
        let is_absorbed = detail.live_machines().count() < group.target as usize;
        for machine in marked {
            marks.insert(machine.metadata.name.clone(), Fate::Delete);
            if is_absorbed && let Err(error) = Condition::waived(self.delete_machine(machine)).await
            {
                tracing::warn!(machine = machine.metadata.name, %error, "left for the next refresh to delete");
            }
        }
        Ok(outcomes)
    }

    /// Whether Cluster API removes marked Machines before unhealthy ones. Up to Cluster API 1.8 a
    /// marked Machine ties with an unhealthy one, and the name decides. Later releases serve v1beta2,
    /// or preview its conditions.
    async fn ranks_marks_first(&self, detail: &Detail) -> Result<bool> {
        Ok(!detail.object.status.v1beta2.conditions.is_empty()
            || !self.resource("Machine").await?.is_version("v1beta1"))
    }

    /// Gives booting Machines time to join. The write is then refused all the same, as its read is
    /// old, and the driver layer tries it again.
    async fn await_boots(&self, group: &State) -> Result<()> {
        let tuning = self.management.tuning();
        let began = Instant::now();
        while began.elapsed() < tuning.call_timeout / 4 {
            sleep(tuning.backoff * 5).await;
            let now = self.read(group).await.map_err(not_applied)?;
            if !now.detail.live_machines().any(is_booting) {
                break;
            }
        }
        Ok(())
    }

    async fn clear_rival_marks(
        &self,
        detail: &Detail,
        chosen: &[&Object],
        marks: &mut BTreeMap<String, Fate>,
    ) -> Result<()> {
        for other in detail.machines_other_than(chosen) {
            if self.settings.mark_on(other).is_some() {
                let machine = &other.metadata.name;
                tracing::warn!(
                    machine,
                    "removing a deletion mark that would end the wrong Machine"
                );
                self.unmark(other).await.map_err(not_applied)?;
                marks.remove(machine);
            }
        }
        Ok(())
    }

    /// Shrinks an `EAGER_POOL`. There the mark itself deletes the Machine, and lower replicas only
    /// prevent a replacement.
    async fn shrink_eager_pool(
        &self,
        group: &State,
        chosen: &[&Object],
        instances: &[Instance],
    ) -> Vec<Result<()>> {
        let mut outcomes = Vec::new();
        for (machine, instance) in chosen.iter().zip(instances) {
            outcomes.push(self.mark(machine, instance).await);
        }
        let count = outcomes.iter().map(|it| u32::from(it.is_ok())).sum();
        let lower = async {
            let mut latest = group.clone();
            let mut attempt = 1;
            loop {
                match self
                    .scale(&latest, group.target.saturating_sub(count))
                    .await
                {
                    Err(error)
                        if error.kind() == ErrorKind::Conflict && attempt < SCALE_ATTEMPTS =>
                    {
                        latest = self.read(group).await?;
                        attempt += 1;
                        if latest.target != group.target {
                            return Err(error);
                        }
                    }
                    outcome => return outcome,
                }
            }
        };
        if count > 0
            && let Err(error) = Condition::waived(lower).await
        {
            let why = format!(
                "the Machine is ending and may be replaced: {}",
                error.message()
            );
            let told = Error::new(error.kind(), why).with_applied(Applied::Yes);
            let marked = outcomes.iter_mut().filter(|outcome| outcome.is_ok());
            for outcome in marked {
                *outcome = Err(told.clone());
            }
        }
        outcomes
    }

    /// Deals with nodelab's marks on Machines that have outlived their write. The marks of other
    /// programs are left alone here.
    pub(crate) async fn sweep_marks(&self, listed: &State) {
        let marks = self.marks.of(listed);
        let Ok(mut marks) = marks.try_lock() else {
            return;
        };
        let live = listed.detail.live_machines();
        for machine in live.filter(|machine| self.settings.mark_on(machine) == Some(MARK)) {
            let name = machine.metadata.name.clone();
            marks.entry(name).or_insert(Fate::Orphaned(Instant::now()));
        }
        let tuning = self.management.tuning();
        let is_due = |fate: &Fate| match fate {
            Fate::Orphaned(seen) => seen.elapsed() >= tuning.read_lag + tuning.request_timeout,
            Fate::Unmark | Fate::Delete => true,
        };
        let is_pending = |state: &State, name: &String| {
            state
                .detail
                .live_machines()
                .any(|m| m.metadata.name == *name)
        };
        marks.retain(|name, _| is_pending(listed, name));
        if !marks.values().any(is_due) || listed.busy {
            return;
        }
        let sweep = async {
            let group = self.read(listed).await?;
            if group.busy {
                return Ok(());
            }
            for machine in group.detail.live_machines() {
                match marks.get(&machine.metadata.name) {
                    Some(fate) if !is_due(fate) => continue,
                    Some(Fate::Delete) => self.delete_machine(machine).await?,
                    Some(_) if self.settings.mark_on(machine) == Some(MARK) => {
                        self.unmark(machine).await?
                    }
                    _ => {}
                }
                marks.remove(&machine.metadata.name);
            }
            Ok::<_, Error>(())
        };
        if let Err(error) = sweep.await {
            tracing::warn!(group = listed.id, %error, "deletion marks are left for the next refresh");
        }
    }

    pub(crate) async fn delete_machine(&self, machine: &Object) -> Result<()> {
        let path = self.path("Machine", machine).await?;
        let options = json!({
            "apiVersion": "v1", "kind": "DeleteOptions",
            "preconditions": {"uid": machine.metadata.uid},
        });
        unless_gone(
            self.management
                .write("delete", Method::DELETE, &path, &options)
                .await,
        )
        .map(drop)
    }

    async fn scale(&self, group: &State, replicas: u32) -> Result<()> {
        let before = &group.detail.object.metadata;
        let path = self
            .path(group.detail.kind.name(), &group.detail.object)
            .await?;
        let change = json!({
            "metadata": {"resourceVersion": before.resource_version},
            "spec": {"replicas": replicas},
        });
        let scale = format!("{path}/scale");
        let error = match self
            .management
            .write("scale", Method::PATCH, &scale, &change)
            .await
        {
            Err(error) if error.applied() == Applied::Unknown => error,
            outcome => return outcome,
        };
        let Ok(now) = self.management.get::<Object>("get", &path).await else {
            return Err(error);
        };
        // A request that timed out can still land for as long as its precondition holds.
        let is_over = error.kind() != ErrorKind::Timeout
            || now.metadata.resource_version != before.resource_version;
        if now.spec.replicas == Some(replicas.into()) {
            Ok(())
        } else if now.metadata.generation == before.generation && is_over {
            Err(not_applied(error))
        } else {
            Err(error)
        }
    }

    async fn mark(&self, machine: &Object, instance: &Instance) -> Result<()> {
        let path = self.path("Machine", machine).await?;
        let mut change =
            json!({"metadata": {"annotations": {self.settings.key("delete-machine"): MARK}}});
        // A Machine that was chosen because it was undelivered must be spared if it has come up since.
        if instance.state.is_undelivered() {
            change["metadata"]["resourceVersion"] =
                machine.metadata.resource_version.as_str().into();
        }
        let error = match self
            .management
            .write("mark", Method::PATCH, &path, &change)
            .await
        {
            Err(error) if error.applied() == Applied::Unknown => error,
            // It went by itself since the read, which the next read will show.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(Error::new(ErrorKind::Conflict, error.message()));
            }
            outcome => return outcome,
        };
        match self.management.get::<Object>("get", &path).await {
            Ok(now) if self.settings.mark_on(&now).is_some() => Ok(()),
            Ok(_) if error.kind() != ErrorKind::Timeout => Err(not_applied(error)),
            _ => Err(error),
        }
    }

    async fn unmark(&self, machine: &Object) -> Result<()> {
        let path = self.path("Machine", machine).await?;
        let change =
            json!({"metadata": {"annotations": {self.settings.key("delete-machine"): null}}});
        unless_gone(
            self.management
                .write("unmark", Method::PATCH, &path, &change)
                .await,
        )
        .map(drop)
    }

    async fn unmark_all(&self, machines: &[&Object]) {
        for machine in machines {
            if let Err(error) = Condition::waived(self.unmark(machine)).await {
                tracing::warn!(machine = machine.metadata.name, %error, "left for the next refresh to unmark");
            }
        }
    }
}
