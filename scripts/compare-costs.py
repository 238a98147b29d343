#!/usr/bin/env python3
"""Compares what the reference core and Karpenter pay an hour for seeded sets of pods."""

import argparse
import json
import random
import statistics
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

FAMILIES = ["c6a", "m6a", "r6a", "c6i", "m6i", "r6i"]
SIZES = ["large", "xlarge", "2xlarge", "4xlarge", "8xlarge"]
MILLICORES = [100, 250, 500, 1000, 1500, 2000, 3000, 4000]
MIB_FOR_A_CPU = [512, 1024, 2048, 4096, 8192]
ON_DEMAND = {
    "key": "karpenter.sh/capacity-type",
    "operator": "In",
    "values": ["on-demand"],
}
NODE_POOL = {
    "apiVersion": "karpenter.sh/v1",
    "kind": "NodePool",
    "metadata": {"name": "default"},
    "spec": {
        "disruption": {"consolidateAfter": "30s", "budgets": [{"nodes": "100%"}]},
        "template": {"spec": {"requirements": [ON_DEMAND]}},
    },
}


def scenario(seed: int) -> dict[str, Any]:
    """One to six Deployments come at once, and the core has ten minutes to consolidate."""
    draw, deployments = random.Random(seed), []
    for index in range(draw.randint(1, 6)):
        cpu = draw.choice(MILLICORES)
        memory = cpu * draw.choice(MIB_FOR_A_CPU) // 1000
        deployments.append(
            {
                "name": f"app-{index}",
                "replicas": draw.choice([1, 1, 2, 3, 5, 8, 13]),
                "requests": {"cpu": f"{cpu}m", "memory": f"{memory}Mi"},
            }
        )
    settled = {"expect": {"pods": {"pending": 0}, "within": "5m"}}
    return {
        "version": 1,
        "name": "costs",
        "catalogue": {
            "machines": [f"{family}.{size}" for family in FAMILIES for size in SIZES],
            "zones": ["a"],
        },
        "setup": [{"apply": NODE_POOL}],
        "steps": [{"deploy": it} for it in deployments] + [{"wait": "10m"}, settled],
    }


def fleet(command: list[str], seed: int) -> dict[str, Any]:
    """The verdict, and the machines that are left at the end with what they cost."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "costs.json")
        file.write_text(json.dumps(scenario(seed)))
        run = [*command, str(file), "--json", "--report", f"{folder}/out"]
        ended = subprocess.run(run, capture_output=True, text=True, check=False)
        if not ended.stdout:
            raise SystemExit(ended.stderr)
        stream = Path(folder, "out/aws/costs.observations.jsonl").read_text()
    bought = {}
    for line in stream.splitlines():
        instance = json.loads(line).get("instance", {})
        if instance.get("offering"):
            bought[instance["node"]] = instance["offering"]
        elif instance.get("phase") == "terminating":
            del bought[instance["node"]]
    (result,) = json.loads(ended.stdout)["results"]
    return {
        "findings": [it["message"] for it in result["findings"]],
        "machines": sorted(it["machine"] for it in bought.values()),
        "cost": round(sum(it["price"] for it in bought.values()), 4),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("karpenter", help="the path of its program")
    parser.add_argument("--nodelab", default="nodelab")
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--jobs", type=int, default=3)
    args = parser.parse_args()
    ours = [args.nodelab, "run"]
    theirs = [*ours, "--core=karpenter", f"--core-bin={args.karpenter}"]

    def compare(seed: int) -> dict[str, Any]:
        return {
            "seed": seed,
            "ours": fleet(ours, seed),
            "karpenter": fleet(theirs, seed),
        }

    ratios = []
    with ThreadPoolExecutor(args.jobs) as threads:
        for row in threads.map(compare, range(args.seeds)):
            print(json.dumps(row), flush=True)
            if not row["ours"]["findings"] and not row["karpenter"]["findings"]:
                ratios.append(row["ours"]["cost"] / row["karpenter"]["cost"])
    cuts = statistics.quantiles(ratios, n=20, method="inclusive")
    summary = {
        "compared": len(ratios),
        "least": min(ratios),
        "p5": cuts[0],
        "median": cuts[9],
        "p95": cuts[18],
        "most": max(ratios),
        "mean": statistics.mean(ratios),
        "cheaper": sum(it < 0.95 for it in ratios),
        "dearer": sum(it > 1.05 for it in ratios),
    }
    print(json.dumps({key: round(value, 3) for key, value in summary.items()}))


if __name__ == "__main__":
    main()
