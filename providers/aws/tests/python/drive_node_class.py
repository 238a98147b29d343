"""Makes the calls that Karpenter makes for a node class and its notices, through boto3.

The mock offers m5a.large, m6g.large and g4dn.xlarge in zones a and b. It has been furnished,
twice, for a node class with subnets and a security group of its own.
"""

import hashlib
import json
import sys
import unittest
from collections.abc import Callable
from typing import Any
from urllib.request import urlopen

from botocore.exceptions import ClientError
from clients import client, fault, tags, until

URL = sys.argv[1]
ec2, eks, iam = (client(name, URL) for name in ("ec2", "eks", "iam"))
pricing, sqs, ssm = (client(name, URL) for name in ("pricing", "sqs", "ssm"))
OURS = [{"Name": "tag:karpenter.sh/discovery", "Values": ["nodelab"]}]
IMAGES = "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023"


def control(path: str) -> Any:
    with urlopen(f"{URL}/_nodelab/{path}") as reply:
        return json.load(reply)


def image(kind: str = "x86_64/standard") -> str:
    name = f"{IMAGES}/{kind}/recommended/image_id"
    return ssm.get_parameter(Name=name)["Parameter"]["Value"]


def subnet() -> Any:
    return ec2.describe_subnets(Filters=OURS)["Subnets"][1]


def template(name: str, **more: Any) -> Any:
    (group,) = ec2.describe_security_groups(Filters=OURS)["SecurityGroups"]
    data = {"ImageId": image(), "NetworkInterfaces": [{"Groups": [group["GroupId"]]}]}
    return ec2.create_launch_template(
        LaunchTemplateName=name, LaunchTemplateData=data, **more
    )


def fleet(name: str, market: str = "on-demand", **more: Any) -> Any:
    owner = {"karpenter.sh/nodepool": name, "kubernetes.io/cluster/nodelab": "owned"}
    named = {"LaunchTemplateName": name, "Version": "$Latest"}
    override = {
        "InstanceType": "m5a.large",
        "SubnetId": subnet()["SubnetId"],
        "ImageId": image(),
    }
    return ec2.create_fleet(
        Type="instant",
        LaunchTemplateConfigs=[
            {"LaunchTemplateSpecification": named, "Overrides": [override]}
        ],
        TargetCapacitySpecification={
            "TotalTargetCapacity": 1,
            "DefaultTargetCapacityType": market,
        },
        TagSpecifications=[{"ResourceType": "instance", "Tags": tags(owner)}],
        **more,
    )


def run(name: str, **more: Any) -> Any:
    return ec2.run_instances(
        LaunchTemplate={"LaunchTemplateName": name},
        InstanceType="m5a.large",
        MinCount=1,
        MaxCount=2,
        **more,
    )


def instance(name: str) -> Any:
    return ec2.describe_instances(InstanceIds=[name])["Reservations"][0]["Instances"][0]


def running(pool: str, market: str) -> str:
    template(pool)
    (name,) = fleet(pool, market)["Instances"][0]["InstanceIds"]
    until(lambda: instance(name)["State"]["Name"] == "running")
    return name


def receive(**more: Any) -> list[Any]:
    queue = sqs.get_queue_url(QueueName="any-name")["QueueUrl"]
    reply = sqs.receive_message(QueueUrl=queue, MaxNumberOfMessages=10, **more)
    return reply.get("Messages", [])


def take_events(**more: Any) -> list[Any]:
    queue = sqs.get_queue_url(QueueName="any-name")["QueueUrl"]
    messages = receive(**more)
    for message in messages:
        sqs.delete_message(QueueUrl=queue, ReceiptHandle=message["ReceiptHandle"])
    return [json.loads(message["Body"]) for message in messages]


def empty_the_queue() -> None:
    while take_events():
        pass


class NodeClass(unittest.TestCase):
    def refused(self, code: str, call: Callable[[], Any]) -> None:
        with self.assertRaises(ClientError) as caught:
            call()
        self.assertEqual(caught.exception.response["Error"]["Code"], code)

    def test_the_cluster_is_described(self) -> None:
        cluster = eks.describe_cluster(name="nodelab")["cluster"]
        self.assertTrue(cluster["endpoint"].endswith(".invalid"))
        network = cluster["kubernetesNetworkConfig"]
        self.assertEqual(network["serviceIpv4Cidr"], "10.100.0.0/16")
        self.refused(
            "ResourceNotFoundException", lambda: eks.describe_cluster(name="prod")
        )

    def test_what_a_class_selects_is_made_once(self) -> None:
        def zones(name: str, value: str) -> list[str]:
            found = ec2.describe_subnets(Filters=[{"Name": name, "Values": [value]}])
            return sorted(it["AvailabilityZone"] for it in found["Subnets"])

        self.assertEqual(zones("tag:Name", "prod-*"), ["us-east-1a", "us-east-1b"])
        self.assertEqual(zones("subnet-id", "subnet-own"), ["us-east-1b"])
        self.assertEqual(zones("tag:Name", "staging"), [])
        own = ssm.get_parameter(Name="/prod/image")
        self.assertEqual(own["Parameter"]["Value"], image())
        groups = ec2.describe_security_groups()["SecurityGroups"]
        self.assertEqual(
            [it["GroupName"] for it in groups], ["eks-cluster-sg-nodelab", "prod-nodes"]
        )

    def test_each_kind_of_image_has_its_own_id(self) -> None:
        kinds = ["x86_64/standard", "x86_64/nvidia", "x86_64/neuron"]
        kinds += ["arm64/standard", "arm64/nvidia"]
        ids = [image(kind) for kind in kinds]
        self.assertEqual(len(set(ids)), len(kinds))
        found = ec2.describe_images(Filters=[{"Name": "image-id", "Values": ids}])
        self.assertEqual(
            [it["Architecture"] for it in found["Images"]],
            [kind.split("/")[0] for kind in kinds],
        )
        self.refused("ParameterNotFound", lambda: ssm.get_parameter(Name="/mine"))

    def test_only_the_types_on_offer_are_listed(self) -> None:
        types = ec2.describe_instance_types()["InstanceTypes"]
        self.assertEqual(
            [it["InstanceType"] for it in types],
            ["g4dn.xlarge", "m5a.large", "m6g.large"],
        )
        self.assertEqual(
            types[0]["GpuInfo"]["Gpus"][0]["MemoryInfo"]["SizeInMiB"], 16384
        )
        self.assertEqual(types[1]["ProcessorInfo"]["Manufacturer"], "AMD")

    def test_prices_are_given_as_karpenter_asks_for_them(self) -> None:
        spot = ec2.describe_spot_price_history(MaxResults=2000)["SpotPriceHistory"]
        self.assertEqual(len(spot), 6)
        terms = {
            "tenancy": "Dedicated",
            "productFamily": "Compute Instance (bare metal)",
        }
        filters = [
            {"Type": "TERM_MATCH", "Field": field, "Value": value}
            for field, value in terms.items()
        ]
        listed = pricing.get_products(ServiceCode="AmazonEC2", Filters=filters)
        first = json.loads(listed["PriceList"][0])
        self.assertIn("metal", first["product"]["attributes"]["instanceType"])

    def test_an_instance_profile_holds_one_role_and_goes_only_without_it(self) -> None:
        name, role = {"InstanceProfileName": "nodes"}, {"RoleName": "node"}
        self.refused("NoSuchEntity", lambda: iam.get_instance_profile(**name))
        iam.create_instance_profile(**name, Path="/karpenter/")
        self.refused("EntityAlreadyExists", lambda: iam.create_instance_profile(**name))
        iam.add_role_to_instance_profile(**name, **role)
        self.refused(
            "LimitExceeded", lambda: iam.add_role_to_instance_profile(**name, **role)
        )
        self.refused("DeleteConflict", lambda: iam.delete_instance_profile(**name))
        (found,) = iam.list_instance_profiles(PathPrefix="/karp")["InstanceProfiles"]
        self.assertEqual([it["RoleName"] for it in found["Roles"]], ["node"])
        self.assertFalse(
            iam.list_instance_profiles(PathPrefix="/x")["InstanceProfiles"]
        )
        iam.remove_role_from_instance_profile(**name, **role)
        iam.delete_instance_profile(**name)
        self.refused("NoSuchEntity", lambda: iam.get_instance_profile(**name))

    def test_an_instance_shows_what_it_was_launched_with(self) -> None:
        template("shown")
        free = subnet()["AvailableIpAddressCount"]
        (launch,) = fleet("shown", "spot")["Instances"]
        overrides = launch["LaunchTemplateAndOverrides"]["Overrides"]
        self.assertEqual(overrides["ImageId"], image())
        ec2.create_tags(Resources=launch["InstanceIds"], Tags=tags({"Name": "<one>"}))
        shown = instance(launch["InstanceIds"][0])
        self.assertEqual(
            shown["SecurityGroups"][0]["GroupName"], "eks-cluster-sg-nodelab"
        )
        self.assertEqual(shown["SubnetId"], subnet()["SubnetId"])
        self.assertEqual(shown["Placement"]["AvailabilityZoneId"], "use1-az2")
        self.assertTrue(shown["SpotInstanceRequestId"].startswith("sir-"))
        self.assertIn({"Key": "Name", "Value": "<one>"}, shown["Tags"])
        self.assertEqual(subnet()["AvailableIpAddressCount"], free - 1)

    def test_a_template_is_found_by_its_tags_until_it_is_deleted(self) -> None:
        marked = {"ResourceType": "launch-template", "Tags": tags({"class": "a"})}
        template("tagged", TagSpecifications=[marked])
        by_tag = [{"Name": "tag:class", "Values": ["a"]}]
        (found,) = ec2.describe_launch_templates(Filters=by_tag)["LaunchTemplates"]
        ec2.delete_launch_template(LaunchTemplateId=found["LaunchTemplateId"])
        self.assertFalse(
            ec2.describe_launch_templates(Filters=by_tag)["LaunchTemplates"]
        )

    def test_run_instances_launches_once_for_a_token_and_fails_as_a_call(self) -> None:
        template("plain")
        first, again = (run("plain", ClientToken="once")["Instances"] for _ in "12")
        self.assertEqual(len({it["InstanceId"] for it in first + again}), 2)
        with fault(URL, kind="stockout"):
            self.refused("InsufficientInstanceCapacity", lambda: run("plain"))

    def test_a_dry_run_changes_and_triggers_nothing(self) -> None:
        name, dry = running("dry", "on-demand"), {"DryRun": True}
        named = {"LaunchTemplateName": "dry"}
        before = ec2.describe_instances(), ec2.describe_launch_templates()
        with (
            fault(URL, id="once", kind="api-error", call="resize", count=1),
            fault(URL, id="then", kind="stop", afterCall="CreateFleet"),
        ):
            for call in (
                lambda: fleet("dry", **dry),
                lambda: run("dry", **dry),
                lambda: template("another", **dry),
                lambda: ec2.create_launch_template_version(
                    **named, LaunchTemplateData={"ImageId": image()}, **dry
                ),
                lambda: ec2.modify_launch_template(**named, DefaultVersion="1", **dry),
                lambda: ec2.delete_launch_template(**named, **dry),
                lambda: ec2.create_tags(Resources=[name], Tags=tags({"a": "b"}), **dry),
                lambda: ec2.terminate_instances(InstanceIds=[name], **dry),
                lambda: ec2.describe_instance_types(**dry),
            ):
                self.refused("DryRunOperation", call)
            fired = {it["id"]: it["fired"] for it in control("faults")}
            self.assertEqual((fired["once"], fired["then"]), (0, 0))
        after = ec2.describe_instances(), ec2.describe_launch_templates()
        self.assertEqual(before[0]["Reservations"], after[0]["Reservations"])
        self.assertEqual(before[1]["LaunchTemplates"], after[1]["LaunchTemplates"])
        with fault(URL, kind="access-denied", call="resize"):
            self.refused("UnauthorizedOperation", lambda: fleet("dry", **dry))

    def test_an_interruption_is_announced_and_then_happens(self) -> None:
        name = running("taken", "spot")
        empty_the_queue()
        with fault(URL, kind="rebalance-advice", pool="taken"):
            (advice,) = take_events()
        self.assertEqual(advice["detail-type"], "EC2 Instance Rebalance Recommendation")
        with fault(URL, kind="spot-interruption", pool="taken", delay="1s"):
            events: list[Any] = []
            until(lambda: events.extend(take_events(WaitTimeSeconds=20)) or events[2:])
        self.assertEqual(
            [it["detail"] for it in events],
            [
                {"instance-id": name, "instance-action": "terminate"},
                {"instance-id": name, "state": "shutting-down"},
                {"instance-id": name, "state": "terminated"},
            ],
        )

    def test_maintenance_is_in_the_queue_and_in_the_status(self) -> None:
        name = running("mended", "on-demand")
        empty_the_queue()
        with fault(URL, kind="spot-interruption", pool="mended"):
            self.assertEqual(receive(), [])
        with fault(URL, kind="maintenance", pool="mended"):
            (message,) = receive(VisibilityTimeout=1)
        digest = hashlib.md5(message["Body"].encode(), usedforsecurity=False)
        self.assertEqual(message["MD5OfBody"], digest.hexdigest())
        # It was not deleted, so it comes back.
        (event,) = take_events(WaitTimeSeconds=20)
        self.assertEqual(event["detail"]["affectedEntities"], [{"entityValue": name}])
        due = [{"Name": "event.code", "Values": ["instance-stop"]}]
        (status,) = ec2.describe_instance_status(Filters=due)["InstanceStatuses"]
        self.assertEqual(status["InstanceId"], name)
        self.assertEqual(status["InstanceState"]["Name"], "running")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
