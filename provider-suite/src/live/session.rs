//! One group under a live run: what was there, what is ours, and how to put it back.

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use nodelab_mock_cloud::{Fault, FaultKind, GroupStatus, Phase};
use nodelab_provider_api::{
    Applied, CloudProvider, Error, Instance, InstanceId, InstanceState, NodeGroup,
};
use nodelab_report::Outcome;
use nodelab_runner::FaultTally;
use tokio::time::{Instant, sleep};

use super::{Live, LiveError, control::Control, scripts::Check};
use crate::{
    Event,
    lab::{Injected, Refusal, Step, Stop, ensure, never_fired},
    ledger::history,
};

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self {
            call: "a call".into(),
            error,
        }
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Refusal::from(error).into()
    }
}

/// The group as the provider shows it after a refresh.
pub(super) struct View {
    pub(super) target: u32,
    pub(super) instances: Vec<Instance>,
}

impl View {
    async fn read(provider: &dyn CloudProvider, group: &dyn NodeGroup) -> Result<Self, Error> {
        provider.refresh().await?;
        Ok(Self {
            target: group.target_size().await?,
            instances: group.instances().await?,
        })
    }

    fn ids(&self, wanted: impl Fn(&InstanceState) -> bool) -> BTreeSet<InstanceId> {
        let instances = self
            .instances
            .iter()
            .filter(|instance| wanted(&instance.state));
        instances
            .filter_map(|instance| instance.id.clone())
            .collect()
    }

    pub(super) fn running(&self) -> BTreeSet<InstanceId> {
        self.ids(|state| *state == InstanceState::Running)
    }
}

pub(crate) struct Session<'a> {
    live: &'a Live<'a>,
    pub(super) provider: &'a dyn CloudProvider,
    pub(super) group: Arc<dyn NodeGroup>,
    control: Option<Control>,
    /// The target at the start, and the instances that filled it.
    pub(super) size: u32,
    pub(super) originals: BTreeSet<InstanceId>,
    /// How many instances the run may have added and not yet removed.
    owed: Cell<u32>,
    /// The instances known to be ours, each with whether a delete has been sent.
    ours: RefCell<BTreeMap<InstanceId, bool>>,
    rules: RefCell<Vec<(String, FaultKind)>>,
    ledger_seq: Cell<u64>,
}

/// Over gRPC a group has only its id, which on most clouds is a path that ends in its name.
async fn find_group(
    provider: &dyn CloudProvider,
    wanted: &str,
) -> Result<Arc<dyn NodeGroup>, LiveError> {
    let found = provider.node_groups().await?;
    let is_named = |group: &&Arc<dyn NodeGroup>| group.id().rsplit('/').next() == Some(wanted);
    match found.groups.iter().filter(is_named).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        _ => Ok(provider.node_group(wanted).await?),
    }
}

impl<'a> Session<'a> {
    pub(super) async fn open(
        live: &'a Live<'a>,
        control: Option<Control>,
    ) -> Result<Self, LiveError> {
        let provider = live.provider.as_ref();
        provider.refresh().await?;
        let group = find_group(provider, &live.group).await?;
        let view = View::read(provider, group.as_ref()).await?;
        let bounds = group.bounds();
        let originals =
            view.ids(|state| matches!(state, InstanceState::Running | InstanceState::Stopped));
        let size = view.target;
        if originals.len() != size as usize || !(bounds.min..=bounds.max).contains(&size) {
            return Err(LiveError::NotAtRest(format!(
                "group {} is not at rest: it has {} machines, a target of {size} and the bounds {bounds}",
                group.id(),
                originals.len()
            )));
        }
        let mut ledger_seq = 0;
        if let Some(control) = &control {
            let truth = control.group(group.id()).await.map_err(LiveError::Mock)?;
            let ids: BTreeSet<InstanceId> = truth
                .instances
                .iter()
                .map(|i| i.provider_id.as_str().into())
                .collect();
            if truth.target != size || !originals.is_subset(&ids) {
                return Err(LiveError::Mock(format!(
                    "the provider does not seem to speak to this mock: they differ on the size or instances of {}",
                    group.id()
                )));
            }
            let ledger = control.ledger(0).await.map_err(LiveError::Mock)?;
            ledger_seq = ledger.last().map_or(0, |entry| entry.seq + 1);
        }
        Ok(Self {
            live,
            provider,
            group,
            control,
            size,
            originals,
            owed: Cell::default(),
            ours: RefCell::default(),
            rules: RefCell::default(),
            ledger_seq: ledger_seq.into(),
        })
    }

    /// Runs a check and cleans up after it. Also returns whether the size is as it was.
    pub(super) async fn run(&self, check: &Check) -> (Outcome, bool) {
        let began = Instant::now();
        let law = check.id.split('.').next().unwrap_or_default();
        let ending = (check.script)(self).await;
        let mut tally = FaultTally::new(ending.is_ok(), began.elapsed());
        let mut stops = Vec::from_iter(ending.err());
        if let Some(control) = &self.control {
            for (id, kind) in self.rules.take() {
                match control.lift(&id).await {
                    Ok(strikes) => tally.require(kind, strikes.into(), never_fired(kind)),
                    Err(why) => stops.push(Stop::Harness(why)),
                }
            }
        }
        let (fired, mut findings) = tally.finish();
        let mut windows = Vec::new();
        let restored = self.restore().await;
        let lost = restored
            .as_ref()
            .map_or(None, |present| self.originals.difference(present).next());
        let is_restored = restored.is_ok() && lost.is_none();
        stops.extend(
            lost.map(|id| Stop::harness(format!("{id}, which was there at the start, is gone"))),
        );
        stops.extend(restored.err().map(Stop::Harness));
        if let Some(control) = &self.control {
            stops.extend(self.audit(control, &mut windows).await.err());
        }
        self.ours.take();
        self.owed.take();
        findings.extend(
            stops
                .into_iter()
                .map(|stop| stop.finding(law, began.elapsed())),
        );
        let mut outcome = Outcome::new(check.id, self.provider.name(), check.description, findings);
        outcome.faults_fired = fired;
        outcome.windows = windows;
        (outcome, is_restored)
    }

    async fn audit(&self, control: &Control, windows: &mut Vec<String>) -> Step {
        let entries = control
            .ledger(self.ledger_seq.get())
            .await
            .map_err(Stop::Harness)?;
        self.ledger_seq.set(
            entries
                .last()
                .map_or(self.ledger_seq.get(), |entry| entry.seq + 1),
        );
        let own = control
            .group(self.group.id())
            .await
            .map_err(Stop::Harness)?
            .name;
        for record in history(&entries, Instant::now()) {
            match record.event {
                Event::Ended { group, id } if group == own => {
                    ensure!(
                        self.ours.borrow().get(&id) == Some(&true),
                        "{id} was ended, and no call named it"
                    );
                }
                Event::Window { group, name } => windows.push(format!("{name} on {group}")),
                _ => {}
            }
        }
        Ok(())
    }

    /// The mock's own account of the group, if there is a mock.
    pub(super) async fn truth(&self) -> Step<Option<GroupStatus>> {
        match &self.control {
            Some(control) => control
                .group(self.group.id())
                .await
                .map(Some)
                .map_err(Stop::Harness),
            None => Ok(None),
        }
    }

    pub(super) fn has_mock(&self) -> bool {
        self.control.is_some()
    }

    /// Starts a fault on this group until the check ends.
    pub(super) async fn inject(&self, fault: Fault) -> Step<Injected> {
        let (Some(control), Some(truth)) = (&self.control, self.truth().await?) else {
            return Err(Stop::Skip(format!(
                "the {} fault needs a mock behind the provider",
                fault.kind
            )));
        };
        let id = control
            .add(&fault.clone().group(&truth.name))
            .await
            .map_err(Stop::Harness)?;
        self.rules.borrow_mut().push((id.clone(), fault.kind));
        Ok(Injected(vec![(id, fault.kind)]))
    }

    pub(super) fn room(&self) -> u32 {
        self.group.bounds().max.saturating_sub(self.size)
    }

    pub(super) fn needs_room(&self, count: u32) -> Step {
        if self.room() < count {
            return Err(Stop::Skip(format!(
                "the group has no room for {count} more"
            )));
        }
        Ok(())
    }

    /// Refreshes, and takes as ours the new instances that nobody else can have caused.
    pub(super) async fn look(&self) -> Result<View, Error> {
        let view = View::read(self.provider, self.group.as_ref()).await?;
        let present = view.ids(InstanceState::counts_toward_target);
        let mut ours = self.ours.borrow_mut();
        let new: Vec<_> = present
            .difference(&self.originals)
            .filter(|id| ours.get(id) != Some(&true))
            .collect();
        // A replacement for a lost original, or someone else's increase, looks just like ours.
        let is_plain = self.originals.is_subset(&present) && new.len() <= self.owed.get() as usize;
        if is_plain || self.has_mock() {
            ours.extend(new.into_iter().map(|id| (id.clone(), false)));
        }
        Ok(view)
    }

    pub(super) async fn increase(&self, count: u32) -> Result<(), Error> {
        let reply = self.group.increase(count).await;
        if !reply
            .as_ref()
            .is_err_and(|error| error.applied() == Applied::No)
        {
            self.owed.set(self.owed.get().saturating_add(count));
        }
        reply
    }

    /// Adds instances, and returns them once they run.
    pub(super) async fn grow(&self, count: u32) -> Step<Vec<InstanceId>> {
        self.needs_room(count)?;
        self.increase(count).await?;
        self.await_newcomers(count).await
    }

    pub(super) async fn await_newcomers(&self, count: u32) -> Step<Vec<InstanceId>> {
        let arrived = self.eventually(async || {
            let view = self.look().await?;
            let mut running = Vec::from_iter(view.running());
            running.retain(|id| self.ours.borrow().get(id) == Some(&false));
            ensure!(
                running.len() == count as usize,
                "{} of {count} new instances run and are known to be ours",
                running.len()
            );
            Ok(running)
        });
        // A cloud that delivers nothing breaks no law of the provider's.
        let arrived = arrived.await;
        if arrived.is_err() && self.has_mock() {
            return arrived;
        }
        arrived
            .map_err(|(Stop::Fail(why) | Stop::Skip(why) | Stop::Harness(why))| Stop::Harness(why))
    }

    /// The only way in which a live run deletes.
    pub(super) async fn delete(&self, id: &InstanceId) -> Step<Result<(), Error>> {
        let was_sent = self.ours.borrow().get(id).copied();
        let was_sent =
            was_sent.ok_or_else(|| Stop::harness(format!("{id} is not known to be ours")))?;
        let reply = self.group.delete(std::slice::from_ref(id)).await;
        let reply = reply.and_then(|deletions| {
            deletions
                .into_iter()
                .try_for_each(|deletion| deletion.outcome.map(drop))
        });
        if !was_sent
            && !reply
                .as_ref()
                .is_err_and(|error| error.applied() == Applied::No)
        {
            self.ours.borrow_mut().insert(id.clone(), true);
            self.owed.set(self.owed.get().saturating_sub(1));
        }
        Ok(reply)
    }

    /// Waits until the target is `wanted`, and only the originals and `kept` fill it.
    pub(super) async fn expect_rest(&self, wanted: u32, kept: &[InstanceId]) -> Step {
        let expected: BTreeSet<_> = self.originals.iter().chain(kept).cloned().collect();
        let at_rest = async || {
            let view = self.look().await?;
            let mut accounts = vec![(
                "provider",
                view.target,
                view.ids(InstanceState::counts_toward_target),
            )];
            if let Some(truth) = self.truth().await? {
                let counted = truth
                    .instances
                    .iter()
                    .filter(|i| i.state.counts_toward_target());
                ensure!(
                    truth.instances.iter().all(|i| i.state != Phase::Creating),
                    "instances are still being created"
                );
                accounts.insert(
                    0,
                    (
                        "mock",
                        truth.target,
                        counted.map(|i| i.provider_id.as_str().into()).collect(),
                    ),
                );
            }
            for (who, target, present) in accounts {
                ensure!(
                    target == wanted,
                    "the {who} shows a target of {target}, not {wanted}"
                );
                if let Some(id) = present.symmetric_difference(&expected).next() {
                    ensure!(
                        false,
                        "by the {who}, {id} is {}",
                        if present.contains(id) {
                            "still there"
                        } else {
                            "gone"
                        }
                    );
                }
            }
            Ok(())
        };
        self.eventually(&at_rest).await?;
        // A cloud acts on a wrong request only after a moment.
        sleep(self.pause() * 3).await;
        self.eventually(&at_rest).await
    }

    pub(super) async fn eventually<T>(&self, attempt: impl AsyncFn() -> Step<T>) -> Step<T> {
        let deadline = Instant::now() + self.live.patience;
        loop {
            match attempt().await {
                _ if self.live.interrupt.is_cancelled() => {
                    return Err(Stop::harness("the run was interrupted"));
                }
                Err(Stop::Fail(_)) if Instant::now() < deadline => sleep(self.pause()).await,
                outcome => return outcome,
            }
        }
    }

    fn pause(&self) -> Duration {
        let pause = if self.has_mock() {
            Duration::from_millis(100)
        } else {
            Duration::from_secs(5)
        };
        pause.min(self.live.patience / 100)
    }

    /// Puts the size back, whatever the check left and whether or not the run was interrupted.
    /// Returns the instances that then fill the target.
    async fn restore(&self) -> Result<BTreeSet<InstanceId>, String> {
        let began = Instant::now();
        let patience = self.live.patience;
        loop {
            let why = match self.step_back(began.elapsed() > patience / 2).await {
                Ok(present) => return Ok(present),
                Err(Stop::Fail(why) | Stop::Skip(why) | Stop::Harness(why)) => why,
            };
            if began.elapsed() > patience {
                return Err(format!(
                    "group {} must be put back to {} by hand: {why}",
                    self.group.id(),
                    self.size
                ));
            }
            sleep(self.pause()).await;
        }
    }

    /// Succeeds once there is nothing left to do. It waits for pending launches until `is_late`,
    /// since a machine can be deleted more safely than a launch can be cancelled.
    async fn step_back(&self, is_late: bool) -> Step<BTreeSet<InstanceId>> {
        let view = self.look().await?;
        if let Some(truth) = self.truth().await? {
            ensure!(
                truth.target == view.target,
                "the provider shows a target of {}, and the mock {}",
                view.target,
                truth.target
            );
        }
        let Some(mut excess) = view.target.checked_sub(self.size) else {
            self.group.increase(self.size - view.target).await?;
            return Err(Stop::Fail(format!("the target fell to {}", view.target)));
        };
        if excess == 0 {
            return Ok(view.ids(InstanceState::counts_toward_target));
        }
        let is_pending = |state: &InstanceState| {
            matches!(state, InstanceState::Requested | InstanceState::Creating)
        };
        for id in view.ids(|state| state.counts_toward_target() && (is_late || !is_pending(state)))
        {
            if excess > 0 && self.ours.borrow().get(&id) == Some(&false) {
                self.delete(&id).await??;
                excess -= 1;
            }
        }
        let named = view.ids(InstanceState::counts_toward_target).len();
        let nameless = view
            .target
            .saturating_sub(u32::try_from(named).unwrap_or(u32::MAX));
        let has_failed = view
            .instances
            .iter()
            .any(|i| i.id.is_none() && matches!(i.state, InstanceState::Failed(_)));
        let count = excess.min(nameless).min(self.owed.get());
        if count > 0 && (is_late || has_failed) {
            self.owed.set(self.owed.get() - count);
            self.group.decrease_target(count).await?;
        }
        Err(Stop::Fail(format!(
            "the target is {}, and no more of its instances are known to be ours",
            view.target
        )))
    }
}
