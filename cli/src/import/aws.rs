//! Reads `aws autoscaling describe-auto-scaling-groups`, with launch templates, launch
//! configurations and EKS node groups if they are given too.

use nodelab_input::Error;
use nodelab_mock_cloud::{
    MachineType,
    options::aws::{ImageFamily, Process},
};
use serde_json::Value;

use super::{Draft, Saved, count, items, text};

const PREFIX: &str = "k8s.io/cluster-autoscaler/node-template/";

pub(super) fn reads(value: &Value) -> bool {
    let keys = [
        "AutoScalingGroups",
        "AutoScalingGroupName",
        "LaunchTemplateVersions",
        "LaunchConfigurations",
        "nodegroup",
    ];
    keys.iter().any(|key| value.get(key).is_some())
}

pub(super) fn drafts(saved: &[Saved<'_>]) -> Result<Vec<Draft>, Error> {
    let mut drafts = Vec::new();
    let mut clusters = Vec::new();
    for Saved { value, file } in saved {
        // A `--query` leaves a bare list of groups.
        let bare = value.get("AutoScalingGroupName").map(|_| *value);
        for value in items(&value["AutoScalingGroups"]).chain(bare) {
            drafts.push(draft(&Saved { value, file }, saved)?);
            clusters.push(cluster_of(value));
        }
        let is_cut = value["AutoScalingGroups"].is_array() && value["NextToken"].is_string();
        if is_cut && let Some(last) = drafts.last_mut() {
            last.assume(format!(
                "{file} ends after it with a NextToken; took the later groups to be in another file"
            ));
        }
    }
    if clusters.iter().any(|cluster| *cluster != clusters[0]) {
        for (draft, cluster) in drafts.iter_mut().zip(clusters) {
            let owner = cluster.map_or("no cluster".into(), |name| format!("the cluster {name}"));
            draft.assume(format!(
                "it is tagged for {owner}, unlike some others; remove it if it is not yours"
            ));
        }
    }
    Ok(drafts)
}

fn cluster_of(group: &Value) -> Option<&str> {
    items(&group["Tags"]).find_map(|tag| match tag["Key"].as_str()? {
        "eks:cluster-name" => tag["Value"].as_str(),
        key => key.strip_prefix("kubernetes.io/cluster/"),
    })
}

fn draft(saved: &Saved<'_>, all: &[Saved<'_>]) -> Result<Draft, Error> {
    let group = saved.value;
    let bounds = (
        saved.required("/MinSize", count)?,
        saved.required("/MaxSize", count)?,
    );
    let mut draft = Draft::new(
        &saved.required("/AutoScalingGroupName", text)?,
        bounds,
        saved.required("/DesiredCapacity", count)?,
    );
    draft.zones = items(&group["AvailabilityZones"])
        .filter_map(text)
        .collect();
    draft.instances = items(&group["Instances"])
        .filter_map(|it| text(&it["InstanceId"]))
        .collect();
    read_tags(&mut draft, group);
    read_node_group(&mut draft, group, all);
    read_machine(&mut draft, group, all);
    read_behaviour(&mut draft, group);
    Ok(draft)
}

fn read_behaviour(draft: &mut Draft, group: &Value) {
    let process = |one: &Value| serde_json::from_value(one["ProcessName"].clone()).ok();
    draft.spec.aws.suspended = items(&group["SuspendedProcesses"])
        .filter_map(process)
        .collect();
    if draft.spec.aws.suspended.contains(&Process::Launch) {
        draft.assume("its launches are suspended; took that to last, so it cannot grow");
    }
    draft.spec.aws.protected = group["NewInstancesProtectedFromScaleIn"] == true;
    draft.spec.warm_pool = count(&group["WarmPoolSize"]).unwrap_or(0);
    let mut overrides = items(&group["MixedInstancesPolicy"]["LaunchTemplate"]["Overrides"]);
    if overrides.any(|one| count(&one["WeightedCapacity"]) > Some(1))
        || group["DesiredCapacityType"]
            .as_str()
            .is_some_and(|unit| unit != "units")
    {
        draft.assume("its sizes count weights; took them for instances, which you should correct");
    }
}

fn read_tags(draft: &mut Draft, group: &Value) {
    for (key, value) in
        items(&group["Tags"]).filter_map(|tag| tag["Key"].as_str().zip(tag["Value"].as_str()))
    {
        match key
            .strip_prefix(PREFIX)
            .and_then(|hint| hint.split_once('/'))
        {
            Some(("label", label)) => draft.add_label(label, value),
            Some(("taint", taint)) => draft.add_taints(&format!("{taint}={value}")),
            Some(("resources" | "autoscaling-options", _)) => {
                draft.spec.tags.insert(key.into(), value.into());
            }
            _ => {}
        }
    }
}

fn read_machine(draft: &mut Draft, group: &Value, all: &[Saved<'_>]) {
    let listed = |key: &'static str| {
        all.iter()
            .flat_map(move |listing| items(&listing.value[key]))
    };
    let policy = &group["MixedInstancesPolicy"];
    let overrides = &policy["LaunchTemplate"]["Overrides"];
    let reference = [
        &group["LaunchTemplate"],
        &policy["LaunchTemplate"]["LaunchTemplateSpecification"],
    ];
    let template = reference
        .into_iter()
        .find(|reference| reference.is_object())
        .and_then(|reference| {
            let is_same = |version: &&Value| {
                ["LaunchTemplateId", "LaunchTemplateName"]
                    .iter()
                    .any(|key| reference[key].is_string() && version[key] == reference[key])
            };
            let mut versions = listed("LaunchTemplateVersions").filter(is_same);
            match reference["Version"].as_str() {
                Some("$Latest") => versions.max_by_key(|version| count(&version["VersionNumber"])),
                Some("$Default") | None => {
                    versions.find(|version| version["DefaultVersion"] == true)
                }
                Some(_) => versions.find(|version| {
                    count(&version["VersionNumber"]) == count(&reference["Version"])
                }),
            }
        });
    let data = template.map_or(&Value::Null, |template| &template["LaunchTemplateData"]);
    let name = &group["LaunchConfigurationName"];
    let configuration = listed("LaunchConfigurations")
        .find(|listed| name.is_string() && listed["LaunchConfigurationName"] == *name);
    let configuration = configuration.unwrap_or(&Value::Null);

    draft.machine_name = [&overrides[0], data, configuration]
        .into_iter()
        .find_map(|place| text(&place["InstanceType"]))
        .or(draft.machine_name.take());
    draft.shape = [&overrides[0], data].into_iter().find_map(|place| {
        let least = |key: &str| count(&place["InstanceRequirements"][key]["Min"]);
        Some(MachineType::new(
            "",
            least("VCpuCount")?,
            least("MemoryMiB")?,
        ))
    });
    if items(overrides).count() > 1 {
        draft.spec.aws.instance_types = items(overrides)
            .filter_map(|it| text(&it["InstanceType"]))
            .collect();
    }
    read_hardware(draft, data, configuration);
    if draft.machine_name.is_none()
        && let Some(running) = text(&group["Instances"][0]["InstanceType"])
    {
        draft.assume(format!(
            "its launch template is not among the files; took {running} from one of its instances"
        ));
        draft.machine_name = Some(running);
    }
    let on_demand = count(&policy["InstancesDistribution"]["OnDemandPercentageAboveBaseCapacity"]);
    if let Some(share @ 1..100) = on_demand {
        draft.assume(format!(
            "it is {share}% on-demand and the rest Spot; took the larger share for all"
        ));
    }
    if let Some(base @ 1..) = count(&policy["InstancesDistribution"]["OnDemandBaseCapacity"])
        && on_demand.is_some_and(|share| share < 50)
    {
        draft.assume(format!(
            "its first {base} instances are on-demand; took all for Spot"
        ));
    }
    draft.spec.spot |= on_demand.is_some_and(|share| share < 50)
        || data["InstanceMarketOptions"]["MarketType"] == "spot"
        || configuration["SpotPrice"].is_string();
}

fn read_hardware(draft: &mut Draft, template: &Value, configuration: &Value) {
    let options = &mut draft.spec.aws;
    let disks = [template, configuration]
        .map(|it| items(&it["BlockDeviceMappings"]))
        .into_iter()
        .flatten();
    let mut sizes = disks.filter_map(|disk| count(&disk["Ebs"]["VolumeSize"]));
    // Bottlerocket's pods write to its second volume.
    let size = if options.image == ImageFamily::Bottlerocket {
        sizes.last()
    } else {
        sizes.next()
    };
    options.disk_gib = size.or(options.disk_gib);
    let cpus = &template["CpuOptions"];
    options.cpu_options = serde_json::from_value(
        serde_json::json!({"cores": cpus["CoreCount"], "threadsPerCore": cpus["ThreadsPerCore"]}),
    )
    .ok();
}

/// Only EKS knows the labels and taints of a managed group.
fn read_node_group(draft: &mut Draft, group: &Value, all: &[Saved<'_>]) {
    let Some(tag) = items(&group["Tags"]).find(|tag| tag["Key"] == "eks:nodegroup-name") else {
        return;
    };
    draft
        .spec
        .labels
        .extend(text(&tag["Value"]).map(|name| ("eks.amazonaws.com/nodegroup".into(), name)));
    let mut described = all.iter().map(|saved| &saved.value["nodegroup"]);
    // Node groups of different clusters often have the same name.
    let is_its_own = |described: &&Value| {
        let clusters = described["clusterName"].as_str().zip(cluster_of(group));
        described["nodegroupName"] == tag["Value"]
            && clusters.is_none_or(|(one, other)| one == other)
    };
    let Some(node_group) = described.find(is_its_own) else {
        return draft.assume("its EKS node group is not among the files; took it to have no further labels or taints");
    };
    draft.spec.labels.extend(
        super::entries(&node_group["labels"]).map(|(key, value)| (key.into(), value.into())),
    );
    draft.machine_name = text(&node_group["instanceTypes"][0]);
    draft.spec.spot |= node_group["capacityType"] == "SPOT";
    draft.spec.aws.instance_types = items(&node_group["instanceTypes"])
        .filter_map(text)
        .collect();
    if let Some(capacity_type) = node_group["capacityType"].as_str() {
        draft.add_label("eks.amazonaws.com/capacityType", capacity_type);
    }
    draft.spec.aws.disk_gib = count(&node_group["diskSize"]);
    draft.spec.aws.image = match node_group["amiType"]
        .as_str()
        .and_then(|it| it.split('_').next())
    {
        Some("WINDOWS") => ImageFamily::Windows,
        Some("BOTTLEROCKET") => ImageFamily::Bottlerocket,
        _ => ImageFamily::default(),
    };
    draft.add_listed_taints(&node_group["taints"]);
}
