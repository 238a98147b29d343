//! Plugs an invented cloud into the mock, and runs both suites and chaos on it. It needs no fake of its own.
//!
//! Run it with `cargo run -p nodelab --example own_cloud`.

use std::sync::Arc;

use nodelab::{
    api::{
        Bounds, BrokenGroup, CloudProvider, Error, ErrorKind, Instance, InstanceState, NodeInfo,
        Result,
        driver::{Calls, Driver, GroupState, Listing, PRICE_TAG, Provider, Tuning, tagged_price},
    },
    conformance::{Report, Suite, async_trait, chaos::Campaign},
    cores::Reference,
    mock::{
        CallClass, Cloud, MachineType, MockCloud, Phase, Quantity,
        plugin::{Behaviour, Identity, Launch},
        world::{Call, Fleet, Group, Refusal, World},
    },
    provider_suite::{self, MockBackend},
};

// The cloud: its machines and names. The mock brings the faults, the ledger and the Nodes.

struct Rack;

const RACK: Cloud = Cloud::plug_in(&Rack);

impl Behaviour for Rack {
    fn name(&self) -> &'static str {
        "rack"
    }

    fn machine_types(&self) -> Vec<MachineType> {
        let mut types = Vec::new();
        for cpu in [1, 2, 4, 8, 16, 32, 64] {
            for (family, gib) in [("c", 2), ("m", 4), ("r", 8), ("gpu", 4), ("arm", 4)] {
                let mut machine = MachineType::new(format!("{family}{cpu}"), cpu, cpu * gib * 1024);
                machine.gpus = u32::from(family == "gpu");
                machine.arch = if family == "arm" { "arm64" } else { "amd64" }.into();
                types.push(machine);
            }
        }
        types
    }

    fn identify(&self, launch: &Launch<'_>) -> Identity {
        let name = format!("{}-{}", launch.group.name(), launch.ordinal);
        Identity::new(&name, format!("rack://servers/{name}"))
    }
}

// The provider. Yours would call your SDK where this one calls the mock, and its tests would put
// these closures behind the SDK's trait, or behind a `plugin::Front` with your wire protocol.

struct RackDriver {
    api: MockCloud,
    calls: Calls,
}

/// The detail is the pool as it was read. Its version makes each write conditional.
type State = GroupState<Arc<Group>>;

async fn connect(api: MockCloud, tuning: Tuning) -> Result<Arc<dyn CloudProvider>> {
    let calls = Calls::new("rack", tuning);
    let driver = RackDriver {
        api,
        calls: calls.clone(),
    };
    Ok(Arc::new(Provider::new(driver, calls)))
}

fn translate(refusal: Refusal) -> Error {
    let kind = match refusal.outcome() {
        "stockout" => ErrorKind::Stockout,
        "ip-exhaustion" => ErrorKind::AddressesExhausted,
        "bad-template" => ErrorKind::Configuration,
        "quota" => ErrorKind::Quota,
        "access-denied" => ErrorKind::PermissionDenied,
        "expired-credentials" => ErrorKind::Unauthenticated,
        "throttle" => ErrorKind::Throttled,
        "OldVersion" => ErrorKind::Conflict,
        "NoSuchPool" => ErrorKind::NotFound,
        _ => ErrorKind::Unavailable,
    };
    let error = Error::new(kind, "the rack API refused").with_code(refusal.outcome());
    match refusal {
        Refusal::Throttled {
            retry_after: Some(wait),
        } => error.with_retry_after(wait),
        _ => error,
    }
}

fn find<'a>(fleet: &'a Fleet, name: &str) -> Result<&'a Group, Refusal> {
    (fleet.group(name)).ok_or_else(|| Refusal::native(404, "NoSuchPool", name))
}

fn describe(fleet: &Fleet, pool: &Group) -> State {
    let min = pool.spec.min;
    let max = pool.spec.max;
    let detail = Arc::new(pool.clone());
    let mut state = State::new(pool.name(), Bounds { min, max }, pool.target, detail);
    state.hourly_price = tagged_price(pool.spec.tags.get(PRICE_TAG));
    state.template_revision = pool.revision.to_string();
    for server in fleet.members(pool) {
        let status = match (server.phase, server.failure) {
            (Phase::Failed, Some(why)) => {
                InstanceState::Failed(translate(Refusal::CannotGrow(why)))
            }
            (Phase::Running, _) => InstanceState::Running,
            (Phase::Stopped, _) => InstanceState::Stopped,
            (Phase::Terminating, _) => InstanceState::Deleting,
            _ => InstanceState::Creating,
        };
        let instance = Instance::new(server.identity.provider_id.as_str(), status);
        let instance = instance.with_cloud_name(server.name());
        state.instances.push(instance.with_node_name(server.name()));
    }
    state
}

impl RackDriver {
    async fn get(&self, name: &str) -> Result<State> {
        let call = Call::new(CallClass::Read, "GetPool").group(name);
        let call = call.showing_sizes().showing_members();
        let view = |fleet: &Fleet, _: &World| Ok(describe(fleet, find(fleet, name)?));
        let get = || async { self.api.read(call.clone(), view).await.map_err(translate) };
        self.calls.read("GetPool", get).await
    }

    /// Ends the named servers and moves the target, if the pool is still as it was read.
    async fn update(&self, read: &State, target: u32, end: &[Instance]) -> Result<()> {
        let class = match end {
            [] => CallClass::Resize,
            _ => CallClass::Delete,
        };
        let change = |world: &mut World, cause: &_| {
            let pool = find(&world.fleet, &read.id)?;
            if pool.version != read.detail.version {
                return Err(Refusal::native(412, "OldVersion", "the pool has changed"));
            }
            let is_named = |name| end.iter().any(|i| i.cloud_name.as_deref() == Some(name));
            let named = world.fleet.members(pool).filter(|i| is_named(i.name()));
            let named: Vec<_> = named.map(|server| server.serial).collect();
            world.delete_instances(&named, false, cause);
            world.move_target(&read.id, target, cause);
            world.reconcile_now(&read.id);
            Ok(())
        };
        let call = Call::new(class, "UpdatePool").group(&read.id);
        let update = || async {
            self.api
                .write(call.clone(), change)
                .await
                .map_err(translate)
        };
        self.calls.write("UpdatePool", update).await
    }
}

#[async_trait]
impl Driver for RackDriver {
    type Detail = Arc<Group>;

    fn name(&self) -> &str {
        "rack"
    }

    async fn list(&self) -> Result<Listing<Arc<Group>>> {
        let view = |fleet: &Fleet, _: &World| {
            let is_ours = |pool: &&Group| pool.spec.tagged_cluster() == MockCloud::CLUSTER;
            let ours = fleet.groups().filter(is_ours);
            Ok(Vec::from_iter(ours.map(|pool| pool.name().to_owned())))
        };
        let call = Call::new(CallClass::Read, "ListPools");
        let list = || async { self.api.read(call.clone(), view).await.map_err(translate) };
        let mut listing = Listing::default();
        for name in self.calls.read("ListPools", list).await? {
            match self.get(&name).await {
                Ok(state) => listing.groups.push(state),
                Err(error) if error.kind() == ErrorKind::Throttled => return Err(error),
                Err(error) => listing.broken.push(BrokenGroup::new(name, error)),
            }
        }
        Ok(listing)
    }

    async fn read(&self, group: &State) -> Result<State> {
        self.get(&group.id).await
    }

    async fn template(&self, group: &State) -> Result<NodeInfo> {
        let pool = &group.detail;
        let mut node = NodeInfo::for_group(&group.name);
        node.set_label("kubernetes.io/os", "linux");
        node.set_label("kubernetes.io/arch", &pool.machine.arch);
        node.set_label("node.kubernetes.io/instance-type", &pool.machine.name);
        node.set_label("topology.kubernetes.io/region", "region");
        node.set_label("topology.kubernetes.io/zone", &pool.zones[0]);
        for (key, value) in &pool.spec.labels {
            node.set_label(key, value);
        }
        for taint in &pool.spec.taints {
            node.set_taint(&taint.key, &taint.value, &taint.effect);
        }
        let resources = [
            ("cpu", pool.machine.cpu.into()),
            ("memory", pool.machine.memory.units()),
            ("nvidia.com/gpu", pool.machine.gpus.into()),
            ("ephemeral-storage", 100 << 30),
            ("pods", 110),
        ];
        for (name, units) in resources.into_iter().filter(|(_, units)| *units > 0) {
            let amount = Quantity::from_units(units);
            node.set_resource(name, amount, amount);
        }
        Ok(node)
    }

    async fn increase(&self, group: &State, count: u32) -> Result<()> {
        self.update(group, group.target + count, &[]).await
    }

    /// Never needed: every place in a pool has a server, and failed ones go by `delete`.
    async fn cancel(&self, _: &State, _: u32) -> Result<()> {
        Err(Error::unsupported("place without a server"))
    }

    async fn delete(&self, group: &State, instances: &[Instance]) -> Vec<Result<()>> {
        let target = group.target.saturating_sub(instances.len() as u32);
        vec![self.update(group, target, instances).await; instances.len()]
    }

    async fn replace(&self, group: &State, instance: &Instance) -> Result<()> {
        let named = std::slice::from_ref(instance);
        self.update(group, group.target, named).await
    }
}

// The suites.

fn laws() -> Report {
    provider_suite::Suite::new().run(&MockBackend::new(RACK, connect))
}

fn core_suite() -> Suite {
    Suite::new(Reference::default().provider(connect)).clouds([RACK])
}

fn chaos() -> Report {
    core_suite().chaos(&Campaign::new(100), |_| ()).report
}

fn main() {
    for report in [laws(), core_suite().run(), chaos()] {
        println!("{report}");
    }
}

#[test]
fn it_passes_both_suites_and_chaos() {
    for (report, fewest) in [(laws(), 92), (core_suite().run(), 95), (chaos(), 100)] {
        report.assert_passed();
        assert!(
            report.count(nodelab::report::Verdict::Pass) >= fewest,
            "{report}"
        );
    }
}
