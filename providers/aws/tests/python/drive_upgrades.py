"""Makes the calls of set-up code and of node upgrades, through boto3. The mock has no groups."""

import sys
import unittest
from typing import Any

from botocore.exceptions import ClientError
from clients import client, tags, until

autoscaling, ec2, eks = (
    client(name, sys.argv[1]) for name in ("autoscaling", "ec2", "eks")
)
LINUX = "/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-default-x86_64"
IMAGE = client("ssm", sys.argv[1]).get_parameters(Names=[LINUX])["Parameters"][0][
    "Value"
]
VPC = ec2.create_vpc(CidrBlock="10.9.0.0/16")["Vpc"]["VpcId"]
A, B = (
    ec2.create_subnet(
        VpcId=VPC, CidrBlock=f"10.9.{number}.0/24", AvailabilityZone=f"us-east-1{zone}"
    )["Subnet"]["SubnetId"]
    for number, zone in enumerate("ab")
)


def make_group(name: str, size: int, **more: Any) -> list[Any]:
    data = {"ImageId": IMAGE, "InstanceType": "m5.large"}
    ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
    autoscaling.create_auto_scaling_group(
        AutoScalingGroupName=name,
        MinSize=0,
        MaxSize=6,
        DesiredCapacity=size,
        VPCZoneIdentifier=A,
        LaunchTemplate={"LaunchTemplateName": name, "Version": "1"},
        **more,
    )
    return settled(name, size)


def describe(name: str) -> Any:
    reply = autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])
    return reply["AutoScalingGroups"][0]


def settled(name: str, size: int) -> list[Any]:
    def look() -> list[Any]:
        members = describe(name)["Instances"]
        states = [it["LifecycleState"] for it in members]
        return members if states == ["InService"] * size else []

    return until(look)


def ids(members: list[Any]) -> set[str]:
    return {it["InstanceId"] for it in members}


class Upgrades(unittest.TestCase):
    def refusal(self, call: Any, **arguments: Any) -> str:
        with self.assertRaises(ClientError) as caught:
            call(**arguments)
        return caught.exception.response["Error"]["Code"]

    def test_a_subnet_lies_in_its_vpc_and_beside_no_other(self) -> None:
        self.assertEqual(
            self.refusal(ec2.create_subnet, VpcId=VPC, CidrBlock="10.8.0.0/24"),
            "InvalidSubnet.Range",
        )
        self.assertEqual(
            self.refusal(ec2.create_subnet, VpcId=VPC, CidrBlock="10.9.0.128/25"),
            "InvalidSubnet.Conflict",
        )
        self.assertEqual(self.refusal(ec2.delete_vpc, VpcId=VPC), "DependencyViolation")

    def test_an_instance_is_run_attached_and_detached(self) -> None:
        make_group("lending", 1)
        reply = ec2.run_instances(
            ImageId=IMAGE, InstanceType="c5.large", MinCount=1, MaxCount=1, SubnetId=A
        )
        (name,) = ids(reply["Instances"])
        ec2.get_waiter("instance_running").wait(
            InstanceIds=[name], WaiterConfig={"Delay": 1}
        )
        member = {"AutoScalingGroupName": "lending", "InstanceIds": [name]}
        autoscaling.attach_instances(**member)
        self.assertIn(name, ids(settled("lending", 2)))
        autoscaling.detach_instances(**member, ShouldDecrementDesiredCapacity=True)
        self.assertNotIn(name, ids(settled("lending", 1)))
        (reservation,) = ec2.describe_instances(InstanceIds=[name])["Reservations"]
        self.assertEqual(reservation["Instances"][0]["State"]["Name"], "running")

    def test_only_tags_that_propagate_reach_an_instance(self) -> None:
        own = [
            {**tag, "PropagateAtLaunch": tag["Key"] == "shared"}
            for tag in tags({"shared": "1", "kept": "2"})
        ]
        members = ids(make_group("tagged", 1, Tags=own))
        found = ec2.describe_tags(
            Filters=[{"Name": "resource-id", "Values": list(members)}]
        )
        self.assertEqual(
            {tag["Key"] for tag in found["Tags"]} & {"shared", "kept"}, {"shared"}
        )

    def test_a_refresh_replaces_every_instance_and_the_configuration(self) -> None:
        before = ids(make_group("refreshed", 2))
        ec2.create_launch_template_version(
            LaunchTemplateName="refreshed",
            SourceVersion="1",
            LaunchTemplateData={"InstanceType": "m5.xlarge"},
        )
        group = {"AutoScalingGroupName": "refreshed"}
        second = {"LaunchTemplate": {"LaunchTemplateName": "refreshed", "Version": "2"}}
        autoscaling.start_instance_refresh(
            **group, DesiredConfiguration=second, Preferences={"InstanceWarmup": 0}
        )
        self.assertEqual(
            self.refusal(autoscaling.start_instance_refresh, **group),
            "InstanceRefreshInProgress",
        )
        until(
            lambda: (
                autoscaling.describe_instance_refreshes(**group)["InstanceRefreshes"][
                    0
                ]["Status"]
                == "Successful"
            )
        )
        after = settled("refreshed", 2)
        self.assertEqual({it["InstanceType"] for it in after}, {"m5.xlarge"})
        self.assertFalse(before & ids(after))
        self.assertEqual(describe("refreshed")["LaunchTemplate"]["Version"], "2")

    def test_a_new_zone_gets_its_share(self) -> None:
        make_group("balanced", 4)
        autoscaling.update_auto_scaling_group(
            AutoScalingGroupName="balanced", VPCZoneIdentifier=f"{A},{B}"
        )
        until(
            lambda: (
                sorted(it["AvailabilityZone"][-1] for it in settled("balanced", 4))
                == list("aabb")
            )
        )

    def test_a_managed_group_is_updated_node_by_node(self) -> None:
        names = {"clusterName": "nodelab", "nodegroupName": "rolled"}
        sizes = {"minSize": 0, "maxSize": 2, "desiredSize": 2}
        eks.create_nodegroup(**names, nodeRole="role", subnets=[A], scalingConfig=sizes)
        before = ids(settled("rolled", 2))
        update = {"name": "nodelab", "nodegroupName": "rolled"}
        update["updateId"] = eks.update_nodegroup_version(**names)["update"]["id"]
        until(lambda: eks.describe_update(**update)["update"]["status"] == "Successful")
        self.assertFalse(before & ids(settled("rolled", 2)))

    def test_a_setting_that_the_mock_lacks_is_refused(self) -> None:
        make_group("strict", 1)
        code = self.refusal(
            autoscaling.update_auto_scaling_group,
            AutoScalingGroupName="strict",
            PlacementGroup="rack",
        )
        self.assertEqual(code, "ValidationError")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
