//! Single attributes of an instance.

use std::{collections::BTreeSet, sync::Arc};

use super::{instances, network_setup};
use crate::clouds::aws::front::{Edit, Outcome, Params, Service, View, Xml};

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let id = params.required("InstanceId")?;
    let attribute = params.required("Attribute")?;
    for instance in instances::named(view, &BTreeSet::from([id]))? {
        let launched = instances::launched_with(view.fleet, instance);
        let value = match attribute {
            "instanceType" => Some(instance.machine.name.as_str()),
            "userData" => launched.kept.get("UserData").as_str(),
            "disableApiTermination" => Some("false"),
            _ => return Err(Service::Ec2.invalid("The nodelab mock serves the attributes instanceType, userData and disableApiTermination")),
        };
        xml.text("instanceId", id).element(attribute, |xml| {
            xml.optional("value", value);
        });
    }
    Ok(())
}

/// Of an instance's attributes only its security groups can be changed.
pub(super) fn modify(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let id = params.required("InstanceId")?;
    let groups = params.texts("GroupId");
    let groups = (groups.into_iter())
        .map(|id| Ok(network_setup::find(edit.world, "sg", id)?.id))
        .collect::<Outcome<Vec<_>>>()?;
    let found = instances::named(&edit.view(), &BTreeSet::from([id]))?;
    let serial = (found
        .first()
        .filter(|it| it.order.is_some() && !groups.is_empty()))
    .map(|it| it.serial)
    .ok_or_else(|| {
        Service::Ec2.invalid(
            "The nodelab mock changes only the security groups of an instance without a group",
        )
    })?;
    super::stop_if_dry_run(params)?;
    if let Some(order) = (edit.world.fleet.instance_mut(serial)).and_then(|it| it.order.as_mut()) {
        Arc::make_mut(order).firewalls = groups;
    }
    xml.text("return", true);
    Ok(())
}
