//! The one call to EKS.

use std::collections::BTreeMap;

use aws_sdk_eks::{Client, types::TaintEffect};
use nodelab_provider_api::Result;

use super::{Session, errors::incomplete};

pub(crate) struct Eks {
    session: Session,
    client: Client,
}

/// What EKS knows about a managed group's Nodes.
pub(crate) struct Nodegroup {
    /// Its own, and those that EKS adds.
    pub(crate) labels: BTreeMap<String, String>,
    /// Key, value and effect, as on a Node.
    pub(crate) taints: Vec<(String, String, &'static str)>,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) disk_gib: Option<u32>,
    pub(crate) has_custom_image: bool,
}

impl Eks {
    pub(super) fn new(session: Session) -> Self {
        Self {
            client: Client::new(&session.sdk_config()),
            session,
        }
    }

    pub(crate) async fn nodegroup(&self, cluster: &str, name: &str) -> Result<Nodegroup> {
        const OPERATION: &str = "DescribeNodegroup";
        let request = self
            .client
            .describe_nodegroup()
            .cluster_name(cluster)
            .nodegroup_name(name);
        let send = || self.session.send(OPERATION, request.clone().send());
        let reply = self.session.calls.read(OPERATION, send).await?;
        let group = reply
            .nodegroup
            .ok_or_else(|| incomplete(OPERATION, "nodegroup"))?;

        let taints = group.taints().iter().filter_map(|taint| {
            let effect = match taint.effect()? {
                TaintEffect::NoExecute => "NoExecute",
                TaintEffect::PreferNoSchedule => "PreferNoSchedule",
                // An effect that is unknown here most likely keeps pods away too.
                _ => "NoSchedule",
            };
            Some((
                taint.key.clone()?,
                taint.value.clone().unwrap_or_default(),
                effect,
            ))
        });
        let image = group.ami_type().map_or("", |image| image.as_str());
        let mut labels = BTreeMap::from_iter(group.labels.clone().unwrap_or_default());
        labels.insert("eks.amazonaws.com/nodegroup".into(), name.into());
        labels.extend(group.capacity_type().map(|kind| {
            (
                "eks.amazonaws.com/capacityType".into(),
                kind.as_str().into(),
            )
        }));
        if image.starts_with("WINDOWS") {
            labels.insert("kubernetes.io/os".into(), "windows".into());
        }
        Ok(Nodegroup {
            labels,
            taints: taints.collect(),
            disk_gib: group.disk_size.and_then(|size| size.try_into().ok()),
            has_custom_image: image == "CUSTOM",
            tags: group.tags.into_iter().flatten().collect(),
        })
    }
}
