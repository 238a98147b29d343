//! Replies that Google documents and our mock does not give.

use std::{sync::Arc, time::Duration};

use nodelab_gce::Builder;
use nodelab_provider_api::{Applied, CloudProvider, ErrorKind, InstanceState, driver::Tuning};
use serde_json::{Value, json};
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{any, path_regex, query_param},
};

const PROJECT: &str = "https://www.googleapis.com/compute/v1/projects/p";
const SECRET: &str = "s3cr3t";

pub(crate) fn ok(body: Value) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(body)
}

pub(crate) async fn serve(server: &MockServer, ending: &str, reply: ResponseTemplate) {
    Mock::given(path_regex(format!("{ending}$")))
        .respond_with(reply)
        .mount(server)
        .await;
}

async fn provider(server: &MockServer) -> Arc<dyn CloudProvider> {
    let builder = Builder::new()
        .project("p")
        .discovery("mig:namePrefix=l".parse().unwrap());
    let builder = builder.endpoint(server.uri()).access_token(SECRET);
    assert!(!format!("{builder:?}").contains(SECRET));
    builder
        .tuning(Tuning::default().faster(1000))
        .build()
        .await
        .unwrap()
}

/// A regional group with few fields and a regional template, behind an empty first page.
async fn cloud(target: u32, members: Value, properties: Value) -> MockServer {
    let server = MockServer::start().await;
    let manager = json!({
        "name": "lab",
        "targetSize": target,
        "instanceTemplate": format!("{PROJECT}/regions/r1/instanceTemplates/t"),
        "distributionPolicy": { "zones": [{ "zone": format!("{PROJECT}/zones/r1-a") }] },
        "allInstancesConfig": { "properties": { "metadata": { "autoscaler-max-size": "20" } } },
        "aFieldOfTheFuture": true,
    });
    let items = json!({
        "zones/r2-a": { "warning": { "code": "NO_RESULTS_ON_PAGE" } },
        "regions/r1": { "instanceGroupManagers": [manager, {}] },
    });
    Mock::given(query_param("pageToken", "a b"))
        .respond_with(ok(json!({ "items": items })))
        .mount(&server)
        .await;
    serve(
        &server,
        "aggregated/instanceGroupManagers",
        ok(json!({ "nextPageToken": "a b" })),
    )
    .await;
    serve(&server, "instanceGroupManagers/lab", ok(manager)).await;
    let elsewhere = format!("{PROJECT}/regions/r1/instanceGroupManagers/other");
    let open =
        json!({ "items": [{ "name": "theirs", "status": "RUNNING", "targetLink": elsewhere }] });
    serve(&server, "regions/r1/operations", ok(open)).await;
    serve(
        &server,
        "listManagedInstances",
        ok(json!({ "managedInstances": members })),
    )
    .await;
    serve(
        &server,
        "regions/r1/instanceTemplates/t",
        ok(json!({ "properties": properties })),
    )
    .await;
    server
}

fn member(name: usize, action: &str, status: Option<&str>, code: Option<&str>) -> Value {
    json!({
        "instance": format!("{PROJECT}/zones/r1-a/instances/vm-{name}"),
        "currentAction": action,
        "instanceStatus": status,
        "lastAttempt": code.map(|code| json!({ "errors": { "errors": [{ "code": code }, { "code": "ODD" }] } })),
    })
}

#[tokio::test]
async fn states_that_the_mock_lacks() {
    let cases = [
        ("A_NEW_ACTION", Some("A_NEW_STATUS"), None, "running"),
        (
            "REFRESHING",
            Some("RUNNING"),
            Some("QUOTA_EXCEEDED"),
            "running",
        ),
        ("VERIFYING", Some("RUNNING"), None, "running"),
        (
            "CREATING",
            Some("RUNNING"),
            Some("QUOTA_EXCEEDED"),
            "creating",
        ),
        ("CREATING", None, None, "creating"),
        (
            "CREATING",
            Some("STAGING"),
            Some("ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS"),
            "stockout",
        ),
        (
            "CREATING_WITHOUT_RETRIES",
            None,
            Some("PERMISSIONS_ERROR"),
            "permission-denied",
        ),
        (
            "RECREATING",
            None,
            Some("CONDITION_NOT_MET"),
            "configuration",
        ),
        ("NONE", Some("SUSPENDED"), None, "stopped"),
        ("SUSPENDING", Some("RUNNING"), None, "standby"),
        ("ABANDONING", Some("RUNNING"), None, "deleting"),
    ];
    let members = cases
        .iter()
        .enumerate()
        .map(|(i, case)| member(i, case.0, case.1, case.2));
    let server = cloud(9, members.collect(), json!({})).await;
    let group = provider(&server).await.node_group("lab").await.unwrap();
    let states = group
        .instances()
        .await
        .unwrap()
        .into_iter()
        .map(|instance| match instance.state {
            InstanceState::Failed(error) => error.kind().as_str(),
            state => state.as_str(),
        });
    assert_eq!(states.collect::<Vec<_>>(), cases.map(|case| case.3));
    assert_eq!(group.bounds().max, 20);
    assert_eq!(
        group.template().await.unwrap_err().kind(),
        ErrorKind::Configuration
    );
}

#[tokio::test]
async fn a_member_without_a_zone_is_cancelled_by_size() {
    let mut homeless = member(0, "CREATING", None, Some("RESOURCE_POOL_EXHAUSTED"));
    homeless["instance"] = Value::Null;
    let server = cloud(
        2,
        json!([homeless, member(1, "NONE", Some("RUNNING"), None)]),
        json!({}),
    )
    .await;
    let resize =
        Mock::given(query_param("size", "1")).respond_with(ok(json!({ "status": "DONE" })));
    resize.expect(1).mount(&server).await;
    let group = provider(&server).await.node_group("lab").await.unwrap();
    let last = group.instances().await.unwrap().remove(1).state;
    assert!(matches!(last, InstanceState::Failed(error) if error.kind() == ErrorKind::Stockout));
    assert_eq!(group.decrease_target(2).await.unwrap(), 1);
}

#[tokio::test]
async fn a_template_has_built_in_gpus_whole_cores_and_kube_proxy() {
    let env = "AUTOSCALER_ENV_VARS: autoscaling_options=scaledownunneededtime=5m";
    let properties = json!({
        "machineType": "a2-highgpu-1g",
        "advancedMachineFeatures": { "threadsPerCore": 1 },
        "metadata": { "items": [{ "key": "kube-env", "value": env }, { "key": "empty" }] },
    });
    let server = cloud(0, json!([]), properties).await;
    let gpus = json!([{ "guestAcceleratorType": "nvidia-tesla-a100", "guestAcceleratorCount": 1 }]);
    let machine = json!({ "guestCpus": 12, "memoryMb": 87040, "accelerators": gpus });
    serve(
        &server,
        "zones/r1-a/machineTypes/a2-highgpu-1g",
        ok(machine),
    )
    .await;
    let group = provider(&server).await.node_group("lab").await.unwrap();
    let template = group.template().await.unwrap();
    let capacity = template.node.status.unwrap().capacity.unwrap();
    assert_eq!(
        (&*capacity["cpu"].0, &*capacity["nvidia.com/gpu"].0),
        ("6", "1")
    );
    assert!(!capacity.contains_key("ephemeral-storage"));
    assert_eq!(template.static_pods.len(), 1);
    assert_eq!(
        group.options().scale_down_unneeded_time,
        Some(Duration::from_secs(300))
    );
}

#[tokio::test]
async fn a_broken_kube_env_is_not_quoted_and_a_failed_operation_is_typed() {
    let items = json!([{ "key": "kube-env", "value": format!("KUBELET_KEY: [{SECRET}") }]);
    let server = cloud(0, json!([]), json!({ "metadata": { "items": items } })).await;
    let errors = json!({ "errors": [{ "code": "QUOTA_EXCEEDED", "message": "Quota 'INSTANCES' exceeded." }] });
    serve(
        &server,
        "/resize",
        ok(json!({ "name": "op", "status": "PENDING" })),
    )
    .await;
    serve(
        &server,
        "regions/r1/operations/op",
        ok(json!({ "status": "DONE", "httpErrorStatusCode": 403, "error": errors })),
    )
    .await;
    let group = provider(&server).await.node_group("lab").await.unwrap();
    let error = group.template().await.unwrap_err().to_string();
    assert!(
        error.contains("kube-env") && !error.contains(SECRET),
        "{error}"
    );
    let error = group.increase(1).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.applied()),
        (ErrorKind::Quota, Applied::No)
    );
}

#[tokio::test]
async fn a_list_that_cannot_be_trusted_is_an_error() {
    let html = |status| {
        ResponseTemplate::new(status).set_body_string(format!("<html>Bearer {SECRET}</html>"))
    };
    let info = json!({ "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "CONCURRENT_OPERATIONS_QUOTA_EXCEEDED" });
    let too_many = ResponseTemplate::new(403)
        .set_body_json(json!({ "error": { "code": 403, "details": [info] } }));
    let unreachable =
        json!({ "items": { "zones/r1-a": { "warning": { "code": "UNREACHABLE" } } } });
    let server = MockServer::start().await;
    for (reply, kind) in [
        (html(200), ErrorKind::Unavailable),
        (html(404), ErrorKind::Unavailable),
        (html(502), ErrorKind::Unavailable),
        (ok(json!({ "items": SECRET })), ErrorKind::Unavailable),
        (
            ok(json!({ "nextPageToken": "again" })),
            ErrorKind::Unavailable,
        ),
        (ok(unreachable), ErrorKind::Unavailable),
        (too_many, ErrorKind::Throttled),
    ] {
        server.reset().await;
        Mock::given(any()).respond_with(reply).mount(&server).await;
        let error = provider(&server).await.node_groups().await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(!format!("{error:?}").contains(SECRET), "{error}");
    }
}

#[tokio::test]
async fn retry_after_is_honoured_where_it_is_sent() {
    let server = MockServer::start().await;
    let reply = ResponseTemplate::new(429).insert_header("retry-after", "600");
    Mock::given(any())
        .respond_with(reply)
        .expect(1)
        .mount(&server)
        .await;
    let provider = provider(&server).await;
    for _ in 0..2 {
        assert!(
            provider.refresh().await.unwrap_err().retry_after() > Some(Duration::from_secs(60))
        );
    }
}

#[tokio::test]
async fn a_group_that_googles_autoscaler_drives_is_not_used() {
    let server = cloud(1, json!([]), json!({})).await;
    let manager = json!({
        "name": "lab",
        "targetSize": 1,
        "instanceTemplate": format!("{PROJECT}/regions/r1/instanceTemplates/t"),
        "allInstancesConfig": { "properties": { "metadata": { "autoscaler-max-size": "20" } } },
        "status": { "autoscaler": format!("{PROJECT}/regions/r1/autoscalers/by-cpu") },
    });
    let items = json!({ "items": { "regions/r1": { "instanceGroupManagers": [manager] } } });
    let listing = Mock::given(path_regex("aggregated/instanceGroupManagers$"));
    (listing
        .respond_with(ok(items))
        .with_priority(1)
        .mount(&server))
    .await;
    let error = provider(&server).await.node_group("lab").await.unwrap_err();
    assert!(error.message().contains("autoscaler by-cpu"), "{error}");
}
