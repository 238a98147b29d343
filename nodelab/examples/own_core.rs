//! A toy autoscaler, and the test that runs the core suite against it.
//!
//! The toy is too simple for a real cluster. It ends a node without looking again for a pod that
//! has just landed there, and never gives up on an instance. docs/duties.md says what is missing.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, Pod};
use kube::{
    ResourceExt,
    api::{Api, ListParams, Patch, PatchParams},
};
use nodelab_conformance::{Core, CoreContext, CoreError, Report, Suite, async_trait};
use nodelab_provider_api::{InstanceId, NodeGroup};
use nodelab_scheduling::{NodeShape, PodShape, Snapshot};
use tokio::time::Instant;

/// Adds one node at a time for pods that would fit, and removes nodes that have stayed empty.
struct Toy;

#[async_trait]
impl Core for Toy {
    fn name(&self) -> &str {
        "toy"
    }

    async fn run(&self, context: CoreContext) -> Result<(), CoreError> {
        let provider = nodelab::connect::to_mock(context.mock(), context.tuning()).await?;
        let mut empty_since = BTreeMap::new();
        loop {
            tokio::time::sleep(context.timers().scan).await;
            provider.refresh().await?;
            for group in provider.node_groups().await?.groups {
                scale(&*group, &context, &mut empty_since).await?;
            }
        }
    }
}

async fn scale(
    group: &dyn NodeGroup,
    context: &CoreContext,
    empty_since: &mut BTreeMap<String, Instant>,
) -> Result<(), CoreError> {
    let everything = ListParams::default();
    let node_api = Api::<Node>::all(context.client());
    let pods = Api::<Pod>::all(context.client()).list(&everything).await?;
    let pods: Vec<_> = pods.iter().map(PodShape::from_pod).collect();
    let instances = group.instances().await?;
    let target = group.target_size().await?;
    let mut nodes = node_api.list(&everything).await?.items;
    nodes.retain(|node| instances.iter().any(|instance| instance.may_be(node)));
    for name in nodes.iter().map(Node::name_any) {
        if pods
            .iter()
            .any(|pod| pod.node_name() == Some(name.as_str()))
        {
            empty_since.remove(&name);
        } else {
            empty_since.entry(name).or_insert_with(Instant::now);
        }
    }
    if nodes.len() != target as usize {
        return Ok(()); // A node is on its way in or out.
    }

    let mut new_node = Snapshot::new();
    new_node.add_node(NodeShape::from_node(&group.template().await?.node).named("new"));
    if pods
        .iter()
        .any(|pod| pod.node_name().is_none() && new_node.fits(pod, "new").is_ok())
    {
        if target < group.bounds().max {
            group.increase(1).await?;
        }
        return Ok(());
    }

    let is_unneeded = |node: &&Node| {
        let since = empty_since.get(&node.name_any());
        since.is_some_and(|since| since.elapsed() >= context.timers().unneeded)
    };
    if let Some(node) = nodes.iter().find(is_unneeded)
        && target > group.bounds().min
    {
        let cordon = Patch::Merge(serde_json::json!({"spec": {"unschedulable": true}}));
        let name = node.name_any();
        node_api
            .patch(&name, &PatchParams::default(), &cordon)
            .await?;
        group.delete(InstanceId::of_node(node).as_slice()).await?;
    }
    Ok(())
}

fn check(scenarios: &str) -> Report {
    Suite::new(Toy)
        .only(scenarios)
        .expect("such scenarios exist")
        .run()
}

fn main() {
    println!("{}", check("*"));
}

#[test]
fn it_copes_with_a_healthy_cloud_and_not_with_an_instance_that_never_joins() {
    check("{grow-and-shrink,slow-boot}").assert_passed();
    assert_eq!(
        check("registration-timeout").verdict(),
        nodelab_conformance::Verdict::Fail
    );
}
