//! What a scenario can expect of a pool.

use std::{collections::BTreeMap, fmt};

use nodelab_input::Problem;
use nodelab_mock_cloud::{Checked, Fault, FaultKind, InstanceStatus, PoolStatus};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{
    File,
    conditions::{Census, Conditions, GroupCount, Range},
    is_default,
    steps::Step,
};

/// Prices are compared as whole numbers, with this many parts to a unit.
const PARTS: f64 = 1e4;

/// Conditions on the instances that are tagged with one pool.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub(crate) struct PoolCounts {
    /// Instances that exist, in any state.
    #[serde(skip_serializing_if = "is_default")]
    instances: Option<Range>,
    /// Ready Nodes.
    #[serde(skip_serializing_if = "is_default")]
    ready: Option<Range>,
    /// Instances that started since the run began.
    #[serde(skip_serializing_if = "is_default")]
    launched: Option<Range>,
    /// Instances that had started and are gone.
    #[serde(skip_serializing_if = "is_default")]
    terminated: Option<Range>,
    /// The most instances at once so far, without those on their way out.
    #[serde(skip_serializing_if = "is_default")]
    peak: Option<Range>,
    /// Nodes that the core has cordoned or tainted to remove them.
    #[serde(skip_serializing_if = "is_default")]
    tainted: Option<Range>,
    /// Spot instances.
    #[serde(skip_serializing_if = "is_default")]
    spot: Option<Range>,
    /// Instances of each named type.
    #[serde(skip_serializing_if = "is_default")]
    machines: BTreeMap<String, Range>,
    /// What the instances cost an hour.
    #[serde(skip_serializing_if = "is_default")]
    cost: Option<Amount>,
}

/// A number with decimals, such as a price, or a range of them with both ends included.
#[derive(Clone, Copy, Debug, PartialEq, JsonSchema)]
pub(super) struct Amount(#[schemars(schema_with = "number_or_text")] Range);

fn number_or_text(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": ["number", "string"], "minimum": 0})
}

fn in_parts(price: f64) -> u32 {
    (price * PARTS).round() as u32
}

impl Amount {
    pub(super) fn contains(self, amount: f64) -> bool {
        self.0.contains(in_parts(amount))
    }

    fn parse(text: &str) -> Option<Self> {
        let end = |end: &str| match end.trim() {
            "" => Some(String::new()),
            end => Some(in_parts(end.parse().ok().filter(|price| *price >= 0.0)?).to_string()),
        };
        let ends: Option<Vec<_>> = text.split("..").map(end).collect();
        ends?.join("..").parse().ok().map(Self)
    }
}

impl fmt::Display for Amount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, most] = [self.0.least, self.0.most].map(|parts| f64::from(parts) / PARTS);
        match self.0.most {
            u32::MAX => write!(f, "{least}.."),
            exact if exact == self.0.least => write!(f, "{least}"),
            _ => write!(f, "{least}..{most}"),
        }
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        Self::parse(&text).ok_or_else(|| {
            de::Error::custom(format!(
                "{text:?} is not a price, a share or a rising range such as 0.1..0.25"
            ))
        })
    }
}

impl PoolCounts {
    pub(super) fn as_in_a_group(&self) -> impl Iterator<Item = (GroupCount, Range)> {
        let counts = [
            (GroupCount::Instances, self.instances),
            (GroupCount::Ready, self.ready),
            (GroupCount::Launched, self.launched),
            (GroupCount::Terminated, self.terminated),
            (GroupCount::Peak, self.peak),
            (GroupCount::Tainted, self.tainted),
        ];
        (counts.into_iter()).filter_map(|(what, wanted)| Some((what, wanted?)))
    }

    /// Describes each unmet condition, as in "default has 0 c5a.large, expected 1".
    pub(super) fn unmet(&self, pool: &str, census: &impl Census) -> Vec<String> {
        let id = PoolStatus::id_of(pool);
        let instances = census.instances_of(pool);
        let count = |is_meant: &dyn Fn(&&InstanceStatus) -> bool| {
            instances.iter().filter(is_meant).count() as u32
        };
        let counts = self.as_in_a_group().map(|(what, wanted)| {
            (
                what.beside(census.spares(Some(&id)), wanted),
                format!("{what:?}").to_lowercase(),
                census.in_group(Some(&id), what),
            )
        });
        let spot = self
            .spot
            .map(|wanted| (wanted, "spot".into(), count(&|i| i.spot)));
        let machines = (self.machines.iter())
            .map(|(name, wanted)| (*wanted, name.clone(), count(&|i| i.machine == *name)));
        let mut unmet: Vec<_> = (counts.chain(spot).chain(machines))
            .filter(|(wanted, _, actual)| !wanted.contains(*actual))
            .map(|(wanted, what, actual)| format!("{pool} {what} is {actual}, expected {wanted}"))
            .collect();
        let cost: Option<f64> = instances.iter().map(|instance| instance.price).sum();
        match (self.cost, cost.map(in_parts)) {
            (Some(wanted), Some(cost)) if !wanted.0.contains(cost) => {
                unmet.push(format!(
                    "{pool} cost is {}, expected {wanted}",
                    f64::from(cost) / PARTS
                ));
            }
            (Some(_), None) => unmet.push(format!("{pool} has a machine without a price")),
            _ => {}
        }
        unmet
    }
}

impl Conditions {
    /// `is_known` says whether the cloud has a machine type.
    fn check_machines(&self, is_known: &dyn Fn(&str) -> bool) -> Result<(), Problem> {
        for (pool, counts) in &self.pools {
            if let Some(name) = counts.machines.keys().find(|name| !is_known(name)) {
                let problem = Problem::at(name, format!("this cloud has no machine type {name:?}"));
                return Err(problem.within("machines").within(pool).within("pools"));
            }
        }
        self.any_of
            .iter()
            .enumerate()
            .try_for_each(|(index, choice)| {
                choice
                    .check_machines(is_known)
                    .map_err(|problem| problem.within(index).within("anyOf"))
            })
    }
}

impl File {
    /// A misspelt type would count as 0 for ever.
    pub(super) fn check_machines_counted(&self, world: &Checked) -> Result<(), Problem> {
        let is_known = |name: &str| {
            let about_it = Fault::new(FaultKind::Stockout).machine(name);
            world.check_fault(&about_it).is_ok()
        };
        self.all_steps()
            .try_for_each(|(section, index, step)| match step {
                Step::Expect(conditions) | Step::Hold(conditions) => conditions
                    .check_machines(&is_known)
                    .map_err(|problem| problem.within(step.key()).within(index).within(section)),
                _ => Ok(()),
            })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cost_reads_back_as_it_was_written_and_must_be_able_to_fail() {
        for text in ["0.096", "0.0288..0.2", "1.5..", "0"] {
            assert_eq!(Amount::parse(text).unwrap().to_string(), text);
        }
        for text in ["", "..", "0..", "-1", "NaN", "2..1", "1..2..3", "cheap"] {
            assert_eq!(Amount::parse(text), None, "{text}");
        }
    }
}
