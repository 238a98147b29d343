//! What the ledger tells of a write on each cloud: its parameters, and the settings that it changed.

use axum::{
    body::{Body, to_bytes},
    http::Request,
};
use nodelab_cluster::Cluster;
use nodelab_mock_cloud::{
    CatalogueSpec, Cloud, GroupSpec, Heartbeats, MockCloud,
    clouds::azure,
    ledger::{Cause, Event},
};
use serde_json::json;
use tower::ServiceExt;

const SECRET: &str = "p1anted";

fn start(cloud: Cloud) -> MockCloud {
    let group = GroupSpec::new("lab").size(2);
    MockCloud::builder(cloud).group(group).start().unwrap()
}

/// What a write that succeeds leaves in the ledger, with `#` for any hash.
async fn told(mock: &MockCloud, method: &str, path: &str, body: impl ToString) -> Vec<String> {
    let first = mock.ledger().len() as u64;
    let media = match mock.cloud() {
        Cloud::Aws => "application/x-www-form-urlencoded",
        Cloud::ClusterApi if method == "PATCH" => "application/merge-patch+json",
        _ => "application/json",
    };
    let request = (Request::builder().method(method).uri(path))
        .header("content-type", media)
        .header("authorization", "Bearer nodelab")
        .body(Body::from(body.to_string()));
    let reply = mock.router().oneshot(request.unwrap()).await.unwrap();
    let status = reply.status();
    let said = to_bytes(reply.into_body(), usize::MAX).await.unwrap();
    assert!(status.is_success(), "{method} {path}: {said:?}");

    let entries = mock.ledger_since(first);
    assert!(!json!(entries).to_string().contains(SECRET));
    let shown = |value: Option<String>| match value {
        Some(hash) if hash.starts_with('#') => "#".to_owned(),
        value => value.unwrap_or("unset".into()),
    };
    let mut lines = Vec::new();
    for entry in entries {
        match entry.event {
            Event::Request { parameters, .. } => {
                lines.extend((parameters.iter()).map(|(name, value)| format!("{name}={value}")));
            }
            Event::Setting { name, from, to, .. } => {
                lines.push(format!("{name}: {} to {}", shown(from), shown(to)));
            }
            _ => {}
        }
    }
    lines
}

fn first_instance(mock: &MockCloud) -> String {
    mock.with_world(|world| world.fleet.instances().next().unwrap().name().to_owned())
}

fn in_scale_set(rest: &str) -> String {
    format!(
        "/subscriptions/{}/resourceGroups/{}/providers/Microsoft.Compute/virtualMachineScaleSets/lab{rest}?api-version=2024-11-01",
        azure::SUBSCRIPTION,
        azure::RESOURCE_GROUP
    )
}

#[tokio::test(start_paused = true)]
async fn on_aws() {
    let mock = start(Cloud::Aws);
    let id = first_instance(&mock);
    let tag = "Tags.member.1";
    for (action, lines) in [
        ("SetDesiredCapacity&DesiredCapacity=3", &["size=3"][..]),
        (
            "UpdateAutoScalingGroup&MaxSize=20&NewInstancesProtectedFromScaleIn=true",
            &[
                "max=20",
                "protected=true",
                "max: 10 to 20",
                "protects-new-instances: unset to true",
            ],
        ),
        ("UpdateAutoScalingGroup&MaxSize=20", &["max=20"]),
        (
            "SuspendProcesses&ScalingProcesses.member.1=AZRebalance",
            &[
                "processes=AZRebalance",
                "suspended AZRebalance: unset to true",
            ],
        ),
        ("ResumeProcesses", &["suspended AZRebalance: true to unset"]),
        (
            &format!("CreateOrUpdateTags&{tag}.ResourceId=lab&{tag}.Key=a&{tag}.Value={SECRET}"),
            &["tags=a", "tag a: unset to #"],
        ),
        (
            &format!(
                "TerminateInstanceInAutoScalingGroup&InstanceId={id}&ShouldDecrementDesiredCapacity=true"
            ),
            &["decrement=true", format!("instances={id}").as_str()],
        ),
        (
            "DeleteAutoScalingGroup&ForceDelete=true",
            &["exists: true to unset"],
        ),
    ] {
        let body = format!("Version=2011-01-01&AutoScalingGroupName=lab&Action={action}");
        assert_eq!(told(&mock, "POST", "/", body).await, lines, "{action}");
    }
}

#[tokio::test(start_paused = true)]
async fn on_aws_without_groups() {
    let builder = MockCloud::builder(Cloud::Aws).catalogue(CatalogueSpec::default());
    let mock = builder.start().unwrap();
    let config = "LaunchTemplateConfigs.1";
    let capacity = "TargetCapacitySpecification";
    let body = format!(
        "Version=2016-11-15&Action=CreateFleet&Type=instant\
         &{config}.LaunchTemplateSpecification.LaunchTemplateName=nodelab\
         &{config}.LaunchTemplateSpecification.Version=1&{config}.Overrides.1.InstanceType=m5.large\
         &{capacity}.TotalTargetCapacity=2&{capacity}.DefaultTargetCapacityType=spot\
         &TagSpecification.1.ResourceType=instance\
         &TagSpecification.1.Tag.1.Key=a&TagSpecification.1.Tag.1.Value={SECRET}"
    );
    assert_eq!(
        told(&mock, "POST", "/", body).await,
        ["capacityType=spot", "count=2", "tags=a", "types=m5.large"]
    );
    let id = first_instance(&mock);
    let body = format!("Version=2016-11-15&Action=TerminateInstances&InstanceId.1={id}");
    let lines = told(&mock, "POST", "/", body).await;
    assert_eq!(lines, [format!("instances={id}")]);
}

#[tokio::test(start_paused = true)]
async fn on_azure() {
    let mock = start(Cloud::Azure);
    let at = in_scale_set;
    let resize = json!({"sku": {"capacity": 3}});
    assert_eq!(told(&mock, "PATCH", &at(""), resize).await, ["size=3"]);
    let delete = json!({"instanceIds": ["0", "1"]});
    let lines = told(&mock, "POST", &at("/delete"), delete).await;
    assert_eq!(lines, ["instances=0,1"]);
    let tags = json!({"a": SECRET, "cluster-autoscaler-name": "nodelab", "max": "20", "min": "0"});
    assert_eq!(
        told(&mock, "PATCH", &at(""), json!({"tags": tags})).await,
        [
            "tags=a,cluster-autoscaler-name,max,min",
            "max: 10 to 20",
            "tag a: unset to #",
            "tag cluster-autoscaler-enabled: true to unset",
            "tag max: 10 to 20",
            "tag nodelab-hourly-price: # to unset",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn an_instances_protection_is_a_setting_of_its_group() {
    for cloud in [Cloud::Aws, Cloud::Azure] {
        let mock = start(cloud);
        let id = first_instance(&mock);
        for protected in [false, true, true, false] {
            if cloud == Cloud::Aws {
                let body = format!(
                    "Version=2011-01-01&Action=SetInstanceProtection&AutoScalingGroupName=lab\
                     &InstanceIds.member.1={id}&ProtectedFromScaleIn={protected}"
                );
                told(&mock, "POST", "/", body).await;
            } else {
                let policy = json!({"protectFromScaleIn": protected});
                let body = json!({"properties": {"protectionPolicy": policy}});
                let path = in_scale_set(&format!("/virtualMachines/{id}"));
                told(&mock, "PUT", &path, body).await;
            }
        }
        let changes = (mock.ledger().into_iter()).filter_map(|entry| match entry.event {
            Event::Setting {
                group,
                name,
                from,
                to,
                cause: Cause::Request { .. },
                ..
            } => Some(format!("{group}, {name}: {from:?} to {to:?}")),
            _ => None,
        });
        let node = mock.with_world(|world| {
            let first = world.fleet.instances().next().unwrap();
            first.identity.node_name.clone()
        });
        assert_eq!(
            Vec::from_iter(changes),
            [
                format!(r#"lab, protected {node}: None to Some("true")"#),
                format!(r#"lab, protected {node}: Some("true") to None"#),
            ],
            "{cloud:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn on_gce() {
    let mock = start(Cloud::Gce);
    let zone = mock.state().groups.remove(0).instances.remove(0).zone;
    let project = "/compute/v1/projects/nodelab";
    let at = |rest: &str| format!("{project}/zones/{zone}/instanceGroupManagers/lab/{rest}");
    let lines = told(&mock, "POST", &at("resize?size=3"), "").await;
    assert_eq!(lines, ["size=3"]);
    let name = first_instance(&mock);
    let delete = json!({"instances": [format!("zones/{zone}/instances/{name}")]});
    let lines = told(&mock, "POST", &at("deleteInstances"), delete).await;
    assert_eq!(lines, [format!("instances={name}")]);

    let metadata = json!({"items": [{"key": "user-data", "value": SECRET}]});
    let properties = json!({"machineType": "e2-standard-4", "metadata": metadata});
    let template = json!({"name": "next", "properties": properties});
    let templates = format!("{project}/global/instanceTemplates");
    let lines = told(&mock, "POST", &templates, template).await;
    assert_eq!(lines, ["types=e2-standard-4"]);
    let change = json!({"instanceTemplate": "global/instanceTemplates/next"});
    let lines = told(&mock, "POST", &at("setInstanceTemplate"), change).await;
    for line in [
        "template=next",
        "max: 10 to 1000",
        "tag cluster-name: # to unset",
        "tag user-data: unset to #",
        "template: unset to next",
    ] {
        assert!(lines.iter().any(|own| own == line), "{line}: {lines:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn on_cluster_api() {
    const MAX: &str = "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size";
    const PAUSED: &str = "cluster.x-k8s.io/paused";
    let mock = start(Cloud::ClusterApi);
    let cluster = Cluster::embedded();
    let _agent = mock.join(cluster.client(), Heartbeats::Off).await.unwrap();
    let path = "/apis/cluster.x-k8s.io/v1beta2/namespaces/default/machinedeployments/lab";
    // What its owner changes in the world reaches the object, and is no request's doing.
    mock.update_group("lab", |spec| spec.max = 15).unwrap();
    let resize = json!({"spec": {"replicas": 3}});
    assert_eq!(told(&mock, "PATCH", path, resize).await, ["size=3"]);

    let change = json!({"metadata": {"annotations": {"a": SECRET, MAX: "20", PAUSED: ""}}});
    assert_eq!(
        told(&mock, "PATCH", path, change).await,
        [
            format!("tags=a,{MAX},{PAUSED}").as_str(),
            "max: 15 to 20",
            "paused: unset to true",
            "tag a: unset to #",
        ]
    );
    let change = json!({"spec": {"template": {"spec": {"version": "v1.99.0"}}}});
    let lines = told(&mock, "PATCH", path, change).await;
    assert_eq!(lines, ["template: # to #"]);
    let lines = told(&mock, "DELETE", path, "{}").await;
    assert_eq!(lines, ["exists: true to unset"]);
}
