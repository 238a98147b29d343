//! `nodelab-scheduling` against the real kube-scheduler, on seeded random cases.
//!
//! `NODELAB_SCHEDULER_CASES` sets how many. Each pod that the scheduler places stays, and is part
//! of the cases after it. `nodeName` is the one predicate left out, as the scheduler never sees a
//! pod that has one.

mod cases;
mod scoring;

use std::{collections::BTreeMap, fmt::Debug};

use futures::{StreamExt, stream};
use k8s_openapi::api::{
    core::v1::{Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, ServiceAccount},
    node::v1::RuntimeClass,
    storage::v1::{CSINode, StorageClass},
};
use kube::{Api, Client, ResourceExt, api::DeleteParams};
use nodelab_cluster::Cluster;
use nodelab_scheduling::{Misfit, NodeShape, PodShape, Snapshot};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, from_value, json};

use self::cases::{NAMESPACES, NODES, OVERHEAD_CLASS, World};
use crate::lab::eventually;

const QUICK_CASES: usize = 400;
const CASES_PER_WORLD: usize = 25;
const WORLDS_AT_ONCE: usize = 8;

/// Each answer that the cases must produce.
const ANSWERS: [&str; 19] = [
    "fits",
    "Unschedulable",
    "Taint",
    "NodeSelector",
    "NodeAffinity",
    "HostPort",
    "cpu",
    "memory",
    "pods",
    "ephemeral-storage",
    "example.com/gpu",
    "Claim",
    "VolumeTopology",
    "AttachLimit",
    "TopologyLabel",
    "TopologySpread",
    "PodAffinity",
    "PodAntiAffinity",
    "Repelled",
];

/// Returns the object as it was written, without the API server's defaults.
async fn create<K: Clone + Debug + Serialize + DeserializeOwned>(api: &Api<K>, object: Value) -> K {
    let written = from_value(object.clone()).unwrap();
    api.create(&Default::default(), &written)
        .await
        .unwrap_or_else(|error| panic!("{error}\n{object}"));
    written
}

/// What the scheduler's message must say for a misfit. The message covers all nodes, but only the
/// pod's own gets past the resource check, so the later reasons can come from no other.
fn wording(misfit: &Misfit) -> &[&str] {
    match misfit {
        Misfit::Claim { .. } => &[
            "not found",
            "unbound immediate",
            "didn't find available persistent volumes",
        ],
        Misfit::VolumeTopology { .. } => &[
            "node affinity",
            "volume zone",
            "didn't find available persistent volumes",
        ],
        Misfit::AttachLimit { .. } => &["exceed max volume count"],
        Misfit::TopologyLabel { .. } => &["missing required label", "pod affinity rules"],
        Misfit::TopologySpread { .. } => &["topology spread constraints"],
        Misfit::PodAffinity { .. } => &["didn't match pod affinity rules"],
        Misfit::PodAntiAffinity { .. } => &["didn't match pod anti-affinity rules"],
        Misfit::Repelled { .. } => &["existing pods anti-affinity rules"],
        _ => &[""],
    }
}

struct Trial {
    client: Client,
    world: World,
    model: Snapshot,
}

impl Trial {
    async fn set_up(client: Client, seed: u64) -> Self {
        let mut world = World::new(seed);
        let mut model = Snapshot::new();
        for (name, tier) in NAMESPACES {
            model.set_namespace(name, [("tier".to_owned(), tier.to_owned())].into());
        }
        for index in 0..NODES {
            let limits: CSINode =
                create(&Api::all(client.clone()), world.attach_limits(index)).await;
            model.volumes_mut().add_limits(&limits);
            let node: Node = create(&Api::all(client.clone()), world.node(index)).await;
            model.add_node(NodeShape::from_node(&node));
        }
        let storage = world.storage();
        let claims = Api::<PersistentVolumeClaim>::namespaced(client.clone(), NAMESPACES[0].0);
        for class in storage.classes {
            model
                .volumes_mut()
                .add_class(&create::<StorageClass>(&Api::all(client.clone()), class).await);
        }
        for volume in storage.volumes {
            model
                .volumes_mut()
                .add_volume(&create::<PersistentVolume>(&Api::all(client.clone()), volume).await);
        }
        for mut claim in storage.claims {
            claim["metadata"]["namespace"] = NAMESPACES[0].0.into();
            let is_prebound = claim["spec"]["volumeName"].is_string();
            let claim = create(&claims, claim).await;
            let is_bound = async || {
                claims
                    .get(&claim.name_any())
                    .await
                    .unwrap()
                    .status
                    .unwrap()
                    .phase
                    .unwrap()
                    == "Bound"
            };
            assert!(
                !is_prebound || eventually(is_bound).await,
                "{} was never bound",
                claim.name_any()
            );
            model.volumes_mut().add_claim(&claim);
        }
        let mut trial = Self {
            client,
            world,
            model,
        };
        // A pod on the last node shows that the scheduler has seen them all.
        let node = trial.world.node_name(NODES - 1);
        let scout = World::bare_pod(&node, &node, vec![json!({"operator": "Exists"})]);
        assert_eq!(trial.case(scout, &node).await, Ok("fits".to_owned()));
        trial
    }

    /// The scheduler's decision: `Ok` for the pod's node, or else its reasons.
    async fn decision(&self, pod: &Pod, claim: Option<&str>) -> Option<Result<(), String>> {
        let namespace = pod.namespace().unwrap();
        let pod = Api::<Pod>::namespaced(self.client.clone(), &namespace)
            .get(&pod.name_any())
            .await
            .unwrap();
        let mut is_placed = pod.spec.unwrap().node_name.is_some();
        // With no provisioner here, such a pod gets no further than the choice of its node.
        if let Some(claim) = claim.filter(|claim| claim.ends_with("provisioned")) {
            let claims = Api::<PersistentVolumeClaim>::namespaced(self.client.clone(), &namespace);
            is_placed |= claims
                .get(claim)
                .await
                .unwrap()
                .annotations()
                .contains_key("volume.kubernetes.io/selected-node");
        }
        let mut conditions = pod
            .status
            .into_iter()
            .flat_map(|status| status.conditions)
            .flatten();
        let refusal =
            conditions.find(|condition| condition.reason.as_deref() == Some("Unschedulable"));
        if is_placed {
            Some(Ok(()))
        } else {
            refusal?.message.map(Err)
        }
    }

    /// The answer that both gave, or how they differ.
    async fn case(&mut self, written: Value, node: &str) -> Result<String, String> {
        let pods = Api::<Pod>::namespaced(
            self.client.clone(),
            written["metadata"]["namespace"].as_str().unwrap(),
        );
        let claim = written["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"].as_str();
        let pod = create(&pods, written.clone()).await;
        let shape = PodShape::from_pod(&pod);
        let ours = self.model.fits(&shape, node);
        let agrees = |theirs: &Option<Result<(), String>>| match (&ours, theirs) {
            (Ok(()), Some(Ok(()))) => true,
            (Err(misfit), Some(Err(message))) => {
                wording(misfit).iter().any(|words| message.contains(words))
            }
            _ => false,
        };
        // A refusal is not final: the scheduler tries again as its caches catch up.
        let mut theirs = None;
        eventually(async || {
            theirs = self.decision(&pod, claim).await;
            agrees(&theirs) || theirs == Some(Ok(()))
        })
        .await;
        if theirs == Some(Ok(())) {
            self.model.add_pod(shape, node);
            self.world
                .claims
                .retain(|free| Some(free.as_str()) != claim);
        } else {
            pods.delete(&pod.name_any(), &DeleteParams::default().grace_period(0))
                .await
                .unwrap();
        }
        match ours {
            _ if !agrees(&theirs) => Err(format!(
                "on {node} we say {ours:?}, the scheduler {theirs:?}:\n{written}"
            )),
            Ok(()) => Ok("fits".to_owned()),
            Err(Misfit::Insufficient { resource, .. }) => Ok(resource),
            Err(other) => Ok(format!("{other:?}")
                .chars()
                .take_while(char::is_ascii_alphabetic)
                .collect()),
        }
    }

    async fn run(mut self) -> Vec<Result<String, String>> {
        let mut answers = Vec::new();
        for number in 0..CASES_PER_WORLD {
            let index = self.world.random.usize(..NODES);
            let node = self.world.node_name(index);
            let pod = self
                .world
                .pod(&format!("{}-pod-{number}", self.world.name), &node);
            answers.push(self.case(pod, &node).await);
        }
        answers
    }
}

#[tokio::test]
async fn the_predicates_agree_with_kube_scheduler() {
    if nodelab_testing::outside_program("NODELAB_CONTROL_PLANE").is_none() {
        return;
    }
    let cases = std::env::var("NODELAB_SCHEDULER_CASES")
        .map_or(QUICK_CASES, |cases| cases.parse().unwrap());
    let cluster = Cluster::local().await.unwrap();
    let client = cluster.client();
    let class = json!({"metadata": {"name": OVERHEAD_CLASS}, "handler": "heavy", "overhead": {"podFixed": cases::overhead()}});
    create::<RuntimeClass>(&Api::all(client.clone()), class).await;
    for (name, tier) in NAMESPACES {
        create::<Namespace>(
            &Api::all(client.clone()),
            json!({"metadata": {"name": name, "labels": {"tier": tier}}}),
        )
        .await;
        let accounts = Api::<ServiceAccount>::namespaced(client.clone(), name);
        assert!(eventually(async || accounts.get_opt("default").await.unwrap().is_some()).await);
    }

    let seeds = 0..cases.max(QUICK_CASES).div_ceil(CASES_PER_WORLD) as u64;
    let worlds = stream::iter(seeds).map(|seed| {
        let client = client.clone();
        async move { Trial::set_up(client, seed).await.run().await }
    });
    let mut agreed = BTreeMap::<String, usize>::new();
    let mut differences = Vec::new();
    for answer in worlds.buffer_unordered(WORLDS_AT_ONCE).concat().await {
        match answer {
            Ok(answer) => *agreed.entry(answer).or_default() += 1,
            Err(difference) => differences.push(difference),
        }
    }
    println!(
        "agreed on {} cases: {agreed:?}",
        agreed.values().sum::<usize>()
    );
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
    assert_eq!(
        ANSWERS.iter().find(|answer| !agreed.contains_key(**answer)),
        None,
        "no case had this answer"
    );
}
