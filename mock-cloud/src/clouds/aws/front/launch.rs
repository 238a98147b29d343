//! What to launch, on the wire: the structures that Auto Scaling and EC2 share.

use super::{Outcome, Params, Service, Xml};
use crate::{
    GroupSpec, Machine,
    clouds::aws::{
        ZONES,
        requirements::{Range, Requirements},
        resources::{LaunchData, LaunchTemplate, Resources, Source},
        subnet,
    },
    world::World,
};

/// A list's name in Auto Scaling, in EC2's requests and in EC2's replies.
type ListNames = [&'static str; 3];
const CPU_MANUFACTURERS: ListNames = ["CpuManufacturers", "CpuManufacturer", "cpuManufacturerSet"];
const ACCELERATOR_TYPES: ListNames = ["AcceleratorTypes", "AcceleratorType", "acceleratorTypeSet"];
const ACCELERATOR_MANUFACTURERS: ListNames = [
    "AcceleratorManufacturers",
    "AcceleratorManufacturer",
    "acceleratorManufacturerSet",
];
const ALLOWED: ListNames = [
    "AllowedInstanceTypes",
    "AllowedInstanceType",
    "allowedInstanceTypeSet",
];
const EXCLUDED: ListNames = [
    "ExcludedInstanceTypes",
    "ExcludedInstanceType",
    "excludedInstanceTypeSet",
];

/// Reads `InstanceRequirements`, if it is there.
pub(super) fn read_requirements(parent: Params<'_>) -> Outcome<Option<Requirements>> {
    let Some(params) = parent.at("InstanceRequirements") else {
        return Ok(None);
    };
    let range = |name: &str| -> Outcome<Range> {
        Ok(Range {
            min: params.parsed(&format!("{name}.Min"))?,
            max: params.parsed(&format!("{name}.Max"))?,
        })
    };
    let list = |names: ListNames| {
        let texts = params.at_most(400, names[usize::from(params.service == Service::Ec2)]);
        texts.map(|texts| texts.into_iter().map(str::to_owned).collect())
    };
    params.needed::<i64>("VCpuCount.Min")?;
    params.needed::<i64>("MemoryMiB.Min")?;
    Ok(Some(Requirements {
        cpu: range("VCpuCount")?,
        memory_mib: range("MemoryMiB")?,
        accelerators: range("AcceleratorCount")?,
        burstable: params.text("BurstablePerformance").map(str::to_owned),
        bare_metal: params.text("BareMetal").map(str::to_owned),
        cpu_manufacturers: list(CPU_MANUFACTURERS)?,
        accelerator_types: list(ACCELERATOR_TYPES)?,
        accelerator_manufacturers: list(ACCELERATOR_MANUFACTURERS)?,
        allowed: list(ALLOWED)?,
        excluded: list(EXCLUDED)?,
    }))
}

pub(super) fn write_requirements(xml: &mut Xml, requirements: &Requirements) {
    xml.element(
        xml.pick(["InstanceRequirements", "instanceRequirements"]),
        |xml| {
            for (names, range) in [
                (["VCpuCount", "vCpuCount"], requirements.cpu),
                (["MemoryMiB", "memoryMiB"], requirements.memory_mib),
                (
                    ["AcceleratorCount", "acceleratorCount"],
                    requirements.accelerators,
                ),
            ] {
                if range != Range::default() {
                    xml.element(xml.pick(names), |xml| {
                        xml.optional(xml.pick(["Min", "min"]), range.min);
                        xml.optional(xml.pick(["Max", "max"]), range.max);
                    });
                }
            }
            xml.optional(
                xml.pick(["BurstablePerformance", "burstablePerformance"]),
                requirements.burstable.as_ref(),
            );
            xml.optional(
                xml.pick(["BareMetal", "bareMetal"]),
                requirements.bare_metal.as_ref(),
            );
            for ([autoscaling, _, ec2], words) in [
                (CPU_MANUFACTURERS, &requirements.cpu_manufacturers),
                (ACCELERATOR_TYPES, &requirements.accelerator_types),
                (
                    ACCELERATOR_MANUFACTURERS,
                    &requirements.accelerator_manufacturers,
                ),
                (ALLOWED, &requirements.allowed),
                (EXCLUDED, &requirements.excluded),
            ] {
                if !words.is_empty() {
                    xml.texts(xml.pick([autoscaling, ec2]), words);
                }
            }
        },
    );
}

/// Reads a launch configuration or a template's data. What is not given stays as in `base`.
pub(super) fn read_data(
    params: Params<'_>,
    base: LaunchData,
    world: &World,
) -> Outcome<LaunchData> {
    let (instance_type, requirements) =
        match (params.text("InstanceType"), read_requirements(params)?) {
            (None, None) => (base.instance_type, base.requirements),
            (Some(_), Some(_)) => {
                return Err(params
                    .service
                    .invalid("InstanceType and InstanceRequirements cannot both be given"));
            }
            (Some(name), _) if world.machine_types.iter().all(|known| known.name != name) => {
                return Err(params
                    .service
                    .invalid(format!("The instance type '{name}' does not exist")));
            }
            (name, requirements) => (name.map(str::to_owned), requirements),
        };
    let volumes = params.list(if params.service == Service::Ec2 {
        "BlockDeviceMapping"
    } else {
        "BlockDeviceMappings"
    });
    let disk_gib = volumes
        .first()
        .map(|volume| volume.parsed("Ebs.VolumeSize"))
        .transpose()?;
    let spot = params.text("InstanceMarketOptions.MarketType") == Some("spot")
        || params.text("SpotPrice").is_some();
    let mut security_groups = params.texts("SecurityGroupId");
    for interface in params.list("NetworkInterface").into_iter().take(1) {
        security_groups.extend(interface.texts("SecurityGroupId"));
    }
    Ok(LaunchData {
        security_groups: match security_groups.is_empty() {
            true => base.security_groups,
            false => security_groups.into_iter().map(str::to_owned).collect(),
        },
        instance_type,
        requirements,
        image: params.text("ImageId").map(str::to_owned).or(base.image),
        spot: spot || base.spot,
        disk_gib: disk_gib.flatten().or(base.disk_gib),
    })
}

pub(super) fn write_data(xml: &mut Xml, data: &LaunchData) {
    xml.optional(xml.pick(["ImageId", "imageId"]), data.image.as_ref());
    xml.optional(
        xml.pick(["InstanceType", "instanceType"]),
        data.instance_type.as_ref(),
    );
    xml.list(
        xml.pick(["BlockDeviceMappings", "blockDeviceMappingSet"]),
        data.disk_gib,
        |xml, size| {
            xml.text(xml.pick(["DeviceName", "deviceName"]), "/dev/xvda");
            xml.element(xml.pick(["Ebs", "ebs"]), |xml| {
                xml.text(xml.pick(["VolumeSize", "volumeSize"]), size);
            });
        },
    );
    if !data.security_groups.is_empty() {
        xml.texts("securityGroupIdSet", &data.security_groups);
    }
    if let Some(requirements) = &data.requirements {
        write_requirements(xml, requirements);
    }
}

/// The template that `LaunchTemplateId` or `LaunchTemplateName` names, if it exists.
pub(super) fn find_template<'a>(
    params: Params<'_>,
    resources: &'a Resources,
) -> Outcome<Option<&'a LaunchTemplate>> {
    match (
        params.text("LaunchTemplateId"),
        params.text("LaunchTemplateName"),
    ) {
        (Some(id), None) => Ok(resources
            .templates
            .values()
            .find(|template| template.id == id)),
        (None, Some(name)) => Ok(resources.templates.get(name)),
        _ => Err(params
            .service
            .invalid("Exactly one of LaunchTemplateId and LaunchTemplateName must be given")),
    }
}

/// Makes a group launch from a source.
pub(super) fn apply_source(
    spec: &mut GroupSpec,
    source: Source,
    world: &World,
) -> Result<(), &'static str> {
    let resources = world.fleet.aws();
    let data = resources
        .data(&source)
        .ok_or("The launch configuration or launch template version does not exist")?;
    let types = resources.types(&source, &world.machine_types);
    let (first, others) = types
        .split_first()
        .ok_or("You must use a valid fully-formed launch template: it gives no instance type")?;
    spec.machine = Machine::named(first);
    spec.spot = data.spot || matches!(&source, Source::Mixed(_, mix) if mix.on_demand_percent == 0);
    (spec.aws.instance_types, spec.aws.disk_gib) = (others.to_vec(), data.disk_gib);
    (spec.aws.launch_from, spec.aws.attribute_based) = (Default::default(), false);
    spec.aws.edits.source = Some((source, first.clone()));
    Ok(())
}

/// Subnets that the mock does not know are dealt out to its zones in turn.
pub(super) fn zones_of<'a>(subnets: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let zone = |(id, in_turn): (&str, &str)| {
        let known = ZONES.into_iter().find(|zone| subnet(zone) == id.trim());
        known.unwrap_or(in_turn).to_owned()
    };
    subnets
        .into_iter()
        .zip(ZONES.into_iter().cycle())
        .map(zone)
        .collect()
}
