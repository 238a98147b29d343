//! Reads the autoscaler's own Deployment in a dump.

use nodelab::cores::{deciding_flags, shown_flags};
use serde_json::Value;

use super::{Draft, items, last_segment};

const PRIORITIES: &str = "cluster-autoscaler-priority-expander";

/// The arguments of the container that runs this program.
fn arguments(deployment: &Value, program: &str) -> Option<Vec<String>> {
    items(&deployment["spec"]["template"]["spec"]["containers"]).find_map(|container| {
        let words = items(&container["command"]).chain(items(&container["args"]));
        // A shell's script is one argument.
        let words = words
            .filter_map(Value::as_str)
            .flat_map(|word| shlex::split(word).unwrap_or_default());
        let words: Vec<_> = words.filter(|word| !word.trim().is_empty()).collect();
        let start = words
            .iter()
            .position(|word| last_segment(word) == program && !word.starts_with('-'));
        let image = container["image"].as_str().unwrap_or_default();
        let is_its_image = image
            .split([':', '@'])
            .any(|part| part.split('/').skip(1).any(|it| it == program) || part == program);
        let start = start.map(|at| at + 1).or(is_its_image.then_some(0))?;
        Some(
            words[start..]
                .iter()
                .skip_while(|word| !word.starts_with('-'))
                .cloned()
                .collect(),
        )
    })
}

/// The flags of Cluster Autoscaler that bear on its decisions. Those that bound its groups go to the drafts.
pub(super) fn flags(
    objects: &mut [Value],
    drafts: &mut [Draft],
    notes: &mut Vec<String>,
) -> Vec<String> {
    let deployments =
        || (objects.iter()).filter(|it| it["kind"] == "Deployment" && it["spec"]["replicas"] != 0);
    if deployments().any(|it| arguments(it, "karpenter").is_some()) {
        notes.push(
            "Karpenter's settings are in its `env`, which is not read; give them with --core-env"
                .into(),
        );
    }
    let found: Vec<_> = deployments()
        .filter_map(|it| Some((it, arguments(it, "cluster-autoscaler")?)))
        .collect();
    let Some((deployment, words)) = found.first() else {
        if !objects.is_empty() {
            notes.push("the dump has no Deployment of Cluster Autoscaler, so a core runs with its default flags".into());
        }
        return Vec::new();
    };
    let name = deployment["metadata"]["name"].as_str().unwrap_or_default();
    if found.len() > 1 {
        notes.push(format!(
            "there are {} Deployments of Cluster Autoscaler; took the flags of {name}",
            found.len()
        ));
    }
    let (kept, left_out) = deciding_flags(words);
    if !left_out.is_empty() {
        notes.push(format!("left out the flags {} of {name}, which change no decision here, are unknown or may hold a secret", left_out.join(", ")));
    }
    let joined = shown_flags(words);
    for flag in &joined {
        bound_groups(flag, drafts);
    }
    // In a run, the autoscaler looks for its priorities in kube-system.
    for priorities in objects
        .iter_mut()
        .filter(|it| it["metadata"]["name"] == PRIORITIES)
    {
        priorities["metadata"]["namespace"] = "kube-system".into();
    }
    kept
}

/// Reads `--nodes=MIN:MAX:NAME` and `--node-group-auto-discovery=mig:namePrefix=PREFIX,min=MIN,max=MAX`.
fn bound_groups(flag: &str, drafts: &mut [Draft]) -> Option<()> {
    let (min, max, name, is_prefix) = match flag.split_once('=')? {
        ("--nodes", spec) => {
            let mut parts = spec.splitn(3, ':');
            (
                parts.next()?,
                parts.next()?,
                last_segment(parts.next()?),
                false,
            )
        }
        ("--node-group-auto-discovery", spec) => {
            let pairs = spec
                .strip_prefix("mig:")?
                .split(',')
                .filter_map(|pair| pair.split_once('='));
            let value = |key: &str| Some(pairs.clone().find(|pair| pair.0 == key)?.1);
            (value("min")?, value("max")?, value("namePrefix")?, true)
        }
        _ => return None,
    };
    let min = min.parse().ok()?;
    let max = max.parse().ok()?;
    let is_meant = |draft: &&mut Draft| {
        draft.spec.name == name || (is_prefix && draft.spec.name.starts_with(name))
    };
    for draft in drafts.iter_mut().filter(is_meant) {
        draft.set_bounds(min, max);
    }
    Some(())
}
