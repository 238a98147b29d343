//! Cluster-wide limits. Every machine counts, whoever owns it and whether or not it has joined,
//! unless it seems to serve another cluster.

use nodelab_scheduling::NodeShape;

use super::Situation;
use crate::{
    names,
    observe::census::{Claim, Status},
    settings::Limit,
};

enum Measure {
    Nodes,
    Cores,
    Memory,
    Gpus { label: String, kind: String },
}

struct Gauge {
    flag: &'static str,
    measure: Measure,
    min: i64,
    max: i64,
    /// The total over all machines that exist or were requested.
    most: i64,
    /// The total over the nodes that will certainly stay.
    least: i64,
}

impl Gauge {
    fn of(&self, node: Option<&NodeShape>) -> i64 {
        match (&self.measure, node) {
            (Measure::Nodes, _) => 1,
            (Measure::Cores, Some(node)) => node.capacity.cpu_millis(),
            (Measure::Memory, Some(node)) => node.capacity.memory(),
            (Measure::Gpus { label, kind }, Some(node)) if node.label(label) == Some(kind) => {
                names::gpus(&node.capacity)
            }
            _ => 0,
        }
    }
}

pub(super) struct Totals(Vec<Gauge>);

impl Totals {
    pub(super) fn new(situation: Situation<'_>) -> Self {
        let Situation {
            census, settings, ..
        } = situation;
        let gauge = |flag, measure, limit: Limit, unit: i64| Gauge {
            flag,
            measure,
            min: i64::from(limit.min) * unit,
            max: i64::from(limit.max) * unit,
            most: 0,
            least: 0,
        };
        let nodes = Limit {
            min: 0,
            max: if settings.limits.max_nodes == 0 {
                u32::MAX
            } else {
                settings.limits.max_nodes
            },
        };
        let mut gauges = vec![
            gauge("--max-nodes-total", Measure::Nodes, nodes, 1),
            gauge("--cores-total", Measure::Cores, settings.limits.cores, 1000),
            gauge(
                "--memory-total",
                Measure::Memory,
                settings.limits.memory_gib,
                1 << 30,
            ),
        ];
        for (gpus, label) in settings
            .limits
            .gpus
            .iter()
            .filter_map(|gpus| Some((gpus, census.gpu_label.clone()?)))
        {
            gauges.push(gauge(
                "--gpu-total",
                Measure::Gpus {
                    label,
                    kind: gpus.kind.clone(),
                },
                gpus.limit,
                1,
            ));
        }

        for gauge in &mut gauges {
            for node in &census.ungrouped_nodes {
                gauge.most = gauge.most.saturating_add(gauge.of(Some(&node.shape)));
            }
            gauge.least = gauge.most;
            for group in &census.groups {
                let expected = gauge.of(group.expected.as_ref().map(|expected| &expected.shape));
                for member in &group.members {
                    let amount = match (member.node(), &member.status) {
                        (None, Status::Standby) => 0,
                        (None, Status::Spared(_)) if group.claim == Claim::Foreign => 0,
                        (None, _) => expected,
                        (Some(node), Status::Starting) => gauge.of(Some(&node.shape)).max(expected),
                        (Some(node), _) => gauge.of(Some(&node.shape)),
                    };
                    gauge.most = gauge.most.saturating_add(amount);
                    if member.status == Status::Ready
                        && member
                            .node()
                            .is_some_and(|node| !situation.is_being_removed(node))
                    {
                        gauge.least = gauge.least.saturating_add(amount);
                    }
                }
            }
        }
        Self(gauges)
    }

    /// How many more of `node` there may be, and the flag that says so.
    pub(super) fn room_for(&self, node: &NodeShape) -> (u32, &'static str) {
        let room = |gauge: &Gauge| {
            let room = gauge
                .max
                .saturating_sub(gauge.most)
                .max(0)
                .checked_div(gauge.of(Some(node)))?;
            Some((room.max(0).try_into().unwrap_or(u32::MAX), gauge.flag))
        };
        self.0
            .iter()
            .filter_map(room)
            .min()
            .unwrap_or((u32::MAX, ""))
    }

    pub(super) fn add(&mut self, node: &NodeShape, count: i64) {
        for gauge in &mut self.0 {
            gauge.most = gauge
                .most
                .saturating_add(gauge.of(Some(node)).saturating_mul(count));
        }
    }

    /// Returns the flag whose minimum would be broken if this ready node were removed.
    pub(super) fn needs(&self, node: &NodeShape) -> Option<&'static str> {
        let needs = |gauge: &&Gauge| {
            let amount = gauge.of(Some(node));
            gauge.min > 0 && amount > 0 && gauge.least.saturating_sub(amount) < gauge.min
        };
        self.0.iter().find(needs).map(|gauge| gauge.flag)
    }

    pub(super) fn remove(&mut self, node: &NodeShape) {
        for gauge in &mut self.0 {
            gauge.least = gauge.least.saturating_sub(gauge.of(Some(node)));
        }
    }
}
