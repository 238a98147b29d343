//! What GCE refuses in a group.

use nodelab_input::Problem;

use super::{
    Accelerator, Options,
    kube_env::{self, KubeEnv},
    names,
};
use crate::GroupSpec;

impl Options {
    pub(super) fn disk_gib(&self) -> i64 {
        self.disk_size_gb.unwrap_or(100).into()
    }
}

pub(super) fn check(spec: &GroupSpec) -> Result<(), Problem> {
    if !names::is_name(&spec.name) || spec.name.len() > names::LONGEST_BASE {
        let cause = format!(
            "GCE does not accept {:?}: use up to 58 lower-case letters, digits and hyphens, starting with a letter",
            spec.name
        );
        return Err(Problem::at("name", cause));
    }
    check_options(spec).map_err(|problem| problem.within("gce"))?;
    check_kube_env(spec).map_err(|cause| Problem::at(kube_env::KEY, cause).within("tags"))
}

fn check_options(spec: &GroupSpec) -> Result<(), Problem> {
    let options = &spec.gce;
    let is_base = |name: &String| names::is_name(name) && name.len() <= names::LONGEST_BASE;
    let is_gpu = |gpu: &Accelerator| {
        gpu.kind.starts_with("nvidia-")
            && names::is_name(&gpu.kind)
            && (1..=16).contains(&gpu.count)
    };
    let checks = [
        (
            "diskSizeGb",
            (10..=65_536).contains(&options.disk_gib()),
            "must be between 10 and 65536",
        ),
        (
            "maxPods",
            options
                .max_pods
                .is_none_or(|pods| (8..=256).contains(&pods)),
            "must be between 8 and 256",
        ),
        (
            "maxPods",
            options.max_pods.is_none()
                || !(options.omit_kube_env || spec.tags.contains_key(kube_env::KEY)),
            "needs the kube-env that the mock writes",
        ),
        (
            "accelerator",
            options.accelerator.as_ref().is_none_or(is_gpu),
            "needs a type such as nvidia-tesla-t4 and a count between 1 and 16",
        ),
        (
            "baseInstanceName",
            options.base_instance_name.as_ref().is_none_or(is_base),
            "must be up to 58 lower-case letters, digits and hyphens",
        ),
        (
            "flexStart",
            !(options.flex_start && spec.spot),
            "cannot be used with spot",
        ),
    ];
    match checks.into_iter().find(|(_, holds, _)| !holds) {
        Some((key, _, wanted)) => Err(Problem::at(key, format!("{key} {wanted}"))),
        None => Ok(()),
    }
}

fn check_kube_env(spec: &GroupSpec) -> Result<(), String> {
    let Some(text) = spec.tags.get(kube_env::KEY) else {
        return Ok(());
    };
    let taints = KubeEnv::parse(text)?.taints;
    match taints.iter().find(|taint| !spec.taints.contains(taint)) {
        Some(taint) => Err(format!(
            "kube-env has the taint {}; list it under `taints` too",
            taint.key
        )),
        None => Ok(()),
    }
}
