//! Picks checks and runs each on a runtime of its own.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use futures::future::LocalBoxFuture;
use nodelab_report::{Finding, Outcome, Report, Verdict, millis};
use nodelab_runner::{BadPattern, Choice, cpus, side_by_side};

use crate::{
    Backend, incidents,
    lab::{Lab, Step, panic_message},
    laws,
};

/// A check that a run would make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CheckInfo {
    /// The check's name, which patterns match and reports show.
    pub id: &'static str,
    /// A sentence that says what the check tests.
    pub description: &'static str,
}

/// A named script.
pub(super) struct Check {
    pub(super) id: &'static str,
    /// The law that a broken expectation is counted against.
    pub(super) law: &'static str,
    pub(super) description: &'static str,
    pub(super) script: for<'a> fn(&'a Lab<'a>) -> LocalBoxFuture<'a, Step>,
}

/// A table of checks: `"law" { "name" => script, "description"; }`. A check is called `law.name`,
/// and with `incidents` first, just `name`.
macro_rules! checks {
    (incidents $($law:literal { $($name:literal => $script:expr, $description:literal;)* })*) => {
        checks!(@table $($($name, $law, $script, $description;)*)*);
    };
    ($($law:literal { $($name:literal => $script:expr, $description:literal;)* })*) => {
        checks!(@table $($(concat!($law, ".", $name), $law, $script, $description;)*)*);
    };
    (@table $($id:expr, $law:literal, $script:expr, $description:literal;)*) => {
        pub(super) const CHECKS: &[$crate::suite::Check] = &[$($crate::suite::Check {
            id: $id,
            law: $law,
            description: $description,
            script: |lab| Box::pin($script(lab)),
        },)*];
    };
}
pub(super) use checks;

/// The provider suite, on virtual time.
#[derive(Default)]
#[must_use]
pub struct Suite<'a> {
    only: Choice,
    seed: u64,
    progress: Option<Box<Progress<'a>>>,
}

pub(super) type Progress<'a> = dyn Fn(&mut Outcome) + Sync + 'a;

fn every_check() -> impl Iterator<Item = &'static Check> {
    laws::TABLES
        .iter()
        .chain(incidents::TABLES)
        .copied()
        .flatten()
}

impl<'a> Suite<'a> {
    /// Makes a suite of every check, with the seed 0.
    pub fn new() -> Self {
        Self::default()
    }

    /// Runs only the checks whose names match a glob, such as `bounds.*`. Each call adds to the selection.
    pub fn only(mut self, pattern: &str) -> Result<Self, BadPattern> {
        self.only
            .add(pattern, every_check().map(|check| check.id))?;
        Ok(self)
    }

    /// Seeds the cloud and the provider's jitter.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = seed;
        self
    }

    /// Calls `progress` as each check ends, from that check's thread. It may add to the outcome.
    pub fn on_outcome(mut self, progress: impl Fn(&mut Outcome) + Sync + 'a) -> Self {
        self.progress = Some(Box::new(progress));
        self
    }

    /// Returns the checks that [`run`](Self::run) would run.
    pub fn checks(&self) -> Vec<CheckInfo> {
        self.chosen()
            .map(|check| CheckInfo {
                id: check.id,
                description: check.description,
            })
            .collect()
    }

    /// Runs the checks side by side, and blocks until all have ended. The report has them in a fixed order.
    pub fn run(&self, backend: &dyn Backend) -> Report {
        let checks: Vec<_> = self.chosen().collect();
        let job = |index: usize| {
            let mut outcome = run_check(checks[index], backend, self.seed);
            if let Some(progress) = &self.progress {
                progress(&mut outcome);
            }
            outcome
        };
        let results = side_by_side(checks.len(), cpus(), || false, job);
        Report::new(format!("the {} provider", backend.name()), results)
    }

    fn chosen(&self) -> impl Iterator<Item = &'static Check> {
        every_check().filter(|check| self.only.includes(check.id))
    }
}

impl fmt::Debug for Suite<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Suite")
            .field("seed", &self.seed)
            .finish_non_exhaustive()
    }
}

fn run_check(check: &Check, backend: &dyn Backend, seed: u64) -> Outcome {
    let began = std::time::Instant::now();
    let run = || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .build();
        Ok(runtime.map_err(|error| error.to_string())?.block_on(async {
            let lab = Lab::new(backend, check, seed);
            let ending = (check.script)(&lab).await;
            lab.conclude(ending).await
        }))
    };
    let outcome =
        catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| Err(panic_message(&*panic)));
    let mut outcome = outcome.unwrap_or_else(|why| {
        let finding = Finding::new(Verdict::Error, "harness", Duration::ZERO, why);
        Outcome::new(check.id, backend.name(), check.description, vec![finding])
    });
    outcome.seed = seed;
    outcome.wall_ms = millis(began.elapsed());
    outcome
}
