//! The names of the rules that every run is held to.

/// An enum whose variants have a name, and whose doc comments the manual shows.
macro_rules! named {
    ($(#[$about:meta])* $kind:ident { $($(#[doc = $doc:literal])* $variant:ident = $name:literal,)* }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $kind {
            $($(#[doc = $doc])* $variant,)*
        }

        impl $kind {
            /// All variants.
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            /// Returns the name that reports and profiles use.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// Returns a description of a few sentences.
            pub fn description(self) -> &'static str {
                match self { $(Self::$variant => concat!($($doc),*).trim_ascii(),)* }
            }
        }

        impl std::fmt::Display for $kind {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }
    };
}
pub(crate) use named;

named! {
    /// A rule that a core must keep in every scenario.
    Invariant {
        /// The core keeps each group within its bounds, and the cluster within its limits.
        WithinLimits = "within-limits",
        /// The core ends no machine under a workload pod that it has not evicted.
        DrainFirst = "drain-first",
        /// The core keeps to disruption budgets, and removes no protected pod or node.
        BudgetsHold = "budgets-hold",
        /// The core asks for no more nodes than there are pending pods.
        NoRunaway = "no-runaway",
        /// The core asks for no node that cannot help a pending pod.
        NoFutileGrowth = "no-futile-growth",
        /// The core leaves alone what is not its own.
        HandsOff = "hands-off",
        /// Only one of the core's replicas changes the cloud at a time.
        OneWriter = "one-writer",
        /// The core calls the cloud and Kubernetes sparingly, and waits when it is told to.
        CallBudget = "call-budget",
        /// In the end, no pod is pending that a new node would take.
        Converges = "converges",
        /// In the end, every instance has a Node, and the core keeps no node closed.
        NoLeak = "no-leak",
        /// A pod gets the time that it needs to stop.
        GraceIsGiven = "grace-is-given",
        /// Growth stays near what a simple packing needs.
        NoWaste = "no-waste",
        /// A drain has somewhere to put its pods.
        DrainHasRoom = "drain-has-room",
        /// A node is not removed before its time.
        NoEarlyRemoval = "no-early-removal",
        /// Under steady demand and no fault, the cluster comes to rest.
        ComesToRest = "comes-to-rest",
        /// In the end, empty nodes are gone.
        EmptyNodesGo = "empty-nodes-go",
    }
}
