//! What a core brings to the cluster before a scenario, and how to tell that it is ready.

use kube::api::DynamicObject;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::{Run, START_UP_SLACKS, Trouble, node_pools, objects::ObjectError, steps::Player};
use crate::{Finding, Readiness, Verdict, scenario::steps::Step};

/// How many scans a core has to become ready, besides its slack.
const SCANS_TO_BE_READY: u32 = 30;
const LOOKS_A_SCAN: u32 = 5;

pub(super) fn condition<'a>(object: &'a DynamicObject, name: &str) -> Option<&'a Value> {
    let conditions = object.data["status"]["conditions"].as_array()?;
    conditions.iter().find(|it| it["type"] == name)
}

/// Returns the messages of all unmet conditions. One condition may only sum up the others, which have the
/// cause.
fn complaints(object: &DynamicObject) -> String {
    let all = object.data["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    let unmet = all.filter(|it| it["status"] != "True");
    Vec::from_iter(unmet.map(|it| it["message"].to_string())).join(", ")
}

fn is_same(a: &Value, b: &Value) -> bool {
    let keys = ["/kind", "/metadata/name", "/metadata/namespace"];
    let text = |object: &Value, key| object.pointer(key).filter(|it| !it.is_null()).cloned();
    keys.into_iter().all(|key| text(a, key) == text(b, key))
}

fn applies(steps: &[Step], object: &Value) -> bool {
    steps.iter().any(|step| match step {
        Step::Apply(Value::Array(objects)) => objects.iter().any(|it| is_same(it, object)),
        _ => false,
    })
}

impl Readiness {
    fn reference(&self) -> Value {
        let metadata = json!({"name": self.name, "namespace": self.namespace});
        json!({"apiVersion": self.api_version, "kind": self.kind, "metadata": metadata})
    }
}

impl Run {
    /// The core's definitions come first, so that they take the place of nodelab's.
    pub(super) async fn define_kinds(&self, client: &kube::Client) -> Result<(), Trouble> {
        let usual = (self.scenario.settings().node_pools).then(|| node_pools::DEFINITIONS.iter());
        for definition in self
            .plan
            .definitions
            .iter()
            .chain(usual.into_iter().flatten())
        {
            let name = definition["metadata"]["name"].as_str().unwrap_or_default();
            let defined = node_pools::define(client, definition).await;
            defined.map_err(ObjectError::refused(&format!("the definition {name}")))?;
        }
        Ok(())
    }

    /// The steps that come before anything is asked of the core.
    fn opening_steps(&self) -> &[Step] {
        let steps = &self.scenario.file.steps;
        let applying = steps.iter().take_while(|it| matches!(it, Step::Apply(_)));
        &steps[..applying.count()]
    }

    /// An object that the scenario begins with takes the place of the core's of that name.
    pub(super) async fn apply_objects_of_core(&self, player: &Player) -> Result<(), Trouble> {
        let file = &self.scenario.file;
        let objects = player.stage.objects.of_core();
        for object in &self.plan.objects {
            if !applies(&file.setup, object) && !applies(self.opening_steps(), object) {
                node_pools::furnish(&player.mock, object);
                objects.apply(object).await?;
            }
        }
        Ok(())
    }

    /// A fault that has struck may be what holds the core up, and then the steps begin without it.
    pub(super) async fn wait_until_ready(&self, player: &Player) -> Result<(), Finding> {
        let file = &self.scenario.file;
        let mock = &player.mock;
        let scan = mock.timers().scan;
        let deadline =
            mock.elapsed() + scan * SCANS_TO_BE_READY + self.plan.slack * START_UP_SLACKS;
        for sign in &self.plan.ready {
            let reference = sign.reference();
            if applies(self.opening_steps(), &reference) && !applies(&file.setup, &reference) {
                continue;
            }
            loop {
                let why = match player.stage.objects.get(&reference).await {
                    Ok(object) => match condition(&object, &sign.condition) {
                        Some(it) if it["status"] == "True" => break,
                        Some(_) => format!("it says {}", complaints(&object)),
                        None => "it has no such condition".into(),
                    },
                    Err(error) => error.to_string(),
                };
                if mock.elapsed() < deadline {
                    sleep(scan / LOOKS_A_SCAN).await;
                } else if mock.faults().iter().any(|fault| fault.fired > 0) {
                    return Ok(());
                } else {
                    let Readiness {
                        kind,
                        name,
                        condition,
                        ..
                    } = sign;
                    let message = format!("the {kind} {name} did not become {condition}: {why}");
                    return Err(Finding::new(
                        Verdict::Error,
                        "core",
                        mock.elapsed(),
                        message,
                    ));
                }
            }
        }
        Ok(())
    }
}
