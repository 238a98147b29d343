//! The predicted node differs from the real one.

use nodelab_mock_cloud::{Cloud, Machine};
use nodelab_quantity::Quantity;

use crate::{
    lab::{Lab, Step, ensure, spec},
    suite::checks,
    template::{Part, labels, predict_and_launch, taints},
};

checks! { incidents
    "true-template" {
        "ephemeral-storage-from-tags" => ephemeral_storage, "An empty group advertises 100Gi of ephemeral storage (kubernetes/autoscaler#1650)";
        "mixed-instances-from-zero" => mixed_instances, "An empty group has only a mixed instances policy, with two types of one size (kubernetes/autoscaler#2246)";
        "escaped-label-keys-in-tags" => escaped_keys, "A label's key holds a slash and an underscore (kubernetes/autoscaler#5116)";
        "instance-template-without-kube-env" => no_hints, "An empty group says nothing of its nodes but their machine type (kubernetes/autoscaler#2746)";
        "labels-and-taints-from-annotations" => labels_and_taints, "An empty group advertises labels and taints (kubernetes/autoscaler#5382)";
    }
}

fn gib(count: i64) -> Quantity {
    Quantity::from_units(count << 30)
}

async fn ephemeral_storage<'a>(lab: &'a Lab<'a>) -> Step {
    const STORAGE: &str = "ephemeral-storage";
    let tag = match lab.cloud() {
        Some(Cloud::Azure) => {
            Some("k8s.io_cluster-autoscaler_node-template_resources_ephemeral-storage")
        }
        Some(Cloud::ClusterApi) => Some("capacity.cluster-autoscaler.kubernetes.io/ephemeral-disk"),
        // GCE has no such tag: the storage follows from the boot disk.
        Some(Cloud::Gce) => None,
        _ => Some("k8s.io/cluster-autoscaler/node-template/resources/ephemeral-storage"),
    };
    let mut web = spec("web", 0);
    if let Some(tag) = tag {
        web = web.tag(tag, "100Gi");
    }
    let [web] = lab.start([web]).await?;
    let template = predict_and_launch(&web).await?;
    let capacity = Part::Capacity.amount(&template, STORAGE);
    let offered = Part::Allocatable.amount(&template, STORAGE);
    ensure!(
        tag.is_none() || capacity == gib(100),
        "the group is tagged with 100Gi, and the template has {capacity}"
    );
    let real = Part::Allocatable.amount(&web.nodes().await?[0], STORAGE);
    ensure!(
        (gib(20)..=real).contains(&offered),
        "the template offers pods {offered}; one needs 20Gi, and the Node offers {real}"
    );
    Ok(())
}

async fn mixed_instances<'a>(lab: &'a Lab<'a>) -> Step {
    lab.only_on(Cloud::Aws, "mixed instances policies")?;
    let mut web = spec("web", 0).machine(Machine::named("m5.large"));
    web.aws.instance_types = vec!["m5a.large".into()];
    let [web] = lab.start([web]).await?;
    predict_and_launch(&web).await.map(drop)
}

async fn escaped_keys<'a>(lab: &'a Lab<'a>) -> Step {
    const KEY: &str = "example.com/disk_class";
    let [web] = lab.start([spec("web", 0).label(KEY, "fast")]).await?;
    let template = predict_and_launch(&web).await?;
    ensure!(
        labels(&template).get(KEY) == Some(&"fast"),
        "the template lacks the label {KEY}=fast"
    );
    Ok(())
}

async fn no_hints<'a>(lab: &'a Lab<'a>) -> Step {
    let mut web = spec("web", 0).machine(Machine::shape(4, 16));
    web.gce.omit_kube_env = lab.cloud() == Some(Cloud::Gce);
    let [web] = lab.start([web]).await?;
    let cpu = Part::Capacity.amount(&predict_and_launch(&web).await?, "cpu");
    ensure!(
        cpu == Quantity::from_units(4),
        "the machines have 4 CPUs, and the template {cpu}"
    );
    Ok(())
}

async fn labels_and_taints<'a>(lab: &'a Lab<'a>) -> Step {
    let web = spec("web", 0)
        .label("team", "data")
        .label("example.com/pool", "etl");
    let [web] = lab
        .start([web.taint("example.com/etl", "only", "NoSchedule").taint(
            "slow",
            "",
            "PreferNoSchedule",
        )])
        .await?;
    let taints = taints(&predict_and_launch(&web).await?);
    ensure!(
        taints.contains("example.com/etl=only:NoSchedule"),
        "the template's taints are {taints:?}"
    );
    Ok(())
}
