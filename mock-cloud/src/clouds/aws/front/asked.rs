//! What the ledger keeps of a write's parameters. Only what is named here gets in.

use serde_json::Value;

use super::Params;
use crate::world::Call;

/// The ledger's name for each parameter with a single value, and the APIs' own.
const SINGLE: [(&str, &str); 14] = [
    ("size", "DesiredCapacity"),
    ("min", "MinSize"),
    ("max", "MaxSize"),
    ("decrement", "ShouldDecrementDesiredCapacity"),
    ("protected", "ProtectedFromScaleIn"),
    ("protected", "NewInstancesProtectedFromScaleIn"),
    ("count", "TargetCapacitySpecification.TotalTargetCapacity"),
    (
        "capacityType",
        "TargetCapacitySpecification.DefaultTargetCapacityType",
    ),
    ("template", "LaunchTemplateName"),
    ("template", "LaunchTemplate.LaunchTemplateName"),
    ("template", "LaunchConfigurationName"),
    ("types", "InstanceType"),
    ("types", "LaunchTemplateData.InstanceType"),
    ("count", "MaxCount"),
];

/// Adds the parameters of an Auto Scaling or EC2 request to the call.
pub(super) fn of_query(call: Call, params: Params<'_>) -> Call {
    let call = (SINGLE.into_iter()).fold(call, |call, (name, own)| {
        call.parameter_list(name, params.text(own))
    });
    let instances = (params.text("InstanceId").into_iter())
        .chain(params.texts("InstanceId"))
        .chain(params.texts("InstanceIds"))
        .chain(params.texts("ResourceId"));
    let specifications = params.list("TagSpecification").into_iter();
    let tags = (specifications.flat_map(|it| it.list("Tag")))
        .chain(params.list("Tags"))
        .chain(params.list("Tag"));
    let configs = params.list("LaunchTemplateConfigs").into_iter();
    let overrides = (configs.flat_map(|it| it.list("Overrides")))
        .chain(params.list("MixedInstancesPolicy.LaunchTemplate.Overrides"));
    let mut types: Vec<_> = overrides.filter_map(|it| it.text("InstanceType")).collect();
    // A fleet names a type once for each zone.
    types.sort_unstable();
    types.dedup();
    call.parameter_list("instances", instances)
        .parameter_list("tags", tags.filter_map(|tag| tag.text("Key")))
        .parameter_list("types", types)
        .parameter_list("processes", params.texts("ScalingProcesses"))
}

/// Adds the parameters of a request about an EKS node group to the call.
pub(super) fn of_nodegroup(call: Call, body: &[u8]) -> Call {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let scaling = &body["scalingConfig"];
    let types = body["instanceTypes"].as_array().into_iter().flatten();
    call.parameter_list("size", scaling["desiredSize"].as_i64())
        .parameter_list("min", scaling["minSize"].as_i64())
        .parameter_list("max", scaling["maxSize"].as_i64())
        .parameter_list("types", types.filter_map(Value::as_str))
}
