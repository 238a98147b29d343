//! Giving a new Node what its pool promised.

use k8s_openapi::api::core::v1::Taint;
use nodelab_provider_api::CapacityType;
use nodelab_scheduling::Labels;

use crate::{
    decide::Situation,
    names,
    observe::census::{Basis, Group, Member},
};

/// What a Node gains in the write that lifts its `unregistered` taint.
#[derive(Debug, PartialEq)]
pub(crate) struct Enrolment {
    pub(crate) labels: Labels,
    pub(crate) annotations: Labels,
    pub(crate) taints: Vec<Taint>,
}

/// `None` if the member needs none, or its pool cannot say what it should get.
pub(crate) fn enrolment(
    situation: Situation<'_>,
    group: &Group,
    member: &Member,
) -> Option<Enrolment> {
    let origin = group.origin.as_ref()?;
    let matched = member.matched.as_ref()?;
    // A Node that is known only by its name or address must ask for it.
    let is_ours = matched.basis == Basis::Id || matched.node.has_taint(names::UNREGISTERED_TAINT);
    if !is_ours || !matched.node.awaits_registration() {
        return None;
    }
    let pool_variant = situation.census.menu.as_ref()?.pool_variant(origin)?;
    let pool = Some(&pool_variant.pool).filter(|pool| pool.problem.is_none())?;
    let mut labels = pool_variant.labels.clone();
    if let Some(expected) = &group.expected {
        labels.extend(Labels::clone(&expected.shape.labels));
    }
    let terms = origin.offering.capacity_type.as_str();
    labels.insert(CapacityType::LABEL.into(), terms.into());
    labels
        .retain(|key, _| key == names::REGISTERED_LABEL || matched.node.shape.label(key).is_none());
    Some(Enrolment {
        labels,
        annotations: pool.annotations.clone(),
        taints: [&pool.taints[..], &pool.startup_taints[..]].concat(),
    })
}
