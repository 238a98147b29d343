//! Turns a real cluster into a world file.
//!
//! Of a group, only names, sizes, zones, labels, taints, template hints and options are ever read, and
//! of a workload only what scheduling needs, so user-data and secrets cannot reach the file.

mod autoscaler;
mod aws;
mod azure;
mod clusterapi;
mod draft;
mod gce;
pub(crate) mod live;
mod nodes;
mod saved;
mod world;

use std::path::PathBuf;

use anyhow::{Result, bail};
use draft::Draft;
use nodelab_conformance::Snapshot;
use nodelab_input::Source;
use nodelab_mock_cloud::Cloud;
use saved::{Saved, count, entries, items, last_segment, text};
use serde_json::Value;
pub(crate) use world::World;

/// All that has been read of a cluster.
#[derive(Default)]
pub(crate) struct Findings {
    /// The names of the sources that were read, for error messages.
    sources: Vec<String>,
    cloud: Option<Cloud>,
    drafts: Vec<Draft>,
    /// The cluster's Kubernetes objects.
    objects: Vec<Value>,
    notes: Vec<String>,
}

impl Findings {
    /// Reads the saved output of a cloud's own tool and of `kubectl get`. Which is which shows from
    /// the content.
    pub(crate) fn in_files(paths: &[PathBuf]) -> Result<Self> {
        let mut findings = Self::default();
        let mut of_cloud = Vec::new();
        for path in paths {
            let source = Source::read(path)?.with_text_quoted()?;
            let mut is_understood = false;
            for value in source.parse_all::<Value>()?.into_iter().flat_map(unlisted) {
                let readers = [aws::reads, azure::reads, gce::reads, clusterapi::reads];
                if readers.iter().any(|reads| reads(&value)) {
                    of_cloud.push((value, source.name().to_owned()));
                } else if value["apiVersion"].is_string() && value["kind"].is_string() {
                    findings.objects.push(value);
                } else {
                    continue;
                }
                is_understood = true;
            }
            if !is_understood {
                findings.notes.push(format!(
                    "{}: left out, since it holds nothing that import reads",
                    source.name()
                ));
            }
            findings.sources.push(source.name().into());
        }

        let saved: Vec<_> = of_cloud
            .iter()
            .map(|(value, file)| Saved { value, file })
            .collect();
        for (cloud, drafts) in [
            (Cloud::Aws, aws::drafts(&saved)?),
            (Cloud::Azure, azure::drafts(&saved)?),
            (Cloud::Gce, gce::drafts(&saved)?),
            (Cloud::ClusterApi, clusterapi::drafts(&saved)?),
        ] {
            match findings.cloud {
                _ if drafts.is_empty() => {}
                Some(other) => bail!(
                    "{}: there are groups of both {other} and {cloud}; import one cloud at a time",
                    findings.sources.join(", ")
                ),
                None => {
                    findings.cloud = Some(cloud);
                    findings.drafts = drafts;
                }
            }
        }
        Ok(findings)
    }

    pub(crate) fn has_groups(&self) -> bool {
        self.cloud.is_some()
    }

    pub(crate) fn into_world(mut self) -> Result<World> {
        let sources = self.sources.join(", ");
        // Two dumps may overlap, as `get all` and `get pods` do.
        let mut seen = std::collections::BTreeSet::new();
        let identity = |it: &Value| {
            [
                &it["kind"],
                &it["metadata"]["namespace"],
                &it["metadata"]["name"],
            ]
            .map(Value::to_string)
        };
        self.objects.retain(|object| seen.insert(identity(object)));

        let Some(cloud) = self.cloud.or_else(|| nodes::cloud_of(&self.objects)) else {
            bail!(
                "{sources}: there are no groups here; `nodelab import --help` lists the commands whose output it reads"
            );
        };
        let flags = autoscaler::flags(&mut self.objects, &mut self.drafts, &mut self.notes);
        let mut world = World::of(cloud, self.drafts, &self.objects)?;
        let has_nodes = self.objects.iter().any(|it| it["kind"] == "Node");
        if !has_nodes && !self.objects.is_empty() {
            self.notes.push(
                "the dump has no Nodes, so its pods are placed anew; add `nodes` to `kubectl get`"
                    .into(),
            );
        }
        self.objects.retain(|it| it["kind"] != "CSINode");
        let snapshot = Snapshot::of(&sources, self.objects)?;
        world
            .notes
            .extend(self.notes.into_iter().chain(snapshot.notes));
        world.add_workloads(snapshot.objects, flags);
        Ok(world)
    }
}

/// Returns the items of a document that is a list, in any of the forms that tools write. Any other document is returned
/// as the only item.
fn unlisted(mut document: Value) -> Vec<Value> {
    let version = document["apiVersion"].clone();
    let kind = document["kind"]
        .as_str()
        .and_then(|kind| kind.strip_suffix("List"))
        .filter(|kind| !kind.is_empty())
        .map(str::to_owned);
    let path = ["", "/items", "/value", "/nodePools"]
        .into_iter()
        .find(|path| document.pointer(path).is_some_and(Value::is_array));
    let Some(Value::Array(mut items)) = path
        .and_then(|path| document.pointer_mut(path))
        .map(Value::take)
    else {
        return vec![document];
    };
    // A Kubernetes server gives the kind once, for the whole list.
    for item in items
        .iter_mut()
        .filter(|it| it.is_object() && it["kind"].is_null() && kind.is_some())
    {
        item["apiVersion"] = version.clone();
        item["kind"] = kind.clone().into();
    }
    items
}
