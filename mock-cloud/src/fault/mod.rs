//! The fault vocabulary: one set of rules for all clouds.

mod kinds;
mod kubernetes;

pub(crate) use kinds::{Act, Effect, Family};
pub use kinds::{FaultKind, HarnessFault};
use nodelab_input::{Problem, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::spec::check_label;

/// What a call to the cloud does, or that a call goes to Kubernetes.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CallClass {
    /// The call changes nothing.
    Read,
    /// The call sets or raises a target.
    Resize,
    /// The call ends named instances.
    Delete,
    /// Any other write, such as tagging or protecting an instance.
    Other,
    /// Any request of a core to the Kubernetes API. No call to the cloud has this class.
    Kubernetes,
}

impl CallClass {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Resize => "resize",
            Self::Delete => "delete",
            Self::Other => "other",
            Self::Kubernetes => "kubernetes",
        }
    }
}

/// What a false read leaves out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Hidden {
    /// The read gives the group's size as 0.
    #[default]
    Size,
    /// The read lists no instances.
    Instances,
}

macro_rules! fault_fields {
    ($($(#[$doc:meta])* $field:ident as $key:literal: $type:ty = $argument:ty $(; read by $reader:literal)?,)*) => {
        /// A rule: a kind of fault, what it strikes, and for how long.
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(deny_unknown_fields)]
        #[non_exhaustive]
        pub struct Fault {
            /// The kind of fault.
            pub kind: FaultKind,
            $(
                $(#[$doc])*
                #[serde(rename = $key, default, skip_serializing_if = "Option::is_none")]
                $(#[serde(deserialize_with = $reader)])?
                pub $field: Option<$type>,
            )*
        }

        impl Fault {
            /// Creates a rule that strikes everything it can, from now until it is lifted.
            pub fn new(kind: FaultKind) -> Self {
                Self { kind, $($field: None,)* }
            }

            $(
                $(#[$doc])*
                #[must_use]
                pub fn $field(mut self, $field: $argument) -> Self {
                    self.$field = Some($field.into());
                    self
                }
            )*

            fn keys(&self) -> impl Iterator<Item = &'static str> {
                [$(self.$field.is_some().then_some($key),)*].into_iter().flatten()
            }
        }
    };
}

fault_fields! {
    /// The rule's id, by which it can be lifted. Default: the kind and a number.
    id as "id": String = &str,
    /// Limits the rule to this group, or with `first-resized` to whichever group is resized first.
    group as "group": String = &str,
    /// Limits the rule to instances without a group that are tagged with this pool, and to calls about them.
    pool as "pool": String = &str,
    /// Limits the rule to this zone.
    zone as "zone": String = &str,
    /// Limits the rule to this machine type.
    machine as "machine": String = &str,
    /// Limits the rule to Spot machines, or with `false` to on-demand machines.
    spot as "spot": bool = bool,
    /// Limits the rule to this class of call to the cloud. `kubernetes` selects a core's requests to
    /// Kubernetes instead.
    call as "call": CallClass = CallClass,
    /// Limits the rule to this Kubernetes resource, such as `pods` with its subresources, or `pods/eviction`.
    resource as "resource": String = &str,
    /// Starts the rule this long after it is added.
    after as "after": Time = impl Into<Time>; read by "Time::deserialize_drawn",
    /// Ends the rule this long after it starts.
    lasting as "for": Time = impl Into<Time>; read by "Time::deserialize_drawn",
    /// Ends the rule after this many strikes. Default: 1 where the cloud or harness acts, and otherwise no limit.
    count as "count": u32 = u32,
    /// The probability with which the rule strikes. Default: 1.
    probability as "probability": f64 = f64,
    /// Starts the rule just after a call of this class or operation has taken effect.
    after_call as "afterCall": String = &str,
    /// Starts the rule just before a call of this class or operation. With `afterCall`, it starts between the
    /// two calls.
    before_call as "beforeCall": String = &str,
    /// Ends the rule, once it has struck, just before a call of this class or operation. Failed launches are
    /// then retried at once.
    until_call as "untilCall": String = &str,
    /// The fault's delay. Each kind says what it delays.
    delay as "delay": Time = impl Into<Time>; read by "Time::deserialize_drawn",
    /// A quota in instances.
    instances as "instances": u32 = u32,
    /// A quota in CPUs.
    cpu as "cpu": u32 = u32,
    /// How many tokens a throttle gains each second.
    rate as "rate": f64 = f64,
    /// How many tokens a throttle's bucket can hold. The bucket starts empty. Default: 1.
    burst as "burst": u32 = u32,
    /// The wait that a throttle asks for, on clouds that send one.
    retry_after as "retryAfter": Time = impl Into<Time>,
    /// The key of a startup taint.
    taint as "taint": String = &str,
    /// The percentage of memory that is missing under `template-drift`.
    percent as "percent": f64 = f64,
    /// The change that someone else makes to the target.
    by as "by": i32 = i32,
    /// What a false read leaves out. Default: size.
    hides as "hides": Hidden = Hidden,
}

const SPAN_KEYS: [&str; 8] = [
    "id",
    "after",
    "for",
    "count",
    "probability",
    "afterCall",
    "beforeCall",
    "untilCall",
];
const MOST_ACTS: u32 = 10_000;

impl Fault {
    /// The `group` that stands for whichever group is resized first.
    pub const FIRST_RESIZED: &str = "first-resized";

    /// Checks that every key means something for this kind, and that the values make sense.
    pub fn check(&self) -> Result<(), Problem> {
        let kind = self.kind;
        let family = self.kind.family();
        let selectors: &[&str] = match family {
            Family::Launch | Family::Act => &["group", "pool", "zone", "machine", "spot"],
            Family::Call => &["group", "pool", "zone", "call", "resource"],
            Family::Harness => &[],
        };
        let applies = |key: &&str| {
            [&SPAN_KEYS[..], selectors, kind.parameters()]
                .iter()
                .any(|keys| keys.contains(key))
        };
        if let Some(key) = self.keys().find(|key| !applies(key)) {
            return Err(Problem::at(
                key,
                format!("`{key}` means nothing to a {kind} rule"),
            ));
        }
        self.check_kubernetes_keys()?;
        let within =
            |value: Option<f64>, most: f64| value.is_none_or(|value| value > 0.0 && value <= most);
        let is_act = matches!(family, Family::Act | Family::Harness);
        // The judge must know how long an API has hindered the core.
        let is_known = |time: Option<Time>| {
            family != Family::Call || time.is_none_or(|it| it.spread().is_none())
        };
        let checks = [
            (
                "for",
                is_known(self.lasting),
                "one time, for a fault on an API",
            ),
            (
                "delay",
                is_known(self.delay),
                "one time, for a fault on an API",
            ),
            (
                "probability",
                within(self.probability, 1.0),
                "above 0 and at most 1",
            ),
            (
                "percent",
                within(self.percent, 90.0),
                "above 0 and at most 90",
            ),
            (
                "rate",
                self.rate.is_none_or(|rate| (1e-6..=1e6).contains(&rate)),
                "between 0.000001 and 1000000",
            ),
            (
                "rate",
                self.rate.is_some() || self.burst.is_none(),
                "given with burst",
            ),
            (
                "id",
                self.id
                    .as_ref()
                    .is_none_or(|id| !id.trim_matches('.').is_empty()),
                "more than dots, and not empty",
            ),
            ("burst", self.burst != Some(0), "at least 1"),
            ("count", self.count != Some(0), "at least 1"),
            (
                "count",
                !is_act || self.count.is_none_or(|count| count <= MOST_ACTS),
                "at most 10000",
            ),
            ("by", self.by != Some(0), "other than 0"),
            (
                "pool",
                self.pool.is_none() || self.group.is_none(),
                "given without group",
            ),
        ];
        if let Some((key, _, wanted)) = checks.into_iter().find(|(_, holds, _)| !holds) {
            return Err(Problem::at(key, format!("{key} must be {wanted}")));
        }
        if let Some(key) = &self.taint {
            check_label(key, "").map_err(|problem| problem.within("taint"))?;
        }
        Ok(())
    }
}
