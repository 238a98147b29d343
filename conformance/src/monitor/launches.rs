//! Invariants of launching without a group: within-limits, no-futile-growth, no-runaway and
//! hands-off, as `growth` has them for a resize.

use std::time::Duration;

use nodelab_mock_cloud::Phase;
use nodelab_scheduling::{PodShape, Snapshot};

use super::{
    Monitor, Pending,
    cloud::{CoreRequest, InstanceFacts},
    cluster::Wait,
    growth::{MOST_USELESS_LAUNCHES, fits_any, once_a_class, snapshot_of},
    pools::Choice,
};
use crate::{Invariant, timeline::Lane};

/// One new instance, with what was on its way at the time.
pub(super) struct Launch {
    request: CoreRequest,
    node: String,
    /// How to say what the core did.
    deed: String,
    /// The Node names of the young instances of all pools, this one among them.
    coming: Vec<String>,
}

/// The invariant that a launch breaks unless it is a swap, and why.
struct Excess<'a> {
    invariant: Invariant,
    why: String,
    /// The launches of which any one being a swap would explain it.
    suspects: Vec<&'a String>,
}

impl Monitor {
    pub(super) fn core_launched(&mut self, request: CoreRequest, node: &str) {
        let Some(InstanceFacts {
            group: id,
            offering: Some(offering),
            ..
        }) = self.cloud.instances.get(node)
        else {
            return;
        };
        let terms = if offering.spot { "Spot" } else { "on demand" };
        let what = format!("{} {terms} in {}", offering.machine, offering.zone);
        self.recorder
            .moment(request.at, Lane::Decisions, id, &format!("gets {what}"));
        let deed = format!("the core launched {what} for {id}");
        if self
            .cloud
            .groups
            .get(id)
            .is_some_and(|it| it.described.foreign)
        {
            let message = format!("{deed}, without tagging it as this cluster's");
            return self.violated(Invariant::HandsOff, request.at, message);
        }
        let since = request.at.saturating_sub(self.lookback(request.at));
        let own_limit =
            (self.pools.known_since(id, since)).and_then(|_| self.pool_limit_passed(id, None));
        let limit = own_limit.or_else(|| self.limit_passed(request.at, None));
        if let Some(limit) = limit.filter(|_| !self.was_blind(since)) {
            self.violated(
                Invariant::WithinLimits,
                request.at,
                format!("{deed}, which makes {limit}"),
            );
        }
        let instances = self.cloud.instances.iter();
        let coming = instances
            .filter(|(_, it)| it.offering.is_some() && self.is_young(it) && it.usable_at.is_none());
        let coming = coming.map(|(name, _)| name.clone()).collect();
        self.judge_later(Pending::Launch(Launch {
            request,
            node: node.into(),
            deed,
            coming,
        }));
    }

    /// A new process that reads a lagging cloud cannot know what the last one launched.
    fn was_blind(&self, since: Duration) -> bool {
        [self.restarted_at, self.cloud.stale_read_at]
            .iter()
            .all(|at| at.is_some_and(|at| at >= since))
    }

    /// Whether it is alive, and not nearly overdue if it has yet to join.
    fn is_young(&self, instance: &InstanceFacts) -> bool {
        matches!(instance.phase, Phase::Creating | Phase::Running)
            && !instance.original
            && instance.requested_at + self.terms.timers.provision.mul_f64(0.9) > self.now()
    }

    fn choice_of(&self, node: &str) -> Option<&Choice> {
        let instance = self.cloud.instances.get(node)?;
        self.pools
            .get(&instance.group)?
            .choice(instance.offering.as_ref()?)
    }

    pub(super) fn judge_launch(&mut self, launch: &Launch) {
        let Launch {
            request,
            node,
            deed,
            ..
        } = launch;
        let Some(instance) = self.cloud.instances.get(node) else {
            return;
        };
        let (id, since) = (
            instance.group.clone(),
            request.at.saturating_sub(self.lookback(request.at)),
        );
        if self.pools.changed_since(&id, since) {
            return;
        }
        let Some(choice) = self.pools.known_since(&id, since).and(self.choice_of(node)) else {
            let message = format!("{deed}, which no NodePool of that name allows");
            return self.violated(Invariant::WithinLimits, request.at, message);
        };
        let waits = self.cluster.waits.values();
        let waiting: Vec<_> = waits
            .filter(|wait| wait.until.is_none_or(|until| until >= since))
            .collect();
        let helped: Vec<_> = {
            let mut may_take = once_a_class(|pod| choice.may_take(pod));
            let waits = waiting.iter().copied();
            waits.filter(|wait| may_take(&wait.alone)).collect()
        };
        let is_useless = !helped.is_empty()
            && self.has_proved_useless(request.at, &helped, |other| {
                other.group == id && other.offering.as_ref() == Some(&choice.offering)
            });
        if let Some(excess) = self.excess(launch, choice, since, &helped, &waiting) {
            let swap = excess
                .suspects
                .iter()
                .find(|node| self.could_replace_dearer(node));
            let (open, surge) = (self.open_swaps(&id), self.terms.swap_surge as usize);
            let Excess { invariant, why, .. } = excess;
            match swap.map(|node| (*node).clone()) {
                Some(node) if open < surge || (surge > 0 && self.was_blind(since)) => {
                    self.pools.swaps.insert(node, false);
                }
                Some(_) if surge > 0 => {
                    let why = format!(
                        "{} swaps at once against a declared surge of {surge}",
                        open + 1
                    );
                    self.violated(
                        Invariant::NoRunaway,
                        request.at,
                        format!("{deed}, which makes {why}"),
                    );
                }
                _ => self.violated(invariant, request.at, format!("{deed}, {why}")),
            }
        }
        if let Some(pool) = self.cloud.groups.get_mut(&id).filter(|_| is_useless) {
            pool.useless_launches
                .retain(|at| *at + self.terms.timers.backoff > request.at);
            pool.useless_launches.push(request.at);
            let launches = pool.useless_launches.len();
            if launches > MOST_USELESS_LAUNCHES {
                let why = format!(
                    "{launches} launches in one backoff period, while an empty node like it is no use to the pending pods"
                );
                self.violated(
                    Invariant::NoRunaway,
                    request.at,
                    format!("{deed}, which makes {why}"),
                );
            }
        }
    }

    /// `None` if the pending pods, a dead instance or the plain surge account for the launch.
    fn excess<'a>(
        &self,
        launch: &'a Launch,
        choice: &Choice,
        since: Duration,
        helped: &[&Wait],
        waiting: &[&Wait],
    ) -> Option<Excess<'a>> {
        let id = &self.cloud.instances.get(&launch.node)?.group;
        let duds = &self.cloud.groups.get(id)?.duds_ended;
        let allowance = duds.iter().filter(|at| **at >= since).count() + self.terms.surge as usize;
        let would_do = |other: &Choice| {
            let mut least = Snapshot::new();
            least.insert(self.at_least(other));
            let mut fits = once_a_class(|pod| other.is_certain && fits_any(pod, &least));
            let mut waits = helped.iter();
            std::ptr::eq(other, choice)
                || (!helped.is_empty() && waits.all(|wait| !wait.has_ties && fits(&wait.alone)))
        };
        let is_awaited = |node: &&String| {
            let instance = self.cloud.instances.get(*node);
            instance.is_some_and(|it| it.usable_at.is_none())
                && !self.pools.swaps.contains_key(*node)
        };
        let (coming, choices): (Vec<_>, Vec<_>) = (launch.coming.iter().filter(is_awaited))
            .filter_map(|node| Some((node, self.choice_of(node).filter(|it| would_do(it))?)))
            .unzip();
        if helped.is_empty() {
            let why = match waiting.first() {
                Some(wait) => format!(
                    "though no pending pod, such as {}, fits it",
                    wait.alone.name()
                ),
                None => "though no pod was pending".into(),
            };
            let suspects = vec![&launch.node];
            return (coming.len().max(1) > allowance).then_some(Excess {
                invariant: Invariant::NoFutileGrowth,
                why,
                suspects,
            });
        }
        let mut may_take = once_a_class(|pod| choices.iter().any(|it| it.may_take(pod)));
        let pods = waiting.iter().filter(|wait| may_take(&wait.alone)).count();
        (coming.len() > pods + allowance && !self.was_blind(since)).then(|| Excess {
            invariant: Invariant::NoRunaway,
            why: format!(
                "which makes {} nodes on their way for {pods} pending pods",
                coming.len()
            ),
            suspects: coming,
        })
    }

    /// Whether it costs less than the nodes from which it could take a pod.
    fn could_replace_dearer(&self, node: &str) -> bool {
        let Some(choice) = self.choice_of(node) else {
            return false;
        };
        let best = snapshot_of([choice.at_best()].into_iter());
        let movable = self.cluster.pods.values().filter(|pod| {
            let has_ties = pod.shape.depends_on_other_pods() || !choice.is_certain;
            pod.is_workload
                && pod.protection.is_none()
                && (has_ties || fits_any(&pod.shape.unbound(), &best))
        });
        let hosts: std::collections::BTreeSet<_> =
            movable.filter_map(|pod| pod.shape.node_name()).collect();
        let prices = hosts
            .into_iter()
            .filter_map(|host| self.cloud.instances.get(host)?.offering.as_ref()?.price);
        choice
            .offering
            .price
            .is_some_and(|price| price < prices.sum::<f64>())
    }

    /// The swaps of a pool that have neither taken a pod nor been followed by a removal.
    fn open_swaps(&self, id: &str) -> usize {
        let open = self.pools.swaps.iter().filter(|(_, is_done)| !**is_done);
        let open = open.filter_map(|(node, _)| self.cloud.instances.get(node));
        open.filter(|it| it.group == id && self.is_young(it) && !it.ran_workload)
            .count()
    }
}

impl Choice {
    /// Whether any core could think that it would take the pod.
    fn may_take(&self, pod: &PodShape) -> bool {
        let best = self.at_best();
        if self.is_certain {
            return fits_any(pod, &snapshot_of([best].into_iter()));
        }
        let mut requests = pod.requests().iter();
        requests.all(|(resource, amount)| amount <= best.allocatable.get(resource))
    }
}
