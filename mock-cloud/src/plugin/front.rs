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
    /// Returns the API's routes. They must use the given handle, since it names the caller in the ledger.
    fn router(&self, mock: MockCloud) -> Router;

    /// Returns the refusal for a request that lacks the mock's token as this cloud's credential, or `None` to
    /// let the request in. Default: 401, unless the token is the request's bearer token.
    fn turn_away(&self, visitor: &Visitor<'_>) -> Option<Response> {
        visitor.unless_bearer()
    }

    /// Lines for a shell that point this cloud's tools at a mock. `secret` may be a variable.
    fn instructions(&self, _mock: &MockCloud, _url: &str, _secret: &str) -> Vec<String> {
        Vec::new()
    }

    /// Returns the Kubernetes API groups that this front serves when it shares a port with a cluster.
    fn kubernetes_groups(&self) -> &'static [&'static str] {
        &[]
    }
}

/// A request whose credential has not been checked yet.
#[non_exhaustive]
pub struct Visitor<'a> {
    /// The mock that received the request.
    pub mock: &'a MockCloud,
    /// The credential that the request must carry.
    pub token: &'a Token,
    /// The request's method, URI and headers.
    pub head: &'a Parts,
    /// The request's whole body.
    pub body: &'a Bytes,
}

impl Visitor<'_> {
    pub(crate) fn unless_bearer(&self) -> Option<Response> {
        let refusal = (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")]);
        (!self.token.is_in(&self.head.headers)).then(|| refusal.into_response())
    }
}
