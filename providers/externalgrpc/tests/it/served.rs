//! A server on a loopback port, for the length of a test.

use nodelab_externalgrpc::{Client, ClientBuilder, Server};
use nodelab_provider_api::{Result, driver::Tuning};
use tokio::{net::TcpListener, sync::oneshot, task::JoinHandle};
use tonic::transport::{Channel, Endpoint};

use crate::cloud::Cloud;

pub(crate) struct Served {
    pub(crate) address: String,
    stop: oneshot::Sender<()>,
    task: JoinHandle<Result<()>>,
}

impl Served {
    pub(crate) async fn cloud(cloud: &Cloud) -> Self {
        Self::start(Server::new(cloud.provider())).await
    }

    pub(crate) async fn start(server: Server) -> Self {
        Self::start_at("127.0.0.1:0", server).await
    }

    pub(crate) async fn start_at(address: &str, server: Server) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (stop, stopped) = oneshot::channel();
        let task = tokio::spawn(server.serve(listener, async { _ = stopped.await }));
        Self {
            address,
            stop,
            task,
        }
    }

    pub(crate) fn builder(&self) -> ClientBuilder {
        Client::builder(&self.address).tuning(Tuning::default().faster(1000))
    }

    /// A client with the extensions, or one that keeps to the standard protocol.
    pub(crate) async fn client(&self, extended: bool) -> Client {
        let builder = if extended {
            self.builder()
        } else {
            self.builder().without_extensions()
        };
        let client = builder.connect().await.unwrap();
        assert_eq!(client.uses_extensions(), extended);
        client
    }

    pub(crate) fn channel(&self) -> Channel {
        Endpoint::from_shared(format!("http://{}", self.address))
            .unwrap()
            .connect_lazy()
    }

    /// Asks for the shutdown; the handle completes with it.
    pub(crate) fn stop(self) -> JoinHandle<Result<()>> {
        _ = self.stop.send(());
        self.task
    }
}
