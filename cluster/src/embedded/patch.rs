//! JSON patches, strategic merge patches and server-side apply.

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::failure::{Failure, Result};
use super::json::{Json, MAX_DEPTH, depth};
use super::store::{MAX_BYTES, encode};

const MAX_OPERATIONS: usize = 10_000;

/// Applies an RFC 6902 patch. A few copies can make a document huge or deep, so each is measured.
pub(crate) fn json_patch(target: &mut Value, patch: &Value) -> Result<()> {
    let operations = Vec::<PatchOperation>::deserialize(patch).map_err(Failure::bad_request)?;
    if operations.len() > MAX_OPERATIONS {
        return Err(Failure::too_large(format_args!(
            "a JSON patch may have {MAX_OPERATIONS} operations"
        )));
    }
    let mut copied = 0;
    for (operation, raw) in operations
        .into_iter()
        .zip(patch.as_array().into_iter().flatten())
    {
        let source = raw["from"].as_str().and_then(|from| target.pointer(from));
        copied += source.map_or(0, |source| encode(source).len());
        let nesting = raw.text("path").matches('/').count()
            + depth(&raw["value"]).max(source.map_or(0, depth));
        if copied > MAX_BYTES || nesting > MAX_DEPTH {
            return Err(Failure::too_large("the patch copies or nests too much"));
        }
        // The target is a scratch copy, and the variant that undoes a failed patch can panic.
        json_patch::patch_unsafe(target, &[operation]).map_err(|error| {
            Failure::new(
                422,
                "Invalid",
                format!("the patch failed at {:?}: {}", raw.text("path"), error.kind),
            )
        })?;
    }
    Ok(())
}

/// The key that tells the items of a list apart, for lists that merge.
///
/// Kubernetes declares this on each field; across the kinds served here, the field's name decides.
fn merge_key(field: &str, item: Option<&Value>) -> Option<&'static str> {
    Some(match field {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "imagePullSecrets"
        | "resourceClaims"
        | "schedulingGates"
        | "secrets"
        | "webhooks" => "name",
        "conditions" => "type",
        "addresses" if item?.has("type") => "type",
        "ownerReferences" => "uid",
        "volumeMounts" => "mountPath",
        "volumeDevices" => "devicePath",
        "hostAliases" | "podIPs" | "hostIPs" => "ip",
        "topologySpreadConstraints" => "topologyKey",
        "ports" if item?.has("containerPort") => "containerPort",
        "ports" => "port",
        _ => return None,
    })
}

/// Applies a strategic merge patch.
pub(crate) fn strategic(target: &mut Value, patch: &Value) -> Result<(), String> {
    let Value::Object(patch) = patch else {
        *target = patch.clone();
        return Ok(());
    };
    let mut map = match (
        patch.get("$patch").map(|d| d.as_str().unwrap_or_default()),
        target.take(),
    ) {
        (None | Some("merge"), Value::Object(map)) => map,
        (None | Some("merge" | "replace"), _) => Map::new(),
        (Some("delete"), _) => return Ok(()),
        (Some(other), _) => return Err(format!("unknown patch type: {other:?}")),
    };
    if let Some(Value::Array(keep)) = patch.get("$retainKeys") {
        map.retain(|key, _| keep.iter().any(|kept| kept == key));
    }
    for (field, change) in patch.iter().filter(|(field, _)| !field.starts_with('$')) {
        let slot = map.entry(field).or_insert(Value::Null);
        match change {
            Value::Array(items) => merge_list(field, slot, items)?,
            _ => strategic(slot, change)?,
        }
        if slot.is_null() {
            map.remove(field);
        }
    }
    for (directive, listed) in patch {
        if let (Some((verb, field)), Value::Array(listed)) = (directive.split_once('/'), listed)
            && let Some(Value::Array(list)) = map.get_mut(field)
        {
            let key = merge_key(field, listed.first());
            let place = |item: &Value| {
                listed
                    .iter()
                    .position(|other| identity(other, key) == identity(item, key))
            };
            match verb {
                "$deleteFromPrimitiveList" => list.retain(|item| place(item).is_none()),
                "$setElementOrder" => {
                    list.sort_by_cached_key(|item| place(item).unwrap_or(usize::MAX))
                }
                _ => {}
            }
        }
    }
    *target = Value::Object(map);
    Ok(())
}

fn identity<'a>(item: &'a Value, key: Option<&str>) -> &'a Value {
    key.map_or(item, |key| &item[key])
}

fn merge_list(field: &str, target: &mut Value, patch: &[Value]) -> Result<(), String> {
    let is_marker = |item: &Value| {
        item["$patch"] == "replace" && item.as_object().is_some_and(|map| map.len() == 1)
    };
    let key = merge_key(field, patch.first());
    if patch.iter().any(is_marker) || (key.is_none() && field != "finalizers") {
        *target = patch
            .iter()
            .filter(|item| !is_marker(item))
            .cloned()
            .collect();
        return Ok(());
    }
    let mut list = match target.take() {
        Value::Array(list) => list,
        _ => Vec::new(),
    };
    // As on the real server, a new item goes right after the patch's item before it, or first.
    let mut next = 0;
    for item in patch {
        if let Some(key) = key.filter(|key| item[key].is_null()) {
            return Err(format!(
                "an item of {field} does not contain declared merge key: {key}"
            ));
        }
        let found = list
            .iter()
            .position(|old| identity(old, key) == identity(item, key));
        let index = found.unwrap_or(next);
        if found.is_none() {
            list.insert(index, Value::Null);
        }
        strategic(&mut list[index], item)?;
        next = index + 1;
        if list[index].is_null() {
            list.remove(index);
            next = index;
        }
    }
    *target = Value::Array(list);
    Ok(())
}

/// Removes from `target` what a field manager applied `before` and leaves out `now`.
pub(crate) fn retract(target: &mut Value, before: &Value, now: &Value) {
    let (Value::Object(map), Value::Object(before)) = (target, before) else {
        return;
    };
    for (field, was) in before {
        let (Some(slot), wanted) = (map.get_mut(field), &now[field]) else {
            continue;
        };
        let key = merge_key(field, was.get(0));
        let emptied = match (&mut *slot, was) {
            (Value::Array(list), Value::Array(was)) if key.is_some() || field == "finalizers" => {
                list.retain_mut(|item| {
                    let same = |other: &&Value| identity(other, key) == identity(item, key);
                    match (
                        was.iter().find(same),
                        wanted.as_array().into_iter().flatten().find(same),
                    ) {
                        (Some(_), None) => return false,
                        (Some(was), Some(wanted)) => retract(item, was, wanted),
                        (None, _) => {}
                    }
                    true
                });
                list.is_empty()
            }
            (Value::Object(_), Value::Object(_)) => {
                retract(slot, was, wanted);
                slot.as_object().is_some_and(Map::is_empty)
            }
            _ => true,
        };
        if emptied && wanted.is_null() {
            map.remove(field);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{btree_map, vec};
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn document(keys: &'static str) -> impl Strategy<Value = Value> {
        let leaf = prop_oneof![
            Just(Value::Null),
            (0..3).prop_map(Value::from),
            "a|delete|replace".prop_map(Value::from)
        ];
        let tree = leaf.prop_recursive(4, 24, 3, move |inner| {
            prop_oneof![
                vec(inner.clone(), 0..3).prop_map(Value::from),
                btree_map(keys, inner, 0..4).prop_map(|map| json!(map))
            ]
        });
        btree_map(keys, tree, 0..4).prop_map(|map| json!(map))
    }

    /// An object with a list that merges by name.
    fn env() -> impl Strategy<Value = Value> {
        btree_map("[a-e]", 0..3, 1..4).prop_map(|entries| {
            let list: Vec<_> = entries
                .iter()
                .map(|(name, value)| json!({"name": name, "value": value}))
                .collect();
            json!({"env": list})
        })
    }

    fn by_name(object: &Value) -> Map<String, Value> {
        object
            .items("env")
            .iter()
            .map(|item| (item.text("name").into(), item["value"].clone()))
            .collect()
    }

    const LOADED_KEYS: &str = r"name|env|finalizers|ports|\$patch|\$retainKeys|\$setElementOrder/env|\$deleteFromPrimitiveList/finalizers";

    proptest! {
        #[test]
        fn without_merge_keys_it_is_a_merge_patch(target in document("[abc]"), patch in document("[abc]")) {
            let (mut ours, mut theirs) = (target.clone(), target);
            strategic(&mut ours, &patch).unwrap();
            json_patch::merge(&mut theirs, &patch);
            prop_assert_eq!(ours, theirs);
        }

        #[test]
        fn keyed_lists_merge_like_maps(mut target in env(), patch in env()) {
            let mut wanted = by_name(&target);
            wanted.extend(by_name(&patch));
            strategic(&mut target, &patch).unwrap();
            prop_assert_eq!(target.items("env").len(), wanted.len());
            prop_assert_eq!(by_name(&target), wanted);
        }

        #[test]
        fn a_sole_manager_gets_exactly_what_it_applies(before in env(), now in env()) {
            let mut target = before.clone();
            retract(&mut target, &before, &now);
            strategic(&mut target, &now).unwrap();
            prop_assert_eq!(target, now);
        }

        #[test]
        fn directives_never_stay_in_the_object(mut target in document("name|env|finalizers|ports"), patch in document(LOADED_KEYS)) {
            retract(&mut target, &patch, &Value::Null);
            if strategic(&mut target, &patch).is_ok() {
                prop_assert!(target.as_object().into_iter().flatten().all(|(key, _)| !key.starts_with('$')));
            }
        }

        #[test]
        fn json_patches_agree_with_the_library(target in document("[ab]"), steps in vec(("add|remove|copy|move|test", "(/[ab0-]){0,2}", "(/[ab0]){0,2}"), 0..4)) {
            let patch: Value = steps.iter().map(|(op, path, from)| json!({"op": op, "path": path, "from": from, "value": 1})).collect();
            let (mut ours, mut theirs) = (target.clone(), target);
            let applied = json_patch::patch_unsafe(&mut theirs, &Vec::<PatchOperation>::deserialize(&patch).unwrap()).is_ok();
            prop_assert_eq!(json_patch(&mut ours, &patch).is_ok().then_some(ours), applied.then_some(theirs));
        }
    }
}
