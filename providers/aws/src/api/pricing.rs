//! On-demand prices, which only the Price List API has.

use std::collections::BTreeMap;

use nodelab_provider_api::{Result, driver::tagged_price};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Session,
    errors::{incomplete, json_refusal},
    signed::Signed,
};

const ACTION: &str = "GetProducts";

/// Together these leave one product for each instance type.
const PLAIN_LINUX: [(&str, &str); 5] = [
    ("operatingSystem", "Linux"),
    ("tenancy", "Shared"),
    ("preInstalledSw", "NA"),
    ("capacitystatus", "Used"),
    ("marketoption", "OnDemand"),
];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    /// The products, each as a JSON document of its own.
    price_list: Vec<String>,
    next_token: Option<String>,
}

/// What an hour of each instance type costs in the session's region.
pub(crate) async fn on_demand_prices(session: &Session) -> Result<BTreeMap<String, f64>> {
    let terms = [("regionCode", session.region.as_str())]
        .into_iter()
        .chain(PLAIN_LINUX);
    let filters: Vec<_> = terms
        .map(|(field, value)| json!({"Type": "TERM_MATCH", "Field": field, "Value": value}))
        .collect();
    let page = |token: Option<String>| {
        let mut body = json!({"ServiceCode": "AmazonEC2", "Filters": filters, "MaxResults": 100});
        if let Some(token) = token {
            body["NextToken"] = token.into();
        }
        async move {
            let page = read_page(session, body.to_string()).await?;
            let prices = page.price_list.iter().filter_map(|product| price(product));
            Ok((prices.collect(), page.next_token))
        }
    };
    let prices = session.read_pages(ACTION, page).await?;
    Ok(prices.into_iter().collect())
}

async fn read_page(session: &Session, body: String) -> Result<Page> {
    // The API is served from a few regions only, each of which knows its whole partition.
    let (region, domain) = match session.region.starts_with("cn-") {
        true => ("cn-northwest-1", "amazonaws.com.cn"),
        false => ("us-east-1", "amazonaws.com"),
    };
    let host = || format!("https://api.pricing.{region}.{domain}");
    let post = Signed {
        method: http::Method::POST,
        url: &(session.endpoint.clone().unwrap_or_else(host) + "/"),
        service: "pricing",
        region,
        headers: &[
            ("content-type", "application/x-amz-json-1.1"),
            ("x-amz-target", "AWSPriceListService.GetProducts"),
        ],
    };
    let response = post.send(session, ACTION, body).await?;
    if response.status().is_success() {
        return serde_json::from_slice(response.body())
            .map_err(|_| incomplete(ACTION, "PriceList"));
    }
    Err(json_refusal(ACTION, &response))
}

/// Returns a product's instance type and hourly price. A price of zero marks a type that is sold only
/// by reservation.
fn price(product: &str) -> Option<(String, f64)> {
    fn values(object: &Value) -> impl Iterator<Item = &Value> {
        object.as_object().into_iter().flat_map(|map| map.values())
    }
    let product: Value = serde_json::from_str(product).ok()?;
    let name = product["product"]["attributes"]["instanceType"].as_str()?;
    let price = values(&product["terms"]["OnDemand"])
        .flat_map(|term| values(&term["priceDimensions"]))
        .flat_map(|dimension| values(&dimension["pricePerUnit"]))
        .filter_map(|amount| tagged_price(amount.as_str()))
        .find(|price| *price > 0.0)?;
    Some((name.to_owned(), price))
}
