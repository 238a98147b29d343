//! One instance, with the fields that EC2's replies usually have.

use std::net::Ipv4Addr;

use serde_json::Value;

use super::{
    instances::{launched_with, subnet_of, write_state},
    tags,
};
use crate::{
    clouds::{
        aws::{
            ACCOUNT, ImageFamily, catalogue,
            front::{View, Xml},
            images::Image,
            network::{self, Part, zone_id},
            resource_id,
            resources::{VOLUMES, cpu_options, entries},
        },
        ec2,
    },
    world::{Instance, Kept},
};

/// `network` is every VPC, subnet and security group.
pub(super) fn write(xml: &mut Xml, view: &View<'_>, network: &[Part], instance: &Instance) {
    let launched = launched_with(view.fleet, instance);
    let machine = &instance.machine;
    let family = Image::find(launched.image).family;
    let kept = &launched.kept;
    let launch_time = view.clock.iso(instance.created_at);
    let subnet = subnet_of(view.fleet, instance);
    let part = |id: &str| network.iter().find(|it| it.id == id);
    let vpc = part(&subnet).map_or_else(network::vpc, |it| it.vpc.clone());
    // EC2 gives these for the instance and again for its interface.
    let write_addresses = |xml: &mut Xml| {
        xml.text("privateDnsName", &instance.identity.node_name)
            .text("privateIpAddress", instance.address)
            .text("subnetId", &subnet)
            .text("vpcId", &vpc)
            .text("sourceDestCheck", true);
        xml.list("groupSet", launched.security_groups, |xml, id| {
            xml.text("groupId", id)
                .text("groupName", part(id).map_or(id, |it| &it.name));
        });
    };
    let is_public = [
        kept.get("AssociatePublicIpAddress"),
        &kept.get("NetworkInterface")[0]["AssociatePublicIpAddress"],
    ]
    .contains(&&"true".into());
    // The range that is set aside for testing networks.
    let public = Ipv4Addr::from_bits(0xC612_0000 | instance.address.to_bits() & 0x1_FFFF);
    xml.text("instanceId", instance.name())
        .text("imageId", launched.image)
        .text("instanceType", &machine.name)
        .text("architecture", catalogue::architecture(machine))
        .text("launchTime", &launch_time)
        .text("amiLaunchIndex", 0)
        .text("clientToken", resource_id("launch", instance.name()))
        .optional("keyName", kept.get("KeyName").as_str())
        .optional("ipAddress", is_public.then_some(public))
        .optional(
            "platform",
            (family == ImageFamily::Windows).then_some("windows"),
        )
        .text("dnsName", "")
        .text("reason", "")
        .text("productCodes", "")
        .text("hypervisor", "xen")
        .text("virtualizationType", "hvm")
        .text("enaSupport", true)
        .text("ebsOptimized", kept.get("EbsOptimized") == "true")
        .text("rootDeviceType", "ebs")
        .text("rootDeviceName", family.volumes()[0].0);
    write_addresses(xml);
    if instance.spot {
        xml.text("instanceLifecycle", "spot")
            .text("spotInstanceRequestId", resource_id("sir", instance.name()));
    }
    write_state(xml, "instanceState", instance.phase);
    write_options(xml, instance, kept);
    write_volumes(xml, instance, family, kept, &launch_time);
    xml.list("networkInterfaceSet", [instance], |xml, instance| {
        write_addresses(xml);
        write_interface(xml, instance, &launch_time);
    });
    tags::write(xml, &tags::tags_of(view.fleet, instance));
}

fn write_options(xml: &mut Xml, instance: &Instance, kept: &Kept) {
    let given = |value: &Value, usual: &str| value.as_str().unwrap_or(usual).to_owned();
    xml.element("placement", |xml| {
        xml.text("availabilityZone", &instance.zone)
            .text("availabilityZoneId", zone_id(&instance.zone))
            .text("groupName", given(&kept.get("Placement")["GroupName"], ""))
            .text(
                "tenancy",
                given(&kept.get("Placement")["Tenancy"], "default"),
            );
    });
    xml.element("cpuOptions", |xml| {
        let threads = ec2::details(&instance.machine).threads;
        let (cores, threads) = cpu_options(kept)
            .map_or((instance.machine.cpu / threads, threads), |it| {
                (it.cores, it.threads_per_core)
            });
        xml.text("coreCount", cores).text("threadsPerCore", threads);
    });
    xml.element("metadataOptions", |xml| {
        let options = kept.get("MetadataOptions");
        xml.text("state", "applied")
            .text("httpEndpoint", given(&options["HttpEndpoint"], "enabled"))
            .text("httpTokens", given(&options["HttpTokens"], "required"))
            .text(
                "httpPutResponseHopLimit",
                given(&options["HttpPutResponseHopLimit"], "2"),
            );
    });
    let is_monitored = ["Monitoring", "InstanceMonitoring"]
        .iter()
        .any(|name| kept.get(name)["Enabled"] == "true");
    for (element, name, value) in [
        (
            "monitoring",
            "state",
            if is_monitored { "enabled" } else { "disabled" },
        ),
        (
            "capacityReservationSpecification",
            "capacityReservationPreference",
            "open",
        ),
        (
            "hibernationOptions",
            "configured",
            &given(&kept.get("HibernationOptions")["Configured"], "false"),
        ),
    ] {
        xml.element(element, |xml| {
            xml.text(name, value);
        });
    }
    let profile = kept.get("IamInstanceProfile");
    if let Some(name) = [profile, &profile["Arn"], &profile["Name"]]
        .into_iter()
        .find_map(Value::as_str)
    {
        xml.element("iamInstanceProfile", |xml| {
            let name = name.rsplit('/').next().unwrap_or(name);
            xml.text(
                "arn",
                format_args!("arn:aws:iam::{ACCOUNT}:instance-profile/{name}"),
            );
        });
    }
}

fn write_volumes(
    xml: &mut Xml,
    instance: &Instance,
    family: ImageFamily,
    kept: &Kept,
    since: &str,
) {
    let mut devices: Vec<_> = family
        .volumes()
        .into_iter()
        .map(|(device, _)| device)
        .collect();
    for asked in entries(kept.get(VOLUMES))
        .iter()
        .filter(|it| it["Ebs"].is_object())
    {
        devices.extend(
            asked["DeviceName"]
                .as_str()
                .filter(|it| !devices.contains(it)),
        );
    }
    xml.list("blockDeviceMapping", devices, |xml, device| {
        xml.text("deviceName", device).element("ebs", |xml| {
            xml.text(
                "volumeId",
                resource_id("vol", &format!("{} {device}", instance.name())),
            )
            .text("status", "attached")
            .text("attachTime", since)
            .text("deleteOnTermination", true);
        });
    });
}

fn write_interface(xml: &mut Xml, instance: &Instance, since: &str) {
    let [a, b, c, d] = instance.address.octets();
    xml.text("networkInterfaceId", resource_id("eni", instance.name()))
        .text("interfaceType", "interface")
        .text("description", "")
        .text("ownerId", ACCOUNT)
        .text("status", "in-use")
        .text(
            "macAddress",
            format_args!("02:00:{a:02x}:{b:02x}:{c:02x}:{d:02x}"),
        )
        .text("ipv6AddressesSet", "");
    xml.element("attachment", |xml| {
        xml.text("attachmentId", resource_id("eni-attach", instance.name()))
            .text("deviceIndex", 0)
            .text("status", "attached")
            .text("attachTime", since)
            .text("deleteOnTermination", true);
    });
    xml.list("privateIpAddressesSet", [instance], |xml, instance| {
        xml.text("privateIpAddress", instance.address)
            .text("privateDnsName", &instance.identity.node_name)
            .text("primary", true);
    });
}
