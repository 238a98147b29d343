//! Instance types and images.

use std::collections::BTreeMap;

use super::filters::{Field, Filters};
use crate::{
    MachineType,
    clouds::aws::{
        ZONES, catalogue,
        front::{Outcome, Params, View, Xml, launch, paging::page},
        resources::{AMD64_IMAGE, ARM64_IMAGE, image_architecture},
    },
    world::Refusal,
};

const FIELDS: &[Field<MachineType>] = &[
    ("instance-type", |machine| machine.name.clone()),
    ("processor-info.supported-architecture", |machine| {
        catalogue::architecture(machine).into()
    }),
    ("supported-virtualization-type", |_| "hvm".into()),
];

fn by_name<'a>(
    view: &View<'a>,
    admit: impl Fn(&MachineType) -> bool,
) -> BTreeMap<String, &'a MachineType> {
    let admitted = view
        .world
        .machine_types
        .iter()
        .filter(|machine| admit(machine));
    admitted
        .map(|machine| (machine.name.clone(), machine))
        .collect()
}

/// EC2 lists only the types that the region has. A group shows that it has its own.
fn is_in_the_region(view: &View<'_>, machine: &MachineType) -> bool {
    ZONES.iter().any(|zone| view.world.offers(machine, zone))
        || view.fleet.groups().any(|group| {
            group.machine.name == machine.name
                || group.spec.aws.instance_types.contains(&machine.name)
        })
}

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let (names, filters) = (
        params.at_most(100, "InstanceType")?,
        Filters::read(params, FIELDS)?,
    );
    let mut types = by_name(view, |machine| match names.is_empty() {
        true => is_in_the_region(view, machine),
        false => names.contains(&machine.name.as_str()),
    });
    if let Some(name) = names.iter().find(|name| !types.contains_key(**name)) {
        let message = format!("The following supplied instance types do not exist: [{name}]");
        return Err(Refusal::native(400, "InvalidInstanceType", message));
    }
    types.retain(|_, machine| filters.admit(machine));
    let page = page(params, 100, 5..=100, types)?;
    xml.list("instanceTypeSet", page.items, write)
        .optional("nextToken", page.next);
    Ok(())
}

fn write(xml: &mut Xml, machine: &MachineType) {
    let catalogue::Network(interfaces, addresses) = catalogue::network(machine);
    xml.text("instanceType", &machine.name)
        .text("currentGeneration", true)
        .text("bareMetal", catalogue::is_metal(machine))
        .text(
            "burstablePerformanceSupported",
            catalogue::is_burstable(machine),
        )
        .optional(
            "hypervisor",
            (!catalogue::is_metal(machine)).then_some("nitro"),
        )
        .texts("supportedUsageClasses", ["on-demand", "spot"])
        .texts("supportedVirtualizationTypes", ["hvm"]);
    xml.element("processorInfo", |xml| {
        let manufacturer = match catalogue::cpu_manufacturer(machine) {
            "intel" => "Intel",
            "amd" => "AMD",
            _ => "AWS",
        };
        xml.texts("supportedArchitectures", [catalogue::architecture(machine)])
            .text("manufacturer", manufacturer);
    });
    xml.element("vCpuInfo", |xml| {
        xml.text("defaultVCpus", machine.cpu);
    });
    xml.element("memoryInfo", |xml| {
        xml.text("sizeInMiB", machine.memory_mib());
    });
    xml.element("networkInfo", |xml| {
        xml.text("maximumNetworkInterfaces", interfaces)
            .text("ipv4AddressesPerInterface", addresses)
            .text("defaultNetworkCardIndex", 0);
        xml.list("networkCards", [0], |xml, index| {
            xml.text("networkCardIndex", index)
                .text("maximumNetworkInterfaces", interfaces);
        });
    });
    if machine.gpus > 0 {
        let each = catalogue::gpu_memory_mib(machine);
        xml.element("gpuInfo", |xml| {
            xml.list("gpus", [machine], |xml, machine| {
                xml.optional("name", machine.gpu_type.as_ref())
                    .text("manufacturer", "NVIDIA")
                    .text("count", machine.gpus);
                xml.element("memoryInfo", |xml| {
                    xml.text("sizeInMiB", each);
                });
            });
            xml.text("totalGpuMemoryInMiB", each.saturating_mul(machine.gpus));
        });
    }
}

pub(super) fn meeting_requirements(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let requirements =
        launch::read_requirements(params)?.ok_or_else(|| params.missing("InstanceRequirements"))?;
    params.required("ArchitectureType.1")?;
    params.required("VirtualizationType.1")?;
    let architectures = params.texts("ArchitectureType");
    let types = by_name(view, |machine| {
        architectures.contains(&catalogue::architecture(machine)) && requirements.admit(machine)
    });
    let page = page(params, 1000, 1..=1000, types)?;
    xml.list("instanceTypeSet", page.items, |xml, machine| {
        xml.text("instanceType", &machine.name);
    });
    xml.optional("nextToken", page.next);
    Ok(())
}

/// Every image that is asked for exists, so that set-up code may keep its own ids.
pub(super) fn describe_images(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let mut ids = params.texts("ImageId");
    let by_id =
        (params.list("Filter").into_iter()).filter(|it| it.text("Name") == Some("image-id"));
    ids.extend(by_id.flat_map(|filter| filter.texts("Value")));
    if ids.is_empty() {
        ids = vec![AMD64_IMAGE, ARM64_IMAGE];
    }
    xml.list("imagesSet", ids, |xml, id| {
        xml.text("imageId", id)
            .text("name", format_args!("nodelab-{}", image_architecture(id)))
            .text("creationDate", view.clock.iso(std::time::Duration::ZERO))
            .text("imageState", "available")
            .text("architecture", image_architecture(id))
            .text("virtualizationType", "hvm")
            .text("rootDeviceName", "/dev/xvda");
    });
    Ok(())
}
