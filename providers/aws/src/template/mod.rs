//! The Node that a group would add.

mod capacity;
mod hints;

use std::{collections::BTreeMap, sync::Mutex};

pub(crate) use capacity::{set_least_of, set_storage};
pub(crate) use hints::options;
use nodelab_objects::labels;
use nodelab_provider_api::{Error, ErrorKind, NodeInfo, Result};

use crate::{
    api::{Api, Asg, Ec2, InstanceType, LaunchData, Source, TemplateVersion},
    lock,
};

const CLUSTER_TAG: &str = "eks:cluster-name";
const NODEGROUP_TAG: &str = "eks:nodegroup-name";
const VERSIONS_KEPT: usize = 4096;

/// Keeps what never changes: instance types and numbered versions of launch templates.
#[derive(Default)]
pub(crate) struct Templates {
    types: Mutex<BTreeMap<String, InstanceType>>,
    versions: Mutex<BTreeMap<TemplateVersion, LaunchData>>,
}

/// Changes whenever the group's own description shows that its template has.
pub(crate) fn revision(asg: &Asg) -> String {
    let tags = asg
        .tags
        .iter()
        .filter(|(key, _)| !key.starts_with(crate::driver::LOAN_TAG));
    format!(
        "{:?}",
        (&asg.launch, asg.zones.first(), Vec::from_iter(tags))
    )
}

impl Templates {
    pub(crate) async fn build(&self, api: &Api, asg: &Asg) -> Result<NodeInfo> {
        let data = match &asg.launch.source {
            Some(Source::Configuration(name)) => api.autoscaling.launch_configuration(name).await?,
            Some(Source::Template(template)) => self.version(api, template).await?,
            None => {
                return Err(misconfigured(
                    asg,
                    "it has no launch template or launch configuration",
                ));
            }
        };
        let types = self
            .types(api, asg, &type_names(api, asg, &data).await?)
            .await?;
        let first = types.first().ok_or_else(|| {
            misconfigured(
                asg,
                "it names no instance type, and none meets its requirements",
            )
        })?;
        let nodegroup = match (asg.tags.get(CLUSTER_TAG), asg.tags.get(NODEGROUP_TAG)) {
            (Some(cluster), Some(name)) => Some(api.eks.nodegroup(cluster, name).await?),
            _ => None,
        };

        let mut info = NodeInfo::for_group(&asg.name);
        describe(&mut info, first, &api.session.region, asg.zones.first());
        set_least_of(
            &mut info,
            &types,
            nodegroup
                .as_ref()
                .is_some_and(|group| !group.has_custom_image),
        );
        if let Some(gib) =
            root_volume(&data).or(nodegroup.as_ref().and_then(|group| group.disk_gib))
        {
            set_storage(&mut info, gib);
        }
        hints::apply(&mut info, &asg.tags);
        if let Some(nodegroup) = nodegroup {
            hints::apply(&mut info, &nodegroup.tags);
            for (key, value) in nodegroup.labels {
                info.set_label(key, value);
            }
            for (key, value, effect) in nodegroup.taints {
                info.set_taint(&key, &value, effect);
            }
        }
        Ok(info)
    }

    async fn version(&self, api: &Api, template: &TemplateVersion) -> Result<LaunchData> {
        if let Some(data) = lock(&self.versions).get(template) {
            return Ok(data.clone());
        }
        let data = api.ec2.launch_template(template).await?;
        if template.id.is_some() && !template.version.starts_with('$') {
            let mut versions = lock(&self.versions);
            if versions.len() >= VERSIONS_KEPT {
                versions.clear();
            }
            versions.insert(template.clone(), data.clone());
        }
        Ok(data)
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

/// Sets the labels that a kubelet and the cloud's controllers give every node.
pub(crate) fn describe(
    info: &mut NodeInfo,
    machine: &InstanceType,
    region: &str,
    zone: Option<&String>,
) {
    info.set_label(labels::OS, "linux");
    info.set_label(labels::ARCH, machine.arch);
    info.set_label(labels::INSTANCE_TYPE, &machine.name);
    info.set_label(labels::REGION, region);
    if let Some(zone) = zone {
        info.set_label(labels::ZONE, zone);
        info.set_label("topology.ebs.csi.aws.com/zone", zone);
    }
}

/// Every type that the group may launch. A mixed instances policy outranks the template.
async fn type_names(api: &Api, asg: &Asg, data: &LaunchData) -> Result<Vec<String>> {
    let launch = &asg.launch;
    let (mut names, requirements) = if launch.types.is_empty() && launch.requirements.is_empty() {
        (
            Vec::from_iter(data.instance_type.clone()),
            data.requirements.as_slice(),
        )
    } else {
        (launch.types.clone(), launch.requirements.as_slice())
    };
    for requirements in requirements {
        let image = data.image_id().ok_or_else(|| misconfigured(asg, "it picks types by attribute, but its launch template has no image id to give their architecture"))?;
        names.extend(api.ec2.types_meeting(requirements, image).await?);
    }
    Ok(names)
}

/// With several volumes, or another device, there is no telling which one pods write to.
pub(crate) fn root_volume(data: &LaunchData) -> Option<u32> {
    match &data.volumes[..] {
        [(device, gib)] if device == "/dev/xvda" => Some(*gib),
        _ => None,
    }
}

fn misconfigured(asg: &Asg, why: &str) -> Error {
    Error::new(
        ErrorKind::Configuration,
        format!("group {}: {why}", asg.name),
    )
}
