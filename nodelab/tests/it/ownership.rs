//! The reference core ends only machines that it can show to be its own, and dead.

use std::{sync::Arc, time::Duration};

use k8s_openapi::api::{
    coordination::v1::Lease,
    core::v1::{Event, Node},
};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, PostParams},
};
use nodelab::{connect, cores::Reference};
use nodelab_autoscaler::{Autoscaler, Settings};
use nodelab_cluster::Cluster;
use nodelab_conformance::{Cloud, Scenario, Suite, define_node_pools};
use nodelab_mock_cloud::{GroupSpec, Heartbeats, MockCloud, Timers};
use nodelab_provider_api::{
    Catalogue, CloudProvider, Deletion, Discovery, InstanceId, Launch, LaunchRequest, Machine,
    NodeGroup, Offering, Result, async_trait, driver::Tuning,
};
use serde_json::{from_value, json};
use tokio::time::{sleep, timeout};

/// Well past the provision time, and short of the hour for which events are kept.
const TERM: Duration = Duration::from_secs(45 * 60);

#[track_caller]
fn passes(text: &str) {
    let scenario = Scenario::parse("ownership.yaml", &format!("version: 1\n{text}")).unwrap();
    let suite = Suite::new(Reference::default()).clouds(Cloud::ALL.iter().copied());
    suite.scenarios([scenario]).run().assert_passed();
}

/// Runs a core against `cluster` for one term.
async fn autoscale(cluster: &Cluster, provider: Arc<dyn CloudProvider>, flags: &[&str]) {
    let settings = Settings::from_flags(flags.iter().copied()).unwrap();
    let core = Autoscaler::new(cluster.client(), provider, settings);
    core.run_until(sleep(TERM)).await.unwrap();
}

async fn provider(mock: &MockCloud) -> Arc<dyn CloudProvider> {
    connect::to_mock(mock, Tuning::default()).await.unwrap()
}

async fn warned_of(cluster: &Cluster, reason: &str) -> bool {
    let events = Api::<Event>::all(cluster.client());
    let events = events.list(&Default::default()).await.unwrap();
    (events.iter()).any(|event| event.reason.as_deref() == Some(reason))
}

fn three_nodes(cloud: Cloud) -> MockCloud {
    let builder = MockCloud::builder(cloud).timers(Timers::default());
    let group = GroupSpec::new("web").bounds(0, 9).size(3);
    builder.group(group).start().unwrap()
}

fn ended(mock: &MockCloud) -> u32 {
    let state = mock.state();
    let groups = state.groups.iter().map(|group| group.terminated);
    groups
        .chain(state.pools.iter().map(|pool| pool.terminated))
        .sum()
}

#[test]
fn a_group_with_copied_tags_is_neither_repaired_nor_grown() {
    passes(
        "clouds: [aws, azure, gce]
groups:
  - {name: ours, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: theirs, machine: {cpu: 2, memory: 8Gi}, max: 5, size: 3, foreign: true}
faults: [{kind: mistaken-selection}]
steps:
  - deploy: {name: web, replicas: 6, requests: {cpu: 1500m}}
  - hold: {groups: {theirs: {target: 3, originals: 3}}, for: 3 provision}",
    );
}

#[test]
fn nor_is_one_whose_machines_a_false_list_hides() {
    passes(
        "clouds: [aws, gce]
groups:
  - {name: ours, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: theirs, machine: {cpu: 2, memory: 8Gi}, max: 5, size: 1, foreign: true}
steps:
  - wait: 3 scan
  - fault: {kind: false-read, hides: instances}
  - fault: {kind: mistaken-selection}
  - deploy: {name: web, replicas: 6, requests: {cpu: 1500m}}
  - hold: {groups: {theirs: {target: 1, originals: 1}}, for: 2 provision}",
    );
}

#[test]
fn such_a_groups_machines_do_not_use_up_our_limits() {
    passes(
        "clouds: [gce]
core: {maxNodes: 3}
groups:
  - {name: ours, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 5}
  - {name: theirs, machine: {cpu: 2, memory: 8Gi}, max: 5, size: 2, foreign: true}
faults: [{kind: mistaken-selection}]
steps:
  - deploy: {name: web, replicas: 3, requests: {cpu: 1500m}}
  - expect: {pods: {running: 3}, within: provision + 2 boot}",
    );
}

#[test]
fn our_own_dead_instance_is_cleared_after_a_restart_though_no_group_has_a_node() {
    passes(
        "groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3}]
faults: [{kind: never-registers, count: 1}]
steps:
  - deploy: {name: web, requests: {cpu: 1500m}}
  - wait: 5 boot
  - fault: {kind: restart-core}
  - expect: {groups: {lab: {terminated: 1}}, within: provision + 2 boot}
  - expect: {pods: {running: 1}, within: backoff + 3 boot}",
    );
}

#[test]
fn an_empty_node_without_a_provider_id_is_removed() {
    passes(
        "groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
faults: [{kind: missing-provider-id}]
steps:
  - deploy: {name: old, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: 5 scan}
  - deploy: {name: web, requests: {cpu: 1500m}}
  - expect: {pods: {running: 2}, within: boot + 5 scan}
  - scale: {deployment: web, replicas: 0}
  - expect: {groups: {lab: {target: 1, terminated: 1, originals: 1}}, within: 3 unneeded}",
    );
}

#[tokio::test(start_paused = true)]
async fn with_the_wrong_kubeconfig_nothing_is_ended() {
    for &cloud in Cloud::ALL {
        let mock = three_nodes(cloud);
        let theirs = Cluster::embedded();
        let ours = Cluster::embedded();
        let _agent = mock.join(theirs.client(), Heartbeats::Off).await.unwrap();
        autoscale(&ours, provider(&mock).await, &[]).await;
        assert_eq!(ended(&mock), 0, "{cloud}");
        assert!(warned_of(&ours, "GroupLeftAlone").await, "{cloud}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_whose_node_was_deleted_by_mistake_stays_across_a_restart() {
    for &cloud in Cloud::ALL {
        let mock = three_nodes(cloud);
        let cluster = Cluster::embedded();
        let _agent = mock.join(cluster.client(), Heartbeats::Off).await.unwrap();
        let mistake = async {
            sleep(TERM - Duration::from_secs(60)).await;
            let nodes = Api::<Node>::all(cluster.client());
            let name = nodes.list(&Default::default()).await.unwrap().items[0].name_any();
            nodes.delete(&name, &DeleteParams::default()).await.unwrap();
        };
        let flags = ["--scale-down-enabled=false"];
        tokio::join!(autoscale(&cluster, provider(&mock).await, &flags), mistake);
        autoscale(&cluster, provider(&mock).await, &flags).await;
        assert_eq!(ended(&mock), 0, "{cloud}");
        assert!(warned_of(&cluster, "InstanceLeftAlone").await, "{cloud}");
    }
}

/// A pool with one empty machine, which a core that manages it removes.
async fn idle_pool() -> (MockCloud, Cluster, nodelab_mock_cloud::NodeAgent) {
    let world = "version: 1\ncatalogue: {machines: [m5a.large], instances: [{pool: default, machine: m5a.large}]}";
    let world = Scenario::parse("world.yaml", world).unwrap();
    let builder = world.world(Cloud::Aws, Timers::default()).unwrap();
    let mock = builder.start().unwrap();
    let cluster = Cluster::embedded();
    let agent = mock.join(cluster.client(), Heartbeats::Off).await.unwrap();
    define_node_pools(&cluster.client()).await.unwrap();
    let kind = GroupVersionKind::gvk("karpenter.sh", "v1", "NodePool");
    let pools = Api::<DynamicObject>::all_with(cluster.client(), &ApiResource::from_gvk(&kind));
    let pool = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "default"},
        "spec": {"template": {"spec": {"requirements": []}}},
    });
    (pools
        .create(&PostParams::default(), &from_value(pool).unwrap())
        .await)
        .unwrap();
    (mock, cluster, agent)
}

/// The same cloud, as if another program had launched its machines.
struct Tokenless(Arc<dyn Catalogue>);

#[async_trait]
impl Catalogue for Tokenless {
    async fn offerings(&self) -> Result<Arc<[Offering]>> {
        self.0.offerings().await
    }

    async fn machines(&self) -> Result<Vec<Machine>> {
        let mut machines = self.0.machines().await?;
        for machine in machines.iter_mut() {
            machine.token = None;
        }
        Ok(machines)
    }

    async fn launch(&self, request: &LaunchRequest) -> Result<Launch> {
        self.0.launch(request).await
    }

    async fn terminate(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>> {
        self.0.terminate(ids).await
    }
}

#[async_trait]
impl CloudProvider for Tokenless {
    fn name(&self) -> &str {
        "tokenless"
    }

    async fn refresh(&self) -> Result<()> {
        Ok(())
    }

    async fn node_groups(&self) -> Result<Discovery> {
        Ok(Discovery::default())
    }

    async fn node_group_for_instance(&self, _: &InstanceId) -> Result<Option<Arc<dyn NodeGroup>>> {
        Ok(None)
    }

    fn catalogue(&self) -> Option<Arc<dyn Catalogue>> {
        Some(Arc::new(Self(self.0.clone())))
    }
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_another_program_launched_is_managed_only_on_request() {
    let (mock, cluster, _agent) = idle_pool().await;
    let theirs = Arc::new(Tokenless(provider(&mock).await.catalogue().unwrap()));
    autoscale(&cluster, theirs.clone(), &["--strategy=node-pools"]).await;
    assert_eq!(ended(&mock), 0);
    autoscale(
        &cluster,
        theirs,
        &["--strategy=node-pools", "--adopt-machines"],
    )
    .await;
    assert_eq!(ended(&mock), 1);
}

#[tokio::test(start_paused = true)]
async fn nothing_is_done_while_karpenter_renews_its_lease() {
    let (mock, cluster, _agent) = idle_pool().await;
    let leases = Api::<Lease>::namespaced(cluster.client(), "default");
    let lease = json!({
        "metadata": {"name": "karpenter-leader-election"},
        "spec": {"holderIdentity": "karpenter-1", "leaseDurationSeconds": 15},
    });
    let params = PostParams::default();
    let mut lease: Lease = leases
        .create(&params, &from_value(lease).unwrap())
        .await
        .unwrap();
    let karpenter = timeout(TERM / 2, async {
        for beat in 0.. {
            sleep(Duration::from_secs(5)).await;
            lease.spec.get_or_insert_default().lease_transitions = Some(beat);
            lease = leases
                .replace(&lease.name_any(), &params, &lease)
                .await
                .unwrap();
        }
    });
    let ended_meanwhile = async {
        karpenter.await.unwrap_err();
        ended(&mock)
    };
    let core = autoscale(&cluster, provider(&mock).await, &["--strategy=node-pools"]);
    let ((), ended_meanwhile) = tokio::join!(core, ended_meanwhile);
    assert_eq!((ended_meanwhile, ended(&mock)), (0, 1));
    assert!(warned_of(&cluster, "KarpenterIsRunning").await);
}
