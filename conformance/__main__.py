"""Runs real ROCm test suites and software stacks on the emulator, and tabulates the results."""

import argparse
import os
import re
import shlex
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from . import results
from .catalogue import SUITES
from .results import Result, Verdict
from .rocm import CACHE, REPOSITORY
from .suite import SAMPLE_SIZE, Suite, stored_sample
from .watch import Limits

# A turn's cases share processes. Turns grow, so that first figures come soon and start-up fades.
FIRST_TURN, LONGEST_TURN = 10, 250


@dataclass
class Progress:
    suite: Suite
    folder: Path
    cases: list[str]
    done: dict[str, Result]

    def turn(self) -> list[str]:
        left = [case for case in self.cases if case not in self.done]
        return left[: min(max(len(self.done), FIRST_TURN), LONGEST_TURN)]

    def cost(self) -> float:
        return sum(result.cpu_seconds for result in self.done.values())


def run(suites: Sequence[Suite], options: argparse.Namespace) -> bool:
    """Gives the next turn to whichever suite has had the least time."""
    wavesmith = options.wavesmith.resolve(strict=True)
    index, count = options.shard
    limits = Limits(options.time_limit, int(options.memory_limit * 2**30))
    everything = []
    for suite in suites:
        folder = options.state.resolve() / suite.name
        folder.mkdir(parents=True, exist_ok=True)
        suite.prepare(folder)
        cases = suite.sample(wavesmith, folder)[: options.cases][index - 1 :: count]
        earlier = results.load(folder)
        done = {case: earlier[case] for case in cases if case in earlier}
        if options.again:
            done = {
                case: result for case, result in done.items() if result.verdict not in options.again
            }
        everything.append(Progress(suite, folder, cases, done))

    while unfinished := [progress for progress in everything if progress.turn()]:
        progress = min(unfinished, key=Progress.cost)
        for result in progress.suite.run(progress.turn(), wavesmith, progress.folder, limits):
            results.record(progress.folder / f"shard-{index}-of-{count}.jsonl", result)
            progress.done[result.case] = result
            if result.verdict.is_failure:
                print(
                    f"{result.verdict}: {progress.suite.name}: {result.case}\n{result.output}",
                    flush=True,
                )
        print(f"{progress.suite.name}: {len(progress.done)} of {len(progress.cases)}", flush=True)

    verdicts = [result.verdict for progress in everything for result in progress.done.values()]
    passed, failed = verdicts.count(Verdict.PASSED), sum(verdict.is_failure for verdict in verdicts)
    print(f"{passed} passed, {failed} failed, {len(verdicts) - passed - failed} skipped")
    return passed > 0 and failed == 0


def report(suites: Sequence[Suite], options: argparse.Namespace) -> bool:
    def rows() -> Iterator[tuple[Sequence[str], int, Sequence[Result]]]:
        for suite in suites:
            folder = options.state / suite.name
            if sample := stored_sample(folder):
                labels = [suite.title, suite.rocm.version, suite.gpu]
                yield labels, len(sample), results.fair_part(sample, results.load(folder))

    print(*results.table(rows()), sep="\n")
    return True


def failures(suites: Sequence[Suite], options: argparse.Namespace) -> bool:
    for suite in suites:
        folder = options.state / suite.name
        for result in results.load(folder).values():
            if result.verdict.is_failure:
                program, _, name = result.case.partition(" ")
                command = shlex.join(
                    suite.emulated(options.wavesmith, suite.command(program, [name]))
                )
                print(f"{result.verdict}: {suite.name}: {result.case}")
                print(f"$ cd {shlex.quote(str(folder))} && {command}\n{result.output}\n")
    return True


def shard(text: str) -> tuple[int, int]:
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise argparse.ArgumentTypeError("expected I/N with I from 1 to N")
    return index, count


def verdict(text: str) -> Verdict:
    return Verdict(text.replace("-", " ").capitalize())


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("expected a number above 0")
    return int(text)


def main() -> int:
    actions = {"run": run, "report": report, "failures": failures}
    built = (
        Path(os.environ.get("CARGO_TARGET_DIR") or REPOSITORY / "target") / "release" / "wavesmith"
    )
    parser = argparse.ArgumentParser(prog="conformance", description=__doc__)
    add = parser.add_argument
    add("action", choices=[*actions, "list"])
    add(
        "suites",
        nargs="*",
        metavar="SUITE",
        help="regular expressions for the names that `list` prints (default: all)",
    )
    add(
        "--wavesmith",
        type=Path,
        default=built,
        metavar="FILE",
        help="the binary to test (default: the release build)",
    )
    add(
        "--state",
        type=Path,
        default=CACHE / "conformance",
        metavar="FOLDER",
        help="where samples and results are kept (default: %(default)s)",
    )
    add(
        "--cases",
        type=positive,
        default=SAMPLE_SIZE,
        metavar="N",
        help="stop after the first N of each sample",
    )
    add(
        "--shard",
        type=shard,
        default=(1, 1),
        metavar="I/N",
        help="run every Nth case, from the Ith on",
    )
    add(
        "--time-limit",
        type=positive,
        default=120,
        metavar="S",
        help="seconds of CPU time or sleep for each case (default: %(default)s)",
    )
    add(
        "--memory-limit",
        type=positive,
        default=6,
        metavar="GIB",
        help="resident memory for each case (default: %(default)s)",
    )
    add(
        "--again",
        type=verdict,
        action="append",
        metavar="VERDICT",
        help="also rerun cases that had this verdict, such as failed or timed-out",
    )
    options = parser.parse_intermixed_args()

    patterns = options.suites or [""]
    # So that the case in progress is stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        for pattern in patterns:
            if not any(re.search(pattern, suite.name, re.IGNORECASE) for suite in SUITES):
                parser.error(f"no suite matches {pattern!r}")
        suites = [
            suite for suite in SUITES if re.search("|".join(patterns), suite.name, re.IGNORECASE)
        ]
        if options.action == "list":
            print(*(suite.name for suite in suites), sep="\n")
            return 0
        return 0 if actions[options.action](suites, options) else 1
    except subprocess.CalledProcessError as error:
        sys.exit(f"conformance: {error}\n{(error.stderr or '')[-2000:]}")
    except (OSError, RuntimeError, re.error) as error:
        sys.exit(f"conformance: {error}")
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
