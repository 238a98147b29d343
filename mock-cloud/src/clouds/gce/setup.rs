//! Creating, changing and deleting groups through the API.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::{
    Accelerator, groups,
    kube_env::{self, KubeEnv},
    names::{self, Scope},
    operations::Effect,
    templates::{self, CLUSTER_KEY, MAX_KEY, MIN_KEY},
    wire::{self, Reply, Request},
};
use crate::{
    GroupSpec, Machine, MockCloud,
    ledger::Cause,
    spec::MAX_GROUP_SIZE,
    world::{Change, Refusal, World},
};

/// The maximum of a group whose template gives none.
const DEFAULT_MAX: u32 = 1000;
const SHOWN_BY_READS: [&str; 10] = [
    "creationTimestamp",
    "currentActions",
    "id",
    "instanceGroup",
    "instanceLifecyclePolicy",
    "kind",
    "region",
    "selfLink",
    "status",
    "zone",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Manager {
    name: String,
    base_instance_name: Option<String>,
    instance_template: Option<String>,
    versions: Vec<Value>,
    target_size: Option<u32>,
    fingerprint: Option<String>,
    list_managed_instances_results: Option<String>,
    distribution_policy: Value,
    update_policy: Value,
    #[serde(flatten)]
    others: Map<String, Value>,
}

impl Manager {
    /// Refuses a setting that the mock would drop. What a read shows may be sent back.
    fn check_served(&self) -> Result<(), Refusal> {
        let updates = &self.update_policy;
        let others = |name: &str| self.others.get(name).unwrap_or(&Value::Null);
        let fixed = [
            (
                "updatePolicy.replacementMethod",
                &updates["replacementMethod"],
                "SUBSTITUTE",
            ),
            (
                "updatePolicy.minimalAction",
                &updates["minimalAction"],
                "REPLACE",
            ),
            (
                "distributionPolicy.targetShape",
                &self.distribution_policy["targetShape"],
                "EVEN",
            ),
            (
                "instanceLifecyclePolicy.defaultActionOnFailure",
                &others("instanceLifecyclePolicy")["defaultActionOnFailure"],
                "REPAIR",
            ),
        ];
        let changed = fixed
            .into_iter()
            .find(|(_, given, own)| !given.is_null() && given != own);
        let is_set = |value: &Value| {
            ![
                Value::Null,
                0.into(),
                "".into(),
                Map::new().into(),
                Value::Array(Vec::new()),
            ]
            .contains(value)
        };
        let unknown = (self.others.iter())
            .find(|(name, value)| is_set(value) && !SHOWN_BY_READS.contains(&name.as_str()));
        let unserved = (changed.map(|(name, ..)| name))
            .or(unknown.map(|(name, _)| name.as_str()))
            .or((self.versions.len() > 1).then_some("versions[1]"));
        match unserved {
            Some(name) => Err(wire::invalid(
                &format!("resource.{name:.100}"),
                "",
                "The nodelab mock does not serve this setting",
            )),
            None => Ok(()),
        }
    }

    /// The URL and content of the template that the body names, if any.
    fn template(&self, world: &World) -> Result<Option<(String, Value)>, Refusal> {
        let in_version = self
            .versions
            .first()
            .and_then(|version| version["instanceTemplate"].as_str());
        let Some(reference) = in_version.or(self.instance_template.as_deref()) else {
            return Ok(None);
        };
        let link = templates::full_link(reference);
        let template =
            templates::find(&world.fleet, &link).ok_or_else(|| wire::not_found(reference))?;
        Ok(Some((link, template)))
    }

    fn apply(&self, spec: &mut GroupSpec) {
        if let Some(base) = &self.base_instance_name {
            spec.gce.base_instance_name = Some(base.clone());
        }
        if let Some(results) = &self.list_managed_instances_results {
            spec.gce.paginated = results == "PAGINATED";
        }
        if let Some(kind) = self.update_policy["type"].as_str() {
            spec.gce.proactive = kind == "PROACTIVE";
        }
    }
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// 64-bit numbers come as strings.
fn number(value: &Value) -> Option<u32> {
    let in_text = || value.as_str()?.parse().ok();
    value
        .as_u64()
        .and_then(|number| number.try_into().ok())
        .or_else(in_text)
}

/// Makes a spec say what a template does. Of the metadata it keeps only what shows on a Node.
pub(super) fn apply_template(spec: &mut GroupSpec, properties: &Value) -> Result<(), Refusal> {
    let refuse =
        |field: &str, why: &str| wire::invalid(&format!("resource.properties.{field}"), "", why);
    let machine = properties["machineType"].as_str();
    let machine = machine.ok_or_else(|| refuse("machineType", "Must be given"))?;
    if !(properties["metadata"].is_object() || properties["metadata"].is_null()) {
        return Err(refuse("metadata", "Must be an object"));
    }
    let metadata = |key: &str| {
        let item = items(&properties["metadata"]["items"])
            .iter()
            .find(|item| item["key"] == key);
        item.and_then(|item| item["value"].as_str())
    };
    let env = metadata(kube_env::KEY).map(KubeEnv::parse).transpose();
    let env = env.map_err(|why| refuse("metadata", &why))?;
    let bound = |key| metadata(key).and_then(|text| text.parse().ok());
    let scheduling = &properties["scheduling"];
    let boot_disk = items(&properties["disks"])
        .iter()
        .find(|disk| disk["boot"] == true);
    let gpus = &properties["guestAccelerators"][0];

    spec.machine = Machine::named(names::last_segment(machine));
    spec.min = bound(MIN_KEY).unwrap_or(0);
    spec.max = bound(MAX_KEY).unwrap_or(DEFAULT_MAX);
    spec.foreign = metadata(CLUSTER_KEY).is_some_and(|name| name != MockCloud::CLUSTER);
    spec.spot = scheduling["provisioningModel"] == "SPOT" || scheduling["preemptible"] == true;
    spec.labels.clear();
    spec.tags = env
        .iter()
        .map(|env| (kube_env::KEY.into(), env.text("amd64")))
        .collect();
    spec.gce.omit_kube_env = env.is_none();
    spec.gce.max_pods = None;
    spec.taints = env.unwrap_or_default().taints;
    spec.gce.flex_start = scheduling["provisioningModel"] == "FLEX_START";
    spec.gce.disk_size_gb =
        boot_disk.and_then(|disk| number(&disk["initializeParams"]["diskSizeGb"]));
    spec.gce.accelerator = (gpus["acceleratorType"]
        .as_str()
        .zip(number(&gpus["acceleratorCount"])))
    .map(|(kind, count)| Accelerator::new(names::last_segment(kind), count));
    Ok(())
}

fn refused(problem: nodelab_input::Problem) -> Refusal {
    Refusal::native(400, "invalid", format!("Invalid resource: {problem}"))
}

fn check_size(size: u32) -> Result<u32, Refusal> {
    let refusal = || {
        wire::invalid(
            "resource.targetSize",
            &size.to_string(),
            "Must be at most 200000",
        )
    };
    (size <= MAX_GROUP_SIZE).then_some(size).ok_or_else(refusal)
}

fn use_template(world: &mut World, group: &str, (link, template): (String, Value)) {
    world.watch_settings(group);
    templates::keep(&mut world.fleet, &link, template);
    world.fleet.gce_mut().template_of.insert(group.into(), link);
}

pub(super) async fn insert(request: &Request<'_>) -> Reply {
    let body = request.json::<Manager>();
    let name = body.as_ref().map_or("", |manager| &manager.name);
    let change = |world: &mut World, cause: &Cause| {
        let manager = body.as_ref().map_err(Refusal::clone)?;
        wire::check_name("resource.name", name)?;
        manager.check_served()?;
        if let Some(other) = world.fleet.group(name) {
            return Err(wire::already_exists(
                &Scope::of(other).path("instanceGroupManagers", name),
            ));
        }
        let missing = |field| wire::invalid(field, "", "Must be given");
        let template = manager
            .template(world)?
            .ok_or_else(|| missing("resource.instanceTemplate"))?;
        let size = check_size(
            manager
                .target_size
                .ok_or_else(|| missing("resource.targetSize"))?,
        )?;
        let mut spec = GroupSpec::new(name);
        apply_template(&mut spec, &template.1["properties"])?;
        manager.apply(&mut spec);
        spec.gce.regional = matches!(request.scope, Scope::Region(_));
        spec.zones = zones(request.scope, manager)?;
        // The API knows no bounds, so the first size may lie outside those in the template.
        spec.size = Some(size.max(spec.min).min(spec.max));
        world.create_group(spec, cause).map_err(refused)?;
        world.set_target(name, size, cause);
        world.reconcile_now(name);
        world.fleet.gce_mut().resize_requests.remove(name);
        use_template(world, name, template);
        Ok(Effect::Done)
    };
    request
        .write(groups::link(request.scope, name), change)
        .await
}

fn zones(scope: Scope<'_>, manager: &Manager) -> Result<Vec<String>, Refusal> {
    let named = items(&manager.distribution_policy["zones"]);
    match scope {
        Scope::Region(region) if named.is_empty() => Ok(["a", "b", "c"]
            .map(|letter| format!("{region}-{letter}"))
            .into()),
        Scope::Region(region) => (named.iter())
            .map(
                |entry| match names::last_segment(entry["zone"].as_str().unwrap_or_default()) {
                    zone if names::region_of(zone) == region => Ok(zone.to_owned()),
                    zone => Err(wire::invalid(
                        "resource.distributionPolicy.zones",
                        zone,
                        "Must be in the group's region",
                    )),
                },
            )
            .collect(),
        Scope::Zone(zone) => Ok(vec![zone.to_owned()]),
        Scope::Global => Ok(Vec::new()),
    }
}

pub(super) async fn patch(request: &Request<'_>, name: &str) -> Reply {
    let change = |world: &mut World, cause: &Cause| {
        let group = request.group(&world.fleet, name)?;
        let manager: Manager = request.json()?;
        manager.check_served()?;
        if (manager.fingerprint.as_ref()).is_some_and(|given| *given != groups::fingerprint(group))
        {
            let message = "Supplied fingerprint does not match the current fingerprint.";
            return Err(Refusal::native(412, "conditionNotMet", message));
        }
        let size = manager.target_size.map(check_size).transpose()?;
        let current = templates::link_of(&world.fleet, group);
        let template = manager
            .template(world)?
            .filter(|(link, _)| *link != current);
        let mut spec = group.spec.clone();
        if let Some((_, template)) = &template {
            apply_template(&mut spec, &template["properties"])?;
        }
        manager.apply(&mut spec);
        if spec != group.spec {
            world
                .update_group(name, |old| *old = spec)
                .map_err(refused)?;
        }
        if let Some(template) = template {
            use_template(world, name, template);
        }
        let resize =
            |size| Effect::Started(world.start_operation(name, Change::Resize(size), cause));
        Ok(size.map_or(Effect::Done, resize))
    };
    request
        .write(groups::link(request.scope, name), change)
        .await
}

pub(super) async fn delete(request: &Request<'_>, name: &str) -> Reply {
    let change = |world: &mut World, cause: &Cause| {
        request.group(&world.fleet, name)?;
        world.delete_group(name, cause);
        Ok(Effect::Done)
    };
    request
        .write(groups::link(request.scope, name), change)
        .await
}
