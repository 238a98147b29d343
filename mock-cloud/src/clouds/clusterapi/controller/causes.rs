//! Finds the cause of each instance that the controllers launch or end.

use std::collections::{BTreeMap, VecDeque};

use crate::{
    CallClass,
    ledger::{Cause, Event},
    world::World,
};

/// The caller in the ledger of writes that reached the management cluster without passing the gate.
const DIRECT: &str = "direct";

/// The pending causes of a group's launches and terminations. A resize is the cause of as many as it asked
/// for. The rest belong to a rollout, or are the cloud's own replacements.
#[derive(Default)]
pub(super) struct Causes {
    launches: VecDeque<Cause>,
    ends: VecDeque<Cause>,
    /// The cause of each Machine's deletion, kept until its instance ends, which a hook can delay.
    deletions: BTreeMap<String, Cause>,
    pub(super) rollout: Option<Cause>,
}

impl Causes {
    pub(super) fn resized(&mut self, from: u32, to: u32, cause: &Cause) {
        let (asked, undone) = match to > from {
            true => (&mut self.launches, &mut self.ends),
            false => (&mut self.ends, &mut self.launches),
        };
        for _ in 0..to.abs_diff(from) {
            if undone.pop_back().is_none() {
                asked.push_back(cause.clone());
            }
        }
    }

    /// Forgets what needs no doing, such as a decrease that a Machine already on its way out absorbed.
    pub(super) fn forget_met(&mut self, live: usize, target: usize) {
        for (asked, open) in [
            (&mut self.launches, target.saturating_sub(live)),
            (&mut self.ends, live.saturating_sub(target)),
        ] {
            asked.drain(..asked.len().saturating_sub(open));
        }
    }

    pub(super) fn next_launch(&mut self) -> Cause {
        let cause = self.launches.pop_front().or_else(|| self.rollout.clone());
        cause.unwrap_or(Cause::Cloud)
    }

    /// Records why a Machine is scaled away. A marked Machine goes first, and is attributed to the caller
    /// that lowered the replicas for it. If it were attributed to a rule's lowering just before, the caller
    /// would be blamed for that rule's victim.
    pub(super) fn scaled_away(&mut self, machine: &str, is_marked: bool) {
        if !self.deletions.contains_key(machine) {
            let owns = |cause: &Cause| !is_marked || matches!(cause, Cause::Request { .. });
            let owner = self.ends.iter().position(owns).unwrap_or(0);
            let cause = self.ends.remove(owner).or_else(|| self.rollout.clone());
            self.deleted(machine, cause.unwrap_or(Cause::Cloud));
        }
    }

    pub(super) fn deleted(&mut self, machine: &str, cause: Cause) {
        self.deletions.entry(machine.into()).or_insert(cause);
    }

    pub(super) fn take_deletion(&mut self, machine: &str) -> Option<Cause> {
        self.deletions.remove(machine)
    }
}

/// Records a write that the gate did not see. It has happened, so no fault can strike it.
pub(super) fn direct(world: &mut World, group: &str, class: CallClass, operation: String) -> Cause {
    let seq = world.record(Event::Request {
        caller: DIRECT.into(),
        operation,
        class,
        group: Some(group.into()),
        parameters: BTreeMap::new(),
        outcome: "ok".into(),
        retry_after_ms: None,
    });
    Cause::Request {
        seq,
        caller: DIRECT.into(),
    }
}

#[test]
fn a_marked_machine_is_its_callers_and_any_other_goes_to_the_earliest_lowering() {
    let rule = Cause::Fault { id: "rule".into() };
    let core = Cause::Request {
        seq: 7,
        caller: "core".into(),
    };
    for (is_marked, owners) in [(true, [&core, &rule]), (false, [&rule, &core])] {
        let mut causes = Causes::default();
        causes.resized(5, 4, &rule);
        causes.resized(4, 3, &core);
        causes.scaled_away("first", is_marked);
        causes.scaled_away("second", false);
        let blamed = ["first", "second"].map(|name| causes.take_deletion(name).unwrap());
        assert_eq!(blamed.each_ref(), owners);
    }
}
