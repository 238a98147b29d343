//! Taking in how each job ended.

use std::{sync::Arc, time::Duration};

use metrics::counter;
use nodelab_provider_api::{Applied, Condition, Error, ErrorKind, Launch, LaunchRequest};
use tokio::time::Instant;

use super::{Question, Term};
use crate::{
    act::{cloud::Repaired, events::Subject, removal::Kept},
    decide::{Edit, Increase, Removal},
    observe::{
        cloud::{GroupId, Offer, Reading},
        cluster::{NodeRecord, PodRecord},
        memory::{NodeMemory, Outcome, Pause, Progress, Request},
    },
};

pub(super) enum Done {
    Read {
        id: GroupId,
        writes: u64,
        at_rest_at: Option<Instant>,
        reading: Result<Reading, Error>,
    },
    Offered(GroupId, Box<Offer>),
    Increased(Increase, Vec<Arc<PodRecord>>, Result<(), Error>),
    Launched(LaunchRequest, Vec<Arc<PodRecord>>, Result<Launch, Error>),
    Repaired(GroupId, Repaired),
    Removed(Removal, Vec<Result<(), Kept>>),
    Edited(Arc<NodeRecord>, Edit, kube::Result<()>),
    Published {
        succeeded: bool,
    },
}

impl Term {
    pub(super) fn absorb(&mut self, done: Done) {
        let now = Instant::now();
        match done {
            Done::Read {
                id,
                writes,
                at_rest_at,
                reading,
            } => {
                if let Some(link) = self.links.get_mut(&id) {
                    link.is_reading = false;
                    self.cloud.take_reading(&id, reading, link.writes == writes);
                }
                if let Some(group) = self.cloud.groups.get_mut(&id).filter(|it| it.is_current) {
                    group.at_rest_at = at_rest_at.or(group.at_rest_at);
                }
                self.awaited.remove(&(id, Question::Reading));
            }
            Done::Offered(id, offer) => {
                if let Some(link) = self.links.get_mut(&id) {
                    link.is_quoting = false;
                    self.cloud
                        .take_offer(&id, *offer, &self.context.settings.taints);
                }
                self.awaited.remove(&(id, Question::Offer));
            }
            Done::Increased(increase, pods, outcome) => {
                self.increased(&increase, &pods, outcome, now)
            }
            Done::Launched(request, pods, outcome) => self.launched(&request, &pods, outcome, now),
            Done::Repaired(id, repaired) => self.repaired(&id, repaired, now),
            Done::Removed(removal, outcomes) => self.removed(&removal, outcomes, now),
            Done::Edited(node, edit, outcome) => self.edited(&node, edit, outcome),
            Done::Published { succeeded } => self.published.ended(succeeded),
        }
    }

    /// Records a write to the group. Any reading from before this moment may not show the write.
    fn wrote_to(&mut self, id: &str) {
        self.calm_at = None;
        if let Some(link) = self.links.get_mut(id) {
            link.writes += 1;
        }
        if let Some(group) = self.cloud.groups.get_mut(id) {
            group.is_current = false;
            group.was_written = true;
        }
    }

    fn increased(
        &mut self,
        increase: &Increase,
        pods: &[Arc<PodRecord>],
        outcome: Result<(), Error>,
        now: Instant,
    ) {
        let Increase {
            group: id,
            from,
            count,
            ..
        } = increase;
        self.wrote_to(id);
        let settings = &self.context.settings;
        let target = from + count;
        let Some(memory) = self.memory.groups.get_mut(id) else {
            return;
        };
        let applied = outcome
            .as_ref()
            .map_or_else(Error::applied, |()| Applied::Yes);
        memory.request = match applied {
            Applied::Yes => Some(Request {
                target,
                outcome: Outcome::Accepted,
                since: now,
            }),
            Applied::Unknown => Some(Request {
                target,
                outcome: Outcome::Unknown,
                since: now,
            }),
            Applied::No => None,
        };
        if applied != Applied::No {
            memory.grown_at = Some(now);
            memory.knows_of_undone_increase = false;
            if increase.is_trial {
                memory.learning.begin_trial(now);
            }
        }

        // The plan is out of date, which is not a failure.
        if let Err(error) = &outcome
            && Condition::was_unmet(error)
        {
            return tracing::info!(
                group = &**id,
                why = error.message(),
                "an increase is dropped"
            );
        }
        let failure = if applied == Applied::Yes {
            None
        } else {
            outcome.err()
        };
        let Some(error) = failure else {
            memory.growth_pause = Pause::default();
            counter!("cluster_autoscaler_scaled_up_nodes_total").increment((*count).into());
            let message = format!("Scale-up: group {id} size set to {target} instead of {from}");
            self.events
                .normal(Subject::status(settings), "ScaledUpGroup", message);
            for pod in pods {
                let message = format!("pod triggered scale-up: [{{{id} {from}->{target}}}]");
                self.events
                    .normal(Subject::pod(pod), "TriggeredScaleUp", message);
            }
            return;
        };
        if applied == Applied::Unknown {
            memory
                .growth_pause
                .strike(&error, settings.benefit_of_doubt(), settings, now);
        } else if error.kind().is_transient()
            || matches!(
                error.kind(),
                ErrorKind::OutOfBounds | ErrorKind::Unauthenticated
            )
        {
            memory
                .growth_pause
                .strike(&error, Duration::ZERO, settings, now);
        } else {
            memory.backoff.fail((&error).into(), &settings.backoff, now);
        }
        counter!("cluster_autoscaler_failed_scale_ups_total", "reason" => error.kind().as_str())
            .increment(1);
        self.events.warning(
            Subject::status(settings),
            "FailedToScaleUpGroup",
            format!("Scale-up failed for group {id}: {error}"),
        );
    }

    fn repaired(&mut self, id: &str, repaired: Repaired, now: Instant) {
        self.wrote_to(id);
        let settings = &self.context.settings;
        let Some(memory) = self.memory.groups.get_mut(id) else {
            return;
        };
        memory.repair = Some(Progress::Ended);
        memory.condemned.retain(|key, condemned| {
            let Some((_, applied)) = repaired.sent.iter().rfind(|(sent, _)| sent == key) else {
                return condemned.shown_by.is_some() || condemned.drained.is_some();
            };
            let doubt = match applied {
                Applied::Unknown => settings.benefit_of_doubt(),
                _ => Duration::ZERO,
            };
            condemned.is_sent = Arc::new(true.into());
            condemned.shown_by = condemned.shown_by.max(Some(now + doubt));
            true
        });
        for instance in &repaired.reprieved {
            memory.nodeless.remove(instance);
        }
        if repaired.has_relaunched {
            memory.relaunched_at = Some(now);
        }
        if repaired.removed > 0 {
            counter!("cluster_autoscaler_old_unregistered_nodes_removed_count")
                .increment(repaired.removed.into());
            let message = format!(
                "Removed {} failed or unregistered instances of group {id}",
                repaired.removed
            );
            self.events
                .normal(Subject::status(settings), "DeleteUnregistered", message);
        }
        let Some(error) = repaired.error else {
            memory.repair_pause = Pause::default();
            return;
        };
        memory
            .repair_pause
            .strike(&error, Duration::ZERO, settings, now);
        let message =
            format!("Failed to remove failed or unregistered instances of group {id}: {error}");
        self.events.warning(
            Subject::status(settings),
            "DeleteUnregisteredFailed",
            message,
        );
    }

    fn removed(&mut self, removal: &Removal, outcomes: Vec<Result<(), Kept>>, now: Instant) {
        self.wrote_to(&removal.group);
        for (pod, _) in removal.nodes.iter().flat_map(|doomed| &doomed.pods) {
            self.memory.moves.end(pod, now);
        }
        let Some(memory) = self.memory.groups.get_mut(&removal.group) else {
            return;
        };
        for (doomed, outcome) in removal.nodes.iter().zip(outcomes) {
            let node = &doomed.node;
            if let Some(removing) = self.memory.removals.get_mut(node.name()) {
                removing.progress = Progress::Ended;
            }
            let doubt = match &outcome {
                Ok(()) => Some(Duration::ZERO),
                Err(Kept::Cloud(error)) if error.applied() == Applied::Unknown => {
                    Some(self.context.settings.benefit_of_doubt())
                }
                Err(_) => None,
            };
            memory.condemned.retain(|_, condemned| {
                if condemned.drained.as_deref() != Some(&*node.uid) {
                    return true;
                }
                condemned.shown_by = doubt.map(|doubt| now + doubt);
                doubt.is_some()
            });
            let known = self.memory.nodes.get_mut(node.name());
            let Err(kept) = outcome else {
                memory.shrunk_at = Some(now);
                // A replacement may come back under the same name, even as the same Node.
                if let Some(known) = known {
                    if !removal.lowers_target {
                        *known = NodeMemory::newborn(&node.uid, now);
                    }
                    known.end_shown_by = Some(now);
                    known.host = None;
                }
                memory.nodeless.remove(&doomed.instance);
                let reason = match (doomed.is_alive, doomed.pods.is_empty()) {
                    (false, _) => "unready",
                    (true, true) => "empty",
                    (true, false) => "underutilized",
                };
                counter!("cluster_autoscaler_scaled_down_nodes_total", "reason" => reason)
                    .increment(1);
                self.events.normal(
                    Subject::node(node),
                    "ScaleDown",
                    format!("removed from group {}", removal.group),
                );
                continue;
            };
            if !matches!(kept, Kept::Changed(_)) {
                memory.shrink_failed_at = Some(now);
            }
            // A cloud that refuses says nothing against the node being unneeded.
            if !matches!(kept, Kept::Cloud(_))
                && let Some(known) = known
            {
                known.unneeded_since = None;
                if !doomed.pods.is_empty() && !matches!(kept, Kept::Cluster(_)) {
                    (known.failed_drains).strike(Duration::ZERO, &self.context.settings, now);
                }
            }
            self.events.warning(
                Subject::node(node),
                "ScaleDownFailed",
                format!("the node stays: {kept}"),
            );
        }
    }

    fn edited(&mut self, node: &NodeRecord, edit: Edit, outcome: kube::Result<()>) {
        self.calm_at = None;
        if let Some(known) = self.memory.nodes.get_mut(node.name()) {
            known.is_being_edited = false;
        }
        match outcome {
            Ok(()) if edit == Edit::Release => {
                let message = "marking the node as schedulable".to_owned();
                self.events
                    .normal(Subject::node(node), "ClusterAutoscalerCleanup", message);
            }
            Ok(()) => {}
            Err(error) => {
                tracing::warn!(node = &**node.name(), %error, "cannot change the node")
            }
        }
    }
}
