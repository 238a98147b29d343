//! An Auto Scaling group as it was described.

use std::{collections::BTreeMap, time::Duration};

use aws_sdk_autoscaling::types::{self as sdk, AutoScalingGroup};
use nodelab_provider_api::{Bounds, Error, ErrorKind, InstanceState, Result};

use super::Requirements;

#[derive(Clone, Debug)]
pub(crate) struct Asg {
    pub(crate) name: String,
    pub(crate) bounds: Bounds,
    pub(crate) desired: u32,
    pub(crate) zones: Vec<String>,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) members: Vec<Member>,
    pub(crate) launch: Launch,
    pub(crate) launch_suspended: bool,
    pub(crate) has_warm_pool: bool,
    pub(crate) cooldown: Duration,
    pub(crate) created: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub(crate) id: String,
    pub(crate) zone: String,
    pub(crate) state: InstanceState,
    /// Whether AWS would accept a change to its scale-in protection.
    pub(crate) is_protectable: bool,
    pub(crate) is_protected: bool,
    pub(crate) is_healthy: bool,
    /// The launch template that it came from.
    pub(crate) template: Option<TemplateVersion>,
}

/// What a group launches: its source, and a mixed instances policy's overrides of that.
#[derive(Clone, Debug, Default)]
pub(crate) struct Launch {
    pub(crate) source: Option<Source>,
    pub(crate) overrides: Vec<Override>,
}

/// One type or set of attributes, with a launch template if it has its own.
#[derive(Clone, Debug, Default)]
pub(crate) struct Override {
    pub(crate) instance_type: Option<String>,
    pub(crate) requirements: Option<Requirements>,
    pub(crate) template: Option<TemplateVersion>,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Configuration(String),
    Template(TemplateVersion),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct TemplateVersion {
    pub(crate) id: Option<String>,
    pub(crate) name: Option<String>,
    /// A number, `$Latest` or `$Default`.
    pub(crate) version: String,
}

impl Asg {
    /// Refuses a group whose size cannot be trusted or is not a count of instances.
    pub(super) fn read(group: &AutoScalingGroup, tags: BTreeMap<String, String>) -> Result<Self> {
        let name = group.auto_scaling_group_name().unwrap_or_default();
        let refuse = |kind, why: &str| Error::new(kind, format!("group {name}: {why}"));
        if group
            .status()
            .is_some_and(|status| status.starts_with("Delete"))
        {
            return Err(refuse(ErrorKind::NotFound, "it is being deleted"));
        }
        let mixed = group
            .mixed_instances_policy()
            .and_then(|policy| policy.launch_template());
        let overrides = mixed.map(|mixed| mixed.overrides()).unwrap_or_default();
        if group
            .desired_capacity_type()
            .is_some_and(|unit| unit != "units")
            || overrides.iter().any(|entry| {
                entry
                    .weighted_capacity()
                    .is_some_and(|weight| weight != "1")
            })
        {
            return Err(refuse(
                ErrorKind::Configuration,
                "its capacity is weighted, so its size is not a number of instances",
            ));
        }
        let size = |size: Option<i32>| size.and_then(|size| u32::try_from(size).ok());
        let sizes = (
            size(group.min_size),
            size(group.max_size),
            size(group.desired_capacity),
        );
        let (bounds, desired) = match sizes {
            (Some(min), Some(max), Some(desired)) if min <= max => (Bounds { min, max }, desired),
            _ => {
                return Err(refuse(
                    ErrorKind::Unavailable,
                    "AWS gave no usable size or bounds",
                ));
            }
        };
        let members = group
            .instances()
            .iter()
            .map(Member::read)
            .collect::<Option<_>>();
        let mut launch = Launch::read(group.launch_template(), group.mixed_instances_policy());
        if let Some(name) = group
            .launch_configuration_name()
            .filter(|name| !name.is_empty())
        {
            launch.source = Some(Source::Configuration(name.into()));
        }
        Ok(Self {
            name: name.into(),
            bounds,
            desired,
            zones: group.availability_zones().to_vec(),
            tags,
            members: members.ok_or_else(|| {
                refuse(
                    ErrorKind::Unavailable,
                    "AWS listed an instance with no id or zone",
                )
            })?,
            launch,
            launch_suspended: group
                .suspended_processes()
                .iter()
                .any(|process| process.process_name() == Some("Launch")),
            has_warm_pool: group.warm_pool_configuration.is_some(),
            created: group.created_time.map(|time| time.as_nanos().to_string()),
            cooldown: Duration::from_secs(size(group.default_cooldown).unwrap_or(0).into()),
        })
    }

    /// How many instances take a place in the desired capacity.
    pub(crate) fn filled(&self) -> u32 {
        self.members
            .iter()
            .map(|member| u32::from(member.state.counts_toward_target()))
            .sum()
    }

    /// Whether scale-in can take none of its instances.
    pub(crate) fn is_all_protected(&self) -> bool {
        (self.members.iter()).all(|one| one.is_protected || !one.state.counts_toward_target())
    }

    pub(crate) fn is_short(&self) -> bool {
        self.filled() < self.desired
    }
}

impl Launch {
    pub(super) fn read(
        template: Option<&sdk::LaunchTemplateSpecification>,
        policy: Option<&sdk::MixedInstancesPolicy>,
    ) -> Self {
        let mixed = policy.and_then(|policy| policy.launch_template());
        let template = template.or(mixed.and_then(|mixed| mixed.launch_template_specification()));
        let overrides = mixed
            .iter()
            .flat_map(|mixed| mixed.overrides())
            .map(|entry| Override {
                instance_type: entry.instance_type.clone(),
                requirements: entry.instance_requirements().map(Requirements::from_policy),
                template: entry
                    .launch_template_specification()
                    .map(TemplateVersion::read),
            });
        Self {
            source: template.map(|it| Source::Template(TemplateVersion::read(it))),
            overrides: overrides.collect(),
        }
    }
}

impl TemplateVersion {
    fn read(template: &sdk::LaunchTemplateSpecification) -> Self {
        let version = template.version().filter(|version| !version.is_empty());
        Self {
            id: template
                .launch_template_id
                .clone()
                .filter(|id| !id.is_empty()),
            name: template.launch_template_name.clone(),
            version: version.unwrap_or("$Default").into(),
        }
    }
}

impl Member {
    pub(super) fn read(instance: &sdk::Instance) -> Option<Self> {
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        let lifecycle = instance
            .lifecycle_state()
            .map_or("", |state| state.as_str());
        let state = match lifecycle.split(':').next().unwrap_or_default() {
            "Pending" => InstanceState::Creating,
            "Terminating" | "Terminated" => InstanceState::Deleting,
            "Warmed" | "Standby" | "EnteringStandby" | "Detaching" | "Detached" => {
                InstanceState::Standby
            }
            // AWS may add states. An unknown one counts as a live machine, so that its place is never
            // cancelled.
            _ => InstanceState::Running,
        };
        Some(Self {
            id: given(&instance.instance_id)?,
            zone: given(&instance.availability_zone)?,
            template: instance.launch_template().map(TemplateVersion::read),
            state,
            is_protectable: matches!(lifecycle, "InService" | "EnteringStandby" | "Standby"),
            is_protected: instance.protected_from_scale_in == Some(true),
            is_healthy: !instance
                .health_status()
                .is_some_and(|health| health.eq_ignore_ascii_case("unhealthy")),
        })
    }
}
