//! The two formulas, as the ConfigMap gives them.

use nodelab_input::Problem;
use serde::Deserialize;
use serde_json::Value;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Params {
    Linear(Linear),
    Ladder(Ladder),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Linear {
    cores_per_replica: f64,
    nodes_per_replica: f64,
    min: u32,
    /// 0 for no limit.
    max: u32,
    prevent_single_point_failure: bool,
    include_unschedulable_nodes: bool,
}

/// Lists of thresholds and replicas.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub(super) struct Ladder {
    cores_to_replicas: Vec<(u32, u32)>,
    nodes_to_replicas: Vec<(u32, u32)>,
    include_unschedulable_nodes: bool,
}

impl Params {
    /// Reads the parameters from a ConfigMap's `data`, where each value is JSON in a string, or
    /// from `--default-params`.
    pub(super) fn read(data: &Value) -> Result<Self, Problem> {
        let entries: Vec<_> = data.as_object().into_iter().flatten().collect();
        let [(key, value)] = entries[..] else {
            return Err(Problem::new(
                "proportional scaling needs exactly one entry, linear or ladder",
            ));
        };
        let at_key = |cause: &dyn std::fmt::Display| Problem::at(key, format!("{key}: {cause}"));
        let value = value
            .as_str()
            .map_or(Ok(value.clone()), serde_json::from_str)
            .map_err(|error| at_key(&error))?;
        let params = serde_json::from_value(serde_json::json!({key: value}))
            .map_err(|error| at_key(&error))?;
        if let Self::Linear(linear) = &params {
            let ratios = [linear.cores_per_replica, linear.nodes_per_replica];
            if ratios == [0.0; 2] || ratios.iter().any(|ratio| *ratio < 0.0) {
                return Err(at_key(&"give coresPerReplica or nodesPerReplica, above 0"));
            }
            if linear.max != 0 && linear.max < linear.min {
                return Err(at_key(&"max is below min"));
            }
        }
        Ok(params)
    }

    pub(super) fn counts_every_node(&self) -> bool {
        match self {
            Self::Linear(linear) => linear.include_unschedulable_nodes,
            Self::Ladder(ladder) => ladder.include_unschedulable_nodes,
        }
    }

    pub(super) fn replicas(&self, nodes: u32, cores: u32) -> u32 {
        match self {
            Self::Linear(linear) => {
                let spare = if linear.prevent_single_point_failure && nodes > 1 {
                    2
                } else {
                    0
                };
                linear
                    .share(cores, linear.cores_per_replica)
                    .max(linear.share(nodes, linear.nodes_per_replica))
                    .max(spare)
            }
            Self::Ladder(ladder) => {
                rung(&ladder.cores_to_replicas, cores).max(rung(&ladder.nodes_to_replicas, nodes))
            }
        }
    }
}

impl Linear {
    fn share(&self, count: u32, per_replica: f64) -> u32 {
        if per_replica == 0.0 {
            return 1;
        }
        let replicas = (f64::from(count) / per_replica).ceil() as u32;
        replicas
            .min(if self.max == 0 { u32::MAX } else { self.max })
            .max(self.min)
            .max(1)
    }
}

/// Returns the replicas of the highest step that `count` reaches, or else of the lowest step.
fn rung(steps: &[(u32, u32)], count: u32) -> u32 {
    let reached = steps
        .iter()
        .filter(|(threshold, _)| *threshold <= count)
        .max();
    reached
        .or(steps.iter().min())
        .map_or(0, |(_, replicas)| *replicas)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn replicas(mode: &str, text: &str, nodes: u32, cores: u32) -> u32 {
        Params::read(&json!({mode: text}))
            .unwrap()
            .replicas(nodes, cores)
    }

    #[test]
    fn linear_takes_the_larger_share_within_its_bounds() {
        assert_eq!(
            replicas(
                "linear",
                r#"{"coresPerReplica": 2, "nodesPerReplica": 1}"#,
                2,
                8
            ),
            4
        );
        let bounded = r#"{"coresPerReplica": 2.5, "nodesPerReplica": 1, "min": 3, "max": 10}"#;
        assert_eq!(
            [(1, 1), (2, 11), (7, 7), (50, 200)].map(|(n, c)| replicas("linear", bounded, n, c)),
            [3, 5, 7, 10]
        );
    }

    #[test]
    fn a_second_node_gets_a_second_replica_if_asked() {
        let text = r#"{"nodesPerReplica": 16, "preventSinglePointFailure": true}"#;
        assert_eq!(
            [1, 2, 33].map(|nodes| replicas("linear", text, nodes, 0)),
            [1, 2, 3]
        );
    }

    #[test]
    fn a_ladder_takes_the_highest_step_of_each_and_then_the_larger() {
        let text = r#"{"coresToReplicas": [[512, 5], [1, 1], [64, 3]], "nodesToReplicas": [[1, 1], [2, 2]]}"#;
        assert_eq!(
            [(0, 0), (2, 63), (2, 64), (100, 400), (1, 600)]
                .map(|(n, c)| replicas("ladder", text, n, c)),
            [1, 2, 3, 3, 5]
        );
        assert_eq!(
            replicas("ladder", r#"{"nodesToReplicas": [[0, 0], [6, 1]]}"#, 5, 20),
            0
        );
    }

    #[test]
    fn refuses_what_upstream_would() {
        for (data, cause) in [
            (json!({"linear": "{}", "ladder": "{}"}), "exactly one entry"),
            (
                json!({"linear": "{}"}),
                "give coresPerReplica or nodesPerReplica",
            ),
            (
                json!({"linear": r#"{"nodesPerReplica": 1, "min": 3, "max": 2}"#}),
                "max is below min",
            ),
            (json!({"ladder": r#"{"nodesToReplicas": [[1, -1]]}"#}), "-1"),
            (json!({"ladder": "{"}), "EOF"),
        ] {
            let message = Params::read(&data).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
