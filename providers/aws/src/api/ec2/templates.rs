//! Launch templates.

use nodelab_provider_api::{Error, ErrorKind, Result};

use super::{Ec2, Query};
use crate::api::{Requirements, TemplateVersion};

/// What is kept of a launch template or configuration: never its user-data.
#[derive(Clone, Debug)]
pub(crate) struct LaunchData {
    pub(crate) instance_type: Option<String>,
    pub(crate) requirements: Option<Requirements>,
    pub(crate) image: Option<String>,
    /// Each device and its size in GiB.
    pub(crate) volumes: Vec<(String, u32)>,
    /// The cores and the threads of each, where they are not the type's own.
    pub(crate) cpu_options: (Option<u32>, Option<u32>),
}

impl LaunchData {
    /// The image, unless it is given by an alias that EC2 did not resolve.
    pub(crate) fn image_id(&self) -> Option<&str> {
        self.image
            .as_deref()
            .filter(|image| image.starts_with("ami-"))
    }
}

impl Ec2 {
    /// Reads a launch template. An image alias is resolved to the id that it points at now.
    pub(crate) async fn launch_template(&self, template: &TemplateVersion) -> Result<LaunchData> {
        let query = match &template.id {
            Some(id) => Query::default().with("LaunchTemplateId", id),
            None => Query::default().optional("LaunchTemplateName", template.name.as_ref()),
        };
        let query = query
            .list("LaunchTemplateVersion", [&template.version])
            .with("ResolveAlias", true);
        let versions = self
            .read_all(
                "DescribeLaunchTemplateVersions",
                query,
                "launchTemplateVersionSet",
            )
            .await?;
        let data = versions
            .first()
            .and_then(|version| version.child("launchTemplateData"))
            .ok_or_else(|| {
                let name = template
                    .name
                    .as_deref()
                    .or(template.id.as_deref())
                    .unwrap_or_default();
                Error::new(
                    ErrorKind::Configuration,
                    format!(
                        "the launch template {name} has no version {}",
                        template.version
                    ),
                )
            })?;
        Ok(LaunchData {
            instance_type: data.text("instanceType").map(str::to_owned),
            requirements: data
                .child("instanceRequirements")
                .map(Requirements::from_template),
            image: data.text("imageId").map(str::to_owned),
            volumes: super::images::volumes(data, "blockDeviceMappingSet"),
            cpu_options: (
                data.parsed("cpuOptions/coreCount"),
                data.parsed("cpuOptions/threadsPerCore"),
            ),
        })
    }
}
