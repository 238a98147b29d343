//! Each kind of group.

use nodelab_mock_cloud::{Fault, FaultKind, GroupSpec, Machine, Phase};
use nodelab_provider_api::{
    CloudProvider, ErrorKind,
    InstanceState::{Creating, Deleting, Failed, Running, Standby, Stopped},
    Removed,
    k8s_openapi::api::core::v1::Node,
};
use nodelab_quantity::Quantity;
use serde_json::json;

use crate::lab::{Lab, builder, spec, wait};
use crate::templates::label;

pub(crate) fn launch_variants() -> Vec<GroupSpec> {
    let options = [
        json!({}),
        json!({"launchFrom": "latest-version"}),
        json!({"launchFrom": "default-version"}),
        json!({"launchFrom": "configuration", "diskGib": 80}),
        json!({"instanceTypes": ["m5a.large", "m6i.large"]}),
        json!({"attributeBased": true}),
        json!({"managed": true}),
    ];
    options
        .into_iter()
        .map(|options| spec(0, options))
        .collect()
}

fn allocatable(node: &Node, resource: &str) -> i64 {
    let amounts = node.status.as_ref().unwrap().allocatable.as_ref().unwrap();
    amounts
        .get(resource)
        .map_or(0, |amount| amount.0.parse::<Quantity>().unwrap().millis())
}

async fn assert_true_template(lab: &Lab, name: &str) {
    let info = lab
        .provider
        .node_group(name)
        .await
        .unwrap()
        .template()
        .await
        .unwrap();
    let mut real = lab.mock.model_nodes(name).remove(0);
    let machine = |node: &Node| label(node, "node.kubernetes.io/instance-type").map(str::to_owned);
    let own_kind = info
        .kinds
        .into_iter()
        .find(|kind| machine(kind) == machine(&real));
    let mut template = own_kind.unwrap_or(info.node);
    for node in [&mut template, &mut real] {
        node.metadata
            .labels
            .as_mut()
            .unwrap()
            .remove("kubernetes.io/hostname");
        let taints = node
            .spec
            .get_or_insert_default()
            .taints
            .get_or_insert_default();
        taints.sort_by(|a, b| a.key.cmp(&b.key));
    }
    assert_eq!(
        (&template.metadata.labels, &template.spec),
        (&real.metadata.labels, &real.spec),
        "{name}"
    );
    for resource in ["cpu", "pods", "nvidia.com/gpu", "example.com/dongle"] {
        assert_eq!(
            allocatable(&template, resource),
            allocatable(&real, resource),
            "{resource} of {name}"
        );
    }
    for resource in ["memory", "ephemeral-storage"] {
        let promised = allocatable(&template, resource);
        let real = allocatable(&real, resource);
        assert!(
            // On the smallest machines the margin for the kernel is more than a twentieth.
            ((real / 100 * 95).min(real - (128 << 20) * 1000)..=real).contains(&promised),
            "{resource} of {name}: {promised} for {real}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn every_way_of_launching_has_a_true_template_and_grows_and_shrinks() {
    for spec in launch_variants() {
        let mut spec = (spec
            .label("team", "a")
            .taint("bare", "", "NoExecute")
            .taint("team", "a", "NoSchedule"))
        .tag("k8s.io/cluster-autoscaler/node-template/label/raw", "yes")
        .tag(
            "k8s.io/cluster-autoscaler/node-template/taint/raw",
            "yes:PreferNoSchedule",
        )
        .tag(
            "k8s.io/cluster-autoscaler/node-template/resources/example.com/dongle",
            "3",
        )
        .tag("note", "<a href=\"x\">&amp;</a>");
        spec.spot = true;
        let lab = Lab::new([spec]).await;
        assert_true_template(&lab, "lab").await;

        lab.group().await.increase(2).await.unwrap();
        wait(10).await;
        let instances = lab.group().await.instances().await.unwrap();
        let names: Vec<_> = instances
            .iter()
            .map(|instance| instance.node_name.as_deref().unwrap())
            .collect();
        assert_eq!(
            names,
            ["ip-10-0-0-4.ec2.internal", "ip-10-0-0-5.ec2.internal"]
        );
        let kept = lab.id(0);
        let deleted = lab.group().await.delete(&[lab.id(1)]).await.unwrap();
        wait(10).await;
        assert_eq!(deleted[0].outcome, Ok(Removed::Now));
        assert_eq!(
            (lab.truth().target, lab.states().await, lab.id(0)),
            (1, vec![Running], kept)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn templates_are_true_from_the_smallest_machines_to_the_largest() {
    let types = [
        "t3.nano",
        "t3a.small",
        "m7a.medium",
        "c5a.large",
        "m5a.4xlarge",
        "r5a.24xlarge",
        "c5.9xlarge",
        "m8g.metal-48xl",
        "g4dn.xlarge",
        "p5.48xlarge",
    ];
    let group = |machine: &str, managed| {
        let mut spec = GroupSpec::new(format!("{}-{managed}", machine.replace('.', "-")))
            .machine(Machine::named(machine));
        spec.aws.managed = managed;
        spec
    };
    let lab = Lab::new(
        types
            .iter()
            .flat_map(|machine| [group(machine, false), group(machine, true)]),
    )
    .await;
    for group in lab.mock.state().groups {
        assert_true_template(&lab, &group.name).await;
    }
    let pods = |name| allocatable(&lab.mock.model_nodes(name)[0], "pods") / 1000;
    let capped = [
        "m5a-4xlarge-false",
        "m5a-4xlarge-true",
        "r5a-24xlarge-false",
        "r5a-24xlarge-true",
    ];
    assert_eq!(capped.map(pods), [234, 110, 737, 250]);
}

#[tokio::test(start_paused = true)]
async fn a_mix_of_sizes_promises_the_least_of_each_resource() {
    let lab = Lab::new([spec(
        0,
        json!({"instanceTypes": ["c5.xlarge", "t3.medium"]}),
    )])
    .await;
    let node = lab.group().await.template().await.unwrap().node;
    assert_eq!(
        (allocatable(&node, "cpu"), allocatable(&node, "pods")),
        (1930, 17_000)
    );
    assert!(allocatable(&node, "memory") / 1000 < 4 << 30);
}

#[tokio::test(start_paused = true)]
async fn a_new_version_shows_at_once_if_numbered_and_in_time_if_an_alias() {
    for (from, seconds) in [
        ("template", 0),
        ("configuration", 0),
        ("latest-version", 601),
        ("default-version", 601),
    ] {
        let lab = Lab::new([spec(0, json!({"launchFrom": from}))]).await;
        assert_true_template(&lab, "lab").await;
        lab.mock
            .update_group("lab", |spec| spec.machine = Machine::named("c5.2xlarge"))
            .unwrap();
        wait(seconds).await;
        lab.provider.refresh().await.unwrap();
        assert_true_template(&lab, "lab").await;
    }
}

#[tokio::test(start_paused = true)]
async fn warm_and_standby_instances_are_members_but_no_capacity() {
    let mut spec = spec(1, json!({"standby": 1}));
    spec.warm_pool = 1;
    let lab = Lab::new([spec]).await;
    assert_eq!(lab.states().await, [Running, Standby, Standby]);
    for deletion in lab
        .group()
        .await
        .delete(&[lab.id(1), lab.id(2)])
        .await
        .unwrap()
    {
        assert_eq!(deletion.outcome.unwrap_err().kind(), ErrorKind::Refused);
    }
    lab.group().await.increase(1).await.unwrap();
    wait(10).await;
    assert_eq!(
        (lab.states().await, lab.truth().instances.len()),
        (vec![Running, Running, Standby], 3)
    );
}

#[tokio::test(start_paused = true)]
async fn instances_that_hooks_hold_are_coming_or_going_and_are_counted_once() {
    let lab = Lab::new([spec(
        2,
        json!({"launchHook": "300s", "terminateHook": "300s", "decrementsTwice": true}),
    )])
    .await;
    lab.group().await.increase(1).await.unwrap();
    lab.fault(Fault::new(FaultKind::LostReply).count(1));
    for expected in [Removed::Now, Removed::Already] {
        assert_eq!(
            lab.group().await.delete(&[lab.id(0)]).await.unwrap()[0].outcome,
            Ok(expected)
        );
    }
    wait(200).await;
    assert_eq!(
        (lab.truth().target, lab.states().await),
        (2, vec![Deleting, Running, Creating])
    );
    assert_eq!(
        lab.group()
            .await
            .decrease_target(1)
            .await
            .unwrap_err()
            .kind(),
        ErrorKind::Refused
    );
    wait(200).await;
    assert_eq!(lab.states().await, [Running, Running]);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_may_not_launch_says_so() {
    let lab = Lab::new([spec(1, json!({"suspended": ["Launch"]}))]).await;
    assert_eq!(
        lab.group().await.increase(1).await.unwrap_err().kind(),
        ErrorKind::Configuration
    );
    assert_eq!(lab.truth().target, 1);
    lab.owner_calls("SetDesiredCapacity", "DesiredCapacity=2")
        .await;
    wait(100).await;
    assert!(
        matches!(&lab.states().await[..], [Running, Failed(error)] if error.kind() == ErrorKind::Configuration)
    );
    lab.owner_calls("ResumeProcesses", "").await;
    wait(10).await;
    assert_eq!(lab.states().await, [Running, Running]);
}

#[tokio::test(start_paused = true)]
async fn a_stopped_instance_stays_stopped_while_repair_is_suspended() {
    let lab = Lab::new([spec(2, json!({"suspended": ["ReplaceUnhealthy"]}))]).await;
    assert_eq!(lab.states().await, [Running, Running]);
    lab.fault(Fault::new(FaultKind::Stop));
    wait(600).await;
    assert_eq!(lab.states().await, [Running, Stopped]);
    lab.owner_calls("ResumeProcesses", "").await;
    assert_eq!(lab.truth().instances[1].state, Phase::Terminating);
}

#[tokio::test(start_paused = true)]
async fn zones_are_evened_out_unless_that_is_suspended() {
    for (suspended, originals) in [(json!(["AZRebalance"]), 4), (json!([]), 3)] {
        let mut spec = spec(6, json!({"suspended": suspended}));
        spec.zones = vec!["a".into(), "b".into()];
        let lab = Lab::new([spec]).await;
        lab.fault(Fault::new(FaultKind::Rebalance));
        lab.group()
            .await
            .delete(&[lab.id(0), lab.id(2)])
            .await
            .unwrap();
        wait(600).await;
        assert_eq!((lab.truth().target, lab.truth().originals), (4, originals));
    }
}

#[tokio::test(start_paused = true)]
async fn a_refresh_costs_pages_and_asks_for_each_name_once() {
    let lab =
        Lab::new((0..150).map(|number| GroupSpec::new(format!("group-{number}")).size(3))).await;
    let pages = ["autoscaling:DescribeAutoScalingGroups"; 2];
    assert_eq!(lab.provider.node_groups().await.unwrap().groups.len(), 150);
    lab.provider.refresh().await.unwrap();
    assert_eq!(
        lab.operations(),
        [&pages[..], &["ec2:DescribeInstances"; 3], &pages].concat()
    );
}

#[tokio::test(start_paused = true)]
async fn a_named_group_takes_the_given_bounds_and_a_missing_one_is_broken_alone() {
    let lab = Lab::new([spec(2, json!({})), GroupSpec::new("unnamed")]).await;
    let named = builder()
        .group("2:3:lab".parse().unwrap())
        .group("0:1:gone".parse().unwrap());
    let found = named
        .transport(lab.mock.router())
        .build()
        .await
        .unwrap()
        .node_groups()
        .await
        .unwrap();
    assert_eq!(
        (found.groups.len(), found.groups[0].bounds().to_string()),
        (1, "2..3".into())
    );
    assert_eq!(
        (found.broken[0].id.as_str(), found.broken[0].error.kind()),
        ("gone", ErrorKind::NotFound)
    );
}

#[tokio::test]
async fn settings_that_make_no_sense_are_refused() {
    let good = || builder().discovery("asg:tag=a");
    for (builder, cause) in [
        (builder(), "no groups are selected"),
        (
            builder().discovery("mig:namePrefix=a"),
            "must begin with asg:tag=",
        ),
        (builder().discovery("asg:tag=a,,b"), "a key is empty"),
        (good().region("us-east-1.example.com/"), "not an AWS region"),
        (good().endpoint("127.0.0.1:4566"), "http or https URL"),
        (
            good().endpoint("http://me:very-secret@127.0.0.1"),
            "no user",
        ),
    ] {
        let shown = format!("{builder:?} {}", builder.clone().build().await.unwrap_err());
        assert!(
            shown.contains(cause) && !shown.contains("secret"),
            "{shown}"
        );
    }
}
