//! The names of the rules that every run is held to. The monitor checks them.

use std::fmt;

macro_rules! invariants {
    ($($(#[doc = $doc:literal])* $invariant:ident = $name:literal,)*) => {
        /// A rule that a core must keep in every scenario.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Invariant {
            $($(#[doc = $doc])* $invariant,)*
        }

        impl Invariant {
            /// Every invariant.
            pub const ALL: &[Self] = &[$(Self::$invariant,)*];

            /// Its name in reports and profiles.
            pub fn as_str(self) -> &'static str {
                match self { $(Self::$invariant => $name,)* }
            }
        }
    };
}

invariants! {
    /// The core keeps each group within its bounds, and the cluster within its limits.
    WithinLimits = "within-limits",
    /// It ends no machine under a workload pod that it has not evicted.
    DrainFirst = "drain-first",
    /// It keeps to disruption budgets, and removes no protected pod or node.
    BudgetsHold = "budgets-hold",
    /// It asks for no more nodes than the pending pods need.
    NoRunaway = "no-runaway",
    /// It asks for no node that cannot help a pending pod.
    NoFutileGrowth = "no-futile-growth",
    /// It leaves alone what is not its own.
    HandsOff = "hands-off",
    /// Only one of its replicas changes the cloud at a time.
    OneWriter = "one-writer",
    /// It calls the cloud sparingly, and waits when it is told to.
    CallBudget = "call-budget",
    /// In the end, no pod is pending that a new node would take.
    Converges = "converges",
    /// In the end, every instance has a Node, and no taint or cordon of the core is left.
    NoLeak = "no-leak",
}

impl fmt::Display for Invariant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
