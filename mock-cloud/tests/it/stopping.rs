//! Pods take time to stop.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{Api, DeleteParams, PostParams};
use nodelab_cluster::Cluster;
use nodelab_mock_cloud::{Cloud, GroupSpec, Heartbeats, MockCloud, NodeAgent, Timers};
use nodelab_objects::Decode;
use serde_json::{Value, json};
use tokio::time::sleep;

fn pod(hooks: &[Value], stops_in: Option<&str>) -> Value {
    let mut containers = vec![json!({"name": "main", "image": "a"})];
    containers.extend(
        hooks
            .iter()
            .map(|hook| json!({"name": "side", "image": "a", "lifecycle": {"preStop": hook}})),
    );
    let mut pod = json!({
        "metadata": {"name": "web"},
        "spec": {"containers": containers},
        "status": {"phase": "Running"},
    });
    if let Some(time) = stops_in {
        pod["metadata"]["annotations"][NodeAgent::STOP_ANNOTATION] = time.into();
    }
    pod
}

fn seconds_to_stop(pod: &Value) -> u64 {
    NodeAgent::time_to_stop(&Pod::from_value(pod).unwrap(), &Timers::default()).as_secs()
}

#[test]
fn a_sleep_comes_before_the_annotation_and_the_grace_period_caps_both() {
    let sleeps = |seconds: i64| json!({"sleep": {"seconds": seconds}});
    let runs = |command: &[&str]| json!({"exec": {"command": command}});
    for (hooks, stops_in, seconds) in [
        (vec![], None, 2),
        (vec![], Some("2 scan"), 20),
        (vec![], Some("boot"), 30),
        (vec![], Some("soon"), 2),
        (vec![sleeps(5), sleeps(9)], Some("2 scan"), 9),
        (vec![sleeps(i64::MAX)], None, 30),
        (vec![runs(&["/bin/sleep", "7"])], None, 7),
        (vec![runs(&["sh", "-c", "sleep 8s"])], None, 8),
        (vec![runs(&["sh", "-c", "sleep 8 && quit"])], None, 2),
        (vec![runs(&["sleep", "-1"])], None, 2),
    ] {
        let pod = pod(&hooks, stops_in);
        assert_eq!(seconds_to_stop(&pod), seconds, "{pod}");
    }
    let mut pod = pod(&[], Some("boot"));
    pod["spec"]["terminationGracePeriodSeconds"] = 300.into();
    assert_eq!(seconds_to_stop(&pod), 60);
    pod["status"]["phase"] = "Pending".into();
    assert_eq!(seconds_to_stop(&pod), 0);
}

#[tokio::test(start_paused = true)]
async fn a_deleted_pod_runs_until_it_has_stopped_or_its_grace_is_cut_short() {
    let builder = MockCloud::builder(Cloud::Aws).group(GroupSpec::new("lab").size(1));
    let mock = builder.start().unwrap();
    let cluster = Cluster::embedded();
    let _agent = mock.join(cluster.client(), Heartbeats::Off).await.unwrap();
    let pods = Api::<Pod>::namespaced(cluster.client(), "default");
    let mut web = pod(&[], Some("20s"));
    web["spec"]["nodeName"] = json!(mock.state().groups[0].instances[0].node_name);
    web["status"] = json!({});
    let web = Pod::from_value(&web).unwrap();
    let wait = |millis| sleep(Duration::from_millis(millis));

    // The second deletion shows that the time counts from the first.
    for (second_grace, gone_after) in [(25, 20_000), (10, 10_000)] {
        pods.create(&PostParams::default(), &web).await.unwrap();
        wait(1000).await;
        pods.delete("web", &DeleteParams::default()).await.unwrap();
        wait(5000).await;
        let sooner = DeleteParams::default().grace_period(second_grace);
        pods.delete("web", &sooner).await.unwrap();
        wait(gone_after - 5100).await;
        let status = pods.get("web").await.unwrap().status.unwrap();
        assert_eq!(status.phase.as_deref(), Some("Running"));
        wait(200).await;
        let gone = pods.get("web").await;
        assert!(matches!(gone, Err(kube::Error::Api(status)) if status.code == 404));
    }
}
