//! Gives a new pod the recommended requests.

use serde_json::Value;

use super::spec::{Mode, Recommendation, Spec};
use crate::pod::{millis, written};

pub(super) fn admit(pod: &mut Value, spec: &Spec, recommendation: &Recommendation) {
    if spec.update_policy.update_mode == Mode::Off {
        return;
    }
    for container in pod
        .pointer_mut("/spec/containers")
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        let name = container["name"].as_str().unwrap_or_default().to_owned();
        for (resource, range) in recommendation.get(&name).into_iter().flatten() {
            let resource = resource.name();
            let amounts = &mut container["resources"];
            let [request, limit] =
                ["requests", "limits"].map(|key| amounts[key][resource].as_str().and_then(millis));
            let mut target = range.target;
            match limit.filter(|limit| *limit > 0) {
                Some(limit) if spec.keeps_limits(&name) => target = target.min(limit),
                Some(limit) => {
                    let request = request.filter(|request| *request > 0).unwrap_or(limit);
                    let in_proportion =
                        i128::from(target) * i128::from(limit) / i128::from(request);
                    amounts["limits"][resource] =
                        written(resource, in_proportion.try_into().unwrap_or(i64::MAX)).into();
                }
                None => {}
            }
            amounts["requests"][resource] = written(resource, target).into();
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::{recommender::Range, spec::Resource};
    use super::*;

    /// What a container with 100m and a limit of 200m is given, when 600m and 1Gi are recommended.
    fn admitted(mut policy: Value) -> Value {
        policy["containerName"] = "*".into();
        let spec = json!({"targetRef": {"kind": "Deployment", "name": "a"}, "resourcePolicy": {"containerPolicies": [policy]}});
        let spec = Spec::read(&spec).unwrap();
        let exactly = |target| Range {
            lower: target,
            target,
            upper: target,
        };
        let uncapped = [(
            "c".into(),
            [
                (Resource::Cpu, exactly(600)),
                (Resource::Memory, exactly(1000 << 30)),
            ]
            .into(),
        )]
        .into();
        let mut pod = json!({"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": "100m"}, "limits": {"cpu": "200m"}}}]}});
        admit(&mut pod, &spec, &spec.bound(&uncapped));
        let given = &pod["spec"]["containers"][0]["resources"];
        json!([
            given["requests"]["cpu"],
            given["limits"]["cpu"],
            given["requests"]["memory"]
        ])
    }

    #[test]
    fn policies_shape_what_a_new_pod_gets() {
        for (policy, given) in [
            (json!({}), json!(["600m", "1200m", "1Gi"])),
            (
                json!({"maxAllowed": {"cpu": "500m"}, "minAllowed": {"memory": "2Gi"}}),
                json!(["500m", "1", "2Gi"]),
            ),
            (
                json!({"controlledValues": "RequestsOnly"}),
                json!(["200m", "200m", "1Gi"]),
            ),
            (
                json!({"controlledResources": ["memory"]}),
                json!(["100m", "200m", "1Gi"]),
            ),
            (json!({"mode": "Off"}), json!(["100m", "200m", null])),
        ] {
            assert_eq!(admitted(policy.clone()), given, "{policy}");
        }
    }
}
