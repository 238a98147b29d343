//! The cloud as last read.

mod menu;
mod origin;

use std::{collections::BTreeMap, sync::Arc};

use nodelab_provider_api::{
    Bounds, Discovery, Error, GroupOptions, Instance, NodeGroup, NodeInfo, Result,
};
use tokio::time::Instant;

pub(crate) use menu::{Item, Menu, PoolVariant};
pub(crate) use origin::Origin;

use crate::{observe::template::Blueprint, settings::Taints};

pub(crate) type GroupId = Arc<str>;

/// One group at one moment.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reading {
    pub(crate) name: String,
    pub(crate) cluster: Option<String>,
    pub(crate) bounds: Bounds,
    pub(crate) options: GroupOptions,
    pub(crate) target: u32,
    pub(crate) instances: Vec<Instance>,
    pub(crate) increase_failure: Option<Error>,
}

impl Reading {
    pub(crate) async fn of(group: &dyn NodeGroup) -> Result<Self> {
        Ok(Self {
            target: group.target_size().await?,
            instances: group.instances().await?,
            increase_failure: group.increase_failure().await?,
            name: group.name().to_owned(),
            cluster: group.cluster(),
            bounds: group.bounds(),
            options: group.options(),
        })
    }
}

/// What a group says that it would add.
#[derive(Debug)]
pub(crate) struct Offer {
    pub(crate) template: Result<NodeInfo>,
    pub(crate) price: Option<f64>,
}

impl Offer {
    pub(crate) async fn of(group: &dyn NodeGroup, with_price: bool) -> Self {
        let price = if with_price && group.capabilities().pricing {
            group.hourly_price().await.ok()
        } else {
            None
        };
        Self {
            template: group.template().await,
            price: price.filter(|price| price.is_finite()),
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct CloudGroup {
    pub(crate) reading: Option<Reading>,
    /// Why the reading could not be renewed.
    pub(crate) problem: Option<Error>,
    /// Whether the reading is new since the last loop and began after our last write ended.
    pub(crate) is_current: bool,
    /// When the cloud was last found to have carried out every write that it had accepted.
    pub(crate) at_rest_at: Option<Instant>,
    pub(crate) advertised: Option<Blueprint>,
    /// The template that `advertised` was made from. A group offers the same one loop after loop.
    pub(crate) template: Option<NodeInfo>,
    pub(crate) template_problem: Option<Error>,
    pub(crate) price: Option<f64>,
    /// The pool and offering of the machines, if they come from the catalogue.
    pub(crate) origin: Option<Origin>,
    /// For machines from the catalogue, whether a write of ours has ended since the last listing began.
    pub(crate) was_written: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Cloud {
    /// `None` unless nodes come from the catalogue.
    pub(crate) menu: Option<Arc<Menu>>,
    /// Whether the catalogue's machines could not be listed this time.
    pub(crate) is_blind: bool,
    pub(crate) groups: BTreeMap<GroupId, CloudGroup>,
    pub(crate) gpu_label: Option<String>,
    /// Rises whenever a read differs from the one before.
    pub(crate) version: u64,
}

impl Cloud {
    /// Forgets the groups that are gone. A broken one keeps its last reading, since its
    /// instances still count toward the limits and may still arrive.
    pub(crate) fn discover(&mut self, discovery: &Discovery) {
        let before = self.groups.len();
        self.groups.retain(|id, group| {
            if discovery.groups.iter().any(|found| found.id() == &**id) {
                return true;
            }
            let is_within =
                |scope: &str| **id == *scope || format!("/{id}").contains(&format!("/{scope}/"));
            let problem = discovery.broken.iter().find(|broken| is_within(&broken.id));
            self.version += u64::from(group.problem.is_none());
            group.problem = problem.map(|broken| broken.error.clone());
            group.is_current = false;
            problem.is_some()
        });
        self.version += u64::from(self.groups.len() != before);
        for found in &discovery.groups {
            if !self.groups.contains_key(found.id()) {
                self.groups.insert(found.id().into(), CloudGroup::default());
            }
        }
        for broken in &discovery.broken {
            if !self.groups.contains_key(broken.id.as_str()) {
                tracing::warn!(group = broken.id, error = %broken.error, "cannot use a group");
                let problem = Some(broken.error.clone());
                self.groups.insert(
                    broken.id.as_str().into(),
                    CloudGroup {
                        problem,
                        ..CloudGroup::default()
                    },
                );
            }
        }
    }

    pub(crate) fn take_reading(&mut self, id: &str, reading: Result<Reading>, is_current: bool) {
        let Some(group) = self.groups.get_mut(id) else {
            return;
        };
        group.is_current = is_current && reading.is_ok();
        match reading {
            Ok(reading) => {
                self.version += u64::from(
                    group.problem.take().is_some() || group.reading.as_ref() != Some(&reading),
                );
                group.reading = Some(reading);
            }
            Err(error) => {
                tracing::warn!(group = id, %error, "cannot read a group");
                self.version += 1;
                group.problem = Some(error);
            }
        }
    }

    pub(crate) fn take_offer(&mut self, id: &str, offer: Offer, taints: &Taints) {
        let Some(group) = self.groups.get_mut(id) else {
            return;
        };
        group.price = offer.price.or(group.price);
        match offer.template {
            Ok(template) if group.template.as_ref() == Some(&template) => {
                group.template_problem = None
            }
            Ok(template) => {
                let advertised = Some(Blueprint::advertised(&template, taints));
                self.version += u64::from(group.advertised != advertised);
                group.advertised = advertised;
                group.template = Some(template);
                group.template_problem = None;
            }
            Err(error) => {
                if group.template_problem.as_ref().map(Error::kind) != Some(error.kind()) {
                    tracing::warn!(group = id, %error, "cannot read a template");
                }
                group.template_problem = Some(error);
            }
        }
    }
}
