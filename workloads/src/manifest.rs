//! Checks and adapts the objects that make demand, before they are applied.

use nodelab_input::Problem;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{Needs, Pace, horizontal, proportional, vertical};

const HORIZONTAL: &str = "HorizontalPodAutoscaler";

/// Returns the part of [`Demand`](crate::Demand) that must run for this object to have its effect,
/// if any.
pub fn needs(object: &Value) -> Needs {
    match object["kind"].as_str() {
        Some(HORIZONTAL) => Needs::HORIZONTAL,
        Some(vertical::KIND) => Needs::VERTICAL,
        _ if matches!(proportional::Task::declared_by(object), Ok(Some(_))) => Needs::PROPORTIONAL,
        _ => Needs::default(),
    }
}

/// Checks a horizontal, vertical or proportional autoscaler. Other objects pass.
pub fn check(object: &Value) -> Result<(), Problem> {
    let in_spec = match object["kind"].as_str() {
        Some(HORIZONTAL) => {
            let mut object = object.clone();
            upgrade(&mut object);
            decode(&object["spec"])
                .and_then(|spec| horizontal::Rules::read(&spec))
                .map(drop)
        }
        Some(vertical::KIND) => vertical::Spec::read(&object["spec"]).map(drop),
        _ => return proportional::check(object),
    };
    in_spec.map_err(|problem| problem.within("spec"))
}

/// Rewrites an `autoscaling/v1` HorizontalPodAutoscaler as `autoscaling/v2`, with any metrics and
/// behavior that its annotations hold left as annotations.
pub fn upgrade(object: &mut Value) {
    if object["kind"] != HORIZONTAL || object["apiVersion"] != "autoscaling/v1" {
        return;
    }
    object["apiVersion"] = "autoscaling/v2".into();
    let Some(spec) = object["spec"].as_object_mut() else {
        return;
    };
    if let Some(percent) = spec
        .remove("targetCPUUtilizationPercentage")
        .filter(|percent| !percent.is_null())
    {
        let target = json!({"type": "Utilization", "averageUtilization": percent});
        spec.insert(
            "metrics".into(),
            json!([{"type": "Resource", "resource": {"name": "cpu", "target": target}}]),
        );
    }
}

/// Shrinks the windows and periods in a HorizontalPodAutoscaler's `behavior`, rounding up to the
/// whole seconds that the API takes.
pub fn shrink(object: &mut Value, pace: Pace) {
    if pace == Pace::default() || object["kind"] != HORIZONTAL {
        return;
    }
    let Some(behavior) = object
        .pointer_mut("/spec/behavior")
        .and_then(Value::as_object_mut)
    else {
        return;
    };
    let shorten = |seconds: Option<&mut Value>| {
        if let Some(seconds) = seconds
            && let Some(given) = seconds.as_u64().and_then(|given| u32::try_from(given).ok())
        {
            *seconds = (pace.seconds(given).as_secs_f64().ceil() as u32)
                .max(given.min(1))
                .into();
        }
    };
    for (direction, is_up) in [("scaleUp", true), ("scaleDown", false)] {
        let rules = behavior.entry(direction).or_insert(Value::Null);
        if !rules.is_object() {
            *rules = json!({});
        }
        // The server would fill in periods of 15 s.
        if rules["policies"].is_null() {
            rules["policies"] = json!(horizontal::default_policies(is_up));
        }
        shorten(rules.get_mut("stabilizationWindowSeconds"));
        for policy in rules["policies"].as_array_mut().into_iter().flatten() {
            shorten(policy.get_mut("periodSeconds"));
        }
    }
}

/// Decodes, with the path to what is wrong.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value) -> Result<T, Problem> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let keys = error
            .path()
            .iter()
            .map(|key| key.to_string().trim_matches(['[', ']']).to_owned());
        keys.rev()
            .fold(Problem::new(error.inner()), Problem::within)
    })
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use nodelab_input::Timers;

    use super::*;

    #[test]
    fn a_v1_autoscaler_keeps_its_target() {
        let mut object = json!({"apiVersion": "autoscaling/v1", "kind": HORIZONTAL, "spec": {
            "scaleTargetRef": {"kind": "Deployment", "name": "web"}, "maxReplicas": 5, "targetCPUUtilizationPercentage": 60,
        }});
        assert_eq!(check(&object), Ok(()));
        upgrade(&mut object);
        assert_eq!(object["apiVersion"], "autoscaling/v2");
        assert_eq!(
            object["spec"]["metrics"][0]["resource"]["target"]["averageUtilization"],
            60
        );
        assert!(
            object["spec"]
                .get("targetCPUUtilizationPercentage")
                .is_none()
        );
    }

    #[test]
    fn timers_and_behavior_shrink_together() {
        let mut timers = Timers::default();
        let seconds =
            |pace: Pace| [pace.sync_period(), pace.stabilization()].map(|time| time.as_secs_f64());
        assert_eq!(seconds(Pace::of(&timers)), [15.0, 300.0]);
        timers.scan = Duration::from_millis(250);
        assert_eq!(seconds(Pace::of(&timers)), [0.375, 7.5]);

        let policy = |period| json!({"type": "Pods", "value": 1, "periodSeconds": period});
        let down = json!({"stabilizationWindowSeconds": 600, "policies": [policy(60)]});
        let mut object = json!({"kind": HORIZONTAL, "spec": {"behavior": {"scaleDown": down}}});
        shrink(&mut object, Pace::of(&timers));
        let behavior = &object["spec"]["behavior"];
        assert_eq!(
            behavior["scaleDown"],
            json!({"stabilizationWindowSeconds": 15, "policies": [policy(2)]})
        );
        assert_eq!(behavior["scaleUp"]["policies"][1]["periodSeconds"], 1);
    }
}
