//! Taints, cordons and registration.

use k8s_openapi::api::core::v1::{Node, Taint};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams},
};
use nodelab_objects::Api;
use nodelab_scheduling::Labels;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::Context;
use crate::{
    decide::{Edit, Enrolment},
    names::{
        CANDIDATE_TAINT, DELETION_TAINT, ENDING, OWN_CORDON, REGISTERED_LABEL, UNREGISTERED_TAINT,
    },
    observe::cluster::{NodeRecord, has_code, in_time},
    settings::Settings,
};

/// A Node has other writers, so a conflict is routine.
const ATTEMPTS: u32 = 8;

/// The Node as it is now, unless it is gone or another has its name.
pub(super) async fn read(context: &Context, known: &NodeRecord) -> kube::Result<Option<Node>> {
    let node = in_time(Api::<Node>::all(context.client.clone()).get_opt(known.name())).await?;
    Ok(node.filter(|node| node.uid().unwrap_or_default() == known.uid))
}

pub(crate) async fn edit(context: &Context, known: &NodeRecord, edit: &Edit) -> kube::Result<()> {
    let settings = &context.settings;
    change(context, known, |node| match edit {
        Edit::Register(enrolment) => registered(node, enrolment),
        Edit::Mark => with_taint(node, CANDIDATE_TAINT, "PreferNoSchedule", settings),
        Edit::Unmark => without_taints(node, &[CANDIDATE_TAINT]),
        // The plan was made from a watch that had yet to show that the instance may be ending.
        Edit::Release if NodeRecord::parse(node).is_ending && !known.is_ending => None,
        Edit::Release => opened(node),
        Edit::Condemn => {
            let mut patch = closed(node, settings).unwrap_or_default();
            patch["metadata"]["annotations"][ENDING] = "true".into();
            Some(patch)
        }
    })
    .await
}

/// Returns the patch that registers a Node. It is one write, so that no pod lands before the pool's taints do.
fn registered(node: &Node, enrolment: &Enrolment) -> Option<Value> {
    let mut all: Vec<_> = taints(node)
        .filter(|taint| taint.key != UNREGISTERED_TAINT)
        .collect();
    for taint in &enrolment.taints {
        if all
            .iter()
            .all(|other| (&other.key, &other.effect) != (&taint.key, &taint.effect))
        {
            all.push(taint);
        }
    }
    // What the Node has by now is someone else's, and stays.
    let mut labels = lacking(&enrolment.labels, node.labels());
    labels.insert(REGISTERED_LABEL.into(), "true".into());
    let annotations = lacking(&enrolment.annotations, node.annotations());
    // A second time would bring back startup taints that have been lifted.
    NodeRecord::parse(node).awaits_registration().then(|| {
        json!({
            "metadata": {"labels": labels, "annotations": annotations},
            "spec": {"taints": all},
        })
    })
}

fn lacking(wanted: &Labels, present: &Labels) -> Labels {
    let mut lacking = wanted.clone();
    lacking.retain(|key, _| !present.contains_key(key));
    lacking
}

/// Opens a node whose instance is known not to be ending.
pub(super) async fn open(context: &Context, known: &NodeRecord) -> kube::Result<()> {
    change(context, known, opened).await
}

/// Returns the patch that removes our taints, cordon and annotations, even if someone has removed some of them.
fn opened(node: &Node) -> Option<Value> {
    let has = |key: &str| node.annotations().contains_key(key);
    if !(has(OWN_CORDON) || has(ENDING) || taints(node).any(|it| it.key == DELETION_TAINT)) {
        return None;
    }
    let mut patch = without_taints(node, &[DELETION_TAINT, CANDIDATE_TAINT]).unwrap_or_default();
    patch["metadata"] = json!({"annotations": {OWN_CORDON: null, ENDING: null}});
    if has(OWN_CORDON) {
        patch["spec"]["unschedulable"] = Value::Null;
    }
    Some(patch)
}

/// Cordons a node in one request. A taint needs a read first, which takes as long again.
pub(super) async fn cordon_unread(context: &Context, known: &NodeRecord) -> kube::Result<()> {
    if known.shape.unschedulable {
        return Ok(());
    }
    let patch = Patch::Merge(json!({
        "metadata": {"uid": known.uid, "annotations": {OWN_CORDON: "true"}},
        "spec": {"unschedulable": true},
    }));
    let nodes = Api::<Node>::all(context.client.clone());
    (in_time(nodes.patch(known.name(), &PatchParams::default(), &patch)).await).map(drop)
}

/// Closes a node to new pods.
pub(super) async fn close(context: &Context, known: &NodeRecord) -> kube::Result<()> {
    change(context, known, |node| closed(node, &context.settings)).await
}

/// The taint, the cordon and the note of whose cordon it is go in one write, so that a crash
/// cannot part them.
fn closed(node: &Node, settings: &Settings) -> Option<Value> {
    let mut patch = with_taint(node, DELETION_TAINT, "NoSchedule", settings)?;
    if settings.draining.cordon
        && node.spec.as_ref().and_then(|spec| spec.unschedulable) != Some(true)
    {
        patch["metadata"] = json!({"annotations": {OWN_CORDON: "true"}});
        patch["spec"]["unschedulable"] = true.into();
    }
    Some(patch)
}

async fn change(
    context: &Context,
    known: &NodeRecord,
    patch: impl Fn(&Node) -> Option<Value>,
) -> kube::Result<()> {
    let nodes = Api::<Node>::all(context.client.clone());
    let params = PatchParams::default();
    let mut attempt = 1;
    loop {
        let Some(node) = read(context, known).await? else {
            return Ok(());
        };
        let Some(mut patch) = patch(&node) else {
            return Ok(());
        };
        patch["metadata"]["resourceVersion"] = node.resource_version().into();
        match in_time(nodes.patch(known.name(), &params, &Patch::Merge(patch))).await {
            Err(error) if has_code(&error, 409) && attempt < ATTEMPTS => attempt += 1,
            Err(error) if !has_code(&error, 404) => return Err(error),
            _ => return Ok(()),
        }
    }
}

fn taints(node: &Node) -> impl Iterator<Item = &Taint> {
    node.spec
        .iter()
        .flat_map(|spec| spec.taints.iter().flatten())
}

fn with_taint(node: &Node, key: &str, effect: &str, settings: &Settings) -> Option<Value> {
    let value = Some(settings.date(Instant::now()).as_second().to_string());
    let taint = Taint {
        key: key.to_owned(),
        value,
        effect: effect.to_owned(),
        time_added: None,
    };
    let all: Vec<_> = taints(node).chain([&taint]).collect();
    taints(node)
        .all(|taint| taint.key != key)
        .then(|| json!({"spec": {"taints": all}}))
}

fn without_taints(node: &Node, keys: &[&str]) -> Option<Value> {
    let kept: Vec<_> = taints(node)
        .filter(|taint| !keys.contains(&taint.key.as_str()))
        .collect();
    (kept.len() < taints(node).count()).then(|| json!({"spec": {"taints": kept}}))
}
