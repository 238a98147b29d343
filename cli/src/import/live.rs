//! Reads the groups of a provider and the objects of a cluster. It only reads.

use anyhow::{Context, Result};
use kube::{api::ListParams, core::Request};
use nodelab_mock_cloud::{Cloud, MachineType};
use nodelab_objects::labels;
use nodelab_provider_api::{CloudProvider, NodeInfo};
use nodelab_scheduling::NodeShape;

use serde_json::Value;

use super::{Draft, Findings, unlisted};

const SPOT_LABELS: [(&str, &str); 7] = [
    ("node.kubernetes.io/lifecycle", "spot"),
    ("cluster.x-k8s.io/interruptible", ""),
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("karpenter.sh/capacity-type", "spot"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
];

/// The lists that a dump is made of. Secrets are not among them.
const LISTS: [&str; 21] = [
    "api/v1/nodes",
    "api/v1/pods",
    "api/v1/namespaces",
    "api/v1/namespaces/kube-system/configmaps",
    "api/v1/persistentvolumes",
    "api/v1/persistentvolumeclaims",
    "apis/apps/v1/deployments",
    "apis/apps/v1/replicasets",
    "apis/apps/v1/statefulsets",
    "apis/apps/v1/daemonsets",
    "apis/batch/v1/jobs",
    "apis/batch/v1/cronjobs",
    "apis/autoscaling/v2/horizontalpodautoscalers",
    "apis/policy/v1/poddisruptionbudgets",
    "apis/scheduling.k8s.io/v1/priorityclasses",
    "apis/node.k8s.io/v1/runtimeclasses",
    "apis/storage.k8s.io/v1/storageclasses",
    "apis/storage.k8s.io/v1/csinodes",
    "apis/argoproj.io/v1alpha1/rollouts",
    "apis/keda.sh/v1alpha1/scaledobjects",
    "apis/autoscaling.k8s.io/v1/verticalpodautoscalers",
];
const PAGE: u32 = 500;

pub(super) fn is_spot<'a>(label: impl Fn(&str) -> Option<&'a str>) -> bool {
    SPOT_LABELS
        .iter()
        .any(|(key, value)| label(key) == Some(value))
}

impl Findings {
    pub(crate) async fn ask_provider(
        &mut self,
        cloud: Cloud,
        provider: &dyn CloudProvider,
    ) -> Result<()> {
        let found = provider.node_groups().await?;
        for group in &found.groups {
            let bounds = group.bounds();
            let mut draft = Draft::new(
                group.name(),
                (bounds.min, bounds.max),
                group.target_size().await?,
            );
            match group.template().await {
                Ok(template) => read_template(&mut draft, &template),
                Err(error) => draft.assume(format!(
                    "it has no template ({error}); took it to have no labels or taints"
                )),
            }
            draft.instances = (group.instances().await?.iter())
                .filter_map(|it| Some(it.id.as_ref()?.to_string()))
                .collect();
            self.drafts.push(draft);
        }
        self.cloud = Some(cloud);
        self.sources.push(cloud.to_string());
        self.notes.push(
            "a template names one zone, so each group has only that one and those of its Nodes"
                .into(),
        );
        (self.notes).extend(
            found
                .broken
                .iter()
                .map(|broken| format!("{}: left out, since {}", broken.id, broken.error)),
        );
        Ok(())
    }

    pub(crate) async fn ask_cluster(&mut self, cluster: &kube::Client) -> Result<()> {
        for list in LISTS {
            let request = Request::new(format!("/{list}"));
            let mut params = ListParams::default().limit(PAGE);
            loop {
                let page = match cluster.request::<Value>(request.list(&params)?).await {
                    // The cluster does not have this kind.
                    Err(kube::Error::Api(status))
                        if status.code == 404 && list.starts_with("apis") =>
                    {
                        break;
                    }
                    page => page.with_context(|| format!("cannot list {list}"))?,
                };
                let next = page["metadata"]["continue"]
                    .as_str()
                    .filter(|it| !it.is_empty());
                params.continue_token = next.map(str::to_owned);
                self.objects.extend(unlisted(page));
                if params.continue_token.is_none() {
                    break;
                }
            }
        }
        self.sources.push("the cluster".into());
        Ok(())
    }
}

fn read_template(draft: &mut Draft, template: &NodeInfo) {
    let node = NodeShape::from_node(&template.node);
    draft.spec.labels = (*node.labels).clone();
    for taint in &node.taints {
        draft.add_taint(&taint.key, &taint.value, taint.effect.as_str());
    }
    draft.spec.spot = is_spot(|key| node.label(key));
    draft
        .zones
        .extend(node.label(labels::ZONE).map(str::to_owned));
    draft.machine_name = node.label(labels::INSTANCE_TYPE).map(str::to_owned);
    let amounts = [
        node.capacity.cpu_millis() / 1000,
        node.capacity.memory() >> 20,
        node.capacity.get("nvidia.com/gpu"),
    ];
    let [cpu, memory_mib, gpus] = amounts.map(|amount| u32::try_from(amount).unwrap_or(0));
    let mut shape = MachineType::new("", cpu, memory_mib);
    shape.gpus = gpus;
    draft.shape = (cpu > 0).then_some(shape);
}
