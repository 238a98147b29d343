//! Removing nodes: drain, then delete. A node stays closed while its delete may still land, and
//! any other failure opens it again.

use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use nodelab_provider_api::{Applied, Condition, Error, ErrorKind};
use tokio::time::sleep;

use super::{Context, Keeper, cloud::cannot_shrink_now, drain::Drain, node};
use crate::{act::events::Events, decide::Removal, observe::cluster::NodeRecord};

/// How often a delete whose reply was lost is sent in all. A repeat changes nothing.
const DELETE_ATTEMPTS: u32 = 3;

/// How often a removal tries to open its node again, before it leaves that to the loop.
const OPEN_ATTEMPTS: u32 = 12;

/// Why a node stays after all.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Kept {
    /// The plan is out of date, which is not a failure.
    #[error("{0}")]
    Changed(String),
    #[error("pod {0} could not be evicted: {1}")]
    Eviction(String, String),
    #[error("{0}")]
    Cluster(#[from] kube::Error),
    #[error("{0}")]
    Cloud(Error),
}

impl From<Error> for Kept {
    fn from(error: Error) -> Self {
        match Condition::was_unmet(&error) && error.applied() == Applied::No {
            true => Self::Changed(error.message().to_owned()),
            false => Self::Cloud(error),
        }
    }
}

/// Drains and deletes the nodes of `removal`, and returns one outcome for each node, in order.
pub(crate) async fn remove(
    context: &Arc<Context>,
    events: &Events,
    group: &Keeper,
    removal: &Removal,
) -> Vec<Result<(), Kept>> {
    let drain = |doomed| Drain::run(context, events, doomed);
    let mut results = Vec::new();
    let mut ready = Vec::new();
    for drain in join_all(removal.nodes.iter().map(drain)).await {
        // Others in the batch may have taken a while, and one that changed must not hold up the rest.
        let confirmed = async {
            let drain = drain?;
            drain.confirm().await.map(|()| drain)
        };
        let confirmed = confirmed.await;
        let place = results.len();
        results.push(confirmed.map(|drain| ready.push((place, drain))));
    }
    let (places, drains): (Vec<_>, Vec<_>) = ready.into_iter().unzip();
    let outcomes = end_with_retries(context, group, &drains, removal.lowers_target).await;
    for ((place, drain), mut outcome) in places.into_iter().zip(drains).zip(outcomes) {
        let is_held = outcome.as_ref().is_err_and(cannot_shrink_now);
        if is_held && removal.lowers_target && !drain.doomed.is_alive {
            outcome = (end(context, group, &[drain], false).await.pop()).unwrap_or(outcome);
        }
        results[place] = outcome.map_err(Kept::from);
    }
    let may_end = |result: &Result<(), Kept>| match result {
        Err(Kept::Cloud(error)) => error.applied() == Applied::Unknown,
        result => result.is_ok(),
    };
    let kept = (results.iter().zip(&removal.nodes)).filter(|(result, _)| !may_end(result));
    let openings: Vec<_> = kept
        .map(|(_, it)| open_with_retries(context, &it.node))
        .collect();
    join_all(openings).await;
    results
}

/// Reopens a node, with retries. The loop would find the taint too, but it pauses while any watch is down.
async fn open_with_retries(context: &Context, closed: &NodeRecord) {
    for _ in 0..OPEN_ATTEMPTS {
        let Err(error) = node::open(context, closed).await else {
            return;
        };
        tracing::warn!(node = &**closed.name(), %error, "cannot open the node again");
        tokio::select! {
            biased;
            () = context.until_stopping() => return,
            () = sleep(context.settings.scan_interval) => {}
        }
    }
}

/// Repeats a delete whose reply was lost. A repeat that is refused leaves the first in doubt.
async fn end_with_retries(
    context: &Arc<Context>,
    group: &Keeper,
    drains: &[Drain],
    lowers_target: bool,
) -> Vec<Result<(), Error>> {
    let is_unsure = |outcome: &Result<(), Error>| {
        (outcome.as_ref()).is_err_and(|error| error.applied() == Applied::Unknown)
    };
    let mut outcomes = end(context, group, drains, lowers_target).await;
    for _ in 1..DELETE_ATTEMPTS {
        // A second replacement could end the first one's successor.
        if !lowers_target || !outcomes.iter().any(is_unsure) || context.stopping.is_cancelled() {
            break;
        }
        sleep(context.settings.scan_interval).await;
        let again = end(context, group, drains, true).await;
        for (outcome, again) in outcomes.iter_mut().zip(again) {
            if outcome.is_err() && (again.is_ok() || is_unsure(&again)) {
                *outcome = again;
            }
        }
    }
    outcomes
}

/// Deletes or replaces the drained instances, and returns one outcome for each.
async fn end(
    context: &Arc<Context>,
    group: &Keeper,
    drains: &[Drain],
    lowers_target: bool,
) -> Vec<Result<(), Error>> {
    let ids: Vec<_> = (drains.iter().map(|drain| drain.doomed.instance.clone())).collect();
    let Some(first) = ids.first() else {
        return Vec::new();
    };
    let send = async {
        if !lowers_target {
            return Ok(vec![group.replace(first).await]);
        }
        let deletions = group.delete(&ids).await?.into_iter();
        Ok(deletions.map(|it| it.outcome.map(drop)).collect())
    };
    let drains: Arc<[Drain]> = drains.into();
    let are_still_empty = move |_| {
        let drains = drains.clone();
        async move {
            let confirmed = try_join_all(drains.iter().map(Drain::confirm)).await;
            confirmed.map(drop).map_err(|kept| kept.to_string())
        }
    };
    let mut outcomes = (context.write_if(are_still_empty, send).await)
        .unwrap_or_else(|error| vec![Err(error); ids.len()]);
    let silence = Error::new(ErrorKind::Other, "the provider gave no outcome");
    outcomes.resize(ids.len(), Err(silence.with_applied(Applied::Unknown)));
    let is_done =
        |error: &Error| error.applied() == Applied::Yes || error.kind() == ErrorKind::NotFound;
    outcomes
        .into_iter()
        .map(|outcome| outcome.or_else(|error| if is_done(&error) { Ok(()) } else { Err(error) }))
        .collect()
}
