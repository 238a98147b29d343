//! One replica: it stands for election, and leads for as long as it holds the lease.

use std::{fmt, sync::Arc};

use futures::future::BoxFuture;
use nodelab_provider_api::CloudProvider;
use tokio_util::sync::CancellationToken;

use crate::{
    act::Context, error::Error, health::Health, leader::Election, pacing, settings::Settings, term,
};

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
    /// Creates an autoscaler for the groups of `provider` in the cluster of `client`.
    pub fn new(client: kube::Client, provider: Arc<dyn CloudProvider>, settings: Settings) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "nodelab".to_owned());
        Self {
            client,
            provider,
            health: Health::new(&settings.liveness),
            settings,
            identity: format!("{host}_{:016x}", fastrand::u64(..)),
            seed: fastrand::u64(..),
        }
    }

    /// Sets the replica's name in the leader election, which no other running replica may share. The default
    /// is the host name with a random suffix.
    #[must_use]
    pub fn with_identity(mut self, identity: impl Into<String>) -> Self {
        self.identity = identity.into();
        self
    }

    /// Sets the random seed, which makes choices among equally good groups repeatable. Launch tokens come
    /// from the seed too, so no two runs against one cloud may share a seed.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Returns a handle for a liveness probe.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    /// Runs until the future is dropped, which is safe at any point and leaves no task behind.
    ///
    /// It returns only for bad settings. Outages of the cloud or the cluster are waited out and
    /// show in [`Health`]. On losing the lease it stops writing and stands for election again.
    pub fn run(self) -> BoxFuture<'static, Result<(), Error>> {
        Box::pin(self.run_until(std::future::pending()))
    }

    /// Runs like [`run`](Self::run) until `stop` completes. The autoscaler then reopens the nodes that it was
    /// draining, lets writes that were sent finish, and releases the lease, all within 25 s.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let stopping = CancellationToken::new();
        let serving = self.serve(stopping.clone())?;
        let relay_stop = async {
            stop.await;
            stopping.cancel();
            std::future::pending().await
        };
        tokio::select! {
            biased;
            () = relay_stop => {}
            () = serving => {}
        }
        Ok(())
    }

    /// The future is boxed so that it is compiled here, and not again in every caller.
    fn serve(self, stopping: CancellationToken) -> Result<BoxFuture<'static, ()>, Error> {
        self.settings.validate()?;
        let catalogue = self.settings.catalogue_of(&*self.provider)?;
        let mut random = fastrand::Rng::with_seed(self.seed);
        let client = pacing::paced(self.client, self.settings.scan_interval);
        // A dry run must not keep a real autoscaler from leading.
        let elects = self.settings.leader.elect && !self.settings.dry_run;
        let election = elects.then(|| {
            Election::new(
                &client,
                &self.settings.namespace,
                &self.settings.leader,
                self.identity,
            )
        });
        let context = Arc::new(Context {
            client,
            provider: self.provider,
            catalogue,
            settings: self.settings,
            election,
            stopping,
        });
        Ok(Box::pin(async move {
            serve_terms(&context, &self.health, &mut random).await;
            if let Some(election) = &context.election {
                election.release().await;
            }
        }))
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
