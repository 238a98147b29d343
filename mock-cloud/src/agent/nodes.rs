//! Registers, updates and removes Nodes.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::{
    api::{coordination::v1::Lease, core::v1::Node},
    apimachinery::pkg::apis::meta::v1::MicroTime,
};
use kube::{
    ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams},
};
use nodelab_objects::Api;
use serde_json::json;

use super::{AT_ONCE, Agent, Heartbeats, NodeKey, objects, unless_gone, unless_there};
use crate::world::NodeFacts;

pub(super) const HEARTBEAT: Duration = Duration::from_secs(10);

impl Agent {
    /// Nodes that could not be brought in step stay marked, for the next call.
    pub(super) async fn sync_nodes(&mut self) -> kube::Result<()> {
        let wanted: Vec<_> = self.mock.with_world(|world| {
            let changed = world
                .changed_nodes
                .replace(Default::default())
                .unwrap_or_default();
            self.changed_nodes
                .extend(changed.into_iter().map(NodeKey::Instance));
            self.changed_nodes
                .extend((self.foreign_nodes + 1..=world.foreign_nodes).map(NodeKey::Foreign));
            self.foreign_nodes = world.foreign_nodes;
            let facts = |key| match key {
                NodeKey::Instance(serial) => world.node_facts(serial),
                NodeKey::Foreign(number) => Some(objects::foreign(number, &world.common_labels)),
            };
            std::mem::take(&mut self.changed_nodes)
                .into_iter()
                .map(|key| (key, facts(key)))
                .collect()
        });
        let agent = &*self;
        let sync = |(key, facts): (NodeKey, Option<NodeFacts>)| async move {
            let outcome = agent.sync_node(agent.nodes.get(&key), facts.as_ref()).await;
            (key, facts, outcome)
        };
        let done: Vec<_> = stream::iter(wanted)
            .map(sync)
            .buffered(AT_ONCE)
            .collect()
            .await;
        let mut result = Ok(());
        for (key, facts, outcome) in done {
            if outcome.is_err() {
                self.changed_nodes.insert(key);
                result = outcome;
                continue;
            }
            if let Some(old) = self.nodes.remove(&key) {
                self.names.remove(&old.name);
            }
            self.draining.remove(&key);
            if let Some(facts) = facts {
                if facts.is_draining {
                    self.draining.insert(key);
                }
                self.wake_pods_on(&facts.name);
                self.names.insert(facts.name.clone(), key);
                self.nodes.insert(key, facts);
            }
        }
        result
    }

    async fn sync_node(
        &self,
        old: Option<&NodeFacts>,
        new: Option<&NodeFacts>,
    ) -> kube::Result<()> {
        match (old, new) {
            (Some(old), Some(new)) if old.incarnation == new.incarnation => {
                unless_gone(self.update(old, new).await)
            }
            _ => {
                if let Some(old) = old {
                    self.remove(old).await?;
                }
                match new {
                    Some(new) => self.register(new).await,
                    None => Ok(()),
                }
            }
        }
    }

    async fn register(&self, facts: &NodeFacts) -> kube::Result<()> {
        let nodes = self.node_api();
        let now = self.now();
        let mut facts = facts.clone();
        // Here it also reaches Nodes without a group, and those of groups made through the API.
        if let Some(taint) = self.mock.reservation() {
            taint.add_to(&mut facts.taints);
        }
        let labels = self.mock.with_world(|world| world.common_labels.clone());
        // The embedded scheduler would fill a Node at once, before it had an attach limit. The real one
        // waits for a taint to go, and retries a pod that lacked attachments only when a CSINode comes.
        let is_real_scheduler = self.heartbeats == Heartbeats::On;
        if !is_real_scheduler {
            self.register_driver(&facts).await?;
        }
        let node = match nodes
            .create(&PostParams::default(), &objects::node(&facts, now))
            .await
        {
            // An earlier attempt got this far, unless a real Node has the name.
            Err(kube::Error::Api(status)) if status.code == 409 => {
                let node = nodes.get(&facts.name).await?;
                if !labels.keys().all(|key| node.labels().contains_key(key)) {
                    return Err(kube::Error::Api(status));
                }
                node
            }
            created => created?,
        };
        if is_real_scheduler {
            self.register_driver(&facts).await?;
        }
        let lease = objects::lease(&node, labels, now);
        unless_there(
            self.lease_api()
                .create(&PostParams::default(), &lease)
                .await,
        )
    }

    async fn update(&self, old: &NodeFacts, new: &NodeFacts) -> kube::Result<()> {
        let nodes = self.node_api();
        let params = PatchParams::default();
        if old.provider_id.is_none() && new.provider_id.is_some() {
            nodes
                .patch(
                    &new.name,
                    &params,
                    &Patch::Merge(json!({"spec": {"providerID": new.provider_id}})),
                )
                .await?;
        }
        if let Some(key) = &old.startup_taint
            && new.startup_taint.is_none()
        {
            let mut node = nodes.get(&new.name).await?;
            node.spec
                .get_or_insert_default()
                .taints
                .get_or_insert_default()
                .retain(|taint| taint.key != *key);
            nodes
                .replace(&new.name, &PostParams::default(), &node)
                .await?;
        }
        if old.is_draining != new.is_draining {
            let cordon = json!({"spec": {"unschedulable": new.is_draining.then_some(true)}});
            nodes
                .patch(&new.name, &params, &Patch::Merge(cordon))
                .await?;
        }
        let health = |facts: &NodeFacts| {
            (
                facts.alive,
                facts.ready,
                facts.network_ready,
                facts.kubelet.capacity.len(),
            )
        };
        if health(old) != health(new) {
            if new.alive && !old.alive {
                self.renew_lease(&new.name).await;
            }
            let status = json!({"status": objects::status(new, self.now())});
            nodes
                .patch_status(&new.name, &params, &Patch::Merge(status))
                .await?;
        }
        Ok(())
    }

    /// The Node goes first, so that the pods' replacements cannot land on it. One that a finalizer
    /// keeps is no longer Ready.
    async fn remove(&self, old: &NodeFacts) -> kube::Result<()> {
        let name = &old.name;
        let nodes = self.node_api();
        unless_gone(nodes.delete(name, &DeleteParams::default()).await)?;
        let dead = NodeFacts {
            alive: false,
            ..old.clone()
        };
        let status = Patch::Merge(json!({"status": objects::status(&dead, self.now())}));
        unless_gone(
            nodes
                .patch_status(name, &PatchParams::default(), &status)
                .await,
        )?;
        self.lose_pods_on(name).await?;
        self.remove_driver(old).await?;
        unless_gone(
            self.lease_api()
                .delete(name, &DeleteParams::default())
                .await,
        )
    }

    pub(super) async fn renew_leases(&self) {
        let alive: Vec<_> = self
            .nodes
            .values()
            .filter(|facts| facts.alive)
            .map(|facts| facts.name.clone())
            .collect();
        stream::iter(alive)
            .for_each_concurrent(AT_ONCE, |name| async move { self.renew_lease(&name).await })
            .await;
    }

    async fn renew_lease(&self, name: &str) {
        let renewal = Patch::Merge(json!({"spec": {"renewTime": MicroTime(self.now())}}));
        if let Err(error) = self
            .lease_api()
            .patch(name, &PatchParams::default(), &renewal)
            .await
        {
            tracing::debug!(node = name, %error, "a heartbeat was missed");
        }
    }

    pub(super) fn now(&self) -> jiff::Timestamp {
        self.mock.timestamp(self.mock.elapsed())
    }

    fn node_api(&self) -> Api<Node> {
        Api::all(self.cluster.clone())
    }

    fn lease_api(&self) -> Api<Lease> {
        Api::namespaced(self.cluster.clone(), "kube-node-lease")
    }
}
