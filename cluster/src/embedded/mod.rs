//! A Kubernetes API server, scheduler and controllers inside this process.
//!
//! All state sits behind one lock that is never held across an await. `api` turns HTTP into calls
//! on `rules`, which write to `store`; `controllers` react to those writes through the same rules.

mod api;
mod clock;
mod controllers;
mod failure;
mod json;
mod names;
mod patch;
mod rules;
mod store;

use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nodelab_listen::Tls;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(crate) use self::api::decode_body;
use self::clock::Clock;
pub(crate) use self::store::Selector;
use self::store::{Kind, Store};
use crate::extend::PodHook;

struct Shared {
    store: Mutex<Store>,
    /// Wakes the controllers.
    written: Notify,
    stopped: CancellationToken,
}

impl Shared {
    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Embedded(Arc<Shared>);

impl Embedded {
    pub(crate) fn start(epoch: jiff::Timestamp, first_revision: u64) -> Self {
        let mut store = Store::new(Clock::starting_at(epoch), first_revision);
        let namespaces = ["default", "kube-system", "kube-public", "kube-node-lease"]
            .map(|name| (Kind::NAMESPACE, json!({"metadata": {"name": name}})));
        let classes = [
            ("system-cluster-critical", 2_000_000_000),
            ("system-node-critical", 2_000_001_000),
        ]
        .map(|(name, value)| {
            (
                Kind::PRIORITY_CLASS,
                json!({"metadata": {"name": name}, "value": value}),
            )
        });
        for (kind, object) in namespaces.into_iter().chain(classes) {
            let created = store.create_own(kind, object);
            debug_assert!(created.is_ok());
        }
        let shared = Arc::new(Shared {
            store: Mutex::new(store),
            written: Notify::new(),
            stopped: CancellationToken::new(),
        });
        tokio::spawn(controllers::run(shared.clone()));
        Self(shared)
    }

    pub(crate) fn router(&self) -> axum::Router {
        axum::Router::new()
            .fallback(api::handle)
            .with_state(self.0.clone())
    }

    pub(crate) async fn answer(&self, request: axum::extract::Request) -> axum::response::Response {
        api::handle(axum::extract::State(self.0.clone()), request).await
    }

    pub(crate) fn now(&self) -> jiff::Timestamp {
        self.0.store().clock.now()
    }

    pub(crate) fn add_apis(&self, api_versions: &[&str], router: &axum::Router) {
        let apis = api_versions
            .iter()
            .map(|name| ((*name).to_owned(), router.clone()));
        self.0.store().added_apis.extend(apis);
    }

    pub(crate) fn add_pod_hook(&self, hook: PodHook) {
        self.0.store().pod_hooks.push(hook);
    }

    /// Serves the API on a free loopback port, and gives its URL.
    pub(crate) async fn listen(&self) -> std::io::Result<String> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let served = nodelab_listen::serve(listener, self.router(), Tls::Never);
        let stopped = self.0.stopped.clone();
        tokio::spawn(async move {
            let mut served = std::pin::pin!(served);
            stopped.run_until_cancelled(&mut served).await;
            // Watches end by themselves now, and their clients should see that end, not a cut.
            drop(tokio::time::timeout(std::time::Duration::from_secs(1), served).await);
        });
        Ok(url)
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        self.0.stopped.cancel();
        let mut store = self.0.store();
        store.end_watches();
        // These may hold a client, and through it the store.
        store.added_apis.clear();
        store.pod_hooks.clear();
    }
}
