//! Cluster API: its resources, its controllers and a gate in front of them.
//!
//! The objects live in a management cluster, which is the cluster that the mock
//! [joins](MockCloud::join) unless [`MockCloud::set_management_cluster`] names another. The
//! machines behind them are EC2's, as under Cluster API's AWS provider.

mod annotations;
mod api;
mod controller;
mod definitions;
mod gate;
mod objects;
mod status;

use std::sync::OnceLock;

use async_trait::async_trait;
use nodelab_input::Problem;
use nodelab_quantity::Quantity;
use tokio::{
    sync::{Mutex, OnceCell},
    task::JoinSet,
};

use self::{api::Kind, controller::Controller};
use super::ec2;
pub use crate::options::clusterapi::{Capacity, DeleteOrder, GroupKind, Options, Version};
use crate::{
    Cloud, Error, FaultKind, GroupSpec, MachineType, MockCloud,
    plugin::{
        Behaviour, FailedLaunch, Front, Identity, Kubelet, Launch, Policies, Recovery, ScaleIn,
        Visitor,
    },
    world::Group,
};

/// The kind of the infrastructure behind the mock's MachinePools. It honours deletion marks.
pub const POOL_INFRASTRUCTURE: &str = "NodelabMachinePool";

const GPU_LABEL: &str = "cluster-api/accelerator";
/// Leaves room for a MachineSet's suffix in a label value.
const LONGEST_NAME: usize = 57;

/// The mock's tie to its management cluster.
#[derive(Default)]
struct Link {
    management: OnceLock<kube::Client>,
    /// The gate takes turns with the controllers, so a write and its effect on the world are one step.
    controller: OnceCell<Mutex<Controller>>,
}

impl MockCloud {
    /// Keeps Cluster API's objects in this cluster, apart from the one that the instances
    /// [join](Self::join). Call it once, before joining.
    pub fn set_management_cluster(&self, cluster: kube::Client) -> Result<(), Error> {
        if self.cloud() != Cloud::ClusterApi {
            return Err(Problem::new("only Cluster API has a management cluster").into());
        }
        let chosen = self.extension::<Link>().management.set(cluster);
        chosen.map_err(|_| Problem::new("the mock already has a management cluster").into())
    }
}

pub(crate) struct ClusterApi;

#[async_trait]
impl Behaviour for ClusterApi {
    fn name(&self) -> &'static str {
        "clusterapi"
    }

    /// There are no false reads here, since etcd can be late but never wrong. There is no mistaken selection,
    /// since a group's machines join the cluster that it names.
    fn can_have(&self, fault: FaultKind) -> bool {
        use FaultKind::{FailedUpdate, FalseRead, MistakenSelection, Rebalance};
        !matches!(
            fault,
            FailedUpdate | FalseRead | MistakenSelection | Rebalance
        ) && !fault.gives_notice()
    }

    fn policies(&self) -> Policies {
        Policies {
            meets_target: false,
            has_operations: false,
            sends_retry_after: true,
            has_warm_pools: false,
            rebalances: false,
            failed_launch: FailedLaunch::Retried,
            refuses_up_front: &[],
            scale_in: ScaleIn::Newest,
            preempted: Recovery::Replace,
            stopped: Recovery::Leave,
        }
    }

    fn zones(&self) -> [&'static str; 3] {
        ec2::USUAL_ZONES
    }

    fn region_of<'a>(&self, zone: &'a str) -> Option<&'a str> {
        ec2::region_of(zone)
    }

    fn zones_in(&self, region: &str) -> Vec<String> {
        ec2::zones_in(region)
    }

    fn machine_types(&self) -> Vec<MachineType> {
        ec2::TYPES.in_region(ec2::USUAL_REGION)
    }

    fn check_group(&self, spec: &GroupSpec, _machines: &[MachineType]) -> Result<(), Problem> {
        check_name(&spec.name, LONGEST_NAME).map_err(|problem| problem.within("name"))?;
        check_name(spec.clusterapi.namespace(), 63)
            .map_err(|problem| problem.within("namespace").within("clusterapi"))?;
        annotations::check(spec).map_err(|problem| problem.within("tags"))
    }

    fn group_id(&self, group: &Group) -> String {
        let options = &group.spec.clusterapi;
        let kind = Kind::from(options.kind).name();
        format!("{kind}/{}/{}", options.namespace(), group.name())
    }

    fn identify(&self, launch: &Launch<'_>) -> Identity {
        let group = launch.group;
        let first_owner = || match group.spec.clusterapi.kind {
            GroupKind::MachineDeployment => objects::child_name(group.name(), 1),
            _ => group.name().to_owned(),
        };

        Identity {
            name: launch.name.map_or_else(
                || objects::child_name(&first_owner(), launch.ordinal),
                str::to_owned,
            ),
            provider_id: format!("aws:///{}/i-0{:016x}", launch.zone, launch.random as u64),
            node_name: ec2::host_name(launch.zone, launch.address),
        }
    }

    /// A kubeadm node: nothing is reserved, and only the eviction thresholds are held back.
    fn kubelet(&self, group: &Group, machine: &MachineType, zone: &str) -> Kubelet {
        let mut kubelet =
            Kubelet::standard(machine, ec2::region_of(zone).unwrap_or_default(), zone);
        kubelet.volumes = Some((ec2::DISK_DRIVER, ec2::volume_limit(machine)));
        let mib = |mib: i64| Quantity::from_units(mib << 20);
        let cpu = Quantity::from_units(machine.cpu.into());
        let pods = Quantity::from_units(110);
        let after_kernel = ec2::visible_mib(machine);
        kubelet.set("cpu", cpu, cpu);
        kubelet.set("pods", pods, pods);
        kubelet.set("memory", mib(after_kernel), mib(after_kernel - 100));
        kubelet.set("ephemeral-storage", mib(80 << 10), mib(72 << 10));
        if machine.gpus > 0 {
            let model = machine.gpu_type.as_deref().unwrap_or("nvidia");
            let model = model.replace(' ', "-");
            kubelet.labels.insert(GPU_LABEL.into(), model);
        }
        if group.spec.spot {
            let key = "cluster.x-k8s.io/interruptible";
            kubelet.labels.insert(key.into(), String::new());
        }
        annotations::make_true(&group.spec, &mut kubelet);
        kubelet
    }

    fn front(&self) -> Option<&'static dyn Front> {
        Some(&Self)
    }

    async fn join(
        &self,
        mock: &MockCloud,
        cluster: &kube::Client,
        tasks: &mut JoinSet<()>,
    ) -> Result<(), Error> {
        let link = mock.extension::<Link>();
        let management = link.management.get_or_init(|| cluster.clone());
        let start = || async {
            let controller = Controller::start(mock, management.clone(), cluster.clone()).await?;
            Ok::<_, Error>(Mutex::new(controller))
        };
        link.controller.get_or_try_init(start).await?;
        tasks.spawn(controller::run(mock.clone()));
        Ok(())
    }
}

impl Front for ClusterApi {
    fn router(&self, mock: MockCloud) -> axum::Router {
        gate::router(mock)
    }

    fn turn_away(&self, visitor: &Visitor<'_>) -> Option<axum::response::Response> {
        crate::access::kubernetes_refusal(visitor)
    }

    fn instructions(&self, _mock: &MockCloud, url: &str, secret: &str) -> Vec<String> {
        vec![format!(
            "curl --oauth2-bearer \"{secret}\" {url}/apis/cluster.x-k8s.io"
        )]
    }

    fn kubernetes_groups(&self) -> &'static [&'static str] {
        &gate::API_GROUPS
    }
}

fn check_name(name: &str, longest: usize) -> Result<(), Problem> {
    let is_edge = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_good = name.len() <= longest
        && name.starts_with(is_edge)
        && name.ends_with(is_edge)
        && name.chars().all(|c| is_edge(c) || c == '-');
    if !is_good {
        return Err(Problem::new(format!(
            "on Cluster API, {name:?} must be up to {longest} lower-case letters, digits and inner hyphens"
        )));
    }
    Ok(())
}
