//! Why a new node would not help a pod. This is for people to read, and no verdict depends on it.

use std::collections::BTreeMap;

use nodelab_scheduling::{NodeState, PodShape, Snapshot, runs_on};

use super::{Count, Facts, Group, Machines, Model};

const WOULD_HELP: &str = "a new node would take it";

impl Facts {
    /// Returns, for each pod and each of the core's groups or pools, what keeps a new node from taking the
    /// pod.
    pub fn obstacles(&self, pods: &[&PodShape]) -> Vec<BTreeMap<String, String>> {
        if pods.is_empty() {
            return Vec::new();
        }
        let mut cluster = self.snapshot();
        let groups = || (self.cloud.groups.iter()).filter(|(_, group)| self.is_managed(group));
        let mut of_pod = |pod: &PodShape| {
            groups()
                .filter_map(|(name, group)| {
                    Some((
                        name.clone(),
                        self.obstacle(pod, (name, group), &mut cluster)?,
                    ))
                })
                .collect()
        };
        pods.iter().map(|pod| of_pod(pod)).collect()
    }

    fn obstacle(
        &self,
        pod: &PodShape,
        (name, group): (&str, &Group),
        cluster: &mut Snapshot,
    ) -> Option<String> {
        let rules = group.rules()?;
        // The largest type comes first, since its misfit says the most.
        let mut models: Vec<_> = rules.models.iter().collect();
        models.sort_by_key(|model| std::cmp::Reverse(model.offering.cpu));
        let mut misfit = None;
        let fitting = models.into_iter().find(|model| {
            let fits = self.takes(model, pod, cluster);
            misfit = misfit.take().or(fits.clone().err());
            fits.is_ok()
        });
        let Some(model) = fitting else {
            return misfit.or(Some("it allows no machine type".into()));
        };
        let more = || Some(Machines::of(model, 1));
        let limit = (self.pool_limit_passed((name, rules), Count::Most, more()))
            .or_else(|| self.limit_passed(Count::Most, more()));
        Some(if !rules.can_launch {
            "it cannot launch".into()
        } else if self
            .cloud
            .members(name)
            .any(|(_, instance)| self.is_starting(instance))
        {
            "a node that would take it is starting".into()
        } else if group
            .failed_at
            .is_some_and(|at| at + self.terms.provision > self.now)
        {
            format!("{WOULD_HELP}, but its launches have failed")
        } else if group.target >= rules.max {
            format!("it is at its maximum of {}", rules.max)
        } else if let Some(limit) = limit {
            format!("a new node would pass a limit: {limit}")
        } else {
            WOULD_HELP.into()
        })
    }

    fn takes(&self, model: &Model, pod: &PodShape, cluster: &mut Snapshot) -> Result<(), String> {
        let daemons = self
            .daemons
            .values()
            .filter(|daemon| runs_on(daemon, &model.node));
        cluster.insert(NodeState::new(model.node.clone(), daemons.cloned()));
        let fits = cluster.fits(pod, &model.node.name);
        cluster.remove_node(&model.node.name);
        fits.map_err(|misfit| misfit.to_string())
    }
}
