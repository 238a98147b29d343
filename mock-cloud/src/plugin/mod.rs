//! What a cloud tells the mock. The four built-in clouds use these same traits.
//!
//! A cloud is a [`Behaviour`]: its names, its machines, and what it does by itself. That is enough
//! for a world with every fault and a node agent. Calls to its API are closures over the
//! [`world`](crate::world), passed to [`MockCloud::read`](crate::MockCloud::read) and
//! [`write`](crate::MockCloud::write), which apply the faults and keep the ledger. Make those calls
//! straight from a test's client, or from a [`Front`] that speaks the cloud's wire protocol.
//!
//! ```
//! use nodelab_mock_cloud::{
//!     CallClass, Cloud, GroupSpec, MachineType, MockCloud,
//!     plugin::{Behaviour, Identity, Launch},
//!     world::Call,
//! };
//!
//! struct Rack;
//!
//! impl Behaviour for Rack {
//!     fn name(&self) -> &'static str {
//!         "rack"
//!     }
//!
//!     fn machine_types(&self) -> Vec<MachineType> {
//!         vec![MachineType::new("standard", 2, 8192)]
//!     }
//!
//!     fn identify(&self, launch: &Launch<'_>) -> Identity {
//!         let name = format!("{}-{}", launch.group.name(), launch.ordinal);
//!         Identity::new(&name, format!("rack://{name}"))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let mock = MockCloud::builder(Cloud::plug_in(&Rack)).group(GroupSpec::new("web")).start()?;
//! let call = Call::new(CallClass::Resize, "SetSize").group("web");
//! mock.write(call, |world, cause| Ok(world.set_target("web", 3, cause))).await?;
//! assert_eq!(mock.state().groups[0].target, 3);
//! # Ok(())
//! # }
//! ```

mod behaviour;
mod front;
mod node;
mod policies;

pub use crate::spec::PRICE_TAG;
pub use async_trait::async_trait;
pub use behaviour::{Behaviour, Groupless};
pub use front::{Front, Visitor};
pub(crate) use node::GPU_RESOURCE;
pub use node::{Identity, Kubelet, Launch};
pub use nodelab_input::Problem;
pub use policies::{BatchPlace, FailedLaunch, Policies, Recovery, ScaleIn};
