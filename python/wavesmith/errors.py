"""The exceptions, and what they carry. All of them pickle."""

import json
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Place:
    """An instruction, and who ran it. What is not known is None."""

    kernel: str | None
    symbol: str | None
    """The function that holds the instruction, which `offset` counts from."""
    offset: int | None
    instruction: str | None
    file: str | None
    line: int | None
    workgroup: tuple[int, int, int] | None
    wave: int | None
    lane: int | None


@dataclass(frozen=True)
class Finding:
    """A bug that has shown in a checked launch."""

    rule: str
    message: str
    place: Place
    report: str
    """All that is known, with the other side of a race."""

    def __str__(self) -> str:
        return self.report


class Error(Exception):
    """The base of wavesmith's exceptions."""


class InputError(Error, ValueError):
    """A file, an option or a launch is not acceptable."""


class AssemblyError(InputError):
    """The message has every error, and the fields have the first."""

    file: str
    line: int
    column: int
    cause: str


class VerificationError(Error):
    """An optimised, rewritten or generated kernel was not found to be right."""


class GpuFault(Error):
    """A kernel could not go on. Its arrays hold what it had written until then."""

    cause: str
    address: int | None
    place: Place


class Timeout(Error, TimeoutError):
    """A launch has outlasted its session's limit. The message says where its waves were."""


class FindingsError(Error):
    """A checked launch has run to its end, and shown bugs that are new to its session."""

    findings: list[Finding]


def _place(fields: dict[str, Any]) -> Place:
    fields["workgroup"] = fields["workgroup"] and tuple(fields["workgroup"])
    return Place(**fields)


def _findings(listed: list[dict[str, Any]]) -> list[Finding]:
    return [Finding(it["rule"], it["message"], _place(it["place"]), it["report"]) for it in listed]


def _make(name: str, message: str, fields: str) -> Error:
    """Called by the native module."""
    error: Error = globals()[name](message)
    readers: dict[str, Any] = {"place": _place, "findings": _findings}
    for field, value in json.loads(fields).items():
        setattr(error, field, readers[field](value) if field in readers else value)
    return error
