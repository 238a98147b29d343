//! The core asks for no node that cannot help a pending pod.

use crate::{
    deed::Deed,
    excuses::Excuses,
    facts::{Facts, snapshot_of},
};

pub(super) fn check(deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
    let Deed::Growth(growth) = deed else {
        return None;
    };
    let (supply, _) = excuses.unpaid_growth(facts, growth, |supply, _| {
        supply.helped.is_empty().then_some(0)
    })?;
    let best = snapshot_of(supply.models.first().map(|model| model.at_best()));
    let misfit = supply.waiting.first().and_then(|pod| {
        let misfit = best.fits(&pod.alone, "model-0").err()?;
        Some(format!(
            "no pending pod fits it ({}: {misfit})",
            pod.alone.name()
        ))
    });
    let why = misfit.unwrap_or_else(|| "no pod was pending".into());
    Some(format!("{}, though {why}", growth.resize.describe()))
}
