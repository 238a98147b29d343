//! Failures come out with the right kind.

use nodelab_mock_cloud::{CallClass, Fault, FaultKind};
use nodelab_provider_api::{Applied, ErrorKind};
use tokio::time::sleep;

use crate::{
    group::expect_refused,
    lab::{Lab, SCAN, Step, ensure, minutes, spec},
    suite::checks,
};

checks! {
    "typed-failure" {
        "quota" => |lab| launch(lab, FaultKind::Quota, ErrorKind::Quota), "A used-up quota shows as one within a refresh";
        "stockout" => |lab| launch(lab, FaultKind::Stockout, ErrorKind::Stockout), "A stockout shows as one within a refresh";
        "addresses" => |lab| launch(lab, FaultKind::IpExhaustion, ErrorKind::AddressesExhausted), "A full subnet shows as one within a refresh";
        "configuration" => |lab| launch(lab, FaultKind::BadTemplate, ErrorKind::Configuration), "A missing image shows as bad configuration within a refresh";
        "permission" => |lab| call(lab, FaultKind::AccessDenied, ErrorKind::PermissionDenied), "A missing permission shows as one, and as not applied";
        "credentials" => |lab| call(lab, FaultKind::ExpiredCredentials, ErrorKind::Unauthenticated), "Expired credentials show as such, and as not applied";
        "throttle" => |lab| call(lab, FaultKind::Throttle, ErrorKind::Throttled), "A throttle shows as one, whatever its HTTP status";
        "failed-operation" => failed_operation, "An increase that is accepted and fails later does not pass for a success";
        "old-failure" => old_failure, "An old failure is not blamed on a later increase";
        "atomic-increase" => atomic_increase, "An atomic increase gives all or says why it gave none, and is refused if not declared";
    }
}

async fn launch<'a>(lab: &'a Lab<'a>, fault: FaultKind, kind: ErrorKind) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    lab.inject(Fault::new(fault))?;
    web.increase_fails_with(2, kind).await?;
    web.give_back().await?;
    web.settles_at(1).await
}

async fn call<'a>(lab: &'a Lab<'a>, fault: FaultKind, kind: ErrorKind) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    for fault in [Fault::new(fault).call(CallClass::Resize), Fault::new(fault)] {
        let fault = lab.inject(fault)?;
        expect_refused(
            "an increase that the cloud refuses",
            web.increase(1).await,
            kind,
        )?;
        lab.lift(&fault)?;
        web.settles_at(1).await?;
    }
    web.increase(1).await?;
    web.settles_at(2).await
}

async fn failed_operation<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    lab.inject(Fault::new(FaultKind::OperationFails).call(CallClass::Resize))?;
    web.doomed_increase(2).await?;
    web.expect_true_view().await?;
    web.give_back().await?;
    web.settles_at(1).await
}

async fn old_failure<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    let stockout = lab.inject(Fault::new(FaultKind::Stockout))?;
    web.increase_fails_with(2, ErrorKind::Stockout).await?;
    web.give_back().await?;
    lab.lift(&stockout)?;
    sleep(minutes(2)).await;
    web.increase(2).await?;
    for _ in 0..4 {
        let failures = web.failures().await?;
        ensure!(
            failures.is_empty(),
            "an increase that is going well shows {failures:?}"
        );
        lab.refresh().await?;
        sleep(SCAN / 10).await;
    }
    web.settles_at(3).await
}

async fn atomic_increase<'a>(lab: &'a Lab<'a>) -> Step {
    let [web] = lab.start([spec("web", 1)]).await?;
    let grow = async |count| {
        web.call("increase_atomically", async |group| {
            group.increase_atomically(count).await
        })
        .await
    };
    if !web
        .call("capabilities", async |group| {
            Ok(group.capabilities().atomic_increase)
        })
        .await?
    {
        expect_refused(
            "an undeclared atomic increase",
            grow(2).await,
            ErrorKind::Unsupported,
        )?;
        return web.settles_at(1).await;
    }
    grow(2).await?;
    web.settles_at(3).await?;
    lab.inject(Fault::new(FaultKind::Quota).instances(4))?;
    let failures = match grow(3).await {
        Err(refusal) if refusal.error.applied() == Applied::No => vec![refusal.error],
        reply => {
            reply?;
            lab.settle().await?;
            web.failures().await?
        }
    };
    ensure!(
        failures
            .iter()
            .any(|error| error.kind() == ErrorKind::Quota),
        "an atomic increase over quota shows {failures:?}"
    );
    web.give_back().await?;
    web.settles_at(3).await
}
