//! The mock as its users see it.

#![cfg(test)]

#[cfg(feature = "aws")]
mod aws_fuzz;
mod plug_in;
