//! A profile as it is written.

use std::{collections::BTreeMap, net::SocketAddr, path::PathBuf};

use nodelab_conformance::{Clock, Cloud, Feature, KnownDeviation, Readiness, Timer};
use nodelab_input::{Problem, Time, Timers};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Template, Via};

/// How nodelab runs an autoscaler that is a program of its own.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[schemars(rename = "Profile")]
pub(crate) struct File {
    /// The version of this format: 1.
    #[expect(dead_code, reason = "it is read before the rest")]
    version: u32,
    /// What reports call the core.
    pub(crate) name: String,
    /// A built-in profile to add to.
    pub(crate) extends: Option<String>,
    /// The program and the words that come before its arguments.
    #[serde(default)]
    pub(crate) command: Vec<Template>,
    /// In place of a command: the core runs elsewhere, and comes to a fixed address.
    pub(crate) attach: Option<Attach>,
    /// The features that the core has beyond the base.
    pub(crate) features: Option<Vec<Feature>>,
    /// The core's arguments. A flag replaces one of the same name in the profile that this extends.
    #[serde(default)]
    pub(crate) args: Vec<Template>,
    /// The core's environment variables.
    #[serde(default)]
    pub(crate) env: BTreeMap<String, Template>,
    /// Files to write into the core's scratch directory, by name.
    #[serde(default)]
    pub(crate) files: BTreeMap<String, Template>,
    /// CustomResourceDefinitions, or the paths of files and folders that hold them. Each takes the
    /// place of an earlier one of its name.
    #[serde(default)]
    pub(crate) definitions: Vec<Value>,
    /// Kubernetes objects to create before a scenario's setup, given in the same way.
    #[serde(default)]
    pub(crate) objects: Vec<Value>,
    /// The conditions that say that the core is ready. The steps wait for them.
    pub(crate) ready: Option<Vec<Readiness>>,
    /// Whether the core listens on every interface. It is then kept in a network that has only loopback.
    pub(crate) listens_everywhere: Option<bool>,
    /// The text that comes just before the core's version in its log.
    pub(crate) version_after: Option<String>,
    /// Whether the core reads priorities from Cluster Autoscaler's ConfigMap.
    pub(crate) priority_config_map: Option<bool>,
    /// The short timers that the core has on the wall clock.
    #[serde(default)]
    pub(crate) timers: TimerValues,
    /// Longer timers for single scenarios, by name, where a wait that is fixed in the core matters.
    #[serde(default)]
    pub(crate) scenario_timers: BTreeMap<String, TimerValues>,
    /// The timers that the core has by default, and on virtual time.
    #[serde(default)]
    pub(crate) production_timers: TimerValues,
    /// The timers that cannot be set. A scenario that shortens one runs with the usual length.
    pub(crate) fixed_timers: Option<Vec<Timer>>,
    /// The flags that set each timer. They are passed as `FLAG=TIME`.
    #[serde(default)]
    pub(crate) timer_flags: BTreeMap<String, Timer>,
    /// Flags whose times `--time-scale` leaves alone.
    #[serde(default)]
    pub(crate) unscaled_flags: Vec<String>,
    /// Flags whose times can hold the core up. The longest that `--core-flag` gives is added to
    /// its time to converge.
    #[serde(default)]
    pub(crate) wait_flags: Vec<String>,
    /// Flags that `--core-flag` may not set, as they could point the core away from the mock.
    #[serde(default)]
    pub(crate) reserved_flags: Vec<String>,
    /// The flag that limits GPUs, as `TYPE:MIN:MAX` for each type. With `--core-flag`, the
    /// invariants hold the core to the sum of the maxima.
    pub(crate) gpu_limit_flag: Option<String>,
    /// Flags with which `--core-flag` can make the core keep empty nodes, and when each does so.
    #[serde(default)]
    pub(crate) keep_empty_flags: BTreeMap<String, KeepsEmpty>,
    /// Added to every deadline on the wall clock, for start-up and for waits that no timer covers.
    pub(crate) slack: Option<Time>,
    /// How many nodes the core may launch beyond what pods need.
    pub(crate) surge: Option<u32>,
    /// How many more nodes the core may launch at once in each pool, to replace more expensive ones.
    pub(crate) swap_surge: Option<u32>,
    /// False for a core that only follows NodePools. It is shown a scenario's groups as pools.
    pub(crate) groups: Option<bool>,
    /// The Lease that the core's replicas compete for.
    pub(crate) lease: Option<LeaseName>,
    /// How the core reaches the cloud. Every entry that matches a run applies, in order.
    #[serde(default)]
    pub(crate) wiring: Vec<Wiring>,
    /// The scenarios that the core is known to fail.
    #[serde(default)]
    pub(crate) known_deviations: Vec<Deviation>,
}

/// What is added for one way of reaching the cloud.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Wiring {
    pub(crate) via: Via,
    /// Default: every cloud.
    pub(crate) cloud: Option<Cloud>,
    /// Default: either clock.
    pub(crate) clock: Option<ClockName>,
    #[serde(default)]
    pub(crate) args: Vec<Template>,
    #[serde(default)]
    pub(crate) env: BTreeMap<String, Template>,
    #[serde(default)]
    pub(crate) files: BTreeMap<String, Template>,
    #[serde(default)]
    pub(crate) timers: TimerValues,
    pub(crate) slack: Option<Time>,
    /// Features that the core does not have this way.
    #[serde(default)]
    pub(crate) lacks: Vec<Feature>,
    /// Whether the core takes only groups in one zone this way. Scenarios with others are skipped.
    #[serde(default)]
    pub(crate) only_zonal_groups: bool,
}

/// The clock that an entry is confined to.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ClockName {
    Virtual,
    Wall,
}

impl From<ClockName> for Clock {
    fn from(name: ClockName) -> Self {
        match name {
            ClockName::Virtual => Self::Virtual,
            ClockName::Wall => Self::Wall,
        }
    }
}

/// A core that nodelab does not run itself.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Attach {
    /// Where nodelab serves the provider or the cloud's API.
    pub(crate) listen: SocketAddr,
    /// Mutual TLS for the provider. It is needed off loopback, via `externalgrpc`.
    pub(crate) tls: Option<TlsFiles>,
    /// A file with the token that the mock requires. It is needed off loopback, via `native`.
    pub(crate) token_file: Option<PathBuf>,
    /// Starts the core and exits. The profile's arguments follow these words.
    #[serde(default)]
    pub(crate) start: Vec<Template>,
    /// Stops the core and exits.
    #[serde(default)]
    pub(crate) stop: Vec<Template>,
}

/// PEM files, from the profile's folder.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct TlsFiles {
    /// The server's certificate chain.
    pub(crate) cert: PathBuf,
    /// The private key of the server's certificate.
    pub(crate) key: PathBuf,
    /// The authority that the core's certificate must come from.
    pub(crate) client_ca: PathBuf,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct LeaseName {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

/// A failure that has been traced to the core.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Deviation {
    pub(crate) scenario: String,
    /// Default: either way.
    pub(crate) via: Option<Via>,
    /// Default: every cloud.
    pub(crate) cloud: Option<Cloud>,
    /// Default: either clock.
    pub(crate) clock: Option<ClockName>,
    /// The only rule that it may break, such as `drain-first` or `expect`. Default: any but `core`.
    pub(crate) rule: Option<String>,
    /// The version of the core that it was seen in.
    pub(crate) version: String,
    pub(crate) reason: String,
    /// Whether the failure depends on a race in the core, so that a pass does not make this entry stale.
    #[serde(default)]
    pub(crate) intermittent: bool,
}

/// The values of a flag with which a core may keep empty nodes.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum KeepsEmpty {
    /// A switch that is off.
    WhenFalse,
    /// A number that is not above zero.
    WhenZero,
    /// `MIN:MAX` or `TYPE:MIN:MAX`, with a minimum above zero.
    WithMinimum,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct TimerValues {
    scan: Option<Time>,
    boot: Option<Time>,
    provision: Option<Time>,
    backoff: Option<Time>,
    unneeded: Option<Time>,
}

impl TimerValues {
    pub(crate) fn has(&self, timer: Timer) -> bool {
        let time = match timer {
            Timer::Scan => self.scan,
            Timer::Provision => self.provision,
            Timer::Backoff => self.backoff,
            Timer::Unneeded => self.unneeded,
        };
        time.is_some()
    }

    pub(crate) fn apply(&self, timers: &mut Timers) {
        let base = *timers;
        for (timer, time) in [
            (&mut timers.scan, self.scan),
            (&mut timers.boot, self.boot),
            (&mut timers.provision, self.provision),
            (&mut timers.backoff, self.backoff),
            (&mut timers.unneeded, self.unneeded),
        ] {
            *timer = time.map_or(*timer, |time| time.resolve(&base));
        }
    }

    fn check(&self) -> Result<(), Problem> {
        let mut timers = Timers::default();
        self.apply(&mut timers);
        timers.check()
    }
}

fn each<T>(
    key: &str,
    items: &[T],
    check: impl Fn(&T) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut items = items.iter().enumerate();
    items.try_for_each(|(index, item)| check(item).map_err(|p| p.within(index).within(key)))
}

impl Wiring {
    fn check(&self, via: Option<Via>) -> Result<(), Problem> {
        each("args", &self.args, |arg| arg.check(via))?;
        for (key, entries, refused) in [("env", &self.env, '='), ("files", &self.files, '/')] {
            for (name, text) in entries {
                if name.contains([refused, '\0']) || name.trim_matches('.').is_empty() {
                    // Not quoted, as it may be a whole NAME=SECRET.
                    let cause = format!("this is not a plain name: it is empty or has a {refused}");
                    return Err(Problem::at(name, cause).within(key));
                }
                text.check(via).map_err(|p| p.within(name).within(key))?;
            }
        }
        self.timers.check().map_err(|p| p.within("timers"))
    }
}

impl Attach {
    fn check(&self) -> Result<(), Problem> {
        if self.listen.port() == 0 {
            return Err(Problem::at("listen", "the core needs a fixed port"));
        }
        if self.start.is_empty() != self.stop.is_empty() {
            return Err(Problem::new("give both start and stop, or neither"));
        }
        each("start", &self.start, |word| word.check(None))?;
        each("stop", &self.stop, |word| word.check(None))
    }
}

impl File {
    /// The part that applies however the core reaches the cloud.
    pub(crate) fn common(&self, via: Via) -> Wiring {
        Wiring {
            via,
            cloud: None,
            clock: None,
            args: self.args.clone(),
            env: self.env.clone(),
            files: self.files.clone(),
            timers: self.timers,
            slack: self.slack,
            lacks: Vec::new(),
            only_zonal_groups: false,
        }
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        if self.name.trim().is_empty() {
            return Err(Problem::at("name", "the name is empty"));
        }
        if let Some(attach) = &self.attach {
            if !self.command.is_empty() {
                return Err(Problem::at("command", "give command or attach, not both"));
            }
            attach.check().map_err(|p| p.within("attach"))?;
        }
        each("command", &self.command, |word| word.check(None))?;
        self.common(Via::Native).check(None)?;
        (self.production_timers.check()).map_err(|p| p.within("productionTimers"))?;
        for (name, timers) in &self.scenario_timers {
            (timers.check()).map_err(|p| p.within(name).within("scenarioTimers"))?;
        }
        each("wiring", &self.wiring, |entry| entry.check(Some(entry.via)))?;
        each("knownDeviations", &self.known_deviations, |deviation| {
            let rules: Vec<_> = KnownDeviation::rules().collect();
            if (deviation.rule.as_deref()).is_some_and(|rule| !rules.contains(&rule)) {
                return Err(Problem::at(
                    "rule",
                    format!("the rules are {}", rules.join(", ")),
                ));
            }
            let is_explained = !deviation.reason.trim().is_empty();
            if !is_explained {
                return Err(Problem::at("reason", "the reason is empty"));
            }
            Ok(())
        })
    }
}
