//! What a scenario's pods need and it does not supply. They would never run, whatever the core did.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{File, kinds::pod_spec_path, steps::Step};

/// These are notes and not errors, since an existing cluster may have what is missing.
pub(super) fn unmet(file: &File) -> BTreeSet<String> {
    let applied = file.all_steps().filter_map(|(.., step)| match step {
        Step::Apply(objects) => objects.as_array(),
        _ => None,
    });
    let objects: Vec<_> = applied.flatten().collect();
    let supplied: BTreeSet<_> = (objects.iter())
        .filter_map(|object| {
            object["kind"]
                .as_str()
                .zip(object["metadata"]["name"].as_str())
        })
        .collect();
    let needed = objects.iter().flat_map(|object| needs_of(object));
    needed
        .filter(|need| !supplied.contains(need))
        .map(|(kind, name)| {
            format!("no step supplies the {kind} {name}, so pods that need it may never run")
        })
        .collect()
}

fn needs_of(object: &Value) -> impl Iterator<Item = (&str, &str)> {
    let list = |value| Value::as_array(value).into_iter().flatten();
    let pod = pod_spec_path(object).and_then(|path| object.pointer(path));
    let pod = pod.unwrap_or(&Value::Null);
    let claims = list(&object["spec"]["volumeClaimTemplates"])
        .chain((object["kind"] == "PersistentVolumeClaim").then_some(object))
        .map(|claim| match &claim["spec"]["volumeName"] {
            Value::Null => ("StorageClass", &claim["spec"]["storageClassName"]),
            volume => ("PersistentVolume", volume),
        });
    let volumes = list(&pod["volumes"]).map(|volume| {
        (
            "PersistentVolumeClaim",
            &volume["persistentVolumeClaim"]["claimName"],
        )
    });
    let is_built_in =
        |name: &str| ["", "default-scheduler"].contains(&name) || name.starts_with("system-");
    [
        ("PriorityClass", &pod["priorityClassName"]),
        ("scheduler", &pod["schedulerName"]),
    ]
    .into_iter()
    .chain(claims)
    .chain(volumes)
    .filter_map(move |(kind, name)| Some((kind, name.as_str().filter(|name| !is_built_in(name))?)))
}
