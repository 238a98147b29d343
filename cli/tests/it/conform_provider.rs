//! `nodelab conform provider`, as a user runs it.

use std::{process::Stdio, time::Duration};

use nodelab_conformance::{Report, Verdict};
use nodelab_externalgrpc::Server;
use nodelab_mock_cloud::{
    CallClass, Cloud, Fault, FaultKind, GroupSpec, MockCloud, Timers, ledger::Event,
};
use nodelab_provider_api::driver::Tuning;
use tokio::{net::TcpListener, process::Command};

use crate::provider_bugs::{Bug, with_bug};

fn command(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodelab"));
    command
        .args(["conform", "provider"])
        .args(args)
        .env_clear()
        .kill_on_drop(true);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

/// The exit code, standard output and standard error.
async fn conform(args: &[&str]) -> (i32, String, String) {
    let output = command(args).output().await.expect("nodelab starts");
    let text = |bytes| String::from_utf8(bytes).expect("text");
    (
        output.status.code().expect("an exit code"),
        text(output.stdout),
        text(output.stderr),
    )
}

/// A provider of a mock AWS, served over gRPC.
struct Served {
    mock: MockCloud,
    http: nodelab_mock_cloud::Server,
    grpc: String,
}

impl Served {
    async fn start(bug: Bug) -> Self {
        let mut timers = Timers::default();
        timers.boot = Duration::from_millis(300);
        let mock = MockCloud::builder(Cloud::Aws)
            .timers(timers)
            .group(GroupSpec::new("web").bounds(1, 6).size(2));
        let mock = mock.start().expect("a mock");
        let provider = with_bug(bug, mock.clone(), Tuning::default().faster(20))
            .await
            .expect("a provider");
        let http = mock
            .listen(([127, 0, 0, 1], 0).into())
            .await
            .expect("a port");
        let listener = TcpListener::bind("127.0.0.1:0").await.expect("a port");
        let grpc = listener.local_addr().expect("an address").to_string();
        tokio::spawn(Server::new(provider).serve(listener, std::future::pending()));
        Self { mock, http, grpc }
    }

    async fn check(&self, more: &[&str]) -> (i32, Report) {
        let args = ["--json", "--yes", "--grpc", &self.grpc, "--group", "web"];
        let (code, out, errors) = conform(&[&args, more].concat()).await;
        (
            code,
            serde_json::from_str(&out).unwrap_or_else(|_| panic!("{out}{errors}")),
        )
    }

    /// The target, and how many of the first two instances still run.
    fn sizes(&self) -> (u32, u32) {
        let group = self.mock.state().groups.remove(0);
        (group.target, group.originals)
    }

    fn was_written_to(&self) -> bool {
        let mut events = self.mock.ledger().into_iter().map(|entry| entry.event);
        events
            .any(|event| matches!(event, Event::Request { class, .. } if class != CallClass::Read))
    }
}

#[tokio::test]
async fn it_checks_our_providers_and_writes_a_report() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().to_str().unwrap();
    let (code, out, _) = conform(&[
        "--cloud",
        "aws,azure",
        "--only",
        "identity.*",
        "--seed",
        "7",
        "--report",
        path,
    ])
    .await;
    assert_eq!(code, 0, "{out}");
    let report = Report::read(folder.path()).unwrap();
    assert_eq!(report.count(Verdict::Pass), 6);
    let repeat = "nodelab conform provider --only identity.any-case --cloud azure --seed 7";
    assert_eq!(report.results[3].repeat.as_deref(), Some(repeat));
}

#[tokio::test]
async fn a_run_that_checks_nothing_is_bad_input() {
    for (args, says) in [
        (&["--only", "nothing"][..], "matches no check"),
        (&["--only", "[", "--list"], "is no glob"),
        (
            &["--only", "scale-down-during-rollout"],
            "nothing was checked",
        ),
        (&["--grpc", "127.0.0.1:1"], "--group"),
    ] {
        let (code, _, errors) = conform(args).await;
        assert!(
            code == 2 && errors.contains(says),
            "{args:?} gave {code}: {errors}"
        );
    }
}

#[tokio::test]
async fn nothing_is_written_without_consent_or_to_a_group_that_is_changing() {
    let served = Served::start(Bug::None).await;
    let args = ["--grpc", &served.grpc, "--group", "web"];
    let (code, _, errors) = conform(&args).await;
    assert!(code == 2 && errors.contains("--yes"), "{errors}");

    for fault in [FaultKind::Stockout, FaultKind::ExternalResize] {
        served.mock.add_fault(Fault::new(fault)).unwrap();
    }
    let (code, _, errors) = conform(&[&args[..], &["--yes"]].concat()).await;
    assert!(code == 2 && errors.contains("not at rest"), "{errors}");
    assert!(!served.was_written_to());
}

#[tokio::test]
async fn with_a_mock_every_live_check_runs() {
    let served = Served::start(Bug::None).await;
    let (code, report) = served.check(&["--mock", &served.http.url()]).await;
    assert_eq!((code, report.count(Verdict::Skip)), (0, 0), "{report}");
    assert_eq!(served.sizes(), (2, 2));
    assert!(
        served
            .mock
            .faults()
            .iter()
            .all(|rule| rule.ended && rule.fired > 0)
    );
}

#[tokio::test]
async fn without_a_mock_it_skips_faults_and_risks() {
    let served = Served::start(Bug::DecreaseIsUnchecked).await;
    let (code, report) = served.check(&["--patience", "20s"]).await;
    assert_eq!(
        (
            code,
            report.count(Verdict::Pass),
            report.count(Verdict::Skip)
        ),
        (0, 6, 7),
        "{report}"
    );
    assert_eq!(served.sizes(), (2, 2));
}

#[tokio::test]
async fn the_servers_own_bugs_show_and_the_size_is_restored() {
    for (bug, check) in [
        (Bug::IdsCompareWithCase, "identity.any-case"),
        (Bug::TargetIsCachedUntilRefresh, "read-your-writes.at-once"),
        (
            Bug::IncreaseIsRetriedAfterAnyError,
            "once-only.lost-increase",
        ),
    ] {
        let served = Served::start(bug).await;
        let (code, report) = served
            .check(&[
                "--mock",
                &served.http.url(),
                "--only",
                check,
                "--patience",
                "5s",
            ])
            .await;
        assert_eq!((code, served.sizes()), (1, (2, 2)), "{bug:?}: {report}");
    }
}

#[tokio::test]
async fn it_leaves_machines_that_may_be_someone_elses() {
    let served = Served::start(Bug::None).await;
    served
        .mock
        .add_fault(Fault::new(FaultKind::ExternalResize).after_call("resize"))
        .unwrap();
    let (code, report) = served
        .check(&["--only", "{read-your,exact-delete}*", "--patience", "2s"])
        .await;
    assert_ne!(code, 0);
    assert!(
        report.to_string().contains("must be put back to 2 by hand"),
        "{report}"
    );
    assert!(
        report.results[1].to_string().contains("not run"),
        "{report}"
    );
    assert_eq!(served.mock.state().groups[0].terminated, 0);
}

#[tokio::test]
async fn an_interrupt_restores_the_size() {
    let served = Served::start(Bug::None).await;
    let args = [
        "--yes",
        "--grpc",
        &served.grpc,
        "--group",
        "web",
        "--only",
        "exact-delete.named-only",
        "--patience",
        "30s",
    ];
    let child = command(&args).spawn().unwrap();
    let mut changes = served.mock.changes();
    while served.sizes().0 == 2 {
        tokio::time::timeout(Duration::from_secs(60), changes.changed())
            .await
            .unwrap()
            .unwrap();
    }
    let pid = rustix::process::Pid::from_raw(child.id().unwrap().cast_signed()).unwrap();
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    let output = child.wait_with_output().await.unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("interrupted"));
    assert_eq!((output.status.code(), served.sizes()), (Some(2), (2, 2)));
}
