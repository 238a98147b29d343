//! A call as a front describes it, and the ways in which it is refused.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use super::LaunchFailure;
use crate::{CallClass, FaultKind};

/// The most bytes of one parameter. It is enough for the hundred instances that one call to AWS may name.
const LONGEST_PARAMETER: usize = 2048;

/// A call, as a front describes it.
#[derive(Clone, Debug)]
pub struct Call {
    /// The cloud's name for the operation.
    pub operation: String,
    /// The kind of call, such as a read or a resize.
    pub class: CallClass,
    /// The group that the call is about.
    pub group: Option<String>,
    pub(super) zone: Option<String>,
    pub(super) parameters: BTreeMap<String, String>,
    pub(super) shows_sizes: bool,
    pub(super) shows_members: bool,
    pub(super) is_dry_run: bool,
}

impl Call {
    /// Creates a call. Name the operation as the cloud's permissions do, such as `autoscaling:SetDesiredCapacity`.
    pub fn new(class: CallClass, operation: impl Into<String>) -> Self {
        Self {
            operation: operation.into(),
            class,
            group: None,
            zone: None,
            parameters: BTreeMap::new(),
            shows_sizes: false,
            shows_members: false,
            is_dry_run: false,
        }
    }

    /// Sets the group that the call is about, so that faults for that group strike it.
    pub fn group(mut self, name: impl Into<String>) -> Self {
        self.group = Some(name.into());
        self
    }

    /// Sets the call's zone. Without this, a call about a group in a single zone is in that zone.
    pub fn zone(mut self, zone: impl Into<String>) -> Self {
        self.zone = Some(zone.into());
        self
    }

    /// Records in the ledger something that the call asks for, such as `size` for an absolute size. Never
    /// pass a value that may be a secret, such as user data or the value of a tag.
    pub fn parameter(self, name: &'static str, value: impl Display) -> Self {
        self.parameter_list(name, [value])
    }

    /// Like [`parameter`](Self::parameter), for several values such as `instances`, or for an
    /// `Option`. They are joined by commas, and with none the parameter is left out. Those beyond
    /// 2 KiB are only counted, as in `a,b,+7 more`.
    pub fn parameter_list(
        mut self,
        name: &'static str,
        values: impl IntoIterator<Item = impl Display>,
    ) -> Self {
        let mut shown = Vec::new();
        let mut length = 0;
        let mut values = values.into_iter();
        while let Some(value) = values.next() {
            let text = value.to_string().replace(char::is_control, " ");
            length += text.len() + 1;
            if length > LONGEST_PARAMETER {
                shown.push(format!("+{} more", 1 + values.count()));
                break;
            }
            shown.push(text);
        }
        if !shown.is_empty() {
            self.parameters.insert(name.to_owned(), shown.join(","));
        }
        self
    }

    /// Marks a read whose reply has the target of its group, or of all groups.
    pub fn showing_sizes(mut self) -> Self {
        self.shows_sizes = true;
        self
    }

    /// Marks a read whose reply lists the instances of its group, or of all groups.
    pub fn showing_members(mut self) -> Self {
        self.shows_members = true;
        self
    }

    /// Marks a call that only asks whether it would be allowed. The ledger has it as a read, and it
    /// starts, ends and uses up no rule. It is refused only for a permission or credentials.
    pub fn dry_run(mut self) -> Self {
        self.is_dry_run = true;
        self.parameter("dryRun", true)
    }

    /// Whether `name`, which a rule gives as a class or an operation, matches this call.
    pub(super) fn is(&self, name: &Option<String>) -> bool {
        name.as_deref().is_some_and(|name| {
            name == self.class.as_str()
                || name == self.operation
                || self.operation.rsplit(':').next() == Some(name)
        })
    }
}

/// Why a call is not answered with success. Each front renders these as its cloud would.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("the call was refused: {}", self.outcome())]
#[non_exhaustive]
pub enum Refusal {
    /// There have been too many calls.
    Throttled {
        /// How long the caller should wait, in whole seconds. It is set only if this cloud sends such a wait.
        retry_after: Option<Duration>,
    },
    /// The call failed, and changed nothing.
    ServerError,
    /// The call took effect, and the front must answer as a gateway that timed out.
    LostReply,
    /// The caller lacks a permission.
    AccessDenied,
    /// The caller's credentials have expired.
    ExpiredCredentials,
    /// The whole of a resize is refused.
    CannotGrow(LaunchFailure),
    /// The front's own error.
    Native {
        /// The HTTP status.
        status: u16,
        /// The cloud's code for the error.
        code: &'static str,
        /// The error's message.
        message: String,
    },
}

impl Refusal {
    /// Creates an error that no fault caused, such as for a group that does not exist.
    pub fn native(status: u16, code: &'static str, message: impl Into<String>) -> Self {
        Self::Native {
            status,
            code,
            message: message.into(),
        }
    }

    /// What the ledger gives as the outcome: the kind of fault, or the front's own code.
    pub fn outcome(&self) -> &'static str {
        match self {
            Self::Throttled { .. } => FaultKind::Throttle.as_str(),
            Self::ServerError => FaultKind::ApiError.as_str(),
            Self::LostReply => FaultKind::LostReply.as_str(),
            Self::AccessDenied => FaultKind::AccessDenied.as_str(),
            Self::ExpiredCredentials => FaultKind::ExpiredCredentials.as_str(),
            Self::CannotGrow(failure) => failure.fault().as_str(),
            Self::Native { code, .. } => code,
        }
    }
}

#[test]
fn a_long_list_of_parameters_is_cut_and_counted() {
    let names = (0..1000).map(|number| format!("name-{number:04}"));
    let call = Call::new(CallClass::Delete, "End")
        .parameter_list("instances", names)
        .parameter_list("size", None::<u32>)
        .parameter("note", "x".repeat(LONGEST_PARAMETER + 1));
    assert!(call.parameters["instances"].ends_with(",name-0203,+796 more"));
    assert_eq!(call.parameters["note"], "+1 more");
    assert_eq!(call.parameters.len(), 2);
}
