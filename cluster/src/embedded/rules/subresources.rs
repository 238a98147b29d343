//! The scale, binding and eviction subresources.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{Deletion, Part};
use crate::embedded::failure::{Failure, Flaw, Result};
use crate::embedded::json::Json;
use crate::embedded::store::{Key, Kind, Object, Phase, Resource, Selector, Store};

/// An object as an `autoscaling/v1` Scale.
pub(crate) fn scale_of(resource: &Resource, object: &Value) -> Result<Value> {
    let paths = resource.scale.as_ref().ok_or_else(Failure::no_such_path)?;
    let mut scale = json!({
        "apiVersion": "autoscaling/v1", "kind": "Scale",
        "spec": {}, "status": {"replicas": object.int(&paths.actual)},
    });
    scale.set_count("spec.replicas", object.int(&paths.wanted));
    for field in [
        "name",
        "namespace",
        "uid",
        "resourceVersion",
        "creationTimestamp",
    ] {
        scale
            .slot("metadata")
            .set(field, object["metadata"][field].clone());
    }
    let selector = match object.at(&paths.selector) {
        Value::String(text) => text.clone(),
        labels if resource.kind == "ReplicationController" => {
            Selector::from_value(&json!({"matchLabels": labels}))
                .unwrap_or_default()
                .to_string()
        }
        other => Selector::from_value(other).unwrap_or_default().to_string(),
    };
    scale.set(
        "status.selector",
        (!selector.is_empty()).then_some(selector),
    );
    Ok(scale)
}

impl Store {
    pub(crate) fn scale(
        &mut self,
        resource: &Resource,
        current: &Arc<Object>,
        scale: &Value,
    ) -> Result<Arc<Object>> {
        let paths = resource.scale.as_ref().ok_or_else(Failure::no_such_path)?;
        let replicas = match scale.at("spec.replicas") {
            Value::Null => 0,
            given => given
                .as_i64()
                .and_then(|n| i32::try_from(n).ok())
                .ok_or_else(|| {
                    Failure::bad_request(format!("spec.replicas: {given} is not a 32-bit integer"))
                })?,
        };
        let old = current.value();
        let mut new = old.clone();
        new.set(&paths.wanted, replicas);
        for field in ["metadata.resourceVersion", "metadata.uid"] {
            new.set(field, scale.at(field).clone());
        }
        self.update(resource, current, &old, new, Part::Main)
    }

    pub(crate) fn bind(&mut self, key: &Key, node: &str) -> Result<()> {
        let pod = self.require(Kind::POD, key)?;
        let pods = self.resource(Kind::POD);
        let name = &key.name;
        if node.is_empty() {
            return Err(Failure::invalid(&pods, name, Flaw::required("target.name")));
        }
        if let Some(node) = &pod.node {
            return Err(Failure::conflict(
                &pods,
                name,
                format_args!("pod {name} is already assigned to node {node:?}"),
            ));
        }
        if pod.deleting {
            return Err(Failure::conflict(
                &pods,
                name,
                format_args!("pod {name} is being deleted, cannot be assigned to a host"),
            ));
        }
        let mut value = pod.value();
        value.set("spec.nodeName", node);
        value.set("status.nominatedNodeName", Value::Null);
        value.set_condition("PodScheduled", true, "", "", &self.clock.stamp());
        self.put(Kind::POD, Some(&pod), value).map(drop)
    }

    pub(crate) fn evict(&mut self, key: &Key, how: &Deletion) -> Result<()> {
        let pod = self.require(Kind::POD, key)?;
        self.check_preconditions(Kind::POD, &pod, how)?;
        if pod.is_active() && pod.phase != Phase::Pending {
            self.spend_budget(&pod)?;
        }
        self.disrupt(key, "EvictionByEvictionAPI", "Eviction API: evicting", how)
    }

    fn spend_budget(&mut self, pod: &Object) -> Result<()> {
        let budgets: Vec<_> = self
            .all(Kind::BUDGET, Some(&pod.key.namespace))
            .filter(|budget| {
                budget
                    .covers
                    .as_ref()
                    .is_some_and(|selector| selector.selects(pod))
            })
            .map(|budget| budget.value())
            .collect();
        let budget = match budgets.as_slice() {
            [] => return Ok(()),
            [budget] => budget,
            _ => {
                let why = "This pod has more than one PodDisruptionBudget, which the eviction subresource does not support.";
                return Err(Failure::new(500, "", why));
            }
        };
        let healthy = budget.int("status.currentHealthy");
        let desired = budget.int("status.desiredHealthy");
        let always = budget.text("spec.unhealthyPodEvictionPolicy") == "AlwaysAllow";
        if !pod.ready && (always || (healthy >= desired && desired > 0)) {
            return Ok(());
        }
        let name = budget.text("metadata.name");
        if budget.int("status.observedGeneration") < budget.int("metadata.generation") {
            let mut failure = over_budget(format!(
                "The disruption budget {name} is still being processed by the server."
            ));
            failure.details.set("retryAfterSeconds", 10);
            return Err(failure);
        }
        let allowed = budget.int("status.disruptionsAllowed");
        if allowed <= 0 {
            return Err(over_budget(format!(
                "The disruption budget {name} needs {desired} healthy pods and has {healthy} currently"
            )));
        }
        // The controller recounts soon; until then a second eviction must not spend the same unit.
        self.edit(Kind::BUDGET, &Key::of(budget), |budget, _| {
            budget.set("status.disruptionsAllowed", allowed - 1)
        })
        .map(drop)
    }
}

fn over_budget(cause: String) -> Failure {
    let message = "Cannot evict pod as it would violate the pod's disruption budget.";
    let mut failure = Failure::new(429, "TooManyRequests", message);
    failure.details = json!({"causes": [{"reason": "DisruptionBudget", "message": cause}]});
    failure
}
