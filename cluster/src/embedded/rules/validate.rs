//! The checks of the real server that autoscalers and scenarios can run into.

use std::collections::BTreeSet;

use nodelab_objects::Schedule;
use nodelab_quantity::Quantity;
use serde_json::Value;

use crate::embedded::failure::Flaw;
use crate::embedded::json::{Json, share};
use crate::embedded::names::{is_dns_label, is_label_key, is_label_value, is_subdomain};
use crate::embedded::store::{Kind, Resource, Selector, Store};

type Checked = Result<(), Flaw>;

const LABEL_SYNTAX: &str = "must be at most 63 alphanumeric characters, '-', '_' or '.', and start and end with an alphanumeric character";
const NAME_SYNTAX: &str = "must consist of lower case alphanumeric characters, '-' or '.', and start and end with an alphanumeric character (RFC 1123)";
const NOT_NEGATIVE: &str = "must be greater than or equal to 0";
/// The most pods of one workload. A real server takes any number, but here each pod is made at
/// once, in memory.
const MOST_PODS: i64 = 200_000;

pub(super) fn object(store: &Store, resource: &Resource, value: &Value) -> Checked {
    metadata(resource, value)?;
    if let Some(scale) = &resource.scale {
        not_negative(value, &scale.wanted)?;
    }
    match resource.id {
        Kind::POD => pod_spec(value, "spec"),
        Kind::NODE => taints(value),
        Kind::DEPLOYMENT
        | Kind::REPLICA_SET
        | Kind::DAEMON_SET
        | Kind::STATEFUL_SET
        | Kind::JOB => workload(resource.id, value),
        Kind::CRON_JOB => cron_job(value),
        Kind::BUDGET => budget(value),
        Kind::DEFINITION => definition(store, value),
        _ => Ok(()),
    }
}

fn cron_job(value: &Value) -> Checked {
    let text = value.text("spec.schedule");
    let zone = value.at("spec.timeZone").as_str();
    Schedule::parse(text, zone).map_err(|why| Flaw::invalid("spec.schedule", text, &why))?;
    pod_spec(value, "spec.jobTemplate.spec.template.spec")
}

/// Refuses changes to what cannot change.
pub(super) fn change(kind: Kind, old: &Value, new: &Value) -> Checked {
    let fixed = |path: &str| match old.at(path) == new.at(path) {
        true => Ok(()),
        false => Err(Flaw::invalid(
            path,
            new.at(path).clone(),
            "field is immutable",
        )),
    };
    let finalizers = "metadata.finalizers";
    if old.has("metadata.deletionTimestamp")
        && new
            .items(finalizers)
            .iter()
            .any(|f| !old.items(finalizers).contains(f))
    {
        return Err(Flaw::forbidden(
            finalizers,
            "no new finalizers can be added if the object is being deleted",
        ));
    }
    match kind {
        Kind::POD if old["spec"] != new["spec"] && fixed_part(old) != fixed_part(new) => {
            Err(Flaw::forbidden(
                "spec",
                "pod updates may not change fields other than `spec.containers[*].image`, `spec.initContainers[*].image`, \
             `spec.activeDeadlineSeconds`, `spec.tolerations`, `spec.schedulingGates` and `spec.terminationGracePeriodSeconds`",
            ))
        }
        Kind::NODE if ![new.text("spec.providerID"), ""].contains(&old.text("spec.providerID")) => {
            Err(Flaw::forbidden(
                "spec.providerID",
                "node updates may not change providerID except from \"\" to valid",
            ))
        }
        Kind::DEPLOYMENT
        | Kind::REPLICA_SET
        | Kind::DAEMON_SET
        | Kind::STATEFUL_SET
        | Kind::JOB => fixed("spec.selector"),
        Kind::PRIORITY_CLASS => fixed("value"),
        Kind::DEFINITION => fixed("spec.scope").and(fixed("spec.names.kind")),
        _ => Ok(()),
    }
}

fn fixed_part(pod: &Value) -> Value {
    let mut spec = pod["spec"].clone();
    for field in [
        "activeDeadlineSeconds",
        "tolerations",
        "schedulingGates",
        "terminationGracePeriodSeconds",
    ] {
        spec.set(field, Value::Null);
    }
    for list in ["containers", "initContainers"] {
        for container in spec.items_mut(list).iter_mut() {
            container.set("image", Value::Null);
        }
    }
    spec
}

fn required(value: &Value, path: &str) -> Checked {
    let found = value.at(path);
    if found.is_null() || found == "" || found.as_array().is_some_and(Vec::is_empty) {
        Err(Flaw::required(path))
    } else {
        Ok(())
    }
}

fn not_negative(value: &Value, path: &str) -> Checked {
    if value.int(path) < 0 {
        Err(Flaw::invalid(path, value.int(path), NOT_NEGATIVE))
    } else {
        Ok(())
    }
}

fn metadata(resource: &Resource, value: &Value) -> Checked {
    required(value, "metadata.name")?;
    let name = value.text("metadata.name");
    let valid = match resource.id {
        Kind::NAMESPACE => is_dns_label(name),
        _ if resource.id == Kind::EVENT || resource.group == "rbac.authorization.k8s.io" => {
            !name.contains(['/', '%'])
        }
        _ => is_subdomain(name),
    };
    if !valid {
        return Err(Flaw::invalid("metadata.name", name, NAME_SYNTAX));
    }
    if let Some((key, _)) = value
        .entries("metadata.annotations")
        .find(|(key, _)| !is_label_key(&key.to_lowercase()))
    {
        return Err(Flaw::invalid(
            "metadata.annotations",
            key.as_str(),
            LABEL_SYNTAX,
        ));
    }
    for owner in value.items("metadata.ownerReferences") {
        if let Some(field) = ["apiVersion", "kind", "name", "uid"]
            .iter()
            .find(|field| owner.text(field).is_empty())
        {
            return Err(Flaw::required(format_args!(
                "metadata.ownerReferences.{field}"
            )));
        }
    }
    labels(value, "metadata.labels")
}

fn labels(value: &Value, path: &str) -> Checked {
    value
        .entries(path)
        .try_for_each(|(key, text)| label(path, key, text.as_str().unwrap_or_default()))
}

fn label(path: &str, key: &str, text: &str) -> Checked {
    match (is_label_key(key), is_label_value(text)) {
        (false, _) => Err(Flaw::invalid(path, key, LABEL_SYNTAX)),
        (_, false) => Err(Flaw::invalid(path, text, LABEL_SYNTAX)),
        _ => Ok(()),
    }
}

fn pod_spec(value: &Value, path: &str) -> Checked {
    let claims = format!("{path}.resourceClaims");
    if let Some(claim) = value.items(&claims).first() {
        let why = "nodelab's embedded cluster does not model dynamic resource allocation";
        return Err(Flaw::invalid(&claims, claim.text("name"), why));
    }
    required(value, &format!("{path}.containers"))?;
    labels(value, &format!("{path}.nodeSelector"))?;
    let mut names = BTreeSet::new();
    for list in ["containers", "initContainers"] {
        for (index, container) in value.at(path).items(list).iter().enumerate() {
            let field = |name: &str| format!("{path}.{list}[{index}].{name}");
            let name = container.text("name");
            if !is_dns_label(name) || !names.insert(name) {
                return Err(Flaw::invalid(
                    field("name"),
                    name,
                    "must be a unique RFC 1123 label",
                ));
            }
            if container.text("image").is_empty() {
                return Err(Flaw::required(field("image")));
            }
            let amount = |value: &Value| Some(value.as_str()?.parse::<Quantity>().ok()?.millis());
            for (resource, request) in container.entries("resources.requests") {
                let limit = amount(&container.at("resources.limits")[resource]);
                let why = match amount(request) {
                    Some(..0) => NOT_NEGATIVE.to_owned(),
                    request if limit.is_some() && request > limit => {
                        format!("must be less than or equal to {resource} limit")
                    }
                    _ => continue,
                };
                return Err(Flaw::invalid(
                    field("resources.requests"),
                    request.clone(),
                    why,
                ));
            }
        }
    }
    Ok(())
}

fn taints(node: &Value) -> Checked {
    let mut seen = BTreeSet::new();
    for (index, taint) in node.items("spec.taints").iter().enumerate() {
        let path = format!("spec.taints[{index}]");
        let key = taint.text("key");
        let effect = taint.text("effect");
        label(&path, key, taint.text("value"))?;
        if !["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&effect) {
            return Err(Flaw::invalid(
                path + ".effect",
                effect,
                "must be NoSchedule, PreferNoSchedule or NoExecute",
            ));
        }
        if !seen.insert((key, effect)) {
            return Err(Flaw::invalid(
                path,
                key,
                "taints must be unique by key and effect pair",
            ));
        }
    }
    Ok(())
}

fn selector(value: &Value) -> Result<Selector, Flaw> {
    let selector = value.at("spec.selector");
    Selector::from_value(selector)
        .map_err(|why| Flaw::invalid("spec.selector", selector.clone(), why))
}

fn workload(kind: Kind, value: &Value) -> Checked {
    let selector = selector(value)?;
    if selector.is_empty() {
        return Err(Flaw::required("spec.selector"));
    }
    let path = "spec.template.metadata.labels";
    labels(value, path)?;
    if !selector.matches(|key| value.at(path)[key].as_str()) {
        return Err(Flaw::invalid(
            path,
            value.at(path).clone(),
            "`selector` does not match template `labels`",
        ));
    }
    let path = "spec.template.spec.restartPolicy";
    match (kind == Kind::JOB, value.text(path)) {
        (true, "Never" | "OnFailure") | (false, "Always") => {}
        (true, policy) => return Err(Flaw::invalid(path, policy, "must be OnFailure or Never")),
        (false, policy) => return Err(Flaw::invalid(path, policy, "must be Always")),
    }
    for path in [
        "spec.parallelism",
        "spec.completions",
        "spec.revisionHistoryLimit",
    ] {
        not_negative(value, path)?;
    }
    for path in ["spec.replicas", "spec.parallelism"] {
        if value.int(path) > MOST_PODS {
            let why = format!("must be at most {MOST_PODS} in nodelab's embedded cluster");
            return Err(Flaw::invalid(path, value.int(path), why));
        }
    }
    for path in [
        "spec.strategy.rollingUpdate.maxSurge",
        "spec.strategy.rollingUpdate.maxUnavailable",
    ] {
        count_or_percent(value, path)?;
    }
    pod_spec(value, "spec.template.spec")
}

fn count_or_percent(value: &Value, path: &str) -> Checked {
    if value.has(path) && share(value.at(path), 100, true).is_none_or(|n| n < 0) {
        return Err(Flaw::invalid(
            path,
            value.at(path).clone(),
            "must be a count or a percentage, such as 1 or \"25%\"",
        ));
    }
    Ok(())
}

fn budget(value: &Value) -> Checked {
    if value.has("spec.minAvailable") && value.has("spec.maxUnavailable") {
        return Err(Flaw::forbidden(
            "spec",
            "minAvailable and maxUnavailable cannot be both set",
        ));
    }
    count_or_percent(value, "spec.minAvailable")?;
    count_or_percent(value, "spec.maxUnavailable")?;
    selector(value).map(drop)
}

fn definition(store: &Store, value: &Value) -> Checked {
    for path in [
        "spec.group",
        "spec.names.plural",
        "spec.names.kind",
        "spec.versions",
    ] {
        required(value, path)?;
    }
    let group = value.text("spec.group");
    let plural = value.text("spec.names.plural");
    let name = value.text("metadata.name");
    if !is_dns_label(plural) || name != format!("{plural}.{group}") {
        return Err(Flaw::invalid(
            "metadata.name",
            name,
            "must be spec.names.plural+\".\"+spec.group",
        ));
    }
    let mut resources = store.kinds().map(|kind| store.resource(kind));
    if !group.contains('.') || resources.any(|r| !r.custom && r.group == group) {
        return Err(Flaw::invalid(
            "spec.group",
            group,
            "should be a domain with at least one dot, and not a built-in group",
        ));
    }
    if !["Namespaced", "Cluster"].contains(&value.text("spec.scope")) {
        return Err(Flaw::invalid(
            "spec.scope",
            value.text("spec.scope"),
            "must be Namespaced or Cluster",
        ));
    }
    let versions = value.items("spec.versions");
    if versions
        .iter()
        .filter(|version| version["storage"] == true)
        .count()
        != 1
    {
        return Err(Flaw::forbidden(
            "spec.versions",
            "must have exactly one version marked as storage version",
        ));
    }
    for version in versions {
        if !is_dns_label(version.text("name")) {
            return Err(Flaw::invalid(
                "spec.versions.name",
                version.text("name"),
                NAME_SYNTAX,
            ));
        }
        let path = version.text("subresources.scale.specReplicasPath");
        if version.has("subresources.scale")
            && (!path.starts_with(".spec.") || path.split('.').count() > 20)
        {
            return Err(Flaw::invalid(
                "spec.versions.subresources.scale.specReplicasPath",
                path,
                "should be a json path under .spec",
            ));
        }
    }
    Ok(())
}
