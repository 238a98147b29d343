//! Combines a profile and a user's flags into the timers, arguments and objects for one cloud and clock.

use std::{borrow::Cow, collections::BTreeMap, time::Duration};

use nodelab_conformance::{
    Clock, Cloud, CoreContext, CoreError, CoreSettings, Feature, Plan, PlanRequest,
};
use nodelab_input::{Problem, Timers, format_duration};
use serde_json::json;

use super::{
    flags::{self, UserFlags, same_flag},
    meaning::Meaning,
    profile::{Profile, Template, Timer, Values, Via, Wiring},
    upstream,
};

const SLACK: Duration = Duration::from_secs(8);

pub(super) struct Recipe<'a> {
    profile: &'a Profile,
    user: Cow<'a, UserFlags>,
    /// Whether `user` includes a scenario's flags, which come from a real autoscaler.
    has_real_flags: bool,
    /// The report's notes about flags that the core is not given.
    notes: Vec<String>,
    clock: Clock,
    /// The parts of the profile that apply; a later one wins.
    layers: Vec<Wiring>,
}

impl<'a> Recipe<'a> {
    pub(super) fn new(
        profile: &'a Profile,
        user: &'a UserFlags,
        via: Via,
        cloud: Cloud,
        clock: Clock,
    ) -> Self {
        let layers = profile.files().iter().flat_map(|file| {
            let wiring = file.wiring.iter().filter(|entry| {
                entry.serves(via, cloud) && entry.clock.is_none_or(|only| clock == only.into())
            });
            [file.common(via)].into_iter().chain(wiring.cloned())
        });
        let mut user = Cow::Borrowed(user);
        let notes = upstream::pass_over_idle(profile, &mut user);
        Self {
            profile,
            user,
            has_real_flags: false,
            notes,
            clock,
            layers: layers.collect(),
        }
    }

    /// Adds a scenario's flags, beneath the user's.
    pub(super) fn with_flags_of(mut self, settings: &CoreSettings) -> Self {
        let profile = self.profile;
        if settings.flags.is_empty() || self.mentions("core.flags") {
            return self;
        }
        if !profile.takes_upstream_flags() {
            self.notes.push("the scenario's `core.flags` are Cluster Autoscaler's, and this core is not given them".into());
            return self;
        }
        let own = self.user.clone();
        self.user = Cow::Owned(own.over(&settings.flags));
        self.has_real_flags = true;
        let notes = upstream::pass_over_unusable(profile, &own, &mut self.user);
        self.notes.extend(notes);
        self
    }

    /// Adds the flags of the request's scenario, if it has one.
    pub(super) fn for_request(self, request: &PlanRequest<'_>) -> Self {
        match request.scenario {
            Some(scenario) => self.with_flags_of(scenario.settings()),
            None => self,
        }
    }

    fn timer_flags(&self) -> BTreeMap<&'a str, Timer> {
        let flags = (self.profile.files().iter()).flat_map(|file| &file.timer_flags);
        flags.map(|(flag, timer)| (&**flag, *timer)).collect()
    }

    /// Refuses flags that would take the core elsewhere, or that leave a timer or a limit unknown.
    pub(super) fn check(&self) -> Result<(), Problem> {
        self.user.check()?;
        self.meaning().settings(&CoreSettings::default())?;
        self.meaning().removes_empty_nodes()?;
        let reserved = self
            .profile
            .reserved_flags()
            .filter(|flag| self.user.get(flag).is_some());
        match Vec::from_iter(reserved)[..] {
            [] => {}
            [flag] => {
                return Err(Problem::new(format!(
                    "{flag} is set by nodelab, to keep the core on the mock; leave it out"
                )));
            }
            ref flags => {
                return Err(Problem::new(format!(
                    "each of {} is set by nodelab, to keep the core on the mock; leave them out",
                    flags.join(", ")
                )));
            }
        }
        for (flag, timer) in self.timer_flags() {
            let is_usable = |word| {
                flags::time(word).is_some_and(|(_, t)| timer == Timer::Unneeded || !t.is_zero())
            };
            if !self.user.get(flag).is_none_or(is_usable) {
                return Err(Problem::new(format!(
                    "{flag} needs a time above zero, such as 90s"
                )));
            }
        }
        Ok(())
    }

    /// The default plan, with the timers, settings and waits that the flags come to.
    pub(super) fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Problem> {
        let mut plan = Plan::new(request);
        let meaning = self.meaning();
        plan.timers = self.timers();
        let in_production = Recipe {
            clock: Clock::Virtual,
            layers: self.layers.clone(),
            user: self.user.clone(),
            notes: Vec::new(),
            ..*self
        };
        plan.production_timers = in_production.with_flags(self.production_timers());
        plan.settings = meaning.settings(&plan.settings)?;
        plan.removes_empty_nodes = meaning.removes_empty_nodes()?;
        plan.least_unneeded = self.times_of(Timer::Unneeded).min();
        plan.longest_wait = self.longest_wait();
        plan.flags = self.user.shown();
        plan.notes.clone_from(&self.notes);
        plan.version = (self.profile.is_reference()).then(|| env!("CARGO_PKG_VERSION").into());
        plan.version_after = self.profile.last(|file| file.version_after.clone());
        Ok(plan)
    }

    pub(super) fn meaning(&self) -> Meaning<'_> {
        Meaning {
            profile: self.profile,
            user: &self.user,
            args: self.layers.iter().flat_map(|layer| &layer.args).collect(),
        }
    }

    /// The profile's arguments, variables and files.
    pub(super) fn templates(&self) -> impl Iterator<Item = &Template> {
        let layers = self.layers.iter();
        layers.flat_map(|it| {
            it.args
                .iter()
                .chain(it.env.values())
                .chain(it.files.values())
        })
    }

    /// Returns whether any argument, variable or file of the profile has this placeholder.
    pub(super) fn mentions(&self, name: &str) -> bool {
        self.templates().any(|it| it.mentions(name))
    }

    fn short_timers(&self) -> Timers {
        let mut timers = Clock::Wall.default_timers();
        for layer in self.layers.iter() {
            layer.timers.apply(&mut timers);
        }
        timers
    }

    fn production_timers(&self) -> Timers {
        let mut timers = Timers::default();
        for file in self.profile.files().iter() {
            file.production_timers.apply(&mut timers);
        }
        timers
    }

    /// Whether the profile gives only a short time for a timer, and has no way to pass another on.
    /// The core then has that time on every clock.
    fn is_fixed(&self, timer: Timer) -> bool {
        let mut texts = self.templates().chain(self.profile.command());
        self.layers.iter().any(|layer| layer.timers.has(timer))
            && !(self.profile.files().iter()).any(|file| file.production_timers.has(timer))
            && !self.timer_flags().values().any(|it| *it == timer)
            && !texts.any(|text| text.carries(timer))
    }

    /// The timers where the user sets no flag.
    fn default_timers(&self) -> Timers {
        let mut timers = self.production_timers();
        let short = self.short_timers();
        if let Some(shrink) = self.user.shrink(self.clock) {
            timers.boot = flags::times(timers.boot, shrink);
            for timer in Timer::ALL {
                *timer.place(&mut timers) = flags::times(timer.of(timers), shrink);
            }
            return timers;
        }
        if self.clock == Clock::Wall {
            return short;
        }
        for timer in Timer::ALL.into_iter().filter(|it| self.is_fixed(*it)) {
            *timer.place(&mut timers) = timer.of(short);
        }
        if self.is_fixed(Timer::Provision) {
            timers.boot = short.boot;
        }
        timers
    }

    fn timer_flag(&self, flag: &str, timer: Timer) -> Duration {
        match self.user.get(flag).and_then(flags::time) {
            Some((_, given)) => flags::times(given, self.user.shrink(self.clock).unwrap_or(1.0)),
            None => timer.of(self.default_timers()),
        }
    }

    /// What each of the flags that set a timer comes to.
    fn times_of(&self, timer: Timer) -> impl Iterator<Item = Duration> {
        let flags = self
            .timer_flags()
            .into_iter()
            .filter(move |(_, t)| *t == timer);
        flags.map(move |(flag, _)| self.timer_flag(flag, timer))
    }

    pub(super) fn timers(&self) -> Timers {
        self.with_flags(self.default_timers())
    }

    /// A timer that several flags set is the longest of them.
    fn with_flags(&self, mut timers: Timers) -> Timers {
        for timer in Timer::ALL {
            *timer.place(&mut timers) = self.times_of(timer).max().unwrap_or(timer.of(timers));
        }
        timers
    }

    /// Returns the timers for a scenario. The profile's `scenarioTimers` can only lengthen a timer.
    pub(super) fn timers_for(&self, scenario: &str) -> Timers {
        let usual = self.timers();
        let mut timers = usual;
        let own = self.profile.last(|file| file.scenario_timers.get(scenario));
        if let Some(own) = own
            && self.clock == Clock::Wall
        {
            own.apply(&mut timers);
            timers.boot = timers.boot.max(usual.boot);
            for timer in Timer::ALL {
                *timer.place(&mut timers) = timer.of(timers).max(timer.of(usual));
            }
        }
        timers
    }

    /// Production's scans are long enough for start-up and fixed waits, so on virtual time only an
    /// entry for that clock gives slack.
    pub(super) fn slack(&self) -> Duration {
        let is_short = self.clock == Clock::Wall || self.is_fixed(Timer::Scan);
        let mut layers = (self.layers.iter().rev()).filter(|it| is_short || it.clock.is_some());
        match layers.find_map(|layer| layer.slack) {
            Some(slack) => slack.resolve(&self.timers()),
            None if is_short => SLACK,
            None => Duration::ZERO,
        }
    }

    /// The longest time that the user gives to a flag which can hold the core up.
    fn longest_wait(&self) -> Duration {
        let waits = (self.profile.files().iter()).flat_map(|file| &file.wait_flags);
        let words = waits.filter_map(|flag| Some(self.shrunk(self.user.get(flag)?)));
        let times = words.filter_map(|word| Some(flags::time(&word)?.1));
        times.max().unwrap_or_default()
    }

    pub(super) fn takes_only_zonal_groups(&self) -> bool {
        self.layers.iter().any(|layer| layer.only_zonal_groups)
    }

    pub(super) fn lacks(&self, feature: Feature) -> bool {
        self.layers.iter().any(|l| l.lacks.contains(&feature))
    }

    /// The timers' flags, the profile's arguments, then the user's.
    pub(super) fn args(&self, values: &Values) -> Vec<String> {
        let usual = self.timers();
        let timer_flags = self.timer_flags();
        // A scenario may change a timer, and the flags behind it keep their proportions.
        let timer_arg = |(flag, timer): (&&str, &Timer)| {
            let usual = timer.of(usual);
            let wanted = timer.of(values.timers);
            let own = self.timer_flag(flag, *timer);
            let time = match own == usual {
                true => wanted,
                false => flags::times(wanted, own.div_duration_f64(usual)),
            };
            format!("{flag}={}", format_duration(time))
        };
        let mut args: Vec<_> = timer_flags.iter().map(timer_arg).collect();
        let mut add = |more: Vec<String>| {
            args.retain(|arg| !more.iter().any(|other| same_flag(arg, other)));
            args.extend(more);
        };
        let values = self.with_derived_flags_at_rest(values);
        for layer in &self.layers {
            add(layer.args.iter().flat_map(|a| a.render(&values)).collect());
        }
        let is_other = |word: &&String| !timer_flags.keys().any(|flag| same_flag(flag, word));
        let words = self.meaning().words();
        let others = words.iter().filter(is_other);
        let (added, replacing): (Vec<_>, Vec<_>) = others
            .map(|word| self.shrunk(word))
            .partition(|word| same_flag(upstream::IGNORE_LABEL, word));
        add(replacing);
        if self.user.get(upstream::BALANCE_BY_LABEL).is_some() {
            args.retain(|arg| !same_flag(upstream::IGNORE_LABEL, arg));
        }
        args.extend(added);
        args
    }

    /// In the suite, the flags that a profile derives from a timer follow it. They do not when a
    /// sweep moves that timer, or a real autoscaler's flag sets it.
    fn with_derived_flags_at_rest(&self, values: &Values) -> Values {
        let at_rest = if self.has_real_flags {
            self.default_timers()
        } else {
            values.units
        };
        let mut values = values.clone();
        for timer in self.timer_flags().into_values() {
            *timer.place(&mut values.timers) = timer.of(at_rest);
        }
        values
    }

    fn shrunk(&self, word: &str) -> String {
        let mut unscaled = (self.profile.files().iter()).flat_map(|file| &file.unscaled_flags);
        match (flags::time(word), self.user.shrink(self.clock)) {
            // A bare 0 reads as a time, and may be a count.
            (Some((flag, time)), Some(shrink))
                if !time.is_zero() && !unscaled.any(|kept| same_flag(kept, flag)) =>
            {
                format!("{flag}={}", format_duration(flags::times(time, shrink)))
            }
            _ => word.to_owned(),
        }
    }

    pub(super) fn env(&self) -> BTreeMap<&String, &Template> {
        self.layers.iter().flat_map(|layer| &layer.env).collect()
    }

    pub(super) fn files(&self) -> BTreeMap<&String, &Template> {
        self.layers.iter().flat_map(|layer| &layer.files).collect()
    }

    /// Puts the scenario's priorities into the cluster.
    pub(super) async fn apply_priorities(&self, context: &CoreContext) -> Result<(), CoreError> {
        let priorities = &context.settings().priorities;
        if !priorities.is_empty() && self.profile.last(|f| f.priority_config_map) == Some(true) {
            context.apply(priority_config_map(priorities)).await?;
        }
        Ok(())
    }
}

/// The priority expander's ConfigMap. Group ids end in the group's name on every cloud.
fn priority_config_map(groups: &[String]) -> serde_json::Value {
    let line = |(rank, name): (usize, &String)| {
        format!(
            "{}: [{}]\n",
            10 * (groups.len() - rank),
            json!(format!("(^|/){}$", regex::escape(name)))
        )
    };
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": "kube-system", "name": "cluster-autoscaler-priority-expander"},
        "data": {"priorities": groups.iter().enumerate().map(line).collect::<String>()},
    })
}

#[cfg(test)]
mod tests {
    use nodelab_autoscaler::Settings;

    use super::*;
    use crate::cores::profile::SHARED_FLAGS;

    /// It is on the wall clock if there is a scale.
    fn with<T>(words: &[&str], scale: Option<f64>, ask: impl Fn(&Recipe) -> T) -> T {
        let profile = Profile::find(SHARED_FLAGS).unwrap();
        let mut user = UserFlags::default();
        for word in words.iter() {
            user.push((*word).into());
        }
        user.time_scale = scale;
        let clock = scale.map_or(Clock::Virtual, |_| Clock::Wall);
        ask(&Recipe::new(
            &profile,
            &user,
            Via::Native,
            Cloud::Aws,
            clock,
        ))
    }

    fn settings(recipe: &Recipe, timers: Timers) -> Settings {
        let values = Values::new(timers, &CoreSettings::default());
        Settings::from_flags(recipe.args(&values)).unwrap()
    }

    const PRODUCTION: &[&str] = &[
        "--max-node-provision-time",
        "30m",
        "--scale-down-unneeded-time=2m",
        "--scale-down-unready-time=1h",
        "--leader-elect-lease-duration=20s",
        "--max-nodes-total=0",
    ];

    #[test]
    fn production_timers_give_the_defaults() {
        let made = with(&["--leader-elect"], None, |recipe| {
            settings(recipe, recipe.timers())
        });
        assert_eq!(made, Settings::default());
    }

    #[test]
    fn a_time_scale_shrinks_every_time_in_proportion() {
        with(PRODUCTION, Some(60.0), |recipe| {
            let plan = recipe
                .plan(&PlanRequest::new(Cloud::Aws, Clock::Wall))
                .unwrap();
            let real = plan.production_timers;
            let short = plan.timers;
            let seconds = |t: Timers| [t.boot, t.provision, t.unneeded].map(|t| t.as_secs());
            // The delay after adding keeps its 10 minutes.
            assert_eq!(seconds(real), [60, 1800, 600]);
            assert_eq!(seconds(short), [1, 30, 10]);
            let made = settings(recipe, short);
            let times = [
                made.scan_interval,
                made.new_nodes.provision_time,
                made.shrinking.unneeded_time,
                made.shrinking.delay_after_add,
                made.shrinking.unready_time,
                made.leader.lease_duration,
            ];
            assert_eq!(
                times.map(format_duration),
                ["167ms", "30s", "2s", "10s", "1m", "20s"]
            );
        });
    }

    #[test]
    fn a_scenarios_timer_wins_over_a_flag() {
        with(PRODUCTION, None, |recipe| {
            let mut timers = recipe.timers();
            timers.unneeded /= 2;
            let made = settings(recipe, timers);
            assert_eq!(made.shrinking.unneeded_time.as_secs(), 60);
            assert_eq!(made.shrinking.delay_after_add.as_secs(), 300);
        });
    }

    #[test]
    fn a_sweep_or_a_real_flag_moves_no_flag_that_is_derived_from_its_timer() {
        let mut swept = Timers::default().counting_in(Some(&Timers::default()));
        swept.provision *= 2;
        let mut real = CoreSettings::default();
        real.flags = vec!["--max-node-provision-time=30m".into()];
        let profile = Profile::find(SHARED_FLAGS).unwrap();
        let user = UserFlags::default();
        let recipe = || Recipe::new(&profile, &user, Via::Native, Cloud::Aws, Clock::Virtual);
        let imported = recipe().with_flags_of(&real);
        for (recipe, timers) in [(&recipe(), swept), (&imported, imported.timers())] {
            let args = recipe.args(&Values::new(timers, &CoreSettings::default()));
            for arg in [
                "--max-node-provision-time=30m",
                "--max-node-startup-time=15m",
            ] {
                assert!(args.iter().any(|it| it == arg), "{args:?}");
            }
        }
    }

    #[test]
    fn over_grpc_upstream_balances_eks_groups_whatever_else_the_user_ignores() {
        let profile = Profile::find("cluster-autoscaler").unwrap();
        let mut user = UserFlags::default();
        user.push("--balancing-ignore-label=mine".into());
        let recipe = Recipe::new(
            &profile,
            &user,
            Via::ExternalGrpc,
            Cloud::Aws,
            Clock::Virtual,
        );
        let args = recipe.args(&Values::new(recipe.timers(), &CoreSettings::default()));
        for label in ["eks.amazonaws.com/nodegroup", "agentpool", "mine"] {
            assert!(
                args.contains(&format!("--balancing-ignore-label={label}")),
                "{args:?}"
            );
        }
    }

    #[test]
    fn a_profile_can_only_lengthen_a_scenarios_timers() {
        let profile = Profile::find("cluster-autoscaler").unwrap();
        let boot = |scenario, scale| {
            let mut user = UserFlags::default();
            user.time_scale = scale;
            let recipe = Recipe::new(&profile, &user, Via::ExternalGrpc, Cloud::Aws, Clock::Wall);
            recipe.timers_for(scenario).boot.as_secs()
        };
        let slow = "real-node-is-smaller-than-predicted";
        let boots = [boot("other", None), boot(slow, None), boot(slow, Some(1.0))];
        assert_eq!(boots, [2, 35, 60]);
    }

    #[test]
    fn on_virtual_time_upstream_has_nothing_that_only_the_wall_clock_needs() {
        let profile = Profile::find("cluster-autoscaler").unwrap();
        let user = UserFlags::default();
        let ways = [Via::ExternalGrpc, Via::Native].into_iter();
        for (via, cloud) in ways.flat_map(|via| Cloud::ALL.iter().map(move |cloud| (via, *cloud))) {
            for (clock, is_special) in [(Clock::Virtual, false), (Clock::Wall, true)] {
                let recipe = Recipe::new(&profile, &user, via, cloud, clock);
                let timers = recipe.timers_for("quota-exhaustion");
                let args = recipe.args(&Values::new(timers, &CoreSettings::default()));
                assert_eq!(timers != Timers::default(), is_special);
                assert_eq!(!recipe.slack().is_zero(), is_special);
                for flag in [
                    "--kube-client-qps",
                    "--frequent-loops",
                    "--bypassed-scheduler",
                ] {
                    assert_eq!(args.iter().any(|it| it.starts_with(flag)), is_special);
                }
            }
        }
    }

    #[test]
    fn a_short_timer_that_a_profile_cannot_change_holds_on_virtual_time() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let on_virtual_time = |rest: &str| {
            let timers = "timers: {scan: 1s, boot: 2s, provision: 30s}";
            std::fs::write(&file, format!("version: 1\nname: x\n{timers}\n{rest}")).unwrap();
            let profile = Profile::read(file.path()).unwrap();
            let user = UserFlags::default();
            let recipe = Recipe::new(&profile, &user, Via::Native, Cloud::Aws, Clock::Virtual);
            let timers = recipe.timers();
            [timers.scan, timers.boot, timers.provision, recipe.slack()].map(|it| it.as_secs())
        };
        assert_eq!(on_virtual_time(""), [1, 2, 30, 8]);
        assert_eq!(
            on_virtual_time("args: ['${seconds(scan)}']"),
            [10, 2, 30, 0]
        );
        let both = "timerFlags: {--scan: scan}\nproductionTimers: {provision: 5m}";
        assert_eq!(on_virtual_time(both), [10, 60, 300, 0]);
    }

    #[test]
    fn only_a_flag_that_holds_the_core_up_is_waited_for() {
        let words = [
            "--max-node-group-backoff-duration=1h",
            "--node-group-backoff-reset-timeout=3h",
        ];
        let wait = with(&words, Some(60.0), |recipe| recipe.longest_wait());
        assert_eq!(wait.as_secs(), 60);
    }

    #[test]
    fn bad_flags_are_refused() {
        for (word, scale, expected) in [
            ("-kubeconfig=prod", None, "--kubeconfig is set by nodelab"),
            ("--nodes=1:2:prod", None, "--nodes is set by"),
            ("--memory-total=0:32Gi", None, "such as 0:32"),
            ("--scale-down-enabled=no", None, "needs true or false"),
            ("--scan-interval=soon", None, "needs a time"),
            ("--scan-interval=0s", None, "needs a time"),
            ("--v=1", Some(f64::NAN), "from 1 to 10000"),
        ] {
            let problem = with(&[word], scale, |recipe| recipe.check().unwrap_err());
            assert!(problem.to_string().contains(expected), "{problem}");
        }
        let problem = with(&["--", "--dry-run"], None, |it| it.check().unwrap_err());
        assert!(problem.to_string().contains("--dry-run follows"));
    }
}
