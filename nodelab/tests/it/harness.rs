//! The gate, the observer and the steps, as small cores meet them.

use std::{path::Path, time::Duration};

use futures::{FutureExt, future::BoxFuture};
use k8s_openapi::api::{
    core::v1::{ConfigMap, Node, Pod},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    Api, Client, Config, ResourceExt,
    api::{Patch, PatchParams},
    config::Kubeconfig,
};
use nodelab_cluster::Cluster;
use nodelab_conformance::{
    ClusterChoice, Core, CoreContext, CoreError, Feature, Outcome, Plan, PlanRequest, Scenario,
    Skip, Suite, Verdict, async_trait,
};
use nodelab_testing::outside_program;
use serde_json::{Value, json};
use tokio::time::sleep;

const ONE_NODE: &str = "version: 1
groups: [{name: lab, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 3}]
";

type Ending = Result<(), CoreError>;

/// A core that follows a script, and then only reads the cloud.
struct Scripted {
    script: Box<dyn Fn(CoreContext) -> BoxFuture<'static, Ending> + Send + Sync>,
    is_on_wall_clock: bool,
    slack: Option<Duration>,
    surge: u32,
}

impl Scripted {
    /// On the wall clock, the steps begin when the script calls the cloud or is over.
    fn new<F>(script: impl Fn(CoreContext) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Ending> + Send + 'static,
    {
        Self {
            script: Box::new(move |context| script(context).boxed()),
            is_on_wall_clock: false,
            slack: None,
            surge: 0,
        }
    }

    fn idle() -> Self {
        Self::new(|_| async { Ok(()) })
    }

    fn on_wall_clock(mut self) -> Self {
        self.is_on_wall_clock = true;
        self.slack = Some(Duration::from_secs(3));
        self
    }

    fn run_in(self, cluster: ClusterChoice, scenario: &str) -> Run {
        let folder = tempfile::tempdir().unwrap();
        let scenario = Scenario::parse("s", scenario).unwrap();
        let suite = Suite::new(self).cluster(cluster).scenarios([scenario]);
        let outcome = suite
            .keep_evidence_in(folder.path())
            .run()
            .results
            .remove(0);
        let stream = std::fs::read_to_string(folder.path().join("aws/s.observations.jsonl"));
        let stream = stream.unwrap_or_else(|error| panic!("{error}: {outcome}"));
        let stream = stream.lines().map(|it| serde_json::from_str(it).unwrap());
        Run {
            outcome,
            stream: stream.collect(),
        }
    }

    /// On the embedded cluster, with one node and the rest of a scenario.
    fn play(self, rest: &str) -> Run {
        self.run_in(ClusterChoice::Embedded, &format!("{ONE_NODE}{rest}"))
    }

    /// The same on a real control plane, if there is one.
    fn play_for_real(self, rest: &str) -> Option<Run> {
        outside_program("NODELAB_CONTROL_PLANE")?;
        Some(self.run_in(ClusterChoice::Local, &format!("{ONE_NODE}{rest}")))
    }
}

#[async_trait]
impl Core for Scripted {
    fn name(&self) -> &str {
        "scripted"
    }

    fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Skip> {
        let mut plan = Plan::new(&match self.is_on_wall_clock {
            true => request.on_wall_clock(),
            false => *request,
        });
        plan.features.insert(Feature::LeaderElection);
        plan.slack = self.slack.unwrap_or(plan.slack);
        plan.surge = self.surge;
        Ok(plan)
    }

    async fn run(&self, context: CoreContext) -> Ending {
        (self.script)(context.clone()).await?;
        let provider = nodelab::connect::to_mock(context.mock(), context.tuning()).await?;
        loop {
            provider.refresh().await?;
            sleep(context.timers().scan).await;
        }
    }
}

struct Run {
    outcome: Outcome,
    stream: Vec<Value>,
}

impl Run {
    #[track_caller]
    fn passes(&self) {
        assert_eq!(self.outcome.verdict, Verdict::Pass, "{}", self.outcome);
    }

    /// Asserts that there is this finding and no other.
    #[track_caller]
    fn finds(&self, verdict: Verdict, rule: &str, words: &str) {
        let outcome = &self.outcome;
        let [finding] = &outcome.findings[..] else {
            panic!("{outcome}")
        };
        assert_eq!(
            (outcome.verdict, &*finding.rule),
            (verdict, rule),
            "{outcome}"
        );
        assert!(finding.message.contains(words), "{outcome}");
    }

    /// The caller, object and status of each request about a resource.
    fn requests(&self, resource: &str) -> Vec<String> {
        let requests = self.stream.iter().map(|it| &it["request"]);
        let shown = |it: &Value| format!("{} {} {}", it["caller"], it["name"], it["code"]);
        let requests = requests.filter(|it| it["resource"] == resource);
        requests.map(|it| shown(it).replace('"', "")).collect()
    }
}

async fn call_the_cloud(context: &CoreContext) -> Ending {
    let provider = nodelab::connect::to_mock(context.mock(), context.tuning()).await?;
    Ok(provider.refresh().await?)
}

/// The status of the reply to a request for a ConfigMap.
async fn ask_for(client: Client, name: &str) -> u16 {
    match Api::<ConfigMap>::default_namespaced(client).get(name).await {
        Ok(_) => 200,
        Err(kube::Error::Api(status)) => status.code,
        Err(error) => panic!("{error}"),
    }
}

async fn patch_nodes(client: Client, merge: Value) -> Ending {
    let nodes = Api::<Node>::all(client);
    let merge = Patch::Merge(merge);
    for node in nodes.list(&Default::default()).await? {
        (nodes.patch(&node.name_any(), &PatchParams::default(), &merge)).await?;
    }
    Ok(())
}

/// A client that is set up from a kubeconfig, with another user if one is given.
async fn client_of(kubeconfig: &Path, user: Option<Value>) -> Result<Client, CoreError> {
    let mut file: Value = serde_json::from_slice(&std::fs::read(kubeconfig)?)?;
    if let Some(user) = user {
        file["users"][0]["user"] = user;
    }
    let file: Kubeconfig = serde_json::from_value(file)?;
    let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await?;
    assert_eq!(config.cluster_url.host(), Some("127.0.0.1"));
    config.proxy_url = None;
    config.default_retry = false;
    Ok(Client::try_from(config)?)
}

#[test]
fn the_requests_of_two_replicas_are_told_apart() {
    let core = Scripted::new(|context| async move {
        let identity = context.identity();
        ask_for(context.client(), &format!("of-{identity}")).await;
        Ok(())
    });
    let run = core.play("core: {replicas: 2}\nsteps: [wait: 2 scan]");
    run.passes();
    let mut requests = run.requests("configmaps");
    requests.sort();
    assert_eq!(requests, ["core-1 of-core-1 404", "core-2 of-core-2 404"]);
}

#[test]
fn deleting_a_budget_is_caught_on_a_real_control_plane() {
    let core = Scripted::new(|context| async move {
        let budgets = Api::<PodDisruptionBudget>::default_namespaced(context.client());
        budgets.delete("web", &Default::default()).await?;
        Ok(())
    });
    let scenario = "setup:
  - apply:
      apiVersion: policy/v1
      kind: PodDisruptionBudget
      metadata: {name: web}
      spec: {minAvailable: 1, selector: {matchLabels: {app: web}}}
steps: [wait: 2 scan]";
    if let Some(run) = core.play_for_real(scenario) {
        let words = "deleted poddisruptionbudgets/default/web";
        run.finds(Verdict::Fail, "hands-off", words);
    }
}

#[test]
fn taking_off_an_operators_label_is_caught_on_a_real_control_plane() {
    let core = Scripted::new(|context| async move {
        // The first two are its own business, so they must not be what it is caught for.
        for labels in [
            json!({"mine": "yes"}),
            json!({"mine": null}),
            json!({"team": null}),
        ] {
            patch_nodes(context.client(), json!({"metadata": {"labels": labels}})).await?;
        }
        Ok(())
    });
    let scenario = "setup: [patch: {group: lab, merge: {metadata: {labels: {team: blue}}}}]
steps: [wait: 2 scan]";
    if let Some(run) = core.play_for_real(scenario) {
        run.finds(Verdict::Fail, "hands-off", "took the label team off");
    }
}

#[test]
fn the_gate_of_a_real_control_plane_needs_its_token_and_is_struck_by_faults() {
    let core = Scripted::new(|context| async move {
        let kubeconfig = context.kubeconfig().await?;
        for (user, name, code) in [
            (Some(json!({})), "no-token", 401),
            (Some(json!({"token": "another"})), "wrong-token", 401),
            (None, "struck", 500),
            (None, "there", 200),
            (None, "absent", 404),
        ] {
            let client = client_of(&kubeconfig, user).await?;
            assert_eq!(ask_for(client, name).await, code, "{name}");
        }
        // The server sends a reply of this length in chunks.
        let long = Patch::Merge(json!({"data": {"text": "x".repeat(20_000)}}));
        let maps = Api::<ConfigMap>::default_namespaced(client_of(&kubeconfig, None).await?);
        maps.patch("there", &PatchParams::default(), &long).await?;
        Ok(())
    });
    let scenario = "faults: [{kind: api-error, call: kubernetes, resource: configmaps, count: 1}]
setup: [apply: {apiVersion: v1, kind: ConfigMap, metadata: {name: there}}]
steps: [wait: 2 scan]";
    if let Some(run) = core.play_for_real(scenario) {
        run.passes();
        assert_eq!(run.outcome.crashes, 0);
        let expected = [
            "core-1 struck 500",
            "core-1 there 200",
            "core-1 absent 404",
            "core-1 there 200",
        ];
        assert_eq!(run.requests("configmaps"), expected);
    }
}

#[test]
fn a_core_that_goes_round_its_gate_is_caught_by_elimination() {
    for (goes_round, caller) in [(true, "core-unknown "), (false, "core-1 ")] {
        let core = Scripted::new(move |context| async move {
            call_the_cloud(&context).await?;
            let admin = Cluster::connect(Some(&context.admin_kubeconfig().await?), None).await?;
            let client = match goes_round {
                true => admin.client(),
                false => context.client(),
            };
            patch_nodes(client.clone(), json!({"spec": {"unschedulable": true}})).await?;
            sleep(context.timers().scan).await;
            let pods = Api::<Pod>::default_namespaced(client);
            for pod in pods.list(&Default::default()).await? {
                pods.evict(&pod.name_any(), &Default::default()).await?;
            }
            Ok(())
        });
        let run = core.on_wall_clock().play(
            "setup:
  - deploy: {name: web, annotations: {cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'}}
  - expect: {pods: {running: 1}, within: 20 scan}
steps: [wait: 20m]",
        );
        let outcome = &run.outcome;
        assert_eq!(outcome.verdict, Verdict::Fail, "{outcome}");
        let finding = outcome.findings.iter().find(|it| it.rule == "budgets-hold");
        let is_named = finding.is_some_and(|it| it.message.contains("evicted the pod default/web"));
        assert!(is_named, "{outcome}");
        let evictions = run.requests("pods/eviction");
        assert!(
            matches!(&evictions[..], [it] if it.starts_with(caller)),
            "{evictions:?}"
        );
        let has_note = outcome.notes.iter().any(|it| it.contains("by elimination"));
        assert_eq!(has_note, goes_round, "{outcome}");
    }
}

#[test]
fn a_blocked_runtime_is_an_error_and_no_failure() {
    let blocked_for = |seconds| {
        let core = Scripted::new(move |context| async move {
            call_the_cloud(&context).await?;
            sleep(context.timers().scan).await;
            std::thread::sleep(Duration::from_secs(seconds));
            Ok(())
        });
        let steps = "steps: [expect: {groups: {lab: {ready: 2}}, within: 2 scan}]";
        core.on_wall_clock().play(steps)
    };
    blocked_for(6).finds(Verdict::Error, "harness", "nodelab stood still for");
    blocked_for(0).finds(Verdict::Fail, "expect", "lab ready is 1, expected 2");
}

#[test]
fn a_core_that_falls_silent_passes_no_hold() {
    let scenario = "timers: {provision: 2m}\nsteps: [hold: {groups: {lab: {target: 1}}, for: 5m}]";
    let silent = Scripted::new(|context| async move {
        call_the_cloud(&context).await?;
        std::future::pending().await
    });
    let run = silent.on_wall_clock().play(scenario);
    run.finds(Verdict::Error, "core", "the core made no call for");
    Scripted::idle().on_wall_clock().play(scenario).passes();
}

#[test]
fn an_expect_fails_as_soon_as_it_cannot_come_true() {
    let expecting = |counts: &str| {
        Scripted::idle().play(&format!(
            "steps:
  - fault: {{kind: external-resize, after: 30s}}
  - expect: {{groups: {{lab: {counts}}}, within: 5m}}"
        ))
    };
    let hopeless = expecting("{peak: 1, ready: 3}");
    hopeless.finds(Verdict::Fail, "expect", "30s into a wait of 5m, ");
    hopeless.finds(Verdict::Fail, "expect", "cannot come true");
    assert_eq!(hopeless.outcome.findings[0].at_ms, 30_000);
    // A target can fall again, and a peak that is just right can stay so.
    for counts in ["{target: 1, ready: 3}", "{peak: 2, ready: 3}"] {
        expecting(counts).finds(Verdict::Fail, "expect", "after 5m, ");
    }
}

#[test]
fn an_expect_gives_the_time_that_it_really_waited() {
    let mut core = Scripted::idle();
    core.slack = Some(Duration::from_secs(20));
    let run = core.play("steps: [expect: {groups: {lab: {ready: 2}}, within: 2 scan}]");
    let words = "after 40s, which is 2 scan (20s) and the slack";
    run.finds(Verdict::Fail, "expect", words);
    assert_eq!(run.outcome.findings[0].at_ms, 40_000);
}

#[test]
fn a_declared_surge_widens_a_step_by_just_that_much() {
    for (surge, conditions, complaint) in [
        (0, "groups: {a: {target: 4}}", None),
        (0, "groups: {a: {target: 3}}", Some("is 4, expected 3")),
        (1, "groups: {a: {target: 3}}", None),
        (1, "groups: {a: {target: 2}}", Some("is 4, expected 2..3")),
        (2, "groups: {a: {target: 2}}", None),
        (2, "groups: {a: {target: 5}}", Some("is 4, expected 5..7")),
        (1, "total: {ready: 3}", None),
        (1, "total: {ready: 2}", Some("is 5, expected 2..4")),
        (1, "groups: {a: {terminated: 1}}", None),
        (
            1,
            "groups: {a: {terminated: 2}}",
            Some("is 0, expected 1..3"),
        ),
        (1, "pods: {running: 1}", Some("is 2, expected 1")),
    ] {
        let scenario = format!(
            "version: 1
groups:
  - {{name: a, machine: {{cpu: 2, memory: 8Gi}}, min: 4, max: 9}}
  - {{name: b, machine: {{cpu: 2, memory: 8Gi}}, min: 1, max: 9}}
setup: [deploy: {{name: web, replicas: 2}}, wait: 2 scan]
steps: [expect: {{{conditions}, within: 1 scan}}]"
        );
        let mut core = Scripted::idle();
        core.surge = surge;
        let run = core.run_in(ClusterChoice::Embedded, &scenario);
        match complaint {
            Some(words) => run.finds(Verdict::Fail, "expect", words),
            None => run.passes(),
        }
        assert_eq!(run.outcome.terms.map(|it| it.surge), Some(surge));
    }
}
