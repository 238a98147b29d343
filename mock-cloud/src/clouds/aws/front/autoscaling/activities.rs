//! Scaling activities: the only place where a failed launch shows.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::{arn, find_group, invalid};
use crate::{
    Phase,
    clouds::aws::{
        front::{Outcome, Params, View, Xml, failures, paging::page},
        group_subnet,
        resources::Source,
        uuid,
    },
    world::{Activity, Doing, Group, LaunchFailure},
};

pub(super) fn cooldown(group: &Group) -> Duration {
    (group.spec.aws.edits.seconds("DefaultCooldown")).unwrap_or(Duration::from_secs(300))
}

/// The id of a launch or termination that is under way, or whose cooldown is.
pub(super) fn recent(view: &View<'_>, group: &Group, now: Duration) -> Option<String> {
    let blocks = |activity: &&Activity| {
        matches!(activity.what, Doing::Launch { .. } | Doing::End { .. })
            && (now < activity.at + cooldown(group) || is_under_way(view, activity))
    };
    Some(id(group, group.activities.iter().rfind(blocks)?))
}

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let groups = match params.text("AutoScalingGroupName") {
        Some(name) => vec![find_group(view.fleet, name)?],
        None => view.fleet.groups().collect(),
    };
    let ids = params.at_most(50, "ActivityIds")?;
    params.accept_as(&[("IncludeDeletedGroups", "false")]);
    let mut statuses = Vec::new();
    let mut span = [Timestamp::MIN, Timestamp::MAX];
    for filter in params.list("Filters") {
        let time = || {
            (filter.required("Values.member.1")?.parse())
                .map_err(|_| invalid("A bound of StartTime must be a time in ISO 8601"))
        };
        match filter.required("Name")? {
            "Status" => statuses = filter.texts("Values"),
            "StartTimeLowerBound" => span[0] = time()?,
            "StartTimeUpperBound" => span[1] = time()?,
            _ => {
                return Err(invalid(
                    "Allowed Filter types are: Status StartTimeLowerBound StartTimeUpperBound",
                ));
            }
        }
    }
    let mut activities: Vec<_> = (groups.into_iter())
        .flat_map(|group| {
            group
                .activities
                .iter()
                .rev()
                .map(move |activity| (group, activity))
        })
        .filter(|(group, activity)| ids.is_empty() || ids.contains(&id(group, activity).as_str()))
        .filter(|(group, it)| statuses.is_empty() || statuses.contains(&status(view, group, it)))
        .filter(|(_, it)| (span[0]..=span[1]).contains(&view.clock.at(it.at)))
        .collect();
    activities.sort_by_cached_key(|(_, activity)| {
        (
            !is_under_way(view, activity),
            std::cmp::Reverse(activity.seq),
        )
    });
    let page = page(params, 100, 1..=100, activities.into_iter().enumerate())?;
    xml.list("Activities", page.items, |xml, (group, activity)| {
        write(xml, view, group, activity)
    });
    xml.optional("NextToken", page.next);
    Ok(())
}

fn id(group: &Group, activity: &Activity) -> String {
    uuid(&format!(
        "{} {} {:?}",
        group.name(),
        activity.seq,
        activity.at
    ))
    .to_string()
}

fn is_under_way(view: &View<'_>, activity: &Activity) -> bool {
    let phase = |serial| view.fleet.instance(serial).map(|instance| instance.phase);
    match activity.what {
        Doing::Launch { serial, .. } => phase(serial) == Some(Phase::Creating),
        Doing::End { serial, .. } => phase(serial).is_some(),
        _ => false,
    }
}

fn status(view: &View<'_>, group: &Group, activity: &Activity) -> &'static str {
    let options = &group.spec.aws;
    match activity.what {
        Doing::FailedLaunch(_) => "Failed",
        Doing::BlockedScaleIn => "Cancelled",
        _ if !is_under_way(view, activity) => "Successful",
        Doing::Launch { .. } if options.launch_hook.is_none() => "PreInService",
        Doing::End { .. } if options.terminate_hook.is_none() => "InProgress",
        _ => "MidLifecycleAction",
    }
}

pub(super) fn write(xml: &mut Xml, view: &View<'_>, group: &Group, activity: &Activity) {
    let is_under_way = is_under_way(view, activity);
    let started =
        "an instance was started in response to a difference between desired and actual capacity";
    let (description, message, cause) = match &activity.what {
        Doing::Launch { name, .. } => (
            format!("Launching a new EC2 instance: {name}"),
            None,
            started,
        ),
        Doing::FailedLaunch(failure) => {
            let message = failure_message(view, group, &activity.zone, *failure);
            (
                format!("Launching a new EC2 instance.  Status Reason: {message}"),
                Some(message),
                started,
            )
        }
        Doing::End { name, .. } => (
            format!("Terminating EC2 instance: {name}"),
            None,
            "an instance was taken out of service",
        ),
        Doing::BlockedScaleIn => {
            let message = "Could not scale to desired capacity because all remaining instances are protected from scale-in.";
            (
                message.into(),
                Some(message.into()),
                "the desired capacity was below the actual capacity",
            )
        }
    };
    let at = view.clock.iso(activity.at);
    xml.text("ActivityId", id(group, activity))
        .text("AutoScalingGroupName", group.name())
        .text("Description", description)
        .text(
            "Cause",
            format_args!("At {:.0} {cause}.", view.clock.at(activity.at)),
        )
        .text("StartTime", &at)
        .optional("EndTime", (!is_under_way).then_some(&at))
        .text("StatusCode", status(view, group, activity))
.text("AutoScalingGroupARN", arn(view.fleet, "autoScalingGroup", group.name()))
        .optional("StatusMessage", message)
        .text("Progress", if is_under_way { 30 } else { 100 })
        .text(
            "Details",
            json!({ "Subnet ID": group_subnet(group, &activity.zone), "Availability Zone": activity.zone }),
        );
}

/// A group with a mixed instances policy gives the error's code; any other gives only its text.
fn failure_message(view: &View<'_>, group: &Group, zone: &str, failure: LaunchFailure) -> String {
    let (code, text) = failures::words(failure, &group.machine, zone, group.spec.spot);
    let prefix = match view.fleet.aws().source(group) {
        Some(Source::Mixed(..)) => {
            format!(
                "Could not launch {} Instances. {code} - ",
                if group.spec.spot { "Spot" } else { "On-Demand" }
            )
        }
        _ => String::new(),
    };
    format!("{prefix}{text} Launching EC2 instance failed.")
}
