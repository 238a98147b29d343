//! The tags of groups.

use std::collections::BTreeMap;

use super::{find_group, invalid, store};
use crate::{
    GroupSpec,
    clouds::aws::{
        front::{Edit, Outcome, Params, View, Xml, paging::page},
        tags,
    },
    world::{Group, World},
};

const RESOURCE_TYPE: &str = "auto-scaling-group";

pub(super) fn apply(tag: Params<'_>, spec: &mut GroupSpec) -> Outcome {
    tag.accept_as(&[("ResourceType", RESOURCE_TYPE), ("ResourceId", &spec.name)]);
    let key = tag.required("Key")?;
    tags::set(spec, key, tag.text("Value").unwrap_or_default());
    let kept_back = &mut spec.aws.edits.unpropagated_tags;
    match tag.parsed("PropagateAtLaunch")? {
        Some(true) => kept_back.remove(key),
        _ => kept_back.insert(key.into()),
    };
    Ok(())
}

pub(super) fn set(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    retag(params, edit.world, apply)
}

pub(super) fn delete(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    retag(params, edit.world, |tag, spec| {
        tag.accept(&["ResourceType", "Value", "PropagateAtLaunch"]);
        tags::remove(spec, tag.required("Key")?);
        Ok(())
    })
}

/// Checks every tag before it changes any group.
fn retag(
    params: Params<'_>,
    world: &mut World,
    change: fn(Params<'_>, &mut GroupSpec) -> Outcome,
) -> Outcome {
    let mut specs = BTreeMap::new();
    for tag in params.list("Tags") {
        let group = find_group(&world.fleet, tag.required("ResourceId")?)?;
        let spec = specs
            .entry(group.name().to_owned())
            .or_insert_with(|| group.spec.clone());
        change(tag, spec)?;
        tags::check(spec).map_err(|problem| invalid(problem.to_string()))?;
    }
    params.refuse_unheeded()?;
    specs.into_values().try_for_each(|spec| store(world, spec))
}

fn is_propagated(group: &Group, key: &str) -> bool {
    !group.spec.aws.edits.unpropagated_tags.contains(key)
}

pub(super) fn write(xml: &mut Xml, group: &Group, (key, value): (&String, &String)) {
    xml.text("ResourceId", group.name())
        .text("ResourceType", RESOURCE_TYPE)
        .text("Key", key)
        .text("Value", value)
        .text("PropagateAtLaunch", is_propagated(group, key));
}

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    const FILTERS: [&str; 4] = [RESOURCE_TYPE, "key", "value", "propagate-at-launch"];
    let mut filters = Vec::new();
    for filter in params.list("Filters") {
        let name = filter.required("Name")?;
        let field = FILTERS.iter().position(|known| *known == name);
        let unknown = || invalid(format!("Allowed Filter types are: {}", FILTERS.join(" ")));
        filters.push((field.ok_or_else(unknown)?, filter.at_most(5, "Values")?));
    }
    let all = (view.fleet.groups())
        .flat_map(|group| tags::of(group).into_iter().map(move |tag| (group, tag)));
    let matching = all.filter(|(group, (key, value))| {
        let fields = [
            group.name(),
            key,
            value,
            if is_propagated(group, key) {
                "true"
            } else {
                "false"
            },
        ];
        filters.iter().all(|(field, wanted)| match FILTERS[*field] {
            "propagate-at-launch" => wanted
                .iter()
                .any(|it| it.eq_ignore_ascii_case(fields[*field])),
            _ => wanted.contains(&fields[*field]),
        })
    });
    let page = page(params, 50, 1..=100, matching.enumerate())?;
    xml.list("Tags", page.items, |xml, (group, (key, value))| {
        write(xml, group, (&key, &value))
    });
    xml.optional("NextToken", page.next);
    Ok(())
}
