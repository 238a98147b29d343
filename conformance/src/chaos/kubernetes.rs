//! Draws faults on the Kubernetes API.

use nodelab_mock_cloud::{
    CallClass, Fault,
    FaultKind::{self, ApiError, ApiLatency, BrokenWatch, LostReply, StaleRead, Throttle},
};

use super::Draw;
use crate::scenario::File;

const KINDS: [FaultKind; 6] = [
    ApiError,
    Throttle,
    ApiLatency,
    LostReply,
    StaleRead,
    BrokenWatch,
];

impl Draw<'_> {
    /// Draws a fault on the Kubernetes API, or returns `None` if none of the kinds can strike this core
    /// there.
    pub(super) fn fault_on_kubernetes(
        &mut self,
        file: &File,
        kinds: &[FaultKind],
    ) -> Option<Fault> {
        if self.plan.has_own_credentials {
            return None;
        }
        let kind = self.pick_kind(&KINDS, kinds)?;
        let mut fault = Fault::new(kind).call(CallClass::Kubernetes);
        let mut resources = vec![Some("pods"), Some("nodes")];
        match kind {
            StaleRead => resources.push(Some("pods")),
            BrokenWatch => resources.push(None),
            _ => {
                resources.extend([None, None, Some("pods/eviction")]);
                if file.core.replica_count() > 1 {
                    resources.push(Some("leases"));
                }
            }
        }
        fault.resource = self.pick(&resources).map(str::to_owned);
        fault = match kind {
            // Any slower, and a core could not renew its Lease in time.
            ApiLatency => fault.delay(self.time(&["0.2 scan", "0.5 scan"])),
            StaleRead => fault.delay(self.time(&["3 scan", "3 boot", "0.7 unneeded"])),
            Throttle if self.chance(0.5) => fault.retry_after(self.time(&["2 scan"])),
            _ => fault,
        };
        Some(match (kind, self.random.u32(0..5)) {
            (StaleRead, _) => fault.lasting(self.time(&["2 unneeded", "provision"])),
            (_, 0) => fault.count(self.random.u32(1..=3)),
            (_, 1) => fault
                .probability(0.5)
                .lasting(self.time(&["0.5 provision"])),
            _ => fault.lasting(self.time(&["5 scan", "20 scan", "unneeded + 15 scan"])),
        })
    }
}
