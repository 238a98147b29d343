//! The disruption budgets of one namespace, kept by a label that each requires. A pod is then
//! compared with its own budgets only.

use std::collections::{BTreeMap, BTreeSet};

use nodelab_scheduling::{Labels, Selector};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Budget {
    pub(crate) name: String,
    pub(crate) selector: Selector,
    pub(crate) allows_disruption: bool,
    /// Whether a pod that is not Ready may be evicted whatever is left of the budget.
    pub(crate) lets_unready_pods_go: bool,
}

#[derive(Debug, Default)]
pub(super) struct Budgets {
    by_name: BTreeMap<String, Budget>,
    /// The names of the budgets, by the value of a label that each requires.
    by_required_value: BTreeMap<String, BTreeSet<String>>,
    /// The names of the budgets that require no single value.
    others: BTreeSet<String>,
}

impl Budgets {
    pub(super) fn insert(&mut self, budget: Budget) {
        self.remove(&budget.name);
        let names = match budget.selector.required_value() {
            Some(value) => self.by_required_value.entry(value.to_owned()).or_default(),
            None => &mut self.others,
        };
        names.insert(budget.name.clone());
        self.by_name.insert(budget.name.clone(), budget);
    }

    pub(super) fn remove(&mut self, name: &str) {
        self.others.remove(name);
        if let Some(budget) = self.by_name.remove(name)
            && let Some(value) = budget.selector.required_value()
            && let Some(names) = self.by_required_value.get_mut(value)
        {
            names.remove(name);
            if names.is_empty() {
                self.by_required_value.remove(value);
            }
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_name.is_empty()
    }

    /// Returns the budgets that cover a pod with these labels, in name order.
    pub(super) fn over(&self, labels: &Labels) -> Vec<&Budget> {
        let likely = labels
            .values()
            .filter_map(|value| self.by_required_value.get(value));
        let mut budgets: Vec<_> = likely
            .flatten()
            .chain(&self.others)
            .filter_map(|name| self.by_name.get(name))
            .filter(|budget| budget.selector.matches(labels))
            .collect();
        budgets.sort_by_key(|budget| &budget.name);
        // Two labels of the pod may have the same value.
        budgets.dedup_by_key(|budget| &budget.name);
        budgets
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    fn budget(name: &str, selector: Value) -> Budget {
        Budget {
            name: name.into(),
            selector: Selector::new(&from_value(selector).unwrap()),
            allows_disruption: true,
            lets_unready_pods_go: false,
        }
    }

    #[test]
    fn each_budget_over_a_pod_is_found_once() {
        let mut budgets = Budgets::default();
        budgets.insert(budget("own", json!({"matchLabels": {"app": "web"}})));
        budgets.insert(budget("other-key", json!({"matchLabels": {"tier": "web"}})));
        budgets.insert(budget("all", json!({})));
        budgets.insert(budget("moved", json!({"matchLabels": {"app": "web"}})));
        budgets.insert(budget("moved", json!({"matchLabels": {"app": "db"}})));
        let either = json!([{"key": "app", "operator": "In", "values": ["db", "web"]}]);
        budgets.insert(budget("either", json!({"matchExpressions": either})));

        let labels = from_value(json!({"app": "web", "name": "web"})).unwrap();
        let names = |budgets: &Budgets| {
            Vec::from_iter(budgets.over(&labels).iter().map(|it| it.name.clone()))
        };
        assert_eq!(names(&budgets), ["all", "either", "own"]);
        budgets.remove("own");
        budgets.remove("all");
        assert_eq!(names(&budgets), ["either"]);
    }
}
