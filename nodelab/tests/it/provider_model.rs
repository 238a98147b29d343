//! Random calls, concurrent and dropped, under random faults, against a simple model of a group.
//!
//! A run is a few eras. In each, batches of calls follow one another under one fault; then the
//! cloud comes to rest, and must be in one of the states that the replies allow.
//! `NODELAB_MODEL_CASES` and `NODELAB_MODEL_SEED` make a longer or another search.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::future::join_all;
use nodelab_conformance::provider::{
    Backend, CallClass, Cloud, Event, Fault, FaultKind, GroupSpec, MockBackend, Phase, Testbed,
};
use nodelab_provider_api::{
    Applied, CloudProvider, Error, InstanceId, InstanceState, NodeGroup, driver::Tuning,
};
use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{Index, select},
    test_runner::{Config, RngSeed, TestError, TestRunner},
};
use tokio::time::{sleep, timeout};

use crate::provider_bugs::{Bug, with_bug};

const MIN: u32 = 2;
const MAX: u32 = 9;
const REST: Duration = Duration::from_secs(600);

#[derive(Clone, Debug)]
enum Call {
    Refresh,
    Increase(u32),
    Decrease(u32),
    Delete(Vec<Index>),
    Replace,
}

#[derive(Clone, Debug)]
struct Batch {
    /// Each with the milliseconds after which its future is dropped.
    calls: Vec<(Call, Option<u64>)>,
    then_wait: u64,
}

#[derive(Clone, Debug)]
struct Era {
    /// Someone else's resize, which the provider has not seen when the era begins.
    resize: Option<i32>,
    faults: Vec<Fault>,
    batches: Vec<Batch>,
}

fn eras() -> impl Strategy<Value = Vec<Era>> {
    let call = prop_oneof![
        1 => Just(Call::Refresh),
        3 => (1..5u32).prop_map(Call::Increase),
        1 => (1..4u32).prop_map(Call::Decrease),
        3 => vec(any::<Index>(), 1..4).prop_map(Call::Delete),
        1 => Just(Call::Replace),
    ];
    let batch = (
        vec((call, option::weighted(0.2, 0..8000u64)), 1..4),
        select(&[0, 1, 10, 100][..]),
    );
    let batch = batch.prop_map(|(calls, then_wait)| Batch { calls, then_wait });
    let fault = Fault::new;
    let seconds = Duration::from_secs;
    let faults = vec![
        fault(FaultKind::LostReply).probability(0.5),
        fault(FaultKind::ApiError).probability(0.2),
        fault(FaultKind::ApiLatency).delay(seconds(2)),
        fault(FaultKind::ApiLatency)
            .delay(seconds(40))
            .probability(0.2),
        fault(FaultKind::StaleRead).delay(seconds(30)),
        fault(FaultKind::StaleRead)
            .delay(seconds(30))
            .probability(0.5),
        fault(FaultKind::Throttle).rate(0.5).burst(4),
        fault(FaultKind::AccessDenied)
            .call(CallClass::Delete)
            .probability(0.5),
        fault(FaultKind::ExpiredCredentials).count(2),
        fault(FaultKind::Stockout),
        fault(FaultKind::SlowTerminate),
    ];
    let era = (
        option::weighted(0.3, select(&[-1, 1, 2][..])),
        vec(select(faults), 0..3),
        vec(batch, 1..5),
    );
    vec(
        era.prop_map(|(resize, faults, batches)| Era {
            resize,
            faults,
            batches,
        }),
        1..4,
    )
}

/// What the replies of one era allow.
#[derive(Debug, Default)]
struct Model {
    /// The possible targets, leaving out deletes, which are counted by the machines that ended.
    targets: BTreeSet<i64>,
    must_end: BTreeSet<InstanceId>,
    may_end: BTreeSet<InstanceId>,
}

/// `None` is a dropped call.
fn applied<T>(reply: &Option<Result<T, Error>>) -> Applied {
    reply.as_ref().map_or(Applied::Unknown, |reply| {
        reply.as_ref().map_or_else(Error::applied, |_| Applied::Yes)
    })
}

impl Model {
    fn change_by_one_of(&mut self, changes: impl IntoIterator<Item = i64>) {
        let moved = |change| self.targets.iter().map(move |target| target + change);
        self.targets = changes.into_iter().flat_map(moved).collect();
    }

    fn end(&mut self, id: &InstanceId, applied: Applied) {
        self.must_end
            .extend((applied == Applied::Yes).then(|| id.clone()));
        self.may_end
            .extend((applied != Applied::No).then(|| id.clone()));
    }
}

async fn within<T>(millis: Option<u64>, call: impl Future<Output = T>) -> Option<T> {
    match millis {
        Some(millis) => timeout(Duration::from_millis(millis), call).await.ok(),
        None => Some(
            timeout(REST, call)
                .await
                .expect("every call has a deadline"),
        ),
    }
}

struct Run {
    cloud: Box<dyn Testbed>,
    provider: Arc<dyn CloudProvider>,
    group: Arc<dyn NodeGroup>,
    rules: u32,
}

impl Run {
    fn inject(&mut self, fault: Fault) -> String {
        self.rules += 1;
        let id = format!("rule-{}", self.rules);
        assert!(self.cloud.inject(&fault.id(&id)).expect("a valid rule"));
        id
    }

    fn running(&self) -> Vec<InstanceId> {
        let instances = self.cloud.groups().remove(0).instances.into_iter();
        instances
            .filter(|i| i.phase == Phase::Running)
            .map(|i| i.id)
            .collect()
    }

    async fn call(
        &self,
        (call, drop_after): &(Call, Option<u64>),
        victims: &Victims,
        model: &std::cell::RefCell<Model>,
    ) {
        let group = &self.group;
        let drop_after = *drop_after;
        match call {
            Call::Refresh => drop(within(drop_after, self.provider.refresh()).await),
            Call::Increase(count) => {
                let changes = match applied(&within(drop_after, group.increase(*count)).await) {
                    Applied::Yes => vec![*count],
                    Applied::No => vec![0],
                    Applied::Unknown => vec![0, *count],
                };
                model
                    .borrow_mut()
                    .change_by_one_of(changes.into_iter().map(i64::from));
            }
            Call::Decrease(count) => {
                let cancelled = match within(drop_after, group.decrease_target(*count)).await {
                    Some(Ok(cancelled)) => cancelled..=cancelled.min(*count),
                    reply if applied(&reply) == Applied::No => 0..=0,
                    _ => 0..=*count,
                };
                model
                    .borrow_mut()
                    .change_by_one_of(cancelled.map(|count| -i64::from(count)));
            }
            Call::Delete(picks) if !victims.to_delete.is_empty() => {
                let ids: Vec<_> = picks
                    .iter()
                    .map(|pick| pick.get(&victims.to_delete).clone())
                    .collect();
                let reply = within(drop_after, group.delete(&ids)).await;
                for (index, id) in ids.iter().enumerate() {
                    let own = reply.clone().map(|reply| reply?.remove(index).outcome);
                    model.borrow_mut().end(id, applied(&own));
                }
            }
            Call::Replace if !victims.was_replaced.replace(true) => {
                if let Some(id) = &victims.to_replace {
                    let reply = within(drop_after, group.replace(id)).await;
                    model.borrow_mut().end(id, applied(&reply));
                    // Where a replace takes two requests, the error of the second says so.
                    if reply.is_some_and(|reply| {
                        reply.is_err_and(|error| error.applied() != Applied::No)
                    }) {
                        model.borrow_mut().change_by_one_of(-1..=1);
                    }
                }
            }
            Call::Delete(_) | Call::Replace => {}
        }
    }

    async fn era(&mut self, era: &Era) -> Result<(), TestCaseError> {
        if let Some(by) = era.resize {
            let rule = self.inject(Fault::new(FaultKind::ExternalResize).by(by));
            self.cloud.lift(&rule).expect("the rule");
            sleep(REST).await;
        }
        let earlier = self.cloud.history().len();
        let mut to_delete = self.running();
        let victims = Victims {
            to_replace: to_delete.pop(),
            to_delete,
            was_replaced: false.into(),
        };
        let targets = [self.cloud.groups()[0].target.into()].into();
        let model = Model {
            targets,
            ..Model::default()
        }
        .into();
        let rules: Vec<_> = era
            .faults
            .iter()
            .map(|fault| self.inject(fault.clone()))
            .collect();
        for batch in &era.batches {
            join_all(
                batch
                    .calls
                    .iter()
                    .map(|call| self.call(call, &victims, &model)),
            )
            .await;
            sleep(Duration::from_secs(batch.then_wait)).await;
        }
        // Dropped calls end under the faults that they began in.
        sleep(REST).await;
        for rule in rules.iter() {
            self.cloud.lift(rule).expect("the rule");
        }
        sleep(REST).await;
        self.judge(&model.into_inner(), &victims, earlier).await
    }

    async fn judge(
        &self,
        model: &Model,
        victims: &Victims,
        earlier: usize,
    ) -> Result<(), TestCaseError> {
        let mut ended = BTreeSet::new();
        let mut hit_a_window = false;
        for record in self.cloud.history().split_off(earlier) {
            match record.event {
                Event::Resized { to, .. } => {
                    prop_assert!((MIN..=MAX).contains(&to), "the target went to {to}")
                }
                Event::Ended { id, .. } => {
                    prop_assert!(ended.insert(id.clone()), "{id} was ended twice")
                }
                Event::Window { .. } => hit_a_window = true,
                _ => {}
            }
        }
        prop_assert!(
            ended.is_subset(&model.may_end),
            "{ended:?} ended, and the replies allow {model:?}"
        );
        let target = self.cloud.groups()[0].target;
        if !hit_a_window {
            prop_assert!(
                model.must_end.is_subset(&ended),
                "{ended:?} ended, and the replies say {model:?}"
            );
            let deleted = victims
                .to_delete
                .iter()
                .filter(|id| ended.contains(id))
                .count() as i64;
            let is_allowed = model.targets.contains(&(i64::from(target) + deleted));
            prop_assert!(
                is_allowed,
                "the target is {target} after {deleted} deletes, and the replies allow {model:?}"
            );
        }

        self.provider.refresh().await?;
        prop_assert_eq!(self.group.target_size().await?, target);
        let instances = self.group.instances().await?;
        prop_assert_eq!(
            instances
                .iter()
                .filter(|i| i.state.counts_toward_target())
                .count(),
            target as usize
        );
        let listed = instances
            .into_iter()
            .filter(|i| i.state == InstanceState::Running);
        prop_assert_eq!(
            BTreeSet::from_iter(listed.filter_map(|i| i.id)),
            BTreeSet::from_iter(self.running())
        );
        Ok(())
    }
}

/// The machines that ran when an era began. One is kept for a single replace, since it may come
/// back under its old id.
struct Victims {
    to_delete: Vec<InstanceId>,
    to_replace: Option<InstanceId>,
    was_replaced: std::cell::Cell<bool>,
}

fn setting(name: &str, default: u32) -> u32 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a whole number"))
}

fn search(cloud: Cloud, bug: Bug) -> Result<(), TestError<(u8, Vec<Era>)>> {
    let config = Config {
        cases: setting("NODELAB_MODEL_CASES", 24),
        rng_seed: RngSeed::Fixed(setting("NODELAB_MODEL_SEED", 0).into()),
        failure_persistence: None,
        max_shrink_iters: if bug == Bug::None { 300 } else { 0 },
        ..Config::default()
    };
    let backend = MockBackend::new(cloud, move |mock, tuning| with_bug(bug, mock, tuning));
    TestRunner::new(config).run(&(any::<u8>(), eras()), |(seed, eras)| {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .build()?;
        runtime.block_on(async {
            let groups = [GroupSpec::new("web").bounds(MIN, MAX).size(4)];
            let cloud = backend.start(&groups, seed.into()).await.expect("a cloud");
            let provider = cloud
                .connect(Tuning::default().with_seed(seed.into()))
                .await
                .expect("a provider");
            let group = provider.node_group(&cloud.groups()[0].id).await?;
            let mut run = Run {
                cloud,
                provider,
                group,
                rules: 0,
            };
            for era in &eras {
                run.era(era).await?;
            }
            Ok(())
        })
    })
}

fn follows_the_model(cloud: Cloud) {
    if let Err(TestError::Fail(why, (seed, eras))) = search(cloud, Bug::None) {
        let mut steps = format!("{eras:?}");
        // A rule has some twenty keys, and few are set.
        while let Some(end) = steps.find(": None, ") {
            let start = steps[..end].rfind(' ').map_or(0, |space| space + 1);
            steps.replace_range(start..end + ": None, ".len(), "");
        }
        panic!("{why}\nwith the seed {seed} and {steps}");
    }
}

#[test]
fn aws() {
    follows_the_model(Cloud::Aws);
}

#[test]
fn azure() {
    follows_the_model(Cloud::Azure);
}

#[test]
fn gce() {
    follows_the_model(Cloud::Gce);
}

#[test]
fn clusterapi() {
    follows_the_model(Cloud::ClusterApi);
}

#[test]
fn the_model_finds_planted_bugs() {
    for bug in [
        Bug::IncreaseBuildsOnCachedSize,
        Bug::DeleteLowersTheSize,
        Bug::DecreaseIsUnchecked,
    ] {
        assert!(
            matches!(search(Cloud::Aws, bug), Err(TestError::Fail(..))),
            "{bug:?} was missed"
        );
    }
}
