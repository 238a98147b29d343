//! The EKS cluster itself.

use std::time::Duration;

use axum::{
    extract::{Path, State},
    response::Response,
};
use serde_json::json;

use super::{
    super::{Clock, Service, errors::brief},
    reply,
};
use crate::{
    CallClass, MockCloud,
    clouds::aws::{ACCOUNT, network},
    world::Refusal,
};

pub(super) const VERSION: &str = "1.34";

/// Its endpoint is a name that cannot resolve: instances join without it.
pub(super) async fn describe(State(mock): State<MockCloud>, Path(name): Path<String>) -> Response {
    let call = Service::Eks.call(CallClass::Read, "DescribeCluster");
    let described = mock.read(call, |_, world| {
        if name != MockCloud::CLUSTER {
            let message = format!("No cluster found for name: {}.", brief(&name));
            return Err(Refusal::native(404, "ResourceNotFoundException", message));
        }
        let subnets = (network::parts(world, "subnet").into_iter())
            .filter(|it| it.vpc == network::vpc())
            .map(|it| it.id);
        Ok(json!({"cluster": {
            "name": name,
            "arn": format!("arn:aws:eks:{}:{ACCOUNT}:cluster/{name}", world.fleet.region),
            "createdAt": Clock::of(&mock).at(Duration::ZERO).as_second(),
            "version": VERSION,
            "endpoint": format!("https://{name}.eks.invalid"),
            "status": "ACTIVE",
            "kubernetesNetworkConfig": {"serviceIpv4Cidr": "10.100.0.0/16", "ipFamily": "ipv4"},
            "resourcesVpcConfig": {
                "vpcId": network::vpc(),
                "subnetIds": Vec::from_iter(subnets),
                "clusterSecurityGroupId": network::cluster_security_group(),
            },
        }}))
    });
    reply("DescribeCluster", described.await)
}
