//! Why a node may have to go, however well it is used.

use super::{Cloud, Facts, Group, Instance};

impl Cloud {
    pub(super) fn take_notice(&mut self, node: &str, is_advice: bool) {
        if let Some(instance) = self.instances.get_mut(node) {
            instance.is_at_risk = true;
            instance.is_doomed |= !is_advice;
        }
    }
}

impl Facts {
    pub(super) fn take_node_class(&mut self, name: &str) {
        for group in self.cloud.groups.values_mut() {
            let pool = group.rules().and_then(|rules| rules.pool.as_ref());
            if pool.is_some_and(|pool| pool.template.spec.node_class_ref["name"] == name) {
                group.class_changed_at = Some(self.now);
            }
        }
    }

    /// Whether an instance has expired or the cloud has given notice, so that no budget of its pool applies.
    pub(crate) fn is_forced_out(&self, instance: &Instance, group: &Group) -> bool {
        // A core counts a node's age from when it decided to launch it.
        let age = (self.now + self.terms.scan).saturating_sub(instance.asked_at);
        let mut pools = (group.rules_since(instance.asked_at)).filter_map(|it| it.pool.as_ref());
        instance.is_doomed || pools.any(|pool| pool.expires(age))
    }

    /// Whether a core has a reason to replace an instance other than low use.
    pub(crate) fn may_be_replaced(&self, instance: &Instance, group: &Group) -> bool {
        instance.is_at_risk
            || self.has_drifted(instance, group)
            || self.is_forced_out(instance, group)
    }

    /// Whether an instance's pool or its node class has changed since the core can have decided on it.
    fn has_drifted(&self, instance: &Instance, group: &Group) -> bool {
        let decided_at = instance.asked_at.saturating_sub(self.terms.scan);
        let mut templates = (group.rules_since(decided_at))
            .map(|rules| rules.pool.as_ref().map(|pool| &pool.template));
        let latest = templates.next();
        templates.any(|earlier| Some(earlier) != latest)
            || group.class_changed_at.is_some_and(|at| at > decided_at)
    }
}
