use crate::story::*;

/// The core has read a size of 2, and someone has since added `a-3`, which took this pod.
fn overtaken(pod: Value) -> Run {
    let run = lab(2)
        .reads()
        .someone_resizes("a", 3)
        .create("a", None, By::Other);
    run.joins("a-3").runs_with("web", "a-3", pod)
}

/// The core has read a size of 3, and someone has since lowered it to 1.
fn undercut() -> Run {
    lab(3).reads().someone_resizes("a", 1)
}

#[test]
fn a_size_that_would_have_ended_nothing_is_excused_and_its_pod_still_counts_as_lost() {
    let run = overtaken(json!({})).sets_size("a", 2).takes("a-3");
    // One use is for the pod, and one for the node's youth.
    run.passes_with(&[(Excuse::WriteRace, 2)]);
    let outcome = run.outcome();
    assert_eq!(outcome.pods_lost, Some(1));
    assert_eq!(outcome.windows, ["lost-update on a"]);
}

#[test]
fn the_same_write_without_the_race_is_not() {
    let run = lab(2)
        .someone_resizes("a", 3)
        .create("a", None, By::Other)
        .joins("a-3");
    run.runs("web", "a-3")
        .sets_size("a", 2)
        .takes("a-3")
        .breaks(DrainFirst, "ended a-3");
}

#[test]
fn a_size_that_would_have_ended_an_instance_anyway_is_not() {
    overtaken(json!({}))
        .sets_size("a", 1)
        .takes("a-3")
        .breaks(DrainFirst, "ended a-3");
}

#[test]
fn a_named_delete_under_a_protected_pod_is_not() {
    let run = overtaken(annotated(SAFE_TO_EVICT, "false")).ends("a-3");
    run.breaks(DrainFirst, "ended a-3 under the pod default/web");
    run.breaks(NoEarlyRemoval, "after it joined");
}

#[test]
fn the_sender_saw_the_instances_that_were_in_the_group_when_it_read() {
    let busy = lab(3).runs("web", "a-1").later();
    let left_before = busy
        .clone()
        .becomes("a-3", Phase::Terminating)
        .reads()
        .create("a", None, By::Other);
    left_before
        .sets_size("a", 2)
        .takes("a-1")
        .is_excused(Excuse::WriteRace);
    let left_after = busy
        .reads()
        .becomes("a-3", Phase::Terminating)
        .create("a", None, By::Other);
    left_after
        .sets_size("a", 2)
        .takes("a-1")
        .breaks(DrainFirst, "ended a-1");
}

#[test]
fn a_protected_node_or_a_pods_grace_that_such_a_size_costs_is_excused() {
    let raced = |run: Run| {
        run.reads()
            .someone_resizes("a", 3)
            .sets_size("a", 2)
            .takes("a-1")
    };
    raced(lab(2).node("a-1", annotated(SCALE_DOWN_DISABLED, "true"))).is_excused(Excuse::WriteRace);
    raced(lab(2).runs("web", "a-1").terminates("web", 30)).is_excused(Excuse::WriteRace);
}

#[test]
fn growth_is_measured_from_the_size_that_was_read() {
    undercut()
        .pending(1)
        .sets_size("a", 4)
        .is_excused(Excuse::WriteRace);
    undercut()
        .pending(1)
        .sets_size("a", 5)
        .breaks(NoRunaway, "2 nodes on their way for 1");
    lab(3)
        .someone_resizes("a", 1)
        .pending(1)
        .sets_size("a", 4)
        .breaks(NoRunaway, "3 nodes on their way");
    lab(3)
        .someone_resizes("a", 1)
        .reads()
        .pending(1)
        .sets_size("a", 4)
        .breaks(NoRunaway, "3 nodes on their way");
}

#[test]
fn growth_with_no_pod_pending_is_not_excused() {
    undercut().sets_size("a", 3).is_excused(Excuse::WriteRace);
    undercut()
        .sets_size("a", 4)
        .breaks(NoFutileGrowth, "no pod was pending");
    undercut()
        .grows("a", 1)
        .breaks(NoFutileGrowth, "no pod was pending");
}

#[test]
fn three_to_forty_with_a_maximum_of_twenty_is_not_excused() {
    let run = lab(3)
        .pending(40)
        .reads()
        .someone_resizes("a", 4)
        .sets_size("a", 40);
    run.breaks(WithinLimits, "to 40, outside 0..20");
}

#[test]
fn an_increase_is_held_to_the_maximum_from_the_size_that_was_read() {
    let run = |more| {
        lab(3)
            .bounds("a", 0, 5)
            .later()
            .pending(9)
            .reads()
            .someone_resizes("a", 5)
            .grows("a", more)
    };
    run(2).is_excused(Excuse::WriteRace);
    run(3).breaks(WithinLimits, "from 5 to 8, outside 0..5");
}

#[test]
fn a_delete_is_held_to_the_minimum_from_the_size_that_was_read() {
    let run = |min| {
        lab(3)
            .bounds("a", min, 9)
            .later()
            .reads()
            .someone_resizes("a", 2)
            .ends("a-1")
    };
    run(2).is_excused(Excuse::WriteRace);
    run(3).breaks(WithinLimits, "from 2 to 1, outside 3..9");
}

#[test]
fn a_replica_cannot_race_with_itself() {
    let run = |second| {
        let run = lab(3).bounds("a", 0, 4).later().pending(2).grows("a", 1);
        let stopped = Event::Stopped {
            caller: "core-1".into(),
        };
        run.sees(stopped)
            .replica(second)
            .read_before_the_last_write()
            .grows("a", 1)
    };
    run("core-2").is_excused(Excuse::WriteRace);
    run("core-1").breaks(WithinLimits, "outside 0..4");
}

#[test]
fn another_replicas_launch_counts_unless_it_fell_into_the_race() {
    let run = lab(0)
        .pending(1)
        .grows("a", 1)
        .sees(Event::Stopped {
            caller: "core-1".into(),
        })
        .replica("core-2");
    run.clone()
        .read_before_the_last_write()
        .grows("a", 1)
        .is_excused(Excuse::WriteRace);
    run.reads()
        .grows("a", 1)
        .breaks(NoRunaway, "2 nodes on their way");
}

#[test]
fn a_race_covers_one_write() {
    let run = overtaken(json!({})).sets_size("a", 3).wait(SCAN);
    run.sets_size("a", 2)
        .takes("a-3")
        .breaks(DrainFirst, "ended a-3");
}
