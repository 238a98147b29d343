//! Whether a node can attach a pod's volumes besides those that it has.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::misfit::Reason;
use crate::pod::Needs;
use crate::{Misfit, NodeState, Volumes};

/// What a pod with claims needs to know about attach limits.
#[derive(Clone, Debug)]
pub(crate) struct Attachments {
    volumes: Arc<Volumes>,
    drivers: BTreeSet<String>,
}

impl Attachments {
    /// `None` if the pod has no volume that a driver attaches.
    pub(crate) fn of(pod: &Needs, volumes: &Arc<Volumes>) -> Option<Self> {
        let drivers = pod
            .claims
            .iter()
            .filter_map(|claim| volumes.driver(&pod.namespace, claim));
        let drivers: BTreeSet<_> = drivers.map(str::to_owned).collect();
        (!drivers.is_empty()).then(|| Self {
            volumes: volumes.clone(),
            drivers,
        })
    }

    pub(crate) fn check<R: Reason>(&self, pod: &Needs, node: &NodeState) -> Result<(), R> {
        for driver in &self.drivers {
            let Some(limit) = self.volumes.limit(node.name(), driver) else {
                continue;
            };
            let others = node.pods().iter().map(|other| other.needs());
            let mut attached: BTreeSet<_> = others
                .flat_map(|other| self.claims(other, driver))
                .collect();
            let before = attached.len();
            attached.extend(self.claims(pod, driver));
            // A volume that is there already costs nothing, even on a node beyond its limit.
            if attached.len() > limit.max(before) {
                return R::fail(|| Misfit::AttachLimit {
                    driver: driver.clone(),
                    limit,
                });
            }
        }
        Ok(())
    }

    fn claims<'a>(
        &'a self,
        pod: &'a Needs,
        driver: &'a str,
    ) -> impl Iterator<Item = (&'a String, &'a String)> {
        let claims = pod.claims.iter().map(|claim| (&pod.namespace, claim));
        claims
            .filter(move |(namespace, claim)| self.volumes.driver(namespace, claim) == Some(driver))
    }
}
