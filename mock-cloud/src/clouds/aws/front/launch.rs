//! What to launch, on the wire: the structures that Auto Scaling and EC2 share.

use super::{Outcome, Params, Service, Xml};
use crate::{
    clouds::aws::{
        network,
        requirements::{Range, Requirements},
        resources::{self, LaunchData, LaunchTemplate, Resources, VOLUMES},
    },
    world::World,
};

/// Settings of a launch that are kept and shown again. Those that shape a Node are honoured too,
/// and the rest concern only the inside of a machine.
const KEPT_BY_EC2: [&str; 21] = [
    VOLUMES,
    "CpuOptions",
    "CreditSpecification",
    "DisableApiStop",
    "EbsOptimized",
    "EnclaveOptions",
    "HibernationOptions",
    "IamInstanceProfile",
    "InstanceInitiatedShutdownBehavior",
    "KernelId",
    "KeyName",
    "MaintenanceOptions",
    "MetadataOptions",
    "Monitoring",
    "NetworkInterface",
    "NetworkPerformanceOptions",
    "Placement",
    "RamDiskId",
    "SecurityGroup",
    "TagSpecification",
    "UserData",
];
const KEPT_BY_AUTO_SCALING: [&str; 14] = [
    "AssociatePublicIpAddress",
    "BlockDeviceMappings",
    "ClassicLinkVPCId",
    "ClassicLinkVPCSecurityGroups",
    "EbsOptimized",
    "IamInstanceProfile",
    "InstanceMonitoring",
    "KernelId",
    "KeyName",
    "MetadataOptions",
    "PlacementTenancy",
    "RamdiskId",
    "SpotPrice",
    "UserData",
];
/// Settings of EC2 that would change what the mock must do, with the values that it behaves by.
const SERVED_AS: [(&str, &str); 9] = [
    (
        "CapacityReservationSpecification.CapacityReservationPreference",
        "open",
    ),
    (
        "CapacityReservationSpecification.CapacityReservationPreference",
        "none",
    ),
    ("DisableApiTermination", "false"),
    ("InstanceMarketOptions.MarketType", "spot"),
    (
        "InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior",
        "terminate",
    ),
    (
        "InstanceMarketOptions.SpotOptions.SpotInstanceType",
        "one-time",
    ),
    (
        "PrivateDnsNameOptions.EnableResourceNameDnsAAAARecord",
        "false",
    ),
    (
        "PrivateDnsNameOptions.EnableResourceNameDnsARecord",
        "false",
    ),
    ("PrivateDnsNameOptions.HostnameType", "ip-name"),
];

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
        gib_per_cpu: [
            params.parsed("MemoryGiBPerVCpu.Min")?,
            params.parsed("MemoryGiBPerVCpu.Max")?,
        ],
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
            if let [least, most] = requirements.gib_per_cpu
                && least.or(most).is_some()
            {
                xml.element(xml.pick(["MemoryGiBPerVCpu", "memoryGiBPerVCpu"]), |xml| {
                    xml.optional(xml.pick(["Min", "min"]), least);
                    xml.optional(xml.pick(["Max", "max"]), most);
                });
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
    let mut kept = base.kept;
    let (spot, mut security_groups);
    if params.service == Service::Ec2 {
        params.keep(&KEPT_BY_EC2, &mut kept);
        params.accept_as(&SERVED_AS);
        spot = params.at("InstanceMarketOptions.MarketType").is_some();
        security_groups = params.texts("SecurityGroupId");
        for interface in params.list("NetworkInterface").into_iter().take(1) {
            security_groups.extend(interface.texts("SecurityGroupId"));
        }
    } else {
        params.keep(&KEPT_BY_AUTO_SCALING, &mut kept);
        kept.set(VOLUMES, kept.get("BlockDeviceMappings").clone());
        spot = params.text("SpotPrice").is_some();
        security_groups = params.texts("SecurityGroups");
    }
    for volume in params
        .list(VOLUMES)
        .into_iter()
        .chain(params.list("BlockDeviceMappings"))
    {
        volume.parsed::<u16>("Ebs.VolumeSize")?;
    }
    if resources::cpu_options(&kept).is_some_and(|it| {
        !(1..=2).contains(&it.threads_per_core) || !(1..=1024).contains(&it.cores)
    }) {
        return Err(params
            .service
            .invalid("CpuOptions needs 1 to 1024 cores of 1 or 2 threads"));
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
        kept,
    })
}

/// Writes what EC2's templates and Auto Scaling's configurations have in common.
pub(super) fn write_data(xml: &mut Xml, data: &LaunchData) {
    xml.optional(xml.pick(["ImageId", "imageId"]), data.image.as_ref());
    xml.optional(
        xml.pick(["InstanceType", "instanceType"]),
        data.instance_type.as_ref(),
    );
    // An interface has its own groups.
    if data.kept.get("NetworkInterface").is_null() {
        xml.texts(
            xml.pick(["SecurityGroups", "securityGroupIdSet"]),
            &data.security_groups,
        );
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
            .invalid("Valid requests must contain either launchTemplateId or LaunchTemplateName")),
    }
}

/// Each subnet with its zone. Those that the mock does not know are dealt out to its zones in turn.
pub(super) fn place_subnets<'a>(
    world: &World,
    ids: impl IntoIterator<Item = &'a str>,
) -> Vec<(String, String)> {
    let known = network::parts(world, "subnet");
    let place = |(id, in_turn): (&str, &String)| {
        let subnet = known.iter().find(|it| it.id == id.trim());
        (
            id.trim().to_owned(),
            subnet.map_or(in_turn, |it| &it.zone).clone(),
        )
    };
    ids.into_iter()
        .zip(world.region_zones().iter().cycle())
        .map(place)
        .collect()
}
