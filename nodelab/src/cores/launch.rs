//! What surrounds one replica of an external core: a scratch directory, an environment, and
//! something to call as its cloud.

use std::{
    net::Ipv4Addr,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, anyhow};
use kube::config::Kubeconfig;
use nodelab_conformance::{Clock, CoreContext, CoreError, stepped::SteppedClock};
use nodelab_externalgrpc::Server;
use tempfile::TempDir;
use tokio::{
    net::{TcpListener, TcpSocket},
    task::JoinSet,
};

use super::{
    port::Port,
    profile::{Template, Values, Via},
    recipe::Recipe,
};
use crate::connect;

const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

pub(super) struct Launch {
    pub(super) values: Values,
    clock: Clock,
    kubeconfig: PathBuf,
    scratch: TempDir,
    /// Bound and not listening, so that nothing else can come to listen there.
    closed: TcpSocket,
    servers: JoinSet<()>,
}

impl Launch {
    pub(super) async fn new(context: &CoreContext, profile_dir: &Path) -> Result<Self, CoreError> {
        let kubeconfig = context.kubeconfig().await?;
        let prepare = || {
            let scratch = tempfile::Builder::new()
                .prefix("nodelab-core-")
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir()?;
            let closed = TcpSocket::new_v4()?;
            closed.bind((Ipv4Addr::LOCALHOST, 0).into())?;
            std::io::Result::Ok((scratch, closed))
        };
        let (scratch, closed) = prepare().map_err(CoreError::cannot_start)?;
        let mut values = Values::of(context);
        values.set("kubeconfig", kubeconfig.display());
        values.set("dir", scratch.path().display());
        values.set("profileDir", profile_dir.display());
        Ok(Self {
            values,
            clock: context.clock(),
            kubeconfig,
            scratch,
            closed,
            servers: JoinSet::new(),
        })
    }

    pub(super) fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// Serves the replica's cloud until this is dropped.
    pub(super) async fn serve(
        &mut self,
        context: &CoreContext,
        via: Via,
        port: &Port,
    ) -> Result<()> {
        let mock = context.mock();
        let address = port.address;
        if via == Via::Native {
            let guarded = port.token.clone().map(|token| mock.with_token(token));
            let server = guarded.as_ref().unwrap_or(mock).listen(address).await?;
            let authority = self.scratch().join("mock-authority.pem");
            std::fs::write(&authority, server.authority_pem())?;
            self.values.set("mock.url", server.url());
            self.values.set("mock.address", server.address());
            self.values.set("mock.authority", authority.display());
            let own = mock.state().groups.into_iter().filter(|g| !g.foreign);
            let own = own.map(|group| format!("{}:{}:{}", group.min, group.max, group.id));
            self.values.set_list("groups", own.collect());
            self.servers.spawn(async move {
                let _server = server;
                std::future::pending().await
            });
            return Ok(());
        }
        let provider = connect::to_mock(mock, context.tuning()).await?;
        let listener = TcpListener::bind(address)
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        self.values.set("grpc", listener.local_addr()?);
        let mut server = Server::new(provider);
        if let Some([cert, key, client_ca]) = &port.tls {
            server = server.tls(cert.text(), key.text(), client_ca.text());
        }
        let (alive, dropped) = tokio::sync::oneshot::channel::<()>();
        // A graceful end closes the connections too, so that an attached core makes new ones.
        let mut served = Box::pin(server.serve(listener, async { drop(dropped.await) }));
        // Unusable TLS files show at once.
        if let Some(ended) = futures::FutureExt::now_or_never(&mut served) {
            return Ok(ended?);
        }
        tokio::spawn(served);
        self.servers.spawn(async move {
            let _alive = alive;
            std::future::pending().await
        });
        Ok(())
    }

    pub(super) fn write_files(&self, recipe: &Recipe) -> Result<()> {
        for (name, text) in recipe.files() {
            std::fs::write(self.scratch().join(name), text.render_file(&self.values))
                .with_context(|| format!("cannot write {name}"))?;
        }
        Ok(())
    }

    /// Builds a command. The first of `words` is the program's name, and `program` is the path that was found for it.
    fn command(&self, program: &Path, words: &[Template]) -> Command {
        let mut command = match self.clock {
            Clock::Virtual => SteppedClock::command(program),
            _ => Command::new(program),
        };
        command.args(words.iter().skip(1).flat_map(|w| w.render(&self.values)));
        command
    }

    fn add_env(&self, command: &mut Command, recipe: &Recipe) {
        for (name, value) in recipe.env() {
            let items = value.render(&self.values);
            if !items.is_empty() {
                command.env(name, items.join(","));
            }
        }
    }

    /// A command of an attach profile. It has the user's environment, as helm and docker need it.
    pub(super) async fn as_user(
        &self,
        context: &CoreContext,
        program: &Path,
        words: &[Template],
        recipe: &Recipe<'_>,
    ) -> Result<Command> {
        let kubeconfig = context.admin_kubeconfig().await;
        let mut command = self.command(program, words);
        command.env("KUBECONFIG", kubeconfig.map_err(|why| anyhow!("{why}"))?);
        self.add_env(&mut command, recipe);
        Ok(command)
    }

    /// A core's command. It inherits nothing, and the clouds' SDKs find no credentials, no
    /// metadata service and no way out but a proxy that is not there.
    pub(super) fn isolated(
        &self,
        program: &Path,
        words: &[Template],
        recipe: &Recipe,
    ) -> Result<Command> {
        let closed = self.closed.local_addr()?.to_string();
        let nowhere = format!("http://{closed}");
        let direct = format!("127.0.0.1,localhost,::1,{}", self.cluster_host());
        let mut command = self.command(program, words);
        command.env_clear().current_dir(self.scratch());
        command.envs(["HOME", "TMPDIR"].map(|name| (name, self.scratch())));
        command.env("KUBECONFIG", &self.kubeconfig);
        for (name, value) in [
            ("HTTP_PROXY", &nowhere),
            ("HTTPS_PROXY", &nowhere),
            ("ALL_PROXY", &nowhere),
            ("NO_PROXY", &direct),
        ] {
            command.env(name, value).env(name.to_lowercase(), value);
        }
        command.envs([
            ("PATH", PATH),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_EC2_METADATA_SERVICE_ENDPOINT", &nowhere),
            ("GCE_METADATA_HOST", &closed),
            ("GCE_METADATA_IP", &closed),
            ("IDENTITY_ENDPOINT", &nowhere),
            ("IDENTITY_HEADER", "nodelab"),
        ]);
        if self.clock == Clock::Virtual {
            // Work takes no virtual time, so more threads would only be more to wake at each step.
            command.env("GOMAXPROCS", "1");
        }
        self.add_env(&mut command, recipe);
        Ok(command)
    }

    /// Returns the host of the API server. The run's kubeconfig has only one cluster.
    fn cluster_host(&self) -> String {
        let host = || {
            let cluster = Kubeconfig::read_from(&self.kubeconfig).ok()?.clusters.pop();
            let server: http::Uri = cluster?.cluster?.server?.parse().ok()?;
            server.host().map(str::to_owned)
        };
        host().unwrap_or_else(|| "localhost".into())
    }
}
