//! Starts what a run needs, and nothing else.

use std::fmt;
use std::ops::BitOr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use nodelab_cluster::{Cluster, LabelQuery};
use nodelab_input::{Problem, Timers};
use nodelab_objects::Api;
use tokio::task::JoinSet;

use crate::load::Loads;
use crate::pace::Clock;
use crate::{Evictions, History, Load, Pace, cache, horizontal, metrics, proportional, vertical};

/// Why [`Demand`] could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The cluster would not take the metrics APIs or the admission hook.
    #[error(transparent)]
    Cluster(#[from] nodelab_cluster::Error),
    /// The cluster would not take the definition of VerticalPodAutoscaler.
    #[error("cannot define VerticalPodAutoscaler: {0}")]
    Definition(Box<kube::Error>),
    /// The objects at this path could not be listed.
    #[error("{0} could not be listed within a minute")]
    NotListed(String),
}

/// The parts of [`Demand`] to run. Combine parts with `|`; the default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Needs(u8);

impl Needs {
    /// The metrics APIs.
    pub const METRICS: Self = Self(1);
    /// A controller for HorizontalPodAutoscalers, if the cluster is embedded. Other clusters have
    /// their own.
    pub const HORIZONTAL: Self = Self(2);
    /// The definition of VerticalPodAutoscaler, with recommender, updater and admission.
    pub const VERTICAL: Self = Self(4);
    /// A controller that scales replicas in proportion to the cluster's size.
    pub const PROPORTIONAL: Self = Self(8);
    /// Every part.
    pub const ALL: Self = Self(15);

    /// Returns whether this set contains any of `parts`.
    pub fn any_of(self, parts: Self) -> bool {
        self.0 & parts.0 != 0
    }
}

impl BitOr for Needs {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The settings of a [`Demand`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// How far the controllers' timers shrink.
    pub pace: Pace,
    /// The key of the label that an object must have to be counted or scaled. Set it in a cluster
    /// that others use too.
    pub owned_label: Option<String>,
    /// Whether a running pod without a load shows as using nothing. Otherwise it has no metrics.
    pub shows_idle_pods: bool,
}

/// The loads on a cluster's workloads, and the controllers that respond to them. Dropping a
/// `Demand` stops the controllers.
pub struct Demand {
    loads: Arc<Loads>,
    evictions: Evictions,
    _tasks: JoinSet<()>,
}

impl Demand {
    /// Starts the parts in `needs`. Call it only once for each cluster. [`Needs::METRICS`] and
    /// [`Needs::VERTICAL`] work only in an embedded or a local one.
    pub fn start(
        cluster: &Cluster,
        needs: Needs,
        options: Options,
    ) -> BoxFuture<'_, Result<Self, Error>> {
        Box::pin(Self::start_parts(cluster, needs, options))
    }

    async fn start_parts(cluster: &Cluster, needs: Needs, options: Options) -> Result<Self, Error> {
        let client = cluster.client();
        let pace = options.pace;
        let label = options.owned_label.as_deref();
        let clock = Clock::starting_at(cluster.now());
        let mut tasks = JoinSet::new();
        let evictions = Evictions::default();
        let pods = cache::follow(Api::all(client.clone()), label, &mut tasks).await?;
        let loads = Arc::new(Loads::new(pods, clock));
        tasks.spawn(loads.clone().follow_pods());
        if needs.any_of(Needs::METRICS) {
            let router = metrics::router(loads.clone(), client.clone(), options.shows_idle_pods);
            cluster.add_apis(&metrics::API_VERSIONS, router).await?;
        }
        if needs.any_of(Needs::HORIZONTAL) && cluster.is_embedded() {
            let autoscalers = cache::follow(
                horizontal::Controller::api(&client, None).into(),
                label,
                &mut tasks,
            )
            .await?;
            let controller = horizontal::Controller::new(client.clone(), loads.clone(), pace);
            tasks.spawn(controller.run(autoscalers));
        }
        if needs.any_of(Needs::VERTICAL) {
            let autoscalers =
                cache::follow(vertical::define(&client).await?.into(), label, &mut tasks).await?;
            let controller =
                vertical::Controller::new(client.clone(), loads.clone(), pace, evictions.clone());
            cluster
                .admit_pods(controller.admission(autoscalers.clone()))
                .await?;
            tasks.spawn(controller.run(autoscalers));
        }
        if needs.any_of(Needs::PROPORTIONAL) {
            let controller = proportional::Controller::new(client, label, &mut tasks).await?;
            tasks.spawn(controller.run(pace));
        }
        Ok(Self {
            loads,
            evictions,
            _tasks: tasks,
        })
    }

    /// Puts a load on the selected `pods` from now on, replacing the workload's previous load.
    pub fn set_load(&self, load: &Load, pods: LabelQuery, timers: &Timers) -> Result<(), Problem> {
        self.loads.set(load, pods, timers)
    }

    /// Forgets a workload's load and its history, so that its pods have no metrics.
    pub fn remove_load(&self, namespace: &str, workload: &str) {
        self.loads
            .remove(&(namespace.to_owned(), workload.to_owned()));
    }

    /// Keeps every load at its present level.
    pub fn hold_loads(&self) {
        self.loads.hold();
    }

    /// Returns the time since the start. The samples of a [`History`] use the same time.
    pub fn elapsed(&self) -> Duration {
        self.loads.clock.elapsed()
    }

    /// Returns how each load has been served so far.
    pub fn histories(&self) -> Vec<History> {
        self.loads.histories()
    }

    /// Returns the record of the pods that vertical scaling evicts.
    pub fn evictions(&self) -> Evictions {
        self.evictions.clone()
    }
}

impl fmt::Debug for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Demand").finish_non_exhaustive()
    }
}
