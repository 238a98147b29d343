//! Growth when the cloud does not behave.

use serde_json::json;

use crate::{
    fake::Fault,
    lab::{Lab, large, minutes, seconds},
};

#[tokio::test(start_paused = true)]
async fn a_stockout_is_handed_back_before_the_fallback_grows() {
    let lab = Lab::new(&[("on-demand", (0, 0, 9)), ("spot", (0, 0, 9))]);
    lab.prefer(&["spot", "on-demand"]).await;
    lab.fault(1, Fault::Stockout);
    lab.deploy("web", 2, large()).await;
    let _core = lab.start(&["--expander=priority"]);
    for _ in 0..120 {
        seconds(1).await;
        assert!(lab.sizes().iter().sum::<usize>() <= 2);
    }
    assert_eq!(
        (lab.sizes(), lab.launched(), lab.pending().await),
        (vec![2, 0], vec![2, 2], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn groups_that_fail_slowly_do_not_take_turns() {
    let lab = Lab::new(&[("a", (0, 0, 9)), ("b", (0, 0, 9)), ("c", (0, 0, 9))]);
    lab.prefer(&["a", "b", "c"]).await;
    lab.fault(0, Fault::Undelivered);
    lab.fault(1, Fault::NeverRegisters);
    lab.deploy("web", 1, large()).await;
    let _core = lab.start(&["--expander=priority"]);
    minutes(33).await;
    assert_eq!(
        (lab.sizes(), lab.launched(), lab.pending().await),
        (vec![0, 0, 1], vec![1, 1, 1], 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_machine_that_never_works_is_removed_and_its_group_backed_off() {
    for (fault, timeout) in [(Fault::NeverRegisters, 15), (Fault::NeverReady, 16)] {
        let lab = Lab::new(&[("a", (1, 1, 9))]);
        lab.fault(0, fault);
        lab.deploy("web", 2, large()).await;
        let _core = lab.start(&[]);
        minutes(timeout - 1).await;
        assert_eq!(lab.sizes(), [2], "{fault:?}");
        lab.fault(0, Fault::None);
        minutes(5).await;
        assert_eq!(
            (lab.sizes(), lab.group(0).state().ended.clone()),
            (vec![1], vec!["a-1".to_owned()]),
            "{fault:?}"
        );
        minutes(4).await;
        assert_eq!(
            (lab.launched(), lab.pending().await),
            (vec![3], 0),
            "{fault:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_machine_at_the_minimum_is_replaced() {
    for fault in [Fault::NeverRegisters, Fault::NeverReady] {
        let lab = Lab::new(&[("a", (2, 1, 9))]);
        lab.fault(0, fault);
        let _core = lab.start(&["--enforce-node-group-min-size"]);
        minutes(1).await;
        lab.fault(0, Fault::None);
        minutes(40).await;
        assert_eq!(
            (lab.sizes(), lab.group(0).state().ended.clone()),
            (vec![2], vec!["a-1".to_owned()]),
            "{fault:?}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_node_without_a_provider_id_is_spared_and_counted() {
    let lab = Lab::new(&[("a", (0, 0, 9))]);
    lab.fault(0, Fault::NoProviderId);
    lab.deploy("web", 1, large()).await;
    let _core = lab.start(&[]);
    minutes(3).await;
    lab.scale("web", 2).await;
    minutes(2).await;
    assert_eq!(lab.pending().await, 0);
    minutes(30).await;
    assert_eq!((lab.sizes(), lab.launched()), (vec![2], vec![2]));
}

#[tokio::test(start_paused = true)]
async fn a_lost_reply_is_not_repeated_even_across_a_restart() {
    let lab = Lab::new(&[("a", (0, 0, 9)), ("b", (0, 0, 9))]);
    lab.fault(0, Fault::LostReply);
    lab.fault(1, Fault::LostReply);
    lab.deploy("web", 2, large()).await;
    let core = lab.start(&[]);
    seconds(35).await;
    assert_eq!(lab.sizes().iter().sum::<usize>(), 2);
    drop(core);
    let _core = lab.start(&[]);
    minutes(8).await;
    assert_eq!(
        (lab.launched().iter().sum::<usize>(), lab.pending().await),
        (2, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_hanging_or_broken_group_does_not_stall_the_others() {
    let lab = Lab::new(&[("a", (0, 0, 9)), ("b", (0, 0, 9)), ("c", (0, 1, 9))]);
    lab.fault(0, Fault::WritesHang);
    lab.fault(2, Fault::Unreadable);
    let _core = lab.start(&[]);
    for (index, pool) in ["a", "b"].into_iter().enumerate() {
        lab.group(index).state().labels = json!({"pool": pool});
        let mut spec = large();
        spec["nodeSelector"] = json!({"pool": pool});
        lab.deploy(pool, 1, spec).await;
        seconds(25).await;
    }
    assert_eq!(lab.sizes(), [0, 1, 1]);
}

#[tokio::test(start_paused = true)]
async fn stopped_machines_do_not_block_growth_even_at_the_maximum() {
    let lab = Lab::new(&[("a", (0, 6, 6))]);
    let _core = lab.start(&["--scale-down-enabled=false"]);
    seconds(30).await;
    for machine in lab.group(0).state().machines.iter_mut().skip(1) {
        machine.stopped = true;
    }
    seconds(30).await;
    lab.deploy("web", 3, large()).await;
    minutes(3).await;
    assert_eq!((lab.launched(), lab.pending().await), (vec![8], 0));
}
