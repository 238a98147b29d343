//! A MachineDeployment, MachineSet or MachinePool with its Machines, as a group.

use std::{collections::BTreeMap, sync::Arc};

use nodelab_provider_api::{
    Bounds, Error, ErrorKind, GroupOptions, Instance, InstanceState, Result,
    driver::{ClusterMark, GroupState, PRICE_TAG, tagged_price},
};

use crate::{
    driver::Settings,
    machine,
    model::{Kind, Object},
    template,
};

pub(crate) type State = GroupState<Arc<Detail>>;

pub(crate) struct Detail {
    pub(crate) kind: Kind,
    pub(crate) object: Object,
    pub(crate) machines: Vec<Object>,
    /// Why lower replicas might now end a Machine other than the chosen ones.
    pub(crate) unsafe_to_shrink: Option<&'static str>,
    /// The name and providerID of a Node that is like the next one.
    pub(crate) sample: Option<(String, String)>,
}

impl Detail {
    pub(crate) fn live_machines(&self) -> impl Iterator<Item = &Object> {
        self.machines
            .iter()
            .filter(|machine| !machine.is_deleting())
    }
}

/// The MachineSets and Machines of some groups, by their owner.
#[derive(Default)]
pub(crate) struct Children {
    sets: BTreeMap<(String, String), Vec<Object>>,
    machines: BTreeMap<(Kind, String, String), Vec<Object>>,
    /// The oldest revision at which any of them was listed.
    pub(crate) revision: Option<u64>,
}

impl Children {
    pub(crate) fn new(sets: Vec<Object>, machines: Vec<Object>, revision: Option<u64>) -> Self {
        let mut children = Self {
            revision,
            ..Self::default()
        };
        for set in sets {
            if let Some(owner) = set.owner(Kind::Deployment) {
                let key = (set.metadata.namespace.clone(), owner.to_owned());
                children.sets.entry(key).or_default().push(set);
            }
        }
        for machine in machines {
            let owner = |kind| {
                Some((
                    kind,
                    machine.metadata.namespace.clone(),
                    machine.owner(kind)?.into(),
                ))
            };
            if let Some(key) = owner(Kind::Set).or_else(|| owner(Kind::Pool)) {
                children.machines.entry(key).or_default().push(machine);
            }
        }
        children
    }

    fn take_machines(&mut self, kind: Kind, owner: &Object) -> Vec<Object> {
        let key = (
            kind,
            owner.metadata.namespace.clone(),
            owner.metadata.name.clone(),
        );
        self.machines.remove(&key).unwrap_or_default()
    }

    /// The Machines of a group, those of its newest template last, and whether it is rolling.
    fn take(&mut self, kind: Kind, group: &Object) -> (Vec<Object>, bool) {
        if kind != Kind::Deployment {
            return (self.take_machines(kind, group), false);
        }
        let key = (
            group.metadata.namespace.clone(),
            group.metadata.name.clone(),
        );
        let mut sets = self.sets.remove(&key).unwrap_or_default();
        sets.sort_by_key(|set| {
            let revision = set
                .metadata
                .annotations
                .get("machinedeployment.clusters.x-k8s.io/revision");
            revision.and_then(|revision| revision.parse::<u64>().ok())
        });
        let mut machines = Vec::new();
        let mut is_rolling = false;
        for (index, set) in sets.iter().enumerate() {
            let own = self.take_machines(Kind::Set, set);
            let is_active = set.spec.replicas > Some(0) || own.iter().any(|m| !m.is_deleting());
            is_rolling |= is_active && index + 1 < sets.len();
            machines.extend(own);
        }
        (machines, is_rolling)
    }
}

impl Settings {
    pub(crate) fn key(&self, name: &str) -> String {
        format!("{}/{name}", self.api_group)
    }

    pub(crate) fn cluster_of<'a>(&self, object: &'a Object) -> &'a str {
        match object.spec.cluster_name.as_str() {
            "" => object
                .metadata
                .labels
                .get(&self.key("cluster-name"))
                .map_or("", String::as_str),
            name => name,
        }
    }

    /// Returns an object's bounds, or `None` if the object is not one of our groups.
    pub(crate) fn bounds(&self, kind: Kind, object: &Object) -> Option<Result<Bounds>> {
        if object.is_deleting() || (kind == Kind::Set && object.owner(Kind::Deployment).is_some()) {
            return None;
        }
        if let Some(bounds) = self.selection.named.get(&kind.id(object)) {
            return Some(Ok(*bounds));
        }
        if !self.selection.discovers(object, self.cluster_of(object)) {
            return None;
        }
        let size = |end: &str| {
            let key = self.key(&format!("cluster-api-autoscaler-node-group-{end}-size"));
            let text = object
                .metadata
                .annotations
                .get(&key)
                .map_or("0", String::as_str);
            let size = text
                .parse::<i32>()
                .ok()
                .and_then(|size| u32::try_from(size).ok());
            size.ok_or_else(|| format!("annotation {key} is {text:?}, which is not a size"))
        };
        let why = match (size("min"), size("max")) {
            (Ok(0), Ok(0)) => return None,
            (Ok(min), Ok(max)) if min <= max => return Some(Ok(Bounds { min, max })),
            (Ok(min), Ok(max)) => format!("its minimum size {min} is above its maximum size {max}"),
            (Err(why), _) | (_, Err(why)) => why,
        };
        Some(Err(problem(ErrorKind::Configuration, kind, object, &why)))
    }

    pub(crate) fn state(
        &self,
        kind: Kind,
        object: Object,
        bounds: Bounds,
        children: &mut Children,
    ) -> Result<State> {
        let metadata = &object.metadata;
        // The condition also covers a paused Cluster, as during `clusterctl move`.
        if metadata.annotations.contains_key(&self.key("paused"))
            || object.spec.paused
            || object.holds("Paused")
        {
            return Err(
                problem(ErrorKind::Refused, kind, &object, "it is paused").with_code("Paused")
            );
        }
        let manager = self.key("replicas-managed-by");
        if (metadata.annotations.get(&manager)).is_some_and(|value| value != "false") {
            let why =
                format!("it has the annotation {manager}, so another autoscaler sets its size");
            return Err(problem(ErrorKind::Refused, kind, &object, &why));
        }
        let Some(target) = object
            .spec
            .replicas
            .and_then(|replicas| u32::try_from(replicas).ok())
        else {
            return Err(problem(
                ErrorKind::Configuration,
                kind,
                &object,
                "it has no spec.replicas",
            ));
        };
        let (machines, is_rolling) = children.take(kind, &object);
        let instances: Vec<_> = match kind {
            Kind::Pool if machines.is_empty() => (object.spec.provider_ids.iter())
                .map(|id| Instance::new(id.as_str(), InstanceState::Running))
                .collect(),
            _ => machines.iter().map(machine::instance).collect(),
        };
        let live = instances
            .iter()
            .filter(|i| i.state.counts_toward_target())
            .count();
        let has_excess = live > target as usize;
        let is_marked =
            |machine: &Object| !machine.is_deleting() && self.mark_on(machine).is_some();
        // New replicas now could rescue a marked Machine. A pool's excess may be a long rollout's surge.
        let is_shrinking =
            has_excess && !is_rolling && (kind != Kind::Pool || machines.iter().any(is_marked));
        let is_unobserved =
            (object.status.observed_generation).is_some_and(|seen| seen < metadata.generation);
        let lists_lag =
            (children.revision.zip(metadata.revision())).is_some_and(|(lists, own)| lists < own);

        let prefix = self.key("autoscaling-options-");
        let options = (metadata.annotations.iter())
            .filter_map(|(key, value)| Some((key.strip_prefix(&prefix)?, value.as_str())));
        let name = metadata.name.clone();
        let options = GroupOptions::from_tags(options);
        let hourly_price = tagged_price(metadata.annotations.get(PRICE_TAG));
        let sample = (machines.iter())
            .rfind(|machine| {
                !is_rolling && !machine.is_deleting() && !machine.status.node_ref.name.is_empty()
            })
            .map(|machine| {
                (
                    machine.status.node_ref.name.clone(),
                    machine.spec.provider_id.clone(),
                )
            });
        let unsafe_to_shrink = if is_rolling {
            Some("a rollout is under way")
        } else if has_excess {
            Some("it has more Machines than replicas")
        } else {
            None
        };
        let namespace = &metadata.namespace;
        let cluster = self.cluster_of(&object);
        let term = format!("namespace={namespace},clusterName={cluster}");
        let mark = (!cluster.is_empty())
            .then(|| ClusterMark::new("cluster", format!("{namespace}/{cluster}"), term));
        let id = kind.id(&object);
        let detail = Detail {
            kind,
            object,
            machines,
            unsafe_to_shrink,
            sample,
        };
        let mut state = GroupState::new(id, bounds, target, Arc::new(detail));
        state.name = name;
        state.options = options;
        state.instances = instances;
        state.hourly_price = hourly_price;
        state.busy = is_shrinking || is_unobserved || lists_lag;
        // A surge is no reason to wait: growth is conditional, and shrinking is refused.
        state.surplus_is_harmless = is_rolling || (kind == Kind::Pool && target > 0);
        state.created = state.detail.object.metadata.creation_timestamp.clone();
        state.cluster_marks.extend(mark);
        state.template_revision = template::revision(&state.detail);
        state.capabilities.force_delete = true;
        Ok(state)
    }

    pub(crate) fn mark_on<'a>(&self, machine: &'a Object) -> Option<&'a str> {
        let mark = machine
            .metadata
            .annotations
            .get(&self.key("delete-machine"));
        mark.map(String::as_str)
    }
}

pub(crate) fn problem(error: ErrorKind, kind: Kind, object: &Object, why: &str) -> Error {
    Error::new(error, format!("{}: {why}", kind.id(object)))
}
