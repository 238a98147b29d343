//! Describing groups, their instances and launch configurations.

use std::collections::BTreeMap;

use super::{invalid, named_group};
use crate::{
    Phase,
    clouds::aws::{
        ACCOUNT, Process, REGION,
        front::{Outcome, Params, View, Xml, launch, paging::page},
        resource_id,
        resources::{Mix, Source, TemplateVersion},
        subnet, tags, uuid,
    },
    world::{Group, Instance},
};

type Tags = BTreeMap<String, String>;

enum Filter<'a> {
    Key(Vec<&'a str>),
    Value(Vec<&'a str>),
    Tag(&'a str, Vec<&'a str>),
}

impl<'a> Filter<'a> {
    fn read(params: Params<'a>) -> Outcome<Self> {
        let (name, values) = (params.required("Name")?, params.at_most(5, "Values")?);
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
            write_instance(xml, group, instance)
        });
    });
    xml.optional("NextToken", page.next);
    Ok(())
}

fn write_group(xml: &mut Xml, view: &View<'_>, group: &Group, tags: Tags) {
    let (name, spec) = (group.name(), &group.spec);
    let subnets: Vec<_> = group.zones.iter().map(|zone| subnet(zone)).collect();
    xml.text("AutoScalingGroupName", name)
        .text("AutoScalingGroupARN", format_args!("arn:aws:autoscaling:{REGION}:{ACCOUNT}:autoScalingGroup:{}:autoScalingGroupName/{name}", uuid(name)))
        .text("MinSize", spec.min)
        .text("MaxSize", spec.max)
        .text("DesiredCapacity", group.target)
        .text("DefaultCooldown", super::activities::COOLDOWN.as_secs())
        .text("HealthCheckType", "EC2")
        .text("CreatedTime", view.clock.iso(group.created_at))
        .text("VPCZoneIdentifier", subnets.join(","))
        .text("NewInstancesProtectedFromScaleIn", spec.aws.protected)
        .texts("AvailabilityZones", &group.zones)
        .texts("TerminationPolicies", ["OldestInstance"]);
    let suspended = Process::NAMES
        .into_iter()
        .filter(|(process, _)| spec.aws.suspended.contains(process));
    xml.list("SuspendedProcesses", suspended, |xml, (_, process)| {
        xml.text("ProcessName", process)
            .text("SuspensionReason", "User suspended");
    });
    xml.list("Tags", tags, |xml, (key, value)| {
        xml.text("ResourceId", name)
            .text("ResourceType", "auto-scaling-group")
            .text("Key", key)
            .text("Value", value)
            .text("PropagateAtLaunch", true);
    });
    match view.fleet.aws().source(group) {
        Some(Source::Configuration(name)) => {
            xml.text("LaunchConfigurationName", name);
        }
        Some(Source::Template(template)) => write_template(xml, "LaunchTemplate", template),
        Some(Source::Mixed(template, mix)) => write_mix(xml, template, mix),
        None => {}
    }
    if spec.warm_pool > 0 {
        write_warm_pool_configuration(xml, group);
        xml.text("WarmPoolSize", warm_instances(view, group).count());
    }
}

fn write_template(xml: &mut Xml, element: &str, template: &TemplateVersion) {
    xml.element(element, |xml| {
        xml.text("LaunchTemplateId", resource_id("lt", &template.name))
            .text("LaunchTemplateName", &template.name)
            .text("Version", &template.version);
    });
}

fn write_mix(xml: &mut Xml, template: &TemplateVersion, mix: &Mix) {
    xml.element("MixedInstancesPolicy", |xml| {
        xml.element("LaunchTemplate", |xml| {
            write_template(xml, "LaunchTemplateSpecification", template);
            match &mix.requirements {
                Some(requirements) => {
                    xml.list("Overrides", [requirements], launch::write_requirements)
                }
                None => xml.list("Overrides", &mix.types, |xml, name| {
                    xml.text("InstanceType", name);
                }),
            };
        });
        xml.element("InstancesDistribution", |xml| {
            xml.text("OnDemandBaseCapacity", 0)
                .text("OnDemandPercentageAboveBaseCapacity", mix.on_demand_percent);
        });
    });
}

fn write_instance(xml: &mut Xml, group: &Group, instance: &Instance) {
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
    let is_unhealthy =
        instance.phase == Phase::Stopped && !options.suspended.contains(&Process::HealthCheck);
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
        xml.text("MinSize", group.spec.warm_pool)
            .text("PoolState", "Stopped");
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
        write_instance(xml, group, instance)
    });
    xml.optional("NextToken", page.next);
    Ok(())
}

pub(super) fn launch_configurations(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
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
                .text("CreatedTime", view.clock.iso(*made_at))
                .optional("SpotPrice", data.spot.then_some("100"));
            launch::write_data(xml, data);
        },
    );
    xml.optional("NextToken", page.next);
    Ok(())
}
