//! EKS managed node groups. Each has the name of its Auto Scaling group.

mod changes;
mod cluster;
mod upgrades;

use axum::{
    Json, Router,
    extract::{Path, RawQuery, State},
    http::{Method, Uri},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{Clock, Form, Outcome, Service, errors::brief, paging::page};
use crate::{
    CallClass, MockCloud, Taint,
    clouds::{
        aws::{ACCOUNT, ImageFamily, group_subnet, node, tags, uuid},
        ec2,
    },
    world::{Call, Fleet, Group, Refusal},
};

const EFFECTS: [(&str, &str); 3] = [
    ("NoSchedule", "NO_SCHEDULE"),
    ("NoExecute", "NO_EXECUTE"),
    ("PreferNoSchedule", "PREFER_NO_SCHEDULE"),
];

pub(super) fn routes() -> Router<MockCloud> {
    Router::new()
        .route("/clusters/{cluster}", get(cluster::describe))
        .route(
            "/clusters/{cluster}/node-groups",
            get(list).post(changes::create),
        )
        .route(
            "/clusters/{cluster}/node-groups/{name}",
            get(describe).delete(delete),
        )
        .route(
            "/clusters/{cluster}/node-groups/{name}/update-config",
            post(changes::update),
        )
        .route(
            "/clusters/{cluster}/node-groups/{name}/update-version",
            post(upgrades::start),
        )
        .route("/clusters/{cluster}/updates/{id}", get(upgrades::describe))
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
        let group = find(fleet, &cluster, &name)?;
        Ok(nodegroup(
            group,
            if group.turnover().is_some() {
                "UPDATING"
            } else {
                "ACTIVE"
            },
            &mock,
        ))
    });
    reply("DescribeNodegroup", described.await)
}

fn nodegroup(group: &Group, status: &str, mock: &MockCloud) -> Value {
    let name = group.name();
    let spec = &group.spec;
    let cluster = tags::cluster(&group.spec);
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
    let ami_type = match (
        spec.aws.image,
        group.machine.arch.as_str(),
        group.machine.gpus,
    ) {
        (ImageFamily::Windows, ..) => "WINDOWS_CORE_2022_x86_64",
        (ImageFamily::Bottlerocket, "arm64", _) => "BOTTLEROCKET_ARM_64",
        (ImageFamily::Bottlerocket, _, 0) => "BOTTLEROCKET_x86_64",
        (ImageFamily::Bottlerocket, ..) => "BOTTLEROCKET_x86_64_NVIDIA",
        (_, "arm64", _) => "AL2023_ARM_64_STANDARD",
        (_, _, 0) => "AL2023_x86_64_STANDARD",
        _ => "AL2023_x86_64_NVIDIA",
    };
    let region = ec2::region_of(&group.zones[0]).unwrap_or_default();
    let created = Clock::of(mock).at(group.created_at).as_second();
    let types = [
        std::slice::from_ref(&group.machine.name),
        &spec.aws.instance_types,
    ]
    .concat();
    let mut reply = json!({ "nodegroup": {
        "nodegroupName": name,
        "nodegroupArn": format!("arn:aws:eks:{region}:{ACCOUNT}:nodegroup/{cluster}/{name}/{}", uuid(name)),
        "clusterName": cluster,
        "version": cluster::VERSION,
        "releaseVersion": format!("{}.0-20260101", cluster::VERSION),
        "nodeRole": format!("arn:aws:iam::{ACCOUNT}:role/{cluster}-nodes"),
        "updateConfig": { "maxUnavailable": 1 },
        "createdAt": created,
        "modifiedAt": created,
        "status": status,
        "capacityType": node::capacity_type(group),
        "scalingConfig": { "minSize": spec.min, "maxSize": spec.max, "desiredSize": group.target },
        "instanceTypes": types,
        "subnets": Vec::from_iter(group.zones.iter().map(|zone| group_subnet(group, zone))),
        "amiType": ami_type,
        "diskSize": spec.aws.disk(),
        "labels": tags::node_labels(group),
        "taints": Vec::from_iter(spec.taints.iter().map(taint)),
        "resources": { "autoScalingGroups": [{ "name": name }] },
        "health": { "issues": [] },
        "tags": spec.tags,
    }});
    for (name, value) in spec
        .aws
        .edits
        .nodegroup
        .iter()
        .filter(|(_, value)| !value.is_null())
    {
        reply["nodegroup"][name] = value.clone();
    }
    reply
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
