//! Tags on the wire, and `CreateTags`.

use std::{collections::BTreeSet, sync::Arc};

use super::{filters::Tags, instances};
use crate::clouds::aws::front::{Edit, Outcome, Params, Service, Xml, errors::brief};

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
        let (key, value) = (tag.required("Key")?, tag.text("Value").unwrap_or_default());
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

/// An instance stays in the pool and the cluster that its first tags named.
pub(super) fn create(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let ids = BTreeSet::from_iter(params.at_most(1000, "ResourceId")?);
    let given = read(params.list("Tag"))?;
    if ids.is_empty() || given.is_empty() {
        return Err(params.missing(if ids.is_empty() { "ResourceId" } else { "Tag" }));
    }
    let unserved = |id: &str| {
        Service::Ec2.invalid(format!(
            "The nodelab mock tags only instances that have no group, and not '{}'",
            brief(id)
        ))
    };
    if let Some(id) = ids.iter().find(|id| !id.starts_with("i-")) {
        return Err(unserved(id));
    }
    let mut tagged = Vec::new();
    for instance in instances::named(&edit.view(), &ids)? {
        let order = instance.order.as_deref();
        let mut order = order.ok_or_else(|| unserved(instance.name()))?.clone();
        order.tags.extend(given.clone());
        check_count(&order.tags)?;
        tagged.push((instance.serial, order));
    }
    super::stop_if_dry_run(params)?;
    for (serial, order) in tagged {
        if let Some(instance) = edit.world.fleet.instance_mut(serial) {
            instance.order = Some(Arc::new(order));
        }
    }
    xml.text("return", true);
    Ok(())
}
