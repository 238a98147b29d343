//! Cluster Autoscaler's externalgrpc protocol, as a server and as a client.
//!
//! [`Server`] offers any [`CloudProvider`](nodelab_provider_api::CloudProvider) to Cluster
//! Autoscaler 1.30 to 1.36. [`Client`] makes a `CloudProvider` of any server of that protocol,
//! whatever its language.
//!
//! ```
//! use std::sync::Arc;
//!
//! use nodelab_externalgrpc::{Client, Server};
//! use nodelab_provider_api::{CloudProvider, Result};
//! use tokio::net::TcpListener;
//!
//! async fn serve(provider: Arc<dyn CloudProvider>, listener: TcpListener) -> Result<()> {
//!     Server::new(provider).serve(listener, std::future::pending()).await
//! }
//!
//! async fn grow(address: &str) -> Result<()> {
//!     let provider = Client::builder(address).connect().await?;
//!     provider.node_group("workers").await?.increase(2).await
//! }
//! ```

mod client;
mod server;
mod tls;
mod wire;

pub use client::{Client, ClientBuilder};
pub use server::Server;

use std::{
    error::Error,
    sync::{Mutex, MutexGuard, PoisonError},
};

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns the message of the innermost cause, because a transport error says little by itself.
fn root_cause(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.last().unwrap_or(error).to_string()
}
