//! Tags on the wire, and the calls that read and change them.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    filters::{Field, Filters},
    instances, network_setup,
};
use crate::{
    clouds::aws::{
        front::{Edit, Outcome, Params, Service, View, Xml, paging::page},
        network::{self, Part},
        tags::Tags,
    },
    world::{Fleet, Instance, Serial},
};

const MOST_TAGS: usize = 50;

pub(super) fn write(xml: &mut Xml, tags: &Tags) {
    xml.list("tagSet", tags, |xml, (key, value)| {
        xml.text("key", key).text("value", value);
    });
}

/// The tags of a request that are meant for one type of resource.
pub(super) fn specified(params: Params<'_>, resource: &str) -> Outcome<Tags> {
    let specifications = params.list("TagSpecification").into_iter();
    let meant = specifications.filter(|it| it.text("ResourceType") == Some(resource));
    read(meant.flat_map(|specification| specification.list("Tag")))
}

fn read<'a>(given: impl IntoIterator<Item = Params<'a>>) -> Outcome<Tags> {
    let mut tags = Tags::new();
    for tag in given {
        let key = tag.required("Key")?;
        let value = tag.text("Value").unwrap_or_default();
        let refusal = if key.starts_with("aws:") {
            "Tag keys starting with 'aws:' are reserved for internal use"
        } else if key.chars().count() > 128 || value.chars().count() > 256 {
            "A tag has a key of at most 128 characters and a value of at most 256"
        } else if tags.insert(key.into(), value.into()).is_some() {
            "A tag key is specified more than once"
        } else {
            check_count(&tags)?;
            continue;
        };
        return Err(Service::Ec2.invalid(refusal));
    }
    Ok(tags)
}

fn check_count(tags: &Tags) -> Outcome {
    if tags.keys().filter(|key| !key.starts_with("aws:")).count() > MOST_TAGS {
        return Err(Service::Ec2.invalid("A resource has at most 50 tags"));
    }
    Ok(())
}

/// A group passes its tags on to an instance as it launches it.
pub(in crate::clouds::aws::front) fn tags_of(fleet: &Fleet, instance: &Instance) -> Tags {
    let tags = (instance.order.as_ref().map(|order| &order.tags))
        .or_else(|| fleet.aws().instance_tags.get(&instance.serial))
        .or_else(|| Some(&fleet.aws().origin(instance)?.tags));
    tags.cloned().unwrap_or_default()
}

/// An instance stays in the pool and the cluster that its first tags named.
pub(in crate::clouds::aws::front) fn set_instance_tags(
    fleet: &mut Fleet,
    serial: Serial,
    tags: Tags,
) {
    if let Some(order) = fleet.instance_mut(serial).and_then(|it| it.order.as_mut()) {
        Arc::make_mut(order).tags = tags;
        return;
    }
    let mut all = Arc::unwrap_or_clone(std::mem::take(&mut fleet.aws_mut().instance_tags));
    all.retain(|serial, _| fleet.instance(*serial).is_some());
    all.insert(serial, tags);
    fleet.aws_mut().instance_tags = all.into();
}

enum Tagged {
    Instance(Serial),
    Template(String),
    Network(Part),
}

fn find(view: &View<'_>, id: &str) -> Outcome<(Tagged, Tags)> {
    if id.starts_with("i-")
        && let [instance] = instances::named(view, &BTreeSet::from([id]))?[..]
    {
        return Ok((
            Tagged::Instance(instance.serial),
            tags_of(view.fleet, instance),
        ));
    }
    if let Some(template) = view.fleet.aws().templates.values().find(|it| it.id == id) {
        return Ok((
            Tagged::Template(template.name.clone()),
            template.tags.clone(),
        ));
    }
    let part = network_setup::find(view.world, "", id)?;
    let tags = part.tags.clone();
    Ok((Tagged::Network(part), tags))
}

/// Checks every resource before it changes any.
fn retag(
    params: Params<'_>,
    edit: &mut Edit<'_>,
    xml: &mut Xml,
    change: impl Fn(&mut Tags),
) -> Outcome {
    params.required("ResourceId.1")?;
    let mut changed = Vec::new();
    for id in params.at_most(1000, "ResourceId")? {
        let (resource, mut tags) = find(&edit.view(), id)?;
        change(&mut tags);
        check_count(&tags)?;
        changed.push((resource, tags));
    }
    super::stop_if_dry_run(params)?;
    let fleet = &mut edit.world.fleet;
    for (resource, tags) in changed {
        match resource {
            Tagged::Instance(serial) => set_instance_tags(fleet, serial, tags),
            Tagged::Network(part) => fleet.network_mut().add(Part { tags, ..part }),
            Tagged::Template(name) => {
                if let Some(template) = Arc::make_mut(&mut fleet.aws_mut().templates).get_mut(&name)
                {
                    template.tags = tags;
                }
            }
        }
    }
    xml.text("return", true);
    Ok(())
}

pub(super) fn create(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let given = read(params.list("Tag"))?;
    if given.is_empty() {
        return Err(params.missing("Tag"));
    }
    retag(params, edit, xml, |tags| tags.extend(given.clone()))
}

/// A tag with a value is deleted only if it has that value. Naming none deletes all.
pub(super) fn delete(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let named: Vec<_> = (params.list("Tag").into_iter())
        .map(|tag| (tag.text("Key"), tag.text("Value")))
        .collect();
    let is_named = |key: &str, value: &str| {
        named.is_empty()
            || named
                .iter()
                .any(|it| it.0 == Some(key) && it.1.is_none_or(|it| it == value))
    };
    retag(params, edit, xml, |tags| {
        tags.retain(|key, value| key.starts_with("aws:") || !is_named(key, value))
    })
}

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let fields: [Field<[String; 4]>; 4] = [
        ("resource-id", |row| row[0].clone()),
        ("resource-type", |row| row[1].clone()),
        ("key", |row| row[2].clone()),
        ("value", |row| row[3].clone()),
    ];
    let filters = Filters::read(params, &fields)?;
    let instances = (view.fleet.instances())
        .map(|it| (it.name().to_owned(), "instance", tags_of(view.fleet, it)));
    let templates = (view.fleet.aws().templates.values())
        .map(|it| (it.id.clone(), "launch-template", it.tags.clone()));
    let parts = [
        ("vpc", "vpc"),
        ("subnet", "subnet"),
        ("sg", "security-group"),
    ]
    .into_iter()
    .flat_map(|(prefix, kind)| {
        network::parts(view.world, prefix)
            .into_iter()
            .map(move |it| (it.id, kind, it.tags))
    });
    let rows = (instances.chain(templates).chain(parts))
        .flat_map(|(id, kind, tags)| {
            tags.into_iter()
                .map(move |(key, value)| [id.clone(), kind.into(), key, value])
        })
        .filter(|row| filters.admit_tagged(row, || Tags::from([(row[2].clone(), row[3].clone())])));
    let page = page(params, 1000, 5..=1000, rows.enumerate())?;
    xml.list("tagSet", page.items, |xml, [id, kind, key, value]| {
        xml.text("resourceId", id)
            .text("resourceType", kind)
            .text("key", key)
            .text("value", value);
    });
    xml.optional("nextToken", page.next);
    Ok(())
}
