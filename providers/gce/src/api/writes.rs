//! The requests that change a group, and what is done when a reply is lost.

use google_cloud_compute_v1::model::{
    self, InstanceGroupManagerResizeRequest as ResizeRequest, Operation, PerInstanceConfig,
};
use google_cloud_gax::Result as SdkResult;
use nodelab_provider_api::{Applied, Result};

use super::{Api, on_group};
use crate::{
    errors,
    links::{GroupRef, Location},
};

/// A write to a group.
#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    Resize(u32),
    /// Instances by name.
    Create(&'a [String]),
    /// Instances by URL.
    Delete(&'a [String]),
    Recreate(&'a str),
    /// A resize request, and the names of its instances.
    Request(&'a str, &'a [String]),
    CancelRequest(&'a str),
    DeleteRequest(&'a str),
}

impl Api {
    /// Sends a write, and again under the same request id if its reply is lost. After any other
    /// error the group must be read again first.
    pub(crate) async fn write(&self, group: &GroupRef, change: Change<'_>) -> Result<Operation> {
        let id = uuid::Builder::from_random_bytes(self.calls.random_id().to_be_bytes())
            .into_uuid()
            .to_string();
        let operation = change.operation();
        let attempt = || async {
            let sent = Box::pin(self.send(group, change, &id)).await;
            sent.map_err(|error| errors::from_sdk(operation, &error))
        };
        let outcome = match self.calls.write(operation, attempt).await {
            // An absolute size that did not land the first time is too old to send again.
            Err(error)
                if error.applied() == Applied::Unknown && !matches!(change, Change::Resize(_)) =>
            {
                let again = self.calls.idempotent_write(operation, attempt).await;
                again.map_err(|error| error.with_applied(Applied::Unknown))
            }
            outcome => outcome,
        };
        match outcome {
            // Reads of the group show a write that landed, but not one that is stuck.
            Err(error) if error.applied() == Applied::Unknown => {
                let mut open = self.open_operations(group).await.into_iter().flatten();
                open.find(|operation| operation.client_operation_id.as_ref() == Some(&id))
                    .ok_or(error)
            }
            outcome => outcome,
        }
    }

    async fn send(&self, group: &GroupRef, change: Change<'_>, id: &str) -> SdkResult<Operation> {
        let configs = |names: &[String]| -> Vec<_> {
            names
                .iter()
                .map(|name| PerInstanceConfig::new().set_name(name))
                .collect()
        };
        macro_rules! on_requests {
            ($method:ident) => {
                (self
                    .clients
                    .resize_requests
                    .$method()
                    .set_project(&group.project))
                .set_zone(group.location.name())
                .set_instance_group_manager(&group.name)
                .set_request_id(id)
            };
        }
        macro_rules! with_body {
            ($method:ident, $zonal:ident | $regional:ident, $($fill:tt)*) => {
                match &group.location {
                    Location::Zone(zone) => with_body!(@send self.clients.zonal.$method().set_zone(zone), model::$zonal::new()$($fill)*),
                    Location::Region(region) => with_body!(@send self.clients.regional.$method().set_region(region), model::$regional::new()$($fill)*),
                }
            };
            (@send $request:expr, $body:expr) => {
                ($request.set_project(&group.project).set_instance_group_manager(&group.name))
                    .set_request_id(id)
                    .set_body($body)
                    .send()
                    .await
            };
        }
        match change {
            Change::Resize(size) => on_group!(self, group, resize, |request| {
                let size = i32::try_from(size).unwrap_or(i32::MAX);
                request.set_size(size).set_request_id(id).send().await
            }),
            Change::Create(names) => with_body!(
                create_instances,
                InstanceGroupManagersCreateInstancesRequest | RegionInstanceGroupManagersCreateInstancesRequest,
                .set_instances(configs(names))
            ),
            // An instance that has just gone must not keep the others from going.
            Change::Delete(urls) => with_body!(
                delete_instances,
                InstanceGroupManagersDeleteInstancesRequest | RegionInstanceGroupManagersDeleteInstancesRequest,
                .set_instances(urls).set_skip_instances_on_validation_error(true)
            ),
            Change::Recreate(url) => with_body!(
                recreate_instances,
                InstanceGroupManagersRecreateInstancesRequest | RegionInstanceGroupManagersRecreateRequest,
                .set_instances([url])
            ),
            Change::Request(name, names) => {
                let body = ResizeRequest::new()
                    .set_name(name)
                    .set_instances(configs(names));
                on_requests!(insert).set_body(body).send().await
            }
            Change::CancelRequest(name) => {
                on_requests!(cancel).set_resize_request(name).send().await
            }
            Change::DeleteRequest(name) => {
                on_requests!(delete).set_resize_request(name).send().await
            }
        }
    }
}

impl Change<'_> {
    fn operation(self) -> &'static str {
        match self {
            Self::Resize(_) => "instanceGroupManagers.resize",
            Self::Create(_) => "instanceGroupManagers.createInstances",
            Self::Delete(_) => "instanceGroupManagers.deleteInstances",
            Self::Recreate(_) => "instanceGroupManagers.recreateInstances",
            Self::Request(..) => "instanceGroupManagerResizeRequests.insert",
            Self::CancelRequest(_) => "instanceGroupManagerResizeRequests.cancel",
            Self::DeleteRequest(_) => "instanceGroupManagerResizeRequests.delete",
        }
    }
}
