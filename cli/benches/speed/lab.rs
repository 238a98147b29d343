//! A running `nodelab mock`, and the calls that the benchmarks make to it and its neighbours.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{
    objects::{PodRules, deployment},
    process::{Process, nodelab},
};

const PATIENCE: Duration = Duration::from_secs(900);
const DEPLOYMENTS: &str = "apis/apps/v1/namespaces/default/deployments";

pub(crate) struct Lab {
    pub(crate) process: Process,
    pub(crate) http: Client,
    pub(crate) url: String,
    pub(crate) kubeconfig: String,
}

impl Lab {
    /// A mock of AWS with these groups.
    pub(crate) fn start(groups: Vec<Value>, flags: &[&str]) -> Result<Self> {
        Self::of_world(&json!({"version": 1, "groups": groups}), flags)
    }

    pub(crate) fn of_world(world: &Value, flags: &[&str]) -> Result<Self> {
        let world = file_of(world)?;
        let (process, said) = Process::server(
            nodelab()
                .args(["mock", "--listen=127.0.0.1:0"])
                .arg(world.path())
                .args(flags),
        )?;
        Ok(Self {
            process,
            http: http()?,
            url: text(&said, "url"),
            kubeconfig: text(&said, "kubeconfig"),
        })
    }

    /// `nodelab serve` in front of it, with the addresses of gRPC and of the metrics.
    pub(crate) fn serve(&self) -> Result<(Process, String, String)> {
        let (process, said) = Process::server(
            nodelab()
                .args(["serve", "--cloud=aws", "--mock", &self.url])
                .args(["--listen=127.0.0.1:0", "--address=127.0.0.1:0"]),
        )?;
        Ok((process, text(&said, "listen"), text(&said, "address")))
    }

    pub(crate) async fn get(&self, path: &str) -> Result<Value> {
        let reply = send(self.http.get(format!("{}/{path}", self.url))).await?;
        Ok(serde_json::from_str(&reply)?)
    }

    pub(crate) async fn post(&self, path: &str, body: Value) -> Result<()> {
        let request = self.http.post(format!("{}/{path}", self.url));
        send(request.json(&body)).await.map(drop)
    }

    pub(crate) async fn deploy(
        &self,
        name: &str,
        replicas: u32,
        cpu: &str,
        rules: PodRules,
    ) -> Result<()> {
        self.post(DEPLOYMENTS, deployment(name, replicas, cpu, rules))
            .await
    }

    pub(crate) async fn scale(&self, name: &str, replicas: u32) -> Result<()> {
        let request = self
            .http
            .patch(format!("{}/{DEPLOYMENTS}/{name}", self.url))
            .header("content-type", "application/merge-patch+json")
            .body(json!({"spec": {"replicas": replicas}}).to_string());
        send(request).await.map(drop)
    }

    pub(crate) async fn ready_pods(&self) -> Result<u64> {
        let list = self.get(DEPLOYMENTS).await?;
        let ready = |deployment: &Value| deployment["status"]["readyReplicas"].as_u64();
        Ok(items(&list["items"]).filter_map(ready).sum())
    }
}

pub(crate) fn http() -> Result<Client> {
    Ok(Client::builder().no_proxy().build()?)
}

pub(crate) fn file_of(content: &Value) -> Result<NamedTempFile> {
    let file = NamedTempFile::with_suffix(".yaml")?;
    std::fs::write(&file, content.to_string())?;
    Ok(file)
}

pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(crate) fn text(object: &Value, key: &str) -> String {
    object[key].as_str().unwrap_or_default().to_owned()
}

async fn send(request: RequestBuilder) -> Result<String> {
    let reply = request.send().await?;
    let status = reply.status();
    let body = reply.text().await?;
    ensure!(status.is_success(), "{status}: {body}");
    Ok(body)
}

/// A call to EC2 Auto Scaling. Neither server checks the signature.
pub(crate) async fn autoscaling(http: &Client, url: &str, action: &str) -> Result<String> {
    let scope = "AWS4-HMAC-SHA256 Credential=bench/20260101/us-east-1/autoscaling/aws4_request, SignedHeaders=host, Signature=0";
    let request = http
        .post(url)
        .header("authorization", scope)
        .header("content-type", "application/x-www-form-urlencoded")
        .body(format!("Version=2011-01-01&Action={action}"));
    send(request).await
}

pub(crate) async fn resize(http: &Client, url: &str, group: &str, size: u32) -> Result<()> {
    let action = format!("SetDesiredCapacity&AutoScalingGroupName={group}&DesiredCapacity={size}");
    autoscaling(http, url, &action).await.map(drop)
}

pub(crate) struct Metrics(String);

impl Metrics {
    pub(crate) async fn of(http: &Client, address: &str) -> Result<Self> {
        Ok(Self(
            send(http.get(format!("http://{address}/metrics"))).await?,
        ))
    }

    /// The sum of the series that begin like this.
    pub(crate) fn sum(&self, series: &str) -> f64 {
        let lines = self.0.lines().filter(|line| line.starts_with(series));
        lines
            .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
            .sum()
    }
}

/// Looks until `look` finds something. An error counts as not yet, as from a server that is starting.
pub(crate) async fn until<T>(
    what: &str,
    mut look: impl AsyncFnMut() -> Result<Option<T>>,
) -> Result<T> {
    let began = Instant::now();
    loop {
        match look().await {
            Ok(Some(found)) => return Ok(found),
            last if began.elapsed() > PATIENCE => {
                return (last.and_then(|found| found.context("it took too long")))
                    .with_context(|| format!("waiting until {what}"));
            }
            _ => tokio::time::sleep(Duration::from_millis(250)).await,
        }
    }
}
