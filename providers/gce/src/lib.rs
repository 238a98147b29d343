//! Compute Engine managed instance groups as a nodelab
//! [`CloudProvider`](nodelab_provider_api::CloudProvider).
//!
//! ```no_run
//! # async fn example() -> nodelab_provider_api::Result<()> {
//! let provider = nodelab_gce::Builder::new()
//!     .project("my-project")
//!     .discovery("mig:namePrefix=workers-,min=0,max=10".parse()?)
//!     .build()
//!     .await?;
//! for group in provider.node_groups().await?.groups {
//!     println!("{}: {}", group.name(), group.target_size().await?);
//! }
//! # Ok(())
//! # }
//! ```

mod api;
mod builder;
mod clients;
mod discovery;
mod driver;
mod errors;
mod kube_env;
mod links;
mod machine;
mod node;
mod stubs;
mod template;
mod transport;

pub use builder::Builder;
pub use discovery::DiscoverySpec;
pub use google_cloud_auth;
pub use google_cloud_auth::credentials::Credentials;
