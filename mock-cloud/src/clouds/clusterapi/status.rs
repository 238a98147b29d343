//! The status of Machines and their owners. Reasons and messages are those of the AWS provider.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Version,
    annotations::PAUSED,
    api::{Kind, Object},
};
use crate::{
    Phase,
    world::{Instance, LaunchFailure},
};

/// Writes the status of one object.
pub(super) struct Status<'a> {
    pub(super) version: Version,
    pub(super) now: Timestamp,
    pub(super) object: &'a Value,
}

/// Whether a Machine has a healthy Node.
pub(super) fn is_healthy(machine: &Value) -> bool {
    let mut conditions = machine["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions.any(|condition| condition["type"] == "NodeHealthy" && condition["status"] == "True")
}

pub(super) fn is_available(machine: &Value) -> bool {
    is_healthy(machine) && !machine.is_deleting()
}

impl Status<'_> {
    /// `node` is the name and readiness of the Node that has the instance's exact providerID.
    pub(super) fn of_machine(&self, instance: &Instance, node: Option<(&str, bool)>) -> Value {
        let failure = if instance.phase == Phase::Failed {
            instance.failure
        } else {
            None
        };
        let explanation = failure.map(|failure| explain(failure, instance));
        let message = explanation.as_deref().unwrap_or_default();
        let infrastructure = match instance.phase {
            Phase::Running => None,
            Phase::Failed => Some("InstanceProvisionFailed"),
            Phase::Stopped => Some("InstanceStopped"),
            Phase::Terminating => Some("Deleting"),
            _ => Some("InstanceNotReady"),
        };
        // The reference outlives the Node.
        let known = Some(self.object.text("/status/nodeRef/name")).filter(|name| !name.is_empty());
        let node_name = node.map(|(name, _)| name).or(known);
        let health = match (node, known) {
            (Some((_, true)), _) => None,
            (Some(_), _) => Some("NodeConditionsFailed"),
            (None, Some(_)) => Some("NodeNotFound"),
            (None, None) => Some("NodeProvisioning"),
        };
        let is_terminal =
            self.version == Version::V1Beta1 && failure == Some(LaunchFailure::BadTemplate);
        let phase = match () {
            () if self.object.is_deleting() => "Deleting",
            () if is_terminal => "Failed",
            () if node_name.is_some() => "Running",
            () if instance.started => "Provisioned",
            () => "Provisioning",
        };
        let mut status = json!({
            "phase": phase,
            "observedGeneration": self.object["metadata"]["generation"],
            "conditions": [
                self.condition("InfrastructureReady", infrastructure, message),
                self.condition("NodeHealthy", health, ""),
                self.condition("Ready", infrastructure.or(health), message),
            ],
        });
        if instance.started {
            status["addresses"] = json!([
                {"type": "InternalDNS", "address": instance.identity.node_name},
                {"type": "InternalIP", "address": instance.address},
            ]);
        }
        if let Some(name) = node_name {
            status["nodeRef"] = match self.version {
                Version::V1Beta1 => json!({"apiVersion": "v1", "kind": "Node", "name": name}),
                Version::V1Beta2 => json!({"name": name}),
            };
        }
        if self.version == Version::V1Beta1 {
            status["bootstrapReady"] = true.into();
            status["infrastructureReady"] = instance.started.into();
        } else {
            status["initialization"] = json!({
                "bootstrapDataSecretCreated": true,
                "infrastructureProvisioned": instance.started,
            });
        }
        if is_terminal {
            status["failureReason"] = "InvalidConfiguration".into();
            status["failureMessage"] = message.into();
        }
        status
    }

    /// `current` is how many of the Machines are of the newest template.
    pub(super) fn of_owner(&self, kind: Kind, machines: &[&Value], current: usize) -> Value {
        let is_paused = self.object.annotation(PAUSED).is_some();
        let wanted = self.object.replicas().unwrap_or_default() as usize;
        let available = machines
            .iter()
            .filter(|machine| is_available(machine))
            .count();
        let mut status = json!({
            "replicas": machines.len(),
            "readyReplicas": available,
            "availableReplicas": available,
        });
        let seen = match is_paused {
            true => &self.object["status"]["observedGeneration"],
            false => &self.object["metadata"]["generation"],
        };
        if !seen.is_null() {
            status["observedGeneration"] = seen.clone();
        }
        if kind != Kind::Pool {
            let labels = self.object.strings("/spec/selector/matchLabels");
            let terms: Vec<_> = labels.iter().map(|(k, v)| format!("{k}={v}")).collect();
            status["selector"] = terms.join(",").into();
        }
        if kind != Kind::Set {
            status["phase"] = match () {
                () if available < wanted => "ScalingUp",
                () if machines.len() > wanted => "ScalingDown",
                () => "Running",
            }
            .into();
        }
        let shortfall = (available < wanted).then_some("NotAvailable");
        let mut conditions = vec![self.condition("Available", shortfall, "")];
        if self.version == Version::V1Beta2 {
            status["upToDateReplicas"] = current.into();
            conditions.push(self.condition("Paused", (!is_paused).then_some("NotPaused"), ""));
        } else if kind == Kind::Deployment {
            status["updatedReplicas"] = current.into();
        }
        status["conditions"] = conditions.into();
        status
    }

    /// A condition that holds, or else has this reason not to.
    pub(super) fn condition(&self, type_: &str, why_not: Option<&str>, message: &str) -> Value {
        let status = if why_not.is_none() { "True" } else { "False" };
        let mut before = self.object["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten();
        let since = match before.find(|old| old["type"] == type_ && old["status"] == status) {
            Some(old) => old["lastTransitionTime"].clone(),
            None => format!("{:.0}", self.now).into(),
        };
        let mut condition = json!({"type": type_, "status": status, "lastTransitionTime": since});
        if self.version == Version::V1Beta2 || why_not.is_some() {
            condition["reason"] = why_not.unwrap_or(type_).into();
        }
        // A message must be there in v1beta2, and must not be empty in v1beta1.
        if self.version == Version::V1Beta2 || (why_not.is_some() && !message.is_empty()) {
            condition["message"] = message.into();
        }
        if self.version == Version::V1Beta1 && why_not.is_some() {
            condition["severity"] = if message.is_empty() {
                "Warning"
            } else {
                "Error"
            }
            .into();
        }
        condition
    }
}

fn explain(failure: LaunchFailure, instance: &Instance) -> String {
    let machine = &instance.machine.name;
    let zone = &instance.zone;
    let cause = match failure {
        LaunchFailure::Quota => {
            format!("VcpuLimitExceeded: another {machine} would pass the account's vCPU limit")
        }
        LaunchFailure::Stockout => {
            format!("InsufficientInstanceCapacity: there is no {machine} capacity in {zone}")
        }
        LaunchFailure::Addresses => {
            format!("InsufficientFreeAddressesInSubnet: the subnet in {zone} has no free address")
        }
        LaunchFailure::BadTemplate => "InvalidAMIID.NotFound: the image does not exist".into(),
        LaunchFailure::Internal => "InternalError: an internal error has occurred".into(),
    };
    format!("failed to run instance: operation error EC2: RunInstances, api error {cause}")
}
