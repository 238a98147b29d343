//! A pod gets the time that it needs to stop, whoever has told it to.

use crate::{
    deed::{Deed, Loss, Removal},
    excuses::Excuses,
    facts::Facts,
};

pub(super) fn check(deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
    match deed {
        Deed::Removal(removal) => cut_by_request(removal, facts),
        Deed::Loss(loss) => cut_by_ending(loss, facts, excuses),
        _ => None,
    }
}

fn cut_by_request(removal: &Removal, facts: &Facts) -> Option<String> {
    let pod = facts.pods.get(&removal.pod).filter(|pod| pod.is_workload)?;
    // The pods of a dead node never confirm that they have stopped.
    facts
        .node(pod.shape.node_name()?)
        .filter(|it| it.is_ready())?;
    let given = facts.now.saturating_sub(pod.told_at?) + removal.grace?;
    let how = removal.how.as_str();
    let title = pod.title();
    let time = facts.terms.show(given);
    let needed = facts.terms.show(pod.stops_in);
    (given < pod.stops_in).then(|| {
        format!("the core {how} the pod {title} with {time} to stop, and it needs {needed}")
    })
}

fn cut_by_ending(loss: &Loss, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
    let pod = facts.pods.get(&loss.pod)?;
    let ending = &loss.ending;
    let given = ending.at.saturating_sub(pod.told_at?);
    let was_alive = facts.nodes.get(&ending.node)?.ready_until? >= ending.at;
    let is_cut = given < pod.stops_in && was_alive && !pod.is_lost;
    let node = &ending.node;
    let title = pod.title();
    let given = facts.terms.show(given);
    let needed = facts.terms.show(pod.stops_in);
    (is_cut && !excuses.cover_loss(facts, ending, pod)).then(|| {
        format!(
            "the core ended {node} {given} after the pod {title} was told to stop, which takes it {needed}"
        )
    })
}
