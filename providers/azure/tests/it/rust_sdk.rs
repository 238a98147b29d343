//! The generated `azure_mgmt_compute` client against the mock, over HTTP.

use std::{sync::Arc, time::Duration};

use azure_core_0_21::{
    self as core, HttpClient, RetryOptions, TransportOptions,
    auth::{AccessToken, TokenCredential},
    error::{ErrorKind, ResultExt},
    headers::{AZURE_ASYNCOPERATION, Headers},
};
use azure_mgmt_compute::package_2024_07_01::{Client, models};
use futures::TryStreamExt;
use nodelab_mock_cloud::{
    Cloud, Fault, FaultKind, MockCloud,
    clouds::azure::{Orchestration, RESOURCE_GROUP, SUBSCRIPTION},
};
use serde_json::{Value, json};

use crate::support::workers;

#[derive(Debug)]
struct Loopback(reqwest::Client);

#[async_trait::async_trait]
impl HttpClient for Loopback {
    async fn execute_request(&self, request: &core::Request) -> core::Result<core::Response> {
        let method = request.method().to_string().parse().unwrap();
        let mut outgoing = self.0.request(method, request.url().clone());
        for (name, value) in request.headers().iter() {
            outgoing = outgoing.header(name.as_str(), value.as_str());
        }
        if let core::Body::Bytes(body) = request.body() {
            outgoing = outgoing.body(body.clone());
        }
        let reply = outgoing.send().await.map_kind(ErrorKind::Io)?;
        let mut headers = Headers::new();
        for (name, value) in reply.headers() {
            headers.insert(name.to_string(), value.to_str().unwrap().to_owned());
        }
        let status = reply.status().as_u16().try_into().unwrap();
        let body = reply.bytes().await.map_kind(ErrorKind::Io);
        Ok(core::Response::new(
            status,
            headers,
            Box::pin(futures::stream::iter([body])),
        ))
    }
}

#[async_trait::async_trait]
impl TokenCredential for Loopback {
    async fn get_token(&self, _: &[&str]) -> core::Result<AccessToken> {
        let never = std::time::SystemTime::now() + Duration::from_secs(3600);
        Ok(AccessToken::new("nodelab", never.into()))
    }

    async fn clear_cache(&self) -> core::Result<()> {
        Ok(())
    }
}

impl Loopback {
    /// The crate has no poller for these operations.
    async fn wait(&self, accepted: &core::Response) -> Value {
        let url = accepted.headers().get_str(&AZURE_ASYNCOPERATION).unwrap();
        loop {
            let status: Value = self.0.get(url).send().await.unwrap().json().await.unwrap();
            if status["status"] != "InProgress" {
                return status;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}

fn refusal<T>(outcome: core::Result<T>) -> (u16, String) {
    match outcome.err().unwrap().kind() {
        ErrorKind::HttpResponse { status, error_code } => {
            ((*status).into(), error_code.clone().unwrap())
        }
        other => panic!("not an HTTP error: {other}"),
    }
}

#[tokio::test]
async fn it_lists_pages_grows_deletes_and_sees_native_errors() {
    let mock = MockCloud::builder(Cloud::Azure).group(workers(Orchestration::Uniform, 0, 101, 200));
    let mock = mock.start().unwrap();
    let server = mock.listen(([127, 0, 0, 1], 0).into()).await.unwrap();
    let http = Arc::new(Loopback(
        reqwest::Client::builder().no_proxy().build().unwrap(),
    ));
    let client = Client::builder(http.clone())
        .endpoint(core::Url::parse(&server.url()).unwrap())
        .transport(TransportOptions::new(http.clone()))
        .retry(RetryOptions::none())
        .build()
        .unwrap();
    let sets = client.virtual_machine_scale_sets_client();
    let resize = |capacity: u32| {
        let update = serde_json::from_value::<models::VirtualMachineScaleSetUpdate>(
            json!({"sku": {"capacity": capacity}}),
        );
        sets.update(RESOURCE_GROUP, "workers", update.unwrap(), SUBSCRIPTION)
    };

    let pages: Vec<_> = sets
        .list(RESOURCE_GROUP, SUBSCRIPTION)
        .into_stream()
        .try_collect()
        .await
        .unwrap();
    let set = &pages[0].value[0];
    assert_eq!(set.sku.as_ref().unwrap().capacity, Some(101));
    let vms = client.virtual_machine_scale_set_v_ms_client().list(
        RESOURCE_GROUP,
        "workers",
        SUBSCRIPTION,
    );
    let pages: Vec<_> = vms
        .expand("instanceView")
        .into_stream()
        .try_collect()
        .await
        .unwrap();
    assert_eq!(
        pages
            .iter()
            .map(|page| page.value.len())
            .collect::<Vec<_>>(),
        [100, 1]
    );

    let etag = set.etag.clone().unwrap();
    let accepted = resize(103).if_match(&etag).send().await.unwrap();
    assert_eq!(
        http.wait(accepted.as_raw_response()).await["status"],
        "Succeeded"
    );
    assert_eq!(
        refusal(resize(1).if_match(&etag).send().await),
        (412, "PreconditionFailed".into())
    );
    let ids = models::VirtualMachineScaleSetVmInstanceRequiredIDs::new(vec!["5".into()]);
    let accepted = sets
        .delete_instances(RESOURCE_GROUP, "workers", ids, SUBSCRIPTION)
        .send()
        .await
        .unwrap();
    assert_eq!(
        http.wait(accepted.as_raw_response()).await["status"],
        "Succeeded"
    );
    assert_eq!(mock.state().groups[0].instances.len(), 102);

    for (fault, status) in [(FaultKind::Quota, 409), (FaultKind::Throttle, 429)] {
        mock.add_fault(Fault::new(fault).count(1)).unwrap();
        assert_eq!(
            refusal(resize(103).send().await),
            (status, "OperationNotAllowed".into())
        );
    }
    mock.add_fault(Fault::new(FaultKind::Stockout)).unwrap();
    let accepted = resize(103).send().await.unwrap();
    assert_eq!(
        http.wait(accepted.as_raw_response()).await["error"]["code"],
        "ZonalAllocationFailed"
    );
}
