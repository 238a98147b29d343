//! Presents a scenario's groups to a core that has only NodePools: each as a pool of one machine type.

use std::{collections::BTreeSet, sync::Arc};

use nodelab_input::{Time, Timers};
use nodelab_judge::facts::names::{DO_NOT_DISRUPT, POOL_LABEL, SAFE_TO_EVICT, SCALE_DOWN_DISABLED};
use nodelab_mock_cloud::{
    CatalogueSpec, Checked, Cloud, Fault, FaultKind, GroupSpec, MachineType, PoolStatus,
};
use nodelab_objects::labels;
use serde_json::{Map, Value, json};

use super::{
    Feature, File, Scenario,
    conditions::Conditions,
    is_default, node_pool,
    steps::{Deploy, Step},
};

/// Each of these is a policy for growing or choosing among groups.
const FEATURES_OF_GROUPS: [Feature; 4] = [
    Feature::Expanders,
    Feature::GiveBack,
    Feature::Balancing,
    Feature::EnforceMinimum,
];
const FAULTS_OF_GROUPS: [FaultKind; 5] = [
    FaultKind::FalseRead,
    FaultKind::Rebalance,
    FaultKind::ExternalResize,
    FaultKind::MistakenSelection,
    FaultKind::GroupDeleted,
];
/// More than half of a machine's CPUs, so that no two placeholders share one.
const PLACEHOLDER_MILLICORES_A_CPU: u32 = 600;

/// What takes the place of the groups.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct StandIns {
    pub(crate) node_pools: Vec<Value>,
    /// A core of pools owns only the nodes that it has launched. These have it launch the first ones.
    pub(crate) placeholders: Vec<Deploy>,
    /// The name and the minimum of each group that has one.
    pub(crate) minima: Vec<(String, u32)>,
    /// Whether the setup is a whole cluster's, for which the core first has to find nodes.
    pub(crate) rebuilds_cluster: bool,
    /// What the report says of them.
    pub(crate) note: &'static str,
}

impl StandIns {
    /// Launches the first nodes, and leaves them empty.
    pub(crate) fn opening(&self) -> Vec<Step> {
        if self.placeholders.is_empty() && self.rebuilds_cluster {
            return vec![Step::Apply(self.node_pools.clone().into())];
        }
        let pods: u32 = self.placeholders.iter().filter_map(|it| it.replicas).sum();
        let running = |count: u32| {
            let conditions = json!({"pods": {"running": count.to_string(), "pending": "0"}});
            Step::Expect(Conditions {
                within: "provision".parse::<Time>().ok(),
                ..serde_json::from_value(conditions).expect("these are conditions")
            })
        };
        let deployments = self.placeholders.iter().map(Deploy::deployment);
        let deployments: Value = deployments.map(super::kinds::tidied).collect();
        vec![
            Step::Apply(self.node_pools.clone().into()),
            Step::Apply(deployments.clone()),
            running(pods),
            Step::Delete(deployments),
            running(0),
        ]
    }

    fn add(&mut self, group: &GroupSpec, machine: &MachineType, zones: &[String], weight: usize) {
        let one_of = |key, values| json!({"key": key, "operator": "In", "values": values});
        let capacity_type = if group.spot { "spot" } else { "on-demand" };
        let mut node_labels = group.hidden_labels.clone();
        node_labels.extend(group.labels.clone());
        let machines = [
            std::slice::from_ref(&machine.name),
            &group.aws.instance_types,
        ]
        .concat();
        let cpus = u64::from(group.max) * u64::from(machine.cpu);
        self.node_pools.push(json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": node_pool::KIND,
            "metadata": {"name": group.name},
            "spec": {
                "weight": weight.clamp(1, 100),
                "limits": {"cpu": cpus.to_string()},
                "disruption": {"budgets": [{"nodes": if group.min > 0 { "0" } else { "100%" }}]},
                "template": {
                    "metadata": {"labels": node_labels},
                    "spec": {
                        "taints": group.taints,
                        "requirements": [
                            one_of(labels::INSTANCE_TYPE, json!(machines)),
                            one_of(labels::ZONE, json!(zones)),
                            one_of("karpenter.sh/capacity-type", json!([capacity_type])),
                        ],
                    },
                },
            },
        }));
        if group.min > 0 {
            self.minima.push((group.name.clone(), group.min));
        }
        let listed = group
            .nodes
            .iter()
            .filter_map(|node| node.zone.as_ref().filter(|it| zones.contains(it)));
        let first_zones = listed
            .chain(zones.iter().cycle())
            .take(group.initial_size() as usize);
        let first_zones: Vec<_> = first_zones.collect();
        for zone in zones.iter().filter(|zone| first_zones.contains(zone)) {
            let tolerations =
                (group.taints.iter()).map(|it| json!({"key": it.key, "operator": "Exists"}));
            let millicores = machine.cpu * PLACEHOLDER_MILLICORES_A_CPU;
            self.placeholders.push(Deploy {
                name: format!("first-nodes-{}", self.placeholders.len() + 1),
                replicas: Some(first_zones.iter().filter(|it| **it == zone).count() as u32),
                requests: [("cpu".into(), format!("{millicores}m"))].into(),
                spec: Map::from_iter([
                    (
                        "nodeSelector".into(),
                        json!({POOL_LABEL: group.name, labels::ZONE: zone}),
                    ),
                    ("tolerations".into(), tolerations.collect()),
                    ("terminationGracePeriodSeconds".into(), 0.into()),
                ]),
                ..Deploy::default()
            });
        }
    }
}

impl Scenario {
    /// The same scenario with NodePools, or what in it makes sense only for groups.
    pub(crate) fn as_pools(&self, cloud: Cloud) -> Result<Self, String> {
        if !self.file.successors.is_null() {
            return self.with_successors(cloud);
        }
        if let Some(what) = self.only_for_groups() {
            return Err(what);
        }
        let world = self.world(cloud, Timers::default());
        let world = (world.map_err(|it| it.to_string())?.check()).map_err(|it| it.to_string())?;
        if let Some((struck, spared)) = self.stockout_that_spares_a_twin(&world) {
            return Err(format!(
                "a stockout of {struck} spares {spared}, which launches the same machines"
            ));
        }
        let mut file = File::clone(&self.file);
        let priorities = std::mem::take(&mut file.core.priorities);
        let rebuilds_cluster = file.lists_nodes();
        let note = match rebuilds_cluster {
            true => {
                "each group was shown as a NodePool, without its tags and options; the core launched the first nodes, and pods were placed anew"
            }
            false => "each group was shown as a NodePool",
        };
        let mut stand_ins = StandIns {
            rebuilds_cluster,
            note,
            ..StandIns::default()
        };
        let mut machines = BTreeSet::new();
        let mut all_zones = BTreeSet::new();
        for group in std::mem::take(&mut file.groups) {
            let Some((machine, zones)) = world.machine_and_zones(&group.name) else {
                continue;
            };
            if machine.price.is_none() {
                return Err(format!("{} has no price", machine.name));
            }
            let rank = priorities.iter().rev().position(|name| *name == group.name);
            stand_ins.add(&group, machine, zones, rank.map_or(1, |rank| rank + 2));
            machines.insert(machine.name.clone());
            machines.extend(group.aws.instance_types);
            all_zones.extend(zones);
        }
        file.catalogue = Some(CatalogueSpec::default().machines(machines).zones(all_zones));
        Ok(self.presented(file, stand_ins))
    }

    /// The same scenario with the NodePools that it names, which may launch in the groups' zones.
    fn with_successors(&self, cloud: Cloud) -> Result<Self, String> {
        let world = self.world(cloud, Timers::default());
        let world = (world.map_err(|it| it.to_string())?.check()).map_err(|it| it.to_string())?;
        let mut file = File::clone(&self.file);
        let node_pools = file.successors.as_array().cloned().unwrap_or_default();
        let groups = std::mem::take(&mut file.groups);
        let is_pool = |name: &str| node_pools.iter().any(|it| it["metadata"]["name"] == name);
        let of_steps = file.all_steps().flat_map(|(.., step)| match step {
            Step::Expect(it) | Step::Hold(it) => it.groups.keys().collect(),
            Step::Patch(patch) => Vec::from_iter(&patch.group),
            _ => Vec::new(),
        });
        let mut named = file
            .all_faults()
            .filter_map(|it| it.group.as_ref())
            .chain(of_steps);
        if let Some(name) = named.find(|name| *name != Fault::FIRST_RESIZED && !is_pool(name)) {
            return Err(format!("no NodePool has the name of the group {name}"));
        }
        drop(named);
        if let Some(what) = self.group_only_fault_or_step() {
            return Err(what);
        }
        let zones = (groups.iter())
            .filter_map(|group| world.machine_and_zones(&group.name))
            .flat_map(|(_, zones)| zones);
        let named: Option<Vec<_>> = (node_pools.iter().filter(|it| it["kind"] == node_pool::KIND))
            .map(named_types)
            .collect();
        // Karpenter weighs every type on offer in each loop, so those that no pool allows only slow it.
        let machines =
            (named.into_iter().flatten().flatten()).filter(|name| world.has_machine_type(name));
        let catalogue = CatalogueSpec::default().machines(BTreeSet::from_iter(machines));
        file.catalogue = Some(catalogue.zones(BTreeSet::from_iter(zones)));
        let core = &mut file.core;
        core.priorities.clear();
        core.expanders.clear();
        core.balance = false;
        core.enforce_minimum = false;
        let note = "the NodePools took the place of the groups; the core launched nodes for the setup before the steps began";
        Ok(self.presented(
            file,
            StandIns {
                node_pools,
                rebuilds_cluster: true,
                note,
                ..StandIns::default()
            },
        ))
    }

    fn presented(&self, mut file: File, stand_ins: StandIns) -> Self {
        file.core.node_pools = true;
        file.stand_ins = Some(stand_ins);
        for fault in &mut file.faults {
            aim_at_pool(fault);
        }
        for step in file.setup.iter_mut().chain(&mut file.steps) {
            reword(step);
        }
        Self {
            file: Arc::new(file),
            ..self.clone()
        }
    }

    /// Finds a group with a stockout and a spared group of the same machines. Stock belongs to a type in a
    /// zone, so a core of pools is right to give up on both.
    fn stockout_that_spares_a_twin(&self, world: &Checked) -> Option<(&str, &str)> {
        let stockouts = (self.file.all_faults()).filter(|it| it.kind == FaultKind::Stockout);
        let named: Vec<_> = stockouts.filter_map(|it| it.group.as_deref()).collect();
        let groups = self.file.groups.iter();
        let (struck, spared): (Vec<_>, Vec<_>) = groups.partition(|it| named.contains(&&*it.name));
        let mut pairs = struck
            .iter()
            .flat_map(|a| spared.iter().map(move |b| (*a, *b)));
        let (a, b) = pairs.find(|(a, b)| {
            let both = (world.machine_and_zones(&a.name)).zip(world.machine_and_zones(&b.name));
            let can_grow = b.max > b.initial_size();
            both.is_some_and(|((machine, zones), (other, other_zones))| {
                can_grow
                    && (a.spot, machine) == (b.spot, other)
                    && zones.iter().any(|zone| other_zones.contains(zone))
            })
        })?;
        Some((&a.name, &b.name))
    }

    /// A fault or a step that means nothing without groups.
    fn group_only_fault_or_step(&self) -> Option<String> {
        let fault = (self.file.all_faults()).find(|it| FAULTS_OF_GROUPS.contains(&it.kind));
        let changes = (self.file.all_steps()).any(|(.., step)| matches!(step, Step::Group(_)));
        (fault.map(|it| format!("it has the fault {}", it.kind)))
            .or(changes.then(|| "it has a `group` step".into()))
    }

    fn only_for_groups(&self) -> Option<String> {
        let file = &self.file;
        let features = self.features();
        let feature = FEATURES_OF_GROUPS.iter().find(|it| features.contains(it));
        let has_nodes = (file.groups.iter()).any(|it| it.initial_size() > 0);
        if file.only_groups {
            return Some("the scenario is about them".into());
        }
        if file.core.dry_run && has_nodes {
            return Some("a dry run cannot launch the first nodes".into());
        }
        if let Some(feature) = feature {
            return Some(format!("it needs {feature}"));
        }
        self.group_only_fault_or_step().or_else(|| {
            let (name, key) = (file.groups.iter()).find_map(|group| {
                Some((
                    &group.name,
                    setting_that_pools_lack(group, file.lists_nodes())?,
                ))
            })?;
            Some(format!("no pool can have the `{key}` of {name}"))
        })
    }
}

/// A real cluster's groups have options as a matter of course, and no scenario is about those.
fn setting_that_pools_lack(group: &GroupSpec, is_real: bool) -> Option<&'static str> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    let size = group.initial_size();
    let settings = [
        (
            "name",
            group.name.len() > 63 || !group.name.chars().all(is_plain),
        ),
        ("size", !(group.min..=group.max).contains(&size)),
        ("foreign", group.foreign),
    ];
    let options = [
        ("hiddenLabels", !group.hidden_labels.is_empty()),
        ("tags", !group.tags.is_empty()),
        ("warmPool", group.warm_pool > 0),
        ("volumeLimit", group.volume_limit.is_some()),
        ("capacity", !group.capacity.is_empty()),
        ("allocatable", !group.allocatable.is_empty()),
        ("aws", !is_default(&group.aws)),
    ];
    let mut keys = settings.to_vec();
    if !is_real {
        keys.extend(options);
    }
    keys.into_iter()
        .find_map(|(key, is_set)| is_set.then_some(key))
}

/// The types that a NodePool is held to by name, if it is.
fn named_types(pool: &Value) -> Option<Vec<&str>> {
    let requirements = pool["spec"]["template"]["spec"]["requirements"].as_array()?;
    let by_name = requirements
        .iter()
        .find(|it| it["key"] == labels::INSTANCE_TYPE && it["operator"] == "In")?;
    Some(
        by_name["values"]
            .as_array()?
            .iter()
            .filter_map(Value::as_str)
            .collect(),
    )
}

fn aim_at_pool(fault: &mut Fault) {
    if let Some(name) = fault.group.take_if(|name| name != Fault::FIRST_RESIZED) {
        fault.pool = Some(name);
    }
}

fn reword(step: &mut Step) {
    match step {
        Step::Fault(fault) => aim_at_pool(fault),
        Step::Expect(conditions) | Step::Hold(conditions) => count_in_pools(conditions),
        Step::Apply(objects) => protect_alike(objects, false),
        Step::Deploy(pods) | Step::Squat(pods)
            if pods
                .annotations
                .get(SAFE_TO_EVICT)
                .is_some_and(|it| it == "false") =>
        {
            pods.annotations
                .insert(DO_NOT_DISRUPT.into(), "true".into());
        }
        Step::Patch(patch) => {
            patch.group = patch.group.as_deref().map(PoolStatus::id_of);
            for it in patch.merge.values_mut() {
                protect_alike(it, true);
            }
        }
        _ => {}
    }
}

fn count_in_pools(conditions: &mut Conditions) {
    let groups = std::mem::take(&mut conditions.groups).into_iter();
    conditions.groups = (groups.map(|(name, counts)| (PoolStatus::id_of(&name), counts))).collect();
    for choice in &mut conditions.any_of {
        count_in_pools(choice);
    }
}

/// Wherever an annotation of Cluster Autoscaler's protects something, so does Karpenter's. A patch
/// that lifts the one lifts the other.
fn protect_alike(value: &mut Value, is_patch: bool) {
    match value {
        Value::Array(items) => {
            for item in items {
                protect_alike(item, is_patch);
            }
        }
        Value::Object(fields) => {
            for (key, protecting) in [(SAFE_TO_EVICT, "false"), (SCALE_DOWN_DISABLED, "true")] {
                let alike = match fields.get(key) {
                    Some(given) if given == protecting => json!("true"),
                    Some(_) if is_patch => Value::Null,
                    _ => continue,
                };
                fields.insert(DO_NOT_DISRUPT.into(), alike);
            }
            for it in fields.values_mut() {
                protect_alike(it, is_patch);
            }
        }
        _ => {}
    }
}
