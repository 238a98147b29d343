//! What a request to delete nodes means for the provider.

use nodelab_provider_api::{Applied, Error, ErrorKind, InstanceId, Removed, Result};

use super::{catalog::Entry, placeholders};
use crate::wire::{FAKE_NODE_REASON, extension, pb};

/// Carries out a request to delete nodes. Returns an outcome for each node in the modes that have them.
pub(super) async fn delete(
    entry: &Entry,
    request: &pb::NodeGroupDeleteNodesRequest,
) -> Result<Vec<pb::ExtDeletion>> {
    let refuse = |why: &str| Error::new(ErrorKind::Refused, why);
    let mode = pb::ExtDeleteMode::try_from(request.ext_mode)
        .map_err(|_| refuse("the mode of the delete is unknown"))?;
    let ids: Vec<_> = request.nodes.iter().map(id_of).collect();
    let deletions = match (mode, &ids[..]) {
        (pb::ExtDeleteMode::Exact, _) => entry.group.delete(&ids).await?,
        (pb::ExtDeleteMode::Force, _) => entry.group.force_delete(&ids).await?,
        (pb::ExtDeleteMode::Replace, [id]) => entry.group.replace(id).await.map(|()| Vec::new())?,
        (pb::ExtDeleteMode::Replace, _) => return Err(refuse("a replace takes exactly one node")),
        (pb::ExtDeleteMode::Standard, _) => delete_batch(entry, &request.nodes)
            .await
            .map(|()| Vec::new())?,
    };
    Ok(deletions.iter().map(extension::encode_deletion).collect())
}

fn id_of(node: &pb::ExternalGrpcNode) -> InstanceId {
    node.provider_id.as_str().into()
}

/// Whether Cluster Autoscaler made the node up for an instance that failed or never joined.
fn is_dead(node: &pb::ExternalGrpcNode) -> bool {
    let reason = node.annotations.get(FAKE_NODE_REASON);
    reason.is_some_and(|reason| reason == "unregistered" || reason == "create-error")
}

async fn delete_batch(entry: &Entry, nodes: &[pb::ExternalGrpcNode]) -> Result<()> {
    let group = &*entry.group;
    let mut places = Vec::new();
    let mut machines = Vec::new();
    for node in nodes {
        let why = match placeholders::group_of(&node.provider_id) {
            None if node.provider_id.is_empty() => "has no providerID",
            Some(owner) if owner != group.id() => "belongs to another group",
            None => {
                machines.push(node);
                continue;
            }
            Some(_) => {
                places.push(node.provider_id.as_str());
                continue;
            }
        };
        let why = format!("group {}: node {:?} {why}", group.name(), node.name);
        return Err(Error::new(ErrorKind::NotFound, why));
    }

    // For each step, whether it changed anything. The room above the minimum goes to the dead
    // machines last, since those can be replaced instead.
    let mut steps = Vec::new();
    if !places.is_empty() {
        steps.push(
            entry
                .placeholders
                .cancel(group, &places)
                .await
                .map(|count| count > 0),
        );
    }
    machines.sort_by_key(|node| is_dead(node));
    let ids: Vec<_> = machines.iter().copied().map(id_of).collect();
    if !ids.is_empty() {
        let outcomes = match group.delete(&ids).await {
            Ok(deletions) => deletions
                .into_iter()
                .map(|deletion| deletion.outcome)
                .collect(),
            Err(error) => vec![Err(error); ids.len()],
        };
        for (node, outcome) in machines.into_iter().zip(outcomes) {
            steps.push(match outcome {
                Err(error) if error.kind() == ErrorKind::OutOfBounds && is_dead(node) => {
                    group.replace(&id_of(node)).await.map(|()| true)
                }
                outcome => outcome.map(|removed| removed == Removed::Now),
            });
        }
    }
    one_outcome(steps)
}

/// Returns the first error for the whole batch, marked with whether any of the batch took effect.
fn one_outcome(steps: Vec<Result<bool>>) -> Result<()> {
    let any = |applied| {
        steps
            .iter()
            .any(|step| step.as_ref().is_err_and(|error| error.applied() == applied))
    };
    let applied = if any(Applied::Unknown) {
        Applied::Unknown
    } else if any(Applied::Yes) || steps.contains(&Ok(true)) {
        Applied::Yes
    } else {
        Applied::No
    };
    match steps.into_iter().find_map(Result::err) {
        Some(error) => Err(error.with_applied(applied)),
        None => Ok(()),
    }
}
