//! Describing groups and their instances.

use super::{activities, arn, invalid, named_group, source, tagging};
use crate::{
    Phase,
    clouds::aws::{
        ACCOUNT, Process,
        front::{Outcome, Params, View, Xml, paging::page},
        group_subnet,
        tags::{self, Tags},
    },
    world::{Group, Instance},
};

enum Filter<'a> {
    Key(Vec<&'a str>),
    Value(Vec<&'a str>),
    Tag(&'a str, Vec<&'a str>),
}

impl<'a> Filter<'a> {
    fn read(params: Params<'a>) -> Outcome<Self> {
        let name = params.required("Name")?;
        let values = params.at_most(5, "Values")?;
        match (name, name.strip_prefix("tag:")) {
            ("tag-key", _) => Ok(Self::Key(values)),
            ("tag-value", _) => Ok(Self::Value(values)),
            (_, Some(key)) => Ok(Self::Tag(key, values)),
            _ => Err(invalid(format!(
                "Filter type {name} is not correct. Allowed Filter types are: tag-key tag-value tag:<key>"
            ))),
        }
    }

    fn admits(&self, tags: &Tags) -> bool {
        match self {
            Self::Key(keys) => keys.iter().any(|key| tags.contains_key(*key)),
            Self::Value(values) => tags.values().any(|value| values.contains(&value.as_str())),
            Self::Tag(key, values) => tags
                .get(*key)
                .is_some_and(|value| values.contains(&value.as_str())),
        }
    }
}

pub(super) fn groups(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let most_names = params.parsed("MaxRecords")?.unwrap_or(50).max(50);
    let names = params.at_most(most_names, "AutoScalingGroupNames")?;
    let filters: Vec<_> = params
        .list("Filters")
        .into_iter()
        .map(Filter::read)
        .collect::<Outcome<_>>()?;
    let with_instances = params.parsed("IncludeInstances")?.unwrap_or(true);
    let matching = (view.fleet.groups())
        .filter(|group| names.is_empty() || names.contains(&group.name()))
        .map(|group| (group.name().to_owned(), (group, tags::of(group))))
        .filter(|(_, (_, tags))| filters.iter().all(|filter| filter.admits(tags)));
    let page = page(params, 50, 1..=100, matching)?;
    xml.list("AutoScalingGroups", page.items, |xml, (group, tags)| {
        write_group(xml, view, group, tags);
        let members = view
            .fleet
            .members(group)
            .filter(|instance| with_instances && instance.phase != Phase::Warm);
        xml.list("Instances", members, |xml, instance| {
            write_instance(xml, view, group, instance)
        });
    });
    xml.optional("NextToken", page.next);
    Ok(())
}

fn write_group(xml: &mut Xml, view: &View<'_>, group: &Group, tags: Tags) {
    let name = group.name();
    let spec = &group.spec;
    let edits = &group.spec.aws.edits;
    let subnets: Vec<_> = match edits.subnets.is_empty() {
        true => group
            .zones
            .iter()
            .map(|zone| group_subnet(group, zone))
            .collect(),
        false => edits.subnets.iter().map(|(id, _)| id.clone()).collect(),
    };
    xml.text("AutoScalingGroupName", name)
        .text(
            "AutoScalingGroupARN",
            arn(view.fleet, "autoScalingGroup", name),
        )
        .text("MinSize", spec.min)
        .text("MaxSize", spec.max)
        .text("DesiredCapacity", group.target)
        .text("CreatedTime", view.clock.iso(group.created_at))
        .text("VPCZoneIdentifier", subnets.join(","))
        .text("NewInstancesProtectedFromScaleIn", spec.aws.protected)
        .texts("AvailabilityZones", &group.zones);
    for empty in ["EnabledMetrics", "LoadBalancerNames", "TargetGroupARNs"] {
        xml.text(empty, "");
    }
    let role = format!(
        "arn:aws:iam::{ACCOUNT}:role/aws-service-role/autoscaling.amazonaws.com/AWSServiceRoleForAutoScaling"
    );
    let usual = [
        (
            "DefaultCooldown",
            activities::cooldown(group).as_secs().to_string(),
        ),
        ("HealthCheckType", "EC2".into()),
        ("HealthCheckGracePeriod", "0".into()),
        ("ServiceLinkedRoleARN", role),
    ];
    for (setting, value) in usual {
        xml.optional(
            setting,
            edits.settings.get(setting).is_null().then_some(value),
        );
    }
    if edits.settings.get("TerminationPolicies").is_null() {
        xml.texts("TerminationPolicies", ["OldestInstance"]);
    }
    for (setting, value) in edits.settings.iter() {
        xml.setting(setting, value);
    }
    let suspended = Process::NAMES
        .into_iter()
        .filter(|(process, _)| spec.aws.suspended.contains(process));
    xml.list("SuspendedProcesses", suspended, |xml, (_, process)| {
        xml.text("ProcessName", process)
            .text("SuspensionReason", "User suspended");
    });
    xml.list("Tags", &tags, |xml, tag| tagging::write(xml, group, tag));
    // The group shows a refresh's configuration only once that has succeeded.
    if let Some(shown) = (edits.before_refresh.as_ref()).or(view.fleet.aws().source(group)) {
        source::write(xml, shown);
    }
    if spec.warm_pool > 0 {
        write_warm_pool_configuration(xml, group);
        xml.text("WarmPoolSize", warm_instances(view, group).count());
    }
}

fn write_instance(xml: &mut Xml, view: &View<'_>, group: &Group, instance: &Instance) {
    let options = &group.spec.aws;
    let state = match instance.phase {
        Phase::Creating if options.launch_hook.is_some() => "Pending:Wait",
        Phase::Creating | Phase::Failed => "Pending",
        // Auto Scaling has no state for a stopped machine; only its health gives it away.
        Phase::Running | Phase::Stopped => "InService",
        Phase::Warm => "Warmed:Stopped",
        Phase::Standby => "Standby",
        Phase::Terminating if options.terminate_hook.is_some() && instance.started => {
            "Terminating:Wait"
        }
        Phase::Terminating => "Terminating",
        Phase::Terminated => "Terminated",
    };
    let is_unhealthy = instance.condemned_by.is_some()
        || (instance.phase == Phase::Stopped && !options.suspended.contains(&Process::HealthCheck));
    if let Some(origin) = view.fleet.aws().origin(instance) {
        source::write(xml, &origin.of_type(&instance.machine.name).source);
    }
    xml.text("InstanceId", instance.name())
        .text("InstanceType", &instance.machine.name)
        .text("AvailabilityZone", &instance.zone)
        .text("LifecycleState", state)
        .text(
            "HealthStatus",
            if is_unhealthy { "Unhealthy" } else { "Healthy" },
        )
        .text("ProtectedFromScaleIn", instance.protected);
}

pub(super) fn instances(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let ids = params.at_most(50, "InstanceIds")?;
    let matching = (view.fleet.instances())
        .filter(|instance| ids.is_empty() || ids.contains(&instance.name()))
        .filter_map(|instance| {
            Some((
                instance.serial,
                (view.fleet.group(&instance.group)?, instance),
            ))
        });
    let page = page(params, 50, 1..=50, matching)?;
    xml.list(
        "AutoScalingInstances",
        page.items,
        |xml, (group, instance)| {
            write_instance(
                xml.text("AutoScalingGroupName", group.name()),
                view,
                group,
                instance,
            );
        },
    );
    xml.optional("NextToken", page.next);
    Ok(())
}

fn warm_instances<'a>(view: &View<'a>, group: &'a Group) -> impl Iterator<Item = &'a Instance> {
    view.fleet
        .members(group)
        .filter(|instance| instance.phase == Phase::Warm)
}

fn write_warm_pool_configuration(xml: &mut Xml, group: &Group) {
    xml.element("WarmPoolConfiguration", |xml| {
        xml.text("PoolState", "Stopped");
        let given = &group.spec.aws.edits.warm_pool;
        xml.text(
            "MinSize",
            given.map_or(group.spec.warm_pool, |(least, _)| least),
        )
        .optional("MaxGroupPreparedCapacity", given.and_then(|(_, most)| most));
    });
}

pub(super) fn warm_pool(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let group = named_group(params, view.fleet)?;
    let page = page(
        params,
        50,
        1..=50,
        warm_instances(view, group).map(|instance| (instance.serial, instance)),
    )?;
    if group.spec.warm_pool > 0 {
        write_warm_pool_configuration(xml, group);
    }
    xml.list("Instances", page.items, |xml, instance| {
        write_instance(xml, view, group, instance)
    });
    xml.optional("NextToken", page.next);
    Ok(())
}
