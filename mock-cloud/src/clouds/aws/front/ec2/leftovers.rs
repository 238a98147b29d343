//! Volumes and network interfaces that outlived their instance. Attached ones are not listed.

use super::filters::{Field, Filters};
use crate::{
    Leftover,
    clouds::aws::{
        front::{
            Outcome, Params, View, Xml,
            paging::{Page, page},
        },
        resource_id, subnet,
        tags::{GROUP_NAME, Tags},
    },
};

const FIELDS: &[Field<Leftover>] = &[
    ("status", |_| "available".into()),
    ("availability-zone", |leftover| leftover.zone.clone()),
];

pub(super) fn describe_volumes(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let page = matching(params, view, "VolumeId", "vol")?;
    xml.list("volumeSet", page.items, |xml, leftover| {
        let size = view
            .fleet
            .group(&leftover.group)
            .map(|group| group.spec.aws.disk());
        xml.text("volumeId", resource_id("vol", &leftover.instance))
            .text("volumeType", "gp3")
            .optional("size", size);
        write_shared(xml, leftover);
    });
    xml.optional("nextToken", page.next);
    Ok(())
}

pub(super) fn describe_interfaces(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let page = matching(params, view, "NetworkInterfaceId", "eni")?;
    xml.list("networkInterfaceSet", page.items, |xml, leftover| {
        xml.text("networkInterfaceId", resource_id("eni", &leftover.instance))
            .text("subnetId", subnet(&leftover.zone))
            .text("privateIpAddress", leftover.address);
        write_shared(xml, leftover);
    });
    xml.optional("nextToken", page.next);
    Ok(())
}

fn matching<'a>(
    params: Params<'_>,
    view: &View<'a>,
    id_list: &str,
    id_prefix: &str,
) -> Outcome<Page<&'a Leftover>> {
    let ids = params.texts(id_list);
    let filters = Filters::read(params, FIELDS)?;
    let matching = view
        .fleet
        .leftovers
        .iter()
        .enumerate()
        .filter(|(_, leftover)| {
            (ids.is_empty() || ids.contains(&resource_id(id_prefix, &leftover.instance).as_str()))
                && filters.admit_tagged(leftover, || tags(leftover))
        });
    page(params, usize::MAX, 5..=1000, matching)
}

fn tags(leftover: &Leftover) -> Tags {
    Tags::from([
        (GROUP_NAME.into(), leftover.group.clone()),
        (
            "node.k8s.amazonaws.com/instance_id".into(),
            leftover.instance.clone(),
        ),
    ])
}

fn write_shared(xml: &mut Xml, leftover: &Leftover) {
    xml.text("status", "available")
        .text("availabilityZone", &leftover.zone);
    super::tags::write(xml, &tags(leftover));
}
