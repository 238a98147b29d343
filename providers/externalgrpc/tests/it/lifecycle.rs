//! Connecting, deadlines, health, shutdown and restarts.

use std::{sync::Arc, time::Duration};

use nodelab_externalgrpc::{Client, Server};
use nodelab_provider_api::{Applied, CloudProvider, ErrorKind};
use tokio::sync::Semaphore;
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use crate::{cloud::Cloud, served::Served};

fn gated_cloud() -> (Cloud, Arc<Semaphore>) {
    let cloud = Cloud::default().with_group("web", 0, 9, 0);
    let gate = Arc::new(Semaphore::new(0));
    cloud.world().gate = Some(gate.clone());
    (cloud, gate)
}

#[tokio::test]
async fn shutdown_turns_health_off_and_finishes_the_write_under_way() {
    let (cloud, gate) = gated_cloud();
    let served = Served::cloud(&cloud).await;
    let request = HealthCheckRequest::default();
    let mut health = HealthClient::new(served.channel())
        .watch(request)
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        health.message().await.unwrap().unwrap().status(),
        ServingStatus::Serving
    );

    let group = served.client(true).await.node_group("web").await.unwrap();
    let write = tokio::spawn(async move { group.increase(2).await });
    cloud.at_gate.notified().await;
    let stopping = served.stop();
    assert_eq!(
        health.message().await.unwrap().unwrap().status(),
        ServingStatus::NotServing
    );
    assert_eq!(health.message().await.unwrap(), None);
    assert!(!stopping.is_finished());

    gate.add_permits(1);
    assert_eq!(write.await.unwrap(), Ok(()));
    assert_eq!(stopping.await.unwrap(), Ok(()));
    assert_eq!(cloud.size("web"), (2, 0));
}

#[tokio::test]
async fn a_write_past_its_deadline_may_have_applied_and_applies_once() {
    let (cloud, gate) = gated_cloud();
    let served = Served::cloud(&cloud).await;
    let client = served
        .builder()
        .timeout(Duration::from_secs(2))
        .connect()
        .await
        .unwrap();
    let error = client
        .node_group("web")
        .await
        .unwrap()
        .increase(2)
        .await
        .unwrap_err();
    assert_eq!(
        (error.kind(), error.applied()),
        (ErrorKind::Timeout, Applied::Unknown)
    );

    gate.add_permits(5);
    served.stop().await.unwrap().unwrap();
    assert_eq!(cloud.size("web"), (2, 0));
}

#[tokio::test]
async fn the_client_outlives_a_restart_of_the_server() {
    let cloud = Cloud::default().with_group("web", 0, 9, 1);
    let served = Served::cloud(&cloud).await;
    let client = served.client(true).await;
    let address = served.address.clone();
    let group = client.node_group("web").await.unwrap();
    served.stop().await.unwrap().unwrap();

    assert_eq!(
        client.refresh().await.unwrap_err().kind(),
        ErrorKind::Unavailable
    );
    assert_eq!(group.target_size().await, Ok(1));
    let error = group.increase(1).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.applied()),
        (ErrorKind::Unavailable, Applied::No)
    );
    assert_eq!(group.target_size().await, Ok(1));
    let error = Client::builder(&address).connect().await.unwrap_err();
    assert!(error.message().contains(&address), "{error}");

    let _served = Served::start_at(&address, Server::new(cloud.provider())).await;
    group.increase(1).await.unwrap();
    assert_eq!(group.target_size().await, Ok(2));
}

#[tokio::test]
async fn a_bad_address_is_refused_before_any_connection() {
    for address in [
        "",
        "localhost",
        ":1",
        "localhost:99999",
        "https://localhost:1",
        "localhost:1/x",
        "a b:1",
        "u:secret@localhost:1",
    ] {
        let error = Client::builder(address).connect().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Configuration, "{address:?}");
        assert!(!error.to_string().contains("secret"));
    }
}

#[tokio::test]
async fn clients_that_stall_or_talk_nonsense_are_dropped_and_others_are_served() {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    let served = Served::cloud(&Cloud::default().with_group("web", 0, 9, 0)).await;
    let mut strangers = Vec::new();
    for opening in ["", "PRI * HT", "GET / HTTP/1.1\r\nhost: nonsense\r\n\r\n"] {
        let mut stream = tokio::net::TcpStream::connect(&served.address)
            .await
            .unwrap();
        stream.write_all(opening.as_bytes()).await.unwrap();
        strangers.push(stream);
    }
    let client = served.client(true).await;
    tokio::time::pause();
    tokio::time::sleep(nodelab_listen::PATIENCE).await;
    tokio::time::resume();
    for mut stream in strangers {
        let mut said = Vec::new();
        let closed = stream.read_to_end(&mut said);
        assert!(
            tokio::time::timeout(Duration::from_secs(10), closed)
                .await
                .is_ok()
        );
    }
    client.refresh().await.unwrap();
}

#[tokio::test]
async fn plaintext_is_served_under_another_name_only_with_consent() {
    let server = || Server::new(Cloud::default().provider());
    for (server, is_served) in [
        (server(), false),
        (server().allow_plaintext_off_loopback(), true),
    ] {
        let served = Served::start(server).await;
        let address = format!("http://{}", served.address);
        let endpoint = tonic::transport::Endpoint::from_shared(address).unwrap();
        let endpoint = endpoint.origin("http://provider.example:8086".parse().unwrap());
        let mut health = HealthClient::new(endpoint.connect_lazy());
        let answer = health.check(HealthCheckRequest::default()).await;
        assert_eq!(answer.is_ok(), is_served, "{answer:?}");
    }
}
