//! The instances that a group begins with, where its spec lists their Nodes.

use std::sync::Arc;

use nodelab_input::Problem;

use super::{NodeFacts, World};
use crate::{GroupSpec, MachineType, NodeSpec, Phase, ledger::Cause};

/// A listed Node, with its zone and type as the cloud has them.
pub(super) struct FirstNode {
    spec: NodeSpec,
    zone: String,
    machine: Arc<MachineType>,
}

impl World {
    /// Takes the Nodes out of a group's spec.
    pub(super) fn take_first_nodes(
        &self,
        group: &mut GroupSpec,
        usual_machine: &Arc<MachineType>,
        zones: &[String],
    ) -> Result<Vec<FirstNode>, Problem> {
        group.size = group
            .size
            .or((!group.nodes.is_empty()).then(|| group.initial_size()));
        let resolve = |spec: NodeSpec| {
            let zone = match &spec.zone {
                Some(zone) => self.zone(zone).map_err(|problem| problem.within("zone"))?,
                None => zones[0].clone(),
            };
            let machine = match &spec.machine {
                Some(name) => Arc::new(
                    self.machine_type(name)
                        .map_err(|problem| problem.within("machine"))?
                        .clone(),
                ),
                None => usual_machine.clone(),
            };
            Ok::<_, Problem>(FirstNode {
                spec,
                zone,
                machine,
            })
        };
        let listed = std::mem::take(&mut group.nodes).into_iter().enumerate();
        listed
            .map(|(index, spec)| {
                resolve(spec).map_err(|problem| problem.within(index).within("nodes"))
            })
            .collect()
    }

    pub(super) fn place_first_node(&mut self, group: &str, node: FirstNode) {
        let Some(serial) = self.add_instance(group, &node.zone, None, node.machine, &Cause::Setup)
        else {
            return;
        };
        if let Some(instance) = self.fleet.instance_mut(serial) {
            instance.identity.node_name.clone_from(&node.spec.name);
            instance.given = Some(Arc::new(node.spec));
        }
        self.place(serial, Phase::Running);
    }

    /// Keeps the names of the listed Nodes from every other instance.
    pub(crate) fn reserve_names(&mut self, groups: &[GroupSpec]) -> Result<(), Problem> {
        for (index, group) in groups.iter().enumerate() {
            for (place, node) in group.nodes.iter().enumerate() {
                if !self.given_names.insert(node.name.clone()) {
                    let problem = Problem::at(
                        "name",
                        format!("there is already a Node called {}", node.name),
                    );
                    return Err(problem
                        .within(place)
                        .within("nodes")
                        .within(index)
                        .within("groups"));
                }
            }
        }
        Ok(())
    }
}

impl NodeFacts {
    /// Adds what is particular to one listed Node.
    pub(super) fn adopt(&mut self, given: &NodeSpec) {
        self.kubelet.labels.extend(given.labels.clone());
        self.kubelet.capacity.extend(given.capacity.clone());
        self.kubelet.allocatable.extend(given.allocatable.clone());
        for taint in given.taints.iter() {
            taint.add_to(&mut self.taints);
        }
        self.annotations.clone_from(&given.annotations);
        self.is_cordoned = given.cordoned;
    }
}
