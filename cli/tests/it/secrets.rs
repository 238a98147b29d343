//! A planted secret shows up in no log, error or report, with everything logged.

use std::{fs::File, path::Path, process::Command};

use nodelab_conformance::Cloud;
use rustix::process::Signal;
use serde_json::json;

use crate::{
    background::Background,
    common::{Folder, RunningMock, command, eventually, finish},
};

/// Every secret here has this in it.
const PLANTED: &str = "p1anted";
const TOKEN: &str = "p1anted-token-of-the-mock";
const WORLD: &str = "version: 1
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 4, tags: {user-data: p1anted-user-data}}
";

/// Collects all that commands print and write.
struct Evidence(Folder);

impl Evidence {
    fn command(&self) -> Command {
        let mut command = command();
        command.envs([("NODELAB_LOG", "trace"), ("RUST_LOG", "trace")]);
        command
            .env("NODELAB_TOKEN", TOKEN)
            .env("NODELAB_METRICS_TOKEN", TOKEN);
        command.current_dir(self.0.root());
        command
    }

    /// A command whose log is kept.
    fn server(&self, name: &str) -> Command {
        let mut command = self.command();
        command.stderr(File::create(self.0.path(name)).unwrap());
        command
    }

    #[track_caller]
    fn run(&self, code: i32, args: &[&str]) -> String {
        let ended = finish(self.command().args(args)).exits(code);
        let printed = format!("{}{}", ended.stdout, ended.stderr);
        assert!(!printed.contains(PLANTED), "{args:?}: {printed}");
        printed
    }

    /// Returns how many files there are.
    fn assert_clean(path: &Path) -> usize {
        if path.is_dir() {
            let entries = path.read_dir().unwrap();
            return entries
                .map(|entry| Self::assert_clean(&entry.unwrap().path()))
                .sum();
        }
        let text = std::fs::read_to_string(path).unwrap();
        assert!(!text.contains(PLANTED), "{}: {text}", path.display());
        1
    }
}

#[test]
fn the_servers_and_their_clients_keep_the_token_and_user_data_to_themselves() {
    for cloud in Cloud::ALL {
        let evidence = Evidence(Folder::new());
        let mock = RunningMock::start_from(evidence.server("mock.log"), cloud.as_str(), WORLD);
        let reach = ["--cloud", cloud.as_str(), "--mock", &mock.url];
        let run = |code, args: &[&str]| evidence.run(code, &[args, &reach].concat());
        let start = |name: &str, args: &[&str]| {
            let mut command = evidence.server(&format!("{name}.log"));
            command.args([name, "--json", "--address=127.0.0.1:0"]);
            let mut server = Background::start(command.args(args));
            (server.announcement(), server)
        };
        let (served, serve) = start("serve", &[&["--listen=127.0.0.1:0"], &reach[..]].concat());
        let grpc = served["listen"].as_str().unwrap();
        let flags = [
            "--grpc",
            grpc,
            "--kubeconfig",
            &mock.kubeconfig,
            "--scan-interval=200ms",
        ];
        let (_, core) = start("autoscale", &flags);

        run(0, &["groups", "show", "lab", "--json"]);
        run(0, &["import", "--output=world.yaml"]);
        run(0, &["explain", "nodes"]);
        run(0, &["audit"]);
        run(1, &["groups", "list", "--mock-token=p1anted-but-wrong"]);
        evidence.run(0, &["serve", "--help"]);
        evidence.run(
            0,
            &["fault", "add", "expired-credentials", "--mock", &mock.url],
        );
        run(1, &["groups", "list"]);
        eventually("the core logs the refusal", || {
            evidence.0.read("autoscale.log").find("unauthenticated")
        });
        core.end_with(Signal::TERM);
        serve.end_with(Signal::TERM);
        assert_eq!(Evidence::assert_clean(evidence.0.root()), 4, "{cloud}");
    }
}

#[test]
fn the_report_of_a_failed_run_has_neither_user_data_nor_the_profiles_environment() {
    let evidence = Evidence(Folder::new());
    let inputs = Folder::new();
    let steps = "timers: {boot: 6s}
steps:
  - deploy: {name: web, replicas: 2, requests: {cpu: 1500m}}
  - expect: {groups: {lab: {target: 2}}, within: 100 scan}
  - hold: {groups: {lab: {target: 1}}, for: scan}";
    let scenario = inputs.write("fails.yaml", format!("{WORLD}{steps}"));
    let profile = "version: 1
name: secretive
extends: nodelab
env: {NODELAB_LOG: trace, NODELAB_TOKEN: p1anted-in-the-environment}
files: {credentials: p1anted-in-a-file}
";
    let core = format!("--core={}", inputs.write("core.yaml", profile));
    let program = concat!("--core-bin=", env!("CARGO_BIN_EXE_nodelab"));
    let printed = evidence.run(
        1,
        &[
            "run",
            &scenario,
            &core,
            program,
            "--via=native",
            "--cloud=all",
            "--report=out",
        ],
    );
    assert_eq!(
        printed.matches("the end of the core's log").count(),
        4,
        "{printed}"
    );
    assert_eq!(Evidence::assert_clean(evidence.0.root()), 3 + 3 * 4);

    for mistake in [
        "{T=p1anted: x}",
        "[T=p1anted]",
        "{T: [p1anted]}",
        "{T: \"p1anted\\q\"}",
    ] {
        let file = inputs.write("core.yaml", format!("version: 1\nname: x\nenv: {mistake}"));
        let printed = evidence.run(2, &["run", &scenario, "--core", &file]);
        assert!(printed.contains("core.yaml:3:"), "{printed}");
    }
}

#[test]
fn a_kubeconfig_that_cannot_be_used_is_not_quoted() {
    let evidence = Evidence(Folder::new());
    let inputs = Folder::new();
    let mock = RunningMock::start("clusterapi", WORLD);
    let plugin = |script: &str| {
        let version = "client.authentication.k8s.io/v1";
        json!({"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}})
    };
    // It works once, with a token that has expired, and fails when the client comes to renew that.
    let expired =
        json!({"status": {"token": "p1anted", "expirationTimestamp": "2020-01-01T00:00:00Z"}});
    let later = format!(
        "mkdir {}$PPID 2>/dev/null && echo '{expired}' || echo p1anted",
        inputs.path("")
    );
    for user in [
        json!({"token": ["p1anted"]}),
        json!({"token": "p1anted\n"}),
        json!({"client-key-data": "p1anted!", "client-certificate-data": "p1anted!"}),
        plugin("echo p1anted; exit 1"),
        plugin("echo '\"p1anted\"'"),
        plugin(&later),
    ] {
        let config = json!({
            "current-context": "c",
            "clusters": [{"name": "c", "cluster": {"server": mock.url.replace("http:", "https:")}}],
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
            "users": [{"name": "u", "user": user}],
        });
        let file = inputs.write("kubeconfig", config.to_string());
        evidence.run(2, &["clean", "--kubeconfig", &file]);
        evidence.run(
            2,
            &[
                "audit",
                "--kubeconfig",
                &file,
                "--cloud=clusterapi",
                "--mock",
                &mock.url,
            ],
        );
        let managed = [
            "groups",
            "list",
            "--cloud=clusterapi",
            "--clusterapi-kubeconfig",
            &file,
        ];
        let ended = finish(evidence.command().args(managed));
        assert!(
            [1, 2].contains(&ended.code) && !format!("{ended:?}").contains(PLANTED),
            "{ended:?}"
        );
    }
}
