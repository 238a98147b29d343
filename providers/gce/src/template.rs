//! What the provider keeps of an instance template.

use std::sync::Arc;

use google_cloud_compute_v1::model::{AttachedDisk, InstanceGroupManager, InstanceTemplate};
use nodelab_provider_api::{
    Bounds, Result,
    driver::{ClusterMark, PRICE_TAG, tagged_price},
};

use crate::{errors::misconfigured, kube_env::KubeEnv, links};

const CLUSTER_KEY: &str = "cluster-name";
const MIN_KEY: &str = "autoscaler-min-size";
const MAX_KEY: &str = "autoscaler-max-size";

#[derive(Clone)]
pub(crate) struct Template {
    pub(crate) settings: Settings,
    /// The parsed kube-env, or its error. A group whose kube-env is broken can still be resized.
    pub(crate) kube_env: Result<KubeEnv>,
    pub(crate) machine_type: Option<String>,
    /// The number of NVIDIA GPUs, or `None` if the template attaches no accelerator.
    pub(crate) gpus: Option<i64>,
    pub(crate) boot_disk_gib: Option<i64>,
    pub(crate) has_one_thread_per_core: bool,
    pub(crate) visible_cores: Option<i64>,
    pub(crate) takes_resize_requests: bool,
    pub(crate) hourly_price: Option<f64>,
}

/// The metadata items that give a group's cluster and bounds.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub(crate) cluster: Option<String>,
    /// GKE's names are unique only within a location, and its uids everywhere.
    pub(crate) cluster_location: Option<String>,
    pub(crate) cluster_uid: Option<String>,
    min: Option<String>,
    max: Option<String>,
}

impl From<InstanceTemplate> for Template {
    fn from(template: InstanceTemplate) -> Self {
        let properties = template.properties.unwrap_or_default();
        let metadata = |key: &str| {
            let mut items = properties
                .metadata
                .iter()
                .flat_map(|metadata| &metadata.items);
            items
                .find(|item| item.key.as_deref() == Some(key))?
                .value
                .as_deref()
        };
        let gpus = properties.guest_accelerators.iter().map(|attached| {
            nvidia_count(
                attached.accelerator_type.as_deref(),
                attached.accelerator_count,
            )
        });
        let size = |disk: &AttachedDisk| disk.initialize_params.as_ref()?.disk_size_gb;
        let boot_disk = properties.disks.iter().find(|disk| disk.boot == Some(true));
        let features = properties.advanced_machine_features.as_ref();
        let model = (properties.scheduling.as_ref())
            .and_then(|scheduling| scheduling.provisioning_model.as_ref()?.name());
        Self {
            settings: Settings::default().overlaid(metadata),
            kube_env: metadata("kube-env").map_or_else(|| Ok(KubeEnv::default()), KubeEnv::parse),
            machine_type: (properties.machine_type.as_deref().map(links::last_segment))
                .filter(|name| links::is_segment(name))
                .map(str::to_owned),
            gpus: gpus.reduce(|sum, count| sum + count),
            boot_disk_gib: boot_disk.and_then(|disk| size(disk).or(disk.disk_size_gb)),
            has_one_thread_per_core: features
                .is_some_and(|features| features.threads_per_core == Some(1)),
            visible_cores: features
                .and_then(|features| features.visible_core_count)
                .map(i64::from),
            takes_resize_requests: matches!(model, Some("FLEX_START" | "RESERVATION_BOUND")),
            hourly_price: tagged_price(metadata(PRICE_TAG)),
        }
    }
}

impl Template {
    /// Returns this template with the overrides of the group's all-instances configuration applied.
    pub(crate) fn for_group(self: Arc<Self>, manager: &InstanceGroupManager) -> Arc<Self> {
        let properties =
            (manager.all_instances_config.as_ref()).and_then(|it| it.properties.as_ref());
        let Some(metadata) = properties
            .map(|it| &it.metadata)
            .filter(|it| !it.is_empty())
        else {
            return self;
        };
        Arc::new(Self {
            settings: self
                .settings
                .overlaid(|key| metadata.get(key).map(String::as_str)),
            kube_env: (metadata.get("kube-env"))
                .map_or_else(|| self.kube_env.clone(), |text| KubeEnv::parse(text)),
            hourly_price: tagged_price(metadata.get(PRICE_TAG)).or(self.hourly_price),
            ..Self::clone(&self)
        })
    }
}

pub(crate) fn nvidia_count(kind: Option<&str>, count: Option<i32>) -> i64 {
    let is_nvidia = kind.is_some_and(|kind| links::last_segment(kind).starts_with("nvidia-"));
    if is_nvidia {
        count.unwrap_or(0).into()
    } else {
        0
    }
}

impl Settings {
    fn overlaid<'a>(&self, metadata: impl Fn(&str) -> Option<&'a str>) -> Self {
        let item = |key, below: &Option<String>| {
            metadata(key).map(str::to_owned).or_else(|| below.clone())
        };
        Self {
            cluster: item(CLUSTER_KEY, &self.cluster),
            cluster_location: item("cluster-location", &self.cluster_location),
            cluster_uid: item("cluster-uid", &self.cluster_uid),
            min: item(MIN_KEY, &self.min),
            max: item(MAX_KEY, &self.max),
        }
    }

    pub(crate) fn cluster_marks(&self) -> Vec<ClusterMark> {
        let name = self.cluster.as_deref();
        let by_uid = self.cluster_uid.as_ref().map(|uid| {
            let cluster = format!("{} ({uid})", name.unwrap_or("the cluster"));
            ClusterMark::new("uid", cluster, format!("clusterUid={uid}"))
        });
        let by_place = name
            .zip(self.cluster_location.as_ref())
            .map(|(name, place)| {
                let term = format!("cluster={name},clusterLocation={place}");
                ClusterMark::new("location", format!("{name} in {place}"), term)
            });
        let by_name = name.map(|name| ClusterMark::new("name", name, format!("cluster={name}")));
        [by_uid, by_place, by_name].into_iter().flatten().collect()
    }

    pub(crate) fn bounds(&self, group: &str) -> Result<Bounds> {
        let refuse = |why: String| misconfigured(format!("group {group}: {why}"));
        let number = |key, text: &str| {
            text.trim()
                .parse()
                .map_err(|_| refuse(format!("the metadata item {key} is not a whole number")))
        };
        let max = self.max.as_deref().ok_or_else(|| {
            refuse(format!(
                "it has no metadata item {MAX_KEY}, and the discovery spec has no max"
            ))
        })?;
        let min = number(MIN_KEY, self.min.as_deref().unwrap_or("0"))?;
        let max = number(MAX_KEY, max)?;
        if min > max {
            return Err(refuse(format!("{MIN_KEY} {min} is above {MAX_KEY} {max}")));
        }
        Ok(Bounds { min, max })
    }
}
