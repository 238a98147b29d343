//! Servers in this process that the real API server calls: added APIs and admission hooks.

use std::net::Ipv4Addr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, PoisonError};
use std::time::Duration;

use axum::{Json, Router, routing};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Client;
use nodelab_listen::Tls;
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use super::{Local, PATIENCE};
use crate::Error;
use crate::extend::PodHook;

const RETRY: Duration = Duration::from_millis(100);

/// A server as the API server needs to know it.
struct Endpoint {
    /// The name of the server's Service in kube-system, if it gets one.
    name: String,
    port: u16,
    ca_bundle: String,
}

impl Local {
    pub(crate) async fn add_apis(
        &self,
        client: &Client,
        api_versions: &[&str],
        router: Router,
    ) -> Result<(), Error> {
        let Endpoint {
            name,
            port,
            ca_bundle,
        } = self.serve(router).await?;
        // Endpoints may not be on loopback, but an external name may.
        let service = json!({
            "apiVersion": "v1", "kind": "Service", "metadata": {"name": name},
            "spec": {"type": "ExternalName", "externalName": "localhost"},
        });
        post(client, "/api/v1/namespaces/kube-system/services", &service).await?;
        for api_version in api_versions {
            let (group, version) = api_version.split_once('/').unwrap_or_default();
            let registration = json!({
                "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService",
                "metadata": {"name": format!("{version}.{group}")},
                "spec": {
                    "group": group, "version": version, "groupPriorityMinimum": 100, "versionPriority": 100,
                    "service": {"namespace": "kube-system", "name": name, "port": port}, "caBundle": ca_bundle,
                },
            });
            post(
                client,
                "/apis/apiregistration.k8s.io/v1/apiservices",
                &registration,
            )
            .await?;
        }
        for api_version in api_versions {
            until(api_version, || async {
                client.list_api_group_resources(api_version).await.is_ok()
            })
            .await?;
        }
        Ok(())
    }

    pub(crate) async fn add_pod_hook(&self, client: &Client, hook: PodHook) -> Result<(), Error> {
        let called = Arc::new(AtomicBool::new(false));
        let answer = {
            let called = called.clone();
            move |Json(review): Json<Value>| async move {
                called.store(true, Ordering::Relaxed);
                Json(admit(&review["request"], &hook))
            }
        };
        let endpoint = self
            .serve(Router::new().route("/", routing::post(answer)))
            .await?;
        let configuration = json!({
            "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": endpoint.name},
            "webhooks": [{
                "name": "pods.nodelab.dev", "admissionReviewVersions": ["v1"], "sideEffects": "None", "timeoutSeconds": 30,
                "clientConfig": {"url": format!("https://127.0.0.1:{}/", endpoint.port), "caBundle": endpoint.ca_bundle},
                "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
            }],
        });
        let path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
        post(client, path, &configuration).await?;
        // Nothing reports when a webhook takes effect, so try it.
        let pod = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "probe-"},
            "spec": {"containers": [{"name": "pause", "image": "pause"}]},
        });
        until("the admission webhook", || async {
            let tried = post(client, "/api/v1/namespaces/default/pods?dryRun=All", &pod).await;
            tried.is_ok() && called.load(Ordering::Relaxed)
        })
        .await
    }

    async fn serve(&self, router: Router) -> Result<Endpoint, Error> {
        let failed = Error::io("listen on loopback");
        let tcp = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
            .await
            .map_err(&failed)?;
        let port = tcp.local_addr().map_err(&failed)?.port();
        let name = format!("nodelab-{port}");
        let (tls, certificate) =
            identity(&name).map_err(|error| Error::Extension(error.to_string()))?;
        let mut servers = self
            .extensions
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        servers.spawn(nodelab_listen::serve(tcp, router, Tls::Always(tls)));
        Ok(Endpoint {
            name,
            port,
            ca_bundle: BASE64_STANDARD.encode(certificate),
        })
    }
}

fn admit(request: &Value, hook: &PodHook) -> Value {
    let mut pod = request["object"].clone();
    hook(&mut pod);
    let patch = json!(json_patch::diff(&request["object"], &pod)).to_string();
    json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "response": {"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch)},
    })
}

async fn post(client: &Client, path: &str, object: &Value) -> Result<(), Error> {
    let refused = |error: &dyn std::fmt::Display| Error::Extension(format!("{path}: {error}"));
    let request = http::Request::post(path).header(http::header::CONTENT_TYPE, "application/json");
    let request = request
        .body(object.to_string().into_bytes())
        .map_err(|error| refused(&error))?;
    client
        .request_text(request)
        .await
        .map(drop)
        .map_err(|error| refused(&error))
}

async fn until<F: Future<Output = bool>>(what: &str, works: impl Fn() -> F) -> Result<(), Error> {
    let working = async move {
        while !works().await {
            sleep(RETRY).await;
        }
    };
    let late = |_| {
        Error::Extension(format!(
            "{what} did not work within {} s",
            PATIENCE.as_secs()
        ))
    };
    timeout(PATIENCE, working).await.map_err(late)
}

/// A new key, and its certificate as PEM.
fn identity(service: &str) -> Result<(Arc<ServerConfig>, String), Box<dyn std::error::Error>> {
    let names = ["127.0.0.1".to_owned(), format!("{service}.kube-system.svc")];
    let made = rcgen::generate_simple_self_signed(names)?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into())?;
    Ok((Arc::new(config), made.cert.pem()))
}
