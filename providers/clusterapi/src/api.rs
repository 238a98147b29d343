//! Requests to a Kubernetes API server, each through `Calls`.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use http::{
    HeaderMap, Method, Request, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{APIGroup, APIResourceList};
use kube::{Client, core::Status};
use nodelab_provider_api::{
    Error, ErrorKind, Result,
    driver::{Calls, Tuning},
};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::time::Instant;

use crate::model::{Labels, Page, Reference};

const PAGE_SIZE: &str = "500";
const JSON: &str = "application/json";

/// The resources of each API group, the preferred version first, and when they were read.
type Served = BTreeMap<String, (Instant, Arc<[Resource]>)>;

pub(crate) struct Api {
    client: Client,
    calls: Calls,
    served: Mutex<Served>,
}

/// One kind in one version.
#[derive(Clone, Debug)]
pub(crate) struct Resource {
    api_version: String,
    kind: String,
    plural: String,
}

/// All pages of a list.
pub(crate) struct List<T> {
    pub(crate) items: Vec<T>,
    pub(crate) revision: Option<u64>,
}

pub(crate) fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

impl Resource {
    pub(crate) fn is_version(&self, version: &str) -> bool {
        self.api_version.rsplit('/').next() == Some(version)
    }

    fn collection(&self, namespace: Option<&str>) -> String {
        let scope = namespace.map(|namespace| format!("/namespaces/{}", escape(namespace)));
        format!(
            "/apis/{}{}/{}",
            self.api_version,
            scope.unwrap_or_default(),
            self.plural
        )
    }

    pub(crate) fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(Some(namespace)), escape(name))
    }
}

impl Api {
    pub(crate) fn new(client: Client, calls: Calls) -> Self {
        Self {
            client,
            calls,
            served: Mutex::default(),
        }
    }

    pub(crate) fn tuning(&self) -> &Tuning {
        self.calls.tuning()
    }

    /// Finds a kind by API discovery, so that no plural or version is guessed.
    pub(crate) async fn resource(
        &self,
        group: &str,
        version: Option<&str>,
        kind: &str,
    ) -> Result<Option<Resource>> {
        let is_fresh = |(at, _): &&(Instant, _)| at.elapsed() < self.tuning().template_ttl;
        let known = self.served().get(group).filter(is_fresh).cloned();
        let resources = match known {
            Some((_, resources)) => resources,
            None => {
                let resources = self.discover(group).await?;
                if !resources.is_empty() {
                    (self.served()).insert(group.into(), (Instant::now(), resources.clone()));
                }
                resources
            }
        };
        let is_wanted = |resource: &&Resource| {
            let served = resource.api_version.rsplit('/').next();
            resource.kind == kind && (version.is_none() || version == served)
        };
        Ok(resources.iter().find(is_wanted).cloned())
    }

    /// The resource that a reference of either version points at.
    pub(crate) async fn referent(&self, reference: &Reference) -> Result<Option<Resource>> {
        let group = match reference.api_version.split_once('/') {
            Some((group, _)) => group,
            None => &reference.api_group,
        };
        if group.is_empty() {
            return Ok(None);
        }
        // The version that a v1beta1 reference names may have been retired since.
        self.resource(group, None, &reference.kind).await
    }

    async fn discover(&self, group: &str) -> Result<Arc<[Resource]>> {
        let path = format!("/apis/{}", escape(group));
        let Some(found) = unless_gone(self.get::<APIGroup>("discover", &path).await)? else {
            return Ok(Arc::default());
        };
        let mut versions = found.versions;
        versions.sort_by_key(|version| Some(version) != found.preferred_version.as_ref());
        let mut resources = Vec::new();
        for version in versions {
            let api_version = format!("{}/{}", escape(group), escape(&version.version));
            let list = self.get("discover", &format!("/apis/{api_version}")).await;
            let list: APIResourceList = unless_gone(list)?.unwrap_or_default();
            let whole = list.resources.into_iter().filter(|r| !r.name.contains('/'));
            resources.extend(whole.map(|resource| Resource {
                api_version: api_version.clone(),
                kind: resource.kind,
                plural: escape(&resource.name),
            }));
        }
        Ok(resources.into())
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        operation: &'static str,
        path: &str,
    ) -> Result<T> {
        let request = || self.send(Method::GET, path, &Value::Null);
        self.calls.read(operation, request).await
    }

    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        resource: &Resource,
        namespace: Option<&str>,
        labels: &Labels,
    ) -> Result<List<T>> {
        let terms: Vec<_> = labels
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        let mut first = format!("{}?limit={PAGE_SIZE}", resource.collection(namespace));
        if !terms.is_empty() {
            first += &format!("&labelSelector={}", escape(&terms.join(",")));
        }
        let mut items = Vec::new();
        let mut path = first.clone();
        loop {
            let page: Page<T> = self.get("list", &path).await.map_err(|error| {
                if error.kind() != ErrorKind::NotFound {
                    return error;
                }
                // An upgrade has taken this version away; the next call discovers anew.
                self.served().clear();
                let why = format!(
                    "{} is no longer served in {}",
                    resource.plural, resource.api_version
                );
                Error::new(ErrorKind::Unavailable, why)
            })?;
            items.extend(page.items);
            if page.metadata.next_page.is_empty() {
                let revision = page.metadata.revision();
                return Ok(List { items, revision });
            }
            path = format!("{first}&continue={}", escape(&page.metadata.next_page));
        }
    }

    /// Sends a write that is safe to repeat, by its precondition or by its nature.
    pub(crate) async fn write(
        &self,
        operation: &'static str,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<()> {
        let request = || self.send::<IgnoredAny>(method.clone(), path, body);
        self.calls
            .idempotent_write(operation, request)
            .await
            .map(drop)
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &Value,
    ) -> Result<T> {
        let media_type = match method {
            Method::PATCH => "application/merge-patch+json",
            _ => JSON,
        };
        let request = Request::builder()
            .method(method)
            .uri(path)
            .header(ACCEPT, JSON);
        let request = match body {
            Value::Null => request.body(Vec::new().into()),
            body => (request.header(CONTENT_TYPE, media_type))
                .body(body.to_string().into_bytes().into()),
        };
        let request =
            request.map_err(|error| Error::new(ErrorKind::Configuration, error.to_string()))?;
        let (head, body) = self
            .client
            .send(request)
            .await
            .map_err(unreachable)?
            .into_parts();
        let body = body.collect_bytes().await.map_err(unreachable)?;
        if !head.status.is_success() {
            return Err(refusal(head.status, &head.headers, &body));
        }
        // serde's own message would quote the reply.
        serde_json::from_slice(&body).map_err(|error| {
            let path = path.split('?').next().unwrap_or(path);
            let column = error.column();
            let why = format!("the reply from {path} is not the expected JSON, at column {column}");
            Error::new(ErrorKind::Unavailable, why)
        })
    }

    fn served(&self) -> MutexGuard<'_, Served> {
        self.served.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn unreachable(error: kube::Error) -> Error {
    // A credential plugin's error can quote its output.
    let is_auth = |error: &kube::Error| match error {
        kube::Error::Service(cause) => cause.is::<kube::client::AuthError>(),
        error => matches!(error, kube::Error::Auth(_)),
    };
    if is_auth(&error) {
        return Error::new(
            ErrorKind::Unauthenticated,
            "no credential could be obtained",
        );
    }
    Error::new(
        ErrorKind::Unavailable,
        format!("the API server did not answer: {error}"),
    )
}

fn refusal(code: StatusCode, headers: &HeaderMap, body: &[u8]) -> Error {
    let status = serde_json::from_slice::<Status>(body)
        .ok()
        .filter(Status::is_failure);
    let kind = match code.as_u16() {
        401 => ErrorKind::Unauthenticated,
        403 => ErrorKind::PermissionDenied,
        // A proxy's page says nothing about whether an object exists.
        404 if status.is_some() || body.starts_with(b"404 page not found") => ErrorKind::NotFound,
        409 => ErrorKind::Conflict,
        429 => ErrorKind::Throttled,
        408 | 504 => ErrorKind::Timeout,
        400 | 422 => ErrorKind::Refused,
        404 | 410 | 500.. => ErrorKind::Unavailable,
        _ => ErrorKind::Other,
    };
    let asked = headers
        .get(RETRY_AFTER)
        .and_then(|value| value.to_str().ok()?.parse().ok());
    let details = status.as_ref().and_then(|status| status.details.as_ref());
    let seconds = asked.or(details.map(|details| u64::from(details.retry_after_seconds)));
    let error = match status {
        Some(status) if status.reason.is_empty() => Error::new(kind, status.message),
        Some(status) => Error::new(kind, status.message).with_code(status.reason),
        None => Error::new(kind, format!("the server answered {code}")),
    };
    match seconds {
        Some(seconds @ 1..) => error.with_retry_after(Duration::from_secs(seconds)),
        _ => error,
    }
}

pub(crate) fn unless_gone<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some),
    }
}
