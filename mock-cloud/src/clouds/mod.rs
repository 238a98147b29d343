//! The clouds that come with the mock, each behind the Cargo feature of its name.

#[cfg(feature = "aws")]
pub mod aws;
#[cfg(feature = "azure")]
pub mod azure;
#[cfg(feature = "clusterapi")]
pub mod clusterapi;
#[cfg(any(feature = "aws", feature = "clusterapi"))]
mod ec2;
#[cfg(feature = "gce")]
pub mod gce;
#[cfg(any(
    feature = "aws",
    feature = "azure",
    feature = "clusterapi",
    feature = "gce"
))]
mod table;
