//! Keeps a group in the world and its object in step, whichever of them changed.

use std::collections::BTreeSet;

use http::Method;
use kube::Result;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{
    Context,
    adopt::instance_type,
    causes::{self, Causes},
    settings,
};
use crate::{
    CallClass, FaultKind, Machine, MockCloud, Phase,
    clouds::clusterapi::{
        annotations::{self, Annotations},
        api::{Kind, Management, Object},
        objects,
    },
    ledger::Cause,
    spec::MAX_GROUP_SIZE,
    world::{Group, LaunchFailure, Serial, Settings, World},
};

pub(super) const INFRASTRUCTURE_NAME: &str = "/spec/template/spec/infrastructureRef/name";

/// What the world and the objects last agreed on, which tells whose change a difference is.
pub(super) struct Tracked {
    pub(super) kind: Kind,
    pub(super) namespace: String,
    pub(super) causes: Causes,
    /// The instances that have had a Machine.
    pub(super) born: BTreeSet<Serial>,
    /// When to reconcile next.
    pub(super) due: Option<Instant>,
    /// The controllers take a moment to act on new replicas, as the races of a real cluster need.
    pub(super) quiet_until: Instant,
    pub(super) deleted: bool,
    replicas: u32,
    revision: u64,
    rollouts: u32,
    annotations: Annotations,
    template: Value,
    settings: Settings,
    instances: Vec<(Serial, Phase, Option<LaunchFailure>)>,
}

impl Tracked {
    pub(super) fn new(group: &Group, annotations: Annotations, object: &Value) -> Self {
        Self {
            kind: group.spec.clusterapi.kind.into(),
            namespace: object.namespace().into(),
            causes: Causes::default(),
            born: BTreeSet::new(),
            due: Some(Instant::now()),
            quiet_until: Instant::now(),
            deleted: false,
            replicas: group.target,
            revision: group.revision,
            rollouts: group.rollouts,
            annotations,
            template: object["spec"]["template"]["spec"].clone(),
            settings: settings::of(object),
            instances: Vec::new(),
        }
    }

    /// Creates the objects of a group that so far exists only in the world.
    pub(super) async fn install(mock: &MockCloud, api: &Management, group: &Group) -> Result<Self> {
        let options = &group.spec.clusterapi;
        let kind = Kind::from(options.kind);
        let namespace = options.namespace();
        let path = format!("/api/v1/namespaces/{namespace}");
        if options.namespace.is_some() && api.find(&path).await?.is_none() {
            let metadata = json!({"name": namespace, "labels": api.labels});
            let object = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
            api.send(Method::POST, "/api/v1/namespaces", &object)
                .await?;
        }
        let below = kind.infrastructure();
        let infrastructure = json!({
            "metadata": {"name": group.name(), "namespace": namespace},
            "spec": objects::infrastructure_spec(below, group),
        });
        let mut infrastructure = api.create(below, infrastructure).await?;
        let status = objects::infrastructure_status(below, group);
        api.set_status(below, &mut infrastructure, status).await?;
        let annotations = mock.with_world(|world| annotations::of_group(world, group));
        // A rollout that a rule asked for before the mock joined is still to come.
        let mut group = group.clone();
        group.rollouts = 0;
        let object = api
            .create(kind, api.group_object(&group, &annotations))
            .await?;
        let mut tracked = Self::new(&group, annotations, &object);
        let existing = mock.with_world(|world| world.fleet.members(&group).count());
        let existing = u32::try_from(existing).unwrap_or(u32::MAX);
        (tracked.causes).resized(existing, group.target, &group.target_cause);
        Ok(tracked)
    }

    pub(super) fn wake(&mut self) {
        self.due = Some(self.quiet_until.max(Instant::now()));
    }

    /// Whether the world has a change that the object lacks.
    pub(super) fn is_behind(&self, group: Option<&Group>) -> bool {
        let agreed = (self.replicas, self.revision, self.rollouts);
        !self.deleted && group.is_none_or(|g| (g.target, g.revision, g.rollouts) != agreed)
    }

    pub(super) fn notice_instances(&mut self, world: &World, name: &str) {
        let facts = |i: &crate::world::Instance| (i.serial, i.phase, i.failure);
        let now: Vec<_> = match world.fleet.group(name) {
            Some(group) => world.fleet.members(group).map(facts).collect(),
            None => (world
                .fleet
                .instances()
                .filter(|i| i.group == name)
                .map(facts))
            .collect(),
        };
        if now != self.instances {
            self.instances = now;
            self.wake();
        }
    }
}

impl Context<'_> {
    /// Returns the group's object, if it still has one.
    pub(super) async fn agree(&mut self, cause: Option<&Cause>) -> Result<Option<Value>> {
        let kind = self.group.kind;
        let name = self.name;
        let mut object = self.api.get(kind, &self.group.namespace, name).await?;
        match (&mut object, self.in_world()) {
            (Some(object), Some(_)) if !object.is_deleting() => {
                self.take_in_replicas(object, cause);
                let cause = self.take_in_settings(settings::of(object), cause);
                self.take_in_spec(object, cause.as_ref()).await?;
                self.give_out(object).await?;
                return Ok(Some(object.take()));
            }
            (_, Some(_)) => {
                let cause = self.or_direct(cause, CallClass::Other, "delete");
                self.mock
                    .with_world(|world| world.delete_group(name, &cause));
                self.take_in_settings(Settings::default(), Some(&cause));
            }
            (Some(object), None) => self.api.delete(kind, object).await?,
            (None, None) => {}
        }
        self.group.deleted = true;
        Ok(object)
    }

    fn in_world(&self) -> Option<Group> {
        self.mock
            .with_world(|world| world.fleet.group(self.name).cloned())
    }

    fn or_direct(&self, cause: Option<&Cause>, class: CallClass, verb: &str) -> Cause {
        cause.cloned().unwrap_or_else(|| {
            let operation = format!("{}:{verb}", self.group.kind.plural());
            (self.mock).with_world(|world| causes::direct(world, self.name, class, operation))
        })
    }

    fn take_in_replicas(&mut self, object: &Value, cause: Option<&Cause>) {
        let agreed = self.group.replicas;
        // Cluster API's webhook fills in replicas that were left out.
        let wanted = object.replicas().unwrap_or_else(|| {
            let bounds = annotations::bounds(&object.strings("/metadata/annotations"));
            bounds.map_or(1, |(min, max)| agreed.clamp(min, max))
        });
        // A replica count above the limit, written without passing the gate, is set back.
        if wanted != agreed && wanted <= MAX_GROUP_SIZE {
            let cause = self.or_direct(cause, CallClass::Resize, "update");
            let target = self.mock.with_world(|world| {
                world.set_target(self.name, wanted, &cause);
                world.fleet.group(self.name).map(|group| group.target)
            });
            self.resized(target.unwrap_or(wanted), &cause);
        }
    }

    /// Records what was changed in the object. Returns the request that did it, if there was one.
    fn take_in_settings(&mut self, now: Settings, cause: Option<&Cause>) -> Option<Cause> {
        if now == self.group.settings {
            return cause.cloned();
        }
        let cause = self.or_direct(cause, CallClass::Other, "update");
        let before = &self.group.settings;
        (self.mock).with_world(|world| world.record_settings(self.name, before, &now, &cause));
        self.group.settings = now;
        Some(cause)
    }

    fn resized(&mut self, target: u32, cause: &Cause) {
        let group = &mut *self.group;
        let now = Instant::now();
        group.causes.resized(group.replicas, target, cause);
        group.replicas = target;
        if group.quiet_until <= now {
            group.quiet_until = now + self.mock.with_world(|world| world.beat());
            group.wake();
        }
    }

    /// Takes new bounds and a new machine type into the world.
    async fn take_in_spec(&mut self, object: &Value, cause: Option<&Cause>) -> Result<()> {
        let template = &object["spec"]["template"]["spec"];
        let mut machine = None;
        if *template != self.group.template {
            if template["infrastructureRef"] != self.group.template["infrastructureRef"] {
                let Some(found) = self.infrastructure(object).await? else {
                    return Ok(());
                };
                machine = instance_type(&found).map(Machine::named);
            }
            self.group.causes.rollout = Some(self.or_direct(cause, CallClass::Other, "update"));
            self.group.template = template.clone();
        }
        let bounds = annotations::bounds(&object.strings("/metadata/annotations"))
            .filter(|bounds| Some(*bounds) != annotations::bounds(&self.group.annotations));
        if bounds.is_none() && machine.is_none() {
            return Ok(());
        }
        self.mock.with_world(|world| {
            let updated = world.update_group(self.name, |spec| {
                (spec.min, spec.max) = bounds.unwrap_or((spec.min, spec.max));
                spec.machine = machine.unwrap_or_else(|| spec.machine.clone());
            });
            match updated {
                Ok(()) => self.group.revision += 1,
                Err(problem) => tracing::warn!(group = self.name, %problem, "ignoring a change"),
            }
        });
        if let Some((min, max)) = bounds {
            let agreed = [(annotations::MIN, min), (annotations::MAX, max)];
            (self.group.annotations).extend(agreed.map(|(key, n)| (key.into(), n.to_string())));
        }
        Ok(())
    }

    /// Writes the world's target, spec and rollouts to the object.
    async fn give_out(&mut self, object: &mut Value) -> Result<()> {
        let Some(group) = self.in_world() else {
            return Ok(());
        };
        let mut change = json!({});
        let mut annotations = self.group.annotations.clone();
        if object.replicas() != Some(group.target) {
            change["spec"]["replicas"] = group.target.into();
        }
        if group.rollouts != self.group.rollouts {
            change["spec"]["template"]["spec"]["bootstrap"] = objects::bootstrap(&group);
        }
        if group.revision != self.group.revision {
            self.update_infrastructure(object, &group).await?;
            annotations = (self.mock).with_world(|world| annotations::of_group(world, &group));
            let before = &self.group.annotations;
            for key in before.keys().chain(annotations.keys()) {
                if before.get(key) != annotations.get(key) {
                    change["metadata"]["annotations"][key] = json!(annotations.get(key));
                }
            }
        }
        if change != json!({}) {
            self.api.patch(self.group.kind, object, change).await?;
            // A change that the world writes to the object must not be attributed to a request.
            self.group.settings = settings::of(object);
        }
        if group.target != self.group.replicas {
            self.resized(group.target, &group.target_cause);
        }
        if group.rollouts != self.group.rollouts {
            let rule = (self.mock.faults().into_iter())
                .rfind(|status| status.rule.kind == FaultKind::Rollout && status.fired > 0);
            self.group.causes.rollout = rule.map(|rule| Cause::Fault { id: rule.id });
            self.group.template = object["spec"]["template"]["spec"].clone();
        }
        self.group.revision = group.revision;
        self.group.rollouts = group.rollouts;
        self.group.annotations = annotations;
        Ok(())
    }

    async fn infrastructure(&self, object: &Value) -> Result<Option<Value>> {
        let kind = self.group.kind.infrastructure();
        let name = object.text(INFRASTRUCTURE_NAME);
        self.api.get(kind, object.namespace(), name).await
    }

    /// Updates the infrastructure in place. A new template would start a rollout, and `update_group` must
    /// leave running instances alone.
    async fn update_infrastructure(&self, object: &Value, group: &Group) -> Result<()> {
        let kind = self.group.kind.infrastructure();
        if let Some(mut found) = self.infrastructure(object).await? {
            let change = json!({"spec": objects::infrastructure_spec(kind, group)});
            self.api.patch(kind, &mut found, change).await?;
            let status = objects::infrastructure_status(kind, group);
            self.api.set_status(kind, &mut found, status).await?;
        }
        Ok(())
    }
}
