"""Runs the `sh` and `python` blocks of the manual, and the examples of `--help`."""

import os
import pty
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# These install, build or measure, and scripts/test-install or CI runs them.
NOT_RUN = re.compile(r"(scripts/|cargo |pip |sudo |git |llvm-tblgen|cc |python3 -m venv|python bench/|\.ci/)")
FACES = ["rocjitsu", "hotswap-rewrite", "stinkytofu-opt", "rocroller-gemm"]

MAKE_INPUTS = """
hipcc -g --offload-arch=gfx90a examples/saxpy.hip -o app
cp examples/saxpy.s .
wavesmith asm saxpy.s -o saxpy.hsaco
wavesmith gemm --gpu gfx1250 --type fp8 --tile 64,64,128 -o gemm-b0.hsaco
wavesmith gemm --gpu gfx1250 --type f16 --tile 32,32,32 -o loop.s
wavesmith opt loop.s -O0 -o loop.stir
echo '{"vm": {"arch": "cdna2"}}' >machine.json
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if not NOT_RUN.match(line)]


def shell(script, folder):
    subprocess.run(["bash", "-euxo", "pipefail", "-c", script], cwd=folder, check=True, stdin=subprocess.DEVNULL)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """The files that the manual takes for granted."""
    folder = tmp_path_factory.mktemp("inputs")
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in "xy":
        np.save(folder / f"{name}.npy", np.arange(1024, dtype=np.float32))
    shell(MAKE_INPUTS, folder)
    return folder


@pytest.fixture
def folder(inputs, tmp_path):
    return shutil.copytree(inputs, tmp_path / "manual")


@pytest.mark.parametrize("page", [it for it in PAGES if commands(it) or blocks(it, "python")], ids=lambda it: it.name)
def test_a_page(page, folder):
    """Its Python is one file, which its commands can name."""
    (folder / "test_page.py").write_text("\n".join(blocks(page, "python")))
    subprocess.run([sys.executable, "test_page.py"], cwd=folder, check=True)
    shell("\n".join(commands(page)), folder)


def help_of(*command):
    return subprocess.check_output([*command, "--help"], text=True)


def test_each_command_has_an_example_that_works(folder):
    names = re.findall(r"^  (\w+)  ", help_of("wavesmith").partition("Commands:")[2], re.MULTILINE)
    assert {"run", "launch", "completions"} < set(names)
    for command in [["wavesmith", name] for name in names if name != "help"] + [[it] for it in FACES]:
        example = re.search(r"^Example:\n  (.*)", help_of(*command), re.MULTILINE)
        assert example and " ".join(command) in example[1], command
        shell(example[1], folder)


def test_links_lead_somewhere():
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in titles], (page, anchor)


def test_bash_completes_commands_and_options():
    def complete(*words):
        script = 'source <(wavesmith completions bash); COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))'
        script += '; _wavesmith wavesmith "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script, "bash", "wavesmith", *words], text=True).split()

    assert complete("dis") == ["disasm"]
    assert complete("run", "--req") == ["--require-dispatch"]


def test_only_a_terminal_gets_a_progress_bar(compiled, tmp_path):
    command = ["wavesmith", "launch", compiled, "spin", "--grid=1", "--block=1", "out:flags:i32:2"]
    piped = subprocess.run([*command, "--timeout=1.5"], cwd=tmp_path, capture_output=True, check=False)
    assert piped.stderr.startswith(b"wavesmith: timed out")
    ours, theirs = pty.openpty()
    shown, environment = b"", os.environ | {"TERM": "xterm"}
    with subprocess.Popen([*command, "--timeout=120"], cwd=tmp_path, stderr=theirs, env=environment) as launch:
        os.close(theirs)
        while b"%" not in shown:
            shown += os.read(ours, 1000)
        launch.kill()
    assert b"running" in shown
