//! The sections of a group that matter on one cloud only. They are part of the scenario format, so
//! every build reads them, whichever clouds it has.

pub mod aws;
pub mod azure;
pub mod clusterapi;
pub mod gce;
