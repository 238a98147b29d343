//! The status ConfigMap, in Cluster Autoscaler's format.

use std::collections::HashMap;

use k8s_openapi::{
    api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp,
};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use nodelab_objects::Api;
use serde_json::{Value, json};

use crate::{
    act::Context,
    decide::Plan,
    names,
    observe::{
        census::{Census, Group, Status},
        cloud::GroupId,
        cluster::{Readiness, has_code, in_time},
        memory::{Failure, Journal},
    },
    settings::Settings,
};

/// The state of one group, or of the whole cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Tally {
    pub(super) is_healthy: bool,
    pub(super) is_growing: bool,
    pub(super) backoff: Option<Failure>,
    pub(super) candidates: usize,
    pub(super) ready: usize,
    pub(super) not_started: usize,
    pub(super) suspended: usize,
    pub(super) being_deleted: usize,
    pub(super) unready: usize,
    pub(super) unregistered: usize,
    pub(super) long_unregistered: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct GroupSummary {
    pub(super) id: GroupId,
    pub(super) min: u32,
    pub(super) max: u32,
    pub(super) target: u32,
    pub(super) tally: Tally,
}

/// All that the status says, apart from times.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Summary {
    pub(super) cluster: Tally,
    pub(super) groups: Vec<GroupSummary>,
    message: String,
}

impl Tally {
    fn add(&mut self, group: &Group) {
        self.is_growing |= group.is_growing();
        for member in &group.members {
            *match (&member.status, member.node().is_some()) {
                (Status::Ready, _) => &mut self.ready,
                (Status::Starting, _) => &mut self.not_started,
                (Status::Unready | Status::NeverReady, _) => &mut self.unready,
                (Status::Provisioning | Status::Failed(_), _) => &mut self.unregistered,
                (Status::Overdue | Status::Spared(_), _) => &mut self.long_unregistered,
                (Status::Stopped | Status::Standby, true) => &mut self.suspended,
                (Status::Leaving, true) => &mut self.being_deleted,
                (Status::Stopped | Status::Standby | Status::Leaving, false) => continue,
            } += 1;
        }
    }
}

impl Summary {
    pub(crate) fn new(census: &Census, plan: &Plan, settings: &Settings) -> Self {
        let ready = census
            .ungrouped_nodes
            .iter()
            .filter(|node| node.readiness == Readiness::Ready)
            .count();
        let mut cluster = Tally {
            is_healthy: census.is_healthy(&settings.unready),
            candidates: plan.unneeded.len(),
            ready,
            unready: census.ungrouped_nodes.len() - ready,
            ..Tally::default()
        };
        let summarize = |group: &Group| {
            let mut tally = Tally {
                is_healthy: group.problem.is_none() && group.is_healthy(&settings.unready),
                backoff: group.backoff.clone(),
                candidates: plan
                    .unneeded
                    .iter()
                    .filter(|(id, _)| *id == group.id)
                    .count(),
                ..Tally::default()
            };
            tally.add(group);
            cluster.add(group);
            GroupSummary {
                id: group.id.clone(),
                min: group.bounds.min,
                max: group.bounds.max,
                target: group.target,
                tally,
            }
        };
        let groups = census.groups.iter().map(summarize).collect();
        let lapsed = census
            .groups
            .iter()
            .filter_map(|group| Some((&group.id, group.problem.as_ref()?)));
        let broken = lapsed.chain(census.unread.iter().map(|(id, error)| (id, error)));
        let broken: Vec<_> = broken
            .map(|(id, error)| format!("{id} cannot be read: {error}"))
            .collect();
        Self {
            cluster,
            groups,
            message: broken.join("; "),
        }
    }

    pub(crate) fn is_healthy(&self) -> bool {
        self.cluster.is_healthy
    }

    pub(crate) fn render(&self, transitions: &mut Transitions) -> String {
        let mut page = Page {
            now: timestamp(),
            earlier: std::mem::take(transitions),
            transitions,
        };
        let groups = self.groups.iter().map(|group| {
            let mut status = page.conditions(&group.id, &group.tally);
            status["name"] = json!(group.id);
            status["health"]["cloudProviderTarget"] = group.target.into();
            status["health"]["minSize"] = group.min.into();
            status["health"]["maxSize"] = group.max.into();
            status
        });
        let groups: Vec<_> = groups.collect();
        let mut document = json!({
            "autoscalerStatus": "Running",
            "clusterWide": page.conditions("", &self.cluster),
            "nodeGroups": groups,
            "time": page.now,
        });
        if !self.message.is_empty() {
            document["message"] = json!(self.message);
        }
        // JSON is YAML too.
        serde_saphyr::to_string(&document).unwrap_or_else(|_| document.to_string())
    }
}

/// When each condition took its present status, by scope, condition and status.
pub(crate) type Transitions = HashMap<(String, &'static str, &'static str), String>;

struct Page<'a> {
    now: String,
    earlier: Transitions,
    transitions: &'a mut Transitions,
}

impl Page<'_> {
    fn conditions(&mut self, scope: &str, tally: &Tally) -> Value {
        let growth = match tally {
            Tally {
                is_healthy: false, ..
            } if !scope.is_empty() => "Unhealthy",
            Tally {
                backoff: Some(_), ..
            } => "Backoff",
            Tally {
                is_growing: true, ..
            } => "InProgress",
            _ => "NoActivity",
        };
        let mut conditions = json!({});
        for (name, status) in [
            (
                "health",
                if tally.is_healthy {
                    "Healthy"
                } else {
                    "Unhealthy"
                },
            ),
            ("scaleUp", growth),
            (
                "scaleDown",
                if tally.candidates > 0 {
                    "CandidatesPresent"
                } else {
                    "NoCandidates"
                },
            ),
        ] {
            let key = (scope.to_owned(), name, status);
            let since = self
                .earlier
                .remove(&key)
                .unwrap_or_else(|| self.now.clone());
            conditions[name] =
                json!({"status": status, "lastProbeTime": self.now, "lastTransitionTime": since});
            self.transitions.insert(key, since);
        }
        conditions["scaleDown"]["candidates"] = tally.candidates.into();
        conditions["health"]["nodeCounts"] = json!({
            "registered": {
                "total": tally.ready + tally.not_started + tally.suspended + tally.being_deleted + tally.unready,
                "ready": tally.ready,
                "notStarted": tally.not_started,
                "suspended": tally.suspended,
                "beingDeleted": tally.being_deleted,
                "unready": {"total": tally.unready},
            },
            "unregistered": tally.unregistered,
            "longUnregistered": tally.long_unregistered,
        });
        if let Some(failure) = &tally.backoff {
            conditions["scaleUp"]["backoffInfo"] =
                json!({"errorCode": failure.code, "errorMessage": failure.message});
        }
        conditions
    }
}

fn timestamp() -> String {
    format!("{:.0}", Timestamp::now())
}

/// The ConfigMap itself. The status and the journal are written apart, each by a patch.
#[derive(Clone)]
pub(crate) struct StatusMap {
    maps: Api<ConfigMap>,
    name: String,
}

impl StatusMap {
    pub(crate) fn new(client: &kube::Client, settings: &Settings) -> Self {
        Self {
            maps: Api::namespaced(client.clone(), &settings.namespace),
            name: settings.reporting.status_map_name.clone(),
        }
    }

    /// `None` if the autoscaler is not to write it.
    pub(crate) fn writable(context: &Context) -> Option<Self> {
        let settings = &context.settings;
        (settings.reporting.write_status_map && !settings.dry_run)
            .then(|| Self::new(&context.client, settings))
    }

    /// A journal that is missing or unreadable is an empty one.
    pub(crate) async fn read_journal(&self) -> Journal {
        self.try_read_journal().await.unwrap_or_default()
    }

    /// `None` if the API server did not answer.
    pub(crate) async fn try_read_journal(&self) -> Option<Journal> {
        let map = in_time(self.maps.get_opt(&self.name))
            .await
            .inspect_err(|error| tracing::warn!(%error, "cannot read the status ConfigMap"))
            .ok()?;
        let parse = |map: ConfigMap| {
            Journal::parse(map.annotations().get(names::JOURNAL)?)
                .inspect_err(|error| tracing::warn!(%error, "starting without the journal"))
                .ok()
        };
        Some(map.and_then(parse).unwrap_or_default())
    }

    pub(crate) async fn write_journal(&self, journal: &Journal) -> bool {
        self.write(json!({"metadata": {"annotations": {names::JOURNAL: journal.to_text()}}}))
            .await
    }

    pub(crate) async fn write_status(&self, status: String) -> bool {
        self.write(json!({"metadata": {"annotations": {names::LAST_UPDATED: timestamp()}}, "data": {"status": status}})).await
    }

    async fn write(&self, patch: Value) -> bool {
        let params = PatchParams::default();
        let patch = Patch::Merge(patch);
        let mut outcome = in_time(self.maps.patch(&self.name, &params, &patch)).await;
        if outcome.as_ref().is_err_and(|error| has_code(error, 404)) {
            let metadata = ObjectMeta {
                name: Some(self.name.clone()),
                ..ObjectMeta::default()
            };
            outcome = in_time(self.maps.create(
                &PostParams::default(),
                &ConfigMap {
                    metadata,
                    ..ConfigMap::default()
                },
            ))
            .await;
            if outcome
                .as_ref()
                .err()
                .is_none_or(|error| has_code(error, 409))
            {
                outcome = in_time(self.maps.patch(&self.name, &params, &patch)).await;
            }
        }
        outcome
            .inspect_err(|error| tracing::warn!(%error, "cannot write the status ConfigMap"))
            .is_ok()
    }
}
