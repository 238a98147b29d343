use futures::future::join_all;
use nodelab_provider_api::{Applied, CloudProvider, Error, ErrorKind, InstanceState, Removed};
use tokio::time::{Instant, sleep, timeout};

use crate::fake::{Reply, seconds, start};

#[tokio::test(start_paused = true)]
async fn concurrent_increases_stop_at_the_maximum() {
    let (fake, _, group) = start().await;
    fake.world().latency = seconds(1);
    let outcomes = join_all((0..4).map(|_| group.increase(3))).await;
    assert_eq!(outcomes.iter().flatten().count(), 2);
    assert_eq!(fake.truth().target, 9);
    let overflow = group.increase(u32::MAX).await.unwrap_err();
    assert_eq!(overflow.kind(), ErrorKind::OutOfBounds);
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_looked_up_and_never_sent_again() {
    let (fake, _, group) = start().await;
    fake.world().replies.push_back(Reply::Lost);
    assert_eq!(group.increase(2).await, Ok(()));
    assert_eq!(fake.truth().target, 5);
    assert_eq!(fake.world().writes, 1);
}

#[tokio::test(start_paused = true)]
async fn the_retry_of_a_lost_increase_is_refused_once_it_shows() {
    let (fake, _, group) = start().await;
    fake.lag(&fake.truth(), 6);
    fake.world().replies.push_back(Reply::Lost);
    assert_eq!(
        group.increase(2).await.unwrap_err().applied(),
        Applied::Unknown
    );
    assert_eq!(
        group.increase(2).await.unwrap_err().kind(),
        ErrorKind::Conflict
    );
    assert_eq!((fake.truth().target, group.target_size().await), (5, Ok(5)));
}

#[tokio::test(start_paused = true)]
async fn the_retry_of_an_increase_that_never_landed_goes_through() {
    let (fake, _, group) = start().await;
    fake.world()
        .replies
        .push_back(Reply::Refused(ErrorKind::Unavailable));
    assert_eq!(
        group.increase(2).await.unwrap_err().applied(),
        Applied::Unknown
    );
    assert_eq!(group.increase(2).await, Ok(()));
    assert_eq!(fake.truth().target, 5);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_is_repeated_and_a_refusal_is_not() {
    let (fake, _, group) = start().await;
    let replies = [ErrorKind::Conflict, ErrorKind::Quota].map(Reply::Refused);
    fake.world().replies.extend(replies);
    assert_eq!(
        group.increase(1).await.unwrap_err().kind(),
        ErrorKind::Quota
    );
    assert_eq!(fake.world().writes, 2);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_delete_ends_whole() {
    let (fake, _, group) = start().await;
    fake.world().latency = seconds(4);
    let ids = ["fake://0".into(), "fake://1".into()];
    assert!(timeout(seconds(5), group.delete(&ids)).await.is_err());
    sleep(seconds(60)).await;
    assert_eq!((fake.truth().target, group.target_size().await), (1, Ok(1)));
}

#[tokio::test(start_paused = true)]
async fn a_delete_answers_for_each_id() {
    let (_, _, group) = start().await;
    let ids = ["fake://0", "FAKE://0", "other://9", "fake://1", "fake://2"].map(Into::into);
    let deletions = group.delete(&ids).await.unwrap().into_iter();
    let outcomes: Vec<_> = deletions.map(|d| d.outcome.map_err(|e| e.kind())).collect();
    let expected = [
        Ok(Removed::Now),
        Ok(Removed::Already),
        Err(ErrorKind::NotFound),
        Ok(Removed::Now),
        Err(ErrorKind::OutOfBounds),
    ];
    assert_eq!(outcomes, expected);
}

#[tokio::test(start_paused = true)]
async fn the_next_write_waits_for_the_lost_half_of_a_batch() {
    let (fake, _, group) = start().await;
    let before = fake.truth();
    let mut halfway = fake.truth();
    halfway.instances.remove(0);
    halfway.target = 2;
    fake.lag(&before, 1);
    fake.lag(&halfway, 5);
    fake.world().replies.extend([Reply::Fine, Reply::Lost]);
    group
        .delete(&["fake://0".into(), "fake://1".into()])
        .await
        .unwrap();
    let last = group.delete(&["fake://2".into()]).await.unwrap().remove(0);
    assert_eq!(last.outcome.unwrap_err().kind(), ErrorKind::OutOfBounds);
    assert_eq!(fake.truth().target, 1);
}

#[tokio::test(start_paused = true)]
async fn a_decrease_cancels_empty_places_and_failed_instances_only() {
    let (fake, _, group) = start().await;
    fake.world().group.target = 5;
    fake.world().group.instances[2].state =
        InstanceState::Failed(Error::new(ErrorKind::Quota, "full"));
    assert_eq!(group.decrease_target(9).await, Ok(3));
    assert_eq!((fake.truth().target, fake.truth().instances.len()), (2, 2));
    assert_eq!(
        group.decrease_target(1).await.unwrap_err().kind(),
        ErrorKind::Refused
    );
}

#[tokio::test(start_paused = true)]
async fn a_group_that_discovery_lost_takes_no_write() {
    let (fake, provider, group) = start().await;
    fake.world().listed = false;
    provider.refresh().await.unwrap();
    assert_eq!(
        group.increase(1).await.unwrap_err().kind(),
        ErrorKind::NotFound
    );
    assert_eq!(fake.world().writes, 0);
}

#[tokio::test(start_paused = true)]
async fn queued_writes_share_the_deadline_of_their_call() {
    let (fake, _, group) = start().await;
    fake.world().group.busy = true;
    let began = Instant::now();
    let later = async {
        sleep(seconds(10)).await;
        group.increase(1).await
    };
    let (first, second) = tokio::join!(group.increase(1), later);
    for error in [first.unwrap_err(), second.unwrap_err()] {
        assert_eq!(
            (error.kind(), error.applied()),
            (ErrorKind::Timeout, Applied::No)
        );
    }
    assert_eq!(began.elapsed().as_secs(), 190);
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_never_comes_is_looked_up() {
    let (fake, _, group) = start().await;
    fake.world().replies.push_back(Reply::Never);
    assert_eq!(group.replace(&"fake://0".into()).await, Ok(()));
    assert_eq!((fake.truth().target, fake.truth().instances.len()), (3, 2));
}
