//! Hashes that are stored, in the journal and in launch tokens. They must not change between
//! releases, which rules out the standard library's hasher and its `Hash`.

use std::hash::Hasher;

use fnv::FnvHasher;
use nodelab_scheduling::{Labels, NodeShape};

pub(crate) fn of_labels(labels: &Labels) -> u64 {
    let mut hasher = FnvHasher::default();
    add_labels(&mut hasher, labels);
    hasher.finish()
}

/// Covers what a template promises. An empty word ends each list.
pub(crate) fn of_template(shape: &NodeShape) -> u64 {
    let mut hasher = FnvHasher::default();
    add_labels(&mut hasher, &shape.labels);
    add(&mut hasher, &[""]);
    for taint in &shape.taints {
        add(
            &mut hasher,
            &[&taint.key, &taint.value, taint.effect.as_str()],
        );
    }
    add(&mut hasher, &[""]);
    for (resource, amount) in shape.allocatable.iter() {
        add(&mut hasher, &[resource, &amount.to_string()]);
    }
    hasher.finish()
}

fn add_labels(hasher: &mut FnvHasher, labels: &Labels) {
    for (key, value) in labels {
        add(hasher, &[key, value]);
    }
}

fn add(hasher: &mut FnvHasher, words: &[&str]) {
    for word in words {
        hasher.write(word.as_bytes());
        // No text holds this byte.
        hasher.write(&[0xff]);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// As they were released. Never edit them.
    #[test]
    fn version_1_keeps_its_values() {
        let node = json!({
            "metadata": {"name": "any", "labels": {"disk": "ssd"}},
            "spec": {"taints": [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]},
            "status": {"allocatable": {"cpu": "2"}},
        });
        let shape = NodeShape::from_node(&serde_json::from_value(node).unwrap());
        assert_eq!(of_labels(&shape.labels), 0x2fbe_e9fe_6e70_bd3a);
        assert_eq!(of_template(&shape), 0x901c_7b5c_fe99_ca86);
    }
}
