//! Files of version 1 must open whole in every later release. The samples are never edited.

use std::{collections::BTreeSet, path::PathBuf, time::Duration};

use nodelab::cores::{External, Profile, Via};
use nodelab_conformance::{
    Clock, Cloud, Core, Feature, KnownDeviation, PlanRequest, Report, Scenario,
};
use nodelab_input::Source;
use serde_json::{Value, json};

use crate::common::{Folder, nodelab};

fn sample(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests", "v1", name]
        .iter()
        .collect()
}

/// Samples of the keys that version 1 has gained since it was first released.
const ADDITIONS: &str = "../v1-additions";

/// Everything that was written is still there. More may have been added.
fn assert_kept(written: &Value, read: &Value, path: &str) {
    match written {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_kept(value, &read[key], &format!("{path}/{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(read.as_array().map(Vec::len), Some(items.len()), "{path}");
            for (index, item) in items.iter().enumerate() {
                assert_kept(item, &read[index], &format!("{path}/{index}"));
            }
        }
        _ => assert_eq!(written, read, "{path}"),
    }
}

fn as_written(name: &str) -> Value {
    Source::read(&sample(name)).unwrap().parse().unwrap()
}

fn as_read(name: &str) -> Value {
    let scenario = Scenario::read(sample(name)).unwrap();
    drop(scenario.world(Cloud::Aws, Default::default()).unwrap());
    Source::new("read", scenario.to_yaml()).parse().unwrap()
}

/// The names of fields anywhere in a value, or with `is_schema`, those that it declares.
fn keys(value: &Value, is_schema: bool) -> BTreeSet<String> {
    let named = if is_schema {
        &value["properties"]
    } else {
        value
    };
    let own = named.as_object().into_iter().flat_map(|it| it.keys());
    let inner = (value.as_object().into_iter().flat_map(|it| it.values()))
        .chain(value.as_array().into_iter().flatten());
    let below = inner.flat_map(|it| keys(it, is_schema));
    own.cloned().chain(below).collect()
}

#[test]
fn every_key_of_a_format_is_in_a_sample() {
    for format in ["scenario", "profile"] {
        let mut left = keys(&nodelab(&["schema", format]).exits(0).json(), true);
        assert!(left.contains("version"));
        let folders = ["", ADDITIONS].map(|folder| sample(folder).read_dir().unwrap());
        for entry in folders.into_iter().flatten() {
            let name = entry.unwrap().path().display().to_string();
            if name.ends_with(&format!("{format}.yaml")) {
                left = &left - &keys(&as_written(&name), false);
            }
        }
        assert_eq!(left, BTreeSet::new(), "add a {format} with these keys");
    }
}

#[test]
fn a_scenario_keeps_every_value() {
    let added = format!("{ADDITIONS}/false-read-scenario.yaml");
    let only_groups = format!("{ADDITIONS}/only-groups-scenario.yaml");
    let real_nodes = format!("{ADDITIONS}/real-nodes-scenario.yaml");
    for name in [
        "scenario.yaml",
        "pools-scenario.yaml",
        &added,
        &only_groups,
        &real_nodes,
        &format!("{ADDITIONS}/imported-scenario.yaml"),
    ] {
        assert_kept(&as_written(name), &as_read(name), name);
    }
    let linking = as_read(&format!("{ADDITIONS}/linking-scenario.yaml"));
    assert_eq!(linking["groups"][0]["name"], "web");
    assert_eq!(
        as_read("table-scenario.yaml")["steps"][1]["load"]["steps"],
        json!([{"at": "0s", "level": 10.5}, {"at": "5m", "level": 30.5}])
    );
}

#[test]
fn a_report_keeps_every_value() {
    for name in ["report.json", &format!("{ADDITIONS}/terms-report.json")] {
        let report = Report::read(&sample(name)).unwrap();
        assert_kept(&as_written(name), &json!(report), name);
        report.write(Folder::new().root()).unwrap();
    }
}

#[test]
fn a_later_report_is_refused_by_its_version() {
    let folder = Folder::new();
    let file = folder.write("report.json", r#"{"version": 2, "results": {}}"#);
    let said = nodelab(&["compare", &file, &file]).exits(2).stderr;
    assert!(said.contains("version 1, not 2"), "{said}");
}

/// A profile cannot be written back, but it refuses any key that it does not know.
#[test]
fn a_profile_keeps_its_meaning() {
    let profile = Profile::read(&sample("profile.yaml")).unwrap();
    let core = External::builder(profile).via(Via::Native).build().unwrap();
    assert_eq!(core.name(), "version-1 via native");
    let plan_on = |core: &External, cloud| core.plan(&PlanRequest::new(cloud, Clock::Wall));
    assert!(plan_on(&core, Cloud::Aws).is_err());
    let plan = plan_on(&core, Cloud::Gce).unwrap();
    assert!(plan.supports(Feature::Drain) && !plan.supports(Feature::Gpus));
    let times = [plan.timers.scan, plan.timers.unneeded, plan.slack];
    assert_eq!(times, [400, 7000, 11_000].map(Duration::from_millis));
    assert_eq!(
        (plan.surge, plan.lease),
        (2, ("ops".into(), "leader".into()))
    );
    let mut known = KnownDeviation::new("throttling", "It retries at once. (seen in 0.30)");
    known.cloud = Some(Cloud::Gce);
    known.rule = Some("call-budget".into());
    known.is_intermittent = true;
    assert_eq!(core.known_deviations(), [known]);

    let attached = Profile::read(&sample("attach-profile.yaml")).unwrap();
    assert_eq!(attached.name(), "version-1-attached");

    let added = sample(&format!("{ADDITIONS}/flag-meanings-profile.yaml"));
    let core = External::builder(Profile::read(&added).unwrap()).flag("--gpus=t4:1:4");
    let plan = plan_on(&core.build().unwrap(), Cloud::Aws).unwrap();
    assert!(plan.settings.max_gpus == Some(4) && !plan.removes_empty_nodes);

    let zonal = Profile::read(&sample(&format!("{ADDITIONS}/zonal-groups-profile.yaml"))).unwrap();
    let suite = nodelab_conformance::Suite::new(External::builder(zonal).build().unwrap());
    let wide = nodelab_conformance::Scenario::parse(
        "wide.yaml",
        "version: 1\ngroups: [{name: wide, machine: {cpu: 2, memory: 8Gi}, max: 3, zones: [a, b]}]\nsteps: [{wait: 1s}]",
    );
    let skipped = suite
        .clouds([Cloud::Gce])
        .scenarios([wide.unwrap()])
        .run()
        .results
        .remove(0);
    assert!(
        skipped.to_string().contains("a group in several zones"),
        "{skipped}"
    );

    let added = Profile::read(&sample(&format!("{ADDITIONS}/readiness-profile.yaml"))).unwrap();
    assert!(added.listens_everywhere());
    let plan = plan_on(&External::builder(added).build().unwrap(), Cloud::Aws).unwrap();
    assert_eq!(plan.fixed_timers, [nodelab_conformance::Timer::Provision]);
    assert_eq!(plan.definitions[0]["metadata"]["name"], "cores.example.com");
    assert_eq!(plan.ready[0].namespace.as_deref(), Some("ops"));

    let added = Profile::read(&sample(&format!("{ADDITIONS}/version-profile.yaml"))).unwrap();
    let plan = plan_on(&External::builder(added).build().unwrap(), Cloud::Aws).unwrap();
    assert_eq!(plan.version_after.as_deref(), Some("core "));

    let pools = Profile::read(&sample("pools-profile.yaml")).unwrap();
    let core = External::builder(pools).build().unwrap();
    let plan = plan_on(&core, Cloud::Aws).unwrap();
    assert_eq!((plan.has_groups, plan.swap_surge), (false, 3));
}
