//! The Compute Engine provider.

use std::sync::Arc;

use anyhow::{Result, bail};
use axum::http::{Request, Response};
use futures::TryFutureExt;
use nodelab::{
    connect::gce::{DISCOVERY, PROJECT},
    gce::Builder,
};
use nodelab_provider_api::{CloudProvider, driver::Tuning};

use super::CloudArgs;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "GCE")]
pub(super) struct GceArgs {
    /// The project to search for groups. Default: $GOOGLE_CLOUD_PROJECT, or with --mock the mock's
    #[arg(long, value_name = "ID")]
    gce_project: Option<String>,
    /// Search only this zone, or this region and its zones
    #[arg(long, value_name = "ZONE|REGION")]
    gce_location: Vec<String>,
    /// Send requests here, with real credentials
    #[arg(long, value_name = "URL", conflicts_with = "mock")]
    gce_endpoint: Option<String>,
}

pub(super) async fn connect(args: &CloudArgs, tuning: Tuning) -> Result<Arc<dyn CloudProvider>> {
    let mut builder = Builder::new().tuning(tuning);
    let mut project = args.gce.gce_project.clone();
    let has_groups = !(args.discovery.is_empty() && args.nodes.is_empty());
    if let Some(url) = &args.mock {
        builder = builder.endpoint(url).access_token(args.mock_credential());
        if is_behind_a_proxy() {
            builder = past_the_proxy(builder, url)?;
        }
        project.get_or_insert_with(|| PROJECT.into());
        if !has_groups {
            builder = builder.discovery(DISCOVERY.parse()?);
        }
    } else if !has_groups {
        bail!("say which groups to manage, with --node-group-auto-discovery mig:... or --nodes");
    }
    match project.or_else(|| std::env::var("GOOGLE_CLOUD_PROJECT").ok()) {
        Some(project) => builder = builder.project(project),
        None if args.discovery.is_empty() => {}
        None => bail!("discovery needs --gce-project"),
    }
    if let Some(url) = &args.gce.gce_endpoint {
        builder = builder.endpoint(url);
    }
    for location in &args.gce.gce_location {
        builder = builder.location(location);
    }
    for spec in &args.discovery {
        builder = builder.discovery(spec.parse()?);
    }
    for group in &args.nodes {
        builder = builder.group(group.clone());
    }
    Ok(builder.build().await?)
}

fn is_behind_a_proxy() -> bool {
    let names = ["http_proxy", "https_proxy", "all_proxy"];
    std::env::vars_os().any(|(name, _)| names.iter().any(|known| name.eq_ignore_ascii_case(known)))
}

/// The SDK's own client cannot be told to leave the proxy out, and would hand it the mock's token.
fn past_the_proxy(builder: Builder, mock: &str) -> Result<Builder> {
    let client = reqwest::Client::builder().no_proxy().build()?;
    let mock = mock.to_owned();
    let send = move |request: Request<String>| {
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let request = client.request(head.method, format!("{}{path}", mock.trim_end_matches('/')));
        request
            .headers(head.headers)
            .body(body)
            .send()
            .map_ok(Response::from)
    };
    Ok(builder.transport(tower::service_fn(send)))
}
