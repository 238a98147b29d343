//! The mock as its users see it.

#![cfg(test)]

#[cfg(feature = "aws")]
mod aws_fuzz;
#[cfg(all(
    feature = "aws",
    feature = "azure",
    feature = "gce",
    feature = "clusterapi"
))]
mod evidence;
#[cfg(feature = "aws")]
mod kubernetes_faults;
mod plug_in;
#[cfg(feature = "aws")]
mod stopping;
