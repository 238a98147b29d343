//! Instance templates: those that callers make, and one derived from each other group.

use std::{collections::BTreeMap, fmt, sync::Arc};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    groups,
    kube_env::{self, KubeEnv},
    names::{self, Scope},
    operations::Effect,
    setup,
    wire::{self, Reply, Request},
};
use crate::{
    GroupSpec,
    ledger::Cause,
    spec::PRICE_TAG,
    world::{Fleet, Group, Refusal, World},
};

pub(super) const CLUSTER_KEY: &str = "cluster-name";
pub(super) const MIN_KEY: &str = "autoscaler-min-size";
pub(super) const MAX_KEY: &str = "autoscaler-max-size";
const COLLECTION: &str = "instanceTemplates";
const MOST_STORED: usize = 5000;

/// A caller's template. It may hold user-data, so `Debug` shows none of it.
pub(super) struct Stored(Value);

impl fmt::Debug for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stored").finish_non_exhaustive()
    }
}

pub(super) fn link_of(fleet: &Fleet, group: &Group) -> String {
    link_at(fleet, group, group.revision)
}

/// Templates never change, so each revision of a group has one under a new name.
pub(super) fn link_at(fleet: &Fleet, group: &Group, revision: u64) -> String {
    let derived = || Scope::Global.link(COLLECTION, &format!("{}-v{revision}", group.name()));
    fleet
        .gce()
        .template_of
        .get(group.name())
        .cloned()
        .unwrap_or_else(derived)
}

/// The full URL of a template that a caller may have named by part of it.
pub(super) fn full_link(reference: &str) -> String {
    match reference.rsplit('/').collect::<Vec<_>>()[..] {
        [name, COLLECTION, region, "regions", ..] => Scope::Region(region).link(COLLECTION, name),
        _ => Scope::Global.link(COLLECTION, names::last_segment(reference)),
    }
}

pub(super) fn find(fleet: &Fleet, link: &str) -> Option<Value> {
    if let Some(stored) = fleet.gce().templates.get(link) {
        return Some(stored.0.clone());
    }
    let (group, _) = names::last_segment(link).rsplit_once("-v")?;
    let group = fleet
        .group(group)
        .filter(|group| link_of(fleet, group) == link)?;
    Some(derive(fleet, group, link))
}

/// The metadata items of a group's template.
pub(super) fn metadata_of(fleet: &Fleet, group: &Group) -> BTreeMap<String, String> {
    let template = find(fleet, &link_of(fleet, group)).unwrap_or_default();
    let items = template["properties"]["metadata"]["items"].as_array();
    let entry = |item: &Value| {
        let value = item["value"].as_str().unwrap_or_default();
        Some((item["key"].as_str()?.to_owned(), value.to_owned()))
    };
    items.into_iter().flatten().filter_map(entry).collect()
}

fn derive(fleet: &Fleet, group: &Group, link: &str) -> Value {
    let spec = &group.spec;
    let machine = &group.machine;
    let env = KubeEnv::of(spec, machine);
    let cluster = spec.tagged_cluster();
    let mut metadata = BTreeMap::from([
        (CLUSTER_KEY, cluster.to_owned()),
        (MIN_KEY, spec.min.to_string()),
        (MAX_KEY, spec.max.to_string()),
    ]);
    metadata.extend(
        env.as_ref()
            .map(|env| (kube_env::KEY, env.text(&machine.arch))),
    );
    metadata.extend(group.price().map(|price| (PRICE_TAG, price.to_string())));
    metadata.extend(
        spec.tags
            .iter()
            .map(|(key, value)| (key.as_str(), value.clone())),
    );
    let items = metadata
        .iter()
        .map(|(key, value)| json!({ "key": key, "value": value }));
    let mut disks = vec![json!({
        "kind": "compute#attachedDisk",
        "boot": true,
        "autoDelete": true,
        "deviceName": "persistent-disk-0",
        "index": 0,
        "mode": "READ_WRITE",
        "type": "PERSISTENT",
        "initializeParams": {
            "sourceImage": Scope::Global.path("images", "node"),
            "diskSizeGb": spec.gce.disk_gib().to_string(),
            "diskType": "pd-balanced",
            "labels": {},
        },
    })];
    let local_ssd = json!({ "type": "SCRATCH", "initializeParams": { "diskType": "local-ssd" } });
    disks.extend(std::iter::repeat_n(
        local_ssd,
        env.map_or(0, |env| env.local_ssds.into()),
    ));
    let model = match (spec.spot, spec.gce.flex_start) {
        (true, _) => "SPOT",
        (_, true) => "FLEX_START",
        _ => "STANDARD",
    };
    let region = Scope::Region(names::region_of(&group.zones[0]));
    let migrates = model == "STANDARD" && machine.gpus == 0;
    let mut properties = json!({
        "machineType": machine.name,
        "disks": disks,
        "labels": {},
        "tags": {},
        "metadata": {
            "kind": "compute#metadata",
            "fingerprint": groups::fingerprint_of(group.revision),
            "items": items.collect::<Value>(),
        },
        "networkInterfaces": [{
            "kind": "compute#networkInterface",
            "name": "nic0",
            "network": Scope::Global.link("networks", "default"),
            "subnetwork": region.link("subnetworks", "default"),
        }],
        "networkPerformanceConfig": { "totalEgressBandwidthTier": "DEFAULT" },
        "scheduling": {
            "provisioningModel": model,
            "preemptible": spec.spot,
            "automaticRestart": !spec.spot,
            "onHostMaintenance": if migrates { "MIGRATE" } else { "TERMINATE" },
        },
        "serviceAccounts": [{ "email": "default", "scopes": ["https://www.googleapis.com/auth/cloud-platform"] }],
        "shieldedInstanceConfig": { "enableSecureBoot": false, "enableVtpm": true, "enableIntegrityMonitoring": true },
    });
    if machine.gpus > 0 {
        let kind = machine.gpu_type.as_deref().unwrap_or("nvidia-tesla-t4");
        properties["guestAccelerators"] =
            json!([{ "acceleratorType": kind, "acceleratorCount": machine.gpus }]);
    }
    resource(link, fleet.creation_date(group), properties)
}

fn resource(link: &str, created: Timestamp, properties: Value) -> Value {
    json!({
        "kind": "compute#instanceTemplate",
        "id": names::numeric_id(link, 0).to_string(),
        "name": names::last_segment(link),
        "description": "",
        "creationTimestamp": created.to_string(),
        "selfLink": link,
        "properties": properties,
    })
}

pub(super) async fn get(request: &Request<'_>, name: &str) -> Reply {
    let link = request.scope.link(COLLECTION, name);
    let view = |fleet: &Fleet, world: &World| {
        let template = find(fleet, &link).or_else(|| find(&world.fleet, &link));
        template.ok_or_else(|| wire::not_found(&request.scope.path(COLLECTION, name)))
    };
    request.read(view).await
}

pub(super) async fn list(request: &Request<'_>) -> Reply {
    let view = |fleet: &Fleet, _: &World| {
        let in_use = fleet.groups().map(|group| link_of(fleet, group));
        let prefix = request.scope.link(COLLECTION, "");
        let links: BTreeMap<_, _> = (in_use.chain(fleet.gce().templates.keys().cloned()))
            .filter_map(|link| Some((link.strip_prefix(&prefix)?.to_owned(), link)))
            .collect();
        request.list("instanceTemplateList", links, |link| {
            find(fleet, &link).unwrap_or_default()
        })
    };
    request.read(view).await
}

pub(super) async fn insert(request: &Request<'_>) -> Reply {
    let body = request.json::<Value>();
    let name = (body.as_ref().ok().and_then(|body| body["name"].as_str())).unwrap_or_default();
    let link = request.scope.link(COLLECTION, name);
    let change = |world: &mut World, _: &Cause| {
        let properties = &body.as_ref().map_err(Refusal::clone)?["properties"];
        wire::check_name("resource.name", name)?;
        if find(&world.fleet, &link).is_some() {
            return Err(wire::already_exists(&request.scope.path(COLLECTION, name)));
        }
        if world.fleet.gce().templates.len() >= MOST_STORED {
            return Err(Refusal::native(
                403,
                "quotaExceeded",
                "Quota 'INSTANCE_TEMPLATES' exceeded.",
            ));
        }
        setup::apply_template(&mut GroupSpec::new(name), properties)?;
        let mut template = resource(
            &link,
            request.mock.timestamp(world.now()),
            properties.clone(),
        );
        if let Some(description) = body.as_ref().ok().and_then(|body| body.get("description")) {
            template["description"] = description.clone();
        }
        request.scope.stamp(&mut template);
        // The API always has this object, and Cluster Autoscaler counts on it.
        template["properties"]["metadata"]["kind"] = "compute#metadata".into();
        world
            .fleet
            .gce_mut()
            .templates
            .insert(link.clone(), Arc::new(Stored(template)));
        Ok(Effect::Done)
    };
    request.write(link.clone(), change).await
}

/// Keeps a template for a second group, whatever becomes of the one that it was derived from.
pub(super) fn keep(fleet: &mut Fleet, link: &str, template: Value) {
    fleet
        .gce_mut()
        .templates
        .entry(link.into())
        .or_insert_with(|| Arc::new(Stored(template)));
}

pub(super) async fn delete(request: &Request<'_>, name: &str) -> Reply {
    let link = request.scope.link(COLLECTION, name);
    let path = request.scope.path(COLLECTION, name);
    let change = |world: &mut World, _: &Cause| {
        let fleet = &mut world.fleet;
        if let Some(user) = fleet.groups().find(|group| link_of(fleet, group) == link) {
            let message = format!(
                "The resource '{path}' is already being used by '{}'",
                user.name()
            );
            return Err(Refusal::native(
                400,
                "resourceInUseByAnotherResource",
                message,
            ));
        }
        let removed = fleet.gce_mut().templates.remove(&link);
        removed
            .map(|_| Effect::Done)
            .ok_or_else(|| wire::not_found(&path))
    };
    request.write(link.clone(), change).await
}
