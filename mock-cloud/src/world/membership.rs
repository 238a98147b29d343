//! Instances that leave a group or join one while they run.

use std::sync::Arc;

use super::{Order, Serial, Settings, World};
use crate::ledger::Cause;

impl World {
    /// Takes an instance out of its group and leaves it running. The target stays.
    pub fn detach(&mut self, serial: Serial, order: Order, cause: &Cause) {
        let pool = self.open_pool(&order);
        let Some(instance) = self.fleet.instance_mut(serial) else {
            return;
        };
        let name = std::mem::replace(&mut instance.group, pool);
        instance.order = Some(Arc::new(order));
        instance.protected = false;
        instance.outgoing = false;
        if let Some(group) = self.fleet.groups.get_mut(&name) {
            group.members.remove(&serial);
        }
        self.record_move(serial, &name, "detached", cause);
        self.reconcile_soon(&name);
    }

    /// Makes an instance without a group a member of one, whose target rises by one.
    pub fn attach(&mut self, serial: Serial, name: &str, cause: &Cause) {
        let Some(group) = self.fleet.groups.get_mut(name) else {
            return;
        };
        group.members.insert(serial);
        let target = group.target + 1;
        let revision = group.revision;
        let protected = self.behaviour.protects_new_instances(group);
        if let Some(instance) = self.fleet.instance_mut(serial) {
            instance.group = name.into();
            instance.order = None;
            instance.revision = revision;
            instance.protected = protected;
        }
        self.record_move(serial, name, "attached", cause);
        self.move_target(name, target, cause);
        self.touch_node(serial);
    }

    /// The ledger shows it as a setting of the group, such as `detached NODE`.
    fn record_move(&mut self, serial: Serial, group: &str, what: &str, cause: &Cause) {
        let mut after = Settings::default();
        if let Some(instance) = self.fleet.instance(serial) {
            after.flag(format_args!("{what} {}", instance.identity.node_name), true);
        }
        self.record_settings(group, &Settings::default(), &after, cause);
    }
}
