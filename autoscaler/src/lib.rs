//! The reference node autoscaler.
//!
//! It grows and shrinks the groups of any [`CloudProvider`] with Cluster Autoscaler's flags,
//! annotations, taints, events and status ConfigMap. With [`Strategy::NodePools`] it launches
//! machines from the provider's catalogue instead, for Karpenter's NodePools.
//!
//! ```
//! use std::sync::Arc;
//!
//! use nodelab_autoscaler::{Autoscaler, Error, Settings};
//! use nodelab_provider_api::CloudProvider;
//!
//! async fn autoscale(client: kube::Client, cloud: Arc<dyn CloudProvider>) -> Result<(), Error> {
//!     let settings = Settings::from_flags(["--expander=priority,least-waste", "--scan-interval=5s"])?;
//!     Autoscaler::new(client, cloud, settings).run().await
//! }
//! ```
//!
//! Each loop takes a census, which joins the cloud's instances with the cluster's Nodes. A pure
//! function turns the census into a plan, and the plan is carried out in the background, so that
//! one slow group holds up no other. [`explain`] gives the same reasoning without acting on it.

mod act;
mod census;
mod cloud;
mod cluster;
mod decide;
pub mod explain;
mod fingerprint;
mod health;
mod leader;
mod memory;
mod names;
mod pools;
mod report;
mod settings;
mod template;
mod term;

use std::{fmt, sync::Arc};

use nodelab_provider_api::CloudProvider;

pub use clap;
pub use health::Health;
pub use k8s_openapi;
pub use kube;
pub use settings::{Expander, GpuLimit, Limit, Settings, SettingsError, Strategy};

use crate::{act::Context, leader::Election};

/// Why the autoscaler could not start, or a snapshot could not be taken.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The settings contradict each other.
    #[error(transparent)]
    Settings(#[from] SettingsError),
    /// The cloud could not be read.
    #[error("cannot read the cloud: {0}")]
    Cloud(#[from] nodelab_provider_api::Error),
    /// The cluster could not be read.
    #[error("cannot read the cluster: {0}")]
    Cluster(#[from] kube::Error),
}

/// One replica of the autoscaler.
pub struct Autoscaler {
    client: kube::Client,
    provider: Arc<dyn CloudProvider>,
    settings: Settings,
    identity: String,
    seed: u64,
    health: Health,
}

impl Autoscaler {
    /// An autoscaler for the groups of `provider` in the cluster of `client`.
    pub fn new(client: kube::Client, provider: Arc<dyn CloudProvider>, settings: Settings) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "nodelab".to_owned());
        Self {
            client,
            provider,
            health: Health::new(&settings),
            settings,
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            seed: fastrand::u64(..),
        }
    }

    /// Sets its name in the leader election, which no other running replica may share.
    /// The default is the host name with a random suffix.
    #[must_use]
    pub fn with_identity(mut self, identity: impl Into<String>) -> Self {
        self.identity = identity.into();
        self
    }

    /// Makes its choices among equally good groups repeatable. The tokens of its launches
    /// come from the seed too, so no two runs against one cloud may share it.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// A handle for a liveness probe.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Runs until the future is dropped, which is safe at any point and leaves no task behind.
    ///
    /// It returns only for bad settings. Outages of the cloud or the cluster are waited out and
    /// show in [`Health`]. On losing the lease it stops writing and stands for election again.
    pub async fn run(self) -> Result<(), Error> {
        self.run_until(std::future::pending()).await
    }

    /// Like [`run`](Self::run), until `stop` completes. It then opens the nodes that it was
    /// draining, lets writes that were sent finish, and releases the lease, all within 25 s.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        self.settings.validate()?;
        let catalogue = self.settings.catalogue_of(&*self.provider)?;
        let mut random = fastrand::Rng::with_seed(self.seed);
        // A dry run must not keep a real autoscaler from leading.
        let elects = self.settings.leader_elect && !self.settings.dry_run;
        let election = elects.then(|| Election::new(&self.client, &self.settings, self.identity));
        let context = Arc::new(Context {
            client: self.client,
            provider: self.provider,
            catalogue,
            settings: self.settings,
            election,
            stopping: tokio::sync::watch::Sender::new(false),
        });
        let relay_stop = async {
            stop.await;
            context.stopping.send_replace(true);
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = relay_stop => {}
            () = serve_terms(&context, &self.health, &mut random) => {}
        }
        if let Some(election) = &context.election {
            election.release().await;
        }
        Ok(())
    }
}

/// Leads whenever it is elected, until the process is stopping.
async fn serve_terms(context: &Arc<Context>, health: &Health, random: &mut fastrand::Rng) {
    loop {
        let lead = term::lead(context.clone(), health, random.fork());
        let Some(election) = &context.election else {
            return lead.await;
        };
        health.stand_by();
        let held = tokio::select! {
            biased;
            () = context.until_stopping() => return,
            held = election.acquire(health) => held,
        };
        tokio::select! {
            biased;
            () = election.keep(held) => tracing::warn!("lost the lease; standing for election again"),
            () = lead => return,
        }
    }
}

impl fmt::Debug for Autoscaler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Autoscaler")
            .field("provider", &self.provider.name())
            .field("identity", &self.identity)
            .finish_non_exhaustive()
    }
}
