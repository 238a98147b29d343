//! What a request to the Kubernetes API asks of Cluster API.

use std::collections::BTreeMap;

use http::{Method, request::Parts};
use serde_json::Value;

use crate::{
    CallClass,
    clouds::clusterapi::{
        annotations::DELETE_MARK,
        api::{Kind, Object},
        objects::owner_name,
    },
    world::{Call, World},
};

pub(super) struct Target {
    pub(super) kind: Kind,
    /// The request's verb, as RBAC names it.
    pub(super) verb: &'static str,
    /// The request's namespace, which is empty for all namespaces.
    pub(super) namespace: String,
    pub(super) name: Option<String>,
    subresource: Option<String>,
    query: BTreeMap<String, String>,
}

pub(super) fn mentions(body: &[u8], word: &str) -> bool {
    String::from_utf8_lossy(body).contains(word)
}

impl Target {
    /// `None` for anything that is not one of Cluster API's resources.
    pub(super) fn of(head: &Parts) -> Option<Self> {
        let path: Vec<_> = head
            .uri
            .path()
            .split('/')
            .filter(|part| !part.is_empty())
            .collect();
        let (group, namespace, plural, rest) = match path[..] {
            [
                "apis",
                group,
                _,
                "namespaces",
                namespace,
                plural,
                ref rest @ ..,
            ] => (group, namespace, plural, rest),
            ["apis", group, _, plural] => (group, "", plural, &[][..]),
            _ => return None,
        };
        let is_named = |kind: &Kind| kind.group() == group && kind.plural() == plural;
        let kind = Kind::ALL.into_iter().find(is_named)?;
        let query = head.uri.query().unwrap_or_default();
        let query: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes())
            .into_owned()
            .collect();
        let watches = query
            .get("watch")
            .is_some_and(|flag| flag == "true" || flag == "1");
        let verb = match head.method {
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if rest.is_empty() => "deletecollection",
            Method::DELETE => "delete",
            _ if watches => "watch",
            _ if rest.is_empty() => "list",
            _ => "get",
        };
        Some(Self {
            kind,
            verb,
            namespace: namespace.into(),
            name: rest.first().map(|name| (*name).into()),
            subresource: rest.get(1).map(|name| (*name).into()),
            query,
        })
    }

    pub(super) fn param(&self, name: &str) -> Option<&str> {
        let value = self.query.get(name).map(String::as_str);
        value.filter(|value| !value.is_empty())
    }

    fn resource(&self) -> String {
        match &self.subresource {
            Some(subresource) => format!("{}/{subresource}", self.kind.plural()),
            None => self.kind.plural(),
        }
    }

    /// The call for the ledger, such as `machinedeployments/scale:patch`.
    pub(super) fn call(&self, world: &World, body: &[u8]) -> Call {
        let class = self.class(body);
        let operation = format!("{}:{}", self.resource(), self.verb);
        let mut call = Call::new(class, operation);
        if class == CallClass::Read && self.kind.as_group().is_some() {
            call = call.showing_sizes();
        }
        if class != CallClass::Read {
            call = self.with_parameters(call, body);
        }
        match self.group(world) {
            Some(group) => call.group(group),
            None => call,
        }
    }

    fn with_parameters(&self, call: Call, body: &[u8]) -> Call {
        let machine = if self.kind == Kind::Machine {
            self.name.as_ref()
        } else {
            None
        };
        let object: Value = serde_json::from_slice(body).unwrap_or_default();
        let annotations = object["metadata"]["annotations"].as_object();
        let steps = object.as_array().into_iter().flatten();
        let patched = steps.filter_map(|step| {
            let key = step.text("/path").strip_prefix("/metadata/annotations/")?;
            Some(key.replace("~1", "/").replace("~0", "~"))
        });
        let keys = annotations.into_iter().flat_map(|all| all.keys().cloned());
        call.parameter_list("size", replicas(body))
            .parameter_list("instances", machine)
            .parameter_list("tags", keys.chain(patched))
            .parameter_list("dryRun", self.param("dryRun"))
    }

    fn class(&self, body: &[u8]) -> CallClass {
        let marks = || match serde_json::from_slice(body) {
            Ok(Value::Array(steps)) => steps
                .iter()
                .any(|step| step["op"] == "add" && step.to_string().contains("delete-machine")),
            Ok(object) => object.annotation(DELETE_MARK).is_some(),
            Err(_) => mentions(body, DELETE_MARK),
        };
        let resizes = || match self.subresource.as_deref() {
            Some(subresource) => subresource == "scale",
            None => mentions(body, "replicas"),
        };
        match (self.verb, self.kind) {
            ("get" | "list" | "watch", _) => CallClass::Read,
            ("delete" | "deletecollection", Kind::Machine) => CallClass::Delete,
            ("update" | "patch", Kind::Machine) if marks() => CallClass::Delete,
            ("update" | "patch", kind) if kind.as_group().is_some() && resizes() => {
                CallClass::Resize
            }
            _ => CallClass::Other,
        }
    }

    /// The group that the request names, by an object of its own or by a label selector.
    fn group(&self, world: &World) -> Option<String> {
        let selected = || {
            let terms = self.param("labelSelector")?.split(',');
            let labels = [Kind::Deployment, Kind::Set, Kind::Pool].map(Kind::label);
            let mut pairs = terms.filter_map(|term| term.split_once('='));
            pairs
                .find(|(key, _)| labels.contains(key))
                .map(|(_, name)| name)
        };
        let name = match (&self.name, self.kind) {
            (Some(name), Kind::Machine) => {
                let instance = world.fleet.instances().find(|i| i.name() == name)?;
                return Some(instance.group.clone());
            }
            (Some(name), _) => name,
            (None, _) => selected()?,
        };
        let of_set = || {
            if self.kind == Kind::Set {
                world.fleet.group(owner_name(name))
            } else {
                None
            }
        };
        let group = world.fleet.group(name).or_else(of_set)?;
        Some(group.name().into())
    }

    /// What the API server says when RBAC refuses this request.
    pub(super) fn forbidden(&self) -> String {
        let plural = self.kind.plural();
        let group = self.kind.group();
        let name = self.name.as_ref().map(|name| format!(" {name:?}"));
        let scope = match self.namespace.as_str() {
            "" => "at the cluster scope".into(),
            namespace => format!("in the namespace {namespace:?}"),
        };
        format!(
            "{plural}.{group}{} is forbidden: User \"nodelab\" cannot {} resource {:?} in API group {group:?} {scope}",
            name.unwrap_or_default(),
            self.verb,
            self.resource(),
        )
    }
}

/// The replicas that an object or a patch in JSON asks for.
pub(super) fn replicas(body: &[u8]) -> Option<u64> {
    match serde_json::from_slice(body).ok()? {
        Value::Array(steps) => {
            let step = steps.iter().rfind(|step| step["path"] == "/spec/replicas");
            step?["value"].as_u64()
        }
        object => object["spec"]["replicas"].as_u64(),
    }
}
