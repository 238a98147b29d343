//! Launch templates and their versions.

use std::{collections::BTreeSet, sync::Arc};

use super::filters::{Field, Filters};
use crate::{
    clouds::aws::{
        ACCOUNT,
        front::{Clock, Edit, Outcome, Params, View, Xml, launch, paging::page},
        origin::apply_source,
        resources::{LaunchData, LaunchTemplate, Resources},
    },
    world::{Refusal, World},
};

const DESCRIPTION: &str = "VersionDescription";
const FIELDS: &[Field<LaunchTemplate>] =
    &[("launch-template-name", |template| template.name.clone())];

pub(super) fn describe(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let ids = params.texts("LaunchTemplateId");
    let names = params.texts("LaunchTemplateName");
    let templates = &view.fleet.aws().templates;
    let filters = Filters::read(params, FIELDS)?;
    if let Some(name) = names.iter().find(|name| !templates.contains_key(**name)) {
        return Err(no_such_name(name));
    }
    let matching = templates.values().filter(|template| {
        (ids.is_empty() || ids.contains(&template.id.as_str()))
            && (names.is_empty() || names.contains(&template.name.as_str()))
            && filters.admit_tagged(template, || template.tags.clone())
    });
    let page = page(
        params,
        200,
        1..=200,
        matching.map(|template| (template.name.clone(), template)),
    )?;
    xml.list("launchTemplates", page.items, |xml, it| {
        write_template(xml, view.clock, it)
    })
    .optional("nextToken", page.next);
    Ok(())
}

pub(super) fn describe_versions(params: Params<'_>, view: &View<'_>, xml: &mut Xml) -> Outcome {
    let template = named_template(params, view.fleet.aws())?;
    let named = params
        .texts("LaunchTemplateVersion")
        .into_iter()
        .map(|version| number(template, version));
    let mut numbers = named.collect::<Outcome<BTreeSet<_>>>()?;
    if numbers.is_empty() {
        numbers.extend(1..=template.versions.len());
    }
    let span = params.parsed("MinVersion")?.unwrap_or(1)
        ..=params.parsed("MaxVersion")?.unwrap_or(usize::MAX);
    numbers.retain(|number| span.contains(number));
    let resolves_alias = params.parsed("ResolveAlias")? == Some(true);
    let page = page(
        params,
        200,
        1..=200,
        numbers.into_iter().map(|number| (number, number)),
    )?;
    xml.list("launchTemplateVersionSet", page.items, |xml, number| {
        write_version(xml, view.clock, template, number, resolves_alias)
    });
    xml.optional("nextToken", page.next);
    Ok(())
}

pub(super) fn create(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let name = params.required("LaunchTemplateName")?;
    if !(3..=128).contains(&name.len())
        || !name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "().-/_".contains(c))
    {
        let message = "A launch template name must be between 3 and 128 characters, and may contain letters, numbers, and the following characters: - ( ) . / _.";
        return Err(Refusal::native(
            400,
            "InvalidLaunchTemplateName.MalformedException",
            message,
        ));
    }
    if edit.world.fleet.aws().templates.contains_key(name) {
        return Err(Refusal::native(
            400,
            "InvalidLaunchTemplateName.AlreadyExistsException",
            "Launch template name already in use.",
        ));
    }
    let mut template = LaunchTemplate::new(name);
    template.tags = super::tags::specified(params, "launch-template")?;
    add_version(params, &mut template, LaunchData::default(), edit.world)?;
    xml.element("launchTemplate", |xml| {
        write_template(xml, edit.clock, &template)
    });
    store(edit.world, template);
    Ok(())
}

pub(super) fn create_version(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let mut template = named_template(params, edit.world.fleet.aws())?.clone();
    let resolves_alias = params.parsed("ResolveAlias")? == Some(true);
    let base = match params.text("SourceVersion") {
        Some(version) => template.versions[number(&template, version)? - 1].0.clone(),
        None => LaunchData::default(),
    };
    add_version(params, &mut template, base, edit.world)?;
    xml.element("launchTemplateVersion", |xml| {
        write_version(
            xml,
            edit.clock,
            &template,
            template.versions.len(),
            resolves_alias,
        )
    });
    store(edit.world, template);
    Ok(())
}

pub(super) fn modify(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let mut template = named_template(params, edit.world.fleet.aws())?.clone();
    template.default_version = number(&template, params.required("SetDefaultVersion")?)?;
    super::stop_if_dry_run(params)?;
    xml.element("launchTemplate", |xml| {
        write_template(xml, edit.clock, &template)
    });
    store(edit.world, template);
    Ok(())
}

/// AWS would let a group go on naming the template, and fail its launches. The mock cannot.
pub(super) fn delete(params: Params<'_>, edit: &mut Edit<'_>, xml: &mut Xml) -> Outcome {
    let fleet = &edit.world.fleet;
    let template = named_template(params, fleet.aws())?.clone();
    let uses_it = |group| {
        let used = fleet.aws().source(group).and_then(|it| it.template());
        used.is_some_and(|used| used.name == template.name)
    };
    if fleet.groups().any(uses_it) {
        let message = "The nodelab mock does not delete a launch template that a group uses";
        return Err(params.service.invalid(message));
    }
    super::stop_if_dry_run(params)?;
    xml.element("launchTemplate", |xml| {
        write_template(xml, edit.clock, &template)
    });
    Arc::make_mut(&mut edit.world.fleet.aws_mut().templates).remove(&template.name);
    Ok(())
}

fn add_version(
    params: Params<'_>,
    template: &mut LaunchTemplate,
    base: LaunchData,
    world: &World,
) -> Outcome {
    let data = params
        .at("LaunchTemplateData")
        .ok_or_else(|| params.missing("LaunchTemplateData"))?;
    let mut data = launch::read_data(data, base, world)?;
    data.kept.set(DESCRIPTION, params.text(DESCRIPTION));
    template.versions.push((data, world.now()));
    super::stop_if_dry_run(params)
}

/// Stores a template, and lets the groups that use it follow `$Latest` and `$Default`.
fn store(world: &mut World, template: LaunchTemplate) {
    let name = template.name.clone();
    Arc::make_mut(&mut world.fleet.aws_mut().templates).insert(name.clone(), template);
    let mut followers = Vec::new();
    for group in world.fleet.groups() {
        let source = world.fleet.aws().source(group);
        let follows = source.filter(|source| {
            source
                .template()
                .is_some_and(|used| used.name == name && used.version.parse::<usize>().is_err())
        });
        let mut spec = group.spec.clone();
        if follows.is_some_and(|source| apply_source(&mut spec, source.clone(), world).is_ok()) {
            followers.push(spec);
        }
    }
    for spec in followers {
        let group = spec.name.clone();
        if let Err(problem) = world.update_group(&group, |own| *own = spec) {
            tracing::warn!(group, %problem, "a group cannot follow its launch template");
        }
    }
}

pub(super) fn named_template<'a>(
    params: Params<'_>,
    resources: &'a Resources,
) -> Outcome<&'a LaunchTemplate> {
    launch::find_template(params, resources)?.ok_or_else(|| match params.text("LaunchTemplateId") {
        Some(id) => Refusal::native(
            400,
            "InvalidLaunchTemplateId.NotFound",
            format!("The specified launch template, with template ID {id}, does not exist."),
        ),
        None => no_such_name(params.text("LaunchTemplateName").unwrap_or_default()),
    })
}

fn no_such_name(name: &str) -> Refusal {
    let message =
        format!("The specified launch template, with template name {name}, does not exist.");
    Refusal::native(400, "InvalidLaunchTemplateName.NotFoundException", message)
}

pub(super) fn number(template: &LaunchTemplate, version: &str) -> Outcome<usize> {
    template.number(version).ok_or_else(|| {
        let message = format!(
            "Could not find the specified version {version} for the launch template with ID {}.",
            template.id
        );
        Refusal::native(400, "InvalidLaunchTemplateId.VersionNotFound", message)
    })
}

fn write_template(xml: &mut Xml, clock: Clock, template: &LaunchTemplate) {
    xml.text("launchTemplateId", &template.id)
        .optional(
            "createTime",
            template.versions.first().map(|(_, at)| clock.iso(*at)),
        )
        .text(
            "createdBy",
            format_args!("arn:aws:iam::{ACCOUNT}:user/nodelab"),
        )
        .text("launchTemplateName", &template.name)
        .text("defaultVersionNumber", template.default_version)
        .text("latestVersionNumber", template.versions.len());
    if !template.tags.is_empty() {
        super::tags::write(xml, &template.tags);
    }
}

fn write_version(
    xml: &mut Xml,
    clock: Clock,
    template: &LaunchTemplate,
    number: usize,
    resolves_alias: bool,
) {
    let (mut data, made_at) = template.versions[number - 1].clone();
    if resolves_alias && data.image.is_some() {
        data.image = Some(data.image().id.into());
    }
    xml.text("launchTemplateId", &template.id)
        .text("launchTemplateName", &template.name)
        .text("versionNumber", number)
        .text("defaultVersion", number == template.default_version)
        .setting(DESCRIPTION, data.kept.get(DESCRIPTION))
        .text(
            "createdBy",
            format_args!("arn:aws:iam::{ACCOUNT}:user/nodelab"),
        )
        .text("createTime", clock.iso(made_at));
    xml.element("launchTemplateData", |xml| {
        launch::write_data(xml, &data);
        for (name, value) in data.kept.iter().filter(|(name, _)| *name != DESCRIPTION) {
            xml.setting(name, value);
        }
        if data.spot {
            xml.element("instanceMarketOptions", |xml| {
                xml.text("marketType", "spot");
            });
        }
    });
}
