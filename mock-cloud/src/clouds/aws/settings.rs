//! The settings that only an Auto Scaling group has.

use serde_json::json;

use super::resources::{Source, TemplateVersion};
use crate::world::{Fleet, Group, Settings};

pub(super) fn add(fleet: &Fleet, group: &Group, settings: &mut Settings) {
    let spec = &group.spec;
    let options = &group.spec.aws;
    for process in &options.suspended {
        let name = json!(process);
        let name = name.as_str().unwrap_or_default();
        settings.flag(format_args!("suspended {name}"), true);
    }
    for (name, hook) in [
        ("launch-hook", options.launch_hook),
        ("terminate-hook", options.terminate_hook),
    ] {
        if let Some(holds_for) = hook {
            settings.set(name, holds_for);
        }
    }
    for (name, value) in options.edits.settings.iter() {
        settings.set(name, value);
    }
    let named = |used: &TemplateVersion| format!("{}:{}", used.name, used.version);
    match fleet.aws().source(group) {
        Some(Source::Configuration(name)) => settings.set("template", name),
        Some(Source::Template(used)) => settings.set("template", named(used)),
        Some(Source::Mixed(used, mix)) => {
            settings.set("template", named(used));
            settings.set_concealed(
                "mixed-instances",
                &format!("{mix:?} {:?}", Vec::from_iter(mix.distribution.iter())),
            );
        }
        None => {}
    }
    // Any other group has its labels and taints among its tags.
    if options.managed {
        for (key, value) in &spec.labels {
            settings.set_concealed(format_args!("label {key}"), value);
        }
        for taint in &spec.taints {
            let name = format!("taint {}:{}", taint.key, taint.effect);
            settings.set_concealed(name, &taint.value);
        }
    }
}
