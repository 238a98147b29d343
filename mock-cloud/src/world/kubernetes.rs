//! The rules that strike a core's requests to Kubernetes.

use std::time::Duration;

use super::{Refusal, World, rules::Subject};
use crate::{FaultKind, KubernetesStrike, fault::Effect};

impl World {
    pub(crate) fn strike_kubernetes_request(
        &mut self,
        resource: &str,
        is_write: bool,
    ) -> KubernetesStrike {
        let subject = Subject::kubernetes(resource);
        if let Some(refusal) = self.refuse(&subject, true) {
            return KubernetesStrike {
                refusal: Some(refusal),
                latency: Duration::ZERO,
            };
        }
        let is_lost = is_write && self.strike(Effect::LostReply, &subject).is_some();
        KubernetesStrike {
            refusal: is_lost.then_some(Refusal::LostReply),
            latency: self.latency(&subject),
        }
    }

    pub(crate) fn strike_kubernetes_event(&mut self, resource: &str) -> Duration {
        let rule = self.strike(Effect::StaleRead, &Subject::kubernetes(resource));
        rule.map(|rule| self.lag_of(&rule)).unwrap_or_default()
    }

    pub(crate) fn strike_kubernetes_watch(&mut self, resource: &str) -> Option<FaultKind> {
        let subject = Subject::kubernetes(resource);
        [Effect::BrokenWatch, Effect::ApiError]
            .into_iter()
            .find_map(|effect| Some(self.strike(effect, &subject)?.kind))
    }
}
