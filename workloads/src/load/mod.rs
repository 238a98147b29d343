//! Load: how it is written, its level over time, and how pods share it.

mod csv;
mod curve;
mod history;
mod share;

use std::collections::BTreeMap;

use nodelab_input::{Problem, Source, Time};
use nodelab_quantity::Quantity;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use self::history::{History, Sample};
pub(crate) use self::share::{Loads, Reading};

/// The metric that every load has.
pub(crate) const LOAD_METRIC: &str = "load";
const MOST_STEPS: usize = 100_000;
const HIGHEST_LEVEL: f64 = 1e12;

/// A workload's load from now on, read from YAML or JSON.
///
/// Give one of `level`, `steps`, `ramp`, `wave` and `csv`. Any other field that is left out stays
/// as in the workload's previous load. Without `usage`, the level is in CPUs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Load {
    /// The name of the workload.
    pub workload: String,
    /// The workload's namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// A steady level.
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<f64>,
    /// Levels that each hold until the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    steps: Option<Vec<Point>>,
    /// A straight line to a level, which then holds.
    #[serde(skip_serializing_if = "Option::is_none")]
    ramp: Option<Ramp>,
    /// A sine wave that starts at its low.
    #[serde(skip_serializing_if = "Option::is_none")]
    wave: Option<Wave>,
    /// The path of a table of times and levels, which is read as `steps`.
    #[serde(skip_serializing_if = "Option::is_none")]
    csv: Option<String>,
    /// The heading of the levels in the `csv`, if it has several columns of numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    column: Option<String>,
    /// Stretches or squeezes `steps` or a `csv`, so that the last level comes after this time.
    #[serde(skip_serializing_if = "Option::is_none")]
    over: Option<Time>,
    /// The CPU and memory that `per` units of load use.
    #[serde(skip_serializing_if = "Option::is_none")]
    usage: Option<Amounts>,
    /// The units of load that `usage` is for. Default: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    per: Option<f64>,
    /// The CPU and memory that a running pod uses without any load.
    #[serde(skip_serializing_if = "Option::is_none")]
    idle: Option<Amounts>,
    /// The load that one ready pod can serve. Default: what its CPU limit, or else request, covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    capacity: Option<f64>,
    /// The container that does the work. Default: the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    container: Option<String>,
    /// Custom and external metrics, each with its value for one unit of load.
    #[serde(skip_serializing_if = "Option::is_none")]
    metrics: Option<BTreeMap<String, f64>>,
    /// The labels of the custom and external metrics, for selectors.
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(rename = "LoadStep")]
struct Point {
    /// The time of this step, counted from the start of the load.
    at: Time,
    level: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Ramp {
    /// The level at which the ramp starts. Default: the present level.
    #[serde(skip_serializing_if = "Option::is_none")]
    from: Option<f64>,
    to: f64,
    over: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wave {
    low: f64,
    high: f64,
    /// The length of one cycle of the wave. Default: a day.
    #[serde(skip_serializing_if = "Option::is_none")]
    period: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Amounts {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Value>")]
    cpu: Option<Quantity>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<Value>")]
    memory: Option<Quantity>,
}

impl Amounts {
    /// CPU and memory, in thousandths.
    fn millis(self) -> [f64; 2] {
        [self.cpu, self.memory].map(|amount| amount.unwrap_or_default().millis() as f64)
    }
}

fn check_level(key: &str, level: f64) -> Result<(), Problem> {
    if (0.0..=HIGHEST_LEVEL).contains(&level) {
        Ok(())
    } else {
        Err(Problem::at(
            key,
            format!("{key} must be a number from 0 to {HIGHEST_LEVEL:e}"),
        ))
    }
}

impl Load {
    /// Returns the path of the load's CSV file, if it has one. Pass that file to
    /// [`inline_csv`](Self::inline_csv) before the load is used.
    pub fn csv(&self) -> Option<&str> {
        self.csv.as_deref()
    }

    /// Replaces `csv` and `column` with the steps read from `table`.
    pub fn inline_csv(&mut self, table: &Source) -> Result<(), nodelab_input::Error> {
        self.steps = Some(csv::read(table, self.column.as_deref())?);
        self.csv = None;
        self.column = None;
        Ok(())
    }

    /// Checks the load. The error says what is wrong, and where.
    pub fn check(&self) -> Result<(), Problem> {
        let is_table = self.steps.is_some() || self.csv.is_some();
        let shapes = [
            self.level.is_some(),
            self.steps.is_some(),
            self.ramp.is_some(),
            self.wave.is_some(),
            self.csv.is_some(),
        ];
        if shapes.into_iter().filter(|given| *given).count() != 1 {
            return Err(Problem::new("give one of level, steps, ramp, wave and csv"));
        }
        for (key, is_given, belongs, with) in [
            ("column", self.column.is_some(), self.csv.is_some(), "csv"),
            ("over", self.over.is_some(), is_table, "steps or csv"),
            ("per", self.per.is_some(), self.usage.is_some(), "usage"),
        ] {
            if is_given && !belongs {
                return Err(Problem::at(key, format!("`{key}` goes only with {with}")));
            }
        }
        self.check_shape()?;
        self.check_model()
    }

    fn check_shape(&self) -> Result<(), Problem> {
        check_level("level", self.level.unwrap_or(0.0))?;
        if let Some(ramp) = self.ramp {
            let ends =
                check_level("from", ramp.from.unwrap_or(0.0)).and(check_level("to", ramp.to));
            ends.map_err(|problem| problem.within("ramp"))?;
        }
        if let Some(wave) = self.wave {
            let ends = check_level("low", wave.low).and(check_level("high", wave.high));
            ends.map_err(|problem| problem.within("wave"))?;
            if wave.high < wave.low {
                return Err(Problem::at("high", "high is below low").within("wave"));
            }
            if wave.period == Some(Time::default()) {
                return Err(Problem::at("period", "a period must be longer than 0").within("wave"));
            }
        }
        let Some(steps) = &self.steps else {
            return Ok(());
        };
        if !(1..=MOST_STEPS).contains(&steps.len()) {
            return Err(Problem::at(
                "steps",
                format!("give 1 to {MOST_STEPS} steps"),
            ));
        }
        let mut last = None;
        for (index, step) in steps.iter().enumerate() {
            let at = Some(step.at.resolve(&Default::default()));
            let checked = if std::mem::replace(&mut last, at) < at {
                check_level("level", step.level)
            } else {
                Err(Problem::at(
                    "at",
                    "each step must come after the one before",
                ))
            };
            checked.map_err(|problem| problem.within(index).within("steps"))?;
        }
        Ok(())
    }

    fn check_model(&self) -> Result<(), Problem> {
        for (key, number) in [("per", self.per), ("capacity", self.capacity)] {
            check_level(key, number.unwrap_or(1.0))?;
            if number == Some(0.0) {
                return Err(Problem::at(key, format!("{key} must be more than 0")));
            }
        }
        for (key, amounts) in [("usage", self.usage), ("idle", self.idle)] {
            if amounts
                .unwrap_or_default()
                .millis()
                .iter()
                .any(|amount| *amount < 0.0)
            {
                return Err(Problem::at(key, "an amount cannot be negative"));
            }
        }
        for (name, factor) in self.metrics.iter().flatten() {
            if name.is_empty() || name.contains(['/', '%']) {
                return Err(
                    Problem::at(name, "a metric needs a name without / or %").within("metrics")
                );
            }
            check_level(name, *factor).map_err(|problem| problem.within("metrics"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mistakes_are_placed_and_explained() {
        for (fields, error) in [
            ("", "1:1: give one of level"),
            (
                "level: 1\nwave: {low: 1, high: 2}",
                "1:1: give one of level",
            ),
            ("level: -1", "2:8: level must be a number from 0"),
            (
                "level: 1\nover: 5m",
                "3:7: `over` goes only with steps or csv",
            ),
            ("level: 1\nper: 5", "3:6: `per` goes only with usage"),
            (
                "level: 1\ncapacity: 0",
                "3:11: capacity must be more than 0",
            ),
            (
                "level: 1\nidle: {cpu: -1}",
                "3:7: an amount cannot be negative",
            ),
            ("wave: {low: 3, high: 2}", "2:22: high is below low"),
            (
                "wave: {low: 1, high: 2, period: 0s}",
                "2:33: a period must be longer",
            ),
            ("steps: []", "2:8: give 1 to 100000 steps"),
            (
                "steps:\n- {at: 1m, level: 1}\n- {at: 6 scan, level: 2}",
                "4:8: each step must come after",
            ),
        ] {
            let source = Source::new("f", format!("workload: a\n{fields}"));
            let problem = source.parse::<Load>().unwrap().check().unwrap_err();
            let message = source.error(&problem).to_string();
            assert!(message.starts_with(&format!("f:{error}")), "{message}");
        }
    }
}
