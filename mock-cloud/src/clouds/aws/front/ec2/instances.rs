//! Instances as EC2 sees them.

use std::collections::{BTreeMap, BTreeSet};

use super::filters::{Field, Filters, Tags};
use crate::{
    Phase,
    clouds::aws::{
        ACCOUNT, catalogue,
        front::{Edit, Outcome, Params, View, Xml, errors::brief, paging::page},
        network::{security_groups, zone_id},
        resource_id,
        resources::image_for,
        subnet, tags,
    },
    world::{Instance, Refusal},
};

const FIELDS: &[Field<Instance>] = &[
    ("instance-id", |instance| instance.name().into()),
    ("instance-state-name", |instance| {
        state(instance.phase).1.into()
    }),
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
    let named = named(view, &ids)?;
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

/// The listed instances with these ids, or all of them, oldest first.
pub(super) fn named<'a>(view: &View<'a>, ids: &BTreeSet<&str>) -> Outcome<Vec<&'a Instance>> {
    let listed = view
        .fleet
        .instances()
        .chain(view.fleet.ended(view.world.now()));
    let named: BTreeMap<_, _> = listed
        .filter(|instance| ids.is_empty() || ids.contains(instance.name()))
        .map(|instance| (instance.serial, instance))
        .collect();
    let is_unknown = |id: &&&str| named.values().all(|instance| instance.name() != **id);
    if let Some(id) = ids.iter().find(is_unknown) {
        let message = format!("The instance ID '{}' does not exist", brief(id));
        return Err(Refusal::native(400, "InvalidInstanceID.NotFound", message));
    }
    Ok(named.into_values().collect())
}

/// Ends any instance that is named, whoever owns it. A group then replaces its own.
pub(super) fn terminate(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let ids = BTreeSet::from_iter(params.at_most(1000, "InstanceId")?);
    if ids.is_empty() {
        return Err(params.missing("InstanceId"));
    }
    let doomed = named(&edit.view(), &ids)?;
    super::stop_if_dry_run(params)?;
    xml.list("instancesSet", &doomed, |xml, instance| {
        let next = match instance.phase {
            Phase::Terminated => Phase::Terminated,
            _ => Phase::Terminating,
        };
        xml.text("instanceId", instance.name());
        write_state(xml, "currentState", next);
        write_state(xml, "previousState", instance.phase);
    });
    let serials: Vec<_> = doomed.iter().map(|instance| instance.serial).collect();
    edit.world.delete_instances(&serials, false, edit.cause);
    Ok(())
}

pub(super) fn write_state(xml: &mut Xml, element: &str, phase: Phase) {
    let (code, name) = state(phase);
    xml.element(element, |xml| {
        xml.text("code", code).text("name", name);
    });
}

pub(in crate::clouds::aws::front) fn state(phase: Phase) -> (u8, &'static str) {
    match phase {
        Phase::Creating => (0, "pending"),
        Phase::Running | Phase::Standby => (16, "running"),
        Phase::Terminating => (32, "shutting-down"),
        Phase::Failed | Phase::Terminated => (48, "terminated"),
        Phase::Stopped | Phase::Warm => (80, "stopped"),
    }
}

/// A group passes its tags on to its instances.
fn tags_of(view: &View<'_>, instance: &Instance) -> Tags {
    if let Some(order) = &instance.order {
        return order.tags.clone();
    }
    let mut tags = view
        .fleet
        .group(&instance.group)
        .map(tags::of)
        .unwrap_or_default();
    tags.insert("aws:autoscaling:groupName".into(), instance.group.clone());
    tags
}

pub(super) fn subnet_of(instance: &Instance) -> String {
    let asked = instance.order.as_ref().and_then(|it| it.subnet.clone());
    asked.unwrap_or_else(|| subnet(&instance.zone))
}

pub(super) fn write(xml: &mut Xml, view: &View<'_>, instance: &Instance) {
    let order = instance.order.as_deref();
    let image = order.and_then(|order| order.image.as_deref());
    xml.text("instanceId", instance.name())
        .text("imageId", image.unwrap_or(image_for(&instance.machine)))
        .text("instanceType", &instance.machine.name)
        .text("architecture", catalogue::architecture(&instance.machine))
        .text("privateDnsName", &instance.identity.node_name)
        .text("privateIpAddress", instance.address)
        .text("subnetId", subnet_of(instance))
        .text("launchTime", view.clock.iso(instance.created_at));
    if instance.spot {
        xml.text("instanceLifecycle", "spot")
            .text("spotInstanceRequestId", resource_id("sir", instance.name()));
    }
    write_state(xml, "instanceState", instance.phase);
    xml.element("placement", |xml| {
        xml.text("availabilityZone", &instance.zone)
            .text("availabilityZoneId", zone_id(&instance.zone))
            .text("tenancy", "default");
    });
    if let Some(order) = order {
        let known = security_groups(view.world);
        xml.list("groupSet", &order.firewalls, |xml, id| {
            let group = known.iter().find(|group| group.id == *id);
            xml.text("groupId", id)
                .optional("groupName", group.map(|group| &group.name));
        });
    }
    super::tags::write(xml, &tags_of(view, instance));
}
