//! Instance types.

use std::collections::BTreeMap;

use super::filters::{Field, Filters};
use crate::{
    MachineType,
    clouds::{
        aws::{
            catalogue::{self, Accelerators},
            front::{Outcome, Params, View, Xml, launch, paging::page},
        },
        ec2,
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
    view.world
        .region_zones()
        .iter()
        .any(|zone| view.world.offers(machine, zone))
        || view.fleet.groups().any(|group| {
            group.machine.name == machine.name
                || group.spec.aws.instance_types.contains(&machine.name)
        })
}

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let names = params.at_most(100, "InstanceType")?;
    let filters = Filters::read(params, FIELDS)?;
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
    let details = ec2::details(machine);
    let interfaces = details.interfaces;
    let addresses = details.addresses;
    xml.text("instanceType", &machine.name)
        .text("currentGeneration", true)
        .text("bareMetal", catalogue::is_metal(machine))
        .text(
            "burstablePerformanceSupported",
            catalogue::is_burstable(machine),
        )
        .optional("hypervisor", details.hypervisor.as_ref())
        .texts("supportedUsageClasses", ["on-demand", "spot"])
        .texts("supportedRootDeviceTypes", ["ebs"])
        .texts("supportedVirtualizationTypes", ["hvm"]);
    xml.element("ebsInfo", |xml| {
        xml.text(
            "ebsOptimizedSupport",
            if details.ebs_mbps.is_some() {
                "default"
            } else {
                "unsupported"
            },
        )
        .text("maximumEbsAttachments", details.volumes);
        if let Some(mbps) = details.ebs_mbps {
            xml.element("ebsOptimizedInfo", |xml| {
                xml.text("maximumBandwidthInMbps", mbps);
            });
        }
    });
    if let Some(gb) = details.nvme_gb {
        xml.element("instanceStorageInfo", |xml| {
            xml.text("totalSizeInGB", gb)
                .text("nvmeSupport", "required");
        });
    }
    xml.element("processorInfo", |xml| {
        xml.texts("supportedArchitectures", [catalogue::architecture(machine)])
            .text("manufacturer", &details.maker)
            .text("sustainedClockSpeedInGhz", f64::from(details.mhz) / 1000.0);
    });
    xml.element("vCpuInfo", |xml| {
        xml.text("defaultVCpus", machine.cpu)
            .text("defaultCores", machine.cpu / details.threads)
            .text("defaultThreadsPerCore", details.threads);
    });
    xml.element("memoryInfo", |xml| {
        xml.text("sizeInMiB", machine.memory_mib());
    });
    xml.element("networkInfo", |xml| {
        xml.text("maximumNetworkInterfaces", interfaces)
            .text("ipv4AddressesPerInterface", addresses)
            .text("encryptionInTransitSupported", details.encrypts.is_some())
            .text("efaSupported", false)
            .text("defaultNetworkCardIndex", 0);
        xml.list("networkCards", [0], |xml, index| {
            xml.text("networkCardIndex", index)
                .text(
                    "baselineBandwidthInGbps",
                    f64::from(details.network_mbps) / 1000.0,
                )
                .text("maximumNetworkInterfaces", interfaces);
        });
    });
    if let Some(accelerators) = catalogue::accelerators(machine) {
        write_accelerators(xml, machine, &accelerators);
    }
}

fn write_accelerators(xml: &mut Xml, machine: &MachineType, each: &Accelerators) {
    let [element, list, total] = match each.cores {
        Some(_) => [
            "neuronInfo",
            "neuronDevices",
            "totalNeuronDeviceMemoryInMiB",
        ],
        None => ["gpuInfo", "gpus", "totalGpuMemoryInMiB"],
    };
    // These share a card with other instances, and EC2 counts only whole ones.
    let is_fraction = ["g6f.", "gr6f."]
        .iter()
        .any(|family| machine.name.starts_with(family));
    xml.element(element, |xml| {
        xml.list(list, [each], |xml, each| {
            xml.text("name", &each.model)
                .text("count", if is_fraction { 0 } else { each.count });
            match each.cores {
                Some(cores) => xml.element("coreInfo", |xml| {
                    xml.text("count", cores);
                }),
                None => xml
                    .text("manufacturer", &each.maker)
                    .text("logicalGpuCount", each.count),
            };
            xml.element("memoryInfo", |xml| {
                xml.text("sizeInMiB", each.memory_mib);
            });
        });
        xml.text(total, each.memory_mib.saturating_mul(each.count));
    });
}

pub(super) fn meeting_requirements(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let requirements =
        launch::read_requirements(params)?.ok_or_else(|| params.missing("InstanceRequirements"))?;
    params.required("ArchitectureType.1")?;
    params.required("VirtualizationType.1")?;
    params.accept(&["VirtualizationType"]);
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
