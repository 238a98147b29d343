//! Reading scenarios that are just inside the limits of docs/limits.md.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    lab::file_of,
    objects::{self, PodRules, apps},
    process::{Usage, nodelab},
};

pub(crate) fn read() -> Result<()> {
    let variables: Vec<_> = apps("VARIABLE", 68)
        .map(|name| json!({"name": name, "value": "some text"}))
        .collect();
    let with_variables = |app: String| {
        let mut deployment = objects::deployment(&app, 1, "1", PodRules::NONE);
        deployment["spec"]["template"]["spec"]["containers"][0]["env"] = json!(variables);
        deployment
    };
    measure(
        "1,950,000 keys and values",
        apps("app", 4990).map(with_variables),
    )?;

    let text = "x".repeat(600_000);
    let config_map = |name| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"text": text}});
    measure("60 MiB of text", apps("map", 105).map(config_map))
}

/// The scenario is for another cloud than the run, so it is read, checked and then skipped.
fn measure(name: &str, objects: impl Iterator<Item = Value>) -> Result<()> {
    let steps: Vec<_> = objects.map(|object| json!({"apply": object})).collect();
    let groups = json!([{"name": "a", "machine": "n2-standard-4", "max": 3}]);
    let file =
        file_of(&json!({"version": 1, "clouds": ["gce"], "groups": groups, "steps": steps}))?;
    let (usage, _, said) =
        Usage::of_any_exit(nodelab().args(["run", "--cloud=aws"]).arg(file.path()))?;
    ensure!(said.contains("skip"), "{name}: {said}");
    println!("  {name}: {usage}");
    Ok(())
}
