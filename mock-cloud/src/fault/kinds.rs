//! The kinds of fault. Adding one does not compile until something carries it out.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Cloud;

macro_rules! fault_kinds {
    ($($family:ident { $($(#[$doc:meta])* $kind:ident = $name:literal [$($parameter:literal),*],)* })*) => {
        /// A kind of fault.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[non_exhaustive]
        pub enum FaultKind {
            $($($(#[$doc])* #[serde(rename = $name)] $kind,)*)*
        }

        impl FaultKind {
            /// Every kind of fault.
            pub const ALL: &[Self] = &[$($(Self::$kind,)*)*];

            /// Returns the kind's name as files spell it.
            pub fn as_str(self) -> &'static str {
                match self { $($(Self::$kind => $name,)*)* }
            }

            /// Whether this kind strikes calls to an API rather than machines.
            pub fn strikes_calls(self) -> bool {
                self.family() == Family::Call
            }

            pub(crate) fn family(self) -> Family {
                match self { $($(Self::$kind => Family::$family,)*)* }
            }

            pub(super) fn parameters(self) -> &'static [&'static str] {
                match self { $($(Self::$kind => &[$($parameter),*],)*)* }
            }
        }

        effects! { $($family { $($(#[$doc])* $kind)* })* }
    };
}

/// Mirrors each kind in an enum that the implementing code has to name, so that no kind goes unimplemented.
macro_rules! effects {
    (
        Launch { $($(#[$_launch:meta])* $launch:ident)* }
        Call { $($(#[$_call:meta])* $call:ident)* }
        Act { $($(#[$_act:meta])* $act:ident)* }
        Harness { $($(#[$doc:meta])* $harness:ident)* }
    ) => {
        /// A kind of fault that the world looks for among the rules, at a launch or in a call. Only such a
        /// look-up constructs a variant, so the compiler reports an unimplemented kind as dead code.
        #[derive(Clone, Copy)]
        #[deny(dead_code)]
        pub(crate) enum Effect {
            $($launch,)*
            $($call,)*
        }

        impl Effect {
            pub(crate) fn kind(self) -> FaultKind {
                match self {
                    $(Self::$launch => FaultKind::$launch,)*
                    $(Self::$call => FaultKind::$call,)*
                }
            }
        }

        /// A kind of fault that acts without waiting for a launch or a call. The world matches on every variant.
        #[derive(Clone, Copy)]
        pub(crate) enum Act {
            $($act,)*
            Harness(HarnessFault),
        }

        /// A kind that the node agent or a harness carries out. It is exhaustive, so that a harness
        /// which matches on it cannot miss one.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum HarnessFault {
            $($(#[$doc])* $harness,)*
        }

        impl FaultKind {
            pub(crate) fn act(self) -> Option<Act> {
                match self {
                    $(Self::$act => Some(Act::$act),)*
                    other => other.for_harness().map(Act::Harness),
                }
            }

            /// Returns what a harness must do when the ledger says that this kind has fired, if anything.
            pub fn for_harness(self) -> Option<HarnessFault> {
                match self {
                    $(Self::$harness => Some(HarnessFault::$harness),)*
                    _ => None,
                }
            }
        }
    };
}

fault_kinds! {
    Launch {
        /// The selected groups together may hold `instances` machines or `cpu` CPUs; with neither, no more.
        Quota = "quota" ["instances", "cpu"],
        /// The cloud has no such machines.
        Stockout = "stockout" [],
        /// The subnet is full.
        IpExhaustion = "ip-exhaustion" [],
        /// The group's image does not exist.
        BadTemplate = "bad-template" [],
        /// Instances register `delay` after launch. Default: 3 boot.
        SlowBoot = "slow-boot" ["delay"],
        /// Instances run and never register.
        NeverRegisters = "never-registers" [],
        /// Nodes lack a providerID, for ever or for `delay`.
        MissingProviderId = "missing-provider-id" ["delay"],
        /// Nodes spell their providerID in another case.
        MangledProviderId = "mangled-provider-id" [],
        /// Nodes register and are not Ready, for ever or for `delay`.
        NotReady = "not-ready" ["delay"],
        /// Nodes are Ready with their network unavailable for `delay`. Default: 2 boot.
        LateNetwork = "late-network" ["delay"],
        /// Nodes carry the NoSchedule taint `taint` for `delay`. Default: 3 boot.
        StartupTaint = "startup-taint" ["delay", "taint"],
        /// Nodes report their GPUs `delay` after they are Ready. Default: 4 boot.
        LateGpu = "late-gpu" ["delay"],
        /// Nodes have `percent` less memory than their type promises. Default: 5.
        TemplateDrift = "template-drift" ["percent"],
        /// Instances take `delay` to end. Default: 5 boot.
        SlowTerminate = "slow-terminate" ["delay"],
        /// Instances that end leave their disk and address behind.
        LeakAttachments = "leak-attachments" [],
    }
    Call {
        /// Calls draw on a bucket of `burst` tokens that gains `rate` a second; with neither, all are refused.
        Throttle = "throttle" ["rate", "burst", "retryAfter"],
        /// Calls fail with a server error and change nothing.
        ApiError = "api-error" [],
        /// Calls take effect at once and are answered after `delay`. Default: 1 scan.
        ApiLatency = "api-latency" ["delay"],
        /// Writes take effect and are answered with a gateway timeout.
        LostReply = "lost-reply" [],
        /// Reads show the cloud as it was `delay` ago. Default: 3 scan.
        StaleRead = "stale-read" ["delay"],
        /// Reads of a group that has machines give its size as 0, or with `hides: instances` list none.
        FalseRead = "false-read" ["hides"],
        /// Calls lack a permission.
        AccessDenied = "access-denied" [],
        /// Calls carry credentials that have expired.
        ExpiredCredentials = "expired-credentials" [],
        /// Writes are accepted and fail later.
        OperationFails = "operation-fails" [],
        /// Writes are accepted and make no progress until the rule ends.
        OperationHangs = "operation-hangs" [],
        /// A core's watches of Kubernetes end with 410 Gone, and so do new ones while it lasts.
        BrokenWatch = "broken-watch" [],
    }
    Act {
        /// The cloud takes back `count` running instances.
        Preempt = "preempt" [],
        /// The cloud gives notice, and takes back `count` Spot instances `delay` later (AWS). Default: 2m.
        SpotInterruption = "spot-interruption" ["delay"],
        /// The cloud advises that `count` Spot instances are at risk, and leaves them running (AWS).
        RebalanceAdvice = "rebalance-advice" [],
        /// The cloud gives notice, and powers off `count` instances `delay` later (AWS). Default: 1h.
        Maintenance = "maintenance" ["delay"],
        /// `count` instances are powered off.
        Stop = "stop" [],
        /// An update of `count` instances fails, and they go on running (Azure).
        FailedUpdate = "failed-update" [],
        /// Once zones are uneven, the cloud moves an instance from the fullest to the emptiest.
        Rebalance = "rebalance" [],
        /// Someone else changes the target `by` this much. Default: 1.
        ExternalResize = "external-resize" ["by"],
        /// Someone copies our cluster's tags to a running group of another cluster.
        MistakenSelection = "mistaken-selection" [],
        /// Someone else deletes the group.
        GroupDeleted = "group-deleted" [],
        /// Someone changes the group's template and a rollout begins (Cluster API).
        Rollout = "rollout" [],
    }
    Harness {
        /// The core is killed and started again.
        RestartCore = "restart-core" [],
        /// The leading replica of the core loses its Lease.
        LoseLease = "lose-lease" [],
        /// A Ready Node joins that no group owns.
        ForeignNode = "foreign-node" [],
    }
}

/// When a kind of rule is consulted.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Family {
    /// When an instance is launched or ended.
    Launch,
    /// When a call arrives.
    Call,
    /// As soon as the rule has something to act on.
    Act,
    /// At once; the harness or the node agent carries it out.
    Harness,
}

impl FaultKind {
    /// Whether the cloud gives advance notice of this kind of fault.
    pub fn gives_notice(self) -> bool {
        matches!(
            self,
            Self::SpotInterruption | Self::RebalanceAdvice | Self::Maintenance
        )
    }

    /// Whether this kind of fault can happen on `cloud`. It is true for a cloud that the build has left out,
    /// so that a run there is an error and not a skip.
    pub fn exists_on(self, cloud: Cloud) -> bool {
        (cloud.behaviour().ok()).is_none_or(|behaviour| behaviour.can_have(self))
    }
}

impl fmt::Display for FaultKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
