//! The metrics and health endpoint of a long-running command.

use std::{
    net::{AddrParseError, SocketAddr},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{Router, http::StatusCode, routing::get};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::{net::TcpListener, task::JoinSet};

const BUCKET_SECONDS: [f64; 10] = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0, 180.0];
/// Samples pile up in memory until they are scraped or folded.
const FOLD_EVERY: Duration = Duration::from_secs(5);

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

/// Serves `/metrics` and `/health-check` until the result is dropped.
pub(super) fn serve(
    listener: TcpListener,
    is_healthy: impl Fn() -> bool + Clone + Send + Sync + 'static,
) -> Result<JoinSet<()>> {
    let recorder = PrometheusBuilder::new()
        .set_buckets(&BUCKET_SECONDS)?
        .install_recorder()?;
    let scraped = recorder.clone();
    let health = async move || match is_healthy() {
        true => (StatusCode::OK, "OK"),
        false => (StatusCode::INTERNAL_SERVER_ERROR, "not making progress"),
    };
    let routes = Router::new()
        .route(
            "/metrics",
            get(move || std::future::ready(scraped.render())),
        )
        .route("/health-check", get(move || async move { health().await }));
    let mut tasks = JoinSet::new();
    tasks.spawn(async { drop(axum::serve(listener, routes).await) });
    tasks.spawn(async move {
        loop {
            tokio::time::sleep(FOLD_EVERY).await;
            recorder.run_upkeep();
        }
    });
    Ok(tasks)
}
