//! How a NodePool is read: what it allows, what it surely offers, and what is wrong with it.

use nodelab_judge::node_pool::{Spec, check, length};

use crate::story::*;

const TYPE: &str = "node.kubernetes.io/instance-type";
const CPUS: &str = "karpenter.k8s.aws/instance-cpu";

fn requiring(key: &str, operator: &str, values: &[&str]) -> Value {
    let requirement = json!({"key": key, "operator": operator, "values": values});
    json!({"template": {"spec": {"requirements": [requirement]}}})
}

fn allowed(spec: Value) -> Vec<&'static str> {
    let run = pool(spec, &[]).pending_with(1, cpu("1"));
    let is_allowed = |machine: &&str| {
        let findings = run.clone().buys(machine).outcome().findings;
        assert!(
            findings.iter().all(|it| it.message.contains("no NodePool")),
            "{findings:#?}"
        );
        findings.is_empty()
    };
    ["small", "medium", "large"]
        .into_iter()
        .filter(is_allowed)
        .collect()
}

fn problem(spec: Value) -> String {
    check(&json!({"spec": spec}))
        .expect_err("the spec is wrong")
        .to_string()
}

#[test]
fn each_operator_narrows_the_offerings() {
    assert_eq!(
        allowed(requiring(TYPE, "In", &["small", "large"])),
        ["small", "large"]
    );
    assert_eq!(
        allowed(requiring(TYPE, "NotIn", &["small"])),
        ["medium", "large"]
    );
    assert_eq!(allowed(requiring(TYPE, "Exists", &[])).len(), 3);
    assert_eq!(allowed(requiring(TYPE, "DoesNotExist", &[])).len(), 0);
    assert_eq!(allowed(requiring(CPUS, "Gt", &["4"])), ["large"]);
    assert_eq!(allowed(requiring(CPUS, "Lt", &["4"])), ["small"]);
    assert_eq!(allowed(requiring(CPUS, "Gte", &["4"])), ["medium", "large"]);
    assert_eq!(allowed(requiring(CPUS, "Lte", &["4"])), ["small", "medium"]);
    assert_eq!(allowed(requiring(TYPE, "Gt", &["4"])).len(), 0);
}

#[test]
fn a_label_of_the_cloud_that_no_offer_has_may_be_made_up_and_need_not_be() {
    for key in ["eks.amazonaws.com/x", "topology.k8s.aws/zone-id"] {
        let spec = requiring(key, "In", &["x"]);
        assert_eq!(allowed(spec.clone()).len(), 3);
        pool(spec, &[]).pending(1).later().time_is_up().passes();
    }
}

#[test]
fn a_label_that_describes_machines_cannot_be_made_up() {
    for key in ["kubernetes.io/arch", "karpenter.sh/capacity-type"] {
        assert_eq!(allowed(requiring(key, "In", &["x"])).len(), 0);
        assert_eq!(allowed(requiring(key, "Exists", &[])).len(), 0);
        assert_eq!(allowed(requiring(key, "NotIn", &["x"])).len(), 3);
    }
}

#[test]
fn a_pools_nodes_have_its_name_its_labels_and_the_one_value_that_it_dictates() {
    let specs = [
        json!({"template": labelled("team", "x")}),
        requiring("team", "In", &["x"]),
    ];
    for spec in specs {
        let run = |key, value| pool(spec.clone(), &[]).waits("p-1", selects(key, value));
        run("team", "x")
            .time_is_up()
            .breaks(Converges, "small in pool");
        run("karpenter.sh/nodepool", POOL)
            .time_is_up()
            .breaks(Converges, "small in pool");
        run("team", "y")
            .buys("small")
            .breaks(NoFutileGrowth, "no pending pod fits");
    }
}

#[test]
fn a_pools_taints_keep_pods_off() {
    let run = pool(json!({"template": tainted("gpu", "NoSchedule")}), &[]);
    run.clone().pending(1).time_is_up().passes();
    run.clone()
        .pending(1)
        .buys("medium")
        .breaks(NoFutileGrowth, "no pending pod fits");
    run.waits("p-1", tolerates_all())
        .time_is_up()
        .breaks(Converges, "small in pool");
}

#[test]
fn what_hangs_on_the_cores_choice_is_allowed_and_not_owed() {
    let varied = json!({"key": TYPE, "operator": "Exists", "minValues": 2});
    let specs = [
        requiring("team", "In", &["x", "y"]),
        requiring("team", "NotIn", &["y"]),
        requiring("karpenter.k8s.aws/instance-generation", "In", &["5"]),
        json!({"template": {"spec": {"requirements": [varied]}}}),
        json!({"template": {"spec": {"startupTaints": [{"key": "cni", "effect": "NoSchedule"}]}}}),
    ];
    for spec in specs {
        let run = pool(spec, &[]);
        run.clone().pending(1).time_is_up().passes();
        let picky = |amount| {
            run.clone()
                .waits("p-1", merged(cpu(amount), selects("team", "x")))
        };
        picky("2").buys("small").passes();
        picky("2001m")
            .buys("small")
            .breaks(NoFutileGrowth, "no pending pod fits");
        run.pending(1).buys("medium").buys("large").passes();
    }
}

#[test]
fn a_swap_may_be_for_pods_that_need_a_label_of_the_cores_choice() {
    let run = |spec| {
        let run = pool(spec, &["large"]).terms(|it| it.swap_surge = 1);
        run.runs_with("web", "pool-1", selects("team", "x"))
            .buys("small")
    };
    run(requiring("team", "In", &["x", "y"])).is_excused(Excuse::Swap);
    run(json!({})).breaks(NoFutileGrowth, "no pod was pending");
}

#[test]
fn a_pools_own_taints_are_no_closing() {
    for kind in ["taints", "startupTaints"] {
        let spec = json!({"template": {"spec": {kind: [{"key": "own", "effect": "NoSchedule"}]}}});
        let run = pool(spec, &["small"]).runs("web", "pool-1");
        run.clone()
            .taints("pool-1", "own")
            .later()
            .time_is_up()
            .passes();
        run.taints("pool-1", "other")
            .later()
            .time_is_up()
            .breaks(NoLeak, "the taint other");
    }
}

#[test]
fn a_deleted_pool_differs_from_one_with_an_empty_spec() {
    let run = pool(json!({"disruption": null}), &[]).pending(1);
    run.clone().buys("medium").passes();
    run.node_pool(Value::Null)
        .later()
        .buys("medium")
        .breaks(WithinLimits, "no NodePool");
}

#[test]
fn a_sound_spec_passes_the_check() {
    let disruption =
        json!({"consolidateAfter": "Never", "budgets": [{"nodes": "100%"}, {"nodes": "0"}]});
    for spec in [
        json!({}),
        json!({"disruption": disruption}),
        requiring(CPUS, "Gt", &["-1"]),
        requiring(TYPE, "In", &["x"]),
        requiring(TYPE, "NotIn", &[]),
    ] {
        assert_eq!(check(&json!({"spec": spec})), Ok(()));
    }
}

#[test]
fn a_problem_names_its_place() {
    let place = "spec.template.spec.requirements.0.operator";
    assert_eq!(
        problem(requiring(TYPE, "In", &[])),
        format!("{place}: In needs at least one value")
    );
    for values in [&[][..], &["1", "2"], &["1.5"]] {
        assert_eq!(
            problem(requiring(CPUS, "Lt", values)),
            format!("{place}: Lt needs one whole number")
        );
    }
    assert!(problem(requiring(CPUS, "Near", &[])).starts_with("spec: unknown variant `Near`"));
    for nodes in ["101%", "-1", "some", "%"] {
        let found = problem(json!({"disruption": {"budgets": [{"nodes": "1"}, {"nodes": nodes}]}}));
        assert!(
            found.starts_with("spec.disruption.budgets.1.nodes: nodes must be"),
            "{found}"
        );
    }
    let found = problem(json!({"disruption": {"consolidateAfter": "soon"}}));
    assert!(
        found.starts_with("spec.disruption.consolidateAfter: "),
        "{found}"
    );
}

#[test]
fn a_length_is_a_time_or_never() {
    assert!(matches!(length("Never"), Ok(None)));
    assert!(matches!(length("90s"), Ok(Some(_))));
    assert!(length("never").is_err());
}

#[test]
fn a_concealed_spec_hides_annotation_values_and_still_shows_a_change() {
    let concealed = |value| {
        let spec: Spec = decoded!(json!({"template": annotated("token", value)}));
        spec.concealed()
    };
    let text = json!(concealed("hunter2")).to_string();
    assert!(
        text.contains("token") && !text.contains("hunter2"),
        "{text}"
    );
    assert_eq!(concealed("hunter2"), concealed("hunter2"));
    assert_ne!(concealed("hunter2"), concealed("hunter3"));
}
