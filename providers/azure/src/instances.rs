//! A VM as an instance of the contract.

use nodelab_provider_api::{ErrorKind, Instance, InstanceState};

use crate::arm::{errors, model::Vm};

pub(crate) fn instance(vm: &Vm) -> Instance {
    let name = vm.id.rsplit('/').next().unwrap_or_default();
    let instance = Instance::new(provider_id(&vm.id), state(vm)).with_cloud_name(name);
    match vm.computer_name() {
        Some(name) => instance.with_node_name(name.to_ascii_lowercase()),
        None => instance,
    }
}

/// Returns a VM's providerID. Replies spell the resource group in any case. Nodes have it in lower
/// case, and Cluster Autoscaler compares the two exactly.
fn provider_id(resource_id: &str) -> String {
    match resource_id.splitn(6, '/').collect::<Vec<_>>()[..] {
        ["", _, subscription, key, group, rest] if key.eq_ignore_ascii_case("resourceGroups") => {
            let group = group.to_lowercase();
            format!("azure:///subscriptions/{subscription}/resourceGroups/{group}/{rest}")
        }
        _ => format!("azure://{resource_id}"),
    }
}

/// Returns a VM's state. If the reply is unclear, the VM counts as running, so that nothing ends it.
fn state(vm: &Vm) -> InstanceState {
    let provisioning = vm.provisioning_state().to_ascii_lowercase();
    let power = vm
        .status("PowerState/")
        .map(|(state, _)| state.to_ascii_lowercase());
    let by_power = match power.as_deref() {
        Some("starting") => InstanceState::Creating,
        Some("stopping" | "stopped" | "deallocating" | "deallocated") => InstanceState::Stopped,
        _ => InstanceState::Running,
    };
    match (provisioning.as_str(), power.as_deref()) {
        ("deleting", _) => InstanceState::Deleting,
        (_, Some("running" | "starting")) => by_power,
        ("creating", _) => InstanceState::Creating,
        ("failed", _) => {
            let Some((code, message)) = vm.status("ProvisioningState/failed") else {
                return by_power;
            };
            let error = errors::of_launch(code.trim_start_matches('/'), message);
            // With a power state and no sign of a failed launch, it is an update that failed.
            let is_launch = !matches!(error.kind(), ErrorKind::Other | ErrorKind::Unavailable);
            if is_launch || power.is_none() {
                InstanceState::Failed(error)
            } else {
                by_power
            }
        }
        _ => by_power,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn only_the_resource_group_is_lowered(group in "[A-Za-z_]{1,9}", set in "[A-Za-z]{1,9}") {
            let id = |key: &str, group: &str| format!("/subscriptions/S/{key}/{group}/providers/Microsoft.Compute/virtualMachines/{set}");
            let expected = format!("azure://{}", id("resourceGroups", &group.to_lowercase()));
            prop_assert_eq!(provider_id(&id("resourcegroups", &group)), expected);
        }
    }
}
