//! Pages of a listing. A token names the next item's key, so it survives changes to the list.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};

use super::{Outcome, Params, Service};
use crate::world::Refusal;

const MARK: &str = "from:";

pub(super) struct Page<T> {
    pub(super) items: Vec<T>,
    pub(super) next: Option<String>,
}

/// The page that a request asks for. `sizes` are those it may ask for.
pub(super) fn page<K: Ord + Display + FromStr, T>(
    params: Params<'_>,
    usual_size: usize,
    sizes: RangeInclusive<usize>,
    in_key_order: impl IntoIterator<Item = (K, T)>,
) -> Outcome<Page<T>> {
    let (size_name, token_name) = match params.service {
        Service::Ec2 | Service::Pricing => ("MaxResults", "NextToken"),
        Service::Eks => ("maxResults", "nextToken"),
        Service::Iam => ("MaxItems", "Marker"),
        _ => ("MaxRecords", "NextToken"),
    };
    let size = params.parsed(size_name)?;
    if size.is_some_and(|size| !sizes.contains(&size)) {
        return Err(params.service.invalid(format!(
            "{size_name} must be between {} and {}",
            sizes.start(),
            sizes.end()
        )));
    }
    let start: Option<K> = match params.text(token_name).filter(|token| !token.is_empty()) {
        Some(token) => Some(key_of(token).ok_or_else(|| bad_token(params.service))?),
        None => None,
    };
    let mut rest = in_key_order
        .into_iter()
        .filter(|(key, _)| start.as_ref().is_none_or(|start| key >= start));
    Ok(Page {
        items: rest
            .by_ref()
            .take(size.unwrap_or(usual_size))
            .map(|(_, item)| item)
            .collect(),
        next: rest
            .next()
            .map(|(key, _)| BASE64.encode(format!("{MARK}{key}"))),
    })
}

fn key_of<K: FromStr>(token: &str) -> Option<K> {
    let text = String::from_utf8(BASE64.decode(token).ok()?).ok()?;
    text.strip_prefix(MARK)?.parse().ok()
}

fn bad_token(service: Service) -> Refusal {
    let message = "The token is not valid.";
    match service {
        Service::AutoScaling => Refusal::native(400, "InvalidNextToken", message),
        Service::Ec2 => Refusal::native(400, "InvalidPaginationToken", message),
        Service::Pricing => Refusal::native(400, "InvalidNextTokenException", message),
        other => other.invalid(message),
    }
}
