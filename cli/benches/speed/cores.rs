//! The reference core against Cluster Autoscaler, one after the other on one cluster, both through
//! `nodelab serve`.

use std::{ffi::OsStr, process::Command, time::Duration};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    lab::{Lab, Metrics, file_of, items, resize, until},
    peer,
    process::{Process, free_port, nodelab},
};

const PODS_A_NODE: u32 = 30;
const PENDING: u32 = 1000;
const GROUPS: u32 = 10;
const LOOPS_TO_SETTLE: f64 = 3.0;
const LOOPS: f64 = 20.0;
const LOOP_COUNT: &str = "cluster_autoscaler_function_duration_seconds_count{function=\"main\"}";

struct Cost {
    start: Duration,
    each_loop: Duration,
    peak_mib: f64,
}

pub(crate) async fn compare() -> Result<()> {
    let small = cluster(1000).await?;
    let ours = measure(&small, "reference at 1,000", None).await?;
    if let Some(upstream) = peer("NODELAB_CLUSTER_AUTOSCALER", "upstream") {
        let theirs = measure(&small, "upstream at 1,000", Some(&upstream)).await?;
        ratios("upstream / reference", &theirs, &ours);
    }
    drop(small);
    let large = measure(&cluster(5000).await?, "reference at 5,000", None).await?;
    ratios("5,000 / 1,000", &large, &ours);
    Ok(())
}

fn ratios(name: &str, above: &Cost, below: &Cost) {
    println!(
        "  {name}: start {:.1}, loop {:.1}, memory {:.1}",
        above.start.div_duration_f64(below.start),
        above.each_loop.div_duration_f64(below.each_loop),
        above.peak_mib / below.peak_mib
    );
}

/// Full groups, pods that wait, and a group for them whose instances take an hour to join. The
/// pods thus stay pending, and every loop has to account for them.
async fn cluster(nodes: u32) -> Result<Lab> {
    let group = |name: &str, size: u32, max: u32| json!({"name": name, "machine": "m5.2xlarge", "size": size, "max": max});
    let size = nodes / GROUPS;
    let full = (0..GROUPS).map(|index| group(&format!("full-{index}"), size, size));
    let lab = Lab::start(full.chain([group("spare", 0, 1000)]).collect(), &[])?;
    let slow = json!({"kind": "slow-boot", "delay": "1h"});
    lab.post("_nodelab/faults", slow).await?;
    // 30 of these fill a node of 8 CPUs.
    let cpu = "260m";
    let deployments = nodes / 10;
    let running = nodes * PODS_A_NODE;
    for index in 0..deployments {
        lab.deploy(&format!("app-{index}"), running / deployments, cpu)
            .await?;
    }
    until("the pods run", async || {
        Ok((lab.ready_pods().await? == u64::from(running)).then_some(()))
    })
    .await?;
    for index in 0..10 {
        lab.deploy(&format!("waiting-{index}"), PENDING / 10, cpu)
            .await?;
    }
    Ok(lab)
}

async fn measure(lab: &Lab, name: &str, upstream: Option<&OsStr>) -> Result<Cost> {
    resize(&lab.http, &lab.url, "spare", 0).await?;
    let (_serve, grpc, served) = lab.serve()?;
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
            .args(["--scan-interval=2s", "--leader-elect=false"]),
    )?;
    // Sampled while the core sleeps, so that no loop is counted in part.
    let after_loop = async |count: f64| {
        let loops = until("the core has looped", async || {
            let loops = Metrics::of(&lab.http, &address).await?.sum(LOOP_COUNT);
            Ok((loops >= count).then_some(loops))
        });
        let loops = loops.await?;
        anyhow::Ok((loops, core.cpu()?, Metrics::of(&lab.http, &served).await?))
    };
    until("the core has grown the spare group", async || {
        Ok((spare_target(lab).await? > 0).then_some(()))
    })
    .await?;
    let grown_at = after_loop(0.0).await?.0;
    let (first, start, calls_before) = after_loop(grown_at + LOOPS_TO_SETTLE).await?;
    let (last, end, calls) = after_loop(first + LOOPS).await?;
    let target = spare_target(lab).await?;
    ensure!(
        target == u64::from(PENDING.div_ceil(PODS_A_NODE)),
        "{name} asked for {target} nodes"
    );
    let cost = Cost {
        start,
        each_loop: (end - start).div_f64(last - first),
        peak_mib: core.peak_mib()?,
    };
    let each = |series: &str| (calls.sum(series) - calls_before.sum(series)) / (last - first);
    println!(
        "  {name}: start {:.2?}, loop {:.1?}, {:.0} MiB; a loop makes {:.0} gRPC calls, of which {:.1} refresh, and {:.1} cloud calls",
        cost.start,
        cost.each_loop,
        cost.peak_mib,
        each("nodelab_grpc_requests_total"),
        each("nodelab_grpc_requests_total{method=\"Refresh\""),
        each("nodelab_cloud_requests_total"),
    );
    Ok(cost)
}

async fn spare_target(lab: &Lab) -> Result<u64> {
    let state = lab.get("_nodelab/state").await?;
    let spare = items(&state["groups"]).filter(|group| group["name"] == "spare");
    Ok(spare.filter_map(|group| group["target"].as_u64()).sum())
}
