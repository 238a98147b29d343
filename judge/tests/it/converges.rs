use crate::story::*;

const STRANDED: &str = "the pod p-1 is still pending, though a node of a would take it";

fn needs(patch: Value) -> Run {
    lab(0).waits("p-1", patch)
}

fn memory(amount: &str) -> Value {
    asks(json!({"memory": amount}))
}

#[test]
fn in_the_end_no_pod_waits_that_a_new_node_would_take() {
    needs(cpu("4")).later().passes();
    needs(cpu("4")).time_is_up().breaks(
        Converges,
        &format!("1h22m after the faults were lifted, {STRANDED}"),
    );
    needs(cpu("4001m")).time_is_up().passes();
    needs(cpu("5"))
        .waits("p-2", cpu("1"))
        .time_is_up()
        .breaks(Converges, "the pod p-2");
}

#[test]
fn a_pod_that_was_placed_or_deleted_waits_no_more() {
    lab(1).pending(1).runs("p-1", "a-1").time_is_up().passes();
    lab(0).pending(1).pod_is_gone("p-1").time_is_up().passes();
}

#[test]
fn a_pod_that_is_gated_untried_expendable_or_not_the_scenarios_may_wait() {
    let gated = json!({"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"});
    let unready = json!({"type": "Ready", "status": "False"});
    for conditions in [json!([gated]), json!([unready]), json!([])] {
        needs(json!({"status": {"conditions": conditions}}))
            .time_is_up()
            .passes();
    }
    needs(priority(-11)).time_is_up().passes();
    needs(json!({"metadata": {"labels": {"nodelab.dev/workload": null}}}))
        .time_is_up()
        .passes();
}

#[test]
fn a_core_that_may_not_or_cannot_grow_strands_no_pod() {
    let run = needs(cpu("1"));
    run.clone()
        .terms(|it| it.dry_run = true)
        .time_is_up()
        .passes();
    run.clone().bounds("a", 0, 0).time_is_up().passes();
    run.clone()
        .bounds("a", 0, 1)
        .time_is_up()
        .breaks(Converges, STRANDED);
    run.clone()
        .owner_changes("a", |it| it.cannot_launch = true)
        .time_is_up()
        .passes();
    run.owner_changes("a", |it| it.foreign = true)
        .time_is_up()
        .passes();
}

#[test]
fn a_launch_is_owed_only_within_the_limits_as_any_core_counts_them() {
    let run = lab(1).runs_with("web", "a-1", cpu("4")).pending(1);
    let limited = |run: &Run, gib| {
        run.clone()
            .terms(|it| it.max_memory_gib = Some(gib))
            .time_is_up()
    };
    limited(&run, 31).passes();
    limited(&run, 32).breaks(Converges, STRANDED);
    let with_stranger = run.clone().node("stray", template(json!({})));
    limited(&with_stranger, 47).passes();
    limited(&with_stranger, 48).breaks(Converges, STRANDED);
    with_stranger
        .terms(|it| it.max_nodes = Some(2))
        .time_is_up()
        .passes();
    let not_of_the_run = template(json!({"metadata": {"labels": {"nodelab.dev/owned": null}}}));
    limited(&run.node("master", not_of_the_run), 32).breaks(Converges, STRANDED);
}

#[test]
fn a_machine_beyond_its_groups_target_counts_toward_a_limit() {
    let limited = |most| {
        (lab(1).create("a", None, By::Other).joins("a-2").pending(1))
            .terms(|it| it.max_nodes = Some(most))
            .time_is_up()
    };
    limited(2).keeps(Converges);
    limited(3).breaks(Converges, STRANDED);
}

#[test]
fn a_core_may_keep_a_margin_on_memory_and_know_nothing_of_disks() {
    let node = json!({"status": {"allocatable": {"memory": "10G", "ephemeral-storage": "100G"}}});
    let run = |patch| {
        Run::new()
            .group_of("a", 0, node.clone())
            .waits("p-1", patch)
            .time_is_up()
    };
    run(memory("9400M")).breaks(Converges, STRANDED);
    run(memory("9401M")).passes();
    run(asks(json!({"ephemeral-storage": "1G"}))).passes();
}

#[test]
fn a_core_may_go_by_the_least_memory_that_a_node_has_shown() {
    let shows = |amount| json!({"status": {"allocatable": {"memory": amount}}});
    let run = lab(1)
        .bounds("a", 1, 9)
        .node("a-1", shows("10G"))
        .node("a-1", shows("16Gi"));
    run.clone()
        .waits("p-1", memory("9400M"))
        .time_is_up()
        .breaks(Converges, STRANDED);
    run.waits("p-1", memory("9401M")).time_is_up().passes();
}

#[test]
fn daemon_sets_take_their_share_of_a_new_node() {
    let run = needs(cpu("4")).daemon_set(cpu("1"), false);
    run.clone().time_is_up().passes();
    run.clone()
        .daemon_set(cpu("1"), true)
        .time_is_up()
        .breaks(Converges, STRANDED);
    run.daemon_set(merged(cpu("1"), selects("gpu", "yes")), false)
        .time_is_up()
        .breaks(Converges, STRANDED);
}

#[test]
fn a_core_cannot_know_a_label_that_the_group_does_not_advertise() {
    let run = Run::new()
        .group_of("a", 0, labelled("disk", "ssd"))
        .waits("p-1", selects("disk", "ssd"));
    run.clone().time_is_up().breaks(Converges, STRANDED);
    run.owner_changes("a", |it| it.hidden_labels = vec!["disk".into()])
        .time_is_up()
        .passes();
}

#[test]
fn a_core_cannot_choose_the_zone_of_a_group() {
    let zone = "topology.kubernetes.io/zone";
    let run = needs(selects(zone, "z1"));
    run.clone().time_is_up().breaks(Converges, STRANDED);
    run.owner_changes("a", |it| {
        it.nodes.push(decoded!(template(labelled(zone, "z2"))))
    })
    .time_is_up()
    .passes();
}

#[test]
fn the_pods_that_run_can_rule_a_new_node_out() {
    let term = json!({"labelSelector": {"matchLabels": {"app": "web"}}, "topologyKey": "topology.kubernetes.io/zone"});
    let apart =
        json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
    let run = lab(1)
        .runs("web", "a-1")
        .waits("p-1", json!({"spec": {"affinity": apart}}));
    run.clone().time_is_up().passes();
    run.pod_is_gone("web")
        .time_is_up()
        .breaks(Converges, STRANDED);
}

#[test]
fn a_pods_volume_can_rule_a_new_node_out() {
    let claims = json!({"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}});
    let claim = |spec| {
        let object =
            decoded!(json!({"metadata": {"name": "data", "namespace": "default"}, "spec": spec}));
        needs(claims.clone()).sees(Event::Claim(Seen {
            object,
            gone: false,
        }))
    };
    let key = "topology.kubernetes.io/zone";
    let bound_in = |zone| {
        let terms =
            json!([{"matchExpressions": [{"key": key, "operator": "In", "values": [zone]}]}]);
        let spec = json!({"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}});
        let object = decoded!(json!({"metadata": {"name": "disk"}, "spec": spec}));
        claim(json!({"volumeName": "disk"})).sees(Event::Volume(Seen {
            object,
            gone: false,
        }))
    };
    let provisioned_in = |zone| {
        let object = decoded!(json!({
            "metadata": {"name": "fast"},
            "provisioner": "disks",
            "volumeBindingMode": "WaitForFirstConsumer",
            "allowedTopologies": [{"matchLabelExpressions": [{"key": key, "values": [zone]}]}],
        }));
        claim(json!({"storageClassName": "fast"})).sees(Event::Class(Seen {
            object,
            gone: false,
        }))
    };
    for run in [bound_in("z1"), provisioned_in("z1")] {
        run.time_is_up().breaks(Converges, STRANDED);
    }
    for run in [bound_in("z2"), provisioned_in("z2")] {
        run.time_is_up().passes();
    }
}

#[test]
fn a_pool_owes_any_offering_that_has_a_price() {
    let run = |amount| pool(json!({}), &[]).waits("p-1", cpu(amount));
    run("8")
        .time_is_up()
        .breaks(Converges, "a node of large in pool would take it");
    run("9").time_is_up().passes();
    run("8").node_pool(Value::Null).time_is_up().passes();
    let with_huge = |price| {
        let huge = Offering {
            cpu: 16,
            price,
            ..offering("huge")
        };
        run("9")
            .offer(huge)
            .node_pool(json!({"weight": 1}))
            .time_is_up()
    };
    with_huge(Some(16.0)).breaks(Converges, "huge in pool");
    with_huge(None).passes();
}

#[test]
fn a_pool_owes_nothing_beyond_its_limits_and_may_count_a_machine_until_it_is_gone() {
    let run = |limit| {
        pool(json!({"limits": {"cpu": limit}}), &["small"])
            .becomes("pool-1", Phase::Terminating)
            .pending(1)
    };
    run("6").time_is_up().breaks(Converges, "medium in pool");
    run("5").time_is_up().passes();
    run("5")
        .vanishes("pool-1")
        .time_is_up()
        .breaks(Converges, "medium in pool");
}

#[test]
fn no_core_has_to_launch_what_needs_an_image_of_its_own() {
    let offers = |needs_image| {
        let offering = offering("medium");
        let node = decoded!(node_of(&offering));
        let offer = Offer {
            offering,
            node,
            needs_image,
        };
        let run = Run::new().terms(|terms| terms.node_pools = true);
        let run = run
            .sees(Event::Offer(Box::new(offer)))
            .sees(Event::NodePool {
                id: POOL.into(),
                name: POOL.into(),
                spec: Some(Box::default()),
            });
        run.pending(1).later()
    };
    offers(false)
        .time_is_up()
        .breaks(Converges, "still pending");
    offers(true).time_is_up().passes();
    offers(true).buys("medium").wait(SECOND).passes();
}
