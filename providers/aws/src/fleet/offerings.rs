//! What can be launched from the template, where, and at what price.

use std::collections::BTreeMap;

use nodelab_provider_api::{CapacityType, Error, ErrorKind, Offering, OfferingId, Result};

use super::Fleet;
use crate::{
    api::{Api, InstanceType, TemplateVersion, on_demand_prices},
    template::Build,
};

const DISCOVERY_TAG: &str = "karpenter.sh/discovery";

/// What a launch needs besides an offering.
#[derive(Clone, Default)]
pub(super) struct LaunchInputs {
    /// For each zone, its subnet and the zone's id.
    pub(super) subnets: BTreeMap<String, (String, Option<String>)>,
    /// For each instance type, the index of the first launch template whose image it can run.
    pub(super) templates: BTreeMap<String, usize>,
}

pub(super) async fn read(api: &Api, fleet: &Fleet) -> Result<(Vec<Offering>, LaunchInputs)> {
    let misconfigured = |why: String| Error::new(ErrorKind::Configuration, why);
    let mut launches = Vec::new();
    for (name, version) in fleet.templates.iter().cloned() {
        let template = TemplateVersion {
            id: None,
            name: Some(name.clone()),
            version,
        };
        let data = api.ec2.launch_template(&template).await?;
        let image = data.image_id().ok_or_else(|| misconfigured(format!("the launch template {name} has no image id to give the architecture of its instances")))?;
        let image = api.ec2.image(image).await?;
        launches.push((Build::new(&data, &image), image));
    }
    let subnets = (api.ec2)
        .subnets_by_zone(&fleet.subnets, (DISCOVERY_TAG, &fleet.cluster))
        .await?;
    if subnets.is_empty() {
        return Err(misconfigured(format!(
            "no subnet is named, and none has the tag {DISCOVERY_TAG}={}",
            fleet.cluster
        )));
    }
    let mut types = Vec::new();
    let mut templates = BTreeMap::new();
    for (index, (build, image)) in launches.iter().enumerate() {
        for machine in api.ec2.types_running(image).await? {
            if build.suits(&machine)
                && *templates.entry(machine.name.clone()).or_insert(index) == index
            {
                types.push((machine, build));
            }
        }
    }
    let zones: Vec<_> = subnets.keys().collect();
    let sold = api.ec2.types_in_zones(&zones).await?;
    let spot = api.ec2.spot_prices().await?;
    let on_demand = match fleet.prices.is_empty() {
        true => on_demand_prices(&api.session).await?,
        false => fleet.prices.clone(),
    };

    let mut offerings = Vec::new();
    for (machine, build) in &types {
        for (zone, (_, zone_id)) in &subnets {
            let place = (machine.name.clone(), zone.clone());
            if !sold.contains(&place) {
                continue;
            }
            let mut node = build.node(
                &machine.name,
                machine,
                &api.session.region,
                Some(zone),
                zone_id.as_ref(),
            );
            for (name, value) in attributes(machine) {
                node.set_label(format!("karpenter.k8s.aws/instance-{name}"), value);
            }
            for (terms, price) in [
                (CapacityType::OnDemand, on_demand.get(&machine.name)),
                (CapacityType::Spot, spot.get(&place)),
            ] {
                node.set_label(CapacityType::LABEL, terms.as_str());
                let id = OfferingId::new(&machine.name, zone, terms);
                offerings.extend(price.map(|price| Offering::new(id, *price, node.clone())));
            }
        }
    }
    Ok((offerings, LaunchInputs { subnets, templates }))
}

/// The labels by which Karpenter's pools choose among types.
fn attributes(machine: &InstanceType) -> Vec<(&'static str, String)> {
    let mut labels = vec![
        ("cpu", machine.cpus.to_string()),
        ("memory", machine.memory_mib.to_string()),
        ("tenancy", "default".into()),
    ];
    labels.extend(machine.attributes.clone());
    if let Some((family, size)) = machine.name.split_once('.') {
        labels.extend([
            ("family", family.into()),
            ("size", size.into()),
            ("capability-flex", family.contains("-flex").to_string()),
        ]);
        let category = family.split(|c: char| !c.is_ascii_lowercase()).next();
        labels.extend(category.map(|category| ("category", category.into())));
        // In u-6tb1 the first number is an amount of memory.
        let rest = match family.split_once("tb") {
            Some((_, rest)) if family.starts_with("u-") => rest,
            _ => family,
        };
        let mut numbers = rest.split(|c: char| !c.is_ascii_digit());
        let generation = numbers.find(|number| !number.is_empty());
        labels.extend(generation.map(|generation| ("generation", generation.into())));
    }
    if let Some(devices) = machine.accelerators.clone() {
        let names = match devices.cores {
            Some(_) => [
                "accelerator-manufacturer",
                "accelerator-name",
                "accelerator-count",
            ],
            None => ["gpu-manufacturer", "gpu-name", "gpu-count"],
        };
        labels.extend(names.into_iter().zip([
            devices.maker,
            devices.model,
            devices.count.to_string(),
        ]));
        if devices.cores.is_none()
            && let Some(mib) = devices.memory_mib
        {
            labels.push(("gpu-memory", mib.to_string()));
        }
    }
    labels
}
