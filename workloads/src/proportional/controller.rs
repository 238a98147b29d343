//! Sets replicas shortly after Nodes, ConfigMaps or Deployments change.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::{Client, ResourceExt};
use nodelab_cluster::LabelQuery;
use nodelab_objects::Api;
use nodelab_quantity::Quantity;
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::params::Params;
use super::task::{TARGET_ANNOTATION, Task};
use crate::cache::{self, Cache, Key};
use crate::target::Target;
use crate::{Error, Pace, pod};

const POLL_SECONDS: u32 = 10;
/// Stops a mistyped ratio from taking all memory.
const MOST_REPLICAS: u32 = 200_000;

pub(crate) struct Controller {
    client: Client,
    owned_label: Option<String>,
    nodes: Cache<Node>,
    config_maps: Cache<ConfigMap>,
    deployments: Cache<Deployment>,
    /// The last good contents of each ConfigMap, which a bad edit leaves in force.
    params: BTreeMap<Key, Params>,
}

impl Controller {
    pub(crate) async fn new(
        client: Client,
        label: Option<&str>,
        tasks: &mut JoinSet<()>,
    ) -> Result<Self, Error> {
        Ok(Self {
            nodes: cache::follow(Api::all(client.clone()), label, tasks).await?,
            config_maps: cache::follow(Api::all(client.clone()), label, tasks).await?,
            deployments: cache::follow(Api::all(client.clone()), label, tasks).await?,
            owned_label: label.map(str::to_owned),
            params: BTreeMap::new(),
            client,
        })
    }

    pub(crate) async fn run(mut self, pace: Pace) {
        loop {
            sleep(pace.seconds(POLL_SECONDS)).await;
            self.nodes.mark_unchanged();
            let mut is_done = true;
            for task in self.tasks() {
                let Some(replicas) = self.replicas(&task) else {
                    continue;
                };
                for target in &task.targets {
                    let scaled = self.scale(target, &task.config_map.0, replicas).await;
                    is_done &= scaled.inspect_err(|error| tracing::debug!(%error, target.name, "cannot scale in proportion")).is_ok();
                }
            }
            let changed = tokio::select! {
                biased;
                () = async {}, if !is_done => Ok(()),
                changed = self.nodes.changed() => changed,
                changed = self.config_maps.changed() => changed,
                changed = self.deployments.changed() => changed,
            };
            if changed.is_err() {
                return;
            }
        }
    }

    fn tasks(&mut self) -> Vec<Task> {
        let config_maps = self.config_maps.borrow_and_update();
        let deployments = self.deployments.borrow_and_update();
        let annotated = config_maps
            .values()
            .filter(|map| map.annotations().contains_key(TARGET_ANNOTATION));
        let objects = annotated
            .map(|map| json!(map))
            .chain(deployments.values().map(|deployment| json!(deployment)));
        objects
            .filter_map(|object| Task::declared_by(&object).ok()?)
            .collect()
    }

    fn replicas(&mut self, task: &Task) -> Option<i32> {
        let key = &task.config_map;
        let given = match self.config_maps.borrow().get(key) {
            Some(map) => Params::read(&json!(map.data))
                .inspect_err(|problem| tracing::warn!(%problem, name = key.1, "bad ConfigMap"))
                .ok(),
            None => task.defaults.clone(),
        };
        if let Some(params) = given {
            self.params.insert(key.clone(), params);
        }
        let params = self.params.get(key)?;
        let (nodes, cores) = self.size(&task.nodes, params.counts_every_node());
        Some(params.replicas(nodes, cores).min(MOST_REPLICAS) as i32)
    }

    /// Returns the number of nodes, and their allocatable CPUs rounded up.
    fn size(&self, selector: &LabelQuery, every_node: bool) -> (u32, u32) {
        let mut nodes = 0;
        let mut millis = 0_i64;
        for node in self
            .nodes
            .borrow()
            .values()
            .filter(|node| selector.matches(node.labels()))
        {
            let status = node.status.as_ref();
            let mut conditions = status
                .into_iter()
                .flat_map(|status| status.conditions.iter().flatten());
            let is_ready = conditions
                .any(|condition| condition.type_ == "Ready" && condition.status == "True");
            let is_cordoned = node
                .spec
                .as_ref()
                .is_some_and(|spec| spec.unschedulable == Some(true));
            if every_node || (is_ready && !is_cordoned) {
                nodes += 1;
                millis = millis.saturating_add(
                    pod::amount(status.and_then(|status| status.allocatable.as_ref()), "cpu")
                        .unwrap_or(0),
                );
            }
        }
        (
            nodes,
            Quantity::from_millis(millis)
                .units()
                .try_into()
                .unwrap_or(u32::MAX),
        )
    }

    async fn scale(&self, target: &Target, namespace: &str, replicas: i32) -> kube::Result<()> {
        let workload = target
            .api(&self.client, namespace)
            .get(&target.name)
            .await?;
        let is_ours = self
            .owned_label
            .as_ref()
            .is_none_or(|label| workload.labels().contains_key(label));
        if is_ours && workload.data["spec"]["replicas"] != replicas {
            target.scale(&self.client, namespace, replicas).await?;
        }
        Ok(())
    }
}
