//! Reading the VMs of scale sets.

use axum::{Json, response::IntoResponse};
use serde_json::{Value, json};

use super::{
    super::{RESOURCE_GROUP, names},
    Reply, Request,
    actions::Chosen,
    call, errors, model, sets,
};
use crate::{
    CallClass, Phase,
    world::{Fleet, Group, Instance, LaunchFailure, Refusal},
};

const PAGE: usize = 100;

/// `GET {scale set}/virtualMachines`, which on a Flexible set tells little more than names.
pub(super) async fn list_members(request: &Request, name: &str) -> Reply {
    let call = call(
        CallClass::Read,
        "virtualMachineScaleSets/virtualMachines/read",
    )
    .group(name)
    .showing_members();
    let read = request.mock.read(call, |fleet, _| {
        let set = fleet.group(name).ok_or_else(|| {
            let message = format!("The parent resource '{name}' was not found.");
            Refusal::native(404, "ParentResourceNotFound", message)
        })?;
        let expand = request.expands_instance_view();
        if expand && set.spec.azure.is_flexible() {
            let message = "A Flexible scale set has no instance views here; list its VMs instead.";
            return Err(Refusal::native(400, "BadRequest", message));
        }
        let inherited = inherited(fleet, set);
        request.page(
            PAGE,
            fleet.members(set).map(|vm| (vm.serial, vm)),
            |vm| match set.spec.azure.is_flexible() {
                true => outline(set, vm),
                false => render_from(inherited.clone(), set, vm, expand),
            },
        )
    });
    read.await
}

/// `GET virtualMachines`, which holds the VMs of Flexible sets.
pub(super) async fn list_flexible(request: &Request) -> Reply {
    let only =
        (request.query("$filter")).map(|filter| Some(request.set_name(&filtered_set(filter)?)));
    let mut call = call(CallClass::Read, "virtualMachines/read").showing_members();
    if let Some(Some(name)) = &only {
        call = call.group(name);
    }
    let read = request.mock.read(call, |fleet, _| {
        let expand = request.expands_instance_view();
        let only = match &only {
            Some(None) => return Err(errors::invalid("The $filter must name a scale set's id.")),
            None if expand => return Err(errors::invalid("$expand=instanceView needs a $filter.")),
            only => only.as_ref().and_then(Option::as_ref),
        };
        let wanted = (fleet.instances()).filter(|vm| only.is_none_or(|name| vm.group == *name));
        let vms = wanted.filter_map(|vm| {
            let set = fleet
                .group(&vm.group)
                .filter(|set| set.spec.azure.is_flexible())?;
            Some((vm.serial, (set, vm)))
        });
        request.page(PAGE, vms, |(set, vm)| render(fleet, set, vm, expand))
    });
    read.await
}

/// The name in `'virtualMachineScaleSet/id' eq '{id}'`, in lower case.
fn filtered_set(filter: &str) -> Option<String> {
    let filter = filter.to_ascii_lowercase().replace('\'', "");
    let id = filter.strip_prefix("virtualmachinescaleset/id eq ")?;
    let name = id.strip_prefix(&names::set_id("").to_ascii_lowercase())?;
    Some(name.to_owned())
}

pub(super) async fn get(request: &Request, name: &str, chosen: Chosen<'_>) -> Reply {
    let call = call(CallClass::Read, &format!("{}/read", chosen.resource_type())).group(name);
    let read = request.mock.read(call, |fleet, _| {
        let set = sets::find(fleet, name)?;
        let vm = chosen.one(fleet, name)?;
        Ok(Json(render(fleet, set, vm, request.expands_instance_view())).into_response())
    });
    read.await
}

pub(super) async fn get_instance_view(request: &Request, name: &str, chosen: Chosen<'_>) -> Reply {
    let permission = format!("{}/instanceView/read", chosen.resource_type());
    let call = call(CallClass::Read, &permission).group(name);
    let read = request.mock.read(call, |fleet, _| {
        Ok(Json(instance_view(chosen.one(fleet, name)?)).into_response())
    });
    read.await
}

fn outline(set: &Group, vm: &Instance) -> Value {
    let (name, kind) = if set.spec.azure.is_flexible() {
        (vm.name().to_owned(), "Microsoft.Compute/virtualMachines")
    } else {
        let kind = "Microsoft.Compute/virtualMachineScaleSets/virtualMachines";
        (format!("{}_{}", set.name(), vm.name()), kind)
    };
    json!({
        "id": names::vm_id(&RESOURCE_GROUP.to_ascii_uppercase(), &set.spec, vm.name()),
        "name": name,
        "type": kind,
        "instanceId": vm.name(),
        "location": names::region_of(&vm.zone),
        "zones": [names::zone_number(&vm.zone)],
    })
}

/// What all VMs of a set have from its model.
fn inherited(fleet: &Fleet, set: &Group) -> Value {
    let mut model = model::properties(fleet, set)["virtualMachineProfile"].take();
    let mut properties = json!({"modelDefinitionApplied": "VirtualMachineScaleSet"});
    for (own, of_model) in [
        ("osProfile", "osProfile"),
        ("storageProfile", "storageProfile"),
        ("networkProfileConfiguration", "networkProfile"),
    ] {
        properties[own] = model.get_mut(of_model).map(Value::take).unwrap_or_default();
    }
    if let Some(fields) = properties["osProfile"].as_object_mut() {
        fields.remove("computerNamePrefix");
    }
    let mut value = json!({"tags": super::super::tags::of(fleet, set)});
    value["properties"] = properties;
    value
}

pub(super) fn render(fleet: &Fleet, set: &Group, vm: &Instance, expand: bool) -> Value {
    render_from(inherited(fleet, set), set, vm, expand)
}

/// Sets the value at a path, whatever a caller's model had on the way to it.
fn put(value: &mut Value, path: &[&str], leaf: impl Into<Value>) {
    let place = path.iter().fold(value, |parent, step| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[*step]
    });
    *place = leaf.into();
}

fn render_from(mut inherited: Value, set: &Group, vm: &Instance, expand: bool) -> Value {
    let mut value = outline(set, vm);
    let mut properties = inherited["properties"].take();
    value["tags"] = inherited["tags"].take();
    value["etag"] = format!(
        "\"{}\"",
        vm.changed_at.as_millis() * 2 + u128::from(vm.protected)
    )
    .into();
    let disk = format!(
        "{}_{}_OsDisk_1",
        set.name(),
        vm.name().rsplit('_').next().unwrap_or_default()
    );
    let interface = format!(
        "{}/networkInterfaces/{}",
        names::vm_id(RESOURCE_GROUP, &set.spec, vm.name()),
        set.name()
    );
    put(
        &mut properties,
        &["vmId"],
        names::guid(set.name(), vm.serial),
    );
    put(
        &mut properties,
        &["provisioningState"],
        provisioning_state(vm),
    );
    put(
        &mut properties,
        &["hardwareProfile", "vmSize"],
        vm.machine.name.as_str(),
    );
    put(
        &mut properties,
        &["osProfile", "computerName"],
        computer_name(vm),
    );
    put(
        &mut properties,
        &["networkProfile", "networkInterfaces"],
        json!([{"id": interface}]),
    );
    let storage = &mut properties["storageProfile"];
    put(storage, &["dataDisks"], json!([]));
    put(storage, &["imageReference", "exactVersion"], "1.0.0");
    put(
        storage,
        &["osDisk", "managedDisk", "id"],
        format!("{}/disks/{disk}", names::compute(RESOURCE_GROUP)),
    );
    put(storage, &["osDisk", "name"], disk);
    if set.spec.azure.is_flexible() {
        properties["virtualMachineScaleSet"] = json!({"id": names::set_id(set.name())});
        if let Some(fields) = value.as_object_mut() {
            fields.remove("instanceId");
        }
    } else {
        value["sku"] = json!({"name": vm.machine.name, "tier": "Standard"});
        properties["latestModelApplied"] = (vm.revision == set.revision).into();
    }
    if vm.protected {
        properties["protectionPolicy"] = json!({"protectFromScaleIn": true});
    }
    if expand {
        properties["instanceView"] = instance_view(vm);
    }
    value["properties"] = properties;
    value
}

/// Azure writes the base-36 digits in upper case, and the kubelet lowers them.
fn computer_name(vm: &Instance) -> String {
    let name = &vm.identity.node_name;
    let (prefix, digits) = name.split_at(name.len().saturating_sub(6));
    prefix.to_owned() + &digits.to_ascii_uppercase()
}

fn provisioning_state(vm: &Instance) -> &'static str {
    match vm.phase {
        Phase::Terminating | Phase::Terminated => "Deleting",
        Phase::Creating if vm.started || vm.incarnation > 0 => "Updating",
        Phase::Creating => "Creating",
        Phase::Failed => "Failed",
        _ if vm.failed_update => "Failed",
        _ => "Succeeded",
    }
}

fn instance_view(vm: &Instance) -> Value {
    let provisioning = match provisioning_state(vm) {
        "Failed" => {
            let (_, code, message) =
                errors::describe(vm.failure.unwrap_or(LaunchFailure::Internal));
            json!({"code": format!("ProvisioningState/failed/{code}"), "level": "Error", "message": message})
        }
        state => {
            json!({"code": format!("ProvisioningState/{}", state.to_ascii_lowercase()), "level": "Info"})
        }
    };
    let power = match vm.phase {
        Phase::Creating => Some("PowerState/starting"),
        Phase::Stopped => Some("PowerState/deallocated"),
        _ => vm.started.then_some("PowerState/running"),
    };
    let power = power.map(|code| json!({"code": code, "level": "Info"}));
    let statuses = [provisioning].into_iter().chain(power).collect();
    Value::from_iter([("statuses", Value::Array(statuses))])
}
