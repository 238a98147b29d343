//! Draws openings in which a launch or a drain is sure to meet trouble. In a round, most rules
//! against launches find none to strike, and most removals are of empty nodes.

use nodelab_mock_cloud::{CallClass, Fault, FaultKind, GroupSpec, Machine};
use serde_json::json;

use super::{
    Draw,
    opening::{latecomer, until_closed},
    story::step_of,
    workloads::budget,
    world::POOL,
};
use crate::{
    Feature,
    scenario::{
        File,
        steps::{Deploy, Step},
    },
};

const SPARSE: &str = "sparse";

/// A group that only the workload of its name can use.
fn reserved(name: &str, machine: Machine, size: u32) -> GroupSpec {
    let group = GroupSpec::new(name).machine(machine).size(size);
    (group.bounds(size.min(1), 4).label(POOL, name)).taint(POOL, name, "NoSchedule")
}

fn tenant(name: &str, replicas: u32, cpu: &str, memory: &str) -> Deploy {
    let mut deploy = Deploy {
        name: name.into(),
        replicas: Some(replicas),
        requests: [("cpu".into(), cpu.into()), ("memory".into(), memory.into())].into(),
        ..Deploy::default()
    };
    let tolerations = json!([{"key": POOL, "value": name}]);
    (deploy.spec).insert("nodeSelector".into(), json!({POOL: name}));
    deploy.spec.insert("tolerations".into(), tolerations);
    deploy
}

impl Draw<'_> {
    /// Three empty groups are needed at once, and each has a fault of its own.
    pub(super) fn troubled_launches(&mut self, file: &mut File, kinds: &[FaultKind]) {
        use FaultKind::*;
        let mut troubles = vec![
            Stockout,
            NeverRegisters,
            MissingProviderId,
            StartupTaint,
            TemplateDrift,
            SlowBoot,
            ApiLatency,
        ];
        troubles.retain(|kind| kinds.contains(kind));
        self.random.shuffle(&mut troubles);
        let mut tenants = Vec::new();
        for (name, kind) in ["first", "second", "third"].into_iter().zip(troubles) {
            file.groups.push(reserved(name, Machine::shape(2, 8), 0));
            let fault = self.fault_elsewhere(file, &[kind]).map(|mut fault| {
                fault.call = (kind == ApiLatency).then_some(CallClass::Resize);
                fault.group(name)
            });
            file.steps.extend(fault.map(step_of));
            let replicas = self.random.u32(1..=2);
            let memory = *self.pick(&["1Gi", "5Gi"]);
            tenants.push(Step::Deploy(tenant(name, replicas, "1500m", memory)));
        }
        file.steps.extend(tenants);
        let wait = self.wait(&["3 boot", "provision + 3 boot", "provision + 3 boot"]);
        file.steps.push(wait);
    }

    /// Two nodes share a few small pods, and something stands in the way of draining either.
    pub(super) fn troubled_drain(&mut self, file: &mut File, kinds: &[FaultKind]) {
        file.groups.push(reserved(SPARSE, Machine::shape(4, 16), 2));
        let pods = tenant(SPARSE, self.random.u32(2..=4), "200m", "128Mi");
        let trouble = self.random.u32(0..6);
        let spared = u32::from(trouble != 0);
        (file.setup).extend([budget(None, SPARSE, spared), Step::Deploy(pods)]);
        if trouble == 0 {
            file.timers.unneeded = Some(self.time(&["0.3 unneeded"]));
            return file.steps.push(self.wait(&["20 unneeded"]));
        }
        file.steps.push(until_closed(Some(SPARSE)));
        if trouble <= 3 {
            file.steps.push(budget(None, SPARSE, 0));
        } else {
            file.steps.push(latecomer());
            let blind = Fault::new(FaultKind::ApiError).call(CallClass::Kubernetes);
            let blind = blind.resource("pods").lasting(self.time(&["20 scan"]));
            let fault = match trouble {
                4 if !self.plan.has_own_credentials => Some(blind),
                _ => (self.plan.supports(Feature::Restart))
                    .then(|| Fault::new(FaultKind::RestartCore)),
            };
            let fault = fault.filter(|fault| kinds.contains(&fault.kind));
            file.steps.extend(fault.map(step_of));
        }
        file.steps.push(self.wait(&["20 scan"]));
    }
}
