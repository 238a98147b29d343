//! Templates against the mock's Nodes, which come from measured figures and not from the same rules.

use k8s_openapi::{api::core::v1::Node, apimachinery::pkg::api::resource};
use nodelab_mock_cloud::GroupSpec;
use nodelab_provider_api::NodeInfo;
use nodelab_quantity::Quantity;
use serde_json::{Value, json};

use crate::lab::Lab;

const GIB: i64 = 1 << 30;

pub(crate) fn label<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.metadata.labels.as_ref()?.get(key).map(String::as_str)
}

fn units(amount: Option<&resource::Quantity>) -> i64 {
    amount.map_or(0, |amount| amount.0.parse::<Quantity>().unwrap().units())
}

pub(crate) fn capacity(node: &Node, resource: &str) -> i64 {
    units(
        node.status
            .as_ref()
            .unwrap()
            .capacity
            .as_ref()
            .unwrap()
            .get(resource),
    )
}

pub(crate) fn allocatable(node: &Node, resource: &str) -> i64 {
    units(
        node.status
            .as_ref()
            .unwrap()
            .allocatable
            .as_ref()
            .unwrap()
            .get(resource),
    )
}

/// The template of a group with these fields, and its Node in each zone.
async fn predicted_and_real(mut group: Value) -> (NodeInfo, Vec<Node>) {
    group["name"] = "lab".into();
    group["max"] = 1.into();
    let lab = Lab::new([serde_json::from_value::<GroupSpec>(group).unwrap()]).await;
    (
        lab.group().await.template().await.unwrap(),
        lab.mock.model_nodes("lab"),
    )
}

#[tokio::test(start_paused = true)]
async fn images_options_and_accelerators_shape_the_node() {
    let cores = json!({"cpuOptions": {"cores": 8, "threadsPerCore": 1}});
    let windows = json!({"image": "windows"});
    for (machine, options, resource, expected) in [
        ("m5.4xlarge", &cores, "cpu", 8..=8),
        ("m5.large", &windows, "pods", 9..=9),
        (
            "m5.large",
            &windows,
            "vpc.amazonaws.com/PrivateIPv4Address",
            9..=9,
        ),
        (
            "m5.large",
            &json!({"image": "bottlerocket"}),
            "ephemeral-storage",
            16 * GIB..=17 * GIB,
        ),
        (
            "m5.large",
            &json!({}),
            "ephemeral-storage",
            16 * GIB..=17 * GIB,
        ),
        ("g6f.large", &json!({}), "nvidia.com/gpu", 1..=1),
        ("inf2.xlarge", &json!({}), "aws.amazon.com/neuron", 1..=1),
        (
            "trn1.32xlarge",
            &json!({}),
            "aws.amazon.com/neuron",
            16..=16,
        ),
    ] {
        let (template, nodes) =
            predicted_and_real(json!({"machine": machine, "aws": options})).await;
        let [predicted, real] = [&template.node, &nodes[0]].map(|node| allocatable(node, resource));
        assert!(
            expected.contains(&predicted) && predicted <= real,
            "{machine} {resource}: {predicted} of {real}"
        );
        assert_eq!(
            label(&template.node, "kubernetes.io/os"),
            label(&nodes[0], "kubernetes.io/os")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_group_of_several_zones_has_a_kind_of_node_for_each() {
    let (template, nodes) =
        predicted_and_real(json!({"machine": "m5.large", "zones": ["a", "b", "c"]})).await;
    for key in [
        "topology.kubernetes.io/zone",
        "topology.k8s.aws/zone-id",
        "failure-domain.beta.kubernetes.io/zone",
    ] {
        let values = |nodes: &[Node]| {
            Vec::from_iter(
                nodes
                    .iter()
                    .map(|node| label(node, key).unwrap().to_owned()),
            )
        };
        assert_eq!(values(&template.kinds), values(&nodes));
    }
}
