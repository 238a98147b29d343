//! Instances as EC2 sees them.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    filters::{Field, Filters},
    instance_xml,
    tags::tags_of,
};
use crate::{
    Phase,
    clouds::aws::{
        ACCOUNT,
        front::{Edit, Outcome, Params, View, Xml, errors::brief, paging::page},
        group_subnet,
        images::{IMAGES, Image},
        network, resource_id, subnet,
        tags::GROUP_NAME,
    },
    world::{Fleet, Group, Instance, Kept, Order, Refusal},
};

/// The account under which Auto Scaling launches instances.
const AUTO_SCALING: &str = "940372691376";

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
        .filter(|instance| filters.admit_tagged(instance, || tags_of(view.fleet, instance)));
    let page = page(
        params,
        usize::MAX,
        5..=1000,
        matching.map(|instance| (instance.serial, instance)),
    )?;
    let network = network::parts(view.world, "");
    xml.list("reservationSet", page.items, |xml, instance| {
        xml.text("reservationId", resource_id("r", instance.name()))
            .text("ownerId", ACCOUNT)
            .optional(
                "requesterId",
                instance.order.is_none().then_some(AUTO_SCALING),
            )
            .text("groupSet", "");
        xml.list("instancesSet", [instance], |xml, instance| {
            instance_xml::write(xml, view, &network, instance)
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
    params.accept(&["Force", "SkipOsShutdown"]);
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

pub(super) fn subnet_of(fleet: &Fleet, instance: &Instance) -> String {
    let asked = instance.order.as_ref().and_then(|it| it.subnet.clone());
    let of_group = || Some(group_subnet(fleet.group(&instance.group)?, &instance.zone));
    asked
        .or_else(of_group)
        .unwrap_or_else(|| subnet(&instance.zone))
}

/// What an instance was launched with, by its group or by itself.
pub(in crate::clouds::aws::front) struct LaunchedWith<'a> {
    pub(in crate::clouds::aws::front) image: &'a str,
    pub(in crate::clouds::aws::front) security_groups: &'a [String],
    pub(in crate::clouds::aws::front) kept: Kept,
}

pub(in crate::clouds::aws::front) fn launched_with<'a>(
    fleet: &'a Fleet,
    instance: &'a Instance,
) -> LaunchedWith<'a> {
    let data = (fleet.aws().origin(instance)).map(|it| &it.of_type(&instance.machine.name).data);
    let (image, security_groups, kept) = match (instance.order.as_deref(), data) {
        (Some(order), _) => (&order.image, &order.firewalls[..], order.details.clone()),
        (None, Some(data)) => (&data.image, &data.security_groups[..], data.kept.clone()),
        (None, None) => (&None, &[][..], Kept::default()),
    };
    let usual = IMAGES[usize::from(instance.machine.arch == "arm64")];
    LaunchedWith {
        image: image.as_deref().map_or(usual, Image::find).id,
        security_groups,
        kept,
    }
}

/// What describes an instance once it has left its group.
pub(in crate::clouds::aws::front) fn order_of_detached(
    fleet: &Fleet,
    group: &Group,
    instance: &Instance,
) -> Order {
    let launched = launched_with(fleet, instance);
    let mut tags = tags_of(fleet, instance);
    tags.remove(GROUP_NAME);
    Order {
        foreign: group.spec.foreign,
        tags,
        disk_gib: Some(group.spec.aws.disk()),
        image: Some(launched.image.into()),
        subnet: Some(subnet_of(fleet, instance)),
        firewalls: launched.security_groups.to_vec(),
        details: launched.kept,
        ..Order::default()
    }
}
