//! Replies that real clusters give and the mock does not.

use std::{sync::Arc, time::Duration};

use nodelab_clusterapi::{Builder, Connection};
use nodelab_provider_api::{CloudProvider, ErrorKind, InstanceState, driver::Tuning};
use serde_json::{Value, json};
use wiremock::{
    Mock, MockServer, ResponseTemplate,
    matchers::{body_json, header, method, path, query_param},
};

const CORE: &str = "cluster.x-k8s.io";
const INFRASTRUCTURE: &str = "infrastructure.cluster.x-k8s.io";
const API: &str = "/apis/cluster.x-k8s.io/v1beta2";
const TOKEN: &str = "s3cret-token";

struct Server(MockServer);

impl Server {
    /// A management cluster with the given lists, and no MachineDeployments at all.
    async fn start(sets: Value, pools: Value, machines: Value) -> Self {
        let server = Self(MockServer::start().await);
        let lists = [
            ("MachineSet", "machinesets", sets),
            ("MachinePool", "machinepools", pools),
            ("Machine", "machines", machines),
        ];
        server
            .serve_group(
                CORE,
                &lists.each_ref().map(|(kind, plural, _)| (*kind, *plural)),
            )
            .await;
        for (_, plural, items) in lists {
            for scope in ["", "/namespaces/fleet"] {
                server
                    .get(&format!("{API}{scope}/{plural}"), json!({"items": items}))
                    .await;
            }
            for item in items.as_array().into_iter().flatten() {
                let name = item["metadata"]["name"].as_str().unwrap();
                server
                    .get(
                        &format!("{API}/namespaces/fleet/{plural}/{name}"),
                        item.clone(),
                    )
                    .await;
            }
        }
        server
    }

    async fn serve_group(&self, group: &str, kinds: &[(&str, &str)]) {
        let version = json!({"groupVersion": format!("{group}/v1beta2"), "version": "v1beta2"});
        self.get(
            &format!("/apis/{group}"),
            json!({"name": group, "versions": [version]}),
        )
        .await;
        let resources: Vec<_> = (kinds.iter())
            .map(|(kind, plural)| json!({"kind": kind, "name": plural, "namespaced": true, "verbs": []}))
            .collect();
        self.get(
            &format!("/apis/{group}/v1beta2"),
            json!({"resources": resources}),
        )
        .await;
    }

    async fn get(&self, at: &str, body: Value) {
        let request = Mock::given(method("GET")).and(path(at));
        let request = request.and(header("authorization", format!("Bearer {TOKEN}")));
        request.respond_with(ok(body)).mount(&self.0).await;
    }

    async fn provider(&self) -> Arc<dyn CloudProvider> {
        let builder = Builder::new().management(Connection::endpoint(self.0.uri(), TOKEN));
        assert!(!format!("{builder:?}").contains(TOKEN));
        builder
            .tuning(Tuning::default().faster(1000))
            .build()
            .await
            .unwrap()
    }

    async fn states(&self) -> Vec<InstanceState> {
        let group = self.provider().await.node_group("web").await.unwrap();
        group
            .instances()
            .await
            .unwrap()
            .into_iter()
            .map(|instance| instance.state)
            .collect()
    }
}

fn ok(body: Value) -> ResponseTemplate {
    ResponseTemplate::new(200).set_body_json(body)
}

fn group(replicas: u32) -> Value {
    json!({
        "metadata": {
            "name": "web", "namespace": "fleet", "resourceVersion": "opaque-7", "labels": null,
            "annotations": {"cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size": "9"},
        },
        "spec": {"replicas": replicas},
    })
}

fn machine(name: &str, spec: Value, status: Value) -> Value {
    let owners = json!([{"kind": "MachineSet", "name": "web"}]);
    json!({"metadata": {"name": name, "namespace": "fleet", "ownerReferences": owners}, "spec": spec, "status": status})
}

fn not_ready(type_: &str, reason: &str, message: &str) -> Value {
    json!({"conditions": [{"type": type_, "status": "False", "reason": reason, "message": message}]})
}

fn failure(state: &InstanceState) -> (ErrorKind, &str) {
    match state {
        InstanceState::Failed(error) => (error.kind(), error.code().unwrap()),
        other => panic!("{other:?} is no failure"),
    }
}

#[tokio::test]
async fn missing_fields_and_unknown_states_are_never_taken_for_failures() {
    let started = || json!({"providerID": "vsphere://42"});
    let machines = json!([
        machine("bare", Value::Null, Value::Null),
        machine("waiting", json!({}), json!({"phase": "Pending"})),
        machine(
            "novel",
            json!({}),
            not_ready("InfrastructureReady", "CloningVM", "quota is fine")
        ),
        machine(
            "updating",
            started(),
            json!({"phase": "Updating", "conditions": null})
        ),
        machine(
            "failed-update",
            started(),
            not_ready("InfrastructureReady", "Failed", "cannot update")
        ),
    ]);
    let server = Server::start(json!([group(5)]), Value::Null, machines).await;
    let states: Vec<_> = server
        .states()
        .await
        .iter()
        .map(InstanceState::as_str)
        .collect();
    assert_eq!(
        states,
        ["creating", "requested", "creating", "running", "running"]
    );
}

#[tokio::test]
async fn failures_are_found_where_each_infrastructure_provider_puts_them() {
    let failed = |reason, message| not_ready("InfrastructureReady", reason, message);
    let on_aws = json!({"infrastructureRef": {"apiGroup": INFRASTRUCTURE, "kind": "AWSMachine", "name": "a"}});
    let aside = json!({"deprecated": {"v1beta1": {"failureReason": "CreateError", "failureMessage": "ZONE_RESOURCE_POOL_EXHAUSTED"}}});
    let machines = json!([
        machine(
            "aws",
            on_aws,
            failed("InstanceProvisionFailed", "1 of 3 completed")
        ),
        machine(
            "azure",
            json!({}),
            failed(
                "Failed",
                "virtualmachine failed to create or update. err: ERROR CODE: SubnetIsFull"
            )
        ),
        machine(
            "openstack",
            json!({}),
            failed("InstanceCreateFailed", "Quota exceeded for cores")
        ),
        machine("gce", json!({}), aside),
    ]);
    let server = Server::start(json!([group(4)]), json!([]), machines).await;
    server
        .serve_group(INFRASTRUCTURE, &[("AWSMachine", "awsmachines")])
        .await;
    let status = not_ready(
        "InstanceReady",
        "InstanceProvisionFailed",
        "api error UnauthorizedOperation: no",
    );
    let list = json!({"items": [{"metadata": {"name": "a"}, "status": status}]});
    server
        .get(
            &format!("/apis/{INFRASTRUCTURE}/v1beta2/namespaces/fleet/awsmachines"),
            list,
        )
        .await;
    assert_eq!(
        server
            .states()
            .await
            .iter()
            .map(failure)
            .collect::<Vec<_>>(),
        [
            (ErrorKind::PermissionDenied, "UnauthorizedOperation"),
            (ErrorKind::AddressesExhausted, "SubnetIsFull"),
            (ErrorKind::Quota, "InstanceCreateFailed"),
            (ErrorKind::Stockout, "RESOURCE_POOL_EXHAUSTED"),
        ]
    );
}

#[tokio::test]
async fn an_empty_page_is_not_the_last() {
    let server = Server::start(json!([]), json!([]), json!([])).await;
    let sets = || Mock::given(path(format!("{API}/machinesets")));
    let last = sets().and(query_param("continue", "a+b/c="));
    last.respond_with(ok(json!({"items": [group(2)]})))
        .with_priority(1)
        .mount(&server.0)
        .await;
    let first = ok(json!({"metadata": {"continue": "a+b/c="}, "items": []}));
    sets()
        .respond_with(first)
        .with_priority(2)
        .mount(&server.0)
        .await;
    assert_eq!(
        server.states().await,
        [const { InstanceState::Requested }; 2]
    );
}

#[tokio::test]
async fn what_a_proxy_says_is_an_outage_and_is_not_repeated() {
    let page = format!("<html>Bad gateway for Bearer {TOKEN}</html>");
    for (code, body) in [(200, &*page), (404, &page), (502, &page), (200, "{}")] {
        let server = Server::start(json!([group(1)]), json!([]), json!([])).await;
        let reply = ResponseTemplate::new(code).set_body_string(body);
        let sets = Mock::given(path(format!("{API}/machinesets")));
        sets.respond_with(reply)
            .with_priority(1)
            .mount(&server.0)
            .await;
        let error = server.provider().await.node_groups().await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Unavailable, "{code} {body}");
        assert!(!format!("{error:?}").contains(TOKEN));
    }
}

#[tokio::test]
async fn a_plain_text_throttle_keeps_its_wait() {
    let server = Server::start(json!([]), json!([]), json!([])).await;
    let reply = ResponseTemplate::new(429).insert_header("retry-after", "8");
    let reply = reply.set_body_string("Too many requests, please try again later.\n");
    Mock::given(method("GET"))
        .respond_with(reply)
        .with_priority(1)
        .expect(1)
        .mount(&server.0)
        .await;
    let error = server.provider().await.refresh().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Throttled);
    // The backoff adds its jitter on top.
    let wait = error.retry_after().unwrap();
    assert!(
        (Duration::from_secs(7)..Duration::from_secs(9)).contains(&wait),
        "{wait:?}"
    );
}

#[tokio::test]
async fn a_pool_without_machines_grows_under_a_precondition_and_refuses_to_pick() {
    let mut pool = group(2);
    pool["spec"]["providerIDList"] = json!(["aws:///a/i-1"]);
    let server = Server::start(json!([]), json!([pool]), json!([])).await;
    assert_eq!(
        server.states().await,
        [InstanceState::Running, InstanceState::Requested]
    );
    let group = server.provider().await.node_group("web").await.unwrap();
    let outcome = group
        .delete(&["aws:///a/i-1".into()])
        .await
        .unwrap()
        .remove(0)
        .outcome;
    assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Refused);

    let change = json!({"metadata": {"resourceVersion": "opaque-7"}, "spec": {"replicas": 5}});
    let scale = Mock::given(path(format!(
        "{API}/namespaces/fleet/machinepools/web/scale"
    )));
    scale
        .and(body_json(change))
        .respond_with(ok(json!({})))
        .expect(1)
        .mount(&server.0)
        .await;
    group.increase(3).await.unwrap();
}

#[tokio::test]
async fn a_template_is_found_by_its_real_plural_and_may_hold_bare_numbers() {
    let mut set = group(0);
    set["spec"]["template"] = json!({
        "metadata": {"labels": {"node-role.kubernetes.io/worker": "", "not-copied": "x"}},
        "spec": {"infrastructureRef": {"apiVersion": format!("{INFRASTRUCTURE}/v1alpha4"), "kind": "Chassis", "name": "big"}},
    });
    let server = Server::start(json!([set]), json!([]), json!([])).await;
    server
        .serve_group(INFRASTRUCTURE, &[("Chassis", "chassis")])
        .await;
    let chassis = json!({"status": {"capacity": {"cpu": 64, "memory": "256Gi", "pods": "250"}}});
    server
        .get(
            &format!("/apis/{INFRASTRUCTURE}/v1beta2/namespaces/fleet/chassis/big"),
            chassis,
        )
        .await;
    let group = server.provider().await.node_group("web").await.unwrap();
    let node = group.template().await.unwrap().node;
    let labels = node.metadata.labels.unwrap();
    let sizes = node.status.unwrap().allocatable.unwrap();
    assert_eq!(
        [
            &*sizes["cpu"].0,
            &sizes["pods"].0,
            &labels["kubernetes.io/arch"]
        ],
        ["64", "250", "amd64"]
    );
    assert!(
        labels.contains_key("node-role.kubernetes.io/worker") && !labels.contains_key("not-copied")
    );
}

#[tokio::test]
async fn a_broken_kubeconfig_is_named_and_not_quoted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("users: {TOKEN}\n")).unwrap();
    let built = Builder::new()
        .management(Connection::kubeconfig(file.path()))
        .build()
        .await;
    let error = built.err().unwrap().to_string();
    assert!(
        error.contains(file.path().to_str().unwrap()) && !error.contains(TOKEN),
        "{error}"
    );
}

#[tokio::test]
async fn the_empty_places_of_a_pool_are_not_cancelled_on_the_word_of_its_list() {
    let mut pool = group(5);
    pool["spec"]["providerIDList"] = json!(["aws:///a/i-1", "aws:///a/i-2", "aws:///a/i-3"]);
    let server = Server::start(json!([]), json!([pool]), json!([])).await;
    let scale = Mock::given(method("PATCH")).respond_with(ok(json!({})));
    scale.expect(0).mount(&server.0).await;
    let group = server.provider().await.node_group("web").await.unwrap();
    let error = group.decrease_target(2).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Refused);
}

#[tokio::test]
async fn a_marked_machine_of_an_azure_pool_counts_as_ending_even_if_replicas_stay() {
    let mut pool = group(1);
    pool["spec"]["template"]["spec"]["infrastructureRef"]["kind"] = "AzureMachinePool".into();
    let owners = json!([{"kind": "MachinePool", "name": "web"}]);
    let machine = json!({
        "metadata": {"name": "m", "namespace": "fleet", "ownerReferences": owners},
        "spec": {"providerID": "azure:///m"},
    });
    let server = Server::start(json!([]), json!([pool]), json!([machine])).await;
    let patch =
        |at: &str| Mock::given(method("PATCH")).and(path(format!("{API}/namespaces/fleet/{at}")));
    let mark = patch("machines/m").respond_with(ok(json!({})));
    mark.expect(1).mount(&server.0).await;
    let scale = patch("machinepools/web/scale").respond_with(ResponseTemplate::new(403));
    scale.mount(&server.0).await;
    let group = server.provider().await.node_group("web").await.unwrap();
    let deletions = group.delete(&["azure:///m".into()]).await.unwrap();
    let error = deletions[0].outcome.clone().unwrap_err();
    assert_eq!(error.applied(), nodelab_provider_api::Applied::Yes);
}
