"""Makes one object of each kind on the mock, and prints how boto3 reads them."""

import json
import sys

from clients import client, tags, until

autoscaling, ec2, eks = (
    client(name, sys.argv[1]) for name in ("autoscaling", "ec2", "eks")
)
image = ec2.describe_images()["Images"][0]["ImageId"]
subnet = ec2.describe_subnets()["Subnets"][0]["SubnetId"]
firewall = ec2.describe_security_groups()["SecurityGroups"][0]["GroupId"]
disks = [
    {
        "DeviceName": "/dev/xvda",
        "Ebs": {"VolumeSize": 30, "VolumeType": "gp3", "DeleteOnTermination": True},
    }
]
launch = {"ImageId": image, "InstanceType": "m5.large", "BlockDeviceMappings": disks}

autoscaling.create_launch_configuration(
    LaunchConfigurationName="old", SecurityGroups=[firewall], **launch
)
ec2.create_launch_template(
    LaunchTemplateName="new",
    VersionDescription="first",
    LaunchTemplateData={**launch, "SecurityGroupIds": [firewall]},
)
for name, source in {
    "configured": {"LaunchConfigurationName": "old"},
    "templated": {"LaunchTemplate": {"LaunchTemplateName": "new", "Version": "1"}},
}.items():
    autoscaling.create_auto_scaling_group(
        AutoScalingGroupName=name,
        MinSize=1,
        MaxSize=1,
        VPCZoneIdentifier=subnet,
        Tags=tags({"team": "blue"}),
        **source,
    )
managed = {"clusterName": "nodelab", "nodegroupName": "managed"}
eks.create_nodegroup(**managed, nodeRole="role", subnets=[subnet])
until(
    lambda: any(
        "EndTime" in it
        for it in autoscaling.describe_scaling_activities(
            AutoScalingGroupName="templated"
        )["Activities"]
    )
)

replies = {
    **autoscaling.describe_auto_scaling_groups(),
    **autoscaling.describe_auto_scaling_instances(),
    **autoscaling.describe_scaling_activities(AutoScalingGroupName="templated"),
    **autoscaling.describe_launch_configurations(),
    **ec2.describe_launch_template_versions(LaunchTemplateName="new"),
    **ec2.describe_instances(),
    **eks.describe_nodegroup(**managed),
}
json.dump(replies, sys.stdout, default=str)
