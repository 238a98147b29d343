//! Gives a cluster the kinds that go with NodePools, and fits a scenario's own to the run.

use std::{sync::LazyLock, time::Duration};

use futures::future::BoxFuture;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, PostParams},
};
use nodelab_input::{Source, Timers};
use nodelab_mock_cloud::MockCloud;
use nodelab_workloads::Pace;
use serde_json::{Value, json};

use super::readiness::condition;
use crate::scenario::node_pool::{self, CLASS_KIND, KIND};

const PAUSE: Duration = Duration::from_millis(100);
const LOOKS: u32 = 600;
/// The annotation on a node class that keeps the mock from creating what the class selects.
const UNFURNISHED: &str = "nodelab.dev/unfurnished";

pub(super) static DEFINITIONS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let source = Source::new("definitions.yaml", include_str!("definitions.yaml"));
    source.parse().expect("every run with NodePools reads them")
});

/// Adds Karpenter's NodePool and EC2NodeClass kinds, with their defaults and otherwise open schemas,
/// and returns once they are served.
pub fn define_node_pools(client: &Client) -> BoxFuture<'_, Result<(), kube::Error>> {
    Box::pin(async move {
        for definition in DEFINITIONS.iter() {
            define(client, definition).await?;
        }
        Ok(())
    })
}

/// Creates a CustomResourceDefinition that the cluster lacks, and waits until its kind is served.
pub(super) async fn define(client: &Client, definition: &Value) -> Result<(), kube::Error> {
    let definition = serde_json::from_value(definition.clone()).map_err(kube::Error::SerdeError)?;
    let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind));
    let mut stored = match api.create(&PostParams::default(), &definition).await {
        Err(kube::Error::Api(status)) if status.code == 409 => return Ok(()),
        created => created?,
    };
    for _ in 0..LOOKS {
        if condition(&stored, "Established").is_some_and(|it| it["status"] == "True") {
            break;
        }
        tokio::time::sleep(PAUSE).await;
        stored = api
            .get(stored.metadata.name.as_deref().unwrap_or_default())
            .await?;
    }
    Ok(())
}

/// Gives the cloud the subnets and security groups that a node class selects.
pub(super) fn furnish(mock: &MockCloud, object: &Value) {
    if object["kind"] == CLASS_KIND && object["metadata"]["annotations"][UNFURNISHED] != "true" {
        mock.with_world(|world| world.furnish_for(&object["spec"]));
    }
}

/// The user data of node classes, cut at each character that a log may write in another way.
pub(super) fn user_data<'a>(
    objects: impl Iterator<Item = &'a Value>,
) -> impl Iterator<Item = String> {
    let texts = objects.filter_map(|object| object["spec"]["userData"].as_str());
    let parts =
        texts.flat_map(|text| text.split(|c: char| c.is_control() || "\"\\<>&".contains(c)));
    parts.map(|part| part.trim().to_owned())
}

/// Fills in what a NodePool may leave out, and shrinks its times to the run's pace.
pub(super) fn adapt(object: &mut Value, timers: &Timers, pace: Pace) {
    if object["kind"] != KIND {
        return;
    }
    let class = &mut object["spec"]["template"]["spec"]["nodeClassRef"];
    if class.is_null() {
        *class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    }
    let wait = &mut object["spec"]["disruption"]["consolidateAfter"];
    if wait.is_null() {
        *wait = in_seconds(timers.unneeded);
    } else {
        shrink(wait, pace);
    }
    if let Some(life) = object.pointer_mut("/spec/template/spec/expireAfter") {
        shrink(life, pace);
    }
}

fn shrink(written: &mut Value, pace: Pace) {
    if let Some(Ok(Some(time))) = written.as_str().map(node_pool::length) {
        let seconds = time.resolve(&Timers::default()).as_secs();
        *written = in_seconds(pace.seconds(seconds.try_into().unwrap_or(u32::MAX)));
    }
}

/// Formats a time in whole seconds, since a NodePool takes nothing finer.
fn in_seconds(time: Duration) -> Value {
    format!("{}s", time.as_secs_f64().ceil()).into()
}
