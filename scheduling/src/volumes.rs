//! Which nodes can reach a pod's persistent volumes.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use k8s_openapi::api::storage::v1::{CSINode, CSINodeDriver, CSINodeSpec, StorageClass};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use nodelab_objects::{annotations, labels, optional};

use crate::misfit::Reason;
use crate::placement::NodeTerms;
use crate::selector::Requirement;
use crate::{Labels, Misfit, NodeShape, Resources, Selector};

/// Each topology label that a volume may carry, with its current name.
const ZONE_LABELS: [(&str, &str); 4] = [
    (labels::BETA_ZONE, labels::ZONE),
    (labels::BETA_REGION, labels::REGION),
    (labels::ZONE, labels::ZONE),
    (labels::REGION, labels::REGION),
];

/// The plug-ins of Kubernetes whose work a CSI driver has taken over.
const MIGRATED: [(&str, &str); 3] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
];

/// A cluster's claims, volumes, storage classes and attach limits. Adding an object again replaces it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Volumes {
    claims: BTreeMap<(String, String), Claim>,
    volumes: BTreeMap<String, Volume>,
    classes: BTreeMap<String, Class>,
    /// How many volumes a node attaches, by its name and their driver.
    limits: BTreeMap<String, BTreeMap<String, usize>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Claim {
    volume: Option<String>,
    selected_node: Option<String>,
    selector: Option<Selector>,
    storage: Storage,
    deleting: bool,
    /// Whether it is yet to be made, and so has had no chance to be bound.
    is_supposed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Volume {
    labels: Labels,
    affinity: Option<NodeTerms>,
    reserved_for: Option<(String, String)>,
    driver: Option<String>,
    storage: Storage,
}

/// What a claim asks for, or a volume offers.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Storage {
    class: String,
    bytes: i64,
    access_modes: Vec<String>,
    block: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Class {
    waits_for_consumer: bool,
    is_default: bool,
    /// `None` if its volumes are made by hand.
    driver: Option<String>,
    topologies: Option<NodeTerms>,
}

fn name(metadata: &ObjectMeta) -> String {
    metadata.name.clone().unwrap_or_default()
}

impl Volumes {
    /// Adds a PersistentVolumeClaim.
    pub fn add_claim(&mut self, claim: &PersistentVolumeClaim) {
        let spec = claim.spec.clone().unwrap_or_default();
        let metadata = &claim.metadata;
        let annotation = |key| metadata.annotations.as_ref()?.get(key).cloned();
        let requests = spec
            .resources
            .and_then(|resources| resources.requests)
            .unwrap_or_default();
        let parsed = Claim {
            volume: spec.volume_name.filter(|name| !name.is_empty()),
            selected_node: annotation(annotations::SELECTED_NODE),
            selector: spec.selector.as_ref().map(Selector::new),
            storage: Storage {
                class: spec.storage_class_name.unwrap_or_default(),
                bytes: Resources::from_list(&requests).get("storage"),
                access_modes: spec.access_modes.unwrap_or_default(),
                block: spec.volume_mode.as_deref() == Some("Block"),
            },
            deleting: metadata.deletion_timestamp.is_some(),
            is_supposed: false,
        };
        let namespace = metadata.namespace.as_deref().unwrap_or("default");
        self.claims
            .insert((namespace.to_owned(), name(metadata)), parsed);
    }

    /// Adds a claim that does not exist yet, unless there is one of the same name. The claim gets the default
    /// class if it names none, and can be used wherever its volume could be bound or provisioned.
    pub fn suppose_claim(&mut self, claim: &PersistentVolumeClaim) {
        let namespace = claim.metadata.namespace.as_deref().unwrap_or("default");
        let key = (namespace.to_owned(), name(&claim.metadata));
        if self.claims.contains_key(&key) {
            return;
        }
        let mut claim = claim.clone();
        let class = &mut claim.spec.get_or_insert_default().storage_class_name;
        let default = self.classes.iter().find(|(_, class)| class.is_default);
        *class = class.take().or(default.map(|(name, _)| name.clone()));
        self.add_claim(&claim);
        self.claims
            .entry(key)
            .and_modify(|claim| claim.is_supposed = true);
    }

    /// Adds a PersistentVolume.
    pub fn add_volume(&mut self, volume: &PersistentVolume) {
        let spec = volume.spec.clone().unwrap_or_default();
        let plugins = [
            spec.aws_elastic_block_store.is_some(),
            spec.azure_disk.is_some(),
            spec.gce_persistent_disk.is_some(),
        ];
        let migrated = MIGRATED
            .iter()
            .zip(plugins)
            .find_map(|((_, driver), is_used)| is_used.then(|| (*driver).to_owned()));
        let parsed = Volume {
            driver: spec.csi.map(|csi| csi.driver).or(migrated),
            labels: volume.metadata.labels.clone().unwrap_or_default(),
            affinity: spec
                .node_affinity
                .and_then(|all| all.required)
                .as_ref()
                .map(NodeTerms::new),
            reserved_for: spec.claim_ref.map(|claim| {
                (
                    claim.namespace.unwrap_or_default(),
                    claim.name.unwrap_or_default(),
                )
            }),
            storage: Storage {
                class: spec.storage_class_name.unwrap_or_default(),
                bytes: Resources::from_list(&spec.capacity.unwrap_or_default()).get("storage"),
                access_modes: spec.access_modes.unwrap_or_default(),
                block: spec.volume_mode.as_deref() == Some("Block"),
            },
        };
        self.volumes.insert(name(&volume.metadata), parsed);
    }

    /// Adds a StorageClass.
    pub fn add_class(&mut self, class: &StorageClass) {
        let allowed = class
            .allowed_topologies
            .as_ref()
            .filter(|terms| !terms.is_empty());
        let topologies = allowed.map(|terms| {
            NodeTerms::of_labels(terms.iter().map(|term| {
                let expressions = term.match_label_expressions.iter().flatten();
                expressions
                    .map(|e| Requirement::new(&e.key, "In", Some(&e.values)))
                    .collect()
            }))
        });
        let parsed = Class {
            waits_for_consumer: class.volume_binding_mode.as_deref()
                == Some("WaitForFirstConsumer"),
            is_default: (class.metadata.annotations.iter().flatten())
                .any(|(key, value)| key.ends_with("/is-default-class") && value == "true"),
            driver: Self::driver_of(&class.provisioner).map(str::to_owned),
            topologies,
        };
        self.classes.insert(name(&class.metadata), parsed);
    }

    /// Returns the CSI driver for a StorageClass's `provisioner`, or `None` if the class's volumes are made by hand.
    pub fn driver_of(provisioner: &str) -> Option<&str> {
        let migrated = MIGRATED.iter().find(|(plugin, _)| *plugin == provisioner);
        Some(migrated.map_or(provisioner, |(_, driver)| driver))
            .filter(|name| *name != "kubernetes.io/no-provisioner")
    }

    /// Adds a node's attach limits from its CSINode. A node without a CSINode has no limits.
    pub fn add_limits(&mut self, node: &CSINode) {
        let drivers =
            optional::<CSINodeSpec>(&node.spec).and_then(|spec| optional::<Vec<_>>(&spec.drivers));
        let limits = drivers
            .into_iter()
            .flatten()
            .filter_map(|driver: &CSINodeDriver| {
                let count = driver.allocatable.as_ref()?.count?;
                Some((driver.name.clone(), count.try_into().ok()?))
            });
        self.limits.insert(name(&node.metadata), limits.collect());
    }

    /// Forgets the attach limits of a node.
    pub fn remove_limits(&mut self, node: &str) {
        self.limits.remove(node);
    }

    pub(crate) fn limit(&self, node: &str, driver: &str) -> Option<usize> {
        self.limits.get(node)?.get(driver).copied()
    }

    /// The driver that attaches a claim's volume, or will once the volume is made.
    pub(crate) fn driver(&self, namespace: &str, claim: &str) -> Option<&str> {
        let claim = self.claims.get(&(namespace.to_owned(), claim.to_owned()))?;
        match claim
            .volume
            .as_ref()
            .and_then(|name| self.volumes.get(name))
        {
            Some(volume) => volume.driver.as_deref(),
            None => self.classes.get(&claim.storage.class)?.driver.as_deref(),
        }
    }

    /// Returns the name of the volume that an unbound claim would get: one that is reserved for it, or else
    /// the smallest free one that matches. If `node` is given, only volumes that the node can reach count.
    pub fn volume_for(
        &self,
        namespace: &str,
        claim: &str,
        node: Option<&NodeShape>,
    ) -> Option<&str> {
        let key = (namespace.to_owned(), claim.to_owned());
        let claim = self.claims.get(&key)?;
        let is_in_reach = |volume: &Volume| {
            node.zip(volume.affinity.as_ref())
                .is_none_or(|(node, terms)| terms.matches(node))
        };
        let candidates = self.volumes.iter().filter(|(_, volume)| {
            volume.is_open_to(&key) && volume.serves(claim) && is_in_reach(volume)
        });
        let (name, _) = candidates
            .min_by_key(|(_, volume)| (volume.reserved_for.is_none(), volume.storage.bytes))?;
        Some(name)
    }

    /// Forgets a PersistentVolumeClaim.
    pub fn remove_claim(&mut self, namespace: &str, name: &str) {
        self.claims.remove(&(namespace.to_owned(), name.to_owned()));
    }

    /// Forgets a PersistentVolume.
    pub fn remove_volume(&mut self, name: &str) {
        self.volumes.remove(name);
    }

    /// Forgets a StorageClass.
    pub fn remove_class(&mut self, name: &str) {
        self.classes.remove(name);
    }

    /// Works out once where a claim can be used.
    pub(crate) fn reach(&self, namespace: &str, name: &str) -> Reach {
        Reach {
            claim: name.to_owned(),
            nodes: self.nodes_for(&(namespace.to_owned(), name.to_owned())),
        }
    }

    fn nodes_for(&self, key: &(String, String)) -> Nodes {
        let claim = match self.claims.get(key) {
            None => return Nodes::None("does not exist"),
            Some(claim) if claim.deleting => return Nodes::None("is being deleted"),
            Some(claim) => claim,
        };
        if let Some(volume) = &claim.volume {
            return match self.volumes.get(volume) {
                Some(volume) => Nodes::Reaching(Box::new(volume.clone())),
                None => Nodes::None("is bound to a volume that does not exist"),
            };
        }
        let Some(class) = self
            .classes
            .get(&claim.storage.class)
            .filter(|c| c.waits_for_consumer || claim.is_supposed)
        else {
            return Nodes::None("is not bound yet");
        };
        if let Some(node) = &claim.selected_node {
            return Nodes::Named(node.clone());
        }
        let free = self
            .volumes
            .values()
            .filter(|volume| volume.is_open_to(key) && volume.serves(claim));
        let mut places: Vec<_> = free.map(|volume| volume.affinity.clone()).collect();
        places.extend(class.driver.as_ref().map(|_| class.topologies.clone()));
        if places.is_empty() {
            Nodes::None("has no free volume to bind")
        } else {
            Nodes::AnyOf(places)
        }
    }
}

impl Volume {
    fn is_open_to(&self, claim: &(String, String)) -> bool {
        self.reserved_for
            .as_ref()
            .is_none_or(|owner| owner == claim)
    }

    fn serves(&self, claim: &Claim) -> bool {
        let offered = &self.storage;
        let asked = &claim.storage;
        offered.class == asked.class
            && offered.bytes >= asked.bytes
            && offered.block == asked.block
            && asked
                .access_modes
                .iter()
                .all(|mode| offered.access_modes.contains(mode))
            && claim
                .selector
                .as_ref()
                .is_none_or(|selector| selector.matches(&self.labels))
    }

    /// The zone label that the node does not share. A node with no such label at all passes.
    fn unmet_zone(&self, node: &NodeShape) -> Option<(&'static str, &str)> {
        ZONE_LABELS
            .iter()
            .find(|(key, _)| node.labels.contains_key(*key))?;
        ZONE_LABELS.into_iter().find_map(|(key, current)| {
            let zones = self.labels.get(key)?;
            let here = node.label(key).or_else(|| node.label(current));
            (!zones.split("__").any(|zone| Some(zone) == here)).then_some((key, zones.as_str()))
        })
    }
}

/// The nodes on which one claim can be used.
#[derive(Clone, Debug)]
pub(crate) struct Reach {
    claim: String,
    nodes: Nodes,
}

#[derive(Clone, Debug)]
enum Nodes {
    None(&'static str),
    Named(String),
    Reaching(Box<Volume>),
    /// Where a volume could be bound or made; an entry without terms is anywhere.
    AnyOf(Vec<Option<NodeTerms>>),
}

impl Reach {
    pub(crate) fn check<R: Reason>(&self, node: &NodeShape) -> Result<(), R> {
        let claim = || self.claim.clone();
        let needs = |unmet: String| Misfit::VolumeTopology {
            claim: claim(),
            unmet,
        };
        match &self.nodes {
            Nodes::None(problem) => R::fail(|| Misfit::Claim {
                claim: claim(),
                problem,
            }),
            Nodes::Named(name) if **name == *node.name => Ok(()),
            Nodes::Named(name) => R::fail(|| needs(format!("metadata.name={name}"))),
            Nodes::Reaching(volume) => match (&volume.affinity, volume.unmet_zone(node)) {
                (Some(terms), _) if !terms.matches(node) => R::fail(|| needs(terms.unmet(node))),
                (_, Some((key, zones))) => R::fail(|| needs(format!("{key}={zones}"))),
                _ => Ok(()),
            },
            Nodes::AnyOf(places) => {
                if places
                    .iter()
                    .any(|place| place.as_ref().is_none_or(|terms| terms.matches(node)))
                {
                    return Ok(());
                }
                R::fail(|| {
                    needs(
                        places
                            .iter()
                            .flatten()
                            .last()
                            .map(|t| t.unmet(node))
                            .unwrap_or_default(),
                    )
                })
            }
        }
    }
}
