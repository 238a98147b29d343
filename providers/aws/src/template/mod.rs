//! The Node that a group would add.

mod hints;
mod node;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Mutex,
};

pub(crate) use hints::options;
pub(crate) use node::Build;
use nodelab_provider_api::{Error, ErrorKind, NodeInfo, Result};

use crate::{
    api::{Api, Asg, Ec2, Image, InstanceType, Launch, LaunchData, Nodegroup, Override, Source},
    lock,
};

const CLUSTER_TAG: &str = "eks:cluster-name";
const NODEGROUP_TAG: &str = "eks:nodegroup-name";
const IMAGES_KEPT: usize = 4096;

/// Keeps what never changes: instance types, images and the ids of zones.
#[derive(Default)]
pub(crate) struct Templates {
    types: Mutex<BTreeMap<String, InstanceType>>,
    images: Mutex<BTreeMap<String, Image>>,
    zone_ids: Mutex<Option<BTreeMap<String, String>>>,
}

/// Returns a value that changes whenever the group's own description shows that its template has. An
/// instance refresh shows only in its instances, as the first one comes from another launch template.
pub(crate) fn revision(asg: &Asg) -> String {
    let tags = (asg.tags.iter()).filter(|(key, _)| !key.starts_with(crate::driver::LOAN_TAG));
    format!(
        "{:?}",
        (
            &asg.launch,
            &asg.zones,
            Vec::from_iter(tags),
            other_templates(asg)
        )
    )
}

/// The launch templates of the group's instances, other than the one that the group names.
fn other_templates(asg: &Asg) -> BTreeSet<&crate::api::TemplateVersion> {
    let used = asg
        .members
        .iter()
        .filter_map(|member| member.template.as_ref());
    used.filter(|it| !matches!(&asg.launch.source, Some(Source::Template(own)) if own == *it))
        .collect()
}

/// Turns a lasting error, such as a missing permission, into the default value. Use it for calls that a
/// template can do without.
fn if_allowed<T: Default>(outcome: Result<T>) -> Result<T> {
    match outcome {
        Err(error)
            if !error.kind().is_transient() && error.kind() != ErrorKind::Unauthenticated =>
        {
            tracing::warn!(%error, "building a template without this");
            Ok(T::default())
        }
        outcome => outcome,
    }
}

impl Templates {
    pub(crate) async fn build(&self, api: &Api, asg: &Asg) -> Result<NodeInfo> {
        let nodegroup = match (asg.tags.get(CLUSTER_TAG), asg.tags.get(NODEGROUP_TAG)) {
            (Some(cluster), Some(name)) => Some(api.eks.nodegroup(cluster, name).await?),
            _ => None,
        };
        // A refresh of a group without instances is over at once.
        let refreshed = match asg.members.is_empty() {
            true => None,
            false => match api.autoscaling.refreshed_launch(&asg.name).await {
                // An emulator of AWS that lacks the call answers with no error code.
                Err(error) if error.kind() == ErrorKind::Unavailable && error.code().is_none() => {
                    None
                }
                outcome => if_allowed(outcome)?,
            },
        };
        let launch = refreshed.as_ref().unwrap_or(&asg.launch);
        let (names, builds): (Vec<_>, Vec<_>) = self
            .choices(api, asg, launch, nodegroup.as_ref())
            .await?
            .into_iter()
            .unzip();
        let types = self.types(api, asg, &names).await?;
        let zone_ids = self.zone_ids(api).await?;
        let mut kinds = Vec::new();
        for (machine, build) in types.iter().zip(&builds) {
            for index in 0..asg.zones.len().max(1) {
                let zone = asg.zones.get(index);
                let zone_id = zone.and_then(|zone| zone_ids.get(zone));
                let mut info = build.node(&asg.name, machine, &api.session.region, zone, zone_id);
                hints::apply(&mut info, &asg.tags);
                if let Some(nodegroup) = &nodegroup {
                    apply_nodegroup(&mut info, nodegroup);
                }
                kinds.push(info);
            }
        }
        NodeInfo::any_of(kinds).ok_or_else(|| {
            misconfigured(
                asg,
                "it names no instance type, and none meets its requirements",
            )
        })
    }

    /// Every type that the group may launch. A mixed instances policy outranks the template.
    async fn choices(
        &self,
        api: &Api,
        asg: &Asg,
        launch: &Launch,
        nodegroup: Option<&Nodegroup>,
    ) -> Result<Vec<(String, Build)>> {
        let usual = match &launch.source {
            Some(Source::Configuration(name)) => api.autoscaling.launch_configuration(name).await?,
            Some(Source::Template(template)) => api.ec2.launch_template(template).await?,
            None => {
                return Err(misconfigured(
                    asg,
                    "it has no launch template or launch configuration",
                ));
            }
        };
        let none = [Override::default()];
        let overrides = if launch.overrides.is_empty() {
            &none[..]
        } else {
            &launch.overrides
        };
        let mut choices = Vec::new();
        let mut own_templates = BTreeMap::new();
        for entry in overrides {
            if let Some(template) = entry
                .template
                .as_ref()
                .filter(|it| !own_templates.contains_key(it))
            {
                own_templates.insert(template, api.ec2.launch_template(template).await?);
            }
            let data = (entry.template.as_ref())
                .and_then(|it| own_templates.get(it))
                .unwrap_or(&usual);
            let build = match nodegroup.and_then(|it| it.image.zip(Some(it.disk_gib))) {
                Some((family, disk_gib)) => Build::managed(data, family, disk_gib),
                None => Build::new(data, &self.image(api, asg, data).await?),
            };
            let (name, requirements) = match (&entry.instance_type, &entry.requirements) {
                (None, None) => (&data.instance_type, &data.requirements),
                own => own,
            };
            let mut names = Vec::from_iter(name.clone());
            if let Some(requirements) = requirements {
                names.extend(
                    api.ec2
                        .types_meeting(requirements, &self.image(api, asg, data).await?)
                        .await?,
                );
            }
            choices.extend(names.into_iter().map(|name| (name, build.clone())));
        }
        Ok(choices)
    }

    async fn image(&self, api: &Api, asg: &Asg, data: &LaunchData) -> Result<Image> {
        let id = data.image_id().ok_or_else(|| {
            misconfigured(
                asg,
                "its launch template has no image id, to tell the system and the disk of its Nodes",
            )
        })?;
        if let Some(image) = lock(&self.images).get(id) {
            return Ok(image.clone());
        }
        let image = api.ec2.image(id).await?;
        let mut images = lock(&self.images);
        if images.len() >= IMAGES_KEPT {
            images.clear();
        }
        images.insert(id.into(), image.clone());
        Ok(image)
    }

    async fn zone_ids(&self, api: &Api) -> Result<BTreeMap<String, String>> {
        if let Some(known) = lock(&self.zone_ids).clone() {
            return Ok(known);
        }
        let ids = if_allowed(api.ec2.zone_ids().await)?;
        Ok(lock(&self.zone_ids).insert(ids).clone())
    }

    async fn types(&self, api: &Api, asg: &Asg, names: &[String]) -> Result<Vec<InstanceType>> {
        let mut unknown = names.to_vec();
        unknown.retain(|name| !lock(&self.types).contains_key(name));
        unknown.sort();
        unknown.dedup();
        for batch in unknown.chunks(Ec2::TYPE_BATCH) {
            let described = api.ec2.instance_types(batch).await?;
            lock(&self.types).extend(
                described
                    .into_iter()
                    .map(|described| (described.name.clone(), described)),
            );
        }
        let known = lock(&self.types);
        let find = |name: &String| {
            known
                .get(name)
                .cloned()
                .ok_or_else(|| misconfigured(asg, &format!("EC2 has no instance type {name}")))
        };
        names.iter().map(find).collect()
    }
}

/// Applies what EKS knows about a managed group, which overrides the Auto Scaling group's tags.
fn apply_nodegroup(info: &mut NodeInfo, nodegroup: &Nodegroup) {
    hints::apply(info, &nodegroup.tags);
    for (key, value) in &nodegroup.labels {
        info.set_label(key, value);
    }
    for (key, value, effect) in &nodegroup.taints {
        info.set_taint(key, value, effect);
    }
}

fn misconfigured(asg: &Asg, why: &str) -> Error {
    Error::new(
        ErrorKind::Configuration,
        format!("group {}: {why}", asg.name),
    )
}
