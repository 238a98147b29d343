//! A cloud from outside the crate gets all that the built-in ones have.

use std::time::Duration;

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{get, put},
};
use k8s_openapi::api::core::v1::Node;
use kube::Api;
use nodelab_cluster::Cluster;
use nodelab_mock_cloud::{
    CallClass, Cloud, Fault, FaultKind, GroupSpec, Heartbeats, MachineType, MockCloud, Phase,
    ledger::Event,
    plugin::{Behaviour, Front, Identity, Launch},
    world::{Call, Refusal},
};
use tokio::time::sleep;

struct Rack {
    has_front: bool,
}

const SILENT: Cloud = Cloud::plug_in(&Rack { has_front: false });
const SERVED: Cloud = Cloud::plug_in(&Rack { has_front: true });

impl Behaviour for Rack {
    fn name(&self) -> &'static str {
        "rack"
    }

    fn machine_types(&self) -> Vec<MachineType> {
        vec![MachineType::new("standard", 2, 8192)]
    }

    fn identify(&self, launch: &Launch<'_>) -> Identity {
        let name = format!("{}-{}", launch.group.name(), launch.ordinal);
        Identity::new(&name, format!("rack://{name}"))
    }

    fn front(&self) -> Option<&'static dyn Front> {
        self.has_front.then_some(&Http)
    }
}

struct Http;

impl Front for Http {
    fn router(&self, mock: MockCloud) -> Router {
        let resize = async |State(mock): State<MockCloud>, Path(size)| {
            let reply = resize(&mock, size).await;
            reply.map_err(|refusal| (StatusCode::CONFLICT, refusal.outcome()))
        };
        let note = async |State(mock): State<MockCloud>| note(&mock).await.unwrap_or_default();
        Router::new()
            .route("/size/{size}", put(resize))
            .route("/note", get(note))
            .with_state(mock)
    }
}

/// Something that only this cloud has.
#[derive(Clone)]
struct Note(String);

async fn resize(mock: &MockCloud, size: u32) -> Result<(), Refusal> {
    let call = Call::new(CallClass::Resize, "SetSize").group("web");
    mock.write(call, |world, cause| {
        world.set_target("web", size, cause);
        world.fleet.own.insert(Note(format!("set to {size}")));
        Ok(())
    })
    .await
}

async fn note(mock: &MockCloud) -> Option<String> {
    let call = Call::new(CallClass::Read, "GetNote");
    let read = mock.read(call, |fleet, _| Ok(fleet.own.get().cloned()));
    read.await.unwrap().map(|Note(text)| text)
}

fn start(cloud: Cloud) -> MockCloud {
    let builder = MockCloud::builder(cloud).group(GroupSpec::new("web").size(1));
    builder.start().unwrap()
}

#[tokio::test(start_paused = true)]
async fn its_instances_meet_faults_and_become_nodes() {
    let mock = start(SILENT);
    let cluster = Cluster::embedded();
    let _agent = mock.join(cluster.client(), Heartbeats::Off).await.unwrap();
    mock.add_fault(Fault::new(FaultKind::Quota).instances(2))
        .unwrap();
    resize(&mock, 3).await.unwrap();
    sleep(Duration::from_secs(60)).await;

    let instances = mock.state().groups.remove(0).instances;
    let phases: Vec<_> = instances.iter().map(|instance| instance.state).collect();
    assert_eq!(phases, [Phase::Running, Phase::Running, Phase::Failed]);
    let nodes = Api::<Node>::all(cluster.client());
    let nodes = nodes.list(&Default::default()).await.unwrap().items;
    let ids: Vec<_> = (nodes.into_iter())
        .filter_map(|node| node.spec?.provider_id)
        .collect();
    assert_eq!(ids, ["rack://web-0", "rack://web-1"]);
}

#[tokio::test(start_paused = true)]
async fn its_own_resources_lag_with_the_rest() {
    let mock = start(SILENT);
    resize(&mock, 2).await.unwrap();
    sleep(Duration::from_secs(60)).await;
    mock.add_fault(Fault::new(FaultKind::StaleRead)).unwrap();
    resize(&mock, 3).await.unwrap();
    assert_eq!(note(&mock).await.unwrap(), "set to 2");
    sleep(Duration::from_secs(60)).await;
    assert_eq!(note(&mock).await.unwrap(), "set to 3");
}

#[tokio::test]
async fn what_it_lacks_is_refused_by_its_name() {
    let refusal = start(SILENT).add_fault(Fault::new(FaultKind::Rollout));
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("no rollout on rack")
    );
    let mut warm = GroupSpec::new("warm");
    warm.warm_pool = 1;
    let refusal = MockCloud::builder(SILENT).group(warm).check();
    assert!(
        refusal
            .unwrap_err()
            .to_string()
            .contains("no warm pools on rack")
    );
}

#[tokio::test]
async fn its_front_is_served_behind_the_token_and_under_the_faults() {
    const TOKEN: &str = "0123456789abcdef";
    let mock = start(SERVED).with_token(TOKEN.parse().unwrap());
    let server = mock.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let grow = async |token: &str| {
        let request = client.put(format!("{}/size/2", server.url()));
        let reply = request.bearer_auth(token).send().await.unwrap();
        (reply.status().as_u16(), reply.text().await.unwrap())
    };
    mock.add_fault(Fault::new(FaultKind::Throttle).count(1))
        .unwrap();

    assert_eq!(grow("another").await, (401, String::new()));
    assert_eq!(grow(TOKEN).await, (409, "throttle".into()));
    assert_eq!(grow(TOKEN).await, (200, String::new()));
    assert_eq!(mock.state().groups[0].target, 2);
    let requests = mock.ledger().into_iter();
    let requests = requests.filter(|entry| matches!(entry.event, Event::Request { .. }));
    assert_eq!(requests.count(), 2);
}
