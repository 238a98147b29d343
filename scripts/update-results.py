"""Writes the counts of `nodelab conform core --json` reports into docs/results.md.

Each report replaces the rows of its core and clouds. The other rows stay.
"""

import argparse
import json
import shlex
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parent.parent / "docs" / "results.md"
START, END = "<!-- generated: verdicts -->\n", "<!-- end -->"
HEAD = ["| Core | Options | Cloud | Pass | Fail | Skip |", "|---|---|---|---|---|---|"]
CORES = {
    "reference": "Reference",
    "cluster-autoscaler": "Cluster Autoscaler",
    "karpenter": "Karpenter",
}


def row_key(result: dict[str, Any]) -> tuple[str, ...]:
    """Returns the core, options and cloud of the command that repeats a result."""
    words = shlex.split(result["repeat"])
    values = dict(pairwise(words))
    core = values.get("--core", "reference")
    options = [f"`{word}`" for word in words if word.startswith("--core-flag")]
    if values.get("--via") == "native" and core != "karpenter":
        options.append("`--via native`")
    return CORES[core], " ".join(options) or "None", result["cloud"]


def rows_of(report: Path) -> dict[tuple[str, ...], list[str]]:
    """Returns the counts of passes, failures and skips for each row of a report."""
    counts: dict[tuple[str, ...], Counter[str]] = {}
    for result in json.loads(report.read_text())["results"]:
        if result["verdict"] == "error":
            raise SystemExit(f"{report}: {result['id']} is an error; run it again")
        counts.setdefault(row_key(result), Counter())[result["verdict"]] += 1
    return {
        key: [str(count[verdict]) for verdict in ("pass", "fail", "skip")]
        for key, count in counts.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    before, rest = PAGE.read_text().split(START)
    table, after = rest.split(END, 1)
    rows = {}
    for line in table.strip().splitlines()[len(HEAD) :]:
        cells = line.strip("| ").split(" | ")
        rows[tuple(cells[:3])] = cells[3:]
    for report in parser.parse_args().reports:
        rows.update(rows_of(report))
    lines = [f"| {' | '.join([*key, *counts])} |" for key, counts in rows.items()]
    PAGE.write_text("\n".join([before + START, *HEAD, *lines, "", END + after]))


if __name__ == "__main__":
    main()
