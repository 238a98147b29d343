//! Cluster API's controllers. They wake when the world, an object or a Node changes, and read a
//! group's objects afresh each time, so there is no cache to fall behind.

mod adopt;
mod causes;
mod group;
mod machines;
mod owners;
mod rollout;
mod settings;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use futures::{FutureExt, StreamExt, stream};
use k8s_openapi::api::core::v1::Node;
use kube::{
    Client, ResourceExt,
    api::{DynamicObject, ListParams},
    runtime::watcher,
};
use nodelab_objects::Api;
use tokio::time::{Instant, sleep_until};

use self::group::Tracked;
use super::{
    Version,
    api::{Kind, Management},
    definitions,
    gate::History,
};
use crate::{Error, MockCloud, ledger::Cause};

const RETRY_AFTER: Duration = Duration::from_millis(200);

/// The kind, namespace and name of an object.
pub(super) type Address = (Kind, String, String);

pub(super) struct Controller {
    pub(super) api: Management,
    pub(super) history: History,
    workload: Client,
    groups: BTreeMap<String, Tracked>,
    /// Objects that may be new groups, and when to look at them.
    newcomers: BTreeSet<Address>,
    look_at_newcomers: Option<Instant>,
    /// The Nodes by exact providerID, which is how Cluster API matches them.
    nodes: BTreeMap<String, NodeState>,
}

#[derive(Clone, PartialEq)]
struct NodeState {
    name: String,
    ready: bool,
}

/// What one step of one group's controller works with.
struct Context<'a> {
    mock: &'a MockCloud,
    api: &'a Management,
    workload: &'a Client,
    nodes: &'a BTreeMap<String, NodeState>,
    name: &'a str,
    group: &'a mut Tracked,
}

enum Seen {
    Object(Kind, Box<watcher::Event<DynamicObject>>),
    Node(Box<watcher::Event<Node>>),
}

pub(super) async fn run(mock: MockCloud) {
    let link = mock.extension::<super::Link>();
    let Some(controller) = link.controller.get() else {
        return;
    };
    let mut events = controller.lock().await.watch();
    let mut changes = mock.changes();
    let mut seen = Vec::new();
    loop {
        let due = {
            let mut controller = controller.lock().await;
            for event in seen.drain(..) {
                controller.observe(&mock, event);
            }
            controller.work(&mock).await
        };
        tokio::select! {
            biased;
            Some(event) = events.next() => {
                seen.push(event);
                while let Some(Some(event)) = events.next().now_or_never() {
                    seen.push(event);
                }
            }
            _ = changes.changed() => {}
            () = sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {}
        }
    }
}

impl Controller {
    /// Installs the definitions and the objects of every group.
    pub(super) async fn start(
        mock: &MockCloud,
        management: Client,
        workload: Client,
    ) -> Result<Self, Error> {
        let (groups, labels) = mock.with_world(|world| {
            let groups: Vec<_> = world.fleet.groups().cloned().collect();
            (groups, world.common_labels.clone())
        });
        let mut versions = groups.iter().map(|group| group.spec.clusterapi.version);
        let version = versions.find(|version| *version == Version::V1Beta1);
        let api = Management {
            client: management,
            version: version.unwrap_or_default(),
            labels,
        };
        definitions::install(&api).await?;
        let nodes = Api::<Node>::all(workload.clone());
        let mut controller = Self {
            api,
            history: History::default(),
            workload,
            groups: BTreeMap::new(),
            newcomers: BTreeSet::new(),
            look_at_newcomers: None,
            nodes: BTreeMap::new(),
        };
        for node in nodes.list(&ListParams::default()).await? {
            controller.observe_node(mock, &node, true);
        }
        for group in groups {
            let tracked = Tracked::install(mock, &controller.api, &group).await?;
            controller.groups.insert(group.name().into(), tracked);
            controller.reconcile(mock, group.name()).await?;
        }
        Ok(controller)
    }

    fn watch(&self) -> impl futures::Stream<Item = Seen> + Unpin + use<> {
        let objects = Kind::ALL.map(|kind| {
            let api = kube::Api::all_with(self.api.client.clone(), &self.api.resource(kind));
            let events = Api::from(api).follow(watcher::Config::default());
            let seen = move |event: Result<_, _>| async move {
                Some(Seen::Object(kind, Box::new(event.ok()?)))
            };
            events.filter_map(seen).boxed()
        });
        let nodes = Api::all(self.workload.clone())
            .follow(watcher::Config::default())
            .filter_map(|event| async { Some(Seen::Node(Box::new(event.ok()?))) });
        stream::select_all(objects.into_iter().chain([nodes.boxed()]))
    }

    fn observe(&mut self, mock: &MockCloud, seen: Seen) {
        use watcher::Event::{Apply, Delete, Init, InitApply, InitDone};
        match seen {
            Seen::Node(event) => match *event {
                Apply(node) | InitApply(node) => self.observe_node(mock, &node, true),
                Delete(node) => self.observe_node(mock, &node, false),
                Init | InitDone => {}
            },
            Seen::Object(kind, event) => match *event {
                Apply(object) | Delete(object) => {
                    let group = self.observe_object(kind, &object);
                    let version = object.resource_version().unwrap_or_default();
                    self.history.note(mock, group.as_deref(), &version);
                }
                InitApply(object) => {
                    self.observe_object(kind, &object);
                }
                // Something may have been deleted while the watch was down.
                InitDone => {
                    for group in self.groups.values_mut() {
                        group.wake();
                    }
                }
                Init => {}
            },
        }
    }

    /// Returns the group that the object belongs to.
    fn observe_object(&mut self, kind: Kind, object: &DynamicObject) -> Option<String> {
        let namespace = object.namespace().unwrap_or_default();
        let owner = [Kind::Deployment, Kind::Pool, Kind::Set]
            .into_iter()
            .filter(|owner| {
                kind == Kind::Machine || (kind, *owner) == (Kind::Set, Kind::Deployment)
            })
            .find_map(|owner| Some((owner, object.labels().get(owner.label())?.clone())));
        let (kind, name) = owner.clone().unwrap_or((kind, object.name_any()));
        let address = (kind, namespace, name);
        if let Some(group) = self.tracked(&address) {
            group.wake();
            return Some(address.2);
        }
        if owner.is_none() && kind.as_group().is_some() {
            self.newcomers.insert(address);
        }
        // A newcomer may have been waiting for this as its template.
        if kind != Kind::Machine && !self.newcomers.is_empty() {
            self.look_at_newcomers = Some(Instant::now());
        }
        None
    }

    fn observe_node(&mut self, mock: &MockCloud, node: &Node, exists: bool) {
        let Some(id) = node
            .spec
            .as_ref()
            .and_then(|spec| spec.provider_id.as_ref())
        else {
            return;
        };
        let mut conditions = node
            .status
            .iter()
            .flat_map(|s| s.conditions.iter().flatten());
        let state = exists.then(|| NodeState {
            name: node.name_any(),
            ready: conditions.any(|c| c.type_ == "Ready" && c.status == "True"),
        });
        if self.nodes.get(id) == state.as_ref() {
            return;
        }
        match state {
            Some(state) => self.nodes.insert(id.clone(), state),
            None => self.nodes.remove(id),
        };
        let group = mock.with_world(|world| {
            let instance = (world.fleet.instances()).find(|i| i.identity.provider_id == *id)?;
            Some(instance.group.clone())
        });
        if let Some(group) = group.and_then(|name| self.groups.get_mut(&name)) {
            group.wake();
        }
    }

    /// Does what is due, and returns when more will be.
    async fn work(&mut self, mock: &MockCloud) -> Option<Instant> {
        let is_due = |due: &mut Instant| *due <= Instant::now();
        if self.look_at_newcomers.take_if(is_due).is_some() {
            for address in self.newcomers.clone() {
                if let Err(error) = self.adopt(mock, &address, None).await {
                    tracing::debug!(%error, "a new group will be looked at again");
                    self.look_at_newcomers = Some(Instant::now() + RETRY_AFTER);
                }
            }
        }
        self.publish(mock).await;
        mock.with_world(|world| {
            for (name, group) in &mut self.groups {
                group.notice_instances(world, name);
            }
        });
        let due: Vec<_> = (self.groups.iter_mut())
            .filter_map(|(name, group)| group.due.take_if(is_due).map(|_| name.clone()))
            .collect();
        for name in due {
            let outcome = self.reconcile(mock, &name).await;
            self.retry_if_failed(&name, outcome);
        }
        let due = self.groups.values().filter_map(|group| group.due);
        due.chain(self.look_at_newcomers).min()
    }

    /// Writes what has changed about groups in the world, by a fault or `update_group`, to their objects.
    pub(super) async fn publish(&mut self, mock: &MockCloud) {
        let changed: Vec<_> = mock.with_world(|world| {
            (self.groups.iter())
                .filter(|(name, group)| group.is_behind(world.fleet.group(name)))
                .map(|(name, _)| name.clone())
                .collect()
        });
        for name in changed {
            self.agree(mock, &name, None).await;
        }
    }

    /// Makes a group and its object agree. `cause` is the request that has just written the object.
    pub(super) async fn agree(&mut self, mock: &MockCloud, name: &str, cause: Option<&Cause>) {
        if let Some(mut context) = self.context(mock, name) {
            context.group.wake();
            let outcome = context.agree(cause).await;
            self.retry_if_failed(name, outcome.map(drop));
        }
    }

    /// Takes in a write that the gate has served.
    pub(super) async fn written(&mut self, mock: &MockCloud, address: &Address, cause: &Cause) {
        if self.tracked(address).is_some() {
            self.agree(mock, &address.2, Some(cause)).await;
        } else if let Err(error) = self.adopt(mock, address, Some(cause)).await {
            tracing::debug!(%error, "a new group is left to the watch");
        }
    }

    /// Remembers which request deleted a Machine, for when its instance ends.
    pub(super) fn machine_deleted(&mut self, group: &str, machine: &str, cause: &Cause) {
        if let Some(group) = self.groups.get_mut(group) {
            group.causes.deleted(machine, cause.clone());
        }
    }

    async fn reconcile(&mut self, mock: &MockCloud, name: &str) -> kube::Result<()> {
        if let Some(mut context) = self.context(mock, name)
            && !context.reconcile().await?
        {
            self.groups.remove(name);
        }
        Ok(())
    }

    fn retry_if_failed(&mut self, name: &str, outcome: kube::Result<()>) {
        if let (Err(error), Some(group)) = (outcome, self.groups.get_mut(name)) {
            match &error {
                // Trying again will not help, and the group's objects stay behind.
                kube::Error::Api(status) if status.code == 422 => {
                    tracing::warn!(group = name, %error, "the management cluster refuses an object of the mock")
                }
                _ => tracing::debug!(group = name, %error, "the controller will try again"),
            }
            group.due = Some(Instant::now() + RETRY_AFTER);
        }
    }

    fn tracked(&mut self, (kind, namespace, name): &Address) -> Option<&mut Tracked> {
        let group = self.groups.get_mut(name)?;
        (group.kind == *kind && group.namespace == *namespace).then_some(group)
    }

    fn context<'a>(&'a mut self, mock: &'a MockCloud, name: &'a str) -> Option<Context<'a>> {
        Some(Context {
            mock,
            api: &self.api,
            workload: &self.workload,
            nodes: &self.nodes,
            name,
            group: self.groups.get_mut(name)?,
        })
    }
}
