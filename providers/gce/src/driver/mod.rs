//! Managed instance groups as a `Driver`.

mod leftovers;
mod listing;
mod members;
mod operations;
mod writes;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use nodelab_provider_api::{
    Instance, NodeInfo, Result,
    driver::{Driver, GroupState, Listing},
};

use crate::{
    api::Api, discovery::Selection, errors::misconfigured, links::GroupRef, machine::Machine, node,
    template::Template,
};

type State = GroupState<Detail>;

pub(crate) struct Gce {
    api: Api,
    selection: Selection,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// Templates never change. One in use cannot be deleted, so its name is reused only along with
    /// a new group; the key is the URL and the group's numeric id.
    templates: BTreeMap<listing::TemplateKey, Arc<Template>>,
    /// The machine types, by name. A type has the same size in every zone.
    machines: BTreeMap<String, Machine>,
    /// The groups that the last refresh reported.
    known: BTreeSet<GroupRef>,
    last_writes: BTreeMap<GroupRef, operations::LastWrite>,
}

#[derive(Clone)]
pub(crate) struct Detail {
    group: GroupRef,
    template: Arc<Template>,
    zones: BTreeSet<String>,
    /// The machine types of an instance flexibility policy, which override the template's.
    machine_types: BTreeSet<String>,
    /// What new instances' names begin with, if the group's policies let callers name them.
    base_name: Option<String>,
    /// How many places the group itself says have no instance that could be deleted by URL.
    unnamed: u32,
    requests: Vec<members::ResizeRequest>,
}

impl Gce {
    pub(crate) fn new(api: Api, selection: Selection) -> Self {
        Self {
            api,
            selection,
            memory: Mutex::default(),
        }
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn machine(&self, project: &str, zone: &str, name: &str) -> Result<Machine> {
        let known = self.memory().machines.get(name).copied();
        if let Some(machine) = known.or_else(|| Machine::custom(name)) {
            return Ok(machine);
        }
        let machine = Machine::listed(name, &self.api.machine_type(project, zone, name).await?)?;
        self.memory().machines.insert(name.into(), machine);
        Ok(machine)
    }
}

#[async_trait]
impl Driver for Gce {
    type Detail = Detail;

    fn name(&self) -> &str {
        "gce"
    }

    fn gpu_label(&self) -> Option<&str> {
        Some("cloud.google.com/gke-accelerator")
    }

    async fn leftovers(&self) -> Result<Vec<nodelab_provider_api::Leftover>> {
        leftovers::find(&self.api, &self.list_groups().await?.groups).await
    }

    async fn list(&self) -> Result<Listing<Detail>> {
        self.list_groups().await
    }

    async fn read(&self, state: &State) -> Result<State> {
        // Read the operations first, so that the group shows the effect of any that has finished.
        let open = self.api.open_operations(&state.detail.group).await?;
        let mut state = self.read_group(&state.detail.group).await?;
        state.busy |= !open.is_empty();
        Ok(state)
    }

    async fn template(&self, state: &State) -> Result<NodeInfo> {
        let Detail {
            group,
            template,
            zones,
            machine_types,
            ..
        } = &state.detail;
        let refuse = |why: &str| misconfigured(format!("group {}: {why}", group.name));
        let env = template
            .kube_env
            .as_ref()
            .map_err(|error| refuse(error.message()))?;
        let first_zone = zones.first().ok_or_else(|| refuse("it has no zone"))?;
        let own_type = if machine_types.is_empty() {
            template.machine_type.as_ref()
        } else {
            None
        };
        let mut kinds = Vec::new();
        for name in machine_types.iter().chain(own_type) {
            let machine = self.machine(&group.project, first_zone, name).await?;
            let template = Template {
                machine_type: Some(name.clone()),
                ..Template::clone(template)
            };
            kinds.extend(
                zones
                    .iter()
                    .map(|zone| node::predict(&group.name, zone, &template, env, machine)),
            );
        }
        NodeInfo::any_of(kinds).ok_or_else(|| refuse("its template has no machine type"))
    }

    async fn increase(&self, state: &State, count: u32) -> Result<()> {
        self.grow(state, count).await
    }

    async fn cancel(&self, state: &State, count: u32) -> Result<()> {
        self.give_back(state, count).await
    }

    async fn delete(&self, state: &State, instances: &[Instance]) -> Vec<Result<()>> {
        self.remove(state, instances).await
    }

    async fn replace(&self, state: &State, instance: &Instance) -> Result<()> {
        self.recreate(state, instance).await
    }

    async fn increase_atomically(&self, state: &State, count: u32) -> Result<()> {
        self.request_resize(state, count).await
    }
}
