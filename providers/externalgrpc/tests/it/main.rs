//! The server and the client, against each other, a bare gRPC client and Python.

#![allow(clippy::unwrap_used)]

mod cloud;
mod lifecycle;
mod python;
mod round_trip;
mod served;
mod tls;
mod upstream_view;

#[allow(unreachable_pub, clippy::enum_variant_names)]
mod pb {
    include!("../../src/wire/generated.rs");
}
mod stubs;
