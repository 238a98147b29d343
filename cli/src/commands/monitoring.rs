//! The metrics and health endpoint of a long-running command.

use std::{
    net::{AddrParseError, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result, bail};
use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::get,
};
use metrics_exporter_prometheus::PrometheusBuilder;
use nodelab_listen::{Tls, Token, is_loopback};
use tokio::{net::TcpListener, task::JoinSet};

const BUCKET_SECONDS: [f64; 10] = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0, 180.0];
/// Samples pile up in memory until they are scraped or folded.
const FOLD_EVERY: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
#[group(skip)]
pub(super) struct Args {
    /// Require this bearer token for /metrics. It is needed if --address is not loopback
    #[arg(
        long,
        env = "NODELAB_METRICS_TOKEN",
        hide_env_values = true,
        value_name = "TOKEN"
    )]
    metrics_token: Option<String>,
}

impl Args {
    /// The token to require at this address.
    pub(super) fn token(&self, address: SocketAddr) -> Result<Option<Token>> {
        if self.metrics_token.is_none() && !is_loopback(address) {
            bail!(
                "{address} is not a loopback address, so /metrics needs a token; set NODELAB_METRICS_TOKEN"
            );
        }
        let token = self.metrics_token.as_deref().map(str::parse).transpose();
        token.context("--metrics-token")
    }
}

/// Reads `IP:PORT`, or `:PORT` for every interface as Go does.
pub(super) fn address(text: &str) -> Result<SocketAddr, AddrParseError> {
    match text.strip_prefix(':') {
        Some(port) => format!("0.0.0.0:{port}").parse(),
        None => text.parse(),
    }
}

pub(super) async fn listen(address: SocketAddr) -> Result<TcpListener> {
    TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}"))
}

/// Serves `/metrics` and `/health-check` until the result is dropped. The health check needs no
/// token, since a kubelet has none to send.
pub(super) fn serve(
    listener: TcpListener,
    token: Option<Token>,
    is_healthy: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> Result<JoinSet<()>> {
    let recorder = PrometheusBuilder::new()
        .set_buckets(&BUCKET_SECONDS)?
        .install_recorder()?;
    let is_guarded = token.is_some();
    let scraped = recorder.clone();
    let health = async move || match is_healthy() {
        true => (StatusCode::OK, "OK"),
        false => (StatusCode::INTERNAL_SERVER_ERROR, "not making progress"),
    };
    let metrics = move |headers: HeaderMap| {
        let is_allowed = token.as_ref().is_none_or(|token| token.is_in(&headers));
        let page = is_allowed.then(|| scraped.render());
        std::future::ready(page.ok_or(StatusCode::UNAUTHORIZED))
    };
    let routes = Router::new()
        .route("/metrics", get(metrics))
        .route("/health-check", get(move || async move { health().await }));
    let mut tasks = JoinSet::new();
    if is_guarded {
        // A kubelet and Prometheus both call a pod by its address.
        tasks.spawn(nodelab_listen::serve_guarded(listener, routes, Tls::Never));
    } else {
        tasks.spawn(nodelab_listen::serve(listener, routes, Tls::Never));
    }
    tasks.spawn(async move {
        loop {
            tokio::time::sleep(FOLD_EVERY).await;
            recorder.run_upkeep();
        }
    });
    Ok(tasks)
}

#[test]
fn metrics_off_loopback_need_a_token() {
    let given = |token: Option<&str>, at| {
        let metrics_token = token.map(str::to_owned);
        Args { metrics_token }.token(address(at).unwrap())
    };
    assert!(given(None, "127.0.0.1:1").unwrap().is_none());
    assert!(given(None, ":1").is_err());
    assert!(given(Some(""), ":1").is_err());
    assert!(given(Some("0123456789abcdef"), ":1").unwrap().is_some());
}
