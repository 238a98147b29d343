//! The real kubectl against the gate, in front of the embedded cluster and of a real one.

use std::{path::PathBuf, process::Stdio, time::Duration};

use nodelab_cluster::Cluster;
use nodelab_mock_cloud::{
    Cloud, Fault, FaultKind, GroupSpec, MockCloud, Phase, Server, clouds::clusterapi::Version,
};
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, process::Command};

use crate::lab::*;

const BATCH: &str = "
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: batch
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: '1'
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '4'
spec:
  clusterName: nodelab
  template:
    spec:
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: NodelabMachineTemplate, name: batch}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: NodelabMachineTemplate
metadata: {name: batch}
spec: {template: {spec: {instanceType: m5.xlarge}}}
";

struct Kubectl {
    program: PathBuf,
    home: TempDir,
    server: Server,
}

fn program() -> Option<PathBuf> {
    let directory = nodelab_testing::outside_program("NODELAB_CONTROL_PLANE");
    Some(directory?.join("kubectl"))
}

impl Kubectl {
    async fn start(program: PathBuf, mock: &MockCloud) -> Self {
        Self {
            program,
            home: TempDir::new().unwrap(),
            server: mock.listen("127.0.0.1:0".parse().unwrap()).await.unwrap(),
        }
    }

    async fn feed(&self, arguments: &str, input: &str) -> Result<String, String> {
        let mut command = Command::new(&self.program);
        command
            .env_clear()
            .env("HOME", self.home.path())
            .kill_on_drop(true);
        command
            .args(["--server", &self.server.url()])
            .args(arguments.split(' '));
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .await
            .unwrap();
        let output = child.wait_with_output().await.unwrap();
        match output.status.success() {
            true => Ok(String::from_utf8(output.stdout).unwrap()),
            false => Err(String::from_utf8(output.stderr).unwrap()),
        }
    }

    async fn run(&self, arguments: &str) -> String {
        self.feed(arguments, "").await.unwrap()
    }

    async fn wait_until(&self, group: &str, field: &str, count: u32) {
        let wait =
            format!("wait md/{group} --timeout=90s --for=jsonpath={{.status.{field}}}={count}");
        self.run(&wait).await;
    }
}

fn quick_mock(group: GroupSpec) -> MockCloud {
    let builder = MockCloud::builder(Cloud::ClusterApi).node_label("nodelab.dev/run", "test");
    builder.group(group).start().unwrap()
}

async fn drive(kubectl: &Kubectl, lab: &Lab) {
    assert!(kubectl.run("get machinedeployments").await.contains("web"));
    kubectl.run("scale md/web --replicas=3").await;
    kubectl.wait_until("web", "readyReplicas", 3).await;
    let machines = kubectl.run("get machines --chunk-size=1 -o name").await;
    assert_eq!((machines.lines().count(), lab.running().len()), (3, 3));

    kubectl
        .run(&format!("delete {}", machines.lines().next().unwrap()))
        .await;
    assert_eq!(lab.causes(Phase::Terminating), ["client machines:delete"]);
    kubectl.wait_until("web", "readyReplicas", 3).await;

    for (size, fault, code) in [
        (4, FaultKind::Quota, "VcpuLimitExceeded"),
        (5, FaultKind::Stockout, "InsufficientInstanceCapacity"),
    ] {
        let rule = lab.fault(Fault::new(fault));
        kubectl
            .run(&format!("scale md/web --replicas={size}"))
            .await;
        kubectl.wait_until("web", "replicas", size).await;
        let conditions = kubectl
            .run("get machines -o jsonpath={..conditions[*].message}")
            .await;
        assert!(conditions.contains(code), "{conditions}");
        lab.mock.lift_fault(&rule).unwrap();
    }
    kubectl.wait_until("web", "readyReplicas", 5).await;

    for (fault, said) in [
        (Fault::new(FaultKind::AccessDenied), "(Forbidden)"),
        (Fault::new(FaultKind::ExpiredCredentials), "(Unauthorized)"),
        (Fault::new(FaultKind::ApiError), "(InternalError)"),
        (
            Fault::new(FaultKind::Throttle).retry_after(Duration::from_secs(1)),
            "(TooManyRequests)",
        ),
    ] {
        let rule = lab.fault(fault);
        let error = kubectl.feed("get md/web", "").await.unwrap_err();
        assert!(error.contains(said), "{error}");
        lab.mock.lift_fault(&rule).unwrap();
    }

    kubectl.feed("apply -f -", BATCH).await.unwrap();
    kubectl.wait_until("batch", "readyReplicas", 1).await;
    kubectl.run("annotate --overwrite md/batch cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size=6").await;
    let batch = lab.mock.state().group("batch").unwrap().clone();
    assert_eq!(
        (batch.min, batch.max, batch.target, batch.cpu),
        (1, 6, 1, 4)
    );
    kubectl.run("delete md/batch").await;
    assert_eq!(lab.mock.state().group("batch").unwrap().terminated, 1);
}

#[tokio::test]
async fn kubectl_drives_the_mock_on_the_embedded_cluster() {
    let Some(program) = program() else { return };
    let lab = Lab::join(quick_mock(web(2)), Cluster::embedded()).await;
    drive(&Kubectl::start(program, &lab.mock).await, &lab).await;
}

#[tokio::test]
async fn the_mock_runs_on_a_real_control_plane_and_again_after_a_clean_up() {
    let Some(program) = program() else { return };
    let lab = Lab::join(quick_mock(web(2)), Cluster::local().await.unwrap()).await;
    let kubectl = Kubectl::start(program.clone(), &lab.mock).await;
    drive(&kubectl, &lab).await;

    let group = lab.group().await;
    let mut ids = lab.running();
    lab.fault(Fault::new(FaultKind::StaleRead).delay(Duration::from_secs(2)));
    for _ in 0..2 {
        group
            .delete(&[ids.remove(1)])
            .await
            .unwrap()
            .remove(0)
            .outcome
            .unwrap();
    }
    kubectl.wait_until("web", "replicas", 3).await;
    assert_eq!((lab.running(), lab.marks().await), (ids, 0));

    let cluster = lab.leave();
    let kinds = "md,ms,machines,nodelabmachinetemplates";
    let ours = kubectl
        .run(&format!("get {kinds} -l nodelab.dev/run=test -o name"))
        .await;
    let ours = ours.lines().collect::<Vec<_>>().join(" ");
    kubectl
        .run(&format!(
            r#"patch {ours} --type=merge -p {{"metadata":{{"finalizers":null}}}}"#
        ))
        .await;
    kubectl
        .run(&format!("delete {ours} --ignore-not-found"))
        .await;

    // The gate does not forward these.
    let nodes = kube::Api::<k8s_openapi::api::core::v1::Node>::all(cluster.client());
    let at_once = Default::default();
    let all = Default::default();
    nodes.delete_collection(&at_once, &all).await.unwrap();

    let mut older = web(1);
    older.clusterapi.version = Version::V1Beta1;
    let lab = Lab::join(quick_mock(older), cluster).await;
    lab.group().await.increase(1).await.unwrap();
    let kubectl = Kubectl::start(program, &lab.mock).await;
    kubectl.wait_until("web", "readyReplicas", 2).await;
    assert_eq!(
        kubectl.run("get md/web -o jsonpath={.apiVersion}").await,
        "cluster.x-k8s.io/v1beta1"
    );
}
