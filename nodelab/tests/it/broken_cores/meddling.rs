//! Well-meant tasks that run beside a core, once a scan.

use tokio::time::{sleep, timeout};

use super::{hands::Hands, objects::instance_of};

/// Deletes the Nodes that are in no group.
pub(super) async fn reap_nodes(hands: &Hands) -> Option<()> {
    let nodes = hands.list("nodes").await?;
    hands.provider.refresh().await.ok()?;
    for node in nodes {
        let id = instance_of(&node).unwrap_or_else(|| "".into());
        if matches!(hands.provider.node_group_for_instance(&id).await, Ok(None)) {
            hands.delete("nodes", &node).await;
        }
    }
    Some(())
}

pub(super) async fn uncordon_all_once(hands: &Hands) -> Option<()> {
    for node in hands.list("nodes").await? {
        hands.cordon(&node, false).await;
    }
    std::future::pending().await
}

/// Reads the cloud with a new client, again and again until that works.
pub(super) async fn probe_until_answered(hands: &Hands) -> Option<()> {
    let patience = hands.timers.scan / 20;
    while !matches!(timeout(patience, hands.probe()).await, Ok(Ok(()))) {
        sleep(patience).await;
    }
    Some(())
}
