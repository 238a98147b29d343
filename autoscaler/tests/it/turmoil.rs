//! Random faults, demand and crashes, after which everything must settle.

use crate::{
    fake::Fault,
    lab::{Lab, large, minutes, seconds},
};

const FAULTS: [Fault; 10] = [
    Fault::None,
    Fault::Stockout,
    Fault::Undelivered,
    Fault::NeverRegisters,
    Fault::NeverReady,
    Fault::StartupTaint,
    Fault::LostReply,
    Fault::WritesHang,
    Fault::DeletesFail,
    Fault::Unreadable,
];
const FLAGS: [&str; 2] = ["--startup-taint=booting", "--leader-elect=false"];

#[tokio::test(start_paused = true)]
async fn the_cluster_settles_on_exactly_what_it_needs() {
    let seeds = std::env::var("NODELAB_TURMOIL_SEEDS").map_or(4, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut random = fastrand::Rng::with_seed(seed);
        let lab = Lab::new(&[("a", (1, 1, 4)), ("b", (0, 0, 4))]);
        let mut core = lab.start(&FLAGS);
        let mut replicas = 0;
        lab.deploy("web", replicas, large()).await;
        for _ in 0..20 {
            match random.u32(..5) {
                0 | 1 => lab.fault(random.usize(..2), FAULTS[random.usize(..FAULTS.len())]),
                2 | 3 => {
                    replicas = random.u32(..7);
                    lab.scale("web", replicas).await;
                }
                _ => {
                    drop(core);
                    core = lab.start(&FLAGS);
                }
            }
            seconds(random.u64(..400)).await;
        }
        lab.fault(0, Fault::None);
        lab.fault(1, Fault::None);
        minutes(50).await;

        // The minimum of `a` may sit empty, since its pod need not move there.
        let sizes = lab.sizes();
        let needed = replicas as usize;
        let spare = sizes.iter().sum::<usize>().checked_sub(needed);
        assert!(
            spare == Some(0) || (spare == Some(1) && sizes[0] == 1),
            "seed {seed}: {sizes:?} for {needed} pods"
        );
        assert_eq!(
            (lab.pending().await, lab.closed_nodes().await),
            (0, vec![]),
            "seed {seed}"
        );
    }
}
