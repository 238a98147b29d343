//! The manifests in `deploy/kubernetes`, on a real control plane.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use axum::http::{Request, StatusCode};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::ConfigMap};
use kube::{Api, Client, Config, client::Body, config::Kubeconfig};
use nodelab::{connect, cores::Reference};
use nodelab_autoscaler::Autoscaler;
use nodelab_cluster::Cluster;
use nodelab_conformance::{
    ClusterChoice, Core, CoreContext, CoreError, Plan, PlanRequest, Report, Scenario, Skip, Suite,
    Verdict,
};
use nodelab_input::Source;
use serde_json::{Value, json};

use crate::common::{Ended, eventually, finish, isolated, outside_program};

const MANIFESTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/kubernetes");
const ACCOUNT: &str = "--as=system:serviceaccount:nodelab:nodelab-autoscale";

/// A verb and a resource.
type Right = (String, String);

struct Installed {
    kubectl: PathBuf,
    kubeconfig: PathBuf,
}

impl Installed {
    fn kubectl(&self, args: &[&str]) -> Ended {
        finish(
            isolated(&self.kubectl)
                .env("KUBECONFIG", &self.kubeconfig)
                .args(args),
        )
    }

    fn token(&self) -> String {
        let made = self.kubectl(&["create", "token", "nodelab-autoscale", "-n=nodelab"]);
        made.exits(0).stdout.trim().into()
    }

    fn run(&self, core: &Confined, scenario: &str) -> Report {
        let cluster = ClusterChoice::kubeconfig(Some(self.kubeconfig.clone()), None);
        let report = core.play(scenario, cluster);
        let own = ["lease/cluster-autoscaler", "cm/cluster-autoscaler-status"];
        self.kubectl(&[
            "delete",
            "-n=kube-system",
            "--ignore-not-found",
            own[0],
            own[1],
        ])
        .exits(0);
        report
    }
}

/// The reference core with the shipped ServiceAccount's token and no other.
#[derive(Clone, Default)]
struct Confined {
    kubectl: PathBuf,
    used: Arc<Mutex<BTreeSet<Right>>>,
    refused: Arc<Mutex<BTreeSet<Right>>>,
    /// The harness starts the cluster, so the manifests are not in it yet.
    installs: bool,
}

impl Confined {
    fn play(&self, scenario: &str, cluster: ClusterChoice) -> Report {
        let scenario = Scenario::built_in()
            .into_iter()
            .find(|s| s.name() == scenario);
        Suite::new(self.clone())
            .scenarios(scenario)
            .cluster(cluster)
            .run()
    }

    fn token(&self, kubeconfig: &Path) -> String {
        let cluster = Installed {
            kubectl: self.kubectl.clone(),
            kubeconfig: kubeconfig.into(),
        };
        if self.installs {
            for file in ["00-namespace.yaml", "autoscale-rbac.yaml"] {
                let file = format!("{MANIFESTS}/{file}");
                cluster.kubectl(&["apply", "-f", &file]).exits(0);
            }
        }
        cluster.token()
    }

    async fn client(&self, kubeconfig: &Path) -> anyhow::Result<Client> {
        let file = Kubeconfig::read_from(kubeconfig)?;
        let mut config = Config::from_custom_kubeconfig(file, &Default::default()).await?;
        config.auth_info = Default::default();
        // The harness shares this thread, and would take a slow kubectl for a stall.
        let core = self.clone();
        let kubeconfig = kubeconfig.to_owned();
        let token = tokio::task::spawn_blocking(move || core.token(&kubeconfig)).await?;
        config.auth_info.token = Some(token.into());
        config.default_retry = false;
        config.proxy_url = None;
        let client = Client::try_from(config)?;
        let core = self.clone();
        let recorded = tower::service_fn(move |request: Request<Body>| {
            let client = client.clone();
            let core = core.clone();
            let right = right_for(&request);
            async move {
                let reply = client.send(request).await?;
                let list = match reply.status() {
                    StatusCode::FORBIDDEN => core.refused,
                    _ => core.used,
                };
                list.lock().unwrap().insert(right);
                Ok::<_, kube::Error>(reply)
            }
        });
        Ok(Client::new(recorded, "default"))
    }
}

#[async_trait]
impl Core for Confined {
    fn name(&self) -> &str {
        "confined"
    }

    fn plan(&self, request: &PlanRequest<'_>) -> Result<Plan, Skip> {
        let mut plan = Reference::default().plan(request)?;
        plan.has_own_credentials = true;
        Ok(plan)
    }

    async fn run(&self, context: CoreContext) -> Result<(), CoreError> {
        let settings = Reference::default()
            .flag("--leader-elect")
            .prepare(&context)
            .await?;
        // The harness has made these for it. In a new cluster it must make them itself.
        let admin = context.client();
        let at_once = Default::default();
        let leases = Api::<Lease>::namespaced(admin.clone(), "kube-system");
        leases.delete("cluster-autoscaler", &at_once).await?;
        let maps = Api::<ConfigMap>::namespaced(admin, "kube-system");
        maps.delete("cluster-autoscaler-status", &at_once).await?;

        // A gate passes requests on with the administrator's rights, so this goes round it.
        let client = self.client(&context.admin_kubeconfig().await?).await?;
        let provider = connect::to_mock(context.mock(), context.tuning()).await?;
        Ok(Autoscaler::new(client, provider, settings).run().await?)
    }
}

fn right_for(request: &Request<Body>) -> Right {
    let path: Vec<_> = request.uri().path().split('/').collect();
    let path = match &path[..] {
        ["", "api", _, path @ ..] | ["", "apis", _, _, path @ ..] => path,
        other => other,
    };
    let path = match path {
        ["namespaces", _, path @ ..] if !path.is_empty() => path,
        _ => path,
    };
    let is_watch = request
        .uri()
        .query()
        .is_some_and(|query| query.contains("watch=true"));
    let verb = match (request.method().as_str(), path) {
        ("GET", _) if is_watch => "watch",
        ("GET", [_]) => "list",
        ("POST", _) => "create",
        ("PUT", _) => "update",
        (method, _) => method,
    };
    let resource: Vec<_> = path.iter().step_by(2).copied().collect();
    (verb.to_lowercase(), resource.join("/"))
}

fn granted() -> BTreeSet<Right> {
    let file = Source::read(&Path::new(MANIFESTS).join("autoscale-rbac.yaml")).unwrap();
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut rights = BTreeSet::new();
    for rule in (file.parse_all::<Value>().unwrap().iter()).flat_map(|role| list(&role["rules"])) {
        for verb in list(&rule["verbs"]) {
            rights.extend(
                list(&rule["resources"])
                    .iter()
                    .map(|it| (text(&verb), text(it))),
            );
        }
    }
    rights
}

#[test]
fn the_manifests_apply_and_the_core_needs_exactly_their_rights() {
    let Some(bin) = outside_program("NODELAB_CONTROL_PLANE") else {
        return;
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let cluster = runtime.block_on(Cluster::local()).unwrap();
    let installed = Installed {
        kubectl: bin.join("kubectl"),
        kubeconfig: runtime.block_on(cluster.kubeconfig()).unwrap(),
    };
    let kubectl = |args: &[&str]| installed.kubectl(args).exits(0).stdout;
    kubectl(&[
        "apply",
        "--validate=strict",
        "--warnings-as-errors",
        "-f",
        MANIFESTS,
    ]);
    eventually("every pod is admitted", || {
        let pods = kubectl(&["get", "pods", "-n=nodelab", "-o=name"]);
        let count = |name| pods.matches(name).count();
        (["autoscale", "serve", "mock", "chaos"].map(count) == [2, 1, 1, 10]).then_some(())
    });
    // Their pods would wait for nodes beside the scenarios' own.
    kubectl(&["delete", "deployments,jobs", "--all", "-n=nodelab"]);

    let core = Confined {
        kubectl: installed.kubectl.clone(),
        ..Confined::default()
    };
    for scenario in ["expander-priority", "drain-underused-node"] {
        installed.run(&core, scenario).assert_passed();
    }
    // Machines without groups need a cluster of the harness's own.
    let apart = Confined {
        installs: true,
        ..core.clone()
    };
    (apart.play("cheapest-machine-that-fits", ClusterChoice::Local)).assert_passed();
    assert_eq!(*core.refused.lock().unwrap(), BTreeSet::new());
    assert_eq!(&granted() - &core.used.lock().unwrap(), BTreeSet::new());

    let eviction = json!([
        {"op": "test", "path": "/rules/2/resources", "value": ["pods/eviction"]},
        {"op": "remove", "path": "/rules/2"},
    ]);
    let patch = format!("--patch={eviction}");
    kubectl(&[
        "patch",
        "clusterrole/nodelab-autoscale",
        "--type=json",
        &patch,
    ]);
    eventually("the right is gone", || {
        let asked = [
            "auth",
            "can-i",
            "create",
            "pods",
            "--subresource=eviction",
            ACCOUNT,
        ];
        installed
            .kubectl(&asked)
            .stdout
            .starts_with("no")
            .then_some(())
    });
    let report = installed.run(&core, "drain-underused-node");
    assert_eq!(report.verdict(), Verdict::Fail, "{report}");
    let refused = BTreeSet::from([("create".into(), "pods/eviction".into())]);
    assert_eq!(*core.refused.lock().unwrap(), refused);
}
