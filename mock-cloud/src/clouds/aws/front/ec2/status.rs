//! Status checks and scheduled events. Every check of a running instance passes.

use std::{collections::BTreeSet, time::Duration};

use super::{
    filters::{Field, Filters},
    instances,
};
use crate::{
    Phase,
    clouds::aws::{
        front::{Outcome, Params, View, Xml, paging::page},
        resource_id,
    },
    world::{Instance, News},
};

const EVENT_CODE: &str = "instance-stop";

const FIELDS: &[Field<Instance>] = &[
    ("availability-zone", |instance| instance.zone.clone()),
    ("instance-status.status", |it| summary(it).into()),
    ("system-status.status", |it| summary(it).into()),
    ("event.code", |instance| match maintenance(instance) {
        Some(_) => EVENT_CODE.into(),
        None => String::new(),
    }),
];

fn summary(instance: &Instance) -> &'static str {
    match instance.phase {
        Phase::Running | Phase::Standby => "ok",
        _ => "not-applicable",
    }
}

fn maintenance(instance: &Instance) -> Option<Duration> {
    match instance.warning {
        Some(News::Maintenance(at)) => Some(at),
        _ => None,
    }
}

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let ids = BTreeSet::from_iter(params.at_most(100, "InstanceId")?);
    let includes_all = params.parsed("IncludeAllInstances")? == Some(true);
    let filters = Filters::read(params, FIELDS)?;
    let matching = (instances::named(view, &ids)?.into_iter())
        .filter(|it| (includes_all || summary(it) == "ok") && filters.admit(it));
    let page = page(params, 1000, 5..=1000, matching.map(|it| (it.serial, it)))?;
    xml.list("instanceStatusSet", page.items, |xml, instance| {
        xml.text("instanceId", instance.name())
            .text("availabilityZone", &instance.zone);
        instances::write_state(xml, "instanceState", instance.phase);
        for check in ["instanceStatus", "systemStatus"] {
            xml.element(check, |xml| {
                xml.text("status", summary(instance));
            });
        }
        xml.list("eventsSet", maintenance(instance), |xml, at| {
            xml.text(
                "instanceEventId",
                resource_id("instance-event", instance.name()),
            )
            .text("code", EVENT_CODE)
            .text(
                "description",
                "The instance is running on degraded hardware",
            )
            .text("notBefore", view.clock.iso(at));
        });
    });
    xml.optional("nextToken", page.next);
    Ok(())
}
