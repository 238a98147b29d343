//! Plays the owner of the NodePools that stand in for a scenario's groups.

use nodelab_judge::stream::Event;
use nodelab_mock_cloud::PoolStatus;
use serde_json::json;

use super::{Run, steps::Player};
use crate::{
    Finding, Verdict,
    observer::Observer,
    scenario::{as_pools::StandIns, node_pool, steps::Step},
};

impl Run {
    /// Has the core launch the first nodes. Only then do the scenario's rules and its setup begin.
    pub(super) async fn open_with_stand_ins(&self, player: &Player) -> Result<(), Finding> {
        let file = &self.scenario.file;
        let Some(stand_ins) = &file.stand_ins else {
            return Ok(());
        };
        player
            .observer
            .lock()
            .see(Event::Note(stand_ins.note.into()));
        player
            .play("first nodes, step", &stand_ins.opening())
            .await?;
        if stand_ins.rebuilds_cluster {
            self.set_up(player).await?;
            player.observer.wait_for_nodes().await;
        }
        player.observer.lock().regard_as_original();
        let rules = (file.faults.iter()).map(|fault| Step::Fault(fault.clone().into()));
        player.play("rule", &Vec::from_iter(rules)).await?;
        match stand_ins.rebuilds_cluster {
            true => Ok(()),
            false => self.set_up(player).await,
        }
    }
}

impl Player {
    /// A NodePool has no minimum, so its budget is kept at the number of nodes that it has above the
    /// group's. Returns only if the cluster refuses that.
    pub(super) async fn keep_minima(&self, stand_ins: Option<&StandIns>) -> Finding {
        let minima = stand_ins.map_or(&[][..], |it| &it.minima);
        if minima.is_empty() {
            return std::future::pending().await;
        }
        let mut budgets = vec![0; minima.len()];
        loop {
            let outdated = |observer: &mut Observer| {
                let mut pools = minima.iter().zip(&budgets).enumerate();
                pools.find_map(|(index, ((name, min), budget))| {
                    let id = PoolStatus::id_of(name);
                    let instances = &observer.facts().cloud.instances;
                    let joined = instances.values().filter(|it| {
                        it.group == id && it.usable_at.is_some() && it.phase.counts_toward_target()
                    });
                    let spare = joined.count().saturating_sub(*min as usize);
                    (spare != *budget).then_some((index, name, spare))
                })
            };
            let (index, name, spare) = self.observer.wait_for(outdated).await;
            let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": node_pool::KIND, "metadata": {"name": name}});
            let change =
                json!({"spec": {"disruption": {"budgets": [{"nodes": spare.to_string()}]}}});
            if let Err(error) = self.stage.objects.patch(&pool, &change).await {
                return Finding::new(Verdict::Error, "harness", self.mock.elapsed(), error);
            }
            budgets[index] = spare;
        }
    }
}
