//! The fifteen calls of the protocol.

use std::sync::Arc;

use async_trait::async_trait;
use nodelab_provider_api::{Condition, Error, ErrorKind, NodeGroup, Result};
use tokio::time::Instant;
use tonic::{Request, Response, Status};

use super::{
    Tasks,
    catalog::{Catalog, Entry, Groups},
    conditions::Conditions,
    deletion, pricing,
};
use crate::wire::{EXTENSIONS, error, extension, kubernetes, options::Settings, pb, signed};

type Reply<T> = Result<Response<T>, Status>;

pub(super) struct Service {
    catalog: Arc<Catalog>,
    tasks: Tasks,
    conditions: Arc<Conditions>,
}

impl Service {
    pub(super) fn new(catalog: Arc<Catalog>, tasks: Tasks, conditions: Arc<Conditions>) -> Self {
        Self {
            catalog,
            tasks,
            conditions,
        }
    }

    async fn entry(&self, id: &str) -> Result<Entry> {
        self.catalog.groups().await?.get(id).cloned()
    }

    /// Runs a write to its end, and logs it there, as the caller may have given up by then.
    async fn write<T, F>(
        &self,
        id: &str,
        change: String,
        condition: Option<Condition>,
        work: impl FnOnce(Entry) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let entry = self.entry(id).await?;
        let work = Condition::carry(condition, work(entry.clone()));
        let write = async move {
            let outcome = work.await;
            let group = entry.group.id();
            match &outcome {
                Ok(_) => tracing::info!(group, change, "write answered"),
                Err(error) => tracing::warn!(group, change, %error, "write failed"),
            }
            // Otherwise the next increase would inherit the ids of places that this write ended.
            if let Ok(instances) = entry.group.instances().await {
                entry.placeholders.keep_up_with(&instances);
            }
            outcome
        };
        self.tasks.finish(write).await
    }
}

async fn answer<T>(method: &'static str, work: impl Future<Output = Result<T>>) -> Reply<T> {
    let started = Instant::now();
    let reply = work.await;
    let outcome = reply
        .as_ref()
        .map_or_else(|error| error.kind().as_str(), |_| "ok");
    metrics::counter!("nodelab_grpc_requests_total", "method" => method, "outcome" => outcome)
        .increment(1);
    metrics::histogram!("nodelab_grpc_request_seconds", "method" => method)
        .record(started.elapsed());
    reply.map(Response::new).map_err(|error| {
        tracing::debug!(method, %error, "call failed");
        error::to_status(&error)
    })
}

fn summary(group: &dyn NodeGroup) -> pb::NodeGroup {
    let bounds = group.bounds();
    pb::NodeGroup {
        id: group.id().into(),
        min_size: signed(bounds.min),
        max_size: signed(bounds.max),
        debug: format!("{} ({bounds})", group.name()),
    }
}

async fn in_full(groups: &Groups, only_id: &str) -> pb::NodeGroupsResponse {
    let is_wanted = |id: &str| only_id.is_empty() || id == only_id;
    let broken = |id: &str, error: &Error| pb::ExtBrokenGroup {
        id: id.into(),
        error: Some(error::encode(error)),
    };
    let mut response = pb::NodeGroupsResponse::default();
    for (id, error) in &groups.broken {
        if is_wanted(id) {
            response.ext_broken.push(broken(id, error));
        }
    }
    for (id, entry) in &groups.usable {
        if is_wanted(id) {
            match extension::encode_group(&*entry.group).await {
                Ok(group) => response.ext_groups.push(group),
                Err(error) => response.ext_broken.push(broken(id, &error)),
            }
        }
    }
    response
}

/// The size of a delta that must have this sign.
fn count(delta: i32, sign: i32) -> Result<u32> {
    if delta.signum() == sign {
        return Ok(delta.unsigned_abs());
    }
    let wanted = if sign > 0 { "positive" } else { "negative" };
    Err(Error::new(
        ErrorKind::Refused,
        format!("the delta must be {wanted}, not {delta}"),
    ))
}

#[async_trait]
impl pb::cloud_provider_server::CloudProvider for Service {
    async fn refresh(&self, _: Request<pb::RefreshRequest>) -> Reply<pb::RefreshResponse> {
        answer("Refresh", async {
            self.catalog.refresh().await?;
            Ok(pb::RefreshResponse {})
        })
        .await
    }

    /// The server outlives any one autoscaler, so it releases nothing.
    async fn cleanup(&self, _: Request<pb::CleanupRequest>) -> Reply<pb::CleanupResponse> {
        answer("Cleanup", async { Ok(pb::CleanupResponse {}) }).await
    }

    async fn gpu_label(&self, _: Request<pb::GpuLabelRequest>) -> Reply<pb::GpuLabelResponse> {
        answer("GPULabel", async {
            Ok(pb::GpuLabelResponse {
                label: self.catalog.provider.gpu_label().unwrap_or_default().into(),
                ext_version: EXTENSIONS,
            })
        })
        .await
    }

    /// The types only label Cluster Autoscaler's metrics, and an error would be retried at every use.
    async fn get_available_gpu_types(
        &self,
        _: Request<pb::GetAvailableGpuTypesRequest>,
    ) -> Reply<pb::GetAvailableGpuTypesResponse> {
        answer("GetAvailableGPUTypes", async { Ok(Default::default()) }).await
    }

    async fn node_groups(
        &self,
        request: Request<pb::NodeGroupsRequest>,
    ) -> Reply<pb::NodeGroupsResponse> {
        let request = request.into_inner();
        answer("NodeGroups", async {
            let groups = self.catalog.groups().await?;
            if request.ext_in_full {
                let is_changing = request.ext_ask_at_rest
                    && !groups.get(&request.ext_only_id)?.group.is_at_rest().await?;
                let mut response = in_full(&groups, &request.ext_only_id).await;
                response.ext_is_changing = is_changing;
                return Ok(response);
            }
            let summaries = groups.usable.values().map(|entry| summary(&*entry.group));
            Ok(pb::NodeGroupsResponse {
                node_groups: summaries.collect(),
                ..Default::default()
            })
        })
        .await
    }

    async fn node_group_for_node(
        &self,
        request: Request<pb::NodeGroupForNodeRequest>,
    ) -> Reply<pb::NodeGroupForNodeResponse> {
        let request = request.into_inner();
        answer("NodeGroupForNode", async {
            let node = request.node.unwrap_or_default();
            let entry = self.catalog.group_of(&node.provider_id).await?;
            Ok(pb::NodeGroupForNodeResponse {
                node_group: entry.map(|entry| summary(&*entry.group)),
            })
        })
        .await
    }

    async fn node_group_target_size(
        &self,
        request: Request<pb::NodeGroupTargetSizeRequest>,
    ) -> Reply<pb::NodeGroupTargetSizeResponse> {
        let request = request.into_inner();
        answer("NodeGroupTargetSize", async {
            let target = self.entry(&request.id).await?.group.target_size().await?;
            Ok(pb::NodeGroupTargetSizeResponse {
                target_size: signed(target),
            })
        })
        .await
    }

    async fn node_group_nodes(
        &self,
        request: Request<pb::NodeGroupNodesRequest>,
    ) -> Reply<pb::NodeGroupNodesResponse> {
        let request = request.into_inner();
        answer("NodeGroupNodes", async {
            let entry = self.entry(&request.id).await?;
            let instances = entry.placeholders.list(&entry.group.instances().await?);
            Ok(pb::NodeGroupNodesResponse { instances })
        })
        .await
    }

    async fn node_group_increase_size(
        &self,
        request: Request<pb::NodeGroupIncreaseSizeRequest>,
    ) -> Reply<pb::NodeGroupIncreaseSizeResponse> {
        let condition = self.conditions.of(&request);
        let request = request.into_inner();
        answer("NodeGroupIncreaseSize", async {
            let count = count(request.delta, 1)?;
            let atomic = request.ext_atomic;
            let increase = |entry: Entry| async move {
                if atomic {
                    entry.group.increase_atomically(count).await
                } else {
                    entry.group.increase(count).await
                }
            };
            self.write(
                &request.id,
                format!("increase by {count}"),
                condition,
                increase,
            )
            .await?;
            Ok(pb::NodeGroupIncreaseSizeResponse {})
        })
        .await
    }

    /// Cluster Autoscaler may ask for more than is undelivered; the provider cancels what it can.
    async fn node_group_decrease_target_size(
        &self,
        request: Request<pb::NodeGroupDecreaseTargetSizeRequest>,
    ) -> Reply<pb::NodeGroupDecreaseTargetSizeResponse> {
        let condition = self.conditions.of(&request);
        let request = request.into_inner();
        answer("NodeGroupDecreaseTargetSize", async {
            let count = count(request.delta, -1)?;
            let decrease = |entry: Entry| async move { entry.group.decrease_target(count).await };
            let change = format!("decrease by up to {count}");
            let ext_cancelled = self.write(&request.id, change, condition, decrease).await?;
            Ok(pb::NodeGroupDecreaseTargetSizeResponse { ext_cancelled })
        })
        .await
    }

    async fn node_group_delete_nodes(
        &self,
        request: Request<pb::NodeGroupDeleteNodesRequest>,
    ) -> Reply<pb::NodeGroupDeleteNodesResponse> {
        let condition = self.conditions.of(&request);
        let request = request.into_inner();
        answer("NodeGroupDeleteNodes", async {
            let ids: Vec<_> = request.nodes.iter().map(|node| &node.provider_id).collect();
            let group = request.id.clone();
            let change = format!("delete {ids:?}");
            let delete = |entry: Entry| async move { deletion::delete(&entry, &request).await };
            let ext_deletions = self.write(&group, change, condition, delete).await?;
            Ok(pb::NodeGroupDeleteNodesResponse { ext_deletions })
        })
        .await
    }

    async fn node_group_template_node_info(
        &self,
        request: Request<pb::NodeGroupTemplateNodeInfoRequest>,
    ) -> Reply<pb::NodeGroupTemplateNodeInfoResponse> {
        let request = request.into_inner();
        answer("NodeGroupTemplateNodeInfo", async {
            let template = self.entry(&request.id).await?.group.template().await?;
            if request.ext_in_full {
                return extension::encode_template(&template);
            }
            let node = kubernetes::encode_template(template.node)?;
            Ok(pb::NodeGroupTemplateNodeInfoResponse {
                node_info: node.clone(),
                node_bytes: node,
                ..Default::default()
            })
        })
        .await
    }

    async fn node_group_get_options(
        &self,
        request: Request<pb::NodeGroupAutoscalingOptionsRequest>,
    ) -> Reply<pb::NodeGroupAutoscalingOptionsResponse> {
        let request = request.into_inner();
        answer("NodeGroupGetOptions", async {
            let options = self.entry(&request.id).await?.group.options();
            let sent = request
                .defaults
                .map(|sent| Settings::decode(sent, Settings::STOCK));
            let defaults = sent.unwrap_or(Settings::STOCK);
            let merged = defaults.overridden_by(&options);
            // From 1.35, any options at all set the node startup time, which has no field, to 0.
            let changes = merged != defaults;
            Ok(pb::NodeGroupAutoscalingOptionsResponse {
                node_group_autoscaling_options: changes.then(|| merged.encode()),
            })
        })
        .await
    }

    async fn pricing_node_price(
        &self,
        request: Request<pb::PricingNodePriceRequest>,
    ) -> Reply<pb::PricingNodePriceResponse> {
        let request = request.into_inner();
        answer("PricingNodePrice", async {
            let price = pricing::of_node(&self.catalog, request).await?;
            Ok(pb::PricingNodePriceResponse { price })
        })
        .await
    }

    async fn pricing_pod_price(
        &self,
        request: Request<pb::PricingPodPriceRequest>,
    ) -> Reply<pb::PricingPodPriceResponse> {
        let request = request.into_inner();
        answer("PricingPodPrice", async {
            let price = pricing::of_pod(&self.catalog, request).await?;
            Ok(pb::PricingPodPriceResponse { price })
        })
        .await
    }
}
