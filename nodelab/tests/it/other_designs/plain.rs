//! A small core that shares no logic with the reference core. It polls, packs by first fit,
//! removes only empty nodes, and counts a failed launch as on its way, since the group retries it.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{Api, ResourceExt};
use nodelab::connect;
use nodelab_conformance::{Core, CoreContext, CoreError, Plan, PlanRequest, Skip};
use nodelab_provider_api::{CloudProvider, Instance, InstanceState, NodeGroup};
use nodelab_scheduling::{NodeShape, PodShape, Snapshot};
use tokio::time::{Instant, sleep};

use super::removal::{self, Method};

pub(super) struct Plain {
    /// How many empty nodes it keeps ready.
    pub(super) spare: u32,
    pub(super) method: Method,
    /// Whether it waits between a cordon and its second look, as it must.
    pub(super) pauses: bool,
}

impl Default for Plain {
    fn default() -> Self {
        Self {
            spare: 0,
            method: Method::ByName,
            pauses: true,
        }
    }
}

#[async_trait]
impl Core for Plain {
    fn name(&self) -> &str {
        "plain"
    }

    fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Skip> {
        let mut plan = Plan::new(request);
        plan.surge = self.spare;
        Ok(plan)
    }

    async fn run(&self, context: CoreContext) -> Result<(), CoreError> {
        let mut replica = Replica {
            design: self,
            provider: connect::to_mock(context.mock(), context.tuning()).await?,
            context,
            empty_since: BTreeMap::new(),
            nodeless_since: BTreeMap::new(),
            refused_at: BTreeMap::new(),
        };
        loop {
            sleep(replica.context.timers().scan).await;
            if replica.scan().await.is_none() {
                // A node may have been used while nobody was looking.
                replica.empty_since.clear();
            }
        }
    }
}

struct Replica<'a> {
    design: &'a Plain,
    context: CoreContext,
    provider: Arc<dyn CloudProvider>,
    /// By the Node's name.
    empty_since: BTreeMap<String, Instant>,
    /// By the instance's id.
    nodeless_since: BTreeMap<String, Instant>,
    /// When each group last refused to grow.
    refused_at: BTreeMap<String, Instant>,
}

/// A group during one scan.
struct Group {
    handle: Arc<dyn NodeGroup>,
    target: u32,
    instances: Vec<Instance>,
    template: NodeShape,
    /// Its working Nodes, by name.
    working: Vec<(String, Instance)>,
    /// The names, in the snapshot, of the nodes that are on their way or about to be asked for.
    coming: Vec<String>,
}

impl Group {
    fn size(&self) -> u32 {
        (self.working.len() + self.coming.len()) as u32
    }

    fn expect_one_more(&mut self, snapshot: &mut Snapshot) -> String {
        let name = format!("{}-coming-{}", self.handle.name(), self.coming.len());
        snapshot.add_node(self.template.named(&name));
        self.coming.push(name.clone());
        name
    }
}

impl Replica<'_> {
    /// Gives up at the first read that fails.
    async fn scan(&mut self) -> Option<()> {
        self.provider.refresh().await.ok()?;
        let nodes = Api::<Node>::all(self.context.client());
        let nodes = nodes.list(&Default::default()).await.ok()?.items;
        let pods = live_pods(&self.context).await?;

        let mut snapshot = Snapshot::new();
        for node in nodes.iter().filter(|node| is_working(node)) {
            snapshot.add_node(NodeShape::from_node(node));
        }
        for pod in pods.iter().map(PodShape::from_pod) {
            if let Some(node) = pod.node_name().map(str::to_owned) {
                snapshot.add_pod(pod, &node);
            }
        }
        let mut groups = Vec::new();
        for handle in self.provider.node_groups().await.ok()?.groups {
            groups.push(survey(handle, &nodes, &mut snapshot).await?);
        }

        let mut used: Vec<_> = pods
            .iter()
            .filter_map(node_kept_by)
            .map(str::to_owned)
            .collect();
        for pod in pods.iter().filter(|pod| is_waiting(pod)) {
            used.extend(self.place(PodShape::from_pod(pod), &mut snapshot, &mut groups));
        }
        let mut surplus = self.keep_spares(&used, &mut snapshot, &mut groups);
        self.empty_since.retain(|name, _| !used.contains(name));
        for group in &groups {
            self.resize(group, &used, &mut surplus).await;
            self.end_nodeless(group, &nodes).await;
            self.shrink(group, &used, &mut surplus).await;
        }
        Some(())
    }

    fn may_grow(&self, group: &Group) -> bool {
        let refused_at = self.refused_at.get(group.handle.id());
        group.size() < group.handle.bounds().max
            && refused_at.is_none_or(|at| at.elapsed() >= self.context.timers().backoff)
    }

    /// The node, present or coming, that will take a pod.
    fn place(
        &self,
        pod: PodShape,
        snapshot: &mut Snapshot,
        groups: &mut [Group],
    ) -> Option<String> {
        let names: Vec<_> = snapshot.nodes().map(|it| it.name().to_owned()).collect();
        let found = names.into_iter().find(|it| snapshot.fits(&pod, it).is_ok());
        let node = found.or_else(|| {
            let would_fit = |group: &Group| {
                let mut alone = Snapshot::new();
                alone.add_node(group.template.named("new"));
                alone.fits(&pod, "new").is_ok()
            };
            let group = groups
                .iter_mut()
                .find(|it| self.may_grow(it) && would_fit(it))?;
            Some(group.expect_one_more(snapshot))
        })?;
        snapshot.add_pod(pod, &node);
        Some(node)
    }

    /// Plans the spare nodes that are missing, and returns how many idle ones there are too many.
    fn keep_spares(&self, used: &[String], snapshot: &mut Snapshot, groups: &mut [Group]) -> u32 {
        let names = groups.iter().flat_map(|group| {
            let working = group.working.iter().map(|(name, _)| name);
            working.chain(&group.coming)
        });
        let idle = names.filter(|name| !used.contains(name)).count() as u32;
        for _ in idle..self.design.spare {
            if let Some(group) = groups.iter_mut().find(|it| self.may_grow(it)) {
                group.expect_one_more(snapshot);
            }
        }
        idle.saturating_sub(self.design.spare)
    }

    /// Asks for what is planned, or takes back a failed launch that no pod waits for any more.
    async fn resize(&mut self, group: &Group, used: &[String], surplus: &mut u32) {
        let handle = &group.handle;
        let has_failed = |it: &Instance| matches!(it.state, InstanceState::Failed(_));
        if group.size() > group.target {
            if handle.increase(group.size() - group.target).await.is_err() {
                self.refused_at
                    .insert(handle.id().to_owned(), Instant::now());
            }
        } else if *surplus > 0
            && group.target > handle.bounds().min
            && group.coming.iter().any(|name| !used.contains(name))
            && group.instances.iter().any(has_failed)
        {
            *surplus -= handle.decrease_target(1).await.unwrap_or(0);
        }
    }

    async fn end_nodeless(&mut self, group: &Group, nodes: &[Node]) {
        for instance in &group.instances {
            let Some(id) = &instance.id else { continue };
            if instance.state != InstanceState::Running
                || nodes.iter().any(|it| instance.may_be(it))
            {
                self.nodeless_since.remove(id.as_str());
                continue;
            }
            let since = self.nodeless_since.entry(id.to_string());
            if since.or_insert_with(Instant::now).elapsed() >= self.context.timers().provision {
                self.nodeless_since.remove(id.as_str());
                drop(group.handle.replace(id).await);
            }
        }
    }

    async fn shrink(&mut self, group: &Group, used: &[String], surplus: &mut u32) {
        let mut due = Vec::new();
        for node in group
            .working
            .iter()
            .filter(|(name, _)| !used.contains(name))
        {
            let since = self.empty_since.entry(node.0.clone());
            if since.or_insert_with(Instant::now).elapsed() >= self.context.timers().unneeded {
                due.push(node.clone());
            }
        }
        let above_minimum = group.target.saturating_sub(group.handle.bounds().min);
        due.truncate(above_minimum.min(*surplus) as usize);
        // A machine that is still starting could not be protected, and might be needed less.
        if due.is_empty() || !group.coming.is_empty() {
            return;
        }
        *surplus -= due.len() as u32;
        for (name, _) in &due {
            self.empty_since.remove(name);
        }
        let removal = removal::Removal {
            context: &self.context,
            provider: &*self.provider,
            group: &*group.handle,
        };
        removal.run(self.design, due).await;
    }
}

async fn survey(
    handle: Arc<dyn NodeGroup>,
    nodes: &[Node],
    snapshot: &mut Snapshot,
) -> Option<Group> {
    let mut instances = handle.instances().await.ok()?;
    instances.retain(|it| it.state.counts_toward_target());
    let with_node = |instance: &Instance| {
        let node = nodes
            .iter()
            .find(|it| instance.may_be(it) && is_working(it))?;
        Some((node.name_any(), instance.clone()))
    };
    let mut group = Group {
        target: handle.target_size().await.ok()?,
        template: NodeShape::from_node(&handle.template().await.ok()?.node),
        working: instances.iter().filter_map(with_node).collect(),
        coming: Vec::new(),
        instances,
        handle,
    };
    // A read from before a removal could show more Nodes than the target has places.
    group.working.truncate(group.target as usize);
    while group.size() < group.target {
        group.expect_one_more(snapshot);
    }
    Some(group)
}

/// The pods that have not finished, from the API server itself.
pub(super) async fn live_pods(context: &CoreContext) -> Option<Vec<Pod>> {
    let pods = Api::<Pod>::all(context.client());
    let mut pods = pods.list(&Default::default()).await.ok()?.items;
    pods.retain(|pod| {
        let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
        !matches!(phase, Some("Succeeded" | "Failed"))
    });
    Some(pods)
}

/// The pod's node, unless every node has such a pod. One that is stopping still keeps it.
pub(super) fn node_kept_by(pod: &Pod) -> Option<&str> {
    let mut owners = pod.owner_references().iter();
    let is_everywhere = owners.any(|it| it.kind == "DaemonSet" || it.kind == "Node");
    pod.spec
        .as_ref()?
        .node_name
        .as_deref()
        .filter(|_| !is_everywhere)
}

/// A pod behind a scheduling gate is not: the scheduler has not tried it.
fn is_waiting(pod: &Pod) -> bool {
    let mut conditions = pod
        .status
        .iter()
        .flat_map(|it| it.conditions.iter().flatten());
    pod.spec.as_ref().is_some_and(|it| it.node_name.is_none())
        && conditions.any(|it| it.reason.as_deref() == Some("Unschedulable"))
}

fn is_working(node: &Node) -> bool {
    let mut conditions = node
        .status
        .iter()
        .flat_map(|it| it.conditions.iter().flatten());
    let mut taints = node.spec.iter().flat_map(|it| it.taints.iter().flatten());
    conditions.any(|it| it.type_ == "Ready" && it.status == "True")
        && !taints.any(|it| it.key.ends_with("/not-ready") || it.key.ends_with("/uninitialized"))
}
