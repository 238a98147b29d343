//! Which ConfigMap scales which workloads.

use nodelab_cluster::LabelQuery;
use nodelab_input::Problem;
use serde_json::Value;

use super::params::Params;
use crate::cache::Key;
use crate::target::Target;

/// On a ConfigMap, this stands in for upstream's `--target`.
pub(super) const TARGET_ANNOTATION: &str = "nodelab.dev/scale-target";

pub(crate) struct Task {
    /// The ConfigMap with the parameters. The targets are in its namespace too.
    pub(super) config_map: Key,
    pub(super) targets: Vec<Target>,
    pub(super) nodes: LabelQuery,
    /// The parameters to use when the ConfigMap does not exist.
    pub(super) defaults: Option<Params>,
}

impl Task {
    /// The task of an annotated ConfigMap, or of a Deployment with upstream's flags.
    pub(crate) fn declared_by(object: &Value) -> Result<Option<Self>, Problem> {
        let metadata = &object["metadata"];
        let namespace = metadata["namespace"].as_str().unwrap_or("default");
        if let Some(text) = metadata["annotations"][TARGET_ANNOTATION].as_str()
            && object["kind"] == "ConfigMap"
        {
            let placed = |problem: Problem| {
                problem
                    .within(TARGET_ANNOTATION)
                    .within("annotations")
                    .within("metadata")
            };
            let config_map = (
                namespace.to_owned(),
                metadata["name"].as_str().unwrap_or_default().to_owned(),
            );
            return Ok(Some(Self {
                config_map,
                targets: targets(text).map_err(placed)?,
                nodes: LabelQuery::default(),
                defaults: None,
            }));
        }
        if object["kind"] != "Deployment" {
            return Ok(None);
        }
        let containers = object["spec"]["template"]["spec"]["containers"].as_array();
        for (index, container) in containers.into_iter().flatten().enumerate() {
            let words = ["command", "args"]
                .into_iter()
                .filter_map(|key| container[key].as_array())
                .flatten();
            let words: Vec<_> = words.filter_map(Value::as_str).collect();
            let placed = |problem: Problem| {
                problem
                    .within(index)
                    .within("containers")
                    .within("spec")
                    .within("template")
                    .within("spec")
            };
            if let Some(task) = Self::from_flags(&words, namespace).map_err(placed)? {
                return Ok(Some(task));
            }
        }
        Ok(None)
    }

    fn from_flags(words: &[&str], namespace: &str) -> Result<Option<Self>, Problem> {
        let flag = |name: &str| {
            words.iter().enumerate().find_map(|(index, word)| {
                match word.strip_prefix("--")?.strip_prefix(name)? {
                    "" => words.get(index + 1).copied(),
                    rest => rest.strip_prefix('='),
                }
            })
        };
        let (Some(config_map), Some(target)) = (
            flag("configmap"),
            flag("target").filter(|target| target.contains('/')),
        ) else {
            return Ok(None);
        };
        let defaults = flag("default-params").map(|text| {
            Params::read(
                &serde_json::from_str(text)
                    .map_err(|error| Problem::new(format!("--default-params: {error}")))?,
            )
        });
        Ok(Some(Self {
            config_map: (
                flag("namespace").unwrap_or(namespace).to_owned(),
                config_map.to_owned(),
            ),
            targets: targets(target)?,
            nodes: flag("nodelabels")
                .unwrap_or_default()
                .parse()
                .map_err(|error| Problem::new(format!("--nodelabels: {error}")))?,
            defaults: defaults.transpose()?,
        }))
    }
}

fn targets(list: &str) -> Result<Vec<Target>, Problem> {
    let kinds = [
        ("apps/v1", "Deployment"),
        ("apps/v1", "ReplicaSet"),
        ("apps/v1", "StatefulSet"),
        ("v1", "ReplicationController"),
    ];
    let target = |text: &str| {
        let (kind, name) = text
            .trim()
            .split_once('/')
            .filter(|(_, name)| !name.is_empty() && !name.contains('/'))?;
        let (api_version, kind) = kinds
            .into_iter()
            .find(|(_, known)| known.eq_ignore_ascii_case(kind))?;
        Some(Target {
            api_version: Some(api_version.into()),
            kind: kind.into(),
            name: name.into(),
        })
    };
    let refused = |text| {
        Problem::new(format!(
            "{text:?} is not a target such as deployment/coredns"
        ))
    };
    list.split(',')
        .map(|text| target(text).ok_or_else(|| refused(text)))
        .collect()
}
