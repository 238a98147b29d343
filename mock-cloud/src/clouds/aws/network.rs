//! The subnets and security groups that every world has, and what is made for a node class.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::Deserialize;

use super::{REGION, ZONES, pools::cluster_tag, requirements::matches, resource_id, subnet};
use crate::{MockCloud, world::World};

type Tags = BTreeMap<String, String>;

/// What has been made for node classes.
#[derive(Clone, Debug, Default)]
pub(super) struct Network {
    subnets: Vec<Subnet>,
    security_groups: Vec<SecurityGroup>,
    /// The names of the owner's own parameters that hold the id of an image.
    pub(super) image_parameters: BTreeSet<String>,
}

#[derive(Clone, Debug)]
pub(super) struct Subnet {
    pub(super) id: String,
    pub(super) zone: &'static str,
    pub(super) tags: Tags,
}

#[derive(Clone, Debug)]
pub(super) struct SecurityGroup {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) tags: Tags,
}

pub(super) fn vpc() -> String {
    resource_id("vpc", REGION)
}

/// Each account has its own pairing of names and ids. The mock's is in order.
pub(super) fn zone_id(zone: &str) -> String {
    let index = ZONES.iter().position(|known| *known == zone);
    format!("use1-az{}", index.unwrap_or_default() + 1)
}

fn cluster_tags(share: &str) -> Tags {
    Tags::from([
        ("karpenter.sh/discovery".into(), MockCloud::CLUSTER.into()),
        (cluster_tag(MockCloud::CLUSTER), share.into()),
    ])
}

fn offered_zones(world: &World) -> Vec<&'static str> {
    let offered = world.catalogue.iter().flat_map(|it| &it.zones);
    let known = offered.filter_map(|name| ZONES.into_iter().find(|zone| zone == name));
    known.collect()
}

/// Each zone has one from the start, which is tagged as the cluster's in the catalogue's zones.
pub(super) fn subnets(world: &World) -> Vec<Subnet> {
    let offered = offered_zones(world);
    let first = ZONES.map(|zone| Subnet {
        id: subnet(zone),
        zone,
        tags: match offered.contains(&zone) {
            true => cluster_tags("shared"),
            false => Tags::new(),
        },
    });
    [&first[..], &world.fleet.aws().network.subnets].concat()
}

pub(super) fn security_groups(world: &World) -> Vec<SecurityGroup> {
    let of_cluster = SecurityGroup {
        id: resource_id("sg", MockCloud::CLUSTER),
        name: format!("eks-cluster-sg-{}", MockCloud::CLUSTER),
        tags: cluster_tags("owned"),
    };
    [
        &[of_cluster][..],
        &world.fleet.aws().network.security_groups,
    ]
    .concat()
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
    fn selects(&self, id: &str, name: &str, tags: &Tags) -> bool {
        let has = |(key, pattern): (&String, &String)| {
            tags.get(key).is_some_and(|value| matches(pattern, value))
        };
        self.id.as_ref().is_none_or(|wanted| wanted == id)
            && (self.name.as_ref()).is_none_or(|pattern| matches(pattern, name))
            && self.tags.iter().all(has)
    }

    fn id_or_new(&self, prefix: &str, zone: &str) -> String {
        let seed = format!("{:?} {:?} {zone}", self.name, self.tags);
        (self.id.clone()).unwrap_or_else(|| resource_id(prefix, &seed))
    }
}

/// A term with tags gets a subnet in each offered zone. Those with ids are dealt out to them in turn.
pub(super) fn furnish_for(world: &mut World, node_class: &serde_json::Value) {
    let class = NodeClass::deserialize(node_class).unwrap_or_default();
    let parameters = (class.ami_selector_terms.iter()).filter_map(|it| it.ssm_parameter.clone());
    (Arc::make_mut(&mut world.fleet.aws_mut().network).image_parameters).extend(parameters);
    let offered = offered_zones(world);
    for (term, in_turn) in class
        .subnet_selector_terms
        .iter()
        .zip(offered.iter().cycle())
    {
        if (subnets(world).iter()).any(|it| term.selects(&it.id, "", &it.tags)) {
            continue;
        }
        let zones = offered
            .iter()
            .filter(|it| term.id.is_none() || *it == in_turn);
        let made = zones.map(|zone| Subnet {
            id: term.id_or_new("subnet", zone),
            zone,
            tags: term.tags.clone(),
        });
        (Arc::make_mut(&mut world.fleet.aws_mut().network).subnets).extend(made);
    }
    for term in &class.security_group_selector_terms {
        if (security_groups(world).iter()).any(|it| term.selects(&it.id, &it.name, &it.tags)) {
            continue;
        }
        let id = term.id_or_new("sg", "");
        let made = SecurityGroup {
            name: term.name.clone().unwrap_or_else(|| id.clone()),
            id,
            tags: term.tags.clone(),
        };
        (Arc::make_mut(&mut world.fleet.aws_mut().network).security_groups).push(made);
    }
}
