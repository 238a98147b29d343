//! The nodes that each `nodeSelector` allows. Where every team has its own group, this saves trying
//! each team's pods on the nodes of all the others.

use std::collections::HashMap;

use nodelab_scheduling::{NodeState, PodShape, Snapshot};

use super::pack::Batch;
use crate::observe::cluster::Key;

/// For fewer batches with a selector, making the lists costs more than it saves.
const FEWEST_BATCHES: usize = 8;

/// The names of the nodes, in order, by the key and the value of a label.
#[derive(Default)]
pub(super) struct Shortlists(HashMap<String, HashMap<String, Vec<Key>>>);

impl Shortlists {
    /// The lists hold for as long as no node is added to `cluster`.
    pub(super) fn new(cluster: &Snapshot, batches: &[Batch]) -> Self {
        let selectors = batches.iter().map(|batch| batch[0].node_selector());
        let selectors: Vec<_> = selectors.filter(|labels| !labels.is_empty()).collect();
        let mut lists = Self::default();
        if selectors.len() < FEWEST_BATCHES {
            return lists;
        }
        for (key, value) in selectors.into_iter().flatten() {
            lists
                .0
                .entry(key.clone())
                .or_default()
                .entry(value.clone())
                .or_default();
        }
        for (key, by_value) in &mut lists.0 {
            for node in cluster.nodes().map(NodeState::shape) {
                if let Some(names) = node.label(key).and_then(|value| by_value.get_mut(value)) {
                    names.push(node.name.clone());
                }
            }
        }
        lists
    }

    /// Returns the nodes from the name `from` on, in order. It may leave out those that the pod's
    /// selector rules out.
    pub(super) fn nodes_for<'a>(
        &'a self,
        pod: &PodShape,
        cluster: &'a Snapshot,
        from: &str,
    ) -> Box<dyn Iterator<Item = &'a NodeState> + 'a> {
        let lists = pod
            .node_selector()
            .iter()
            .filter_map(|(key, value)| self.0.get(key)?.get(value));
        match lists.min_by_key(|names| names.len()) {
            // Finding a node by name is slower than passing it by, so only a short list pays.
            Some(names) if names.len() * 4 < cluster.nodes().len() => {
                let start = names.partition_point(|name| &**name < from);
                Box::new(names[start..].iter().filter_map(|name| cluster.node(name)))
            }
            _ => Box::new(cluster.nodes_from(from)),
        }
    }
}

#[cfg(test)]
mod tests {
    use nodelab_scheduling::NodeShape;
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_team_gets_its_own_nodes_from_where_the_search_stopped() {
        let mut cluster = Snapshot::new();
        for number in 0..30 {
            let labels = json!({"os": "linux", "team": (number % 10).to_string()});
            let node = json!({"metadata": {"name": format!("n{number:02}"), "labels": labels}});
            cluster.add_node(NodeShape::from_node(&from_value(node).unwrap()));
        }
        let batch = |team: u32| {
            let spec = json!({"containers": [], "nodeSelector": {"os": "linux", "team": team.to_string()}});
            vec![PodShape::from_pod(
                &from_value(json!({"spec": spec})).unwrap(),
            )]
        };
        let batches: Vec<_> = (0..11).map(batch).collect();
        let lists = Shortlists::new(&cluster, &batches);
        let names = |team: usize, from| {
            Vec::from_iter(
                lists
                    .nodes_for(&batches[team][0], &cluster, from)
                    .map(NodeState::name),
            )
        };
        assert_eq!(names(3, ""), ["n03", "n13", "n23"]);
        assert_eq!(names(3, "n13"), ["n13", "n23"]);
        assert!(names(10, "").is_empty());
    }
}
