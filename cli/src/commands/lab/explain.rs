//! `nodelab explain`.

use std::{collections::BTreeSet, path::Path};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use nodelab_autoscaler::{
    Settings, Strategy,
    explain::{Candidate, GroupReport, Observation, PodReport, PoolReport, has_node_pools},
};
use nodelab_objects::Api;
use serde_json::{Value, json};

use super::{Exit, Output, inspected::Inspected};

/// How many instance types the text shows for a pool; the JSON has every offering.
const TYPES_SHOWN: usize = 5;

#[derive(clap::Args)]
#[command(
    after_help = "It only reads, and reasons as the reference autoscaler does: with --strategy=node-pools if the cluster has NodePools and the cloud a catalogue, unless a --core-flag says otherwise.

Examples:
  nodelab explain --cloud aws --mock http://127.0.0.1:4566
  nodelab explain deployment.yaml --cloud aws --mock http://127.0.0.1:4566
  nodelab explain nodes --cloud aws --mock http://127.0.0.1:4566 --core-flag=--scale-down-utilization-threshold=0.7"
)]
pub(crate) struct Args {
    /// pods (all that are pending), pod/[NAMESPACE/]NAME, nodes, node/NAME, nodepools, or a manifest's path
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
    Manifest(nodelab_conformance::ManifestPods),
    Nodes(Option<&'a str>),
    Pools,
}

fn subject(what: &str) -> Result<Subject<'_>> {
    Ok(match what.split('/').collect::<Vec<_>>()[..] {
        ["pods"] => Subject::PendingPods,
        ["nodes"] => Subject::Nodes(None),
        ["nodepools"] => Subject::Pools,
        _ if Path::new(what).exists() => {
            Subject::Manifest(nodelab_conformance::pods_in(Path::new(what))?)
        }
        ["pod" | "pods", name] => Subject::Pod {
            namespace: "default",
            name,
        },
        ["pod" | "pods", namespace, name] => Subject::Pod { namespace, name },
        ["node" | "nodes", name] => Subject::Nodes(Some(name)),
        _ => anyhow::bail!("{what} is no file, nor pods, pod/NAME, nodes, node/NAME or nodepools"),
    })
}

pub(super) async fn run(args: Args, output: &Output) -> Result<Exit> {
    let subject = subject(&args.what)?;
    let mut settings = Settings::from_flags(args.core_flag.iter().cloned())?;
    let (cluster, provider) = args.inspected.connect().await?;
    let is_about_pools = matches!(subject, Subject::Pools);
    let is_stated = args
        .core_flag
        .iter()
        .any(|flag| flag.starts_with("--strategy"));
    if is_about_pools
        || (!is_stated && provider.catalogue().is_some() && has_node_pools(&cluster).await?)
    {
        settings.strategy = Strategy::NodePools;
        // Nothing is changed here, and the machines are most likely Karpenter's.
        settings.adopt_machines = true;
    }
    let mut seen = Observation::take(&cluster, &*provider, settings).await?;
    let reports = match subject {
        Subject::Nodes(name) => return nodes(&seen, name, output),
        Subject::Pools => return Ok(pools(&seen, output)),
        Subject::PendingPods => seen.pending_pods().collect(),
        Subject::Manifest(manifest) => {
            seen.suppose(&manifest.claims, &manifest.volumes, &manifest.classes);
            output
                .note("note: this is about one pod of each workload; more replicas may need more");
            manifest.pods.iter().map(|pod| seen.pod(pod)).collect()
        }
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
        "pools": report.pools.iter().map(pool_json).collect::<Vec<_>>(),
    })
}

fn pool_json(pool: &PoolReport) -> Value {
    let candidate = |one: &Candidate| {
        json!({
            "type": one.offering.machine_type,
            "zone": one.offering.zone,
            "capacityType": one.offering.capacity_type.as_str(),
            "hourlyPrice": one.hourly_price,
            "bindingResource": one.binding_resource,
            "requestedShare": one.requested_share,
            "podsThatFit": one.pods_that_fit,
        })
    };
    json!({
        "name": pool.name,
        "helps": pool.obstacle.is_none(),
        "reason": reason(pool),
        "candidates": pool.candidates.iter().map(candidate).collect::<Vec<_>>(),
    })
}

fn reason(pool: &PoolReport) -> Option<String> {
    let obstacle = pool.obstacle.as_ref()?;
    Some(match &pool.hint {
        Some(hint) => format!("{obstacle}: {hint}"),
        None => obstacle.to_string(),
    })
}

/// Describes a pool. Each instance type appears once for each capacity type, where it is cheapest.
fn pool_text(pool: &PoolReport) -> String {
    if let Some(why) = reason(pool) {
        return format!("\n  NodePool {} would not help: {why}", pool.name);
    }
    let mut seen = BTreeSet::new();
    let mut types = (pool.candidates.iter())
        .filter(|one| seen.insert((&one.offering.machine_type, one.offering.capacity_type)));
    let mut text = format!(
        "\n  NodePool {} would help, with the first in stock of",
        pool.name
    );
    for one in types.by_ref().take(TYPES_SHOWN) {
        text += &format!(
            "\n    {} at ${:.4}/h: {} binds, {:.0}% requested, room for {} like it",
            one.offering,
            one.hourly_price,
            one.binding_resource,
            one.requested_share * 100.0,
            one.pods_that_fit
        );
    }
    match types.count() {
        0 => text,
        more => format!("{text}\n    and {more} more"),
    }
}

fn pools(seen: &Observation, output: &Output) -> Exit {
    let mut json = Vec::new();
    let mut text = Vec::new();
    for pool in seen.pools() {
        text.push(format!(
            "{} can choose among {} offerings",
            pool.name, pool.offerings
        ));
        text.extend(pool.problems.iter().map(|problem| format!("  {problem}")));
        text.extend(
            pool.not_acted_on
                .iter()
                .map(|what| format!("  not acted on: {what}")),
        );
        json.push(json!({"name": pool.name, "offerings": pool.offerings, "problems": pool.problems, "notActedOn": pool.not_acted_on}));
    }
    if text.is_empty() {
        text.push("there is no NodePool".into());
    }
    output.result(&json, text.join("\n"));
    Exit::Success
}

/// Describes the pods. Pods with the same reasons, such as replicas, share one paragraph.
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
        reasons.extend(report.pools.iter().map(pool_text));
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
    let mut json = Vec::new();
    let mut text = Vec::new();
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
