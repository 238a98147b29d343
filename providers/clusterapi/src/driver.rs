//! Reads the groups, and hands templates and writes to their modules.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use nodelab_provider_api::{
    BrokenGroup, Error, ErrorKind, Instance, NodeInfo, Result,
    driver::{Driver, Listing},
};
use serde_json::Value;
use tokio::time::Instant;

use crate::{
    api::{Api, List, Resource},
    group::{Children, Detail, State, problem},
    machine,
    model::{Kind, Labels, Object, Reference, text},
    selection::{Selection, of_clusters},
    writes::Marks,
};

pub(crate) const NAME: &str = "clusterapi";

pub(crate) struct Settings {
    pub(crate) selection: Selection,
    pub(crate) api_group: String,
    pub(crate) api_version: Option<String>,
    pub(crate) default_arch: String,
    /// The kinds of pool that honour deletion marks.
    pub(crate) pool_infrastructure: Vec<String>,
}

pub(crate) struct ClusterApi {
    pub(crate) management: Api,
    pub(crate) workload: Api,
    pub(crate) settings: Settings,
    pub(crate) marks: Marks,
    /// What the reads before recent writes saw, so that a lagging list cannot turn a group back.
    latest: Mutex<BTreeMap<String, Sighting>>,
}

struct Sighting {
    at: Instant,
    revision: u64,
    state: State,
}

impl ClusterApi {
    pub(crate) fn new(management: Api, workload: Api, settings: Settings) -> Self {
        Self {
            management,
            workload,
            settings,
            marks: Marks::default(),
            latest: Mutex::default(),
        }
    }

    async fn served(&self, kind: &str) -> Result<Option<Resource>> {
        let group = &self.settings.api_group;
        let version = self.settings.api_version.as_deref();
        self.management.resource(group, version, kind).await
    }

    pub(crate) async fn resource(&self, kind: &str) -> Result<Resource> {
        self.served(kind).await?.ok_or_else(|| {
            let version = self
                .settings
                .api_version
                .as_ref()
                .map(|version| format!("/{version}"));
            let api = self.settings.api_group.clone() + &version.unwrap_or_default();
            Error::new(
                ErrorKind::Configuration,
                format!("the management cluster has no {kind} in {api}"),
            )
        })
    }

    pub(crate) async fn path(&self, kind: &str, object: &Object) -> Result<String> {
        let resource = self.resource(kind).await?;
        Ok(resource.path(&object.metadata.namespace, &object.metadata.name))
    }

    async fn list_scope(
        &self,
        namespace: Option<&str>,
        listing: &mut Listing<<Self as Driver>::Detail>,
    ) -> Result<()> {
        // Every installation has MachineSets, so their absence is an error, not an empty list.
        self.resource(Kind::Set.name()).await?;
        let mut groups = Vec::new();
        let mut sets = Vec::new();
        let mut revisions = Vec::new();
        for kind in [Kind::Deployment, Kind::Pool, Kind::Set] {
            let Some(resource) = self.served(kind.name()).await? else {
                continue;
            };
            let list: List<Object> = self
                .management
                .list(&resource, namespace, &Labels::new())
                .await?;
            revisions.extend(list.revision);
            for object in list.items {
                match self.settings.bounds(kind, &object) {
                    Some(Ok(bounds)) => groups.push((kind, object, bounds)),
                    Some(Err(error)) => listing
                        .broken
                        .push(BrokenGroup::new(kind.id(&object), error)),
                    None if kind == Kind::Set => sets.push(object),
                    None => {}
                }
            }
        }
        let clusters = groups
            .iter()
            .map(|(_, object, _)| self.settings.cluster_of(object));
        let labels = of_clusters(&self.settings.key("cluster-name"), clusters);
        let machines = self.machines(namespace, &labels).await?;
        let oldest = revisions.into_iter().chain(machines.revision).min();
        let mut children = Children::new(sets, machines.items, machines.revision);
        let read_lag = self.management.tuning().read_lag;
        let mut latest = self.latest();
        latest.retain(|_, sighting| sighting.at.elapsed() < read_lag);
        for (kind, object, bounds) in groups {
            let id = kind.id(&object);
            let newer = latest
                .get(&id)
                .filter(|seen| oldest.is_some_and(|oldest| oldest < seen.revision));
            match newer {
                Some(sighting) => listing.groups.push(sighting.state.clone()),
                None => match self.settings.state(kind, object, bounds, &mut children) {
                    Ok(state) => listing.groups.push(state),
                    Err(error) => listing.broken.push(BrokenGroup::new(id, error)),
                },
            }
        }
        Ok(())
    }

    /// The Machines, with the causes of failed launches filled in.
    async fn machines(&self, namespace: Option<&str>, labels: &Labels) -> Result<List<Object>> {
        let resource = self.resource("Machine").await?;
        let mut list: List<Object> = self.management.list(&resource, namespace, labels).await?;
        let mut unexplained: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for machine in list
            .items
            .iter_mut()
            .filter(|machine| machine::needs_explaining(machine))
        {
            let key = (
                machine.metadata.namespace.clone(),
                machine.spec.infrastructure_ref.kind.clone(),
            );
            unexplained.entry(key).or_default().push(machine);
        }
        for ((namespace, _), machines) in unexplained {
            let reference = &machines[0].spec.infrastructure_ref;
            let found = self.infrastructure_machines(&namespace, reference).await;
            let mut found = found.unwrap_or_else(|error| {
                tracing::debug!(%error, "failed launches stay unexplained");
                BTreeMap::new()
            });
            for machine in machines {
                let conditions = found
                    .remove(&machine.spec.infrastructure_ref.name)
                    .unwrap_or_default();
                machine::explain(
                    machine,
                    serde_json::from_value(conditions).unwrap_or_default(),
                );
            }
        }
        Ok(list)
    }

    /// The conditions of each infrastructure machine of a kind, by name.
    async fn infrastructure_machines(
        &self,
        namespace: &str,
        like: &Reference,
    ) -> Result<BTreeMap<String, Value>> {
        let Some(resource) = self.management.referent(like).await? else {
            return Ok(BTreeMap::new());
        };
        let list: List<Value> = self
            .management
            .list(&resource, Some(namespace), &Labels::new())
            .await?;
        let conditions = |object: &Value| {
            Some((
                text(object, "/metadata/name")?.into(),
                object.pointer("/status/conditions")?.clone(),
            ))
        };
        Ok(list.items.iter().filter_map(conditions).collect())
    }

    fn latest(&self) -> MutexGuard<'_, BTreeMap<String, Sighting>> {
        self.latest.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Driver for ClusterApi {
    type Detail = std::sync::Arc<Detail>;

    fn name(&self) -> &str {
        NAME
    }

    fn gpu_label(&self) -> Option<&str> {
        Some("cluster-api/accelerator")
    }

    async fn list(&self) -> Result<Listing<Self::Detail>> {
        let mut listing = Listing::default();
        for namespace in self.settings.selection.scopes() {
            self.list_scope(namespace, &mut listing).await?;
        }
        let found: BTreeSet<_> = (listing.groups.iter().map(|group| group.id.clone()))
            .chain(listing.broken.iter().map(|broken| broken.id.clone()))
            .collect();
        for id in self
            .settings
            .selection
            .named
            .keys()
            .filter(|id| !found.contains(*id))
        {
            let why = format!("{id} does not exist, or belongs to a MachineDeployment");
            listing
                .broken
                .push(BrokenGroup::new(id, Error::new(ErrorKind::NotFound, why)));
        }
        for group in &listing.groups {
            self.sweep_marks(group).await;
        }
        Ok(listing)
    }

    async fn read(&self, group: &State) -> Result<State> {
        let kind = group.detail.kind;
        let settings = &self.settings;
        let path = self.path(kind.name(), &group.detail.object).await?;
        let object: Object = self.management.get("get", &path).await?;
        let gone = || {
            problem(
                ErrorKind::NotFound,
                kind,
                &object,
                "it is being deleted or is no longer a group",
            )
        };
        let bounds = settings.bounds(kind, &object).ok_or_else(gone)??;
        let namespace = Some(object.metadata.namespace.as_str());
        let cluster = [settings.cluster_of(&object)].into_iter();
        let mut labels = of_clusters(&settings.key("cluster-name"), cluster);
        labels.extend(object.spec.selector.match_labels.clone());
        let mut sets = Vec::new();
        let mut sets_revision = None;
        if kind == Kind::Deployment {
            let resource = self.resource(Kind::Set.name()).await?;
            let list = self.management.list(&resource, namespace, &labels).await?;
            sets = list.items;
            sets_revision = list.revision;
        }
        let machines = self.machines(namespace, &labels).await?;
        let oldest = sets_revision.into_iter().chain(machines.revision).min();
        let revision = oldest.max(object.metadata.revision());
        let state = settings.state(
            kind,
            object,
            bounds,
            &mut Children::new(sets, machines.items, oldest),
        )?;
        if let Some(revision) = revision {
            let sighting = Sighting {
                at: Instant::now(),
                revision,
                state: state.clone(),
            };
            self.latest().insert(state.id.clone(), sighting);
        }
        Ok(state)
    }

    async fn template(&self, group: &State) -> Result<NodeInfo> {
        self.read_template(&group.detail).await
    }

    async fn increase(&self, group: &State, count: u32) -> Result<()> {
        self.grow(group, count).await
    }

    async fn cancel(&self, group: &State, count: u32) -> Result<()> {
        self.shrink_unfilled(group, count).await
    }

    async fn delete(&self, group: &State, instances: &[Instance]) -> Vec<Result<()>> {
        let outcomes = self.shrink_by(group, instances).await;
        outcomes.unwrap_or_else(|error| vec![Err(error); instances.len()])
    }

    async fn replace(&self, group: &State, instance: &Instance) -> Result<()> {
        self.delete_machine(group.detail.machine_of(instance)?)
            .await
    }
}
