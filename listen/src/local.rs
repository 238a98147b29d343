//! Keeps web pages away from a server that asks for no credential.
//!
//! A browser on this machine reaches loopback on behalf of any page. It names that page in `Origin`
//! and `Sec-Fetch-Site`, and a page that has pointed its own name at 127.0.0.1 shows in `Host`.

use std::net::IpAddr;

use axum::{
    Router,
    extract::Request,
    http::{
        HeaderName, StatusCode, Uri,
        header::{HOST, ORIGIN},
        uri::Authority,
    },
    middleware::{Next, from_fn},
    response::{IntoResponse, Response},
};

const FETCH_SITE: HeaderName = HeaderName::from_static("sec-fetch-site");
const FOREIGN_HOST: &str =
    "without a token or certificate, this server answers only to localhost, 127.0.0.1 and [::1]\n";
const CROSS_SITE: &str =
    "without a token or certificate, this server answers no request from another site's page\n";

/// Answers 403 to a request for a host that is not loopback, or from another site's web page.
/// [`serve`](crate::serve) does this by itself.
pub fn local_only(routes: Router) -> Router {
    routes.layer(from_fn(admit))
}

async fn admit(request: Request, next: Next) -> Response {
    match refusal_reason(&request) {
        Some(why) => (StatusCode::FORBIDDEN, why).into_response(),
        None => next.run(request).await,
    }
}

/// Returns the reason to refuse a request, if there is one. A missing header is no reason, since
/// browsers always name the host.
fn refusal_reason(request: &Request) -> Option<&'static str> {
    let all = |name: HeaderName, is_good: fn(&str) -> bool| {
        let mut values = request.headers().get_all(name).iter();
        values.all(|value| value.to_str().is_ok_and(is_good))
    };
    let is_for_loopback = request.uri().authority().is_none_or(names_loopback)
        && all(HOST, |host| host.parse().as_ref().is_ok_and(names_loopback));
    if !is_for_loopback {
        return Some(FOREIGN_HOST);
    }
    let is_from_here = all(ORIGIN, is_loopback_origin)
        && all(FETCH_SITE, |site| {
            ["same-origin", "same-site", "none"].contains(&site)
        });
    if is_from_here { None } else { Some(CROSS_SITE) }
}

fn is_loopback_origin(origin: &str) -> bool {
    let origin = origin.parse::<Uri>();
    origin.is_ok_and(|uri| uri.scheme().is_some() && uri.authority().is_some_and(names_loopback))
}

/// Names under `localhost` are reserved for loopback, so no site can own one.
fn names_loopback(authority: &Authority) -> bool {
    let host = authority.host().to_ascii_lowercase();
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    }
}
