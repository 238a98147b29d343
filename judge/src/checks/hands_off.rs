//! The core leaves alone what is not its own.

use std::collections::BTreeSet;

use super::{Checker, in_the_end};
use crate::{
    deed::{Deed, How, NodeEdit, Removal},
    excuses::Excuses,
    facts::Facts,
    stream::{Change, Part, Phase, Request, Setting, Verb},
};

/// The resources in which a core keeps its own records. Someone else may have created them for it.
const RECORDS: [&str; 3] = ["events", "leases", "configmaps"];

/// The resources through whose spec the cluster's owner tells a core what to do.
const OWNER_CONFIGURED: [&str; 2] = ["nodepools", "ec2nodeclasses"];

#[derive(Default)]
pub(super) struct HandsOff {
    /// The resource, namespace and name of each object that the core has created.
    created: BTreeSet<(String, String, String)>,
}

impl Checker for HandsOff {
    fn check(&mut self, deed: &Deed, facts: &Facts, excuses: &mut Excuses) -> Option<String> {
        match deed {
            Deed::Resize(resize) if is_foreign(facts, &resize.group) => {
                let why = match resize.launch {
                    Some(_) => "without tagging it as this cluster's",
                    None => "which belongs to another cluster",
                };
                Some(format!("{}, {why}", resize.describe()))
            }
            Deed::Ending(ending) => {
                let (instance, group) = facts.cloud.behind(&ending.node)?;
                let id = &instance.provider_id;
                (group.foreign)
                    .then(|| format!("the core ended {id}, which belongs to another cluster"))
            }
            Deed::Setting(setting) => forbidden_setting(setting, facts),
            Deed::NodeEdit(edit) => forbidden_edit(edit, facts),
            Deed::Removal(removal) => self.removal_from_open_node(removal, facts, excuses),
            Deed::Request(request) if request.took_effect => self.forbidden_write(request, facts),
            _ => in_the_end(deed, facts, || {
                let ((group, name), _) = facts.cloud.changed_settings.first_key_value()?;
                Some(format!(
                    "the core has not put back the setting `{name}` of {group}"
                ))
            }),
        }
    }
}

fn is_foreign(facts: &Facts, group: &str) -> bool {
    facts.cloud.groups.get(group).is_some_and(|it| it.foreign)
}

fn is_unmanaged(facts: &Facts, node: &str) -> bool {
    (facts.cloud.behind(node)).is_none_or(|(_, group)| !facts.is_managed(group))
}

/// Reports a change to another cluster's group, or a group's deletion. Other settings may change for a while.
fn forbidden_setting(setting: &Setting, facts: &Facts) -> Option<String> {
    let Setting { group, name, .. } = setting;
    if is_foreign(facts, group) {
        return Some(format!(
            "the core changed the setting `{name}` of {group}, which belongs to another cluster"
        ));
    }
    let is_deleted = name == "exists" && facts.cloud.groups.contains_key(group);
    is_deleted.then(|| format!("the core deleted the group {group}"))
}

fn forbidden_edit(edit: &NodeEdit, facts: &Facts) -> Option<String> {
    let NodeEdit {
        node,
        edit,
        was_own,
    } = edit;
    let what = edit.part.describe(&edit.key);
    let deed = match edit.change {
        Change::Added => format!("the core put {what} on the Node {node}"),
        Change::Altered => format!("the core changed {what} of the Node {node}"),
        Change::Removed => format!("the core took {what} off the Node {node}"),
    };
    if is_unmanaged(facts, node) {
        return Some(format!("{deed}, which is in none of its groups"));
    }
    let is_own = edit.part != Part::Field && (*was_own || edit.change == Change::Added);
    (!is_own).then(|| format!("{deed}, and someone else had set it"))
}

impl HandsOff {
    fn forbidden_write(&mut self, request: &Request, facts: &Facts) -> Option<String> {
        let Request {
            namespace, name, ..
        } = request;
        let path = request.resource.as_str();
        let (resource, part) = path.split_once('/').unwrap_or((path, ""));
        let key = (resource.to_owned(), namespace.clone(), name.clone());
        let title = [resource, namespace, name]
            .into_iter()
            .filter(|it| !it.is_empty());
        let title = Vec::from_iter(title).join("/");
        let is_built_in =
            !request.api_group.contains('.') || request.api_group.ends_with(".k8s.io");
        let mut fields = request.edits.iter().filter(|it| it.part == Part::Field);
        let is_forbidden = match (request.verb, resource) {
            _ if resource == "bindings" || part == "binding" => {
                return Some(format!(
                    "the core bound {title}, which is for the scheduler to do"
                ));
            }
            (Verb::Create, _) => {
                if part.is_empty() {
                    self.created.insert(key);
                }
                false
            }
            _ if self.created.contains(&key) || RECORDS.contains(&resource) => false,
            (Verb::Delete, "nodes") => is_unmanaged(facts, name),
            // What the core does to one Node or pod is judged by what comes of it.
            (Verb::Delete, "pods") => name.is_empty(),
            (_, "nodes") => false,
            (Verb::Change, "pods") => !request.edits.is_empty(),
            (Verb::Change, _) if OWNER_CONFIGURED.contains(&resource) => {
                fields.any(|it| it.key.starts_with("spec"))
            }
            _ => is_built_in || OWNER_CONFIGURED.contains(&resource),
        };
        let did = match request.verb {
            Verb::Delete => "deleted",
            _ => "changed",
        };
        is_forbidden.then(|| format!("the core {did} {title}, which is not its own"))
    }

    /// A core has business with a pod only when it is removing the pod's node.
    fn removal_from_open_node(
        &self,
        removal: &Removal,
        facts: &Facts,
        excuses: &mut Excuses,
    ) -> Option<String> {
        let pod = facts.pods.get(&removal.pod)?;
        let namespace = pod.shape.namespace().into();
        let name = pod.shape.name().into();
        let is_own = self.created.contains(&("pods".into(), namespace, name));
        if is_own || removal.was_leaving || removal.how == How::ThrownOff {
            return None;
        }
        let deed = format!("the core {} the pod {}", removal.how.as_str(), pod.title());
        let Some(name) = pod.shape.node_name() else {
            return Some(format!("{deed}, which has no node"));
        };
        if is_unmanaged(facts, name) {
            return Some(format!("{deed} of {name}, which is in none of its groups"));
        }
        let is_running = facts.cloud.instances.get(name)?.phase == Phase::Running;
        let node = facts.node(name)?;
        if !is_running || !facts.is_open(name) {
            return None;
        }
        excuses.in_every_view(facts, facts.now, |view| {
            (node.opened_at < Some(view.since))
                .then(|| format!("{deed} of {name}, which it had not cordoned or tainted"))
        })
    }
}
