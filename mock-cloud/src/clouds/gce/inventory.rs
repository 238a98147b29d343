//! What lies around the groups: regions, machine types, VMs, disks and addresses.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{
    catalogue, members,
    names::{self, Scope},
    wire::{self, Reply, Request},
};
use crate::{
    MachineType,
    world::{Fleet, Instance, World},
};

fn resource(
    scope: Scope<'_>,
    kind: &str,
    collection: &str,
    name: &str,
    mut fields: Value,
) -> Value {
    let link = scope.link(collection, name);
    fields["kind"] = format!("compute#{kind}").into();
    fields["id"] = names::numeric_id(&link, 0).to_string().into();
    fields["name"] = name.into();
    fields["selfLink"] = link.into();
    scope.stamp(&mut fields);
    fields
}

pub(super) async fn region(request: &Request<'_>) -> Reply {
    let link = request.scope.url();
    let name = names::last_segment(&link);
    let view = |fleet: &Fleet, _: &World| {
        let in_use = fleet.groups().flat_map(|group| group.zones.iter().cloned());
        let zones: BTreeSet<_> = (in_use.filter(|zone| names::region_of(zone) == name))
            .chain(["a", "b", "c"].map(|letter| format!("{name}-{letter}")))
            .map(|zone| Scope::Zone(&zone).url())
            .collect();
        Ok(
            json!({ "kind": "compute#region", "name": name, "status": "UP", "zones": zones, "selfLink": link }),
        )
    };
    request.read(view).await
}

fn render_machine(scope: Scope<'_>, machine: &MachineType) -> Value {
    let mut fields = json!({
        "creationTimestamp": "1969-12-31T16:00:00.000-08:00",
        "description": format!("{} vCPUs, {} GB RAM", machine.cpu, machine.memory_mib() as f64 / 1024.0),
        "imageSpaceGb": 0,
        "guestCpus": machine.cpu,
        "memoryMb": machine.memory_mib(),
        "isSharedCpu": catalogue::is_shared_core(&machine.name),
        "architecture": if machine.arch == "arm64" { "ARM64" } else { "X86_64" },
        "maximumPersistentDisks": 128,
        "maximumPersistentDisksSizeGb": "263168",
    });
    if machine.gpus > 0 {
        let kind = machine.gpu_type.as_deref().unwrap_or("nvidia-tesla-t4");
        fields["accelerators"] =
            json!([{ "guestAcceleratorType": kind, "guestAcceleratorCount": machine.gpus }]);
    }
    resource(scope, "machineType", "machineTypes", &machine.name, fields)
}

pub(super) async fn machine_type(request: &Request<'_>, name: &str) -> Reply {
    let view = |_: &Fleet, world: &World| {
        let listed = world
            .machine_types
            .iter()
            .find(|machine| machine.name == name);
        let machine = listed
            .cloned()
            .or_else(|| catalogue::custom(name, &world.machine_types));
        let machine =
            machine.ok_or_else(|| wire::not_found(&request.scope.path("machineTypes", name)))?;
        Ok(render_machine(request.scope, &machine))
    };
    request.read(view).await
}

pub(super) async fn machine_types(request: &Request<'_>) -> Reply {
    let view = |_: &Fleet, world: &World| {
        let all = world
            .machine_types
            .iter()
            .map(|machine| (&machine.name, machine));
        request.list("machineTypeList", all, |machine| {
            render_machine(request.scope, machine)
        })
    };
    request.read(view).await
}

fn vms<'f>(fleet: &'f Fleet, scope: Scope<'_>) -> impl Iterator<Item = &'f Instance> {
    (fleet.instances())
        .filter(move |vm| Scope::Zone(&vm.zone) == scope && members::vm_status(vm).is_some())
}

fn render_vm(fleet: &Fleet, vm: &Instance) -> Value {
    let scope = Scope::Zone(&vm.zone);
    let owner = fleet.group(&vm.group).map_or(scope, Scope::of);
    let created_by = format!(
        "projects/{}/{owner}/instanceGroupManagers/{}",
        names::PROJECT_NUMBER,
        vm.group
    );
    let created = fleet
        .epoch
        .checked_add(vm.created_at)
        .unwrap_or(fleet.epoch);
    let fields = json!({
        "creationTimestamp": created.to_string(),
        "deletionProtection": false,
        "scheduling": { "provisioningModel": if vm.spot { "SPOT" } else { "STANDARD" }, "preemptible": vm.spot },
        "disks": [{ "boot": true, "autoDelete": true, "index": 0, "source": scope.link("disks", vm.name()) }],
        "status": members::vm_status(vm),
        "machineType": scope.link("machineTypes", &vm.machine.name),
        "networkInterfaces": [{ "name": "nic0", "networkIP": vm.address }],
        "metadata": { "items": [{ "key": "created-by", "value": created_by }] },
    });
    let mut resource = resource(scope, "instance", "instances", vm.name(), fields);
    resource["id"] = members::vm_id(vm).into();
    resource
}

pub(super) async fn instances(request: &Request<'_>) -> Reply {
    let view = |fleet: &Fleet, _: &World| {
        let all = vms(fleet, request.scope).map(|vm| (vm.name(), vm));
        request.list("instanceList", all, |vm| render_vm(fleet, vm))
    };
    request.read(view).await
}

pub(super) async fn instance(request: &Request<'_>, name: &str) -> Reply {
    let view = |fleet: &Fleet, _: &World| {
        let vm = vms(fleet, request.scope).find(|vm| vm.name() == name);
        let vm = vm.ok_or_else(|| wire::not_found(&request.scope.path("instances", name)))?;
        Ok(render_vm(fleet, vm))
    };
    request.read(view).await
}

/// A disk that was left behind has no `users`.
pub(super) async fn disks(request: &Request<'_>) -> Reply {
    let view = |fleet: &Fleet, _: &World| {
        let attached = vms(fleet, request.scope).map(|vm| (vm.name(), Some(vm)));
        let left = (fleet.leftovers.iter())
            .filter(|leftover| Scope::Zone(&leftover.zone) == request.scope)
            .map(|leftover| (leftover.instance.as_str(), None));
        let all = attached.chain(left).map(|disk| (disk.0, disk));
        request.list("diskList", all, |(name, user)| {
            let mut fields = json!({ "status": "READY" });
            if let Some(vm) = user {
                fields["users"] = json!([members::vm_link(vm)]);
            }
            resource(request.scope, "disk", "disks", name, fields)
        })
    };
    request.read(view).await
}

/// Only addresses that were left behind are reserved; a running VM's is ephemeral.
pub(super) async fn addresses(request: &Request<'_>) -> Reply {
    let view = |fleet: &Fleet, _: &World| {
        let left = (fleet.leftovers.iter())
            .filter(|leftover| Scope::Region(names::region_of(&leftover.zone)) == request.scope)
            .map(|leftover| (&leftover.instance, leftover));
        request.list("addressList", left, |leftover| {
            let fields = json!({ "address": leftover.address, "addressType": "INTERNAL", "status": "RESERVED" });
            resource(request.scope, "address", "addresses", &leftover.instance, fields)
        })
    };
    request.read(view).await
}
