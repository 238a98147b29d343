//! `nodelab explain`.

use std::path::Path;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use nodelab_autoscaler::{
    Settings,
    explain::{GroupReport, Observation, PodReport},
};
use serde_json::{Value, json};

use super::{Exit, Output, inspected::Inspected};

#[derive(clap::Args)]
#[command(
    after_help = "It only reads, and reasons as the reference autoscaler does.

Examples:
  nodelab explain --cloud aws --mock http://127.0.0.1:4566
  nodelab explain deployment.yaml --cloud aws --mock http://127.0.0.1:4566
  nodelab explain nodes --cloud aws --mock http://127.0.0.1:4566 --core-flag=--scale-down-utilization-threshold=0.7"
)]
pub(super) struct Args {
    /// pods (all that are pending), pod/[NAMESPACE/]NAME, nodes, node/NAME, or a manifest's path
    #[arg(default_value = "pods")]
    what: String,
    /// A flag that the autoscaler runs with
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    core_flag: Vec<String>,
    #[command(flatten)]
    inspected: Inspected,
}

enum Subject<'a> {
    PendingPods,
    Pod { namespace: &'a str, name: &'a str },
    Manifest(Vec<Pod>),
    Nodes(Option<&'a str>),
}

fn subject(what: &str) -> Result<Subject<'_>> {
    Ok(match what.split('/').collect::<Vec<_>>()[..] {
        ["pods"] => Subject::PendingPods,
        ["nodes"] => Subject::Nodes(None),
        _ if Path::new(what).exists() => {
            Subject::Manifest(nodelab_conformance::pods_in(Path::new(what))?)
        }
        ["pod" | "pods", name] => Subject::Pod {
            namespace: "default",
            name,
        },
        ["pod" | "pods", namespace, name] => Subject::Pod { namespace, name },
        ["node" | "nodes", name] => Subject::Nodes(Some(name)),
        _ => anyhow::bail!("{what} is no file, nor pods, pod/NAME, nodes or node/NAME"),
    })
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    let (subject, settings) = (
        subject(&args.what)?,
        Settings::from_flags(args.core_flag.iter().cloned())?,
    );
    let (cluster, provider) = args.inspected.connect().await?;
    let seen = Observation::take(&cluster, &*provider, settings).await?;
    let reports = match subject {
        Subject::Nodes(name) => return nodes(&seen, name, output),
        Subject::PendingPods => seen.pending_pods().collect(),
        Subject::Manifest(pods) => pods.iter().map(|pod| seen.pod(pod)).collect(),
        Subject::Pod { namespace, name } => {
            let pod = Api::<Pod>::namespaced(cluster, namespace)
                .get_opt(name)
                .await?;
            vec![seen.pod(&pod.with_context(|| format!("there is no pod {namespace}/{name}"))?)]
        }
    };
    output.result(
        &reports.iter().map(pod_json).collect::<Vec<_>>(),
        pods_text(&reports),
    );
    Ok(Exit::Success)
}

fn pod_json(report: &PodReport) -> Value {
    let group = |group: &GroupReport| json!({"id": group.id, "name": group.name, "helps": group.obstacle.is_none(), "reason": group.obstacle.as_ref().map(ToString::to_string)});
    json!({
        "pod": report.pod,
        "needsNoGrowth": report.needs_no_growth.as_ref().map(ToString::to_string),
        "groups": report.groups.iter().map(group).collect::<Vec<_>>(),
    })
}

/// Replicas have the same reasons, which are given once.
fn pods_text(reports: &[PodReport]) -> String {
    let mut alike: Vec<(String, &str, usize)> = Vec::new();
    for report in reports {
        let mut reasons: String = report
            .needs_no_growth
            .iter()
            .map(|why| format!("\n  needs no new node: {why}"))
            .collect();
        for group in &report.groups {
            let verdict = group
                .obstacle
                .as_ref()
                .map_or("would help".into(), |why| format!("would not help: {why}"));
            reasons += &format!("\n  {} {verdict}", group.name);
        }
        match alike.iter_mut().find(|(known, _, _)| *known == reasons) {
            Some((_, _, others)) => *others += 1,
            None => alike.push((reasons, &report.pod, 0)),
        }
    }
    let paragraph = |(reasons, pod, others): &(String, &str, usize)| match others {
        0 => format!("{pod}{reasons}"),
        _ => format!("{pod}, and {others} like it{reasons}"),
    };
    if alike.is_empty() {
        "no pod is pending".into()
    } else {
        alike.iter().map(paragraph).collect::<Vec<_>>().join("\n")
    }
}

fn nodes(seen: &Observation, only: Option<&str>, output: &Output) -> Result<Exit> {
    let (mut json, mut text) = (Vec::new(), Vec::new());
    for name in only.map_or_else(|| seen.node_names().collect(), |name| vec![name]) {
        let blockers = seen
            .node(name)
            .with_context(|| format!("there is no Node {name}"))?;
        let blockers: Vec<_> = blockers.iter().map(ToString::to_string).collect();
        text.push(format!(
            "{name} {}",
            if blockers.is_empty() {
                "is unneeded, and nothing blocks its removal"
            } else {
                "stays"
            }
        ));
        text.extend(blockers.iter().map(|blocker| format!("  {blocker}")));
        json.push(json!({"node": name, "blockers": blockers}));
    }
    output.result(&json, text.join("\n"));
    Ok(Exit::Success)
}
