//! A cloud's API on the wire.

use axum::{
    Router,
    body::Bytes,
    http::{StatusCode, header::WWW_AUTHENTICATE, request::Parts},
    response::{IntoResponse, Response},
};

use crate::{MockCloud, Token};

/// A cloud's wire protocol. It only translates, through [`MockCloud::read`] and
/// [`MockCloud::write`].
pub trait Front: Sync {
    /// Its routes. Serve them through this very handle, which names the caller in the ledger.
    fn router(&self, mock: MockCloud) -> Router;

    /// The answer to a request that does not have the mock's token as this cloud's credential.
    /// Default: 401, unless it is the bearer token.
    fn turn_away(&self, visitor: &Visitor<'_>) -> Option<Response> {
        visitor.unless_bearer()
    }

    /// Lines for a shell that point this cloud's tools at a mock. `secret` may be a variable.
    fn instructions(&self, _mock: &MockCloud, _url: &str, _secret: &str) -> Vec<String> {
        Vec::new()
    }

    /// The Kubernetes API groups that it answers for when it shares a port with a cluster.
    fn kubernetes_groups(&self) -> &'static [&'static str] {
        &[]
    }
}

/// A request that has not yet been let in.
#[non_exhaustive]
pub struct Visitor<'a> {
    /// The mock that it came to.
    pub mock: &'a MockCloud,
    /// The credential that it must show.
    pub token: &'a Token,
    /// Its method, address and headers.
    pub head: &'a Parts,
    /// Its whole body.
    pub body: &'a Bytes,
}

impl Visitor<'_> {
    pub(crate) fn unless_bearer(&self) -> Option<Response> {
        let refusal = (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")]);
        (!self.token.is_in(&self.head.headers)).then(|| refusal.into_response())
    }
}
