//! The calls to Microsoft.Compute. Each goes by the name of the permission that it needs.

use azure_core::http::{Method, Request};
use nodelab_provider_api::{Error, ErrorKind, Result};
use serde_json::{Value, json};
use url::Url;

use super::{
    Client, Pages, Reply, errors,
    model::{ScaleSet, Sku, Vm},
};

const VERSION: &str = "2024-11-01";
const SKU_VERSION: &str = "2021-07-01";
const SETS: &str = "virtualMachineScaleSets";
const VMS: &str = "virtualMachines";

/// Where to ask how a write is getting on.
#[derive(Clone, PartialEq)]
pub(crate) struct Operation {
    url: Url,
    /// `Azure-AsyncOperation` answers with a status document, `Location` with a status code.
    has_document: bool,
}

pub(crate) enum Progress {
    Running,
    Succeeded,
    Failed(Error),
}

/// A way to get a working VM in the same place.
#[derive(Clone, Copy)]
pub(crate) enum Revival {
    Reimage,
    Start,
}

impl Client {
    pub(crate) async fn scale_sets(&self, earlier: &Pages<ScaleSet>) -> Result<Pages<ScaleSet>> {
        self.list("virtualMachineScaleSets/read", self.url(&[SETS]), earlier)
            .await
    }

    pub(crate) async fn scale_set(&self, name: &str) -> Result<ScaleSet> {
        let request = Request::new(self.url(&[SETS, name]), Method::Get);
        let fetch = || async {
            let reply = self.send(&request).await?;
            let mut set: ScaleSet = reply.json()?;
            set.etag = set.etag.or_else(|| reply.header("etag").map(str::to_owned));
            Ok(set)
        };
        self.calls.read("virtualMachineScaleSets/read", fetch).await
    }

    pub(crate) async fn vms(&self, set: &ScaleSet, earlier: &Pages<Vm>) -> Result<Pages<Vm>> {
        let (operation, mut url) = if set.is_flexible {
            let mut url = self.url(&[VMS]);
            let filter = format!("'virtualMachineScaleSet/id' eq '{}'", set.id);
            url.query_pairs_mut().append_pair("$filter", &filter);
            ("virtualMachines/read", url)
        } else {
            let url = self.url(&[SETS, &set.name, VMS]);
            ("virtualMachineScaleSets/virtualMachines/read", url)
        };
        url.query_pairs_mut().append_pair("$expand", "instanceView");
        self.list(operation, url, earlier).await
    }

    pub(crate) async fn skus(&self, location: &str) -> Result<Pages<Sku>> {
        let mut url =
            self.in_subscription(&["providers", "Microsoft.Compute", "skus"], SKU_VERSION);
        let filter = format!("location eq '{location}'");
        url.query_pairs_mut().append_pair("$filter", &filter);
        self.list("skus/read", url, &Pages::default()).await
    }

    /// Sets the capacity. The body holds only the SKU, so no permission on subnets or load balancers is
    /// needed.
    pub(crate) async fn resize(&self, set: &ScaleSet, capacity: u32) -> Result<Option<Operation>> {
        const OPERATION: &str = "virtualMachineScaleSets/write";
        let body = json!({"sku": {"name": set.size, "capacity": capacity}});
        let mut request = with_body(self.url(&[SETS, &set.name]), Method::Patch, &body);
        let reply = if let Some(etag) = &set.etag {
            request.insert_header("if-match", etag.clone());
            self.calls
                .idempotent_write(OPERATION, || self.send(&request))
                .await?
        } else {
            self.calls.write(OPERATION, || self.send(&request)).await?
        };
        Ok(self.operation(&reply))
    }

    pub(crate) async fn delete(
        &self,
        set: &ScaleSet,
        names: &[String],
    ) -> Result<Option<Operation>> {
        let url = self.url(&[SETS, &set.name, "delete"]);
        let request = with_body(url, Method::Post, &json!({"instanceIds": names}));
        let operation = "virtualMachineScaleSets/delete/action";
        let reply = self
            .calls
            .idempotent_write(operation, || self.send(&request))
            .await?;
        Ok(self.operation(&reply))
    }

    pub(crate) async fn revive(
        &self,
        set: &ScaleSet,
        name: &str,
        how: Revival,
    ) -> Result<Option<Operation>> {
        let (action, operation) = match (how, set.is_flexible) {
            (Revival::Reimage, false) => (
                "reimage",
                "virtualMachineScaleSets/virtualMachines/reimage/action",
            ),
            (Revival::Start, false) => (
                "start",
                "virtualMachineScaleSets/virtualMachines/start/action",
            ),
            (Revival::Reimage, true) => ("reimage", "virtualMachines/reimage/action"),
            (Revival::Start, true) => ("start", "virtualMachines/start/action"),
        };
        let path = [SETS, &set.name, VMS, name, action];
        let url = self.url(if set.is_flexible { &path[2..] } else { &path });
        let request = with_body(url, Method::Post, &json!({}));
        let reply = self.calls.write(operation, || self.send(&request)).await?;
        Ok(self.operation(&reply))
    }

    pub(crate) async fn progress(&self, operation: &Operation) -> Result<Progress> {
        let request = Request::new(operation.url.clone(), Method::Get);
        let fetch = || async {
            let reply = self.send(&request).await;
            if !operation.has_document {
                return progress_at_location(reply);
            }
            let reply = reply?;
            let document: Value = reply.json()?;
            let status = document["status"].as_str().unwrap_or_default();
            Ok(match status.to_ascii_lowercase().as_str() {
                "succeeded" => Progress::Succeeded,
                "failed" | "canceled" => Progress::Failed(errors::of_operation(&document["error"])),
                _ => Progress::Running,
            })
        };
        self.calls.read("locations/operations/read", fetch).await
    }

    /// Returns the operation that a reply links to. The write was accepted either way; without a usable
    /// link, reads alone show how it went.
    fn operation(&self, reply: &Reply) -> Option<Operation> {
        let document = reply.header("azure-asyncoperation");
        let url = self.own_link(document.or_else(|| reply.header("location"))?);
        let url = url.inspect_err(|error| tracing::warn!(%error, "not following an operation"));
        Some(Operation {
            url: url.ok()?,
            has_document: document.is_some(),
        })
    }

    fn url(&self, path: &[&str]) -> Url {
        let scope = [
            "resourceGroups",
            &self.resource_group,
            "providers",
            "Microsoft.Compute",
        ];
        self.in_subscription(&[&scope, path].concat(), VERSION)
    }

    pub(super) fn in_subscription(&self, path: &[&str], version: &str) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments
                .pop_if_empty()
                .extend(["subscriptions", &self.subscription])
                .extend(path);
        }
        url.query_pairs_mut().append_pair("api-version", version);
        url
    }
}

/// Reads the progress from the reply of a `Location` link, whose error is that of the operation itself.
fn progress_at_location(reply: Result<Reply>) -> Result<Progress> {
    use ErrorKind::{NotFound, PermissionDenied, Throttled, Unauthenticated};
    match reply {
        Ok(reply) if reply.status == 202 => Ok(Progress::Running),
        Ok(_) => Ok(Progress::Succeeded),
        Err(error) => match (error.code(), error.kind()) {
            (None, _) | (_, NotFound | PermissionDenied | Throttled | Unauthenticated) => {
                Err(error)
            }
            _ => Ok(Progress::Failed(error)),
        },
    }
}

fn with_body(url: Url, method: Method, body: &Value) -> Request {
    let mut request = Request::new(url, method);
    request.insert_header("content-type", "application/json");
    request.set_body(body.to_string());
    request
}
