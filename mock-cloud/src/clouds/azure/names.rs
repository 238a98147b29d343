//! Resource ids, instance ids and computer names.

use nodelab_input::Problem;

use super::{RESOURCE_GROUP, SUBSCRIPTION};
use crate::{
    GroupSpec,
    plugin::{Identity, Launch},
};

/// A host name has 63 characters, of which the instance takes six.
const LONGEST_NAME: usize = 57;

pub(super) fn check(name: &str) -> Result<(), Problem> {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    let is_good = name.len() <= LONGEST_NAME
        && name.starts_with(is_edge)
        && name.ends_with(is_edge)
        && name.chars().all(|c| is_edge(c) || "-_.".contains(c));
    if is_good {
        return Ok(());
    }
    Err(Problem::at(
        "name",
        format!(
            "a scale set's name is up to {LONGEST_NAME} letters and digits, with - _ or . between them"
        ),
    ))
}

/// The path under which Compute resources lie, with the resource group spelled as given.
pub(super) fn compute(resource_group: &str) -> String {
    format!(
        "/subscriptions/{SUBSCRIPTION}/resourceGroups/{resource_group}/providers/Microsoft.Compute"
    )
}

pub(super) fn set_id(name: &str) -> String {
    format!("{}/virtualMachineScaleSets/{name}", compute(RESOURCE_GROUP))
}

pub(super) fn vm_id(resource_group: &str, set: &GroupSpec, instance_id: &str) -> String {
    let compute = compute(resource_group);
    if set.azure.is_flexible() {
        format!("{compute}/virtualMachines/{instance_id}")
    } else {
        let set = &set.name;
        format!("{compute}/virtualMachineScaleSets/{set}/virtualMachines/{instance_id}")
    }
}

pub(super) fn computer_name_prefix(set: &str) -> String {
    set.to_ascii_lowercase().replace(['_', '.'], "-")
}

/// Returns a zone's region, such as `eastus` for `eastus-2`.
pub(super) fn region_of(zone: &str) -> Option<&str> {
    let (region, "1" | "2" | "3") = zone.split_once('-')? else {
        return None;
    };
    let is_name = region
        .bytes()
        .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit());
    (is_name && (4..32).contains(&region.len())).then_some(region)
}

/// A GUID that follows from a name and a number.
pub(super) fn guid(name: &str, number: u64) -> String {
    let hash = name.bytes().fold(0_u32, |hash, byte| {
        hash.wrapping_mul(31).wrapping_add(byte.into())
    });
    format!("{hash:08x}-0000-4000-8000-{number:012x}")
}

/// Returns a zone's number, such as `2` for `eastus-2`.
pub(super) fn zone_number(zone: &str) -> &str {
    zone.rsplit('-').next().unwrap_or(zone)
}

pub(super) fn identify(launch: &Launch<'_>) -> Identity {
    let set = &launch.group.spec;
    let (name, suffix) = if set.azure.is_flexible() {
        let name = format!("{}_{:08x}", set.name, launch.random as u32);
        (name, (launch.random >> 64) as u64)
    } else {
        (launch.ordinal.to_string(), launch.ordinal)
    };
    let id = vm_id(&RESOURCE_GROUP.to_ascii_lowercase(), set, &name);
    Identity {
        provider_id: format!("azure://{id}"),
        node_name: computer_name_prefix(&set.name) + &base36(suffix),
        name,
    }
}

/// Returns the last six base-36 digits of a number.
fn base36(number: u64) -> String {
    (0..6)
        .rev()
        .filter_map(|place| char::from_digit((number / 36_u64.pow(place) % 36) as u32, 36))
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn computer_names_count_in_base_36() {
        assert_eq!(super::base36(85), "00002d");
    }
}
