//! A group's launch configuration, launch template or mixed instances policy, on the wire.

use super::invalid;
use crate::clouds::aws::{
    front::{Outcome, Params, Xml, launch},
    resource_id,
    resources::{Mix, Resources, Source, TemplateVersion},
};

const ON_DEMAND_STRATEGIES: [&str; 2] = ["prioritized", "lowest-price"];
const SPOT_STRATEGIES: [&str; 4] = [
    "lowest-price",
    "capacity-optimized",
    "capacity-optimized-prioritized",
    "price-capacity-optimized",
];
const SPECIFICATION: &str = "LaunchTemplateSpecification";

pub(super) const EXACTLY_ONE: &str = "Valid requests must contain either LaunchTemplate, LaunchConfigurationName, InstanceId or MixedInstancesPolicy parameter.";

pub(super) fn read(params: Params<'_>, resources: &Resources) -> Outcome<Option<Source>> {
    let given = (
        params.text("LaunchConfigurationName"),
        params.at("LaunchTemplate"),
        params.at("MixedInstancesPolicy"),
    );
    Ok(match given {
        (None, None, None) => None,
        (Some(name), None, None) => Some(Source::Configuration(name.into())),
        (None, Some(template), None) => Some(Source::Template(read_template(template, resources)?)),
        (None, None, Some(policy)) => {
            let path = "LaunchTemplate.LaunchTemplateSpecification";
            let template = policy.at(path).ok_or_else(|| policy.missing(path))?;
            Some(Source::Mixed(
                read_template(template, resources)?,
                read_mix(policy, resources)?.into(),
            ))
        }
        _ => return Err(invalid(EXACTLY_ONE)),
    })
}

fn read_template(params: Params<'_>, resources: &Resources) -> Outcome<TemplateVersion> {
    let template = launch::find_template(params, resources)?
        .ok_or_else(|| invalid("The specified launch template does not exist."))?;
    let version = params.text("Version").unwrap_or_default();
    if template.number(version).is_none() {
        return Err(invalid(
            "The specified launch template version does not exist.",
        ));
    }
    Ok(TemplateVersion {
        name: template.name.clone(),
        version: version.into(),
    })
}

fn read_mix(policy: Params<'_>, resources: &Resources) -> Outcome<Mix> {
    let mut mix = Mix::default();
    if let Some(given) = policy.at("InstancesDistribution") {
        given.parsed::<u32>(Mix::BASE)?;
        if given.parsed::<u32>(Mix::PERCENT)? > Some(100) {
            return Err(invalid(format!(
                "{} must be between 0 and 100",
                Mix::PERCENT
            )));
        }
        for (name, known) in [
            ("OnDemandAllocationStrategy", &ON_DEMAND_STRATEGIES[..]),
            ("SpotAllocationStrategy", &SPOT_STRATEGIES),
        ] {
            if given.text(name).is_some_and(|it| !known.contains(&it)) {
                return Err(invalid(format!(
                    "{name} must be one of: {}",
                    known.join(", ")
                )));
            }
        }
        let names = [
            Mix::BASE,
            Mix::PERCENT,
            "OnDemandAllocationStrategy",
            "SpotAllocationStrategy",
            "SpotInstancePools",
            "SpotMaxPrice",
        ];
        given.keep(&names, &mut mix.distribution);
    }
    for entry in policy.list("LaunchTemplate.Overrides") {
        if entry
            .text("WeightedCapacity")
            .is_some_and(|weight| weight != "1")
        {
            return Err(invalid(
                "The nodelab mock counts capacity in instances, so WeightedCapacity must be 1",
            ));
        }
        if let Some(name) = entry.text("InstanceType") {
            mix.types.push(name.into());
            if let Some(own) = entry.at(SPECIFICATION) {
                mix.templates
                    .insert(name.into(), read_template(own, resources)?);
            }
        }
        if mix.requirements.is_none() {
            mix.requirements = launch::read_requirements(entry)?;
        }
    }
    if mix.requirements.is_some() && !mix.types.is_empty() {
        return Err(invalid(
            "Overrides cannot hold both InstanceType and InstanceRequirements.",
        ));
    }
    Ok(mix)
}

pub(super) fn write(xml: &mut Xml, source: &Source) {
    match source {
        Source::Configuration(name) => {
            xml.text("LaunchConfigurationName", name);
        }
        Source::Template(template) => write_template(xml, "LaunchTemplate", template),
        Source::Mixed(template, mix) => {
            xml.element("MixedInstancesPolicy", |xml| write_mix(xml, template, mix));
        }
    }
}

fn write_template(xml: &mut Xml, element: &str, template: &TemplateVersion) {
    xml.element(element, |xml| {
        xml.text("LaunchTemplateId", resource_id("lt", &template.name))
            .text("LaunchTemplateName", &template.name)
            .optional(
                "Version",
                Some(&template.version).filter(|it| !it.is_empty()),
            );
    });
}

fn write_mix(xml: &mut Xml, template: &TemplateVersion, mix: &Mix) {
    xml.element("LaunchTemplate", |xml| {
        write_template(xml, SPECIFICATION, template);
        match &mix.requirements {
            Some(requirements) => xml.list("Overrides", [requirements], launch::write_requirements),
            None => xml.list("Overrides", &mix.types, |xml, name| {
                xml.text("InstanceType", name);
                if let Some(own) = mix.templates.get(name) {
                    write_template(xml, SPECIFICATION, own);
                }
            }),
        };
    });
    let mut distribution = mix.distribution.clone();
    let usual = [
        (Mix::BASE, "0"),
        (Mix::PERCENT, "100"),
        ("OnDemandAllocationStrategy", ON_DEMAND_STRATEGIES[0]),
        ("SpotAllocationStrategy", SPOT_STRATEGIES[0]),
        ("SpotInstancePools", "2"),
    ];
    for (name, value) in usual {
        let applies = name != "SpotInstancePools"
            || distribution.get("SpotAllocationStrategy") == SPOT_STRATEGIES[0];
        if applies && distribution.get(name).is_null() {
            distribution.set(name, value);
        }
    }
    xml.element("InstancesDistribution", |xml| {
        for (name, value) in distribution.iter() {
            xml.setting(name, value);
        }
    });
}
