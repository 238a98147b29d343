//! EKS managed node groups. Each has the name of its Auto Scaling group.

use std::{collections::BTreeMap, time::Duration};

use axum::{
    Json, Router,
    body::Bytes,
    extract::{Path, RawQuery, State},
    http::{Method, Uri},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{Clock, Form, Outcome, Service, errors::brief, launch, paging::page};
use crate::{
    CallClass, GroupSpec, Machine, MockCloud, Taint,
    clouds::aws::{ACCOUNT, REGION, node, subnet, tags, uuid},
    world::{Call, Fleet, Group, Refusal},
};

const EFFECTS: [(&str, &str); 3] = [
    ("NoSchedule", "NO_SCHEDULE"),
    ("NoExecute", "NO_EXECUTE"),
    ("PreferNoSchedule", "PREFER_NO_SCHEDULE"),
];

pub(super) fn routes() -> Router<MockCloud> {
    Router::new()
        .route("/clusters/{cluster}", get(super::cluster::describe))
        .route("/clusters/{cluster}/node-groups", get(list).post(create))
        .route(
            "/clusters/{cluster}/node-groups/{name}",
            get(describe).delete(delete),
        )
        .route(
            "/clusters/{cluster}/node-groups/{name}/update-config",
            post(update),
        )
        .method_not_allowed_fallback(unserved)
        .fallback(unserved)
}

async fn unserved(method: Method, uri: Uri) -> Response {
    let message = format!(
        "{method} {} is not served by the nodelab mock",
        brief(uri.path())
    );
    Service::Eks.refuse(
        "",
        Refusal::native(404, "UnknownOperationException", message),
    )
}

pub(super) fn reply(action: &str, outcome: Outcome<Value>) -> Response {
    outcome.map_or_else(
        |refusal| Service::Eks.refuse(action, refusal),
        |body| Json(body).into_response(),
    )
}

fn invalid(cause: impl ToString) -> Refusal {
    Service::Eks.invalid(cause.to_string())
}

fn parse<T: DeserializeOwned>(body: &[u8]) -> Outcome<T> {
    serde_json::from_slice(body).map_err(invalid)
}

fn is_in(group: &Group, cluster: &str) -> bool {
    group.spec.aws.managed && tags::cluster(&group.spec) == cluster
}

fn find<'a>(fleet: &'a Fleet, cluster: &str, name: &str) -> Outcome<&'a Group> {
    let missing = || {
        Refusal::native(
            404,
            "ResourceNotFoundException",
            format!("No node group found for name: {name}."),
        )
    };
    fleet
        .group(name)
        .filter(|group| is_in(group, cluster))
        .ok_or_else(missing)
}

async fn list(
    State(mock): State<MockCloud>,
    Path(cluster): Path<String>,
    RawQuery(query): RawQuery,
) -> Response {
    let form = Form::parse(query.unwrap_or_default().as_bytes(), b"").unwrap_or_default();
    let listed = mock.read(
        Call::new(CallClass::Read, "eks:ListNodegroups"),
        |fleet, _| {
            let names = fleet
                .groups()
                .filter(|group| is_in(group, &cluster))
                .map(|group| (group.name().to_owned(), group.name()));
            let page = page(form.params(Service::Eks), 100, 1..=100, names)?;
            Ok(json!({ "nodegroups": page.items, "nextToken": page.next }))
        },
    );
    reply("ListNodegroups", listed.await)
}

async fn describe(
    State(mock): State<MockCloud>,
    Path((cluster, name)): Path<(String, String)>,
) -> Response {
    let call = Call::new(CallClass::Read, "eks:DescribeNodegroup").group(brief(&name));
    let described = mock.read(call, |fleet, _| {
        Ok(nodegroup(find(fleet, &cluster, &name)?, "ACTIVE", &mock))
    });
    reply("DescribeNodegroup", described.await)
}

fn nodegroup(group: &Group, status: &str, mock: &MockCloud) -> Value {
    let (name, spec, cluster) = (group.name(), &group.spec, tags::cluster(&group.spec));
    let taint = |taint: &Taint| {
        let effect = EFFECTS
            .iter()
            .find(|(effect, _)| *effect == taint.effect)
            .map(|(_, eks)| eks);
        let mut json = json!({ "key": taint.key, "effect": effect });
        if !taint.value.is_empty() {
            json["value"] = taint.value.as_str().into();
        }
        json
    };
    let ami_type = match (group.machine.arch.as_str(), group.machine.gpus) {
        ("arm64", _) => "AL2023_ARM_64_STANDARD",
        (_, 0) => "AL2023_x86_64_STANDARD",
        _ => "AL2023_x86_64_NVIDIA",
    };
    let types = [
        std::slice::from_ref(&group.machine.name),
        &spec.aws.instance_types,
    ]
    .concat();
    json!({ "nodegroup": {
        "nodegroupName": name,
        "nodegroupArn": format!("arn:aws:eks:{REGION}:{ACCOUNT}:nodegroup/{cluster}/{name}/{}", uuid(name)),
        "clusterName": cluster,
        "version": super::cluster::VERSION,
        "createdAt": Clock::of(mock).at(Duration::ZERO).as_second(),
        "status": status,
        "capacityType": node::capacity_type(group),
        "scalingConfig": { "minSize": spec.min, "maxSize": spec.max, "desiredSize": group.target },
        "instanceTypes": types,
        "subnets": Vec::from_iter(group.zones.iter().map(|zone| subnet(zone))),
        "amiType": ami_type,
        "diskSize": spec.aws.disk(),
        "labels": tags::node_labels(group),
        "taints": Vec::from_iter(spec.taints.iter().map(taint)),
        "resources": { "autoScalingGroups": [{ "name": name }] },
        "health": { "issues": [] },
        "tags": spec.tags,
    }})
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Scaling {
    min_size: Option<u32>,
    max_size: Option<u32>,
    desired_size: Option<u32>,
}

impl Scaling {
    /// Sets the bounds and returns the target.
    fn apply(&self, spec: &mut GroupSpec, target: u32) -> Outcome<u32> {
        (spec.min, spec.max) = (
            self.min_size.unwrap_or(spec.min),
            self.max_size.unwrap_or(spec.max),
        );
        let desired = self.desired_size.unwrap_or(target);
        if !(spec.min..=spec.max).contains(&desired) {
            return Err(invalid(format!(
                "Desired size {desired} must be between minimum {} and maximum {}",
                spec.min, spec.max
            )));
        }
        Ok(desired)
    }
}

/// Adds taints written in EKS's way. An effect that EKS lacks is refused with the rest of the spec.
fn add_taints(spec: &mut GroupSpec, taints: Vec<Taint>) {
    for taint in taints.into_iter().map(from_eks) {
        spec.taints
            .retain(|own| (&own.key, &own.effect) != (&taint.key, &taint.effect));
        spec.taints.push(taint);
    }
}

fn from_eks(taint: Taint) -> Taint {
    let effect = EFFECTS.iter().find(|(_, eks)| *eks == taint.effect);
    Taint {
        effect: effect.map_or(taint.effect, |(effect, _)| (*effect).into()),
        ..taint
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct NewNodegroup {
    nodegroup_name: String,
    scaling_config: Scaling,
    instance_types: Vec<String>,
    subnets: Vec<String>,
    capacity_type: Option<String>,
    disk_size: Option<u32>,
    labels: BTreeMap<String, String>,
    taints: Vec<Taint>,
    tags: BTreeMap<String, String>,
    launch_template: Option<serde::de::IgnoredAny>,
}

impl NewNodegroup {
    fn spec(self, cluster: &str) -> Outcome<GroupSpec> {
        let (first, others) = match self.instance_types.split_first() {
            Some((first, others)) => (first.as_str(), others),
            None if self.launch_template.is_none() => ("t3.medium", &[][..]),
            None => {
                return Err(invalid(
                    "The nodelab mock needs instanceTypes beside a launchTemplate",
                ));
            }
        };
        let mut spec = GroupSpec::new(self.nodegroup_name)
            .machine(Machine::named(first))
            .bounds(1, 2);
        spec.size = Some(self.scaling_config.apply(&mut spec, 2)?);
        spec.zones = launch::zones_of(self.subnets.iter().map(String::as_str));
        spec.spot = self.capacity_type.as_deref() == Some("SPOT");
        (spec.labels, spec.tags) = (self.labels, self.tags);
        add_taints(&mut spec, self.taints);
        (spec.aws.managed, spec.aws.instance_types) = (true, others.to_vec());
        (spec.aws.disk_gib, spec.aws.edits.cluster) = (self.disk_size, Some(cluster.into()));
        Ok(spec)
    }
}

async fn create(
    State(mock): State<MockCloud>,
    Path(cluster): Path<String>,
    body: Bytes,
) -> Response {
    let created = mock.write(
        super::asked::of_nodegroup(Call::new(CallClass::Other, "eks:CreateNodegroup"), &body),
        |world, cause| {
            let spec = parse::<NewNodegroup>(&body)?.spec(&cluster)?;
            let name = spec.name.clone();
            if world.fleet.group(&name).is_some() {
                return Err(Refusal::native(
                    409,
                    "ResourceInUseException",
                    format!("NodeGroup already exists with name {name}"),
                ));
            }
            world.create_group(spec, cause).map_err(invalid)?;
            Ok(nodegroup(
                find(&world.fleet, &cluster, &name)?,
                "CREATING",
                &mock,
            ))
        },
    );
    reply("CreateNodegroup", created.await)
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct NewConfig {
    scaling_config: Scaling,
    labels: LabelChanges,
    taints: TaintChanges,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct LabelChanges {
    add_or_update_labels: BTreeMap<String, String>,
    remove_labels: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct TaintChanges {
    add_or_update_taints: Vec<Taint>,
    remove_taints: Vec<Taint>,
}

async fn update(
    State(mock): State<MockCloud>,
    Path((cluster, name)): Path<(String, String)>,
    body: Bytes,
) -> Response {
    let call = Call::new(CallClass::Resize, "eks:UpdateNodegroupConfig").group(brief(&name));
    let call = super::asked::of_nodegroup(call, &body);
    let updated = mock.write(call, |world, cause| {
        let (group, config) = (find(&world.fleet, &cluster, &name)?, parse::<NewConfig>(&body)?);
        let (mut spec, id) = (group.spec.clone(), uuid(&format!("{name} {}", group.version)));
        let target = config.scaling_config.apply(&mut spec, group.target)?;
        spec.labels.retain(|key, _| !config.labels.remove_labels.contains(key));
        spec.labels.extend(config.labels.add_or_update_labels);
        for gone in config.taints.remove_taints.into_iter().map(from_eks) {
            spec.taints.retain(|own| (&own.key, &own.effect) != (&gone.key, &gone.effect));
        }
        add_taints(&mut spec, config.taints.add_or_update_taints);
        world.update_group(&name, |own| *own = spec).map_err(invalid)?;
        world.set_target(&name, target, cause);
        Ok(json!({ "update": { "id": id.to_string(), "status": "Successful", "type": "ConfigUpdate" } }))
    });
    reply("UpdateNodegroupConfig", updated.await)
}

async fn delete(
    State(mock): State<MockCloud>,
    Path((cluster, name)): Path<(String, String)>,
) -> Response {
    let call = Call::new(CallClass::Other, "eks:DeleteNodegroup").group(brief(&name));
    let deleted = mock.write(call, |world, cause| {
        let described = nodegroup(find(&world.fleet, &cluster, &name)?, "DELETING", &mock);
        world.delete_group(&name, cause);
        Ok(described)
    });
    reply("DeleteNodegroup", deleted.await)
}
