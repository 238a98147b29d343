//! A complete provider for an invented cloud, and the back end that puts it through the suite.
//!
//! Run it with `cargo run -p nodelab-conformance --example provider`.

use std::{
    collections::BTreeMap,
    process::ExitCode,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use async_trait::async_trait;
use nodelab_conformance::{
    Verdict,
    provider::{
        Backend, BoxError, CallClass, Event, Fault, FaultKind, GroupSpec, Phase, Record, Suite,
        Testbed, TrueGroup, TrueInstance,
    },
};
use nodelab_provider_api::{
    Bounds, BrokenGroup, CloudProvider, Error, ErrorKind, Instance, InstanceState, NodeInfo,
    Result,
    driver::{Calls, Driver, GroupState, Listing, Provider, Tuning},
    k8s_openapi::api::core::v1::Node,
};
use nodelab_quantity::Quantity;
use serde_json::json;
use tokio::time::{Instant, sleep};

// The provider. This is the part that you would ship.

struct RackDriver {
    /// Stands for the cloud's SDK client.
    api: Rack,
    calls: Calls,
}

/// The detail is the pool's version, which makes each write conditional.
type State = GroupState<u64>;

fn connect(api: Rack, tuning: Tuning) -> Arc<dyn CloudProvider> {
    let calls = Calls::new("rack", tuning);
    Arc::new(Provider::new(
        RackDriver {
            api,
            calls: calls.clone(),
        },
        calls,
    ))
}

fn translate(code: Code) -> Error {
    let kind = match code {
        "NoRacks" => ErrorKind::Stockout,
        "NoAddresses" => ErrorKind::AddressesExhausted,
        "NoImage" => ErrorKind::Configuration,
        "OverQuota" => ErrorKind::Quota,
        "Forbidden" => ErrorKind::PermissionDenied,
        "BadToken" => ErrorKind::Unauthenticated,
        "SlowDown" => ErrorKind::Throttled,
        "OldVersion" => ErrorKind::Conflict,
        "NoSuchPool" => ErrorKind::NotFound,
        "Internal" | "GatewayTimeout" => ErrorKind::Unavailable,
        _ => ErrorKind::Other,
    };
    Error::new(kind, "the rack API refused").with_code(code)
}

impl RackDriver {
    async fn pool(&self, name: &str) -> Result<Pool> {
        let get = || async { self.api.get_pool(name).await.map_err(translate) };
        self.calls.read("GetPool", get).await
    }

    async fn state(&self, name: &str) -> Result<State> {
        let pool = self.pool(name).await?;
        let bounds = Bounds {
            min: pool.spec.min,
            max: pool.spec.max,
        };
        let mut state = State::new(name, bounds, pool.size(), pool.version);
        for server in pool.servers {
            let status = match server.failure {
                Some(code) => InstanceState::Failed(translate(code)),
                None if server.is_up() => InstanceState::Running,
                None => InstanceState::Creating,
            };
            let instance = Instance::new(server.provider_id(), status);
            state.instances.push(
                instance
                    .with_cloud_name(&server.name)
                    .with_node_name(server.name),
            );
        }
        Ok(state)
    }

    async fn update(&self, group: &State, add: u32, remove: &[Instance]) -> Result<()> {
        let names: Vec<_> = remove
            .iter()
            .filter_map(|i| i.cloud_name.as_deref())
            .collect();
        let update = || async {
            let reply = self
                .api
                .update_pool(&group.id, group.detail, add, &names)
                .await;
            reply.map_err(translate)
        };
        self.calls.write("UpdatePool", update).await
    }
}

#[async_trait]
impl Driver for RackDriver {
    type Detail = u64;

    fn name(&self) -> &str {
        "rack"
    }

    async fn list(&self) -> Result<Listing<u64>> {
        let list = || async { self.api.list_pools().await.map_err(translate) };
        let mut listing = Listing::default();
        for name in self.calls.read("ListPools", list).await? {
            match self.state(&name).await {
                Ok(state) => listing.groups.push(state),
                Err(error) if error.kind() == ErrorKind::Throttled => return Err(error),
                Err(error) => listing.broken.push(BrokenGroup::new(name, error)),
            }
        }
        Ok(listing)
    }

    async fn read(&self, group: &State) -> Result<State> {
        self.state(&group.id).await
    }

    async fn template(&self, group: &State) -> Result<NodeInfo> {
        let spec = self.pool(&group.id).await?.spec;
        let mut template = NodeInfo::for_group(&group.name);
        for (key, value) in spec.labels {
            template.set_label(key, value);
        }
        for taint in &spec.taints {
            template.set_taint(&taint.key, &taint.value, &taint.effect);
        }
        let resources = [
            ("cpu", 4),
            ("memory", 16 << 30),
            ("pods", 110),
            ("ephemeral-storage", 100 << 30),
        ];
        for (name, amount) in resources {
            let amount = Quantity::from_units(amount);
            template.set_resource(name, amount, amount);
        }
        Ok(template)
    }

    async fn increase(&self, group: &State, count: u32) -> Result<()> {
        self.update(group, count, &[]).await
    }

    /// Never called here: every place in a pool has a server, and failed ones go by `delete`.
    async fn cancel(&self, _: &State, _: u32) -> Result<()> {
        Err(Error::unsupported("place without a server"))
    }

    async fn delete(&self, group: &State, instances: &[Instance]) -> Vec<Result<()>> {
        vec![self.update(group, 0, instances).await; instances.len()]
    }

    async fn replace(&self, group: &State, instance: &Instance) -> Result<()> {
        self.update(group, 1, std::slice::from_ref(instance)).await
    }
}

// The cloud: pools of servers of one size. Yours would be a fake of your own API.

type Code = &'static str;

#[derive(Clone, Default)]
struct Rack(Arc<Mutex<World>>);

#[derive(Default)]
struct World {
    pools: BTreeMap<String, Pool>,
    faults: Vec<Fault>,
    strikes: BTreeMap<String, u64>,
    history: Vec<Record>,
}

#[derive(Clone)]
struct Pool {
    spec: GroupSpec,
    version: u64,
    servers: Vec<Server>,
}

#[derive(Clone)]
struct Server {
    name: String,
    up_at: Instant,
    failure: Option<Code>,
    registers: bool,
}

const BOOT: Duration = Duration::from_secs(30);
const CALL_FAULTS: [(FaultKind, Code); 4] = [
    (FaultKind::ApiError, "Internal"),
    (FaultKind::AccessDenied, "Forbidden"),
    (FaultKind::ExpiredCredentials, "BadToken"),
    (FaultKind::Throttle, "SlowDown"),
];
const LAUNCH_FAULTS: [(FaultKind, Code); 4] = [
    (FaultKind::Stockout, "NoRacks"),
    (FaultKind::IpExhaustion, "NoAddresses"),
    (FaultKind::BadTemplate, "NoImage"),
    (FaultKind::Quota, "OverQuota"),
];

impl Server {
    fn provider_id(&self) -> String {
        format!("rack://{}", self.name)
    }

    fn is_up(&self) -> bool {
        self.failure.is_none() && self.up_at <= Instant::now()
    }
}

impl Pool {
    fn size(&self) -> u32 {
        self.servers.len() as u32
    }

    fn add(&mut self, count: u32, boot: Duration, failure: Option<Code>) {
        self.version += 1;
        self.servers.extend((0..count).map(|index| Server {
            name: format!("{}-{}-{index:03}", self.spec.name, self.version),
            up_at: Instant::now() + boot,
            failure,
            registers: true,
        }));
    }
}

impl World {
    fn strike(&mut self, kind: FaultKind, class: CallClass, pool: Option<&str>) -> Option<Fault> {
        let fault = self.faults.iter().find(|fault| {
            let struck = fault.id.as_ref().and_then(|id| self.strikes.get(id));
            fault.kind == kind
                && fault.call.is_none_or(|call| call == class)
                && (fault.group.is_none() || fault.group.as_deref() == pool)
                && fault.count.is_none_or(|count| struck < Some(&count.into()))
        })?;
        *self.strikes.entry(fault.id.clone()?).or_default() += 1;
        Some(fault.clone())
    }

    fn refusal(
        &mut self,
        faults: [(FaultKind, Code); 4],
        class: CallClass,
        pool: Option<&str>,
    ) -> Option<Code> {
        let mut faults = faults.into_iter();
        faults.find_map(|(kind, code)| self.strike(kind, class, pool).map(|_| code))
    }
}

impl Rack {
    fn world(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn serve<T>(
        &self,
        (operation, class): (&str, CallClass),
        pool: Option<&str>,
        work: impl FnOnce(&mut World) -> Result<T, Code>,
    ) -> Result<T, Code> {
        let (reply, latency) = {
            let mut world = self.world();
            let request = Event::request(operation, class);
            world.history.push(Record::now(request));
            if let Some(code) = world.refusal(CALL_FAULTS, class, pool) {
                return Err(code);
            }
            let mut reply = work(&mut world);
            if class != CallClass::Read && world.strike(FaultKind::LostReply, class, pool).is_some()
            {
                reply = Err("GatewayTimeout");
            }
            (reply, world.strike(FaultKind::ApiLatency, class, pool))
        };
        if let Some(delay) = latency.and_then(|fault| fault.delay) {
            sleep(delay.resolve(&Default::default())).await;
        }
        reply
    }

    async fn list_pools(&self) -> Result<Vec<String>, Code> {
        let ours = |world: &mut World| {
            let pools = world.pools.values().filter(|pool| !pool.spec.foreign);
            Ok(pools.map(|pool| pool.spec.name.clone()).collect())
        };
        self.serve(("ListPools", CallClass::Read), None, ours).await
    }

    async fn get_pool(&self, name: &str) -> Result<Pool, Code> {
        let get = |world: &mut World| world.pools.get(name).cloned().ok_or("NoSuchPool");
        self.serve(("GetPool", CallClass::Read), Some(name), get)
            .await
    }

    async fn update_pool(
        &self,
        name: &str,
        version: u64,
        add: u32,
        remove: &[&str],
    ) -> Result<(), Code> {
        let class = if remove.is_empty() {
            CallClass::Resize
        } else {
            CallClass::Delete
        };
        let update = |world: &mut World| {
            let failure = (add > 0).then(|| world.refusal(LAUNCH_FAULTS, class, Some(name)));
            let mut is_mute = || {
                world
                    .strike(FaultKind::NeverRegisters, class, Some(name))
                    .is_some()
            };
            let mute: Vec<_> = (0..add).map(|_| is_mute()).collect();
            let pool = world.pools.get_mut(name).ok_or("NoSuchPool")?;
            if pool.version != version {
                return Err("OldVersion");
            }
            let from = pool.size();
            let removed = pool
                .servers
                .extract_if(.., |server| remove.contains(&server.name.as_str()));
            for server in removed.filter(Server::is_up) {
                let ended = Event::ended(name, server.provider_id());
                world.history.push(Record::now(ended));
            }
            pool.add(add, BOOT, failure.flatten());
            for (server, is_mute) in pool.servers.iter_mut().rev().zip(mute) {
                server.registers = !is_mute;
            }
            let resized = Event::resized(name, from, pool.size());
            world.history.push(Record::now(resized));
            Ok(())
        };
        self.serve(("UpdatePool", class), Some(name), update).await
    }
}

// The back end: how the suite creates that cloud, injects faults into it and reads its true state.

struct Racks;

#[async_trait(?Send)]
impl Backend for Racks {
    fn name(&self) -> &str {
        "rack"
    }

    async fn start(&self, groups: &[GroupSpec], _seed: u64) -> Result<Box<dyn Testbed>, BoxError> {
        let rack = Rack::default();
        for spec in groups {
            let mut pool = Pool {
                spec: spec.clone(),
                version: 0,
                servers: Vec::new(),
            };
            pool.add(spec.initial_size(), Duration::ZERO, None);
            rack.world().pools.insert(spec.name.clone(), pool);
        }
        Ok(Box::new(rack))
    }
}

#[async_trait(?Send)]
impl Testbed for Rack {
    async fn connect(&self, tuning: Tuning) -> Result<Arc<dyn CloudProvider>, BoxError> {
        Ok(connect(self.clone(), tuning))
    }

    fn groups(&self) -> Vec<TrueGroup> {
        let instance = |server: &Server| {
            let phase = match server.failure {
                Some(_) => Phase::Failed,
                None if server.is_up() => Phase::Running,
                None => Phase::Creating,
            };
            TrueInstance::new(&server.provider_id(), &server.name, phase)
        };
        let group = |(name, pool): (&String, &Pool)| {
            TrueGroup::new(
                name,
                name,
                pool.size(),
                pool.servers.iter().map(instance).collect(),
            )
        };
        self.world().pools.iter().map(group).collect()
    }

    /// Written apart from the template, so that one mistake cannot cancel another.
    async fn nodes(&self) -> Result<Vec<Node>, BoxError> {
        let has =
            json!({"cpu": "4", "memory": "16Gi", "pods": "110", "ephemeral-storage": "100Gi"});
        let mut nodes = Vec::new();
        for pool in self
            .world()
            .pools
            .values()
            .filter(|pool| !pool.spec.foreign)
        {
            for server in pool
                .servers
                .iter()
                .filter(|server| server.is_up() && server.registers)
            {
                nodes.push(serde_json::from_value(json!({
                    "metadata": {"name": server.name, "labels": pool.spec.labels},
                    "spec": {"providerID": server.provider_id(), "taints": pool.spec.taints},
                    "status": {"capacity": has, "allocatable": has},
                }))?);
            }
        }
        Ok(nodes)
    }

    fn history(&self) -> Vec<Record> {
        self.world().history.clone()
    }

    fn inject(&self, fault: &Fault) -> Result<bool, BoxError> {
        // A rule with any key but these is declined, so that none is half obeyed.
        let mut understood = Fault::new(fault.kind);
        understood.id = fault.id.clone();
        understood.group = fault.group.clone();
        understood.call = fault.call;
        understood.count = fault.count;
        understood.delay = fault.delay;
        understood.by = fault.by.filter(|by| *by > 0);
        if understood != *fault {
            return Ok(false);
        }
        let mut world = self.world();
        let is_known = matches!(
            fault.kind,
            FaultKind::LostReply
                | FaultKind::ApiLatency
                | FaultKind::ExternalResize
                | FaultKind::NeverRegisters
        ) || CALL_FAULTS
            .iter()
            .chain(&LAUNCH_FAULTS)
            .any(|(kind, _)| *kind == fault.kind);
        if is_known {
            world.faults.push(fault.clone());
        }
        if let Some(by) = fault.by {
            let name = fault
                .group
                .as_ref()
                .or(world.pools.keys().next())
                .ok_or("no pool")?
                .clone();
            world
                .pools
                .get_mut(&name)
                .ok_or("no such pool")?
                .add(by.unsigned_abs(), BOOT, None);
            world.strike(fault.kind, CallClass::Other, Some(&name));
        }
        Ok(is_known)
    }

    fn lift(&self, id: &str) -> Result<(), BoxError> {
        self.world()
            .faults
            .retain(|fault| fault.id.as_deref() != Some(id));
        Ok(())
    }

    fn strikes(&self, id: &str) -> u64 {
        self.world().strikes.get(id).copied().unwrap_or_default()
    }
}

fn main() -> ExitCode {
    let report = Suite::new()
        .on_outcome(|outcome| println!("{outcome}"))
        .run(&Racks);
    println!("{report}");
    ExitCode::from(u8::from(report.verdict() != Verdict::Pass))
}

#[test]
fn the_provider_keeps_the_laws() {
    let report = Suite::new().run(&Racks);
    report.assert_passed();
    assert!(
        report.count(Verdict::Pass) > report.count(Verdict::Skip),
        "{report}"
    );
}
