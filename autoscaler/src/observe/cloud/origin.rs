//! What a machine was launched as.

use nodelab_provider_api::{CapacityType, Machine, OfferingId};

use super::GroupId;
use crate::observe::cluster::Key;

/// The random part of a token, in hexadecimal digits.
const NONCE: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub(crate) pool: Key,
    pub(crate) offering: OfferingId,
    /// Which of its own labels' values the pool chose; empty if it had no choice. It ends the
    /// launch's token, so the cloud keeps it until the Node can be labelled.
    pub(crate) variant: String,
}

impl Origin {
    pub(crate) fn of(machine: &Machine) -> Self {
        let ending = (machine.token.as_deref()).and_then(|token| token.get(NONCE..));
        Self {
            pool: machine.pool.as_str().into(),
            offering: machine.offering.clone(),
            variant: ending.unwrap_or_default().to_owned(),
        }
    }

    pub(crate) fn token(&self, nonce: u128) -> String {
        format!("{nonce:0NONCE$x}{}", self.variant)
    }

    pub(crate) fn group(&self) -> GroupId {
        let Self {
            pool,
            offering,
            variant,
        } = self;
        let machine_type = &offering.machine_type;
        let zone = &offering.zone;
        let terms = offering.capacity_type.as_str();
        let id = format!("{pool}/{machine_type}/{zone}/{terms}/{variant}");
        id.trim_end_matches('/').into()
    }

    /// The reverse of [`group`](Self::group).
    pub(crate) fn of_group(id: &str) -> Option<Self> {
        let mut parts = id.split('/');
        let [pool, machine_type, zone, terms] = [(); 4].map(|()| parts.next());
        let terms = [CapacityType::OnDemand, CapacityType::Spot]
            .into_iter()
            .find(|known| Some(known.as_str()) == terms)?;
        Some(Self {
            pool: pool?.into(),
            offering: OfferingId::new(machine_type?, zone?, terms),
            variant: parts.next().unwrap_or_default().to_owned(),
        })
    }
}
