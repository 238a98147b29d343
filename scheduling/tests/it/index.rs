//! A snapshot's index gives the same answers as a look at every pod, after any series of changes.

use nodelab_scheduling::{NodeShape, NodeState, PodShape, Snapshot};
use proptest::prelude::*;
use serde_json::{from_value, json};

const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";
const RULES: u8 = 7;

/// Zone 3 stands for none.
fn node(number: u8, zone: u8) -> NodeShape {
    let name = format!("node-{number}");
    let mut labels = json!({HOST: name, "parity": (number % 2).to_string()});
    if zone < 3 {
        labels[ZONE] = zone.to_string().into();
    }
    let node = json!({"metadata": {"name": name, "labels": labels}, "status": {"allocatable": {"pods": "99"}}});
    NodeShape::from_node(&from_value(node).unwrap())
}

/// A pod of one of two apps, with a rule about the pods of app 0.
fn pod(app: u8, rule: u8) -> PodShape {
    let selector = json!({"matchLabels": {"app": "0"}});
    let spread = |key| json!([{"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]);
    let terms = |key| json!({"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": key, "labelSelector": selector}]});
    let mut spec = match rule {
        0 => json!({}),
        1 => json!({"topologySpreadConstraints": spread(ZONE)}),
        2 => json!({"topologySpreadConstraints": spread(HOST)}),
        3 => json!({"topologySpreadConstraints": spread(ZONE), "nodeSelector": {"parity": "0"}}),
        4 => json!({"affinity": {"podAntiAffinity": terms(HOST)}}),
        5 => json!({"affinity": {"podAntiAffinity": terms(ZONE)}}),
        _ => json!({"affinity": {"podAffinity": terms(ZONE)}}),
    };
    spec["containers"] = json!([{"name": "main"}]);
    let metadata = json!({"name": format!("pod-{app}-{rule}"), "labels": {"app": app.to_string()}});
    PodShape::from_pod(&from_value(json!({"metadata": metadata, "spec": spec})).unwrap())
}

proptest! {
    #[test]
    fn preparing_from_the_index_equals_observing_every_node(
        changes in prop::collection::vec((0..8u8, 0..5u8, 0..4u8, 0..2u8, 0..RULES), 0..40),
    ) {
        let mut cluster = Snapshot::new();
        for (change, number, zone, app, rule) in changes {
            let node = node(number, zone);
            let name = node.name.clone();
            let pod = pod(app, rule);
            match change {
                0 | 1 => cluster.add_node(node),
                2 => cluster.insert(NodeState::new(node, [pod])),
                3 => {
                    cluster.remove_node(&name);
                }
                4 => {
                    let first = cluster.node(&name).and_then(|node| node.pods().first().cloned());
                    cluster.remove_pod("default", first.unwrap_or(pod).name(), &name);
                }
                _ => {
                    cluster.add_pod(pod, &name);
                }
            }
        }
        for pod in (0..2 * RULES).map(|both| pod(both % 2, both / 2)) {
            let indexed = cluster.prepare(&pod);
            let mut observed = Snapshot::new().prepare(&pod);
            for node in cluster.nodes() {
                observed.observe_node(node);
            }
            let mut first = cluster.clone();
let mut rest = cluster.without_nodes();
for node in cluster.nodes().skip(2).filter_map(|node| first.remove_node(node.name())) { rest.insert(node); }
let mut in_two_parts = first.prepare(&pod);
rest.report_to(&mut in_two_parts);
for node in cluster.nodes() {
prop_assert_eq!(in_two_parts.fits(node), indexed.fits(node));
let afresh = NodeState::new(node.shape().clone(), node.pods().to_vec());
                prop_assert_eq!(indexed.fits(node), observed.fits(&afresh));
            }
        }
    }
}
