//! Turns real groups into a world file.
//!
//! Only names, sizes, zones, labels, taints, template hints and options are ever read out of the
//! input, so user-data and secrets cannot reach the file.

mod aws;
mod azure;
mod clusterapi;
mod gce;
mod live;

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Result, bail};
pub(crate) use live::from_provider;
use nodelab_input::{Error, Source};
use nodelab_mock_cloud::{Cloud, GroupSpec, Machine, MachineType, MockCloud};
use nodelab_objects::labels;
use serde_json::{Value, json};

/// The CPUs and GiB of a machine about which nothing is known.
const ASSUMED_SHAPE: (u32, u32) = (2, 8);
/// As many as a mock holds.
const MOST_GROUPS: usize = 5000;

/// A group as the real cloud describes it.
struct Draft {
    /// With its labels, taints and tags; its machine and zones are not settled yet.
    spec: GroupSpec,
    machine_name: Option<String>,
    /// What is known of its size, in case the catalogue lacks it.
    shape: Option<MachineType>,
    zones: Vec<String>,
    assumptions: Vec<String>,
    /// Why it is no group that an autoscaler could size.
    unfit: Option<&'static str>,
}

impl Draft {
    fn new(name: &str, (min, max): (u32, u32), size: u32) -> Self {
        let spec = GroupSpec::new(name).bounds(min, max).size(size);
        Self {
            spec,
            machine_name: None,
            shape: None,
            zones: Vec::new(),
            assumptions: Vec::new(),
            unfit: None,
        }
    }

    /// For a cloud that keeps no bounds of its own.
    fn with_bounds_if_known(name: &str, min: Option<u32>, max: Option<u32>, size: u32) -> Self {
        let bounds = (
            min.unwrap_or(0),
            max.unwrap_or(size.saturating_mul(2).max(10)),
        );
        let mut draft = Self::new(name, bounds, size);
        if min.is_none() || max.is_none() {
            draft.assume(format!(
                "its bounds are not given; took {}..{}",
                bounds.0, bounds.1
            ));
        }
        draft
    }

    fn assume(&mut self, what: impl Into<String>) {
        self.assumptions.push(what.into());
    }

    /// Reads `k=v,k=v`.
    fn add_labels(&mut self, list: &str) {
        let pairs = list
            .split(',')
            .filter_map(|pair| pair.trim().split_once('='));
        self.spec
            .labels
            .extend(pairs.map(|(key, value)| (key.to_owned(), value.to_owned())));
    }

    /// Reads `k=v:Effect,k:Effect`.
    fn add_taints(&mut self, list: &str) {
        for taint in list.split(',').map(str::trim).filter(|it| !it.is_empty()) {
            let Some((pair, effect)) = taint.rsplit_once(':') else {
                self.assume(format!(
                    "the taint {taint} is not KEY=VALUE:EFFECT; took it for none"
                ));
                continue;
            };
            let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
            self.add_taint(key, value, effect);
        }
    }

    fn add_taint(&mut self, key: &str, value: &str, effect: &str) {
        self.spec
            .taints
            .retain(|taint| taint.key != key || taint.effect != effect);
        self.spec = self.spec.clone().taint(key, value, effect);
    }
}

/// A world file in the making.
pub(crate) struct World {
    cloud: Cloud,
    machines: Vec<MachineType>,
    groups: Vec<GroupSpec>,
    pub(crate) assumptions: Vec<String>,
}

impl World {
    fn of(cloud: Cloud, drafts: Vec<Draft>) -> Result<Self> {
        if drafts.len() > MOST_GROUPS {
            bail!(
                "{} groups are over the limit of {MOST_GROUPS}",
                drafts.len()
            );
        }
        let mut world = Self {
            cloud,
            machines: Vec::new(),
            groups: Vec::new(),
            assumptions: Vec::new(),
        };
        let mut zones: Vec<_> = drafts
            .iter()
            .flat_map(|draft| draft.zones.clone())
            .collect();
        zones.sort();
        zones.dedup();
        for draft in drafts {
            world.add(draft, &zones);
        }
        if world.groups.is_empty() {
            bail!(
                "there is no group to import{}",
                world
                    .assumptions
                    .iter()
                    .map(|why| format!("; {why}"))
                    .collect::<String>()
            );
        }
        Ok(world)
    }

    /// Why the mock would refuse this group beside those so far.
    fn refusal(&self, group: &GroupSpec) -> Option<String> {
        let mock = self
            .machines
            .iter()
            .cloned()
            .fold(MockCloud::builder(self.cloud), |mock, machine| {
                mock.machine_type(machine)
            });
        let empty = group.clone().bounds(0, group.max).size(0);
        let checked = group
            .check()
            .and_then(|()| mock.group(empty).check().map(drop));
        checked.err().map(|problem| problem.cause().to_owned())
    }

    fn add(&mut self, mut draft: Draft, all_zones: &[String]) {
        let real_name = draft.spec.name.clone();
        let mut repeats = (2..).map(|n| format!("{real_name}-{n}"));
        while self
            .groups
            .iter()
            .any(|group| group.name.eq_ignore_ascii_case(&draft.spec.name))
        {
            draft.spec.name = repeats.next().unwrap_or_default();
        }
        if draft.spec.name != real_name {
            draft.assume(format!(
                "another group has its name; called it {}",
                draft.spec.name
            ));
        }
        let (spec, size) = (&draft.spec, draft.spec.initial_size());
        if spec.min <= spec.max && !(spec.min..=spec.max).contains(&size) {
            draft.spec.size = Some(size.clamp(spec.min, spec.max));
            draft.assume(format!(
                "its size of {size} is outside its bounds; took the nearest"
            ));
        }
        let machines_before = self.machines.clone();
        self.settle_machine(&mut draft);
        self.settle_zones(&mut draft, all_zones);
        if let Some(os) = (draft.spec.labels.get(labels::OS)).filter(|os| *os != "linux") {
            draft.assume(format!("it runs {os}, and the mock's Nodes run linux"));
        }
        // The mock's own kubelet sets these, from the machine and the zone.
        draft
            .spec
            .labels
            .retain(|key, _| !is_set_by_the_kubelet(key));
        match (draft.unfit.map(String::from)).or_else(|| self.refusal(&draft.spec)) {
            Some(why) => {
                self.machines = machines_before;
                let name = real_name.escape_debug();
                self.assumptions
                    .push(format!("{name}: left out, since {why}"));
            }
            None => {
                self.assumptions.extend(
                    draft
                        .assumptions
                        .iter()
                        .map(|what| format!("{real_name}: {what}")),
                );
                self.groups.push(draft.spec);
            }
        }
    }

    fn settle_machine(&mut self, draft: &mut Draft) {
        let named = draft.machine_name.as_ref().map(Machine::named);
        if let Some(known) = named.filter(|machine| {
            self.refusal(&GroupSpec::new("probe").machine(machine.clone()))
                .is_none()
        }) {
            draft.spec.machine = known;
            return;
        }
        let what = draft
            .machine_name
            .as_ref()
            .map_or("its machine type is not given".into(), |name| {
                format!("the mock does not know {name}")
            });
        let Some(mut shape) = draft.shape.take() else {
            draft.spec.machine = Machine::shape(ASSUMED_SHAPE.0, ASSUMED_SHAPE.1);
            return draft.assume(format!(
                "{what}; took {} amd64 CPUs and {} GiB, which you should correct",
                ASSUMED_SHAPE.0, ASSUMED_SHAPE.1
            ));
        };
        if let Some(arch) = draft.spec.labels.get(labels::ARCH) {
            shape.arch.clone_from(arch);
        }
        shape.name = draft.machine_name.clone().unwrap_or_else(|| {
            format!(
                "shape-{}-{}-{}-{}",
                shape.cpu,
                shape.memory_mib(),
                shape.gpus,
                shape.arch
            )
        });
        draft.assume(format!(
            "{what}; took {} CPUs and {} MiB from its template",
            shape.cpu,
            shape.memory_mib()
        ));
        draft.spec.machine = Machine::named(&shape.name);
        self.machines.retain(|machine| machine.name != shape.name);
        self.machines.push(shape);
    }

    fn settle_zones(&self, draft: &mut Draft, all_zones: &[String]) {
        let mut probe = GroupSpec::new("probe");
        probe.zones.clone_from(&draft.zones);
        if self.refusal(&probe).is_some() {
            let letter = |zone: &String| {
                ["a", "b", "c"][all_zones
                    .iter()
                    .position(|known| known == zone)
                    .unwrap_or(0)
                    % 3]
                .to_owned()
            };
            probe.zones = draft.zones.iter().map(letter).collect();
            draft.assume(format!(
                "the mock lacks its zones ({}); took {}",
                draft.zones.join(", "),
                probe.zones.join(", ")
            ));
        }
        draft.spec.zones = probe.zones;
    }

    pub(crate) fn to_json(&self) -> Value {
        json!({"version": 1, "clouds": [self.cloud], "machines": self.machines, "groups": self.groups})
    }

    pub(crate) fn to_yaml(&self) -> Result<String> {
        let comment = |what: &String| {
            format!(
                "# Assumed: {}\n",
                what.replace(|c: char| c.is_control() || c.is_whitespace(), " ")
            )
        };
        let mut text: String = self.assumptions.iter().map(comment).collect();
        text += &format!("version: 1\nclouds: [{}]\n", self.cloud);
        if !self.machines.is_empty() {
            text += &serde_saphyr::to_string(&BTreeMap::from([("machines", &self.machines)]))?;
        }
        Ok(text + &serde_saphyr::to_string(&BTreeMap::from([("groups", &self.groups)]))?)
    }
}

fn is_set_by_the_kubelet(label: &str) -> bool {
    let Some((domain, name)) = label.split_once('/') else {
        return false;
    };
    match name {
        "hostname" | "os" | "arch" | "instance-type" => domain.ends_with("kubernetes.io"),
        "zone" | "zone-id" | "region" => {
            domain.starts_with("topology.") || domain.ends_with("kubernetes.io")
        }
        _ => false,
    }
}

/// One object from a saved listing, and where it came from.
struct Saved<'a> {
    value: &'a Value,
    file: &'a str,
}

impl Saved<'_> {
    fn required<T>(&self, path: &str, read: impl Fn(&Value) -> Option<T>) -> Result<T, Error> {
        self.value.pointer(path).and_then(read).ok_or_else(|| {
            let field = path.trim_start_matches('/').replace('/', ".");
            let names = ["/AutoScalingGroupName", "/name", "/metadata/name"].into_iter();
            let name = names.filter_map(|path| self.value.pointer(path)).find(|name| name.is_string());
            let group = name.map_or("a group".into(), |name| format!("the group {name}"));
            let cause = match self.value.pointer(path).filter(|value| !value.is_null()) {
                Some(_) => format!("the {field} of {group} is not of the type that the cloud gives it"),
                None => format!("{group} has no {field}; save the whole output, without a query or filter on fields"),
            };
            Error::in_file(self.file, cause)
        })
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}

/// Tools write counts as `3`, `3.0` or `"3"`.
fn count(value: &Value) -> Option<u32> {
    let number = value
        .as_f64()
        .or_else(|| value.as_str()?.trim().parse().ok())?;
    (f64::from(number as u32) == number).then_some(number as u32)
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

/// The entries of a map whose values are text.
fn entries(value: &Value) -> impl Iterator<Item = (&str, &str)> {
    value
        .as_object()
        .into_iter()
        .flatten()
        .filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
}

fn last_segment(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or(url)
}

/// Reads the saved output of a cloud's own tool. Which cloud shows from the content.
pub(crate) fn from_files(paths: &[PathBuf]) -> Result<World> {
    let mut files = Vec::new();
    for path in paths {
        let source = Source::read(path)?.with_text_quoted()?;
        files.push((source.parse_all::<Value>()?, source));
    }
    let mut objects = Vec::new();
    for (document, source) in files
        .iter()
        .flat_map(|(documents, source)| documents.iter().map(move |d| (d, source)))
    {
        let list = [document, &document["items"], &document["value"]]
            .into_iter()
            .find_map(Value::as_array);
        let values = list.map_or(std::slice::from_ref(document), Vec::as_slice);
        objects.extend(values.iter().map(|value| Saved {
            value,
            file: source.name(),
        }));
    }
    let found = [
        (Cloud::Aws, aws::drafts(&objects)?),
        (Cloud::Azure, azure::drafts(&objects)?),
        (Cloud::Gce, gce::drafts(&objects)?),
        (Cloud::ClusterApi, clusterapi::drafts(&objects)?),
    ];
    let names = files
        .iter()
        .map(|(_, source)| source.name())
        .collect::<Vec<_>>()
        .join(", ");
    let mut found = found.into_iter().filter(|(_, drafts)| !drafts.is_empty());
    match (found.next(), found.next()) {
        (Some((cloud, drafts)), None) => World::of(cloud, drafts),
        (Some((one, _)), Some((other, _))) => {
            bail!("{names}: there are groups of both {one} and {other}; import one cloud at a time")
        }
        (None, _) => bail!(
            "{names}: there are no groups here; `nodelab import --help` lists the commands whose output it reads"
        ),
    }
}
