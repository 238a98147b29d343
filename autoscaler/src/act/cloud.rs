//! Writes to the cloud that involve no Node.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use k8s_openapi::api::core::v1::Node;
use nodelab_objects::Api;
use nodelab_provider_api::{
    Applied, Catalogue, Condition, Error, ErrorKind, Instance, InstanceId, Launch, LaunchRequest,
    NodeGroup, Result,
};

use super::{Context, Keeper, Moment};
use crate::{
    decide::{Increase, Repair},
    observe::{
        census::may_be,
        cluster::{NodeRecord, watch},
        memory::Condemned,
    },
};

/// Grows a group. If the group has grown since the plan was made, as when a delayed request takes effect,
/// nothing is sent and the next loop decides again.
pub(crate) async fn increase(
    context: &Arc<Context>,
    group: Arc<dyn NodeGroup>,
    &Increase { from, count, .. }: &Increase,
    is_still_wanted: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> Result<()> {
    let watched = group.clone();
    let has_not_grown = move |_| {
        let group = watched.clone();
        let is_still_wanted = is_still_wanted.clone();
        async move {
            match group.target_size().await {
                Ok(_) if !is_still_wanted() => Err("a pod that it was for waits no longer".into()),
                Ok(target) if target > from => Err(format!("its size is {target} by now")),
                outcome => outcome.map(drop).map_err(|error| error.to_string()),
            }
        }
    };
    context.write_if(has_not_grown, group.increase(count)).await
}

pub(crate) async fn launch(
    context: &Arc<Context>,
    catalogue: &dyn Catalogue,
    request: &LaunchRequest,
) -> Result<Launch> {
    (context.write_if(|_| async { Ok(()) }, catalogue.launch(request))).await
}

#[derive(Debug, Default)]
pub(crate) struct Repaired {
    /// How many places were given up, and instances deleted or replaced.
    pub(crate) removed: u32,
    /// Instances whose time to register starts again.
    pub(crate) reprieved: Vec<InstanceId>,
    /// The requests to end an instance that were not refused, by [`Condemned::key`].
    pub(crate) sent: Vec<(InstanceId, Applied)>,
    pub(crate) has_relaunched: bool,
    pub(crate) error: Option<Error>,
}

impl Repaired {
    fn note<T>(&mut self, instance: &Instance, outcome: &Result<T>) -> Applied {
        let applied = (outcome.as_ref()).map_or_else(Error::applied, |_| Applied::Yes);
        if applied != Applied::No
            && let Some(key) = Condemned::key(instance)
        {
            self.sent.push((key, applied));
        }
        applied
    }
}

/// Returns whether the cloud refuses to shrink the group for now, as it does during a rollout. The rollout
/// may be waiting for the dead instance, which must then be replaced instead.
pub(super) fn cannot_shrink_now(error: &Error) -> bool {
    error.kind() == ErrorKind::Conflict && error.applied() == Applied::No
}

/// A repair under way.
#[derive(Clone)]
pub(crate) struct Repairing {
    pub(crate) context: Arc<Context>,
    pub(crate) group: Keeper,
    /// See [`Condemned::is_sent`].
    pub(crate) is_sent: Arc<AtomicBool>,
}

impl Repairing {
    pub(crate) async fn run(self, repair: Repair) -> Repaired {
        let mut repaired = Repaired::default();
        if let Err(error) = self.try_repair(repair, &mut repaired).await {
            repaired.error = Some(error);
        }
        // The plan is out of date, which is not a failure.
        repaired.error.take_if(|error| Condition::was_unmet(error));
        repaired
    }

    async fn try_repair(&self, mut repair: Repair, done: &mut Repaired) -> Result<()> {
        if repair.cancel > 0 {
            let cancel = self.group.decrease_target(repair.cancel);
            match self.unless_joined(None, cancel).await {
                Ok(cancelled) => done.removed += cancelled,
                Err(error) => done.error = Some(error),
            }
        }
        if !repair.delete.is_empty() {
            let (ids, doomed): (Vec<_>, Vec<_>) = repair.delete.iter().cloned().unzip();
            let delete = self.group.delete(&ids);
            let deletions = self.unless_joined(Some(doomed), delete).await?;
            for (deletion, (id, instance)) in deletions.into_iter().zip(repair.delete) {
                done.note(&instance, &deletion.outcome);
                match deletion.outcome {
                    Ok(_) => done.removed += 1,
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    Err(error) => {
                        if cannot_shrink_now(&error) {
                            repair.replace.push((id, instance));
                        }
                        done.error = Some(error);
                    }
                }
            }
        }
        for (id, instance) in repair.replace {
            let replace = self.group.replace(&id);
            let outcome = (self.unless_joined(Some(vec![instance.clone()]), replace)).await;
            done.has_relaunched = true;
            // The new machine may have the same name, and the reply may be lost.
            if done.note(&instance, &outcome) != Applied::No {
                done.reprieved.push(id);
            }
            outcome?;
            done.removed += 1;
        }
        Ok(())
    }

    /// Makes a write on condition that none of the `doomed` instances has a Node. With `None`
    /// they are the undelivered ones, among which the provider chooses.
    async fn unless_joined<T>(
        &self,
        doomed: Option<Vec<Instance>>,
        write: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let repairing = self.clone();
        let has_no_node = move |moment| {
            let repairing = repairing.clone();
            let doomed = doomed.clone();
            async move {
                repairing.check_nodeless(doomed.as_deref()).await?;
                let is_sending = moment == Moment::Sending && doomed.is_some();
                repairing.is_sent.fetch_or(is_sending, Ordering::Relaxed);
                Ok(())
            }
        };
        self.context.write_if(has_no_node, write).await
    }

    /// Asks the API server itself: the watch may lag, and ending such an instance would end its pods.
    async fn check_nodeless(&self, doomed: Option<&[Instance]>) -> Result<(), String> {
        // The provider's latest read may know a name or an address that the plan did not.
        let mut suspects = match &self.group {
            Keeper::Group(group) => group.instances().await.map_err(|it| it.to_string())?,
            Keeper::Catalogue(_) => Vec::new(),
        };
        suspects.retain(|now| match doomed {
            Some(doomed) => (doomed.iter()).any(|was| Condemned::key(was) == Condemned::key(now)),
            None => now.state.is_undelivered() && now.id.is_some(),
        });
        suspects.extend(doomed.into_iter().flatten().cloned());
        if suspects.is_empty() {
            return Ok(());
        }
        let nodes = Api::<Node>::all(self.context.client.clone());
        let mut joined = None;
        let listed = watch::list(&nodes, None, |node| {
            let node = NodeRecord::parse(node);
            if suspects.iter().any(|instance| may_be(instance, &node)) {
                joined = Some(format!("node {} has joined after all", node.name()));
            }
        });
        (listed.await).map_err(|error| format!("cannot list Nodes: {error}"))?;
        match joined {
            Some(why) => Err(why),
            None => Ok(()),
        }
    }
}
