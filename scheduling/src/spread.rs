//! Topology spread constraints, and whether a node meets those that must be met.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodSpec;
use nodelab_objects::labels;

use crate::misfit::Reason;
use crate::pod::Needs;
use crate::selector::PodSelector;
use crate::{Labels, Misfit, NodeShape, NodeState, PodShape, Selector, Snapshot};

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Spread {
    pub(crate) topology_key: String,
    is_over_zones: bool,
    selector: PodSelector,
    pub(crate) max_skew: i64,
    min_domains: usize,
    honours_affinity: bool,
    honours_taints: bool,
}

impl Spread {
    /// The constraints with this `whenUnsatisfiable`.
    pub(crate) fn of(spec: &PodSpec, labels: &Labels, otherwise: &str) -> Vec<Self> {
        let constraints = spec.topology_spread_constraints.iter().flatten();
        constraints
            .filter(|constraint| constraint.when_unsatisfiable == otherwise)
            .map(|constraint| Self {
                topology_key: constraint.topology_key.clone(),
                is_over_zones: constraint.topology_key == labels::ZONE,
                selector: PodSelector::new(
                    Selector::optional(constraint.label_selector.as_ref()).narrowed(
                        constraint.match_label_keys.as_deref(),
                        "In",
                        labels,
                    ),
                ),
                max_skew: constraint.max_skew.into(),
                min_domains: constraint
                    .min_domains
                    .and_then(|n| n.try_into().ok())
                    .unwrap_or(1),
                honours_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
                honours_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
            })
            .collect()
    }

    /// The node's domain, if the node takes part in the count. It must have the key of each of `all`.
    pub(crate) fn domain<'a>(
        &self,
        pod: &Needs,
        all: &[Self],
        node: &'a NodeShape,
    ) -> Option<&'a str> {
        let counted = (!self.honours_affinity || pod.choice.check::<()>(node).is_ok())
            && (!self.honours_taints || pod.untolerated(node).next().is_none())
            && all
                .iter()
                .all(|any| std::ptr::eq(any, self) || node.labels.contains_key(&any.topology_key));
        if counted {
            node.label(&self.topology_key)
        } else {
            None
        }
    }

    pub(crate) fn counts(&self, pod: &Needs, other: &PodShape) -> bool {
        !other.is_terminating() && self.selects(pod, other.needs())
    }

    pub(crate) fn selects(&self, pod: &Needs, other: &Needs) -> bool {
        // The scheduler counts no pod at all for an empty selector.
        self.selector.matches(other)
            && other.namespace == pod.namespace
            && !self.selector.labels.selects_everything()
    }

    /// Returns whether every zone that has a node is a domain, so that no node needs a look.
    fn covers_every_zone(&self, pod: &Needs) -> bool {
        pod.spread.iter().all(|any| any.is_over_zones)
            && !self.honours_taints
            && (!self.honours_affinity || pod.choice.allows_any_node())
    }
}

#[derive(Clone, Debug, Default)]
struct Tally {
    counts_the_pod_itself: bool,
    pods_by_domain: BTreeMap<String, i64>,
    /// How many domains hold each number of pods, which keeps the minimum at hand.
    domains_by_pods: BTreeMap<i64, usize>,
}

impl Tally {
    fn add(&mut self, domain: &str, pods: i64) {
        let total = match self.pods_by_domain.get_mut(domain) {
            Some(_) if pods == 0 => return,
            Some(total) => {
                if let Some(domains) = self.domains_by_pods.remove(total).filter(|n| *n > 1) {
                    self.domains_by_pods.insert(*total, domains - 1);
                }
                *total += pods;
                *total
            }
            None => {
                self.pods_by_domain.insert(domain.to_owned(), pods);
                pods
            }
        };
        *self.domains_by_pods.entry(total).or_default() += 1;
    }

    fn least(&self, min_domains: usize) -> i64 {
        if self.pods_by_domain.len() < min_domains {
            return 0;
        }
        self.domains_by_pods.keys().next().copied().unwrap_or(0)
    }
}

/// One tally for each of a pod's constraints.
#[derive(Clone, Debug)]
pub(crate) struct SpreadState(Vec<Tally>);

impl SpreadState {
    /// Starts with every domain of the cluster, and no pod in any.
    pub(crate) fn new(pod: &Needs, cluster: &Snapshot) -> Self {
        let tally_for = |spread: &Spread| {
            let mut tally = Tally {
                counts_the_pod_itself: spread.selector.matches(pod),
                ..Tally::default()
            };
            if spread.covers_every_zone(pod) {
                for zone in cluster.zones() {
                    tally.add(zone, 0);
                }
                return tally;
            }
            for node in cluster.nodes() {
                if let Some(domain) = spread.domain(pod, &pod.spread, node.shape()) {
                    tally.add(domain, 0);
                }
            }
            tally
        };
        Self(pod.spread.iter().map(tally_for).collect())
    }

    pub(crate) fn observe(&mut self, pod: &Needs, others: &[PodShape], node: &NodeShape) {
        for (spread, tally) in pod.spread.iter().zip(&mut self.0) {
            if let Some(domain) = spread.domain(pod, &pod.spread, node) {
                tally.add(
                    domain,
                    others
                        .iter()
                        .map(|other| i64::from(spread.counts(pod, other)))
                        .sum(),
                );
            }
        }
    }

    /// Adds the domains of a node that could be made. Hostnames are skipped, since there could always be one more host.
    pub(crate) fn expect(&mut self, pod: &Needs, node: &NodeShape) {
        for (spread, tally) in pod.spread.iter().zip(&mut self.0) {
            if spread.topology_key != labels::HOSTNAME
                && let Some(domain) = spread.domain(pod, &pod.spread, node)
            {
                tally.add(domain, 0);
            }
        }
    }

    pub(crate) fn check<R: Reason>(&self, pod: &Needs, node: &NodeState) -> Result<(), R> {
        for (spread, tally) in pod.spread.iter().zip(&self.0) {
            let key = &spread.topology_key;
            let domain = if spread.is_over_zones {
                node.zone()
            } else {
                node.shape().label(key)
            };
            let Some(domain) = domain else {
                return R::fail(|| Misfit::TopologyLabel { key: key.clone() });
            };
            let there = tally.pods_by_domain.get(domain).copied().unwrap_or(0);
            let skew =
                there + i64::from(tally.counts_the_pod_itself) - tally.least(spread.min_domains);
            if skew > spread.max_skew {
                return R::fail(|| Misfit::TopologySpread {
                    topology_key: key.clone(),
                    domain: domain.to_owned(),
                    skew,
                    max_skew: spread.max_skew,
                });
            }
        }
        Ok(())
    }
}
