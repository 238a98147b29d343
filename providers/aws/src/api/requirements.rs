//! Instance requirements, on their way from a group or a launch template to EC2.

use aws_sdk_autoscaling::types::InstanceRequirements;

use super::ec2::{Element, Query};

/// The parameters under `InstanceRequirements` in a request to EC2.
#[derive(Clone, Debug)]
pub(crate) struct Requirements(pub(super) Query);

const ROOT: &str = "InstanceRequirements";

impl Requirements {
    pub(super) fn from_policy(given: &InstanceRequirements) -> Self {
        let mut query = Query::default();
        macro_rules! copy {
            (ranges $($field:ident $name:literal)*) => {$(
                if let Some(range) = &given.$field {
                    query = query.optional(format!("{ROOT}.{}.Min", $name), range.min);
                    query = query.optional(format!("{ROOT}.{}.Max", $name), range.max);
                }
            )*};
            (values $($field:ident $name:literal)*) => {$(
                query = query.optional(format!("{ROOT}.{}", $name), given.$field.as_ref());
            )*};
            (lists $($field:ident $name:literal)*) => {$(
                query = query.list(&format!("{ROOT}.{}", $name), given.$field());
            )*};
        }
        copy!(ranges
            v_cpu_count "VCpuCount"
            memory_mib "MemoryMiB"
            memory_gib_per_v_cpu "MemoryGiBPerVCpu"
            network_interface_count "NetworkInterfaceCount"
            total_local_storage_gb "TotalLocalStorageGB"
            baseline_ebs_bandwidth_mbps "BaselineEbsBandwidthMbps"
            accelerator_count "AcceleratorCount"
            accelerator_total_memory_mib "AcceleratorTotalMemoryMiB"
            network_bandwidth_gbps "NetworkBandwidthGbps"
        );
        copy!(values
            bare_metal "BareMetal"
            burstable_performance "BurstablePerformance"
            require_hibernate_support "RequireHibernateSupport"
            local_storage "LocalStorage"
        );
        copy!(lists
            cpu_manufacturers "CpuManufacturer"
            excluded_instance_types "ExcludedInstanceType"
            allowed_instance_types "AllowedInstanceType"
            instance_generations "InstanceGeneration"
            local_storage_types "LocalStorageType"
            accelerator_types "AcceleratorType"
            accelerator_manufacturers "AcceleratorManufacturer"
            accelerator_names "AcceleratorName"
        );
        Self(query)
    }

    /// Copies the requirements of a launch template. EC2 answers `vCpuCount` and
    /// `acceleratorTypeSet/item` to what it is asked as `VCpuCount` and `AcceleratorType.N`, so every
    /// attribute carries over without being known here.
    pub(super) fn from_template(given: &Element) -> Self {
        Self(flatten(Query::default(), ROOT, given))
    }
}

fn flatten(mut query: Query, path: &str, element: &Element) -> Query {
    for (index, (name, child)) in element.children().enumerate() {
        let step = match name.trim_end_matches("Set").split_at_checked(1) {
            _ if name == "item" => (index + 1).to_string(),
            Some((first, rest)) => first.to_ascii_uppercase() + rest,
            None => continue,
        };
        query = flatten(query, &format!("{path}.{step}"), child);
    }
    query.optional(path, element.text(""))
}
