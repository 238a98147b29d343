//! An API server that fails, and watches that lag.

use std::sync::{Arc, Mutex};

use http::{Request, Response};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, client::Body};
use serde_json::json;

use crate::{
    fake::Fault,
    lab::{Lab, Replica, asking, large, minutes, seconds},
    removal::underused,
};

/// The way from a replica to the API server.
#[derive(Clone, Default)]
struct Link(Arc<Mutex<Troubles>>);

#[derive(Default)]
struct Troubles {
    /// A request fails if its method and URI, such as `GET /api/v1/pods`, hold all these words.
    failing: Option<&'static [&'static str]>,
    /// Whether new watches of pods stay open and show nothing.
    hides_pods: bool,
}

impl Link {
    fn start(&self, lab: &Lab, flags: &[&str]) -> Replica {
        let link = self.clone();
        let server = lab.cluster.client();
        let send = move |request| link.clone().send(server.clone(), request);
        lab.start_with(
            Client::new(tower::service_fn(send), "default"),
            "one",
            flags,
        )
    }

    async fn send(
        self,
        server: Client,
        mut request: Request<Body>,
    ) -> kube::Result<Response<Body>> {
        let line = format!("{} {}", request.method(), request.uri());
        let holds = |words: &[&str]| words.iter().all(|word| line.contains(word));
        if self.0.lock().unwrap().failing.is_some_and(holds) {
            return Ok(Response::builder().status(503).body(Body::empty()).unwrap());
        }
        if self.0.lock().unwrap().hides_pods && holds(&["/pods?", "watch=true"]) {
            let uri = format!("{}&labelSelector=nothing", request.uri());
            *request.uri_mut() = uri.parse().unwrap();
        }
        server.send(request).await
    }

    fn fail(&self, words: &'static [&'static str]) {
        self.0.lock().unwrap().failing = Some(words);
    }

    fn mend(&self) {
        self.0.lock().unwrap().failing = None;
    }

    fn hiding_pods() -> Self {
        let link = Self::default();
        link.0.lock().unwrap().hides_pods = true;
        link
    }
}

#[tokio::test(start_paused = true)]
async fn a_pod_whose_deletion_a_watch_hides_gets_no_node() {
    for (replicas, launched) in [(1, 1), (0, 0)] {
        let lab = Lab::new(&[("a", (0, 0, 9))]);
        lab.deploy("web", 1, large()).await;
        seconds(1).await;
        let _core = Link::hiding_pods().start(&lab, &["--new-pod-scale-up-delay=1m"]);
        seconds(30).await;
        lab.scale("web", replicas).await;
        minutes(3).await;
        assert_eq!(lab.launched(), [launched]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_whose_pod_a_watch_hides_is_not_closed() {
    let lab = Lab::new(&[("a", (0, 1, 9))]);
    let _core = Link::hiding_pods().start(&lab, &[]);
    minutes(5).await;
    lab.deploy("web", 1, large()).await;
    minutes(10).await;
    assert_eq!(lab.events("ScaleDownFailed").await, [""; 0]);
    assert_eq!((lab.sizes(), lab.closed_nodes().await), (vec![1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_nodes_wait_starts_again_after_a_time_when_its_pods_were_unseen() {
    let lab = Lab::new(&[("a", (0, 1, 9))]);
    let link = Link::default();
    let _core = link.start(&lab, &[]);
    minutes(1).await;
    // The open watch ends within five minutes, and no other takes its place.
    link.fail(&["GET", "/pods"]);
    minutes(8).await;
    link.mend();
    minutes(9).await;
    assert_eq!(lab.sizes(), [1]);
    minutes(3).await;
    assert_eq!(lab.sizes(), [0]);
}

#[tokio::test(start_paused = true)]
async fn a_drain_outlasts_a_short_outage() {
    let lab = underused().await;
    let link = Link::default();
    let _core = link.start(&lab, &[]);
    lab.until_tainted().await;
    link.fail(&["GET", "/pods", "nodeName"]);
    minutes(1).await;
    assert_eq!(lab.sizes(), [2]);
    link.mend();
    minutes(1).await;
    assert_eq!(lab.events("ScaleDownFailed").await, [""; 0]);
    assert_eq!((lab.sizes(), lab.pending().await), (vec![1], 0));
}

#[tokio::test(start_paused = true)]
async fn drains_that_keep_failing_become_rare() {
    let lab = Lab::new(&[("a", (1, 1, 9)), ("b", (0, 1, 9))]);
    let link = Link::default();
    seconds(1).await;
    lab.patch_node("a-0", json!({"spec": {"unschedulable": true}}))
        .await;
    lab.deploy("web", 1, asking(json!({"cpu": "400m"}))).await;
    seconds(10).await;
    lab.patch_node("a-0", json!({"spec": {"unschedulable": null}}))
        .await;
    link.fail(&["/eviction"]);
    let _core = link.start(&lab, &[]);
    let mut began = Vec::new();
    let mut was_closed = false;
    for minute in 0..240 {
        minutes(1).await;
        let is_closed = !lab.closed_nodes().await.is_empty();
        began.extend((is_closed && !was_closed).then_some(minute));
        was_closed = is_closed;
    }
    assert_eq!(began.len(), 3, "{began:?}");
    link.mend();
    minutes(240).await;
    assert_eq!(lab.sizes(), [1, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_node_is_opened_again_once_nodes_can_be_written() {
    let lab = Lab::new(&[("a", (0, 1, 9))]);
    let link = Link::default();
    let _core = link.start(&lab, &[]);
    let mut spec = asking(json!({}));
    let name = lab.until_tainted().await;
    spec["nodeName"] = name.clone().into();
    link.fail(&["PATCH", "/nodes/"]);
    lab.create::<Pod>(json!({"metadata": {"name": "debug"}, "spec": spec}))
        .await;
    minutes(1).await;
    assert_eq!(lab.closed_nodes().await, [name]);
    link.mend();
    seconds(15).await;
    assert_eq!((lab.sizes(), lab.closed_nodes().await), (vec![1], vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_new_leader_waits_for_a_journal_that_it_cannot_read_at_once() {
    let lab = Lab::new(&[("a", (0, 0, 9))]);
    let link = Link::default();
    lab.fault(0, Fault::LostReply);
    lab.deploy("web", 1, large()).await;
    let core = lab.start(&["--leader-elect=false"]);
    while lab.launched() == [0] {
        seconds(1).await;
    }
    drop(core);
    link.fail(&["GET", "/configmaps/"]);
    let _core = link.start(&lab, &["--leader-elect=false"]);
    seconds(15).await;
    link.mend();
    minutes(3).await;
    assert_eq!((lab.launched(), lab.pending().await), (vec![1], 0));
}
