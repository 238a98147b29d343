"""Works a mock of AWS through boto3. The mock starts with 60 groups of one instance."""

import sys
import unittest
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.request import urlopen

from botocore.exceptions import ClientError
from clients import client, fault, tags, until
from moto.ec2.models.instance_types import INSTANCE_TYPES

URL = sys.argv[1]
OURS = {
    "k8s.io/cluster-autoscaler/nodelab": "owned",
    "k8s.io/cluster-autoscaler/node-template/label/team": "blue",
}
autoscaling, ec2, eks, sts = (
    client(name, URL) for name in ("autoscaling", "ec2", "eks", "sts")
)


def describe(name: str) -> Any:
    return autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=[name])[
        "AutoScalingGroups"
    ][0]


def states(name: str) -> list[str]:
    return [instance["LifecycleState"] for instance in describe(name)["Instances"]]


def instance_id(name: str, index: int = 0) -> str:
    return str(describe(name)["Instances"][index]["InstanceId"])


def resize(name: str, size: int) -> None:
    autoscaling.set_desired_capacity(AutoScalingGroupName=name, DesiredCapacity=size)


def terminate(instance: str) -> Any:
    return autoscaling.terminate_instance_in_auto_scaling_group(
        InstanceId=instance, ShouldDecrementDesiredCapacity=True
    )


def activities(name: str, status: str) -> list[Any]:
    listed = autoscaling.describe_scaling_activities(AutoScalingGroupName=name)
    return [entry for entry in listed["Activities"] if entry["StatusCode"] == status]


def create(name: str, **settings: Any) -> None:
    usual = {
        "MinSize": 0,
        "MaxSize": 5,
        "AvailabilityZones": ["us-east-1b"],
        "Tags": tags(OURS),
    }
    autoscaling.create_auto_scaling_group(
        AutoScalingGroupName=name, **{**usual, **settings}
    )


class Mock(unittest.TestCase):
    @contextmanager
    def refused(self, status: int, code: str, words: str = "") -> Iterator[None]:
        with self.assertRaises(ClientError) as caught:
            yield
        reply = caught.exception.response
        self.assertEqual(
            (reply["ResponseMetadata"]["HTTPStatusCode"], reply["Error"]["Code"]),
            (status, code),
        )
        self.assertIn(words, reply["Error"]["Message"])

    def test_lists_in_pages(self) -> None:
        pages = list(
            autoscaling.get_paginator("describe_auto_scaling_groups").paginate(
                Filters=[
                    {"Name": "tag-key", "Values": ["kubernetes.io/cluster/nodelab"]}
                ]
            )
        )
        names = [
            group["AutoScalingGroupName"]
            for page in pages
            for group in page["AutoScalingGroups"]
        ]
        self.assertEqual(
            ([len(pages), len(pages[0]["AutoScalingGroups"])], names[:60]),
            ([2, 50], [f"group-{number:02}" for number in range(60)]),
        )
        with self.refused(400, "InvalidNextToken"):
            autoscaling.describe_auto_scaling_groups(NextToken="forged")
        with self.refused(400, "ValidationError", "MaxRecords"):
            autoscaling.describe_auto_scaling_groups(MaxRecords=101)
        with self.refused(400, "ValidationError", "at most 50"):
            autoscaling.describe_auto_scaling_groups(AutoScalingGroupNames=names)

    def test_grows_waits_and_deletes(self) -> None:
        resize("group-00", 7)
        until(lambda: len(states("group-00")) == 7)
        mine = [{"Name": "tag:aws:autoscaling:groupName", "Values": ["group-00"]}]
        ec2.get_waiter("instance_running").wait(Filters=mine, WaiterConfig={"Delay": 1})
        pages = ec2.get_paginator("describe_instances").paginate(
            Filters=mine, MaxResults=5
        )
        self.assertEqual([len(page["Reservations"]) for page in pages], [5, 2])

        victim = instance_id("group-00", 3)
        with fault(URL, kind="leak-attachments", group="group-00"):
            activity = terminate(victim)["Activity"]["ActivityId"]
            until(
                lambda: (
                    activity
                    in [
                        entry["ActivityId"]
                        for entry in activities("group-00", "Successful")
                    ]
                )
            )
        self.assertEqual(
            (describe("group-00")["DesiredCapacity"], states("group-00")),
            (6, ["InService"] * 6),
        )
        free = [{"Name": "status", "Values": ["available"]}]
        self.assertEqual(len(ec2.describe_volumes(Filters=free)["Volumes"]), 1)
        self.assertEqual(
            len(ec2.describe_network_interfaces(Filters=free)["NetworkInterfaces"]), 1
        )
        with self.refused(400, "ValidationError", "Instance Id not found"):
            terminate(victim)

    def test_bounds_hold(self) -> None:
        with self.refused(400, "ValidationError", "above max value 10"):
            resize("group-01", 11)
        autoscaling.update_auto_scaling_group(
            AutoScalingGroupName="group-01", MinSize=2
        )
        self.assertEqual(describe("group-01")["DesiredCapacity"], 2)
        with self.refused(400, "ValidationError", "desiredSize equals minSize (2)"):
            terminate(instance_id("group-01"))
        with self.refused(400, "ValidationError", "<no&such>"):
            resize("<no&such>", 1)

    def test_capacity_faults_show_only_in_activities(self) -> None:
        for name, kind, words in [
            ("group-02", "quota", "more vCPU capacity"),
            ("group-03", "stockout", "do not have sufficient m5.large capacity"),
        ]:
            with fault(URL, kind=kind, group=name):
                resize(name, 2)
                failed = until(lambda: activities(name, "Failed"))  # noqa: B023
                self.assertIn(words, failed[0]["StatusMessage"])
                self.assertEqual(states(name), ["InService"])

    def test_each_service_refuses_in_its_own_words(self) -> None:
        calls = [
            autoscaling.describe_auto_scaling_groups,
            ec2.describe_subnets,
            lambda: eks.list_nodegroups(clusterName="nodelab"),
        ]
        for kind, refusals in {
            "throttle": [
                (400, "Throttling"),
                (503, "RequestLimitExceeded"),
                (429, "ThrottlingException"),
            ],
            "access-denied": [
                (403, "AccessDenied"),
                (403, "UnauthorizedOperation"),
                (403, "AccessDeniedException"),
            ],
            "expired-credentials": [
                (403, "ExpiredToken"),
                (400, "RequestExpired"),
                (403, "ExpiredTokenException"),
            ],
            "api-error": [
                (500, "InternalFailure"),
                (500, "InternalError"),
                (500, "ServerException"),
            ],
        }.items():
            for call, (status, code) in zip(calls, refusals, strict=True):
                with fault(URL, kind=kind), self.refused(status, code):
                    call()
        with fault(URL, kind="lost-reply"), self.refused(504, "504"):
            resize("group-04", 3)
        self.assertEqual(describe("group-04")["DesiredCapacity"], 3)

    def test_an_unserved_operation_is_named(self) -> None:
        with self.refused(400, "InvalidAction", "DescribePolicies"):
            autoscaling.describe_policies()
        with self.refused(400, "InvalidAction", "DescribeVpnGateways"):
            ec2.describe_vpn_gateways()
        with self.refused(404, "UnknownOperationException", "/clusters/nodelab/addons"):
            eks.list_addons(clusterName="nodelab")

    def test_a_group_follows_its_templates_default_version(self) -> None:
        data = {
            "ImageId": "ami-12345678",
            "InstanceType": "t3.large",
            "UserData": "c2VjcmV0",
        }
        ec2.create_launch_template(LaunchTemplateName="made", LaunchTemplateData=data)
        create("made", LaunchTemplate={"LaunchTemplateName": "made"}, DesiredCapacity=1)
        until(lambda: states("made"))
        ec2.create_launch_template_version(
            LaunchTemplateName="made",
            SourceVersion="1",
            LaunchTemplateData={"InstanceType": "c5a.xlarge"},
        )
        ec2.modify_launch_template(LaunchTemplateName="made", DefaultVersion="2")
        resize("made", 2)
        until(lambda: states("made") == ["InService"] * 2)
        group = describe("made")
        self.assertEqual(
            [entry["InstanceType"] for entry in group["Instances"]],
            ["t3.large", "c5a.xlarge"],
        )
        self.assertEqual({tag["Key"]: tag["Value"] for tag in group["Tags"]}, OURS)
        self.assertIn(
            "c2VjcmV0",
            str(ec2.describe_launch_template_versions(LaunchTemplateName="made")),
        )
        for page in ("ledger", "state"):
            with urlopen(f"{URL}/_nodelab/{page}") as reply:
                self.assertNotIn(b"c2VjcmV0", reply.read())
        with self.refused(400, "AlreadyExists"):
            create("made", LaunchTemplate={"LaunchTemplateName": "made"})
        with self.refused(400, "ValidationError", "version does not exist"):
            create(
                "unmade", LaunchTemplate={"LaunchTemplateName": "made", "Version": "9"}
            )

    def test_attributes_pick_a_type(self) -> None:
        wanted = {
            "VCpuCount": {"Min": 2, "Max": 2},
            "MemoryMiB": {"Min": 16384},
            "AllowedInstanceTypes": ["r5*"],
            "CpuManufacturers": ["amd"],
        }
        ec2.create_launch_template(
            LaunchTemplateName="attributes",
            LaunchTemplateData={"ImageId": "ami-1", "InstanceRequirements": wanted},
        )
        version = ec2.describe_launch_template_versions(
            LaunchTemplateName="attributes"
        )["LaunchTemplateVersions"][0]
        self.assertEqual(version["LaunchTemplateData"]["InstanceRequirements"], wanted)
        mix = {
            "LaunchTemplateSpecification": {"LaunchTemplateName": "attributes"},
            "Overrides": [{"InstanceRequirements": wanted}],
        }
        create("by-attributes", MixedInstancesPolicy={"LaunchTemplate": mix})
        self.assertEqual(
            describe("by-attributes")["MixedInstancesPolicy"]["LaunchTemplate"][
                "Overrides"
            ],
            mix["Overrides"],
        )

    def test_a_group_is_made_from_a_configuration_retagged_and_deleted(self) -> None:
        autoscaling.create_launch_configuration(
            LaunchConfigurationName="old", ImageId="ami-1", InstanceType="m5.large"
        )
        create("brief", LaunchConfigurationName="old", MinSize=1, Tags=tags({"a": "1"}))
        autoscaling.create_or_update_tags(
            Tags=[{"ResourceId": "brief", "Key": "b", "Value": "<&>"}]
        )
        autoscaling.delete_tags(Tags=[{"ResourceId": "brief", "Key": "a"}])
        self.assertEqual(
            [(tag["Key"], tag["Value"]) for tag in describe("brief")["Tags"]],
            [("b", "<&>")],
        )
        until(lambda: states("brief"))
        with self.refused(400, "ResourceInUse"):
            autoscaling.delete_auto_scaling_group(AutoScalingGroupName="brief")
        autoscaling.delete_auto_scaling_group(
            AutoScalingGroupName="brief", ForceDelete=True
        )
        self.assertRaises(IndexError, describe, "brief")

    def test_a_managed_group_is_made_and_changed(self) -> None:
        names = {"clusterName": "nodelab", "nodegroupName": "managed"}
        eks.create_nodegroup(
            **names,
            nodeRole="role",
            subnets=["subnet-1"],
            instanceTypes=["m5a.large"],
            labels={"team": "red"},
        )
        eks.get_waiter("nodegroup_active").wait(**names)
        taint = {"key": "team", "effect": "NO_EXECUTE"}
        eks.update_nodegroup_config(
            **names,
            scalingConfig={"maxSize": 4, "desiredSize": 3},
            labels={"addOrUpdateLabels": {"team": "blue"}},
            taints={"addOrUpdateTaints": [taint]},
        )
        self.assertEqual(
            eks.describe_nodegroup(**names)["nodegroup"]["taints"], [taint]
        )
        self.assertEqual(describe("managed")["DesiredCapacity"], 3)
        with self.assertRaises(eks.exceptions.ResourceNotFoundException):
            eks.describe_nodegroup(clusterName="nodelab", nodegroupName="group-00")

    def test_a_hook_holds_an_instance_until_it_is_completed(self) -> None:
        hook = {"AutoScalingGroupName": "group-05", "LifecycleHookName": "warm-up"}
        autoscaling.put_lifecycle_hook(
            **hook, LifecycleTransition="autoscaling:EC2_INSTANCE_LAUNCHING"
        )
        resize("group-05", 2)
        until(lambda: states("group-05") == ["InService", "Pending:Wait"])
        held = instance_id("group-05", 1)
        with self.refused(400, "ValidationError", "is not in InService"):
            autoscaling.set_instance_protection(
                AutoScalingGroupName="group-05",
                InstanceIds=[held],
                ProtectedFromScaleIn=True,
            )
        autoscaling.complete_lifecycle_action(
            **hook, InstanceId=held, LifecycleActionResult="CONTINUE"
        )
        until(lambda: states("group-05") == ["InService"] * 2)

    def test_standby_and_the_warm_pool_are_outside_the_size(self) -> None:
        name = {"AutoScalingGroupName": "group-06"}
        ids = [instance_id("group-06")]
        autoscaling.enter_standby(
            **name, InstanceIds=ids, ShouldDecrementDesiredCapacity=True
        )
        autoscaling.put_warm_pool(**name, MaxGroupPreparedCapacity=2)
        self.assertEqual(
            (describe("group-06")["DesiredCapacity"], states("group-06")),
            (0, ["Standby"]),
        )
        self.assertEqual(
            [
                entry["LifecycleState"]
                for entry in autoscaling.describe_warm_pool(**name)["Instances"]
            ],
            ["Warmed:Stopped"] * 2,
        )
        autoscaling.exit_standby(**name, InstanceIds=ids)
        self.assertEqual(
            (describe("group-06")["DesiredCapacity"], states("group-06")),
            (1, ["InService"]),
        )

    def test_protection_holds_off_scale_in_until_it_is_lifted(self) -> None:
        target = {
            "AutoScalingGroupName": "group-07",
            "InstanceIds": [instance_id("group-07")],
        }
        autoscaling.set_instance_protection(**target, ProtectedFromScaleIn=True)
        resize("group-07", 0)
        self.assertIn(
            "protected from scale-in",
            until(lambda: activities("group-07", "Cancelled"))[0]["StatusMessage"],
        )
        autoscaling.set_instance_protection(**target, ProtectedFromScaleIn=False)
        until(lambda: not states("group-07"))

    def test_the_catalogue_agrees_with_motos(self) -> None:
        def facts(info: Any) -> list[Any]:
            network = info["NetworkInfo"]
            return [
                info["VCpuInfo"]["DefaultVCpus"],
                info["MemoryInfo"]["SizeInMiB"],
                info["ProcessorInfo"]["SupportedArchitectures"][-1],
                network["NetworkCards"][0]["MaximumNetworkInterfaces"],
                network["Ipv4AddressesPerInterface"],
                [
                    (gpu["Name"], gpu["Count"])
                    for gpu in info.get("GpuInfo", {}).get("Gpus", [])
                ],
            ]

        listed = (
            ec2.get_paginator("describe_instance_types")
            .paginate()
            .search("InstanceTypes")
        )
        ours = {info["InstanceType"]: facts(info) for info in listed}
        theirs = {name: facts(info) for name, info in INSTANCE_TYPES.items()}
        self.assertEqual(ours.keys(), theirs.keys())
        self.assertEqual(
            [
                (name, ours[name], theirs[name])
                for name in ours
                if ours[name] != theirs[name]
            ],
            [],
        )

    def test_a_web_identity_gets_keys(self) -> None:
        reply = sts.assume_role_with_web_identity(
            RoleArn="arn:aws:iam::123456789012:role/any",
            RoleSessionName="test",
            WebIdentityToken="token",
        )
        self.assertEqual(reply["Credentials"]["SecretAccessKey"], "nodelab")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
