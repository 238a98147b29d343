//! Sparing an API server that fails.
//!
//! A request that comes too soon fails here and is not queued, so no write is sent long after the
//! checks that allowed it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use http::{HeaderMap, Method, Request, Response, StatusCode, header::RETRY_AFTER};
use kube::{Client, client::Body};
use tokio::{sync::Semaphore, time::Instant};

/// Keeps an absurd Retry-After from stopping the loop for good.
pub(crate) const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

/// How many requests of one kind may fail in a scan. So many may also fail in a row before any is held back.
const FAILURES_PER_SCAN: u32 = 3;
/// How many requests of one kind may await their replies, which could all be failures.
const MOST_IN_FLIGHT: usize = 8;

/// Wraps a client so that it holds requests back from a failing server.
pub(crate) fn paced(client: Client, scan_interval: Duration) -> Client {
    let namespace = client.default_namespace().to_owned();
    let pacer = Arc::new(Pacer {
        client,
        cost: scan_interval / FAILURES_PER_SCAN,
        resources: Mutex::default(),
    });
    let send = move |request: Request<Body>| pacer.clone().send(request);
    Client::new(tower::service_fn(send), namespace)
}

struct Pacer {
    client: Client,
    /// How long it takes to pay off one failure.
    cost: Duration,
    resources: Mutex<HashMap<String, Resource>>,
}

#[derive(Default)]
struct Resource {
    /// The end of the longest Retry-After.
    quiet_until: Option<Instant>,
    lanes: HashMap<Method, Lane>,
}

struct Lane {
    in_flight: Arc<Semaphore>,
    /// When its failures will have been paid off.
    clear_at: Instant,
}

impl Resource {
    fn lane(&mut self, method: &Method) -> &mut Lane {
        self.lanes.entry(method.clone()).or_insert_with(|| Lane {
            in_flight: Arc::new(Semaphore::new(MOST_IN_FLIGHT)),
            clear_at: Instant::now(),
        })
    }
}

impl Pacer {
    async fn send(self: Arc<Self>, request: Request<Body>) -> kube::Result<Response<Body>> {
        let name = resource_of(request.uri().path());
        let method = request.method().clone();
        let in_flight = self.with(&name, |it| it.lane(&method).in_flight.clone());
        let _turn = in_flight.acquire().await;
        let credit = self.cost * (FAILURES_PER_SCAN - 1);
        let is_too_soon = self.with(&name, |it| {
            let now = Instant::now();
            it.quiet_until > Some(now) || it.lane(&method).clear_at - now > credit
        });
        if is_too_soon {
            let why = format!("{method} {name} has just failed, and is not asked again yet");
            return Err(kube::Error::Service(why.into()));
        }
        let outcome = self.client.send(request).await;
        let reply = outcome.as_ref().ok();
        if reply.is_none_or(|reply| is_failure(reply.status())) {
            let wait = reply.and_then(|reply| retry_after(reply.headers()));
            self.with(&name, |it| {
                let now = Instant::now();
                it.quiet_until = it.quiet_until.max(wait.map(|wait| now + wait));
                let lane = it.lane(&method);
                lane.clear_at = lane.clear_at.max(now) + self.cost;
            });
        }
        outcome
    }

    fn with<T>(&self, name: &str, visit: impl FnOnce(&mut Resource) -> T) -> T {
        let mut resources = (self.resources.lock()).unwrap_or_else(PoisonError::into_inner);
        visit(resources.entry(name.to_owned()).or_default())
    }
}

/// A missing object, a conflict and an expired version are answers, not failures.
fn is_failure(status: StatusCode) -> bool {
    status.is_server_error() || matches!(status.as_u16(), 401 | 403 | 408 | 429)
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds).min(LONGEST_RETRY_AFTER))
}

/// Returns the resource of a URL path, such as `pods` or `pods/eviction`, without the namespace and the name.
fn resource_of(path: &str) -> String {
    let parts: Vec<_> = path.split('/').collect();
    let rest = match &parts[..] {
        ["", "api", _, rest @ ..] | ["", "apis", _, _, rest @ ..] => rest,
        all => all,
    };
    let rest = match rest {
        ["namespaces", _, rest @ ..] if !rest.is_empty() => rest,
        all => all,
    };
    match rest {
        [resource, _, subresource, ..] => format!("{resource}/{subresource}"),
        [resource, ..] => (*resource).to_owned(),
        [] => String::new(),
    }
}

#[cfg(test)]
mod tests {
    use std::{
        convert::Infallible,
        sync::atomic::{AtomicU32, Ordering},
    };

    use tokio::time::sleep;

    use super::*;

    /// How many of 1,000 requests in 100 s reach a server that always gives this answer.
    async fn arrivals(status: u16, retry_after: Option<&'static str>) -> u32 {
        let count = Arc::new(AtomicU32::new(0));
        let counter = count.clone();
        let server = tower::service_fn(move |_: Request<Body>| {
            counter.fetch_add(1, Ordering::Relaxed);
            let mut reply = Response::builder().status(status);
            if let Some(seconds) = retry_after {
                reply = reply.header(RETRY_AFTER, seconds);
            }
            std::future::ready(Ok::<_, Infallible>(reply.body(Body::empty()).unwrap()))
        });
        let client = paced(Client::new(server, "default"), Duration::from_secs(10));
        for index in 0..1000 {
            let request = Request::get(format!("/api/v1/nodes/n{index}"));
            let _ = client.send(request.body(Body::empty()).unwrap()).await;
            sleep(Duration::from_millis(100)).await;
        }
        count.load(Ordering::Relaxed)
    }

    #[tokio::test(start_paused = true)]
    async fn only_failures_slow_requests_down() {
        assert_eq!(arrivals(404, None).await, 1000);
        assert!((30..=34).contains(&arrivals(503, None).await));
        assert_eq!(arrivals(429, Some("60")).await, 2);
    }

    #[test]
    fn a_resource_is_the_same_in_every_namespace() {
        for (path, resource) in [
            ("/api/v1/pods", "pods"),
            ("/api/v1/namespaces", "namespaces"),
            ("/api/v1/namespaces/a/pods/b/eviction", "pods/eviction"),
            (
                "/apis/coordination.k8s.io/v1/namespaces/a/leases/b",
                "leases",
            ),
        ] {
            assert_eq!(resource_of(path), resource);
        }
    }
}
