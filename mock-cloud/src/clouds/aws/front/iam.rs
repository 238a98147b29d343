//! IAM's instance profiles. Every role that is named exists.

use std::{collections::BTreeMap, sync::Arc};

use super::{Action, Clock, Edit, Outcome, Params, View, Xml, errors::brief, paging::page};
use crate::{
    CallClass::Other,
    clouds::aws::{ACCOUNT, digest, resources::InstanceProfile},
    world::{Fleet, Refusal},
};

/// An account's default quota.
const MOST_PROFILES: usize = 1000;
const NAME: &str = "InstanceProfileName";

pub(super) fn action(name: &str) -> Option<Action> {
    use Action::{Read, Write};
    Some(match name {
        "GetInstanceProfile" => Read(get),
        "ListInstanceProfiles" => Read(list),
        "CreateInstanceProfile" => Write(Other, create),
        "DeleteInstanceProfile" => Write(Other, delete),
        "AddRoleToInstanceProfile" => Write(Other, add_role),
        "RemoveRoleFromInstanceProfile" => Write(Other, remove_role),
        _ => return None,
    })
}

fn find<'a>(params: Params<'a>, fleet: &Fleet) -> Outcome<(&'a str, InstanceProfile)> {
    let name = params.required(NAME)?;
    let profile = fleet.aws().instance_profiles.get(name).ok_or_else(|| {
        let message = format!("Instance Profile {} cannot be found.", brief(name));
        Refusal::native(404, "NoSuchEntity", message)
    })?;
    Ok((name, profile.clone()))
}

fn profiles<'a>(edit: &'a mut Edit<'_>) -> &'a mut BTreeMap<String, InstanceProfile> {
    Arc::make_mut(&mut edit.world.fleet.aws_mut().instance_profiles)
}

/// The name of a profile or a role.
fn plain_name<'a>(params: Params<'a>, key: &str, longest: usize) -> Outcome<&'a str> {
    let name = params.required(key)?;
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "+=,.@_-".contains(c);
    if name.len() > longest || !name.chars().all(is_allowed) {
        return Err(params.service.invalid(format!(
            "{key} must be at most {longest} letters, digits and characters of +=,.@_-"
        )));
    }
    Ok(name)
}

fn get(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let (name, profile) = find(params, view.fleet)?;
    xml.element("InstanceProfile", |xml| {
        write(xml, view.clock, name, &profile);
        write_tags(xml, &profile);
    });
    Ok(())
}

fn list(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let prefix = params.text("PathPrefix").unwrap_or("/");
    let matching = (view.fleet.aws().instance_profiles.iter())
        .filter(|(_, profile)| profile.path.starts_with(prefix))
        .map(|entry| (entry.0.clone(), entry));
    let page = page(params, 100, 1..=1000, matching)?;
    xml.list("InstanceProfiles", page.items, |xml, (name, profile)| {
        write(xml, view.clock, name, profile)
    });
    xml.text("IsTruncated", page.next.is_some())
        .optional("Marker", page.next);
    Ok(())
}

fn create(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let name = plain_name(params, NAME, 128)?;
    let path = params.text("Path").unwrap_or("/");
    if !(path.starts_with('/') && path.ends_with('/') && path.len() <= 512) {
        let message = "A path begins and ends with /, and has at most 512 characters.";
        return Err(params.service.invalid(message));
    }
    let existing = &edit.world.fleet.aws().instance_profiles;
    if existing.contains_key(name) {
        let message = format!("Instance Profile {name} already exists.");
        return Err(Refusal::native(409, "EntityAlreadyExists", message));
    }
    if existing.len() == MOST_PROFILES {
        let message =
            format!("Cannot exceed quota for InstanceProfilesPerAccount: {MOST_PROFILES}");
        return Err(Refusal::native(409, "LimitExceeded", message));
    }
    let tag = |tag: Params<'_>| {
        let value = tag.text("Value").unwrap_or_default();
        Ok((tag.required("Key")?.to_owned(), value.to_owned()))
    };
    let profile = InstanceProfile {
        path: path.into(),
        role: None,
        tags: params
            .list("Tags")
            .into_iter()
            .map(tag)
            .collect::<Outcome<_>>()?,
        created_at: edit.world.now(),
    };
    xml.element("InstanceProfile", |xml| {
        write(xml, edit.clock, name, &profile);
        write_tags(xml, &profile);
    });
    profiles(edit).insert(name.into(), profile);
    Ok(())
}

fn delete(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let (name, profile) = find(params, &edit.world.fleet)?;
    if profile.role.is_some() {
        let message = "Cannot delete entity, must remove roles from instance profile first.";
        return Err(Refusal::native(409, "DeleteConflict", message));
    }
    profiles(edit).remove(name);
    Ok(())
}

fn add_role(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let (name, mut profile) = find(params, &edit.world.fleet)?;
    let role = plain_name(params, "RoleName", 64)?;
    if profile.role.replace(role.into()).is_some() {
        let message = "Cannot exceed quota for InstanceSessionsPerInstanceProfile: 1";
        return Err(Refusal::native(409, "LimitExceeded", message));
    }
    profiles(edit).insert(name.into(), profile);
    Ok(())
}

fn remove_role(params: Params<'_>, edit: &mut Edit<'_>, _: &mut Xml) -> Outcome {
    let (name, mut profile) = find(params, &edit.world.fleet)?;
    let role = plain_name(params, "RoleName", 64)?;
    if profile.role.take().as_deref() != Some(role) {
        let message = format!("The role with name {role} cannot be found.");
        return Err(Refusal::native(404, "NoSuchEntity", message));
    }
    profiles(edit).insert(name.into(), profile);
    Ok(())
}

fn write(xml: &mut Xml, clock: Clock, name: &str, profile: &InstanceProfile) {
    let path = &profile.path;
    let created = clock.iso(profile.created_at);
    let id = |prefix, name| format!("{prefix}{:017X}", digest(name) >> 64);
    xml.text("InstanceProfileName", name)
        .text("InstanceProfileId", id("AIPA", name))
        .text("Path", path)
        .text(
            "Arn",
            format_args!("arn:aws:iam::{ACCOUNT}:instance-profile{path}{name}"),
        )
        .text("CreateDate", &created);
    xml.list("Roles", &profile.role, |xml, role| {
        xml.text("RoleName", role)
            .text("RoleId", id("AROA", role))
            .text("Path", "/")
            .text("Arn", format_args!("arn:aws:iam::{ACCOUNT}:role/{role}"))
            .text("CreateDate", &created);
    });
}

/// Writes a profile's tags, which a listing leaves out.
fn write_tags(xml: &mut Xml, profile: &InstanceProfile) {
    xml.list("Tags", &profile.tags, |xml, (key, value)| {
        xml.text("Key", key).text("Value", value);
    });
}
