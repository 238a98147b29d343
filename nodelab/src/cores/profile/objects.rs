//! The Kubernetes objects of a profile, which stand in it or in files that it names.

use std::path::Path;

use nodelab_conformance::{manifest_files, strip_server_fields};
use nodelab_input::{Error, Problem, Source};
use serde_json::Value;

use super::File;

impl File {
    /// Replaces each path with the objects in its files, and checks every object.
    pub(super) fn read_objects(&mut self, source: &Source, folder: &Path) -> Result<(), Error> {
        let lists = [
            ("definitions", &mut self.definitions),
            ("objects", &mut self.objects),
        ];
        for (key, entries) in lists {
            for (index, entry) in std::mem::take(entries).into_iter().enumerate() {
                let placed = |problem: Problem| source.error(&problem.within(index).within(key));
                let Some(path) = entry.as_str().map(|path| folder.join(path)) else {
                    check(key, &entry).map_err(placed)?;
                    entries.push(entry);
                    continue;
                };
                let before = entries.len();
                for file in manifest_files(&path)? {
                    entries.extend(read(&file, key)?);
                }
                if entries.len() == before {
                    let cause = format!("there is no manifest at {}", path.display());
                    return Err(placed(Problem::new(cause)));
                }
            }
        }
        Ok(())
    }
}

/// The file may be the output of `kubectl get`.
fn read(path: &Path, list: &str) -> Result<Vec<Value>, Error> {
    let mut file = Source::read(path)?;
    // In a schema, what stands under `tags` or `labels` is no text.
    if list != "definitions" {
        file = file.with_text_quoted()?;
    }
    let documents = file.parse_all::<Value>()?.into_iter();
    let mut objects = Vec::new();
    for (index, document) in documents.filter(|it| !it.is_null()).enumerate() {
        let is_list = document["kind"]
            .as_str()
            .is_some_and(|it| it.ends_with("List"));
        let items = if is_list {
            document["items"].as_array().cloned()
        } else {
            None
        };
        for mut object in items.unwrap_or_else(|| vec![document]) {
            check(list, &object).map_err(|problem| file.error_in(index, &problem))?;
            strip_server_fields(&mut object);
            objects.push(object);
        }
    }
    Ok(objects)
}

fn check(list: &str, object: &Value) -> Result<(), Problem> {
    let fields = ["/apiVersion", "/kind", "/metadata/name"];
    let has = |field| object.pointer(field).is_some_and(Value::is_string);
    let labels = [object, &object["spec"]["template"]].map(|it| &it["metadata"]["labels"]);
    let cause = if !fields.into_iter().all(has) {
        "an object needs apiVersion, kind and metadata.name"
    } else if labels.iter().any(|it| !it.is_null() && !it.is_object()) {
        "labels must be a map"
    } else if list == "definitions" && object["kind"] != "CustomResourceDefinition" {
        "this is no CustomResourceDefinition; other objects go under `objects`"
    } else {
        return Ok(());
    };
    Err(Problem::new(cause))
}

/// Returns the objects. Where several have the same kind, namespace and name, only the last is kept.
pub(super) fn latest<'a>(objects: impl Iterator<Item = &'a Value>) -> Vec<Value> {
    let identity = |it: &Value| {
        ["/kind", "/metadata/namespace", "/metadata/name"].map(|key| it.pointer(key).cloned())
    };
    let mut kept: Vec<Value> = Vec::new();
    for object in objects {
        match kept.iter_mut().find(|it| identity(it) == identity(object)) {
            Some(earlier) => earlier.clone_from(object),
            None => kept.push(object.clone()),
        }
    }
    kept
}
