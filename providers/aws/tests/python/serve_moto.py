"""Serves moto on loopback with a few groups and a subnet, prints its URL, and stops when stdin closes."""

import logging
import sys
from typing import Any

from clients import client, tags
from moto.server import ThreadedMotoServer

TEAM = {"k8s.io/cluster-autoscaler/node-template/label/team": "blue"}


def furnish(url: str) -> None:
    autoscaling, ec2, eks = (
        client(name, url) for name in ("autoscaling", "ec2", "eks")
    )
    images = ec2.describe_images(Owners=["amazon"])["Images"]
    image = next(it["ImageId"] for it in images if it["Name"].startswith("amzn"))

    def create(name: str, extra_tags: dict[str, str], **source: Any) -> None:
        autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=name,
            MinSize=0,
            MaxSize=5,
            DesiredCapacity=1,
            AvailabilityZones=["us-east-1a"],
            Tags=tags({"cluster": "ours", **extra_tags}),
            **source,
        )

    def version(number: str) -> dict[str, str]:
        return {"LaunchTemplateName": "nodes", "Version": number}

    ec2.create_launch_template(
        LaunchTemplateName="nodes",
        LaunchTemplateData={"ImageId": image, "InstanceType": "m5.4xlarge"},
    )
    ec2.create_launch_template_version(
        LaunchTemplateName="nodes",
        LaunchTemplateData={"ImageId": image, "InstanceType": "p4d.24xlarge"},
    )
    autoscaling.create_launch_configuration(
        LaunchConfigurationName="old", ImageId=image, InstanceType="t3.medium"
    )
    role = "arn:aws:iam::123456789012:role/nodes"
    eks.create_cluster(name="prod", roleArn=role, resourcesVpcConfig={})
    eks.create_nodegroup(
        clusterName="prod",
        nodegroupName="pool",
        nodeRole=role,
        subnets=["subnet-1"],
        labels={"team": "green"},
    )
    overrides = [{"InstanceType": "m7g.xlarge"}, {"InstanceType": "c7g.large"}]
    mix = {"LaunchTemplateSpecification": version("1"), "Overrides": overrides}
    managed = {"eks:cluster-name": "prod", "eks:nodegroup-name": "pool"}

    create("templated", TEAM, LaunchTemplate=version("$Latest"))
    create("configured", TEAM, LaunchConfigurationName="old")
    create("mixed", TEAM, MixedInstancesPolicy={"LaunchTemplate": mix})
    create("managed", managed, LaunchTemplate=version("1"))
    create("foreign", {"cluster": "ours-too"}, LaunchConfigurationName="old")

    subnet = ec2.describe_subnets(
        Filters=[{"Name": "availability-zone", "Values": ["us-east-1a"]}]
    )["Subnets"][0]["SubnetId"]
    ec2.create_tags(Resources=[subnet], Tags=tags({"karpenter.sh/discovery": "ours"}))


def main() -> None:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = ThreadedMotoServer(ip_address="127.0.0.1", port=0, verbose=False)
    server.start()
    url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    furnish(url)
    print(url, flush=True)
    sys.stdin.read()
    server.stop()


if __name__ == "__main__":
    main()
