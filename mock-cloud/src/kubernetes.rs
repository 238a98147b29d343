//! What the gate in front of a core's Kubernetes API asks the rules. A rule that strikes is in the
//! ledger; the request is not, since it is no call to the cloud.

use std::time::Duration;

use crate::{FaultKind, MockCloud, world::Refusal};

/// What the rules do to one request to Kubernetes. The default is nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubernetesStrike {
    /// What to answer in place of the server. With [`Refusal::LostReply`] the write is to be carried
    /// out first. A throttle always says how long to wait.
    pub refusal: Option<Refusal>,
    /// How long to hold back the answer, once the request has taken effect.
    pub latency: Duration,
}

impl MockCloud {
    /// Fires the rules that strike a request. `resource` is such as `pods` or `pods/eviction`, and
    /// empty for discovery.
    pub fn strike_kubernetes_request(&self, resource: &str, is_write: bool) -> KubernetesStrike {
        self.with_world(|world| world.strike_kubernetes_request(resource, is_write))
    }

    /// Fires a `stale-read` rule for a watch event, and returns how late to deliver the event.
    pub fn strike_kubernetes_event(&self, resource: &str) -> Duration {
        self.with_world(|world| world.strike_kubernetes_event(resource))
    }

    /// Fires a `broken-watch` or `api-error` rule that ends an open watch, and returns its kind. Call this
    /// when a watch opens, and whenever a rule starts.
    pub fn strike_kubernetes_watch(&self, resource: &str) -> Option<FaultKind> {
        self.with_world(|world| world.strike_kubernetes_watch(resource))
    }
}
