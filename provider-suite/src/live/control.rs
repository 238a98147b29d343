//! The control API of a running mock.

use std::time::Duration;

use nodelab_mock_cloud::{Fault, FaultStatus, GroupStatus, State, ledger::Entry};
use reqwest::{Client, Method, RequestBuilder, Url};
use serde::{Deserialize, de::DeserializeOwned};

type Result<T> = std::result::Result<T, String>;

pub(super) struct Control {
    client: Client,
    url: Url,
    token: Option<String>,
}

/// The mock's reply to adding or lifting a fault.
#[derive(Deserialize)]
struct FaultReply {
    id: String,
}

impl Control {
    pub(super) fn new(url: &str, token: Option<String>) -> Result<Self> {
        let url = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the mock needs a URL such as http://127.0.0.1:4566")?;
        let client = Client::builder()
            .no_proxy()
            .timeout(Duration::from_secs(30))
            .build();
        Ok(Self {
            client: client.map_err(|error| error.to_string())?,
            url,
            token,
        })
    }

    /// The group that a provider knows by this id.
    pub(super) async fn group(&self, id: &str) -> Result<GroupStatus> {
        let state: State = self.send(self.request(Method::GET, &["state"])).await?;
        let is_it = |group: &GroupStatus| {
            !group.deleted
                && [&group.id, &group.name]
                    .iter()
                    .any(|own| own.eq_ignore_ascii_case(id))
        };
        state
            .groups
            .into_iter()
            .find(is_it)
            .ok_or_else(|| format!("the mock has no group {id:?}"))
    }

    pub(super) async fn ledger(&self, since: u64) -> Result<Vec<Entry>> {
        let mut url = self.path(&["ledger"]);
        url.set_query(Some(&format!("since={since}")));
        self.send(self.client.get(url)).await
    }

    pub(super) async fn add(&self, fault: &Fault) -> Result<String> {
        let reply: FaultReply = self
            .send(self.request(Method::POST, &["faults"]).json(fault))
            .await?;
        Ok(reply.id)
    }

    /// Ends a rule, and returns how often it struck.
    pub(super) async fn lift(&self, id: &str) -> Result<u32> {
        let _: FaultReply = self
            .send(self.request(Method::DELETE, &["faults", id]))
            .await?;
        let rules: Vec<FaultStatus> = self.send(self.request(Method::GET, &["faults"])).await?;
        Ok(rules
            .iter()
            .rfind(|rule| rule.id == id)
            .map_or(0, |rule| rule.fired))
    }

    fn path(&self, path: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().push("_nodelab").extend(path);
        }
        url
    }

    fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.client.request(method, self.path(path))
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T> {
        let request = match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        };
        let reply = async { request.send().await?.error_for_status()?.json().await };
        reply.await.map_err(|error| {
            let origin = self.url.origin().ascii_serialization();
            format!(
                "no nodelab mock answers at {origin}: {}",
                error.without_url()
            )
        })
    }
}
