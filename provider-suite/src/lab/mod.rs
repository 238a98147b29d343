//! The lab: the cloud, the provider and the faults that one check's script works with.

mod audit;

use std::{
    any::Any,
    cell::{Cell, OnceCell, RefCell},
    collections::BTreeSet,
    fmt::Display,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::Duration,
};

use futures::FutureExt;
use k8s_openapi::api::core::v1::Node;
use nodelab_mock_cloud::{CallClass, Cloud, Fault, FaultKind, GroupSpec};
use nodelab_provider_api::{
    CloudProvider, Discovery, Error, ErrorKind, InstanceId, driver::Tuning,
};
use nodelab_report::{Finding, Verdict};
use tokio::time::{Instant, sleep, timeout};

use super::{Backend, Event, Record, Testbed, group::Group, suite::Check};

/// The time between an autoscaler's loops.
pub(super) const SCAN: Duration = seconds(10);
/// Long enough for a launch to register, a failed one to be retried, and lagging reads to catch up.
pub(super) const SETTLE: Duration = minutes(4);
/// A call that takes longer breaks `bounded`.
pub(super) const DEADLINE: Duration = minutes(10);

pub(super) const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(super) const fn minutes(count: u64) -> Duration {
    seconds(count * 60)
}

/// A group of 0..10 with `size` instances.
pub(super) fn spec(name: &str, size: u32) -> GroupSpec {
    GroupSpec::new(name).size(size)
}

pub(super) fn never_fired(kind: FaultKind) -> String {
    format!("the {kind} fault never fired")
}

/// Why a script ends early.
#[derive(Debug)]
pub(super) enum Stop {
    Fail(String),
    Skip(String),
    Harness(String),
}

pub(super) type Step<T = ()> = Result<T, Stop>;

impl Stop {
    pub(super) fn harness(error: impl Display) -> Self {
        Self::Harness(error.to_string())
    }

    pub(super) fn finding(self, law: &str, at: Duration) -> Finding {
        match self {
            Self::Fail(why) => Finding::new(Verdict::Fail, law, at, why),
            Self::Skip(why) => Finding::new(Verdict::Skip, "feature", at, why),
            Self::Harness(why) => Finding::new(Verdict::Error, "harness", at, why),
        }
    }
}

/// Fails the check unless a condition holds.
macro_rules! ensure {
    ($holds:expr, $($why:tt)+) => {{
        let holds: bool = $holds;
        if !holds {
            return Err($crate::lab::Stop::Fail(format!($($why)+)));
        }
    }};
}
pub(super) use ensure;

/// A call that returned an error. Passing it on with `?` fails the check.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{call} failed: {error}")]
pub(super) struct Refusal {
    pub(super) call: String,
    pub(super) error: Error,
}

pub(super) type Reply<T = ()> = Result<T, Refusal>;

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Fail(refusal.to_string())
    }
}

/// Faults of which at least one must strike.
#[derive(Clone)]
pub(super) struct Injected(pub(super) Vec<(String, FaultKind)>);

pub(super) struct Lab<'a> {
    backend: &'a dyn Backend,
    check: &'a Check,
    seed: u64,
    began: Instant,
    world: OnceCell<(Box<dyn Testbed>, Vec<GroupSpec>)>,
    provider: RefCell<Option<Arc<dyn CloudProvider>>>,
    starts: Cell<u64>,
    /// The faults injected so far, each with whether it must strike.
    injected: RefCell<Vec<(Injected, bool)>>,
    findings: RefCell<Vec<Finding>>,
    /// The instances that the script has asked to end.
    pub(super) named: RefCell<BTreeSet<InstanceId>>,
    /// Whether the script has asked to go below a minimum.
    pub(super) forced: Cell<bool>,
    /// Every error so far, in both its `Display` and its `Debug` form.
    pub(super) errors: RefCell<String>,
}

impl<'a> Lab<'a> {
    pub(super) fn new(backend: &'a dyn Backend, check: &'a Check, seed: u64) -> Self {
        Self {
            backend,
            check,
            seed,
            began: Instant::now(),
            world: OnceCell::new(),
            provider: RefCell::default(),
            starts: Cell::default(),
            injected: RefCell::default(),
            findings: RefCell::default(),
            named: RefCell::default(),
            forced: Cell::default(),
            errors: RefCell::default(),
        }
    }

    /// Returns the cloud, if it is one whose tags and behaviour the scripts know.
    pub(super) fn cloud(&self) -> Option<Cloud> {
        let known = [Cloud::Aws, Cloud::Azure, Cloud::Gce, Cloud::ClusterApi];
        self.backend.cloud().filter(|cloud| known.contains(cloud))
    }

    /// Skips the check on any other cloud.
    pub(super) fn only_on(&self, cloud: Cloud, feature: &str) -> Step {
        if self.cloud() == Some(cloud) {
            return Ok(());
        }
        Err(Stop::Skip(format!(
            "{} has no {feature}",
            self.backend.name()
        )))
    }

    /// Creates the cloud, with no provider yet.
    pub(super) async fn create<const N: usize>(
        &'a self,
        specs: [GroupSpec; N],
    ) -> Step<[Group<'a>; N]> {
        let groups = self.create_many(specs.into()).await?;
        groups
            .try_into()
            .map_err(|_| Stop::harness("a group went missing"))
    }

    pub(super) async fn create_many(&'a self, specs: Vec<GroupSpec>) -> Step<Vec<Group<'a>>> {
        let testbed = self
            .backend
            .start(&specs, self.seed)
            .await
            .map_err(Stop::harness)?;
        let (testbed, specs) = self.world.get_or_init(|| (testbed, specs));
        let truths = testbed.groups();
        let group = |spec: &'a GroupSpec| {
            let truth = truths.iter().find(|truth| truth.name == spec.name);
            let truth = truth.ok_or_else(|| {
                Stop::harness(format!("the back end made no group {}", spec.name))
            })?;
            Ok(Group::new(self, testbed.as_ref(), spec, truth))
        };
        specs.iter().map(group).collect()
    }

    /// Creates the cloud and a provider that has seen it.
    pub(super) async fn start<const N: usize>(
        &'a self,
        specs: [GroupSpec; N],
    ) -> Step<[Group<'a>; N]> {
        let groups = self.create(specs).await?;
        self.restart().await?;
        Ok(groups)
    }

    /// Creates a cloud with a catalogue and a group of one, and a provider that has seen it.
    pub(super) async fn start_with_catalogue(&self) -> Step {
        let specs = vec![spec("web", 1)];
        let started = self.backend.start_with_catalogue(&specs, self.seed).await;
        let testbed = (started.map_err(Stop::harness)?)
            .ok_or_else(|| Stop::Skip(format!("{} has no catalogue", self.backend.name())))?;
        self.world.get_or_init(|| (testbed, specs));
        self.restart().await
    }

    /// Puts a provider that has seen the cloud in place of the old one.
    pub(super) async fn restart(&self) -> Step {
        self.connect().await.map_err(Stop::harness)?;
        Ok(self.refresh().await?)
    }

    /// Puts a provider that has read nothing in place of the old one.
    pub(super) async fn connect(&self) -> Reply {
        self.provider.take();
        self.starts.set(self.starts.get() + 1);
        let seed = fastrand::Rng::with_seed(self.seed).u64(..) ^ self.starts.get();
        let connect = async {
            let other = |why: String| Error::new(ErrorKind::Other, why);
            let testbed = self
                .testbed()
                .map_err(|_| other("there is no cloud yet".into()))?;
            let made = testbed.connect(Tuning::default().with_seed(seed)).await;
            made.map_err(|error| other(error.to_string()))
        };
        let provider = self.watch("connecting".into(), connect).await?;
        self.provider.replace(Some(provider));
        Ok(())
    }

    pub(super) fn testbed(&self) -> Step<&dyn Testbed> {
        let world = self.world.get().map(|(testbed, _)| testbed.as_ref());
        world.ok_or_else(|| Stop::harness("the script has not created a cloud"))
    }

    /// Makes a call, first making the provider if an outage kept it from starting.
    pub(super) async fn call<T>(
        &self,
        name: impl Into<String>,
        call: impl AsyncFnOnce(&dyn CloudProvider) -> Result<T, Error>,
    ) -> Reply<T> {
        loop {
            let provider = self.provider.borrow().clone();
            match provider {
                Some(provider) => return self.watch(name.into(), call(provider.as_ref())).await,
                None => self.connect().await?,
            }
        }
    }

    async fn watch<T>(
        &self,
        call: String,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Reply<T> {
        let broke = |law, why: String| {
            self.find(
                Verdict::Fail,
                law,
                self.began.elapsed(),
                format!("{call} {why}"),
            );
            Error::new(ErrorKind::Other, why)
        };
        let error = match timeout(DEADLINE, AssertUnwindSafe(work).catch_unwind()).await {
            Ok(Ok(Ok(value))) => return Ok(value),
            Ok(Ok(Err(error))) => error,
            Ok(Err(panic)) => broke(self.check.law, panic_message(&*panic)),
            Err(_) => broke("bounded", "did not return in 10 minutes".into()),
        };
        self.errors
            .borrow_mut()
            .push_str(&format!("{error}\n{error:?}\n"));
        Err(Refusal { call, error })
    }

    pub(super) async fn refresh(&self) -> Reply {
        self.call("refresh", async |provider| provider.refresh().await)
            .await
    }

    /// One loop of an autoscaler, which carries on if the refresh fails.
    pub(super) async fn scan(&self) {
        sleep(SCAN).await;
        let _ = self.refresh().await;
    }

    /// Lets the cloud come to rest, and refreshes.
    pub(super) async fn settle(&self) -> Reply {
        sleep(SETTLE).await;
        self.refresh().await
    }

    pub(super) async fn discover(&self) -> Reply<Discovery> {
        self.call("node_groups", async |provider| provider.node_groups().await)
            .await
    }

    /// The id of the group that the provider gives an instance.
    pub(super) async fn owner(&self, id: &InstanceId) -> Reply<Option<String>> {
        let call = format!("node_group_for_instance({:?})", id.as_str());
        let group = self
            .call(call, async |provider| {
                provider.node_group_for_instance(id).await
            })
            .await?;
        Ok(group.map(|group| group.id().to_owned()))
    }

    pub(super) async fn owner_of_node(&self, node: &Node) -> Reply<Option<String>> {
        let group = self
            .call("node_group_for_node", async |provider| {
                provider.node_group_for_node(node).await
            })
            .await?;
        Ok(group.map(|group| group.id().to_owned()))
    }

    pub(super) async fn nodes(&self) -> Step<Vec<Node>> {
        self.testbed()?.nodes().await.map_err(Stop::harness)
    }

    /// Starts a fault that must strike.
    pub(super) fn inject(&self, fault: Fault) -> Step<Injected> {
        self.add_faults([fault], true)
    }

    /// Starts a fault that only some clouds give the chance to strike.
    pub(super) fn offer(&self, fault: Fault) -> Step<Injected> {
        self.add_faults([fault], false)
    }

    /// Starts a fault for resizes and deletes, since some clouds delete by resizing.
    pub(super) fn inject_on_writes(&self, fault: Fault) -> Step<Injected> {
        self.add_faults(
            [CallClass::Resize, CallClass::Delete].map(|class| fault.clone().call(class)),
            true,
        )
    }

    fn add_faults<const N: usize>(&self, faults: [Fault; N], must_strike: bool) -> Step<Injected> {
        let mut added = Vec::new();
        for fault in faults {
            let id = format!(
                "{}-{}-{}",
                fault.kind,
                self.injected.borrow().len(),
                added.len()
            );
            let fault = fault.id(&id);
            if !self.testbed()?.inject(&fault).map_err(Stop::harness)? {
                return Err(Stop::Skip(format!(
                    "{} has no such {} fault",
                    self.backend.name(),
                    fault.kind
                )));
            }
            added.push((id, fault.kind));
        }
        self.injected
            .borrow_mut()
            .push((Injected(added.clone()), must_strike));
        Ok(Injected(added))
    }

    pub(super) fn lift(&self, faults: &Injected) -> Step {
        let testbed = self.testbed()?;
        faults
            .0
            .iter()
            .try_for_each(|(id, _)| testbed.lift(id).map_err(Stop::harness))
    }

    pub(super) fn strikes(&self, faults: &Injected) -> u64 {
        let strikes = |id: &str| self.testbed().map_or(0, |testbed| testbed.strikes(id));
        faults.0.iter().map(|(id, _)| strikes(id)).sum()
    }

    pub(super) fn history(&self) -> Vec<Record> {
        self.testbed().map(Testbed::history).unwrap_or_default()
    }

    /// When each request so far arrived.
    pub(super) fn requests(&self) -> Vec<Instant> {
        let requests = self
            .history()
            .into_iter()
            .filter(|record| matches!(record.event, Event::Request { .. }));
        requests.map(|record| record.at).collect()
    }

    fn find(&self, verdict: Verdict, rule: &str, at: Duration, why: String) {
        self.findings
            .borrow_mut()
            .push(Finding::new(verdict, rule, at, why));
    }
}

pub(super) fn panic_message(panic: &(dyn Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    format!("panicked: {}", text.unwrap_or("no message"))
}
