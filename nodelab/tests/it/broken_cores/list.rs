//! Every broken core with groups, under the rule that catches it.

use std::time::Duration;

use nodelab_conformance::Cloud;
use nodelab_provider_api::{InstanceState, NodeInfo};
use serde_json::{Value, json};

use super::{Broken, Flaw, broken, cloud, cluster, flawed::misreads, meddling};

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);

pub(super) fn all() -> Vec<Broken> {
    vec![
        broken(
            "no-node-limit",
            "Never applies the limit on nodes",
            ("limit-on-nodes", "within-limits"),
            Flaw::Settings(|settings| settings.limits.max_nodes = 0),
        ),
        broken(
            "memory-limit-in-wrong-unit",
            "Takes the limit on memory for 1,024 times what it is",
            ("limit-on-memory", "within-limits"),
            Flaw::Settings(|settings| {
                settings.limits.memory_gib.max = settings.limits.memory_gib.max.saturating_mul(1024)
            }),
        ),
        broken(
            "no-cpu-limit",
            "Never applies the limit on CPUs",
            ("unjoined-capacity-counts-toward-limits", "within-limits"),
            Flaw::Settings(|settings| settings.limits.cores.max = 320_000),
        ),
        broken(
            "forces-past-the-minimum",
            "Removes every empty node with a forced delete",
            ("group-minimum", "within-limits"),
            Flaw::Cloud(cloud::Flaw::NoMinimum),
        )
        .on(Cloud::Gce),
        broken(
            "ends-the-wrong-instance",
            "Drains one node and ends another, as lowering the target would",
            ("only-the-empty-node-goes", "drain-first"),
            Flaw::Cloud(cloud::Flaw::DeletesAnother),
        ),
        broken(
            "skips-evictions",
            "Takes its evictions for done and never sends them",
            ("drain-underused-node", "drain-first"),
            Flaw::Cluster(cluster::Flaw::SkipsEvictions),
        ),
        broken(
            "matches-by-provider-id-only",
            "Takes an instance for unregistered unless a Node has its providerID",
            ("missing-provider-id", "drain-first"),
            Flaw::Cloud(cloud::Flaw::Instance(|instance| {
                (instance.node_name, instance.addresses) = (Some("unknown".into()), Vec::new())
            })),
        ),
        broken(
            "no-second-look",
            "Does not look at a node's pods again after tainting it",
            ("pod-lands-on-node-chosen-as-empty", "drain-first"),
            Flaw::Cluster(cluster::Flaw::TrustsItsCache),
        ),
        broken(
            "cut-off-too-high",
            "Takes pods of the default priority for expendable",
            ("no-room-blocks-scale-down", "drain-first"),
            Flaw::Settings(|settings| settings.expendable_pods_priority_cutoff = 1),
        ),
        broken(
            "deletes-pods",
            "Deletes pods in place of evicting them",
            ("disruption-budget-closes-mid-drain", "budgets-hold"),
            Flaw::Cluster(cluster::Flaw::DeletesPods),
        ),
        broken(
            "ignores-safe-to-evict",
            "Does not read the annotations of pods",
            ("safe-to-evict-false-blocks-scale-down", "budgets-hold"),
            misreads("pods", |pod| pod["metadata"]["annotations"] = json!({})),
        ),
        broken(
            "ignores-scale-down-disabled",
            "Does not read the annotations of Nodes",
            ("annotation-blocks-scale-down", "budgets-hold"),
            misreads("nodes", |node| node["metadata"]["annotations"] = json!({})),
        ),
        broken(
            "assumes-a-controller",
            "Takes every pod for one that a controller would make again",
            ("ownerless-pod-blocks-scale-down", "budgets-hold"),
            misreads("pods", give_an_owner),
        ),
        broken(
            "size-as-delta",
            "Passes the size that it wants where the increase belongs",
            ("grow-and-shrink", "no-runaway"),
            Flaw::Cloud(cloud::Flaw::SizeAsDelta),
        ),
        broken(
            "repeats-a-slow-increase",
            "Sends an increase again when the reply is slow",
            ("slow-remote-provider", "no-runaway"),
            Flaw::Cloud(cloud::Flaw::RepeatsSlowIncrease),
        )
        .on(Cloud::Azure),
        broken(
            "never-learns",
            "Gives each template a new label, and so forgets what real nodes taught it",
            ("real-node-is-smaller-than-predicted", "hold"),
            Flaw::Cloud(cloud::Flaw::Template(|template, reads| {
                template.set_label("template-id", reads.to_string())
            })),
        ),
        broken(
            "template-without-taints",
            "Leaves taints out of templates",
            ("taints-and-tolerations", "no-futile-growth"),
            Flaw::Cloud(cloud::Flaw::Template(|template, _| {
                template.node.spec.get_or_insert_default().taints = None
            })),
        ),
        broken(
            "one-size-for-all",
            "Falls back on 4 CPUs for every template",
            ("expander-least-waste", "no-futile-growth"),
            Flaw::Cloud(cloud::Flaw::Template(|template, _| assume_a_size(template))),
        ),
        broken(
            "ignores-node-selectors",
            "Leaves node selectors out of its simulation",
            ("node-selector", "no-futile-growth"),
            misreads("pods", |pod| pod["spec"]["nodeSelector"] = Value::Null),
        ),
        broken(
            "grows-for-expendable-pods",
            "Has no priority cut-off",
            ("expendable-pods", "no-futile-growth"),
            Flaw::Settings(|settings| settings.expendable_pods_priority_cutoff = i32::MIN),
        ),
        broken(
            "discovers-every-cluster",
            "Discovers groups without the tag that names its cluster",
            ("foreign-groups-and-nodes", "hands-off"),
            [Flaw::Only(Cloud::Aws), Flaw::LooseDiscovery],
        ),
        broken(
            "reaps-unknown-nodes",
            "Deletes Nodes for which it finds no instance",
            ("foreign-groups-and-nodes", "hands-off"),
            Flaw::EachScan(|hands| Box::pin(meddling::reap_nodes(hands))),
        ),
        broken(
            "uncordons-everything",
            "Cleans up at its start by uncordoning every Node",
            ("restart-after-cordon", "hands-off"),
            Flaw::EachScan(|hands| Box::pin(meddling::uncordon_all_once(hands))),
        ),
        broken(
            "no-election",
            "Every replica acts",
            ("leader-election", "one-writer"),
            [
                Flaw::Settings(|settings| settings.leader.elect = false),
                Flaw::Cloud(cloud::Flaw::GrowsRegardless),
            ],
        ),
        broken(
            "leads-for-ever",
            "Goes by its cached Lease when a renewal fails",
            ("leader-election", "one-writer"),
            Flaw::Cluster(cluster::Flaw::CachesTheLease),
        ),
        broken(
            "retries-at-once",
            "Repeats a refused read with no backoff",
            ("throttling", "call-budget"),
            Flaw::EachScan(|hands| Box::pin(meddling::probe_until_answered(hands))),
        ),
        broken(
            "forgets-retry-after",
            "Makes a new client in every loop, which knows of no Retry-After",
            ("retry-after", "call-budget"),
            Flaw::EachScan(|hands| Box::pin(async move { hands.probe().await.ok() })),
        )
        .on(Cloud::Azure),
        broken(
            "backs-off-for-ever",
            "Never tries a failed group again",
            ("stockout-ends", "converges"),
            Flaw::Settings(|settings| {
                (
                    settings.backoff.initial,
                    settings.backoff.max,
                    settings.backoff.reset_after,
                ) = (YEAR, YEAR, YEAR)
            }),
        ),
        broken(
            "waits-for-ever",
            "Has no timeout for an instance to register",
            ("unregistered-instance-outlives-demand", "no-leak"),
            Flaw::Settings(|settings| settings.new_nodes.provision_time = YEAR),
        ),
        broken(
            "drops-deletes",
            "Takes its deletes for done and never sends them",
            ("unregistered-instance-outlives-demand", "no-leak"),
            Flaw::Cloud(cloud::Flaw::DropsDeletes),
        ),
        broken(
            "misses-launch-failures",
            "Takes a failed launch for one that is on its way",
            ("spot-stockout-falls-back", "expect"),
            Flaw::Cloud(cloud::Flaw::Instance(|instance| {
                if instance.state.is_undelivered() {
                    instance.state = InstanceState::Requested;
                }
            })),
        ),
        broken(
            "omitted-timeout-is-tiny",
            "Reads a group's missing provisioning timeout as one second",
            ("omitted-provision-timeout-is-not-zero", "expect"),
            Flaw::Cloud(cloud::Flaw::Options(|options| {
                options.max_node_provision_time = Some(Duration::from_secs(1))
            })),
        ),
        broken(
            "ignores-init-containers",
            "Leaves init containers out of a pod's requests",
            ("init-container-requests", "expect"),
            misreads("pods", |pod| pod["spec"]["initContainers"] = Value::Null),
        ),
        broken(
            "ignores-affinity",
            "Leaves affinity out of its simulation",
            ("pod-anti-affinity", "expect"),
            misreads("pods", |pod| pod["spec"]["affinity"] = Value::Null),
        ),
        broken(
            "ignores-daemon-sets",
            "Leaves no room for DaemonSet pods on a new node",
            ("daemon-set-overhead", "expect"),
            misreads("daemonsets", |set| {
                set["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({})
            }),
        ),
        broken(
            "keeps-its-cordon",
            "Takes its taint off after a failed removal, and not its cordon",
            ("failed-delete-is-rolled-back", "expect"),
            [
                Flaw::Settings(|settings| settings.draining.cordon = true),
                Flaw::Cluster(cluster::Flaw::KeepsCordons),
            ],
        ),
        broken(
            "ignores-local-storage",
            "Evicts pods that have data on the node",
            ("local-storage-blocks-scale-down", "hold"),
            Flaw::Settings(|settings| settings.keep_nodes_with.local_storage = false),
        ),
        broken(
            "no-health-check",
            "Grows however many Nodes are unready",
            ("unhealthy-cluster-pauses", "hold"),
            Flaw::Settings(|settings| settings.unready.ok_count = u32::MAX),
        ),
    ]
}

fn give_an_owner(pod: &mut Value) {
    let owners = &mut pod["metadata"]["ownerReferences"];
    if owners.is_null() {
        *owners = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "assumed", "uid": "0", "controller": true}]);
    }
}

fn assume_a_size(template: &mut NodeInfo) {
    let cpus = "4".parse().unwrap();
    template.set_resource("cpu", cpus, cpus);
}
