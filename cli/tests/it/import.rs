//! `nodelab import`, and the guide that starts with it.

use nodelab_conformance::Cloud;
use serde_json::{Value, json};

use crate::common::{Folder, RunningMock, finish, nodelab};

const SECRET: &str = "planted-secret";

/// Imports saved listings, and checks that the result loads and holds no secret.
fn imported(listings: &[Value]) -> (Value, String) {
    let folder = Folder::new();
    let files: Vec<_> = listings
        .iter()
        .enumerate()
        .map(|(i, listing)| folder.write(&format!("{i}.json"), listing.to_string()))
        .collect();
    let mut command = crate::common::command();
    let ended = finish(
        command
            .args(["import", "--json", "--output", &folder.path("world.yaml")])
            .args(&files),
    )
    .exits(0);
    let file = folder.read("world.yaml");
    assert!(!format!("{file}{ended:?}").contains(SECRET));
    let world = nodelab_conformance::Scenario::parse("world.yaml", &file).unwrap();
    let cloud = *Cloud::ALL
        .iter()
        .find(|cloud| world.runs_on(**cloud))
        .unwrap();
    drop(world.world(cloud, Default::default()).unwrap());
    (ended.json(), ended.stderr)
}

#[track_caller]
fn assert_has(group: &Value, wanted: &Value) {
    for (key, value) in wanted.as_object().unwrap() {
        assert_eq!(&group[key], value, "{key} of {group}");
    }
}

fn usual() -> Value {
    let taint = json!({"key": "dedicated", "value": "batch", "effect": "NoSchedule"});
    json!({"name": "batch", "min": 1, "max": 9, "size": 3, "labels": {"example.com/disk_class": "fast"}, "taints": [taint]})
}

#[test]
fn aws_groups_take_their_type_from_the_template_version_in_use() {
    let tag = |key: &str, value: &str| json!({"Key": format!("k8s.io/cluster-autoscaler/node-template/{key}"), "Value": value});
    let group = json!({
        "AutoScalingGroupName": "batch", "MinSize": 1, "MaxSize": 9, "DesiredCapacity": 3, "AvailabilityZones": ["us-east-1b"],
        "LaunchTemplate": {"LaunchTemplateId": "lt-1", "Version": "$Latest"},
        "Tags": [tag("label/example.com/disk_class", "fast"), tag("taint/dedicated", "batch:NoSchedule"), {"Key": "password", "Value": SECRET}],
    });
    let version = |number: u32, type_: &str| {
        let data = json!({"InstanceType": type_, "UserData": SECRET, "InstanceMarketOptions": {"MarketType": "spot"}});
        json!({"LaunchTemplateId": "lt-1", "VersionNumber": number, "DefaultVersion": number == 1, "LaunchTemplateData": data})
    };
    let groups = json!({"AutoScalingGroups": [group]});
    let (world, said) = imported(&[
        groups.clone(),
        json!({"LaunchTemplateVersions": [version(2, "c5.xlarge"), version(1, "m5.large")]}),
    ]);
    assert_has(&world["groups"][0], &usual());
    assert_has(
        &world["groups"][0],
        &json!({"machine": "c5.xlarge", "spot": true, "zones": ["us-east-1b"]}),
    );
    assert_eq!(said, "");
    assert!(
        imported(&[groups])
            .1
            .contains("batch: its machine type is not given")
    );
}

fn aws_group(name: &str, tags: &[(&str, &str)]) -> Value {
    let tags = Vec::from_iter(
        tags.iter()
            .map(|(key, value)| json!({"Key": key, "Value": value})),
    );
    json!({"AutoScalingGroupName": name, "MinSize": 0, "MaxSize": 9, "DesiredCapacity": 1, "Tags": tags})
}

#[test]
fn an_eks_node_group_goes_with_its_own_cluster() {
    let group = |cluster| {
        aws_group(
            cluster,
            &[
                ("eks:nodegroup-name", "workers"),
                ("eks:cluster-name", cluster),
            ],
        )
    };
    let described = |cluster| json!({"nodegroup": {"nodegroupName": "workers", "clusterName": cluster, "labels": {"env": cluster}, "instanceTypes": ["c5.xlarge"]}});
    let (world, said) = imported(&[
        json!([group("prod"), group("test")]),
        described("prod"),
        described("test"),
    ]);
    assert_eq!(world["groups"][1]["labels"]["env"], "test");
    assert_eq!(world["groups"][1]["machine"], "c5.xlarge");
    assert!(
        said.contains("test: it is tagged for the cluster test"),
        "{said}"
    );
}

#[test]
fn what_an_aws_group_says_is_kept_or_named() {
    let hint = |key| format!("k8s.io/cluster-autoscaler/node-template/{key}");
    let keys = [
        "label/kubernetes.io/role",
        "label/topology.example.com/rack",
        "label/kubernetes.io/os",
        "taint/gpu",
    ]
    .map(hint);
    let mut group = aws_group("mixed", &keys.each_ref().map(|key| (key.as_str(), "x")));
    group["SuspendedProcesses"] = json!([{"ProcessName": "AZRebalance"}]);
    group["NewInstancesProtectedFromScaleIn"] = true.into();
    group["MixedInstancesPolicy"] = json!({
        "LaunchTemplate": {"Overrides": [{"InstanceType": "c5.xlarge", "WeightedCapacity": "4"}]},
        "InstancesDistribution": {"OnDemandPercentageAboveBaseCapacity": 20},
    });
    let (world, said) = imported(&[json!({"AutoScalingGroups": [group], "NextToken": "more"})]);
    let labels = json!({"kubernetes.io/role": "x", "topology.example.com/rack": "x"});
    let aws = json!({"protected": true, "suspended": ["AZRebalance"]});
    assert_has(
        &world["groups"][0],
        &json!({"labels": labels, "spot": true, "aws": aws}),
    );
    for words in [
        "runs x",
        "taint gpu=x",
        "weights",
        "20% on-demand",
        "NextToken",
    ] {
        assert!(said.contains(words), "{words}: {said}");
    }
}

#[test]
fn a_group_that_is_left_out_takes_nothing_along() {
    let group = |name, memory| {
        let hint = |key| format!("capacity.cluster-autoscaler.kubernetes.io/{key}");
        let annotations = json!({hint("cpu"): "6", hint("memory"): memory, hint("labels"): "kubernetes.io/arch=arm64"});
        json!({"kind": "MachineDeployment", "metadata": {"name": name, "annotations": annotations}})
    };
    let (world, said) = imported(&[json!([group("tiny", "1Mi"), group("fine", "24Gi")])]);
    assert!(said.contains("tiny: left out"), "{said}");
    assert_has(
        &world["machines"][0],
        &json!({"memory": "24Gi", "arch": "arm64"}),
    );

    let set = |name, sku| json!({"type": "Microsoft.Compute/virtualMachineScaleSets", "name": name, "sku": sku, "orchestrationMode": "Flexible"});
    let (world, said) = imported(&[json!([
        set("loose", Value::Null),
        set("sized", json!({"capacity": 2}))
    ])]);
    assert!(said.contains("loose: left out"), "{said}");
    assert_eq!(world["groups"][0]["name"], "sized");
}

#[test]
fn azure_tags_are_unescaped() {
    let tags = json!({
        "min": "1", "max": "9", "password": SECRET,
        "k8s.io_cluster-autoscaler_node-template_label_example.com_disk~2class": "fast",
        "k8s.io_cluster-autoscaler_node-template_taint_dedicated": "batch:NoSchedule",
    });
    let (world, _) = imported(&[json!([{
        "type": "Microsoft.Compute/virtualMachineScaleSets", "name": "batch", "location": "elsewhere", "zones": ["2"], "tags": tags,
        "sku": {"name": "Standard_D4s_v5", "capacity": 3}, "virtualMachineProfile": {"osProfile": {"customData": SECRET}},
    }])]);
    assert_has(&world["groups"][0], &usual());
    assert_eq!(world["groups"][0]["machine"], "Standard_D4s_v5");
}

#[test]
fn numbers_and_booleans_without_quotes_are_not_dropped() {
    let folder = Folder::new();
    let listing = "- type: Microsoft.Compute/virtualMachineScaleSets
  name: 2024
  sku: {name: Standard_D4s_v5, capacity: 3.0}
  tags:
    max: 9
    k8s.io_cluster-autoscaler_node-template_label_fast: true
    k8s.io_cluster-autoscaler_node-template_label_version: 1.10";
    let file = folder.write("sets.yaml", listing);
    let world = nodelab(&["import", "--json", &file]).exits(0).json();
    let labels = json!({"fast": "true", "version": "1.10"});
    let expected = json!({"name": "2024", "size": 3, "max": 9, "labels": labels});
    assert_has(&world["groups"][0], &expected);
}

#[test]
fn gce_labels_come_out_of_kube_env_and_its_keys_do_not() {
    let kube_env = format!(
        "KUBELET_KEY: {SECRET}\nAUTOSCALER_ENV_VARS: arch=amd64;node_labels=example.com/disk_class=fast;node_taints=dedicated=batch:NoSchedule\n"
    );
    let group = json!({
        "kind": "compute#instanceGroupManager", "name": "batch", "targetSize": 3, "zone": "projects/p/zones/us-central1-a",
        "instanceTemplate": "projects/p/global/instanceTemplates/t", "autoscaler": {"autoscalingPolicy": {"minNumReplicas": 1, "maxNumReplicas": 9}},
    });
    let properties = json!({"machineType": "n2-standard-4", "metadata": {"items": [{"key": "kube-env", "value": kube_env}]}});
    let (world, _) = imported(&[
        json!([group]),
        json!([{"kind": "compute#instanceTemplate", "name": "t", "properties": properties}]),
    ]);
    assert_has(&world["groups"][0], &usual());
    assert_eq!(world["groups"][0]["machine"], "n2-standard-4");
}

#[test]
fn cluster_api_capacity_annotations_define_a_machine() {
    let hints = [
        ("cpu", "6"),
        ("memory", "24Gi"),
        ("labels", "example.com/disk_class=fast"),
        ("taints", "dedicated=batch:NoSchedule"),
    ];
    let bounds = [("min", "1"), ("max", "9")].map(|(end, size)| {
        (
            format!("cluster.x-k8s.io/cluster-api-autoscaler-node-group-{end}-size"),
            size.into(),
        )
    });
    let hints = hints.map(|(key, value)| {
        (
            format!("capacity.cluster-autoscaler.kubernetes.io/{key}"),
            value.into(),
        )
    });
    let annotations: serde_json::Map<_, _> = hints.into_iter().chain(bounds).collect();
    let group = json!({"kind": "MachineDeployment", "metadata": {"name": "batch", "annotations": annotations}, "spec": {"replicas": 3}});
    let (world, _) = imported(&[
        json!({"kind": "List", "items": [group, {"kind": "Secret", "data": {"value": SECRET}}]}),
    ]);
    assert_has(&world["groups"][0], &usual());
    assert_has(
        &world["machines"][0],
        &json!({"cpu": 6, "memory": "24Gi", "name": world["groups"][0]["machine"]}),
    );
}

#[test]
fn a_live_provider_gives_back_the_world_that_it_serves() {
    let mut group = usual();
    group["machine"] = json!({"cpu": 4, "memory": "16Gi"});
    group["spot"] = true.into();
    for cloud in Cloud::ALL {
        let mock = RunningMock::start(
            cloud.as_str(),
            &json!({"version": 1, "groups": [group]}).to_string(),
        );
        let found = &mock.nodelab(&["import", "--json"]).exits(0).json()["groups"][0];
        assert_has(
            found,
            &json!({"name": "batch", "min": 1, "max": 9, "size": 3, "spot": true, "taints": group["taints"]}),
        );
        assert_eq!(found["labels"]["example.com/disk_class"], "fast", "{cloud}");
    }
}

#[test]
fn the_wrong_file_is_named_and_nothing_is_overwritten() {
    let folder = Folder::new();
    assert!(
        nodelab(&["import", &folder.write("a.json", "{\"Reservations\": []}")])
            .exits(2)
            .stderr
            .contains("a.json: there are no groups")
    );
    let partial = folder.write(
        "b.json",
        "{\"AutoScalingGroups\": [{\"AutoScalingGroupName\": \"x\"}]}",
    );
    assert!(
        nodelab(&["import", &partial])
            .exits(2)
            .stderr
            .contains("the group \"x\" has no MinSize")
    );
    let groups = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/guide/groups.json");
    let world = folder.write("world.yaml", "mine");
    let said = nodelab(&["import", groups, "--output", &world])
        .exits(2)
        .stderr;
    assert!(said.contains("import never overwrites"), "{said}");
    assert_eq!(folder.read("world.yaml"), "mine");
}

#[test]
fn an_eks_group_keeps_its_disk_its_system_its_capacity_type_and_all_its_types() {
    let group = aws_group("win", &[("eks:nodegroup-name", "win")]);
    let described = json!({"nodegroup": {
        "nodegroupName": "win", "instanceTypes": ["m5.xlarge", "m6i.xlarge", "x9.future"], "capacityType": "SPOT",
        "amiType": "WINDOWS_CORE_2022_x86_64", "diskSize": 80,
    }});
    let (world, said) = imported(&[json!([group]), described]);
    let aws = json!({"instanceTypes": ["m6i.xlarge"], "image": "windows", "diskGib": 80});
    assert_has(
        &world["groups"][0],
        &json!({"machine": "m5.xlarge", "spot": true, "aws": aws}),
    );
    assert_eq!(
        world["groups"][0]["labels"]["eks.amazonaws.com/capacityType"],
        "SPOT"
    );
    assert!(
        said.contains("left out x9.future") && world["notes"].to_string().contains("x9.future"),
        "{said}"
    );
}

#[test]
fn an_aks_pool_keeps_its_spot_taint_its_disk_its_pod_limit_and_its_system() {
    let set = json!({
        "type": "Microsoft.Compute/virtualMachineScaleSets", "name": "akswin", "location": "westeurope",
        "sku": {"name": "Standard_D4s_v5", "capacity": 1}, "tags": {"aks-managed-poolName": "win"},
        "virtualMachineProfile": {"priority": "Low", "storageProfile": {"osDisk": {"diskSizeGB": 256, "osType": "Windows"}}},
    });
    let pool = json!({
        "type": "Microsoft.ContainerService/managedClusters/agentPools", "name": "win", "minCount": 1, "maxCount": 7,
        "maxPods": 50, "nodeLabels": {"team": "blue"}, "nodeTaints": ["team=blue:NoSchedule"],
    });
    let (world, said) = imported(&[json!([set]), json!([pool])]);
    let taint = |key, value| json!({"key": key, "value": value, "effect": "NoSchedule"});
    assert_has(
        &world["groups"][0],
        &json!({
            "spot": true, "min": 1, "max": 7, "azure": {"maxPods": 50, "windows": true, "osDiskGb": 256},
            "taints": [taint("kubernetes.azure.com/scalesetpriority", "spot"), taint("team", "blue")],
        }),
    );
    assert_eq!(
        (world["region"].as_str(), said.as_str()),
        (Some("westeurope"), "")
    );
}

#[test]
fn gkes_list_of_node_pools_is_enough_for_a_world() {
    let url = "https://www.googleapis.com/compute/v1/projects/p/zones/europe-west4-b/instanceGroupManagers/gke-prod-batch-1a2b3c4d-grp";
    let (world, _) = imported(&[json!([{
        "name": "batch", "initialNodeCount": 2, "instanceGroupUrls": [url], "maxPodsConstraint": {"maxPodsPerNode": "32"},
        "autoscaling": {"enabled": true, "maxNodeCount": 8},
        "config": {"machineType": "n2-standard-4", "diskSizeGb": 50, "spot": true, "metadata": {"key": SECRET}, "taints": [{"key": "batch", "effect": "NO_EXECUTE"}]},
    }])]);
    assert_has(
        &world["groups"][0],
        &json!({
            "machine": "n2-standard-4", "min": 0, "max": 8, "size": 2, "spot": true, "zones": ["europe-west4-b"],
            "taints": [{"key": "batch", "effect": "NoExecute"}],
            "gce": {"diskSizeGb": 50, "maxPods": 32, "baseInstanceName": "gke-prod-batch-1a2b3c4d"},
        }),
    );
}

#[test]
fn a_machine_pool_has_its_type_and_the_taints_of_its_bootstrap() {
    let named =
        |kind: &str, spec: Value| json!({"kind": kind, "metadata": {"name": "pool"}, "spec": spec});
    let reference = |kind: &str| json!({"kind": kind, "name": "pool"});
    let machine = json!({"infrastructureRef": reference("AWSMachinePool"), "bootstrap": {"configRef": reference("KubeadmConfig")}});
    let registration =
        json!({"taints": usual()["taints"], "kubeletExtraArgs": {"node-labels": "a=b"}});
    let (world, _) = imported(&[json!([
        named(
            "MachinePool",
            json!({"replicas": 2, "template": {"spec": machine}})
        ),
        named(
            "AWSMachinePool",
            json!({"awsLaunchTemplate": {"instanceType": "c5.xlarge"}})
        ),
        named(
            "KubeadmConfig",
            json!({"files": [{"content": SECRET}], "joinConfiguration": {"nodeRegistration": registration}})
        ),
    ])]);
    assert_has(
        &world["groups"][0],
        &json!({"machine": "c5.xlarge", "taints": usual()["taints"], "labels": {"a": "b"}, "clusterapi": {"kind": "MachinePool"}}),
    );
}

#[test]
fn an_unknown_type_has_the_size_of_its_nodes_and_an_unknown_file_is_named() {
    let mut group = aws_group("new", &[]);
    group["Instances"] = json!([{"InstanceId": "i-1", "InstanceType": "x9.future"}]);
    let size = json!({"cpu": "48", "memory": "190Gi", "pods": "234"});
    let node = json!({
        "apiVersion": "v1", "kind": "Node", "spec": {"providerID": "aws:///us-east-1a/i-1"}, "status": {"capacity": size, "allocatable": size},
        "metadata": {"name": "one", "labels": {"node.kubernetes.io/instance-type": "x9.future", "kubernetes.io/arch": "arm64"}},
    });
    let (world, said) = imported(&[json!([group]), node, json!({"Reservations": []})]);
    assert_has(
        &world["machines"][0],
        &json!({"name": "x9.future", "cpu": 48, "memory": "190Gi", "arch": "arm64"}),
    );
    assert_has(
        &world["groups"][0],
        &json!({"machine": "x9.future", "allocatable": size}),
    );
    assert!(said.contains("2.json: left out"), "{said}");
}
