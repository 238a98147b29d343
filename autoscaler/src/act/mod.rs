//! Carrying out a plan. Each action is one future, which reports how it ended.

pub(crate) mod cloud;
pub(crate) mod drain;
pub(crate) mod events;
pub(crate) mod node;
pub(crate) mod removal;

use std::sync::Arc;

use kube::Client;
use nodelab_provider_api::{
    Catalogue, CloudProvider, Condition, Deletion, Error, InstanceId, NodeGroup,
};
use tokio_util::sync::CancellationToken;

use crate::{leader::Election, settings::Settings};

const DEPOSED: &str = "this replica may no longer be the leader";

/// What every action needs.
pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) provider: Arc<dyn CloudProvider>,
    /// `None` unless the strategy launches from it.
    pub(crate) catalogue: Option<Arc<dyn Catalogue>>,
    pub(crate) settings: Settings,
    pub(crate) election: Option<Election>,
    /// Cancelled once the process has been asked to stop.
    pub(crate) stopping: CancellationToken,
}

impl Context {
    pub(crate) async fn until_stopping(&self) {
        self.stopping.cancelled().await;
    }

    async fn confirm_lead(&self) -> Result<(), String> {
        match &self.election {
            _ if self.stopping.is_cancelled() => Err("the autoscaler is stopping".into()),
            Some(election) if !election.confirm().await => Err(DEPOSED.into()),
            _ => Ok(()),
        }
    }

    /// Makes a write to the cloud if this replica leads and `holds` succeeds. Every write goes through here.
    /// The provider checks both as it sends the write. They are checked beforehand too, as not every provider
    /// does that.
    async fn write_if<T, F>(
        self: &Arc<Self>,
        holds: impl Fn(Moment) -> F + Clone + Send + Sync + 'static,
        write: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        let condition = |moment| {
            let context = self.clone();
            let holds = holds.clone();
            Condition::new(move || {
                let context = context.clone();
                let holds = holds(moment);
                async move {
                    context.confirm_lead().await?;
                    holds.await?;
                    // Those reads may have taken longer than the lease had left.
                    let is_renewed = context.election.as_ref().is_none_or(Election::is_renewed);
                    if is_renewed {
                        Ok(())
                    } else {
                        Err(DEPOSED.to_owned())
                    }
                }
            })
        };
        condition(Moment::Beforehand).check().await?;
        condition(Moment::Sending).during(write).await
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Beforehand,
    Sending,
}

/// What holds the machines of a group, and can end them.
#[derive(Clone)]
pub(crate) enum Keeper {
    Group(Arc<dyn NodeGroup>),
    Catalogue(Arc<dyn Catalogue>),
}

impl Keeper {
    async fn delete(&self, ids: &[InstanceId]) -> Result<Vec<Deletion>, Error> {
        match self {
            Self::Group(group) => group.delete(ids).await,
            Self::Catalogue(catalogue) => catalogue.terminate(ids).await,
        }
    }

    async fn replace(&self, id: &InstanceId) -> Result<(), Error> {
        match self {
            Self::Group(group) => group.replace(id).await,
            Self::Catalogue(_) => Err(Error::unsupported("minimum to keep")),
        }
    }

    async fn decrease_target(&self, count: u32) -> Result<u32, Error> {
        match self {
            Self::Group(group) => group.decrease_target(count).await,
            // A pool's missing machines are our own launches, which expire by themselves.
            Self::Catalogue(_) => Ok(0),
        }
    }
}
