//! Karpenter's NodePools, and the machines that were launched for them.
//!
//! The machines of one pool and one offering are alike, so [`Inventory`] presents them as a group
//! with no minimum. The census, repairs, drains and lessons then serve both strategies, and only
//! the decisions in `decide::pools` are new.

mod inventory;
mod menu;
mod origin;
mod requirement;
mod rival;
mod spec;

pub(crate) use inventory::Inventory;
pub(crate) use menu::{Item, Menu, Shelf};
pub(crate) use origin::Origin;
pub(crate) use rival::Rival;
pub(crate) use spec::{NodePool, Pool};
