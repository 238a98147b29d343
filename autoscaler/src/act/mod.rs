//! Carrying out a plan. Each action is one future, which reports how it ended.

pub(crate) mod cloud;
pub(crate) mod node;
pub(crate) mod removal;

use std::sync::Arc;

use kube::Client;
use nodelab_provider_api::{CloudProvider, Error, ErrorKind};

use crate::{Settings, leader::Election};

/// What every action needs.
pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) provider: Arc<dyn CloudProvider>,
    pub(crate) settings: Settings,
    pub(crate) election: Option<Election>,
}

impl Context {
    pub(crate) fn new(
        client: Client,
        provider: Arc<dyn CloudProvider>,
        settings: Settings,
        election: Option<Election>,
    ) -> Self {
        Self {
            client,
            provider,
            settings,
            election,
        }
    }

    /// Comes just before every write to the cloud.
    async fn confirm_lead(&self) -> Result<(), Error> {
        match &self.election {
            Some(election) if !election.confirm().await => Err(Error::new(
                ErrorKind::Conflict,
                "this replica may no longer be the leader",
            )),
            _ => Ok(()),
        }
    }
}
