//! A core in another process, run as its profile says.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
    time::Duration,
};

use anyhow::{Context, anyhow, ensure};
use async_trait::async_trait;
use nodelab_conformance::{
    Clock, Cloud, Core, CoreContext, CoreError, Feature, KnownDeviation, Plan, PlanRequest,
    Scenario, Skip,
    stepped::{SteppedClock, Trouble},
};
use nodelab_input::{Error, Problem};
use nodelab_mock_cloud::ledger::Event;

use super::{
    env::UserEnv,
    flags::UserFlags,
    launch::Launch,
    log::Log,
    loopback,
    port::Port,
    process::Process,
    profile::{Profile, Template, Via},
    program::{find, find_given, names_go_program},
    recipe::Recipe,
};

/// How long a start or stop command may take.
const COMMAND_PATIENCE: Duration = Duration::from_secs(300);

/// An autoscaler that is a program of its own.
#[derive(Debug)]
pub struct External {
    profile: Profile,
    name: String,
    via: Via,
    flags: UserFlags,
    env: UserEnv,
    mode: Mode,
    port: Port,
    /// Whether its command names a Go program.
    seems_go: OnceLock<bool>,
    /// The problem that an earlier attempt on virtual time ran into.
    trouble: OnceLock<Trouble>,
}

#[derive(Debug)]
enum Mode {
    /// nodelab runs this program.
    Run(PathBuf),
    /// nodelab runs these to start and stop it.
    Command { start: PathBuf, stop: PathBuf },
    /// The core is running already.
    Running,
}

/// Builds an [`External`] core from a [`Profile`] and the choices that the profile leaves open.
#[derive(Debug)]
#[must_use]
pub struct ExternalBuilder {
    profile: Profile,
    program: Option<PathBuf>,
    via: Option<Via>,
    flags: UserFlags,
    env: UserEnv,
}

impl ExternalBuilder {
    /// Sets the program to run, in place of the one that the profile names.
    pub fn program(mut self, program: impl Into<PathBuf>) -> Self {
        self.program = Some(program.into());
        self
    }

    /// Chooses how the core reaches the cloud. Default: as in the profile's first wiring.
    pub fn via(mut self, via: Via) -> Self {
        self.via = Some(via);
        self
    }

    /// Adds a flag, which replaces any flag of that name in the profile. A flag that sets a timer sets it for the
    /// scenarios too.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Gives the core an environment variable, which replaces any of that name in the profile. No report shows the
    /// value.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.0.insert(name.into(), value.into());
        self
    }

    /// On the wall clock, runs with the production timers and the times in flags, all divided by
    /// `scale`.
    pub fn time_scale(mut self, scale: f64) -> Self {
        self.flags.time_scale = Some(scale);
        self
    }

    /// Finds the programs and checks the flags. It starts nothing.
    pub fn build(self) -> Result<External, Error> {
        let profile = &self.profile;
        let refuse = |cause: &dyn std::fmt::Display| Error::in_file(profile.name(), cause);
        let first = profile.last(|file| Some(file.wiring.first()?.via));
        let via = self.via.or(first).unwrap_or(Via::ExternalGrpc);
        if !Cloud::ALL.iter().any(|cloud| profile.reaches(via, *cloud)) {
            let cause = format!("there is no wiring with `via: {via}`");
            return Err(profile.error(&Problem::at("wiring", cause)));
        }
        for cloud in Cloud::ALL {
            for clock in [Clock::Virtual, Clock::Wall] {
                let recipe = Recipe::new(profile, &self.flags, via, *cloud, clock);
                let checked = recipe.check().and_then(|()| self.env.check(&recipe));
                checked.map_err(|problem| refuse(&problem))?;
            }
        }
        let named = |words: &[Template]| {
            let name = words
                .first()
                .ok_or("the profile needs a command or attach")?;
            find(Path::new(name.as_str()), &profile.folder)
        };
        let mode = match (profile.attach(), &self.program) {
            (None, Some(program)) => find_given(program).map(Mode::Run),
            (None, None) => named(profile.command())
                .map(Mode::Run)
                .map_err(|cause| format!("{cause}; name the program with --core-bin")),
            (Some(_), Some(_)) => Err("an attach profile runs no program of the core".into()),
            (Some(attach), None) if attach.start.is_empty() => match self.env.0.is_empty() {
                true => Ok(Mode::Running),
                false => Err("it has no start command to give a variable to".into()),
            },
            (Some(attach), None) => named(&attach.start).and_then(|start| {
                let stop = named(&attach.stop)?;
                Ok(Mode::Command { start, stop })
            }),
        };
        Ok(External {
            mode: mode.map_err(|cause| refuse(&cause))?,
            port: Port::of(profile, via)?,
            name: format!("{} via {via}", profile.name()),
            profile: self.profile,
            via,
            flags: self.flags,
            env: self.env,
            seems_go: OnceLock::new(),
            trouble: OnceLock::new(),
        })
    }
}

impl External {
    /// Begins to set up the core of a profile.
    pub fn builder(profile: Profile) -> ExternalBuilder {
        ExternalBuilder {
            profile,
            program: None,
            via: None,
            flags: UserFlags::default(),
            env: UserEnv::default(),
        }
    }

    /// Returns whether the core is running already, and so can be tested only in the cluster that it watches.
    pub fn needs_its_own_cluster(&self) -> bool {
        matches!(self.mode, Mode::Running)
    }

    /// Returns the known deviations that the profile lists for this way of reaching the cloud. Pass them to
    /// [`Suite::known_deviations`](nodelab_conformance::Suite::known_deviations).
    pub fn known_deviations(&self) -> Vec<KnownDeviation> {
        let listed = (self.profile.files().iter()).flat_map(|file| &file.known_deviations);
        listed
            .filter(|listed| listed.via.is_none_or(|via| via == self.via))
            .map(|listed| {
                let reason = format!("{} (seen in {})", listed.reason.trim(), listed.version);
                let mut known = KnownDeviation::new(&listed.scenario, reason);
                known.cloud = listed.cloud;
                known.clock = listed.clock.map(Clock::from);
                known.rule = listed.rule.clone();
                known.is_intermittent = listed.intermittent;
                known
            })
            .collect()
    }

    fn recipe(&self, cloud: Cloud, clock: Clock) -> Recipe<'_> {
        Recipe::new(&self.profile, &self.flags, self.via, cloud, clock)
    }

    fn recipe_of(&self, context: &CoreContext) -> Recipe<'_> {
        self.recipe(context.mock().cloud(), context.clock())
            .with_flags_of(context.settings())
    }

    /// Returns why the core cannot run on virtual time, if a reason is known.
    fn why_wall_clock(&self, request: &PlanRequest<'_>) -> Option<String> {
        let Mode::Run(program) = &self.mode else {
            return Some("nodelab does not run the core's process".into());
        };
        let recipe = self.recipe(request.cloud, Clock::Virtual);
        let seems_go = || {
            let words = self.profile.command().iter().skip(1);
            let words = words
                .chain(recipe.env().into_values())
                .map(Template::as_str);
            let program = program.to_string_lossy();
            let mut texts = [&*program]
                .into_iter()
                .chain(words)
                .chain(self.env.values());
            texts.any(|text| names_go_program(text, &self.profile.folder))
        };
        if !request.is_clock_chosen && !*self.seems_go.get_or_init(seems_go) {
            let name = program.file_name().unwrap_or_default().display();
            return Some(format!("{name} is not a Go program, and names none"));
        }
        let mut names = recipe.env().into_keys().chain(self.env.0.keys());
        let is_odd =
            |name: &&String| name.contains(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        if let Some(name) = names.find(is_odd) {
            return Some(format!("a shell would not pass on the variable {name}"));
        }
        let trouble = SteppedClock::check().err().or(self.trouble.get().cloned());
        trouble.map(|trouble| trouble.to_string())
    }

    /// Returns whether an attached core uses credentials of its own. It has the run's kubeconfig only if its start
    /// command is given that.
    fn has_own_credentials(&self, recipe: &Recipe) -> bool {
        self.profile.attach().is_some_and(|attach| {
            let in_words = attach.start.iter().any(|word| word.mentions("kubeconfig"));
            attach.start.is_empty() || !(in_words || recipe.mentions("kubeconfig"))
        })
    }

    /// Fails if the core cannot be set up as the scenario needs.
    fn accept(&self, scenario: &Scenario, recipe: &Recipe) -> Result<(), Skip> {
        let features = scenario.features();
        if let Some(feature) = features.iter().find(|feature| recipe.lacks(**feature)) {
            return Err(Skip::new(format!(
                "the core lacks {feature} via {}",
                self.via
            )));
        }
        if recipe.takes_only_zonal_groups() && scenario.has_group_of_several_zones() {
            return Err(Skip::new(
                "it has a group in several zones, which the core does not take",
            ));
        }
        if recipe.mentions("groups") && scenario.changes_bounds() {
            return Err(Skip::new(
                "it changes a group's bounds, and the core is told them only at its start",
            ));
        }
        if self.profile.attach().is_none() {
            return Ok(());
        }
        let usual = recipe.timers();
        let mut wanted = scenario.timers(recipe.timers_for(scenario.name()));
        wanted.boot = usual.boot;
        // A core that declares NodePools is taken to be following them already.
        let mut settings = scenario.settings().clone();
        settings.node_pools = false;
        let needs_control = wanted != usual
            || settings != Default::default()
            || features.contains(&Feature::Restart);
        if self.needs_its_own_cluster() && needs_control {
            return Err(Skip::new(
                "it sets up or restarts the core, and the profile has no start command",
            ));
        }
        if scenario.settings().replica_count() > 1 {
            return Err(Skip::new(
                "replicas that share one address cannot be told apart",
            ));
        }
        Ok(())
    }

    /// Starts the core. Returns its process, or that of its start command, if nodelab ran one.
    async fn start(
        &self,
        context: &CoreContext,
        launch: &mut Launch,
    ) -> anyhow::Result<Option<Process>> {
        let recipe = self.recipe_of(context);
        let attach = self.profile.attach();
        launch.serve(context, self.via, &self.port).await?;
        launch.write_files(&recipe)?;
        let args = recipe.args(&launch.values);
        match (&self.mode, attach) {
            (Mode::Run(program), _) => {
                let mut command = launch.isolated(program, self.profile.command(), &recipe)?;
                command.args(args);
                let process = self.spawn(command, launch, context);
                Ok(Some(
                    process.with_context(|| program.display().to_string())?,
                ))
            }
            (Mode::Command { start, .. }, Some(attach)) => {
                let mut command = (launch.as_user(context, start, &attach.start, &recipe)).await?;
                command.args(args);
                // Whatever it leaves running in its process group lives as long as the replica.
                let process = self.complete(command, launch, context).await;
                Ok(Some(process.context("the start command")?))
            }
            _ => Ok(None),
        }
    }

    /// Turns a process's error into the run's. A core that spins is at fault. A core that cannot be held on virtual
    /// time runs on the wall clock from now on.
    fn learn_from(&self, error: anyhow::Error) -> CoreError {
        match error.downcast::<Trouble>() {
            Ok(spins @ Trouble::Spins(_)) => CoreError::cannot_judge(format!(
                "{spins}, so virtual time cannot pass; try --clock wall"
            )),
            Ok(trouble) => CoreError::cannot_start(self.trouble.get_or_init(|| trouble)),
            Err(other) => CoreError::crashed(other),
        }
    }

    fn spawn(
        &self,
        mut command: Command,
        launch: &Launch,
        context: &CoreContext,
    ) -> std::io::Result<Process> {
        command.envs(&self.env.0);
        let log = Log::of(context, self.env.values().chain(context.secrets()));
        Process::start(command, launch.scratch(), log, context.stepped_clock())
    }

    async fn complete(
        &self,
        command: Command,
        launch: &Launch,
        context: &CoreContext,
    ) -> anyhow::Result<Process> {
        let mut process = self.spawn(command, launch, context)?;
        let status = tokio::time::timeout(COMMAND_PATIENCE, process.exit())
            .await
            .map_err(|_| anyhow!("it did not end in {} s", COMMAND_PATIENCE.as_secs()))??;
        ensure!(status.success(), "it ended with {status}");
        Ok(process)
    }
}

#[async_trait]
impl Core for External {
    fn name(&self) -> &str {
        &self.name
    }

    async fn run(&self, context: CoreContext) -> Result<(), CoreError> {
        if !self.needs_its_own_cluster() {
            let recipe = self.recipe_of(&context);
            recipe.apply_priorities(&context).await?;
        }
        let mut launch = Launch::new(&context, &self.profile.folder).await?;
        let started = self.start(&context, &mut launch).await;
        let mut process = started.map_err(CoreError::cannot_start)?;
        let (Some(process), Mode::Run(_)) = (&mut process, &self.mode) else {
            return std::future::pending().await;
        };
        let ending = match process.exit().await {
            Ok(status) => format!("it ended with {status}"),
            Err(error) => return Err(self.learn_from(error)),
        };
        let has_worked = (context.mock().ledger().iter())
            .any(|entry| matches!(entry.event, Event::Request { .. }));
        Err(match has_worked {
            true => CoreError::crashed(ending),
            false => CoreError::cannot_start(format!("{ending} before it called the cloud")),
        })
    }

    async fn stop(&self, context: &CoreContext) -> Result<(), CoreError> {
        let (Mode::Command { stop, .. }, Some(attach)) = (&self.mode, self.profile.attach()) else {
            return Ok(());
        };
        let launch = Launch::new(context, &self.profile.folder).await?;
        let recipe = self.recipe_of(context);
        let command = launch.as_user(context, stop, &attach.stop, &recipe).await;
        let command = command.map_err(CoreError::cannot_start)?;
        let stopped = self.complete(command, &launch, context).await;
        (stopped.context("the stop command").map(drop)).map_err(CoreError::cannot_start)
    }

    fn supports(&self, feature: Feature) -> bool {
        let declared = self.profile.last(|file| file.features.as_ref());
        declared.is_some_and(|features| features.contains(&feature))
    }

    fn has_groups(&self) -> bool {
        self.profile.last(|file| file.groups).unwrap_or(true)
    }

    fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Skip> {
        let profile = &self.profile;
        if !profile.reaches(self.via, request.cloud) {
            return Err(Skip::cloud(request.cloud));
        }
        let obstacle = self.why_wall_clock(request);
        let request = &match obstacle {
            Some(_) => request.on_wall_clock(),
            None => *request,
        };
        let recipe = self
            .recipe(request.cloud, request.clock)
            .for_request(request);
        let mut plan = recipe.plan(request).map_err(Skip::new)?;
        plan.why_wall_clock = obstacle;
        if let Some(scenario) = request.scenario {
            self.accept(scenario, &recipe)?;
            plan.timers = recipe.timers_for(scenario.name());
        }
        if !self.needs_its_own_cluster() {
            plan.definitions = profile.definitions();
            plan.objects = profile.objects();
        }
        plan.ready = (profile.last(|file| file.ready.clone())).unwrap_or_default();
        plan.fixed_timers = (profile.last(|file| file.fixed_timers.clone())).unwrap_or_default();
        if profile.listens_everywhere() && !loopback::is_all_there_is() {
            plan.notes.push(loopback::NOT_CONFINED.into());
        }
        plan.is_process = true;
        plan.runs_alone = profile.attach().is_some();
        plan.has_own_credentials = self.has_own_credentials(&recipe);
        let features = Feature::ALL.iter().copied();
        plan.features = features.filter(|it| self.supports(*it)).collect();
        plan.has_groups = self.has_groups();
        plan.slack = recipe.slack();
        plan.surge = profile.last(|file| file.surge).unwrap_or(0);
        plan.swap_surge = profile.last(|file| file.swap_surge).unwrap_or(0);
        if let Some(lease) = profile.last(|file| file.lease.clone()) {
            plan.lease = (lease.namespace, lease.name);
        }
        Ok(plan)
    }
}
