//! The images that instances boot. Any other id is taken for Amazon Linux on x86, so that set-up
//! code may keep its own ids.

use super::ImageFamily::{self, Al2023, Bottlerocket, Windows};
use crate::MachineType;

const ALIAS: &str = "resolve:ssm:";

#[derive(Clone, Copy)]
pub(super) struct Image<'a> {
    pub(super) id: &'a str,
    pub(super) family: ImageFamily,
    pub(super) architecture: &'static str,
    /// `standard`, or the accelerator that it has drivers for.
    pub(super) variant: &'static str,
}

const fn image(
    id: &'static str,
    family: ImageFamily,
    architecture: &'static str,
    variant: &'static str,
) -> Image<'static> {
    Image {
        id,
        family,
        architecture,
        variant,
    }
}

pub(super) const IMAGES: [Image<'static>; 10] = [
    image("ami-0a1b2c3d4e5f60086", Al2023, "x86_64", "standard"),
    image("ami-0a1b2c3d4e5f60a64", Al2023, "arm64", "standard"),
    image("ami-0a1b2c3d4e5f61086", Al2023, "x86_64", "nvidia"),
    image("ami-0a1b2c3d4e5f61a64", Al2023, "arm64", "nvidia"),
    image("ami-0a1b2c3d4e5f62086", Al2023, "x86_64", "neuron"),
    image("ami-0a1b2c3d4e5fb0086", Bottlerocket, "x86_64", "standard"),
    image("ami-0a1b2c3d4e5fb0a64", Bottlerocket, "arm64", "standard"),
    image("ami-0a1b2c3d4e5fb1086", Bottlerocket, "x86_64", "nvidia"),
    image("ami-0a1b2c3d4e5fb1a64", Bottlerocket, "arm64", "nvidia"),
    image("ami-0a1b2c3d4e5fc0086", Windows, "x86_64", "standard"),
];

impl ImageFamily {
    /// The device that pods write to, and its size in GiB unless a launch gives another.
    pub(super) fn pod_volume(self) -> (&'static str, u32) {
        match self {
            Al2023 => ("/dev/xvda", 20),
            Bottlerocket => ("/dev/xvdb", 20),
            Windows => ("/dev/sda1", 50),
        }
    }

    /// Every volume of the image, the root volume first.
    pub(super) fn volumes(self) -> Vec<(&'static str, u32)> {
        let system = (self == Bottlerocket).then_some(("/dev/xvda", 2));
        system.into_iter().chain([self.pod_volume()]).collect()
    }

    /// The family that a name of a parameter or an `amiType` speaks of.
    pub(super) fn named_in(text: &str) -> Self {
        match text.to_ascii_lowercase() {
            text if text.contains("bottlerocket") => Bottlerocket,
            text if text.contains("windows") => Windows,
            _ => Al2023,
        }
    }
}

impl<'a> Image<'a> {
    /// Finds an image by id, or by an alias such as `resolve:ssm:NAME`.
    pub(super) fn find(reference: &'a str) -> Self {
        if let Some(parameter) = reference.strip_prefix(ALIAS) {
            return Self::of_parameter(parameter);
        }
        let known = IMAGES.into_iter().find(|image| image.id == reference);
        known.unwrap_or(Self {
            id: reference,
            ..IMAGES[0]
        })
    }

    pub(super) fn for_machine(family: ImageFamily, machine: &MachineType) -> Self {
        Self::best(family, machine.arch == "arm64", "standard")
    }

    /// Every release is the mock's one image for that family, architecture and accelerator.
    pub(super) fn of_parameter(name: &str) -> Self {
        let variant = match name {
            _ if name.contains("nvidia") || name.contains("-gpu") => "nvidia",
            _ if name.contains("neuron") => "neuron",
            _ => "standard",
        };
        Self::best(ImageFamily::named_in(name), name.contains("arm64"), variant)
    }

    fn best(family: ImageFamily, is_arm: bool, variant: &str) -> Self {
        let misfit = |it: &Image<'_>| {
            (
                it.family != family,
                (it.architecture == "arm64") != is_arm,
                it.variant != variant,
            )
        };
        IMAGES.into_iter().min_by_key(misfit).unwrap_or(IMAGES[0])
    }

    pub(super) fn name(&self) -> String {
        let Self {
            architecture,
            variant,
            ..
        } = self;
        match self.family {
            Al2023 => format!("amazon-eks-node-al2023-{architecture}-{variant}-1.34-v20260101"),
            Bottlerocket => format!("bottlerocket-aws-k8s-1.34-{variant}-{architecture}-v1.50.0"),
            Windows => "Windows_Server-2022-English-Core-EKS_Optimized-1.34-2026.01.01".into(),
        }
    }
}
