//! HTTP/1 and HTTP/2 on a port, with or without TLS.

use std::{future::pending, io, pin::pin, sync::Arc, time::Duration};

use axum::{
    Router,
    http::{Request, uri::Scheme},
};
use futures::{StreamExt, future::BoxFuture};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Notify,
    task::JoinSet,
    time::timeout,
};
use tokio_rustls::{TlsAcceptor, rustls::ServerConfig};
use tower::ServiceExt;

use crate::{Connection, PATIENCE, connections, limit_bodies, local_only};

const TLS_HANDSHAKE: u8 = 0x16;
/// The time limit for the wait between requests and the next head together. Clients drop an idle
/// connection after 90 s, so they never send into one that we are closing.
const LONGEST_IDLE: Duration = Duration::from_secs(120);

/// Whether a port speaks TLS.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Tls {
    /// The port serves only plain HTTP.
    Never,
    /// The port serves both plain HTTP and TLS. The first byte of a connection tells them apart.
    Optional(Arc<ServerConfig>),
    /// The port serves only TLS.
    Always(Arc<ServerConfig>),
}

/// Serves `routes` until the returned future is dropped, which closes the port and its connections.
/// Each request has its [`Scheme`] as an extension. Only [local requests](local_only) reach the
/// routes.
pub fn serve(listener: TcpListener, routes: Router, tls: Tls) -> BoxFuture<'static, ()> {
    Box::pin(accept(listener, local_only(limit_bodies(routes)), tls))
}

/// Works like [`serve`], but answers under any host name. Use it for routes that ask for a
/// credential themselves.
pub fn serve_guarded(listener: TcpListener, routes: Router, tls: Tls) -> BoxFuture<'static, ()> {
    Box::pin(accept(listener, limit_bodies(routes), tls))
}

async fn accept(listener: TcpListener, routes: Router, tls: Tls) {
    let routes = routes.with_state(());
    let mut arrivals = pin!(connections(listener));
    let mut served = JoinSet::new();
    while let Some(connection) = arrivals.next().await {
        let client = Client {
            routes: routes.clone(),
            has_asked: Arc::default(),
        };
        served.spawn(client.handle(connection, tls.clone()));
        while served.try_join_next().is_some() {}
    }
}

struct Client {
    routes: Router,
    has_asked: Arc<Notify>,
}

impl Client {
    async fn handle(self, connection: Connection, tls: Tls) {
        let gives_up = async {
            if timeout(PATIENCE, self.has_asked.notified()).await.is_ok() {
                pending::<()>().await;
            }
        };
        tokio::select! {
            biased;
            _ = self.open(connection, tls) => {}
            () = gives_up => {}
        }
    }

    async fn open(&self, connection: Connection, tls: Tls) -> io::Result<()> {
        let mut first = [0];
        connection.stream.peek(&mut first).await?;
        match (tls, first) {
            (Tls::Always(config), _) | (Tls::Optional(config), [TLS_HANDSHAKE]) => {
                let stream = TlsAcceptor::from(config).accept(connection).await?;
                self.answer(stream, Scheme::HTTPS).await
            }
            _ => self.answer(connection, Scheme::HTTP).await,
        }
    }

    async fn answer(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        scheme: Scheme,
    ) -> io::Result<()> {
        let routes = self.routes.clone();
        let has_asked = self.has_asked.clone();
        let service = service_fn(move |mut request: Request<Incoming>| {
            has_asked.notify_one();
            request.extensions_mut().insert(scheme.clone());
            routes.clone().oneshot(request)
        });
        let mut builder = auto::Builder::new(TokioExecutor::new());
        (builder.http1().timer(TokioTimer::new())).header_read_timeout(LONGEST_IDLE);
        (builder.http2().timer(TokioTimer::new())).keep_alive_interval(LONGEST_IDLE);
        let served = builder.serve_connection(TokioIo::new(stream), service);
        served.await.map_err(io::Error::other)
    }
}
