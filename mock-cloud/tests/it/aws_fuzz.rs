//! Parameters that nobody would write, sent to the AWS front.

use axum::{body::Body, http::Request};
use nodelab_mock_cloud::{Cloud, GroupSpec, MockCloud, Timers};
use nodelab_testing::EXTREMES;
use proptest::{
    collection::vec,
    prelude::*,
    sample::{Index, select},
};
use tower::ServiceExt;

/// Calls that succeed, each with parameters to spoil.
const AWS_CALLS: [&str; 16] = [
    "Action=DescribeAutoScalingGroups&MaxRecords=1&Filters.member.1.Name=tag-key&Filters.member.1.Values.member.1=a",
    "Action=DescribeScalingActivities&AutoScalingGroupName=a&MaxRecords=1",
    "Action=SetDesiredCapacity&AutoScalingGroupName=a&DesiredCapacity=2",
    "Action=UpdateAutoScalingGroup&AutoScalingGroupName=a&MinSize=0&MaxSize=5&DesiredCapacity=2&AvailabilityZones.member.1=us-east-1b",
    "Action=CreateOrUpdateTags&Tags.member.1.ResourceId=a&Tags.member.1.ResourceType=auto-scaling-group&Tags.member.1.Key=k8s.io/cluster-autoscaler/node-template/resources/memory&Tags.member.1.Value=1Gi",
    "Action=PutWarmPool&AutoScalingGroupName=a&MinSize=1&MaxGroupPreparedCapacity=2",
    "Action=PutLifecycleHook&AutoScalingGroupName=a&LifecycleHookName=h&LifecycleTransition=autoscaling:EC2_INSTANCE_LAUNCHING&HeartbeatTimeout=60",
    "Action=CreateLaunchConfiguration&LaunchConfigurationName=c&ImageId=ami-1&InstanceType=m5.large&BlockDeviceMappings.member.1.Ebs.VolumeSize=20",
    "Action=CreateAutoScalingGroup&AutoScalingGroupName=b&MinSize=0&MaxSize=2&DesiredCapacity=1&LaunchTemplate.LaunchTemplateName=own&LaunchTemplate.Version=1&AvailabilityZones.member.1=us-east-1a",
    "Version=2016-11-15&Action=DescribeInstances&MaxResults=5&Filter.1.Name=instance-type&Filter.1.Value.1=m*",
    "Version=2016-11-15&Action=DescribeInstanceTypes&MaxResults=5",
    "Version=2016-11-15&Action=DescribeLaunchTemplateVersions&LaunchTemplateName=own&LaunchTemplateVersion.1=1",
    "Version=2016-11-15&Action=CreateLaunchTemplateVersion&LaunchTemplateName=own&SourceVersion=1&LaunchTemplateData.BlockDeviceMapping.1.Ebs.VolumeSize=20",
    "Version=2016-11-15&Action=ModifyLaunchTemplate&LaunchTemplateName=own&SetDefaultVersion=1",
    "Version=2016-11-15&Action=GetInstanceTypesFromInstanceRequirements&ArchitectureType.1=x86_64&VirtualizationType.1=hvm&InstanceRequirements.VCpuCount.Min=2&InstanceRequirements.MemoryMiB.Min=1024",
    "Version=2016-11-15&Action=CreateFleet&Type=instant&TargetCapacitySpecification.TotalTargetCapacity=1&TargetCapacitySpecification.DefaultTargetCapacityType=on-demand&LaunchTemplateConfigs.1.LaunchTemplateSpecification.LaunchTemplateName=own&LaunchTemplateConfigs.1.LaunchTemplateSpecification.Version=1&LaunchTemplateConfigs.1.Overrides.1.InstanceType=m5.large",
];

fn on_virtual_time<T>(work: impl Future<Output = T>) -> T {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime
        .enable_all()
        .start_paused(true)
        .build()
        .unwrap()
        .block_on(work)
}

async fn aws_with_a_template() -> MockCloud {
    let group = GroupSpec::new("a").bounds(0, 3).size(1);
    let mock = MockCloud::builder(Cloud::Aws).group(group).start().unwrap();
    let create = "Version=2016-11-15&Action=CreateLaunchTemplate&LaunchTemplateName=own\
        &LaunchTemplateData.ImageId=ami-1&LaunchTemplateData.InstanceType=m5.large";
    assert_eq!(aws_status(&mock, create.into()).await, 200);
    mock
}

async fn aws_status(mock: &MockCloud, body: String) -> u16 {
    let request = Request::post("/").body(Body::from(body)).unwrap();
    mock.router()
        .oneshot(request)
        .await
        .unwrap()
        .status()
        .as_u16()
}

#[test]
fn the_aws_calls_succeed_unspoiled() {
    on_virtual_time(async {
        for call in AWS_CALLS {
            assert_eq!(
                aws_status(&aws_with_a_template().await, call.into()).await,
                200,
                "{call}"
            );
        }
    });
}

proptest! {
    #[test]
    fn the_aws_front_blames_the_caller_for_any_parameter(
        calls in vec((select(&AWS_CALLS[..]), any::<Index>(), EXTREMES), 1..4),
    ) {
        on_virtual_time(async {
            let mock = aws_with_a_template().await;
            for (call, which, value) in calls {
                let mut pairs: Vec<_> = call.split('&').filter_map(|pair| pair.split_once('=')).collect();
                which.get_mut(&mut pairs).1 = &value;
                let body: String = pairs.iter().map(|(key, value)| format!("{key}={value}&")).collect();
                prop_assert!(aws_status(&mock, body).await < 500);
                tokio::time::sleep(Timers::default().scan).await;
                prop_assert_eq!(aws_status(&mock, AWS_CALLS[0].into()).await, 200);
            }
            Ok(())
        })?;
    }
}
