//! The `kube-env` metadata item, which configures the kubelet of a group's instances.

use std::collections::BTreeMap;

use nodelab_quantity::Quantity;

use super::{GPU_LABEL, catalogue};
use crate::{GroupSpec, MachineType, Taint, spec::check_label};

pub(super) const KEY: &str = "kube-env";

/// The part of a kube-env that shows on a Node.
#[derive(Clone, Debug, Default)]
pub(super) struct KubeEnv {
    pub(super) labels: BTreeMap<String, String>,
    pub(super) taints: Vec<Taint>,
    pub(super) reserved: BTreeMap<String, Quantity>,
    pub(super) extended: BTreeMap<String, Quantity>,
    pub(super) eviction_memory: Option<Quantity>,
    pub(super) eviction_disk_percent: Option<f64>,
    pub(super) local_ssds: u8,
    pub(super) max_pods: Option<u32>,
}

impl KubeEnv {
    /// The group's own, or the one that GKE would write for it.
    pub(super) fn of(spec: &GroupSpec, machine: &MachineType) -> Option<Self> {
        match spec.tags.get(KEY) {
            Some(text) => Self::parse(text).ok(),
            None => (!spec.gce.omit_kube_env).then(|| Self::managed(spec, machine)),
        }
    }

    fn managed(spec: &GroupSpec, machine: &MachineType) -> Self {
        let family = machine.name.split('-').next().filter(|f| *f != "custom");
        let gpu = machine.gpu_type.as_deref().unwrap_or("nvidia-tesla-t4");
        let labels = [
            ("cloud.google.com/gke-nodepool", Some(spec.name.as_str())),
            ("cloud.google.com/gke-os-distribution", Some("cos")),
            ("cloud.google.com/machine-family", family.or(Some("n1"))),
            ("cloud.google.com/gke-spot", spec.spot.then_some("true")),
            (
                "cloud.google.com/gke-flex-start",
                spec.gce.flex_start.then_some("true"),
            ),
            (GPU_LABEL, (machine.gpus > 0).then_some(gpu)),
        ];
        let labels = (labels.into_iter())
            .filter_map(|(key, value)| Some((key.to_owned(), value?.to_owned())))
            .chain(spec.labels.clone());
        let millicores = if catalogue::is_shared_core(&machine.name) {
            1060
        } else {
            let tiers = [(1000, 600), (1000, 100), (2000, 50), (i64::MAX, 25)];
            tiered(i64::from(machine.cpu) * 1000, &tiers)
        };
        let tiers = [
            (4096, 2500),
            (4096, 2000),
            (8192, 1000),
            (114_688, 600),
            (i64::MAX, 200),
        ];
        let mib = tiered(machine.memory_mib(), &tiers);
        let disk = spec.gce.disk_gib();
        let gib = (disk / 2).min(disk * 35 / 100 + 6).min(100);
        let reserved = [
            ("cpu", Quantity::from_millis(millicores)),
            ("memory", Quantity::from_units(mib << 20)),
            ("ephemeral-storage", Quantity::from_units(gib << 30)),
        ];
        Self {
            labels: labels.collect(),
            taints: spec.taints.clone(),
            reserved: reserved.map(|(name, amount)| (name.into(), amount)).into(),
            max_pods: spec.gce.max_pods,
            ..Self::default()
        }
    }

    /// Errors name a setting and never quote the text, which may hold keys.
    pub(super) fn parse(text: &str) -> Result<Self, String> {
        let env: BTreeMap<String, Option<String>> =
            serde_saphyr::from_str(text).map_err(|_| "kube-env is not a YAML map of strings")?;
        let entry = |key: &str| env.get(key).and_then(Option::as_deref);
        let var = |name: &str| {
            let mut vars = entry("AUTOSCALER_ENV_VARS")?.split(';');
            vars.find_map(|var| var.trim().strip_prefix(name)?.strip_prefix('='))
        };
        let flag = |name: &str| {
            let args = ["KUBELET_TEST_ARGS", "KUBELET_ARGS"]
                .into_iter()
                .filter_map(entry);
            args.flat_map(str::split_whitespace)
                .find_map(|arg| arg.strip_prefix(name))
        };
        let taint = |text: &str| {
            let (pair, effect) = text.rsplit_once(':')?;
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            Some(Taint {
                key: key.into(),
                value: value.into(),
                effect: effect.into(),
            })
        };
        let label =
            |text: &str| pair(text).filter(|(k, v): &(_, String)| check_label(k, v).is_ok());
        let eviction: BTreeMap<_, String> = list("evictionHard", var("evictionHard"), pair)?;
        let disk_percent = eviction
            .get("nodefs.available")
            .and_then(|share| share.strip_suffix('%'));
        Ok(Self {
            labels: list(
                "node_labels",
                var("node_labels").or(entry("NODE_LABELS")),
                label,
            )?,
            taints: list(
                "node_taints",
                var("node_taints").or(entry("NODE_TAINTS")),
                taint,
            )?,
            reserved: list(
                "kube_reserved",
                var("kube_reserved").or(flag("--kube-reserved=")),
                pair,
            )?,
            extended: list("extended_resources", var("extended_resources"), pair)?,
            eviction_memory: eviction
                .get("memory.available")
                .and_then(|amount| amount.parse().ok()),
            eviction_disk_percent: (disk_percent.and_then(|percent| percent.parse().ok()))
                .filter(|percent| (0.0..=100.0).contains(percent)),
            local_ssds: (var("ephemeral_storage_local_ssd_count").and_then(|n| n.parse().ok()))
                .unwrap_or(0),
            max_pods: (flag("--max-pods=").or(entry("MAX_PODS_PER_NODE")))
                .and_then(|n| n.parse().ok()),
        })
    }

    pub(super) fn text(&self, arch: &str) -> String {
        fn pairs(map: &BTreeMap<String, impl std::fmt::Display>) -> String {
            let pairs: Vec<_> = map
                .iter()
                .map(|(key, value)| format!("{key}={value}"))
                .collect();
            pairs.join(",")
        }
        let taints: Vec<_> = (self.taints.iter())
            .map(|taint| format!("{}={}:{}", taint.key, taint.value, taint.effect))
            .collect();
        let memory = self
            .eviction_memory
            .map_or("100Mi".into(), |amount| amount.to_string());
        let disk = self.eviction_disk_percent.unwrap_or(10.0);
        let vars = [
            ("kube_reserved", pairs(&self.reserved)),
            ("node_labels", pairs(&self.labels)),
            ("node_taints", taints.join(",")),
            ("extended_resources", pairs(&self.extended)),
            (
                "evictionHard",
                format!("memory.available={memory},nodefs.available={disk}%"),
            ),
            (
                "ephemeral_storage_local_ssd_count",
                self.local_ssds.to_string(),
            ),
            ("os", "linux".into()),
            ("os_distribution", "cos".into()),
            ("arch", arch.into()),
        ];
        let vars: Vec<_> = (vars.iter().filter(|(_, value)| !value.is_empty()))
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        // A JSON string is a YAML string. The mock's Nodes run no static kube-proxy.
        format!(
            "AUTOSCALER_ENV_VARS: {}\nKUBELET_ARGS: --max-pods={}\nKUBE_PROXY_DAEMONSET: \"true\"\n",
            serde_json::Value::from(vars.join(";")),
            self.max_pods.unwrap_or(110),
        )
    }
}

/// Takes from each slice of `amount` its share, in hundredths of a percent.
fn tiered(mut amount: i64, tiers: &[(i64, i64)]) -> i64 {
    let mut taken = 0;
    for &(width, share) in tiers {
        let slice = amount.min(width);
        taken += slice * share;
        amount -= slice;
    }
    taken / 10_000
}

fn pair<T: std::str::FromStr>(text: &str) -> Option<(String, T)> {
    let (key, value) = text.split_once('=')?;
    Some((key.to_owned(), value.parse().ok()?))
}

fn list<T, C: FromIterator<T>>(
    name: &str,
    text: Option<&str>,
    item: impl Fn(&str) -> Option<T>,
) -> Result<C, String> {
    let items = text
        .unwrap_or_default()
        .split(',')
        .filter(|text| !text.is_empty());
    let parsed: Option<C> = items.map(item).collect();
    parsed.ok_or_else(|| format!("kube-env has a malformed entry in {name}"))
}
