//! Decisions for NodePools on snapshots built by hand, from four types at Tokyo's prices.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::DaemonSet,
    core::v1::{Node, Pod},
};
use nodelab_provider_api::{
    CapacityType, Instance, InstanceState, Machine, NodeInfo, Offering, OfferingId,
};
use serde_json::{Value, from_value, json};

use super::Purpose;
use crate::{
    decide::{
        Blocker, Edit, Plan, blockers, decide, obstacles_to_removal,
        tests::{World, pod},
    },
    names,
    observe::{
        cluster::{Kind, NodePool},
        inventory::Inventory,
        memory::Failure,
    },
};

/// Name, cores, GiB, allocatable MiB and price. The c5a figures are those of EKS Auto Mode.
const TYPES: [(&str, u32, u32, u32, f64); 4] = [
    ("c5a.large", 2, 4, 3105, 0.096),
    ("m5a.large", 2, 8, 7000, 0.112),
    ("r5a.large", 2, 16, 15_000, 0.137),
    ("c5a.xlarge", 4, 8, 6769, 0.192),
];
const TYPE: &str = "node.kubernetes.io/instance-type";
const ZONE: &str = "topology.kubernetes.io/zone";
const CPU: &str = "karpenter.k8s.aws/instance-cpu";

fn offering(name: &str, zone: &str) -> OfferingId {
    OfferingId::new(name, zone, CapacityType::OnDemand)
}

fn node_of(name: &str, zone: &str) -> Value {
    let (_, cpu, gib, mib, _) = TYPES.into_iter().find(|known| known.0 == name).unwrap();
    json!({
        "metadata": {"labels": {TYPE: name, ZONE: zone, CPU: cpu.to_string()}},
        "status": {
            "capacity": {"cpu": cpu.to_string(), "memory": format!("{gib}Gi"), "pods": "29"},
            "allocatable": {"cpu": format!("{}m", cpu * 1000 - 70), "memory": format!("{mib}Mi"), "pods": "29"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

fn sized(name: &str, (millis, mib): (u32, u32), node: Option<&str>) -> Value {
    let mut pod = pod(name, millis, node);
    pod["spec"]["containers"][0]["resources"]["requests"]["memory"] = format!("{mib}Mi").into();
    pod
}

fn requiring(requirements: Value) -> Value {
    json!({"template": {"spec": {"requirements": requirements}}})
}

struct Lab {
    world: World,
    inventory: Inventory,
}

impl Lab {
    fn new(spec: Value) -> Self {
        let offerings = TYPES.into_iter().flat_map(|(name, .., price)| {
            ["a", "b"].map(|zone| {
                let template = NodeInfo::new(from_value(node_of(name, zone)).unwrap());
                Offering::new(offering(name, zone), price, template)
            })
        });
        let mut lab = Self {
            world: World::new(&["--strategy=node-pools"]),
            inventory: Inventory {
                offerings: offerings.collect(),
                machines: Vec::new(),
                is_fresh: true,
            },
        };
        lab.pool("default", spec);
        lab
    }

    fn pool(&mut self, name: &str, spec: Value) {
        (self.world).put::<NodePool>(json!({"metadata": {"name": name}, "spec": spec}));
    }

    fn daemons(&mut self, millis: u32, mib: u32) {
        let template = json!({"spec": sized("agent", (millis, mib), None)["spec"]});
        let spec = json!({"selector": {}, "template": template});
        (self.world).put::<DaemonSet>(json!({"metadata": {"name": "agent"}, "spec": spec}));
    }

    fn pending(&mut self, sizes: &[(u32, u32)]) {
        for (index, size) in sizes.iter().enumerate() {
            (self.world).put::<Pod>(sized(&format!("p{index}"), *size, None));
        }
    }

    /// A machine in zone a. Returns the Node that it would have once registered.
    fn machine(&mut self, name: &str, kind: &str) -> Value {
        let instance = Instance::new(format!("test://{name}"), InstanceState::Running);
        let machine = Machine::new(instance, "default", offering(kind, "a"));
        self.world
            .memory
            .note_order(crate::observe::memory::CATALOGUE);
        self.inventory.machines.push(machine.with_token("earlier"));
        let mut node = node_of(kind, "a");
        node["metadata"]["name"] = name.into();
        node["metadata"]["labels"][names::REGISTERED_LABEL] = "true".into();
        node["spec"] = json!({"providerID": format!("test://{name}")});
        node
    }

    fn node(&mut self, name: &str, kind: &str, pods: &[(u32, u32)]) {
        let node = self.machine(name, kind);
        self.world.put::<Node>(node);
        for (index, size) in pods.iter().enumerate() {
            (self.world).put::<Pod>(sized(&format!("{name}-{index}"), *size, Some(name)));
        }
    }

    fn plan_after(&mut self, seconds: u64) -> Plan {
        let world = &mut self.world;
        world.now += Duration::from_secs(seconds);
        let seen = (&world.cluster, &world.settings);
        (self.inventory).present(&mut world.cloud, seen, &mut world.memory, world.now);
        world.with(|situation| decide(situation, &mut fastrand::Rng::with_seed(0)))
    }

    /// The first choice of each node to launch.
    fn launches(&mut self) -> Vec<String> {
        let orders = self.plan_after(10).orders;
        let each = |order: &super::Order| {
            vec![order.choices[0].machine_type.clone(); order.count as usize]
        };
        orders.iter().flat_map(each).collect()
    }

    /// The nodes that go once those found unneeded have been so for a loop.
    fn removals(&mut self) -> Vec<String> {
        for (_, name) in self.plan_after(10).unneeded {
            self.world
                .memory
                .nodes
                .get_mut(&name)
                .unwrap()
                .unneeded_since = Some(self.world.now);
        }
        let doomed = self
            .plan_after(10)
            .removals
            .into_iter()
            .flat_map(|removal| removal.nodes);
        doomed
            .map(|doomed| doomed.node.name().to_string())
            .collect()
    }

    fn why_unhelped(&mut self) -> String {
        let plan = self.plan_after(10);
        assert!(plan.orders.is_empty(), "{:?}", plan.orders);
        plan.unhelped[0].1.clone()
    }
}

#[test]
fn the_resource_that_fills_first_decides_the_family() {
    for (pod, expected) in [
        ((1000, 1000), "c5a.large"),
        ((1000, 3105), "c5a.large"),
        ((1000, 3106), "m5a.large"),
        ((1000, 7001), "r5a.large"),
        ((2000, 1000), "c5a.xlarge"),
    ] {
        let mut lab = Lab::new(json!({}));
        lab.pending(&[pod]);
        assert_eq!(lab.launches(), [expected], "{pod:?}");
    }
}

#[test]
fn an_offering_that_was_out_of_stock_is_avoided_for_a_while() {
    let mut lab = Lab::new(json!({}));
    lab.pending(&[(1000, 1000)]);
    let world = &mut lab.world;
    let setbacks = world
        .memory
        .pools
        .setbacks
        .entry("default".into())
        .or_default();
    for zone in ["a", "b"] {
        let backoff = setbacks
            .offerings
            .entry(offering("c5a.large", zone))
            .or_default();
        backoff.fail(
            Failure::timeout(String::new()),
            &world.settings.backoff,
            world.now,
        );
    }
    assert_eq!(lab.launches(), ["m5a.large"]);
    lab.plan_after(300);
    assert_eq!(lab.launches(), ["c5a.large"]);
}

#[test]
fn two_small_machines_cost_as_much_as_a_large_one_and_hold_less() {
    let nodes = |kind: &str, daemons: u32, pods: &[u32]| {
        let mut lab = Lab::new(requiring(
            json!([{"key": TYPE, "operator": "In", "values": [kind]}]),
        ));
        lab.daemons(0, daemons);
        lab.pending(&Vec::from_iter(pods.iter().map(|mib| (100, *mib))));
        lab.launches().len()
    };
    // 559 MiB less, and with 560 MiB of DaemonSets on each node, that much less again.
    for (daemons, full, spare) in [(0, 3105, 559), (560, 3105 - 560, 559 + 560)] {
        assert_eq!(nodes("c5a.large", daemons, &[full, full]), 2);
        assert_eq!(nodes("c5a.large", daemons, &[full, full, 1]), 3);
        assert_eq!(nodes("c5a.xlarge", daemons, &[full, full, spare]), 1);
        assert_eq!(nodes("c5a.xlarge", daemons, &[full, full, spare + 1]), 2);
    }
    // At the same price there is nothing to gain by a swap.
    let mut lab = Lab::new(json!({"disruption": {"budgets": []}}));
    lab.node("one", "c5a.large", &[(1500, 1000)]);
    lab.node("two", "c5a.large", &[(1500, 1000)]);
    assert!(lab.plan_after(10).is_idle());
}

#[test]
fn inflated_requests_lock_nodes_and_corrected_ones_move_to_a_roomier_machine() {
    let cluster = |web: (u32, u32), other: (u32, u32)| {
        let mut lab = Lab::new(json!({"disruption": {"budgets": [{"nodes": "100%"}]}}));
        for name in ["n0", "n1", "n2", "n3"] {
            lab.node(name, "c5a.large", &[web, other]);
        }
        lab
    };
    let mut locked = cluster((1000, 1000), (910, 560));
    let plan = locked.plan_after(10);
    assert!(plan.is_idle() && plan.unneeded.is_empty());
    let (resource, share, _) = locked.world.with(|situation| {
        let group = &situation.census.groups[0];
        blockers::utilization(situation, group, group.nodes().next().unwrap().1)
    });
    assert_eq!((resource, (share * 100.0).round()), ("cpu", 99.0));

    let mut corrected = cluster((200, 1500), (200, 1500));
    let order = corrected.plan_after(10).orders.remove(0);
    assert_eq!(
        order.choices,
        [offering("r5a.large", "a"), offering("r5a.large", "b")]
    );
    assert!(matches!(order.purpose, Purpose::Swap(old) if old.len() == 4));
}

#[test]
fn a_requirement_with_the_wrong_prefix_never_matches() {
    let wrong = "eks.amazonaws.com/instance-cpu";
    let mut lab = Lab::new(requiring(
        json!([{"key": wrong, "operator": "In", "values": ["2"]}]),
    ));
    lab.pending(&[(1000, 1000)]);
    assert_eq!(
        lab.why_unhelped(),
        format!(
            "default: no offering meets {wrong}=2: the prefix eks.amazonaws.com/ is wrong here, where the label is {CPU}"
        )
    );
}

#[test]
fn every_operator_narrows_the_offerings() {
    for (key, operator, values, expected) in [
        (
            TYPE,
            "In",
            json!(["r5a.large", "c5a.xlarge"]),
            Some("r5a.large"),
        ),
        (TYPE, "NotIn", json!(["c5a.large"]), Some("m5a.large")),
        (CPU, "Exists", json!([]), Some("c5a.large")),
        (CPU, "DoesNotExist", json!([]), None),
        (CPU, "Gt", json!(["2"]), Some("c5a.xlarge")),
        (CPU, "Gte", json!(["4"]), Some("c5a.xlarge")),
        (CPU, "Lt", json!(["2"]), None),
        (CPU, "Lte", json!(["2"]), Some("c5a.large")),
    ] {
        let mut lab = Lab::new(requiring(
            json!([{"key": key, "operator": operator, "values": values}]),
        ));
        lab.pending(&[(100, 100)]);
        assert_eq!(lab.launches(), Vec::from_iter(expected), "{key} {operator}");
    }
}

#[test]
fn a_pod_chooses_among_the_values_that_its_pool_allows() {
    let mut lab = Lab::new(requiring(
        json!([{"key": "team", "operator": "In", "values": ["red", "blue"]}]),
    ));
    let mut pod = sized("web", (100, 100), None);
    pod["spec"]["nodeSelector"] = json!({"team": "red", ZONE: "b"});
    lab.world.put::<Pod>(pod);
    let order = lab.plan_after(10).orders.remove(0);
    assert!(order.choices.iter().all(|choice| choice.zone == "b"));

    // The token alone tells a later leader which value that was.
    let mut node = lab.machine("new", "c5a.large");
    lab.inventory.machines[0].token = Some(order.origin.token(7));
    node["spec"]["taints"] = json!([{"key": names::UNREGISTERED_TAINT, "effect": "NoExecute"}]);
    lab.world.put::<Node>(node);
    let (_, Edit::Register(enrolment)) = lab.plan_after(10).edits.remove(0) else {
        panic!("the Node was not registered");
    };
    assert_eq!(enrolment.labels["team"], "red");
    assert_eq!(enrolment.labels[names::POOL_LABEL], "default");
}

#[test]
fn the_heaviest_pool_that_a_pod_tolerates_is_tried_first() {
    let mut lab = Lab::new(json!({}));
    let mut dear = requiring(json!([{"key": CPU, "operator": "Gt", "values": ["2"]}]));
    dear["weight"] = 10.into();
    lab.pool("dear", dear);
    let taints = json!([{"key": "special", "effect": "NoSchedule"}]);
    lab.pool(
        "tainted",
        json!({"weight": 20, "template": {"spec": {"taints": taints}}}),
    );
    lab.pending(&[(100, 100)]);
    assert_eq!(&*lab.plan_after(10).orders[0].origin.pool, "dear");
}

#[test]
fn pods_that_come_together_wait_for_a_lull_and_share_a_node() {
    let mut lab = Lab::new(json!({}));
    lab.pending(&[(1000, 100); 3]);
    assert!(lab.plan_after(0).orders.is_empty());
    assert_eq!(lab.launches(), ["c5a.xlarge"]);
}

#[test]
fn pods_that_avoid_each_other_get_a_zone_each() {
    let mut lab = Lab::new(json!({}));
    for name in ["one", "two", "three"] {
        let mut pod = sized(name, (100, 100), None);
        let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "web"}}});
        pod["spec"]["affinity"] =
            json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
        lab.world.put::<Pod>(pod);
    }
    let plan = lab.plan_after(10);
    let zones =
        |order: &super::Order| String::from_iter(order.choices.iter().map(|one| &*one.zone));
    assert_eq!(
        Vec::from_iter(plan.orders.iter().map(zones)),
        ["aaaa", "bbbb"]
    );
    assert_eq!(plan.unhelped[0].0.len(), 1);
}

#[test]
fn machines_that_never_joined_count_toward_the_limit_and_so_do_fallbacks() {
    let mut lab = Lab::new(json!({"limits": {"cpu": 6}}));
    lab.machine("lost", "c5a.xlarge");
    lab.pending(&[(3900, 100), (1500, 100), (1500, 100)]);
    let plan = lab.plan_after(10);
    let [order] = &plan.orders[..] else {
        panic!("{:?}", plan.orders);
    };
    assert_eq!(
        (order.count, order.choices.len(), order.largest.cpu_millis()),
        (1, 6, 2000)
    );
    assert_eq!(
        plan.unhelped[0].1,
        "default: another node would exceed its limit on cpu"
    );
}

#[test]
fn a_node_that_is_smaller_than_predicted_sends_the_pod_to_a_larger_type() {
    let mut lab = Lab::new(json!({}));
    lab.pending(&[(100, 3100)]);
    let mut node = lab.machine("small", "c5a.large");
    assert!(lab.launches().is_empty());
    node["status"]["allocatable"]["memory"] = "2950Mi".into();
    lab.world.put::<Node>(node);
    assert_eq!(lab.launches(), ["m5a.large"]);
}

#[test]
fn consolidation_waits_for_quiet_and_keeps_to_the_budget() {
    let budgets = json!([{"nodes": "50%"}, {"nodes": "0", "reasons": ["Drifted"]}]);
    let mut lab = Lab::new(json!({"disruption": {"consolidateAfter": "5m", "budgets": budgets}}));
    for name in ["n0", "n1", "n2", "n3"] {
        lab.node(name, "c5a.large", &[]);
    }
    lab.node("n4", "c5a.large", &[(100, 100)]);
    assert!(lab.removals().is_empty());
    lab.plan_after(260);
    Pod::remove(&mut lab.world.cluster, "default/n4-0");
    assert!(lab.plan_after(10).unneeded.is_empty());
    assert_eq!(lab.plan_after(20).unneeded.len(), 4);
    assert_eq!(lab.removals(), ["n0", "n1", "n2"]);
}

#[test]
fn a_policy_or_an_annotation_keeps_a_node() {
    let blockers = |disruption: Value, annotated: &str| {
        let mut lab = Lab::new(json!({"disruption": disruption}));
        let mut node = lab.machine("n", "c5a.xlarge");
        let mut pod = sized("web", (100, 100), Some("n"));
        for (kind, object) in [("node", &mut node), ("pod", &mut pod)] {
            object["metadata"]["annotations"] =
                json!({names::DO_NOT_DISRUPT: (kind == annotated).to_string()});
        }
        lab.world.put::<Node>(node);
        lab.world.put::<Pod>(pod);
        let is_swapped = lab.launches() == ["c5a.large"];
        let mut found = lab
            .world
            .with(|situation| obstacles_to_removal(situation, "n"))
            .unwrap();
        found.retain(|blocker| !matches!(blocker, Blocker::NoRoom(_)));
        assert_eq!(is_swapped, found.is_empty());
        Vec::from_iter(found.iter().map(ToString::to_string)).concat()
    };
    assert_eq!(blockers(json!({}), ""), "");
    for (disruption, annotated, expected) in [
        (
            json!({}),
            "node",
            "it is annotated karpenter.sh/do-not-disrupt",
        ),
        (
            json!({}),
            "pod",
            "pod default/web is annotated karpenter.sh/do-not-disrupt",
        ),
        (
            json!({"consolidationPolicy": "WhenEmpty"}),
            "",
            "its NodePool consolidates only empty nodes",
        ),
        (
            json!({"consolidateAfter": "Never"}),
            "",
            "its NodePool has consolidateAfter: Never",
        ),
        (
            json!({"budgets": [{"nodes": "0"}]}),
            "",
            "its NodePool has a disruption budget of no nodes",
        ),
    ] {
        assert_eq!(blockers(disruption, annotated), expected);
    }
}

#[test]
fn a_bad_pool_names_its_field_and_spares_the_others() {
    for (spec, expected) in [
        (
            json!({"limits": {"cpu": "lots"}}),
            "spec.limits.cpu: \"lots\" is not a quantity",
        ),
        (json!({"weight": "high"}), "spec.weight: invalid type"),
        (json!({"replicas": 3}), "spec.replicas"),
        (
            json!({"disruption": {"consolidateAfter": "soon"}}),
            "spec.disruption.consolidateAfter",
        ),
        (
            json!({"disruption": {"budgets": [{"nodes": "-1"}]}}),
            "spec.disruption.budgets[0].nodes",
        ),
        (
            requiring(json!([{"key": CPU, "operator": "Gt", "values": ["x"]}])),
            "requirements[0]: Gt needs one whole number",
        ),
    ] {
        let mut lab = Lab::new(spec);
        lab.pending(&[(100, 100)]);
        let why = lab.why_unhelped();
        assert!(why.contains(expected), "{why}");
        lab.pool("sound", json!({}));
        assert_eq!(lab.launches(), ["c5a.large"]);
    }
}

#[test]
fn fields_that_nothing_acts_on_are_named() {
    let mut lab = Lab::new(json!({
        "template": {"spec": {
            "expireAfter": "720h", "terminationGracePeriod": "1h",
            "requirements": [{"key": TYPE, "operator": "Exists", "minValues": 2}, {"key": "team", "operator": "Exists"}],
        }},
        "disruption": {"budgets": [{"nodes": "1", "schedule": "@daily", "duration": "1h"}]},
        "novelty": 1,
    }));
    lab.plan_after(0);
    assert_eq!(
        lab.world.cloud.menu.unwrap().pool_variants[0].unheeded,
        [
            "spec.novelty",
            "spec.template.spec.terminationGracePeriod",
            "a pod's choice of a value for team, which is true",
        ]
    );
}
