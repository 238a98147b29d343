//! Replies of real clouds. They are other projects' files, so they lie outside this one.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use serde_json::Value;

/// One cloud's folder of `NODELAB_RECORDINGS`. Its methods panic if a file is missing or malformed.
pub struct Recordings(PathBuf);

impl Recordings {
    /// Returns a cloud's recordings. If `NODELAB_RECORDINGS` is not set, reports the test as
    /// skipped and returns `None`, and the test should then return.
    pub fn of(cloud: &str) -> Option<Self> {
        Some(Self(
            crate::outside_program("NODELAB_RECORDINGS")?.join(cloud),
        ))
    }

    /// The path of the cloud's folder.
    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Reads one file as text.
    pub fn text(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).expect(name)
    }

    /// Reads one file as JSON.
    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.text(name)).expect(name)
    }

    /// Returns the file paths, in any subfolder, that contain one of `parts`. Panics if there is
    /// none.
    pub fn names(&self, parts: &[&str]) -> Vec<String> {
        let mut names = Vec::new();
        let mut folders = vec![String::new()];
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(self.0.join(&folder))
                .expect("a folder of recordings")
                .flatten()
            {
                let name = format!("{folder}{}", entry.file_name().to_string_lossy());
                if entry.path().is_dir() {
                    folders.push(name + "/");
                } else if parts.iter().any(|part| name.contains(part)) {
                    names.push(name);
                }
            }
        }
        assert!(!names.is_empty(), "no recording is named like {parts:?}");
        names.sort();
        names
    }
}

/// Returns the fields that most of the `real` objects have and `ours` lacks. The fields inside a
/// missing field are not listed.
pub fn fields_lacking(ours: &Value, real: &[Value]) -> Vec<String> {
    assert!(!real.is_empty(), "there is nothing to compare with");
    let mut counts = BTreeMap::<String, usize>::new();
    for path in real.iter().flat_map(paths) {
        *counts.entry(path).or_default() += 1;
    }
    let own = paths(ours);
    let has_parent = |path: &str| {
        path.rsplit_once('.')
            .is_none_or(|(parent, _)| own.contains(parent))
    };
    let usual = counts
        .into_iter()
        .filter(|(_, count)| 2 * count > real.len())
        .map(|(path, _)| path);
    usual
        .filter(|path| !own.contains(path) && has_parent(path))
        .collect()
}

/// Returns the dotted path of every field. The keys of tags and labels are data, and are left out.
fn paths(value: &Value) -> BTreeSet<String> {
    match value {
        Value::Array(items) => items.iter().flat_map(paths).collect(),
        Value::Object(fields) => {
            let mut all = BTreeSet::new();
            for (name, field) in fields.iter().filter(|(_, field)| !field.is_null()) {
                all.insert(name.clone());
                if !["tags", "labels"].contains(&name.as_str()) {
                    all.extend(
                        paths(field)
                            .into_iter()
                            .map(|path| format!("{name}.{path}")),
                    );
                }
            }
            all
        }
        _ => BTreeSet::new(),
    }
}
