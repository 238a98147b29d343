//! Decisions on snapshots built by hand.

use std::time::Duration;

use k8s_openapi::api::{
    core::v1::{Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use nodelab_provider_api::{Bounds, GroupOptions, Instance, InstanceState, NodeInfo};
use serde_json::{Value, from_value, json};
use tokio::time::Instant;

use super::*;
use crate::observe::{
    cloud::{Cloud, CloudGroup, Reading},
    cluster::{Kind, Priorities},
    template::Blueprint,
};

pub(super) struct World {
    pub(super) cluster: Store,
    pub(super) cloud: Cloud,
    pub(super) memory: Memory,
    pub(super) settings: Settings,
    pub(super) now: Instant,
}

fn node(name: &str, cpu: u32) -> Value {
    let resources =
        json!({"cpu": cpu.to_string(), "memory": format!("{}Gi", 4 * cpu), "pods": "110"});
    json!({
        "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}},
        "spec": {"providerID": format!("test://{name}")},
        "status": {"capacity": resources, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// A ReplicaSet's pod that is on `node`, or else unschedulable.
pub(super) fn pod(name: &str, millis: u32, node: Option<&str>) -> Value {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": true});
    let requests = json!({"cpu": format!("{millis}m"), "memory": format!("{}Mi", 4 * millis)});
    json!({
        "metadata": {"name": name, "namespace": "default", "labels": {"app": "web"}, "ownerReferences": [owner]},
        "spec": {"nodeName": node, "containers": [{"name": "main", "resources": {"requests": requests}}]},
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]},
    })
}

impl World {
    pub(super) fn new(flags: &[&str]) -> Self {
        let settings = Settings::from_flags(flags.iter().copied()).unwrap();
        Self {
            cluster: Store::default(),
            cloud: Cloud::default(),
            memory: Memory::default(),
            settings,
            now: Instant::now(),
        }
    }

    pub(super) fn put<K: Kind>(&mut self, object: Value) {
        from_value::<K>(object)
            .unwrap()
            .put(&mut self.cluster, self.now);
    }

    /// A group of 0..20 with `size` ready nodes of `cpu` cores.
    fn group(&mut self, id: &str, cpu: u32, size: u32) -> &mut CloudGroup {
        let names: Vec<_> = (0..size).map(|index| format!("{id}-{index}")).collect();
        for name in names.iter() {
            self.put::<Node>(node(name, cpu));
        }
        let reading = Reading {
            cluster: None,
            name: id.into(),
            bounds: Bounds { min: 0, max: 20 },
            options: GroupOptions::default(),
            target: size,
            instances: names
                .iter()
                .map(|name| Instance::new(format!("test://{name}"), InstanceState::Running))
                .collect(),
            increase_failure: None,
        };
        let template = NodeInfo::new(from_value(node("template", cpu)).unwrap());
        let advertised = Some(Blueprint::advertised(&template, &self.settings.taints));
        let group = CloudGroup {
            reading: Some(reading),
            is_current: true,
            advertised,
            ..CloudGroup::default()
        };
        self.cloud.groups.entry(id.into()).or_insert(group)
    }

    /// Adds an instance that we ordered, which has no Node and of which only the id is known.
    fn booting(&mut self, group: &str, name: &str) {
        self.memory.note_order(group);
        let reading = self
            .cloud
            .groups
            .get_mut(group)
            .unwrap()
            .reading
            .as_mut()
            .unwrap();
        reading.target += 1;
        reading.instances.push(Instance::new(
            format!("test://{name}"),
            InstanceState::Running,
        ));
    }

    fn pending(&mut self, count: u32, millis: u32) {
        for index in 0..count {
            self.put::<Pod>(pod(&format!("p{millis}-{index}"), millis, None));
        }
    }

    pub(super) fn with<T>(&mut self, look: impl FnOnce(Situation<'_>) -> T) -> T {
        let census = Census::take(
            &self.cluster,
            &self.cloud,
            &mut self.memory,
            &self.settings,
            self.now,
        );
        look(Situation {
            cluster: &self.cluster,
            census: &census,
            memory: &self.memory,
            settings: &self.settings,
        })
    }

    fn plan(&mut self) -> Plan {
        self.with(|situation| decide(situation, &mut fastrand::Rng::with_seed(1)))
    }

    fn growth(&mut self) -> String {
        let increases = self.plan().increases;
        increases
            .iter()
            .map(|increase| format!("{}+{}", increase.group, increase.count))
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn unneeded(&mut self) -> usize {
        self.plan().unneeded.len()
    }
}

#[test]
fn each_expander_has_its_own_favourite() {
    for (expander, expected) in [
        ("least-waste", "small+3"),
        ("least-nodes", "large+1"),
        ("price", "medium+2"),
        ("priority,least-nodes", "medium+2"),
        ("most-pods,least-waste", "small+3"),
    ] {
        let mut world = World::new(&["--expander", expander]);
        for (id, cpu, price) in [("small", 2, 1.0), ("medium", 4, 1.2), ("large", 16, 5.0)] {
            world.group(id, cpu, 0).price = Some(price);
        }
        world.cluster.priorities = Priorities::parse("10: ['.*']\n50: [small, '^med']");
        world.pending(3, 1900);
        assert_eq!(world.growth(), expected, "{expander}");
    }
}

#[test]
fn a_bad_priority_map_ranks_nothing() {
    let mut world = World::new(&["--expander=priority,least-nodes"]);
    world.group("small", 2, 0);
    world.group("large", 16, 0);
    world.cluster.priorities = Priorities::parse("50: [small]\n10: ['(']");
    world.pending(3, 1900);
    assert_eq!(world.growth(), "large+1");
}

#[test]
fn similar_groups_are_evened_out() {
    let mut world = World::new(&["--balance-similar-node-groups"]);
    for (id, cpu, size) in [("a", 2, 0), ("b", 2, 2), ("c", 2, 0), ("unlike", 3, 0)] {
        world.group(id, cpu, size);
    }
    world.pending(9, 1900);
    assert_eq!(world.growth(), "a+3 b+1 c+3");
}

#[test]
fn limits_count_foreign_nodes_and_machines_that_have_not_joined() {
    for flag in [
        "--max-nodes-total=4",
        "--cores-total=0:9",
        "--memory-total=0:32",
        "--max-nodes-per-scaleup=2",
    ] {
        let mut world = World::new(&[flag]);
        world.group("a", 2, 0);
        world.booting("a", "a-0");
        world.put::<Node>(node("foreign", 2));
        world.pending(9, 1900);
        assert_eq!(world.growth(), "a+2", "{flag}");
    }
}

#[test]
fn a_choosy_pod_is_not_crowded_off_the_node_that_was_ordered_for_it() {
    let mut world = World::new(&[]);
    world
        .group("a", 2, 0)
        .advertised
        .as_mut()
        .unwrap()
        .shape
        .labels = Arc::new([("disk".into(), "fast".into())].into());
    world.group("b", 2, 0);
    world.booting("a", "a-0");
    world.booting("b", "b-0");
    world.pending(1, 1900);
    let mut choosy = pod("z", 1500, None);
    choosy["spec"]["nodeSelector"] = json!({"disk": "fast"});
    world.put::<Pod>(choosy);
    assert_eq!(world.growth(), "");
}

#[test]
fn expendable_young_and_merely_unbound_pods_cause_no_growth() {
    let mut world = World::new(&["--new-pod-scale-up-delay=1m"]);
    world.group("a", 2, 1);
    let mut expendable = pod("filler", 1900, None);
    expendable["spec"]["priority"] = json!(-11);
    world.put::<Pod>(expendable);
    world.pending(2, 1800);
    assert_eq!(world.growth(), "");
    world.now += Duration::from_secs(60);
    assert_eq!(world.growth(), "a+1");
}

#[test]
fn too_many_unready_nodes_stop_scaling() {
    for (unready, expected) in [(3, "a+1"), (4, "")] {
        let mut world = World::new(&[]);
        world.group("a", 4, 0);
        world.group("b", 2, 5);
        for index in 0..unready {
            let mut lost = node(&format!("b-{index}"), 2);
            lost["status"]["conditions"][0]["status"] = "Unknown".into();
            world.put::<Node>(lost);
        }
        world.pending(1, 3000);
        assert_eq!(world.growth(), expected);
    }
}

#[test]
fn an_anonymous_instance_is_spared_only_for_a_node_that_could_be_it() {
    for (provider_id, cpu, deletes) in [
        (None, 2, 0),
        (Some("test://x"), 2, 0),
        (Some("metal://x"), 2, 1),
        (None, 8, 1),
    ] {
        let mut world = World::new(&[]);
        world.group("a", 2, 0);
        world.booting("a", "a-0");
        let mut stranger = node("stranger", cpu);
        stranger["spec"]["providerID"] = json!(provider_id);
        world.put::<Node>(stranger);
        assert!(world.plan().repairs.is_empty());
        world.now += Duration::from_secs(900);
        assert_eq!(
            world.plan().repairs.len(),
            deletes,
            "{provider_id:?} with {cpu} cores"
        );
    }
}

#[test]
fn only_as_many_nodes_are_unneeded_as_can_go_together() {
    let mut world = World::new(&[]);
    world.group("a", 2, 5);
    for index in 0..5 {
        world.put::<Pod>(pod(&format!("p{index}"), 900, Some(&format!("a-{index}"))))
    }
    assert_eq!(world.unneeded(), 2);
    world.settings.limits.cores.min = 7;
    assert_eq!(world.unneeded(), 1);
}

#[test]
fn a_machine_that_has_not_joined_does_not_stand_in_for_the_minimum() {
    let mut world = World::new(&[]);
    world.group("a", 2, 2).reading.as_mut().unwrap().bounds.min = 1;
    world.booting("a", "a-2");
    assert_eq!(world.unneeded(), 1);
}

#[test]
fn each_blocker_keeps_its_node() {
    let safe = |value| json!({"cluster-autoscaler.kubernetes.io/safe-to-evict": value});
    let scratch = json!([{"name": "scratch", "emptyDir": {}}]);
    let custom = json!([{"apiVersion": "x/v1", "kind": "Widget", "name": "w", "uid": "1", "controller": true}]);
    let disposable =
        json!({"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": "tmp,scratch"});
    for (metadata, volumes, expected) in [
        (json!({}), json!([]), ""),
        (
            json!({"ownerReferences": []}),
            json!([]),
            "pod default/p has no controller",
        ),
        (
            json!({"ownerReferences": [], "annotations": safe("true")}),
            scratch.clone(),
            "",
        ),
        (
            json!({"ownerReferences": custom}),
            json!([]),
            "pod default/p has a custom controller",
        ),
        (
            json!({"annotations": safe("false")}),
            json!([]),
            "pod default/p is annotated as not safe to evict",
        ),
        (
            json!({"namespace": "kube-system"}),
            json!([]),
            "system pod kube-system/p has no disruption budget",
        ),
        (
            json!({}),
            scratch.clone(),
            "pod default/p keeps data in local volume scratch",
        ),
        (json!({"annotations": disposable}), scratch, ""),
        (
            json!({"labels": {"app": "db"}}),
            json!([]),
            "disruption budget db does not allow evicting pod default/p",
        ),
    ] {
        let mut world = World::new(&[]);
        world.group("a", 2, 1);
        world.put::<Node>(node("foreign", 2));
        world.put::<PodDisruptionBudget>(json!({
            "metadata": {"name": "db", "namespace": "default"},
            "spec": {"selector": {"matchLabels": {"app": "db"}}},
        }));
        let mut resident = pod("p", 100, Some("a-0"));
        resident["metadata"]
            .as_object_mut()
            .unwrap()
            .extend(metadata.as_object().unwrap().clone());
        resident["spec"]["volumes"] = volumes;
        world.put::<Pod>(resident);
        let blockers = world
            .with(|situation| obstacles_to_removal(situation, "a-0"))
            .unwrap();
        assert_eq!(
            blockers.iter().map(Blocker::to_string).collect::<String>(),
            expected
        );
        assert_eq!(
            world.unneeded(),
            usize::from(expected.is_empty()),
            "{expected}"
        );
    }
}

#[test]
fn annotated_and_busy_nodes_stay() {
    let mut world = World::new(&[]);
    world.group("a", 2, 3);
    let mut annotated = node("a-0", 2);
    annotated["metadata"]["annotations"] = json!({names::SCALE_DOWN_DISABLED: "true"});
    world.put::<Node>(annotated);
    world.put::<Pod>(pod("above", 1001, Some("a-1")));
    world.put::<Pod>(pod("at", 1000, Some("a-2")));
    assert_eq!(world.plan().unneeded, [("a".into(), "a-2".into())]);
}

fn terminating(mut pod: Value) -> Value {
    pod["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
    pod["metadata"]["deletionGracePeriodSeconds"] = 300.into();
    pod
}

#[test]
fn a_pod_waits_for_the_room_of_one_that_is_stopping_but_not_of_one_that_is_stuck() {
    let mut world = World::new(&[]);
    world.group("a", 2, 1);
    world.put::<Pod>(terminating(pod("old", 1900, Some("a-0"))));
    world.pending(1, 1900);
    assert_eq!(world.growth(), "");
    world.now += Duration::from_secs(311);
    assert_eq!(world.growth(), "a+1");
}

#[test]
fn a_pod_that_only_an_ended_node_keeps_from_spreading_causes_no_growth() {
    let spreading = |name, node| {
        let mut pod = pod(name, 100, node);
        pod["spec"]["topologySpreadConstraints"] = json!([{
            "maxSkew": 1,
            "topologyKey": "kubernetes.io/hostname",
            "whenUnsatisfiable": "DoNotSchedule",
            "labelSelector": {"matchLabels": {"app": "web"}},
        }]);
        pod
    };
    let mut world = World::new(&[]);
    world.group("a", 2, 1);
    let mut ended = node("ended", 2);
    ended["metadata"]["annotations"] = json!({names::ENDING: "true"});
    ended["spec"]["taints"] = json!([{"key": names::DELETION_TAINT, "effect": "NoSchedule"}]);
    world.put::<Node>(ended);
    world.put::<Pod>(spreading("placed", Some("a-0")));
    world.put::<Pod>(spreading("moved", None));
    assert_eq!(world.growth(), "");
    // The Node has outstayed its machine, and may never go.
    world.now += Duration::from_mins(16);
    assert_eq!(world.growth(), "a+1");
}

#[test]
fn a_pod_that_tolerates_everything_keeps_its_node() {
    let mut world = World::new(&[]);
    world.group("a", 2, 1);
    world.put::<Node>(node("foreign", 2));
    let mut resident = pod("p", 100, Some("a-0"));
    resident["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
    world.put::<Pod>(resident);
    let blockers = world.with(|situation| obstacles_to_removal(situation, "a-0"));
    assert_eq!(
        blockers.unwrap(),
        [Blocker::WouldReturn("default/p".into())]
    );
}

#[test]
fn pods_whose_drains_twice_led_to_growth_are_left_alone() {
    let mut world = World::new(&[]);
    world.group("a", 2, 1);
    world.put::<Node>(node("foreign", 2));
    world.put::<Pod>(pod("p", 100, Some("a-0")));
    let resident = world.cluster.pod("default/p").unwrap().clone();
    for unneeded in [1, 0] {
        let moves = &mut world.memory.moves;
        moves.begin(&resident, world.now);
        moves.note_growth(&resident, &world.settings, world.now);
        assert_eq!(world.unneeded(), unneeded);
    }
    world.now += Duration::from_mins(40);
    assert_eq!(world.unneeded(), 1);
}

#[test]
fn a_large_daemon_keeps_no_node() {
    let mut world = World::new(&[]);
    world.group("a", 2, 1);
    let mut daemon = pod("agent", 1500, Some("a-0"));
    daemon["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet".into();
    world.put::<Pod>(daemon);
    assert_eq!(world.unneeded(), 1);
}
