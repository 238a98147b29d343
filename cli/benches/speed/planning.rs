//! The reference core's NodePool strategy against Karpenter: the CPU time that each takes from the
//! arrival of 5,000 pods to its last launch for them.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    lab::{Lab, items, until},
    objects::{self, POD_CPU, PodRules, REPLICAS, apps},
    peer,
    process::{Process, cpu_of, nodelab, pid_of},
};

const PODS: u32 = 5000;
/// No machine of the catalogue holds more than ten of the pods.
const FEWEST_NODES: usize = 500;
/// After this long without a launch, the plan counts as complete.
const QUIET: Duration = Duration::from_secs(30);

pub(crate) async fn compare() -> Result<()> {
    let ours = {
        let lab = Lab::of_world(&world(), &[])?;
        let core = Process::silent(
            nodelab()
                .args([
                    "autoscale",
                    "--strategy=node-pools",
                    "--cloud=aws",
                    "--mock",
                    &lab.url,
                ])
                .args(["--kubeconfig", &lab.kubeconfig, "--address=127.0.0.1:0"]),
        )?;
        measure("reference", &lab, || Ok(core.pid())).await?
    };
    if let Some(karpenter) = peer("NODELAB_KARPENTER", "Karpenter") {
        let path = karpenter.to_string_lossy();
        let lab = Lab::of_world(&world(), &["--core=karpenter", "--core-bin", &path])?;
        let theirs = measure("Karpenter", &lab, || pid_of(Path::new(&karpenter))).await?;
        println!(
            "  Karpenter / reference: {:.1}",
            theirs.div_duration_f64(ours)
        );
    }
    Ok(())
}

/// Instances take an hour to join, so that the work on new Nodes is left out.
fn world() -> Value {
    json!({
        "version": 1,
        "catalogue": objects::catalogue(),
        "setup": [{"apply": objects::node_pool()}],
        "faults": [{"kind": "slow-boot", "delay": "1h"}],
    })
}

async fn instances(lab: &Lab) -> Result<usize> {
    let state = lab.get("_nodelab/state").await?;
    Ok(items(&state["pools"])
        .flat_map(|pool| items(&pool["instances"]))
        .count())
}

async fn measure(name: &str, lab: &Lab, pid: impl Fn() -> Result<u32>) -> Result<Duration> {
    // One pod first shows that the core has started, and has read the catalogue.
    lab.deploy("first", 1, POD_CPU, PodRules::NONE).await?;
    until("the core launches", async || {
        Ok((instances(lab).await? > 0).then_some(()))
    })
    .await?;
    let pid = pid()?;
    let start = cpu_of(pid)?;
    for app in apps("app", PODS / REPLICAS) {
        lab.deploy(&app, REPLICAS, POD_CPU, PodRules::SPREAD_AND_APART)
            .await?;
    }
    let enough = async || Ok((instances(lab).await? >= FEWEST_NODES).then_some(()));
    until("there are enough instances", enough).await?;

    let mut launched = 0;
    let mut cpu = Duration::ZERO;
    let mut last_launch = Instant::now();
    while last_launch.elapsed() < QUIET {
        let count = instances(lab).await?;
        if count != launched {
            launched = count;
            cpu = cpu_of(pid)? - start;
            last_launch = Instant::now();
        }
        sleep(Duration::from_secs(1)).await;
    }
    ensure!(!cpu.is_zero(), "{name} used no CPU time");
    println!("  {name}: {cpu:.2?} to launch {launched} instances");
    Ok(cpu)
}
