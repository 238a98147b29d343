//! The mock as its users see it.

#![cfg(test)]

mod plug_in;
