"""Reads a command's output while holding it to limits of time and memory."""

import os
import select
import signal
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from .results import Verdict

LOOK_SECONDS = 1.0
TICK_SECONDS = 1 / os.sysconf("SC_CLK_TCK")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")


@dataclass(frozen=True)
class Limits:
    seconds: float
    memory_bytes: int


def status(process: Path) -> list[str]:
    """The fields of a `stat` file in /proc from the state on, or none if the process is gone."""
    try:
        return (process / "stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []


def family(root: int) -> dict[Path, list[str]]:
    """The status of a process and of all below it."""
    statuses = {process: status(process) for process in Path("/proc").glob("[0-9]*")}
    children = defaultdict(list)
    for process, fields in statuses.items():
        if fields:
            children[fields[1]].append(process)
    members = [Path(f"/proc/{root}")]
    for member in members:
        members += children[member.name]
    return {member: statuses[member] for member in members if statuses.get(member)}


class Watched:
    """A running command. Each lap, which is one case, has the whole time limit.

    Time counts while the command uses a core or sleeps, but not while it waits for a core, so a
    busy machine causes no time-outs.
    """

    def __init__(self, command: Sequence[str], folder: Path, limits: Limits) -> None:
        self.process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
        self.limits = limits
        self.exceeded: Verdict | None = None
        self.members = [Path(f"/proc/{self.process.pid}")]
        self.cpu = self.lap_cpu = self.lap_asleep = 0.0
        self.looked = self.lap_start = monotonic()

    def lines(self) -> Iterator[str]:
        """Its output, until it ends or exceeds a limit."""
        assert self.process.stdout
        pipe, partial = self.process.stdout.fileno(), b""
        while not self.exceeded:
            if select.select([pipe], [], [], LOOK_SECONDS)[0]:
                if not (chunk := os.read(pipe, 1 << 16)):
                    break
                *whole, partial = (partial + chunk).split(b"\n")
                yield from (line.decode(errors="replace") for line in whole)
            if monotonic() - self.looked >= LOOK_SECONDS:
                self.look()
        yield partial.decode(errors="replace")

    def look(self) -> None:
        members, now = family(self.process.pid), monotonic()
        self.members = list(members)
        threads = (thread for member in members for thread in member.glob("task/*"))
        if not any(status(thread)[:1] == ["R"] for thread in threads):
            self.lap_asleep += now - self.looked
        self.looked = now
        if (
            sum(int(fields[21]) for fields in members.values()) * PAGE_BYTES
            > self.limits.memory_bytes
        ):
            self.exceeded = Verdict.TOO_LARGE
        elif self.cpu_seconds() - self.lap_cpu + self.lap_asleep > self.limits.seconds:
            self.exceeded = Verdict.TIMED_OUT

    def cpu_seconds(self) -> float:
        """Each process's own time, and that of the children that it has waited for."""
        ticks = sum(int(field) for member in self.members for field in status(member)[11:15])
        self.cpu = max(self.cpu, ticks * TICK_SECONDS)
        return self.cpu

    def lap(self) -> tuple[float, float]:
        """The wall and CPU seconds since the last call."""
        now, cpu = monotonic(), self.cpu_seconds()
        seconds = round(now - self.lap_start, 2), round(cpu - self.lap_cpu, 2)
        self.lap_start, self.lap_cpu, self.lap_asleep = now, cpu, 0.0
        return seconds

    def stop(self) -> int:
        """Ends whatever is left of the command, and returns its status."""
        if self.process.returncode is None:
            self.cpu_seconds()
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        return self.process.wait()
