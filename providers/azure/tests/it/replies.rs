//! Replies that Azure documents, or a proxy sends, and the mock does not.

use std::time::Duration;

use nodelab_azure::{AzureProvider, Credentials};
use nodelab_provider_api::{Applied, CloudProvider, ErrorKind, driver::Tuning};
use serde_json::{Value, json};
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{method, path_regex},
};

const TOKEN: &str = "a-token-to-keep-secret";
const SETS: &str = "/virtualMachineScaleSets$";
const SET: &str = "/virtualMachineScaleSets/web$";
const VMS: &str = "/web/virtualMachines$";

pub(crate) fn provider(server: &MockServer) -> AzureProvider {
    let mut tuning = Tuning::default().with_seed(1);
    tuning.backoff = Duration::from_millis(1);
    AzureProvider::builder("sub", "rg")
        .discovery("label:cluster=prod,min=0,max=20")
        .endpoint(server.uri())
        .credentials(Credentials::token(TOKEN))
        .tuning(tuning)
        .build()
        .unwrap()
}

pub(crate) async fn answer(server: &MockServer, verb: &str, path: &str, reply: ResponseTemplate) {
    let mock = Mock::given(method(verb)).and(path_regex(path));
    mock.respond_with(reply).mount(server).await;
}

pub(crate) fn ok(body: Value) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(body)
}

fn web(capacity: usize) -> Value {
    json!({
        "name": "web",
        "location": "West Europe",
        "tags": {"cluster": "prod", "note": null},
        "sku": {"name": "Standard_E8-4ds_v5", "capacity": capacity},
    })
}

fn vm(number: usize, provisioning: Option<&str>, statuses: &[&str]) -> Value {
    let statuses: Vec<_> = statuses
        .iter()
        .map(|code| json!({"code": code, "message": "secret output"}))
        .collect();
    json!({
        "id": format!("/subscriptions/sub/resourcegroups/RG/providers/Microsoft.Compute/virtualMachineScaleSets/web/virtualMachines/{number}"),
        "properties": {"provisioningState": provisioning, "instanceView": {"statuses": statuses}},
    })
}

/// A scale set with no ETag, zones or properties, and these VMs.
async fn serve(vms: Vec<Value>) -> MockServer {
    let server = MockServer::start().await;
    answer(&server, "GET", SETS, ok(json!({"value": [web(vms.len())]}))).await;
    answer(&server, "GET", SET, ok(web(vms.len()))).await;
    answer(
        &server,
        "GET",
        VMS,
        ok(json!({"value": vms, "nextLink": null})),
    )
    .await;
    server
}

pub(crate) async fn count(server: &MockServer, verb: &str) -> usize {
    let requests = server.received_requests().await.unwrap();
    requests
        .iter()
        .filter(|request| request.method == verb)
        .count()
}

#[tokio::test]
async fn odd_and_unknown_states_never_make_a_live_vm_cancellable() {
    let extension = "ProvisioningState/failed/VMExtensionProvisioningError";
    let cases: [(_, &[_], _); 11] = [
        (None, &[], "running"),
        (Some("Migrating"), &["PowerState/levitating"], "running"),
        (Some("Failed"), &[], "running"),
        (
            Some("Failed"),
            &[extension, "PowerState/running"],
            "running",
        ),
        (
            Some("Failed"),
            &[extension, "PowerState/stopped"],
            "stopped",
        ),
        (Some("Failed"), &[extension], "failed"),
        (
            Some("Failed"),
            &[
                "ProvisioningState/failed/AllocationFailed",
                "PowerState/deallocated",
            ],
            "failed",
        ),
        (Some("Updating"), &["PowerState/deallocating"], "stopped"),
        (Some("creating"), &["PowerState/running"], "running"),
        (Some("Creating"), &["PowerState/stopped"], "creating"),
        (None, &["ProvisioningState/deleting"], "deleting"),
    ];
    let vms = cases
        .iter()
        .enumerate()
        .map(|(n, (state, statuses, _))| vm(n, *state, statuses));
    let server = serve(vms.collect()).await;
    let group = provider(&server).node_group("web").await.unwrap();
    let instances = group.instances().await.unwrap();
    let states: Vec<_> = instances.iter().map(|i| i.state.as_str()).collect();
    assert_eq!(states[..cases.len()], cases.map(|case| case.2));
    assert!(!format!("{:?}", instances[5]).contains("secret output"));
}

#[tokio::test]
async fn empty_pages_are_followed_and_a_garbled_set_is_broken_alone() {
    let server = MockServer::start().await;
    let garbled = json!({"name": "odd", "tags": {"cluster": "prod"}, "sku": {"capacity": "many"}, "zones": 7});
    let next = format!("{}/second", server.uri());
    answer(
        &server,
        "GET",
        SETS,
        ok(json!({"value": [], "nextLink": next})),
    )
    .await;
    answer(
        &server,
        "GET",
        "/second",
        ok(json!({"value": [null, garbled, web(0)], "nextLink": ""})),
    )
    .await;
    answer(&server, "GET", VMS, ok(json!({"value": []}))).await;
    let found = provider(&server).node_groups().await.unwrap();
    assert_eq!((found.groups.len(), found.broken.len()), (1, 1));
    assert_eq!(
        (found.groups[0].id(), found.broken[0].id.as_str()),
        ("web", "odd")
    );
}

#[tokio::test]
async fn what_is_not_a_list_is_an_error_that_quotes_nothing() {
    let page = format!("<html>Sign in, {TOKEN}</html>");
    let quoting = json!({"error": {"code": "InvalidAuthenticationToken", "message": format!("{TOKEN} is bad")}});
    for (reply, kind) in [
        (
            ResponseTemplate::new(200).set_body_string(&page),
            ErrorKind::Unavailable,
        ),
        (
            ResponseTemplate::new(502).set_body_string(&page),
            ErrorKind::Unavailable,
        ),
        (
            ResponseTemplate::new(403).set_body_string(&page),
            ErrorKind::PermissionDenied,
        ),
        (
            ResponseTemplate::new(401).set_body_json(quoting),
            ErrorKind::Unauthenticated,
        ),
        (ok(json!({})), ErrorKind::Unavailable),
        (ok(json!({"value": TOKEN})), ErrorKind::Unavailable),
        (
            ok(json!({"value": [], "nextLink": "/virtualMachineScaleSets"})),
            ErrorKind::Unavailable,
        ),
    ] {
        let server = MockServer::start().await;
        answer(&server, "GET", SETS, reply).await;
        let azure = provider(&server);
        let error = azure.node_groups().await.unwrap_err();
        assert_eq!(error.kind(), kind, "{error}");
        assert!(!format!("{error:?} {azure:?}").contains(TOKEN));
    }
}

#[tokio::test]
async fn the_token_follows_no_link_to_another_server() {
    let other = MockServer::start().await;
    for reply in [
        ok(json!({"value": [], "nextLink": other.uri()})),
        ResponseTemplate::new(307).insert_header("location", other.uri()),
    ] {
        let server = MockServer::start().await;
        answer(&server, "GET", SETS, reply).await;
        assert!(provider(&server).refresh().await.is_err());
    }
    let server = serve(Vec::new()).await;
    answer(
        &server,
        "PATCH",
        SET,
        ok(web(1)).insert_header("azure-asyncoperation", other.uri()),
    )
    .await;
    let azure = provider(&server);
    let group = azure.node_group("web").await.unwrap();
    group.increase(1).await.unwrap();
    azure.refresh().await.unwrap();
    assert_eq!(group.target_size().await, Ok(1));
    assert_eq!(count(&other, "GET").await, 0);
}

#[tokio::test]
async fn retry_after_is_read_in_each_of_its_forms() {
    let date = ("date", "Mon, 01 Jan 2001 00:00:00 GMT");
    for header in [
        ("retry-after", "120"),
        ("x-ms-retry-after-ms", "120000"),
        ("retry-after", "Mon, 01 Jan 2001 00:02:00 GMT"),
    ] {
        let server = MockServer::start().await;
        answer(
            &server,
            "GET",
            SETS,
            ResponseTemplate::new(429).append_headers([date, header]),
        )
        .await;
        let error = provider(&server).refresh().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Throttled);
        assert!(
            (61..=120).contains(&error.retry_after().unwrap().as_secs()),
            "{header:?}"
        );
        assert_eq!(count(&server, "GET").await, 1);
    }
}

#[tokio::test]
async fn a_resize_without_an_etag_is_never_sent_twice() {
    for status in [200, 503] {
        let server = serve(Vec::new()).await;
        answer(
            &server,
            "PATCH",
            SET,
            ResponseTemplate::new(status).set_body_string("<html>"),
        )
        .await;
        let group = provider(&server).node_group("web").await.unwrap();
        assert_eq!(
            group.increase(1).await.unwrap_err().applied(),
            Applied::Unknown
        );
        assert_eq!(count(&server, "PATCH").await, 1);
    }
}

#[tokio::test]
async fn operations_are_followed_by_either_header() {
    let nested = json!({"code": "ResourceOperationFailure", "details": [{"code": "OverconstrainedAllocationRequest"}]});
    let quota = json!({"error": {"code": "OperationNotAllowed", "message": "exceeds LowPriorityCores quota"}});
    for (header, status, target, failure) in [
        (
            "azure-asyncoperation",
            ok(json!({"status": "Accepted"})),
            2,
            None,
        ),
        ("azure-asyncoperation", ResponseTemplate::new(400), 2, None),
        (
            "azure-asyncoperation",
            ok(json!({"status": "Failed", "error": nested})),
            0,
            Some(ErrorKind::Stockout),
        ),
        (
            "azure-asyncoperation",
            ok(json!({"status": "Canceled"})),
            0,
            Some(ErrorKind::Other),
        ),
        ("location", ResponseTemplate::new(202), 2, None),
        (
            "location",
            ResponseTemplate::new(409).set_body_json(quota),
            0,
            Some(ErrorKind::Quota),
        ),
    ] {
        let server = serve(Vec::new()).await;
        let link = format!("{}/operation", server.uri());
        answer(
            &server,
            "PATCH",
            SET,
            ResponseTemplate::new(202).insert_header(header, link),
        )
        .await;
        answer(&server, "GET", "/operation", status).await;
        let azure = provider(&server);
        let group = azure.node_group("web").await.unwrap();
        group.increase(2).await.unwrap();
        azure.refresh().await.unwrap();
        assert_eq!(group.target_size().await, Ok(target));
        assert_eq!(
            group
                .increase_failure()
                .await
                .unwrap()
                .map(|error| error.kind()),
            failure
        );
    }
}

#[tokio::test]
async fn a_constrained_size_has_only_its_available_cpus() {
    let server = serve(Vec::new()).await;
    let capabilities = [
        ("vCPUs", "8"),
        ("vCPUsAvailable", "4"),
        ("MemoryGB", "63.5"),
    ]
    .map(|(name, value)| json!({"name": name, "value": value}));
    let skus = json!({"value": [
        {"resourceType": "disks", "name": "Premium_LRS", "capabilities": null},
        {"resourceType": "virtualMachines", "name": "standard_e8-4ds_v5", "capabilities": capabilities},
    ]});
    answer(&server, "GET", "/skus$", ok(skus)).await;
    let group = provider(&server).node_group("web").await.unwrap();
    let node = group.template().await.unwrap().node;
    assert_eq!(node.status.unwrap().capacity.unwrap()["cpu"].0, "4");
    let labels = node.metadata.labels.unwrap();
    assert_eq!(labels["topology.kubernetes.io/region"], "westeurope");
    assert_eq!(labels["topology.kubernetes.io/zone"], "0");
}

#[tokio::test]
async fn an_unlisted_size_is_a_configuration_error() {
    let server = serve(Vec::new()).await;
    answer(&server, "GET", "/skus$", ok(json!({"value": []}))).await;
    let group = provider(&server).node_group("web").await.unwrap();
    assert_eq!(
        group.template().await.unwrap_err().kind(),
        ErrorKind::Configuration
    );
}
