//! Finding groups and reading their state.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use futures::{StreamExt, TryStreamExt, stream};
use google_cloud_compute_v1::model::InstanceGroupManager as Manager;
use nodelab_provider_api::{
    BrokenGroup, Error, ErrorKind, InstanceState, Result,
    driver::{GroupState, Listing},
};

use super::{
    Detail, Gce, State,
    members::{Members, ResizeRequest},
};
use crate::{
    api::Survey,
    errors::misconfigured,
    links::{self, GroupRef, Location},
    template::Template,
};

const GROUPS_AT_ONCE: usize = 8;

pub(super) type TemplateKey = (String, Option<u64>);

impl Gce {
    pub(super) async fn list_groups(&self) -> Result<Listing<Detail>> {
        let waiting: Vec<_> = self.memory().last_writes.keys().cloned().collect();
        for group in &waiting {
            self.follow_up(group).await;
        }
        let Survey {
            groups: found,
            unreachable,
        } = match &self.selection.project {
            Some(project) => self.api.survey(project).await?,
            None => Survey::default(),
        };
        let named = &self.selection.static_groups;
        let mut candidates: Vec<_> = (found.into_iter())
            .filter(|(group, _)| named.contains_key(group) || self.selection.may_match(group))
            .map(|(group, manager)| (group, Some(Box::new(manager))))
            .collect();
        let listed: BTreeSet<_> = candidates.iter().map(|(group, _)| group.clone()).collect();
        candidates.extend(
            named
                .keys()
                .filter(|group| !listed.contains(group))
                .map(|group| (group.clone(), None)),
        );

        let outcomes: Vec<_> = stream::iter(candidates)
            .map(|(group, manager)| self.examine(group, manager))
            .buffered(GROUPS_AT_ONCE)
            .try_collect()
            .await?;
        let mut listing = Listing::default();
        let mut known = BTreeSet::new();
        let mut in_use = BTreeSet::new();
        for Examined {
            group,
            template,
            state,
        } in outcomes
        {
            in_use.extend(template);
            match state {
                Ok(Some(state)) => listing.groups.push(state),
                Ok(None) => continue,
                // It was deleted after the project was listed.
                Err(error)
                    if error.kind() == ErrorKind::NotFound && !named.contains_key(&group) =>
                {
                    continue;
                }
                Err(error) => listing.broken.push(BrokenGroup::new(group.id(), error)),
            }
            known.insert(group);
        }

        let mut memory = self.memory();
        for location in unreachable
            .iter()
            .filter(|location| self.selection.searches(location))
        {
            let error = Error::new(
                ErrorKind::Unavailable,
                format!("{location} cannot be listed"),
            )
            .with_code("UNREACHABLE");
            let hidden = memory
                .known
                .iter()
                .filter(|group| group.location == *location);
            let hidden: Vec<_> = hidden
                .filter(|group| !known.contains(group))
                .cloned()
                .collect();
            let ids = hidden
                .iter()
                .map(GroupRef::id)
                .chain(hidden.is_empty().then(|| location.to_string()));
            listing
                .broken
                .extend(ids.map(|id| BrokenGroup::new(id, error.clone())));
            known.extend(hidden);
        }
        let is_outage = |error: &&Error| {
            !matches!(error.kind(), ErrorKind::Configuration | ErrorKind::NotFound)
        };
        let outage = listing
            .broken
            .iter()
            .map(|broken| &broken.error)
            .find(is_outage);
        if let Some(error) = outage
            && listing.groups.is_empty()
        {
            return Err(error.clone());
        }
        memory.templates.retain(|key, _| in_use.contains(key));
        memory.last_writes.retain(|group, _| known.contains(group));
        memory.known = known;
        Ok(listing)
    }

    /// Reads one group. This fails only on errors that affect the whole account; others go into the result.
    async fn examine(&self, group: GroupRef, listed: Option<Box<Manager>>) -> Result<Examined> {
        let manager = match listed {
            Some(manager) => Ok(manager),
            None => self.api.manager(&group).await.map(Box::new),
        };
        let (template, state) = match manager {
            Ok(manager) => (
                template_key(&manager),
                self.state_of(&group, &manager).await,
            ),
            Err(error) => (None, Err(error)),
        };
        match state {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::Throttled | ErrorKind::Unauthenticated
                ) =>
            {
                Err(error)
            }
            state => Ok(Examined {
                group,
                template,
                state,
            }),
        }
    }

    pub(super) async fn read_group(&self, group: &GroupRef) -> Result<State> {
        self.follow_up(group).await;
        let manager = Box::new(self.api.manager(group).await?);
        let disowned = || {
            Error::new(
                ErrorKind::NotFound,
                format!("group {} no longer matches discovery", group.name),
            )
        };
        self.state_of(group, &manager).await?.ok_or_else(disowned)
    }

    /// Returns a group's state, or `None` if the group turns out not to be ours.
    async fn state_of(&self, group: &GroupRef, manager: &Manager) -> Result<Option<State>> {
        let key = template_key(manager)
            .ok_or_else(|| misconfigured(format!("group {} has no template", group.name)))?;
        let template = self.template_at(&key).await?.for_group(manager);
        let settings = template.settings.clone();
        let Some(bounds) = self.selection.bounds(group, &settings).transpose()? else {
            return Ok(None);
        };
        let autoscaler = (manager.status.as_ref()).and_then(|status| status.autoscaler.as_deref());
        if let Some(autoscaler) = autoscaler.filter(|link| !link.is_empty()) {
            return Err(misconfigured(format!(
                "group {}: Compute Engine's autoscaler {} sets its size, and would end instances of its own choosing; delete that autoscaler",
                group.name,
                links::last_segment(autoscaler)
            )));
        }
        let target = (manager
            .target_size
            .and_then(|size| u32::try_from(size).ok()))
        .ok_or_else(|| {
            Error::new(
                ErrorKind::Unavailable,
                format!("the reply gives no size for group {}", group.name),
            )
        })?;
        let is_atomic =
            template.takes_resize_requests && matches!(group.location, Location::Zone(_));
        let is_stable = manager.status.as_ref().and_then(|status| status.is_stable) == Some(true);
        let mut members = Members::default();
        if target > 0 || !is_stable || placed(manager) > Some(0) {
            members = Members::new(self.api.members(group).await?, manager);
        }
        let mut requests = Vec::new();
        let may_be_queued = members
            .instances
            .iter()
            .any(|instance| instance.state == InstanceState::Creating);
        if is_atomic && (may_be_queued || self.awaits_request(group)) {
            requests = self
                .api
                .resize_requests(group)
                .await?
                .iter()
                .filter_map(ResizeRequest::new)
                .collect();
            members.mark_queued(&requests);
            self.follow_up_request(group, &requests);
        }

        let options = template
            .kube_env
            .as_ref()
            .map(|env| env.options.clone())
            .unwrap_or_default();
        let zones = zones_of(group, manager);
        let machine_types = flexible_types(manager);
        let mut revision = DefaultHasher::new();
        let overrides = (manager.all_instances_config.as_ref())
            .and_then(|it| it.properties.as_ref()?.metadata.get("kube-env"));
        (&key, &zones, &machine_types, overrides).hash(&mut revision);
        let revision = format!("{:x}", revision.finish());
        let unnamed = members.without_zone
            + placed(manager).map_or(0, |placed| target.saturating_sub(placed));
        let base_name = if takes_names(group, manager) {
            manager.base_instance_name.clone()
        } else {
            None
        };
        let detail = Detail {
            group: group.clone(),
            template,
            zones,
            machine_types,
            base_name,
            unnamed,
            requests,
        };
        let mut state = GroupState::new(group.id(), bounds, target, detail);
        state.created.clone_from(&manager.creation_timestamp);
        state.cluster_marks = settings.cluster_marks();
        state.hourly_price = state.detail.template.hourly_price;
        state.name = group.name.clone();
        state.template_revision = revision;
        state.options = options;
        state.instances = members.instances;
        state.launch_failure = members.failure_without_zone;
        (state.busy, state.write_failure) = self.last_write(group);
        state.capabilities.force_delete = true;
        state.capabilities.atomic_increase = is_atomic;
        Ok(Some(state))
    }

    async fn template_at(&self, key: &TemplateKey) -> Result<Arc<Template>> {
        if let Some(known) = self.memory().templates.get(key) {
            return Ok(known.clone());
        }
        let template = Arc::new(Template::from(self.api.template(&key.0).await?));
        self.memory()
            .templates
            .insert(key.clone(), template.clone());
        Ok(template)
    }
}

struct Examined {
    group: GroupRef,
    template: Option<TemplateKey>,
    state: Result<Option<State>>,
}

/// Returns the key of the template that new instances get. During a canary, the version without a size
/// of its own gets the new instances.
fn template_key(manager: &Manager) -> Option<TemplateKey> {
    let main = manager.versions.iter().find(|version| {
        version
            .target_size
            .as_ref()
            .is_none_or(|size| size.fixed.or(size.percent).is_none())
    });
    let url = main.and_then(|version| version.instance_template.as_ref());
    Some((
        url.or(manager.instance_template.as_ref())?.clone(),
        manager.id,
    ))
}

fn names<'a>(urls: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let names = urls.map(|url| links::last_segment(url));
    names
        .filter(|name| links::is_segment(name))
        .map(str::to_owned)
        .collect()
}

fn zones_of(group: &GroupRef, manager: &Manager) -> BTreeSet<String> {
    if let Location::Zone(zone) = &group.location {
        return BTreeSet::from([zone.clone()]);
    }
    let zones = manager.distribution_policy.iter().flat_map(|it| &it.zones);
    names(zones.filter_map(|entry| entry.zone.as_ref()))
}

fn flexible_types(manager: &Manager) -> BTreeSet<String> {
    let selections =
        (manager.instance_flexibility_policy.iter()).flat_map(|it| it.instance_selections.values());
    names(selections.flat_map(|it| &it.machine_types))
}

/// How many instances fill the target, by the same reply that gave the target.
fn placed(manager: &Manager) -> Option<u32> {
    let now = manager.current_actions.as_ref()?;
    let counts = [
        now.none,
        now.creating,
        now.creating_without_retries,
        now.recreating,
        now.refreshing,
        now.restarting,
        now.resuming,
        now.starting,
        now.stopping,
        now.suspending,
        now.verifying,
    ];
    counts
        .into_iter()
        .flatten()
        .map(i64::from)
        .sum::<i64>()
        .try_into()
        .ok()
}

/// Whether callers may name the group's new instances. A named instance is stateful, which rules out
/// policies that swap instances for others.
fn takes_names(group: &GroupRef, manager: &Manager) -> bool {
    let policy = manager.update_policy.as_ref();
    let kind = policy.and_then(|policy| policy.r#type.as_ref()?.name());
    let method = policy.and_then(|policy| policy.replacement_method.as_ref()?.name());
    let redistribution =
        policy.and_then(|policy| policy.instance_redistribution_type.as_ref()?.name());
    let substitutes = kind == Some("PROACTIVE") && method != Some("RECREATE");
    let redistributes =
        matches!(group.location, Location::Region(_)) && redistribution != Some("NONE");
    !substitutes && !redistributes
}
