//! Chooses the pods to evict, so that they come back with better requests.

use std::cmp::Ordering;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::recommender::Range;
use super::spec::{Change, Mode, Recommendation, Resource, Spec};
use crate::pod;

const DEFAULT_MIN_REPLICAS: u32 = 2;
/// A pod within its range is evicted only if it is old and this far from the target.
const WORTH_A_RESTART: f64 = 0.1;

/// One request beside its recommendation.
struct Gap {
    resource: Resource,
    request: Option<i64>,
    range: Range,
}

impl Gap {
    fn direction(&self) -> Ordering {
        Some(self.range.target).cmp(&self.request)
    }
}

fn gaps(pod: &Pod, spec: &Spec, recommendation: &Recommendation) -> Vec<Gap> {
    let mut gaps = Vec::new();
    for container in pod.spec.iter().flat_map(|spec| &spec.containers) {
        for (&resource, range) in recommendation.get(&container.name).into_iter().flatten() {
            let cap = if spec.keeps_limits(&container.name) {
                pod::limit(container, resource.name())
            } else {
                None
            };
            let range = range.map(|amount| amount.min(cap.unwrap_or(i64::MAX)));
            gaps.push(Gap {
                resource,
                request: pod::request(container, resource.name()),
                range,
            });
        }
    }
    gaps
}

/// Whether the pod needs more, and how far off it is. `None` if it should stay.
fn urgency(gaps: &[Gap], spec: &Spec, is_old: bool) -> Option<(bool, f64)> {
    let distance = |resource| {
        let gaps = gaps.iter().filter(|gap| gap.resource == resource);
        let (has, wants) = gaps.fold((0.0_f64, 0.0_f64), |(has, wants), gap| {
            (
                has + gap.request.unwrap_or(0) as f64,
                wants + gap.range.target as f64,
            )
        });
        f64::abs(has - wants) / has.max(1.0)
    };
    let distance = distance(Resource::Cpu) + distance(Resource::Memory);
    let is_outside = gaps.iter().any(|gap| {
        gap.request
            .is_none_or(|request| !(gap.range.lower..=gap.range.upper).contains(&request))
    });
    let is_allowed = spec
        .update_policy
        .eviction_requirements
        .iter()
        .all(|requirement| {
            let wanted = match requirement.change_requirement {
                Change::TargetHigherThanRequests => Ordering::Greater,
                Change::TargetLowerThanRequests => Ordering::Less,
            };
            gaps.iter().any(|gap| {
                requirement.resources.contains(&gap.resource) && gap.direction() == wanted
            })
        });
    let is_due = is_outside || (is_old && distance >= WORTH_A_RESTART);
    (is_due && is_allowed).then(|| (gaps.iter().any(|gap| gap.direction().is_gt()), distance))
}

pub(super) struct Plan {
    /// The pods to evict, the most urgent first.
    pub(super) pods: Vec<Arc<Pod>>,
    /// How many of the started pods may be evicted. Pending pods always may.
    pub(super) allowance: usize,
}

/// Chooses the pods to evict. `replicas` is the workload's `spec.replicas`, if it has that field.
pub(super) fn plan(
    spec: &Spec,
    recommendation: &Recommendation,
    mut pods: Vec<Arc<Pod>>,
    replicas: Option<usize>,
    is_old: impl Fn(&Pod) -> bool,
) -> Plan {
    pods.retain(|pod| {
        let has_controller = pod
            .owner_references()
            .iter()
            .any(|owner| owner.controller == Some(true));
        has_controller && !pod::is_leaving(pod) && ["Pending", "Running"].contains(&pod::phase(pod))
    });
    let policy = &spec.update_policy;
    if policy.update_mode != Mode::Recreate
        || pods.len() < policy.min_replicas.map_or(DEFAULT_MIN_REPLICAS, u32::from) as usize
    {
        return Plan {
            pods: Vec::new(),
            allowance: 0,
        };
    }
    // Half may be down at once, or the only one.
    let replicas = replicas.unwrap_or(pods.len());
    let started = pods
        .iter()
        .filter(|pod| pod::phase(pod) == "Running")
        .count();
    let allowance = if (replicas, started) == (1, 1) {
        1
    } else {
        started.saturating_sub(replicas - replicas / 2)
    };
    let rated = pods.into_iter().filter_map(|pod| {
        Some((
            urgency(&gaps(&pod, spec, recommendation), spec, is_old(&pod))?,
            pod,
        ))
    });
    let mut rated: Vec<_> = rated.collect();
    rated.sort_by(|(a, _), (b, _)| b.0.cmp(&a.0).then(b.1.total_cmp(&a.1)));
    Plan {
        pods: rated.into_iter().map(|(_, pod)| pod).collect(),
        allowance,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    /// The CPU requests of the pods to evict, and the allowance, for a range of 800 to 3000 around 1000.
    fn planned(policy: Value, running: &[i64], pending: &[i64], is_old: bool) -> (Vec<i64>, usize) {
        let spec = Spec::read(
            &json!({"targetRef": {"kind": "Deployment", "name": "a"}, "updatePolicy": policy}),
        )
        .unwrap();
        let pod = |phase: &str, cpu: &i64| {
            let pod = json!({
                "metadata": {"ownerReferences": [{"controller": true}]}, "status": {"phase": phase},
                "spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": format!("{cpu}m")}}}]},
            });
            Arc::new(serde_json::from_value(pod).unwrap())
        };
        let pods = running
            .iter()
            .map(|cpu| pod("Running", cpu))
            .chain(pending.iter().map(|cpu| pod("Pending", cpu)));
        let range = Range {
            lower: 800,
            target: 1000,
            upper: 3000,
        };
        let plan = plan(
            &spec,
            &[("c".into(), [(Resource::Cpu, range)].into())].into(),
            pods.collect(),
            None,
            |_| is_old,
        );
        let request =
            |pod: &Arc<Pod>| pod::request(pod::containers(pod).next().unwrap(), "cpu").unwrap();
        (plan.pods.iter().map(request).collect(), plan.allowance)
    }

    #[test]
    fn the_starved_go_first_and_half_stay() {
        assert_eq!(
            planned(json!({}), &[4000, 500, 100, 850, 1050], &[], false),
            (vec![100, 500, 4000], 2)
        );
        assert_eq!(
            planned(json!({}), &[500], &[9000], false),
            (vec![500, 9000], 0)
        );
    }

    #[test]
    fn an_old_pod_goes_for_a_tenth() {
        assert_eq!(planned(json!({}), &[850, 1050], &[], true).0, [850]);
    }

    #[test]
    fn a_lone_pod_stays_unless_min_replicas_is_one() {
        assert_eq!(planned(json!({}), &[100], &[], false), (vec![], 0));
        assert_eq!(
            planned(json!({"minReplicas": 1}), &[100], &[], false),
            (vec![100], 1)
        );
    }

    #[test]
    fn eviction_requirements_pick_a_direction() {
        let policy = json!({"evictionRequirements": [{"resources": ["cpu"], "changeRequirement": "TargetLowerThanRequests"}]});
        assert_eq!(planned(policy, &[100, 4000], &[], false).0, [4000]);
    }
}
