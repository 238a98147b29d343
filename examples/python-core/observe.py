"""Reads the cloud's groups and the cluster's Nodes and pods, and matches them up."""

from collections import Counter
from dataclasses import dataclass
from xml.etree.ElementTree import Element

from apis import Aws, Json, Kubernetes, text
from fit import Room, amounts, requests

OWNER_TAG = "k8s.io/cluster-autoscaler/nodelab"
HINT = "k8s.io/cluster-autoscaler/node-template/"
TYPE_LABEL = "node.kubernetes.io/instance-type"
STARTING = ("/not-ready", "/unreachable", "/network-unavailable", "/uninitialized")


@dataclass
class Group:
    name: str
    least: int
    most: int
    target: int
    nodes: dict[str, Json | None]  # By instance. None has not joined the cluster.
    unprotected: list[str]
    new_node: Room


def taints(node: Json) -> list[Json]:
    return list(node["spec"].get("taints", []))


def condition(thing: Json, kind: str) -> Json:
    conditions = thing.get("status", {}).get("conditions", [])
    return next((it for it in conditions if it["type"] == kind), {})


def is_up(node: Json) -> bool:
    return (
        condition(node, "Ready").get("status") == "True"
        and condition(node, "NetworkUnavailable").get("status") != "True"
        and not any(taint["key"].endswith(STARTING) for taint in taints(node))
    )


def is_live(pod: Json) -> bool:
    return pod["status"].get("phase") not in ("Succeeded", "Failed")


def is_workload(pod: Json) -> bool:
    """A pod that is stopping still counts: it has a right to its grace period."""
    owners = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", [])}
    return is_live(pod) and not owners & {"DaemonSet", "Node"}


def room_on(node: Json, pods: list[Json]) -> Room:
    used = sum((requests(pod) for pod in pods if is_live(pod)), Counter[str]())
    free = amounts(node["status"]["allocatable"]) - used
    return Room(free, node["metadata"]["labels"], taints(node))


class Observer:
    def __init__(self, aws: Aws, kube: Kubernetes) -> None:
        self.aws, self.kube = aws, kube
        self.machines: dict[tuple[str, str], tuple[str, Counter[str]]] = {}
        self.measured: dict[tuple[str, str], Counter[str]] = {}
        self.names: dict[str, str] = {}

    def look(self) -> tuple[list[Group], list[Json], list[Json]]:
        """All or nothing: a list that failed is not an empty one."""
        found, nodes = self.aws.groups(OWNER_TAG), self.kube.items("nodes")
        groups = [self.group(it, nodes) for it in found]
        return groups, nodes, self.kube.items("pods")

    def group(self, xml: Element, nodes: list[Json]) -> Group:
        name, (kind, size) = text(xml, "AutoScalingGroupName"), self.machine(xml)
        members = {
            text(it, "InstanceId"): text(it, "ProtectedFromScaleIn")
            for it in xml.findall("Instances/member")
            if text(it, "LifecycleState").startswith(("Pending", "InService"))
        }
        own = {instance: self.node_of(instance, nodes) for instance in members}
        for node in own.values():
            # A real node knows better than any estimate.
            if node and is_up(node) and node["metadata"]["labels"][TYPE_LABEL] == kind:
                self.measured[name, kind] = amounts(node["status"]["allocatable"])
        zone = text(xml, "AvailabilityZones/member")
        labels = {TYPE_LABEL: kind, "topology.kubernetes.io/zone": zone}
        labels["kubernetes.io/os"] = "linux"
        room = Room(self.measured.get((name, kind), size), labels, [])
        for tag in xml.findall("Tags/member"):
            hint, _, key = text(tag, "Key").removeprefix(HINT).partition("/")
            if hint == "label":
                labels[key] = text(tag, "Value")
            elif hint == "taint":
                value, _, effect = text(tag, "Value").partition(":")
                room.taints.append({"key": key, "value": value, "effect": effect})
        sizes = ("MinSize", "MaxSize", "DesiredCapacity")
        least, most, target = (int(text(xml, it)) for it in sizes)
        unprotected = [it for it, protected in members.items() if protected != "true"]
        return Group(name, least, most, target, own, unprotected, room)

    def node_of(self, instance: str, nodes: list[Json]) -> Json | None:
        for node in nodes:
            if node["spec"].get("providerID", "").lower().endswith(f"/{instance}"):
                return node
        # A Node may run pods long before it has a providerID, so its name counts too.
        bare = {
            n["metadata"]["name"]: n for n in nodes if "providerID" not in n["spec"]
        }
        if bare and not self.names.get(instance):
            ask = {"Filter.1.Name": "instance-id", "Filter.1.Value.1": instance}
            reply = self.aws.ec2("DescribeInstances", ask)
            self.names[instance] = text(reply, ".//instancesSet/item/privateDnsName")
        return bare.get(self.names.get(instance))

    def machine(self, xml: Element) -> tuple[str, Counter[str]]:
        """The type in a group's launch template, and a guess at what pods can use."""
        key = text(xml, ".//LaunchTemplateId"), text(xml, ".//Version")
        if key not in self.machines:
            ask = {"LaunchTemplateId": key[0], "LaunchTemplateVersion.1": key[1]}
            reply = self.aws.ec2("DescribeLaunchTemplateVersions", ask)
            kind = text(reply, ".//instanceType")
            reply = self.aws.ec2("DescribeInstanceTypes", {"InstanceType.1": kind})
            cpu = int(text(reply, ".//defaultVCpus")) - 0.1
            memory = int(text(reply, ".//memoryInfo/sizeInMiB")) * 0.85
            size = amounts({"cpu": cpu, "memory": f"{memory}Mi", "pods": 110})
            self.machines[key] = kind, size
        return self.machines[key]
