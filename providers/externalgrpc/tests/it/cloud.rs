//! A small in-memory cloud that counts its calls.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard},
};

use nodelab_provider_api::{
    Bounds, BrokenGroup, CloudProvider, Error, Instance, InstanceState, NodeInfo, Result,
    async_trait,
    driver::{Calls, Driver, GroupState, Listing, Provider, Tuning},
    k8s_openapi::api::core::v1::Pod,
};
use tokio::sync::{Notify, Semaphore};

pub(crate) type Group = GroupState<()>;

#[derive(Default)]
pub(crate) struct World {
    pub(crate) groups: BTreeMap<String, Group>,
    pub(crate) broken: BTreeMap<String, Error>,
    pub(crate) outage: Option<Error>,
    pub(crate) write_error: Option<Error>,
    pub(crate) template: Option<Result<NodeInfo>>,
    /// While set, an increase waits for a permit.
    pub(crate) gate: Option<Arc<Semaphore>>,
    pub(crate) calls: Vec<&'static str>,
}

#[derive(Clone, Default)]
pub(crate) struct Cloud {
    world: Arc<Mutex<World>>,
    pub(crate) at_gate: Arc<Notify>,
}

pub(crate) fn machine(name: &str) -> String {
    format!("mem://{name}")
}

pub(crate) fn template() -> NodeInfo {
    let mut template = NodeInfo::for_group("web");
    template.set_label("pool", "web");
    template.set_taint("dedicated", "web", "NoSchedule");
    for (name, capacity, allocatable) in [
        ("cpu", "4", "3920m"),
        ("memory", "16Gi", "15Gi"),
        ("pods", "58", "58"),
    ] {
        template.set_resource(
            name,
            capacity.parse().unwrap(),
            allocatable.parse().unwrap(),
        );
    }
    let mut proxy = Pod::default();
    proxy.metadata.name = Some("kube-proxy".into());
    template.static_pods.push(proxy);
    template
}

impl Cloud {
    /// Adds a group whose running machines are `ID-0`, `ID-1` and so on.
    pub(crate) fn with_group(self, id: &str, min: u32, max: u32, size: u32) -> Self {
        let mut group = Group::new(id, Bounds { min, max }, size, ());
        let running = |n| Instance::new(machine(&format!("{id}-{n}")), InstanceState::Running);
        group.instances = (0..size).map(running).collect();
        self.world().groups.insert(id.into(), group);
        self
    }

    pub(crate) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub(crate) fn edit<T>(&self, id: &str, change: impl FnOnce(&mut Group) -> T) -> T {
        change(self.world().groups.get_mut(id).unwrap())
    }

    /// The target and how many machines there are.
    pub(crate) fn size(&self, id: &str) -> (u32, usize) {
        self.edit(id, |group| (group.target, group.instances.len()))
    }

    pub(crate) fn provider(&self) -> Arc<dyn CloudProvider> {
        let mut tuning = Tuning::default().faster(1000);
        // Counted calls must not depend on how long a test takes.
        tuning.template_ttl = Tuning::default().template_ttl;
        let calls = Calls::new("memory", tuning);
        Arc::new(Provider::new(self.clone(), calls))
    }

    fn call(&self, name: &'static str) -> Result<MutexGuard<'_, World>> {
        let mut world = self.world();
        world.calls.push(name);
        world.outage.clone().map_or(Ok(world), Err)
    }

    fn write(
        &self,
        name: &'static str,
        group: &Group,
        change: impl FnOnce(&mut Group),
    ) -> Result<()> {
        let mut world = self.call(name)?;
        world.write_error.clone().map_or(Ok(()), Err)?;
        change(world.groups.get_mut(&group.id).unwrap());
        Ok(())
    }
}

#[async_trait]
impl Driver for Cloud {
    type Detail = ();

    fn name(&self) -> &str {
        "memory"
    }

    fn gpu_label(&self) -> Option<&str> {
        Some("example.com/gpu")
    }

    async fn list(&self) -> Result<Listing<()>> {
        let world = self.call("list")?;
        let mut listing = Listing::default();
        for (id, group) in &world.groups {
            match world.broken.get(id) {
                Some(error) => listing.broken.push(BrokenGroup::new(id, error.clone())),
                None => listing.groups.push(group.clone()),
            }
        }
        Ok(listing)
    }

    async fn read(&self, group: &Group) -> Result<Group> {
        Ok(self.call("read")?.groups[&group.id].clone())
    }

    async fn template(&self, _: &Group) -> Result<NodeInfo> {
        self.call("template")?
            .template
            .clone()
            .unwrap_or_else(|| Ok(template()))
    }

    async fn increase(&self, group: &Group, count: u32) -> Result<()> {
        let gate = self.world().gate.clone();
        if let Some(gate) = gate {
            self.at_gate.notify_one();
            gate.acquire().await.unwrap().forget();
        }
        self.write("increase", group, |group| group.target += count)
    }

    async fn increase_atomically(&self, group: &Group, count: u32) -> Result<()> {
        self.write("increase atomically", group, |group| group.target += count)
    }

    async fn cancel(&self, group: &Group, count: u32) -> Result<()> {
        self.write("cancel", group, |group| group.target -= count)
    }

    async fn delete(&self, group: &Group, instances: &[Instance]) -> Vec<Result<()>> {
        let delete = |instance: &Instance| {
            self.write("delete", group, |group| {
                group.instances.retain(|kept| kept.id != instance.id);
                group.target -= 1;
            })
        };
        instances.iter().map(delete).collect()
    }

    async fn replace(&self, group: &Group, instance: &Instance) -> Result<()> {
        self.write("replace", group, |group| {
            group.instances.retain(|kept| kept.id != instance.id)
        })
    }
}
