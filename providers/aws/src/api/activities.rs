//! The launches among a group's scaling activities.

use aws_sdk_autoscaling::types::{Activity, ScalingActivityStatusCode as Status};
use nodelab_provider_api::{Error, ErrorKind};

use super::errors::launch_failure;

#[derive(Clone, Debug)]
pub(crate) struct LaunchAttempt {
    pub(crate) id: String,
    /// When the attempt started, by AWS's clock. Compare it only with other attempts.
    pub(crate) started: i128,
    pub(crate) is_finished: bool,
    /// The id of the attempt's instance, once AWS has one.
    pub(crate) instance: Option<String>,
    pub(crate) failure: Option<Error>,
}

pub(super) fn is_finished(activity: &Activity) -> bool {
    matches!(
        activity.status_code(),
        Some(Status::Successful | Status::Failed | Status::Cancelled)
    )
}

impl LaunchAttempt {
    pub(super) fn read(activity: &Activity) -> Option<Self> {
        let description = activity.description().unwrap_or("Launching");
        if !description.starts_with("Launching") {
            return None;
        }
        let reason = || {
            let in_description = description
                .split_once("Status Reason: ")
                .map(|(_, reason)| reason);
            launch_failure(
                activity
                    .status_message()
                    .or(in_description)
                    .unwrap_or("the launch failed, and AWS gave no reason"),
            )
        };
        let failure = match activity.status_code() {
            Some(Status::Failed) => Some(reason()),
            // An instance that dies as it starts, say for want of a volume's key, is "cancelled".
            Some(Status::Cancelled) => {
                // An instance that a lifecycle hook rejects is also "cancelled".
                Some(reason()).filter(|error| {
                    error.kind() != ErrorKind::Other || error.message().contains("was abandoned")
                })
            }
            _ => None,
        };
        Some(Self {
            id: activity.activity_id.clone()?,
            started: activity.start_time()?.as_nanos(),
            is_finished: is_finished(activity),
            instance: (description.split_whitespace())
                .find(|word| word.starts_with("i-"))
                .map(|id| id.trim_end_matches('.').to_owned()),
            failure,
        })
    }
}
