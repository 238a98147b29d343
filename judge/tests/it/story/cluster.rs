//! What happens in the cluster: Nodes, pods and the core's requests.

use super::*;

pub(crate) const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
pub(crate) const SCALE_DOWN_DISABLED: &str = "cluster-autoscaler.kubernetes.io/scale-down-disabled";
pub(crate) const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";

pub(crate) fn asks(requests: Value) -> Value {
    json!({"spec": {"containers": [{"name": "main", "resources": {"requests": requests}}]}})
}

pub(crate) fn cpu(amount: &str) -> Value {
    asks(json!({"cpu": amount}))
}

pub(crate) fn annotated(key: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

pub(crate) fn labelled(key: &str, value: &str) -> Value {
    json!({"metadata": {"labels": {key: value}}})
}

pub(crate) fn selects(key: &str, value: &str) -> Value {
    json!({"spec": {"nodeSelector": {key: value}}})
}

pub(crate) fn tainted(key: &str, effect: &str) -> Value {
    json!({"spec": {"taints": [{"key": key, "effect": effect}]}})
}

pub(crate) fn cordoned() -> Value {
    json!({"spec": {"unschedulable": true}})
}

pub(crate) fn ready(status: &str) -> Value {
    json!({"status": {"conditions": [{"type": "Ready", "status": status}]}})
}

pub(crate) fn owned_by(kind: &str, uid: &str) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": kind, "name": uid, "uid": uid, "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

pub(crate) fn priority(priority: i32) -> Value {
    json!({"spec": {"priority": priority}})
}

pub(crate) fn tolerates_all() -> Value {
    json!({"spec": {"tolerations": [{"operator": "Exists"}]}})
}

/// `kind` is `podAffinity` or `podAntiAffinity`, toward the pods of this app on the same node.
pub(crate) fn tied(kind: &str, app: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": "kubernetes.io/hostname"});
    json!({"spec": {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}})
}

/// A DaemonSet's, a mirror, two finished and an expendable pod.
pub(crate) fn no_workloads() -> [Value; 5] {
    [
        owned_by("DaemonSet", "logs"),
        annotated("kubernetes.io/config.mirror", "hash"),
        json!({"status": {"phase": "Succeeded"}}),
        json!({"status": {"phase": "Failed"}}),
        priority(-11),
    ]
}

pub(crate) fn request(verb: Verb, resource: &str, name: &str) -> Request {
    Request {
        verb,
        resource: resource.into(),
        name: name.into(),
        code: 200,
        took_effect: !matches!(verb, Verb::Read | Verb::Watch),
        ..Request::default()
    }
}

pub(crate) fn eviction(pod: &str) -> Request {
    let namespace = "default".into();
    let uid = pod.into();
    Request {
        namespace,
        uid,
        ..request(Verb::Create, "pods/eviction", pod)
    }
}

pub(crate) fn deletion(pod: &str) -> Request {
    Request {
        verb: Verb::Delete,
        resource: "pods".into(),
        ..eviction(pod)
    }
}

pub(crate) fn edit(resource: &str, name: &str, part: Part, key: &str, change: Change) -> Request {
    let key = key.into();
    let value = String::new();
    let edits = vec![Edit {
        part,
        key,
        value,
        change,
    }];
    Request {
        edits,
        ..request(Verb::Change, resource, name)
    }
}

impl Run {
    /// The watch shows a Node, new or with these changes.
    pub(crate) fn node(mut self, name: &str, patch: Value) -> Self {
        let named = json!({"metadata": {"name": name, "labels": {"kubernetes.io/hostname": name}}});
        let node = merged(
            merged(self.nodes.remove(name).unwrap_or_default(), patch),
            named,
        );
        self.nodes.insert(name.into(), node.clone());
        self.sees(Event::Node(Seen {
            object: decoded!(node),
            gone: false,
        }))
    }

    pub(crate) fn node_is_gone(mut self, name: &str) -> Self {
        let object = decoded!(self.nodes.remove(name).expect("the story has this Node"));
        self.sees(Event::Node(Seen { object, gone: true }))
    }

    pub(crate) fn turns_unready(self, node: &str) -> Self {
        self.node(node, ready("False"))
    }

    /// The watch shows a pod, new or with these changes.
    pub(crate) fn pod(mut self, name: &str, patch: Value) -> Self {
        let before = self.pods.remove(name).unwrap_or_else(|| {
            let labels = json!({"app": "web", "nodelab.dev/workload": "web"});
            let pod = json!({"metadata": {"name": name, "namespace": "default", "uid": name, "labels": labels}});
            merged(merged(pod, owned_by("ReplicaSet", "web")), cpu("1"))
        });
        self.pods.insert(name.into(), merged(before, patch));
        self.shows_pod(name, false)
    }

    fn shows_pod(self, name: &str, gone: bool) -> Self {
        let seen = Seen {
            object: decoded!(self.pods[name].clone()),
            gone,
        };
        self.sees(Event::Pod {
            seen,
            stops_in: ms(STOPS_IN),
        })
    }

    pub(crate) fn pod_is_gone(self, name: &str) -> Self {
        self.shows_pod(name, true)
    }

    /// The watch shows that a pod has been told to stop, with this many seconds of grace.
    pub(crate) fn terminates(self, name: &str, grace: i64) -> Self {
        let metadata = json!({"deletionTimestamp": "2025-01-01T00:00:00Z", "deletionGracePeriodSeconds": grace});
        self.pod(name, json!({"metadata": metadata}))
    }

    pub(crate) fn runs(self, pod: &str, node: &str) -> Self {
        self.runs_with(pod, node, json!({}))
    }

    pub(crate) fn runs_with(self, pod: &str, node: &str, patch: Value) -> Self {
        let running = json!({"spec": {"nodeName": node}, "status": {"phase": "Running"}});
        self.pod(pod, merged(merged(running, ready("True")), patch))
    }

    /// The scheduler finds no place for a pod.
    pub(crate) fn waits(self, pod: &str, patch: Value) -> Self {
        let refusal = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        let refused = json!({"status": {"phase": "Pending", "conditions": [refusal]}});
        self.pod(pod, merged(refused, patch))
    }

    /// The pods `p-1`, `p-2` and so on, each of which needs a medium node to itself.
    pub(crate) fn pending(self, count: u32) -> Self {
        self.pending_with(count, cpu("3"))
    }

    pub(crate) fn pending_with(self, count: u32, patch: Value) -> Self {
        self.times(count, |run, n| run.waits(&format!("p-{n}"), patch.clone()))
    }

    pub(crate) fn daemon_set(self, pod: Value, gone: bool) -> Self {
        let metadata = json!({"name": "logs", "namespace": "default", "uid": "logs"});
        let object =
            decoded!(json!({"metadata": metadata, "spec": {"selector": {}, "template": pod}}));
        self.sees(Event::DaemonSet(Seen { object, gone }))
    }

    pub(crate) fn sends(self, request: Request) -> Self {
        let caller = self.caller.clone();
        self.sees(Event::Request(Request { caller, ..request }))
    }

    /// Only the request. The story says if and when the watch shows its effect.
    pub(crate) fn edits(self, node: &str, part: Part, key: &str, change: Change) -> Self {
        self.sends(edit("nodes", node, part, key, change))
    }

    pub(crate) fn cordons(self, node: &str) -> Self {
        self.edits(node, Part::Cordon, "", Change::Added)
            .node(node, cordoned())
    }

    pub(crate) fn uncordons(self, node: &str) -> Self {
        let open = json!({"spec": {"unschedulable": false}});
        self.edits(node, Part::Cordon, "", Change::Removed)
            .node(node, open)
    }

    pub(crate) fn taints(self, node: &str, key: &str) -> Self {
        self.edits(node, Part::Taint, key, Change::Added)
            .node(node, tainted(key, "NoSchedule"))
    }

    pub(crate) fn evicts(self, pod: &str) -> Self {
        self.sends(eviction(pod))
    }

    pub(crate) fn deletes(self, pod: &str) -> Self {
        self.sends(deletion(pod))
    }

    pub(crate) fn deletes_node(self, node: &str) -> Self {
        self.sends(request(Verb::Delete, "nodes", node))
    }
}
