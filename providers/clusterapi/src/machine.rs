//! A Machine as an instance: its state, and why its launch failed.

use nodelab_provider_api::{Error, ErrorKind, Instance, InstanceState};

use crate::model::{Condition, Object};

/// Cluster API copies the reason of an infrastructure machine's `Ready` condition to this one.
const INFRASTRUCTURE: &str = "InfrastructureReady";
/// What the AWS, Azure and OpenStack providers give as the reason when a machine cannot be made.
const LAUNCH_FAILED: [&str; 6] = [
    "InstanceProvisionFailed",
    "VMProvisionFailed",
    "Failed",
    "InstanceCreateFailed",
    "InstanceStateError",
    "InvalidMachineSpec",
];
/// The AWS provider's reasons for an instance that is no longer powered on.
const POWERED_OFF: [&str; 2] = ["InstanceStopped", "InstanceTerminated"];

/// The clouds' own codes, which infrastructure providers pass on in their messages.
const CODES: [(ErrorKind, &[&str]); 5] = [
    (
        ErrorKind::Quota,
        &[
            "VcpuLimitExceeded",
            "InstanceLimitExceeded",
            "MaxSpotInstanceCountExceeded",
            "QuotaExceeded",
            "QUOTA_EXCEEDED",
            "Quota exceeded",
            "exceeding approved",
        ],
    ),
    (
        ErrorKind::Stockout,
        &[
            "InsufficientInstanceCapacity",
            "AllocationFailed",
            "OverconstrainedAllocationRequest",
            "OverconstrainedZonalAllocationRequest",
            "SkuNotAvailable",
            "RESOURCE_POOL_EXHAUSTED",
            "No valid host was found",
        ],
    ),
    (
        ErrorKind::AddressesExhausted,
        &[
            "InsufficientFreeAddressesInSubnet",
            "SubnetIsFull",
            "IP_SPACE_EXHAUSTED",
            "IpAddressGenerationFailure",
        ],
    ),
    (
        ErrorKind::PermissionDenied,
        &["UnauthorizedOperation", "AuthorizationFailed"],
    ),
    (
        ErrorKind::Configuration,
        &[
            "InvalidAMIID",
            "InvalidSubnetID",
            "InvalidGroup.NotFound",
            "InvalidKeyPair",
            "InvalidParameter",
            "ImageNotFound",
            "InvalidConfiguration",
            "InvalidMachineSpec",
        ],
    ),
];

pub(crate) fn instance(machine: &Object) -> Instance {
    let name = &machine.metadata.name;
    let status = &machine.status;
    let id = [&machine.spec.provider_id, name]
        .into_iter()
        .find(|id| !id.is_empty());
    let mut instance =
        Instance::new(id.unwrap_or(name).as_str(), state(machine)).with_cloud_name(name);
    let address = |type_: &str| {
        let found = status.addresses.iter().find(|entry| entry.type_ == type_);
        found.map(|entry| &entry.address)
    };
    let linked = Some(&status.node_ref.name).filter(|name| !name.is_empty());
    instance.has_joined = linked.is_some();
    // Most infrastructure providers name the host after the Machine.
    let node_name = linked.or(address("Hostname")).or(address("InternalDNS"));
    instance.node_name = Some(node_name.unwrap_or(name).clone());
    let addresses = status.addresses.iter();
    instance.addresses = addresses
        .filter_map(|entry| entry.address.parse().ok())
        .collect();
    instance
}

pub(crate) fn is_delivered(machine: &Object) -> bool {
    !matches!(state(machine), InstanceState::Failed(_))
}

pub(crate) fn is_booting(machine: &Object) -> bool {
    is_delivered(machine) && machine.status.node_ref.name.is_empty()
}

/// Whether a MachineSet would give this Machine up before a healthy one.
pub(crate) fn is_unhealthy(machine: &Object) -> bool {
    let is_bad = |type_| machine.conditions(type_).any(|it| it.status != "True");
    machine.status.node_ref.name.is_empty()
        || terminal_failure(machine).is_some()
        || is_bad("NodeHealthy")
        || is_bad("HealthCheckSucceeded")
}

fn state(machine: &Object) -> InstanceState {
    let has_started =
        !machine.spec.provider_id.is_empty() || !machine.status.node_ref.name.is_empty();
    let is_off = || {
        let mut troubles = troubles(machine);
        troubles.any(|condition| POWERED_OFF.contains(&condition.reason.as_str()))
            || (terminal_failure(machine).is_some() && !machine.holds("NodeHealthy"))
    };
    if machine.is_deleting() {
        InstanceState::Deleting
    } else if has_started && is_off() {
        InstanceState::Stopped
    } else if has_started {
        InstanceState::Running
    } else if let Some(error) = launch_failure(machine) {
        InstanceState::Failed(error)
    } else if machine.status.phase == "Pending" {
        // It still waits for its bootstrap data, so no infrastructure has been asked for.
        InstanceState::Requested
    } else {
        InstanceState::Creating
    }
}

fn troubles(machine: &Object) -> impl Iterator<Item = &Condition> {
    machine
        .conditions(INFRASTRUCTURE)
        .filter(|condition| condition.status == "False")
}

/// The failure fields of v1beta1, which v1beta2 keeps aside for providers that still set them.
fn terminal_failure(machine: &Object) -> Option<(&str, &str)> {
    let status = &machine.status;
    let aside = &machine.status.deprecated.v1beta1;
    [
        (&*status.failure_reason, &*status.failure_message),
        (&*aside.failure_reason, &*aside.failure_message),
    ]
    .into_iter()
    .find(|failure| *failure != ("", ""))
}

pub(crate) fn launch_failure(machine: &Object) -> Option<Error> {
    let conditions = troubles(machine)
        .filter(|condition| LAUNCH_FAILED.contains(&condition.reason.as_str()))
        .map(|condition| (&*condition.reason, &*condition.message));
    let errors = terminal_failure(machine)
        .into_iter()
        .chain(conditions)
        .map(classify);
    errors.min_by_key(|error| error.kind() == ErrorKind::Other)
}

fn classify((reason, message): (&str, &str)) -> Error {
    let find = |text: &str| {
        CODES.iter().find_map(|(kind, codes)| {
            Some((*kind, *codes.iter().find(|code| text.contains(**code))?))
        })
    };
    let (kind, code) = find(message)
        .or_else(|| find(reason))
        .unwrap_or((ErrorKind::Other, reason));
    let error = Error::new(kind, if message.is_empty() { reason } else { message });
    // If a phrase matched instead of a code, use the reason as the code.
    match if code.contains(' ') { reason } else { code } {
        "" => error,
        code => error.with_code(code),
    }
}

/// Whether the Machine's launch failed and it does not say why. The AWS provider's summary is
/// only a count of steps; the cause is on the infrastructure machine.
pub(crate) fn needs_explaining(machine: &Object) -> bool {
    matches!(state(machine), InstanceState::Failed(error) if error.kind() == ErrorKind::Other)
}

/// Adds what the infrastructure machine says is wrong to the Machine's own conditions.
pub(crate) fn explain(machine: &mut Object, infrastructure: Vec<Condition>) {
    let mirrored = infrastructure.into_iter().map(|condition| Condition {
        type_: INFRASTRUCTURE.into(),
        ..condition
    });
    machine.status.conditions.extend(mirrored);
}
