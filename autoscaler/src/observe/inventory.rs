//! The catalogue as last read, presented as groups.
//!
//! The machines of one NodePool and one offering are alike, so [`Inventory`] presents them as a
//! group with no minimum. The census, repairs, drains and lessons then serve both strategies, and
//! only the decisions in `decide::pools` differ.

use std::{collections::BTreeMap, sync::Arc};

use nodelab_provider_api::{Bounds, GroupOptions, Instance, InstanceState, Machine, Offering};
use tokio::time::Instant;

use crate::{
    observe::{
        cloud::{Cloud, CloudGroup, Menu, Origin, Reading},
        cluster::Store,
        memory::Memory,
    },
    settings::Settings,
};

#[derive(Debug)]
pub(crate) struct Inventory {
    pub(crate) offerings: Arc<[Offering]>,
    pub(crate) machines: Vec<Machine>,
    /// Whether the last attempt to read it succeeded.
    pub(crate) is_fresh: bool,
}

impl Inventory {
    /// Brings `cloud` up to date. A launch that shows no machine yet is a place in the group of
    /// its first choice. A group outlives its machines, to keep its backoff and its lesson.
    pub(crate) fn present(
        &self,
        cloud: &mut Cloud,
        (cluster, settings): (&Store, &Settings),
        memory: &mut Memory,
        now: Instant,
    ) {
        let is_same = |menu: &Arc<Menu>| menu.is_of(&self.offerings, &cluster.pools);
        let has_changed = !cloud.menu.as_ref().is_some_and(is_same);
        if has_changed {
            let menu = Menu::new(&self.offerings, &cluster.pools, &settings.taints);
            cloud.menu = Some(Arc::new(menu));
        }
        cloud.version += u64::from(has_changed || cloud.is_blind == self.is_fresh);
        cloud.is_blind = !self.is_fresh;
        memory.inherited.hand_over_launches(&mut memory.pools, now);
        memory
            .pools
            .follow(&self.machines, self.is_fresh, settings, now);

        let known = cloud
            .groups
            .values()
            .filter_map(|group| group.origin.clone());
        let taught = memory
            .inherited
            .taught_groups()
            .filter_map(Origin::of_group);
        let mut members: BTreeMap<_, Vec<_>> = (known.chain(taught))
            .filter(|origin| cluster.pools.contains_key(&origin.pool))
            .map(|origin| (origin, Vec::new()))
            .collect();
        let is_ours = |machine: &&Machine| settings.adopt_machines || machine.token.is_some();
        for machine in self.machines.iter().filter(is_ours) {
            let instances = members.entry(Origin::of(machine)).or_default();
            instances.push(machine.instance.clone());
        }
        for launch in memory.pools.launches.values() {
            let places = (0..launch.missing).map(|_| Instance::unnamed(InstanceState::Requested));
            members
                .entry(launch.origin.clone())
                .or_default()
                .extend(places);
        }

        let before = cloud.groups.len();
        let is_kept = |origin: &Origin| members.contains_key(origin);
        cloud
            .groups
            .retain(|_, group| group.origin.as_ref().is_some_and(is_kept));
        cloud.version += u64::from(cloud.groups.len() != before);
        for (origin, instances) in members {
            let id = origin.group();
            let group: &mut CloudGroup = cloud.groups.entry(id.clone()).or_default();
            if (has_changed || group.origin.is_none())
                && let Some(menu) = &cloud.menu
            {
                group.advertised = menu.blueprint(&origin, &settings.taints);
                group.price = menu.offering(&origin.offering).map(|one| one.hourly_price);
                group.origin = Some(origin);
            }
            let is_current = self.is_fresh && !group.was_written;
            // The catalogue accepts no write to carry out later.
            group.at_rest_at = self.is_fresh.then_some(now);
            cloud.take_reading(&id, Ok(reading(&id, instances, settings)), is_current);
        }
    }
}

fn reading(id: &str, instances: Vec<Instance>, settings: &Settings) -> Reading {
    let live = instances
        .iter()
        .filter(|one| one.state.counts_toward_target());
    let target = live.count().try_into().unwrap_or(u32::MAX);
    // However full a node is, it may go if its pods fit elsewhere. Its pool has made it wait
    // already; one more loop confirms the verdict.
    let mut options = GroupOptions::default();
    options.scale_down_utilization_threshold = Some(1.0);
    options.scale_down_gpu_utilization_threshold = Some(1.0);
    options.scale_down_unneeded_time = Some(settings.scan_interval);
    Reading {
        name: id.to_owned(),
        cluster: None,
        bounds: Bounds {
            min: 0,
            max: target,
        },
        options,
        target,
        instances,
        increase_failure: None,
    }
}
