//! EC2's words for a launch that failed.

use crate::{
    MachineType,
    clouds::aws::{ImageFamily, images::Image, subnet},
    world::LaunchFailure,
};

/// The error's code and text.
pub(super) fn words(
    failure: LaunchFailure,
    machine: &MachineType,
    zone: &str,
    spot: bool,
) -> (&'static str, String) {
    match (failure, spot) {
        (LaunchFailure::Stockout, false) => (
            "InsufficientInstanceCapacity",
            format!("We currently do not have sufficient {} capacity in the Availability Zone you requested ({zone}).", machine.name),
        ),
        (LaunchFailure::Stockout, true) => {
            ("InsufficientInstanceCapacity", "There is no Spot capacity available that matches your request.".into())
        }
        (LaunchFailure::Quota, false) => (
            "VcpuLimitExceeded",
            "You have requested more vCPU capacity than your current vCPU limit allows for the instance bucket that the specified instance type belongs to.".into(),
        ),
        (LaunchFailure::Quota, true) => ("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded.".into()),
        (LaunchFailure::Addresses, _) => (
            "InsufficientFreeAddressesInSubnet",
            format!("There are not enough free addresses in subnet '{}' to satisfy the requested number of instances.", subnet(zone)),
        ),
        (LaunchFailure::BadTemplate, _) => {
            ("InvalidAMIID.NotFound", format!("The image id '[{}]' does not exist.", Image::for_machine(ImageFamily::default(), machine).id))
        }
        (LaunchFailure::Internal, _) => ("InternalError", "An internal error has occurred.".into()),
    }
}
