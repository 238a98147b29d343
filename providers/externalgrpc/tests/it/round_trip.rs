//! Our client against our server, with the extensions and without.

use std::time::Duration;

use nodelab_provider_api::{
    Applied, CloudProvider, Condition, Error, ErrorKind, Instance, InstanceId, InstanceState,
    Removed,
};

use crate::{
    cloud::{Cloud, machine, template},
    served::Served,
};

fn id(name: &str) -> InstanceId {
    machine(name).into()
}

#[tokio::test]
async fn with_extensions_the_client_reads_exactly_what_the_provider_does() {
    let cloud = Cloud::default().with_group("zone/web", 1, 9, 0);
    let stockout = Error::new(ErrorKind::Stockout, "none left").with_code("ZONE_EMPTY");
    cloud.edit("zone/web", |group| {
        group.name = "web".into();
        group.target = 5;
        group.instances = vec![
            Instance::new("mem://A", InstanceState::Running)
                .with_cloud_name("a")
                .with_node_name("a.internal")
                .with_address([10, 0, 0, 1].into()),
            Instance::new("mem://b", InstanceState::Stopped),
            Instance::new("mem://c", InstanceState::Standby),
            Instance::new("mem://d", InstanceState::Deleting),
            Instance::new("mem://e", InstanceState::Creating),
        ];
        group.launch_failure = Some(stockout);
        group.options.max_node_startup_time = Some(Duration::from_secs(7));
        group.options.ignore_daemonsets_utilization = Some(false);
        group.capabilities.force_delete = true;
        group.hourly_price = Some(0.25);
    });
    let direct = cloud.provider().node_group("web").await.unwrap();
    let served = Served::cloud(&cloud).await;
    let client = served.client(true).await;
    let remote = client.node_group("web").await.unwrap();

    assert_eq!(client.gpu_label(), Some("example.com/gpu"));
    assert_eq!(
        (remote.id(), remote.bounds()),
        ("zone/web", direct.bounds())
    );
    assert_eq!(remote.capabilities(), direct.capabilities());
    assert_eq!(remote.options(), direct.options());
    assert_eq!(remote.target_size().await, Ok(5));
    assert_eq!(remote.instances().await, direct.instances().await);
    assert_eq!(remote.template().await, Ok(template()));
    assert_eq!(remote.hourly_price().await, Ok(0.25));
}

#[tokio::test]
async fn the_standard_protocol_carries_templates_options_prices_and_failures() {
    let cloud = Cloud::default().with_group("web", 0, 5, 1);
    let failure = Error::new(ErrorKind::AddressesExhausted, "subnet full").with_code("NoIp");
    let options = cloud.edit("web", |group| {
        group.target = 2;
        group.launch_failure = Some(failure.clone());
        group.options.scale_down_unneeded_time = Some(Duration::from_secs(600));
        group.options.scale_down_utilization_threshold = Some(0.5);
        group.hourly_price = Some(0.25);
        group.options.clone()
    });
    let served = Served::cloud(&cloud).await;
    let group = served.client(false).await.node_group("web").await.unwrap();

    assert_eq!(group.options(), options);
    assert_eq!(group.hourly_price().await, Ok(0.25));
    assert_eq!(
        group.instances().await.unwrap()[1].state,
        InstanceState::Failed(failure)
    );
    let mut node = group.template().await.unwrap().node;
    let conditions = node.status.as_mut().unwrap().conditions.take().unwrap();
    assert_eq!(
        (&*conditions[0].type_, &*conditions[0].status),
        ("Ready", "True")
    );
    assert_eq!(node, template().node);
}

#[tokio::test]
async fn writes_keep_the_laws_either_way() {
    for extended in [true, false] {
        let cloud = Cloud::default()
            .with_group("web", 1, 6, 3)
            .with_group("db", 0, 1, 1);
        let served = Served::cloud(&cloud).await;
        let client = served.client(extended).await;
        let group = client
            .node_group_for_instance(&id("WEB-0"))
            .await
            .unwrap()
            .unwrap();
        assert!(
            client
                .node_group_for_instance(&id("other"))
                .await
                .unwrap()
                .is_none()
        );

        group.increase(2).await.unwrap();
        assert_eq!(group.target_size().await, Ok(5));
        assert_eq!(
            group.instances().await.unwrap()[4].state,
            InstanceState::Requested
        );
        for (count, kind) in [
            (2, ErrorKind::OutOfBounds),
            (u32::MAX, ErrorKind::OutOfBounds),
            (0, ErrorKind::Refused),
        ] {
            assert_eq!(group.increase(count).await.unwrap_err().kind(), kind);
        }
        assert_eq!(group.decrease_target(4).await, Ok(2));
        assert_eq!(
            group.decrease_target(1).await.unwrap_err().kind(),
            ErrorKind::Refused
        );
        assert_eq!(cloud.size("web"), (3, 3));

        group.delete(&[id("web-0")]).await.unwrap();
        let batch = ["web-0", "db-0", "web-1", "web-2"].map(id);
        let outcomes: Vec<_> = (group.delete(&batch).await.unwrap().into_iter())
            .map(|deletion| deletion.outcome.map_err(|error| error.kind()))
            .collect();
        let expected = [
            Ok(Removed::Already),
            Err(ErrorKind::NotFound),
            Ok(Removed::Now),
            Err(ErrorKind::OutOfBounds),
        ];
        assert_eq!(outcomes, expected, "extended: {extended}");
        assert_eq!(group.target_size().await, Ok(1));

        group.replace(&id("web-2")).await.unwrap();
        assert_eq!((cloud.size("web"), cloud.size("db")), ((1, 0), (1, 1)));
    }
}

#[tokio::test]
async fn atomic_increase_forced_delete_and_undone_increases_pass_through() {
    let cloud = Cloud::default().with_group("web", 1, 6, 1);
    cloud.edit("web", |group| {
        group.capabilities.atomic_increase = true;
        group.capabilities.force_delete = true;
    });
    let served = Served::cloud(&cloud).await;
    let client = served.client(true).await;
    let group = client.node_group("web").await.unwrap();

    group.force_delete(&[id("web-0")]).await.unwrap();
    assert_eq!(cloud.size("web"), (0, 0));
    group.increase_atomically(3).await.unwrap();
    assert_eq!(cloud.world().calls.last(), Some(&"increase atomically"));

    let undone = Error::new(ErrorKind::Quota, "rolled back");
    cloud.edit("web", |group| {
        (group.target, group.write_failure) = (0, Some(undone.clone()))
    });
    client.refresh().await.unwrap();
    assert_eq!(group.increase_failure().await, Ok(Some(undone)));
}

#[tokio::test]
async fn an_error_arrives_whole() {
    for extended in [true, false] {
        let cloud = Cloud::default().with_group("web", 0, 6, 0);
        let served = Served::cloud(&cloud).await;
        let group = served
            .client(extended)
            .await
            .node_group("web")
            .await
            .unwrap();
        for applied in [Applied::No, Applied::Unknown] {
            let error = Error::new(ErrorKind::Quota, "zu groß")
                .with_code("VcpuLimitExceeded")
                .with_retry_after(Duration::from_secs(3))
                .with_applied(applied);
            cloud.world().write_error = Some(error.clone());
            assert_eq!(group.increase(1).await, Err(error));
        }
    }
}

#[tokio::test]
async fn an_outage_is_an_error_and_a_broken_group_is_reported_alone() {
    let cloud = Cloud::default()
        .with_group("a", 0, 3, 1)
        .with_group("b", 0, 3, 2);
    let denied = Error::new(ErrorKind::PermissionDenied, "no");
    cloud.world().outage = Some(denied.clone());
    let served = Served::cloud(&cloud).await;
    let client = served.client(true).await;
    assert_eq!(client.node_groups().await.unwrap_err(), denied);

    cloud.world().outage = None;
    let a = client.node_group("a").await.unwrap();
    let b = client.node_group("b").await.unwrap();
    cloud.world().broken.insert("a".into(), denied.clone());
    client.refresh().await.unwrap();
    let found = client.node_groups().await.unwrap();
    assert_eq!((found.groups.len(), &*found.broken[0].id), (1, "a"));
    assert_eq!(a.target_size().await, Err(denied.clone()));

    cloud.world().outage = Some(denied.clone());
    assert_eq!(client.refresh().await, Err(denied));
    assert_eq!(b.target_size().await, Ok(2));

    cloud.world().outage = None;
    cloud.world().broken.clear();
    cloud.world().groups.remove("b");
    client.refresh().await.unwrap();
    assert_eq!(a.target_size().await, Ok(1));
    assert_eq!(
        b.target_size().await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
}

#[tokio::test]
async fn the_server_asks_a_writes_condition_of_the_client() {
    for extended in [true, false] {
        let cloud = Cloud::default().with_group("web", 0, 5, 1);
        let served = Served::cloud(&cloud).await;
        let client = served.client(extended).await;
        let group = client.node_group("web").await.unwrap();
        let below_two = || {
            let group = group.clone();
            Condition::new(move || {
                let group = group.clone();
                async move {
                    match group.target_size().await {
                        Ok(..2) => Ok(()),
                        size => Err(format!("the size is {size:?}")),
                    }
                }
            })
        };
        assert_eq!(below_two().during(group.increase(1)).await, Ok(()));
        let error = below_two().during(group.increase(1)).await.unwrap_err();
        assert!(Condition::was_unmet(&error), "{error}");
        assert_eq!(cloud.edit("web", |group| group.target), 2);
    }
}

#[tokio::test]
async fn the_extensions_tell_whether_a_group_is_at_rest() {
    let cloud = Cloud::default().with_group("web", 0, 5, 1);
    let served = Served::cloud(&cloud).await;
    let client = served.client(true).await;
    let group = client.node_group("web").await.unwrap();
    assert_eq!(group.is_at_rest().await, Ok(true));
    cloud.edit("web", |group| group.is_changing = true);
    assert_eq!(group.is_at_rest().await, Ok(false));
}
