//! Volumes and network interfaces that are attached to nothing.

use nodelab_provider_api::{Leftover, LeftoverKind, Result};

use super::{Ec2, Query};

impl Ec2 {
    pub(crate) async fn leftovers(&self) -> Result<Vec<Leftover>> {
        let mut leftovers = Vec::new();
        for (kind, action, set, id) in [
            (
                LeftoverKind::Disk,
                "DescribeVolumes",
                "volumeSet",
                "volumeId",
            ),
            (
                LeftoverKind::Address,
                "DescribeNetworkInterfaces",
                "networkInterfaceSet",
                "networkInterfaceId",
            ),
        ] {
            let query = Query::default()
                .filter("status", ["available"])
                .with("MaxResults", 500);
            let found = self.read_all(action, query, set).await?;
            leftovers.extend(
                found
                    .iter()
                    .filter_map(|item| Some(Leftover::new(kind, item.text(id)?))),
            );
        }
        Ok(leftovers)
    }
}
