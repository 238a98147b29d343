//! What nodelab's own server and client tell each other beyond the protocol.

use nodelab_provider_api::{
    Deletion, GroupOptions, Instance, InstanceId, InstanceState, NodeGroup, NodeInfo, Removed,
    Result,
};

use super::{
    decode_duration, encode_duration,
    error::{self, bad_reply},
    pb,
};

/// The metadata entry in which a write names its condition.
pub(crate) const CONDITION_ENTRY: &str = "nodelab-condition";

pub(crate) async fn encode_group(group: &dyn NodeGroup) -> Result<pb::ExtGroup> {
    let bounds = group.bounds();
    let capabilities = group.capabilities();
    Ok(pb::ExtGroup {
        id: group.id().into(),
        name: group.name().into(),
        min: bounds.min,
        max: bounds.max,
        target: group.target_size().await?,
        instances: (group.instances().await?.into_iter().map(encode_instance)).collect(),
        options: Some(encode_options(&group.options())),
        increase_failure: group.increase_failure().await?.as_ref().map(error::encode),
        atomic_increase: capabilities.atomic_increase,
        force_delete: capabilities.force_delete,
        pricing: capabilities.pricing,
        cluster: group.cluster(),
    })
}

fn encode_instance(instance: Instance) -> pb::ExtInstance {
    pb::ExtInstance {
        id: instance.id.map(|id| id.as_str().into()),
        state: instance.state.as_str().into(),
        failure: match &instance.state {
            InstanceState::Failed(failure) => Some(error::encode(failure)),
            _ => None,
        },
        incarnation: instance.incarnation,
        has_joined: instance.has_joined,
        cloud_name: instance.cloud_name,
        node_name: instance.node_name,
        addresses: instance.addresses.iter().map(ToString::to_string).collect(),
    }
}

pub(crate) fn decode_instance(wire: pb::ExtInstance) -> Result<Instance> {
    let mut instance = Instance::unnamed(match (wire.state.as_str(), wire.failure) {
        ("requested", _) => InstanceState::Requested,
        ("creating", _) => InstanceState::Creating,
        ("failed", Some(failure)) => InstanceState::Failed(error::decode(failure)),
        ("running", _) => InstanceState::Running,
        ("stopped", _) => InstanceState::Stopped,
        ("standby", _) => InstanceState::Standby,
        ("deleting", _) => InstanceState::Deleting,
        (state, _) => return Err(bad_reply(format!("an instance is in state {state:?}"))),
    });
    instance.id = wire.id.map(InstanceId::from);
    instance.cloud_name = wire.cloud_name;
    instance.node_name = wire.node_name;
    instance.incarnation = wire.incarnation;
    instance.has_joined = wire.has_joined;
    for address in wire.addresses {
        let invalid = |_| bad_reply(format!("{address:?} is no IP address"));
        instance.addresses.push(address.parse().map_err(invalid)?);
    }
    Ok(instance)
}

fn encode_options(options: &GroupOptions) -> pb::ExtOptions {
    pb::ExtOptions {
        utilization_threshold: options.scale_down_utilization_threshold,
        gpu_utilization_threshold: options.scale_down_gpu_utilization_threshold,
        unneeded_time: options.scale_down_unneeded_time.map(encode_duration),
        unready_time: options.scale_down_unready_time.map(encode_duration),
        provision_time: options.max_node_provision_time.map(encode_duration),
        startup_time: options.max_node_startup_time.map(encode_duration),
        ignore_daemon_sets: options.ignore_daemonsets_utilization,
    }
}

pub(crate) fn decode_options(wire: pb::ExtOptions) -> GroupOptions {
    let mut options = GroupOptions::default();
    options.scale_down_utilization_threshold = wire.utilization_threshold;
    options.scale_down_gpu_utilization_threshold = wire.gpu_utilization_threshold;
    options.scale_down_unneeded_time = wire.unneeded_time.and_then(decode_duration);
    options.scale_down_unready_time = wire.unready_time.and_then(decode_duration);
    options.max_node_provision_time = wire.provision_time.and_then(decode_duration);
    options.max_node_startup_time = wire.startup_time.and_then(decode_duration);
    options.ignore_daemonsets_utilization = wire.ignore_daemon_sets;
    options
}

pub(crate) fn encode_deletion(deletion: &Deletion) -> pb::ExtDeletion {
    pb::ExtDeletion {
        error: deletion.outcome.as_ref().err().map(error::encode),
        already: deletion.outcome == Ok(Removed::Already),
    }
}

pub(crate) fn decode_deletion(id: InstanceId, wire: pb::ExtDeletion) -> Deletion {
    let outcome = match wire.error {
        Some(failure) => Err(error::decode(failure)),
        None if wire.already => Ok(Removed::Already),
        None => Ok(Removed::Now),
    };
    Deletion::new(id, outcome)
}

/// Encodes a template as JSON, which keeps every field. Our protobuf subset keeps only what Cluster
/// Autoscaler reads.
pub(crate) fn encode_template(
    template: &NodeInfo,
) -> Result<pb::NodeGroupTemplateNodeInfoResponse> {
    let kinds = template.kinds.iter().map(serde_json::to_string);
    let pods = template.static_pods.iter().map(serde_json::to_string);
    Ok(pb::NodeGroupTemplateNodeInfoResponse {
        ext_node_json: serde_json::to_string(&template.node).map_err(bad_reply)?,
        ext_kinds_json: kinds.collect::<Result<_, _>>().map_err(bad_reply)?,
        ext_static_pods_json: pods.collect::<Result<_, _>>().map_err(bad_reply)?,
        ..Default::default()
    })
}

pub(crate) fn decode_template(wire: &pb::NodeGroupTemplateNodeInfoResponse) -> Result<NodeInfo> {
    let mut template = NodeInfo::new(serde_json::from_str(&wire.ext_node_json).map_err(bad_reply)?);
    for kind in &wire.ext_kinds_json {
        template
            .kinds
            .push(serde_json::from_str(kind).map_err(bad_reply)?);
    }
    for pod in &wire.ext_static_pods_json {
        template
            .static_pods
            .push(serde_json::from_str(pod).map_err(bad_reply)?);
    }
    Ok(template)
}
