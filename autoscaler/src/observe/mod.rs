//! What is known: the cluster and the cloud as last read, what earlier loops left in memory, and
//! the census that joins them. Nothing here decides, or writes to the cluster or the cloud.

pub(crate) mod census;
pub(crate) mod cloud;
pub(crate) mod cluster;
mod fingerprint;
pub(crate) mod inventory;
pub(crate) mod memory;
pub(crate) mod rival;
pub(crate) mod template;
pub(crate) mod variety;
