//! Disks and addresses that are attached to nothing, where the groups have machines.

use std::collections::BTreeSet;

use google_cloud_compute_v1::model::address::Status;
use nodelab_provider_api::{Leftover, LeftoverKind, Result, driver::GroupState};

use super::Detail;
use crate::api::Api;

pub(super) async fn find(api: &Api, groups: &[GroupState<Detail>]) -> Result<Vec<Leftover>> {
    let zones: BTreeSet<_> = groups.iter().flat_map(places).collect();
    let regions: BTreeSet<_> = zones
        .iter()
        .filter_map(|(project, zone)| Some((*project, zone.rsplit_once('-')?.0)))
        .collect();
    let mut leftovers = Vec::new();
    for (project, zone) in zones {
        let unused = api
            .disks(project, zone)
            .await?
            .into_iter()
            .filter(|disk| disk.users.is_empty());
        leftovers.extend(unused.filter_map(|disk| {
            Some(Leftover::new(
                LeftoverKind::Disk,
                format!("{zone}/{}", disk.name?),
            ))
        }));
    }
    for (project, region) in regions {
        let unused = api
            .addresses(project, region)
            .await?
            .into_iter()
            .filter(|address| address.status == Some(Status::Reserved));
        leftovers.extend(unused.filter_map(|address| {
            Some(Leftover::new(
                LeftoverKind::Address,
                format!("{region}/{}", address.name?),
            ))
        }));
    }
    Ok(leftovers)
}

/// The project and each zone of a group.
fn places(group: &GroupState<Detail>) -> impl Iterator<Item = (&str, &str)> {
    let occupied = group
        .instances
        .iter()
        .filter_map(|instance| instance.id.as_ref()?.as_str().rsplit('/').nth(1));
    occupied
        .chain(group.detail.zones.iter().map(String::as_str))
        .map(|zone| (group.detail.group.project.as_str(), zone))
}
