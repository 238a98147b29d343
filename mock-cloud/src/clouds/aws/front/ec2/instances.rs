//! Instances as EC2 sees them.

use std::collections::BTreeSet;

use super::filters::{Field, Filters, Tags};
use crate::{
    Phase,
    clouds::aws::{
        ACCOUNT, catalogue,
        front::{Outcome, Params, View, Xml, paging::page},
        resource_id,
        resources::image_for,
        subnet, tags,
    },
    world::{Instance, Refusal},
};

const FIELDS: &[Field<Instance>] = &[
    ("instance-id", |instance| instance.name().into()),
    ("instance-state-name", |instance| state(instance).1.into()),
    ("instance-type", |instance| instance.machine.name.clone()),
    ("availability-zone", |instance| instance.zone.clone()),
    ("private-dns-name", |instance| {
        instance.identity.node_name.clone()
    }),
    ("private-ip-address", |instance| {
        instance.address.to_string()
    }),
];

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let ids = BTreeSet::from_iter(params.texts("InstanceId"));
    if !ids.is_empty() && params.text("MaxResults").is_some() {
        let message = "The parameter instancesSet cannot be used with the parameter maxResults";
        return Err(Refusal::native(400, "InvalidParameterCombination", message));
    }
    let named: Vec<_> = (view.fleet.instances())
        .filter(|instance| ids.is_empty() || ids.contains(instance.name()))
        .collect();
    if let Some(id) = ids
        .iter()
        .find(|id| named.iter().all(|instance| instance.name() != **id))
    {
        return Err(Refusal::native(
            400,
            "InvalidInstanceID.NotFound",
            format!("The instance ID '{id}' does not exist"),
        ));
    }
    let filters = Filters::read(params, FIELDS)?;
    let matching = named
        .into_iter()
        .filter(|instance| filters.admit_tagged(instance, || tags_of(view, instance)));
    let page = page(
        params,
        usize::MAX,
        5..=1000,
        matching.map(|instance| (instance.serial, instance)),
    )?;
    xml.list("reservationSet", page.items, |xml, instance| {
        xml.text("reservationId", resource_id("r", instance.name()))
            .text("ownerId", ACCOUNT);
        xml.list("instancesSet", [instance], |xml, instance| {
            write(xml, view, instance)
        });
    });
    xml.optional("nextToken", page.next);
    Ok(())
}

fn state(instance: &Instance) -> (u8, &'static str) {
    match instance.phase {
        Phase::Creating => (0, "pending"),
        Phase::Running | Phase::Standby => (16, "running"),
        Phase::Terminating => (32, "shutting-down"),
        Phase::Failed | Phase::Terminated => (48, "terminated"),
        Phase::Stopped | Phase::Warm => (80, "stopped"),
    }
}

/// A group passes its tags on to its instances.
fn tags_of(view: &View<'_>, instance: &Instance) -> Tags {
    let mut tags = view
        .fleet
        .group(&instance.group)
        .map(tags::of)
        .unwrap_or_default();
    tags.insert("aws:autoscaling:groupName".into(), instance.group.clone());
    tags
}

fn write(xml: &mut Xml, view: &View<'_>, instance: &Instance) {
    let (code, name) = state(instance);
    let is_spot = view
        .fleet
        .group(&instance.group)
        .is_some_and(|group| group.spec.spot);
    xml.text("instanceId", instance.name())
        .text("imageId", image_for(&instance.machine))
        .text("instanceType", &instance.machine.name)
        .text("architecture", catalogue::architecture(&instance.machine))
        .text("privateDnsName", &instance.identity.node_name)
        .text("privateIpAddress", instance.address)
        .text("subnetId", subnet(&instance.zone))
        .text("launchTime", view.clock.iso(instance.created_at))
        .optional("instanceLifecycle", is_spot.then_some("spot"));
    xml.element("instanceState", |xml| {
        xml.text("code", code).text("name", name);
    });
    xml.element("placement", |xml| {
        xml.text("availabilityZone", &instance.zone);
    });
    xml.list("tagSet", tags_of(view, instance), |xml, (key, value)| {
        xml.text("key", key).text("value", value);
    });
}
