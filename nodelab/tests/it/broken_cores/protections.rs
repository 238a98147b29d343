//! Where `karpenter.sh/do-not-disrupt` protects, and where it does not.

use nodelab::cores::Reference;
use nodelab_conformance::{Core, Outcome, Scenario, Suite, Verdict};
use serde_json::json;

use super::{Flawed, flawed::misreads};

const WITH_GROUPS: &str = "version: 1
groups:
  - {name: system, machine: {cpu: 2, memory: 8Gi}, min: 1, max: 1}
  - {name: lab, machine: {cpu: 2, memory: 8Gi}, max: 3, size: 1}
setup:
  - patch: {group: system, merge: {spec: {unschedulable: true}}}
  - patch: {group: lab, merge: {metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}}}
  - deploy: {name: web, requests: {cpu: 100m}, annotations: {karpenter.sh/do-not-disrupt: 'true'}}
  - expect: {pods: {running: 1}, within: 5 scan}
  - patch: {group: system, merge: {spec: {unschedulable: false}}}
steps:
  - expect: {groups: {lab: {terminated: 1}}, pods: {evicted: 1}, within: 2 unneeded + 10 scan}
";

/// Once `first` has gone, `web` is alone on its node and would fit beside `second`.
const WITH_A_POOL: &str = "version: 1
catalogue: {machines: [m5a.large]}
setup:
  - apply:
      apiVersion: karpenter.sh/v1
      kind: NodePool
      metadata: {name: default}
      spec:
        template:
          spec:
            requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
steps:
  - deploy: {name: first, requests: {cpu: 1500m}}
  - expect: {pods: {running: 1}, within: boot + 5 scan}
  - deploy:
      name: web
      requests: {cpu: 100m}
      annotations:
        karpenter.sh/do-not-disrupt: 'true'
        cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'
  - expect: {pods: {running: 2}, within: 5 scan}
  - deploy: {name: second, requests: {cpu: 1500m}}
  - expect: {pods: {running: 3}, within: boot + 5 scan}
  - scale: {deployment: first, replicas: 0}
  - wait: 2 unneeded + 2 boot + 15 scan
";

fn run(core: impl Core + 'static, text: &str) -> Outcome {
    let scenario = Scenario::parse("protections", text).unwrap();
    let suite = Suite::new(core).scenarios([scenario]);
    suite.run().results.remove(0)
}

#[test]
fn a_core_with_groups_need_not_heed_it() {
    let outcome = run(Reference::default(), WITH_GROUPS);
    assert_eq!(outcome.verdict, Verdict::Pass, "{outcome}");
}

#[test]
fn in_a_pool_it_outranks_safe_to_evict() {
    let outcome = run(Reference::default(), WITH_A_POOL);
    assert_eq!(outcome.verdict, Verdict::Pass, "{outcome}");

    let flaw = misreads("pods", |pod| pod["metadata"]["annotations"] = json!({}));
    let blind = Flawed::new("ignores-do-not-disrupt", flaw);
    let outcome = run(blind, WITH_A_POOL);
    assert_eq!(outcome.verdict, Verdict::Fail, "{outcome}");
    assert!(
        outcome.to_string().contains("is annotated do-not-disrupt"),
        "{outcome}"
    );
}
