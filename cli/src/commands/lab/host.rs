//! Puts a mock, its cluster and the page of its run on one port, and says how to reach them.

use std::{io::Write, net::SocketAddr, path::Path};

use anyhow::{Context, Result, bail};
use axum::{Router, http::StatusCode, response::Html, routing::get};
use base64::prelude::{BASE64_STANDARD, Engine};
use nodelab_cluster::Cluster;
use nodelab_conformance::{Host, OWNED_LABEL, Scene, Trouble, Verdict, async_trait};
use nodelab_listen::is_loopback;
use nodelab_mock_cloud::{MockCloud, Token};
use serde_json::json;
use tempfile::NamedTempFile;

use super::Output;

const PAGE: &str = "/_nodelab/report";

/// A bound port.
pub(super) struct Server {
    listener: std::net::TcpListener,
    token: Option<Token>,
    output: Output,
}

impl Server {
    pub(super) fn bind(address: SocketAddr, token: Option<Token>, output: &Output) -> Result<Self> {
        if token.is_none() && !is_loopback(address) {
            bail!(
                "{address} is not a loopback address, so the mock needs a token; set NODELAB_TOKEN"
            );
        }
        let listener = std::net::TcpListener::bind(address)
            .with_context(|| format!("cannot listen on {address}"))?;
        listener.set_nonblocking(true)?;
        Ok(Self {
            listener,
            token,
            output: *output,
        })
    }

    /// Serves until `stop` ends. With a scene, the page of its run is served too.
    pub(super) async fn serve(
        &self,
        mock: &MockCloud,
        cluster: Option<&Cluster>,
        scene: Option<Scene>,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let mock =
            (self.token.clone()).map_or_else(|| mock.clone(), |token| mock.with_token(token));
        let has_page = scene.is_some();
        let listener = tokio::net::TcpListener::from_std(self.listener.try_clone()?)?;
        let server = mock.listen_on(listener, |cloud| {
            let routes = match cluster.and_then(Cluster::router) {
                Some(kubernetes) => mock.beside(cloud, kubernetes),
                None => cloud,
            };
            match scene {
                Some(scene) => with_page(routes, scene),
                None => routes,
            }
        })?;
        let url = server.url();
        let cloud = mock.cloud();
        let own_kubeconfig =
            file_with(".kubeconfig", &kubeconfig_for(&server, self.token.as_ref()))?;
        let kubeconfig = match cluster {
            Some(cluster) if cluster.is_embedded() => Some(own_kubeconfig.path().to_owned()),
            Some(cluster) => Some(cluster.kubeconfig().await?),
            None => None,
        };
        let authority = file_with(".pem", server.authority_pem())?;
        let page = has_page.then(|| format!("{url}{PAGE}"));

        let quoted = |path: &Path| shlex::try_quote(&path.to_string_lossy()).map(String::from);
        let mut lines = vec![format!(
            "# A mock of {cloud} is listening on {url}. To use it:"
        )];
        lines.extend(server.instructions());
        if let Some(kubeconfig) = &kubeconfig {
            lines.push(format!("export KUBECONFIG={}", quoted(kubeconfig)?));
        }
        lines.push(format!(
            "# nodelab groups list --cloud {cloud} --mock {url}"
        ));
        lines.push(format!("# nodelab fault add stockout --mock {url}"));
        lines.push(format!(
            "# The same port speaks TLS; trust {}",
            quoted(authority.path())?
        ));
        if mock.reservation().is_some() {
            lines.push(format!(
                "# Its Nodes run only pods that tolerate {{key: {OWNED_LABEL}, operator: Exists}}"
            ));
        }
        if let Some(page) = &page {
            lines.push(format!("# Watch it at {page}, and end it with Ctrl-C"));
        }
        let json = json!({"cloud": cloud, "url": url, "kubeconfig": kubeconfig, "authority": authority.path(), "page": page});
        self.output.announce(&json, lines.join("\n"));
        stop.await;
        Ok(())
    }
}

fn with_page(routes: Router, scene: Scene) -> Router {
    let page = move || {
        let page = scene.report().live_page();
        async {
            page.map(Html)
                .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))
        }
    };
    routes.route(PAGE, get(page))
}

#[async_trait]
impl Host for Server {
    async fn show(&self, scene: Scene) -> Trouble {
        let report = scene.report();
        for finding in report
            .results
            .iter()
            .flat_map(|it| &it.findings)
            .filter(|it| it.verdict > Verdict::Pass)
        {
            self.output.note(format_args!(
                "{}: {}: {}",
                finding.verdict, finding.rule, finding.message
            ));
        }
        let mock = scene.mock.clone();
        let cluster = scene.cluster.clone();
        let served = self.serve(&mock, Some(&cluster), Some(scene), std::future::pending());
        served
            .await
            .err()
            .map_or("the server has stopped".into(), Into::into)
    }
}

fn kubeconfig_for(server: &nodelab_mock_cloud::Server, token: Option<&Token>) -> String {
    let (cluster, user) = match token {
        // kubectl sends a token over TLS only.
        Some(token) => {
            let authority = BASE64_STANDARD.encode(server.authority_pem());
            (
                json!({"server": server.https_url(), "certificate-authority-data": authority}),
                json!({"token": token.expose()}),
            )
        }
        None => (json!({"server": server.url()}), json!({})),
    };
    let config = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "nodelab",
        "clusters": [{"name": "nodelab", "cluster": cluster}],
        "users": [{"name": "nodelab", "user": user}],
        "contexts": [{"name": "nodelab", "context": {"cluster": "nodelab", "user": "nodelab"}}],
    });
    config.to_string()
}

fn file_with(suffix: &str, text: &str) -> Result<NamedTempFile> {
    let mut file = tempfile::Builder::new()
        .prefix("nodelab-")
        .suffix(suffix)
        .tempfile()?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}
