//! The errors of starting, reaching and extending a cluster.

use std::io;

/// Why a cluster could not be started or reached.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A program of the local control plane is not installed.
    #[error(
        "{program} was not found in {searched}; run scripts/install-control-plane, \
         or set NODELAB_CONTROL_PLANE to a directory that holds it"
    )]
    #[non_exhaustive]
    NotInstalled {
        /// The program's name.
        program: &'static str,
        /// The places where the program was looked for.
        searched: String,
    },
    /// A program of the local control plane exited, or did not become ready in time.
    #[error("{program} {problem}; its log ends:\n{log}")]
    #[non_exhaustive]
    ControlPlane {
        /// The program's name.
        program: &'static str,
        /// What happened to the program.
        problem: String,
        /// The last lines that the program wrote.
        log: String,
    },
    /// The kubeconfig cannot be used.
    #[error("kubeconfig: {0}")]
    Kubeconfig(String),
    /// The kubeconfig's current context is not on this machine, and was not asked for by name.
    #[error(
        "the current context {context:?} is not a cluster on loopback; to use it anyway, name the context"
    )]
    #[non_exhaustive]
    NotLocal {
        /// The context's name.
        context: String,
    },
    /// The API server did not answer.
    #[error("the cluster does not answer: {0}")]
    Unreachable(Box<dyn std::error::Error + Send + Sync>),
    /// An API or an admission hook could not be added.
    #[error("the cluster cannot be extended: {0}")]
    Extension(String),
    /// The operating system refused something.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    Io {
        /// The action that failed.
        action: &'static str,
        /// The operating system's error.
        cause: io::Error,
    },
}

impl Error {
    pub(crate) fn io(action: &'static str) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { action, cause }
    }
}
