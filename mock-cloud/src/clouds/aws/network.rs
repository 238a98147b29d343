//! The VPCs, subnets and security groups: those that every world has, those that callers make,
//! and those made for a node class.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Deserialize;

use super::{pools::cluster_tag, requirements::matches, resource_id, subnet, tags::Tags};
use crate::{
    MockCloud,
    world::{Fleet, World},
};

const USUAL_CIDR: &str = "10.0.0.0/16";

/// What has been made or changed since the world began, by id.
#[derive(Clone, Debug, Default)]
pub(super) struct Network {
    pub(super) parts: BTreeMap<String, Part>,
    /// The names of the owner's own parameters that hold the id of an image.
    pub(super) image_parameters: BTreeSet<String>,
}

/// A VPC, a subnet or a security group. Its id begins with `vpc`, `subnet` or `sg`.
#[derive(Clone, Debug, Default)]
pub(super) struct Part {
    pub(super) id: String,
    pub(super) vpc: String,
    /// The address range. A security group has none.
    pub(super) cidr: String,
    /// The zone, which only a subnet has.
    pub(super) zone: String,
    /// The name. Only a security group has this field and the next.
    pub(super) name: String,
    pub(super) description: String,
    pub(super) tags: Tags,
}

impl Fleet {
    pub(super) fn network_mut(&mut self) -> &mut Network {
        Arc::make_mut(&mut self.aws_mut().network)
    }
}

impl Network {
    pub(super) fn add(&mut self, part: Part) {
        self.parts.insert(part.id.clone(), part);
    }
}

/// Returns the id of the cluster's VPC.
pub(super) fn vpc() -> String {
    resource_id("vpc", MockCloud::CLUSTER)
}

pub(super) fn cluster_security_group() -> String {
    resource_id("sg", MockCloud::CLUSTER)
}

/// Returns a zone's id, such as `euw1-az2` for `eu-west-1b`. Each AWS account pairs names and ids in its own
/// way, and the mock pairs them in order.
pub(super) fn zone_id(zone: &str) -> String {
    let (region, letter) = zone.split_at(zone.len().saturating_sub(1));
    let (area, mut place) = region
        .split_once('-')
        .map_or((region, String::new()), |(area, place)| {
            (area, place.into())
        });
    for word in ["north", "south", "east", "west", "central", "gov"] {
        place = place.replace(word, &word[..1]);
    }
    let number = "abcdef".find(letter).unwrap_or_default() + 1;
    format!("{area}{}-az{number}", place.replace('-', ""))
}

fn cluster_tags(share: &str) -> Tags {
    Tags::from([
        ("karpenter.sh/discovery".into(), MockCloud::CLUSTER.into()),
        (cluster_tag(MockCloud::CLUSTER), share.into()),
    ])
}

fn offered_zones(world: &World) -> Vec<String> {
    world
        .catalogue
        .iter()
        .flat_map(|it| it.zones.clone())
        .collect()
}

/// Every part whose id has this prefix, the cluster's own first. Each zone has a subnet from the
/// start, which is tagged as the cluster's in the catalogue's zones.
pub(super) fn parts(world: &World, prefix: &str) -> Vec<Part> {
    let usual = Part {
        vpc: vpc(),
        ..Part::default()
    };
    let mut all = vec![
        Part {
            id: vpc(),
            cidr: USUAL_CIDR.into(),
            ..usual.clone()
        },
        Part {
            id: cluster_security_group(),
            name: format!("eks-cluster-sg-{}", MockCloud::CLUSTER),
            description: "The cluster's security group".into(),
            tags: cluster_tags("owned"),
            ..usual.clone()
        },
    ];
    let offered = offered_zones(world);
    all.extend(
        world
            .region_zones()
            .iter()
            .enumerate()
            .map(|(index, zone)| Part {
                id: subnet(zone),
                cidr: format!("10.0.{}.0/19", index * 32),
                zone: zone.clone(),
                tags: if offered.contains(zone) {
                    cluster_tags("shared")
                } else {
                    Tags::new()
                },
                ..usual.clone()
            }),
    );
    for made in world.fleet.aws().network.parts.values() {
        match all.iter_mut().find(|it| it.id == made.id) {
            Some(first) => *first = made.clone(),
            None => all.push(made.clone()),
        }
    }
    all.retain(|part| part.id.starts_with(prefix));
    all
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct NodeClass {
    subnet_selector_terms: Vec<Term>,
    security_group_selector_terms: Vec<Term>,
    ami_selector_terms: Vec<Term>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Term {
    ssm_parameter: Option<String>,
    id: Option<String>,
    name: Option<String>,
    tags: Tags,
}

impl Term {
    fn selects(&self, part: &Part) -> bool {
        let has = |(key, pattern): (&String, &String)| {
            part.tags
                .get(key)
                .is_some_and(|value| matches(pattern, value))
        };
        self.id.as_ref().is_none_or(|wanted| *wanted == part.id)
            && (self.name.as_ref()).is_none_or(|pattern| matches(pattern, &part.name))
            && self.tags.iter().all(has)
    }

    fn id_or_new(&self, prefix: &str, zone: &str) -> String {
        let seed = format!("{:?} {:?} {zone}", self.name, self.tags);
        (self.id.clone()).unwrap_or_else(|| resource_id(prefix, &seed))
    }
}

/// Creates what a node class selects. A subnet term with tags gets a subnet in each offered zone, and terms
/// with ids are assigned to those zones in turn.
pub(super) fn furnish_for(world: &mut World, node_class: &serde_json::Value) {
    let class = NodeClass::deserialize(node_class).unwrap_or_default();
    let parameters = (class.ami_selector_terms.iter()).filter_map(|it| it.ssm_parameter.clone());
    world
        .fleet
        .network_mut()
        .image_parameters
        .extend(parameters);
    let offered = offered_zones(world);
    for (term, in_turn) in class
        .subnet_selector_terms
        .iter()
        .zip(offered.iter().cycle())
    {
        if parts(world, "subnet").iter().any(|it| term.selects(it)) {
            continue;
        }
        for zone in offered
            .iter()
            .filter(|it| term.id.is_none() || *it == in_turn)
        {
            let cidr = format!("100.{}.0.0/16", 64 + parts(world, "subnet").len() % 64);
            world.fleet.network_mut().add(Part {
                id: term.id_or_new("subnet", zone),
                vpc: vpc(),
                cidr,
                zone: zone.clone(),
                tags: term.tags.clone(),
                ..Part::default()
            });
        }
    }
    for term in &class.security_group_selector_terms {
        if parts(world, "sg").iter().any(|it| term.selects(it)) {
            continue;
        }
        let id = term.id_or_new("sg", "");
        let name = term.name.clone().unwrap_or_else(|| id.clone());
        world.fleet.network_mut().add(Part {
            id,
            vpc: vpc(),
            name,
            tags: term.tags.clone(),
            ..Part::default()
        });
    }
}
