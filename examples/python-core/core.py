"""A small node autoscaler for AWS's mock. docs/duties.md says why it does each thing.

It grows groups for pending pods, removes empty nodes, and clears away failed launches.
"""

import argparse
import re
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from apis import Aws, Failed, Json, Kubernetes
from fit import Room, requests
from observe import Group, Observer, condition, is_up, is_workload, room_on, taints

CLOSED = {"key": "example.nodelab.dev/removing", "effect": "NoSchedule"}
KEEP = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


@dataclass
class Memory:
    """What the cloud's reads cannot tell about a group."""

    expected: int | None = None  # The target after our last write, until a read has it.
    expected_until: float = 0
    backoff_until: float = 0  # No growth until then.
    refused_until: float = 0  # No removal until then.
    nodes_before_growth: set[str] | None = None
    ended: set[str] = field(default_factory=set)
    protected: list[str] = field(default_factory=list)


class Core:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.timers = flags
        self.aws, self.kube = Aws(flags.endpoint), Kubernetes(flags.kubeconfig)
        self.observer = Observer(self.aws, self.kube)
        self.memory: dict[str, Memory] = defaultdict(Memory)
        self.since: dict[tuple[str, str], float] = {}

    def run(self) -> None:
        while True:
            try:
                self.scan()
            except Failed as failure:
                print(failure, flush=True)
                # A node may have been in use while we could not see it.
                self.since = {k: t for k, t in self.since.items() if k[0] != "empty"}
                time.sleep(self.timers.scan)
            time.sleep(self.timers.scan)

    def lasted(self, state: str, name: str, holds: bool) -> float:
        """For how long something has been so, without a break."""
        if not holds:
            self.since.pop((state, name), None)
            return 0
        return time.monotonic() - self.since.setdefault((state, name), time.monotonic())

    def scan(self) -> None:
        groups, nodes, pods = self.observer.look()
        names = {node["metadata"]["name"] for node in nodes}
        own = {n["metadata"]["name"] for g in groups for n in g.nodes.values() if n}
        pods_on: dict[str, list[Json]] = defaultdict(list)
        pending = []
        for pod in pods:
            pods_on[pod["spec"].get("nodeName", "")].append(pod)
            reason = condition(pod, "PodScheduled").get("reason")
            if reason == "Unschedulable" and is_workload(pod):
                pending.append(pod)
        pending.sort(key=lambda pod: -requests(pod)["cpu"])

        # Pods go first where there is room already, or soon will be.
        open_nodes = [
            n for n in nodes if is_up(n) and not n["spec"].get("unschedulable")
        ]
        rooms = [room_on(n, pods_on[n["metadata"]["name"]]) for n in open_nodes]
        for group in groups:
            rooms += [replace(group.new_node) for _ in range(self.on_their_way(group))]
        pending = [pod for pod in pending if not any(it.take(pod) for it in rooms)]

        steady = [group for group in groups if self.is_current(group)]
        self.attempt(self.grow, steady, pending, names)
        for group in groups:
            self.attempt(self.remove_empty, group, pods_on)
            self.attempt(self.clear_failures, group, names - own)

    def attempt(self, step: Callable[..., None], *arguments: object) -> None:
        """Trouble with one group must not stop the others."""
        try:
            step(*arguments)
        except Failed as failure:
            print(failure, flush=True)
            # Otherwise a failing API would get the same call once for every group.
            time.sleep(self.timers.scan / 2)

    def is_current(self, group: Group) -> bool:
        """Reads lag. Until one shows our last write, another write would be a guess."""
        memory = self.memory[group.name]
        if memory.expected == group.target or time.monotonic() > memory.expected_until:
            memory.expected = None
        return memory.expected is None and not memory.ended & group.nodes.keys()

    def on_their_way(self, group: Group) -> int:
        """The places in the target that are neither filled nor overdue."""
        memory, timeout = self.memory[group.name], self.timers.provision
        target = group.target if memory.expected is None else memory.expected
        if self.lasted("short", group.name, len(group.nodes) < group.target) > timeout:
            target = len(group.nodes)
        for instance, node in group.nodes.items():
            up = node is not None and is_up(node)
            overdue = self.lasted("down", instance, not up) > timeout
            target -= (up or overdue) and instance not in memory.ended
        return target

    def write(self, group: Group, target: int, action: str, params: Json) -> None:
        """Changes a group. A write that got no answer may still have happened."""
        print(f"{group.name}: {action} {params}", flush=True)
        memory = self.memory[group.name]
        memory.expected = target
        memory.expected_until = time.monotonic() + self.timers.provision
        try:
            self.aws.autoscaling(action, params)
        except Failed as failure:
            memory.backoff_until = time.monotonic() + self.timers.backoff
            memory.expected_until = memory.backoff_until
            if failure.refused:
                memory.expected, memory.refused_until = None, memory.backoff_until
            raise

    def resize(self, group: Group, target: int) -> None:
        params = {"AutoScalingGroupName": group.name, "DesiredCapacity": target}
        self.write(group, target, "SetDesiredCapacity", params)

    def end(self, group: Group, instance: str) -> None:
        """Names the instance: with only a lower target, the cloud would choose."""
        lower = group.target > group.least
        params = {"InstanceId": instance}
        params["ShouldDecrementDesiredCapacity"] = str(lower).lower()
        action = "TerminateInstanceInAutoScalingGroup"
        self.write(group, group.target - lower, action, params)
        self.memory[group.name].ended.add(instance)

    def protect(self, group: Group, instances: list[str], on: bool) -> None:
        params = {f"InstanceIds.member.{n}": it for n, it in enumerate(instances, 1)}
        params["AutoScalingGroupName"] = group.name
        params["ProtectedFromScaleIn"] = str(on).lower()
        if instances:
            self.aws.autoscaling("SetInstanceProtection", params)

    def grow(self, groups: list[Group], pending: list[Json], nodes: set[str]) -> None:
        """Grows the one group that helps the most pods, with the fewest CPUs."""
        options = []
        for group in groups:
            if time.monotonic() < self.memory[group.name].backoff_until:
                continue
            new: list[Room] = []
            helped = 0
            for pod in pending:
                fresh = replace(group.new_node)
                if any(room.take(pod) for room in new):
                    helped += 1
                elif group.target + len(new) < group.most and fresh.take(pod):
                    helped += 1
                    new.append(fresh)
            if new:
                cpus = len(new) * group.new_node.free["cpu"]
                options.append(((-helped, cpus), group, len(new)))
        if options:
            _, group, count = min(options, key=lambda option: option[0])
            self.memory[group.name].nodes_before_growth = nodes
            self.resize(group, group.target + count)

    def remove_empty(self, group: Group, pods_on: dict[str, list[Json]]) -> None:
        """Closes a node that has long been empty, waits, looks again, and ends it."""
        memory, spare = self.memory[group.name], group.target - group.least
        joined = [
            (it, n) for it, n in group.nodes.items() if n and it not in memory.ended
        ]
        for instance, node in sorted(
            joined, key=lambda it: CLOSED not in taints(it[1])
        ):
            name, closed = node["metadata"]["name"], CLOSED in taints(node)
            others = [taint for taint in taints(node) if taint != CLOSED]
            down = self.lasted("down", instance, not is_up(node))
            empty = (
                not any(map(is_workload, pods_on[name]))
                and node["metadata"].get("annotations", {}).get(KEEP) != "true"
                and (is_up(node) or down > self.timers.provision)
            )
            due = self.lasted("empty", name, empty) > self.timers.unneeded
            waited = self.lasted("closed", name, closed) > 4 * self.timers.scan
            # With more instances than its target, the cloud is about to end one itself.
            if not self.is_current(group) or len(group.nodes) > group.target:
                continue
            resting = time.monotonic() < memory.refused_until
            if closed and (not empty or spare <= 0 or resting):
                self.lasted("empty", name, False)
                self.kube.set_taints(node, others)
            elif closed and waited:
                # The scheduler may have bound a pod just as the node closed.
                latest = self.kube.items(f"pods?fieldSelector=spec.nodeName%3D{name}")
                if not any(map(is_workload, latest)):
                    self.end(group, instance)
            elif due and not closed and spare > 0 and not resting:
                self.kube.set_taints(node, [*others, CLOSED])
            spare -= closed or due

    def clear_failures(self, group: Group, strangers: set[str]) -> None:
        """Ends instances that never joined, and gives back places never filled."""
        memory, timeout = self.memory[group.name], self.timers.provision
        if not self.is_current(group) or time.monotonic() < memory.refused_until:
            return
        if memory.protected and len(group.nodes) <= group.target:
            ours = [it for it in memory.protected if it in group.nodes]
            self.protect(group, ours, False)
            memory.protected = []
            return  # This scan's read still shows them as protected.
        for instance, node in group.nodes.items():
            if self.lasted("absent", instance, node is None) > timeout:
                memory.backoff_until = time.monotonic() + self.timers.backoff
                return self.end(group, instance)
        filled = max(len(group.nodes), group.least)
        if self.lasted("unfilled", group.name, filled < group.target) <= timeout:
            return
        # A new Node of no known instance shows that the places were filled after all.
        before = memory.nodes_before_growth
        if before is not None and strangers - before:
            return
        # If one is filled just now, the cloud ends an instance of its own choice.
        memory.backoff_until = time.monotonic() + self.timers.backoff
        memory.protected = sorted({*memory.protected, *group.unprotected})
        self.protect(group, group.unprotected, True)
        self.resize(group, filled)


def seconds(text: str) -> float:
    """Reads a time as Go writes it, such as 1m30s."""
    units = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
    if not re.fullmatch(r"([\d.]+(ms|s|m|h))+", text):
        raise ValueError(text)
    return sum(float(n) * units[unit] for n, unit in re.findall(r"([\d.]+)(\D+)", text))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--kubeconfig", type=Path, required=True)
    parser.add_argument("--endpoint", required=True, help="the mock's URL")
    for timer in ("scan", "provision", "backoff", "unneeded"):
        parser.add_argument(f"--{timer}", type=seconds, required=True)
    Core(parser.parse_args()).run()
