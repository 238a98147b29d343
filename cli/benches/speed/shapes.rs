//! Whole runs of clusters that look like real ones, at 100 and at 1,000 nodes.

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    lab::file_of,
    objects::{self, POD_CPU, PodRules, REPLICAS, apps},
    process::{Usage, nodelab},
};

/// Makes the scenario for a number of nodes.
type Shape = fn(u32) -> Value;

const SHAPES: [(&str, Shape); 7] = [
    (
        "plain",
        |nodes| json!({"groups": zonal(nodes, 1), "steps": fill(nodes, PodRules::NONE)}),
    ),
    ("zone-spread", zone_spread),
    ("many-groups", |nodes| teams(nodes, false)),
    ("many-groups-apart", |nodes| teams(nodes, true)),
    ("shrink-under-budgets", shrink_under_budgets),
    ("pool-consolidation", pool_consolidation),
    ("many-hpas", many_hpas),
];

pub(crate) fn compare() -> Result<()> {
    let mut plain = None;
    for (name, shape) in SHAPES {
        let (small, _) = run(shape(100))?;
        let (large, simulated) = run(shape(1000))?;
        let plain = *plain.get_or_insert(large.cpu);
        println!(
            "  {name}: {small} at 100 nodes, {large} at 1,000 for {simulated:.0} simulated s; \
             CPU x{:.1}, memory x{:.1}, against plain x{:.1}",
            large.cpu.div_duration_f64(small.cpu),
            large.peak_mib / small.peak_mib,
            large.cpu.div_duration_f64(plain),
        );
    }
    Ok(())
}

/// Returns what the run cost, and its simulated seconds.
fn run(mut scenario: Value) -> Result<(Usage, f64)> {
    scenario["version"] = 1.into();
    let file = file_of(&scenario)?;
    let (usage, report) = Usage::of(nodelab().arg("run").arg(file.path()))?;
    let millis = report["results"][0]["elapsedMs"].as_f64();
    Ok((usage, millis.unwrap_or_default() / 1000.0))
}

fn zonal(max: u32, size: u32) -> Value {
    let group = |zone| json!({"name": zone, "zones": [zone], "machine": "m5.2xlarge", "max": max, "size": size});
    ["a", "b", "c"].map(group).into()
}

fn running(pods: u32) -> Value {
    json!({"expect": {"pods": {"running": pods}, "within": "4 provision"}})
}

fn fill(nodes: u32, rules: PodRules) -> Vec<Value> {
    let deploy =
        |app: String| json!({"apply": objects::deployment(&app, REPLICAS, POD_CPU, rules)});
    apps("app", nodes / 5)
        .map(deploy)
        .chain([running(nodes * 10)])
        .collect()
}

fn thin_out(nodes: u32) -> Vec<Value> {
    let scale = |app| json!({"scale": {"deployment": app, "replicas": 15}});
    let shrunk =
        json!({"expect": {"total": {"ready": format!("..{}", nodes * 6 / 10)}, "within": "24h"}});
    apps("app", nodes / 5).map(scale).chain([shrunk]).collect()
}

fn zone_spread(nodes: u32) -> Value {
    let rules = PodRules {
        spread_over_zones: true,
        ..PodRules::NONE
    };
    json!({"groups": zonal(nodes, 1), "steps": fill(nodes, rules)})
}

/// Each team has a group and a Deployment. With `one_a_node` the cluster has ten times the nodes.
fn teams(nodes: u32, one_a_node: bool) -> Value {
    let rules = PodRules {
        own_group: true,
        one_a_node,
        ..PodRules::NONE
    };
    let count = nodes * 3 / 10;
    let replicas = nodes * 10 / count;
    let mut groups = Vec::new();
    let mut steps = Vec::new();
    for team in apps("app", count) {
        groups.push(
            json!({"name": team, "machine": "m5.2xlarge", "max": nodes, "labels": {"team": team}}),
        );
        steps.push(json!({"apply": objects::deployment(&team, replicas, POD_CPU, rules)}));
    }
    steps.push(running(replicas * count));
    json!({"groups": groups, "steps": steps})
}

fn shrink_under_budgets(nodes: u32) -> Value {
    let budgets = apps("app", nodes / 5).map(|app| json!({"apply": objects::budget(&app)}));
    let setup: Vec<_> = budgets.chain(fill(nodes, PodRules::NONE)).collect();
    json!({"groups": zonal(nodes, nodes / 3 + 1), "setup": setup, "steps": thin_out(nodes)})
}

fn pool_consolidation(nodes: u32) -> Value {
    let steps = [fill(nodes, PodRules::NONE), thin_out(nodes)].concat();
    json!({"catalogue": objects::catalogue(), "setup": [{"apply": objects::node_pool()}], "steps": steps})
}

/// An hour of a daily wave, with every HPA in one namespace.
fn many_hpas(nodes: u32) -> Value {
    let mut steps = Vec::new();
    for app in apps("app", nodes / 5) {
        steps.push(json!({"apply": objects::deployment(&app, 16, POD_CPU, PodRules::NONE)}));
        steps.push(json!({"apply": objects::autoscaler(&app)}));
        steps.push(json!({"load": {"workload": app, "wave": {"low": 16, "high": 50}, "usage": {"cpu": "525m"}}}));
    }
    steps.push(json!({"wait": "1h"}));
    json!({"groups": zonal(nodes, nodes / 9 + 1), "steps": steps})
}
