//! Instance refreshes.

use std::time::Duration;

use serde_json::Value;

use super::{find_group, invalid, named_group, source, store};
use crate::{
    Phase,
    clouds::aws::{
        front::{Edit, Outcome, Params, View, Xml, paging::page},
        origin, uuid,
    },
    world::{Ending, Group, Instance, Kept, Pace, Refusal, Turnover},
};

const PREFERENCES: [&str; 6] = [
    "InstanceWarmup",
    "MaxHealthyPercentage",
    "MinHealthyPercentage",
    "ScaleInProtectedInstances",
    "SkipMatching",
    "StandbyInstances",
];

fn id(turnover: u64) -> String {
    uuid(&format!("refresh {turnover}")).to_string()
}

/// EKS's updates are turnovers too, and have no strategy.
fn is_refresh(turnover: &&Turnover) -> bool {
    !turnover.details.get("Strategy").is_null()
}

/// What a refresh does about some kind of instance: `Wait`, `Ignore`, or the word for replacing it.
fn treatment<'a>(params: Params<'a>, name: &str, replace: &str) -> Outcome<&'a str> {
    let given = params
        .text(&format!("Preferences.{name}"))
        .unwrap_or("Wait");
    match ["Wait", "Ignore", replace].contains(&given) {
        true => Ok(given),
        false => Err(invalid(format!("{name} must be Wait, Ignore or {replace}"))),
    }
}

fn read_pace(params: Params<'_>, group: &Group) -> Outcome<Pace> {
    let least: u32 = params
        .parsed("Preferences.MinHealthyPercentage")?
        .unwrap_or(90);
    let most: u32 = params
        .parsed("Preferences.MaxHealthyPercentage")?
        .unwrap_or(100);
    if least > 100 || !(100..=least + 100).contains(&most) {
        return Err(invalid(
            "MinHealthyPercentage must be 0 to 100, and MaxHealthyPercentage from 100 to 100 above it",
        ));
    }
    let edits = &group.spec.aws.edits;
    let warmup = (params.parsed::<u32>("Preferences.InstanceWarmup")?)
        .map(|it| Duration::from_secs(it.into()))
        .or(edits.seconds("DefaultInstanceWarmup"))
        .or(edits.seconds("HealthCheckGracePeriod"));
    let launches_first = least == 100 || most > 100;
    let share = if launches_first {
        most - 100
    } else {
        100 - least
    };
    Ok(Pace {
        at_once: (group.target * share / 100) as usize,
        launches_first,
        warmup: warmup.unwrap_or_default(),
        ..Pace::default()
    })
}

pub(super) fn start(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let world = &mut *edit.world;
    let group = named_group(params, &world.fleet)?;
    if group.turnover().is_some() {
        let message = "An Instance Refresh is already in progress and blocks the execution of this Instance Refresh.";
        return Err(Refusal::native(400, "InstanceRefreshInProgress", message));
    }
    let protected = treatment(params, "ScaleInProtectedInstances", "Refresh")?;
    let standby = treatment(params, "StandbyInstances", "Terminate")?;
    let skips_matching = params.parsed("Preferences.SkipMatching")? == Some(true);
    let pace = Pace {
        waits_for_protected: protected == "Wait",
        waits_for_standby: standby == "Wait",
        ..read_pace(params, group)?
    };
    params.accept_as(&[
        ("Strategy", "Rolling"),
        ("Preferences.AutoRollback", "false"),
        ("Preferences.BakeTime", "0"),
    ]);

    let mut preferences = Kept::default();
    let mut details = Kept::default();
    if let Some(given) = params.at("Preferences") {
        given.keep(&PREFERENCES, &mut preferences);
    }
    details.set("Strategy", "Rolling");
    details.set(
        "Preferences",
        Value::from_iter(
            preferences
                .iter()
                .map(|(name, value)| (name, value.clone())),
        ),
    );
    let name = group.name().to_owned();
    let mut spec = group.spec.clone();
    let desired = params
        .at("DesiredConfiguration")
        .map(|it| source::read(it, world.fleet.aws()))
        .transpose()?
        .flatten();
    if let Some(desired) = desired.clone() {
        origin::apply_source(&mut spec, desired, world).map_err(invalid)?;
        params.keep(&["DesiredConfiguration"], &mut details);
    }
    params.refuse_unheeded()?;

    let before = if desired.is_some() {
        world.fleet.aws().source(group).cloned()
    } else {
        None
    };
    store(world, spec.clone())?;
    let group = find_group(&world.fleet, &name)?;
    let is_replaced = |it: &&Instance| {
        let is_passed_over = (it.protected && protected == "Ignore")
            || (it.phase == Phase::Standby && standby == "Ignore")
            || (skips_matching && !origin::is_outdated(&world.fleet, group, it));
        !is_passed_over && it.phase != Phase::Warm
    };
    let old = world
        .fleet
        .members(group)
        .filter(is_replaced)
        .map(|it| it.serial)
        .collect();
    xml.text(
        "InstanceRefreshId",
        id(world.begin_turnover(&name, old, pace, details, edit.cause)),
    );
    spec.aws.edits.before_refresh = before;
    store(world, spec)
}

pub(super) fn cancel(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let group = named_group(params, &edit.world.fleet)?;
    let refresh = group.turnover().filter(is_refresh).ok_or_else(|| {
        let message = format!(
            "No in progress or pending Instance Refresh found for Auto Scaling group {}",
            group.name()
        );
        Refusal::native(400, "ActiveInstanceRefreshNotFound", message)
    })?;
    xml.text("InstanceRefreshId", id(refresh.id));
    let name = group.name().to_owned();
    edit.world.end_turnover(&name, Ending::Cancelled);
    Ok(())
}

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let group = named_group(params, view.fleet)?;
    let ids = params.texts("InstanceRefreshIds");
    let newest_first = group.turnovers.iter().rev().filter(is_refresh);
    let matching = newest_first.filter(|it| ids.is_empty() || ids.contains(&id(it.id).as_str()));
    let page = page(params, 50, 1..=100, matching.enumerate())?;
    xml.list("InstanceRefreshes", page.items, |xml, refresh| {
        let status = match refresh.ended {
            None => "InProgress",
            Some((Ending::Done, _)) => "Successful",
            Some((Ending::Cancelled, _)) => "Cancelled",
            Some(_) => "Failed",
        };
        xml.text("InstanceRefreshId", id(refresh.id))
            .text("AutoScalingGroupName", group.name())
            .text("Status", status)
            .text("StartTime", view.clock.iso(refresh.began_at))
            .optional("EndTime", refresh.ended.map(|(_, at)| view.clock.iso(at)))
            .text(
                "PercentageComplete",
                100 - refresh.left() * 100 / refresh.total.max(1),
            )
            .text("InstancesToUpdate", refresh.left());
        for (name, value) in refresh.details.iter() {
            xml.setting(name, value);
        }
    });
    xml.optional("NextToken", page.next);
    Ok(())
}
