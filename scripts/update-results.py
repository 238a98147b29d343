"""Writes the counts of `nodelab conform core --json` reports into docs/results.md.

Each report replaces the rows of its core and clouds. The other rows stay.
"""

import argparse
import json
import shlex
from collections import Counter
from pathlib import Path
from typing import Any

PAGE = Path(__file__).parent.parent / "docs" / "results.md"
START, END = "<!-- generated: verdicts -->\n", "<!-- end -->"
HEAD = ["| Core | Options | Cloud | Pass | Fail | Skip |", "|---|---|---|---|---|---|"]
# By a report's subject: the core's name, and the options that the subject implies.
CORES = {
    "reference": ("Reference", ""),
    "cluster-autoscaler via externalgrpc": ("Cluster Autoscaler", ""),
    "cluster-autoscaler via native": ("Cluster Autoscaler", "`--via native`"),
    "karpenter via native": ("Karpenter", ""),
}


def row_key(subject: str, result: dict[str, Any]) -> tuple[str, ...]:
    """Returns the core, the options and the cloud of a result."""
    core, via = CORES[subject]
    words = shlex.split(result["repeat"])
    flags = [f"`{word}`" for word in words if word.startswith("--core-flag")]
    return core, " ".join([*flags, via]).strip() or "None", result["cloud"]


def rows_of(report: Path) -> dict[tuple[str, ...], list[str]]:
    """Returns the counts of passes, failures and skips for each row of a report."""
    counts: dict[tuple[str, ...], Counter[str]] = {}
    content = json.loads(report.read_text())
    for result in content["results"]:
        if result["verdict"] == "error":
            raise SystemExit(f"{report}: {result['id']} is an error; run it again")
        key = row_key(content["subject"], result)
        counts.setdefault(key, Counter())[result["verdict"]] += 1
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
