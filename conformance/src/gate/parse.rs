//! What a request to Kubernetes asks for.

use std::borrow::Cow;

use axum::http::{Method, request::Parts};
use nodelab_judge::stream::{Request, Verb};
use serde_json::Value;

fn parameter<'a>(head: &'a Parts, name: &str) -> Option<Cow<'a, str>> {
    let mut pairs = form_urlencoded::parse(head.uri.query()?.as_bytes());
    pairs.find(|(key, _)| key == name).map(|(_, value)| value)
}

pub(super) fn is_set(head: &Parts, flag: &str) -> bool {
    parameter(head, flag).is_some_and(|it| !matches!(&*it, "0" | "false"))
}

pub(super) fn request(head: &Parts) -> Request {
    let mut request = Request {
        verb: match head.method {
            Method::POST => Verb::Create,
            Method::PUT | Method::PATCH => Verb::Change,
            Method::DELETE => Verb::Delete,
            _ if is_set(head, "watch") => Verb::Watch,
            _ => Verb::Read,
        },
        ..Request::default()
    };
    let path: Vec<_> = head
        .uri
        .path()
        .split('/')
        .filter(|it| !it.is_empty())
        .collect();
    let (group, rest) = match &path[..] {
        ["api", _, rest @ ..] => ("", rest),
        ["apis", group, _, rest @ ..] => (*group, rest),
        _ => ("", &[][..]),
    };
    let (namespace, rest) = match rest {
        ["namespaces", _, "status" | "finalize"] => ("", rest),
        ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (*namespace, rest),
        _ => ("", rest),
    };
    (request.resource, request.name) = match rest {
        [] => (String::new(), head.uri.path().into()),
        [resource] => ((*resource).into(), String::new()),
        [resource, name] => ((*resource).into(), (*name).into()),
        [resource, name, part, ..] => (format!("{resource}/{part}"), (*name).into()),
    };
    request.api_group = group.into();
    request.namespace = namespace.into();
    request
}

/// An eviction wraps the options that a delete sends as they are.
fn options(body: &Value) -> &Value {
    body.get("deleteOptions").unwrap_or(body)
}

pub(super) fn is_dry_run(head: &Parts, body: &Value) -> bool {
    parameter(head, "dryRun").is_some() || options(body)["dryRun"].get(0).is_some()
}

/// Kubernetes takes a negative grace period for one second.
pub(super) fn grace_seconds(head: &Parts, body: &Value) -> Option<u32> {
    let in_query = || parameter(head, "gracePeriodSeconds")?.parse().ok();
    let seconds = options(body)["gracePeriodSeconds"]
        .as_i64()
        .or_else(in_query)?;
    Some(if seconds < 0 {
        1
    } else {
        seconds.try_into().unwrap_or(u32::MAX)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn head(method: &str, uri: &str) -> Parts {
        let request = axum::http::Request::builder().method(method).uri(uri);
        request.body(()).unwrap().into_parts().0
    }

    #[test]
    fn a_path_gives_the_verb_the_resource_and_the_object() {
        for (method, uri, expected) in [
            ("GET", "/api/v1/pods?watch=true", "Watch  pods  "),
            ("GET", "/api/v1/pods?watch=false", "Read  pods  "),
            ("GET", "/apis/apps/v1", "Read apps   /apis/apps/v1"),
            ("PATCH", "/api/v1/nodes/n/status", "Change  nodes/status  n"),
            ("DELETE", "/api/v1/namespaces/a", "Delete  namespaces  a"),
            (
                "POST",
                "/api/v1/namespaces/a/pods/p/eviction",
                "Create  pods/eviction a p",
            ),
            (
                "PUT",
                "/apis/apps/v1/namespaces/a/deployments/d",
                "Change apps deployments a d",
            ),
        ] {
            let it = request(&head(method, uri));
            let parts = [it.api_group, it.resource, it.namespace, it.name];
            assert_eq!(format!("{:?} {}", it.verb, parts.join(" ")), expected);
        }
    }

    #[test]
    fn options_are_read_from_the_body_or_the_query() {
        let plain = head("DELETE", "/api/v1/namespaces/a/pods/p");
        let with_query = head("DELETE", "/p?gracePeriodSeconds=7&dryRun=All");
        let eviction = json!({"deleteOptions": {"gracePeriodSeconds": -5, "dryRun": ["All"]}});
        let delete = json!({"gracePeriodSeconds": 0, "dryRun": []});
        for (head, body, expected) in [
            (&plain, &Value::Null, (None, false)),
            (&plain, &eviction, (Some(1), true)),
            (&plain, &delete, (Some(0), false)),
            (&with_query, &Value::Null, (Some(7), true)),
        ] {
            assert_eq!(
                (grace_seconds(head, body), is_dry_run(head, body)),
                expected
            );
        }
    }
}
