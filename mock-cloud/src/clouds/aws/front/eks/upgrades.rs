//! A managed node group's rolling update: new instances first, and then the old ones are drained.

use axum::{
    body::Bytes,
    extract::{Path, RawQuery, State},
    response::Response,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    super::{Clock, Form, Outcome, errors::brief},
    find, invalid, parse, reply,
};
use crate::{
    CallClass, GroupSpec, MockCloud,
    clouds::aws::{
        origin::apply_source,
        resources::{Mix, Source, TemplateVersion},
        uuid,
    },
    world::{Call, Drain, Ending, Kept, Pace, Refusal, Turnover, World},
};

#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct UpdateConfig {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_unavailable: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_unavailable_percentage: Option<u8>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct TemplateChoice {
    id: Option<String>,
    name: Option<String>,
    version: Option<String>,
}

impl TemplateChoice {
    /// `types` are the group's own, and without any the template's is launched.
    pub(super) fn apply(
        &self,
        spec: &mut GroupSpec,
        mut types: Vec<String>,
        world: &World,
    ) -> Outcome {
        let mut templates = world.fleet.aws().templates.values();
        let template = (templates
            .find(|it| self.id.as_ref() == Some(&it.id) || self.name.as_ref() == Some(&it.name)))
        .ok_or_else(|| invalid("The launch template could not be found"))?;
        let version = (template.number(self.version.as_deref().unwrap_or_default()))
            .ok_or_else(|| invalid("The launch template has no such version"))?;
        let data = &template.versions[version - 1].0;
        match &data.instance_type {
            Some(own) => types = vec![own.clone()],
            None if types.is_empty() => types.extend(spec.machine.name().map(str::to_owned)),
            None => {}
        }
        let name = template.name.clone();
        let version = version.to_string();
        let kept = &mut spec.aws.edits.nodegroup;
        kept.set(
            "launchTemplate",
            json!({"id": template.id, "name": name, "version": version}),
        );
        kept.set("amiType", data.image.as_ref().map(|_| "CUSTOM"));
        let source = Source::Mixed(
            TemplateVersion { name, version },
            Mix::of_types(types, spec.spot).into(),
        );
        apply_source(spec, source, world).map_err(invalid)
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
struct NewVersion {
    version: Option<String>,
    release_version: Option<String>,
    launch_template: Option<TemplateChoice>,
    force: bool,
    #[serde(rename = "clientRequestToken")]
    _token: Option<String>,
}

pub(super) async fn start(
    State(mock): State<MockCloud>,
    Path((cluster, name)): Path<(String, String)>,
    body: Bytes,
) -> Response {
    let call = Call::new(CallClass::Other, "eks:UpdateNodegroupVersion").group(brief(&name));
    let started = mock.write(call, |world, cause| {
        let group = find(&world.fleet, &cluster, &name)?;
        let asked = parse::<NewVersion>(&body)?;
        if group.turnover().is_some() {
            let message = "Nodegroup cannot be updated as it is currently not in Active State";
            return Err(Refusal::native(409, "ResourceInUseException", message));
        }
        let mut spec = group.spec.clone();
        if let Some(template) = &asked.launch_template {
            let types = [
                std::slice::from_ref(&group.machine.name),
                &spec.aws.instance_types,
            ]
            .concat();
            template.apply(&mut spec, types, world)?;
        }
        let kept = &mut spec.aws.edits.nodegroup;
        for (name, value) in [
            ("version", asked.version),
            ("releaseVersion", asked.release_version),
        ] {
            for value in value.into_iter() {
                kept.set(name, value);
            }
        }
        let config = UpdateConfig::deserialize(kept.get("updateConfig")).unwrap_or_default();
        let share = (config.max_unavailable_percentage)
            .map(|it| group.target as usize * usize::from(it) / 100);
        let pace = Pace {
            at_once: config
                .max_unavailable
                .map(usize::from)
                .or(share)
                .unwrap_or(1),
            launches_first: true,
            warmup: world.timers.boot,
            drain: if asked.force {
                Drain::OrForce
            } else {
                Drain::OrFail
            },
            ..Pace::default()
        };
        let old = world.fleet.members(group).map(|it| it.serial).collect();
        world
            .update_group(&name, |own| *own = spec)
            .map_err(invalid)?;
        world.begin_turnover(&name, old, pace, Kept::default(), cause);
        let turnover = find(&world.fleet, &cluster, &name)?.turnover();
        Ok(turnover
            .map(|it| version_update(it, Clock::of(&mock)))
            .unwrap_or_default())
    });
    reply("UpdateNodegroupVersion", started.await)
}

fn version_update_id(turnover: &Turnover) -> String {
    uuid(&format!("update {}", turnover.id)).to_string()
}

fn version_update(turnover: &Turnover, clock: Clock) -> Value {
    let failure = |code, message| {
        (
            "Failed",
            json!([{"errorCode": code, "errorMessage": message}]),
        )
    };
    let (status, errors) = match turnover.ended {
        None => ("InProgress", json!([])),
        Some((Ending::Done, _)) => ("Successful", json!([])),
        Some((Ending::Undrained, _)) => failure(
            "PodEvictionFailure",
            "Reached max retries while trying to evict pods from nodes in node group",
        ),
        Some(_) => failure(
            "NodeCreationFailure",
            "Couldn't proceed with upgrade process as new nodes are not joining node group",
        ),
    };
    let created = clock.at(turnover.began_at).as_second();
    json!({"update": {"id": version_update_id(turnover), "status": status, "type": "VersionUpdate", "createdAt": created, "errors": errors}})
}

pub(super) fn config_update_id(group: &str, revision: u64) -> String {
    uuid(&format!("{group} {revision}")).to_string()
}

pub(super) fn config_update(id: &str) -> Value {
    json!({"update": {"id": id, "status": "Successful", "type": "ConfigUpdate"}})
}

pub(super) async fn describe(
    State(mock): State<MockCloud>,
    Path((cluster, id)): Path<(String, String)>,
    RawQuery(query): RawQuery,
) -> Response {
    let form = Form::parse(query.unwrap_or_default().as_bytes(), b"").unwrap_or_default();
    let described = mock.read(
        Call::new(CallClass::Read, "eks:DescribeUpdate"),
        |fleet, _| {
            let group = find(
                fleet,
                &cluster,
                brief(form.value("nodegroupName").unwrap_or_default()),
            )?;
            match group
                .turnovers
                .iter()
                .find(|it| version_update_id(it) == id)
            {
                Some(turnover) => Ok(version_update(turnover, Clock::of(&mock))),
                None if (1..group.revision).any(|it| config_update_id(group.name(), it) == id) => {
                    Ok(config_update(&id))
                }
                None => Err(Refusal::native(
                    404,
                    "ResourceNotFoundException",
                    "No update found for this id.",
                )),
            }
        },
    );
    reply("DescribeUpdate", described.await)
}
