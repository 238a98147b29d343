//! The node agent on a real control plane.

use std::{
    path::Path,
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::json;

use crate::{
    lab::{Lab, resize, until},
    peer,
};

const NODES: u32 = 1000;
const HOLD: Duration = Duration::from_secs(300);
/// A line for each Node. The time shows a lapse between two looks.
const READY: &str = r#"--output=jsonpath={range .items[*]}{.status.conditions[?(@.type=="Ready")].status} {.status.conditions[?(@.type=="Ready")].lastTransitionTime}{"\n"}{end}"#;

pub(crate) async fn hold_nodes() -> Result<()> {
    let Some(programs) = peer("NODELAB_CONTROL_PLANE", "the node agent") else {
        return Ok(());
    };
    let group = json!({"name": "nodes", "machine": "m5.large", "max": NODES});
    let lab = Lab::start(vec![group], &["--cluster=local"])?;
    let ready = || {
        let output = Command::new(Path::new(&programs).join("kubectl"))
            .args(["--kubeconfig", &lab.kubeconfig, "get", "nodes", READY])
            .output()?;
        let listed = String::from_utf8(output.stdout)?;
        let ready = listed.lines().filter(|line| line.starts_with("True "));
        anyhow::Ok(ready.map(String::from).collect::<Vec<_>>())
    };
    let began = Instant::now();
    resize(&lab.http, &lab.url, "nodes", NODES).await?;
    let at_first = until("the Nodes are Ready", async || {
        Ok(Some(ready()?).filter(|ready| ready.len() == NODES as usize))
    })
    .await?;
    let registered = began.elapsed();
    let cpu = lab.process.cpu()?;
    tokio::time::sleep(HOLD).await;
    ensure!(ready()? == at_first, "a Node was not Ready all the time");
    println!(
        "  {NODES} Nodes were Ready after {registered:.1?} and stayed so for {HOLD:?}, on {:.1}% of a core and {:.0} MiB",
        (lab.process.cpu()? - cpu).div_duration_f64(HOLD) * 100.0,
        lab.process.peak_mib()?
    );
    Ok(())
}
