//! Replicas in proportion to the cluster, by the rules of cluster-proportional-autoscaler.

mod controller;
mod params;
mod task;

pub(crate) use controller::Controller;
use nodelab_input::Problem;
use params::Params;
use serde_json::Value;
pub(crate) use task::Task;

/// Checks an object that declares a task, and a ConfigMap that is plainly meant for one.
pub(crate) fn check(object: &Value) -> Result<(), Problem> {
    let is_declared = Task::declared_by(object)?.is_some();
    let data = &object["data"];
    let holds_params = |key: &str| {
        data[key]
            .as_str()
            .is_some_and(|text| text.contains("PerReplica") || text.contains("ToReplicas"))
    };
    if object["kind"] == "ConfigMap"
        && (is_declared || holds_params("linear") || holds_params("ladder"))
    {
        Params::read(data).map_err(|problem| problem.within("data"))?;
    }
    Ok(())
}
