//! `nodelab mock` with real clients, and the commands that steer it.

use nodelab_conformance::Cloud;
use serde_json::{Value, json};

use crate::background::Background;
use crate::common::{Folder, RunningMock, eventually, finish, isolated, nodelab, outside_program};

const WORLD: &str = "version: 1
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 4, labels: {team: blue}}
  - {name: theirs, machine: {cpu: 2, memory: 8Gi}, max: 4, foreign: true}
";

#[test]
fn boto3_raises_a_group_kubectl_sees_the_node_and_a_quota_shows_as_a_failed_activity() {
    let (Some(python), Some(bin)) = (
        outside_program("NODELAB_PYTHON"),
        outside_program("NODELAB_CONTROL_PLANE"),
    ) else {
        return;
    };
    let mock = RunningMock::start("aws", WORLD);
    let grow = |capacity: &str| {
        let script = concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/tests/python/grow_with_boto3.py"
        );
        finish(
            isolated(&python)
                .args([script, &mock.url, capacity])
                .env("AWS_EC2_METADATA_DISABLED", "true"),
        )
        .exits(0)
        .json()
    };
    let ready_nodes = || {
        let listed = finish(isolated(bin.join("kubectl")).args([
            "--kubeconfig",
            &mock.kubeconfig,
            "get",
            "nodes",
            "-l",
            "team=blue",
        ]));
        listed.exits(0).stdout.matches(" Ready ").count()
    };
    assert_eq!(ready_nodes(), 1);
    grow("2");
    eventually("the second Node is Ready", || {
        (ready_nodes() == 2).then_some(())
    });

    mock.fault(&["add", "quota", "instances=2"]).exits(0);
    let is_failed = |activity: &&Value| activity["StatusCode"] == "Failed";
    let failed = eventually("an activity fails", || {
        grow("3").as_array()?.iter().find(is_failed).cloned()
    });
    assert!(
        failed["StatusMessage"]
            .as_str()
            .unwrap()
            .contains("vCPU limit"),
        "{failed}"
    );
    assert_eq!(ready_nodes(), 2);
}

#[test]
fn groups_are_listed_grown_and_shrunk_by_hand_on_every_cloud() {
    for cloud in Cloud::ALL {
        let mock = RunningMock::start(cloud.as_str(), WORLD);
        let groups = |args: &[&str]| mock.nodelab(&[&["groups"], args, &["--json"]].concat());
        let mut listed = groups(&["list"]).exits(0).json();
        listed[0].as_object_mut().unwrap().remove("id").unwrap();
        assert_eq!(
            listed,
            json!([{"name": "lab", "min": 1, "max": 4, "target": 1}]),
            "{cloud}"
        );

        assert_eq!(
            groups(&["increase", "lab", "1"]).exits(0).json()["target"],
            2
        );
        let shown = eventually("both instances run", || {
            let shown = groups(&["show", "lab"]).exits(0).json();
            shown["instances"]
                .as_array()?
                .iter()
                .all(|instance| instance["state"] == "running")
                .then_some(shown)
        });
        assert_eq!(
            shown["template"]["metadata"]["labels"]["team"], "blue",
            "{cloud}"
        );
        let [first, second] =
            [0, 1].map(|index| shown["instances"][index]["providerId"].as_str().unwrap());

        groups(&["increase", "lab", "3"]).exits(1);
        groups(&["decrease", "lab", "1"]).exits(1);
        groups(&["delete", "lab", "elsewhere://1"]).exits(1);
        groups(&["show", "theirs"]).exits(2);
        let deleted = groups(&["delete", "lab", first, second]).exits(1).json();
        assert_eq!(
            [&deleted[0]["outcome"], &deleted[1]["outcome"]],
            ["deleted", "refused"],
            "{cloud}"
        );
        assert_eq!(groups(&["list"]).json()[0]["target"], 1, "{cloud}");
    }
}

#[test]
fn faults_are_added_listed_and_lifted() {
    let mock = RunningMock::start("aws", WORLD);
    assert_eq!(
        mock.fault(&["add", "access-denied", "call=resize", "id=no writes/1"])
            .exits(0)
            .stdout,
        "no writes/1\n"
    );
    assert!(
        mock.nodelab(&["groups", "increase", "lab", "1"])
            .exits(1)
            .stderr
            .contains("permission-denied")
    );
    assert_eq!(mock.fault(&["list", "--json"]).json()[0]["fired"], 1);
    mock.fault(&["lift", "no writes/1"]).exits(0);
    mock.nodelab(&["groups", "increase", "lab", "1"]).exits(0);

    assert!(
        mock.fault(&["add", "{kind: stockout, group: nope}"])
            .exits(2)
            .stderr
            .contains("no group is called")
    );
    assert!(
        mock.fault(&["add", "stockout", "delay=1s"])
            .exits(2)
            .stderr
            .contains("means nothing")
    );
    mock.fault(&["lift", "unknown"]).exits(2);
    let url = mock.url.clone();
    drop(mock);
    assert!(
        nodelab(&["fault", "list", "--mock", &url])
            .exits(2)
            .stderr
            .contains("no nodelab mock answers")
    );
}

#[test]
fn without_a_cluster_the_cloud_works_and_cluster_api_is_refused() {
    let folder = Folder::new();
    let world = folder.write("world.yaml", WORLD);
    let alone = [
        "mock",
        &world,
        "--no-cluster",
        "--listen=127.0.0.1:0",
        "--json",
    ];
    let mut mock = Background::start(isolated(env!("CARGO_BIN_EXE_nodelab")).args(alone));
    let said = mock.announcement();
    assert!(said["kubeconfig"].is_null(), "{said}");
    let url = said["url"].as_str().unwrap();
    let listed = nodelab(&["groups", "list", "--cloud=aws", "--mock", url, "--json"]);
    assert_eq!(listed.exits(0).json()[0]["target"], 1);
    let refused = nodelab(&[&alone[..], &["--cloud=clusterapi"]].concat()).exits(2);
    assert!(refused.stderr.contains("--no-cluster") || refused.stdout.contains("--no-cluster"));
}

#[test]
fn a_rule_needs_an_id_that_can_lift_it() {
    let mock = RunningMock::start(
        "aws",
        "version: 1\ngroups: [{name: lab, machine: m5.large, max: 3}]",
    );
    for id in ["", ".."] {
        mock.fault(&["add", "stockout", &format!("id={id}")])
            .exits(2);
        mock.fault(&["lift", id]).exits(2);
    }
}

#[test]
fn kubectl_reads_metrics_and_reviews_access_through_the_mocks_port() {
    let Some(bin) = outside_program("NODELAB_CONTROL_PLANE") else {
        return;
    };
    let mock = RunningMock::start("aws", WORLD);
    let home = crate::common::Folder::new();
    let kubectl = |args: &str| {
        let mut command = isolated(bin.join("kubectl"));
        finish(
            command
                .env("HOME", home.root())
                .args(["--kubeconfig", &mock.kubeconfig])
                .args(args.split(' ')),
        )
    };
    assert_eq!(kubectl("auth can-i list nodes").exits(0).stdout, "yes\n");
    kubectl("create deployment web --image=pause").exits(0);
    assert!(
        kubectl("top nodes")
            .exits(0)
            .stdout
            .contains("ec2.internal")
    );
    eventually("the pod has metrics", || {
        kubectl("top pods").stdout.contains("web-").then_some(())
    });
}
