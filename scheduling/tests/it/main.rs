//! The predicates, case by case. The autoscaler's tests compare them with the real scheduler.
#![allow(clippy::unwrap_used)]

mod index;

use nodelab_scheduling::{NodeShape, PodClasses, PodShape, Snapshot, runs_on};
use serde_json::{Value, from_value, json};

fn node(name: &str, zone: &str, spec: Value) -> NodeShape {
    let node = json!({
        "metadata": {"name": name, "labels": {"zone": zone, "generation": "5"}},
        "spec": spec,
        "status": {"allocatable": {"cpu": "2", "memory": "8Gi", "pods": "3"}},
    });
    NodeShape::from_node(&from_value(node).unwrap())
}

fn pod(name: &str, mut spec: Value) -> PodShape {
    if spec.get("containers").is_none() {
        spec["containers"] = json!([{"name": "main"}]);
    }
    let pod = json!({"metadata": {"name": name, "labels": {"app": "web"}}, "spec": spec});
    PodShape::from_pod(&from_value(pod).unwrap())
}

fn asking(requests: Value) -> Value {
    json!({"name": "main", "resources": {"requests": requests}})
}

/// Nodes `a` and `b`, in zones of the same names.
fn two_zones() -> Snapshot {
    let mut cluster = Snapshot::new();
    cluster.add_node(node("a", "a", json!({})));
    cluster.add_node(node("b", "b", json!({})));
    cluster
}

fn why(cluster: &Snapshot, pod: &PodShape, node: &str) -> String {
    let verdict = cluster.fits(pod, node);
    assert_eq!(
        verdict.is_ok(),
        cluster.prepare(pod).admits(cluster.node(node).unwrap())
    );
    verdict.map_or_else(|misfit| misfit.to_string(), |()| "fits".to_owned())
}

#[test]
fn init_containers_run_beside_earlier_sidecars_only() {
    let mut sidecar = asking(json!({"cpu": "200m"}));
    sidecar["restartPolicy"] = json!("Always");
    let cpu = |init: Value| {
        let containers = [asking(json!({"cpu": "100m"}))];
        let spec =
            json!({"initContainers": init, "containers": containers, "overhead": {"cpu": "10m"}});
        pod("p", spec).requests().cpu_millis()
    };
    assert_eq!(cpu(json!([sidecar, asking(json!({"cpu": "1"}))])), 1210);
    assert_eq!(cpu(json!([asking(json!({"cpu": "1"})), sidecar])), 1010);
    assert_eq!(cpu(json!([sidecar])), 310);
}

#[test]
fn limits_and_pod_level_resources_become_requests() {
    let shape = pod(
        "p",
        json!({
            "resources": {"requests": {"cpu": "1"}},
            "containers": [{"name": "main", "resources": {"requests": {"cpu": "100m"}, "limits": {"cpu": "2", "memory": "1Gi"}}}],
        }),
    );
    assert_eq!(shape.requests().to_string(), "cpu 1, memory 1Gi, pods 1");
}

#[test]
fn a_misfit_names_what_binds() {
    let mut cluster = two_zones();
    cluster.add_node(node(
        "c",
        "a",
        json!({"taints": [{"key": "k", "value": "v", "effect": "NoExecute"}]}),
    ));
    cluster.add_node(node("d", "a", json!({"unschedulable": true})));
    let terms = json!([
        {"matchExpressions": [{"key": "generation", "operator": "Gt", "values": ["5"]}]},
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]},
    ]);
    let affinity = json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}});
    for (spec, node, expected) in [
        (
            json!({"nodeSelector": {"disk": "ssd"}}),
            "a",
            "missing label disk=ssd",
        ),
        (json!({}), "c", "untolerated taint k=v:NoExecute"),
        (
            json!({"tolerations": [{"key": "k", "operator": "Exists"}]}),
            "c",
            "fits",
        ),
        (json!({}), "d", "the node is cordoned"),
        (json!({"nodeName": "b"}), "a", "the pod is bound to node b"),
        (
            affinity.clone(),
            "a",
            "node affinity needs generation>5 or metadata.name=b",
        ),
        (affinity, "b", "fits"),
        (
            json!({"containers": [asking(json!({"memory": "9Gi"}))]}),
            "a",
            "insufficient memory: needs 9Gi, 8Gi of 8Gi is free",
        ),
        (
            json!({"containers": [asking(json!({"nvidia.com/gpu": "1"}))]}),
            "a",
            "insufficient nvidia.com/gpu: needs 1, 0 of 0 is free",
        ),
    ] {
        assert_eq!(why(&cluster, &pod("p", spec), node), expected);
    }
    assert!(
        cluster
            .fits(
                &pod("p", json!({"containers": [asking(json!({"cpu": "lots"}))]})),
                "a"
            )
            .is_err()
    );
}

#[test]
fn a_fork_leaves_its_origin_alone() {
    let cluster = two_zones();
    let mut fork = cluster.clone();
    let replica = pod("p", json!({}));
    for name in ["1", "2", "3"] {
        assert!(fork.add_pod(replica.named(name), "a"));
    }
    assert_eq!(
        why(&fork, &replica, "a"),
        "insufficient pods: needs 1, 0 of 3 is free"
    );
    assert_eq!(why(&cluster, &replica, "a"), "fits");
    assert!(fork.remove_pod("default", "2", "a").is_some());
    assert_eq!(why(&fork, &replica, "a"), "fits");
}

#[test]
fn host_ports_clash_unless_their_addresses_differ() {
    let on = |ip| {
        pod(
            "p",
            json!({"containers": [{"name": "main", "ports": [{"containerPort": 1, "hostPort": 80, "hostIP": ip}]}]}),
        )
    };
    let mut cluster = two_zones();
    cluster.add_pod(on("10.0.0.1"), "a");
    assert_eq!(why(&cluster, &on("10.0.0.2"), "a"), "fits");
    assert_eq!(
        why(&cluster, &on("0.0.0.0"), "a"),
        "host port 80/TCP is taken"
    );
}

fn with_term(kind: &str) -> PodShape {
    let term = json!({"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}});
    pod(
        "ruled",
        json!({"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}),
    )
}

#[test]
fn a_copy_of_a_prepared_pod_keeps_what_it_knew_and_learns_alone() {
    let plain = pod("plain", json!({}));
    let mut cluster = two_zones();
    cluster.add_pod(plain.clone(), "a");
    let [a, b] = ["a", "b"].map(|name| cluster.node(name).unwrap());
    let original = cluster.prepare(&with_term("podAntiAffinity"));
    let mut copy = original.clone();
    copy.observe_pod(&plain, b.shape());
    assert_eq!([original.admits(a), original.admits(b)], [false, true]);
    assert_eq!([copy.admits(a), copy.admits(b)], [false, false]);
}

#[test]
fn anti_affinity_works_in_both_directions() {
    let plain = pod("plain", json!({}));
    let ruled = with_term("podAntiAffinity");
    let mut cluster = two_zones();
    cluster.add_pod(plain.clone(), "a");
    cluster.add_pod(ruled.clone(), "b");
    assert_eq!(
        why(&cluster, &ruled, "a"),
        "pod anti-affinity avoids default/plain in the same zone"
    );
    assert_eq!(
        why(&cluster, &plain, "b"),
        "the anti-affinity of default/ruled forbids the same zone"
    );
    assert_eq!(why(&cluster, &plain, "a"), "fits");
}

#[test]
fn only_the_first_of_a_self_attracting_set_goes_anywhere() {
    let mut cluster = two_zones();
    let ruled = with_term("podAffinity");
    assert_eq!(why(&cluster, &ruled, "b"), "fits");
    cluster.add_pod(ruled.named("first"), "a");
    assert_eq!(
        why(&cluster, &ruled, "b"),
        "pod affinity needs a pod matching app=web in the same zone"
    );
}

#[test]
fn spread_follows_observed_pods_and_min_domains() {
    let spread = |min_domains| {
        pod(
            "p",
            json!({"topologySpreadConstraints": [{
                "topologyKey": "zone", "maxSkew": 1, "minDomains": min_domains,
                "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {"matchLabels": {"app": "web"}},
            }]}),
        )
    };
    let cluster = two_zones();
    let a = cluster.node("a").unwrap();
    let b = cluster.node("b").unwrap();
    for (min_domains, fits_when_even) in [(2, true), (3, false)] {
        let replica = spread(min_domains);
        let mut prepared = cluster.prepare(&replica);
        prepared.observe_pod(&replica, a.shape());
        assert_eq!(
            prepared.fits(a).unwrap_err().to_string(),
            "zone=a would have a skew of 2, above 1"
        );
        prepared.observe_pod(&replica, b.shape());
        assert_eq!(prepared.admits(a), fits_when_even);
    }
}

#[test]
fn a_claim_ties_a_pod_to_its_class_topology() {
    let mut cluster = two_zones();
    let user = pod(
        "p",
        json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]}),
    );
    assert_eq!(why(&cluster, &user, "a"), "claim data does not exist");
    let claim = json!({"metadata": {"name": "data"}, "spec": {"storageClassName": "zonal"}});
    cluster.volumes_mut().add_claim(&from_value(claim).unwrap());
    assert_eq!(why(&cluster, &user, "a"), "claim data is not bound yet");
    let class = json!({
        "metadata": {"name": "zonal"}, "provisioner": "disks", "volumeBindingMode": "WaitForFirstConsumer",
        "allowedTopologies": [{"matchLabelExpressions": [{"key": "zone", "values": ["b"]}]}],
    });
    cluster.volumes_mut().add_class(&from_value(class).unwrap());
    assert_eq!(
        why(&cluster, &user, "a"),
        "the volume of claim data needs zone=b"
    );
    assert_eq!(why(&cluster, &user, "b"), "fits");
}

#[test]
fn daemons_tolerate_node_conditions_but_not_other_taints() {
    let tainted = |key| {
        node(
            "a",
            "a",
            json!({"taints": [{"key": key, "effect": "NoSchedule"}]}),
        )
    };
    let daemon = pod("d", json!({}));
    let on_host = pod("d", json!({"hostNetwork": true}));
    assert!(runs_on(
        &daemon,
        &tainted("node.kubernetes.io/unschedulable")
    ));
    assert!(!runs_on(&daemon, &tainted("dedicated")));
    assert!(!runs_on(
        &daemon,
        &tainted("node.kubernetes.io/network-unavailable")
    ));
    assert!(runs_on(
        &on_host,
        &tainted("node.kubernetes.io/network-unavailable")
    ));
}

#[test]
fn replicas_share_a_class_wherever_they_run() {
    let mut classes = PodClasses::default();
    let one = classes.share(pod("one", json!({"nodeName": "a"})));
    let two = classes.share(pod("two", json!({})));
    assert!(std::ptr::eq(one.labels(), two.labels()));
    assert_ne!(one.class(), pod("three", json!({"priority": 1})).class());
}
