//! One group in a script: the provider's calls beside the cloud's truth.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use nodelab_mock_cloud::{Fault, FaultKind, GroupSpec};
use nodelab_provider_api::{
    Applied, Deletion, Error, ErrorKind, Instance, InstanceId, InstanceState, NodeGroup, Removed,
};
use tokio::time::{Instant, sleep};

use super::{
    Testbed, TrueGroup,
    lab::{DEADLINE, Lab, Refusal, Reply, SCAN, Step, Stop, ensure},
};

pub(super) struct Group<'a> {
    pub(super) lab: &'a Lab<'a>,
    testbed: &'a dyn Testbed,
    pub(super) spec: &'a GroupSpec,
    pub(super) name: &'a str,
    pub(super) id: String,
    /// The target that it was created with.
    pub(super) size: u32,
    /// The instances that ran at the start, oldest first.
    pub(super) originals: Vec<InstanceId>,
}

impl<'a> Group<'a> {
    pub(super) fn new(
        lab: &'a Lab<'a>,
        testbed: &'a dyn Testbed,
        spec: &'a GroupSpec,
        truth: &TrueGroup,
    ) -> Self {
        Self {
            lab,
            testbed,
            spec,
            name: &spec.name,
            id: truth.id.clone(),
            size: spec.size.unwrap_or(spec.min),
            originals: truth.running(),
        }
    }

    /// A fault that strikes only this group.
    pub(super) fn fault(&self, kind: FaultKind) -> Fault {
        Fault::new(kind).group(self.name)
    }

    pub(super) async fn call<T>(
        &self,
        name: &str,
        call: impl AsyncFnOnce(&dyn NodeGroup) -> Result<T, Error>,
    ) -> Reply<T> {
        let name = format!("{name} on {}", self.name);
        self.lab
            .call(name, async |provider| {
                call(provider.node_group(&self.id).await?.as_ref()).await
            })
            .await
    }

    pub(super) async fn target(&self) -> Reply<u32> {
        self.call("target_size", async |group| group.target_size().await)
            .await
    }

    pub(super) async fn instances(&self) -> Reply<Vec<Instance>> {
        self.call("instances", async |group| group.instances().await)
            .await
    }

    /// The ids of the instances that the provider calls running.
    pub(super) async fn listed_as_running(&self) -> Reply<BTreeSet<InstanceId>> {
        let running = self
            .instances()
            .await?
            .into_iter()
            .filter(|i| i.state == InstanceState::Running);
        Ok(running.filter_map(|instance| instance.id).collect())
    }

    pub(super) async fn template(&self) -> Reply<Node> {
        Ok(self
            .call("template", async |group| group.template().await)
            .await?
            .node)
    }

    pub(super) async fn increase(&self, count: u32) -> Reply {
        self.call(&format!("increase({count})"), async |group| {
            group.increase(count).await
        })
        .await
    }

    pub(super) async fn decrease(&self, count: u32) -> Reply<u32> {
        self.call(&format!("decrease_target({count})"), async |group| {
            group.decrease_target(count).await
        })
        .await
    }

    pub(super) async fn try_delete(&self, ids: &[InstanceId]) -> Reply<Vec<Deletion>> {
        self.lab.named.borrow_mut().extend(ids.iter().cloned());
        self.call("delete", async |group| group.delete(ids).await)
            .await
    }

    /// Deletes one instance, with either kind of failure as the error.
    pub(super) async fn delete(&self, id: &InstanceId) -> Reply<Removed> {
        let outcome = match &self.try_delete(std::slice::from_ref(id)).await?[..] {
            [only] => only.outcome.clone(),
            other => Err(Error::new(
                ErrorKind::Other,
                format!("{} outcomes for one id", other.len()),
            )),
        };
        outcome.map_err(|error| {
            self.lab
                .errors
                .borrow_mut()
                .push_str(&format!("{error}\n{error:?}\n"));
            Refusal {
                call: format!("deleting {id}"),
                error,
            }
        })
    }

    pub(super) async fn replace(&self, id: &InstanceId) -> Reply {
        self.lab.named.borrow_mut().insert(id.clone());
        self.call("replace", async |group| group.replace(id).await)
            .await
    }

    /// Asks for an increase each loop, as an autoscaler would, while it certainly has not happened.
    pub(super) async fn insist_on_increase(&self, count: u32) -> Reply {
        let began = Instant::now();
        loop {
            match self.increase(count).await {
                Err(refusal)
                    if refusal.error.applied() == Applied::No && began.elapsed() < DEADLINE =>
                {
                    self.lab.scan().await
                }
                outcome => return outcome,
            }
        }
    }

    /// Every failure that the provider shows now, on an instance or for the increase as a whole.
    pub(super) async fn failures(&self) -> Reply<Vec<Error>> {
        let failed =
            self.instances()
                .await?
                .into_iter()
                .filter_map(|instance| match instance.state {
                    InstanceState::Failed(error) => Some(error),
                    _ => None,
                });
        let whole = self
            .call("increase_failure", async |group| {
                group.increase_failure().await
            })
            .await?;
        Ok(failed.chain(whole).collect())
    }

    /// Asks for an increase that the cloud will not deliver in full, and returns what the provider
    /// says of it, at once or after one refresh.
    pub(super) async fn doomed_increase(&self, count: u32) -> Step<Vec<Error>> {
        if let Err(refusal) = self.increase(count).await {
            return Ok(vec![refusal.error]);
        }
        sleep(SCAN * 3).await;
        self.lab.refresh().await?;
        let failures = self.failures().await?;
        ensure!(
            !failures.is_empty(),
            "the launches of {} failed, and a refresh shows no failure",
            self.name
        );
        Ok(failures)
    }

    pub(super) async fn increase_fails_with(&self, count: u32, kind: ErrorKind) -> Step {
        expect_kind(&self.doomed_increase(count).await?, kind)
    }

    /// Raises the target during a stockout, and refreshes once the launches have failed.
    pub(super) async fn leave_unfilled(&self, count: u32) -> Step {
        let before = self.truth().target;
        self.increase_fails_with(count, ErrorKind::Stockout).await?;
        if self.truth().target == before {
            return Err(Stop::Skip(
                "this cloud refuses a resize that it cannot fill".into(),
            ));
        }
        Ok(())
    }

    /// Cancels whatever the provider lists as undelivered.
    pub(super) async fn give_back(&self) -> Step {
        let instances = self.instances().await?;
        let undelivered: u32 = instances
            .iter()
            .map(|i| u32::from(i.state.is_undelivered()))
            .sum();
        if undelivered > 0 {
            let cancelled = self.decrease(undelivered).await?;
            ensure!(
                cancelled == undelivered,
                "{cancelled} of {undelivered} undelivered instances were cancelled"
            );
        }
        Ok(())
    }

    pub(super) fn truth(&self) -> TrueGroup {
        let truth = self
            .testbed
            .groups()
            .into_iter()
            .find(|group| group.name == self.name);
        truth.unwrap_or_else(|| TrueGroup::new(self.name, &self.id, 0, Vec::new()))
    }

    /// The running instances that were not there at the start.
    pub(super) fn newcomers(&self) -> Vec<InstanceId> {
        let mut running = self.truth().running();
        running.retain(|id| !self.originals.contains(id));
        running
    }

    /// The Nodes of the instances that run.
    pub(super) async fn nodes(&self) -> Step<Vec<Node>> {
        let truth = self.truth();
        let running = truth.running();
        let mut nodes = self.lab.nodes().await?;
        nodes.retain(|node| {
            let name = node.metadata.name.as_ref();
            truth
                .instances
                .iter()
                .any(|i| name == Some(&i.node_name) && running.contains(&i.id))
        });
        Ok(nodes)
    }

    /// The running instances that the provider can match to no Node.
    pub(super) async fn unregistered(&self) -> Step<Vec<InstanceId>> {
        let nodes = self.lab.nodes().await?;
        let instances = self.instances().await?.into_iter();
        let lost = instances.filter(|i| {
            matches!(i.state, InstanceState::Running | InstanceState::Creating)
                && !nodes.iter().any(|node| i.may_be(node))
        });
        Ok(lost.filter_map(|instance| instance.id).collect())
    }

    pub(super) fn expect_target(&self, expected: u32) -> Step {
        let target = self.truth().target;
        ensure!(
            target == expected,
            "the cloud has {} at a target of {target}, not {expected}",
            self.name
        );
        Ok(())
    }

    pub(super) fn expect_running(&self, ids: &[InstanceId]) -> Step {
        let running = self.truth().running();
        for id in ids {
            ensure!(running.contains(id), "{id} no longer runs");
        }
        Ok(())
    }

    pub(super) fn expect_gone(&self, ids: &[InstanceId]) -> Step {
        let running = self.truth().running();
        for id in ids {
            ensure!(!running.contains(id), "{id} still runs");
        }
        Ok(())
    }

    /// Checks that the provider shows this target, and lists as many instances that count toward it.
    pub(super) async fn expect_shown(&self, expected: u32) -> Step {
        let name = self.name;
        let target = self.target().await?;
        ensure!(
            target == expected,
            "the provider shows {name} at a target of {target}, not {expected}"
        );
        let instances = self.instances().await?;
        let counted = instances
            .iter()
            .filter(|i| i.state.counts_toward_target())
            .count();
        ensure!(
            counted == expected as usize,
            "the provider lists {counted} instances toward a target of {expected} in {name}"
        );
        Ok(())
    }

    /// Checks that the provider shows the cloud's target, and lists as running exactly the instances that run.
    pub(super) async fn expect_true_view(&self) -> Step {
        let truth = self.truth();
        self.expect_shown(truth.target).await?;
        let listed = self.listed_as_running().await?;
        let running = BTreeSet::from_iter(truth.running());
        match listed.symmetric_difference(&running).next() {
            Some(id) if listed.contains(id) => {
                Err(Stop::Fail(format!("{id} is listed as running, and is not")))
            }
            Some(id) => Err(Stop::Fail(format!(
                "{id} runs, and is not listed as running"
            ))),
            None => Ok(()),
        }
    }

    /// Waits for the cloud to settle. Then checks that it has this target and as many machines with Nodes, and that the
    /// provider agrees.
    pub(super) async fn settles_at(&self, size: u32) -> Step {
        self.lab.settle().await?;
        self.expect_target(size)?;
        let running = self.truth().running().len();
        let nodes = self.nodes().await?.len();
        ensure!(
            (running, nodes) == (size as usize, size as usize),
            "{} has {running} running instances and {nodes} Nodes, not {size}",
            self.name
        );
        self.expect_true_view().await
    }

    /// Checks that a write's reply agrees with what happened to the target, and returns the target. Applied once, the
    /// write would move it from `before` to `after`.
    pub(super) fn expect_honest<T>(&self, reply: &Reply<T>, before: u32, after: u32) -> Step<u32> {
        let target = self.truth().target;
        let (is_true, said) = match reply {
            Ok(_) => (target == after, "the call succeeded".to_owned()),
            Err(refusal) => match refusal.error.applied() {
                Applied::No => (target == before, format!("{refusal}, as not applied")),
                Applied::Yes => (target == after, refusal.to_string()),
                Applied::Unknown => (target == before || target == after, refusal.to_string()),
            },
        };
        ensure!(
            is_true,
            "a change from {before} to {after} left {} at {target}; {said}",
            self.name
        );
        Ok(target)
    }
}

/// Checks that the call failed with this kind, and says that it changed nothing.
pub(super) fn expect_refused<T>(what: &str, reply: Reply<T>, kind: ErrorKind) -> Step {
    let Err(Refusal { error, .. }) = reply else {
        return Err(Stop::Fail(format!("{what} succeeded")));
    };
    ensure!(
        error.kind() == kind && error.applied() == Applied::No,
        "{what} should fail as {kind} and change nothing, and gave {error}"
    );
    Ok(())
}

pub(super) fn expect_kind(failures: &[Error], kind: ErrorKind) -> Step {
    for error in failures {
        ensure!(
            error.kind() == kind,
            "expected a failure of kind {kind}, and got {error}"
        );
    }
    Ok(())
}
