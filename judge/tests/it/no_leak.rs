use crate::story::*;

fn kept(run: Run) -> Run {
    run.terms(|it| it.may_keep_empty_nodes = true)
}

fn launched() -> Run {
    kept(lab(0))
        .pending(1)
        .adds_one("a")
        .wait(SCAN)
        .pod_is_gone("p-1")
}

#[test]
fn an_instance_has_a_provisioning_timeout_to_get_a_node() {
    let run = |age: u64| launched().wait(age - SCAN).time_is_up();
    run(PROVISION - 1).passes();
    run(PROVISION).breaks(
        NoLeak,
        "after the faults were lifted, mock://a-1 has no Node",
    );
    launched().later().passes();
}

#[test]
fn an_instance_that_joined_was_ended_or_is_set_aside_has_not_leaked() {
    launched().joins("a-1").later().time_is_up().passes();
    launched().later().ends("a-1").time_is_up().passes();
    let aside = launched().becomes("a-1", Phase::Aside).later();
    aside.clone().time_is_up().passes();
    aside
        .becomes("a-1", Phase::Running)
        .time_is_up()
        .breaks(NoLeak, "has no Node");
}

#[test]
fn an_instance_whose_node_is_deleted_has_leaked_unless_it_is_another_clusters() {
    let run = kept(lab(1)).foreign_group("x", 1).later();
    run.clone()
        .node_is_gone("x-1")
        .later()
        .time_is_up()
        .passes();
    run.node_is_gone("a-1")
        .later()
        .time_is_up()
        .breaks(NoLeak, "mock://a-1 has no Node");
}

#[test]
fn a_cordon_or_taint_of_the_cores_does_not_stay() {
    let run = |age| kept(lab(1)).cordons("a-1").wait(age);
    run(PROVISION - 1).time_is_up().passes();
    run(PROVISION)
        .time_is_up()
        .breaks(NoLeak, "a-1 still has a cordon");
    run(PROVISION)
        .taints("a-1", "k")
        .time_is_up()
        .breaks(NoLeak, "a-1 still has a cordon");
    run(PROVISION).uncordons("a-1").time_is_up().passes();
    kept(lab(1))
        .taints("a-1", "k")
        .later()
        .time_is_up()
        .breaks(NoLeak, "a-1 still has the taint k");
}

#[test]
fn someone_elses_cordon_and_the_cores_labels_may_stay() {
    let run = kept(lab(1))
        .node("a-1", cordoned())
        .edits("a-1", Part::Label, "k", Change::Added);
    run.later().time_is_up().passes();
}

#[test]
fn a_node_that_registers_again_has_none_of_the_cores_marks() {
    let run = kept(lab(1))
        .cordons("a-1")
        .wait(SCAN)
        .node_is_gone("a-1")
        .joins("a-1");
    run.later().time_is_up().passes();
}

#[test]
fn a_soft_taint_does_not_keep_a_node_closed() {
    let run = lab(1)
        .edits("a-1", Part::SoftTaint, "k", Change::Added)
        .runs("web", "a-1");
    run.later().time_is_up().passes();
}

#[test]
fn a_node_of_a_pool_does_not_stay_unregistered() {
    let run = kept(pool(json!({}), &[]))
        .pending(1)
        .buys("medium")
        .wait(SCAN)
        .pod_is_gone("p-1");
    let run = run.joins_with("pool-1", tainted("karpenter.sh/unregistered", "NoExecute"));
    let run = run
        .wait(PROVISION - 1)
        .node("pool-1", labelled("seen", "again"));
    run.clone().time_is_up().passes();
    run.wait(1).time_is_up().breaks(
        NoLeak,
        "pool-1 still has the taint karpenter.sh/unregistered",
    );
}

#[test]
fn an_instance_that_begins_in_a_warm_pool_needs_no_node() {
    let run = |phase| {
        let instance = Instance {
            seq: 99,
            group: "a".into(),
            provider_id: "mock://warm".into(),
            node: "warm".into(),
            is_new: true,
            phase,
            offering: None,
            foreign: false,
            by: By::Other,
        };
        lab(0).sees(Event::Instance(instance)).later().time_is_up()
    };
    run(Phase::Aside).passes();
    run(Phase::Running).breaks(NoLeak, "mock://warm has no Node");
    let running_at = |phase| run(phase).judge().facts().cloud.instances["warm"].running_at;
    assert_eq!(
        (running_at(Phase::Aside), running_at(Phase::Running)),
        (None, Some(ms(HOUR)))
    );
}
