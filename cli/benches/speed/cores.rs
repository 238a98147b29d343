//! The reference core against Cluster Autoscaler, each on a cluster of its own with the same
//! content, and both through `nodelab serve`.

use std::{ffi::OsStr, process::Command, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::time::sleep;

use crate::{
    lab::{Lab, Metrics, file_of, items, until},
    objects::{self, POD_CPU, PodRules, REPLICAS, apps},
    peer,
    process::{Process, free_port, nodelab},
};

const GROUPS: u32 = 100;
const PODS_A_NODE: u32 = 9;
const PENDING: u32 = 300;
const SHRINKING_LOOPS: f64 = 5.0;
const LOOP_COUNT: &str = "cluster_autoscaler_function_duration_seconds_count{function=\"main\"}";
const UNNEEDED: &str = "cluster_autoscaler_unneeded_nodes_count";

/// The CPU time of a loop in each phase, and the most memory in all.
struct Cost {
    growing: Duration,
    shrinking: Duration,
    peak_mib: f64,
}

pub(crate) async fn compare() -> Result<()> {
    let ours = measure("reference at 1,000", 1000, None).await?;
    if let Some(upstream) = peer("NODELAB_CLUSTER_AUTOSCALER", "upstream") {
        let theirs = measure("upstream at 1,000", 1000, Some(&upstream)).await?;
        ratios("upstream / reference", &theirs, &ours);
    }
    let large = measure("reference at 5,000", 5000, None).await?;
    ratios("5,000 / 1,000", &large, &ours);
    Ok(())
}

fn ratios(name: &str, above: &Cost, below: &Cost) {
    println!(
        "  {name}: growing {:.1}, shrinking {:.1}, memory {:.1}",
        above.growing.div_duration_f64(below.growing),
        above.shrinking.div_duration_f64(below.shrinking),
        above.peak_mib / below.peak_mib
    );
}

fn app_count(nodes: u32) -> u32 {
    nodes * PODS_A_NODE / REPLICAS
}

/// Nearly full groups in three zones. New instances take an hour to join, so pending pods stay
/// pending and every loop has to account for them.
async fn cluster(nodes: u32) -> Result<Lab> {
    let size = nodes / GROUPS;
    let zones = ["a", "b", "c"].into_iter().cycle();
    let group = |(name, zone)| json!({"name": name, "zones": [zone], "machine": "m5.2xlarge", "size": size, "max": size + 100});
    let lab = Lab::start(apps("group", GROUPS).zip(zones).map(group).collect(), &[])?;
    lab.post(
        "_nodelab/faults",
        json!({"kind": "slow-boot", "delay": "1h"}),
    )
    .await?;
    for app in apps("app", app_count(nodes)) {
        lab.deploy(&app, REPLICAS, POD_CPU, PodRules::SPREAD_AND_APART)
            .await?;
        lab.post(
            "apis/policy/v1/namespaces/default/poddisruptionbudgets",
            objects::budget(&app),
        )
        .await?;
    }
    until_running(&lab, nodes * PODS_A_NODE).await?;
    Ok(lab)
}

async fn until_running(lab: &Lab, pods: u32) -> Result<()> {
    until("the pods run", async || {
        Ok((lab.ready_pods().await? == u64::from(pods)).then_some(()))
    })
    .await
}

async fn measure(name: &str, nodes: u32, upstream: Option<&OsStr>) -> Result<Cost> {
    let lab = cluster(nodes).await?;
    let (_serve, grpc, _) = lab.serve()?;
    let cloud_config = file_of(&json!({"address": grpc}))?;
    let mut command = upstream.map_or_else(nodelab, Command::new);
    if upstream.is_some() {
        command
            .args(["--cloud-provider=externalgrpc", "--cloud-config"])
            .arg(cloud_config.path())
            .args(["--frequent-loops-enabled=false", "--v=0"]);
    } else {
        command.args(["autoscale", "--grpc", &grpc]);
    }
    let address = format!("127.0.0.1:{}", free_port()?);
    let core = Process::silent(
        command
            .args(["--kubeconfig", &lab.kubeconfig, "--address", &address])
            .args([
                "--scan-interval=10s",
                "--leader-elect=false",
                "--scale-down-unneeded-time=1h",
            ]),
    )?;

    // Sampled while the core sleeps, so that no loop is counted in part.
    let after_loop = async |count: f64| {
        let loops = until("the core has looped", async || {
            // Serving metrics counts toward the core's time, so it is asked seldom.
            sleep(Duration::from_secs(2)).await;
            let loops = Metrics::of(&lab.http, &address).await?.sum(LOOP_COUNT);
            Ok((loops >= count).then_some(loops))
        });
        anyhow::Ok((loops.await?, core.cpu()?))
    };

    // The pods all arrive between two loops, and the second of those grows the cluster for them.
    let (calm, start) = after_loop(1.0).await?;
    for app in apps("waiting", PENDING / REPLICAS) {
        lab.deploy(&app, REPLICAS, "2500m", PodRules::SPREAD_AND_APART)
            .await?;
    }
    let (grown, end) = after_loop(calm + 1.0).await?;
    let growing = end - start;
    let state = lab.get("_nodelab/state").await?;
    let targets = items(&state["groups"]).filter_map(|group| group["target"].as_u64());
    let added = targets.sum::<u64>().saturating_sub(nodes.into());
    ensure!(added > 0, "{name} asked for no node");

    for app in apps("waiting", PENDING / REPLICAS) {
        lab.scale(&app, 0).await?;
    }
    for app in apps("app", app_count(nodes)) {
        lab.scale(&app, 15).await?;
    }
    until_running(&lab, app_count(nodes) * 15).await?;
    let (now, _) = after_loop(grown).await?;
    let (first, start) = after_loop(now + 1.0).await?;
    let (last, end) = after_loop(first + SHRINKING_LOOPS).await?;
    let shrinking = (end - start).div_f64(last - first);
    let unneeded = Metrics::of(&lab.http, &address).await?.sum(UNNEEDED);
    ensure!(unneeded > 0.0, "{name} found no unneeded node");

    let peak_mib = core.peak_mib()?;
    println!(
        "  {name}: {growing:.1?} for the loop that adds {added} nodes, and {shrinking:.1?} a loop \
         with {unneeded} unneeded; {peak_mib:.0} MiB"
    );
    Ok(Cost {
        growing,
        shrinking,
        peak_mib,
    })
}
