//! `nodelab serve` and `nodelab autoscale`.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustix::process::Signal;
use serde_json::Value;

use crate::{
    background::Background,
    common::{Folder, RunningMock, command, eventually, finish, nodelab},
};

const WORLD: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3, size: 2}]";

/// An empty node goes at once.
const EAGER: [&str; 6] = [
    "--address=127.0.0.1:0",
    "--scan-interval=1h",
    "--scan-interval=200ms",
    "--scale-down-unneeded-time=0s",
    "--scale-down-delay-after-add=0s",
    "--node-delete-delay-after-taint=0s",
];

fn get(announcement: &Value, path: &str) -> String {
    let address = announcement["address"].as_str().expect("an address");
    let mut stream = TcpStream::connect(address).expect("open");
    let mut reply = String::new();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").expect("a request");
    stream.read_to_string(&mut reply).expect("a reply");
    reply
}

/// The files of a certificate for 127.0.0.1, its key and its authority.
fn credentials(folder: &Folder) -> Result<[String; 3], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "CA");
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let cert = CertificateParams::new(["127.0.0.1".into()])?.signed_by(&key, &authority)?;
    Ok([
        folder.write("tls.crt", cert.pem()),
        folder.write("tls.key", key.serialize_pem()),
        folder.write("ca.crt", authority.pem()),
    ])
}

#[test]
fn a_served_group_is_found_by_the_end_of_its_id() {
    let mock = RunningMock::start("gce", WORLD);
    let mut server = Background::start(
        command()
            .args(["serve", "--json", "--cloud=gce", "--mock", &mock.url])
            .args(["--listen=127.0.0.1:0", "--address=127.0.0.1:0"]),
    );
    let address = format!(
        "--grpc={}",
        server.announcement()["listen"].as_str().unwrap()
    );
    nodelab(&[
        "conform",
        "provider",
        &address,
        "--group=lab",
        "--only=identity.*",
        "--yes",
    ])
    .exits(0);
}

#[test]
fn autoscale_works_through_serve_over_mutual_tls() {
    let mock = RunningMock::start("aws", WORLD);
    let folder = Folder::new();
    let [cert, key, ca] = credentials(&folder).unwrap();
    let mut server = Background::start(
        command()
            .args(["serve", "--json", "--cloud=aws", "--mock", &mock.url])
            .args(["--listen=127.0.0.1:0", "--address=127.0.0.1:0"])
            .args(["--cert", &cert, "--key", &key, "--client-ca", &ca]),
    );
    let served = server.announcement();
    let autoscale = || {
        let mut command = command();
        command.args(["autoscale", "--json", "--kubeconfig", &mock.kubeconfig]);
        command.args(["--grpc", served["listen"].as_str().unwrap()]);
        command.args(EAGER);
        command
    };
    let stranger = finish(&mut autoscale()).exits(2);
    assert!(stranger.stderr.contains("in plaintext"), "{stranger:?}");

    let tls = ["--grpc-cert", &cert, "--grpc-key", &key, "--grpc-ca", &ca];
    let mut core = Background::start(autoscale().args(tls));
    let started = core.announcement();
    eventually("the empty node is gone", || {
        let groups = mock.nodelab(&["groups", "list", "--json"]).json();
        (groups[0]["target"] == 1).then_some(())
    });
    eventually("the removal is counted", || {
        get(&started, "/metrics").find("cluster_autoscaler_scaled_down_nodes_total")
    });
    assert!(get(&served, "/metrics").contains("nodelab_grpc_request_seconds_bucket"));
    for announcement in [&served, &started] {
        assert!(get(announcement, "/health-check").contains("200 OK"));
    }
    assert_eq!(core.end_with(Signal::TERM), Some(0));
    assert_eq!(server.end_with(Signal::TERM), Some(0));
}

#[test]
fn autoscale_is_unhealthy_while_every_loop_fails() {
    let mock = RunningMock::start("aws", WORLD);
    let mut core = Background::start(
        command()
            .args(["autoscale", "--json", "--kubeconfig", &mock.kubeconfig])
            .args(["--cloud-provider=aws", "--mock", &mock.url])
            .args(EAGER)
            .arg("--max-failing-time=1s"),
    );
    let started = core.announcement();
    mock.fault(&["add", "access-denied"]).exits(0);
    eventually("it says so", || {
        get(&started, "/health-check").find(" 500 ")
    });
}

#[test]
fn mistakes_are_named_before_anything_starts() {
    let mock = RunningMock::start("aws", WORLD);
    for (args, expected) in [
        (
            &["serve", "--listen=:0"][..],
            "0.0.0.0:0 is not a loopback address",
        ),
        (
            &["serve", "--cert=a", "--key=b", "--client-ca=c"],
            "cannot read a",
        ),
        (&["serve", "--cert=a"], "--client-ca"),
        (
            &["autoscale", "--v=4", "--kubeconfig=k", "--force-ds"],
            "lacks Cluster Autoscaler's --v, --force-ds\n",
        ),
        (&["autoscale", "--scan-intervl=1s"], "--scan-interval"),
        (&["autoscale", "--expander=random,price"], "must come last"),
        (&["autoscale"], "give --kubeconfig"),
    ] {
        let ended = mock.nodelab(args).exits(2);
        assert!(ended.stderr.contains(expected), "{args:?}: {ended:?}");
    }
    let ended = nodelab(&["autoscale", "--kubeconfig=k"]).exits(2);
    assert!(ended.stderr.contains("--cloud"), "{ended:?}");
}

#[test]
fn the_commands_refuse_a_selection_that_spans_clusters() {
    let world = "version: 1\ngroups: [{name: ours, machine: m5.large, max: 3}, {name: theirs, machine: m5.large, max: 3, foreign: true}]";
    let mock = RunningMock::start("aws", world);
    let loose = "--node-group-auto-discovery=asg:tag=k8s.io/cluster-autoscaler/enabled";
    let ports = ["--listen=127.0.0.1:0", "--address=127.0.0.1:0"];
    for command in [
        vec!["groups", "list", loose],
        vec!["serve", loose, ports[0], ports[1]],
    ] {
        let said = mock.nodelab(&command).stderr;
        for cluster in ["nodelab", "nodelab-other"] {
            let advice = format!("asg:tag=kubernetes.io/cluster/{cluster} for {cluster},");
            assert!(said.contains(&advice), "{said}");
        }
    }
}
