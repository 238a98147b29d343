//! The mock against moto: the same requests to each, and the server's CPU and memory.

use std::{ffi::OsStr, process::Command, time::Duration};

use anyhow::{Result, ensure};
use reqwest::Client;
use serde_json::{Value, json};

use crate::{
    lab::{self, Lab, autoscaling, resize, until},
    peer,
    process::{Process, free_port},
};

const DESCRIBE: &str = "DescribeAutoScalingGroups";
/// The mock's instances take a second to boot, and that work belongs to the growth.
const BOOT: Duration = Duration::from_secs(2);

struct Server {
    process: Process,
    url: String,
    /// Enough to last many ticks of the CPU clock.
    describes: u32,
    growths: u32,
}

pub(crate) async fn compare() -> Result<()> {
    let http = lab::http()?;
    let ours = mock(10, 100, &["--no-cluster"])?.describe(&http).await?;
    let our_growth = mock(20, 0, &["--no-cluster"])?.grow(&http).await?;
    let with_nodes = mock(20, 0, &[])?.grow(&http).await?;
    let large = mock(100, 1000, &["--no-cluster"])?;
    ensure!(large.in_service(&http, "&MaxRecords=100").await? == 100_000);
    let our_memory = large.process.peak_mib()?;
    println!("  mock: describe {ours:.2?}, grow {our_growth:.2?}, {our_memory:.0} MiB for 100,000");
    println!("  mock with a Node for each instance: grow {with_nodes:.2?}");
    let Some(python) = peer("NODELAB_PYTHON", "moto") else {
        return Ok(());
    };
    let full = moto(&http, &python, 10, 100).await?;
    let theirs = full.describe(&http).await?;
    let memory = full.process.peak_mib()?;
    let growth = moto(&http, &python, 1, 0).await?.grow(&http).await?;
    println!("  moto: describe {theirs:.2?}, grow {growth:.2?}, {memory:.0} MiB for 1,000");
    println!(
        "  moto / mock: describe {:.0}, grow {:.0}, memory {:.2}",
        theirs.div_duration_f64(ours),
        growth.div_duration_f64(our_growth),
        memory / our_memory
    );
    Ok(())
}

fn mock(groups: u32, size: u32, flags: &[&str]) -> Result<Server> {
    let group = |index| -> Value {
        json!({"name": format!("g{index}"), "machine": "m5.large", "max": 1000, "size": size})
    };
    let Lab { process, url, .. } = Lab::start((0..groups).map(group).collect(), flags)?;
    Ok(Server {
        process,
        url,
        describes: 1000,
        growths: groups,
    })
}

async fn moto(http: &Client, python: &OsStr, groups: u32, size: u32) -> Result<Server> {
    let port = free_port()?.to_string();
    let process = Process::silent(Command::new(python).args([
        "-m",
        "moto.server",
        "-H",
        "127.0.0.1",
        "-p",
        &port,
    ]))?;
    let url = format!("http://127.0.0.1:{port}");
    let launch = "CreateLaunchConfiguration&LaunchConfigurationName=nodes&ImageId=ami-12c6146b&InstanceType=m5.large";
    until("moto answers", async || {
        autoscaling(http, &url, launch).await.map(Some)
    })
    .await?;
    let create = async |name: &str, size: u32| {
        let action = format!(
            "CreateAutoScalingGroup&AutoScalingGroupName={name}&LaunchConfigurationName=nodes\
             &MinSize=0&MaxSize=1000&DesiredCapacity={size}&AvailabilityZones.member.1=us-east-1a"
        );
        autoscaling(http, &url, &action).await
    };
    // Its first launch loads EC2's tables, which is no part of any growth.
    create("g0", size.max(1)).await?;
    resize(http, &url, "g0", size).await?;
    for index in 1..groups {
        create(&format!("g{index}"), size).await?;
    }
    Ok(Server {
        process,
        url,
        describes: 10,
        growths: groups,
    })
}

impl Server {
    async fn in_service(&self, http: &Client, page: &str) -> Result<u32> {
        let reply = autoscaling(http, &self.url, &format!("{DESCRIBE}{page}")).await?;
        Ok(reply.matches(">InService<").count().try_into()?)
    }

    /// The CPU for one reply that lists 1,000 instances.
    async fn describe(&self, http: &Client) -> Result<Duration> {
        ensure!(self.in_service(http, "").await? == 1000);
        let before = self.process.cpu()?;
        for _ in 0..self.describes {
            autoscaling(http, &self.url, DESCRIBE).await?;
        }
        Ok((self.process.cpu()? - before) / self.describes)
    }

    /// The CPU to take one group from none to 1,000 in service.
    async fn grow(&self, http: &Client) -> Result<Duration> {
        let before = self.process.cpu()?;
        for index in 0..self.growths {
            resize(http, &self.url, &format!("g{index}"), 1000).await?;
        }
        tokio::time::sleep(BOOT).await;
        let mut spent = self.process.cpu()?;
        until("the server is idle", async || {
            tokio::time::sleep(BOOT).await;
            let earlier = std::mem::replace(&mut spent, self.process.cpu()?);
            Ok((earlier == spent).then_some(()))
        })
        .await?;
        ensure!(self.in_service(http, "").await? == self.growths * 1000);
        Ok((spent - before) / self.growths)
    }
}
