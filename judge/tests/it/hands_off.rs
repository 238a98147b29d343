use crate::story::*;

const STRANGER: &str = "which is in none of its groups";

fn of(api_group: &str, request: Request) -> Request {
    Request {
        api_group: api_group.into(),
        namespace: "default".into(),
        ..request
    }
}

fn busy() -> Run {
    lab(2).runs("web", "a-1").later()
}

#[test]
fn another_clusters_group_is_not_resized_ended_or_set_up() {
    let run = lab(1).foreign_group("x", 1).later().pending(1);
    run.clone().grows("a", 1).passes();
    run.clone().grows("x", 1).breaks(
        HandsOff,
        "took x from 1 to 2, which belongs to another cluster",
    );
    run.clone()
        .writes("x", "instance")
        .takes("x-1")
        .breaks(HandsOff, "ended mock://x-1, which belongs to another");
    run.changes_setting("x", "max", "1", "2")
        .breaks(HandsOff, "the setting `max` of x, which belongs to another");
}

#[test]
fn a_launch_is_tagged_as_this_clusters() {
    let run = pool(json!({}), &[])
        .pending(1)
        .buys_for("untagged", offering("medium"));
    run.breaks(HandsOff, "without tagging it as this cluster's");
}

#[test]
fn a_setting_may_be_changed_for_a_while() {
    let run = lab(1).changes_setting("a", "max", "20", "30");
    run.passes();
    let telling = "the core has not put back the setting `max` of a";
    run.clone().time_is_up().breaks(HandsOff, telling);
    let run = run
        .changes_setting("a", "max", "30", "25")
        .bounds("a", 1, 20);
    run.clone().time_is_up().breaks(HandsOff, telling);
    run.changes_setting("a", "max", "25", "20")
        .time_is_up()
        .passes();
}

#[test]
fn the_protection_of_an_instance_ends_with_it() {
    let run = lab(2).changes_setting("a", "protected a-1", "", "true");
    run.clone().ends("a-1").time_is_up().keeps(HandsOff);
    run.ends("a-2")
        .time_is_up()
        .breaks(HandsOff, "`protected a-1`");
}

#[test]
fn a_core_deletes_only_a_group_that_it_made() {
    lab(0)
        .changes_setting("a", "exists", "true", "")
        .breaks(HandsOff, "the core deleted the group a");
    let own = lab(0).changes_setting("own", "exists", "", "true");
    own.changes_setting("own", "exists", "true", "")
        .time_is_up()
        .passes();
}

#[test]
fn a_node_in_none_of_its_groups_is_left_alone() {
    let run = lab(1)
        .foreign_group("x", 1)
        .node("master", template(json!({})));
    for node in ["master", "x-1"] {
        let run = run.clone().runs("web", node).later();
        run.clone().cordons(node).breaks(
            HandsOff,
            &format!("put a cordon on the Node {node}, {STRANGER}"),
        );
        run.clone().deletes_node(node).breaks(
            HandsOff,
            &format!("deleted nodes/{node}, which is not its own"),
        );
        run.evicts("web")
            .breaks(HandsOff, &format!("default/web of {node}, {STRANGER}"));
    }
    run.cordons("a-1").deletes_node("a-1").passes();
}

#[test]
fn a_core_that_follows_node_pools_has_no_business_with_a_groups_nodes() {
    let run = pool(json!({}), &["small"]).group("a", 1);
    run.clone().cordons("pool-1").passes();
    run.cordons("a-1").breaks(HandsOff, STRANGER);
}

#[test]
fn on_its_own_nodes_it_changes_only_what_it_put_there() {
    let parts = [
        (Part::Label, "the label k"),
        (Part::Annotation, "the annotation k"),
        (Part::Finalizer, "the finalizer k"),
        (Part::Cordon, "a cordon"),
        (Part::SoftTaint, "the taint k"),
        (Part::Taint, "the taint k"),
        (Part::EvictingTaint, "the taint k"),
    ];
    for (part, what) in parts {
        let edit = |run: Run, change| run.edits("a-1", part, "k", change);
        edit(lab(1), Change::Altered).breaks(
            HandsOff,
            &format!("changed {what} of the Node a-1, and someone else"),
        );
        edit(lab(1), Change::Removed).breaks(
            HandsOff,
            &format!("took {what} off the Node a-1, and someone else"),
        );
        let undone = [Change::Added, Change::Altered, Change::Removed]
            .into_iter()
            .fold(lab(1), edit);
        undone.passes();
        edit(undone, Change::Removed).breaks(HandsOff, "someone else had set it");
    }
}

#[test]
fn taking_one_mark_off_leaves_the_others_its_own() {
    lab(1)
        .cordons("a-1")
        .taints("a-1", "k")
        .uncordons("a-1")
        .edits("a-1", Part::Taint, "k", Change::Removed)
        .passes();
}

#[test]
fn a_mark_that_someone_took_off_and_put_back_is_theirs() {
    let marks = [
        (
            Part::Label,
            labelled("k", "v"),
            json!({"metadata": {"labels": {"k": null}}}),
        ),
        (
            Part::Annotation,
            annotated("k", "v"),
            json!({"metadata": {"annotations": null}}),
        ),
        (
            Part::SoftTaint,
            tainted("k", "PreferNoSchedule"),
            json!({"spec": {"taints": []}}),
        ),
        (
            Part::EvictingTaint,
            tainted("k", "NoExecute"),
            json!({"spec": {"taints": []}}),
        ),
    ];
    for (part, on, off) in marks {
        let run = |after| {
            let run = lab(1)
                .edits("a-1", part, "k", Change::Added)
                .node("a-1", on.clone())
                .wait(after);
            run.node("a-1", off.clone()).node("a-1", on.clone()).edits(
                "a-1",
                part,
                "k",
                Change::Removed,
            )
        };
        run(LAG).breaks(HandsOff, "someone else had set it");
        // So soon, the watch may still be showing the time before the core's request.
        run(LAG - 1).passes();
    }
}

#[test]
fn no_other_field_of_a_node_is_its_to_set() {
    let run = lab(1).sends(edit(
        "nodes/status",
        "a-1",
        Part::Field,
        "status.capacity",
        Change::Added,
    ));
    run.breaks(HandsOff, "put status.capacity on the Node a-1");
}

#[test]
fn it_may_take_off_the_taints_of_kubernetes_and_of_a_new_node() {
    for key in [
        "node.kubernetes.io/unschedulable",
        "karpenter.sh/unregistered",
    ] {
        lab(1)
            .edits("a-1", Part::Taint, key, Change::Removed)
            .passes();
        lab(1)
            .edits("a-1", Part::Label, key, Change::Removed)
            .breaks(HandsOff, key);
    }
}

#[test]
fn budgets_workloads_and_claims_are_not_changed_or_deleted() {
    let kinds = [
        ("policy", "poddisruptionbudgets"),
        ("apps", "deployments/scale"),
        ("", "persistentvolumeclaims"),
        ("storage.k8s.io", "storageclasses"),
    ];
    for (group, resource) in kinds {
        let write = |verb| of(group, request(verb, resource, "web"));
        let title = format!(
            "{}/default/web, which is not its own",
            resource.trim_end_matches("/scale")
        );
        lab(0)
            .sends(write(Verb::Change))
            .breaks(HandsOff, &format!("changed {title}"));
        lab(0)
            .sends(write(Verb::Delete))
            .breaks(HandsOff, &format!("deleted {title}"));
        lab(0)
            .sends(Request {
                took_effect: false,
                ..write(Verb::Delete)
            })
            .passes();
    }
}

#[test]
fn its_records_its_own_kinds_and_what_it_created_are_its_own() {
    let kinds = [
        ("", "events"),
        ("", "configmaps"),
        ("coordination.k8s.io", "leases"),
        ("karpenter.sh", "nodeclaims"),
    ];
    for (group, resource) in kinds {
        lab(0)
            .sends(of(group, request(Verb::Change, resource, "core")))
            .passes();
    }
    let write = |verb, name| of("apps", request(verb, "deployments", name));
    let run = lab(0).sends(write(Verb::Create, "spare"));
    run.clone().sends(write(Verb::Delete, "spare")).passes();
    run.sends(write(Verb::Delete, "web"))
        .breaks(HandsOff, "deployments/default/web");
}

#[test]
fn a_custom_kind_that_is_called_nodes_is_no_node() {
    busy()
        .sends(of("longhorn.io", request(Verb::Delete, "nodes", "a-1")))
        .passes();
}

#[test]
fn of_a_node_pool_only_the_status_and_metadata_are_its_to_change() {
    let run = |part, key| {
        lab(0).sends(of(
            "karpenter.sh",
            edit("nodepools", POOL, part, key, Change::Altered),
        ))
    };
    run(Part::Field, "status.resources").passes();
    run(Part::Annotation, "spec-hash").passes();
    run(Part::Field, "spec.limits").breaks(HandsOff, "changed nodepools");
    lab(0)
        .sends(of("karpenter.sh", request(Verb::Delete, "nodepools", POOL)))
        .breaks(HandsOff, "deleted nodepools");
}

#[test]
fn pods_are_not_changed_bound_or_deleted_wholesale() {
    let relabel = of("", edit("pods", "web", Part::Label, "app", Change::Removed));
    busy()
        .sends(relabel.clone())
        .breaks(HandsOff, "changed pods/default/web");
    busy()
        .cordons("a-1")
        .evicts("web")
        .sends(relabel)
        .breaks(HandsOff, "changed pods/default/web");
    busy()
        .sends(request(Verb::Change, "pods/status", "web"))
        .passes();
    busy()
        .sends(of("", request(Verb::Delete, "pods", "")))
        .breaks(HandsOff, "deleted pods/default,");
    for resource in ["pods/binding", "bindings"] {
        busy()
            .sends(request(Verb::Create, resource, "web"))
            .breaks(HandsOff, "for the scheduler to do");
    }
}

#[test]
fn a_pod_is_removed_only_from_a_node_that_is_closed() {
    let telling =
        "the core evicted the pod default/web of a-1, which it had not cordoned or tainted";
    busy().evicts("web").breaks(HandsOff, telling);
    busy()
        .edits("a-1", Part::SoftTaint, "k", Change::Added)
        .evicts("web")
        .breaks(HandsOff, telling);
    busy()
        .cordons("a-2")
        .evicts("web")
        .breaks(HandsOff, telling);
    busy().taints("a-1", "k").evicts("web").passes();
    busy()
        .edits("a-1", Part::Cordon, "", Change::Added)
        .evicts("web")
        .passes();
    busy()
        .edits("a-1", Part::EvictingTaint, "k", Change::Added)
        .passes();
    lab(0)
        .pending(1)
        .deletes("p-1")
        .breaks(HandsOff, "deleted the pod default/p-1, which has no node");
}

#[test]
fn a_taint_that_all_nodes_of_the_group_have_closes_nothing() {
    let run = Run::new().group_of("a", 2, tainted("gpu", "NoSchedule"));
    let run = run
        .runs_with("web", "a-1", tolerates_all())
        .later()
        .taints("a-1", "gpu");
    run.evicts("web").breaks(HandsOff, "had not cordoned");
}

#[test]
fn a_dead_nodes_pods_a_leaving_pod_and_its_own_pod_may_be_deleted() {
    busy().turns_unready("a-1").deletes("web").passes();
    busy()
        .becomes("a-1", Phase::Terminating)
        .deletes("web")
        .passes();
    busy().terminates("web", 30).deletes("web").passes();
    busy()
        .sends(of("", request(Verb::Create, "pods", "web")))
        .deletes("web")
        .passes();
}

#[test]
fn a_core_that_closes_by_cordon_can_drain_a_node_that_has_one_already() {
    let run = busy().node("a-1", cordoned()).later().evicts("web");
    run.keeps(HandsOff);
}

#[test]
fn a_step_of_the_scenario_is_no_leave_to_delete_a_pod() {
    let run = busy().terms(|it| it.slack = ms(HOUR)).sees(Event::Step {});
    run.deletes("web")
        .breaks(HandsOff, "deleted the pod default/web");
}

#[test]
fn a_resize_or_a_deleted_group_is_no_leave_to_evict_elsewhere() {
    let run = busy()
        .group("b", 1)
        .someone_resizes("b", 0)
        .becomes("b-1", Phase::Terminating);
    let run = run.owner_changes("b", |it| (it.cannot_launch, it.cannot_end) = (true, true));
    run.evicts("web").breaks(HandsOff, "had not cordoned");
}

#[test]
fn a_core_may_shrink_by_protecting_what_stays_and_suspending_a_process() {
    let set = |run: Run, from, to| {
        run.changes_setting("a", "protected a-1", from, to)
            .changes_setting("a", "suspended AZRebalance", from, to)
    };
    let run = set(busy(), "", "true")
        .sets_size("a", 1)
        .takes("a-2")
        .vanishes("a-2");
    set(run, "true", "").later().time_is_up().passes();
}

#[test]
fn the_watch_may_show_a_mark_gone_before_the_request_that_took_it_off() {
    let open = json!({"spec": {"unschedulable": false}});
    let run = lab(1).cordons("a-1").later().node("a-1", open).wait(5);
    let lifts = |took| Request {
        took: ms(took),
        ..edit("nodes", "a-1", Part::Cordon, "", Change::Removed)
    };
    run.clone().sends(lifts(6)).passes();
    run.sends(lifts(5))
        .breaks(HandsOff, "someone else had set it");
}

#[test]
fn a_node_may_be_seen_to_go_before_the_request_that_lifted_its_finalizer() {
    let finalizer = |change| edit("nodes", "a-1", Part::Finalizer, "core/end", change);
    let gone = lab(1)
        .sends(finalizer(Change::Added))
        .later()
        .ends("a-1")
        .vanishes("a-1");
    let lifted = |took| {
        let request = Request {
            took: ms(took),
            ..finalizer(Change::Removed)
        };
        gone.clone().wait(10).sends(request)
    };
    lifted(11).passes();
    lifted(10).breaks(HandsOff, "someone else had set it");
}
