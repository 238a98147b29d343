//! A core that has only NodePools: how groups are shown to it, and what it may bring along.

use async_trait::async_trait;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use nodelab::cores::Reference;
use nodelab_conformance::{
    Core, CoreContext, CoreError, Outcome, Plan, PlanRequest, Scenario, Skip, Suite, Timer, Verdict,
};
use serde_json::{Value, json};

fn of_pools() -> Reference {
    Reference::default().flag("--strategy=node-pools")
}

fn run(core: impl Core, text: &str) -> Outcome {
    let scenario = Scenario::parse("pools", &format!("version: 1\n{text}")).unwrap();
    let mut report = Suite::new(core).scenarios([scenario]).run();
    report.results.remove(0)
}

#[test]
fn the_reference_core_passes_with_pools_in_the_place_of_groups() {
    let report = Suite::new(of_pools()).run();
    report.assert_passed();
    assert!(report.count(Verdict::Pass) > 120, "{report}");
}

#[test]
fn a_pool_starts_as_its_group_does_and_keeps_its_bounds() {
    let text = "
groups:
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, min: 2, max: 4, size: 3, zones: [a, b], spot: true, labels: {team: a}}
steps:
  - expect: {groups: {lab: {ready: 3, originals: 3, launched: 0, raised: 0}}, pods: {running: 0}, within: 0s}
  - expect: {groups: {lab: {target: 2}}, within: 2 unneeded}
  - hold: {groups: {lab: {target: 2}}, for: 3 unneeded}
  - deploy: {name: web, replicas: 6, requests: {cpu: 1500m}, spec: {nodeSelector: {team: a, karpenter.sh/capacity-type: spot}}}
  - expect: {groups: {lab: {ready: 4, launched: 2}}, pods: {running: 4}, within: 2 boot}
  - hold: {groups: {lab: {peak: 4}}, for: 2 boot}
";
    let outcome = run(of_pools(), text);
    assert_eq!(outcome.verdict, Verdict::Pass, "{outcome}");
    assert!(outcome.notes[0].contains("shown as a NodePool"));
    let wrong = run(of_pools(), &text.replace("{peak: 4}", "{peak: 5}"));
    assert!(wrong.to_string().contains("pool:lab peak is 4"), "{wrong}");
}

#[test]
fn what_is_about_groups_as_such_is_skipped_with_its_cause() {
    let group =
        |name, more| format!("{{name: {name}, machine: {{cpu: 2, memory: 8Gi}}, max: 3{more}}}");
    let lab = group("lab", "");
    let twin = group("twin", "");
    for (text, cause) in [
        (
            format!("onlyGroups: true\ngroups: [{lab}]"),
            "the scenario is about them",
        ),
        (
            format!("groups: [{}]", group("lab", ", warmPool: 1")),
            "the `warmPool` of lab",
        ),
        (
            format!("groups: [{lab}]\nfaults: [{{kind: external-resize}}]"),
            "the fault external-resize",
        ),
        (
            format!("groups: [{lab}]\ncore: {{balance: true}}"),
            "it needs balancing",
        ),
        (
            format!("groups: [{lab}, {twin}]\nfaults: [{{kind: stockout, group: lab}}]"),
            "a stockout of lab spares twin",
        ),
    ] {
        let outcome = run(of_pools(), &text);
        assert_eq!(outcome.verdict, Verdict::Skip, "{outcome}");
        assert!(outcome.findings[0].message.contains(cause), "{outcome}");
    }
}

/// It brings a node class, and marks that as Ready after a while if its role is not `wrong`.
struct SlowStarter;

fn class(role: &str) -> Value {
    json!({"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "metadata": {"name": "default"}, "spec": {"role": role}})
}

#[async_trait]
impl Core for SlowStarter {
    fn name(&self) -> &str {
        "slow-starter"
    }

    fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Skip> {
        // The reference core would refuse the class, which this core sees to itself.
        let mut plan = of_pools().plan(&PlanRequest::new(request.cloud, request.clock))?;
        plan.settings = Plan::new(request).settings;
        plan.objects = vec![class("own")];
        let sign = json!([{"apiVersion": "karpenter.k8s.aws/v1", "kind": "EC2NodeClass", "name": "default", "condition": "Ready"}]);
        plan.ready = serde_json::from_value(sign).unwrap();
        Ok(plan)
    }

    async fn run(&self, context: CoreContext) -> Result<(), CoreError> {
        let api = |group, kind| {
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
            Api::<DynamicObject>::all_with(context.client(), &resource)
        };
        let classes = api("karpenter.k8s.aws", "EC2NodeClass");
        let spec = classes.get("default").await?.data["spec"].take();
        assert_eq!(spec["metadataOptions"]["httpTokens"], "required");
        let pool = api("karpenter.sh", "NodePool").get("default").await?;
        assert_eq!(
            pool.data["spec"]["disruption"]["budgets"],
            json!([{"nodes": "10%"}])
        );

        tokio::time::sleep(context.timers().scan * 20).await;
        let status = if spec["role"] == "wrong" {
            "False"
        } else {
            "True"
        };
        let ready = json!({"status": {"conditions": [{"type": "Ready", "status": status, "message": "no such role"}]}});
        (classes.patch_status("default", &PatchParams::default(), &Patch::Merge(ready))).await?;
        of_pools().run(context).await
    }
}

#[test]
fn the_steps_wait_until_the_core_is_ready_and_a_scenarios_object_replaces_the_cores() {
    let scenario = |more: &str| {
        format!(
            "catalogue: {{machines: [m5a.large]}}
setup:
  - apply: [{{apiVersion: karpenter.sh/v1, kind: NodePool, metadata: {{name: default}}, spec: {{}}}}{more}]
steps:
  - deploy: {{name: web, requests: {{cpu: 1}}}}
  - expect: {{pods: {{running: 1}}, within: boot + 5 scan}}"
        )
    };
    let outcome = run(SlowStarter, &scenario(""));
    assert_eq!(outcome.verdict, Verdict::Pass, "{outcome}");

    let outcome = run(SlowStarter, &scenario(&format!(", {}", class("wrong"))));
    assert_eq!(outcome.verdict, Verdict::Error, "{outcome}");
    let said = "the EC2NodeClass default did not become Ready: it says \"no such role\"";
    assert_eq!(outcome.findings[0].message, said);
}

/// It cannot be told how long a node may take.
struct Stubborn;

#[async_trait]
impl Core for Stubborn {
    fn name(&self) -> &str {
        "stubborn"
    }

    fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Skip> {
        let mut plan = of_pools().plan(request)?;
        plan.fixed_timers = vec![Timer::Provision];
        Ok(plan)
    }

    async fn run(&self, context: CoreContext) -> Result<(), CoreError> {
        assert_eq!(context.timers().provision.as_secs(), 900);
        of_pools().run(context).await
    }
}

#[test]
fn a_timer_that_the_core_cannot_be_told_is_noted_and_never_measured() {
    let text = "timers: {provision: 5m}\ncatalogue: {machines: [m5a.large]}\nsteps: [wait: 1m]";
    let outcome = run(Stubborn, text);
    assert_eq!(outcome.verdict, Verdict::Pass, "{outcome}");
    assert!(outcome.notes[0].ends_with("`provision`, and keeps its 15m"));
    let scenario = Scenario::parse("s", &format!("version: 1\n{text}")).unwrap();
    let report = Suite::new(Stubborn).scenarios([scenario]).measuring().run();
    assert_eq!(report.results[0].verdict, Verdict::Skip);
}
