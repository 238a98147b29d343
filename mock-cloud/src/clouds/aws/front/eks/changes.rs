//! Creating a managed node group, and changing its configuration.

use std::collections::BTreeMap;

use axum::{
    body::Bytes,
    extract::{Path, State},
    response::Response,
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    super::{Outcome, asked, errors::brief, launch},
    EFFECTS, find, invalid, nodegroup, parse, reply,
    upgrades::{self, TemplateChoice, UpdateConfig},
};
use crate::{
    CallClass, GroupSpec, Machine, MockCloud, Taint,
    clouds::aws::ImageFamily,
    world::{Call, Refusal, World},
};

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct Scaling {
    min_size: Option<u32>,
    max_size: Option<u32>,
    desired_size: Option<u32>,
}

impl Scaling {
    /// Sets the bounds and returns the target.
    fn apply(&self, spec: &mut GroupSpec, target: u32) -> Outcome<u32> {
        (spec.min, spec.max) = (
            self.min_size.unwrap_or(spec.min),
            self.max_size.unwrap_or(spec.max),
        );
        let desired = self.desired_size.unwrap_or(target);
        if !(spec.min..=spec.max).contains(&desired) {
            return Err(invalid(format!(
                "Desired size {desired} must be between minimum {} and maximum {}",
                spec.min, spec.max
            )));
        }
        Ok(desired)
    }
}

/// Adds taints written in EKS's way. An effect that EKS lacks is refused with the rest of the spec.
fn add_taints(spec: &mut GroupSpec, taints: Vec<Taint>) {
    for taint in taints.into_iter().map(from_eks) {
        spec.taints
            .retain(|own| (&own.key, &own.effect) != (&taint.key, &taint.effect));
        spec.taints.push(taint);
    }
}

fn from_eks(taint: Taint) -> Taint {
    let effect = EFFECTS.iter().find(|(_, eks)| *eks == taint.effect);
    Taint {
        effect: effect.map_or(taint.effect, |(effect, _)| (*effect).into()),
        ..taint
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct NewNodegroup {
    nodegroup_name: String,
    scaling_config: Scaling,
    instance_types: Vec<String>,
    subnets: Vec<String>,
    capacity_type: Option<String>,
    disk_size: Option<u32>,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    tags: BTreeMap<String, String>,
    launch_template: Option<TemplateChoice>,
    update_config: Option<UpdateConfig>,
    ami_type: Option<String>,
    node_role: Option<String>,
    version: Option<String>,
    release_version: Option<String>,
    remote_access: Value,
    #[serde(rename = "clientRequestToken")]
    _token: Option<String>,
}

impl NewNodegroup {
    fn spec(self, cluster: &str, world: &World) -> Outcome<GroupSpec> {
        let (first, others) = match self.instance_types.split_first() {
            Some((first, others)) => (first.as_str(), others),
            None => ("t3.medium", &[][..]),
        };
        let mut spec = GroupSpec::new(self.nodegroup_name)
            .machine(Machine::named(first))
            .bounds(1, 2);
        spec.size = Some(self.scaling_config.apply(&mut spec, 2)?);
        spec.aws.edits.subnets =
            launch::place_subnets(world, self.subnets.iter().map(String::as_str));
        spec.zones = spec
            .aws
            .edits
            .subnets
            .iter()
            .map(|(_, zone)| zone.clone())
            .collect();
        spec.aws.image = ImageFamily::named_in(self.ami_type.as_deref().unwrap_or_default());
        spec.spot = self.capacity_type.as_deref() == Some("SPOT");
        spec.labels = self.labels;
        spec.tags = self.tags;
        add_taints(&mut spec, self.taints);
        spec.aws.managed = true;
        spec.aws.instance_types = others.to_vec();
        spec.aws.disk_gib = self.disk_size;
        spec.aws.edits.cluster = Some(cluster.into());
        let kept = &mut spec.aws.edits.nodegroup;
        kept.set("nodeRole", self.node_role);
        kept.set("version", self.version);
        kept.set("releaseVersion", self.release_version);
        kept.set("remoteAccess", self.remote_access);
        kept.set("updateConfig", json!(self.update_config));
        if let Some(template) = &self.launch_template {
            template.apply(&mut spec, self.instance_types, world)?;
        }
        Ok(spec)
    }
}

pub(super) async fn create(
    State(mock): State<MockCloud>,
    Path(cluster): Path<String>,
    body: Bytes,
) -> Response {
    let created = mock.write(
        asked::of_nodegroup(Call::new(CallClass::Other, "eks:CreateNodegroup"), &body),
        |world, cause| {
            let spec = parse::<NewNodegroup>(&body)?.spec(&cluster, world)?;
            let name = spec.name.clone();
            if world.fleet.group(&name).is_some() {
                return Err(Refusal::native(
                    409,
                    "ResourceInUseException",
                    format!("NodeGroup already exists with name {name}"),
                ));
            }
            world.create_group(spec, cause).map_err(invalid)?;
            Ok(nodegroup(
                find(&world.fleet, &cluster, &name)?,
                "CREATING",
                &mock,
            ))
        },
    );
    reply("CreateNodegroup", created.await)
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct NewConfig {
    scaling_config: Scaling,
    labels: LabelChanges,
    taints: TaintChanges,
    update_config: Option<UpdateConfig>,
    #[serde(rename = "clientRequestToken")]
    _token: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct LabelChanges {
    add_or_update_labels: BTreeMap<String, String>,
    remove_labels: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct TaintChanges {
    add_or_update_taints: Vec<Taint>,
    remove_taints: Vec<Taint>,
}

pub(super) async fn update(
    State(mock): State<MockCloud>,
    Path((cluster, name)): Path<(String, String)>,
    body: Bytes,
) -> Response {
    let call = Call::new(CallClass::Resize, "eks:UpdateNodegroupConfig").group(brief(&name));
    let call = asked::of_nodegroup(call, &body);
    let updated = mock.write(call, |world, cause| {
        let group = find(&world.fleet, &cluster, &name)?;
        let config = parse::<NewConfig>(&body)?;
        let mut spec = group.spec.clone();
        let id = upgrades::config_update_id(&name, group.revision);
        if let Some(pace) = &config.update_config {
            spec.aws.edits.nodegroup.set("updateConfig", json!(pace));
        }
        let target = config.scaling_config.apply(&mut spec, group.target)?;
        spec.labels
            .retain(|key, _| !config.labels.remove_labels.contains(key));
        spec.labels.extend(config.labels.add_or_update_labels);
        for gone in config.taints.remove_taints.into_iter().map(from_eks) {
            spec.taints
                .retain(|own| (&own.key, &own.effect) != (&gone.key, &gone.effect));
        }
        add_taints(&mut spec, config.taints.add_or_update_taints);
        world
            .update_group(&name, |own| *own = spec)
            .map_err(invalid)?;
        world.set_target(&name, target, cause);
        Ok(upgrades::config_update(&id))
    });
    reply("UpdateNodegroupConfig", updated.await)
}
