//! Independent code on each side of the wire: boto3 against the mock, the provider against moto.

use std::{path::Path, process::Stdio};

use nodelab_aws::Fleet;
use nodelab_mock_cloud::{CatalogueSpec, Cloud, GroupSpec, InstanceSpec, MachineType, MockCloud};
use nodelab_provider_api::{
    CapacityType, Catalogue, CloudProvider, InstanceState, LaunchRequest, OfferingId, Removed,
};
use nodelab_testing::{Recordings, fields_lacking};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
};

use crate::lab::{DISCOVERY, builder};

fn python(script: &str) -> Option<Command> {
    let interpreter = nodelab_testing::outside_program("NODELAB_PYTHON")?;
    let script = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/python")
        .join(script);
    let mut command = Command::new(interpreter);
    command
        .arg("-B")
        .arg(script)
        .kill_on_drop(true)
        .env_clear()
        .envs([
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
        ]);
    Some(command)
}

/// Runs a script against a URL, and returns what it printed.
async fn succeed(script: &mut Command, url: impl AsRef<std::ffi::OsStr>) -> Vec<u8> {
    let output = script.arg(url).output().await.unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{said}");
    output.stdout
}

#[tokio::test]
async fn boto3_works_the_mock() {
    let Some(mut command) = python("drive_mock.py") else {
        return;
    };
    let groups = (0..60).map(|number| GroupSpec::new(format!("group-{number:02}")).size(1));
    let mock = groups
        .fold(MockCloud::builder(Cloud::Aws), |mock, group| {
            mock.group(group)
        })
        .start()
        .unwrap();
    let server = mock.listen("127.0.0.1:0".parse().unwrap()).await.unwrap();
    succeed(&mut command, server.url()).await;

    // The groups that it made and left behind have the Nodes that their set-up calls for.
    let provider = builder()
        .discovery(DISCOVERY)
        .endpoint(server.url())
        .build()
        .await
        .unwrap();
    for (name, machine) in [
        ("made", "c5a.xlarge"),
        ("by-attributes", "r5a.large"),
        ("managed", "m5a.large"),
    ] {
        let template = provider
            .node_group(name)
            .await
            .unwrap()
            .template()
            .await
            .unwrap();
        for node in [template.node, mock.model_nodes(name).remove(0)] {
            let labels = node.metadata.labels.unwrap();
            assert_eq!(
                (
                    labels["node.kubernetes.io/instance-type"].as_str(),
                    labels["team"].as_str()
                ),
                (machine, "blue")
            );
        }
    }
}

#[tokio::test]
async fn boto3_launches_fleets() {
    let Some(mut command) = python("drive_fleet.py") else {
        return;
    };
    let types = MachineType::tokyo();
    let names = types.iter().map(|machine| machine.name.as_str());
    let catalogue = CatalogueSpec::default()
        .machines(names.chain(["m6g.large"]))
        .zones(["a", "b"])
        .instance(InstanceSpec::new("default", "c5a.large").foreign());
    let world = MockCloud::builder(Cloud::Aws).catalogue(catalogue);
    let world = types
        .into_iter()
        .fold(world, nodelab_mock_cloud::Builder::machine_type);
    let server = world
        .start()
        .unwrap()
        .listen("127.0.0.1:0".parse().unwrap())
        .await
        .unwrap();
    succeed(&mut command, server.url()).await;
}

#[tokio::test]
async fn the_provider_works_moto() {
    let Some(mut command) = python("serve_moto.py") else {
        return;
    };
    let mut moto = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(moto.stdout.take().unwrap()).lines();
    let url = lines.next_line().await.unwrap().expect("moto's address");
    let provider = builder()
        .discovery("asg:tag=cluster=ours")
        .catalogue(
            Fleet::new("ours", "nodes")
                .template_version("1")
                .price("c5a.large", 0.077),
        )
        .endpoint(url)
        .build()
        .await
        .unwrap();

    let found = provider.node_groups().await.unwrap();
    assert!(found.broken.is_empty(), "{:?}", found.broken);
    let mut templates = Vec::new();
    for group in &found.groups {
        let node = group.template().await.unwrap().node;
        let labels = node.metadata.labels.unwrap();
        let amounts = node.status.unwrap().allocatable.unwrap();
        let amount = |name| amounts.get(name).map_or("0", |amount| &amount.0);
        templates.push(format!(
            "{} {} {} {} {} {}",
            group.id(),
            labels["kubernetes.io/arch"],
            labels["team"],
            amount("cpu"),
            amount("pods"),
            amount("nvidia.com/gpu")
        ));
    }
    let expected = [
        "configured amd64 blue 1930m 17 0",
        "managed amd64 green 15890m 110 0",
        "mixed arm64 blue 1930m 29 0",
        "templated amd64 blue 95690m 737 8",
    ];
    assert_eq!(templates, expected);

    let group = provider.node_group("templated").await.unwrap();
    group.increase(2).await.unwrap();
    provider.refresh().await.unwrap();
    let before = group.instances().await.unwrap();
    assert_eq!(before.len(), 3);
    for instance in &before {
        let expected = format!(
            "ip-{}.ec2.internal",
            instance.addresses[0].to_string().replace('.', "-")
        );
        assert_eq!(
            (&instance.state, &instance.node_name),
            (&InstanceState::Running, &Some(expected))
        );
    }
    let ids: Vec<_> = before
        .iter()
        .map(|instance| instance.id.clone().unwrap())
        .collect();
    assert_eq!(
        group.delete(&ids[..1]).await.unwrap()[0].outcome,
        Ok(Removed::Now)
    );
    group.replace(&ids[1]).await.unwrap();
    provider.refresh().await.unwrap();
    let after = group.instances().await.unwrap();
    let kept: Vec<_> = ids
        .iter()
        .map(|id| {
            after
                .iter()
                .any(|instance| instance.id.as_ref() == Some(id))
        })
        .collect();
    assert_eq!(
        (group.target_size().await, after.len(), kept),
        (Ok(2), 2, vec![false, false, true])
    );

    launches_from_moto(&*provider.catalogue().unwrap()).await;
}

/// Moto has no Price List, and ignores client tokens.
async fn launches_from_moto(catalogue: &dyn Catalogue) {
    let wanted = OfferingId::new("c5a.large", "us-east-1a", CapacityType::OnDemand);
    let offerings = catalogue.offerings().await.unwrap();
    let offering = offerings.iter().find(|one| one.id == wanted).unwrap();
    let amounts = offering.template.node.status.clone().unwrap().allocatable;
    assert_eq!(amounts.unwrap()["pods"].0, "29");
    assert_eq!(offerings[0].id.capacity_type, CapacityType::Spot);

    let request = LaunchRequest::new("token", "web", [wanted.clone()]).with_count(2);
    let launch = catalogue.launch(&request).await.unwrap();
    let listed = catalogue.machines().await.unwrap();
    assert_eq!((launch.machines.len(), listed.len()), (2, 2));
    for machine in &listed {
        assert_eq!(
            (&machine.offering, &*machine.pool, machine.token.as_deref()),
            (&wanted, "web", Some("token"))
        );
        assert!(machine.instance.node_name.is_some());
    }
    let ended = catalogue
        .terminate(&[listed[0].instance.id.clone().unwrap()])
        .await;
    assert_eq!(ended.unwrap()[0].outcome, Ok(Removed::Now));
    assert_eq!(catalogue.machines().await.unwrap(), listed[1..]);
}

#[tokio::test]
async fn boto3_makes_the_calls_of_a_node_class() {
    let Some(mut command) = python("drive_node_class.py") else {
        return;
    };
    let catalogue = CatalogueSpec::default()
        .machines(["m5a.large", "m6g.large", "g4dn.xlarge"])
        .zones(["a", "b"]);
    let mock = MockCloud::builder(Cloud::Aws).catalogue(catalogue);
    let mock = mock.start().unwrap();
    let class = serde_json::json!({
        "amiSelectorTerms": [{"ssmParameter": "/prod/image"}],
        "subnetSelectorTerms": [{"tags": {"Name": "prod-*"}}, {"id": "subnet-own"}],
        "securityGroupSelectorTerms": [{"name": "prod-nodes"}, {"tags": {"karpenter.sh/discovery": "nodelab"}}],
    });
    for _ in 0..2 {
        mock.with_world(|world| world.furnish_for(&class));
    }
    let address = "127.0.0.1:0".parse().unwrap();
    let server = mock.listen(address).await.unwrap();
    succeed(&mut command, server.url()).await;
}

#[tokio::test]
async fn boto3_sets_up_a_network_and_upgrades_nodes() {
    let Some(mut command) = python("drive_upgrades.py") else {
        return;
    };
    let mut timers = nodelab_mock_cloud::Timers::default();
    timers.boot = std::time::Duration::from_millis(300);
    let mock = MockCloud::builder(Cloud::Aws)
        .timers(timers)
        .start()
        .unwrap();
    let server = mock.listen("127.0.0.1:0".parse().unwrap()).await.unwrap();
    succeed(&mut command, server.url()).await;
}

#[tokio::test]
async fn the_mock_answers_with_the_fields_that_aws_usually_has() {
    let (Some(mut command), Some(recordings)) = (python("describe_all.py"), Recordings::of("aws"))
    else {
        return;
    };
    let mock = MockCloud::builder(Cloud::Aws).start().unwrap();
    let server = mock.listen("127.0.0.1:0".parse().unwrap()).await.unwrap();
    let printed = succeed(&mut command, server.url()).await;
    let ours: serde_json::Value = serde_json::from_slice(&printed).unwrap();
    // The mock's instances have no public address, key pair or load balancer.
    let unmodelled = ["PublicIp", "Association", "KeyName"];
    let mut lacking = Vec::new();
    for (calls, key) in [
        (
            &["DescribeAutoScalingGroups", "describe-auto-scaling-groups"][..],
            "AutoScalingGroups",
        ),
        (&["describe-auto-scaling-instances"], "AutoScalingInstances"),
        (&["describe-scaling-activities"], "Activities"),
        (
            &["LaunchConfigurations", "launch-configurations"],
            "LaunchConfigurations",
        ),
        (
            &["LaunchTemplateVersions", "launch-template-versions"],
            "LaunchTemplateVersions",
        ),
        (&["ec2.DescribeInstances"], "Reservations"),
        (&["/eks."], "nodegroup"),
    ] {
        let fields = fields_lacking(&ours[key], &crate::recorded::all(&recordings, calls, key));
        lacking.extend(fields.iter().map(|field| format!("{key}.{field}")));
    }
    // The recordings write a time as an object.
    lacking.retain(|path| {
        !path.contains("Time.")
            && !path.contains("At.")
            && !unmodelled.iter().any(|it| path.contains(it))
    });
    assert_eq!(lacking, [""; 0]);
}
