//! Turns the drafts into a world that the mock accepts, and writes its file.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use nodelab_mock_cloud::{
    Builder, Cloud, GroupSpec, Machine, MachineType, MockCloud, options::aws::ImageFamily,
};
use nodelab_objects::labels;
use serde::Serialize;
use serde_json::{Value, json};

use super::{Draft, nodes};

/// The CPUs and GiB of a machine about which nothing is known.
const ASSUMED_SHAPE: (u32, u32) = (2, 8);
/// The most groups that a mock holds.
const MOST_GROUPS: usize = 5000;

/// A world file in the making.
#[derive(Serialize)]
pub(crate) struct World {
    version: u32,
    clouds: [Cloud; 1],
    #[serde(skip_serializing_if = "Option::is_none")]
    region: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) notes: Vec<String>,
    #[serde(skip_serializing_if = "Value::is_null")]
    core: Value,
    machines: Vec<MachineType>,
    groups: Vec<GroupSpec>,
    #[serde(skip_serializing_if = "Value::is_null")]
    setup: Value,
    /// For each real zone that the mock lacks, the one that takes its place.
    #[serde(skip)]
    other_zones: BTreeMap<String, String>,
}

impl World {
    /// Builds a world from the drafts and the cluster's objects, which include its Nodes.
    pub(super) fn of(cloud: Cloud, mut drafts: Vec<Draft>, objects: &[Value]) -> Result<Self> {
        if drafts.len() > MOST_GROUPS {
            bail!(
                "{} groups are over the limit of {MOST_GROUPS}",
                drafts.len()
            );
        }
        let mut world = Self {
            version: 1,
            clouds: [cloud],
            region: None,
            notes: Vec::new(),
            core: Value::Null,
            machines: Vec::new(),
            groups: Vec::new(),
            setup: Value::Null,
            other_zones: BTreeMap::new(),
        };
        let nodes = nodes::all_in(objects);
        nodes::share_out(&nodes, &mut drafts);
        world.settle_region(&drafts);
        world.settle_zones(&drafts);
        let types: BTreeMap<_, _> = nodes
            .iter()
            .map(|node| node.machine())
            .map(|it| (it.name.clone(), it))
            .collect();
        for machine in types.into_values() {
            if !world.knows(&machine.name) && machine.cpu > 0 {
                world.notes.push(format!(
                    "the mock does not know {}; took {} CPUs and {} MiB from its Nodes, and no price",
                    machine.name, machine.cpu, machine.memory_mib()
                ));
                world.machines.push(machine);
            }
        }
        for draft in drafts.into_iter() {
            world.add(draft);
        }
        if world.groups.is_empty() {
            bail!(
                "there is no group to import{}",
                world
                    .notes
                    .iter()
                    .map(|why| format!("; {why}"))
                    .collect::<String>()
            );
        }
        Ok(world)
    }

    fn mock(&self) -> Builder {
        let mut mock = MockCloud::builder(self.clouds[0]);
        if let Some(region) = &self.region {
            mock = mock.region(region);
        }
        self.machines
            .iter()
            .cloned()
            .fold(mock, Builder::machine_type)
    }

    /// Why the mock would refuse this group.
    fn refusal(&self, group: &GroupSpec) -> Option<String> {
        let mut small = group.clone().bounds(0, group.max);
        small.size = None;
        let checked = group
            .check()
            .and_then(|()| self.mock().group(small).check().map(drop));
        checked.err().map(|problem| problem.cause().to_owned())
    }

    fn knows(&self, machine: &str) -> bool {
        self.refusal(&GroupSpec::new("probe").machine(Machine::named(machine)))
            .is_none()
    }

    /// The mock's region and its name for a zone, if it can have the zone.
    fn locate(&self, zone: &str) -> Option<(String, String)> {
        let mut probe = GroupSpec::new("probe");
        probe.zones.push(zone.into());
        let checked = self.mock().group(probe).check().ok()?;
        let (_, zones) = checked.machine_and_zones("probe")?;
        Some((checked.region().into(), zones.first()?.clone()))
    }

    fn settle_region(&mut self, drafts: &[Draft]) {
        let mut zones = drafts.iter().flat_map(|draft| &draft.zones);
        let of_zone = zones.find_map(|zone| Some(self.locate(zone)?.0));
        let mut stated = drafts.iter().filter_map(|draft| draft.region.clone());
        let region =
            of_zone.or_else(|| stated.find(|region| self.mock().region(region).check().is_ok()));
        self.region = region.filter(|region| !region.is_empty());
    }

    fn settle_zones(&mut self, drafts: &[Draft]) {
        let mut zones: Vec<_> = drafts.iter().flat_map(|draft| &draft.zones).collect();
        zones.sort();
        zones.dedup();
        zones.retain(|zone| self.locate(zone).is_none());
        for (zone, letter) in zones.into_iter().zip(["a", "b", "c"].into_iter().cycle()) {
            let own = self.locate(letter).map_or(letter.into(), |(_, own)| own);
            self.notes.push(format!(
                "the mock lacks the zone {zone}; took {own} for it, in groups, pods and volumes"
            ));
            self.other_zones.insert(zone.clone(), own);
        }
    }

    fn add(&mut self, mut draft: Draft) {
        let real_name = draft.spec.name.clone();
        let mut repeats = (2..).map(|n| format!("{real_name}-{n}"));
        while (self.groups.iter()).any(|group| group.name.eq_ignore_ascii_case(&draft.spec.name)) {
            draft.spec.name = repeats.next().unwrap_or_default();
        }
        if draft.spec.name != real_name {
            draft.assume(format!(
                "another group has its name; called it {}",
                draft.spec.name
            ));
        }
        let min = draft.spec.min;
        let max = draft.spec.max;
        let size = draft.spec.initial_size();
        if !draft.has_bounds {
            draft.assume(format!("its bounds are not given; took {min}..{max}"));
        }
        if min <= max && !(min..=max).contains(&size) {
            draft.spec.size = Some(size.clamp(min, max));
            draft.assume(format!(
                "its size of {size} is outside its bounds; took the nearest"
            ));
        }
        let machines_before = self.machines.clone();
        self.settle_machine(&mut draft);
        self.settle_system(&mut draft);
        draft.spec.zones = std::mem::take(&mut draft.zones);
        let spec = &mut draft.spec;
        for zone in spec
            .zones
            .iter_mut()
            .chain(spec.nodes.iter_mut().filter_map(|node| node.zone.as_mut()))
        {
            *zone = self.other_zones.get(zone).unwrap_or(zone).clone();
        }
        spec.labels
            .retain(|key, _| !nodes::is_set_by_the_kubelet(key));
        self.drop_refused_options(&mut draft);

        match (draft.unfit.map(String::from)).or_else(|| self.refusal(&draft.spec)) {
            Some(why) => {
                self.machines = machines_before;
                self.notes.push(format!(
                    "{}: left out, since {why}",
                    real_name.escape_debug()
                ));
            }
            None => {
                (self.notes).extend(
                    draft
                        .assumptions
                        .iter()
                        .map(|what| format!("{real_name}: {what}")),
                );
                self.groups.push(draft.spec);
            }
        }
    }

    fn settle_system(&self, draft: &mut Draft) {
        let Some(system) = (draft.spec.labels.get(labels::OS).cloned()).filter(|it| it != "linux")
        else {
            return;
        };
        match (system.as_str(), self.clouds[0]) {
            ("windows", Cloud::Aws) => draft.spec.aws.image = ImageFamily::Windows,
            ("windows", Cloud::Azure) => draft.spec.azure.windows = true,
            _ => {
                draft.assume(format!(
                    "it runs {system}, which the mock shows only as a label on its Nodes"
                ));
                draft.spec.hidden_labels.insert(labels::OS.into(), system);
            }
        }
    }

    /// An option that the mock refuses is no reason to lose the group and its Nodes.
    fn drop_refused_options(&self, draft: &mut Draft) {
        let mut plain = draft.spec.clone();
        (
            plain.aws,
            plain.azure,
            plain.gce,
            plain.clusterapi,
            plain.warm_pool,
        ) = Default::default();
        if let Some(why) = self.refusal(&draft.spec)
            && self.refusal(&plain).is_none()
        {
            draft.assume(format!("left out its options for the cloud, since {why}"));
            draft.spec = plain;
        }
    }

    fn settle_machine(&mut self, draft: &mut Draft) {
        let mixed_in = std::mem::take(&mut draft.spec.aws.instance_types);
        for name in mixed_in
            .into_iter()
            .filter(|name| Some(name) != draft.machine_name.as_ref())
            .collect::<Vec<_>>()
        {
            match self.knows(&name) {
                true => draft.spec.aws.instance_types.push(name),
                false => draft.assume(format!(
                    "left out {name} from its types, since the mock does not know it"
                )),
            }
        }
        let what = match &draft.machine_name {
            Some(name) if self.knows(name) => {
                draft.spec.machine = Machine::named(name);
                return;
            }
            Some(name) => format!("the mock does not know {name}"),
            None => "its machine type is not given".into(),
        };
        let Some(mut shape) = draft.shape.take() else {
            let (cpus, gib) = ASSUMED_SHAPE;
            draft.spec.machine = Machine::shape(cpus, gib);
            return draft.assume(format!(
                "{what}; took {cpus} amd64 CPUs and {gib} GiB, which you should correct"
            ));
        };
        if let Some(arch) = draft.spec.labels.get(labels::ARCH) {
            shape.arch.clone_from(arch);
        }
        shape.name = (draft.machine_name.clone()).unwrap_or_else(|| nodes::name_of_shape(&shape));
        draft.assume(format!(
            "{what}; took {} CPUs and {} MiB from its template",
            shape.cpu,
            shape.memory_mib()
        ));
        draft.spec.machine = Machine::named(&shape.name);
        self.machines.retain(|machine| machine.name != shape.name);
        self.machines.push(shape);
    }

    pub(super) fn add_workloads(&mut self, mut objects: Vec<Value>, flags: Vec<String>) {
        for object in objects.iter_mut() {
            self.rename_zones(object, false);
        }
        if !objects.is_empty() {
            self.setup = json!([{"apply": objects}]);
        }
        if !flags.is_empty() {
            self.core = json!({"flags": flags});
        }
        let mut said = std::collections::BTreeSet::new();
        self.notes.retain(|note| said.insert(note.clone()));
    }

    /// Replaces the zones that the mock lacks. A zone appears as the value of a label, or among the `values` of a
    /// requirement on that label.
    fn rename_zones(&self, value: &mut Value, is_zone: bool) {
        let is_zone_label = |key: &str| key.ends_with("/zone");
        match value {
            Value::String(zone) if is_zone => {
                *zone = self.other_zones.get(zone).unwrap_or(zone).clone()
            }
            Value::Array(items) => {
                for item in items {
                    self.rename_zones(item, is_zone);
                }
            }
            Value::Object(fields) => {
                let is_about_zones = fields
                    .get("key")
                    .and_then(Value::as_str)
                    .is_some_and(is_zone_label);
                if is_about_zones && self.clouds == [Cloud::ClusterApi] {
                    // Its Nodes have no label of any one cloud's disk driver.
                    fields.insert("key".into(), labels::ZONE.into());
                }
                for (key, field) in fields {
                    self.rename_zones(
                        field,
                        is_zone_label(key) || (is_about_zones && key == "values"),
                    );
                }
            }
            _ => {}
        }
    }
}
