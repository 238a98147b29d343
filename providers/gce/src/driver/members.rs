//! Managed instances and resize requests in the contract's terms.

use google_cloud_compute_v1::model::{
    InstanceGroupManager, InstanceGroupManagerResizeRequest, ManagedInstance,
};
use nodelab_provider_api::{Error, ErrorKind, Instance, InstanceState};

use crate::{errors, links};

#[derive(Default)]
pub(super) struct Members {
    pub(super) instances: Vec<Instance>,
    /// The number of members with no zone. A regional group lists a member before it has picked the
    /// zone, and such a member has no providerID and no URL.
    pub(super) without_zone: u32,
    pub(super) failure_without_zone: Option<Error>,
}

impl Members {
    pub(super) fn new(listed: Vec<ManagedInstance>, manager: &InstanceGroupManager) -> Self {
        let has_standby_pool = [manager.target_stopped_size, manager.target_suspended_size]
            .iter()
            .any(|size| size.is_some_and(|size| size > 0));
        let mut members = Self::default();
        for member in &listed {
            let state = state_of(member, has_standby_pool);
            match (
                member.instance.as_deref().and_then(links::provider_id),
                state,
            ) {
                (Some((id, name)), state) => {
                    let mut instance = Instance::new(id, state)
                        .with_cloud_name(name)
                        .with_node_name(name);
                    instance.incarnation = member.id;
                    members.instances.push(instance);
                }
                (None, InstanceState::Failed(error)) => {
                    members.without_zone += 1;
                    members.failure_without_zone = Some(error);
                }
                (None, InstanceState::Creating) if member.instance_status.is_none() => {
                    members.without_zone += 1
                }
                (None, _) => {}
            }
        }
        members
    }

    /// Sets the state of the members of a queued resize request. They have no VM, and no error of their own.
    pub(super) fn mark_queued(&mut self, requests: &[ResizeRequest]) {
        for instance in self
            .instances
            .iter_mut()
            .filter(|i| i.state == InstanceState::Creating)
        {
            if let Some(request) = requests.iter().find(|request| request.holds(instance)) {
                instance.state = request
                    .error
                    .clone()
                    .map_or(InstanceState::Requested, InstanceState::Failed);
            }
        }
    }
}

fn state_of(member: &ManagedInstance, has_standby_pool: bool) -> InstanceState {
    let action = member
        .current_action
        .as_ref()
        .and_then(|action| action.name());
    let status = member
        .instance_status
        .as_ref()
        .and_then(|status| status.name());
    let wanted = member
        .target_status
        .as_ref()
        .and_then(|status| status.name());
    let is_off = matches!(
        status,
        Some(
            "STOPPING"
                | "STOPPED"
                | "SUSPENDING"
                | "SUSPENDED"
                | "TERMINATED"
                | "REPAIRING"
                | "DEPROVISIONING"
        )
    );
    let failure = || {
        let errors = &member.last_attempt.as_ref()?.errors.as_ref()?.errors;
        errors::from_launch(errors.iter().map(|error| (&error.code, &error.message)))
    };
    match action {
        Some("DELETING" | "ABANDONING") => InstanceState::Deleting,
        // The error of an earlier attempt outlives a later one that worked.
        Some("CREATING" | "CREATING_WITHOUT_RETRIES" | "RECREATING")
            if status == Some("RUNNING") =>
        {
            InstanceState::Creating
        }
        Some("CREATING" | "CREATING_WITHOUT_RETRIES" | "RECREATING") => {
            failure().map_or(InstanceState::Creating, InstanceState::Failed)
        }
        Some("STARTING" | "RESUMING" | "RESTARTING") if status != Some("RUNNING") => {
            InstanceState::Creating
        }
        Some("STOPPING" | "SUSPENDING") => InstanceState::Standby,
        _ if matches!(wanted, Some("STOPPED" | "SUSPENDED")) => InstanceState::Standby,
        _ if is_off && wanted.is_none() && has_standby_pool => InstanceState::Standby,
        _ if is_off => InstanceState::Stopped,
        _ if matches!(status, Some("PENDING" | "PROVISIONING" | "STAGING")) => {
            InstanceState::Creating
        }
        // An unknown state counts as a live machine, so that it is never cancelled.
        _ => InstanceState::Running,
    }
}

#[derive(Clone)]
pub(super) struct ResizeRequest {
    pub(super) name: String,
    pub(super) stage: Stage,
    pub(super) instances: Vec<String>,
    pub(super) error: Option<Error>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Stage {
    Queued,
    Provisioning,
    Failed,
    Over,
}

impl ResizeRequest {
    pub(super) fn new(request: &InstanceGroupManagerResizeRequest) -> Option<Self> {
        let stage = match request.state.as_ref().and_then(|state| state.name()) {
            Some("CREATING" | "ACCEPTED") => Stage::Queued,
            Some("FAILED") => Stage::Failed,
            Some("SUCCEEDED" | "CANCELLED") => Stage::Over,
            _ => Stage::Provisioning,
        };
        let status = request.status.as_ref();
        let fatal = status.and_then(|status| status.error.as_ref());
        let fatal = fatal
            .into_iter()
            .flat_map(|error| &error.errors)
            .map(|e| (&e.code, &e.message));
        let last = status.and_then(|status| status.last_attempt.as_ref()?.error.as_ref());
        let last = last
            .into_iter()
            .flat_map(|error| &error.errors)
            .map(|e| (&e.code, &e.message));
        let unexplained = || {
            (stage == Stage::Failed)
                .then(|| Error::new(ErrorKind::Other, "the resize request failed"))
        };
        Some(Self {
            name: request
                .name
                .clone()
                .filter(|name| links::is_segment(name))?,
            stage,
            instances: request
                .instances
                .iter()
                .filter_map(|config| config.name.clone())
                .collect(),
            error: errors::from_launch(last.chain(fatal)).or_else(unexplained),
        })
    }

    pub(super) fn holds(&self, instance: &Instance) -> bool {
        self.stage == Stage::Queued
            && (instance.cloud_name.as_ref()).is_some_and(|name| self.instances.contains(name))
    }
}
