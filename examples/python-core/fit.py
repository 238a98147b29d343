"""Whether a pod fits a node: by requests, selectors, node affinity and tolerations."""

import re
from collections import Counter
from dataclasses import dataclass

from apis import Json

UNITS = {"": 1, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
UNITS |= {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40}


def amounts(resources: Json) -> Counter[str]:
    """Quantities such as 1500m or 8Gi, in thousandths."""
    found: Counter[str] = Counter()
    for name, quantity in resources.items():
        number, unit, _ = re.split(r"([a-zA-Z]*)$", str(quantity), maxsplit=1)
        found[name] = round(float(number) * UNITS[unit] * 1000)
    return found


def requests(pod: Json) -> Counter[str]:
    """Sidecars run beside everything after them; other init containers run alone."""
    running: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in pod["spec"].get("initContainers", []):
        asked = amounts(container.get("resources", {}).get("requests", {}))
        peak |= running + asked
        if container.get("restartPolicy") == "Always":
            running += asked
    for container in pod["spec"]["containers"]:
        running += amounts(container.get("resources", {}).get("requests", {}))
    return (running | peak) + amounts({"pods": 1, **pod["spec"].get("overhead", {})})


def holds(rule: Json, labels: Json) -> bool:
    value, values = labels.get(rule["key"]), rule.get("values", [])
    if rule["operator"] in ("Gt", "Lt"):
        sign = 1 if rule["operator"] == "Gt" else -1
        return str(value).isdigit() and sign * (int(str(value)) - int(values[0])) > 0
    found = value in values if values else value is not None
    return found == (rule["operator"] in ("In", "Exists"))


def tolerates(toleration: Json, taint: Json) -> bool:
    same = [toleration.get(it) in (None, "", taint[it]) for it in ("key", "effect")]
    any_value = toleration.get("operator") == "Exists"
    return all(same) and (
        any_value or toleration.get("value", "") == taint.get("value", "")
    )


@dataclass
class Room:
    """What is free on a node, real or imagined."""

    free: Counter[str]
    labels: Json
    taints: list[Json]

    def take(self, pod: Json) -> bool:
        """Sets the pod's share aside, if it fits."""
        spec, asked = pod["spec"], requests(pod)
        affinity = spec.get("affinity", {}).get("nodeAffinity", {})
        required = affinity.get("requiredDuringSchedulingIgnoredDuringExecution", {})
        fits = (
            all(amount <= self.free[name] for name, amount in asked.items())
            and spec.get("nodeSelector", {}).items() <= self.labels.items()
            and any(
                all(holds(it, self.labels) for it in term.get("matchExpressions", []))
                for term in required.get("nodeSelectorTerms", [{}])
            )
            and all(
                any(tolerates(it, taint) for it in spec.get("tolerations", []))
                for taint in self.taints
                if taint["effect"] != "PreferNoSchedule"
            )
        )
        if fits:
            self.free = self.free - asked
        return fits
