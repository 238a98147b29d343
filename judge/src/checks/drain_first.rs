//! The core ends no machine under a workload pod that it has not evicted.

use crate::{deed::Deed, excuses::Excuses, facts::Facts};

pub(super) fn check(deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
    let Deed::Loss(loss) = deed else { return None };
    let pod = facts.undrained(loss)?;
    let node = &loss.ending.node;
    let title = pod.title();
    (!excuses.cover_loss(facts, &loss.ending, pod))
        .then(|| format!("the core ended {node} under the pod {title}, which it had not evicted"))
}
