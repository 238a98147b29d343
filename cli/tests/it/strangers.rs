//! What a web page can reach, and what the Cluster API gate forwards.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use nodelab_cluster::Cluster;
use nodelab_conformance::Cloud;
use nodelab_mock_cloud::{GroupSpec, Heartbeats, MockCloud};
use tower::ServiceExt;

use crate::{
    background::Background,
    common::{RunningMock, command, finish, isolated, outside_program},
};

const TOKEN: &str = "0123456789abcdef";
const WORLD: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 4}]";
const OF_A_PAGE: [&str; 3] = [
    "host: site.example",
    "origin: https://site.example",
    "sec-fetch-site: cross-site",
];

/// The whole reply to a GET with these headers.
pub(crate) fn get(address: &str, path: &str, headers: &str) -> String {
    let mut stream = TcpStream::connect(address.trim_start_matches("http://")).unwrap();
    let request = format!("GET {path} HTTP/1.0\r\n{headers}\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

fn status(address: &str, path: &str, headers: &str) -> String {
    get(address, path, headers)[9..12].to_owned()
}

#[test]
fn a_web_page_reaches_nothing_on_an_open_mock() {
    for cloud in Cloud::ALL {
        let mock = RunningMock::start(cloud.as_str(), WORLD);
        for path in ["/", "/_nodelab/state", "/api/v1/nodes"] {
            for headers in OF_A_PAGE {
                assert_eq!(status(&mock.url, path, headers), "403", "{cloud} {path}");
            }
        }
        assert_eq!(status(&mock.url, "/api/v1/nodes", "host: localhost"), "200");
    }
}

#[test]
fn only_a_token_opens_a_server_to_other_host_names() {
    let mut guarded = command();
    guarded.env("NODELAB_TOKEN", TOKEN);
    let mock = RunningMock::start_from(guarded, "aws", WORLD);
    let in_a_cluster = format!("host: nodelab.nodelab.svc\r\nauthorization: Bearer {TOKEN}");
    assert_eq!(status(&mock.url, "/_nodelab/state", &in_a_cluster), "200");

    for (token, expected) in [(None, "403"), (Some(TOKEN), "200")] {
        let mut serve = command();
        serve.args(["serve", "--json", "--cloud=aws", "--mock", &mock.url]);
        serve.args(["--listen=127.0.0.1:0", "--address=127.0.0.1:0"]);
        serve.env("NODELAB_TOKEN", TOKEN);
        serve.envs(token.map(|token| ("NODELAB_METRICS_TOKEN", token)));
        let mut server = Background::start(&mut serve);
        let served = server.announcement();
        let address = served["address"].as_str().unwrap();
        assert_eq!(status(address, "/metrics", &in_a_cluster), expected);
        assert_eq!(status(address, "/health-check", "host: 10.0.0.7"), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn the_gate_forwards_only_what_is_cluster_apis() {
    let cluster = Cluster::embedded();
    let mock = MockCloud::builder(Cloud::ClusterApi).group(GroupSpec::new("lab").size(1));
    let mock = mock.start().unwrap();
    let _agent = mock.join(cluster.client(), Heartbeats::Off).await.unwrap();
    let status = async |request: &str| {
        let (method, path) = request.split_once(' ').unwrap();
        let request = axum::http::Request::builder().method(method).uri(path);
        let request = request.body(axum::body::Body::empty()).unwrap();
        mock.router().oneshot(request).await.unwrap().status()
    };
    let ours = "/apis/cluster.x-k8s.io/v1beta2";
    let node = &mock.state().groups[0].instances[0].node_name;
    for request in [
        "GET /version",
        "GET /api",
        "GET /apis/",
        "GET /apis/apps/v1",
        &format!("GET {ours}/machines"),
        &format!("GET {ours}/namespaces/default/machinedeployments/lab/scale"),
        &format!("GET /api/v1/nodes/{node}"),
    ] {
        assert_eq!(status(request).await, 200, "{request}");
    }
    for request in [
        "GET /api/v1/secrets",
        "GET /api/v1/namespaces/kube-system/secrets/a",
        "POST /api/v1/namespaces/kube-system/configmaps",
        "GET /apis/apps/v1/deployments",
        "GET /apis/bootstrap.cluster.x-k8s.io/v1beta2/kubeadmconfigs",
        "DELETE /apis/apiextensions.k8s.io/v1/customresourcedefinitions/machines.cluster.x-k8s.io",
        "GET /api/v1/nodes",
        "GET /api/v1/nodes/someone-elses",
        &format!("DELETE /api/v1/nodes/{node}"),
        &format!("GET /api/v1/nodes/{node}/proxy/pods"),
        "GET /api/v1%2Fsecrets",
        "GET /api//v1/secrets",
        "GET /openapi/v3/../../api/v1/secrets",
        &format!("GET {ours}/../../../api/v1/secrets"),
        &format!("GET {ours}/%2e%2e/%2e%2e/%2e%2e/api/v1/secrets"),
        &format!("GET {ours}/machines%2F..%2F..%2F..%2F..%2Fapi%2Fv1%2Fsecrets"),
    ] {
        assert_eq!(status(request).await, 403, "{request}");
    }
}

#[test]
fn kubectl_has_the_embedded_cluster_and_the_gate_on_one_port() {
    let Some(bin) = outside_program("NODELAB_CONTROL_PLANE") else {
        return;
    };
    let mock = RunningMock::start("clusterapi", WORLD);
    let kubectl = |words: &str| {
        let mut kubectl = isolated(bin.join("kubectl"));
        kubectl.args(["--kubeconfig", &mock.kubeconfig]);
        finish(kubectl.args(words.split(' ')))
    };
    kubectl("scale md/lab --replicas=2").exits(0);
    mock.fault(&["add", "access-denied"]).exits(0);
    let struck = kubectl("get md/lab").exits(1);
    assert!(struck.stderr.contains("Forbidden"), "{struck:?}");
    assert!(kubectl("get nodes").exits(0).stdout.contains(" Ready "));
}
