//! What the limits of each pool and of the cluster still allow.

use std::collections::BTreeMap;

use nodelab_scheduling::{NodeShape, Resources};

use crate::{
    decide::{Obstacle, Situation, limits::Totals},
    observe::cluster::{Key, Pool},
};

const NODES: &str = "nodes";

/// Every machine counts, from the request for it until it is gone.
pub(super) struct Room {
    totals: Totals,
    used: BTreeMap<Key, Resources>,
}

fn amount(node: &NodeShape, resource: &str) -> i64 {
    match resource {
        NODES => 1,
        _ => node.capacity.get(resource),
    }
}

impl Room {
    pub(super) fn new(situation: Situation<'_>) -> Self {
        let mut room = Self {
            totals: Totals::new(situation),
            used: BTreeMap::new(),
        };
        for group in &situation.census.groups {
            let Some(origin) = &group.origin else {
                continue;
            };
            let expected = group.expected.as_ref().map(|expected| &expected.shape);
            let used = room.used.entry(origin.pool.clone()).or_default();
            for member in &group.members {
                let mut capacity = expected
                    .map(|node| node.capacity.clone())
                    .unwrap_or_default();
                if let Some(node) = member.node() {
                    capacity.raise_to(&node.shape.capacity);
                }
                capacity.set(NODES, 1);
                *used += &capacity;
            }
            let launches = situation.memory.pools.launches.values();
            for launch in launches.filter(|launch| launch.origin == *origin) {
                if let Some(first) = expected {
                    let mut largest = first.clone();
                    largest.capacity.raise_to(&launch.largest);
                    room.add(&origin.pool, first, -i64::from(launch.missing));
                    room.add(&origin.pool, &largest, launch.missing.into());
                }
            }
        }
        room
    }

    /// Counts in more nodes, or with a negative count takes them out again.
    pub(super) fn add(&mut self, pool: &Key, node: &NodeShape, count: i64) {
        self.totals.add(node, count);
        let used = self.used.entry(pool.clone()).or_default();
        for (resource, each) in node.capacity.iter().chain([(NODES, 1)]) {
            used.set(
                resource,
                used.get(resource)
                    .saturating_add(each.saturating_mul(count)),
            );
        }
    }

    pub(super) fn allows(&self, pool: &Pool, node: &NodeShape, count: u32) -> Result<(), Obstacle> {
        let used = self.used.get(&pool.name);
        for (resource, limit) in &pool.limits {
            let more = amount(node, resource).saturating_mul(count.into());
            if more > 0 && more > limit.saturating_sub(used.map_or(0, |used| used.get(resource))) {
                return Err(Obstacle::PoolLimit(resource.clone()));
            }
        }
        match self.totals.room_for(node) {
            (room, flag) if room < count => Err(Obstacle::Limit(flag)),
            _ => Ok(()),
        }
    }
}
