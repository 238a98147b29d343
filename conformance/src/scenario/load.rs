//! The `load` step, and what a scenario needs of the workload autoscalers.

use nodelab_input::{Problem, Source};
use nodelab_workloads::{Load, Needs, manifest};

use super::{
    File,
    manifests::{Folder, LoadError, Loaded},
    steps::Step,
};

/// Reads in the table that a load names.
pub(super) fn inline(
    load: &mut Load,
    folder: Folder<'_>,
    loaded: &mut Loaded,
) -> Result<(), LoadError> {
    load.check().map_err(LoadError::Step)?;
    let Some(path) = load.csv() else {
        return Ok(());
    };
    let missing = || LoadError::Step(Problem::at("csv", format!("there is no table at {path}")));
    let table = match folder {
        Folder::Disk(folder) if !folder.join(path).is_file() => return Err(missing()),
        Folder::Disk(folder) => loaded.read(&folder.join(path)).map_err(LoadError::File)?,
        Folder::BuiltIn(folder) => {
            let text = folder.get_file(path).and_then(|file| file.contents_utf8());
            Source::new(path, text.ok_or_else(missing)?)
        }
    };
    load.inline_csv(&table).map_err(LoadError::File)
}

/// Fills in the namespace. `made` has the kind, namespace and name of each workload so far.
pub(super) fn check(load: &mut Load, made: &[(String, String, String)]) -> Result<(), Problem> {
    let name = &load.workload;
    let mut namespaces = made
        .iter()
        .filter(|made| made.2 == *name)
        .map(|made| &made.1)
        .filter(|namespace| {
            load.namespace
                .as_ref()
                .is_none_or(|wanted| wanted == *namespace)
        });
    let refuse = |cause: String| Err(Problem::at("workload", cause));
    load.namespace = match namespaces.next() {
        None => return refuse(format!("no earlier step makes a workload called {name:?}")),
        Some(first) if namespaces.all(|other| other == first) => Some(first.clone()),
        Some(_) => return refuse(format!("several are called {name:?}; give the namespace")),
    };
    Ok(())
}

impl File {
    pub(crate) fn needs(&self) -> Needs {
        self.all_steps()
            .fold(Needs::default(), |needs, (_, _, step)| match step {
                Step::Load(_) => needs | Needs::METRICS,
                Step::Deploy(deploy) => needs | manifest::needs(&deploy.deployment()),
                Step::Apply(objects) => {
                    let objects = objects.as_array().into_iter().flatten();
                    objects.fold(needs, |needs, object| needs | manifest::needs(object))
                }
                _ => needs,
            })
    }

    /// Whether workloads' replicas matter to its conditions or its timeline.
    pub(crate) fn follows_replicas(&self) -> bool {
        let counts = |(_, _, step): (_, _, &Step)| matches!(step, Step::Expect(it) | Step::Hold(it) if it.count_replicas());
        self.needs().any_of(Needs::ALL) || self.all_steps().any(counts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Scenario;

    const HEAD: &str = "version: 1\ngroups: [{name: a, machine: {cpu: 2, memory: 8Gi}, min: 0, max: 1, size: 0}]\n\
                        steps:\n- deploy: {name: api, namespace: shop}\n";

    #[test]
    fn a_table_is_inlined_and_its_mistakes_are_placed() {
        let folder = tempfile::tempdir().unwrap();
        let read = |table: &str| {
            let step =
                "- load: {workload: api, csv: day.csv, over: 50 scan, usage: {cpu: 1}, per: 250}";
            std::fs::write(folder.path().join("day.csv"), table).unwrap();
            std::fs::write(folder.path().join("s.yaml"), format!("{HEAD}{step}")).unwrap();
            Scenario::read(folder.path().join("s.yaml"))
        };
        let scenario =
            read("Time,rps\r\n2026-01-31 09:00:00,0.1\r\n2026-01-31 10:30:00.25,1e-7\r\n").unwrap();
        let yaml = scenario.to_yaml();
        assert!(
            yaml.contains("at: 1h30m0.25s")
                && yaml.contains("namespace: shop")
                && !yaml.contains("csv"),
            "{yaml}"
        );
        assert_eq!(
            Scenario::parse("s.yaml", &yaml).unwrap().file,
            scenario.file
        );
        let message = read("Time,rps\n0,1\n60,many\n").unwrap_err().to_string();
        assert!(
            message.contains("day.csv:3:1: \"many\" is not a number"),
            "{message}"
        );
    }

    #[test]
    fn mistakes_in_loads_and_autoscalers_are_refused_at_their_line() {
        let object = |version: &str, kind: &str, rest: &str| {
            format!(
                "- apply: {{apiVersion: {version}, kind: {kind}, metadata: {{name: a}},\n    {rest}}}"
            )
        };
        let target = "{kind: Deployment, name: api}";
        let hpa = |version, rest| {
            object(
                version,
                "HorizontalPodAutoscaler",
                &format!("spec: {{scaleTargetRef: {target}, {rest}}}"),
            )
        };
        let vpa = |rest| {
            object(
                "autoscaling.k8s.io/v1",
                "VerticalPodAutoscaler",
                &format!("spec: {{targetRef: {target}, {rest}}}"),
            )
        };
        for (step, line, cause) in [
            (
                "- load: {workload: web, level: 1}".into(),
                5,
                "no earlier step makes",
            ),
            (
                "- load: {workload: api, csv: none.csv}".into(),
                5,
                "there is no table at",
            ),
            ("- load: {workload: api}".into(), 5, "give one of level"),
            (
                hpa("autoscaling/v1", "minReplicas: 3, maxReplicas: 2"),
                6,
                "maxReplicas must be 3 to",
            ),
            (
                hpa("autoscaling/v2", "maxReplicas: 2, metrics: [{type: Pods}]"),
                6,
                "beside the field",
            ),
            (
                hpa("autoscaling/v2beta2", "maxReplicas: 2"),
                5,
                "no longer serves",
            ),
            (
                vpa("updatePolicy: {updateMode: Always}"),
                6,
                "unknown variant `Always`",
            ),
            (
                object(
                    "v1",
                    "ConfigMap",
                    "data: {linear: '{\"nodesPerReplica\": 0}'}",
                ),
                6,
                "above 0",
            ),
        ] {
            let message = Scenario::parse("s", &format!("{HEAD}{step}"))
                .unwrap_err()
                .to_string();
            assert!(
                message.starts_with(&format!("s:{line}:")) && message.contains(cause),
                "{message}"
            );
        }
    }

    #[test]
    fn a_scenario_without_any_of_it_needs_nothing() {
        let file = Scenario::parse("s", HEAD).unwrap().file;
        assert_eq!(
            (file.needs(), file.follows_replicas()),
            (Needs::default(), false)
        );
    }
}
