//! Runs the recommender and the updater once a minute, and tells admission what they found.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use nodelab_cluster::LabelQuery;
use serde_json::{Map, Value, json};
use tokio::time::sleep;

use super::recommender::{Range, Usage};
use super::spec::{Recommendation, Resource, Spec};
use super::{KIND, admission, updater};
use crate::cache::{self, Cache, Key, in_namespace, key_of};
use crate::load::Loads;
use crate::pace::since;
use crate::{Error, Pace, pod};

const GROUP: &str = "autoscaling.k8s.io";
const PERIOD_SECONDS: u32 = 60;
const OLD_AFTER_SECONDS: u32 = 12 * 3600;

type SyncError = Box<dyn std::error::Error + Send + Sync>;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The pods that vertical scaling has evicted. The cluster does not record who asked.
#[derive(Clone, Debug, Default)]
pub struct Evictions(Arc<Mutex<BTreeSet<String>>>);

impl Evictions {
    /// Returns whether vertical scaling has evicted the pod with this uid. This is true before any
    /// watch can see the pod leave.
    pub fn contains(&self, uid: &str) -> bool {
        lock(&self.0).contains(uid)
    }
}

/// The latest finding for an autoscaler.
struct Finding {
    uid: Option<String>,
    pods: LabelQuery,
    uncapped: Recommendation,
}

pub(crate) struct Controller {
    client: Client,
    loads: Arc<Loads>,
    pace: Pace,
    evictions: Evictions,
    /// The usage so far, by the autoscaler's uid, then by container.
    usage: BTreeMap<Option<String>, BTreeMap<String, Usage>>,
    findings: Arc<Mutex<BTreeMap<Key, Finding>>>,
}

fn resource() -> ApiResource {
    ApiResource::from_gvk(&GroupVersionKind::gvk(GROUP, "v1", KIND))
}

/// Adds the kind to a cluster.
pub(crate) async fn define(client: &Client) -> Result<Api<DynamicObject>, Error> {
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {
            "name": format!("verticalpodautoscalers.{GROUP}"),
            // Required of every group under k8s.io.
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
        },
        "spec": {
            "group": GROUP, "scope": "Namespaced",
            "names": {"kind": KIND, "plural": "verticalpodautoscalers", "shortNames": ["vpa"]},
            "versions": [{
                "name": "v1", "served": true, "storage": true, "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
            }],
        },
    });
    let refused = |error| Error::Definition(Box::new(error));
    let definition = serde_json::from_value(definition)
        .map_err(|error| refused(kube::Error::SerdeError(error)))?;
    let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    let definitions = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind));
    definitions
        .create(&PostParams::default(), &definition)
        .await
        .map_err(refused)?;
    Ok(Api::all_with(client.clone(), &resource()))
}

impl Controller {
    pub(crate) fn new(client: Client, loads: Arc<Loads>, pace: Pace, evictions: Evictions) -> Self {
        Self {
            client,
            loads,
            pace,
            evictions,
            usage: BTreeMap::new(),
            findings: Arc::default(),
        }
    }

    /// The hook for new pods. It goes by the autoscalers' specs as they are at the time.
    pub(crate) fn admission(
        &self,
        autoscalers: Cache<DynamicObject>,
    ) -> impl Fn(&mut Value) + Send + Sync + use<> {
        let findings = self.findings.clone();
        move |pod| {
            let namespace = pod["metadata"]["namespace"]
                .as_str()
                .unwrap_or_default()
                .to_owned();
            let labels =
                serde_json::from_value(pod["metadata"]["labels"].clone()).unwrap_or_default();
            let findings = lock(&findings);
            let autoscalers = autoscalers.borrow();
            let found = in_namespace(&findings, &namespace).find_map(|(key, finding)| {
                let autoscaler = autoscalers
                    .get(key)
                    .filter(|it| it.metadata.uid == finding.uid && finding.pods.matches(&labels))?;
                Some((Spec::read(&autoscaler.data["spec"]).ok()?, finding))
            });
            if let Some((spec, finding)) = found {
                admission::admit(pod, &spec, &spec.bound(&finding.uncapped));
            }
        }
    }

    pub(crate) async fn run(mut self, mut autoscalers: Cache<DynamicObject>) {
        while cache::until_any(&mut autoscalers).await {
            sleep(self.pace.seconds(PERIOD_SECONDS)).await;
            let autoscalers = cache::snapshot(&autoscalers);
            self.usage.retain(|uid, _| {
                autoscalers
                    .iter()
                    .any(|autoscaler| autoscaler.metadata.uid == *uid)
            });
            lock(&self.findings).retain(|_, finding| self.usage.contains_key(&finding.uid));
            for autoscaler in autoscalers {
                let outcome = self.sync(&autoscaler).await;
                self.report(&autoscaler, outcome).await;
            }
        }
    }

    /// Updates one autoscaler's recommendation, evicts pods as needed, and returns the status's
    /// `containerRecommendations`.
    async fn sync(&mut self, autoscaler: &DynamicObject) -> Result<Vec<Value>, SyncError> {
        let key = key_of(autoscaler);
        let spec = Spec::read(&autoscaler.data["spec"])?;
        let target = spec
            .target_ref
            .api(&self.client, &key.0)
            .get(&spec.target_ref.name)
            .await?;
        let selector = LabelQuery::from_object(&target.data["spec"]["selector"])?;
        if selector == LabelQuery::default() {
            return Err("the target has no selector with matchLabels or matchExpressions".into());
        }
        let mut samples = BTreeMap::<_, Vec<_>>::new();
        for reading in self.loads.readings(Some(&key.0), &selector) {
            let sample = (
                reading.pod.uid().unwrap_or_default(),
                reading.cpu,
                reading.memory,
            );
            samples.entry(reading.container).or_default().push(sample);
        }
        let usage = self.usage.entry(autoscaler.uid()).or_default();
        for (container, samples) in samples {
            usage.entry(container).or_default().add_minute(&samples);
        }
        let uncapped: Recommendation = usage
            .iter()
            .map(|(container, usage)| (container.clone(), usage.recommend()))
            .collect();
        let recommendation = spec.bound(&uncapped);
        let shown = recommendation
            .iter()
            .map(|(container, ranges)| show(container, ranges, &uncapped[container]))
            .collect();
        let pods = self.loads.pods.borrow().select(&key.0, &selector);
        lock(&self.findings).insert(
            key,
            Finding {
                uid: autoscaler.uid(),
                pods: selector,
                uncapped,
            },
        );

        let now = self.loads.clock.now();
        let old_after = self.pace.seconds(OLD_AFTER_SECONDS);
        let is_old = |pod: &Pod| {
            pod::started_at(pod).is_some_and(|started| since(started, now) >= old_after)
        };
        let replicas = target.data["spec"]["replicas"]
            .as_u64()
            .map(|replicas| replicas as usize);
        let mut plan = updater::plan(&spec, &recommendation, pods, replicas, is_old);
        for pod in &plan.pods {
            let cost = usize::from(pod::phase(pod) != "Pending");
            if cost <= plan.allowance && self.evict(pod).await {
                plan.allowance -= cost;
            }
        }
        Ok(shown)
    }

    async fn evict(&self, pod: &Pod) -> bool {
        let (namespace, name) = key_of(pod);
        let uid = pod.uid().unwrap_or_default();
        let eviction = json!({
            "apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name, "namespace": namespace},
            "deleteOptions": {"preconditions": {"uid": uid}},
        });
        if !lock(&self.evictions.0).insert(uid.clone()) {
            return true;
        }
        let pods = Api::<Pod>::namespaced(self.client.clone(), &namespace);
        let evicted: kube::Result<Value> = pods
            .create_subresource("eviction", &name, &PostParams::default(), &eviction)
            .await;
        if let Err(error) = &evicted {
            tracing::debug!(%error, name, "a pod could not be evicted for resizing");
            lock(&self.evictions.0).remove(&uid);
        }
        evicted.is_ok()
    }

    async fn report(&self, autoscaler: &DynamicObject, outcome: Result<Vec<Value>, SyncError>) {
        let (containers, message) = match outcome {
            Ok(containers) if containers.is_empty() => {
                (containers, "no pod that it controls reports usage".into())
            }
            Ok(containers) => (containers, String::new()),
            Err(error) => (Vec::new(), error.to_string()),
        };
        let old = &autoscaler.data["status"];
        let provided = if message.is_empty() { "True" } else { "False" };
        let since = match &old["conditions"][0] {
            same if same["status"] == provided => same["lastTransitionTime"].clone(),
            _ => self.loads.clock.stamp().into(),
        };
        let status = json!({
            "recommendation": {"containerRecommendations": containers},
            "conditions": [{"type": "RecommendationProvided", "status": provided, "message": message, "lastTransitionTime": since}],
        });
        if status != *old {
            let (namespace, name) = key_of(autoscaler);
            let api =
                Api::<DynamicObject>::namespaced_with(self.client.clone(), &namespace, &resource());
            if let Err(error) = api
                .patch_status(
                    &name,
                    &PatchParams::default(),
                    &Patch::Merge(json!({"status": status})),
                )
                .await
            {
                tracing::debug!(%error, "an autoscaler's status was refused");
            }
        }
    }
}

fn show(
    container: &str,
    ranges: &BTreeMap<Resource, Range>,
    uncapped: &BTreeMap<Resource, Range>,
) -> Value {
    let amounts = |amount: &dyn Fn(&Resource) -> i64| -> Map<_, _> {
        ranges
            .keys()
            .map(|it| (it.name().into(), pod::written(it.name(), amount(it)).into()))
            .collect()
    };
    json!({
        "containerName": container,
        "lowerBound": amounts(&|it| ranges[it].lower), "target": amounts(&|it| ranges[it].target),
        "upperBound": amounts(&|it| ranges[it].upper), "uncappedTarget": amounts(&|it| uncapped[it].target),
    })
}
