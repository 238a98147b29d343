//! The `kube-env` metadata item. It holds the node's keys, so only what shapes a Node is kept,
//! and errors name a setting without quoting it.

use std::collections::BTreeMap;

use nodelab_provider_api::{GroupOptions, Result};
use nodelab_quantity::Quantity;

use crate::errors::misconfigured;

const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Image {
    #[default]
    ContainerOptimized,
    Ubuntu,
    Windows,
}

/// How much the kubelet keeps free before it evicts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Threshold {
    Bytes(i64),
    Percent(f64),
}

/// The settings from `kube-env` that shape a Node. The default stands for a template that has no kube-env.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct KubeEnv {
    pub(crate) labels: Vec<(String, String)>,
    /// Key, value and effect.
    pub(crate) taints: Vec<[String; 3]>,
    /// The resources reserved for Kubernetes, then those for the system. A resource may appear twice.
    pub(crate) reserved: Vec<(String, Quantity)>,
    pub(crate) extended: Vec<(String, Quantity)>,
    pub(crate) memory_threshold: Option<Threshold>,
    pub(crate) disk_threshold: Option<Threshold>,
    pub(crate) image: Image,
    pub(crate) arch: Option<String>,
    pub(crate) max_pods: Option<u32>,
    pub(crate) local_ssds: u16,
    pub(crate) boot_disk_is_blocked: bool,
    pub(crate) has_static_proxy: bool,
    pub(crate) options: GroupOptions,
}

impl KubeEnv {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let entries: Option<BTreeMap<String, Option<String>>> = serde_saphyr::from_str(text)
            .map_err(|_| misconfigured("kube-env is not a YAML map of strings"))?;
        let entries = entries.unwrap_or_default();
        let entry = |key: &str| entries.get(key).and_then(Option::as_deref);
        let vars: BTreeMap<_, _> = (entry("AUTOSCALER_ENV_VARS").unwrap_or_default().split(';'))
            .filter_map(|var| var.split_once('='))
            .map(|(name, value)| (name.trim(), value.trim_matches([' ', '\n', '"', '\''])))
            .collect();
        let var = |name: &str| vars.get(name).copied();
        let flag = |name: &str| {
            let lines = ["KUBELET_ARGS", "KUBELET_TEST_ARGS"]
                .into_iter()
                .filter_map(entry);
            let mut args = lines.flat_map(str::split_whitespace);
            args.find_map(|arg| arg.strip_prefix(name)?.strip_prefix('='))
        };

        let mut reserved = list(
            "kube_reserved",
            var("kube_reserved").or(flag("--kube-reserved")),
            amount,
        )?;
        reserved.extend(list(
            "--system-reserved",
            flag("--system-reserved"),
            amount,
        )?);
        let thresholds = list(
            "evictionHard",
            var("evictionHard").or(flag("--eviction-hard")),
            threshold,
        )?;
        let threshold_of = |signal| {
            thresholds
                .iter()
                .find(|(name, _)| *name == signal)
                .map(|(_, value)| *value)
        };
        let image = match (var("os"), var("os_distribution")) {
            (Some("windows"), _) => Image::Windows,
            (None | Some("linux"), Some(name)) if name.starts_with("ubuntu") => Image::Ubuntu,
            (None | Some("linux"), _) => Image::ContainerOptimized,
            _ => {
                return Err(misconfigured(
                    "kube-env gives an os other than linux or windows",
                ));
            }
        };
        let options = var("autoscaling_options").unwrap_or_default().split(',');
        let is_set = |key| entry(key) == Some("true");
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
            reserved,
            extended: list("extended_resources", var("extended_resources"), amount)?,
            memory_threshold: threshold_of("memory.available"),
            disk_threshold: threshold_of("nodefs.available"),
            image,
            arch: var("arch").map(str::to_owned),
            max_pods: number(
                "--max-pods",
                flag("--max-pods").or(entry("MAX_PODS_PER_NODE")),
            )?,
            local_ssds: number(
                "ephemeral_storage_local_ssd_count",
                var("ephemeral_storage_local_ssd_count"),
            )?
            .unwrap_or(0),
            boot_disk_is_blocked: var("BLOCK_EPH_STORAGE_BOOT_DISK") == Some("true"),
            has_static_proxy: image != Image::Windows
                && !is_set("KUBE_PROXY_DAEMONSET")
                && !is_set("KUBE_PROXY_DISABLE"),
            options: GroupOptions::from_tags(options.filter_map(|option| option.split_once('='))),
        })
    }
}

fn list<'a, T>(
    setting: &str,
    text: Option<&'a str>,
    parse: fn(&'a str) -> Option<T>,
) -> Result<Vec<T>> {
    let items = text.unwrap_or_default().split(',').map(str::trim);
    (items.filter(|item| !item.is_empty()).enumerate())
        .map(|(index, item)| {
            parse(item).ok_or_else(|| {
                misconfigured(format!(
                    "entry {} of {setting} in kube-env is malformed",
                    index + 1
                ))
            })
        })
        .collect()
}

fn number<T: std::str::FromStr>(setting: &str, text: Option<&str>) -> Result<Option<T>> {
    let parsed = text.map(str::parse).transpose();
    parsed.map_err(|_| misconfigured(format!("{setting} in kube-env is not a whole number")))
}

fn label(text: &str) -> Option<(String, String)> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty())?;
    Some((key.into(), value.into()))
}

fn taint(text: &str) -> Option<[String; 3]> {
    let (pair, effect) = text
        .rsplit_once(':')
        .filter(|(_, effect)| EFFECTS.contains(effect))?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    (!key.is_empty()).then(|| [key, value, effect].map(str::to_owned))
}

fn amount(text: &str) -> Option<(String, Quantity)> {
    let (name, value) = label(text)?;
    Some((
        name,
        value
            .parse()
            .ok()
            .filter(|amount| *amount >= Quantity::default())?,
    ))
}

fn threshold(text: &str) -> Option<(&str, Threshold)> {
    let (signal, value) = text.split_once(['=', '<'])?;
    let threshold = match value.strip_suffix('%') {
        Some(percent) => {
            Threshold::Percent(percent.parse().ok().filter(|p| (0.0..=100.0).contains(p))?)
        }
        None => Threshold::Bytes(value.parse::<Quantity>().ok()?.units().max(0)),
    };
    Some((signal, threshold))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn older_keys_stand_in_for_the_autoscaler_variables() {
        let env = KubeEnv::parse(
            "NODE_LABELS: a=b,c=\nNODE_TAINTS: 'gpu:NoSchedule'\nENABLE_X: false\nEMPTY:\nPORT: 443\n\
             KUBELET_TEST_ARGS: --v=2 --kube-reserved=cpu=1000m,memory=300Mi --eviction-hard=memory.available<5%\n",
        )
        .unwrap();
        assert_eq!(
            env.labels,
            [("a".into(), "b".into()), ("c".into(), String::new())]
        );
        assert_eq!(env.taints, [["gpu", "", "NoSchedule"].map(String::from)]);
        assert_eq!(
            env.reserved[1],
            ("memory".into(), Quantity::from_units(300 << 20))
        );
        assert_eq!(env.memory_threshold, Some(Threshold::Percent(5.0)));
        assert!(env.has_static_proxy);
    }

    proptest! {
        #[test]
        fn labels_and_taints_survive(pairs in prop::collection::vec(("[a-z][a-z./-]{0,9}", "[a-z0-9]{0,5}"), 0..5)) {
            let join = |suffix: &str| pairs.iter().map(|(k, v)| format!("{k}={v}{suffix}")).collect::<Vec<_>>().join(",");
            let text = format!("AUTOSCALER_ENV_VARS: 'node_labels={};node_taints={};'", join(""), join(":NoExecute"));
            let env = KubeEnv::parse(&text).unwrap();
            let taints: Vec<_> = pairs.iter().map(|(k, v)| [k.clone(), v.clone(), "NoExecute".into()]).collect();
            prop_assert_eq!((env.labels, env.taints), (pairs, taints));
        }

        #[test]
        fn no_text_makes_it_keep_or_quote_a_key(noise in "(AUTOSCALER_ENV_VARS: |node_taints=|kube_reserved=|[ -~]|\n){0,12}") {
            let outcome = KubeEnv::parse(&format!("KUBELET_KEY: \"s3cr3t\"\n{noise}"));
            let shown = format!("{outcome:?}");
            prop_assert!(!shown.contains("s3cr3t"));
        }
    }
}
