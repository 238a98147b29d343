//! The kinds, by what can be done with them. Each entry costs compile time, so a kind is in a list
//! only if some crate needs it there.

use k8s_openapi::{
    api::{
        apps::v1::{DaemonSet, Deployment, ReplicaSet, StatefulSet},
        autoscaling,
        batch::v1::{CronJob, Job},
        coordination::v1::Lease,
        core::v1::{
            ConfigMap, Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod,
            PodTemplateSpec,
        },
        node::v1::RuntimeClass,
        policy::v1::PodDisruptionBudget,
        scheduling::v1::PriorityClass,
        storage::v1::{CSINode, StorageClass},
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
#[cfg(feature = "api")]
use kube::api::DynamicObject;

use crate::decode::decoded_here;
#[cfg(feature = "api")]
use crate::{
    api::{requested_by_name, written_whole},
    fetch::fetched_here,
};

decoded_here![
    CSINode,
    ConfigMap,
    CronJob,
    DaemonSet,
    Deployment,
    Job,
    Lease,
    Namespace,
    Node,
    ObjectMeta,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    PodTemplateSpec,
    PriorityClass,
    ReplicaSet,
    RuntimeClass,
    StatefulSet,
    StorageClass,
    autoscaling::v1::HorizontalPodAutoscaler,
    autoscaling::v2::HorizontalPodAutoscaler,
];

#[cfg(feature = "api")]
fetched_here![
    CSINode,
    ConfigMap,
    DaemonSet,
    Deployment,
    DynamicObject,
    Lease,
    Namespace,
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    ReplicaSet,
    StatefulSet,
    StorageClass,
];

#[cfg(feature = "api")]
requested_by_name![
    CSINode,
    ConfigMap,
    Lease,
    Namespace,
    Node,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    StorageClass
];

#[cfg(feature = "api")]
written_whole![CSINode, ConfigMap, Lease, Namespace, Node, PersistentVolume];
