//! Reading managed instance groups.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::{
    members,
    names::{self, Scope},
    templates,
    wire::{self, Reply, Request},
};
use crate::{
    ledger::Cause,
    world::{Fleet, Group, Refusal, World},
};

const ACTIONS: [&str; 13] = [
    "abandoning",
    "creating",
    "creatingWithoutRetries",
    "deleting",
    "none",
    "recreating",
    "refreshing",
    "restarting",
    "resuming",
    "starting",
    "stopping",
    "suspending",
    "verifying",
];

pub(super) fn link(scope: Scope<'_>, name: &str) -> String {
    scope.link("instanceGroupManagers", name)
}

pub(super) fn fingerprint(group: &Group) -> String {
    fingerprint_of(group.version)
}

pub(super) fn fingerprint_of(version: u64) -> String {
    BASE64_STANDARD.encode(version.to_be_bytes())
}

fn render(fleet: &Fleet, group: &Group) -> Value {
    let scope = Scope::of(group);
    let options = &group.spec.gce;
    let mut actions = BTreeMap::from(ACTIONS.map(|action| (action, 0)));
    for instance in fleet.members(group) {
        let action = members::action(instance);
        let count = actions
            .iter_mut()
            .find(|(name, _)| name.eq_ignore_ascii_case(action));
        if let Some((_, count)) = count {
            *count += 1_u32;
        }
    }
    let is_stable =
        actions["none"] == group.target && actions.values().sum::<u32>() == group.target;
    let self_link = link(scope, group.name());
    let template = templates::link_of(fleet, group);
    let mut manager = json!({
        "kind": "compute#instanceGroupManager",
        "id": names::numeric_id(&self_link, 0).to_string(),
        "name": group.name(),
        "creationTimestamp": fleet.creation_date(group).to_string(),
        "selfLink": self_link,
        "instanceGroup": group.id,
        "baseInstanceName": names::base_of(group),
        "instanceTemplate": template,
        "versions": [{ "instanceTemplate": template, "targetSize": { "calculated": group.target } }],
        "fingerprint": fingerprint(group),
        "targetSize": group.target,
        "targetStoppedSize": 0,
        "targetSuspendedSize": 0,
        "currentActions": actions,
        "status": {
            "isStable": is_stable,
            "allInstancesConfig": { "effective": true },
            "versionTarget": { "isReached": true },
            "stateful": { "hasStatefulConfig": false, "perInstanceConfigs": { "allEffective": true } },
        },
        "instanceLifecyclePolicy": { "defaultActionOnFailure": "REPAIR", "forceUpdateOnRepair": "NO" },
        "listManagedInstancesResults": if options.paginated { "PAGINATED" } else { "PAGELESS" },
        "updatePolicy": {
            "type": if options.proactive { "PROACTIVE" } else { "OPPORTUNISTIC" },
            "replacementMethod": "SUBSTITUTE",
            "minimalAction": "REPLACE",
            "maxSurge": { "fixed": group.zones.len(), "calculated": group.zones.len() },
            "maxUnavailable": { "fixed": group.zones.len(), "calculated": group.zones.len() },
        },
    });
    scope.stamp(&mut manager);
    if matches!(scope, Scope::Region(_)) {
        let zones = group
            .zones
            .iter()
            .map(|zone| json!({ "zone": Scope::Zone(zone).url() }));
        manager["distributionPolicy"] =
            json!({ "targetShape": "EVEN", "zones": zones.collect::<Value>() });
        manager["updatePolicy"]["instanceRedistributionType"] = if options.proactive {
            "PROACTIVE"
        } else {
            "NONE"
        }
        .into();
    }
    manager
}

fn in_scope<'f>(fleet: &'f Fleet, scope: Scope<'_>) -> impl Iterator<Item = (&'f str, &'f Group)> {
    let groups = fleet
        .groups()
        .filter(move |group| Scope::of(group) == scope);
    groups.map(|group| (group.name(), group))
}

pub(super) async fn get(request: &Request<'_>, name: &str) -> Reply {
    request
        .read(|fleet, _| Ok(render(fleet, request.group(fleet, name)?)))
        .await
}

pub(super) async fn list(request: &Request<'_>) -> Reply {
    let view = |fleet: &Fleet, _: &World| {
        let groups = in_scope(fleet, request.scope);
        request.list("instanceGroupManagerList", groups, |group| {
            render(fleet, group)
        })
    };
    request.read(view).await
}

pub(super) async fn list_instance_groups(request: &Request<'_>) -> Reply {
    let render = |group: &Group| {
        let mut resource = json!({
            "kind": "compute#instanceGroup",
            "id": names::numeric_id(&group.id, 0).to_string(),
            "name": group.name(),
            "selfLink": group.id,
            "size": group.target,
        });
        request.scope.stamp(&mut resource);
        resource
    };
    request
        .read(|fleet, _| request.list("instanceGroupList", in_scope(fleet, request.scope), render))
        .await
}

/// A zone that is down is left out and named, for callers that accept part of an answer, as
/// all do from API version 2026-09-01.
pub(super) async fn aggregated(request: &Request<'_>) -> Reply {
    let takes_part = request.parameter("returnPartialSuccess") == Some("true")
        || request.parameter(wire::API_VERSION) >= Some("2026-09-01");
    let view = |world: &mut World, _: &Cause| {
        let zones = world.fleet.groups().flat_map(|group| &group.zones);
        let mut down: BTreeSet<_> = zones.cloned().collect();
        down.retain(|zone| world.strike_zone(&request.call, zone));
        if !down.is_empty() && !takes_part {
            return Err(Refusal::ServerError);
        }
        let shown = world.fleet_for(&request.call, request.mock.caller());
        let fleet = world.fleet_at(&shown);
        let reachable = (fleet.groups())
            .filter(|group| !matches!(Scope::of(group), Scope::Zone(zone) if down.contains(zone)));
        let (groups, next) = request.page(reachable.map(|group| (group.name(), group)), true)?;
        let mut scopes: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for group in groups {
            scopes
                .entry(Scope::of(group).to_string())
                .or_default()
                .push(render(fleet, group));
        }
        let mut reply =
            json!({ "kind": "compute#instanceGroupManagerAggregatedList", "items": {} });
        for (scope, managers) in scopes {
            reply["items"][scope]["instanceGroupManagers"] = managers.into();
        }
        if !down.is_empty() {
            reply["unreachables"] = down
                .iter()
                .map(|zone| Scope::Zone(zone).to_string())
                .collect();
        }
        Ok(wire::with_token(reply, next))
    };
    request.mock.write(request.call.clone(), view).await
}
