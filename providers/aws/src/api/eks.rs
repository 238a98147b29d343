//! The one call to EKS.

use std::collections::BTreeMap;

use aws_smithy_http::label::{EncodingStrategy, fmt_string};

use nodelab_provider_api::Result;
use serde::Deserialize;

use super::{
    Family, Session,
    errors::{incomplete, json_refusal},
    signed::{Signed, regional_endpoint},
};

const OPERATION: &str = "DescribeNodegroup";

pub(crate) struct Eks {
    session: Session,
}

/// What EKS knows about a managed group's Nodes.
pub(crate) struct Nodegroup {
    /// The group's own labels, and those that EKS adds.
    pub(crate) labels: BTreeMap<String, String>,
    /// Key, value and effect, as on a Node.
    pub(crate) taints: Vec<(String, String, &'static str)>,
    pub(crate) tags: BTreeMap<String, String>,
    pub(crate) disk_gib: Option<u32>,
    /// The image's family, or `None` for a custom image.
    pub(crate) image: Option<Family>,
}

#[derive(Deserialize)]
struct Reply {
    nodegroup: Described,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Described {
    ami_type: Option<String>,
    capacity_type: Option<String>,
    disk_size: Option<i64>,
    labels: Option<BTreeMap<String, String>>,
    tags: Option<BTreeMap<String, String>>,
    taints: Option<Vec<Taint>>,
}

#[derive(Deserialize)]
struct Taint {
    key: Option<String>,
    value: Option<String>,
    effect: Option<String>,
}

impl Eks {
    pub(super) fn new(session: Session) -> Self {
        Self { session }
    }

    pub(crate) async fn nodegroup(&self, cluster: &str, name: &str) -> Result<Nodegroup> {
        let send = || self.session.signed(self.describe(cluster, name));
        let group = self.session.calls.read(OPERATION, send).await?;

        let taints = group.taints.into_iter().flatten().filter_map(|taint| {
            let effect = match taint.effect?.as_str() {
                "NO_EXECUTE" => "NoExecute",
                "PREFER_NO_SCHEDULE" => "PreferNoSchedule",
                // An effect that is unknown here most likely keeps pods away too.
                _ => "NoSchedule",
            };
            Some((taint.key?, taint.value.unwrap_or_default(), effect))
        });
        let image = group.ami_type.unwrap_or_default();
        let mut labels = group.labels.unwrap_or_default();
        labels.insert("eks.amazonaws.com/nodegroup".into(), name.into());
        if let Some(kind) = group.capacity_type {
            labels.insert("eks.amazonaws.com/capacityType".into(), kind);
        }
        Ok(Nodegroup {
            labels,
            taints: taints.collect(),
            disk_gib: group.disk_size.and_then(|size| size.try_into().ok()),
            image: (image != "CUSTOM").then(|| Family::named_in(&image)),
            tags: group.tags.unwrap_or_default(),
        })
    }

    async fn describe(&self, cluster: &str, name: &str) -> Result<Described> {
        let session = &self.session;
        let origin =
            (session.endpoint.clone()).unwrap_or_else(|| regional_endpoint("eks", &session.region));
        // Both come from the group's tags, which anyone with the right may have written.
        let [cluster, name] =
            [cluster, name].map(|text| fmt_string(text, EncodingStrategy::Default));
        let request = Signed {
            method: http::Method::GET,
            url: &format!("{origin}/clusters/{cluster}/node-groups/{name}"),
            service: "eks",
            region: &session.region,
            headers: &[],
        };
        let response = request.send(session, OPERATION, String::new()).await?;
        if !response.status().is_success() {
            return Err(json_refusal(OPERATION, &response));
        }
        let reply = serde_json::from_slice::<Reply>(response.body());
        Ok(reply
            .map_err(|_| incomplete(OPERATION, "nodegroup"))?
            .nodegroup)
    }
}
