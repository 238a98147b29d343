//! What the observations add up to, and the deeds of the core among them. Facts hold no verdict.

mod cloud;
mod limits;
mod marks;
pub mod names;
mod nodes;
mod obstacles;
mod periods;
mod pods;
mod requests;
mod retirement;
mod room;
mod rules;
mod supply;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

pub use cloud::{Cloud, Group, Instance};
pub(crate) use cloud::{Ended, Write};
pub(crate) use limits::{Count, Machines};
pub use marks::Marks;
use nodelab_scheduling::{PodShape, Selector, Volumes};
pub use nodes::Node;
use periods::Periods;
pub use pods::{Pod, Pods};
pub(crate) use room::{cached_by_class, fits_any, snapshot_of};
pub(crate) use rules::{Model, Rules};
pub(crate) use supply::{Coming, Supply};

use crate::{
    deed::Deed,
    stream::{CoreSetup, Event, Hindrance},
};

/// All that is known of a run.
#[derive(Default)]
pub struct Facts {
    /// The timers, limits and allowances that the core is judged by.
    pub terms: CoreSetup,
    /// The time of the latest observation.
    pub now: Duration,
    /// Groups, pools and instances.
    pub cloud: Cloud,
    /// The Nodes, by name. A deleted Node stays until another takes its name.
    pub nodes: BTreeMap<String, Node>,
    /// Every pod that there has been.
    pub pods: Pods,
    /// What the core has put on Nodes.
    pub marks: Marks,
    /// The disruption budgets, by uid.
    pub(crate) budgets: BTreeMap<String, Budget>,
    /// The pod of each DaemonSet, by uid.
    pub(crate) daemons: BTreeMap<String, PodShape>,
    pub(crate) volumes: Volumes,
    pub(crate) slow_cloud: Periods,
    pub(crate) stale_cloud: Periods,
    pub(crate) stale_cluster: Periods,
    pub(crate) term: Term,
    /// The replicas that have been killed or have stopped.
    pub(crate) stopped: BTreeSet<String>,
    /// Counts the steps, faults and changes of demand, after any of which a core may start anew.
    pub(crate) disturbances: u64,
}

pub(crate) struct Budget {
    pub(crate) name: String,
    pub(crate) namespace: String,
    pub(crate) selector: Selector,
    pub(crate) desired_healthy: usize,
}

/// One holder's time with the Lease. Without a Lease the whole run is one term.
#[derive(Default)]
pub(crate) struct Term {
    pub(crate) number: u64,
    pub(crate) is_held: bool,
    /// If the harness holds it, the time by which the last leader must have noticed.
    pub(crate) lost_by: Option<Duration>,
}

impl Facts {
    pub(crate) fn new(terms: CoreSetup) -> Self {
        Self {
            terms,
            ..Self::default()
        }
    }

    /// Records an event, and returns the deeds of the core that it shows.
    pub(crate) fn take(&mut self, event: &Event) -> Vec<Deed> {
        match event {
            Event::Call(call) => return self.take_call(call),
            Event::Target(target) => return self.take_target(target),
            Event::Instance(instance) => return self.take_instance(instance),
            Event::Setting(setting) => return self.take_setting(setting),
            Event::Request(request) => return self.take_request(request),
            Event::Pod { seen, stops_in } => return self.take_pod(seen, *stops_in),
            Event::OutOfTime {} => return vec![Deed::OutOfTime],
            Event::Lease {
                holder,
                is_usurped,
                had_left,
                lasts,
            } => {
                let is_taken = self.term.is_held && holder.is_some() && !is_usurped;
                self.term = Term {
                    number: self.term.number + 1,
                    is_held: holder.is_some(),
                    lost_by: is_usurped.then(|| self.now + *lasts + self.terms.lag()),
                };
                if is_taken {
                    return vec![Deed::Takeover(*had_left)];
                }
            }
            Event::Group(group) => self.take_group(group),
            Event::Offer(offer) => self.cloud.offers.push((**offer).clone()),
            Event::NodePool { id, name, spec } => self.take_node_pool(id, name, spec.as_deref()),
            Event::Race(race) => self.cloud.take_race(race),
            Event::LaunchFailed { group } => self.cloud.take_failure(group, self.now),
            Event::Notice { node, is_advice } => self.cloud.take_notice(node, *is_advice),
            Event::NodeClass { name } => self.take_node_class(name),
            Event::Node(seen) => self.take_node(seen),
            Event::Budget(seen) => self.take_budget(seen),
            Event::DaemonSet(seen) => self.take_daemon_set(seen),
            Event::Claim(seen) => self.volumes.add_claim(&seen.object),
            Event::Volume(seen) => self.volumes.add_volume(&seen.object),
            Event::Class(seen) => self.volumes.add_class(&seen.object),
            Event::AttachLimits(seen) => self.volumes.add_limits(&seen.object),
            Event::Strike { hinders, lasts } => self.take_strike(*hinders, *lasts),
            Event::Step {} => self.disturbances += 1,
            Event::Stopped { caller } => {
                self.stopped.insert(caller.clone());
            }
            Event::Stall { .. }
            | Event::Finding(_)
            | Event::Note(_)
            | Event::Tick {}
            | Event::End {} => {}
        }
        Vec::new()
    }

    fn take_strike(&mut self, hinders: Option<Hindrance>, lasts: Duration) {
        self.disturbances += 1;
        let now = self.now;
        match hinders {
            Some(Hindrance::SlowCloud) => self.slow_cloud.add(now, now + lasts),
            Some(Hindrance::StaleCloud) => self.stale_cloud.add(now.saturating_sub(lasts), now),
            Some(Hindrance::Cluster) => self.stale_cluster.add(now, now + lasts),
            None => {}
        }
    }
}
