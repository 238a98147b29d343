//! A driver for a server that speaks only the standard protocol. Nothing is assumed of the server, so
//! the shared driver layer enforces the contract on this side.

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use nodelab_provider_api::{
    Applied, Bounds, BrokenGroup, Error, ErrorKind, GroupOptions, Instance, NodeInfo, Result,
    driver::{Calls, Driver, GroupState, Listing},
};

use super::{
    NAME,
    link::{Link, node_for},
};
use crate::wire::{
    self, FAKE_NODE_REASON, TEMPLATE_NODE_PREFIX, error::bad_reply, kubernetes, options::Settings,
    pb,
};

const GROUPS_AT_ONCE: usize = 8;
/// Each unfilled place becomes an entry in memory, so an absurd target is refused.
const LARGEST_TARGET: u32 = 1_000_000;

type State = GroupState<()>;

pub(super) struct Standard {
    link: Link,
    calls: Calls,
    lacks_prices: AtomicBool,
}

impl Standard {
    pub(super) fn new(link: Link, calls: Calls) -> Self {
        Self {
            link,
            calls,
            lacks_prices: AtomicBool::new(false),
        }
    }

    async fn fresh_groups(&self) -> Result<Vec<pb::NodeGroup>> {
        self.calls.read("Refresh", || self.link.refresh()).await?;
        let list = || self.link.groups(pb::NodeGroupsRequest::default());
        Ok(self.calls.read("NodeGroups", list).await?.node_groups)
    }

    pub(super) async fn sizes(&self, group: &pb::NodeGroup) -> Result<State> {
        let id = &group.id;
        let bounds = match (u32::try_from(group.min_size), u32::try_from(group.max_size)) {
            (Ok(min), Ok(max)) if min <= max && !id.is_empty() => Bounds { min, max },
            _ => {
                let min = group.min_size;
                let max = group.max_size;
                let why = format!("group {id:?} with bounds {min}..{max} makes no sense");
                return Err(Error::new(ErrorKind::Configuration, why));
            }
        };
        let target = || {
            let request = pb::NodeGroupTargetSizeRequest { id: id.clone() };
            self.link
                .read(|mut rpc| async move { rpc.node_group_target_size(request).await })
        };
        let nodes = || {
            let request = pb::NodeGroupNodesRequest { id: id.clone() };
            self.link
                .read(|mut rpc| async move { rpc.node_group_nodes(request).await })
        };
        let target = self
            .calls
            .read("NodeGroupTargetSize", target)
            .await?
            .target_size;
        let target = u32::try_from(target)
            .ok()
            .filter(|target| *target <= LARGEST_TARGET)
            .ok_or_else(|| bad_reply(format!("group {id} has a target of {target}")))?;
        let mut state = State::new(id, bounds, target, ());
        // The server sizes its writes by its own reads, and many list an ended machine as running.
        state.surplus_is_harmless = true;
        for instance in self.calls.read("NodeGroupNodes", nodes).await?.instances {
            if instance.id.is_empty() {
                return Err(bad_reply(format!(
                    "group {id} has an instance without an id"
                )));
            }
            state.instances.push(wire::instance::decode(instance));
        }
        Ok(state)
    }

    async fn describe(&self, group: &pb::NodeGroup) -> Result<State> {
        let mut state = self.sizes(group).await?;
        state.options = self.options(&group.id).await?;
        state.hourly_price = self.price(&group.id).await;
        Ok(state)
    }

    async fn options(&self, id: &str) -> Result<GroupOptions> {
        let ask = || {
            let request = pb::NodeGroupAutoscalingOptionsRequest {
                id: id.into(),
                defaults: Some(Settings::PROBE.encode()),
            };
            self.link
                .read(|mut rpc| async move { rpc.node_group_get_options(request).await })
        };
        let reply = match self.calls.read("NodeGroupGetOptions", ask).await {
            Err(error) if error.kind() == ErrorKind::Unsupported => None,
            reply => reply?.node_group_autoscaling_options,
        };
        let settings = reply.map_or(Settings::PROBE, |reply| {
            Settings::decode(reply, Settings::PROBE)
        });
        Ok(settings.changes_from(Settings::PROBE))
    }

    /// Returns a group's hourly price, or `None` on any failure. The protocol prices nodes, so the
    /// template stands in for one.
    async fn price(&self, id: &str) -> Option<f64> {
        if self.lacks_prices.load(Ordering::Relaxed) {
            return None;
        }
        let metadata = self.template_of(id).await.ok()?.node.metadata;
        let node = pb::ExternalGrpcNode {
            provider_id: String::new(),
            name: format!("{TEMPLATE_NODE_PREFIX}{id}-0"),
            labels: metadata.labels.unwrap_or_default(),
            annotations: metadata.annotations.unwrap_or_default(),
        };
        let request = pb::PricingNodePriceRequest {
            node: Some(node),
            ..Default::default()
        };
        let price = self
            .calls
            .read("PricingNodePrice", || {
                self.link.hourly_price(request.clone())
            })
            .await;
        // A bare `Unimplemented` means that the server lacks the call. From nodelab's server, the error
        // is about one group only.
        if price
            .as_ref()
            .is_err_and(|error| error.code() == Some("Unimplemented"))
        {
            self.lacks_prices.store(true, Ordering::Relaxed);
        }
        price
            .ok()
            .filter(|price| price.is_finite() && *price >= 0.0)
    }

    pub(super) async fn template_of(&self, id: &str) -> Result<NodeInfo> {
        let ask = || self.link.template(id, false);
        let reply = self.calls.read("NodeGroupTemplateNodeInfo", ask).await?;
        let bytes = [reply.node_bytes, reply.node_info]
            .into_iter()
            .find(|bytes| !bytes.is_empty());
        let bytes = bytes.ok_or_else(|| Error::unsupported("template for this group"))?;
        kubernetes::decode_template(&bytes).map(NodeInfo::new)
    }

    async fn delete_one(&self, group: &State, instance: &Instance) -> Result<()> {
        let mut node = node_for(instance.id.as_ref().map_or("", |id| id.as_str()));
        if instance.state.is_undelivered() {
            node.annotations
                .insert(FAKE_NODE_REASON.into(), "create-error".into());
        }
        let send = || {
            self.link
                .delete(&group.id, vec![node.clone()], pb::ExtDeleteMode::Standard)
        };
        self.calls
            .write("NodeGroupDeleteNodes", send)
            .await
            .map(drop)
    }
}

#[async_trait]
impl Driver for Standard {
    type Detail = ();

    fn name(&self) -> &str {
        NAME
    }

    async fn list(&self) -> Result<Listing<()>> {
        let groups = self.fresh_groups().await?;
        let reads: Vec<_> = groups.iter().map(|group| self.describe(group)).collect();
        let states: Vec<_> = stream::iter(reads).buffered(GROUPS_AT_ONCE).collect().await;
        let mut listing = Listing::default();
        for (group, state) in groups.iter().zip(states) {
            match state {
                Ok(state) => listing.groups.push(state),
                Err(error) => listing.broken.push(BrokenGroup::new(&group.id, error)),
            }
        }
        let is_outage = listing.groups.is_empty()
            && listing
                .broken
                .iter()
                .all(|broken| broken.error.kind().is_transient());
        match listing.broken.first() {
            Some(first) if is_outage => Err(first.error.clone()),
            _ => Ok(listing),
        }
    }

    async fn read(&self, known: &State) -> Result<State> {
        let groups = self.fresh_groups().await?;
        let gone = || {
            Error::new(
                ErrorKind::NotFound,
                format!("group {} no longer exists", known.id),
            )
        };
        let group = groups
            .iter()
            .find(|group| group.id == known.id)
            .ok_or_else(gone)?;
        let mut state = self.sizes(group).await?;
        state.options = known.options.clone();
        state.hourly_price = known.hourly_price;
        Ok(state)
    }

    async fn template(&self, group: &State) -> Result<NodeInfo> {
        self.template_of(&group.id).await
    }

    async fn increase(&self, group: &State, count: u32) -> Result<()> {
        let send = || self.link.increase(&group.id, count, false);
        self.calls.write("NodeGroupIncreaseSize", send).await
    }

    async fn cancel(&self, group: &State, count: u32) -> Result<()> {
        let send = || self.link.decrease(&group.id, count);
        self.calls
            .write("NodeGroupDecreaseTargetSize", send)
            .await
            .map(drop)
    }

    /// Deletes the instances with one call each, since a batch has only one outcome.
    async fn delete(&self, group: &State, instances: &[Instance]) -> Vec<Result<()>> {
        let mut outcomes = Vec::new();
        for instance in instances {
            outcomes.push(self.delete_one(group, instance).await);
        }
        outcomes
    }

    /// The protocol has no replace, so it is two writes, in the order that keeps the bounds.
    async fn replace(&self, group: &State, instance: &Instance) -> Result<()> {
        let second = if group.target < group.bounds.max {
            self.increase(group, 1).await?;
            self.delete_one(group, instance).await
        } else if group.target > group.bounds.min && group.target == group.bounds.max {
            self.delete_one(group, instance).await?;
            self.increase(group, 1).await
        } else {
            return Err(Error::unsupported(
                "way to replace an instance within the group's bounds",
            ));
        };
        second.map_err(|error| {
            let why = format!("half of the replacement was done: {}", error.message());
            Error::new(error.kind(), why).with_applied(Applied::Unknown)
        })
    }
}
