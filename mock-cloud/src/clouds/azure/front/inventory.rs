//! VM sizes, and the disks and network interfaces that deleted VMs left behind.

use serde_json::{Value, json};

use super::{
    super::{RESOURCE_GROUP, SIZES, SUBSCRIPTION, names},
    Reply, Request, call,
};
use crate::{CallClass, Leftover, MachineType, world::Call};

const PAGE: usize = 1000;

pub(super) async fn skus(request: &Request) -> Reply {
    let wanted = format!("location eq '{}'", request.region);
    let is_here = (request.query("$filter")).is_none_or(|f| f.eq_ignore_ascii_case(&wanted));
    let read = request
        .mock
        .read(call(CallClass::Read, "skus/read"), |_, world| {
            let sizes: &[_] = if is_here { &world.machine_types } else { &[] };
            let families = SIZES.families();
            request.page(PAGE, sizes.iter().enumerate(), |size| {
                sku(
                    size,
                    families.get(size.name.as_str()).unwrap_or(&"Custom"),
                    &request.region,
                )
            })
        });
    read.await
}

fn sku(machine: &MachineType, family: &str, region: &str) -> Value {
    let architecture = if machine.arch == "arm64" {
        "Arm64"
    } else {
        "x64"
    };
    let mut capabilities = vec![
        ("vCPUs", machine.cpu.to_string()),
        ("vCPUsAvailable", machine.cpu.to_string()),
        (
            "MemoryGB",
            (machine.memory_mib() as f64 / 1024.0).to_string(),
        ),
        ("CpuArchitectureType", architecture.into()),
        ("LowPriorityCapable", "True".into()),
    ];
    if machine.gpus > 0 {
        capabilities.push(("GPUs", machine.gpus.to_string()));
    }
    let capabilities = capabilities
        .into_iter()
        .map(|(name, value)| json!({"name": name, "value": value}));
    let mut sku = json!({
        "resourceType": "virtualMachines",
        "name": machine.name,
        "tier": "Standard",
        "size": machine.name.trim_start_matches("Standard_"),
        "family": format!("standard{family}Family"),
        "locations": [region],
        "locationInfo": [{"location": region, "zones": ["1", "2", "3"]}],
        "restrictions": [],
    });
    sku["capabilities"] = capabilities.collect();
    sku
}

pub(super) async fn disks(request: &Request) -> Reply {
    leftovers(request, call(CallClass::Read, "disks/read"), |leftover| {
        let name = format!("{}_OsDisk_1", vm_name(leftover));
        json!({
            "id": format!("{}/disks/{name}", names::compute(RESOURCE_GROUP)),
            "name": name,
            "type": "Microsoft.Compute/disks",
            "location": request.region,
            "zones": [names::zone_number(&leftover.zone)],
            "properties": {
                "creationData": {"createOption": "FromImage"},
                "diskState": "Unattached",
                "provisioningState": "Succeeded",
            },
        })
    })
    .await
}

pub(super) async fn network_interfaces(request: &Request) -> Reply {
    const TYPE: &str = "Microsoft.Network/networkInterfaces";
    let call = Call::new(CallClass::Read, format!("{TYPE}/read"));
    leftovers(request, call, |leftover| {
        let name = format!("{}-nic", vm_name(leftover));
        json!({
            "id": format!("/subscriptions/{SUBSCRIPTION}/resourceGroups/{RESOURCE_GROUP}/providers/{TYPE}/{name}"),
            "name": name,
            "type": TYPE,
            "location": request.region,
            "properties": {
                "provisioningState": "Succeeded",
                "ipConfigurations": [
                    {"name": "ipconfig1", "properties": {"privateIPAddress": leftover.address}}
                ],
            },
        })
    })
    .await
}

async fn leftovers(request: &Request, call: Call, render: impl Fn(&Leftover) -> Value) -> Reply {
    let read = request.mock.read(call, |fleet, _| {
        request.page(PAGE, fleet.leftovers.iter().enumerate(), render)
    });
    read.await
}

fn vm_name(leftover: &Leftover) -> String {
    let id = leftover.instance.rsplit('_').next().unwrap_or_default();
    format!("{}_{id}", leftover.group)
}
