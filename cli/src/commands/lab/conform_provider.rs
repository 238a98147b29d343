//! `nodelab conform provider`.

use std::{path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use nodelab::connect::to_mock;
use nodelab_conformance::{
    Cloud, Report, Verdict,
    provider::{Live, MockBackend, Suite},
};
use nodelab_externalgrpc::Client;
use nodelab_input::{Time, Timers};
use serde_json::json;

use super::{
    Exit, Output, block_on, interrupt_token,
    reporting::{self, Clouds, Progress},
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  nodelab conform provider --cloud all --report out
  nodelab conform provider --cloud azure --only 'once-only.*'
  nodelab conform provider --grpc 127.0.0.1:8086 --group workers --mock http://127.0.0.1:4566")]
pub(crate) struct Args {
    /// Whose provider: aws, azure, gce, clusterapi or all
    #[arg(long, default_value = "aws", conflicts_with = "grpc")]
    cloud: Clouds,
    /// Only the checks whose names match, such as 'bounds.*' or '{a,b}'
    #[arg(long, value_name = "GLOB")]
    only: Option<String>,
    /// Seeds the mock and the provider
    #[arg(long, default_value_t = 0, conflicts_with = "grpc")]
    seed: u64,
    /// Run only what failed in this report.json or its folder, on the same clouds and seeds
    #[arg(long, value_name = "REPORT", conflicts_with_all = ["cloud", "seed", "only", "grpc", "list"])]
    only_failed: Option<PathBuf>,
    /// Write report.json, junit.xml and index.html to this folder
    #[arg(long, value_name = "DIR")]
    report: Option<PathBuf>,
    /// Say what each check does, and run none
    #[arg(long, conflicts_with_all = ["grpc", "report"])]
    list: bool,
    #[command(flatten)]
    remote: Remote,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Anyone's provider, over externalgrpc")]
struct Remote {
    /// The provider's server
    #[arg(long, value_name = "HOST:PORT", requires = "group")]
    grpc: Option<String>,
    /// The group to grow and shrink. Nothing else should scale it meanwhile
    #[arg(long, value_name = "ID", requires = "grpc")]
    group: Option<String>,
    /// Agree that machines are launched and deleted, without being asked
    #[arg(long, short, requires = "grpc")]
    yes: bool,
    /// The `nodelab mock` that the provider speaks to; adds the checks that need faults
    #[arg(long, value_name = "URL", requires = "grpc")]
    mock: Option<String>,
    /// The token of a mock that requires one
    #[arg(
        long,
        env = "NODELAB_TOKEN",
        hide_env_values = true,
        value_name = "TOKEN"
    )]
    mock_token: Option<String>,
    /// How long to wait for a machine to start or end. Default: 10m, or 30s with --mock
    #[arg(long, value_name = "TIME", requires = "grpc")]
    patience: Option<Time>,
    /// The client's certificate, for mutual TLS
    #[arg(long, value_name = "FILE", requires_all = ["grpc", "key_cert", "ca_cert"])]
    cert: Option<PathBuf>,
    /// The private key of --cert
    #[arg(long, value_name = "FILE", requires = "cert")]
    key_cert: Option<PathBuf>,
    /// The authority of the server's certificate
    #[arg(long, value_name = "FILE", requires = "cert")]
    ca_cert: Option<PathBuf>,
}

pub(crate) fn run(args: Args, output: &Output) -> Result<Exit> {
    let report = match (&args.remote.grpc, &args.remote.group) {
        (Some(address), Some(group)) => block_on(args.check_remote(address, group, output))?,
        _ if args.list => return args.list(output),
        _ => args.check_ours(output)?,
    };
    reporting::conclude(&report, args.report.as_ref(), false, output)
}

impl Args {
    fn suite<'a>(&self) -> Result<Suite<'a>> {
        Ok(Suite::new()
            .seed(self.seed)
            .only(self.only.as_deref().unwrap_or("*"))?)
    }

    fn list(&self, output: &Output) -> Result<Exit> {
        let checks = self.suite()?.checks();
        let json: Vec<_> = checks
            .iter()
            .map(|check| json!({"id": check.id, "description": check.description}))
            .collect();
        let text: Vec<_> = checks
            .iter()
            .map(|check| format!("{}\n    {}", check.id, check.description))
            .collect();
        output.result(&json, text.join("\n"));
        Ok(Exit::Success)
    }

    /// The checks to run on each cloud.
    fn batches<'a>(&self) -> Result<Vec<(Cloud, Suite<'a>)>> {
        let Some(path) = &self.only_failed else {
            let clouds = self.cloud.0.iter();
            return clouds.map(|cloud| Ok((*cloud, self.suite()?))).collect();
        };
        let earlier = Report::read(path)?;
        let mut batches = Vec::new();
        let place = || path.display().to_string();
        for result in (earlier.results.iter()).filter(|it| it.verdict > Verdict::Pass) {
            let cloud = result.cloud.parse::<Cloud>().with_context(place)?;
            let suite = Suite::new().seed(result.seed).only(&result.id);
            batches.push((cloud, suite.with_context(place)?));
        }
        if batches.is_empty() {
            bail!("{}: no check failed in it", place());
        }
        Ok(batches)
    }

    fn check_ours(&self, output: &Output) -> Result<Report> {
        let batches = self.batches()?;
        let total = batches.iter().map(|(_, suite)| suite.checks().len()).sum();
        reporting::prepare_folder(self.report.as_ref())?;
        let progress = Progress::new(total, output);
        let mut results = Vec::new();
        for (cloud, suite) in batches {
            let suite = suite.on_outcome(|outcome| {
                let id = &outcome.id;
                let cloud = &outcome.cloud;
                let seed = outcome.seed;
                outcome.repeat = Some(format!(
                    "nodelab conform provider --only {id} --cloud {cloud} --seed {seed}"
                ));
                progress.show(outcome);
            });
            let backend =
                MockBackend::new(
                    cloud,
                    |mock, tuning| async move { to_mock(&mock, tuning).await },
                );
            results.extend(suite.run(&backend).results);
        }
        Ok(Report::new("nodelab's providers", results))
    }

    async fn check_remote(&self, address: &str, group: &str, output: &Output) -> Result<Report> {
        let remote = &self.remote;
        let patience = remote.patience()?;
        let provider = Arc::new(remote.connect(address).await?);
        let mut live = Live::new(provider, group)
            .patience(patience)
            .only(self.only.as_deref().unwrap_or("*"))?;
        if let Some(url) = &remote.mock {
            live = live.mock(
                url,
                remote
                    .mock_token
                    .as_deref()
                    .map(|token| token.trim().into()),
            );
        }
        if !remote.yes {
            ask_for_consent(address, group, output)?;
        }
        reporting::prepare_folder(self.report.as_ref())?;
        let output = *output;
        let interrupt = tokio::task::spawn_blocking(move || interrupt_token(&output)).await??;
        let progress = Progress::new(live.checks().len(), &output);
        let live = live
            .interrupt_on(interrupt)
            .on_outcome(|outcome| progress.show(outcome));
        Ok(live.run().await?)
    }
}

impl Remote {
    fn patience(&self) -> Result<Duration> {
        let usual = Duration::from_secs(if self.mock.is_some() { 30 } else { 600 });
        let patience = self
            .patience
            .map_or(usual, |time| time.resolve(&Timers::default()));
        if patience < Duration::from_secs(1) {
            bail!("--patience must be at least 1s");
        }
        Ok(patience)
    }

    async fn connect(&self, address: &str) -> Result<Client> {
        // A guarded client would enforce the contract itself, and so hide the server's mistakes.
        let mut builder = Client::builder(address).unguarded();
        if let (Some(cert), Some(key), Some(authority)) =
            (&self.cert, &self.key_cert, &self.ca_cert)
        {
            let read = |file: &PathBuf| {
                std::fs::read(file).with_context(|| format!("cannot read {}", file.display()))
            };
            builder = builder.tls(read(cert)?, read(key)?, read(authority)?);
        }
        Ok(builder.connect().await?)
    }
}

fn ask_for_consent(address: &str, group: &str, output: &Output) -> Result<()> {
    let warning = format!(
        "the checks launch and delete machines in {group} through {address}, and a faulty provider may end others in it"
    );
    match output.confirm(&warning)? {
        Some(true) => Ok(()),
        Some(false) => bail!("nothing was changed"),
        None => bail!("{warning}; give --yes to agree"),
    }
}
