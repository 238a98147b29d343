//! The Node that an instance of a template would become.

use k8s_openapi::{
    api::core::v1::{Container, Pod, PodSpec, ResourceRequirements},
    apimachinery::pkg::api::resource::Quantity as WireQuantity,
};
use nodelab_objects::{annotations, labels};
use nodelab_provider_api::NodeInfo;
use nodelab_quantity::Quantity;

use crate::{
    kube_env::{Image, KubeEnv, Threshold},
    links,
    machine::Machine,
    template::Template,
};

const MIB: f64 = 1024.0 * 1024.0;
const GIB: f64 = 1024.0 * MIB;
const RESOURCE_LABEL: &str = "clusterautoscaler-nodetemplate-resources.";

pub(crate) fn predict(
    group: &str,
    zone: &str,
    template: &Template,
    env: &KubeEnv,
    machine: Machine,
) -> NodeInfo {
    let mut info = NodeInfo::for_group(group);
    for (key, value) in &env.labels {
        info.set_label(key, value);
    }
    let arch = if machine.is_arm {
        "arm64"
    } else {
        env.arch.as_deref().unwrap_or("amd64")
    };
    for (key, value) in [
        (
            labels::OS,
            if env.image == Image::Windows {
                "windows"
            } else {
                "linux"
            },
        ),
        (labels::ARCH, arch),
        (
            labels::INSTANCE_TYPE,
            template.machine_type.as_deref().unwrap_or_default(),
        ),
        (labels::REGION, links::region_of(zone)),
        (labels::ZONE, zone),
        ("topology.gke.io/zone", zone),
    ] {
        info.set_label(key, value);
    }
    info.add_beta_labels();
    for [key, value, effect] in &env.taints {
        info.set_taint(key, value, effect);
    }
    set_resources(&mut info, template, env, machine);
    if env.has_static_proxy {
        info.static_pods.push(kube_proxy(group));
    }
    info
}

fn set_resources(info: &mut NodeInfo, template: &Template, env: &KubeEnv, machine: Machine) {
    let reserved = |resource: &str, unit: fn(Quantity) -> i64| {
        let amounts = env.reserved.iter().filter(|(name, _)| name == resource);
        amounts.fold(0_i64, |sum, (_, amount)| sum.saturating_add(unit(*amount)))
    };
    let millicores = visible_cpus(template, machine) * 1000;
    let free = millicores.saturating_sub(reserved("cpu", Quantity::millis));
    info.set_resource(
        "cpu",
        Quantity::from_millis(millicores),
        Quantity::from_millis(free),
    );

    let memory = visible_memory(machine.memory_mib as f64 * MIB, env.image);
    for (name, capacity, threshold) in [
        (
            "memory",
            Some(memory),
            env.memory_threshold.unwrap_or(Threshold::Bytes(100 << 20)),
        ),
        (
            "ephemeral-storage",
            ephemeral_storage(template, env, machine),
            env.disk_threshold.unwrap_or(Threshold::Percent(10.0)),
        ),
    ] {
        let Some(capacity) = capacity else { continue };
        let kept_free = match threshold {
            Threshold::Bytes(bytes) => bytes as f64,
            Threshold::Percent(percent) => capacity * percent / 100.0,
        };
        let free = capacity - kept_free - reserved(name, Quantity::units) as f64;
        let whole_kib = |bytes: f64| Quantity::from_units(bytes as i64 >> 10 << 10);
        info.set_resource(name, whole_kib(capacity), whole_kib(free));
    }

    let gpus = template.gpus.unwrap_or(machine.gpus);
    let counted = [
        ("pods", env.max_pods.unwrap_or(110).into()),
        ("nvidia.com/gpu", gpus),
    ];
    let counted = (counted.into_iter().filter(|(_, count)| *count > 0))
        .map(|(name, count)| (name, Quantity::from_units(count)));
    let extended = env
        .extended
        .iter()
        .map(|(name, amount)| (name.as_str(), *amount));
    let by_label = (env.labels.iter())
        .filter_map(|(key, value)| Some((key.strip_prefix(RESOURCE_LABEL)?, value.parse().ok()?)));
    for (name, amount) in counted.chain(extended).chain(by_label) {
        info.set_resource(name, amount, amount);
    }
}

fn visible_cpus(template: &Template, machine: Machine) -> i64 {
    // On Arm and on T2D a vCPU is a whole core.
    let is_t2d = template
        .machine_type
        .as_deref()
        .is_some_and(|name| name.starts_with("t2d-"));
    let threads = if machine.is_arm || is_t2d || machine.cpus < 2 {
        1
    } else {
        2
    };
    let cores = template
        .visible_cores
        .filter(|cores| *cores > 0)
        .unwrap_or(machine.cpus / threads);
    cores
        * if template.has_one_thread_per_core {
            1
        } else {
            threads
        }
}

/// What the kernel leaves, less a margin of 0.4%, so that a pod that fits the prediction fits the Node.
fn visible_memory(bytes: f64, image: Image) -> f64 {
    let margin = bytes / 256.0;
    if image == Image::Windows {
        return bytes - margin;
    }
    let bounce_buffers = if bytes > 3.0 * GIB { 64.0 } else { 0.0 };
    let on_small_machines = if bytes <= 8.0 * GIB { 8.0 } else { 0.0 };
    let on_ubuntu = if image == Image::Ubuntu { 4.0 } else { 0.0 };
    let fixed = (16.0 + bounce_buffers + on_small_machines + on_ubuntu) * MIB;
    bytes - bytes / 64.0 - (bytes * 0.00175).min(248.0 * MIB) - fixed - margin
}

/// Returns the ephemeral storage in bytes, or `None` if the boot disk is blocked or the template leaves
/// its size to the image.
fn ephemeral_storage(template: &Template, env: &KubeEnv, machine: Machine) -> Option<f64> {
    if env.local_ssds > 0 {
        return Some(f64::from(env.local_ssds) * 375.0 * GIB * 0.98);
    }
    if env.boot_disk_is_blocked {
        return None;
    }
    let bytes = template.boot_disk_gib? as f64 * GIB;
    let margin = (bytes / 1000.0).min(100.0 * MIB);
    let overhead = match env.image {
        Image::ContainerOptimized if machine.is_arm => bytes * 0.015635 + 4.148 * GIB + 64.0 * MIB,
        Image::ContainerOptimized => bytes * 0.015635 + 4.148 * GIB,
        Image::Ubuntu => bytes * 0.03083 + 0.171 * GIB,
        Image::Windows => 0.1233 * GIB,
    };
    Some(bytes - overhead - margin)
}

fn kube_proxy(group: &str) -> Pod {
    let requests = [("cpu".to_owned(), WireQuantity("100m".into()))];
    let container = Container {
        name: "kube-proxy".into(),
        resources: Some(ResourceRequirements {
            requests: Some(requests.into()),
            ..Default::default()
        }),
        ..Container::default()
    };
    let mut pod = Pod {
        spec: Some(PodSpec {
            containers: vec![container],
            ..PodSpec::default()
        }),
        ..Pod::default()
    };
    pod.metadata.name = Some(format!("kube-proxy-{group}-template"));
    pod.metadata.namespace = Some("kube-system".into());
    pod.metadata.annotations = Some([(annotations::MIRROR_POD.into(), "template".into())].into());
    pod
}
