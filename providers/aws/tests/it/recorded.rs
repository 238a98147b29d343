//! The provider against what real AWS has answered, and the mock's figures against the same.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Node;
use nodelab_mock_cloud::{Cloud, GroupSpec, MockCloud};
use nodelab_provider_api::{CloudProvider, ErrorKind, InstanceState, NodeInfo, Result};
use nodelab_testing::Recordings;
use serde_json::{Value, json};
use wiremock::{Mock, Request, ResponseTemplate, matchers::path_regex};

use crate::{
    lab::Lab,
    replies::{Aws, ec2, on, result},
    templates::{allocatable, capacity, label},
};

const GROUPS: &str = "DescribeAutoScalingGroups";
const MIB: i64 = 1 << 20;

/// EC2's names for what boto3 calls otherwise than by the same word with a capital.
const EC2_NAMES: [(&str, &str); 9] = [
    ("BlockDeviceMappings", "blockDeviceMappingSet"),
    ("Images", "imagesSet"),
    ("InstanceTypes", "instanceTypeSet"),
    ("Instances", "instancesSet"),
    ("LaunchTemplateVersions", "launchTemplateVersionSet"),
    ("NetworkInterfaces", "networkInterfaceSet"),
    ("Reservations", "reservationSet"),
    ("State", "instanceState"),
    ("Tags", "tagSet"),
];

/// The XML from which boto3 made this value.
fn xml(value: &Value, is_ec2: bool) -> String {
    let element = |name: &str, inner: &Value| format!("<{name}>{}</{name}>", xml(inner, is_ec2));
    let wire_name = |name: &str| match EC2_NAMES.iter().find(|(parsed, _)| *parsed == name) {
        _ if !is_ec2 => name.to_owned(),
        Some((_, sent)) => (*sent).to_owned(),
        None => name[..1].to_lowercase() + &name[1..],
    };
    match value {
        Value::Object(time) if time.contains_key("__class__") => {
            let [year, month, day, hour, minute] =
                ["year", "month", "day", "hour", "minute"].map(|part| time[part].as_u64().unwrap());
            format!("{year}-{month:02}-{day:02}T{hour:02}:{minute:02}:00Z")
        }
        Value::Object(fields) => fields
            .iter()
            .map(|(name, field)| element(&wire_name(name), field))
            .collect(),
        Value::Array(items) => items
            .iter()
            .map(|item| element(if is_ec2 { "item" } else { "member" }, item))
            .collect(),
        Value::String(text) => text.replace('&', "&amp;").replace('<', "&lt;"),
        other => other.to_string(),
    }
}

/// The objects under `key` in every recording of these calls.
pub(crate) fn all(recordings: &Recordings, calls: &[&str], key: &str) -> Vec<Value> {
    let objects = |name: String| {
        let reply = recordings.json(&name);
        match reply.get("data").unwrap_or(&reply)[key].clone() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            one => vec![one],
        }
    };
    recordings
        .names(calls)
        .into_iter()
        .flat_map(objects)
        .collect()
}

fn lines(recordings: &Recordings, name: &str, key: &str) -> BTreeMap<String, Value> {
    let parse = |line| serde_json::from_str::<Value>(line).unwrap();
    let text = recordings.text(name);
    text.lines()
        .map(parse)
        .map(|it| (it[key].as_str().unwrap().to_owned(), it))
        .collect()
}

fn figures(recordings: &Recordings, name: &str) -> BTreeMap<String, f64> {
    let text = recordings.text(name);
    let rows = text
        .lines()
        .skip(1)
        .map(|line| line.split_once(',').unwrap());
    rows.map(|(name, figure)| (name.to_owned(), figure.parse().unwrap()))
        .collect()
}

/// A group called `web`, with these fields besides.
fn web(more: Value) -> Value {
    let mut group = json!({
        "AutoScalingGroupName": "web", "MinSize": 0, "MaxSize": 20, "DesiredCapacity": 0,
        "AvailabilityZones": ["us-east-1a"], "LaunchTemplate": {"LaunchTemplateName": "nodes"},
    });
    group
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    group
}

/// An account with one group, every recorded instance type, and a Bottlerocket image under any id.
async fn account(mut group: Value) -> Aws {
    let aws = Aws::start().await;
    let mut tags = group["Tags"].as_array().cloned().unwrap_or_default();
    tags.push(json!({"Key": "ours"}));
    group["Tags"] = tags.into();
    answer(&aws, GROUPS, json!({"AutoScalingGroups": [group]})).await;
    let folder = Recordings::of("aws").unwrap();
    let types = std::sync::OnceLock::new();
    let describe_types = move |request: &Request| {
        let types = types.get_or_init(|| {
            lines(
                &folder,
                "ec2.DescribeInstanceTypes.trimmed.jsonl",
                "InstanceType",
            )
        });
        let body = String::from_utf8_lossy(&request.body);
        let asked = body.split(['&', '=']).filter_map(|word| types.get(word));
        ec2(&xml(&json!({"InstanceTypes": Vec::from_iter(asked)}), true))
    };
    on("DescribeInstanceTypes")
        .respond_with(describe_types)
        .mount(aws.server())
        .await;
    let disks = "<blockDeviceMapping><item><deviceName>/dev/xvdb</deviceName><ebs><volumeSize>20</volumeSize></ebs></item></blockDeviceMapping>";
    let image = format!(
        "<imagesSet><item><name>bottlerocket-aws-k8s-1.34</name><architecture>x86_64</architecture>{disks}</item></imagesSet>"
    );
    aws.answer("DescribeImages", ec2(&image)).await;
    aws.answer("DescribeAvailabilityZones", ec2("")).await;
    aws
}

async fn answer(aws: &Aws, action: &str, reply: Value) {
    aws.answer(action, result(action, &xml(&reply, false)))
        .await;
}

async fn answer_template(aws: &Aws, version: &Value) {
    let reply = ec2(&xml(&json!({"LaunchTemplateVersions": [version]}), true));
    aws.answer("DescribeLaunchTemplateVersions", reply).await;
}

async fn template_of(aws: &Aws) -> Result<NodeInfo> {
    aws.provider()
        .await
        .node_group("web")
        .await?
        .template()
        .await
}

async fn states_of(aws: &Aws) -> Vec<InstanceState> {
    let group = aws
        .provider()
        .await
        .node_groups()
        .await
        .unwrap()
        .groups
        .remove(0);
    group
        .instances()
        .await
        .unwrap()
        .into_iter()
        .map(|it| it.state)
        .collect()
}

#[tokio::test]
async fn every_recorded_group_is_read() {
    let Some(recordings) = Recordings::of("aws") else {
        return;
    };
    for recorded in all(
        &recordings,
        &[GROUPS, "describe-auto-scaling-groups"],
        "AutoScalingGroups",
    ) {
        let aws = account(recorded.clone()).await;
        answer(&aws, "DescribeWarmPool", json!({})).await;
        let name = recorded["AutoScalingGroupName"].as_str().unwrap();
        let group = aws.provider().await.node_group(name).await.unwrap();
        let sizes = [
            group.bounds().min,
            group.target_size().await.unwrap(),
            group.bounds().max,
        ];
        assert_eq!(
            json!(sizes),
            json!([
                recorded["MinSize"],
                recorded["DesiredCapacity"],
                recorded["MaxSize"]
            ]),
            "{name}"
        );
        let instances = group.instances().await.unwrap();
        let id = |it: &Value| {
            format!(
                "aws:///{}/{}",
                it["AvailabilityZone"].as_str().unwrap(),
                it["InstanceId"].as_str().unwrap()
            )
        };
        let mut expected = Vec::from_iter(
            recorded["Instances"]
                .as_array()
                .into_iter()
                .flatten()
                .map(id),
        );
        let mut found = Vec::from_iter(
            instances
                .iter()
                .filter_map(|it| Some(it.id.as_ref()?.to_string())),
        );
        expected.sort();
        found.sort();
        assert_eq!(found, expected, "{name}");
    }
}

#[tokio::test]
async fn a_recorded_launch_template_or_configuration_gives_its_type_or_an_error() {
    let Some(recordings) = Recordings::of("aws") else {
        return;
    };
    let versions = all(
        &recordings,
        &["LaunchTemplateVersions", "launch-template-versions"],
        "LaunchTemplateVersions",
    );
    let configurations = all(
        &recordings,
        &["LaunchConfigurations", "launch-configurations"],
        "LaunchConfigurations",
    );
    for recorded in versions.iter().chain(&configurations) {
        let mut group = web(json!({}));
        if let Some(name) = recorded.get("LaunchConfigurationName") {
            group.as_object_mut().unwrap().remove("LaunchTemplate");
            group["LaunchConfigurationName"] = name.clone();
        }
        let aws = account(group).await;
        answer_template(&aws, recorded).await;
        answer(
            &aws,
            "DescribeLaunchConfigurations",
            json!({"LaunchConfigurations": [recorded]}),
        )
        .await;
        let data = recorded.get("LaunchTemplateData").unwrap_or(recorded);
        let expected = data["InstanceType"]
            .as_str()
            .filter(|_| data["ImageId"].is_string());
        match template_of(&aws).await {
            Ok(template) => {
                assert_eq!(
                    label(&template.node, "node.kubernetes.io/instance-type"),
                    expected
                );
                assert!(allocatable(&template.node, "ephemeral-storage") > 0);
            }
            Err(error) => assert_eq!(
                (expected, error.kind()),
                (None, ErrorKind::Configuration),
                "{error}"
            ),
        }
    }
}

#[tokio::test]
async fn a_recorded_refusal_of_a_launch_template_is_a_fault_of_configuration() {
    let Some(recordings) = Recordings::of("aws") else {
        return;
    };
    let refusals = all(&recordings, &["LaunchTemplateVersions"], "Error");
    assert!(!refusals.is_empty());
    for refusal in refusals {
        let aws = account(web(json!({}))).await;
        let body = xml(&json!({"Response": {"Errors": {"Error": refusal}}}), false);
        aws.answer(
            "DescribeLaunchTemplateVersions",
            ResponseTemplate::new(400).set_body_string(body),
        )
        .await;
        let error = template_of(&aws).await.unwrap_err();
        assert_eq!(
            (error.kind(), error.code()),
            (ErrorKind::Configuration, refusal["Code"].as_str())
        );
    }
}

#[tokio::test]
async fn a_recorded_managed_group_gives_its_labels_and_disk() {
    let Some(recordings) = Recordings::of("aws") else {
        return;
    };
    for mut recorded in all(&recordings, &["/eks."], "nodegroup") {
        for time in ["createdAt", "modifiedAt"] {
            recorded[time] = 1.into();
        }
        let tags = json!([{"Key": "eks:cluster-name", "Value": "c"}, {"Key": "eks:nodegroup-name", "Value": "n"}]);
        let aws = account(web(json!({"Tags": tags}))).await;
        answer_template(
            &aws,
            &json!({"LaunchTemplateData": {"ImageId": "ami-1", "InstanceType": "t3.medium"}}),
        )
        .await;
        let reply = ResponseTemplate::new(200).set_body_json(json!({"nodegroup": recorded}));
        Mock::given(path_regex("/node-groups/n$"))
            .respond_with(reply)
            .mount(aws.server())
            .await;
        let node = template_of(&aws).await.unwrap().node;
        for (key, value) in recorded["labels"].as_object().into_iter().flatten() {
            assert_eq!(label(&node, key), value.as_str());
        }
        let disk = recorded["diskSize"].as_i64().unwrap_or(20) * 1024 * MIB;
        assert!(
            (disk * 9 / 10..disk).contains(&capacity(&node, "ephemeral-storage")),
            "{recorded}"
        );
    }
}

#[tokio::test]
async fn recorded_instances_and_activities_give_their_states() {
    let Some(recordings) = Recordings::of("aws") else {
        return;
    };
    let activities = all(
        &recordings,
        &["scaling-activities", "terminate-instance"],
        "Activities",
    );
    let members = all(
        &recordings,
        &["auto-scaling-instances"],
        "AutoScalingInstances",
    );
    let reservations = all(&recordings, &["ec2.DescribeInstances"], "Reservations");
    let launched = reservations
        .iter()
        .flat_map(|it| it["Instances"].as_array().unwrap());
    let as_member = |it: &Value| json!({"InstanceId": it["InstanceId"], "AvailabilityZone": "z", "LifecycleState": "InService"});
    for member in members.into_iter().chain(launched.map(as_member)) {
        let aws = account(web(json!({"DesiredCapacity": 2, "Instances": [member]}))).await;
        answer(
            &aws,
            "DescribeScalingActivities",
            json!({"Activities": activities}),
        )
        .await;
        aws.answer(
            "DescribeInstances",
            ec2(&xml(&json!({"Reservations": reservations}), true)),
        )
        .await;
        // The newest recorded launch failed for its Spot price.
        let states = states_of(&aws).await;
        assert!(
            matches!(&states[..], [InstanceState::Running, InstanceState::Failed(error)] if error.kind() == ErrorKind::Stockout),
            "{states:?}"
        );
    }
    let pool = recordings.json("aws-cli/autoscaling.describe-warm-pool.1.json");
    let aws = account(web(
        json!({"WarmPoolConfiguration": pool["WarmPoolConfiguration"], "WarmPoolSize": 2}),
    ))
    .await;
    answer(&aws, "DescribeWarmPool", pool).await;
    assert_eq!(
        states_of(&aws).await,
        [InstanceState::Standby, InstanceState::Standby]
    );
}

#[tokio::test]
async fn every_recorded_launch_failure_gets_its_kind() {
    let Some(recordings) = Recordings::of("aws") else {
        return;
    };
    let rows: Vec<[String; 3]> =
        serde_json::from_value(recordings.json("launch-failures.json")).unwrap();
    for [kind, status, message] in rows {
        let aws = account(web(json!({"DesiredCapacity": 1}))).await;
        let activity = json!({
            "ActivityId": "a", "StatusCode": status, "StatusMessage": message, "StartTime": "2100-01-01T00:00:00Z",
            "Description": format!("Launching a new EC2 instance.  Status Reason: {message}"),
        });
        answer(
            &aws,
            "DescribeScalingActivities",
            json!({"Activities": [activity]}),
        )
        .await;
        let found = match &states_of(&aws).await[..] {
            [InstanceState::Failed(error)] => error.kind().as_str(),
            other => panic!("{message}: {other:?}"),
        };
        assert_eq!(found, kind, "{message}");
    }
}

/// The template of each recorded type, on Bottlerocket.
async fn recorded_templates(types: &BTreeMap<String, Value>) -> BTreeMap<String, Node> {
    let overrides = Vec::from_iter(types.keys().map(|name| json!({"InstanceType": name})));
    let template = json!({"LaunchTemplateSpecification": {"LaunchTemplateName": "nodes"}, "Overrides": overrides});
    let aws = account(web(
        json!({"MixedInstancesPolicy": {"LaunchTemplate": template}}),
    ))
    .await;
    answer_template(&aws, &json!({"LaunchTemplateData": {"ImageId": "ami-1"}})).await;
    let kinds = template_of(&aws).await.unwrap().kinds.into_iter();
    kinds
        .map(|node| {
            (
                label(&node, "node.kubernetes.io/instance-type")
                    .unwrap()
                    .to_owned(),
                node,
            )
        })
        .collect()
}

#[tokio::test]
async fn no_template_has_more_memory_than_its_measured_node_and_few_have_much_less() {
    let Some(recordings) = Recordings::of("aws") else {
        return;
    };
    let types = lines(
        &recordings,
        "ec2.DescribeInstanceTypes.trimmed.jsonl",
        "InstanceType",
    );
    let templates = recorded_templates(&types).await;
    let mut compared = 0;
    let mut far_below = Vec::new();
    for (name, overhead) in figures(&recordings, "measured-memory-overhead.csv") {
        let Some(template) = templates.get(&name) else {
            continue;
        };
        let real =
            (types[&name]["MemoryInfo"]["SizeInMiB"].as_i64().unwrap() - overhead as i64) * MIB;
        let lacking = real - capacity(template, "memory");
        assert!(lacking >= 0, "{name} has {} MiB too much", -lacking / MIB);
        // The kubelet reserves as much on the real Node as on the template.
        let usable = allocatable(template, "memory");
        far_below.extend((usable * 100 < (usable + lacking) * 95).then_some(name));
        compared += 1;
    }
    println!(
        "{} of {compared} are more than 5% below: {far_below:?}",
        far_below.len()
    );
    assert!(
        compared > 400 && far_below.len() * 20 <= compared,
        "{far_below:?}"
    );

    for (name, network) in lines(&recordings, "eks-ami-instance-info.jsonl", "instanceType") {
        let Some(template) = templates.get(&name) else {
            continue;
        };
        let [interfaces, addresses] = ["defaultMaxENIs", "ipv4AddressesPerInterface"]
            .map(|key| network[key].as_i64().unwrap());
        let predicted = allocatable(template, "pods");
        let real = interfaces * (addresses - 1) + 2;
        // For a few types the image's table counts the interfaces of a second network card too.
        let has_second_card = types[&name]["NetworkInfo"]["NetworkCards"][1].is_object();
        assert!(
            predicted == real || (has_second_card && predicted < real),
            "{name}: {predicted} of {real}"
        );
    }
}

#[tokio::test]
async fn the_mock_describes_every_type_as_ec2_does_and_at_its_price() {
    let Some(recordings) = Recordings::of("aws") else {
        return;
    };
    let types = lines(
        &recordings,
        "ec2.DescribeInstanceTypes.trimmed.jsonl",
        "InstanceType",
    );
    let prices = figures(&recordings, "on-demand-prices-us-east-1.csv");
    let measured = figures(&recordings, "measured-memory-overhead.csv");
    let templates = recorded_templates(&types).await;
    let group = |name: &String| {
        let spec =
            json!({"name": name, "machine": name, "max": 1, "aws": {"image": "bottlerocket"}});
        serde_json::from_value::<GroupSpec>(spec).unwrap()
    };
    let names = Vec::from_iter(types.keys().filter(|name| !name.starts_with("mac")));
    let mut above = Vec::new();
    let mut far_below = 0;
    for some in names.chunks(100) {
        let mock = some
            .iter()
            .fold(MockCloud::builder(Cloud::Aws), |mock, name| {
                mock.group(group(name))
            });
        let lab = Lab::on(mock.start().unwrap()).await;
        for truth in lab.mock.state().groups {
            let name = &truth.name;
            let template = lab
                .provider
                .node_group(name)
                .await
                .unwrap()
                .template()
                .await
                .unwrap()
                .node;
            assert_eq!(template.status, templates[name].status, "{name}");
            let node = lab.mock.model_nodes(name).remove(0);
            let [predicted, real] = [&template, &node].map(|node| allocatable(node, "memory"));
            above.extend((predicted > real).then(|| format!("{name}: {predicted} of {real}")));
            far_below += usize::from(predicted * 100 < real * 95);
            if let Some(price) = prices.get(name) {
                assert!(
                    (truth.price.unwrap() - price).abs() < 1e-5,
                    "{name} costs {price}"
                );
            }
            if let Some(overhead) = measured.get(name) {
                let real =
                    types[name]["MemoryInfo"]["SizeInMiB"].as_i64().unwrap() - *overhead as i64;
                assert_eq!(capacity(&node, "memory") / MIB, real, "{name}");
            }
        }
    }
    println!(
        "{far_below} of {} are more than 5% below the mock's Node",
        names.len()
    );
    assert!(
        above.is_empty() && far_below * 10 <= names.len(),
        "{above:?}"
    );
}
