//! Requests in a cloud's own protocol, for what a provider would never send.

use axum::{
    body::{Body, to_bytes},
    http::{Request, header::CONTENT_TYPE},
};
use nodelab::connect::azure::{RESOURCE_GROUP, SUBSCRIPTION};
use nodelab_conformance::{Cloud, CoreContext};
use nodelab_provider_api::{Instance, NodeGroup};
use serde_json::json;

/// The body of the reply, if the cloud took the request.
async fn send(context: &CoreContext, line: (&str, &str), body: String) -> Option<String> {
    let request = Request::builder().method(line.0).uri(line.1);
    let request = request.header(CONTENT_TYPE, "application/json");
    let request = request.body(body.into_bytes().into()).ok()?;
    let client = kube::Client::new(context.mock().router(), "default");
    let (head, body) = client.send(request).await.ok()?.into_parts();
    let body = to_bytes(Body::new(body), usize::MAX).await.ok()?;
    (head.status.is_success()).then(|| String::from_utf8_lossy(&body).into_owned())
}

/// Calls an action of AWS Auto Scaling on one group. `params` is the rest of the query.
pub(crate) async fn auto_scaling(
    context: &CoreContext,
    group: &dyn NodeGroup,
    action: &str,
    params: &str,
) -> Option<String> {
    let name = group.name();
    let uri = format!("/?Version=2011-01-01&Action={action}&AutoScalingGroupName={name}&{params}");
    send(context, ("POST", &uri), String::new()).await
}

/// Suspends AWS's zone rebalancing, or resumes it.
pub(crate) async fn suspend_rebalancing(
    context: &CoreContext,
    group: &dyn NodeGroup,
    suspended: bool,
) -> Option<()> {
    let action = match suspended {
        true => "SuspendProcesses",
        false => "ResumeProcesses",
    };
    let params = "ScalingProcesses.member.1=AZRebalance";
    auto_scaling(context, group, action, params).await.map(drop)
}

/// Protects AWS instances from scale-in, or lifts that.
pub(crate) async fn protect(
    context: &CoreContext,
    group: &dyn NodeGroup,
    instances: &[Instance],
    protected: bool,
) -> Option<()> {
    let names = instances.iter().filter_map(|it| it.cloud_name.as_deref());
    let mut params = format!("ProtectedFromScaleIn={protected}");
    for (number, name) in (1..).zip(names) {
        params += &format!("&InstanceIds.member.{number}={name}");
    }
    if !instances.is_empty() {
        auto_scaling(context, group, "SetInstanceProtection", &params).await?;
    }
    Some(())
}

/// Sets a group's size with no check at all. It does not speak Cluster API.
pub(crate) async fn set_size(
    context: &CoreContext,
    group: &dyn NodeGroup,
    size: u32,
) -> Option<()> {
    let reply = match context.mock().cloud() {
        Cloud::Aws => {
            let params = format!("DesiredCapacity={size}");
            auto_scaling(context, group, "SetDesiredCapacity", &params).await
        }
        Cloud::Azure => {
            let uri = format!(
                "/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}/providers/\
                 Microsoft.Compute/virtualMachineScaleSets/{}?api-version=2024-07-01",
                group.name()
            );
            let body = json!({"sku": {"capacity": size}});
            send(context, ("PATCH", &uri), body.to_string()).await
        }
        Cloud::Gce => {
            let (_, path) = group.id().split_once("/projects/")?;
            let path = path.replace("/instanceGroups/", "/instanceGroupManagers/");
            let uri = format!("/compute/v1/projects/{path}/resize?size={size}");
            send(context, ("POST", &uri), String::new()).await
        }
        _ => None,
    };
    reply.map(drop)
}
