//! Scenario files and manifests as people write them, well and badly.

use crate::common::{Folder, nodelab};

const GOOD: &str = "version: 1
groups:
  - name: lab
    machine: {cpu: 2, memory: 8Gi}
    min: 1
    max: 3
    labels: {capacity-lab: true}
steps:
  - apply: web.yaml
  - scale: {deployment: web, replicas: 2}
  - expect:
      groups: {lab: {target: 2}}
      pods: {running: 2}
      within: boot + 5 scan
";

const WEB: &str = "apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector: {capacity-lab: true}
      containers:
        - name: web
          image: pause
          resources:
            requests: {cpu: 1.5, memory: 256Mi}
";

#[test]
fn a_mistake_gives_exit_2_with_the_file_line_and_cause() {
    let mistakes = [
        (
            "    min: 1",
            "    minimum: 1",
            "s.yaml:5:",
            "unknown field `minimum`",
        ),
        ("8Gi", "8GB", "s.yaml:4:", "\"8GB\" is not a quantity"),
        ("min: 1", "min: 4", "s.yaml:5:", "min 4 is above max 3"),
        (
            "web.yaml",
            "gone.yaml",
            "s.yaml:9:",
            "there is no manifest at",
        ),
        (
            "version: 1",
            "version: 2\nnovelty: 1",
            "s.yaml:1:",
            "version: 1",
        ),
        (
            "{cpu: 2, memory: 8Gi}",
            "m99.huge",
            "s.yaml:4:",
            "no machine type \"m99.huge\"",
        ),
        (
            "{lab: {target",
            "{lob: {target",
            "s.yaml:12:",
            "no group is called \"lob\"",
        ),
        ("{target: 2}", "{targets: 2}", "s.yaml:12:", "targets"),
        (
            "{target: 2}",
            "{target: 3..1}",
            "s.yaml:12:",
            "rising range",
        ),
        ("5 scan", "5 scans", "s.yaml:14:", "is not a time"),
        (
            "      within: boot + 5 scan\n",
            "",
            "s.yaml:12:",
            "needs `within`",
        ),
        (
            "deployment: web",
            "deployment: api",
            "s.yaml:10:",
            "no earlier step makes a Deployment",
        ),
        (
            "  - apply",
            "  - lift: x\n  - apply",
            "s.yaml:9:",
            "no earlier rule has the id",
        ),
        (
            "  - apply",
            "  - fault: {kind: meteor}\n  - apply",
            "s.yaml:9:",
            "meteor",
        ),
        (
            "  - apply",
            "  - fault: {kind: stockout, zone: mars}\n  - apply",
            "s.yaml:9:",
            "\"mars\" is not",
        ),
        (
            "  - apply",
            "  - deploy: {name: a, requests: {cpu: lots}}\n  - apply",
            "s.yaml:9:",
            "not a quantity",
        ),
        (
            "256Mi",
            "256MB",
            "web.yaml:14:",
            "\"256MB\" is not a quantity",
        ),
        (
            "nodeSelector",
            "nodeSelecter",
            "web.yaml:9:",
            "no field `nodeSelecter`",
        ),
        (
            "image: pause",
            "image: [pause]",
            "web.yaml:12:",
            "expected a string",
        ),
        (
            "apps/v1",
            "extensions/v1beta1",
            "web.yaml:1:",
            "no longer serves",
        ),
    ];
    for (right, wrong, place, cause) in mistakes {
        let folder = Folder::new();
        let edit = |name: &str, text: &str| {
            if place.starts_with(name) {
                text.replace(right, wrong)
            } else {
                text.into()
            }
        };
        folder.write("web.yaml", edit("web.yaml", WEB));
        let file = folder.write("s.yaml", edit("s.yaml", GOOD));
        let said = nodelab(&["run", &file, "--report", &folder.path("out")])
            .exits(2)
            .stderr;
        assert!(
            said.contains(place) && said.contains(cause),
            "{wrong}: {said}"
        );
        assert!(!folder.root().join("out").exists(), "{wrong}");
    }
}

#[test]
fn files_saved_by_powershell_run() {
    let utf16 = |text: &str| {
        format!("\u{FEFF}{}", text.replace('\n', "\r\n"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    let folder = Folder::new();
    folder.write("web.yaml", utf16(WEB));
    nodelab(&["run", &folder.write("s.yaml", utf16(GOOD))]).exits(0);
}

#[test]
fn a_folder_of_helm_output_and_a_dump_is_applied_as_it_is() {
    let helm = format!(
        "---\n# Source: chart/templates/empty.yaml\n---\napiVersion: v1\nkind: Service\nmetadata: {{name: web}}\n---\n{}",
        WEB.replace("{name: web}", "{name: web, namespace: shop}")
            .replace(
                "      containers",
                "      serviceAccountName: web\n      containers"
            )
    );
    let dump = "apiVersion: v1
kind: List
items:
  - apiVersion: apps/v1
    kind: StatefulSet
    metadata: {name: db, namespace: shop, uid: a1, resourceVersion: '81', creationTimestamp: '2026-01-01T00:00:00Z'}
    spec:
      selector: {matchLabels: {app: db}}
      template:
        metadata: {labels: {app: db}, creationTimestamp: null}
        spec: {containers: [{name: db, image: pause, resources: {}}]}
    status: {replicas: 1}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: db-0
      namespace: shop
      uid: b2
      ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: a1, controller: true}]
    spec: {nodeName: ip-10-9-9-9, containers: [{name: db, image: pause}]}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: migrate, namespace: shop}
    spec: {template: {spec: {restartPolicy: Never, containers: [{name: m, image: pause}]}}}
";
    let folder = Folder::new();
    folder.write("app/chart/all.yaml", helm);
    folder.write("app/dump.yml", dump);
    folder.write("app/README.md", "not a manifest");
    let file = folder.write(
        "s.yaml",
        GOOD.replace("web.yaml", "app")
            .replace("running: 2", "running: 4, pending: 0"),
    );
    assert!(
        nodelab(&["run", &file])
            .exits(0)
            .stderr
            .contains("passing over v1 Service web")
    );
}

#[test]
fn editors_and_shells_are_told_what_there_is() {
    let schema = nodelab(&["schema", "scenario"]).exits(0).json();
    assert_eq!(schema["required"], serde_json::json!(["version"]));
    assert!(schema.to_string().contains("never-registers"));
    assert!(nodelab(&["schema", "profile"]).exits(0).json()["properties"]["version"].is_object());
    assert!(
        nodelab(&["completions", "bash"])
            .exits(0)
            .stdout
            .contains("--core-bin")
    );
}

#[test]
fn labels_keep_their_spelling_without_quotes() {
    let unquoted = |text: &str| text.replace("capacity-lab: true", "version: 1.10, rack: 007");
    let folder = Folder::new();
    let with_env = WEB.replace(
        "image: pause",
        "image: pause\n          env: [{name: PORT, value: 80}]",
    );
    folder.write("web.yaml", unquoted(&with_env));
    let file = folder.write("s.yaml", unquoted(GOOD));
    nodelab(&["run", &file]).exits(0);

    folder.write("web.yaml", "# nothing yet\n");
    let said = nodelab(&["run", &file]).exits(2).stderr;
    assert!(said.contains("web.yaml: holds no object"), "{said}");
}

/// Runs `GOOD` with these documents after `WEB`.
fn run_with(more: &str) -> crate::common::Ended {
    let folder = Folder::new();
    folder.write("web.yaml", format!("{WEB}---\n{more}"));
    let scenario = GOOD.replace("running: 2", "running: 2, pending: 0");
    nodelab(&[
        "run",
        &folder.write("s.yaml", format!("{scenario}faults:\n")),
    ])
}

#[test]
fn what_asks_for_nothing_in_a_dump_stays_out() {
    let pod = |name, metadata, status| {
        format!(
            "- {{apiVersion: v1, kind: Pod, metadata: {{name: {name}, {metadata}}}, spec: {{containers: [{{name: c, image: i}}]}}, status: {{{status}}}}}\n"
        )
    };
    let dump = [
        "Pulled: example.com/chart:1\nDigest: sha256:0\n---\n{}\n---\napiVersion: v1\nkind: List\nitems:\n".into(),
        pod("done", "", "phase: Succeeded"),
        pod("probe", "annotations: {helm.sh/hook: 'test,pre-delete'}", ""),
        pod("going", "deletionTimestamp: '2026-01-01T00:00:00Z'", ""),
        pod("agent", "ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: gone, uid: a}]", ""),
        pod("web-5d-x", "labels: {pod-template-hash: 5d}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-5d, uid: b}]", ""),
        "- {apiVersion: batch/v1, kind: Job, metadata: {name: nightly}, status: {conditions: [{type: Complete, status: 'True'}]}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: system-node-critical}, value: 2000001000}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: blank, namespace: '', labels: {unset: null, commit: 12e4567}}}
- {apiVersion: example.com/v1, kind: Job, metadata: {name: theirs}}
".into(),
    ];
    let said = run_with(&dump.concat()).exits(0).stderr;
    for name in ["done", "probe", "agent", "nightly", "theirs"] {
        assert!(said.contains(name), "{name}: {said}");
    }
}

#[test]
fn a_slip_in_a_manifest_is_not_laid_on_the_core() {
    let other = WEB.replace("web", "api");
    let vpa = "{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscaler, metadata: {name: v, labels: 'app:api'}}";
    for (document, code, expected) in [
        (
            other.replace("apps/v1", "app/v1"),
            2,
            "it has Deployment in apps/v1",
        ),
        (
            other.replace("Deployment", "deployment"),
            2,
            "it has Deployment in apps/v1",
        ),
        (
            other.replace("memory:", "mem:"),
            2,
            "\"mem\" is no resource",
        ),
        (other.replace("Deployment", "Deploymnet"), 2, "has no kind"),
        (vpa.into(), 2, "labels: expected a map"),
        (
            other.replace(
                "      containers",
                "      priorityClassName: high\n      containers",
            ),
            0,
            "no step supplies the PriorityClass high",
        ),
    ] {
        let said = run_with(&document).exits(code).stderr;
        assert!(said.contains(expected), "{said}");
    }
}
