"""The test programs that come with ROCm's libraries and with llama.cpp."""

import csv
import mmap
import os
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .results import Verdict
from .suite import SAMPLE_SIZE, SEED, Suite, listing


@dataclass(frozen=True, kw_only=True)
class GoogleTest(Suite):
    programs: str
    """A pattern of paths below /usr/libexec/rocm."""
    arguments: Sequence[str] = ()
    wrapper: Sequence[str] = ()
    left_out: str = "DISABLED_"

    def invocation(self, program: str) -> list[str]:
        path = Path("/usr/libexec/rocm", self.programs).with_name(program)
        return [*self.wrapper, str(path), *self.arguments]

    def list_cases(self, wavesmith: Path, folder: Path) -> Iterator[str]:
        for program in self.rocm.outside("/usr/libexec/rocm").glob(self.programs):
            command = self.emulated(
                wavesmith, [*self.invocation(program.name), "--gtest_list_tests"]
            )
            group = None
            for line in listing(command, folder):
                name = line.partition("  #")[0]
                if not name.startswith("  "):
                    group = name if re.fullmatch(r"\S+\.", name) else None
                elif group and not re.search(self.left_out, group + name.strip()):
                    yield f"{program.name} {group}{name.strip()}"

    def command(self, program: str, names: Sequence[str]) -> list[str]:
        return [*self.invocation(program), "--gtest_color=no", f"--gtest_filter={':'.join(names)}"]


@dataclass(frozen=True, kw_only=True)
class BlasTest(GoogleTest):
    """These make a test of each record in a file of up to a million, which takes a minute at every
    start. So they are given a file of randomly chosen records, from which the sample is drawn.
    """

    records: str
    signature: bytes
    """It precedes a model record. In swapped case it follows it, and then come the real ones."""
    arguments: Sequence[str] = ("--data", "records.data")

    def prepare(self, folder: Path) -> None:
        super().prepare(folder)
        chosen = folder / "records.data"
        if chosen.exists():
            return
        with self.rocm.outside(self.records).open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        size = data.find(self.signature.swapcase()) - len(self.signature)
        first = size + 2 * len(self.signature)
        # Many records are for other GPUs, and make no test.
        starts = random.Random(SEED).sample(range(first, len(data), size), 5 * SAMPLE_SIZE)
        partial = chosen.with_suffix(f".{os.getpid()}")
        partial.write_bytes(data[:first] + b"".join(data[start : start + size] for start in starts))
        partial.rename(chosen)


@dataclass(frozen=True, kw_only=True)
class BackendOps(Suite):
    """llama.cpp's comparison of each operator with its CPU back end."""

    program: str = "/usr/libexec/x86_64-linux-gnu/llama.cpp-tests/test-backend-ops"

    def list_cases(self, wavesmith: Path, folder: Path) -> Iterator[str]:
        command = self.emulated(
            wavesmith, [self.program, "support", "-b", "ROCm0", "--output", "csv"]
        )
        for row in csv.DictReader(listing(command, folder)):
            if row["supported"] == "1":
                yield f"test-backend-ops {row['op_name']}({row['op_params']})"

    def command(self, program: str, names: Sequence[str]) -> list[str]:
        return ["stdbuf", "-oL", self.program, "-b", "ROCm0", "-o", ",".join(names)]

    def read(self, line: str) -> tuple[str, Verdict | None] | None:
        found = re.search(r"  (\w+\(.*\)): .*(OK|FAIL|not supported)", line)
        verdicts = {"OK": Verdict.PASSED, "FAIL": Verdict.FAILED, "not supported": Verdict.SKIPPED}
        return (found[1], verdicts[found[2]]) if found else None
