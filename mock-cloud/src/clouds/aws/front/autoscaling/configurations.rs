//! Launch configurations.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{arn, invalid};
use crate::{
    clouds::aws::{
        front::{Edit, Outcome, Params, View, Xml, ec2, errors::brief, launch, paging::page},
        resources::{LaunchData, Source, VOLUMES},
    },
    world::{Fleet, Refusal, World},
};

/// A configuration like the instance that `InstanceId` names, if it names one.
pub(super) fn like_instance(params: Params<'_>, fleet: &Fleet) -> Outcome<Option<LaunchData>> {
    let Some(id) = params.text("InstanceId") else {
        return Ok(None);
    };
    let instance = (fleet.instances().find(|it| it.name() == id))
        .ok_or_else(|| invalid(format!("Instance [{}] is invalid.", brief(id))))?;
    let launched = ec2::launched_with(fleet, instance);
    let mut data = LaunchData {
        instance_type: Some(instance.machine.name.clone()),
        image: Some(launched.image.into()),
        security_groups: launched.security_groups.to_vec(),
        ..LaunchData::default()
    };
    for name in ["KeyName", "UserData", "EbsOptimized"] {
        data.kept.set(name, launched.kept.get(name).clone());
    }
    Ok(Some(data))
}

pub(super) fn check_unused_name(fleet: &Fleet, name: &str) -> Outcome {
    if fleet.aws().configurations.contains_key(name) {
        let message = format!("A launch configuration already exists with the name {name}");
        return Err(Refusal::native(400, "AlreadyExists", message));
    }
    Ok(())
}

pub(super) fn store(world: &mut World, name: &str, data: Option<LaunchData>) {
    let now = world.now();
    let all = Arc::make_mut(&mut world.fleet.aws_mut().configurations);
    match data {
        Some(data) => all.insert(name.into(), (data, now)),
        None => all.remove(name),
    };
}

pub(super) fn create(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let name = params.required("LaunchConfigurationName")?;
    let base = like_instance(params, &edit.world.fleet)?.unwrap_or_default();
    let data = launch::read_data(params, base, edit.world)?;
    if data.image.is_none() || data.instance_type.is_none() {
        return Err(invalid(
            "Valid requests must contain either the InstanceID parameter or both the ImageId and InstanceType parameters.",
        ));
    }
    check_unused_name(&edit.world.fleet, name)?;
    params.refuse_unheeded()?;
    store(edit.world, name, Some(data));
    Ok(())
}

pub(super) fn delete(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let name = params.required("LaunchConfigurationName")?;
    let fleet = &edit.world.fleet;
    if !fleet.aws().configurations.contains_key(name) {
        return Err(invalid(format!(
            "Launch configuration name not found - Launch configuration {} not found",
            brief(name)
        )));
    }
    let it = Source::Configuration(name.into());
    if let Some(user) = fleet
        .groups()
        .find(|group| fleet.aws().source(group) == Some(&it))
    {
        let message = format!(
            "Cannot delete launch configuration {name} because it is attached to AutoScalingGroup {}",
            user.name()
        );
        return Err(Refusal::native(400, "ResourceInUse", message));
    }
    store(edit.world, name, None);
    Ok(())
}

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let names = params.at_most(50, "LaunchConfigurationNames")?;
    let matching = (view.fleet.aws().configurations.iter())
        .filter(|(name, _)| names.is_empty() || names.contains(&name.as_str()))
        .map(|configuration| (configuration.0.clone(), configuration));
    let page = page(params, 50, 1..=100, matching)?;
    xml.list(
        "LaunchConfigurations",
        page.items,
        |xml, (name, (data, made_at))| {
            xml.text("LaunchConfigurationName", name)
                .text(
                    "LaunchConfigurationARN",
                    arn(view.fleet, "launchConfiguration", name),
                )
                .text("CreatedTime", view.clock.iso(*made_at));
            launch::write_data(xml, data);
            let mut shown = data.kept.clone();
            shown.set("BlockDeviceMappings", data.kept.get(VOLUMES).clone());
            shown.set(VOLUMES, Value::Null);
            let unset = [
                "BlockDeviceMappings",
                "ClassicLinkVPCSecurityGroups",
                "KernelId",
                "KeyName",
                "RamdiskId",
                "UserData",
            ]
            .map(|name| (name, json!("")));
            let usual = [
                ("EbsOptimized", json!(false)),
                ("InstanceMonitoring", json!({"Enabled": true})),
                ("SpotPrice", json!(data.spot.then_some("100"))),
            ];
            for (name, value) in unset.into_iter().chain(usual) {
                if shown.get(name).is_null() {
                    shown.set(name, value);
                }
            }
            for (name, value) in shown.iter() {
                xml.setting(name, value);
            }
        },
    );
    xml.optional("NextToken", page.next);
    Ok(())
}
