//! The server as Cluster Autoscaler sees it: bare calls, no extensions.

use std::{collections::BTreeSet, time::Duration};

use nodelab_externalgrpc::Server;
use nodelab_provider_api::{
    Error, ErrorKind, InstanceState, k8s_openapi::apimachinery::pkg::api::resource::Quantity,
};
use tonic::{Code, Status, transport::Channel};

use crate::{
    cloud::{Cloud, machine, template},
    pb::{
        self, cloud_provider_client::CloudProviderClient, instance_status::InstanceState as Wire,
    },
    served::Served,
};

struct Upstream {
    rpc: CloudProviderClient<Channel>,
    _served: Served,
}

fn node(provider_id: &str, fake_reason: Option<&str>) -> pb::ExternalGrpcNode {
    let annotation = |reason: &str| {
        (
            "k8s.io/cluster-autoscaler/fake-node-reason".into(),
            reason.into(),
        )
    };
    pb::ExternalGrpcNode {
        provider_id: provider_id.into(),
        annotations: fake_reason.map(annotation).into_iter().collect(),
        ..Default::default()
    }
}

impl Upstream {
    async fn facing(cloud: &Cloud) -> Self {
        Self::of(Server::new(cloud.provider())).await
    }

    async fn of(server: Server) -> Self {
        let served = Served::start(server).await;
        Self {
            rpc: CloudProviderClient::new(served.channel()),
            _served: served,
        }
    }

    async fn refresh(&mut self) -> Result<(), Status> {
        self.rpc.refresh(pb::RefreshRequest {}).await.map(drop)
    }

    async fn groups(&mut self) -> Vec<String> {
        let reply = self
            .rpc
            .node_groups(pb::NodeGroupsRequest::default())
            .await
            .unwrap();
        reply
            .into_inner()
            .node_groups
            .into_iter()
            .map(|group| group.id)
            .collect()
    }

    async fn group_of(&mut self, provider_id: &str) -> Result<Option<String>, Status> {
        let request = pb::NodeGroupForNodeRequest {
            node: Some(node(provider_id, None)),
        };
        let reply = self.rpc.node_group_for_node(request).await?.into_inner();
        Ok(reply.node_group.map(|group| group.id))
    }

    async fn nodes(&mut self, id: &str) -> Vec<pb::Instance> {
        let request = pb::NodeGroupNodesRequest { id: id.into() };
        self.rpc
            .node_group_nodes(request)
            .await
            .unwrap()
            .into_inner()
            .instances
    }

    async fn increase(&mut self, id: &str, delta: i32) -> Result<(), Status> {
        let request = pb::NodeGroupIncreaseSizeRequest {
            id: id.into(),
            delta,
            ..Default::default()
        };
        self.rpc.node_group_increase_size(request).await.map(drop)
    }

    async fn decrease(&mut self, id: &str, delta: i32) -> Result<(), Status> {
        let request = pb::NodeGroupDecreaseTargetSizeRequest {
            id: id.into(),
            delta,
        };
        self.rpc
            .node_group_decrease_target_size(request)
            .await
            .map(drop)
    }

    async fn delete(
        &mut self,
        id: &str,
        provider_id: &str,
        reason: Option<&str>,
    ) -> Result<(), Status> {
        let nodes = vec![node(provider_id, reason)];
        let request = pb::NodeGroupDeleteNodesRequest {
            id: id.into(),
            nodes,
            ..Default::default()
        };
        self.rpc.node_group_delete_nodes(request).await.map(drop)
    }

    async fn template(&mut self, id: &str) -> Result<(), Status> {
        let request = pb::NodeGroupTemplateNodeInfoRequest {
            id: id.into(),
            ..Default::default()
        };
        self.rpc
            .node_group_template_node_info(request)
            .await
            .map(drop)
    }

    async fn options(&mut self, id: &str) -> Option<pb::NodeGroupAutoscalingOptions> {
        let request = pb::NodeGroupAutoscalingOptionsRequest {
            id: id.into(),
            defaults: None,
        };
        let reply = self.rpc.node_group_get_options(request).await.unwrap();
        reply.into_inner().node_group_autoscaling_options
    }
}

#[tokio::test]
async fn a_loop_over_a_thousand_nodes_costs_one_cloud_call() {
    let cloud = Cloud::default().with_group("web", 0, 1000, 1000);
    let mut upstream = Upstream::facing(&cloud).await;
    upstream.template("web").await.unwrap();
    cloud.world().calls.clear();

    upstream.refresh().await.unwrap();
    assert_eq!(upstream.groups().await, ["web"]);
    upstream.template("web").await.unwrap();
    assert_eq!(upstream.group_of("mem://foreign").await.unwrap(), None);
    let instances = upstream.nodes("web").await;
    assert_eq!(instances.len(), 1000);
    for instance in instances {
        assert_eq!(
            upstream.group_of(&instance.id).await.unwrap().as_deref(),
            Some("web")
        );
        assert_eq!(upstream.options("web").await, None);
        let request = pb::NodeGroupTargetSizeRequest { id: "web".into() };
        upstream.rpc.node_group_target_size(request).await.unwrap();
    }
    assert_eq!(cloud.world().calls, ["list"]);
}

#[tokio::test]
async fn reads_during_an_outage_at_start_up_do_not_each_call_the_cloud() {
    let cloud = Cloud::default().with_group("web", 0, 3, 1);
    cloud.world().outage = Some(Error::new(ErrorKind::Unavailable, "down"));
    let mut upstream = Upstream::facing(&cloud).await;
    for _ in 0..5 {
        assert_eq!(
            upstream.group_of("mem://web-0").await.unwrap_err().code(),
            Code::Unavailable
        );
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(5)).await;
        tokio::time::resume();
    }
    assert_eq!(cloud.world().calls, ["list"]);
}

#[tokio::test]
async fn refreshes_within_the_minimum_interval_are_one() {
    let cloud = Cloud::default().with_group("web", 0, 3, 1);
    let server = Server::new(cloud.provider()).min_refresh_interval(Duration::from_secs(3600));
    let mut upstream = Upstream::of(server).await;
    for _ in 0..3 {
        upstream.refresh().await.unwrap();
    }
    assert_eq!(cloud.world().calls, ["list"]);
}

#[tokio::test]
async fn a_place_keeps_its_id_and_deleting_it_cancels_it_once() {
    let cloud = Cloud::default()
        .with_group("zone/web", 0, 9, 0)
        .with_group("db", 0, 1, 0);
    let mut upstream = Upstream::facing(&cloud).await;
    upstream.increase("zone/web", 3).await.unwrap();
    let places = upstream.nodes("zone/web").await;
    upstream.refresh().await.unwrap();
    assert_eq!(upstream.nodes("zone/web").await, places);

    let id = &places[1].id;
    let reason = Some("unregistered");
    assert_eq!(
        upstream.delete("db", id, reason).await.unwrap_err().code(),
        Code::NotFound
    );
    for _ in 0..2 {
        assert_eq!(
            upstream.group_of(id).await.unwrap().as_deref(),
            Some("zone/web")
        );
        upstream.delete("zone/web", id, reason).await.unwrap();
        assert_eq!(cloud.size("zone/web"), (2, 0));
    }
    assert_eq!(
        upstream.nodes("zone/web").await,
        [places[0].clone(), places[2].clone()]
    );
}

#[tokio::test]
async fn the_id_of_a_failed_place_never_comes_back() {
    let cloud = Cloud::default().with_group("web", 0, 9, 0);
    cloud.edit("web", |group| {
        group.launch_failure = Some(Error::new(ErrorKind::Stockout, "none"))
    });
    let mut upstream = Upstream::facing(&cloud).await;
    let mut seen = BTreeSet::new();
    for round in 0..4 {
        upstream.increase("web", 1).await.unwrap();
        upstream.refresh().await.unwrap();
        let place = upstream.nodes("web").await.remove(0);
        let status = place.status.unwrap();
        assert_eq!(status.instance_state(), Wire::InstanceCreating);
        let failure = status.error_info.unwrap();
        assert_eq!(
            (&*failure.error_code, failure.instance_error_class),
            ("stockout", 1)
        );
        assert!(seen.insert(place.id.clone()), "round {round}");
        match round {
            0 => upstream
                .delete("web", &place.id, Some("create-error"))
                .await
                .unwrap(),
            1 => upstream.decrease("web", -5).await.unwrap(),
            _ => {
                upstream = Upstream::facing(&cloud).await;
                upstream.decrease("web", -1).await.unwrap();
            }
        }
        assert_eq!(cloud.size("web"), (0, 0));
    }
}

#[tokio::test]
async fn at_the_minimum_only_a_dead_instance_is_replaced() {
    let cloud = Cloud::default().with_group("web", 3, 9, 4);
    let mut upstream = Upstream::facing(&cloud).await;
    upstream
        .delete("web", &machine("web-3"), Some("unregistered"))
        .await
        .unwrap();
    assert_eq!(cloud.size("web"), (3, 3));
    for reason in [None, Some("")] {
        let refusal = upstream
            .delete("web", &machine("web-0"), reason)
            .await
            .unwrap_err();
        assert_eq!(
            (refusal.code(), cloud.size("web")),
            (Code::OutOfRange, (3, 3))
        );
    }
    upstream
        .delete("web", &machine("web-0"), Some("unregistered"))
        .await
        .unwrap();
    upstream
        .delete("web", &machine("web-1"), Some("create-error"))
        .await
        .unwrap();
    assert_eq!(cloud.size("web"), (3, 1));
}

#[tokio::test]
async fn a_broken_group_and_its_nodes_are_left_out_until_it_mends() {
    let cloud = Cloud::default()
        .with_group("a", 0, 3, 1)
        .with_group("b", 0, 3, 1);
    let mut upstream = Upstream::facing(&cloud).await;
    upstream.refresh().await.unwrap();
    cloud
        .world()
        .broken
        .insert("a".into(), Error::new(ErrorKind::Configuration, "bad tag"));
    upstream.refresh().await.unwrap();
    assert_eq!(upstream.groups().await, ["b"]);
    assert_eq!(upstream.group_of(&machine("a-0")).await.unwrap(), None);
    assert!(
        upstream
            .increase("a", 1)
            .await
            .unwrap_err()
            .message()
            .contains("bad tag")
    );
    upstream.increase("b", 1).await.unwrap();

    cloud.world().broken.clear();
    upstream.refresh().await.unwrap();
    assert_eq!(
        upstream.group_of(&machine("a-0")).await.unwrap().as_deref(),
        Some("a")
    );
}

#[tokio::test]
async fn states_map_to_the_three_that_upstream_knows() {
    let cloud = Cloud::default().with_group("web", 0, 9, 4);
    cloud.edit("web", |group| {
        use InstanceState::{Creating, Deleting, Standby, Stopped};
        for (instance, state) in group
            .instances
            .iter_mut()
            .zip([Standby, Stopped, Creating, Deleting])
        {
            instance.state = state;
        }
        group.target = 2;
    });
    let mut upstream = Upstream::facing(&cloud).await;
    for (machine, group) in [("mem://web-0", None), ("mem://web-1", Some("web"))] {
        assert_eq!(upstream.group_of(machine).await.unwrap().as_deref(), group);
    }
    let nodes = upstream.nodes("web").await;
    let states: Vec<_> = nodes
        .into_iter()
        .map(|node| node.status.unwrap().instance_state())
        .collect();
    assert_eq!(
        states,
        [
            Wire::InstanceRunning,
            Wire::InstanceCreating,
            Wire::InstanceDeleting
        ]
    );
}

#[tokio::test]
async fn options_that_change_nothing_on_the_wire_are_not_sent() {
    let cloud = Cloud::default().with_group("web", 0, 9, 0);
    cloud.edit("web", |group| {
        group.options.max_node_startup_time = Some(Duration::from_secs(1));
        group.options.scale_down_utilization_threshold = Some(0.5);
    });
    assert_eq!(Upstream::facing(&cloud).await.options("web").await, None);
}

#[tokio::test]
async fn a_missing_or_bad_template_is_a_status_and_never_an_empty_reply() {
    let mut bad = template();
    let capacity = bad.node.status.as_mut().unwrap().capacity.as_mut().unwrap();
    capacity.insert("memory".into(), Quantity("16GB".into()));
    for (template, code, word) in [
        (
            Err(Error::unsupported("template")),
            Code::Unimplemented,
            "template",
        ),
        (Ok(bad), Code::FailedPrecondition, "memory"),
    ] {
        let cloud = Cloud::default().with_group("web", 0, 9, 0);
        cloud.world().template = Some(template);
        let status = Upstream::facing(&cloud)
            .await
            .template("web")
            .await
            .unwrap_err();
        assert_eq!(status.code(), code);
        assert!(status.message().contains(word), "{status}");
    }
}

#[tokio::test]
async fn bad_requests_change_nothing() {
    let cloud = Cloud::default().with_group("web", 0, 9, 1);
    let mut upstream = Upstream::facing(&cloud).await;
    for (outcome, code) in [
        (upstream.increase("web", -1).await, Code::InvalidArgument),
        (upstream.increase("web", i32::MAX).await, Code::OutOfRange),
        (upstream.increase("", 1).await, Code::NotFound),
        (upstream.decrease("web", 1).await, Code::InvalidArgument),
        (
            upstream.decrease("web", i32::MIN).await,
            Code::InvalidArgument,
        ),
        (upstream.delete("web", "", None).await, Code::NotFound),
        (
            upstream
                .delete("web", "nodelab-placeholder://x", None)
                .await,
            Code::NotFound,
        ),
    ] {
        assert_eq!(outcome.unwrap_err().code(), code);
    }
    assert_eq!(cloud.size("web"), (1, 1));
}
