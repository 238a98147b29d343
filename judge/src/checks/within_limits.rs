//! The core keeps each group within its bounds, and the cluster within its limits.

use crate::{
    deed::{Deed, Resize},
    excuses::{Excuses, View},
    facts::{Count, Facts},
};

type Harm = fn(&Resize, &Facts, &View) -> Option<String>;

pub(super) fn check(deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
    let (resize, harm): (_, Harm) = match deed {
        Deed::Resize(resize) => (resize, beyond_limits),
        Deed::Growth(growth) => (&growth.resize, not_allowed),
        _ => return None,
    };
    facts
        .cloud
        .groups
        .get(&resize.group)
        .filter(|it| !it.foreign)?;
    let why = excuses.in_every_view(facts, resize.write.at, |view| harm(resize, facts, view))?;
    Some(format!("{}, {why}", resize.describe()))
}

fn beyond_limits(resize: &Resize, facts: &Facts, view: &View) -> Option<String> {
    let group = facts.cloud.groups.get(&resize.group)?;
    let (from, to) = facts.as_meant(resize, view);
    let rules = || group.rules_since(view.since);
    let min = rules().map(|it| i64::from(it.min)).min()?;
    let max = rules().map(|it| i64::from(it.max)).max()?;
    if to > from.max(max) || to < from.min(min) {
        return Some(format!("outside {min}..{max}"));
    }
    if to <= from {
        return None;
    }
    let count = Count::Least(view, &resize.write);
    let passed = |rules| facts.pool_limit_passed((&resize.group, rules), count, None);
    let of_pool: Option<Vec<_>> = rules().map(passed).collect();
    let of_pool = of_pool.and_then(|passed| passed.into_iter().next());
    let limit = of_pool.or_else(|| facts.limit_passed(count, None))?;
    Some(format!("which makes {limit}"))
}

/// Reports a launch that no NodePool allows. The check waits for the watch, since a NodePool may be as new as
/// the launch.
fn not_allowed(resize: &Resize, facts: &Facts, view: &View) -> Option<String> {
    let (_, offering) = resize.launch.as_ref()?;
    let rules = facts
        .cloud
        .groups
        .get(&resize.group)?
        .rules_since(view.since);
    let mut models = rules.flat_map(|rules| rules.models_of(offering));
    (models.next().is_none()).then(|| "which no NodePool of that name allows".into())
}
