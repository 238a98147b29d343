//! Groups that someone creates through the API. Only those on the mock's infrastructure are its own.

use kube::Result;
use nodelab_input::Problem;
use serde_json::{Value, json};

use super::{
    Address, Controller, causes,
    group::{INFRASTRUCTURE_NAME, Tracked},
};
use crate::{
    CallClass, GroupSpec, Machine, MockCloud,
    clouds::clusterapi::{
        Capacity, annotations,
        api::{Kind, Object, finalizers},
        objects,
        status::Status,
    },
    ledger::Cause,
    spec::MAX_GROUP_SIZE,
    world::Settings,
};

/// The machine type that an infrastructure template or pool names.
pub(super) fn instance_type(infrastructure: &Value) -> Option<&str> {
    settings(infrastructure)["instanceType"].as_str()
}

fn settings(infrastructure: &Value) -> &Value {
    let template = infrastructure.pointer("/spec/template/spec");
    template.unwrap_or(&infrastructure["spec"])
}

impl Controller {
    pub(super) async fn adopt(
        &mut self,
        mock: &MockCloud,
        address: &Address,
        cause: Option<&Cause>,
    ) -> Result<()> {
        let kind = address.0;
        let namespace = &address.1;
        let name = &address.2;
        let api = self.api.clone();
        let below = kind.infrastructure();
        let is_ours = |object: &Value| {
            object.text("/spec/template/spec/infrastructureRef/kind") == below.name()
                && (kind != Kind::Set
                    || object["metadata"]["labels"][Kind::Deployment.label()].is_null())
                && !object.is_deleting()
        };
        let object = api.get(kind, namespace, name).await?.filter(is_ours);
        let (Some(mut object), None) = (object, self.tracked(address)) else {
            self.newcomers.remove(address);
            return Ok(());
        };
        let template = object.text(INFRASTRUCTURE_NAME).to_owned();
        let found = api.get(below, namespace, &template).await?;
        let created = mock.with_world(|world| {
            let missing = || Problem::new(format!("there is no {} {template:?}", below.name()));
            let spec = spec_of(kind, &object, found.as_ref().ok_or_else(missing)?);
            if self.groups.contains_key(name) {
                return Err(Problem::new(format!(
                    "there is already a group called {name}"
                )));
            }
            let unset = annotations::bounds(&object.strings("/metadata/annotations"));
            let replicas = object.replicas().unwrap_or(unset.map_or(1, |(min, _)| min));
            let min = spec.min;
            let max = spec.max;
            // Replicas need not lie within the bounds, so the group starts empty.
            world.create_group(spec.bounds(0, max), &Cause::Cloud)?;
            world.update_group(name, |spec| spec.min = min)?;
            let operation = format!("{}:create", kind.plural());
            let cause = (cause.cloned())
                .unwrap_or_else(|| causes::direct(world, name, CallClass::Other, operation));
            world.record_settings(name, &Settings::default(), &Settings::existing(), &cause);
            world.set_target(name, replicas, &cause);
            Ok(world.fleet.group(name).map(|group| {
                let mut tracked = Tracked::new(group, annotations::of_group(world, group), &object);
                tracked.causes.resized(0, group.target, &cause);
                (tracked, objects::infrastructure_status(below, group))
            }))
        });
        match (created, found) {
            (Ok(Some((tracked, status))), Some(mut found)) => {
                self.groups.insert(name.clone(), tracked);
                self.newcomers.remove(address);
                let mut held_by = finalizers(&object);
                if !held_by.contains(&kind.finalizer().into()) {
                    held_by.push(kind.finalizer().into());
                    let change = json!({"metadata": {"finalizers": held_by}});
                    api.patch(kind, &mut object, change).await?;
                }
                api.set_status(below, &mut found, status).await
            }
            (Err(problem), _) => {
                self.newcomers.insert(address.clone());
                let status = Status {
                    version: api.version,
                    now: mock.timestamp(mock.elapsed()),
                    object: &object,
                };
                let why = status.condition("Available", Some("NotAvailable"), &problem.to_string());
                api.set_status(kind, &mut object, json!({"conditions": [why]}))
                    .await
            }
            _ => Ok(()),
        }
    }
}

fn spec_of(kind: Kind, object: &Value, infrastructure: &Value) -> GroupSpec {
    let mut tags = object.strings("/metadata/annotations");
    let (min, max) = annotations::bounds(&tags).unwrap_or((0, MAX_GROUP_SIZE));
    let mut spec = GroupSpec::new(object.name()).bounds(min, max);
    if let Some(name) = instance_type(infrastructure) {
        spec.machine = Machine::named(name);
    }
    spec.spot = settings(infrastructure)["spot"] == true;
    spec.foreign = object.text("/spec/clusterName") != MockCloud::CLUSTER;
    let zones = object["spec"]["failureDomains"]
        .as_array()
        .into_iter()
        .flatten();
    spec.zones = (zones.chain([&object["spec"]["template"]["spec"]["failureDomain"]]))
        .filter_map(|zone| Some(zone.as_str()?.to_owned()))
        .collect();
    spec.labels = object.strings("/spec/template/metadata/labels");
    spec.labels.retain(|key, _| reaches_nodes(key));
    tags.retain(|key, _| key.starts_with(&annotations::hint("")));
    spec.tags = tags;
    spec.clusterapi.kind = kind.as_group().unwrap_or_default();
    spec.clusterapi.namespace = Some(object.namespace().into());
    spec.clusterapi.capacity = Capacity::Template;
    spec
}

/// Whether Cluster API copies this label from a Machine to its Node.
fn reaches_nodes(key: &str) -> bool {
    let domain = key.split('/').next().unwrap_or_default();
    let is_under = |parent| {
        let rest = domain.strip_suffix(parent);
        rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    };
    domain == "node-role.kubernetes.io"
        || is_under("node-restriction.kubernetes.io")
        || is_under("node.cluster.x-k8s.io")
}
