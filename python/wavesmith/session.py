"""How kernels are run and watched."""

import json
import os
import shlex
import sys
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self
from weakref import WeakSet

from . import _native as native
from ._inputs import File
from .errors import Finding, InputError, _findings


@dataclass(frozen=True)
class Dispatch:
    """The counts and times of one launch. The times are the emulator's, and not a GPU's."""

    kernel: str
    waves: int
    wave_instructions: int
    helper_calls: int
    approximate: list[str]
    compile_seconds: float
    run_seconds: float


@dataclass(frozen=True)
class Profile:
    """What each instruction did. It prints as a summary."""

    summary: str
    _json: bytes = field(repr=False)
    _page: bytes = field(repr=False)

    def __str__(self) -> str:
        return self.summary

    def data(self) -> dict[str, Any]:
        """What `--profile FILE.json` writes."""
        data: dict[str, Any] = json.loads(self._json)
        return data

    def save(self, path: File) -> None:
        """Writes the page (.html) or its data (.json)."""
        contents = {".html": self._page, ".htm": self._page, ".json": self._json}
        if (suffix := Path(path).suffix.lower()) not in contents:
            raise InputError(f"{path}: expected a name that ends in .html or .json")
        native.write_file(path, contents[suffix])


@dataclass(frozen=True, kw_only=True, eq=False)
class Session:
    """The settings of the launches in a `with` block, on this thread, and what those have shown.

    A session has GPUs of its own, so a module's variables start afresh in it. A pickled session
    keeps only its settings.
    """

    threads: int | None = None
    """One for each core by default. With one, every launch gives the same bits each time."""
    engine: Literal["auto", "avx512", "avx2", "interpreter"] = "auto"
    exact_matrices: bool = False
    schedule_seed: int | None = None
    """Runs waves in another legal order, on one thread."""
    timeout: float | None = None
    """The seconds that each launch may take."""
    statistics: bool = False
    """Whether to keep `dispatches`."""
    check: bool = False
    """Whether to look for races, missing waits and the like. A launch raises what it finds."""
    suppressions: str = ""
    """RULE:PATTERN lines, for the findings to leave out."""
    poison: bool = False
    """Whether registers, LDS and scratch start as NaNs."""
    profile: bool = False

    _native: native.Session = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_native", native.Session(self))
        _alive.add(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def __setstate__(self, settings: dict[str, Any]) -> None:
        vars(self).update(settings)
        self.__post_init__()

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _entered.set(_entered.get()[:-1])

    @property
    def findings(self) -> list[Finding]:
        """Those of all launches so far, each once."""
        return _findings(json.loads(self._native.findings()))

    @property
    def dispatches(self) -> list[Dispatch]:
        self._require("statistics")
        return [Dispatch(**fields) for fields in json.loads(self._native.dispatches())]

    def save_findings(self, path: File) -> None:
        """Writes them as SARIF."""
        self._require("check")
        native.write_file(path, self._native.sarif().encode())

    def gather_profile(self) -> Profile:
        """That of all launches so far."""
        self._require("profile")
        summary, data, page = self._native.profile(shlex.join(sys.argv))
        return Profile(summary.rstrip(), data, page)

    def _require(self, setting: str) -> None:
        if not getattr(self, setting):
            raise InputError(f"that needs a Session({setting}=True)")


def current() -> Session:
    return _entered.get()[-1]


def _start_afresh() -> None:
    """A child has none of the workers' threads."""
    for session in list(_alive):
        session.__post_init__()


_alive = WeakSet[Session]()
_default = Session()
_entered = ContextVar[tuple[Session, ...]]("wavesmith.sessions", default=(_default,))
os.register_at_fork(after_in_child=_start_afresh)
