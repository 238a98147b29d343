use nodelab_provider_api::{CloudProvider, Error, ErrorKind, Instance, InstanceState};
use tokio::time::sleep;

use crate::fake::{running, seconds, start};

#[tokio::test(start_paused = true)]
async fn a_write_shows_until_the_lag_is_over_and_then_the_cloud_is_believed() {
    let (fake, provider, group) = start().await;
    group.increase(2).await.unwrap();
    fake.world().group.target = 3;
    provider.refresh().await.unwrap();
    assert_eq!(group.target_size().await, Ok(5));
    assert_eq!(group.instances().await.unwrap().len(), 5);
    sleep(seconds(90)).await;
    provider.refresh().await.unwrap();
    assert_eq!(group.target_size().await, Ok(3));
}

#[tokio::test(start_paused = true)]
async fn an_old_read_after_a_new_one_is_neither_shown_nor_built_on() {
    let (fake, provider, group) = start().await;
    let old = fake.truth();
    group.increase(2).await.unwrap();
    group.increase(2).await.unwrap();
    provider.refresh().await.unwrap();
    fake.lag(&old, 3);
    provider.refresh().await.unwrap();
    assert_eq!(group.target_size().await, Ok(7));
    group.increase(1).await.unwrap();
    assert_eq!(fake.truth().target, 8);
}

#[tokio::test(start_paused = true)]
async fn an_old_read_with_the_same_target_does_not_revive_a_deleted_machine() {
    let (fake, provider, group) = start().await;
    let old = fake.truth();
    group.delete(&["fake://1".into()]).await.unwrap();
    group.increase(1).await.unwrap();
    fake.lag(&old, 2);
    provider.refresh().await.unwrap();
    assert!(!group.instances().await.unwrap().contains(&running(1)));
    group.delete(&["fake://1".into()]).await.unwrap();
    assert_eq!(fake.truth().target, 3);
}

#[tokio::test(start_paused = true)]
async fn a_return_to_an_earlier_target_is_believed_when_it_brings_a_new_machine() {
    let (fake, provider, group) = start().await;
    group.delete(&["fake://1".into()]).await.unwrap();
    provider.refresh().await.unwrap();
    fake.world().group.target = 3;
    fake.world().group.instances.push(running(3));
    provider.refresh().await.unwrap();
    assert_eq!(group.target_size().await, Ok(3));
}

#[tokio::test(start_paused = true)]
async fn a_slow_refresh_does_not_overwrite_a_write() {
    let (fake, provider, group) = start().await;
    fake.world().latency = seconds(20);
    let write = async {
        sleep(seconds(1)).await;
        fake.world().latency = seconds(0);
        group.increase(1).await.unwrap();
        group.increase(1).await.unwrap();
    };
    tokio::join!(provider.refresh(), write).0.unwrap();
    assert_eq!(group.target_size().await, Ok(5));
}

#[tokio::test(start_paused = true)]
async fn an_old_launch_failure_is_not_blamed_on_new_places() {
    let (fake, provider, group) = start().await;
    let stockout = Error::new(ErrorKind::Stockout, "none left");
    fake.world().group.target = 4;
    fake.world().group.launch_failure = Some(stockout.clone());
    provider.refresh().await.unwrap();
    group.increase(1).await.unwrap();
    let instances = group.instances().await.unwrap();
    assert_eq!(instances[3].state, InstanceState::Failed(stockout));
    assert_eq!(instances[4].state, InstanceState::Requested);
}

#[tokio::test(start_paused = true)]
async fn a_broken_group_keeps_its_instances_and_an_outage_keeps_everything() {
    let (fake, provider, group) = start().await;
    fake.world().read_error = Some(ErrorKind::Unavailable);
    assert!(provider.refresh().await.is_err());
    assert_eq!(group.target_size().await, Ok(3));

    fake.world().read_error = None;
    fake.world().broken = true;
    provider.refresh().await.unwrap();
    let found = provider.node_groups().await.unwrap();
    assert_eq!((found.groups.len(), found.broken.len()), (0, 1));
    let owner = provider.node_group_for_instance(&"FAKE://0".into()).await;
    assert_eq!(owner.unwrap().unwrap().id(), "g");
}

#[tokio::test(start_paused = true)]
async fn a_template_is_read_again_only_when_it_changes_or_expires() {
    let (fake, provider, group) = start().await;
    group.template().await.unwrap();
    group.template().await.unwrap();
    assert_eq!(fake.world().template_reads, 1);

    fake.world().group.template_revision = "two".into();
    provider.refresh().await.unwrap();
    let second = group.template().await.unwrap();
    assert_eq!(second.node.metadata.name.as_deref(), Some("two-template"));

    sleep(seconds(601)).await;
    fake.world().read_error = Some(ErrorKind::Unavailable);
    assert_eq!(group.template().await, Ok(second));
    assert_eq!(fake.world().template_reads, 3);
}

#[tokio::test(start_paused = true)]
async fn an_old_target_beside_a_fresh_list_of_instances_is_set_aside() {
    let (fake, provider, group) = start().await;
    group.increase(3).await.unwrap();
    group.delete(&["fake://1".into()]).await.unwrap();
    let mut torn = fake.truth();
    torn.target = 3;
    torn.instances
        .push(Instance::new("fake://1", InstanceState::Deleting));
    torn.instances.push(running(3));
    fake.lag(&torn, 1);
    provider.refresh().await.unwrap();
    assert_eq!(group.target_size().await, Ok(5));
}

#[tokio::test(start_paused = true)]
async fn a_new_group_under_the_old_name_is_not_taken_for_a_lagging_read() {
    let (fake, provider, group) = start().await;
    fake.world().group.created = Some("first".into());
    let mut anew = fake.truth();
    group.increase(2).await.unwrap();
    provider.refresh().await.unwrap();
    anew.created = Some("second".into());
    fake.world().group = anew;
    provider.refresh().await.unwrap();
    assert_eq!(group.target_size().await, Ok(3));
}
