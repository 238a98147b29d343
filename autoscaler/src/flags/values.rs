//! Reading the values of flags.

use clap::{ValueEnum, builder::PossibleValue};

use crate::settings::{Expander, SettingsError, Strategy, invalid};

impl ValueEnum for Strategy {
    fn value_variants<'a>() -> &'a [Self] {
        &[Self::Groups, Self::NodePools]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::Groups => (
                "groups",
                "The provider's node groups, as with Cluster Autoscaler",
            ),
            Self::NodePools => (
                "node-pools",
                "The provider's catalogue, as the cluster's Karpenter NodePools allow",
            ),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

impl ValueEnum for Expander {
    fn value_variants<'a>() -> &'a [Self] {
        &[
            Self::LeastWaste,
            Self::MostPods,
            Self::LeastNodes,
            Self::Price,
            Self::Priority,
            Self::Random,
        ]
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        let (name, help) = match self {
            Self::LeastWaste => ("least-waste", "The least unrequested CPU and memory"),
            Self::MostPods => ("most-pods", "The most pods helped"),
            Self::LeastNodes => ("least-nodes", "The fewest nodes"),
            Self::Price => ("price", "The lowest price for the requests served"),
            Self::Priority => ("priority", "The highest rank in the priority ConfigMap"),
            Self::Random => ("random", "Any one"),
        };
        Some(PossibleValue::new(name).help(help))
    }
}

pub(super) fn share(text: &str) -> Result<f64, SettingsError> {
    let share = text
        .parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share));
    share.ok_or_else(|| invalid("expected a number from 0 to 1"))
}

pub(super) fn percentage(text: &str) -> Result<f64, SettingsError> {
    let percentage = text
        .parse()
        .ok()
        .filter(|percentage| (0.0..=100.0).contains(percentage));
    percentage.ok_or_else(|| invalid("expected a number from 0 to 100"))
}
