//! A real control plane, as four processes on loopback.

mod extend;
mod process;

use std::env;
use std::fs::File;
use std::io::{self, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde_json::Value;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use self::process::Processes;
use crate::{Error, kubeconfig};

const ETCD: &str = "etcd";
const API_SERVER: &str = "kube-apiserver";
const SCHEDULER: &str = "kube-scheduler";
const CONTROLLERS: &str = "kube-controller-manager";

/// The time limit for each stage of the start. A stage takes seconds, but far longer on a loaded
/// machine.
const PATIENCE: Duration = Duration::from_secs(180);

const ETCD_FLAGS: &str =
    "--data-dir=etcd --unsafe-no-fsync --experimental-watch-progress-notify-interval=1s";

/// Streaming lists need a newer etcd; turned off, they fail in a way that clients fall back from.
const API_SERVER_FLAGS: &str = "--bind-address=127.0.0.1 --advertise-address=127.0.0.1 --endpoint-reconciler-type=none \
    --cert-dir=. --tls-cert-file=server.crt --tls-private-key-file=server.key --token-auth-file=tokens.csv \
    --authorization-mode=RBAC --service-account-key-file=accounts.pub --service-account-signing-key-file=accounts.key \
    --service-cluster-ip-range=10.96.0.0/16 --allow-privileged --feature-gates=WatchList=false";

const CLIENT_FLAGS: &str = "--kubeconfig=kubeconfig --leader-elect=false --secure-port=0 --bind-address=127.0.0.1 \
    --kube-api-qps=1000 --kube-api-burst=2000";

/// The grace period stays at its default, so that a starved node agent does not lose its nodes.
const CONTROLLER_FLAGS: &str =
    "--flex-volume-plugin-dir=plugins --node-monitor-period=2s --node-eviction-rate=100";

pub(crate) struct Local {
    processes: Mutex<Processes>,
    /// The servers behind added APIs and hooks.
    extensions: Mutex<JoinSet<()>>,
}

impl Local {
    pub(crate) async fn start(more_flags: [&str; 2]) -> Result<(Self, kube::Client), Error> {
        let dir = env::var_os("NODELAB_CONTROL_PLANE").filter(|dir| !dir.is_empty());
        let find = |program| find(program, dir.as_deref().map(Path::new));
        let programs = [
            find(ETCD)?,
            find(API_SERVER)?,
            find(SCHEDULER)?,
            find(CONTROLLERS)?,
        ];
        // Another process can take a port between our finding it free and its use.
        for _ in 0..2 {
            match Self::boot(&programs, more_flags).await {
                Err(Error::ControlPlane { log, .. }) if log.contains("address already in use") => {}
                outcome => return outcome,
            }
        }
        Self::boot(&programs, more_flags).await
    }

    async fn boot(
        [etcd, api_server, scheduler, controllers]: &[PathBuf; 4],
        [api_server_flags, controller_flags]: [&str; 2],
    ) -> Result<(Self, kube::Client), Error> {
        let mut processes =
            Processes::new().map_err(Error::io("prepare the control plane's directory"))?;
        let [store, peer, api] = free_ports().map_err(Error::io("find free ports"))?;
        let store = format!("http://127.0.0.1:{store}");
        let peer = format!("http://127.0.0.1:{peer}");
        let url = format!("https://127.0.0.1:{api}");
        let config = write_credentials(processes.dir(), &url)
            .map_err(Error::io("write the control plane's credentials"))?;
        let parsed =
            serde_json::from_value(config).map_err(|error| Error::Kubeconfig(error.to_string()))?;
        let client = kubeconfig::client(parsed).await?;

        let flags = format!(
            "{ETCD_FLAGS} --listen-client-urls={store} --advertise-client-urls={store} \
             --listen-peer-urls={peer} --initial-advertise-peer-urls={peer} --initial-cluster=default={peer}"
        );
        spawn(&mut processes, ETCD, etcd, &flags)?;
        let flags = format!(
            "{API_SERVER_FLAGS} --etcd-servers={store} --secure-port={api} --service-account-issuer={url} {api_server_flags}"
        );
        spawn(&mut processes, API_SERVER, api_server, &flags)?;
        wait_for(&mut processes, API_SERVER, &client, "/readyz").await?;

        spawn(&mut processes, SCHEDULER, scheduler, CLIENT_FLAGS)?;
        spawn(
            &mut processes,
            CONTROLLERS,
            controllers,
            &format!("{CLIENT_FLAGS} {CONTROLLER_FLAGS} {controller_flags}"),
        )?;
        // No pod can be created before this account exists.
        wait_for(
            &mut processes,
            CONTROLLERS,
            &client,
            "/api/v1/namespaces/default/serviceaccounts/default",
        )
        .await?;
        Ok((
            Self {
                processes: Mutex::new(processes),
                extensions: Mutex::default(),
            },
            client,
        ))
    }

    /// Returns the kubeconfig's path. The file is in the processes' directory, so that its token is
    /// removed when they end.
    pub(crate) fn kubeconfig(&self) -> PathBuf {
        self.processes().dir().join("kubeconfig")
    }

    fn processes(&self) -> MutexGuard<'_, Processes> {
        self.processes
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.processes().check()
    }
}

fn find(program: &'static str, named_dir: Option<&Path>) -> Result<PathBuf, Error> {
    const INSTALLED: &str = ".tools/control-plane/bin";
    let (dirs, searched) = match named_dir {
        Some(dir) => (
            vec![dir.to_owned()],
            format!("$NODELAB_CONTROL_PLANE ({})", dir.display()),
        ),
        None => {
            let path = env::var_os("PATH").unwrap_or_default();
            let dirs = [PathBuf::from(INSTALLED)]
                .into_iter()
                .chain(env::split_paths(&path));
            (dirs.collect(), format!("{INSTALLED} or PATH"))
        }
    };
    let mut candidates = dirs
        .iter()
        .filter_map(|dir| std::path::absolute(dir.join(program)).ok());
    candidates
        .find(|path| path.is_file())
        .ok_or(Error::NotInstalled { program, searched })
}

fn free_ports() -> io::Result<[u16; 3]> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let a = bind()?;
    let b = bind()?;
    let c = bind()?;
    Ok([
        a.local_addr()?.port(),
        b.local_addr()?.port(),
        c.local_addr()?.port(),
    ])
}

/// Writes the files that the flags name, and gives the administrator's kubeconfig.
fn write_credentials(dir: &Path, url: &str) -> io::Result<Value> {
    let server =
        rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).map_err(io::Error::other)?;
    let accounts = rcgen::KeyPair::generate().map_err(io::Error::other)?;
    let token = uuid::Uuid::new_v4().simple().to_string();
    let config = kubeconfig::document(url, Some((&server.cert.pem(), &token)));
    for (name, content) in [
        ("server.crt", server.cert.pem()),
        ("server.key", server.signing_key.serialize_pem()),
        ("accounts.key", accounts.serialize_pem()),
        ("accounts.pub", accounts.public_key_pem()),
        (
            "tokens.csv",
            format!("{token},admin,admin,system:masters\n"),
        ),
        ("kubeconfig", config.to_string()),
    ] {
        let mut file = File::options()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(dir.join(name))?;
        file.write_all(content.as_bytes())?;
    }
    Ok(config)
}

fn spawn(
    processes: &mut Processes,
    name: &'static str,
    program: &Path,
    flags: &str,
) -> Result<(), Error> {
    let args: Vec<_> = flags.split_whitespace().map(str::to_owned).collect();
    let spawned = processes.spawn(name, program, &args);
    spawned.or_else(|error| {
        processes.check()?;
        Err(processes.blame(
            name,
            format!("could not be started from {}: {error}", program.display()),
        ))
    })
}

async fn wait_for(
    processes: &mut Processes,
    program: &'static str,
    client: &kube::Client,
    path: &'static str,
) -> Result<(), Error> {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        processes.check()?;
        let mut request = http::Request::new(Vec::new());
        *request.uri_mut() = http::Uri::from_static(path);
        if let Ok(Ok(_)) = timeout(Duration::from_secs(10), client.request_text(request)).await {
            return Ok(());
        }
        sleep(Duration::from_millis(200)).await;
    }
    Err(processes.blame(
        program,
        format!("was not ready after {} s", PATIENCE.as_secs()),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_program_says_how_to_get_it() {
        let empty = tempfile::tempdir().unwrap();
        let message = find(ETCD, Some(empty.path())).unwrap_err().to_string();
        assert!(message.starts_with("etcd was not found in $NODELAB_CONTROL_PLANE"));
        assert!(message.contains("scripts/install-control-plane"));
    }

    #[tokio::test]
    async fn a_program_that_dies_is_reported_with_its_log() {
        // A shell refuses the flags, and says so.
        let programs = [(); 4].map(|()| PathBuf::from("/bin/sh"));
        let Err(Error::ControlPlane { problem, log, .. }) = Local::boot(&programs, ["", ""]).await
        else {
            panic!("the start did not fail as it should");
        };
        assert!(
            problem.starts_with("ended") && log.contains("option"),
            "{problem}: {log}"
        );
    }
}
