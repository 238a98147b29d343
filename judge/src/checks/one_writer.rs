//! Only one of the core's replicas changes the cloud at a time.

use std::time::Duration;

use super::Checker;
use crate::{deed::Deed, excuses::Excuses, facts::Facts, stream::Call};

#[derive(Default)]
pub(super) struct OneWriter {
    /// The replica that last wrote, and the number of that term.
    writer: Option<(String, u64)>,
}

impl Checker for OneWriter {
    fn check(&mut self, deed: &Deed, facts: &Facts, _: &mut Excuses) -> Option<String> {
        match deed {
            Deed::Call(call) if call.writes => self.second_writer(call, facts),
            Deed::Takeover(had_left) => early_takeover(*had_left, facts),
            _ => None,
        }
    }
}

impl OneWriter {
    fn second_writer(&mut self, call: &Call, facts: &Facts) -> Option<String> {
        let caller = &call.caller;
        let term = &facts.term;
        let earlier = self.writer.replace((caller.clone(), term.number));
        if let Some(lost_by) = term.lost_by {
            let operation = &call.operation;
            return (facts.now > lost_by)
                .then(|| format!("{caller} called {operation} after it had lost the Lease"));
        }
        let (other, number) = earlier?;
        (other != *caller && number == term.number && !facts.stopped.contains(&other))
            .then(|| format!("{other} and {caller} both wrote to the cloud in one term"))
    }
}

fn early_takeover(had_left: Duration, facts: &Facts) -> Option<String> {
    let left = facts.terms.show(had_left);
    (had_left > facts.terms.lag())
        .then(|| format!("a replica took the Lease from its holder {left} before it ran out"))
}
