"""A version of ROCm in a folder of its own, and what is installed into it."""

import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
ROCM_ROOT = REPOSITORY / "scripts" / "rocm-root"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "wavesmith"


@dataclass(frozen=True)
class Rocm:
    version: str
    debian_suite: str
    root: Path

    def command(self, *arguments: str | Path) -> list[str]:
        """A command line that runs a program with this ROCm, where it sees each `Path` given."""
        shared = [REPOSITORY, CACHE, *(part.parent for part in arguments if isinstance(part, Path))]
        share = f"ROCM_SHARE={':'.join(map(str, shared))}"
        return [str(part) for part in ("env", share, ROCM_ROOT, self.root, "--exec", *arguments)]

    def output(self, *arguments: str | Path) -> str:
        command = self.command(*arguments)
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def outside(self, path: str) -> Path:
        """Where the host sees a file that is at `path` inside."""
        return self.root / path.lstrip("/")

    def install(self, packages: Sequence[str]) -> None:
        environment = os.environ | {"ROCM_SUITE": self.debian_suite}
        subprocess.run([ROCM_ROOT, self.root, *packages], check=True, env=environment)

    def wheel(self, requirements: str) -> Path:
        return install_wheel(requirements, self.python_version)

    @cached_property
    def python_version(self) -> str:
        return self.output(
            "python3", "-c", "import sys; print(*sys.version_info[:2], sep='.')"
        ).strip()


def install_wheel(requirements: str, python_version: str) -> Path:
    """Installs pip's arguments in a folder of their own, and returns it for PYTHONPATH."""
    folder = CACHE / "wheels" / python_version / requirements.replace(" ", "+")
    if not folder.exists():
        # The host's pip, since only it has the user's index and certificates.
        partial = folder.with_name(f"partial-{os.getpid()}")
        pip = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--no-compile",
            "--only-binary=:all:",
        ]
        place = [
            "--python-version",
            python_version,
            "--target",
            str(partial),
            "--root-user-action=ignore",
        ]
        subprocess.run([*pip, *place, *requirements.split()], check=True)
        partial.rename(folder)
    return folder


ROCM_7_2 = Rocm(
    "7.2", "experimental", Path(os.environ.get("WAVESMITH_ROCM_ROOT") or CACHE / "rocm")
)
ROCM_6_4 = Rocm("6.4", "sid", CACHE / "rocm-6.4")
