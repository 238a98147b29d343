//! The parameters of Systems Manager that name public images.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Clock, Outcome, Service, errors};
use crate::{
    CallClass, MockCloud,
    clouds::aws::images::Image,
    world::{Fleet, Refusal},
};

const FOLDERS: [&str; 2] = [
    "/aws/service/eks/optimized-ami/",
    "/aws/service/bottlerocket/aws-k8s-",
];

/// Its parameters are named after their images.
const AMAZON_LINUX: &str = "/aws/service/ami-amazon-linux-latest/";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Request {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Batch {
    names: Vec<String>,
}

pub(super) async fn serve(mock: &MockCloud, action: &str, body: &[u8]) -> Outcome<Value> {
    let call = Service::Ssm.call(CallClass::Read, action);
    let reply = mock.read(call, |fleet, _| match action {
        "GetParameter" => {
            let name = Service::Ssm.parse::<Request>(body)?.name;
            Ok(json!({"Parameter": parameter(&name, fleet, Clock::of(mock))?}))
        }
        "GetParameters" => {
            let mut found = Vec::new();
            let mut unknown = Vec::new();
            for name in Service::Ssm.parse::<Batch>(body)?.names {
                match parameter(&name, fleet, Clock::of(mock)) {
                    Ok(it) => found.push(it),
                    Err(_) => unknown.push(name),
                }
            }
            Ok(json!({"Parameters": found, "InvalidParameters": unknown}))
        }
        other => Err(errors::unserved(other)),
    });
    reply.await
}

fn parameter(name: &str, fleet: &Fleet, clock: Clock) -> Outcome<Value> {
    let is_public = name.starts_with(AMAZON_LINUX)
        || (FOLDERS.iter().any(|it| name.starts_with(it)) && name.ends_with("/image_id"));
    if !is_public && !fleet.aws().network.image_parameters.contains(name) {
        let message = format!("Parameter {} not found.", errors::brief(name));
        return Err(Refusal::native(400, "ParameterNotFound", message));
    }
    Ok(json!({
        "Name": name,
        "ARN": format!("arn:aws:ssm:{}::parameter{name}", fleet.region),
        "Type": "String",
        "DataType": "text",
        "Value": Image::of_parameter(name).id,
        "Version": 1,
        "LastModifiedDate": clock.at(Duration::ZERO).as_second(),
    }))
}
