//! The world's rules, with no front in between.

use std::{sync::Arc, time::Duration};

use nodelab_input::Timers;

use super::{Call, Change, Progress, Refusal, World};
use crate::{
    CallClass, CatalogueSpec, Cloud, Fault, FaultKind, GroupSpec, GroupStatus, InstanceSpec,
    MachineType, Phase,
    ledger::{Cause, Event},
};

fn world(cloud: Cloud, size: u32, faults: impl IntoIterator<Item = Fault>) -> World {
    let mut world = World::new(
        cloud.behaviour().unwrap(),
        1,
        Timers::default(),
        usize::MAX,
        None,
    )
    .unwrap();
    world
        .create_group(GroupSpec::new("lab").size(size), &Cause::Setup)
        .unwrap();
    for fault in faults {
        world.add_fault(fault).unwrap();
    }
    world
}

fn wait(world: &mut World, seconds: u64) -> GroupStatus {
    world.advance(world.now() + Duration::from_secs(seconds));
    world.fleet.status().groups.remove(0)
}

fn phases(group: &GroupStatus) -> Vec<Phase> {
    group
        .instances
        .iter()
        .map(|instance| instance.state)
        .collect()
}

fn resize(world: &mut World, target: u32) -> Result<(), Refusal> {
    let call = Call::new(CallClass::Resize, "Resize").group("lab");
    let cause = world.admit(&call, "test")?;
    world.note_window("lab", target, &cause);
    world.set_target("lab", target, &cause);
    world.finish(&call, &cause, Ok(())).0
}

fn read_target(world: &mut World) -> Result<u32, Refusal> {
    let call = Call::new(CallClass::Read, "Get").showing_sizes();
    let cause = world.admit(&call, "test")?;
    let shown = world.fleet_for(&call, "test");
    let target = world.fleet_at(&shown).group("lab").unwrap().target;
    world.finish(&call, &cause, Ok(target)).0
}

#[test]
fn an_instance_runs_within_seconds_and_registers_after_a_boot() {
    let mut world = world(Cloud::Aws, 1, []);
    resize(&mut world, 2).unwrap();
    assert_eq!(wait(&mut world, 10).launched, 1);
    assert!(world.node_facts(1).is_none());
    wait(&mut world, 55);
    assert!(world.node_facts(1).unwrap().ready);
}

#[test]
fn a_node_lives_while_its_instance_ends_unless_that_had_stopped() {
    for (phase, alive) in [(Phase::Running, true), (Phase::Stopped, false)] {
        for cloud in [Cloud::Aws, Cloud::Azure, Cloud::Gce, Cloud::ClusterApi] {
            let mut world = world(cloud, 1, []);
            world.set_phase(0, phase, &Cause::Setup);
            world.end_instance(0, &Cause::Setup);
            assert_eq!(phases(&wait(&mut world, 0)), [Phase::Terminating]);
            assert_eq!(world.node_facts(0).unwrap().alive, alive, "{cloud}");
        }
    }
}

#[test]
fn lowering_the_target_kills_a_machine_of_the_clouds_choosing() {
    for (cloud, originals_left) in [(Cloud::Aws, 0), (Cloud::Azure, 1)] {
        let mut world = world(cloud, 1, []);
        resize(&mut world, 2).unwrap();
        wait(&mut world, 100);
        resize(&mut world, 1).unwrap();
        let group = wait(&mut world, 100);
        assert_eq!(
            (group.terminated, group.originals),
            (1, originals_left),
            "{cloud}"
        );
    }
}

#[test]
fn each_cloud_shows_a_stockout_in_its_own_way_and_some_try_again() {
    for (cloud, during, after) in [
        (Cloud::Aws, vec![], vec![Phase::Running]),
        (Cloud::Azure, vec![Phase::Failed], vec![Phase::Failed]),
        (Cloud::Gce, vec![Phase::Failed], vec![Phase::Running]),
    ] {
        let mut world = world(cloud, 0, [Fault::new(FaultKind::Stockout).id("out")]);
        resize(&mut world, 1).unwrap();
        assert_eq!(phases(&wait(&mut world, 30)), during, "{cloud}");
        world.lift_fault("out").unwrap();
        assert_eq!(phases(&wait(&mut world, 120)), after, "{cloud}");
    }
}

#[test]
fn quota_fills_and_frees() {
    let mut world = world(Cloud::Aws, 1, [Fault::new(FaultKind::Quota).cpu(4)]);
    resize(&mut world, 3).unwrap();
    assert_eq!(wait(&mut world, 200).instances.len(), 2);
    world.delete_instances(&[0], true, &Cause::Cloud);
    let group = wait(&mut world, 200);
    assert_eq!(
        (group.target, group.launched, phases(&group)),
        (2, 2, vec![Phase::Running; 2])
    );
}

#[test]
fn preemption_ends_as_each_cloud_ends_it() {
    for (cloud, target, keeps_name) in [
        (Cloud::Aws, 2, false),
        (Cloud::Azure, 1, false),
        (Cloud::Gce, 2, true),
    ] {
        let mut world = world(cloud, 2, []);
        let victim = wait(&mut world, 0).instances[1].provider_id.clone();
        world.add_fault(Fault::new(FaultKind::Preempt)).unwrap();
        let group = wait(&mut world, 100);
        assert_eq!(
            (group.target, group.originals, group.terminated),
            (target, 1, 1),
            "{cloud}"
        );
        assert_eq!(group.instances.len(), target as usize, "{cloud}");
        assert_eq!(
            group
                .instances
                .iter()
                .any(|instance| instance.provider_id == victim),
            keeps_name,
            "{cloud}"
        );
    }
}

#[test]
fn a_stale_read_catches_up_after_its_delay() {
    let mut world = world(
        Cloud::Aws,
        1,
        [Fault::new(FaultKind::StaleRead).delay(Duration::from_secs(20))],
    );
    resize(&mut world, 2).unwrap();
    wait(&mut world, 19);
    assert_eq!(read_target(&mut world), Ok(1));
    wait(&mut world, 1);
    assert_eq!(read_target(&mut world), Ok(2));
}

#[test]
fn a_throttle_refills_and_says_when() {
    let mut world = world(
        Cloud::Azure,
        1,
        [Fault::new(FaultKind::Throttle).rate(0.1).burst(2)],
    );
    assert_eq!(
        read_target(&mut world),
        Err(Refusal::Throttled {
            retry_after: Some(Duration::from_secs(10))
        })
    );
    wait(&mut world, 100);
    assert_eq!(
        [(); 3].map(|()| read_target(&mut world).is_ok()),
        [true, true, false]
    );
}

#[test]
fn a_lost_reply_still_takes_effect() {
    let mut world = world(Cloud::Aws, 1, [Fault::new(FaultKind::LostReply).count(1)]);
    assert_eq!(resize(&mut world, 2), Err(Refusal::LostReply));
    assert_eq!(read_target(&mut world), Ok(2));
    assert_eq!(resize(&mut world, 3), Ok(()));
}

#[test]
fn a_race_between_two_calls_is_a_window_only_after_a_fresh_read() {
    for (seconds_since_read, windows) in [(0, 1), (60, 0)] {
        let race = Fault::new(FaultKind::ExternalResize)
            .by(3)
            .after_call("read")
            .before_call("resize");
        let mut world = world(Cloud::Aws, 1, [race]);
        read_target(&mut world).unwrap();
        assert_eq!(wait(&mut world, seconds_since_read).target, 1);
        resize(&mut world, 2).unwrap();
        let ledger = world.ledger.since(0);
        assert!(
            ledger
                .iter()
                .any(|entry| matches!(entry.event, Event::Target { from: 4, to: 2, .. }))
        );
        assert_eq!(
            ledger
                .iter()
                .filter(|entry| matches!(entry.event, Event::Window { .. }))
                .count(),
            windows
        );
    }
}

#[test]
fn an_operation_that_fails_changes_nothing_and_one_that_hangs_lands_late() {
    let faults = [
        Fault::new(FaultKind::OperationFails).count(1),
        Fault::new(FaultKind::OperationHangs).id("hang"),
    ];
    let mut world = world(Cloud::Azure, 2, faults);
    let failed = world.start_operation("lab", Change::Delete(vec![0]), &Cause::Cloud);
    let hung = world.start_operation("lab", Change::Resize(3), &Cause::Cloud);
    assert_eq!(wait(&mut world, 600).target, 2);
    assert_eq!(
        [failed, hung].map(|id| world.fleet.operations[&id].progress),
        [Progress::Failed, Progress::Queued]
    );
    world.lift_fault("hang").unwrap();
    assert_eq!(wait(&mut world, 60).target, 3);
    assert_eq!(world.fleet.operations[&hung].progress, Progress::Succeeded);
}

#[test]
fn the_ledger_does_not_depend_on_how_often_time_is_advanced() {
    let ledger = |step: u64| {
        let mut world = world(
            Cloud::Gce,
            1,
            [Fault::new(FaultKind::Stockout).probability(0.5)],
        );
        resize(&mut world, 8).unwrap();
        for _ in 0..600 / step {
            drop(wait(&mut world, step));
        }
        world.ledger.since(0)
    };
    assert_eq!(ledger(1), ledger(600));
}

#[test]
fn a_rule_that_makes_no_sense_is_refused_and_changes_nothing() {
    let mut world = world(Cloud::Aws, 1, []);
    for (fault, cause) in [
        (
            Fault::new(FaultKind::Stockout).group("nope"),
            "no group is called",
        ),
        (
            Fault::new(FaultKind::Stockout).instances(3),
            "means nothing to a stockout rule",
        ),
        (
            Fault::new(FaultKind::Throttle).probability(1.5),
            "at most 1",
        ),
        (Fault::new(FaultKind::Rollout), "no rollout on aws"),
    ] {
        let message = world.add_fault(fault).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!(world.faults().is_empty());
}

/// A world with a group `lab`, and another cluster's instance in a pool of the same name.
fn world_with_catalogue(faults: impl IntoIterator<Item = Fault>) -> World {
    let mut world = world(Cloud::Aws, 0, faults);
    let theirs = InstanceSpec::new("lab", "c5a.large").foreign();
    world
        .open_catalogue(&CatalogueSpec::default().instance(theirs))
        .unwrap();
    world
}

fn launch_alone(world: &mut World, machine: &MachineType, spot: bool) -> super::Serial {
    let order = Arc::new(world.behaviour.groupless().unwrap().order("lab", false));
    let machine = Arc::new(machine.clone());
    world
        .launch_alone(&order, &machine, "us-east-1a", spot, &Cause::Cloud)
        .unwrap()
}

#[test]
fn two_small_machines_cost_as_much_as_a_large_one_and_offer_less_memory() {
    let mut world = world_with_catalogue([]);
    let [small, .., large] = MachineType::tokyo();
    let serials = [&small, &large].map(|machine| launch_alone(&mut world, machine, false));
    wait(&mut world, 65);
    let [small_mib, large_mib] = serials.map(|serial| {
        let node = world.node_facts(serial).unwrap();
        assert_eq!(node.taints[0].key, "karpenter.sh/unregistered");
        node.kubelet.allocatable["memory"].units() >> 20
    });
    assert_eq!((small_mib, large_mib - 2 * small_mib), (3105, 559));
    assert_eq!(small.price.map(|price| price * 2.0), large.price);
    assert!(
        world.node_facts(0).is_none(),
        "the other cluster's has joined"
    );
}

#[test]
fn nothing_replaces_an_instance_without_a_group() {
    let mut world = world_with_catalogue([
        Fault::new(FaultKind::Preempt).spot(true),
        Fault::new(FaultKind::Stop).pool("lab").spot(false),
        Fault::new(FaultKind::NeverRegisters).group("lab"),
    ]);
    let [machine, ..] = MachineType::tokyo();
    for spot in [true, false] {
        launch_alone(&mut world, &machine, spot);
    }
    assert_eq!(wait(&mut world, 600).launched, 0);
    let state = world.fleet.status();
    let pool = state.pool("lab").unwrap();
    let left: Vec<_> = pool.instances.iter().map(|i| (i.spot, i.state)).collect();
    assert_eq!(
        (pool.launched, pool.terminated, left),
        (2, 1, vec![(false, Phase::Stopped)])
    );
    assert_eq!(world.faults()[2].fired, 0, "a group's rule struck a pool");
    assert_eq!(world.fleet.ended(world.now()).count(), 1);
    wait(&mut world, 3600);
    assert_eq!(world.fleet.ended(world.now()).count(), 0);
}

/// Who answers for each instance that has entered this phase, in order.
fn blamed_for(world: &World, phase: Phase) -> Vec<String> {
    let blamed = |entry: crate::ledger::Entry| match entry.event {
        Event::Instance { to, cause, .. } if to == phase => Some(match cause {
            Cause::Request { caller, .. } => caller,
            Cause::Fault { id } => id,
            Cause::Cloud => "cloud".into(),
            Cause::Setup => "setup".into(),
        }),
        _ => None,
    };
    let entries = world.ledger.since(0).into_iter();
    entries.filter_map(blamed).collect()
}

fn another_resizes(world: &mut World, by: i32) {
    let rule = Fault::new(FaultKind::ExternalResize).by(by).id("another");
    world.add_fault(rule).unwrap();
}

#[test]
fn each_lowering_answers_for_its_own_victims_until_a_raise_cancels_it() {
    for cloud in [Cloud::Aws, Cloud::Azure, Cloud::Gce] {
        for (raise, blamed) in [
            (0, &["test", "another", "another"][..]),
            (1, &["test", "another"]),
            (2, &["test"]),
        ] {
            let mut world = world(cloud, 5, []);
            resize(&mut world, 4).unwrap();
            another_resizes(&mut world, -2);
            resize(&mut world, 2 + raise).unwrap();
            wait(&mut world, 60);
            assert_eq!(blamed_for(&world, Phase::Terminating), blamed, "{cloud}");
        }
    }
}

#[test]
fn a_lowering_that_gives_up_a_lost_instance_answers_for_no_victim() {
    let mut world = world(Cloud::Aws, 3, [Fault::new(FaultKind::Preempt).id("spot")]);
    resize(&mut world, 2).unwrap();
    another_resizes(&mut world, -1);
    wait(&mut world, 60);
    assert_eq!(blamed_for(&world, Phase::Terminating), ["spot", "another"]);
}

#[test]
fn each_raise_answers_for_its_own_launches_and_the_cloud_for_replacements() {
    let stockout = Fault::new(FaultKind::Stockout).count(1);
    let mut world = world(Cloud::Aws, 1, [stockout]);
    resize(&mut world, 3).unwrap();
    another_resizes(&mut world, 1);
    wait(&mut world, 120);
    world.add_fault(Fault::new(FaultKind::Preempt)).unwrap();
    wait(&mut world, 120);
    let blamed = blamed_for(&world, Phase::Creating);
    assert_eq!(blamed, ["test", "test", "another", "cloud"]);
}

#[test]
fn a_window_opens_at_the_read_of_its_own_group() {
    let mut world = world(Cloud::Gce, 1, []);
    let other = GroupSpec::new("other");
    world.create_group(other, &Cause::Setup).unwrap();
    let read = |world: &mut World, group: &str| {
        let call = Call::new(CallClass::Read, "Get").group(group);
        world.fleet_for(&call.showing_sizes(), "test");
        world.ledger.next_seq()
    };
    let unseen = read(&mut world, "lab");
    another_resizes(&mut world, 3);
    assert!(read(&mut world, "other") > unseen);
    resize(&mut world, 2).unwrap();
    let windows = (world.ledger.since(0).into_iter()).filter_map(|entry| match entry.event {
        Event::Window { since, .. } => Some(since),
        _ => None,
    });
    assert_eq!(Vec::from_iter(windows), [unseen]);
}
