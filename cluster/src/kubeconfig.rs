//! Reading, writing and connecting through kubeconfigs.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use nodelab_objects::{client_for, is_loopback};
use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempPath;

use crate::Error;

/// A kubeconfig for one server, with its certificate and a token if it has them.
pub(crate) fn document(url: &str, credentials: Option<(&str, &str)>) -> Value {
    let (cluster, user) = match credentials {
        Some((certificate, token)) => (
            json!({"server": url, "certificate-authority-data": BASE64_STANDARD.encode(certificate)}),
            json!({"token": token}),
        ),
        None => (json!({"server": url}), json!({})),
    };
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "nodelab",
        "clusters": [{"name": "nodelab", "cluster": cluster}],
        "users": [{"name": "nodelab", "user": user}],
        "contexts": [{"name": "nodelab", "context": {"cluster": "nodelab", "user": "nodelab", "namespace": "default"}}],
    })
}

pub(crate) fn write(config: &impl Serialize) -> Result<TempPath, Error> {
    let failed = Error::io("write a kubeconfig");
    let file = tempfile::Builder::new()
        .prefix("nodelab-kubeconfig-")
        .tempfile()
        .map_err(&failed)?;
    serde_json::to_writer(file.as_file(), config).map_err(|error| failed(error.into()))?;
    Ok(file.into_temp_path())
}

/// Reads a kubeconfig and cuts it down to one context, so that no other cluster can be reached through it.
pub(crate) fn select(path: Option<&Path>, context: Option<&str>) -> Result<Kubeconfig, Error> {
    let mut config = path
        .map_or_else(Kubeconfig::read, Kubeconfig::read_from)
        .map_err(|error| match error {
            KubeconfigError::ReadConfig(..) | KubeconfigError::FindPath => {
                Error::Kubeconfig(error.to_string())
            }
            // A parser's message can quote the file, and with it a credential.
            _ => Error::Kubeconfig(format!(
                "{} is not a valid kubeconfig",
                path.unwrap_or(Path::new("the default file")).display()
            )),
        })?;
    let name = context.map(str::to_owned).or(config.current_context.take());
    let name = name.ok_or_else(|| Error::Kubeconfig("there is no current context".into()))?;
    config.contexts.retain(|context| context.name == name);
    let chosen = config
        .contexts
        .first_mut()
        .and_then(|named| named.context.as_mut());
    let chosen =
        chosen.ok_or_else(|| Error::Kubeconfig(format!("there is no context {name:?}")))?;
    chosen.namespace = Some("default".into());
    config
        .clusters
        .retain(|cluster| cluster.name == chosen.cluster);
    config
        .auth_infos
        .retain(|user| Some(&user.name) == chosen.user.as_ref());
    let server = config
        .clusters
        .first()
        .and_then(|named| named.cluster.as_ref()?.server.as_ref());
    let server = server.and_then(|server| server.parse().ok());
    let server =
        server.ok_or_else(|| Error::Kubeconfig(format!("context {name:?} has no valid server")))?;
    if context.is_none() && !is_loopback(&server) {
        return Err(Error::NotLocal { context: name });
    }
    config.current_context = Some(name);
    Ok(config)
}

pub(crate) async fn client(config: Kubeconfig) -> Result<kube::Client, Error> {
    let config = kube::Config::from_custom_kubeconfig(config, &KubeConfigOptions::default()).await;
    let config = config.map_err(|error| Error::Kubeconfig(error.to_string()))?;
    client_for(config).map_err(|error| Error::Kubeconfig(error.to_string()))
}
