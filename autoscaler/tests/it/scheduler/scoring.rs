//! `Scoring` against the real kube-scheduler: the node that it chooses must have our best score.

use fastrand::Rng;
use k8s_openapi::api::core::v1::{Node, Pod, ServiceAccount};
use kube::{Api, ResourceExt};
use nodelab_cluster::Cluster;
use nodelab_scheduling::{NodeShape, PodShape, Scoring, Snapshot};
use serde_json::{Value, from_value, json};

use super::create;
use crate::lab::eventually;

const NODES: usize = 9;
const PODS: usize = 200;
const ZONE: &str = "topology.kubernetes.io/zone";
const HOST: &str = "kubernetes.io/hostname";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

/// The last node has no zone, and the first a soft taint.
fn node(index: usize, random: &mut Rng) -> Value {
    let name = format!("node-{index}");
    let mut labels = json!({HOST: name, "disk": pick(random, &["ssd", "hdd"])});
    if index + 1 < NODES {
        labels[ZONE] = ["a", "b", "c"][index % 3].into();
    }
    let taints =
        Vec::from_iter((index == 0).then(|| json!({"key": "spare", "effect": "PreferNoSchedule"})));
    let resources = json!({"cpu": pick(random, &["8", "16", "32"]), "memory": pick(random, &["32Gi", "64Gi"]), "pods": "110"});
    json!({
        "metadata": {"name": name, "labels": labels}, "spec": {"taints": taints},
        "status": {"capacity": resources, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

fn plain_pod(name: &str, random: &mut Rng) -> Value {
    let requests = match random.u32(..6) {
        0 => json!({}),
        1 => json!({"cpu": "300m"}),
        _ => {
            json!({"cpu": pick(random, &["100m", "500m"]), "memory": pick(random, &["256Mi", "2Gi"])})
        }
    };
    // The nodes have no kubelet, so the control plane taints them as it pleases.
    let mut tolerated = vec![
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
    ];
    tolerated.extend(random.bool().then_some("spare"));
    let tolerations = Vec::from_iter(
        tolerated
            .iter()
            .map(|key| json!({"key": key, "operator": "Exists"})),
    );
    json!({
        "metadata": {"name": name, "labels": {"app": pick(random, &["web", "db", "cache"])}},
        "spec": {"tolerations": tolerations, "containers": [{"name": "main", "image": "pause", "resources": {"requests": requests}}]},
    })
}

/// Gives a pod one soft rule, and says which.
fn add_rule(spec: &mut Value, random: &mut Rng) -> &'static str {
    let selector = json!({"matchLabels": {"app": pick(random, &["web", "db", "cache"])}});
    let key = pick(random, &[ZONE, HOST]);
    let weight = pick(random, &[1, 30, 100]);
    let rule = pick(
        random,
        &["spread", "nodeAffinity", "podAffinity", "podAntiAffinity"],
    );
    match rule {
        "spread" => {
            let skew = pick(random, &[1, 1, 4]);
            let constraint = json!({"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "ScheduleAnyway", "labelSelector": selector});
            spec["topologySpreadConstraints"] = json!([constraint]);
        }
        "nodeAffinity" => {
            let prefer = |weight, key, value| json!({"weight": weight, "preference": {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}});
            spec["affinity"][rule][PREFERRED] = json!([
                prefer(weight, "disk", "ssd"),
                prefer(20, ZONE, pick(random, &["a", "b"]))
            ]);
        }
        _ => {
            let term = json!({"topologyKey": key, "labelSelector": selector});
            spec["affinity"][rule][PREFERRED] =
                json!([{"weight": weight, "podAffinityTerm": term}]);
        }
    }
    rule
}

fn best_nodes(model: &Snapshot, pod: &Value) -> Vec<String> {
    let pod = PodShape::from_pod(&from_value(pod.clone()).unwrap());
    let nodes = Vec::from_iter(
        model
            .nodes()
            .filter(|node| model.fits(&pod, node.name()).is_ok()),
    );
    let scores = Scoring::new(&pod, model).scores(&nodes);
    let best = nodes
        .iter()
        .zip(&scores)
        .filter(|(_, score)| Some(*score) == scores.iter().max());
    best.map(|(node, _)| node.name().to_owned()).collect()
}

#[tokio::test]
async fn soft_rules_are_scored_as_by_kube_scheduler() {
    if nodelab_testing::outside_program("NODELAB_CONTROL_PLANE").is_none() {
        return;
    }
    let cluster = Cluster::local().await.unwrap();
    let client = cluster.client();
    let mut random = Rng::with_seed(1);
    let mut model = Snapshot::new();
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), "default");
    assert!(eventually(async || accounts.get_opt("default").await.unwrap().is_some()).await);
    for index in 0..NODES {
        let node: Node = create(&Api::all(client.clone()), node(index, &mut random)).await;
        model.add_node(NodeShape::from_node(&node));
    }
    let pods = Api::<Pod>::namespaced(client, "default");
    let place = async |pod: Value, model: &mut Snapshot| {
        let pod = create(&pods, pod).await;
        let mut chosen = None;
        let is_placed = eventually(async || {
            chosen = pods
                .get(&pod.name_any())
                .await
                .unwrap()
                .spec
                .unwrap()
                .node_name;
            chosen.is_some()
        });
        assert!(is_placed.await);
        model.add_pod(PodShape::from_pod(&pod), chosen.as_ref().unwrap());
        chosen.unwrap()
    };
    // A pod on the last node shows that the scheduler has seen them all.
    let mut scout = plain_pod("scout", &mut random);
    scout["spec"]["nodeSelector"] = json!({HOST: format!("node-{}", NODES - 1)});
    place(scout, &mut model).await;

    let mut decisive = std::collections::BTreeMap::<_, usize>::new();
    for number in 0..PODS {
        let mut pod = plain_pod(&format!("pod-{number}"), &mut random);
        let without_rules = best_nodes(&model, &pod);
        let rules =
            Vec::from_iter((0..random.u32(..3)).map(|_| add_rule(&mut pod["spec"], &mut random)));
        let best = best_nodes(&model, &pod);
        let chosen = place(pod.clone(), &mut model).await;
        assert!(
            best.contains(&chosen),
            "we say {best:?}, the scheduler {chosen}:\n{pod}"
        );
        if let ([rule], false) = (&rules[..], without_rules.contains(&chosen)) {
            *decisive.entry(*rule).or_default() += 1;
        }
    }
    println!("agreed on {PODS} pods; one rule alone changed the node: {decisive:?}");
    assert_eq!(decisive.len(), 4, "some rule never mattered");
}
