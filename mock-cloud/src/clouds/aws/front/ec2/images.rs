//! Describing images.

use std::time::Duration;

use super::filters::{Field, Filters};
use crate::clouds::aws::{
    ImageFamily,
    front::{Outcome, Params, View, Xml, paging::page},
    images::{IMAGES, Image},
    resource_id,
};

/// The account that publishes the images for EKS.
const OWNER: &str = "602401143452";

/// Every image that is asked for by id exists. One that is asked for by anything else, such as a
/// name or a tag, is the usual one of each architecture.
pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    params.accept(&[
        "Owner",
        "ExecutableBy",
        "IncludeDeprecated",
        "IncludeDisabled",
    ]);
    let mut ids = params.texts("ImageId");
    for filter in params.list("Filter") {
        let values = filter.texts("Value");
        if filter.required("Name")? == "image-id" {
            ids.extend(values);
        }
    }
    let fields: [Field<Image<'_>>; 2] = [
        ("architecture", |it| it.architecture.into()),
        ("name", Image::name),
    ];
    let filtered = Filters::read(params, &fields)
        .map(|filters| IMAGES.into_iter().filter(|it| filters.admit(it)).collect());
    let mut images: Vec<_> = ids.into_iter().map(Image::find).collect();
    if images.is_empty() {
        images = filtered
            .ok()
            .filter(|found: &Vec<_>| !found.is_empty())
            .unwrap_or_else(|| IMAGES[..2].into());
    }
    let page = page(params, usize::MAX, 1..=1000, images.into_iter().enumerate())?;
    xml.list("imagesSet", page.items, |xml, image| {
        write(xml, view, image)
    })
    .optional("nextToken", page.next);
    Ok(())
}

fn write(xml: &mut Xml, view: &View<'_>, image: Image<'_>) {
    let name = image.name();
    let volumes = image.family.volumes();
    let is_windows = image.family == ImageFamily::Windows;
    xml.text("imageId", image.id)
        .text("name", &name)
        .text("description", &name)
        .text("imageLocation", format_args!("amazon/{name}"))
        .text("imageOwnerId", OWNER)
        .text("imageOwnerAlias", "amazon")
        .text("isPublic", true)
        .text("creationDate", view.clock.iso(Duration::ZERO))
        .text("imageState", "available")
        .text("imageType", "machine")
        .text("architecture", image.architecture)
        .optional("platform", is_windows.then_some("windows"))
        .text(
            "platformDetails",
            if is_windows { "Windows" } else { "Linux/UNIX" },
        )
        .text(
            "usageOperation",
            if is_windows {
                "RunInstances:0002"
            } else {
                "RunInstances"
            },
        )
        .text("virtualizationType", "hvm")
        .text("hypervisor", "xen")
        .text("enaSupport", true)
        .text("sriovNetSupport", "simple")
        .text("rootDeviceType", "ebs")
        .text("rootDeviceName", volumes[0].0);
    xml.list("blockDeviceMapping", volumes, |xml, (device, gib)| {
        xml.text("deviceName", device).element("ebs", |xml| {
            xml.text(
                "snapshotId",
                resource_id("snap", &format!("{} {device}", image.id)),
            )
            .text("volumeSize", gib)
            .text("volumeType", "gp3")
            .text("deleteOnTermination", true)
            .text("encrypted", false);
        });
    });
}
