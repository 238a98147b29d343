//! States and templates are those of the real machines.

use nodelab_mock_cloud::{Fault, FaultKind, GroupSpec};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::{
    lab::{Lab, SCAN, Step, Stop, ensure, minutes, seconds, spec},
    suite::checks,
    template::{labels, predict_and_launch},
};

checks! {
    "true-state" {
        "creating" => creating, "An instance is not running before it is powered on";
        "stopped" => stopped, "A stopped machine is not running";
        "terminating" => terminating, "A new provider sees that a machine on its way out is outside the target";
    }
    "true-template" {
        "general" => |lab| shape(lab, json!({"cpu": 2, "memory": "8Gi"})), "A small machine is predicted from zero";
        "large" => |lab| shape(lab, json!({"cpu": 16, "memory": "64Gi"})), "A large machine, with larger reservations, is predicted from zero";
        "arm" => |lab| shape(lab, json!({"cpu": 4, "memory": "8Gi", "arch": "arm64"})), "An ARM machine is predicted from zero";
        "gpu" => gpu, "A GPU machine is predicted from zero, with the provider's GPU label";
        "spot" => spot, "A Spot machine in another zone is predicted from zero, with its labels and taints";
    }
}

async fn creating<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    web.increase(2).await?;
    for _ in 0..12 {
        lab.refresh().await?;
        let listed = web.listed_as_running().await?;
        let running = web.truth().running();
        let early = listed.iter().find(|id| !running.contains(id));
        ensure!(
            early.is_none(),
            "{early:?} is listed as running before it is"
        );
        web.expect_shown(3).await?;
        sleep(seconds(1)).await;
    }
    web.settles_at(3).await
}

async fn stopped<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    lab.inject(Fault::new(FaultKind::Stop))?;
    sleep(SCAN * 2).await;
    lab.refresh().await?;
    web.expect_true_view().await
}

async fn terminating<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 3)]).await?;
    lab.inject(Fault::new(FaultKind::SlowTerminate).delay(minutes(10)))?;
    web.delete(&web.originals[1]).await?;
    sleep(minutes(1)).await;
    lab.restart().await?;
    web.expect_target(2)?;
    web.expect_true_view().await
}

fn shaped(shape: Value) -> Step<GroupSpec> {
    Ok(spec("web", 0).machine(serde_json::from_value(shape).map_err(Stop::harness)?))
}

async fn shape<'a>(lab: &'a Lab<'a>, shape: Value) -> Step {
    let [web] = lab.start([shaped(shape)?]).await?;
    predict_and_launch(&web).await.map(drop)
}

async fn gpu<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab
        .start([shaped(json!({"cpu": 4, "memory": "14Gi", "gpus": 1}))?])
        .await?;
    let template = predict_and_launch(&web).await?;
    let label = lab
        .call("gpu_label", async |provider| {
            Ok(provider.gpu_label().map(str::to_owned))
        })
        .await?;
    if let Some(label) = label {
        ensure!(
            labels(&template).contains_key(label.as_str()),
            "GPU nodes lack the provider's GPU label {label}"
        );
    }
    Ok(())
}

async fn spot<'a>(lab: &'a Lab<'a>) -> Step {
    let mut web = spec("web", 0)
        .label("tier", "batch")
        .taint("batch", "true", "NoSchedule");
    web.spot = true;
    web.zones = vec!["b".into()];
    let [web] = lab.start([web]).await?;
    predict_and_launch(&web).await.map(drop)
}
