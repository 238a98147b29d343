//! Kubernetes manifests as people have them, made fit to apply.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use nodelab_input::{Error, Problem, Source};
use nodelab_workloads::manifest;
use serde_json::Value;

use super::{
    dumps, equivalents,
    kinds::{checker, pod_spec_path, prepare},
    node_pool,
};

const MAX_FOLDER_DEPTH: usize = 16;
/// The limits on bytes and objects are for a whole scenario, which could otherwise name one large file over
/// and over.
const MAX_BYTES: usize = 64 << 20;
const MAX_OBJECTS: usize = 20_000;

/// Where the paths in a scenario lead.
#[derive(Clone, Copy)]
pub(super) enum Folder<'a> {
    Disk(&'a Path),
    BuiltIn(&'a include_dir::Dir<'a>),
}

/// Objects read so far, and what was passed over.
#[derive(Default)]
pub(super) struct Loaded {
    pub(super) objects: Vec<Value>,
    pub(super) notes: Vec<String>,
    bytes_read: usize,
    objects_read: usize,
    /// NodePools have a bearing only in a world with a catalogue.
    pub(super) takes_node_pools: bool,
    /// The names of the objects that are not simulated, by their version and kind.
    unsimulated: BTreeMap<String, Vec<String>>,
}

/// An error in the step itself, or in a file that it names.
pub(super) enum LoadError {
    Step(Problem),
    File(Error),
}

impl Loaded {
    pub(super) fn new(takes_node_pools: bool) -> Self {
        Self {
            takes_node_pools,
            ..Self::default()
        }
    }

    /// Reads the value of an `apply` or `delete` step.
    pub(super) fn add(&mut self, value: &Value, folder: Folder<'_>) -> Result<(), LoadError> {
        match value {
            Value::String(path) => self.add_path(path, folder),
            Value::Array(items) => items.iter().enumerate().try_for_each(|(index, item)| {
                self.add(item, folder).map_err(|bad| match bad {
                    LoadError::Step(problem) => LoadError::Step(problem.within(index)),
                    in_file => in_file,
                })
            }),
            object => self.add_object(object.clone()).map_err(LoadError::Step),
        }
    }

    /// The objects to apply, those that others need first. What a listed controller would make
    /// by itself, as in a dump of a whole namespace, is left out.
    pub(super) fn finish(&mut self) -> Vec<Value> {
        let mut objects = std::mem::take(&mut self.objects);
        for (kind, names) in std::mem::take(&mut self.unsimulated) {
            let others = match names.len() {
                ..=1 => String::new(),
                count => format!(" and {} more", count - 1),
            };
            let first = names.first().map_or("", String::as_str);
            self.notes.push(format!(
                "passing over {kind} {first}{others}, which nodelab does not simulate"
            ));
        }
        equivalents::lend_templates(&mut objects, &mut self.notes);
        dumps::drop_owned(&mut objects, &mut self.notes);
        for object in &mut objects {
            dumps::strip_server_fields(object);
        }
        self.drop_unlisted_runtime_classes(&mut objects);
        objects.sort_by_key(|it| {
            (
                pod_spec_path(it).is_some(),
                it["kind"] == "PersistentVolumeClaim",
            )
        });
        objects
    }

    /// A server refuses a pod that names a missing class, or that has an overhead and no class.
    fn drop_unlisted_runtime_classes(&mut self, objects: &mut [Value]) {
        let classes = objects.iter().filter(|o| o["kind"] == "RuntimeClass");
        let listed: Vec<_> = classes.map(|o| o["metadata"]["name"].clone()).collect();
        for object in objects {
            let spec = pod_spec_path(object).and_then(|path| object.pointer_mut(path));
            let Some(spec) = spec.and_then(Value::as_object_mut) else {
                continue;
            };
            if let Some(class) = spec.get("runtimeClassName").filter(|c| !listed.contains(c)) {
                self.notes.push(format!(
                    "the RuntimeClass {class} is not in the same step, so its pods get no overhead"
                ));
                spec.retain(|key, _| key != "runtimeClassName" && key != "overhead");
            }
        }
    }

    /// Reads a file that the scenario names.
    pub(super) fn read(&mut self, path: &Path) -> Result<Source, Error> {
        let source = Source::read(path)?;
        self.bytes_read += source.text().len();
        if self.bytes_read > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            let cause = format!("takes the scenario's files over the limit of {limit} MiB");
            return Err(Error::in_file(source.name(), cause));
        }
        Ok(source)
    }

    fn add_path(&mut self, path: &str, folder: Folder<'_>) -> Result<(), LoadError> {
        let missing = |place: &dyn std::fmt::Display| {
            LoadError::Step(Problem::new(format!("there is no manifest at {place}")))
        };
        let folder = match folder {
            Folder::Disk(folder) => folder,
            Folder::BuiltIn(folder) => {
                let text = folder
                    .get_file(path)
                    .and_then(|file| file.contents_utf8())
                    .ok_or_else(|| missing(&path))?;
                return self
                    .add_source(&Source::new(path, text))
                    .map_err(LoadError::File);
            }
        };
        let path = folder.join(path);
        if path.join("kustomization.yaml").exists() {
            self.notes.push(format!(
                "the kustomization in {} is not applied; name the output of `kubectl kustomize` for that",
                path.display()
            ));
        }
        let files = manifest_files(&path).map_err(LoadError::File)?;
        if files.is_empty() {
            return Err(missing(&path.display()));
        }
        let before = self.objects_read;
        for file in &files {
            let source = self.read(file).and_then(Source::with_text_quoted);
            (source.and_then(|source| self.add_source(&source))).map_err(LoadError::File)?;
        }
        if self.objects_read == before {
            return Err(LoadError::File(Error::in_file(
                path.display(),
                "holds no object",
            )));
        }
        Ok(())
    }

    fn add_source(&mut self, source: &Source) -> Result<(), Error> {
        let documents = source
            .parse_all::<Value>()?
            .into_iter()
            .filter(|document| !document.is_null());
        let mut objects = documents
            .enumerate()
            .filter(|(_, it)| !dumps::is_filler(it));
        objects.try_for_each(|(index, mut document)| {
            dumps::drop_blanks(&mut document, "");
            self.add_object(document)
                .map_err(|problem| source.error_in(index, &problem))
        })
    }

    pub(super) fn add_object(&mut self, mut object: Value) -> Result<(), Problem> {
        equivalents::translate(&mut object, &mut self.notes)?;
        if equivalents::borrows_template(&object) {
            self.objects_read += 1;
            self.objects.push(object);
            return Ok(());
        }
        let (Some(version), Some(kind)) = (object["apiVersion"].as_str(), object["kind"].as_str())
        else {
            return Err(Problem::new(
                "this is not a Kubernetes object: it needs apiVersion and kind",
            ));
        };
        self.objects_read += 1;
        if self.objects_read > MAX_OBJECTS {
            return Err(Problem::new(format!(
                "this is over the limit of {MAX_OBJECTS} objects in a scenario"
            )));
        }
        let version = version.to_owned();
        let kind = kind.to_owned();
        if kind.ends_with("List")
            && let Some(items) = object.get_mut("items").and_then(Value::as_array_mut)
        {
            return std::mem::take(items)
                .into_iter()
                .enumerate()
                .try_for_each(|(index, item)| {
                    self.add_object(item)
                        .map_err(|problem| problem.within(index).within("items"))
                });
        }
        let name = object["metadata"]["name"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        if [node_pool::KIND, node_pool::CLASS_KIND].contains(&&*kind) && !self.takes_node_pools {
            self.notes.push(format!(
                "passing over the {kind} {name}, since the world has no `catalogue`"
            ));
            return Ok(());
        }
        let Some(check) = checker(&version, &kind)? else {
            self.unsimulated
                .entry(format!("{version} {kind}"))
                .or_default()
                .push(name);
            return Ok(());
        };
        if let Some(reason) = dumps::reason_to_pass_over(&object) {
            self.notes
                .push(format!("passing over the {kind} {name}, which {reason}"));
            return Ok(());
        }
        if name.is_empty() {
            return Err(Problem::at(
                "metadata",
                format!("this {kind} has no metadata.name"),
            ));
        }
        self.notes.extend(node_pool::unsimulated(&object));
        let status = object
            .as_object_mut()
            .and_then(|fields| fields.remove("status"));
        if status.is_some_and(|it| it["phase"].is_string()) && object["metadata"].is_object() {
            // A dump that has been tidied by hand is still a dump, whose Node this world may lack.
            object["metadata"]["uid"] = "dumped".into();
        }
        prepare(&mut object, check)?;
        manifest::upgrade(&mut object);
        self.objects.push(object);
        Ok(())
    }
}

/// Returns the file at a path, or the YAML and JSON files under it, as an `apply` step finds them.
pub fn manifest_files(path: &Path) -> Result<Vec<PathBuf>, Error> {
    let mut files = Vec::new();
    if path.is_dir() {
        find_manifests(path, 0, &mut files)?;
    } else if path.exists() {
        files.push(path.into());
    }
    Ok(files)
}

fn find_manifests(folder: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<(), Error> {
    let unreadable = |error| Error::in_file(folder.display(), format!("cannot be read: {error}"));
    if depth > MAX_FOLDER_DEPTH {
        return Err(Error::in_file(
            folder.display(),
            format!("is more than {MAX_FOLDER_DEPTH} folders deep"),
        ));
    }
    let entries = std::fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut paths: Vec<PathBuf> = entries.map_err(unreadable)?;
    paths.sort();
    for path in paths {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        if name.starts_with('.') || name.starts_with("kustomization.") {
            continue;
        }
        if path.is_dir() {
            find_manifests(&path, depth + 1, files)?;
        } else if [".yaml", ".yml", ".json"]
            .iter()
            .any(|ending| name.ends_with(ending))
        {
            files.push(path);
        }
    }
    Ok(())
}
