use std::cell::Cell;

use futures::future::join_all;
use nodelab_provider_api::{
    Applied, Error, ErrorKind, Result,
    driver::{Calls, Tuning},
};
use tokio::time::{Instant, sleep};

use crate::fake::seconds;

fn calls() -> Calls {
    Calls::new("fake", Tuning::default().with_seed(1))
}

fn throttled() -> Error {
    Error::new(ErrorKind::Throttled, "slow down")
}

#[tokio::test(start_paused = true)]
async fn nothing_is_sent_inside_a_retry_after() {
    let calls = calls();
    let sent = Cell::new(0);
    let request = || async {
        sent.set(sent.get() + 1);
        Result::<()>::Err(throttled().with_retry_after(seconds(120)))
    };
    for _ in 0..12 {
        assert!(
            calls
                .read("Get", request)
                .await
                .unwrap_err()
                .retry_after()
                .is_some()
        );
        sleep(seconds(10)).await;
    }
    assert_eq!(sent.get(), 1);
    sleep(seconds(2)).await;
    assert!(calls.read("Get", request).await.is_err());
    assert_eq!(sent.get(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_refresh_that_costs_more_than_the_budget_holds_still_finishes() {
    let calls = calls();
    let next_token = Cell::new(Instant::now());
    let request = || async {
        if Instant::now() < next_token.get() {
            return Err(throttled());
        }
        next_token.set(Instant::now() + seconds(1));
        Ok(())
    };
    let outcomes = join_all((0..20).map(|_| calls.read("Get", request))).await;
    assert_eq!(outcomes, vec![Ok(()); 20]);
}

#[tokio::test(start_paused = true)]
async fn a_lasting_throttle_stalls_only_the_first_read() {
    let calls = calls();
    let request = || async { Result::<()>::Err(throttled()) };
    let began = Instant::now();
    assert!(calls.read("Get", request).await.is_err());
    assert!(began.elapsed() < seconds(8));
    sleep(seconds(60)).await;
    let began = Instant::now();
    assert!(calls.read("Get", request).await.is_err());
    assert_eq!(began.elapsed(), seconds(0));
}

#[tokio::test(start_paused = true)]
async fn a_refusal_after_a_lost_reply_leaves_the_outcome_unknown() {
    let mut kinds = [ErrorKind::Unavailable, ErrorKind::PermissionDenied].into_iter();
    let request = || std::future::ready(Result::<()>::Err(Error::new(kinds.next().unwrap(), "no")));
    let error = calls().idempotent_write("Put", request).await.unwrap_err();
    assert_eq!(
        (error.kind(), error.applied()),
        (ErrorKind::PermissionDenied, Applied::Unknown)
    );
}
