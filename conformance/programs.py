"""Suites of our own programs in `stacks/`, each of which uses some stack as its users do."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from .rocm import CACHE, REPOSITORY, install_wheel
from .suite import Suite, listing

STACKS = REPOSITORY / "conformance" / "stacks"
MODELS = CACHE / "models"


@dataclass(frozen=True, kw_only=True)
class Pytest(Suite):
    file: Path
    wheels: Sequence[str]
    packages: Sequence[str] = ("python3",)

    def invocation(self) -> list[str]:
        folders = [REPOSITORY, *map(self.rocm.wheel, ["pytest numpy ml_dtypes", *self.wheels])]
        environment = [
            f"PYTHONPATH={':'.join(map(str, folders))}",
            f"PYTHONPYCACHEPREFIX={CACHE / 'bytecode'}",
        ]
        plugins = [
            "-p",
            "conformance.stacks.announce",
            "-p",
            "no:terminal",
            "-p",
            "no:cacheprovider",
        ]
        return ["env", *environment, "python3", "-m", "pytest", "-s", *plugins]

    def list_cases(self, wavesmith: Path, folder: Path) -> Iterator[str]:
        command = self.emulated(wavesmith, [*self.invocation(), "--collect-only", str(self.file)])
        return (
            f"{self.file.name} {line.partition('::')[2]}"
            for line in listing(command, folder)
            if "::" in line
        )

    def command(self, program: str, names: Sequence[str]) -> list[str]:
        return [*self.invocation(), *(f"{self.file}::{name}" for name in names)]


@dataclass(frozen=True, kw_only=True)
class Commands(Suite):
    """Each case is a shell command."""

    cases: Mapping[str, str]

    def list_cases(self, wavesmith: Path, folder: Path) -> Iterable[str]:
        return self.cases

    def command(self, program: str, names: Sequence[str]) -> list[str]:
        return ["env", f"MODELS={MODELS}", "sh", "-c", f"exec {self.cases[program]}"]


@dataclass(frozen=True, kw_only=True)
class LanguageModel(Commands):
    """Also puts SmolLM2 in `$MODELS`, in each of llama.cpp's formats that a case is named after,
    and each of those widened to f32.
    """

    def prepare(self, folder: Path) -> None:
        super().prepare(folder)
        MODELS.mkdir(exist_ok=True)
        original, partial = MODELS / "smollm2-135m-f16.gguf", MODELS / f"partial-{os.getpid()}"
        if not original.exists():
            libraries = install_wheel(
                "gguf huggingface_hub ml_dtypes safetensors", "{}.{}".format(*sys.version_info)
            )
            command = [sys.executable, str(STACKS / "smollm_to_gguf.py"), str(partial)]
            subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(libraries)})
            partial.rename(original)
        for kind in self.cases:
            narrow, wide = (MODELS / f"smollm2-135m-{kind}{end}.gguf" for end in ["", "-f32"])
            for source, model, form in [(original, narrow, kind), (narrow, wide, "f32")]:
                if not model.exists():
                    self.rocm.output("llama-quantize", "--allow-requantize", source, partial, form)
                    partial.rename(model)
