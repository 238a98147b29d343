//! A mock that requires a token, with our providers and the vendors' clients.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use nodelab_conformance::Cloud;
use serde_json::json;

use crate::{
    background::Background,
    common::{Ended, Folder, RunningMock, command, finish, isolated, nodelab, outside_program},
};

const TOKEN: &str = "the-token/of+this=test";
const WRONG: &str = "the-token/of+this=tesu";
const WORLD: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 4}]";

fn guarded(cloud: Cloud) -> RunningMock {
    let mut mock = command();
    mock.env("NODELAB_TOKEN", format!("{TOKEN}\n"));
    RunningMock::start_from(mock, cloud.as_str(), WORLD)
}

fn ask(url: &str, request: &str, token: Option<&str>) -> String {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let header = token.map(|token| format!("authorization: Bearer {token}\r\n"));
    let head = format!("{request} HTTP/1.0\r\n{}\r\n", header.unwrap_or_default());
    let mut reply = String::new();
    stream.write_all(head.as_bytes()).unwrap();
    stream.read_to_string(&mut reply).unwrap();
    reply
}

#[track_caller]
fn assert_says(ended: Ended, text: &str) {
    assert!(ended.code != 0 && ended.stderr.contains(text), "{ended:?}");
}

#[test]
fn only_the_token_opens_the_cloud_the_cluster_and_the_control_api() {
    for (cloud, request, refusal) in [
        (
            Cloud::Aws,
            "GET /?Action=DescribeAutoScalingGroups",
            "MissingAuthenticationToken",
        ),
        (Cloud::Azure, "GET /subscriptions/s", "AuthenticationFailed"),
        (
            Cloud::Gce,
            "GET /compute/v1/projects/nodelab",
            "Login Required",
        ),
        (
            Cloud::ClusterApi,
            "GET /apis/cluster.x-k8s.io",
            "\"Unauthorized\"",
        ),
    ] {
        let mock = guarded(cloud);
        let grow = |token| {
            mock.nodelab(&[
                "groups",
                "increase",
                "lab",
                "1",
                "--json",
                "--mock-token",
                token,
            ])
        };
        assert_says(grow(WRONG), "unauthenticated");
        let reply = ask(&mock.url, request, None);
        assert!(reply.contains(refusal), "{reply}");
        assert_says(mock.fault(&["add", "stockout"]), "requires its token");

        for request in [
            "GET /api/v1/nodes",
            "GET /api/v1/.well-known/openid-configuration",
            "GET /_nodelab/state",
            "GET //_nodelab/state",
            "GET /metadata/identity/oauth2/token",
            "GET /computeMetadata/v1/instance/service-accounts/default/token",
            "POST /token",
        ] {
            for token in [None, Some(WRONG)] {
                let reply = ask(&mock.url, request, token);
                assert!(
                    ["401", "403"].contains(&&reply[9..12]),
                    "{cloud} {request}: {reply}"
                );
            }
        }
        let ledger = ask(&mock.url, "GET /_nodelab/ledger", Some(TOKEN));
        assert!(
            ledger.contains(" 200 ") && !ledger.contains("\"caller\""),
            "{ledger}"
        );
        mock.nodelab(&["audit", "--mock-token", TOKEN]).exits(0);
        assert_eq!(grow(TOKEN).exits(0).json()["target"], 2, "{cloud}");
        mock.fault(&["add", "stockout", "--mock-token", TOKEN])
            .exits(0);

        if let Some(bin) = outside_program("NODELAB_CONTROL_PLANE") {
            let nodes = |more: &[&str]| {
                let args = ["--kubeconfig", &mock.kubeconfig, "get", "nodes"];
                finish(isolated(bin.join("kubectl")).args(args).args(more))
            };
            assert!(nodes(&[]).exits(0).stdout.contains(" Ready "));
            assert_says(nodes(&["--token", WRONG]), "You must be logged in");
        }
    }
}

#[test]
fn the_vendors_sdks_take_it_as_their_credential() {
    let Some(python) = outside_program("NODELAB_PYTHON") else {
        return;
    };
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/python/sign_in.py");
    for (cloud, refusals) in [
        (
            Cloud::Aws,
            json!([
                "403 SignatureDoesNotMatch",
                "401 AuthFailure",
                "403 InvalidSignatureException",
                "400 InvalidIdentityToken"
            ]),
        ),
        (
            Cloud::Azure,
            json!(["401 InvalidAuthenticationToken", "AADSTS7000215"]),
        ),
        (Cloud::Gce, json!(["RefreshError", "invalid_client"])),
    ] {
        let mock = guarded(cloud);
        let ended = finish(
            isolated(&python)
                .args(["-B", script, cloud.as_str(), &mock.url, TOKEN, WRONG])
                .env("REQUESTS_CA_BUNDLE", &mock.authority)
                .env("AWS_EC2_METADATA_DISABLED", "true"),
        );
        assert_eq!(ended.exits(0).json(), refusals);
    }
}

#[test]
fn a_weak_token_is_refused_and_not_quoted() {
    let folder = Folder::new();
    let world = &folder.write("world.yaml", WORLD);
    let ended = nodelab(&["mock", world, "--listen=127.0.0.1:0", "--token=hunter2"]);
    assert!(!ended.stderr.contains("hunter2"));
    assert_says(ended, "a token must be 16 to");
}

#[test]
fn metrics_can_require_a_token_while_health_stays_open() {
    let mock = RunningMock::start("aws", WORLD);
    let mut server = Background::start(
        command()
            .args(["serve", "--json", "--cloud=aws", "--mock", &mock.url])
            .args(["--listen=127.0.0.1:0", "--address=127.0.0.1:0"])
            .env("NODELAB_METRICS_TOKEN", TOKEN),
    );
    let announcement = server.announcement();
    for (request, token, status) in [
        ("GET /metrics", None, "401"),
        ("GET /metrics", Some(WRONG), "401"),
        ("GET /metrics", Some(TOKEN), "200"),
        ("GET /health-check", None, "200"),
    ] {
        let reply = ask(announcement["address"].as_str().unwrap(), request, token);
        assert_eq!(&reply[9..12], status, "{request}");
    }
}

#[test]
fn a_proxy_never_sees_a_mocks_token() {
    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    proxy.set_nonblocking(true).unwrap();
    let address = format!("http://{}", proxy.local_addr().unwrap());
    for cloud in Cloud::ALL {
        let mock = guarded(*cloud);
        let mut grow = command();
        grow.args([
            "groups",
            "increase",
            "lab",
            "1",
            "--mock",
            &mock.url,
            "--cloud",
            cloud.as_str(),
        ]);
        if *cloud == Cloud::ClusterApi {
            grow.args(["--clusterapi-workload-kubeconfig", &mock.kubeconfig]);
        }
        grow.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, &address)));
        finish(grow.env("NODELAB_TOKEN", TOKEN)).exits(0);
        assert!(proxy.accept().is_err(), "{cloud}");
    }
}

#[test]
fn a_clusters_refusal_is_one_plain_line() {
    let mock = guarded(Cloud::Aws);
    for inspection in ["audit", "explain"] {
        let said = mock.nodelab(&[inspection]).exits(2).stderr;
        assert!(
            said.ends_with("the cluster answered 401 Unauthorized\n"),
            "{said}"
        );
    }
}
