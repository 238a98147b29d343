//! The catalogue as each pool sees it. It is worked out again only when either changes.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use nodelab_provider_api::{Offering, OfferingId};
use nodelab_scheduling::Labels;

use super::{GroupId, Origin};
use crate::{
    names,
    observe::{
        cluster::{Key, Pool, Requirement},
        fingerprint,
        template::Blueprint,
    },
    settings::Taints,
};

/// How many combinations of its own labels' values one pool can choose among.
const MOST_VARIANTS: usize = 32;

#[derive(Debug, Default)]
pub(crate) struct Menu {
    offerings: Arc<[Offering]>,
    places: BTreeMap<OfferingId, usize>,
    pools: BTreeMap<Key, Arc<Pool>>,
    /// Every label that some offering has.
    keys: BTreeSet<String>,
    /// In the order in which pools are tried.
    pub(crate) pool_variants: Vec<PoolVariant>,
}

/// A pool, with one value chosen for each label of its own.
#[derive(Debug)]
pub(crate) struct PoolVariant {
    pub(crate) pool: Arc<Pool>,
    variant: String,
    /// What its nodes get besides their offering's labels.
    pub(crate) labels: Labels,
    /// The offerings that meet its requirements, cheapest first.
    pub(crate) items: Vec<Item>,
    /// The reasons why no offering meets the pool's requirements.
    pub(crate) unmet: Vec<String>,
    /// What the pool asks for and does not get.
    pub(crate) unheeded: Vec<String>,
}

#[derive(Debug)]
pub(crate) struct Item {
    pub(crate) origin: Origin,
    pub(crate) group: GroupId,
    pub(crate) price: f64,
    /// Its node, already named as a template.
    pub(crate) blueprint: Blueprint,
}

fn labels_of(offering: &Offering) -> &Labels {
    static NONE: Labels = Labels::new();
    let labels = &offering.template.node.metadata.labels;
    labels.as_ref().unwrap_or(&NONE)
}

impl Menu {
    pub(crate) fn new(
        offerings: &Arc<[Offering]>,
        pools: &BTreeMap<Key, Arc<Pool>>,
        taints: &Taints,
    ) -> Self {
        let keys = BTreeSet::from_iter(offerings.iter().flat_map(|one| labels_of(one).keys()));
        let mut menu = Self {
            offerings: offerings.clone(),
            places: (offerings.iter().map(|one| one.id.clone()).zip(0..)).collect(),
            pools: pools.clone(),
            keys: keys.into_iter().cloned().collect(),
            pool_variants: Vec::new(),
        };
        let mut by_weight: Vec<_> = pools.values().collect();
        by_weight.sort_by_key(|pool| Reverse(pool.weight));
        for pool in by_weight {
            let mut unheeded = pool.unheeded.clone();
            let variants = menu.variants(pool, &mut unheeded);
            for labels in &variants {
                let mut pool_variant = PoolVariant::new(pool, labels, variants.len() > 1);
                pool_variant.unheeded.clone_from(&unheeded);
                menu.fill(&mut pool_variant, taints);
                menu.pool_variants.push(pool_variant);
            }
        }
        menu
    }

    pub(crate) fn is_of(
        &self,
        offerings: &Arc<[Offering]>,
        pools: &BTreeMap<Key, Arc<Pool>>,
    ) -> bool {
        Arc::ptr_eq(&self.offerings, offerings) && self.pools == *pools
    }

    /// Returns the pool variant of `origin`, or the pool's first variant if the pool has changed since the launch.
    pub(crate) fn pool_variant(&self, origin: &Origin) -> Option<&PoolVariant> {
        let own = || {
            (self.pool_variants.iter()).filter(|pool_variant| pool_variant.pool.name == origin.pool)
        };
        own()
            .find(|pool_variant| pool_variant.variant == origin.variant)
            .or_else(|| own().next())
    }

    pub(crate) fn offering(&self, id: &OfferingId) -> Option<&Offering> {
        self.offerings.get(*self.places.get(id)?)
    }

    /// The node that such a machine becomes, whether or not its pool would launch it today.
    pub(crate) fn blueprint(&self, origin: &Origin, taints: &Taints) -> Option<Blueprint> {
        let offering = self.offering(&origin.offering)?;
        Some(match self.pool_variant(origin) {
            Some(pool_variant) => {
                pool_variant.blueprint(offering, pool_variant.labels_for(offering), taints)
            }
            None => Blueprint::advertised(&offering.template, taints),
        })
    }

    /// If `text` names a label that offerings have only under another prefix, says so.
    pub(crate) fn prefix_hint(&self, text: &str) -> Option<String> {
        let is_of_key = |c: char| c.is_ascii_alphanumeric() || "-_./".contains(c);
        let words = text.split(|c| !is_of_key(c));
        words
            .filter(|key| !self.keys.contains(*key))
            .find_map(|key| {
                let (wrong, name) = key.split_once('/')?;
                let mut known = self.keys.iter().filter_map(|known| known.split_once('/'));
                let (right, _) = known.find(|(_, other)| *other == name)?;
                Some(format!(
                    "the prefix {wrong}/ is wrong here, where the label is {right}/{name}"
                ))
            })
    }

    /// Whether a label is a fact about the machine, which a pool cannot simply hand out.
    fn describes_machine(&self, key: &str) -> bool {
        let Some((prefix, name)) = key.split_once('/') else {
            return self.keys.contains(key);
        };
        let mut known = self.keys.iter().filter_map(|known| known.split_once('/'));
        names::CLOUD_LABEL_PREFIXES.contains(&prefix)
            || name.starts_with("instance-")
            || known.any(|(other, _)| other == prefix)
    }

    /// Each way to give the pool's own labels a value that its requirements accept.
    fn variants(&self, pool: &Pool, unheeded: &mut Vec<String>) -> Vec<Labels> {
        let mut own: BTreeMap<&str, Vec<&Requirement>> = BTreeMap::new();
        for one in &pool.requirements {
            if !self.describes_machine(&one.key) && !pool.labels.contains_key(&one.key) {
                own.entry(&one.key).or_default().push(one);
            }
        }
        let mut variants = vec![Labels::new()];
        for (key, all) in own {
            let examples = all.iter().flat_map(|one| &one.examples);
            let values: BTreeSet<_> = examples
                .filter(|value| all.iter().all(|one| one.accepts(Some(value))))
                .collect();
            let Some(first) = values.first() else {
                continue;
            };
            if !all.iter().any(|one| one.is_closed) {
                unheeded.push(format!(
                    "a pod's choice of a value for {key}, which is {first}"
                ));
            }
            let with = |labels: &Labels, value: &String| {
                let mut labels = labels.clone();
                labels.insert(key.to_owned(), value.clone());
                labels
            };
            variants = (variants.iter())
                .flat_map(|labels| values.iter().map(move |value| with(labels, value)))
                .take(MOST_VARIANTS + 1)
                .collect();
        }
        if variants.drain(MOST_VARIANTS.min(variants.len())..).count() > 0 {
            unheeded.push(format!(
                "combinations of its own labels beyond the first {MOST_VARIANTS}"
            ));
        }
        variants
    }

    fn fill(&self, pool_variant: &mut PoolVariant, taints: &Taints) {
        let pool = pool_variant.pool.clone();
        if pool.problem.is_some() {
            return;
        }
        let mut never_met: Vec<_> = pool.requirements.iter().collect();
        for offering in self.offerings.iter() {
            let labels = pool_variant.labels_for(offering);
            never_met.retain(|one| !one.is_met_by(&labels));
            if pool.requirements.iter().all(|one| one.is_met_by(&labels)) {
                let origin = Origin {
                    pool: pool.name.clone(),
                    offering: offering.id.clone(),
                    variant: pool_variant.variant.clone(),
                };
                pool_variant.items.push(Item {
                    group: origin.group(),
                    origin,
                    price: offering.hourly_price,
                    blueprint: pool_variant.blueprint(offering, labels, taints).named(),
                });
            }
        }
        let why = |one: &&Requirement| match self.prefix_hint(&one.key) {
            Some(hint) => format!("no offering meets {one}: {hint}"),
            None => format!("no offering meets {one}"),
        };
        pool_variant.unmet = match &never_met[..] {
            _ if self.offerings.is_empty() => vec!["the cloud offers nothing".into()],
            [] if pool_variant.items.is_empty() => {
                vec!["no offering meets all of its requirements at once".into()]
            }
            unmet => unmet.iter().map(why).collect(),
        };
    }
}

impl PoolVariant {
    fn new(pool: &Arc<Pool>, chosen: &Labels, has_other_variants: bool) -> Self {
        let mut labels = pool.labels.clone();
        labels.extend(chosen.clone());
        labels.insert(names::POOL_LABEL.into(), pool.name.to_string());
        labels.insert(names::REGISTERED_LABEL.into(), "true".into());
        Self {
            pool: pool.clone(),
            variant: match has_other_variants {
                true => format!("{:08x}", fingerprint::of_labels(chosen) as u32),
                false => String::new(),
            },
            labels,
            items: Vec::new(),
            unmet: Vec::new(),
            unheeded: Vec::new(),
        }
    }

    fn labels_for(&self, offering: &Offering) -> Labels {
        let mut labels = labels_of(offering).clone();
        for (key, value) in &self.labels {
            labels.entry(key.clone()).or_insert_with(|| value.clone());
        }
        labels
    }

    fn blueprint(&self, offering: &Offering, labels: Labels, taints: &Taints) -> Blueprint {
        let mut template = offering.template.clone();
        template.node.metadata.labels = Some(labels);
        for taint in &self.pool.taints {
            let value = taint.value.as_deref().unwrap_or_default();
            template.set_taint(&taint.key, value, &taint.effect);
        }
        Blueprint::advertised(&template, taints)
    }
}
