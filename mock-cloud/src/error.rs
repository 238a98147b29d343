//! What can go wrong in setting up or steering a mock.

use nodelab_input::Problem;

/// An error of the mock itself, as opposed to a fault that it injects.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A group, rule or machine type is invalid. The problem's path starts at `groups`, `faults` or `machines`.
    #[error(transparent)]
    Invalid(#[from] Problem),
    /// The server could not start.
    #[error("the mock cannot listen: {0}")]
    Listen(String),
    /// The cluster refused what the mock asked of it.
    #[error("the mock cannot join the cluster: {0}")]
    Cluster(#[source] Box<kube::Error>),
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        Self::Cluster(Box::new(error))
    }
}
