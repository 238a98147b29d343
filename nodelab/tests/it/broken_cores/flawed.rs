//! The reference core with its bugs put in.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::{BoxFuture, join_all};
use nodelab::{connect, cores::Reference};
use nodelab_autoscaler::{Autoscaler, Settings};
use nodelab_conformance::{Cloud, Core, CoreContext, CoreError, Feature, Plan, PlanRequest, Skip};
use serde_json::Value;
use tokio::time::sleep;

use super::{cloud, cluster, hands::Hands};
use crate::broken_catalogues::{self, Bug};

/// One round of a task. It gives up with `None`, as when a request fails.
type Chore = for<'a> fn(&'a Hands) -> BoxFuture<'a, Option<()>>;

/// Where a bug, or a part of one, sits.
#[derive(Clone, Copy)]
pub(super) enum Flaw {
    Settings(fn(&mut Settings)),
    /// Changes what the core says of itself.
    Declares(fn(&mut Plan)),
    /// The bug speaks this cloud's protocol, so the core runs on no other.
    Only(Cloud),
    Cloud(cloud::Flaw),
    /// Discovery by the one tag that every cluster's groups have.
    LooseDiscovery,
    Catalogue(Bug),
    Cluster(cluster::Flaw),
    /// A task beside the core, with a scan's rest after each round.
    EachScan(Chore),
}

impl From<Flaw> for Vec<Flaw> {
    fn from(flaw: Flaw) -> Self {
        vec![flaw]
    }
}

/// A core that sees every object of this resource with this change.
pub(super) fn misreads(resource: &'static str, change: fn(&mut Value)) -> Flaw {
    Flaw::Cluster(cluster::Flaw::Misreads(resource, change))
}

pub(super) struct Flawed {
    name: &'static str,
    flaws: Vec<Flaw>,
}

impl Flawed {
    pub(super) fn new(name: &'static str, flaws: impl Into<Vec<Flaw>>) -> Self {
        let flaws = flaws.into();
        Self { name, flaws }
    }

    pub(super) fn only_cloud(&self) -> Option<Cloud> {
        self.flaws.iter().find_map(|flaw| match flaw {
            Flaw::Only(cloud) => Some(*cloud),
            Flaw::Catalogue(_) => Some(Cloud::Aws),
            _ => None,
        })
    }
}

#[async_trait]
impl Core for Flawed {
    fn name(&self) -> &str {
        self.name
    }

    fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Skip> {
        if self.only_cloud().is_some_and(|only| only != request.cloud) {
            return Err(Skip::cloud(request.cloud));
        }
        let mut plan = Reference::default().plan(request)?;
        for flaw in &self.flaws {
            match flaw {
                // The wrapped provider has no catalogue.
                Flaw::Cloud(_) => plan.features.retain(|it| *it != Feature::NodePools),
                Flaw::Declares(change) => change(&mut plan),
                _ => {}
            }
        }
        Ok(plan)
    }

    async fn run(&self, context: CoreContext) -> Result<(), CoreError> {
        let mut settings = Reference::default().prepare(&context).await?;
        let mut provider = connect::to_mock(context.mock(), context.tuning()).await?;
        let hands = Arc::new(Hands::new(&context, provider.clone()));
        let mut client = context.client();
        let mut tasks: Vec<BoxFuture<'_, ()>> = Vec::new();
        for flaw in &self.flaws {
            match *flaw {
                Flaw::Settings(change) => change(&mut settings),
                Flaw::Cloud(flaw) => provider = cloud::wrap(provider, flaw, hands.clone()),
                Flaw::Catalogue(bug) => {
                    let mock = context.mock().clone();
                    provider = broken_catalogues::with_bug(bug, mock, context.tuning()).await?;
                    if bug == Bug::ListsByThePoolTagAlone {
                        tasks.push(Box::pin(cloud::reap_nodeless(provider.clone(), &context)));
                    }
                }
                Flaw::Cluster(flaw) => client = cluster::wrap(client, flaw, hands.clone()),
                Flaw::EachScan(chore) => tasks.push(Box::pin(repeat(chore, &hands))),
                Flaw::LooseDiscovery => {
                    let theirs = cloud::of_the_other_cluster(&context).await?;
                    tasks.push(Box::pin(cloud::reap_nodeless(theirs, &context)));
                }
                Flaw::Declares(_) | Flaw::Only(_) => {}
            }
        }
        tasks.push(Box::pin(std::future::pending()));
        let autoscaler = Autoscaler::new(client, provider, settings)
            .with_identity(context.identity())
            .with_seed(context.seed());
        tokio::select! {
            biased;
            stopped = autoscaler.run() => Ok(stopped?),
            _ = join_all(tasks) => Ok(()),
        }
    }
}

async fn repeat(chore: Chore, hands: &Hands) {
    loop {
        chore(hands).await;
        sleep(hands.timers.scan).await;
    }
}
