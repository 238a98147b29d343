//! Single gRPC calls, each with a deadline and a typed error.

use std::time::Duration;

use futures::{SinkExt, channel::mpsc};
use nodelab_provider_api::{Applied, Error, ErrorKind, Result};
use prost_types::Timestamp;
use tokio::time::timeout;
use tonic::{Request, Response, Status, transport::Channel};

use crate::wire::{
    error,
    extension::CONDITION_ENTRY,
    pb::{self, ext_conditions_client::ExtConditionsClient},
    signed,
};

/// Room for a listing of about a million instances.
const LARGEST_REPLY: usize = 256 << 20;

pub(super) type Rpc = pb::cloud_provider_client::CloudProviderClient<Channel>;

#[derive(Clone)]
pub(super) struct Link {
    channel: Channel,
    rpc: Rpc,
    /// The number of the open condition that writes name.
    condition: Option<u64>,
    timeout: Duration,
}

impl Link {
    pub(super) fn new(channel: Channel, timeout: Duration) -> Self {
        let rpc = Rpc::new(channel.clone()).max_decoding_message_size(LARGEST_REPLY);
        Self {
            channel,
            rpc,
            condition: None,
            timeout,
        }
    }

    /// Makes a write through nodelab's own server, which asks `holds` before it sends anything.
    pub(super) async fn conditionally<T, W, H>(
        mut self,
        write: impl FnOnce(Self) -> W,
        holds: impl Fn() -> H,
    ) -> Result<T>
    where
        W: Future<Output = Result<T>>,
        H: Future<Output = Result<()>>,
    {
        let (mut answers, outgoing) = mpsc::channel(1);
        let mut conditions = ExtConditionsClient::new(self.channel.clone());
        let open = |_| async {
            let mut questions = conditions.open(outgoing).await?.into_inner();
            Ok(Response::new((questions.message().await?, questions)))
        };
        let (first, mut questions) = self.read(open).await?;
        self.condition = Some(first.unwrap_or_default().condition);
        let answer = async {
            while let Ok(Some(_)) = questions.message().await {
                let objection = holds().await.err().map(|why| why.message().to_owned());
                let _ = answers.send(pb::ExtAnswer { objection }).await;
            }
            // The server refuses the write, or has gone, and its reply says which.
            std::future::pending().await
        };
        tokio::select! {
            biased;
            outcome = write(self) => outcome,
            outcome = answer => outcome,
        }
    }

    fn naming_condition<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        if let Some(number) = self.condition {
            (request.metadata_mut()).insert(CONDITION_ENTRY, number.into());
        }
        request
    }

    pub(super) async fn read<T, F>(&self, call: impl FnOnce(Rpc) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.write(call)
            .await
            .map_err(|error| error.with_applied(Applied::No))
    }

    /// Sends the call once: the protocol has nothing that would make a repeat safe.
    async fn write<T, F>(&self, call: impl FnOnce(Rpc) -> F) -> Result<T>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        match timeout(self.timeout, call(self.rpc.clone())).await {
            Ok(Ok(response)) => Ok(response.into_inner()),
            Ok(Err(status)) => Err(error::from_status(&status)),
            Err(_) => {
                let why = format!("the provider gave no reply in {:?}", self.timeout);
                Err(Error::new(ErrorKind::Timeout, why).with_applied(Applied::Unknown))
            }
        }
    }

    pub(super) async fn refresh(&self) -> Result<()> {
        let call = |mut rpc: Rpc| async move { rpc.refresh(pb::RefreshRequest {}).await };
        self.read(call).await.map(drop)
    }

    pub(super) async fn groups(
        &self,
        request: pb::NodeGroupsRequest,
    ) -> Result<pb::NodeGroupsResponse> {
        self.read(|mut rpc| async move { rpc.node_groups(request).await })
            .await
    }

    pub(super) async fn template(
        &self,
        id: &str,
        ext_in_full: bool,
    ) -> Result<pb::NodeGroupTemplateNodeInfoResponse> {
        let request = pb::NodeGroupTemplateNodeInfoRequest {
            id: id.into(),
            ext_in_full,
        };
        self.read(|mut rpc| async move { rpc.node_group_template_node_info(request).await })
            .await
    }

    /// Fills in the period, an hour from now, in both forms.
    pub(super) async fn hourly_price(
        &self,
        mut request: pb::PricingNodePriceRequest,
    ) -> Result<f64> {
        let start = Timestamp::from(std::time::SystemTime::now());
        let end = Timestamp {
            seconds: start.seconds + 3600,
            ..start
        };
        request.start_time = Some(start);
        request.start_timestamp = Some(start);
        request.end_time = Some(end);
        request.end_timestamp = Some(end);
        let reply = self.read(|mut rpc| async move { rpc.pricing_node_price(request).await });
        Ok(reply.await?.price)
    }

    pub(super) async fn increase(&self, id: &str, count: u32, ext_atomic: bool) -> Result<()> {
        let delta = count.try_into().map_err(|_| {
            Error::new(
                ErrorKind::OutOfBounds,
                format!("group {id}: an increase of {count} is too large"),
            )
        })?;
        let request = pb::NodeGroupIncreaseSizeRequest {
            id: id.into(),
            delta,
            ext_atomic,
        };
        let request = self.naming_condition(request);
        let call = |mut rpc: Rpc| async move { rpc.node_group_increase_size(request).await };
        self.write(call).await.map(drop)
    }

    pub(super) async fn decrease(
        &self,
        id: &str,
        count: u32,
    ) -> Result<pb::NodeGroupDecreaseTargetSizeResponse> {
        let request = pb::NodeGroupDecreaseTargetSizeRequest {
            id: id.into(),
            delta: -signed(count),
        };
        let request = self.naming_condition(request);
        self.write(|mut rpc| async move { rpc.node_group_decrease_target_size(request).await })
            .await
    }

    pub(super) async fn delete(
        &self,
        id: &str,
        nodes: Vec<pb::ExternalGrpcNode>,
        mode: pb::ExtDeleteMode,
    ) -> Result<pb::NodeGroupDeleteNodesResponse> {
        let request = pb::NodeGroupDeleteNodesRequest {
            id: id.into(),
            nodes,
            ext_mode: mode.into(),
        };
        let request = self.naming_condition(request);
        self.write(|mut rpc| async move { rpc.node_group_delete_nodes(request).await })
            .await
    }
}

/// An instance in the way that Cluster Autoscaler names one whose Node it does not have.
pub(super) fn node_for(id: &str) -> pb::ExternalGrpcNode {
    pb::ExternalGrpcNode {
        provider_id: id.into(),
        name: id.into(),
        ..Default::default()
    }
}
