//! Binds pending pods: highest priority first, then oldest, each to the emptiest node that fits,
//! or to the one with the best score if a soft rule bears on it.
//!
//! Pods that are alike wait in one queue, which remembers the nodes that may still take them. A
//! queue with none left sleeps until some node has changed for the better, and then looks at only
//! those nodes.

mod explain;
mod preempt;
mod queue;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use nodelab_scheduling::{
    NodeShape, NodeState, PodClass, PodClasses, PodShape, Prepared, Scoring, Snapshot,
};
use serde_json::Value;

use self::queue::{Improvements, Queue};
use super::{Agenda, Task, volumes};
use crate::embedded::failure::Result;
use crate::embedded::json::Json;
use crate::embedded::store::{Change, Key, Kind, Object, Store};

pub(super) const NODE_TERMS: &str =
    "spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

/// How many empty queues keep their ranking, for pods that arrive one at a time.
const IDLE_QUEUES: usize = 32;

/// The one node that a pod's affinity names, as a DaemonSet's pods do.
pub(super) fn pinned_node(pod: &Value) -> Option<Arc<str>> {
    let [term] = pod.items(NODE_TERMS) else {
        return None;
    };
    let field = term
        .items("matchFields")
        .first()
        .filter(|field| field["operator"] == "In")?;
    match field.items("values") {
        [name] => name.as_str().map(Arc::from),
        _ => None,
    }
}

type QueueId = u64;

#[derive(Default)]
pub(super) struct Scheduler {
    cluster: Snapshot,
    classes: PodClasses,
    improvements: Improvements,
    queues: BTreeMap<QueueId, Queue>,
    by_class: HashMap<PodClass, QueueId>,
    waiting: HashMap<Key, QueueId>,
    /// Queues to try, by priority and the age of their first pod.
    awake: BTreeSet<(Reverse<i32>, u64, QueueId)>,
    asleep: BTreeSet<QueueId>,
    /// The sleeping queues that depend on other pods, so that any placement could help them.
    pod_dependent: BTreeSet<QueueId>,
    idle: VecDeque<QueueId>,
    /// The predicates for the queue that was served last, and its scoring if it needs any.
    prepared: Option<(QueueId, Prepared, Option<Scoring>)>,
    /// For each class of placed pods that affects the scores of others: one such pod, and their
    /// number.
    weighing: HashMap<PodClass, (PodShape, usize)>,
    /// Nodes being cleared for a queue, which pods of lower priority must leave alone.
    reserved: BTreeMap<Arc<str>, (QueueId, i32)>,
    /// No placed pod has had a lower priority.
    lowest_priority: Option<i32>,
}

impl Scheduler {
    pub(super) fn snapshot(&self) -> &Snapshot {
        &self.cluster
    }

    pub(super) fn observe(&mut self, store: &Store, change: &Change, agenda: &mut Agenda) {
        match change.kind {
            Kind::POD
                if change.alters(|pod| {
                    (
                        &pod.node,
                        pod.generation,
                        &pod.labels,
                        pod.phase.is_finished(),
                    )
                }) =>
            {
                self.observe_pod(change)
            }
            Kind::NODE => self.observe_node(store, change),
            Kind::CSI_NODE => self.observe_limits(change),
            Kind::NAMESPACE | Kind::CLAIM | Kind::VOLUME | Kind::STORAGE_CLASS => {
                self.observe_namespace_or_storage(change)
            }
            _ => return,
        }
        if !self.awake.is_empty() {
            agenda.add(Task::Schedule);
        }
    }

    fn observe_pod(&mut self, change: &Change) {
        let pod = &change.object;
        let known = change
            .before
            .as_ref()
            .and_then(|before| self.dequeue(before));
        let known = if change.alters(|pod| (pod.generation, &pod.labels)) {
            None
        } else {
            known
        };
        if let Some(node) = &pod.node
            && let Some(gone) = self
                .cluster
                .remove_pod(&pod.key.namespace, &pod.key.name, node)
        {
            self.improve(node);
            self.note_departure(gone.has_anti_affinity());
            self.forget_weight(&gone);
        }
        if change.deleted || pod.phase.is_finished() {
            return;
        }
        match &pod.node {
            Some(node) => self.place(pod, known, node),
            None if !pod.deleting => self.enqueue(pod),
            None => {}
        }
    }

    fn observe_node(&mut self, store: &Store, change: &Change) {
        let name = &change.object.key.name;
        // With other labels, a node's pods count in other zones.
        if change.alters(|node| &node.labels)
            && let Some(node) = self.cluster.node(name)
        {
            self.note_departure(node.pods().iter().any(PodShape::has_anti_affinity));
        }
        let Some(node) = change.after().and_then(|node| node.decode()) else {
            if let Some(gone) = self.cluster.remove_node(name) {
                for pod in gone.pods().iter() {
                    self.forget_weight(pod);
                }
            }
            self.improvements.forget(name);
            return;
        };
        let shape = NodeShape::from_node(&node);
        let is_new = match self.cluster.node(name) {
            Some(known) if *known.shape() == shape => return,
            known => known.is_none(),
        };
        self.prepared = None;
        self.cluster.add_node(shape);
        for pod in store
            .pods_on(name)
            .filter(|pod| is_new && !pod.phase.is_finished())
        {
            self.place(pod, None, name);
        }
        self.improve(name);
    }

    fn forget_weight(&mut self, pod: &PodShape) {
        if let Some((_, count)) = self.weighing.get_mut(pod.class()) {
            *count -= 1;
            if *count == 0 {
                self.weighing.remove(pod.class());
            }
        }
    }

    fn observe_limits(&mut self, change: &Change) {
        self.prepared = None;
        let name = &change.object.key.name;
        let volumes = self.cluster.volumes_mut();
        match change.after().and_then(|node| node.decode()) {
            Some(node) => volumes.add_limits(&node),
            None => volumes.remove_limits(name),
        }
        if self.cluster.node(name).is_some() {
            self.improve(name);
        }
    }

    fn observe_namespace_or_storage(&mut self, change: &Change) {
        // `prepared` shares the volumes, which would be copied if it still held them when they
        // change.
        self.prepared = None;
        let object = &change.object;
        let Key { namespace, name } = &change.object.key;
        let volumes = self.cluster.volumes_mut();
        match (change.kind, change.deleted) {
            (Kind::CLAIM, true) => volumes.remove_claim(namespace, name),
            (Kind::CLAIM, false) => volumes.add_claim(&object.decode().unwrap_or_default()),
            (Kind::VOLUME, true) => volumes.remove_volume(name),
            (Kind::VOLUME, false) => volumes.add_volume(&object.decode().unwrap_or_default()),
            (Kind::STORAGE_CLASS, true) => volumes.remove_class(name),
            (Kind::STORAGE_CLASS, false) => volumes.add_class(&object.decode().unwrap_or_default()),
            (_, true) => self.cluster.remove_namespace(name),
            (_, false) => {
                let labels = object
                    .labels
                    .iter()
                    .map(|(key, value)| (key.to_string(), value.to_string()));
                self.cluster.set_namespace(name, labels.collect());
            }
        }
        self.reconsider_everything();
    }

    fn place(&mut self, pod: &Object, known: Option<PodShape>, node: &str) {
        let shape = known.unwrap_or_else(|| {
            self.classes
                .share(PodShape::from_pod(&pod.decode().unwrap_or_default()))
        });
        self.lowest_priority = Some(
            self.lowest_priority
                .unwrap_or(i32::MAX)
                .min(shape.priority()),
        );
        if let Some(node) = self.cluster.node(node) {
            if let Some((_, prepared, scoring)) = &mut self.prepared {
                prepared.observe_pod(&shape, node.shape());
                if let Some(scoring) = scoring {
                    scoring.observe_pod(&shape, node.shape());
                }
            }
            if shape.weighs_on_other_pods() {
                let (_, count) = self
                    .weighing
                    .entry(shape.class().clone())
                    .or_insert((shape.clone(), 0));
                *count += 1;
            }
        }
        self.wake_those_affected_by(&shape);
        self.cluster.add_pod(shape, node);
    }

    fn enqueue(&mut self, object: &Object) {
        let pod: Pod = object.decode().unwrap_or_default();
        let ours = |spec: &&k8s_openapi::api::core::v1::PodSpec| {
            spec.scheduler_name.as_deref() == Some("default-scheduler")
                && spec.scheduling_gates.is_none()
        };
        let Some(spec) = pod.spec.as_ref().filter(ours) else {
            return;
        };
        let shape = self.classes.share(PodShape::from_pod(&pod));
        let id = *self
            .by_class
            .entry(shape.class().clone())
            .or_insert(object.revision);
        let queue = self.queues.entry(id).or_insert_with(|| {
            let pinned = spec
                .affinity
                .as_ref()
                .and_then(|_| pinned_node(&object.value()));
            Queue::new(
                shape,
                pinned,
                spec.preemption_policy.as_deref() != Some("Never"),
            )
        });
        queue.pods.insert(object.born, object.key.clone());
        queue.unexplained.insert(object.born);
        self.waiting.insert(object.key.clone(), id);
        self.wake(id);
    }

    /// Takes a pod out of its queue, and returns its shape.
    fn dequeue(&mut self, pod: &Object) -> Option<PodShape> {
        let id = self.waiting.remove(&pod.key)?;
        let queue = self.queues.get_mut(&id)?;
        queue.pods.remove(&pod.born);
        queue.unexplained.remove(&pod.born);
        let shape = queue.shape.named(&pod.key.name);
        if queue.pods.is_empty() {
            self.retire(id);
        }
        Some(shape)
    }

    fn retire(&mut self, id: QueueId) {
        self.asleep.remove(&id);
        self.pod_dependent.remove(&id);
        self.reserve(id, 0, BTreeSet::new());
        self.idle.retain(|other| *other != id);
        self.idle.push_back(id);
        if self.idle.len() > IDLE_QUEUES
            && let Some(oldest) = self.idle.pop_front()
            && self
                .queues
                .get(&oldest)
                .is_some_and(|queue| queue.pods.is_empty())
            && let Some(queue) = self.queues.remove(&oldest)
        {
            self.by_class.remove(queue.shape.class());
        }
    }

    fn wake(&mut self, id: QueueId) {
        self.asleep.remove(&id);
        if let Some(queue) = self.queues.get(&id)
            && let Some((born, _)) = queue.pods.first_key_value()
        {
            self.awake
                .insert((Reverse(queue.shape.priority()), *born, id));
        }
    }

    /// Wakes the queues that a newly placed pod may help, and those that may now have to preempt elsewhere.
    fn wake_those_affected_by(&mut self, placed: &PodShape) {
        let is_affected = |id: &QueueId| {
            self.queues.get(id).is_none_or(|queue| {
                queue.may_preempt(self.lowest_priority)
                    || self.cluster.is_affected(&queue.shape, placed)
            })
        };
        let affected: Vec<_> = self.pod_dependent.extract_if(.., is_affected).collect();
        for id in affected {
            self.wake(id);
        }
    }

    fn wake_all(&mut self) {
        for id in std::mem::take(&mut self.asleep).into_iter() {
            self.wake(id);
        }
    }

    fn improve(&mut self, node: &Arc<str>) {
        self.improvements.record(node);
        self.wake_all();
    }

    /// Pods have left a zone. If they had anti-affinity, any pod may now fit any node there.
    fn note_departure(&mut self, repelling: bool) {
        self.prepared = None;
        self.improvements.record_departure();
        if repelling {
            self.improvements.record_all();
        }
        self.wake_all();
    }

    fn reconsider_everything(&mut self) {
        self.prepared = None;
        self.improvements.record_all();
        self.wake_all();
    }

    /// Makes `nodes` the ones that are kept for a queue.
    fn reserve(&mut self, id: QueueId, priority: i32, nodes: BTreeSet<Arc<str>>) {
        let released = self.reserved.extract_if(.., |node, (holder, _)| {
            *holder == id && !nodes.contains(node)
        });
        for (node, _) in released.collect::<Vec<_>>() {
            self.improve(&node);
        }
        self.reserved
            .extend(nodes.into_iter().map(|node| (node, (id, priority))));
    }

    /// Binds one pod, or finds that one queue is stuck.
    pub(super) fn step(&mut self, store: &mut Store, agenda: &mut Agenda) -> Result<()> {
        let Some((Reverse(priority), _, id)) = self.awake.pop_first() else {
            return Ok(());
        };
        agenda.add(Task::Schedule);
        let Some(queue) = self.queues.get_mut(&id) else {
            return Ok(());
        };
        let Some(first) = queue.pods.values().next().cloned() else {
            return Ok(());
        };
        self.prepared.take_if(|(served, ..)| *served != id);
        let (_, prepared, scoring) = self
            .prepared
            .get_or_insert_with(|| (id, self.cluster.prepare(&queue.shape), None));
        let weighing = self.weighing.values().map(|(pod, _)| pod);
        if scoring.is_none() && Scoring::has_soft_rules(&queue.shape, weighing, &self.cluster) {
            *scoring = Some(Scoring::new(&queue.shape, &self.cluster));
        }
        let open = |node: &NodeState| {
            self.reserved
                .get(node.name())
                .is_none_or(|(_, holder)| *holder <= priority)
        };
        let admits = |node: &NodeState| prepared.admits(node) && open(node);
        let best = queue.best_node(&self.cluster, &self.improvements, admits);
        let best = match scoring {
            Some(scoring) if best.is_some() => queue.best_scoring(&self.cluster, scoring, admits),
            _ => best.and_then(|name| self.cluster.node(&name)),
        };
        if let Some(node) = best {
            self.awake.extend(
                queue
                    .pods
                    .keys()
                    .nth(1)
                    .map(|born| (Reverse(priority), *born, id)),
            );
            volumes::settle_claims(store, &queue.shape, node.shape(), self.cluster.volumes())?;
            store.bind(&first, node.name())?;
            return explain::announce_binding(store, &first, node.name());
        }

        self.asleep.insert(id);
        if queue.shape.depends_on_other_pods() {
            self.pod_dependent.insert(id);
        }
        explain::mark_unschedulable(store, queue, &self.cluster, prepared)?;
        if queue.may_preempt(self.lowest_priority) {
            let unclaimed = |node: &&NodeState| {
                self.reserved
                    .get(node.name())
                    .is_none_or(|(holder, held)| *holder == id || *held < priority)
            };
            let nodes = preempt::make_room(
                store,
                queue,
                queue.nodes(&self.cluster).filter(unclaimed),
                prepared,
            )?;
            self.reserve(id, priority, nodes);
        }
        Ok(())
    }
}
