//! `serve` and `autoscale` for half an hour, under changing demand and one fault after another.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    lab::{Lab, Metrics, text},
    objects::PodRules,
    process::{Process, nodelab},
};

const ROUND: Duration = Duration::from_secs(10);
const ROUNDS: u32 = 180;
const ROUNDS_A_LINE: u32 = 30;
const DEMAND: [u32; 5] = [60, 5, 100, 30, 0];
const LASTING: [&str; 9] = [
    "throttle",
    "stockout",
    "lost-reply",
    "never-registers",
    "api-error",
    "stale-read",
    "not-ready",
    "expired-credentials",
    "api-latency",
];
const TIMERS: [&str; 9] = [
    "--scan-interval=500ms",
    "--max-node-provision-time=8s",
    "--max-node-startup-time=8s",
    "--initial-node-group-backoff-duration=2s",
    "--max-node-group-backoff-duration=6s",
    "--scale-down-unneeded-time=2s",
    "--scale-down-delay-after-add=2s",
    "--scale-down-delay-after-failure=2s",
    "--node-delete-delay-after-taint=500ms",
];

pub(crate) async fn run() -> Result<()> {
    let group = |name| json!({"name": name, "machine": "m5.large", "min": 1, "max": 30});
    let lab = Lab::start(["a", "b", "c"].map(group).into(), &[])?;
    let (serve, grpc, _) = lab.serve()?;
    let (core, said) = Process::server(
        nodelab()
            .args(["autoscale", "--address=127.0.0.1:0", "--grpc", &grpc])
            .args(["--kubeconfig", &lab.kubeconfig])
            .args(TIMERS),
    )?;
    lab.deploy("app", 0, "600m", PodRules::NONE).await?;
    let mut added = 0.0;
    let plot = DEMAND.iter().cycle().zip(LASTING.iter().cycle());
    for (round, (replicas, kind)) in (1..=ROUNDS).zip(plot) {
        lab.post("_nodelab/faults", json!({"kind": kind, "for": "4s"}))
            .await?;
        if round % 7 == 0 {
            lab.post("_nodelab/faults", json!({"kind": "preempt"}))
                .await?;
        }
        lab.scale("app", *replicas).await?;
        tokio::time::sleep(ROUND).await;
        if round % ROUNDS_A_LINE == 0 {
            let metrics = Metrics::of(&lab.http, &text(&said, "address")).await?;
            let so_far = metrics.sum("cluster_autoscaler_scaled_up_nodes_total");
            ensure!(so_far > added, "the core has stopped adding nodes");
            added = so_far;
            println!(
                "  after {:?}: serve {:.1} MiB, autoscale {:.1} MiB, {added} nodes added",
                ROUND * round,
                serve.heap_mib()?,
                core.heap_mib()?
            );
        }
    }
    Ok(())
}
