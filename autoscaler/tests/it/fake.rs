//! A small cloud, with the kubelets of its machines.

use std::{
    collections::BTreeSet,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use k8s_openapi::{
    api::core::v1::{Node, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use nodelab_provider_api::{
    Applied, Bounds, BrokenGroup, CloudProvider, Deletion, Discovery, Error, ErrorKind, Instance,
    InstanceId, InstanceState, NodeGroup, NodeInfo, Removed, Result, async_trait,
};
use serde_json::{Value, from_value, json};
use tokio::time::{Instant, sleep};

/// What goes wrong with a group's next machines, or with calls to it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fault {
    None,
    Stockout,
    Undelivered,
    NeverRegisters,
    NeverReady,
    NoProviderId,
    StartupTaint,
    LateGpu,
    LessMemory,
    /// An increase lands, but its reply is lost and reads miss it for a minute.
    LostReply,
    WritesHang,
    DeletesFail,
    Unreadable,
}

pub(crate) struct Machine {
    pub(crate) name: String,
    pub(crate) stopped: bool,
    fault: Fault,
    asked_at: Instant,
    /// The Node as last reported.
    reported: Option<Value>,
}

pub(crate) struct State {
    pub(crate) fault: Fault,
    pub(crate) labels: Value,
    pub(crate) gpus: u32,
    pub(crate) machines: Vec<Machine>,
    pub(crate) launched: usize,
    pub(crate) ended: Vec<String>,
    /// Pods other than a DaemonSet's that were running on a machine when it was ended.
    pub(crate) casualties: Vec<String>,
}

pub(crate) struct Group {
    name: String,
    bounds: Bounds,
    boot: Duration,
    client: Client,
    state: Mutex<State>,
}

impl Group {
    pub(crate) fn new(
        client: Client,
        name: &str,
        (min, size, max): (u32, u32, u32),
        boot: Duration,
    ) -> Arc<Self> {
        let state = State {
            fault: Fault::None,
            labels: json!({}),
            gpus: 0,
            machines: Vec::new(),
            launched: 0,
            ended: Vec::new(),
            casualties: Vec::new(),
        };
        let group = Self {
            name: name.into(),
            bounds: Bounds { min, max },
            boot,
            client,
            state: Mutex::new(state),
        };
        group.launch(size, Instant::now() - boot);
        Arc::new(group)
    }

    pub(crate) fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub(crate) fn size(&self) -> usize {
        self.state().machines.len()
    }

    fn launch(&self, count: u32, asked_at: Instant) {
        let mut state = self.state();
        for _ in 0..count {
            let name = format!("{}-{}", self.name, state.launched);
            let fault = state.fault;
            state.machines.push(Machine {
                name,
                stopped: false,
                fault,
                asked_at,
                reported: None,
            });
            state.launched += 1;
        }
    }

    async fn end(&self, id: &InstanceId) -> Result<Removed> {
        let name = id.as_str().trim_start_matches("fake://");
        if self.state().fault == Fault::DeletesFail {
            return Err(Error::new(ErrorKind::PermissionDenied, "no"));
        }
        let on_it = ListParams::default().fields(&format!("spec.nodeName={name}"));
        let pods = Api::<Pod>::all(self.client.clone())
            .list(&on_it)
            .await
            .unwrap();
        let running = pods.iter().filter(|pod| {
            pod.metadata.deletion_timestamp.is_none()
                && pod
                    .owner_references()
                    .iter()
                    .all(|owner| owner.kind != "DaemonSet")
        });
        let mut state = self.state();
        state.casualties.extend(running.map(ResourceExt::name_any));
        state.machines.retain(|machine| machine.name != name);
        state.ended.push(name.into());
        Ok(Removed::Now)
    }

    fn node(state: &State, name: &str, fault: Fault, is_young: bool, stopped: bool) -> Value {
        let memory = if fault == Fault::LessMemory {
            "7Gi"
        } else {
            "8Gi"
        };
        let gpus = if fault == Fault::LateGpu && is_young {
            0
        } else {
            state.gpus
        };
        let resources = json!({"cpu": "2", "memory": memory, "pods": "110", "nvidia.com/gpu": gpus.to_string()});
        let ready = match fault {
            _ if stopped => "Unknown",
            Fault::NeverReady => "False",
            _ => "True",
        };
        let mut node = json!({
            "metadata": {"name": name, "labels": state.labels},
            "spec": {"providerID": (fault != Fault::NoProviderId).then(|| format!("fake://{name}"))},
            "status": {"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": ready}]},
        });
        node["metadata"]["labels"]["kubernetes.io/hostname"] = name.into();
        if fault == Fault::StartupTaint {
            node["spec"]["taints"] = if is_young {
                json!([{"key": "booting", "effect": "NoSchedule"}])
            } else {
                json!([])
            };
        }
        node
    }

    /// The Nodes that differ from what was last reported, each with whether it is new.
    fn changes(&self) -> Vec<(Value, bool)> {
        let mut state = self.state();
        let mut changes = Vec::new();
        for index in 0..state.machines.len() {
            let Machine {
                name,
                fault,
                asked_at,
                stopped,
                reported,
            } = &state.machines[index];
            let joins = !matches!(
                fault,
                Fault::Stockout | Fault::Undelivered | Fault::NeverRegisters
            );
            let node = Self::node(
                &state,
                name,
                *fault,
                asked_at.elapsed() < 4 * self.boot,
                *stopped,
            );
            if joins && asked_at.elapsed() >= self.boot && reported.as_ref() != Some(&node) {
                changes.push((node.clone(), reported.is_none()));
                state.machines[index].reported = Some(node);
            }
        }
        changes
    }
}

#[async_trait]
impl NodeGroup for Group {
    fn id(&self) -> &str {
        &self.name
    }

    fn bounds(&self) -> Bounds {
        self.bounds
    }

    async fn target_size(&self) -> Result<u32> {
        Ok(self.instances().await?.len() as u32)
    }

    async fn instances(&self) -> Result<Vec<Instance>> {
        let describe = |machine: &Machine| {
            let state = if machine.stopped {
                InstanceState::Stopped
            } else {
                InstanceState::Running
            };
            Some(match machine.fault {
                Fault::LostReply if machine.asked_at.elapsed() < self.boot => return None,
                Fault::Stockout => Instance::unnamed(InstanceState::Failed(Error::new(
                    ErrorKind::Stockout,
                    "sold out",
                ))),
                Fault::Undelivered => Instance::unnamed(InstanceState::Requested),
                _ => Instance::new(format!("fake://{}", machine.name), state)
                    .with_node_name(&machine.name),
            })
        };
        Ok(self.state().machines.iter().filter_map(describe).collect())
    }

    async fn template(&self) -> Result<NodeInfo> {
        Ok(NodeInfo::new(
            from_value(Self::node(
                &self.state(),
                "template",
                Fault::None,
                false,
                false,
            ))
            .unwrap(),
        ))
    }

    async fn increase(&self, count: u32) -> Result<()> {
        let fault = self.state().fault;
        if fault == Fault::WritesHang {
            sleep(3 * self.boot).await;
            return Err(Error::new(ErrorKind::Throttled, "slow down"));
        }
        assert!(
            self.size() as u32 + count <= self.bounds.max,
            "{} would pass its maximum",
            self.name
        );
        self.launch(count, Instant::now());
        match fault {
            Fault::LostReply => {
                Err(Error::new(ErrorKind::Timeout, "no reply").with_applied(Applied::Unknown))
            }
            _ => Ok(()),
        }
    }

    async fn decrease_target(&self, count: u32) -> Result<u32> {
        let mut state = self.state();
        let is_undelivered =
            |machine: &mut Machine| matches!(machine.fault, Fault::Stockout | Fault::Undelivered);
        Ok(state
            .machines
            .extract_if(.., is_undelivered)
            .take(count as usize)
            .count() as u32)
    }

    async fn delete(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        assert!(
            self.size() - ids.len() >= self.bounds.min as usize,
            "{} would pass its minimum",
            self.name
        );
        let mut deletions = Vec::new();
        for id in ids {
            deletions.push(Deletion::new(id.clone(), self.end(id).await));
        }
        Ok(deletions)
    }

    async fn replace(&self, id: &InstanceId) -> Result<()> {
        self.end(id).await?;
        self.launch(1, Instant::now());
        Ok(())
    }
}

pub(crate) struct Cloud(pub(crate) Vec<Arc<Group>>);

#[async_trait]
impl CloudProvider for Cloud {
    fn name(&self) -> &str {
        "fake"
    }

    async fn refresh(&self) -> Result<()> {
        Ok(())
    }

    async fn node_groups(&self) -> Result<Discovery> {
        let (broken, usable): (Vec<_>, Vec<_>) = self
            .0
            .iter()
            .partition(|group| group.state().fault == Fault::Unreadable);
        Ok(Discovery::new(
            usable.into_iter().map(|group| group.clone() as _).collect(),
            broken
                .iter()
                .map(|group| {
                    BrokenGroup::new(&group.name, Error::new(ErrorKind::Unavailable, "down"))
                })
                .collect(),
        ))
    }

    async fn node_group_for_instance(&self, id: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        let holds =
            |group: &&Arc<Group>| id.as_str().starts_with(&format!("fake://{}-", group.name));
        Ok(self.0.iter().find(holds).map(|group| group.clone() as _))
    }
}

impl Cloud {
    /// Registers and removes Nodes, starts pods and ends them.
    pub(crate) async fn run_kubelets(self: Arc<Self>, client: Client, tick: Duration, beats: bool) {
        let nodes = Api::<Node>::all(client.clone());
        let params = PatchParams::default();
        let mut gone = BTreeSet::new();
        loop {
            for group in &self.0 {
                for (node, is_new) in group.changes() {
                    let name = node["metadata"]["name"].as_str().unwrap();
                    if is_new {
                        nodes
                            .create(&Default::default(), &from_value(node.clone()).unwrap())
                            .await
                            .unwrap();
                    } else {
                        nodes
                            .patch(name, &params, &Patch::Merge(json!({"spec": node["spec"]})))
                            .await
                            .unwrap();
                        nodes
                            .patch_status(name, &params, &Patch::Merge(&node))
                            .await
                            .unwrap();
                    }
                }
                let ended = group.state().ended.clone();
                for name in ended.iter().filter(|name| gone.insert(String::clone(name))) {
                    let _ = nodes.delete(name, &DeleteParams::default()).await;
                }
            }
            // A real control plane gives up on a silent Node.
            if beats {
                let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": Time(Timestamp::now())});
                let beat = Patch::Merge(json!({"status": {"conditions": [ready]}}));
                for node in nodes.list(&ListParams::default()).await.unwrap() {
                    let _ = nodes.patch_status(&node.name_any(), &params, &beat).await;
                }
            }
            let bound = ListParams::default().fields("spec.nodeName!=");
            for pod in Api::<Pod>::all(client.clone()).list(&bound).await.unwrap() {
                let pods = Api::<Pod>::namespaced(client.clone(), &pod.namespace().unwrap());
                if pod.metadata.deletion_timestamp.is_some() {
                    let _ = pods
                        .delete(&pod.name_any(), &DeleteParams::default().grace_period(0))
                        .await;
                } else if pod
                    .status
                    .as_ref()
                    .and_then(|status| status.phase.as_deref())
                    != Some("Running")
                {
                    let running = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}});
                    let _ = pods
                        .patch_status(&pod.name_any(), &params, &Patch::Merge(running))
                        .await;
                }
            }
            sleep(tick).await;
        }
    }
}
