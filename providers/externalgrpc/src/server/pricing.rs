//! Prices of nodes and pods, from the hourly price of each group.

use std::{collections::BTreeMap, sync::Arc};

use nodelab_provider_api::{Error, ErrorKind, NodeGroup, Result};
use prost_types::Timestamp;

use super::catalog::Catalog;
use crate::wire::{TEMPLATE_NODE_PREFIX, kubernetes, pb};

pub(super) async fn of_node(
    catalog: &Arc<Catalog>,
    request: pb::PricingNodePriceRequest,
) -> Result<f64> {
    let hours = hours(
        request.start_timestamp.or(request.start_time),
        request.end_timestamp.or(request.end_time),
    )?;
    let groups = catalog.groups().await?;
    let node = request.node.unwrap_or_default();
    let entry = if request.ext_group_id.is_empty() {
        // One group id can be a prefix of another, so take the longest match.
        let simulated = node
            .name
            .strip_prefix(TEMPLATE_NODE_PREFIX)
            .and_then(|rest| {
                let named = groups.usable.iter().filter(|(id, _)| {
                    rest.strip_prefix(id.as_str())
                        .is_some_and(|suffix| suffix.starts_with('-'))
                });
                named
                    .max_by_key(|(id, _)| id.len())
                    .map(|(_, entry)| entry.clone())
            });
        let entry = catalog.group_of(&node.provider_id).await?.or(simulated);
        let foreign = || {
            Error::new(
                ErrorKind::NotFound,
                format!("node {:?} is in no group", node.name),
            )
        };
        entry.ok_or_else(foreign)?
    } else {
        groups.get(&request.ext_group_id)?.clone()
    };
    Ok(entry.group.hourly_price().await? * hours)
}

/// A pod costs its share of the machine on which that share is cheapest.
pub(super) async fn of_pod(
    catalog: &Arc<Catalog>,
    request: pb::PricingPodPriceRequest,
) -> Result<f64> {
    let hours = hours(
        request.start_timestamp.or(request.start_time),
        request.end_timestamp.or(request.end_time),
    )?;
    let pod = if request.pod_bytes.is_empty() {
        &request.pod
    } else {
        &request.pod_bytes
    };
    let requests = kubernetes::decode_pod_requests(pod)?;
    let groups = catalog.groups().await?;
    let mut prices = Vec::new();
    for entry in groups.usable.values() {
        if entry.group.capabilities().pricing {
            prices.extend(hourly_share(&*entry.group, &requests).await);
        }
    }
    let cheapest = prices.into_iter().min_by(f64::total_cmp);
    Ok(cheapest.ok_or_else(|| Error::unsupported("price for this pod"))? * hours)
}

/// Returns the hourly cost of the pod's share of one machine, or `None` if the group lacks a resource,
/// a template or a price.
async fn hourly_share(group: &dyn NodeGroup, requests: &BTreeMap<String, i64>) -> Option<f64> {
    let status = group.template().await.ok()?.node.status?;
    let capacity = status.capacity.or(status.allocatable)?;
    let mut share = 0.0_f64;
    for (name, amount) in requests.iter().filter(|(_, amount)| **amount > 0) {
        // Templates often leave the disk out, and it is not what a machine is priced by.
        if name != "ephemeral-storage" {
            let whole = kubernetes::millis(&capacity.get(name)?.0)
                .ok()
                .filter(|whole| *whole > 0)?;
            share = share.max(*amount as f64 / whole as f64);
        }
    }
    Some(group.hourly_price().await.ok()? * share)
}

fn hours(start: Option<Timestamp>, end: Option<Timestamp>) -> Result<f64> {
    let seconds = start.zip(end).map(|(start, end)| {
        end.seconds.saturating_sub(start.seconds) as f64
            + (f64::from(end.nanos) - f64::from(start.nanos)) / 1e9
    });
    let why = "a price needs a start time and an end time that is not before it";
    let seconds = seconds.filter(|seconds| *seconds >= 0.0);
    Ok(seconds.ok_or_else(|| Error::new(ErrorKind::Refused, why))? / 3600.0)
}
