//! Turning a plan into running jobs.

use std::sync::Arc;

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use tokio::time::{Instant, timeout};

use super::{Done, Term};
use crate::{
    act::{self, Keeper, cloud::Repairing, events::Subject},
    decide::{Edit, Increase, Plan, Removal, Repair},
    observe::{
        census::Census,
        cluster::Store,
        memory::{Condemned, Journal, Outcome, Progress, Removing, Request},
    },
};

impl Term {
    pub(super) fn start(&mut self, plan: Plan, census: &Census, cluster: &Store) {
        if self.context.settings.dry_run {
            return self.log_dry_run(&plan);
        }
        self.note_moves(&plan, cluster, census.now);
        for repair in plan.repairs.into_iter() {
            self.start_repair(repair);
        }
        self.start_increases(plan.increases, cluster, census.now);
        self.start_orders(plan.orders, census, cluster);
        for removal in plan.removals.into_iter() {
            self.start_removal(removal);
        }
        for (node, edit) in plan.edits {
            if let Some(known) = self.memory.nodes.get_mut(node.name()) {
                known.is_being_edited = true;
                known.is_half_removed &= edit != Edit::Release;
            }
            let context = self.context.clone();
            self.jobs.push(Box::pin(async move {
                let outcome = act::node::edit(&context, &node, &edit).await;
                Done::Edited(node, edit, outcome)
            }));
        }
    }

    /// Notes which pods get new nodes and which are drained, to see whether the two take turns.
    fn note_moves(&mut self, plan: &Plan, cluster: &Store, now: Instant) {
        let moves = &mut self.memory.moves;
        let settings = &self.context.settings;
        moves.forget_old(settings, now);
        let increases = plan.increases.iter().flat_map(|increase| &increase.pods);
        let orders = plan.orders.iter().flat_map(|order| &order.pods);
        for pod in (increases.chain(orders)).filter_map(|key| cluster.waiting.get(key)) {
            moves.note_growth(pod, settings, now);
        }
        let doomed = plan.removals.iter().flat_map(|removal| &removal.nodes);
        for (pod, _) in doomed.filter(|it| it.is_alive).flat_map(|it| &it.pods) {
            moves.begin(pod, now);
        }
    }

    fn log_dry_run(&mut self, plan: &Plan) {
        let increases = plan.increases.iter().map(
            |Increase {
                 group, from, count, ..
             }| { format!("would grow {group} from {from} to {}", from + count) },
        );
        let repairs = plan.repairs.iter().map(
            |Repair {
                 group,
                 cancel,
                 delete,
                 replace,
             }| {
                format!(
                    "would cancel {cancel}, delete {} and replace {} dead instances of {group}",
                    delete.len(),
                    replace.len()
                )
            },
        );
        let doomed = plan.removals.iter().flat_map(|removal| &removal.nodes);
        let removals = doomed.map(|doomed| format!("would remove node {}", doomed.node.name()));
        let orders = plan.orders.iter().map(|order| {
            let count = order.count;
            let origin = &order.origin;
            format!(
                "would launch {count} of {} for NodePool {}",
                origin.offering, origin.pool
            )
        });
        let lines: Vec<_> = increases
            .chain(orders)
            .chain(repairs)
            .chain(removals)
            .collect();
        for line in lines
            .iter()
            .filter(|line| !self.published.dry_run_lines.contains(line))
        {
            tracing::info!("dry run: {line}");
        }
        self.published.dry_run_lines = lines;
    }

    fn keeper(&self, id: &str) -> Option<Keeper> {
        match &self.context.catalogue {
            Some(catalogue) => Some(Keeper::Catalogue(catalogue.clone())),
            None => Some(Keeper::Group(self.links.get(id)?.group.clone())),
        }
    }

    /// The journal is written first, so that a successor knows of a write that it cannot see yet.
    /// Growth does not wait long for it, and goes on without it.
    pub(super) fn write_journal_first(&mut self) -> Shared<BoxFuture<'static, ()>> {
        let journal = Journal::of(&self.memory, &self.cloud);
        let map = self.status_map.clone();
        self.published.journal = None;
        let patience = self.context.settings.scan_interval;
        let journaled = async move {
            if let Some(map) = map {
                let _ = timeout(patience, map.write_journal(&journal)).await;
            }
        };
        journaled.boxed().shared()
    }

    fn start_repair(&mut self, repair: Repair) {
        let id = repair.group.clone();
        let (Some(keeper), Some(memory)) = (self.keeper(&id), self.memory.groups.get_mut(&id))
        else {
            return;
        };
        memory.repair = Some(Progress::Running);
        let repairing = Repairing {
            context: self.context.clone(),
            group: keeper,
            is_sent: Arc::default(),
        };
        let doomed = repair.delete.iter().chain(&repair.replace);
        for key in doomed.filter_map(|(_, instance)| Condemned::key(instance)) {
            memory.condemned.entry(key).or_insert_with(|| Condemned {
                is_sent: repairing.is_sent.clone(),
                shown_by: None,
                drained: None,
            });
        }
        let journaled = self.write_journal_first();
        self.jobs.push(Box::pin(async move {
            journaled.await;
            Done::Repaired(id, repairing.run(repair).await)
        }));
    }

    fn start_increases(&mut self, mut increases: Vec<Increase>, cluster: &Store, now: Instant) {
        increases.retain(|increase| self.links.contains_key(&increase.group));
        if increases.is_empty() {
            return;
        }
        for increase in &increases {
            self.memory.note_order(&increase.group);
            let memory = self
                .memory
                .groups
                .entry(increase.group.clone())
                .or_default();
            memory.request = Some(Request {
                target: increase.from + increase.count,
                outcome: Outcome::Awaited,
                since: now,
            });
        }
        let journaled = self.write_journal_first();
        for increase in increases {
            let context = self.context.clone();
            let journaled = journaled.clone();
            let group = self.links[&increase.group].group.clone();
            let pods = increase
                .pods
                .iter()
                .filter_map(|key| cluster.pod(key).cloned())
                .collect();
            // A provider may hold a write back for minutes, while its group is busy.
            let mirror = self.mirror.clone();
            let keys = Arc::new(increase.pods.clone());
            let scan = context.settings.scan_interval;
            let is_still_wanted = move || {
                now.elapsed() <= scan || {
                    let cluster = mirror.store();
                    let mut pods = keys.iter().map(|key| cluster.pod(key));
                    pods.all(|pod| pod.is_some_and(|it| it.shape.node_name().is_none()))
                }
            };
            self.jobs.push(Box::pin(async move {
                journaled.await;
                let outcome =
                    act::cloud::increase(&context, group, &increase, is_still_wanted).await;
                Done::Increased(increase, pods, outcome)
            }));
        }
    }

    fn start_removal(&mut self, removal: Removal) {
        let Some(keeper) = self.keeper(&removal.group) else {
            return;
        };
        self.record_condemned(&removal);
        for doomed in &removal.nodes {
            let name = doomed.node.name();
            let removing = Removing {
                group: removal.group.clone(),
                drains: removal.drains(),
                lowers_target: removal.lowers_target,
                progress: Progress::Running,
            };
            self.memory.removals.insert(name.clone(), removing);
            if let Some(known) = self.memory.nodes.get_mut(name) {
                known.is_half_removed = false;
                known.end_shown_by = None;
            }
            let (reason, message) = match doomed.pods.len() {
                0 => (
                    "ScaleDownEmpty",
                    format!(
                        "Scale-down: removing empty node {name} of {}",
                        removal.group
                    ),
                ),
                pods => (
                    "ScaleDown",
                    format!(
                        "Scale-down: removing node {name} of {}, pods to reschedule: {pods}",
                        removal.group
                    ),
                ),
            };
            self.events
                .normal(Subject::status(&self.context.settings), reason, message);
        }
        let context = self.context.clone();
        let events = self.events.clone();
        self.jobs.push(Box::pin(async move {
            let outcomes = act::removal::remove(&context, &events, &keeper, &removal).await;
            Done::Removed(removal, outcomes)
        }));
    }
}
