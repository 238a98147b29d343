//! A small client for EC2's query API. EC2's SDK needs gigabytes to compile, for a handful of calls.
//!
//! To add a call, build a [`Query`], pass it to [`Ec2::read_all`] or to [`Ec2::send`] under one
//! of the session's `calls`, and pick the reply apart through [`Element`].

mod fleets;
mod images;
mod instances;
mod leftovers;
mod market;
mod query;
mod templates;
mod types;
mod xml;

pub(crate) use fleets::{Choice, FleetOrder, Placement};
pub(crate) use images::{Family, Image};
pub(crate) use instances::{Machine, Tagged};
use nodelab_provider_api::Result;
pub(super) use query::Query;
pub(crate) use templates::LaunchData;
pub(crate) use types::{Accelerators, InstanceType};
pub(super) use xml::Element;

use super::{
    Session,
    errors::{Refusal, incomplete},
    signed::{Signed, regional_endpoint},
};

const FORM: &str = "application/x-www-form-urlencoded";

pub(crate) struct Ec2 {
    session: Session,
    url: String,
}

impl Ec2 {
    pub(super) fn new(session: Session) -> Self {
        let url = session
            .endpoint
            .clone()
            .unwrap_or_else(|| regional_endpoint("ec2", &session.region))
            + "/";
        Self { session, url }
    }

    /// The items of the list called `set`, from every page.
    async fn read_all(
        &self,
        action: &'static str,
        query: Query,
        set: &str,
    ) -> Result<Vec<Element>> {
        let page = |token| {
            let query = query.clone().optional("NextToken", token);
            async move {
                let reply = self.send(action, &query).await?;
                let next = reply.text("nextToken").map(str::to_owned);
                Ok((reply.into_items(set), next))
            }
        };
        self.session.read_pages(action, page).await
    }

    /// Sends one request, once.
    async fn send(&self, action: &'static str, query: &Query) -> Result<Element> {
        let post = Signed {
            method: http::Method::POST,
            url: &self.url,
            service: "ec2",
            region: &self.session.region,
            headers: &[("content-type", FORM)],
        };
        let response = post
            .send(&self.session, action, query.encode(action))
            .await?;
        let reply = Element::parse(response.body());
        if response.status().is_success() {
            // Anything else that parses would read as an empty list.
            return reply
                .filter(|reply| reply.child("requestId").is_some())
                .ok_or_else(|| incomplete(action, "requestId"));
        }
        let detail = |path| reply.as_ref()?.text(path);
        let code = detail("Errors/Error/Code");
        let message = detail("Errors/Error/Message");
        Err(Refusal::of(&response, code, message).into_error(action))
    }
}
