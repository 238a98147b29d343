//! What a write changed of an object.

use std::collections::{BTreeMap, BTreeSet};

use nodelab_judge::stream::{Change, Edit, Part};
use serde_json::Value;

type Parts<'a> = BTreeMap<(Part, String), &'a Value>;

fn parts(object: &Value, is_status: bool) -> Parts<'_> {
    let fields = |of: &'static str| object[of].as_object().into_iter().flatten();
    let field = |of: &str, name: &str| (Part::Field, format!("{of}.{name}"));
    let mut parts = Parts::new();
    for (part, name) in [(Part::Label, "labels"), (Part::Annotation, "annotations")] {
        let pairs = object["metadata"][name].as_object().into_iter().flatten();
        parts.extend(pairs.map(|(key, value)| ((part, key.clone()), value)));
    }
    if is_status {
        parts.extend(fields("status").map(|(name, value)| (field("status", name), value)));
        return parts;
    }
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let finalizers = object["metadata"]["finalizers"]
        .as_array()
        .into_iter()
        .flatten();
    parts.extend(finalizers.map(|it| ((Part::Finalizer, text(it)), &Value::Null)));
    for (name, value) in fields("spec") {
        match name.as_str() {
            "unschedulable" => {
                if value == true {
                    parts.insert((Part::Cordon, String::new()), value);
                }
            }
            "taints" => parts.extend(value.as_array().into_iter().flatten().map(|taint| {
                let part = match taint["effect"].as_str() {
                    Some("PreferNoSchedule") => Part::SoftTaint,
                    Some("NoExecute") => Part::EvictingTaint,
                    _ => Part::Taint,
                };
                ((part, text(&taint["key"])), &taint["value"])
            })),
            _ => {
                parts.insert(field("spec", name), value);
            }
        }
    }
    parts
}

/// Returns the differences between two states of an object. A write to the status changes no spec, and any
/// other write no status.
pub(crate) fn between(before: &Value, after: &Value, is_status: bool) -> Vec<Edit> {
    let before = parts(before, is_status);
    let after = parts(after, is_status);
    let keys: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    let edits = keys.into_iter().filter_map(|named @ (part, key)| {
        let change = match (before.get(named), after.get(named)) {
            (None, _) => Change::Added,
            (_, None) => Change::Removed,
            (before, after) if before != after => Change::Altered,
            _ => return None,
        };
        let value = if *part == Part::EvictingTaint {
            after.get(named)
        } else {
            None
        };
        Some(Edit {
            part: *part,
            key: key.clone(),
            value: value.and_then(|it| it.as_str()).unwrap_or_default().into(),
            change,
        })
    });
    edits.collect()
}

/// Keeps only the edits that a patch made. On a real cluster someone else can write between the read and the
/// patch. Their changes are known by being to fields that the patch does not name.
pub(super) fn keep_those_of(edits: &mut Vec<Edit>, patch: &Value) {
    let patch = patch.to_string();
    edits.retain(|edit| {
        patch.contains(match edit.part {
            Part::Label => "labels",
            Part::Annotation => "annotations",
            Part::Finalizer => "finalizers",
            Part::Cordon => "unschedulable",
            Part::SoftTaint | Part::Taint | Part::EvictingTaint => "taints",
            Part::Field => edit.key.rsplit('.').next().unwrap_or_default(),
        })
    });
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn shown(edits: &[Edit]) -> Vec<String> {
        let show = |it: &Edit| format!("{:?} {}", it.change, it.part.describe(&it.key));
        edits.iter().map(show).collect()
    }

    #[test]
    fn each_difference_is_an_edit_and_holds_no_value() {
        let before = json!({
            "metadata": {"labels": {"a": "1", "b": "1"}, "annotations": {"c": "p1anted"}},
            "spec": {"taints": [{"key": "t", "effect": "NoSchedule"}], "unschedulable": false},
            "status": {"phase": "x"},
        });
        let after = json!({
            "metadata": {"labels": {"a": "1"}, "annotations": {"c": "p1anted too"}},
            "spec": {"unschedulable": true, "providerID": "p1anted"},
            "status": {"phase": "y"},
        });
        let mut edits = between(&before, &after, false);
        let expected = [
            "Removed the label b",
            "Altered the annotation c",
            "Added a cordon",
            "Removed the taint t",
            "Added spec.providerID",
        ];
        assert_eq!(shown(&edits), expected);
        assert!(!format!("{edits:?}").contains("p1anted"));
        assert_eq!(
            shown(&between(&before, &after, true))[2..],
            ["Altered status.phase"]
        );
        keep_those_of(&mut edits, &json!({"spec": {"unschedulable": true}}));
        assert_eq!(shown(&edits), ["Added a cordon"]);
    }
}
