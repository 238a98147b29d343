//! The resource, custom and external metrics APIs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use k8s_openapi::api::core::v1::Node;
use kube::api::ListParams;
use kube::{Client, ResourceExt};
use nodelab_cluster::LabelQuery;
use nodelab_objects::Api;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cache;
use crate::load::{Loads, Reading};
use crate::pod::{self, written};

const RESOURCE: &str = "metrics.k8s.io/v1beta1";
const CUSTOM: &str = "custom.metrics.k8s.io/v1beta2";
const EXTERNAL: &str = "external.metrics.k8s.io/v1beta1";
pub(crate) const API_VERSIONS: [&str; 3] = [RESOURCE, CUSTOM, EXTERNAL];
/// The window is zero, because a reading is of one instant.
const WINDOW: &str = "0s";

#[derive(Clone)]
struct Server {
    loads: Arc<Loads>,
    client: Client,
    shows_idle_pods: bool,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Selectors {
    label_selector: String,
    metric_label_selector: String,
}

struct Refusal(StatusCode, String);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(code, message) = self;
        let status = json!({
            "apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure", "message": message,
            "reason": code.canonical_reason().unwrap_or_default().replace(' ', ""), "code": code.as_u16(),
        });
        (code, Json(status)).into_response()
    }
}

fn not_found(what: impl std::fmt::Display) -> Refusal {
    Refusal(StatusCode::NOT_FOUND, format!("there is no {what}"))
}

fn parse(selector: &str) -> Result<LabelQuery, Refusal> {
    selector
        .parse()
        .map_err(|error| Refusal(StatusCode::BAD_REQUEST, format!("{error}")))
}

pub(crate) fn router(loads: Arc<Loads>, client: Client, shows_idle_pods: bool) -> Router {
    Router::new()
        .route("/apis/{*path}", routing::get(answer))
        .fallback(|| async { not_found("such path") })
        .with_state(Server {
            loads,
            client,
            shows_idle_pods,
        })
}

async fn answer(
    State(server): State<Server>,
    Path(path): Path<String>,
    Query(query): Query<Selectors>,
) -> Result<Json<Value>, Refusal> {
    let path: Vec<_> = path.split('/').filter(|part| !part.is_empty()).collect();
    let (api, rest) = path.split_at(path.len().min(2));
    let api = api.join("/");
    let labels = parse(&query.label_selector)?;
    let metric_labels = parse(&query.metric_label_selector)?;
    let list = |kind: &str, items: Vec<Value>| json!({"apiVersion": api, "kind": kind, "metadata": {}, "items": items});
    let one = |name: &str, items: Vec<Value>| {
        let found = items
            .into_iter()
            .find(|item| item["metadata"]["name"] == name);
        found.ok_or_else(|| not_found(format_args!("reading for {name}")))
    };
    Ok(Json(match (api.as_str(), rest) {
        (RESOURCE | CUSTOM | EXTERNAL, []) => server.resources(&api),
        (RESOURCE, ["pods"]) => list("PodMetricsList", server.pods(None, &labels)),
        (RESOURCE, ["namespaces", namespace, "pods"]) => {
            list("PodMetricsList", server.pods(Some(namespace), &labels))
        }
        (RESOURCE, ["namespaces", namespace, "pods", name]) => {
            one(name, server.pods(Some(namespace), &labels))?
        }
        (RESOURCE, ["nodes"]) => list("NodeMetricsList", server.nodes(&labels).await?),
        (RESOURCE, ["nodes", name]) => one(name, server.nodes(&labels).await?)?,
        (CUSTOM, ["namespaces", namespace, "pods", name, metric]) => {
            let values = server
                .loads
                .pod_metric(namespace, &labels, metric, &metric_labels);
            let values = values.iter().filter(|(pod, _)| *name == "*" || pod == name);
            let items: Vec<_> = values
                .map(|(pod, value)| server.custom(["Pod", namespace, pod], metric, *value))
                .collect();
            if items.is_empty() {
                return Err(not_found(format_args!("metric {metric} for these pods")));
            }
            list("MetricValueList", items)
        }
        (
            CUSTOM,
            ["namespaces", name @ namespace, resource @ "metrics", metric]
            | ["namespaces", namespace, resource, name, metric],
        ) => {
            let total = server
                .loads
                .total(namespace, Some(name), metric, &metric_labels);
            let total =
                total.ok_or_else(|| not_found(format_args!("metric {metric} for {name}")))?;
            list(
                "MetricValueList",
                vec![server.custom([&kind_of(resource), namespace, name], metric, total)],
            )
        }
        (EXTERNAL, ["namespaces", namespace, metric]) => list(
            "ExternalMetricValueList",
            server.external(namespace, metric, &labels),
        ),
        _ => return Err(not_found("such path")),
    }))
}

/// Returns the kind of a resource, such as `Ingress` for `ingresses.networking.k8s.io`.
fn kind_of(resource: &str) -> String {
    let plural = resource.split('.').next().unwrap_or_default();
    let kinds = [
        "Deployment",
        "StatefulSet",
        "ReplicaSet",
        "Service",
        "Ingress",
        "Job",
    ];
    match kinds
        .into_iter()
        .find(|kind| plural.starts_with(&kind.to_lowercase()))
    {
        Some(kind) => kind.to_owned(),
        None if plural == "metrics" => "Namespace".to_owned(),
        None => resource.to_owned(),
    }
}

fn usage([cpu, memory]: [i64; 2]) -> Value {
    json!({"cpu": written("cpu", cpu), "memory": written("memory", memory)})
}

impl Server {
    fn resources(&self, api: &str) -> Value {
        let entry = |name: &str, kind: &str, verbs: &[&str]| json!({"name": name, "singularName": "", "namespaced": kind != "NodeMetrics", "kind": kind, "verbs": verbs});
        let names = self.loads.metric_names().into_iter();
        let resources: Vec<_> = match api {
            RESOURCE => vec![
                entry("nodes", "NodeMetrics", &["get", "list"]),
                entry("pods", "PodMetrics", &["get", "list"]),
            ],
            CUSTOM => names
                .map(|name| entry(&format!("pods/{name}"), "MetricValueList", &["get"]))
                .collect(),
            _ => names
                .map(|name| entry(&name, "ExternalMetricValueList", &["get"]))
                .collect(),
        };
        json!({"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": api, "resources": resources})
    }

    fn pods(&self, namespace: Option<&str>, selector: &LabelQuery) -> Vec<Value> {
        let mut readings = self.loads.readings(namespace, selector);
        let now = self.loads.clock.stamp();
        if self.shows_idle_pods {
            let loaded: BTreeSet<_> = readings
                .iter()
                .map(|reading| cache::key_of(&*reading.pod))
                .collect();
            let mut idle: Vec<_> = self.loads.pods.borrow().all().cloned().collect();
            idle.retain(|pod| {
                pod::phase(pod) == "Running"
                    && !loaded.contains(&cache::key_of(&**pod))
                    && selector.matches(pod.labels())
                    && namespace.is_none_or(|name| pod.metadata.namespace.as_deref() == Some(name))
            });
            readings.extend(idle.into_iter().map(|pod| Reading {
                pod,
                container: String::new(),
                cpu: 0,
                memory: 0,
            }));
        }
        let show = |Reading {
                        pod,
                        container,
                        cpu,
                        memory,
                    }: &Reading| {
            let containers = pod::containers(pod).map(|each| {
                json!({"name": each.name, "usage": usage(if each.name == *container { [*cpu, *memory] } else { [0; 2] })})
            });
            json!({
                "apiVersion": RESOURCE, "kind": "PodMetrics",
                "metadata": {"name": pod.name_any(), "namespace": pod.namespace(), "labels": pod.labels()},
                "timestamp": now, "window": WINDOW, "containers": containers.collect::<Vec<_>>(),
            })
        };
        readings.iter().map(show).collect()
    }

    async fn nodes(&self, selector: &LabelQuery) -> Result<Vec<Value>, Refusal> {
        let nodes = Api::<Node>::all(self.client.clone())
            .list(&ListParams::default())
            .await;
        let nodes =
            nodes.map_err(|error| Refusal(StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
        let mut totals = BTreeMap::<String, [i64; 2]>::new();
        for reading in self.loads.readings(None, &LabelQuery::default()) {
            let node = reading
                .pod
                .spec
                .as_ref()
                .and_then(|spec| spec.node_name.clone());
            let total = totals.entry(node.unwrap_or_default()).or_default();
            *total = [
                total[0].saturating_add(reading.cpu),
                total[1].saturating_add(reading.memory),
            ];
        }
        let show = |node: &Node| {
            json!({
                "apiVersion": RESOURCE, "kind": "NodeMetrics", "metadata": {"name": node.name_any(), "labels": node.labels()},
                "timestamp": self.loads.clock.stamp(), "window": WINDOW,
                "usage": usage(totals.get(&node.name_any()).copied().unwrap_or_default()),
            })
        };
        Ok(nodes
            .iter()
            .filter(|node| selector.matches(node.labels()))
            .map(show)
            .collect())
    }

    fn custom(&self, [kind, namespace, name]: [&str; 3], metric: &str, value: i64) -> Value {
        json!({
            "describedObject": {"kind": kind, "namespace": namespace, "name": name},
            "metric": {"name": metric}, "timestamp": self.loads.clock.stamp(), "value": written("", value),
        })
    }

    fn external(&self, namespace: &str, metric: &str, selector: &LabelQuery) -> Vec<Value> {
        let series = self.loads.series(namespace, metric, selector);
        let now = self.loads.clock.stamp();
        let items = series.iter().map(|series| {
            json!({"metricName": metric, "metricLabels": series.labels, "timestamp": now, "value": written("", series.value)})
        });
        items.collect()
    }
}
