//! The live checks. All but one run a script that they share with the suite.

use futures::future::LocalBoxFuture;
use nodelab_mock_cloud::FaultKind;
use nodelab_provider_api::ErrorKind;

use super::session::Session;
use crate::{
    lab::{Step, Stop, ensure},
    shared::{
        finding::{any_case, at_once, exact, foreign_ids},
        sizing::{
            above_maximum, all_delivered, launch_fails, lost_increase, named_only,
            raised_by_another, repeat,
        },
    },
    template::Part,
};

pub(super) struct Check {
    /// The law, a dot and a name.
    pub(super) id: &'static str,
    pub(super) description: &'static str,
    pub(super) script: for<'a> fn(&'a Session<'a>) -> LocalBoxFuture<'a, Step>,
}

macro_rules! table {
    ($($id:literal => $script:expr, $description:literal;)*) => {
        &[$(Check { id: $id, description: $description, script: |session| Box::pin($script(session)) },)*]
    };
}

pub(super) const CHECKS: &[Check] = table! {
    "discovery.exact" => exact, "Each group is listed once, and this one with its true bounds";
    "identity.foreign-ids" => foreign_ids, "A foreign or empty id has no group, and that is no error";
    "true-template.resources" => template, "The template offers CPU, memory and pods, and no more than the machine has";
    "identity.any-case" => any_case, "An instance resolves to its group, however its id is cased";
    "read-your-writes.at-once" => at_once, "An increase and a delete show at once, and after a refresh";
    "exact-delete.named-only" => named_only, "Of two new instances, the one that is named goes";
    "exact-delete.repeat" => repeat, "A repeated delete changes nothing";
    "safe-decrease.all-delivered" => all_delivered, "With every instance delivered, a decrease is refused";
    "bounds.increase" => above_maximum, "An increase past the maximum is refused";
    "growth-never-shrinks.raised-by-another" => raised_by_another, "An increase builds on a size that someone raised since the last refresh";
    "once-only.lost-increase" => lost_increase, "An increase whose reply is lost happens once";
    "typed-failure.stockout" => |s| launch_fails(s, FaultKind::Stockout, ErrorKind::Stockout), "A stockout shows as one";
    "typed-failure.quota" => |s| launch_fails(s, FaultKind::Quota, ErrorKind::Quota), "A used-up quota shows as one";
};

async fn template(session: &Session<'_>) -> Step {
    let node = match session.group.template().await {
        Err(error) if error.kind() == ErrorKind::Unsupported => {
            return Err(Stop::Skip("the provider has no templates".into()));
        }
        reply => reply?.node,
    };
    for resource in ["cpu", "memory", "pods"] {
        let has = Part::Capacity.amount(&node, resource);
        let offers = Part::Allocatable.amount(&node, resource);
        ensure!(
            offers.millis() > 0 && offers <= has,
            "the template offers {offers} {resource} out of {has}"
        );
    }
    if let Some(truth) = session.truth().await? {
        let cpu = Part::Capacity.amount(&node, "cpu");
        let memory = Part::Capacity.amount(&node, "memory");
        ensure!(
            cpu.millis() == i64::from(truth.cpu) * 1000,
            "the machine has {} CPUs, and the template {cpu}",
            truth.cpu
        );
        ensure!(
            memory.units() >> 20 <= truth.memory_mib,
            "the machine has {}Mi, and the template {memory}",
            truth.memory_mib
        );
    }
    Ok(())
}
