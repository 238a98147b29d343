//! Find out what a Kubernetes node autoscaler does when the cloud misbehaves.
//!
//! This is the crate of the `nodelab` command. As a library it ties the other crates together:
//! [`connect`] gives the real provider for a mock of any cloud, and [`cores`] has the autoscalers
//! that the suite can run.
//!
//! ```
//! use nodelab::cores::Reference;
//! use nodelab_conformance::Suite;
//!
//! Suite::new(Reference::default()).only("grow-and-shrink")?.run().assert_passed();
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod connect;
pub mod cores;
