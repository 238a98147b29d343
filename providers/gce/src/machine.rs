//! The size of a machine type.

use google_cloud_compute_v1::model::MachineType;
use nodelab_provider_api::Result;

use crate::{errors::misconfigured, template::nvidia_count};

const ARM_FAMILIES: [&str; 4] = ["t2a", "c4a", "n4a", "a4x"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Machine {
    pub(crate) cpus: i64,
    pub(crate) memory_mib: i64,
    pub(crate) gpus: i64,
    pub(crate) is_arm: bool,
}

fn is_arm_family(name: &str) -> bool {
    ARM_FAMILIES.contains(&name.split('-').next().unwrap_or(name))
}

impl Machine {
    /// Reads `[FAMILY-]custom-CPUS-MIB[-ext]`. A custom G2 has GPUs that its name does not give,
    /// but its template lists them.
    pub(crate) fn custom(name: &str) -> Option<Self> {
        let (_, size) = name.split_once("custom-")?;
        let (cpus, memory_mib) = size.strip_suffix("-ext").unwrap_or(size).split_once('-')?;
        let positive = |text: &str| {
            text.parse::<u32>()
                .ok()
                .filter(|number| *number > 0)
                .map(i64::from)
        };
        Some(Self {
            cpus: match cpus {
                "micro" | "small" | "medium" => 2,
                count => positive(count)?,
            },
            memory_mib: positive(memory_mib)?,
            gpus: 0,
            is_arm: is_arm_family(name),
        })
    }

    pub(crate) fn listed(name: &str, listed: &MachineType) -> Result<Self> {
        let (Some(cpus @ 1..), Some(memory_mib @ 1..)) = (listed.guest_cpus, listed.memory_mb)
        else {
            return Err(misconfigured(format!(
                "the machine type {name} has no size"
            )));
        };
        let gpus = listed.accelerators.iter().map(|built_in| {
            nvidia_count(
                built_in.guest_accelerator_type.as_deref(),
                built_in.guest_accelerator_count,
            )
        });
        let architecture = listed
            .architecture
            .as_ref()
            .and_then(|architecture| architecture.name());
        Ok(Self {
            cpus: cpus.into(),
            memory_mib: memory_mib.into(),
            gpus: gpus.sum(),
            is_arm: architecture == Some("ARM64") || is_arm_family(name),
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn other_names_are_not_custom() {
        for name in [
            "e2-standard-2",
            "custom-",
            "custom-2",
            "custom-0-1024",
            "custom-2--1",
            "custom-2-1024-x",
        ] {
            assert_eq!(Machine::custom(name), None, "{name}");
        }
        assert_eq!(Machine::custom("e2-custom-small-3072").unwrap().cpus, 2);
    }

    proptest! {
        #[test]
        fn a_custom_name_gives_its_size(family in "(n2-|e2-|n4a-)?", cpus in 1..999_i64, mib in 1..999_999_i64, end in "(-ext)?") {
            let machine = Machine::custom(&format!("{family}custom-{cpus}-{mib}{end}")).unwrap();
            prop_assert_eq!((machine.cpus, machine.memory_mib, machine.is_arm), (cpus, mib, family == "n4a-"));
        }
    }
}
