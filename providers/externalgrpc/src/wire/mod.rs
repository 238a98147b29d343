//! The contract's types as they go over the wire, in both directions.

pub(crate) mod error;
pub(crate) mod extension;
pub(crate) mod instance;
pub(crate) mod kubernetes;
pub(crate) mod options;

use std::time::Duration;

/// The protocol's types, generated from `proto/externalgrpc.proto` and kept here so that users need not
/// build the generator. A test checks that they match that file.
#[allow(unreachable_pub, clippy::enum_variant_names)]
pub(crate) mod pb {
    include!("generated.rs");
}

/// The version of the extensions that this crate speaks.
pub(crate) const EXTENSIONS: u32 = 1;

/// The annotation on the Node that Cluster Autoscaler makes up for an instance without one.
pub(crate) const FAKE_NODE_REASON: &str = "k8s.io/cluster-autoscaler/fake-node-reason";

/// How Cluster Autoscaler begins the name of a simulated node. The group's id follows.
pub(crate) const TEMPLATE_NODE_PREFIX: &str = "template-node-for-";

/// How the ids that the server invents begin.
pub(crate) const PLACEHOLDER_PREFIX: &str = "nodelab-placeholder://";

/// A size as the protocol's signed number.
pub(crate) fn signed(size: u32) -> i32 {
    size.try_into().unwrap_or(i32::MAX)
}

/// Go counts a duration in 64 bits of nanoseconds, so a longer one is cut to that.
fn encode_duration(duration: Duration) -> prost_types::Duration {
    let duration = duration.min(Duration::from_nanos(i64::MAX.unsigned_abs()));
    duration.try_into().unwrap_or_default()
}

fn decode_duration(duration: prost_types::Duration) -> Option<Duration> {
    let seconds = Duration::from_secs(duration.seconds.try_into().ok()?);
    seconds.checked_add(Duration::from_nanos(duration.nanos.try_into().ok()?))
}
