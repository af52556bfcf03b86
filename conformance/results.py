"""What became of each case, kept in files so that a run can be resumed or split."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from enum import StrEnum
from itertools import takewhile
from pathlib import Path
from time import time


class Verdict(StrEnum):
    PASSED = "Passed"
    FAILED = "Failed"
    TIMED_OUT = "Timed out"
    NO_KERNEL = "No kernel"
    SKIPPED = "Skipped"
    TOO_LARGE = "Too large"

    @property
    def is_failure(self) -> bool:
        return self in (Verdict.FAILED, Verdict.TIMED_OUT)


@dataclass(frozen=True)
class Result:
    case: str
    verdict: Verdict
    wall_seconds: float
    cpu_seconds: float
    output: str
    """The end of what the case printed, unless it passed."""


def record(file: Path, result: Result) -> None:
    with file.open("a") as lines:
        # The leading line break ends any half line that a killed run left.
        lines.write("\n" + json.dumps(asdict(result) | {"at": time()}))


def load(folder: Path) -> dict[str, Result]:
    """The latest result of each case, from all shards."""
    rows = []
    for file in folder.glob("*.jsonl"):
        rows += [json.loads(line) for line in file.read_text().splitlines() if line.endswith("}")]
    rows.sort(key=lambda row: row.pop("at"))
    return {row["case"]: Result(**row | {"verdict": Verdict(row["verdict"])}) for row in rows}


def fair_part(sample: Sequence[str], results: Mapping[str, Result]) -> list[Result]:
    """The results up to the first case without one. Those after it would favour quick cases."""
    return [results[case] for case in takewhile(results.__contains__, sample)]


def table(rows: Iterable[tuple[Sequence[str], int, Sequence[Result]]]) -> Iterator[str]:
    """Markdown, from each suite's labels, sample size and results."""
    headings = ["Suite", "ROCm", "GPU", "Run", *Verdict, "Pass rate", "Wall s", "CPU s"]
    yield table_row(headings)
    yield "|---" * len(headings) + "|"
    for labels, size, results in rows:
        counts = Counter(result.verdict for result in results)
        judged = counts[Verdict.PASSED] + sum(result.verdict.is_failure for result in results)
        # Rounded down, so that only a clean run shows 100%.
        rate = f"{1000 * counts[Verdict.PASSED] // judged / 10:g}%" if judged else ""
        wall = sum(result.wall_seconds for result in results)
        cpu = sum(result.cpu_seconds for result in results)
        columns = [str(counts[verdict] or "") for verdict in Verdict]
        yield table_row(
            [*labels, f"{len(results)} of {size}", *columns, rate, f"{wall:.0f}", f"{cpu:.0f}"]
        )


def table_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
