//! The flags that say which core to test, where, and what to keep.

use std::{num::NonZeroUsize, path::PathBuf, sync::Arc};

use anyhow::{Result, anyhow, bail};
use nodelab::cores::{External, ExternalBuilder, Profile, Reference, Via, loopback, shown_flags};
use nodelab_conformance::{Clock, Cloud, ClusterChoice, Core, KnownDeviation, Scenario, Suite};

use super::{Output, interrupt_token, reporting::Clouds};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub(super) enum ClusterKind {
    /// A small API server inside nodelab
    Embedded,
    /// A real control plane, started on loopback
    Local,
    /// An existing cluster, such as kind
    Kubeconfig,
}

#[derive(Clone, Debug, clap::Args)]
pub(super) struct ClusterArgs {
    /// The cluster to run in
    #[arg(long, value_enum, default_value = "embedded")]
    cluster: ClusterKind,
    /// The kubeconfig of --cluster kubeconfig. Default: as for kubectl
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context, which must be named unless the cluster is on loopback
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl ClusterArgs {
    pub(super) fn choice(&self) -> Result<ClusterChoice> {
        Ok(match self.cluster {
            ClusterKind::Kubeconfig => {
                ClusterChoice::kubeconfig(self.kubeconfig.clone(), self.context.clone())
            }
            _ if self.kubeconfig.is_some() || self.context.is_some() => {
                bail!("--kubeconfig and --context need --cluster kubeconfig")
            }
            ClusterKind::Embedded => ClusterChoice::Embedded,
            ClusterKind::Local => ClusterChoice::Local,
        })
    }

    fn words(&self) -> Vec<String> {
        let mut words = Vec::new();
        if self.cluster != ClusterKind::Embedded {
            words.push(format!("--cluster={:?}", self.cluster).to_lowercase());
        }
        if let Some(file) = &self.kubeconfig {
            words.push(format!("--kubeconfig={}", file.display()));
        }
        if let Some(name) = &self.context {
            words.push(format!("--context={name}"));
        }
        words
    }
}

const REFERENCE: &str = "reference";

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ViaArg {
    /// Through nodelab's provider of that cloud, served over gRPC
    #[value(name = "externalgrpc")]
    ExternalGrpc,
    /// Through its own provider, which talks the cloud's wire protocol
    Native,
}

impl From<ViaArg> for Via {
    fn from(via: ViaArg) -> Self {
        match via {
            ViaArg::ExternalGrpc => Self::ExternalGrpc,
            ViaArg::Native => Self::Native,
        }
    }
}

#[derive(Clone, Debug, clap::Args)]
pub(super) struct CoreArgs {
    /// The autoscaler: reference (the default), cluster-autoscaler, karpenter, nodelab (the reference as a process) or a profile's file
    #[arg(long, value_name = "CORE")]
    core: Option<String>,
    /// The core's program. Default: the one that its profile names. In a sweep over cores, CORE=PATH for each
    #[arg(long, value_name = "PATH")]
    core_bin: Vec<PathBuf>,
    /// How the core reaches the cloud. Default: the first way in its profile
    #[arg(long, value_enum)]
    via: Option<ViaArg>,
    /// A flag for the core, such as --core-flag=--expander=most-pods. Repeatable
    #[arg(long, value_name = "FLAG", allow_hyphen_values = true)]
    core_flag: Vec<String>,
    /// A variable for a core that is a process. NAME alone passes on nodelab's own. Repeatable
    #[arg(long, value_name = "NAME[=VALUE]")]
    core_env: Vec<String>,
    /// On the wall clock, run with production's timers and the times in --core-flag, all divided by N
    #[arg(long, value_name = "N")]
    time_scale: Option<f64>,
}

impl CoreArgs {
    fn name(&self) -> &str {
        self.core.as_deref().unwrap_or(REFERENCE)
    }

    /// Returns whether `--core` is given, for a command that can run without a core. Fails if the core's other flags
    /// are given without it.
    pub(super) fn is_chosen(&self) -> Result<bool> {
        if self.core.is_none() && !self.words().is_empty() {
            bail!("--core-bin, --core-flag, --core-env, --via and --time-scale need --core");
        }
        Ok(self.core.is_some())
    }

    /// Returns these arguments for one of several cores, without what is meant for another core.
    pub(super) fn for_core(&self, core: &str) -> Self {
        let own_program = |given: &PathBuf| {
            Some(
                given
                    .to_str()?
                    .strip_prefix(core)?
                    .strip_prefix('=')?
                    .into(),
            )
        };
        let mut changed = self.clone();
        changed.core = Some(core.into());
        changed.core_bin = self.core_bin.iter().filter_map(own_program).collect();
        if core == REFERENCE {
            changed.via = None;
            changed.core_env = Vec::new();
        }
        changed
    }

    /// Fails unless each program is given for one of these cores.
    pub(super) fn check_programs(&self, cores: &[String]) -> Result<()> {
        let is_for = |given: &PathBuf, core: &String| {
            given.to_string_lossy().starts_with(&format!("{core}="))
        };
        match (self.core_bin.iter()).find(|given| !cores.iter().any(|core| is_for(given, core))) {
            Some(given) => bail!(
                "--core-bin {}: when cores are varied, write CORE=PATH, with one of {}",
                given.display(),
                cores.join(", ")
            ),
            None => Ok(()),
        }
    }

    pub(super) fn with_flags(&self, flags: Vec<String>) -> Self {
        let mut changed = self.clone();
        changed.core_flag.extend(flags);
        changed
    }

    pub(super) fn core(
        &self,
        cluster: &ClusterChoice,
    ) -> Result<(Arc<dyn Core>, Vec<KnownDeviation>)> {
        let flags = self.core_flag.iter();
        if self.name() == REFERENCE {
            if !self.core_bin.is_empty() || self.via.is_some() || !self.core_env.is_empty() {
                bail!(
                    "--core-bin, --core-env and --via need a --core other than reference, which runs inside nodelab"
                );
            }
            let mut core = flags.fold(Reference::default(), Reference::flag);
            if let Some(scale) = self.time_scale {
                core = core.time_scale(scale);
            }
            core.check()?;
            return Ok((Arc::new(core), Vec::new()));
        }
        let program = match (&self.core_bin[..], self.name()) {
            ([], "nodelab") => Some(std::env::current_exe()?),
            ([] | [_], _) => self.core_bin.first().cloned(),
            _ => bail!("--core-bin is given more than once for {}", self.name()),
        };
        let mut core = External::builder(Profile::find(self.name())?);
        core = flags.fold(core, ExternalBuilder::flag);
        for variable in &self.core_env {
            let (name, value) = name_and_value(variable)?;
            core = core.env(name, value);
        }
        if let Some(program) = program {
            core = core.program(program);
        }
        if let Some(via) = self.via {
            core = core.via(Via::from(via));
        }
        if let Some(scale) = self.time_scale {
            core = core.time_scale(scale);
        }
        let core = core.build()?;
        if core.needs_its_own_cluster() && !matches!(cluster, ClusterChoice::Kubeconfig { .. }) {
            bail!(
                "{} has no start command, so it needs --cluster kubeconfig",
                self.name()
            );
        }
        let known = core.known_deviations();
        Ok((Arc::new(core), known))
    }

    /// Takes this process off the network if the core listens on every interface. That must come
    /// before any thread is started.
    pub(super) fn confine(&self, cluster: &ClusterChoice, output: &Output) {
        if let Err(why) = self.try_to_confine(cluster) {
            output.note(format!("{}: {why}", loopback::NOT_CONFINED));
        }
    }

    fn try_to_confine(&self, cluster: &ClusterChoice) -> Result<()> {
        if self.name() == REFERENCE || !Profile::find(self.name())?.listens_everywhere() {
            return Ok(());
        }
        if matches!(cluster, ClusterChoice::Kubeconfig { .. }) {
            bail!("it has to reach an existing cluster");
        }
        crate::confinement::enter()
    }

    fn words(&self) -> Vec<String> {
        let words = [
            (self.name() != REFERENCE).then(|| format!("--core={}", self.name())),
            (self.core_bin.first()).map(|path| format!("--core-bin={}", path.display())),
            self.via.map(|via| format!("--via={}", Via::from(via))),
            self.time_scale.map(|scale| format!("--time-scale={scale}")),
        ];
        let flags = shown_flags(&self.core_flag).into_iter();
        let flags = flags.map(|flag| format!("--core-flag={flag}"));
        // By name alone, so that whoever repeats the run supplies the value.
        let names = self.core_env.iter().filter_map(|it| it.split('=').next());
        let env = names.map(|name| format!("--core-env={name}"));
        let words = words.into_iter().flatten();
        words.chain(flags).chain(env).collect()
    }
}

fn name_and_value(variable: &str) -> Result<(&str, String)> {
    if let Some((name, value)) = variable.split_once('=') {
        return Ok((name, value.to_owned()));
    }
    // The error of a value that is not text would quote it.
    let value = std::env::var(variable).map_err(|_| {
        anyhow!("--core-env {variable}: nodelab has no such variable, or its value is not UTF-8")
    })?;
    Ok((variable, value))
}

pub(super) fn first_cloud_of(scenario: &Scenario) -> Option<Cloud> {
    Cloud::ALL
        .iter()
        .copied()
        .find(|cloud| scenario.runs_on(*cloud))
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ClockArg {
    /// Time jumps whenever everyone waits, and timers are production's
    Virtual,
    /// Real time, with short timers
    Wall,
}

impl From<ClockArg> for Clock {
    fn from(clock: ClockArg) -> Self {
        match clock {
            ClockArg::Virtual => Self::Virtual,
            ClockArg::Wall => Self::Wall,
        }
    }
}

#[derive(Clone, Debug, clap::Args)]
pub(super) struct SuiteArgs {
    #[command(flatten)]
    pub(super) core: CoreArgs,
    /// aws, azure, gce, clusterapi or all. Default: aws, or the first that a scenario file allows
    #[arg(long)]
    pub(super) cloud: Option<Clouds>,
    #[command(flatten)]
    pub(super) cluster: ClusterArgs,
    /// Default: virtual for the reference core or a Go program in the embedded cluster, else wall
    #[arg(long, value_enum)]
    clock: Option<ClockArg>,
    /// Seeds the mock and the core. Default: 0, or a scenario file's own
    #[arg(long)]
    pub(super) seed: Option<u64>,
    /// How many runs go at once. Default: what suits the machine
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Write report.json, junit.xml, index.html and, except for chaos, ledgers, observations and logs to this folder
    #[arg(long, value_name = "DIR")]
    pub(super) report: Option<PathBuf>,
}

impl SuiteArgs {
    /// Whether virtual time has been asked for.
    pub(super) fn wants_virtual_time(&self) -> bool {
        matches!(self.clock, Some(ClockArg::Virtual))
    }

    /// The suite, on the first cloud that allows the scenario unless one was chosen.
    pub(super) fn suite_for(&self, scenario: &Scenario, output: &Output) -> Result<Suite> {
        let suite = self.suite(output)?;
        Ok(match self.cloud {
            Some(_) => suite,
            None => suite.clouds(first_cloud_of(scenario)),
        })
    }

    /// A suite of the built-in scenarios that stops cleanly at a signal. It writes nothing yet.
    pub(super) fn suite(&self, output: &Output) -> Result<Suite> {
        let cluster = self.cluster.choice()?;
        let (core, known) = self.core.core(&cluster)?;
        self.core.confine(&cluster, output);
        if matches!(cluster, ClusterChoice::Kubeconfig { .. }) {
            // One refusal now, not one for each scenario.
            super::block_on(async { Ok(cluster.open().await.map(drop)?) })?;
        }
        let mut suite = Suite::for_shared(core)
            .known_deviations(known)
            .cluster(cluster)
            .interrupt_on(interrupt_token(output)?);
        if let Some(clouds) = &self.cloud {
            suite = suite.clouds(clouds.0.iter().copied());
        }
        if let Some(clock) = self.clock {
            suite = suite.clock(clock.into());
            suite.check_clock()?;
        }
        if let Some(seed) = self.seed {
            suite = suite.seed(seed);
        }
        if let Some(jobs) = self.jobs {
            suite = suite.jobs(jobs);
        }
        if let Some(folder) = &self.report {
            suite = suite.keep_evidence_in(folder);
        }
        Ok(suite)
    }

    /// A shell command that does `what` again, with this core and cluster, on one cloud and seed.
    pub(super) fn command(&self, what: &[String], cloud: &str, seed: u64) -> String {
        let words = ["nodelab".to_owned()]
            .into_iter()
            .chain(what.iter().cloned())
            .chain([
                "--cloud".into(),
                cloud.into(),
                "--seed".into(),
                seed.to_string(),
            ])
            .chain(self.core.words())
            .chain(self.cluster.words())
            .chain(
                self.clock
                    .map(|clock| format!("--clock={}", Clock::from(clock).as_str())),
            );
        let quote =
            |text: &str| shlex::try_quote(text).map_or_else(|_| format!("{text:?}"), Into::into);
        let quote_value = |word: String| match word.split_once('=') {
            Some((flag, value)) if word.starts_with("--") => format!("{flag}={}", quote(value)),
            _ => quote(&word),
        };
        words.map(quote_value).collect::<Vec<_>>().join(" ")
    }
}
