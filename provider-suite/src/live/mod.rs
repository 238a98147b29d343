//! The checks that can be run on one group of a running provider, on the wall clock.

mod control;
mod scripts;
mod session;
mod subject;

use std::{fmt, sync::Arc, time::Duration};

use futures::future::LocalBoxFuture;
use nodelab_provider_api::CloudProvider;
use nodelab_report::{Finding, Outcome, Report, Verdict, millis};
use nodelab_runner::{BadPattern, Choice};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use self::{control::Control, scripts::CHECKS, session::Session};
use crate::{CheckInfo, suite::Progress};

/// Why a live run cannot begin. Nothing has been changed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LiveError {
    /// The provider could not show the group.
    #[error(transparent)]
    Provider(#[from] nodelab_provider_api::Error),
    /// The mock does not answer, or is not what the provider speaks to.
    #[error("{0}")]
    Mock(String),
    /// The group is changing or outside its bounds, so its size could not be restored safely.
    #[error("{0}")]
    NotAtRest(String),
}

/// Checks a provider that may be facing a real cloud.
///
/// It launches a few instances at a time, deletes only those, and puts the size back after each
/// check. Nothing else should scale the group meanwhile. A provider that breaks `exact-delete`
/// can still end another machine, so use a group that holds nothing of value.
#[must_use]
pub struct Live<'a> {
    provider: Arc<dyn CloudProvider>,
    group: String,
    mock: Option<(String, Option<String>)>,
    only: Choice,
    patience: Duration,
    interrupt: CancellationToken,
    progress: Option<Box<Progress<'a>>>,
}

impl<'a> Live<'a> {
    /// Makes a live run on the group with this id or name.
    pub fn new(provider: Arc<dyn CloudProvider>, group: impl Into<String>) -> Self {
        Self {
            provider,
            group: group.into(),
            mock: None,
            only: Choice::default(),
            patience: Duration::from_secs(600),
            interrupt: CancellationToken::new(),
            progress: None,
        }
    }

    /// Says that the provider speaks to the `nodelab mock` at this URL. Verdicts then come from
    /// the mock's ledger, and the checks that need faults are run. `token` is for a mock that
    /// requires one.
    pub fn mock(mut self, url: impl Into<String>, token: Option<String>) -> Self {
        self.mock = Some((url.into(), token));
        self
    }

    /// Runs only the checks whose names match a glob. Each call adds to the selection.
    pub fn only(mut self, pattern: &str) -> Result<Self, BadPattern> {
        self.only
            .add(pattern, CHECKS.iter().map(|check| check.id))?;
        Ok(self)
    }

    /// Sets how long to wait for the cloud to launch or end an instance. The default is 10 minutes.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience.min(Duration::from_secs(86_400));
        self
    }

    /// Ends the run early when `token` is cancelled, after restoring the group's size. Dropping the run's future
    /// restores nothing.
    pub fn interrupt_on(mut self, token: CancellationToken) -> Self {
        self.interrupt = token;
        self
    }

    /// Calls `progress` as each check ends. It may add to the outcome.
    pub fn on_outcome(mut self, progress: impl Fn(&mut Outcome) + Sync + 'a) -> Self {
        self.progress = Some(Box::new(progress));
        self
    }

    /// Returns the checks that [`run`](Self::run) would run.
    pub fn checks(&self) -> Vec<CheckInfo> {
        self.chosen()
            .map(|check| CheckInfo {
                id: check.id,
                description: check.description,
            })
            .collect()
    }

    /// Runs the checks in turn. After one that could not restore the size, the rest are errors.
    pub fn run(&self) -> LocalBoxFuture<'_, Result<Report, LiveError>> {
        Box::pin(self.run_in_turn())
    }

    async fn run_in_turn(&self) -> Result<Report, LiveError> {
        let control = self
            .mock
            .as_ref()
            .map(|(url, token)| Control::new(url, token.clone()));
        let control = control.transpose().map_err(LiveError::Mock)?;
        let session = Session::open(self, control).await?;
        let mut results = Vec::new();
        let mut is_restored = true;
        for check in self.chosen() {
            let began = Instant::now();
            let mut outcome = if is_restored && !self.interrupt.is_cancelled() {
                let (outcome, restored) = session.run(check).await;
                is_restored = restored;
                outcome
            } else {
                let why = if is_restored {
                    "the run was interrupted"
                } else {
                    "the group is not as it was"
                };
                let finding = Finding::new(
                    Verdict::Error,
                    "harness",
                    Duration::ZERO,
                    format!("not run: {why}"),
                );
                Outcome::new(
                    check.id,
                    self.provider.name(),
                    check.description,
                    vec![finding],
                )
            };
            outcome.wall_ms = millis(began.elapsed());
            outcome.elapsed_ms = outcome.wall_ms;
            if let Some(progress) = &self.progress {
                progress(&mut outcome);
            }
            results.push(outcome);
        }
        Ok(Report::new(
            format!("the provider of {}", self.group),
            results,
        ))
    }

    fn chosen(&self) -> impl Iterator<Item = &'static scripts::Check> {
        CHECKS.iter().filter(|check| self.only.includes(check.id))
    }
}

impl fmt::Debug for Live<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Live")
            .field("group", &self.group)
            .finish_non_exhaustive()
    }
}
