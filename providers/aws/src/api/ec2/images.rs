//! Images.

use nodelab_provider_api::{Error, ErrorKind, Result};

use super::{Ec2, Element, Query};
use crate::api::errors::incomplete;

/// The families of images whose Nodes differ.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Linux,
    Bottlerocket,
    /// Windows, with its build number if the image's name gives the release.
    Windows(Option<&'static str>),
}

#[derive(Clone, Debug)]
pub(crate) struct Image {
    pub(crate) family: Family,
    /// The architecture, as EC2 spells it.
    pub(crate) architecture: String,
    pub(crate) virtualization: String,
    pub(crate) root_device: Option<String>,
    /// Each device and its size in GiB.
    pub(crate) volumes: Vec<(String, u32)>,
}

impl Family {
    /// Infers the family from an image's name and description, or from EKS's `amiType`.
    pub(crate) fn named_in(text: &str) -> Self {
        let text = text.to_ascii_lowercase();
        let builds = [
            ("2019", "10.0.17763"),
            ("2022", "10.0.20348"),
            ("2025", "10.0.26100"),
        ];
        // The release comes before the date in a name.
        let release = builds
            .into_iter()
            .filter_map(|(year, build)| Some((text.find(year)?, build)))
            .min();
        if text.contains("bottlerocket") {
            Self::Bottlerocket
        } else if text.starts_with("windows") {
            Self::Windows(release.map(|(_, build)| build))
        } else {
            Self::Linux
        }
    }
}

pub(super) fn volumes(parent: &Element, list: &str) -> Vec<(String, u32)> {
    let volume = |it: &Element| Some((it.text("deviceName")?.into(), it.parsed("ebs/volumeSize")?));
    parent.items(list).filter_map(volume).collect()
}

impl Ec2 {
    pub(crate) async fn image(&self, id: &str) -> Result<Image> {
        const ACTION: &str = "DescribeImages";
        let images = self
            .read_all(ACTION, Query::default().list("ImageId", [id]), "imagesSet")
            .await?;
        let missing = || {
            Error::new(
                ErrorKind::Configuration,
                format!("the image {id} does not exist"),
            )
        };
        let found = images.first().ok_or_else(missing)?;
        let words =
            ["platform", "name", "description", "imageLocation"].map(|field| found.text(field));
        let volumes = volumes(found, "blockDeviceMapping");
        let family = match (
            Family::named_in(&Vec::from_iter(words.into_iter().flatten()).join(" ")),
            &volumes[..],
        ) {
            // A copy under another name still has the small system volume, and one for data.
            (Family::Linux, [(_, ..=4), (data, _)]) if data == "/dev/xvdb" => Family::Bottlerocket,
            (family, _) => family,
        };
        Ok(Image {
            family,
            architecture: (found
                .text("architecture")
                .ok_or_else(|| incomplete(ACTION, "architecture"))?)
            .into(),
            virtualization: found.text("virtualizationType").unwrap_or("hvm").into(),
            root_device: found.text("rootDeviceName").map(str::to_owned),
            volumes,
        })
    }
}
