"""What all suites share: the sample, and the running of its cases in batches."""

import hashlib
import os
import re
import subprocess
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .results import Result, Verdict
from .rocm import Rocm
from .watch import Limits, Watched

SEED = 1
SAMPLE_SIZE = 1000
DEVICE_MEMORY = "4G"
# By default ROCm's run-time compiler keeps up to 30 GB, and rocFFT's tests fill that.
COMPILER_CACHE = "AMD_COMGR_CACHE_POLICY=prune_interval=30s:cache_size_bytes=500m"
KEPT_LINES, KEPT_COLUMNS = 30, 400

DISPATCH = "wavesmith: ran "
OUT_OF_MEMORY = re.compile(
    r"hipErrorOutOfMemory|\bout of memory|(?i:(not enough|insufficient|needs more) (\w+ )?memory)"
    r"|exceeds? (\w+ )*memory limit|too large for device"
)


def listing(command: Sequence[str], folder: Path) -> list[str]:
    done = subprocess.run(
        command, cwd=folder, check=True, capture_output=True, text=True, errors="replace"
    )
    return done.stdout.splitlines()


def rank(name: str) -> bytes:
    """Sorting by this shuffles, and no case's place depends on what else there is."""
    return hashlib.sha256(f"{SEED} {name}".encode()).digest()


@dataclass(frozen=True)
class Build:
    """A file to compile into a suite's folder."""

    output: str
    compiler: str
    source: Path
    flags: str


@dataclass(frozen=True, kw_only=True)
class Suite(ABC):
    """Cases on one GPU under one ROCm. A case is named `PROGRAM NAME`, or just `PROGRAM`."""

    title: str
    rocm: Rocm
    gpu: str
    gpus: int = 1
    options: Sequence[str] = ()
    """More options for `wavesmith run`."""
    packages: Sequence[str] = ()
    build: Build | None = None
    environment: Sequence[str] = ()
    fair_skips: str | None = None
    """Matches the output of a case that a real GPU would skip too. Any other skip is a failure."""

    @property
    def name(self) -> str:
        return f"{self.title}-{self.rocm.version}-{self.gpu}".lower().replace(" ", "-")

    def prepare(self, folder: Path) -> None:
        """Installs what the cases need. Their working directory is `folder`."""
        self.rocm.install(self.packages)
        if build := self.build:
            output, partial = folder / build.output, folder / f"partial-{os.getpid()}"
            if not output.exists() or output.stat().st_mtime < build.source.stat().st_mtime:
                flags = build.flags.format(gpu=self.gpu).split()
                self.rocm.output(build.compiler, "-O3", build.source, *flags, "-o", partial)
                partial.rename(output)

    @abstractmethod
    def list_cases(self, wavesmith: Path, folder: Path) -> Iterable[str]: ...

    @abstractmethod
    def command(self, program: str, names: Sequence[str]) -> list[str]:
        """Runs these cases of one program."""

    def read(self, line: str) -> tuple[str, Verdict | None] | None:
        """The case that this line starts, or that it ends with a verdict, in GoogleTest's words."""
        verdicts = {"OK": Verdict.PASSED, "FAILED": Verdict.FAILED, "SKIPPED": Verdict.SKIPPED}
        found = re.search(r"\[ +(RUN|OK|FAILED|SKIPPED) +\] ([^\s,]+)", line)
        return (found[2], verdicts.get(found[1])) if found else None

    def emulated(self, wavesmith: Path, command: Sequence[str]) -> list[str]:
        gpu = ["--gpu", self.gpu, "--gpus", str(self.gpus), "--vram", DEVICE_MEMORY]
        run = ["run", *gpu, *self.options, "--show-dispatches", "--"]
        return self.rocm.command(
            wavesmith, *run, "env", COMPILER_CACHE, *self.environment, *command
        )

    def sample(self, wavesmith: Path, folder: Path) -> list[str]:
        """The cases to run, in order. They are drawn once, and every prefix is a fair sample."""
        if not (sample := stored_sample(folder)):
            sample = sorted(set(self.list_cases(wavesmith, folder)), key=rank)[:SAMPLE_SIZE]
            if not sample:
                raise RuntimeError(f"{self.name} lists no cases")
            partial = folder / f"sample.{os.getpid()}"
            partial.write_text("\n".join(sample) + "\n")
            partial.rename(folder / "sample.txt")
        return sample

    def run(
        self, cases: Iterable[str], wavesmith: Path, folder: Path, limits: Limits
    ) -> Iterator[Result]:
        """Runs cases with one process for each program, and another after a crash."""
        programs: dict[str, dict[str, str]] = {}
        for case in cases:
            program, _, name = case.partition(" ")
            programs.setdefault(program, {})[name] = case
        for program, left in programs.items():
            while left:
                watched = Watched(
                    self.emulated(wavesmith, self.command(program, list(left))), folder, limits
                )
                try:
                    yield from self.follow(watched, left)
                finally:
                    watched.stop()

    def follow(self, watched: Watched, left: dict[str, str]) -> Iterator[Result]:
        """Takes at least one case out of `left`."""
        output: deque[str] = deque(maxlen=KEPT_LINES)
        dispatched, running, unended, at_first = False, None, "", len(left)

        def finish(name: str, verdict: Verdict) -> Result:
            text = "\n".join(output)
            verdict = self.judge(verdict, dispatched, text)
            return Result(
                left.pop(name), verdict, *watched.lap(), "" if verdict == Verdict.PASSED else text
            )

        for line in watched.lines():
            # The notice of a dispatch can come in the middle of one of the program's lines.
            line, is_notice, _ = (unended + line).partition(DISPATCH)
            if is_notice:
                dispatched, unended = True, line
                continue
            unended = ""
            output.append(line[:KEPT_COLUMNS])
            name, verdict = self.read(line) or (None, None)
            if name is not None and name in left:
                if verdict:
                    yield finish(name, verdict)
                dispatched, running = False, None if verdict else name
                output.clear()

        if not watched.exceeded:
            # Not reaped yet, so that its times can still be read.
            os.waitid(os.P_PID, watched.process.pid, os.WEXITED | os.WNOWAIT)
        status = watched.stop()
        if running is not None or len(left) == at_first:
            name = next(iter(left)) if running is None else running
            output.append(f"(exit status {status})")
            # A program that names its cases must also give their verdicts.
            passed = status == 0 and not name
            yield finish(name, watched.exceeded or (Verdict.PASSED if passed else Verdict.FAILED))

    def judge(self, claimed: Verdict, dispatched: bool, output: str) -> Verdict:
        if claimed == Verdict.PASSED:
            return claimed if dispatched else Verdict.NO_KERNEL
        if claimed != Verdict.TIMED_OUT and OUT_OF_MEMORY.search(output):
            return Verdict.TOO_LARGE
        if claimed == Verdict.SKIPPED and not (
            self.fair_skips and re.search(self.fair_skips, output)
        ):
            return Verdict.FAILED
        return claimed


def stored_sample(folder: Path) -> list[str]:
    file = folder / "sample.txt"
    return file.read_text().splitlines() if file.exists() else []
