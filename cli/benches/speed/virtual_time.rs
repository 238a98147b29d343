//! Runs on virtual time: the core suite against both cores, a day of the sample cluster, and one
//! very large scale-up.

use std::{path::Path, process::Command};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    lab::{file_of, items},
    peer,
    process::{Usage, cpu_of_children, nodelab},
};

pub(crate) fn suite() -> Result<()> {
    for cloud in ["aws", "azure", "gce", "clusterapi"] {
        let words = ["conform", "core", "--jobs=1", "--cloud", cloud];
        time(cloud, nodelab().args(words))?;
    }
    Ok(())
}

pub(crate) fn stepped() -> Result<()> {
    let Some(upstream) = peer("NODELAB_CLUSTER_AUTOSCALER", "upstream") else {
        return Ok(());
    };
    let before = cpu_of_children()?;
    let mut command = nodelab();
    command.args([
        "conform",
        "core",
        "--core=cluster-autoscaler",
        "--clock=virtual",
    ]);
    let output = command.arg("--core-bin").arg(upstream).output()?;
    let cpu = (cpu_of_children()? - before).as_secs_f64();
    let report: Value = serde_json::from_slice(&output.stdout)?;
    let millis = items(&report["results"]).filter_map(|run| run["elapsedMs"].as_f64());
    let simulated = millis.sum::<f64>() / 1000.0;
    println!(
        "  {simulated:.0} s simulated in {cpu:.1} s of CPU, ratio {:.0}",
        simulated / cpu
    );
    Ok(())
}

/// The day of load in docs/your-own-cluster.md.
pub(crate) fn day() -> Result<()> {
    let guide = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/guide");
    let folder = tempfile::tempdir()?;
    for name in ["day.yaml", "day.csv"] {
        std::fs::copy(guide.join(name), folder.path().join(name))?;
    }
    let dumps = guide
        .join("cluster")
        .read_dir()?
        .flatten()
        .map(|entry| entry.path());
    let mut import = nodelab();
    import.arg("import").args(dumps).arg("--output=world.yaml");
    Usage::of(import.current_dir(&folder))?;
    time(
        "a day",
        nodelab().args(["run", "day.yaml"]).current_dir(&folder),
    )
}

pub(crate) fn scale_up() -> Result<()> {
    for nodes in [1000, 5000] {
        let group = |index| json!({"name": format!("g{index}"), "machine": "m5.2xlarge", "max": nodes / 10});
        let deploy = |index| json!({"deploy": {"name": format!("app-{index}"), "replicas": 300, "requests": {"cpu": "260m"}}});
        let done = json!({"total": {"ready": nodes}, "pods": {"running": nodes * 30}, "within": "provision"});
        let groups: Vec<_> = (0..10).map(group).collect();
        let mut steps: Vec<_> = (0..nodes / 10).map(deploy).collect();
        steps.push(json!({"expect": done}));
        let scenario = file_of(&json!({"version": 1, "groups": groups, "steps": steps}))?;
        time(
            &format!("from none to {nodes} nodes with 30 pods each"),
            nodelab().arg("run").arg(scenario.path()),
        )?;
    }
    Ok(())
}

fn time(name: &str, command: &mut Command) -> Result<()> {
    let (usage, report) = Usage::of(command)?;
    let passed = || items(&report["results"]).filter(|result| result["verdict"] == "pass");
    let simulated = passed()
        .filter_map(|run| run["elapsedMs"].as_f64())
        .sum::<f64>()
        / 1000.0;
    println!(
        "  {name}: {} passed, {simulated:.0} s simulated in {usage}, ratio {:.0}",
        passed().count(),
        simulated / usage.cpu.as_secs_f64()
    );
    Ok(())
}
