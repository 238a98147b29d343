//! An autoscaler's spec, checked and with its defaults filled in.

use std::time::Duration;

use k8s_openapi::api::autoscaling::v2::{
    HPAScalingPolicy, HPAScalingRules, HorizontalPodAutoscalerSpec, MetricIdentifier, MetricSpec,
    MetricTarget,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use nodelab_cluster::LabelQuery;
use nodelab_input::Problem;
use serde_json::json;

use super::propose::Tolerance;
use crate::pod::millis;
use crate::target::Target;

const MOST_REPLICAS: i32 = 200_000;

pub(crate) struct Rules {
    pub(super) target: Target,
    pub(super) min: i32,
    pub(super) max: i32,
    pub(super) metrics: Vec<Metric>,
    /// The rules for scaling up, then for scaling down. Without them, older and simpler limits
    /// apply.
    pub(super) behavior: Option<[Direction; 2]>,
}

pub(super) struct Metric {
    /// The metric's type as the API names it, such as `ContainerResource`.
    pub(super) kind: String,
    pub(super) source: Source,
    pub(super) goal: Goal,
}

pub(super) enum Source {
    Resource {
        name: String,
        container: Option<String>,
    },
    Pods(Named),
    /// An Object metric, or without an object an External one.
    Total(Named, Option<String>),
}

pub(super) struct Named {
    pub(super) name: String,
    pub(super) selector: LabelQuery,
}

#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// Percent of the requests.
    Utilization(i64),
    /// An average value for each pod.
    Average(i64),
    Value(i64),
}

pub(super) struct Direction {
    /// The stabilization window. By default, scaling up has none and scaling down has the
    /// controller's.
    pub(super) window: Option<Duration>,
    pub(super) select: Select,
    pub(super) policies: Vec<Policy>,
    tolerance: f64,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Select {
    Max,
    Min,
    Disabled,
}

pub(super) struct Policy {
    pub(super) is_percent: bool,
    pub(super) value: i32,
    pub(super) period: Duration,
}

pub(crate) fn default_policies(is_up: bool) -> Vec<HPAScalingPolicy> {
    let policy = |type_: &str, value| HPAScalingPolicy {
        type_: type_.into(),
        value,
        period_seconds: 15,
    };
    if is_up {
        vec![policy("Pods", 4), policy("Percent", 100)]
    } else {
        vec![policy("Percent", 100)]
    }
}

fn between(key: &str, value: i32, least: i32, most: i32) -> Result<i32, Problem> {
    if (least..=most).contains(&value) {
        Ok(value)
    } else {
        Err(Problem::at(key, format!("{key} must be {least} to {most}")))
    }
}

fn seconds(count: i32) -> Duration {
    Duration::from_secs(count.unsigned_abs().into())
}

fn each<T, U>(
    key: &str,
    items: &[T],
    read: impl Fn(&T) -> Result<U, Problem>,
) -> Result<Vec<U>, Problem> {
    let read = |(index, item)| read(item).map_err(|problem| problem.within(index).within(key));
    items.iter().enumerate().map(read).collect()
}

impl Rules {
    pub(crate) fn read(spec: &HorizontalPodAutoscalerSpec) -> Result<Self, Problem> {
        let target = spec.scale_target_ref.clone();
        if target.kind.is_empty() || target.name.is_empty() {
            return Err(Problem::at(
                "scaleTargetRef",
                "scaleTargetRef needs a kind and a name",
            ));
        }
        let min = between(
            "minReplicas",
            spec.min_replicas.unwrap_or(1),
            1,
            MOST_REPLICAS,
        )?;
        let mut metrics = each(
            "metrics",
            spec.metrics.as_deref().unwrap_or_default(),
            Metric::read,
        )?;
        if metrics.is_empty() {
            let source = Source::Resource {
                name: "cpu".into(),
                container: None,
            };
            metrics.push(Metric {
                kind: "Resource".into(),
                source,
                goal: Goal::Utilization(80),
            });
        }
        let direction = |key: &str, rules: &Option<HPAScalingRules>| {
            let read = Direction::read(&rules.clone().unwrap_or_default(), key == "scaleUp");
            read.map_err(|problem| problem.within(key).within("behavior"))
        };
        Ok(Self {
            target: Target {
                api_version: target.api_version,
                kind: target.kind,
                name: target.name,
            },
            min,
            max: between("maxReplicas", spec.max_replicas, min, MOST_REPLICAS)?,
            metrics,
            behavior: match &spec.behavior {
                Some(given) => Some([
                    direction("scaleUp", &given.scale_up)?,
                    direction("scaleDown", &given.scale_down)?,
                ]),
                None => None,
            },
        })
    }

    pub(super) fn tolerance(&self) -> Tolerance {
        self.behavior
            .as_ref()
            .map_or(Tolerance::DEFAULT, |[up, down]| Tolerance {
                up: up.tolerance,
                down: down.tolerance,
            })
    }
}

impl Metric {
    fn read(spec: &MetricSpec) -> Result<Self, Problem> {
        let missing = || {
            Problem::at(
                "type",
                "type must be Resource, ContainerResource, Pods, Object or External, beside the field of that name",
            )
        };
        let resource = |name: &String, container: Option<&String>| {
            Ok(Source::Resource {
                name: name.clone(),
                container: container.cloned(),
            })
        };
        let (key, source, target) = match spec.type_.as_str() {
            "Resource" => spec
                .resource
                .as_ref()
                .map(|it| ("resource", resource(&it.name, None), &it.target)),
            "ContainerResource" => spec.container_resource.as_ref().map(|it| {
                (
                    "containerResource",
                    resource(&it.name, Some(&it.container)),
                    &it.target,
                )
            }),
            "Pods" => spec.pods.as_ref().map(|it| {
                (
                    "pods",
                    Named::read(&it.metric).map(Source::Pods),
                    &it.target,
                )
            }),
            "Object" => spec.object.as_ref().map(|it| {
                let object = Some(it.described_object.name.clone());
                (
                    "object",
                    Named::read(&it.metric).map(|named| Source::Total(named, object)),
                    &it.target,
                )
            }),
            "External" => spec.external.as_ref().map(|it| {
                (
                    "external",
                    Named::read(&it.metric).map(|named| Source::Total(named, None)),
                    &it.target,
                )
            }),
            _ => None,
        }
        .ok_or_else(missing)?;
        let source = source.map_err(|problem| problem.within("metric").within(key))?;
        let goal =
            Goal::read(target, &source).map_err(|problem| problem.within("target").within(key))?;
        Ok(Self {
            kind: spec.type_.clone(),
            source,
            goal,
        })
    }
}

impl Named {
    fn read(metric: &MetricIdentifier) -> Result<Self, Problem> {
        if metric.name.is_empty() {
            return Err(Problem::new("a metric needs a name"));
        }
        let selector = LabelQuery::from_object(&json!(metric.selector));
        Ok(Self {
            name: metric.name.clone(),
            selector: selector.map_err(|error| Problem::at("selector", error))?,
        })
    }
}

impl Goal {
    fn read(target: &MetricTarget, source: &Source) -> Result<Self, Problem> {
        let amount = |given: &Option<Quantity>| given.as_ref().and_then(|given| millis(&given.0));
        let (key, given, goal): (_, _, fn(i64) -> Self) = match (target.type_.as_str(), source) {
            ("Utilization", Source::Resource { .. }) => (
                "averageUtilization",
                target.average_utilization.map(i64::from),
                Self::Utilization,
            ),
            ("AverageValue", _) => ("averageValue", amount(&target.average_value), Self::Average),
            ("Value", Source::Total(..)) => ("value", amount(&target.value), Self::Value),
            (other, _) => {
                return Err(Problem::at(
                    "type",
                    format!("this metric cannot have a target of type {other:?}"),
                ));
            }
        };
        let wanted = || Problem::at(key, format!("this target needs {key}, above 0"));
        given
            .filter(|given| *given > 0)
            .map(goal)
            .ok_or_else(wanted)
    }
}

impl Direction {
    fn read(rules: &HPAScalingRules, is_up: bool) -> Result<Self, Problem> {
        let window = rules
            .stabilization_window_seconds
            .map(|given| between("stabilizationWindowSeconds", given, 0, 3600));
        let policies = rules
            .policies
            .clone()
            .unwrap_or_else(|| default_policies(is_up));
        if policies.is_empty() {
            return Err(Problem::at("policies", "give at least one policy"));
        }
        let tolerance = match &rules.tolerance {
            None => Tolerance::DEFAULT.up,
            Some(given) => {
                let given = millis(&given.0).filter(|given| *given >= 0);
                given.ok_or_else(|| {
                    Problem::at("tolerance", "tolerance must be a quantity from 0 up")
                })? as f64
                    / 1000.0
            }
        };
        Ok(Self {
            window: window.transpose()?.map(seconds),
            select: match rules.select_policy.as_deref() {
                None | Some("Max") => Select::Max,
                Some("Min") => Select::Min,
                Some("Disabled") => Select::Disabled,
                Some(_) => {
                    return Err(Problem::at(
                        "selectPolicy",
                        "selectPolicy must be Max, Min or Disabled",
                    ));
                }
            },
            policies: each("policies", &policies, Policy::read)?,
            tolerance,
        })
    }
}

impl Policy {
    fn read(policy: &HPAScalingPolicy) -> Result<Self, Problem> {
        if !["Pods", "Percent"].contains(&policy.type_.as_str()) {
            return Err(Problem::at(
                "type",
                "a policy's type must be Pods or Percent",
            ));
        }
        Ok(Self {
            is_percent: policy.type_ == "Percent",
            value: between("value", policy.value, 1, i32::MAX)?,
            period: seconds(between("periodSeconds", policy.period_seconds, 1, 1800)?),
        })
    }
}
