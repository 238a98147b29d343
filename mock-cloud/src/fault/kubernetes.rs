//! What a rule about the Kubernetes API may say, and which requests it covers.

use nodelab_input::Problem;

use super::{CallClass, Fault, FaultKind};

const SUBRESOURCES: [&str; 5] = ["binding", "eviction", "resize", "scale", "status"];
/// Short names for resources whose names in URLs cannot be derived by forming a plural.
const NICKNAMES: [(&str, &str); 12] = [
    ("binding", "pods/binding"),
    ("cm", "configmaps"),
    ("deploy", "deployments"),
    ("ds", "daemonsets"),
    ("eviction", "pods/eviction"),
    ("no", "nodes"),
    ("ns", "namespaces"),
    ("pdb", "poddisruptionbudgets"),
    ("pv", "persistentvolumes"),
    ("pvc", "persistentvolumeclaims"),
    ("rs", "replicasets"),
    ("sts", "statefulsets"),
];

impl Fault {
    /// Whether the rule strikes a core's requests to Kubernetes. If so, it never strikes the cloud.
    pub fn strikes_kubernetes(&self) -> bool {
        self.call == Some(CallClass::Kubernetes) || self.kind == FaultKind::BrokenWatch
    }

    /// Whether the rule selects requests for this resource or subresource.
    pub(crate) fn covers(&self, resource: &str) -> bool {
        self.resource.as_deref().is_none_or(|own| {
            (resource.strip_prefix(own))
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        })
    }

    /// Refuses a rule that could never fire on a mock that is served by itself.
    pub(crate) fn check_without_core(&self) -> Result<(), Problem> {
        if !self.strikes_kubernetes() {
            return Ok(());
        }
        Err(Problem::new(format!(
            "this {} rule strikes a core's requests to Kubernetes, which a mock by itself does not see; use it in a scenario with `nodelab run`",
            self.kind
        )))
    }

    pub(super) fn check_kubernetes_keys(&self) -> Result<(), Problem> {
        let kind = self.kind;
        let waits = [
            ("afterCall", &self.after_call),
            ("beforeCall", &self.before_call),
            ("untilCall", &self.until_call),
        ];
        for (key, call) in waits {
            if call.as_deref() == Some(CallClass::Kubernetes.as_str()) {
                let cause = format!("{key} waits for a call to the cloud, not to Kubernetes");
                return Err(Problem::at(key, cause));
            }
        }
        if !self.strikes_kubernetes() {
            return match self.resource {
                Some(_) => Err(Problem::at("resource", "resource needs `call: kubernetes`")),
                None => Ok(()),
            };
        }
        if self.call.is_some_and(|call| call != CallClass::Kubernetes) {
            let cause = format!("a {kind} rule strikes only Kubernetes; leave `call` out");
            return Err(Problem::at("call", cause));
        }
        if matches!(
            kind,
            FaultKind::FalseRead | FaultKind::OperationFails | FaultKind::OperationHangs
        ) {
            let cause = format!("there is no {kind} on the Kubernetes API");
            return Err(Problem::at("call", cause));
        }
        if let Some(key) = (self.keys()).find(|key| ["group", "pool", "zone"].contains(key)) {
            let cause = format!("`{key}` means nothing to a rule about Kubernetes; use `resource`");
            return Err(Problem::at(key, cause));
        }
        let Some(resource) = &self.resource else {
            return Ok(());
        };
        check_resource(resource).map_err(|cause| Problem::at("resource", cause))?;
        if matches!(kind, FaultKind::BrokenWatch | FaultKind::StaleRead) && resource.contains('/') {
            let cause = format!("a {kind} rule strikes watches, and a subresource has none");
            return Err(Problem::at("resource", cause));
        }
        Ok(())
    }
}

/// Checks the spelling of a resource. Any plural is accepted, since a core may use custom resources.
fn check_resource(written: &str) -> Result<(), String> {
    let (resource, subresource) = match written.split_once('/') {
        Some((resource, subresource)) => (resource, Some(subresource)),
        None => (written, None),
    };
    let Some(meant) = as_in_urls(resource) else {
        return Err(format!(
            "{written:?} is no resource; write a plural in lower case, such as pods or pods/eviction"
        ));
    };
    if meant != resource {
        return Err(format!("{resource:?} is no resource; write {meant}"));
    }
    match subresource.filter(|name| !SUBRESOURCES.contains(name)) {
        Some(name) => Err(format!(
            "{name:?} is no subresource; write one of {}",
            SUBRESOURCES.join(", ")
        )),
        None => Ok(()),
    }
}

/// The resource that a word stands for, if it could stand for one.
fn as_in_urls(word: &str) -> Option<String> {
    let word = word.split('.').next()?.trim().to_ascii_lowercase();
    let is_of_a_name = |c: char| c.is_ascii_alphanumeric() || c == '-';
    if word.is_empty() || !word.chars().all(is_of_a_name) {
        return None;
    }
    let is_nickname = |name: &str| word == name || word.strip_suffix('s') == Some(name);
    if let Some((_, resource)) = NICKNAMES.iter().find(|(name, _)| is_nickname(name)) {
        return Some((*resource).to_owned());
    }
    Some(match word.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if word.ends_with("ss") => format!("{word}es"),
        None if word.ends_with('s') => word,
        None => format!("{word}s"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn on_kubernetes(kind: FaultKind) -> Fault {
        Fault::new(kind).call(CallClass::Kubernetes)
    }

    #[test]
    fn a_near_miss_of_a_resource_gets_a_hint() {
        let outage = |resource| on_kubernetes(FaultKind::ApiError).resource(resource);
        for good in ["pods", "pods/eviction", "nodepools", "storageclasses"] {
            assert!(outage(good).check().is_ok(), "{good}");
        }
        for (bad, hint) in [
            ("pod", "write pods"),
            ("Pods", "write pods"),
            ("pod/eviction", "write pods"),
            ("pdbs", "write poddisruptionbudgets"),
            ("evictions", "write pods/eviction"),
            ("storageclass", "write storageclasses"),
            ("deployments.apps", "write deployments"),
            ("pods/evictions", "binding, eviction"),
            ("", "a plural in lower case"),
            ("*", "a plural in lower case"),
        ] {
            let said = outage(bad).check().unwrap_err().to_string();
            assert!(said.contains(hint), "{bad}: {said}");
        }
    }

    #[test]
    fn what_could_never_fire_is_refused() {
        let watch = || Fault::new(FaultKind::BrokenWatch);
        assert!(watch().resource("nodes").check().is_ok());
        assert!(watch().call(CallClass::Kubernetes).check().is_ok());
        for (fault, cause) in [
            (watch().call(CallClass::Read), "only Kubernetes"),
            (watch().group("lab"), "`group` means nothing"),
            (watch().resource("pods/status"), "subresource has none"),
            (watch().after_call("kubernetes"), "a call to the cloud"),
            (on_kubernetes(FaultKind::Throttle).zone("a"), "`zone`"),
            (on_kubernetes(FaultKind::FalseRead), "no false-read"),
            (on_kubernetes(FaultKind::OperationHangs), "no operation"),
            (on_kubernetes(FaultKind::Stockout), "`call` means nothing"),
            (Fault::new(FaultKind::ApiError).resource("pods"), "needs"),
        ] {
            let said = fault.check().unwrap_err().to_string();
            assert!(said.contains(cause), "{fault:?}: {said}");
        }
    }
}
