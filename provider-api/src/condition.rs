//! A caller's condition on a write.

use std::{
    fmt,
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use tokio::time::Instant;

use crate::{Error, ErrorKind, Result};

const UNMET: &str = "ConditionUnmet";

tokio::task_local! {
    static IN_FORCE: Option<Condition>;
}

type Answer = Pin<Box<dyn Future<Output = Result<(), String>> + Send>>;

/// Something that must still be true when a write is sent.
///
/// A write can wait for minutes on throttles and lagging reads, so what the caller checked
/// beforehand may be old by then. The provider asks the condition after every such wait, just
/// before the request leaves. The group's reads then show what the write is built on.
///
/// ```
/// use nodelab_provider_api::{Condition, InstanceId, NodeGroup, Result};
///
/// # async fn has_node(_: &InstanceId) -> bool { false }
/// async fn replace_if_unregistered(group: &dyn NodeGroup, id: &InstanceId) -> Result<()> {
///     let asked = id.clone();
///     let has_no_node = Condition::new(move || {
///         let id = asked.clone();
///         async move {
///             match has_node(&id).await {
///                 true => Err(format!("{id} has joined")),
///                 false => Ok(()),
///             }
///         }
///     });
///     has_no_node.during(group.replace(id)).await
/// }
/// ```
#[derive(Clone)]
pub struct Condition(Arc<Question>);

struct Question {
    ask: Box<dyn Fn() -> Answer + Send + Sync>,
    held_at: Mutex<Option<Instant>>,
}

impl Condition {
    /// Creates a condition. `ask` returns `Ok` if the write may be sent. It returns the reason as an
    /// error if the write must not be sent, or if it cannot tell.
    pub fn new<F>(ask: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<(), String>> + Send + 'static,
    {
        Self(Arc::new(Question {
            ask: Box::new(move || Box::pin(ask())),
            held_at: Mutex::default(),
        }))
    }

    /// Puts this condition on every write that `calls` makes.
    pub async fn during<T>(self, calls: impl Future<Output = T>) -> T {
        Self::carry(Some(self), calls).await
    }

    /// Returns whether a write failed because its condition no longer held.
    pub fn was_unmet(error: &Error) -> bool {
        error.code() == Some(UNMET)
    }

    /// Returns the condition on the call under way. A provider that does not use
    /// [`driver`](crate::driver) must [`check`](Self::check) it itself.
    pub fn current() -> Option<Self> {
        IN_FORCE.try_get().ok().flatten()
    }

    /// Evaluates the condition. If it does not hold, returns an error that
    /// [`was_unmet`](Self::was_unmet) recognises.
    pub async fn check(&self) -> Result<()> {
        (self.0.ask)().await.map_err(Self::unmet)?;
        *(self.0.held_at.lock()).unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        Ok(())
    }

    /// Runs `requests` with no condition. A driver uses this for requests that finish or undo a write.
    pub async fn waived<T>(requests: impl Future<Output = T>) -> T {
        Self::carry(None, requests).await
    }

    /// Runs `work` under `condition`. Use this to take the [`current`](Self::current) condition into
    /// another task.
    pub async fn carry<T>(condition: Option<Self>, work: impl Future<Output = T>) -> T {
        IN_FORCE.scope(condition, work).await
    }

    pub(crate) fn unmet(why: String) -> Error {
        Error::new(ErrorKind::Refused, why).with_code(UNMET)
    }

    pub(crate) fn held_within(&self, span: Duration) -> bool {
        let held_at = *(self.0.held_at.lock()).unwrap_or_else(PoisonError::into_inner);
        held_at.is_some_and(|at| at.elapsed() < span)
    }
}

impl fmt::Debug for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Condition").finish_non_exhaustive()
    }
}
