//! One group whose resize, like AWS's, sets an absolute size with no precondition.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use nodelab_provider_api::{
    Bounds, BrokenGroup, CloudProvider, Error, ErrorKind, Instance, InstanceState, NodeGroup,
    NodeInfo, Result, async_trait,
    driver::{Calls, Driver, GroupState, Listing, Provider, Tuning},
};
use tokio::time::sleep;

pub(crate) type State = GroupState<()>;

/// What becomes of one write.
pub(crate) enum Reply {
    Fine,
    Refused(ErrorKind),
    Lost,
    Never,
}

pub(crate) struct World {
    pub(crate) group: State,
    /// Served, oldest first, in place of the truth.
    pub(crate) old_reads: VecDeque<State>,
    pub(crate) replies: VecDeque<Reply>,
    pub(crate) read_error: Option<ErrorKind>,
    pub(crate) latency: Duration,
    pub(crate) listed: bool,
    pub(crate) broken: bool,
    pub(crate) writes: u32,
    pub(crate) template_reads: u32,
}

#[derive(Clone)]
pub(crate) struct Fake {
    world: Arc<Mutex<World>>,
    calls: Calls,
}

pub(crate) fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub(crate) fn running(number: u32) -> Instance {
    Instance::new(format!("fake://{number}"), InstanceState::Running)
}

/// A group of 1..10 with the instances `fake://0` to `fake://2`.
pub(crate) async fn start() -> (Fake, Provider<Fake>, Arc<dyn NodeGroup>) {
    let mut group = State::new("g", Bounds { min: 1, max: 10 }, 3, ());
    group.instances = (0..3).map(running).collect();
    let calls = Calls::new("fake", Tuning::default().with_seed(1));
    let fake = Fake {
        world: Arc::new(Mutex::new(World {
            group,
            old_reads: VecDeque::new(),
            replies: VecDeque::new(),
            read_error: None,
            latency: Duration::ZERO,
            listed: true,
            broken: false,
            writes: 0,
            template_reads: 0,
        })),
        calls: calls.clone(),
    };
    let provider = Provider::new(fake.clone(), calls);
    let group = provider.node_group("g").await.expect("the group");
    (fake, provider, group)
}

impl Fake {
    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().expect("no test panics with the lock")
    }

    pub(crate) fn truth(&self) -> State {
        self.world().group.clone()
    }

    /// Makes the next reads show `state`.
    pub(crate) fn lag(&self, state: &State, reads: usize) {
        self.world().old_reads.extend(vec![state.clone(); reads]);
    }

    async fn get(&self) -> Result<State> {
        let request = || async {
            let (state, error, latency) = {
                let mut world = self.world();
                let state = world.old_reads.pop_front();
                (
                    state.unwrap_or_else(|| world.group.clone()),
                    world.read_error,
                    world.latency,
                )
            };
            sleep(latency).await;
            error.map_or(Ok(state), |kind| Err(Error::new(kind, "no")))
        };
        self.calls.read("Get", request).await
    }

    async fn change(&self, change: impl Fn(&mut State) + Sync) -> Result<()> {
        let request = || async {
            let (reply, latency) = {
                let mut world = self.world();
                let reply = world.replies.pop_front().unwrap_or(Reply::Fine);
                world.writes += 1;
                if !matches!(reply, Reply::Refused(_)) {
                    change(&mut world.group);
                }
                (reply, world.latency)
            };
            sleep(latency).await;
            match reply {
                Reply::Fine => Ok(()),
                Reply::Refused(kind) => Err(Error::new(kind, "no")),
                Reply::Lost => Err(Error::new(ErrorKind::Unavailable, "gateway timeout")),
                Reply::Never => std::future::pending().await,
            }
        };
        self.calls.write("Change", request).await
    }
}

#[async_trait]
impl Driver for Fake {
    type Detail = ();

    fn name(&self) -> &str {
        "fake"
    }

    async fn list(&self) -> Result<Listing<()>> {
        let state = self.get().await?;
        let mut listing = Listing::default();
        let world = self.world();
        if world.broken {
            let error = Error::new(ErrorKind::Configuration, "bad tag");
            listing.broken.push(BrokenGroup::new("g", error));
        } else if world.listed {
            listing.groups.push(state);
        }
        Ok(listing)
    }

    async fn read(&self, _: &State) -> Result<State> {
        self.get().await
    }

    async fn template(&self, _: &State) -> Result<NodeInfo> {
        self.world().template_reads += 1;
        self.get()
            .await
            .map(|state| NodeInfo::for_group(&state.template_revision))
    }

    async fn increase(&self, known: &State, count: u32) -> Result<()> {
        self.change(|group| group.target = known.target + count)
            .await
    }

    async fn cancel(&self, known: &State, count: u32) -> Result<()> {
        self.change(|group| group.target = known.target - count)
            .await
    }

    async fn delete(&self, _: &State, instances: &[Instance]) -> Vec<Result<()>> {
        let mut outcomes = Vec::new();
        for instance in instances {
            let delete = |group: &mut State| {
                group.instances.retain(|other| other.id != instance.id);
                group.target -= 1;
            };
            outcomes.push(self.change(delete).await);
        }
        outcomes
    }

    async fn replace(&self, _: &State, instance: &Instance) -> Result<()> {
        self.change(|group| group.instances.retain(|other| other.id != instance.id))
            .await
    }
}
