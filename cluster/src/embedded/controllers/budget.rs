//! Keeps the status of each PodDisruptionBudget, from counts that follow every pod change.

use std::collections::BTreeMap;

use serde_json::Value;

use super::template::workload_kind;
use super::{Agenda, Task};
use crate::embedded::failure::Result;
use crate::embedded::json::{Json, share};

use crate::embedded::store::{Change, Key, Kind, Object, Selector, Store};

#[derive(Default)]
struct Counts {
    selector: Option<Selector>,
    pods: i64,
    healthy: i64,
    /// Pods by the kind and name of their controller.
    controllers: BTreeMap<(Box<str>, Box<str>), i64>,
}

impl Counts {
    /// Adds or subtracts a pod, and says whether the budget covers it.
    fn count(&mut self, pod: Option<&Object>, step: i64) -> bool {
        let Some(pod) = pod.filter(|pod| {
            self.selector
                .as_ref()
                .is_some_and(|selector| selector.selects(pod))
        }) else {
            return false;
        };
        self.pods += step;
        self.healthy += step * i64::from(pod.ready && !pod.deleting);
        if let Some(owner) = pod.controller() {
            let controller = (owner.kind.clone(), owner.name.clone());
            let count = self.controllers.remove(&controller).unwrap_or(0) + step;
            if count != 0 {
                self.controllers.insert(controller, count);
            }
        }
        true
    }

    /// Returns whether a workload of this name controls the pods, itself or through a ReplicaSet.
    fn is_scaled_by(&self, store: &Store, workload: &Key) -> bool {
        self.controllers.keys().any(|(_, name)| {
            let set = store.get(Kind::REPLICA_SET, &workload.sibling(name));
            let owner = set.as_ref().and_then(|set| set.controller());
            **name == *workload.name || owner.is_some_and(|owner| *owner.name == *workload.name)
        })
    }

    /// The replicas that the pods' controllers want; none if one of them has no such figure.
    fn scale(&self, store: &Store, budget: &Key) -> Option<i64> {
        let mut replicas = BTreeMap::new();
        for (kind, name) in self.controllers.keys() {
            let kind = workload_kind(kind)?;
            let mut owner = store.get(kind, &budget.sibling(name))?;
            if let Some(deployment) = owner
                .controller()
                .filter(|owner| &*owner.kind == "Deployment")
            {
                owner = store.get(Kind::DEPLOYMENT, &budget.sibling(&deployment.name))?;
            }
            replicas.insert(
                owner.uid.clone(),
                owner.value().at("spec.replicas").as_i64()?,
            );
        }
        Some(replicas.values().sum())
    }

    /// The expected and the desired number of healthy pods.
    fn targets(&self, store: &Store, key: &Key, spec: &Value) -> Option<(i64, i64)> {
        let least = &spec["minAvailable"];
        let most_down = &spec["maxUnavailable"];
        if let Some(least) = least.as_i64() {
            return Some((self.pods, least));
        }
        let expected = self.scale(store, key)?;
        Some(
            match (
                share(most_down, expected, true),
                share(least, expected, true),
            ) {
                (Some(down), _) => (expected, (expected - down).max(0)),
                (None, Some(least)) => (expected, least),
                (None, None) => (0, 0),
            },
        )
    }
}

/// The counts of each budget. A change to a budget's spec removes its entry, and the next sync
/// rebuilds it.
#[derive(Default)]
pub(super) struct Budgets(BTreeMap<Key, Counts>);

impl Budgets {
    pub(super) fn observe(&mut self, store: &Store, change: &Change, agenda: &mut Agenda) {
        let key = &change.object.key;
        let (rescaled, recounted) = match change.kind {
            Kind::BUDGET => {
                if change.alters(|budget| budget.generation) {
                    self.0.remove(key);
                }
                return agenda.add(Task::Budget(key.clone()));
            }
            Kind::DEPLOYMENT | Kind::REPLICA_SET | Kind::STATEFUL_SET => {
                (change.alters(|set| set.generation), false)
            }
            Kind::POD => (
                false,
                change.alters(|pod| (pod.ready, pod.deleting, &pod.labels, &pod.owners)),
            ),
            _ => return,
        };
        if !rescaled && !recounted {
            return;
        }
        let nearby = self
            .0
            .range_mut(key.sibling("")..)
            .take_while(|(budget, _)| budget.namespace == key.namespace);
        for (budget, counts) in nearby {
            let is_affected = if rescaled {
                counts.is_scaled_by(store, key)
            } else {
                let covered_before = counts.count(change.before.as_deref(), -1);
                let covers_now = counts.count(change.after().map(|pod| &**pod), 1);
                covered_before || covers_now
            };
            if is_affected {
                agenda.add(Task::Budget(budget.clone()));
            }
        }
    }

    pub(super) fn sync(&mut self, store: &mut Store, key: &Key) -> Result<()> {
        let Some(object) = store.get(Kind::BUDGET, key) else {
            return Ok(());
        };
        let budget = object.value();
        let counts = self.0.entry(key.clone()).or_insert_with(|| {
            let mut counts = Counts {
                selector: object.covers.as_deref().cloned(),
                ..Counts::default()
            };
            for pod in store.all(Kind::POD, Some(&key.namespace)) {
                counts.count(Some(pod), 1);
            }
            counts
        });
        let targets = counts.targets(store, key, &budget["spec"]);
        let (expected, desired) = targets.unwrap_or_default();
        let allowed = if expected > 0 {
            (counts.healthy - desired).max(0)
        } else {
            0
        };
        store.edit(Kind::BUDGET, key, |budget, now| {
            budget.set("status.observedGeneration", object.generation);
            budget.set("status.expectedPods", expected);
            budget.set("status.desiredHealthy", desired);
            budget.set("status.currentHealthy", counts.healthy);
            budget.set("status.disruptionsAllowed", allowed);
            let reason = match (targets, allowed) {
                (None, _) => "SyncFailed",
                (_, 0) => "InsufficientPods",
                _ => "SufficientPods",
            };
            budget.set_condition("DisruptionAllowed", allowed > 0, reason, "", now);
            // Typed clients insist on this field.
            for condition in budget.items_mut("status.conditions").iter_mut() {
                condition.set_default("message", "");
            }
        })?;
        Ok(())
    }
}
