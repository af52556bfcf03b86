"""The tools that do not run a kernel on your data. Their options are those of the commands."""

import json
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from . import _native
from ._inputs import Code, File, Text, code_source, listed, text_source, words


class Assembled(bytes):
    """A code object that remembers its source lines, for faults, findings and profiles."""

    lines: str


@dataclass(frozen=True)
class Complaint:
    """An instruction that breaks a rule of the hardware."""

    place: str
    rule: str
    message: str
    instruction: str
    cause: str | None
    """The earlier instruction, and its place."""
    needs: list[str] | None
    """The instructions that would mend it."""
    report: str = field(repr=False)

    def __str__(self) -> str:
        return self.report


@dataclass(frozen=True)
class Optimised:
    text: str = field(repr=False)
    report: str
    """Warnings, remarks and what was verified."""


@dataclass(frozen=True)
class Rewritten:
    code: bytes = field(repr=False)
    summary: str
    report: dict[str, Any] = field(repr=False)
    """What `wavesmith rewrite --json` prints."""


def _source_words(
    gpu: str | None, wave_size: int | None, defines: Mapping[str, int], include_dirs: Iterable[File]
) -> list[str]:
    symbols = [f"{name}={int(value)}" for name, value in defines.items()]
    return words(gpu=gpu, wave_size=wave_size, define=symbols, include_dir=listed(include_dirs))


def assemble(
    text: Text,
    gpu: str | None = None,
    *,
    wave_size: Literal[32, 64] | None = None,
    defines: Mapping[str, int] = {},
    include_dirs: Iterable[File] = (),
) -> bytes:
    """Makes a linked code object of assembly in LLVM's syntax."""
    options = _source_words(gpu, wave_size, defines, include_dirs)
    data, lines = _native.assemble(text_source(text), options)
    code = Assembled(data)
    code.lines = lines
    return code


def disassemble(
    code: Code, gpu: str | None = None, *, kernel: str | None = None, encodings: bool = False
) -> str:
    """Lists GPU code as assembly that assembles again."""
    return _native.disassemble(code_source(code), words(gpu=gpu, kernel=kernel, encodings=encodings))


def info(code: Code, gpu: str | None = None, *, kernel: str | None = None) -> dict[str, Any]:
    """Targets and kernels, with their arguments, resources and occupancy, as `wavesmith info --json`."""
    report: dict[str, Any] = json.loads(_native.info(code_source(code), words(gpu=gpu, kernel=kernel)))
    return report


def check(
    code: Code,
    gpu: str | None = None,
    *,
    kernels: Iterable[str] = (),
    allow: Iterable[str] = (),
    limit: int | None = None,
) -> list[Complaint]:
    """Finds missing waits, hazards and undeclared registers, without running anything.

    `limit` keeps only so many findings of each rule in each function.
    """
    limit = sys.maxsize if limit is None else limit
    options = words(gpu=gpu, kernel=listed(kernels), allow=listed(allow), limit=limit)
    found = json.loads(_native.check(code_source(code), options))
    return [Complaint(**fields, report=report.rstrip()) for fields, report in found]


def optimise(
    text: Text,
    gpu: str | None = None,
    *,
    level: Literal[0, 1, 2, 3] | None = None,
    passes: Iterable[str] = (),
    verify: bool = False,
    remarks: bool = False,
    wave_size: Literal[32, 64] | None = None,
    defines: Mapping[str, int] = {},
    include_dirs: Iterable[File] = (),
) -> Optimised:
    """Optimises assembly, at level 3 by default, and adds the waits and NOPs that it lacks."""
    options = [
        *([] if level is None else [f"-O{level}"]),
        *words(pass_=listed(passes), verify=verify, remarks=remarks),
        *_source_words(gpu, wave_size, defines, include_dirs),
    ]
    return Optimised(*_native.optimise(text_source(text), options))


def rewrite(
    code: Code,
    to: str | None = None,
    *,
    verify: bool = False,
    strict: bool = False,
    entry_stubs: bool = False,
) -> Rewritten:
    """Patches gfx1250 code that was built for stepping B0, so that it runs on A0."""
    options = words(to=to, verify=verify, strict=strict, entry_stubs=entry_stubs)
    data, summary, report = _native.rewrite(code_source(code), options)
    return Rewritten(data, summary.decode().rstrip(), json.loads(report))
