//! Deleting, reimaging, starting, deallocating and protecting VMs.

use axum::Json;
use serde::Deserialize;
use serde_json::Value;

use super::{Reply, Request, call, errors, operations, sets, vms};
use crate::{
    CallClass, Phase,
    world::{Change, Fleet, Instance, Refusal, Serial},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Delete,
    Reimage,
    Start,
    Deallocate,
}

impl Action {
    pub(super) fn named(name: &str) -> Option<Self> {
        [Self::Delete, Self::Reimage, Self::Start, Self::Deallocate]
            .into_iter()
            .find(|action| action.name() == name)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Reimage => "reimage",
            Self::Start => "start",
            Self::Deallocate => "deallocate",
        }
    }
}

/// How a request names its VMs.
#[derive(Clone, Copy)]
pub(super) enum Chosen<'a> {
    /// By `instanceIds`, in a batch on the scale set.
    InBody,
    /// As a child of a Uniform set.
    Member(&'a str),
    /// As an ordinary VM, which those of Flexible sets are.
    Vm(&'a str),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Batch {
    instance_ids: Option<Vec<String>>,
}

impl Chosen<'_> {
    pub(super) fn resource_type(self) -> &'static str {
        match self {
            Self::InBody => "virtualMachineScaleSets",
            Self::Member(_) => "virtualMachineScaleSets/virtualMachines",
            Self::Vm(_) => "virtualMachines",
        }
    }

    /// The VMs as the request writes them, whether or not they exist.
    fn names(self, request: &Request) -> Vec<String> {
        match self {
            Self::Member(name) | Self::Vm(name) => vec![name.to_owned()],
            Self::InBody => (request.json::<Batch>().ok())
                .and_then(|batch| batch.instance_ids)
                .unwrap_or_default(),
        }
    }

    pub(super) fn one<'a>(self, fleet: &'a Fleet, set: &str) -> Result<&'a Instance, Refusal> {
        let (id, is_flexible) = match self {
            Self::Member(id) => (id, false),
            Self::Vm(name) => (name, true),
            Self::InBody => return Err(errors::invalid("The path names no VM.")),
        };
        if !is_flexible && id.parse::<u64>().is_err() {
            return Err(errors::invalid("An instanceId must be a number."));
        }
        let set = fleet
            .group(set)
            .filter(|set| set.spec.azure.is_flexible() == is_flexible);
        set.and_then(|set| {
            fleet
                .members(set)
                .find(|vm| vm.name().eq_ignore_ascii_case(id))
        })
        .ok_or_else(|| errors::not_found(&format!("{}/{id}", self.resource_type())))
    }

    fn all(
        self,
        request: &Request,
        fleet: &Fleet,
        set: &str,
        action: Action,
    ) -> Result<Vec<Serial>, Refusal> {
        if !matches!(self, Self::InBody) {
            return Ok(vec![self.one(fleet, set)?.serial]);
        }
        let set = sets::find(fleet, set)?;
        let serial = |id: &String| {
            let vm = fleet
                .members(set)
                .find(|vm| vm.name().eq_ignore_ascii_case(id));
            vm.map(|vm| vm.serial).ok_or_else(|| {
                errors::invalid(format!(
                    "The instanceId {id} is not an active Virtual Machine Scale Set VM instanceId."
                ))
            })
        };
        match request.json::<Batch>()?.instance_ids {
            Some(ids) if ids == ["*"] => Ok(fleet.members(set).map(|vm| vm.serial).collect()),
            Some(ids) if !ids.is_empty() => ids.iter().map(serial).collect(),
            _ if action == Action::Delete => Err(errors::invalid("instanceIds is required.")),
            _ => Ok(fleet.members(set).map(|vm| vm.serial).collect()),
        }
    }
}

pub(super) async fn run(request: &Request, set: &str, chosen: Chosen<'_>, action: Action) -> Reply {
    let class = match action {
        Action::Delete | Action::Reimage => CallClass::Delete,
        Action::Start | Action::Deallocate => CallClass::Other,
    };
    let permission = match request.method() {
        "DELETE" => format!("{}/delete", chosen.resource_type()),
        _ => format!("{}/{}/action", chosen.resource_type(), action.name()),
    };
    let call = call(class, &permission).group(set);
    let call = call.parameter_list("instances", chosen.names(request));
    let write = request.mock.write(call, |world, cause| {
        let serials = chosen.all(request, &world.fleet, set, action)?;
        let operation = match action {
            Action::Delete => {
                // It names its VMs, so only a resize by someone else can spoil it.
                world.note_window(set, u32::MAX, cause);
                world.start_operation(set, Change::Delete(serials), cause)
            }
            Action::Reimage => world.start_operation(set, Change::Recreate(serials), cause),
            Action::Start => world.start_operation(set, Change::Start(serials), cause),
            Action::Deallocate => {
                for serial in serials {
                    if (world.fleet.instance(serial)).is_some_and(|vm| vm.phase == Phase::Running) {
                        world.set_phase(serial, Phase::Stopped, cause);
                    }
                }
                operations::start_empty(world, set, cause)
            }
        };
        Ok(operations::accepted(request, operation))
    });
    write.await
}

/// A PUT of a Uniform VM, of which only the protection policy has an effect.
pub(super) async fn protect(request: &Request, set: &str, chosen: Chosen<'_>) -> Reply {
    let call = call(
        CallClass::Other,
        &format!("{}/write", chosen.resource_type()),
    )
    .group(set);
    let protected = request.json::<Value>().map(|body| {
        let policy = body.pointer("/properties/protectionPolicy")?;
        let flags = ["protectFromScaleIn", "protectFromScaleSetActions"];
        Some(flags.iter().any(|flag| policy[flag] == true))
    });
    let call = (call.parameter_list("instances", chosen.names(request)))
        .parameter_list("protected", protected.iter().flatten());
    let write = request.mock.write(call, |world, cause| {
        let protected = protected?;
        let serial = chosen.one(&world.fleet, set)?.serial;
        if let Some(protected) = protected {
            world.set_protection(serial, protected, cause);
        }
        let operation = operations::start_empty(world, set, cause);
        let fleet = &world.fleet;
        let vm = vms::render(
            fleet,
            sets::find(fleet, set)?,
            chosen.one(fleet, set)?,
            false,
        );
        Ok(operations::updating(request, operation, Json(vm)))
    });
    write.await
}
